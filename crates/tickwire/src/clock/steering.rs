//! The two parts of a clock that follows another machine's: an estimate, and a time that is steered toward it.
//!
//! Everything here counts in ticks, the local time too.

use std::collections::VecDeque;

/// After this many samples that are all far below the estimate, the older ones no longer count.
const FRESH_START: usize = 8;
/// The share of the error that is made up for in a second, and the most change of speed for that.
const GAIN_PER_SEC: f64 = 3.0;
const BASE_SLEW: f64 = 0.04;

/// Nearly the highest of the recent samples, so that a rare hitch or outage does not count.
#[derive(Debug)]
pub(crate) struct RecentPeak {
    samples: VecDeque<f64>,
    window: usize,
    /// How many of a full window's highest are ignored.
    outliers: usize,
    estimate: Option<f64>,
}

impl RecentPeak {
    pub fn new(window: usize, outliers: usize) -> Self {
        Self { samples: VecDeque::new(), window, outliers, estimate: None }
    }

    /// `far` is a drop that can only be a new route, or a server that has stalled.
    pub fn add(&mut self, sample: f64, far: f64) {
        self.samples.push_back(sample);
        let mut recent = self.samples.iter().rev().take(FRESH_START);
        let has_dropped = recent.all(|sample| self.estimate.is_some_and(|old| *sample < old - far));
        let kept = if has_dropped { FRESH_START } else { self.window };
        self.samples.drain(..self.samples.len().saturating_sub(kept));
        let mut samples = Vec::from(self.samples.clone());
        let ignored = (samples.len() / FRESH_START).min(self.outliers);
        self.estimate = Some(*samples.select_nth_unstable_by(ignored, |a, b| b.total_cmp(a)).1);
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.window, self.outliers);
    }

    pub fn estimate(&self) -> Option<f64> {
        self.estimate
    }
}

/// A time that never goes back, and changes its speed too little to be seen unless it is far off.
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
        // From gentle at no error to a standstill, or twice the speed, at `snap`.
        let most = (BASE_SLEW + (error / snap).powi(2)).min(1.0);
        let slew = (error.abs() * GAIN_PER_SEC / rate).max(most - BASE_SLEW).min(most);
        let correction = (slew * elapsed).min(error.abs()).copysign(error);
        self.time = if error > snap { target } else { self.time + (elapsed + correction).max(0.0) };
    }
}
