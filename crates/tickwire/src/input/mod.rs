//! What a player does, one input for each tick.
//!
//! An input runs once, at the tick that it is stamped with, or not at all. Only its presses outlive
//! that tick.

mod client;
pub(crate) mod held;
#[cfg(test)]
mod hostile_tests;
mod latch;
mod log;
mod presses;
mod queue;
mod server;
mod wire;

use std::time::Duration;

pub(crate) use self::client::InputSender;
pub use self::latch::InputLatch;
pub(crate) use self::server::InputReceiver;
use crate::limits::{DEFAULT_INPUT_SPAN, DEFAULT_INPUT_WINDOW, INPUT_REPEAT, MAX_INPUT_WINDOW};
use crate::schema::flat::Flat;
use crate::schema::layout::Layout;
use crate::snapshot::history::Moment;
use crate::time::ticks_in;

/// Where the input of a tick came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputStatus {
    /// The player gave it for this tick.
    Fresh,
    /// That one has not arrived, so the last is repeated, without its presses.
    Repeated,
    /// None has arrived for a while, so every field is zero, false or empty.
    Neutral,
}

/// How one client's inputs have fared at the server, since the first arrived.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct InputStats {
    /// The ticks that had their input.
    pub on_time: u64,
    /// The ticks that did not.
    pub missed: u64,
    /// How long the inputs that were on time have waited for their ticks, in all.
    pub waited: Duration,
}

/// What a client does when the server is silent, or has not confirmed a whole window of its ticks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FullWindow {
    /// It slows to a stop within half a second, until it hears from the server.
    #[default]
    Pause,
    /// It goes on, and is corrected when it does.
    Continue,
}

/// How far a client may run ahead of its newest snapshot: so many ticks, or else a span of time.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct InputWindow(pub Option<u32>);

impl InputWindow {
    /// At `speed` ticks a second.
    pub fn ticks(self, speed: f64) -> u64 {
        let in_span = (DEFAULT_INPUT_SPAN.as_secs_f64() * speed) as u32;
        self.0.unwrap_or(in_span.clamp(DEFAULT_INPUT_WINDOW, MAX_INPUT_WINDOW)).into()
    }
}

/// One tick's input.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Input {
    pub record: Flat,
    /// What the player was seeing.
    pub seen: Option<Moment>,
}

impl Input {
    pub fn neutral(layout: &Layout) -> Self {
        let mut record = Flat::default();
        record.push(layout.zero());
        Self { record, seen: None }
    }

    pub fn has_press(&self, layout: &Layout) -> bool {
        layout.has_press(&self.record)
    }

    pub fn without_presses(&self, layout: &Layout) -> Self {
        let mut input = self.clone();
        layout.presses.iter().for_each(|press| press.release(&mut input.record));
        input
    }

    /// What runs `gap` ticks after the last input that there was. Server and client agree on it.
    pub fn repeat_or_neutral(
        last: Option<(&Self, u64)>,
        layout: &Layout,
        rate: u32,
    ) -> (Self, InputStatus) {
        let repeat_ticks = ticks_in(INPUT_REPEAT, rate).ceil() as u64;
        match last {
            Some((input, 0)) => (input.clone(), InputStatus::Fresh),
            Some((input, gap)) if gap <= repeat_ticks => {
                (input.without_presses(layout), InputStatus::Repeated)
            }
            _ => (Self::neutral(layout), InputStatus::Neutral),
        }
    }
}
