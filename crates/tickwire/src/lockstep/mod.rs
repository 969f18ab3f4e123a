//! Games in which only the inputs travel, and every machine runs the same simulation.
//!
//! A [`Session`] hands out the same [`Turn`]s on each machine. A [`Relay`] puts them in order, inside the
//! first player's process or alone. `docs/lockstep.md` is the guide.

mod entry;
mod error;
#[cfg(test)]
mod hostile_tests;
mod lobby;
mod message;
mod pad;
mod random;
mod reader;
mod relay;
mod replay;
mod replay_writer;
mod session;
mod state;
mod stopwatch;
mod stream;
mod sync_test;
mod terms;
mod turn;
mod types;

use std::fmt;

pub use self::error::{Desync, SessionError};
pub use self::lobby::{Lobby, Participant};
pub use self::pad::{Axis, Button, Pad};
pub use self::random::Random;
pub use self::relay::{Relay, RelayBuilder, RelayEvent};
pub use self::replay::Replay;
pub use self::session::{Session, SessionBuilder, SessionEvent, SessionStats};
pub use self::state::{State, checksum};
pub use self::sync_test::SyncTest;
pub use self::turn::{Player, Turn};
pub use self::types::Input;

/// A player's number, which is the same on every machine. Each newcomer gets the lowest that is free,
/// from 0. A game's state can hold it.
#[derive(crate::Wire, Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PlayerId(u8);

impl PlayerId {
    /// The player with this number.
    pub const fn new(number: u8) -> Self {
        Self(number)
    }

    /// The number.
    pub const fn get(self) -> u8 {
        self.0
    }

    /// The number, as a place in an array.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for PlayerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "player {}", self.0)
    }
}
