//! A clock that a test sets.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tickwire::Time;
use tickwire::transport::Platform;

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Default)]
pub struct Clock(Arc<Mutex<Duration>>);

impl Clock {
    pub fn set(&self, unix_time: Duration) {
        *self.0.lock().unwrap() = unix_time;
    }
}

impl Platform for Clock {
    fn now(&self) -> Time {
        Time::ZERO + self.unix_time()
    }

    fn unix_time(&self) -> Duration {
        *self.0.lock().unwrap()
    }

    fn fill_random(&mut self, _: &mut [u8]) {
        unimplemented!("keys come from the system");
    }
}
