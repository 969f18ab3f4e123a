//! A limit on how often something happens, with room for a burst.

use std::time::Duration;

use crate::Time;
use crate::limits::CALL_BURST;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Rate {
    /// The theoretical arrival time, as in the generic cell rate algorithm.
    paid_at: Time,
    /// What one takes. The next must fit in the burst too.
    interval: Duration,
}

impl Rate {
    /// When the next may happen.
    pub fn next(self) -> Time {
        Time::ZERO + (self.paid_at + self.interval - (Time::ZERO + CALL_BURST))
    }

    pub fn take(&mut self, now: Time, per_sec: u32) {
        self.interval = Duration::from_secs(1) / per_sec;
        self.paid_at = self.paid_at.max(now) + self.interval;
    }
}
