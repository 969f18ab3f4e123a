//! Two games that play through storms, and check themselves once the network has healed.
//!
//! The library's own tests of its counters use these too, so paths here are relative.

pub mod room;
pub mod state;
pub mod weather;

use std::time::Duration;

use weather::Weather;

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

pub trait Soak: Sized {
    fn weather(&mut self) -> &mut Weather;

    fn run_frame(&mut self);

    /// One thing goes wrong, or someone comes or goes.
    fn mishap(&mut self);

    /// Heals the network, and panics unless all come to agree. The game can go on afterwards.
    fn settle(&mut self);

    /// All but the first client leave, and the game settles.
    fn thin_out(&mut self);

    fn run(&mut self, span: Duration) {
        let end = self.weather().now() + span;
        while self.weather().now() < end {
            self.run_frame();
        }
    }

    /// Plays until `check` passes, and panics with its complaint if it never does.
    #[track_caller]
    fn run_until(&mut self, mut check: impl FnMut(&mut Self) -> Result<(), String>) {
        let end = self.weather().now() + secs(40);
        while let Err(complaint) = check(self) {
            assert!(self.weather().now() < end, "{complaint}");
            self.run(ms(200));
        }
    }

    /// Mishaps come at most `gap` apart.
    fn storm(&mut self, span: Duration, gap: Duration) {
        let end = self.weather().now() + span;
        while self.weather().now() < end {
            self.mishap();
            let pause = self.weather().up_to(gap);
            self.run(pause);
        }
    }
}

pub fn same<T: PartialEq + std::fmt::Debug>(what: &str, left: T, right: T) -> Result<(), String> {
    if left == right { Ok(()) } else { Err(format!("{what}: {left:?} against {right:?}")) }
}
