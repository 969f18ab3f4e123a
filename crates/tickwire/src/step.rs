//! One tick of the game, as its step function sees it.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use crate::{Server, Tick, World};

/// One tick of the game. It gives access to the [`World`], and the tick ends when it is dropped.
pub struct Step<'a> {
    server: &'a mut Server,
}

impl<'a> Step<'a> {
    pub(crate) fn on_server(server: &'a mut Server) -> Self {
        Self { server }
    }

    /// The number of this tick.
    pub fn tick(&self) -> Tick {
        self.server.tick()
    }

    /// How long a tick lasts.
    pub fn duration(&self) -> Duration {
        self.server.protocol().tick_duration()
    }

    /// How long a tick lasts, in seconds.
    pub fn dt(&self) -> f32 {
        1.0 / self.server.protocol().tick_rate() as f32
    }
}

impl Deref for Step<'_> {
    type Target = World;

    fn deref(&self) -> &World {
        self.server.world()
    }
}

impl DerefMut for Step<'_> {
    fn deref_mut(&mut self) -> &mut World {
        self.server.world_mut()
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        // A tick that panicked is half done, and clients must not see that.
        if !std::thread::panicking() {
            self.server.end_tick();
        }
    }
}

impl fmt::Debug for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").field("tick", &self.tick()).finish_non_exhaustive()
    }
}
