//! The receive window of one reliable lane: how far its sender may go, and when to tell it.

use crate::Time;
use crate::limits::{MESSAGE_COST, RECEIVE_WINDOW_BYTES, WINDOW_GROWTH_BYTES};
use crate::transport::{FirstWindow, Reservation};
use crate::wire::bytes::Malformed;

/// The sender gets more credit each time that this part of the window has become free.
const CREDITS_PER_WINDOW: u64 = 8;
const GROWTH_FACTOR: usize = 4;
/// One step of growth takes at most this part of what the server has left.
const GROWTH_SHARE: usize = 16;

/// Positions count the cost of all messages on the lane so far.
#[derive(Debug)]
pub(super) struct Window {
    size: usize,
    overshoot: usize,
    seen: u64,
    released: u64,
    /// The highest limit that the sender may know of.
    limit: u64,
    /// The bytes that the game has read since that time.
    read_since: (usize, Time),
}

impl Window {
    pub fn new(first: FirstWindow, max_message_bytes: usize, now: Time) -> Self {
        Self {
            size: first.bytes,
            overshoot: first.overshoot().min(max_message_bytes) + MESSAGE_COST,
            seen: 0,
            released: 0,
            limit: first.bytes as u64,
            read_since: (0, now),
        }
    }

    /// Counts a message that is seen for the first time.
    pub fn admit(&mut self, cost: usize) -> Result<(), Malformed> {
        self.seen += cost as u64;
        if self.seen > self.limit + self.overshoot as u64 {
            return Err(Malformed("the sender ignores the receive window"));
        }
        Ok(())
    }

    pub fn release(&mut self, cost: usize) {
        self.released += cost as u64;
    }

    pub fn note_read(&mut self, bytes: usize) {
        self.read_since.0 = self.read_since.0.saturating_add(bytes);
    }

    /// Raises the limit if enough has become free, and says whether it did. `held` is memory that
    /// released messages still take.
    pub fn advance(&mut self, held: usize) -> bool {
        let limit = (self.released + self.size as u64).saturating_sub(held as u64);
        let is_due = limit >= self.limit + self.size as u64 / CREDITS_PER_WINDOW;
        if is_due {
            self.limit = limit;
        }
        is_due
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Whether enough has been read to judge the size by.
    pub fn may_grow(&self) -> bool {
        self.size < RECEIVE_WINDOW_BYTES && self.read_since.0 >= self.size / 2
    }

    /// A window that is used up within a second may be what holds the sender back. `growth` is
    /// what all windows of the connection have gained.
    pub fn grow(&mut self, growth: &mut Reservation, now: Time) {
        let (bytes, since) = std::mem::replace(&mut self.read_since, (0, now));
        if bytes as f64 >= self.size as f64 * now.secs_since(since) {
            let wanted = (GROWTH_FACTOR * self.size).min(RECEIVE_WINDOW_BYTES) - self.size;
            let allowed =
                (WINDOW_GROWTH_BYTES - growth.bytes()).min(growth.pool().free() / GROWTH_SHARE);
            self.size += wanted.min(allowed);
            growth.resize(growth.bytes() + wanted.min(allowed));
        }
    }
}
