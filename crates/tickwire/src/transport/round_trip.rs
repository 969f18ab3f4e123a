//! Smoothed times, in seconds.

/// What is assumed of a path until it has been measured.
const INITIAL_SECS: f64 = 0.2;

/// A mean and a mean deviation that follow their samples.
#[derive(Debug, Clone, Copy)]
pub(super) struct Smoothed {
    pub mean: f64,
    pub deviation: f64,
    samples: u8,
}

impl Smoothed {
    pub fn new() -> Self {
        Self { mean: INITIAL_SECS, deviation: 0.0, samples: 0 }
    }

    pub fn add(&mut self, sample: f64) {
        // Early samples are averaged, so that the first does not linger.
        self.samples = (self.samples + 1).min(8);
        let weight = 1.0 / f64::from(self.samples);
        if self.samples > 1 {
            self.deviation += ((sample - self.mean).abs() - self.deviation) * weight;
        }
        self.mean += (sample - self.mean) * weight;
    }

    /// A time that few samples exceed.
    pub fn upper(&self) -> f64 {
        self.mean + 4.0 * self.deviation
    }
}

/// The length of the gap that a random moment falls in.
///
/// Gaps count by their duration, so a few calls in quick succession do not hide a long frame.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ReadInterval {
    secs: f64,
    observed: f64,
}

impl ReadInterval {
    const MAX_GAP_SECS: f64 = 0.1;
    const MEMORY_SECS: f64 = 0.4;

    /// Notes a gap that came in the last `elapsed` seconds.
    pub fn note(&mut self, gap: f64, elapsed: f64) {
        let elapsed = elapsed.min(Self::MAX_GAP_SECS);
        if elapsed > 0.0 {
            self.observed = (self.observed + elapsed).min(Self::MEMORY_SECS);
            self.secs += (gap.min(Self::MAX_GAP_SECS) - self.secs) * elapsed / self.observed;
        }
    }

    pub fn secs(&self) -> f64 {
        self.secs
    }
}
