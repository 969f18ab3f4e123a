//! The server's world, sent to each client as deltas against what that client acknowledged.
//!
//! Entities sit in the slots of pages. A chunk codes some slots of one page against the two newest
//! states of them that the client acknowledged, and a payload holds the chunks that fit a datagram.
//! Every payload decodes by itself. `docs/snapshot-format.md` has the details.

mod arena;
mod baseline;
mod byte_counter;
mod client;
mod codec;
mod frame;
pub(crate) mod history;
#[cfg(test)]
mod hostile_tests;
mod interest;
mod learn;
mod mask;
mod message;
mod meter;
mod model;
pub(crate) mod receive;
mod row;
pub(crate) mod send;

pub use byte_counter::{Breakdown, FieldCost};
pub(crate) use client::{SnapshotClient, SnapshotOptions};
pub use meter::{Meter, MeterError, Reading};
#[cfg(net)]
pub(crate) use model::topic::free_untrained_topics;
pub use receive::change::{Change, Departure};
pub(crate) use row::{Head, Row, RowBuf};
pub(crate) use send::Presence;
pub use send::{Budget, Standing};

use crate::Tick;
use crate::limits::MAX_CLIENT_STATE_BYTES;
use crate::wire::bytes::Malformed;

/// Pages of both kinds. Half are shared, which makes 16 million slots.
const MAX_PAGES: u32 = 1 << 17;
/// Thousands of years at any rate, and low enough that no sum of ticks overflows.
const MAX_TICK: u64 = 1 << 46;
/// A payload that is this many snapshots late is ignored.
const REORDER_WINDOW: Seq = 8;
/// The states of one slot that a client keeps.
const MAX_VERSIONS: usize = 256;
/// A baseline is given up after this many sends of its page, before the client may drop it.
const MAX_BASELINE_SENDS: u64 = 224;
/// Snapshots and payloads that a client may leave unacknowledged before it is sent no more.
const MAX_SNAPSHOTS_IN_FLIGHT: Seq = 200;
const MAX_PAYLOADS_IN_FLIGHT: usize = 4096;
/// The coded size of an entity or a group that travels as a reliable message.
const MAX_LARGE_BYTES: usize = 32 << 20;
/// A client with more entities of its own to predict gets only those that it controls as one group.
pub(crate) const MAX_GROUPED_PREDICTED: usize = 24;
/// Entities that left a client's view distance and still come back cheaply.
const MAX_REMEMBERED_NEARBY: usize = 2048;
/// The same for shared pages that have become empty to a client.
const MAX_REMEMBERED_PAGES: usize = 32;
/// Names that travel by number to one client. Further ones, and longer ones, travel as text each time.
const MAX_NUMBERED_NAMES: usize = 1 << 16;
const MAX_NUMBERED_NAME_BYTES: usize = 255;
/// The probabilities in all clients' own models, and in one that a client shares with a room.
const MAX_MODEL_CELLS: usize = 16 << 20;
const MAX_ROOM_MODEL_CELLS: usize = MAX_MODEL_CELLS / MAX_ROOM_MODELS;
/// The rooms whose models a client keeps. Its pages in any others are coded for it alone.
const MAX_ROOM_MODELS: usize = 16;
/// The memory for samples to learn from: for all clients' own models, for all rooms', and for one
/// kind of record.
const MAX_CLIENT_SAMPLE_BYTES: usize = 32 << 20;
const MAX_ROOM_SAMPLE_BYTES: usize = 64 << 20;
const MAX_WINDOW_BYTES: usize = 24 << 20;

const TOO_MUCH_STATE: Malformed = Malformed("the server's state takes more than 1 GiB");

/// The number of a snapshot. All clients of a server share these numbers.
type Seq = u64;

/// Which snapshot this is, and what moment of the game it shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    seq: Seq,
    pub tick: Tick,
    /// The caller's own timestamp, in microseconds.
    pub time: Option<i64>,
}

impl Stamp {
    fn moment(self) -> i64 {
        self.time.unwrap_or(self.tick.get() as i64)
    }

    fn since(self, earlier: Self) -> f64 {
        self.moment().wrapping_sub(earlier.moment()) as f64
    }
}
