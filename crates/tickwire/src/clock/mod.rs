//! Game time: when the server's ticks are due, and a client's estimates of them.
//!
//! A client has two clocks. Its inputs run ahead of the server, and its view runs behind. Each is
//! measured against local time and not against itself, so steering it can't oscillate.

mod client;
mod input;
mod server;
pub(crate) mod steering;
mod view;

pub(crate) use self::client::ClientClock;
pub(crate) use self::server::{ServerClock, TickTime};
use crate::Time;

/// A clock that is this many seconds off jumps or waits.
const SNAP_SECS: f64 = 0.25;
/// The margin that each clock keeps even on a perfect link.
const SPARE_SECS: f64 = 0.002;

fn in_ticks(now: Time, rate: f64) -> f64 {
    now.secs_since(Time::ZERO) * rate
}
