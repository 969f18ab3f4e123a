//! Game time: when the server's ticks run, and a client's estimates of them.
//!
//! The server keeps a [`Schedule`] of its ticks on its own clock, with its pauses, its time scale
//! and its real pace, and tells its clients of each change. So a client only has to measure the
//! network, in seconds, and nothing that the server's pace does disturbs those measurements.
//!
//! A client has two clocks. Its inputs run ahead of the server, and its view runs behind. Each is
//! measured against local time and not against itself, so steering it can't oscillate.

mod client;
mod input;
mod pace;
mod schedule;
mod sender;
mod server;
pub(crate) mod steering;
mod view;
mod wire;

pub(crate) use self::client::ClientClock;
pub(crate) use self::input::{OwnTime, Sending};
pub(crate) use self::sender::ClockSender;
pub(crate) use self::server::ServerClock;
pub(crate) use self::wire::Report;

/// The share of what is sent that loss may make late, and the most packets that are spent on that.
const LATE_SHARE: f64 = 0.0005;
const MAX_TRIES: f64 = 6.0;
/// The margin that each clock keeps even on a perfect link.
const SPARE_SECS: f64 = 0.002;

/// How many packets have to carry something for it to nearly always arrive.
pub(crate) fn tries(loss: f64) -> u32 {
    (LATE_SHARE.ln() / loss.clamp(LATE_SHARE / 2.0, 0.9).ln()).ceil().min(MAX_TRIES) as u32
}
