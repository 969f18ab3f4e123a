//! The two parts of a clock that follows another machine's: an estimate, and steering toward it.

use std::collections::VecDeque;

/// A clock that is this far ahead stands still, and one that is this far behind runs twice as fast.
pub(crate) const FAR_SECS: f64 = 0.25;
/// After this many samples that are all far below the estimate, the older ones no longer count.
const FRESH_START: usize = 8;
/// The share of the error that is made up for in a second, and the most change of speed for that.
const GAIN_PER_SEC: f64 = 3.0;
const BASE_SLEW: f64 = 0.04;
/// After an outage, all but a third of what was missed is made up for in this long.
const FAST_FORWARD_SECS: f64 = 0.1;

/// Nearly the highest of the recent samples, so that a rare hitch or outage does not count.
#[derive(Debug)]
pub(crate) struct RecentPeak {
    samples: VecDeque<f64>,
    window: usize,
    /// How many of a full window's highest are ignored.
    outliers: usize,
    /// A drop that can only be a new route.
    far: f64,
    estimate: Option<f64>,
    scratch: Vec<f64>,
}

impl RecentPeak {
    pub fn new(window: usize, outliers: usize, far: f64) -> Self {
        Self {
            samples: VecDeque::new(),
            window,
            outliers,
            far,
            estimate: None,
            scratch: Vec::new(),
        }
    }

    pub fn add(&mut self, sample: f64) {
        self.samples.push_back(sample);
        let mut recent = self.samples.iter().rev().take(FRESH_START);
        let has_dropped = recent.all(|it| self.estimate.is_some_and(|old| *it < old - self.far));
        let kept = if has_dropped { FRESH_START } else { self.window };
        self.samples.drain(..self.samples.len().saturating_sub(kept));
        let samples = &mut self.scratch;
        samples.clear();
        samples.extend(&self.samples);
        let ignored = (samples.len() / FRESH_START).min(self.outliers);
        self.estimate = Some(*samples.select_nth_unstable_by(ignored, |a, b| b.total_cmp(a)).1);
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.window, self.outliers, self.far);
    }

    pub fn estimate(&self) -> Option<f64> {
        self.estimate
    }
}

/// How much of its `error` a clock makes up for while `elapsed` passes. It never goes back, and
/// changes its speed too little to be seen unless it is nearly `far` off. All are in seconds.
pub(crate) fn correction(error: f64, elapsed: f64, far: f64) -> f64 {
    let most = (BASE_SLEW + (error / far).powi(2)).min(1.0);
    let slew = (error.abs() * GAIN_PER_SEC).max(most - BASE_SLEW).min(most);
    (slew * elapsed).min(error.abs()).copysign(error)
}

/// A time that runs with the local one and is steered toward a target. It counts in any unit, of
/// which there are `rate` in a second.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SteeredTime {
    pub time: f64,
    pub moved_at: f64,
}

impl SteeredTime {
    pub fn new(now: f64, time: f64) -> Self {
        Self { time, moved_at: now }
    }

    /// Further behind than `snap`, it jumps. Further ahead, it waits.
    pub fn follow(&mut self, now: f64, target: f64, rate: f64, snap: f64) {
        let elapsed = now - std::mem::replace(&mut self.moved_at, now);
        let error = target - (self.time + elapsed);
        let correction = correction(error / rate, elapsed / rate, snap / rate) * rate;
        self.time = if error > snap { target } else { self.time + (elapsed + correction).max(0.0) };
    }
}

/// How much of the time that an outage has cost is made up for while `elapsed` passes.
pub(crate) fn fast_forward(missed: f64, elapsed: f64) -> f64 {
    missed * (1.0 - (-elapsed / FAST_FORWARD_SECS).exp())
}
