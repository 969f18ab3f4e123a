//! A match's time, in ticks. It stands still during a pause.

use crate::Time;

#[derive(Debug, Clone, Copy)]
pub(super) struct Stopwatch {
    rate: f64,
    /// What it read at `since`.
    reading: f64,
    /// `None` while it stands.
    since: Option<Time>,
}

impl Stopwatch {
    /// One that stands at zero.
    pub fn new(rate: u32) -> Self {
        Self { rate: rate.into(), reading: 0.0, since: None }
    }

    pub fn read(&self, now: Time) -> f64 {
        self.reading + self.since.map_or(0.0, |since| now.secs_since(since) * self.rate)
    }

    pub fn is_running(&self) -> bool {
        self.since.is_some()
    }

    pub fn run(&mut self, is_running: bool, now: Time) {
        (self.reading, self.since) = (self.read(now), is_running.then_some(now));
    }

    pub fn set(&mut self, reading: f64, now: Time) {
        (self.reading, self.since) = (reading, self.since.map(|_| now));
    }

    /// A moment at which it has just passed a reading.
    pub fn when(&self, reading: f64) -> Time {
        self.since.map_or(Time::NEVER, |since| {
            since.after_secs((reading - self.reading) / self.rate + 2e-6)
        })
    }
}
