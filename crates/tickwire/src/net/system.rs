//! The operating system's clocks and entropy.

use std::time::{Duration, Instant, SystemTime};

use crate::Time;
use crate::transport::Platform;

/// The real clocks, and the system's source of random bytes.
#[derive(Debug, Clone, Copy)]
pub struct System {
    start: Instant,
}

impl System {
    /// A clock that starts now.
    pub fn new() -> Self {
        Self { start: Instant::now() }
    }
}

impl Default for System {
    fn default() -> Self {
        Self::new()
    }
}

impl Platform for System {
    fn now(&self) -> Time {
        Time::ZERO + self.start.elapsed()
    }

    fn unix_time(&self) -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    fn fill_random(&mut self, bytes: &mut [u8]) {
        // Going on without entropy would mean keys that others can guess.
        getrandom::fill(bytes).expect("the operating system has no source of random bytes");
    }
}
