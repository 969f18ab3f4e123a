//! Datagrams that wait while their connections are loaded into the cache.

use crate::limits::MAX_DATAGRAM_BYTES;
use crate::transport::Route;
use crate::transport::packet::claimed_slot;

/// One is being handled, and the two behind it are each at one step of loading.
const DEPTH: usize = 3;

/// A short queue of datagrams, in their order of arrival.
pub(super) struct ReadAhead {
    buffers: [[u8; MAX_DATAGRAM_BYTES]; DEPTH],
    arrivals: [Option<(usize, Route)>; DEPTH],
    /// Where the next datagram goes, which is also where the oldest one is.
    next: usize,
    newest_slot: Option<u16>,
}

impl ReadAhead {
    pub fn new() -> Self {
        Self { buffers: [[0; _]; _], arrivals: [None; _], next: 0, newest_slot: None }
    }

    /// Room for the next datagram.
    pub fn buffer(&mut self) -> &mut [u8] {
        &mut self.buffers[self.next]
    }

    /// Takes the datagram in [`buffer`](Self::buffer). Returns the slot that it claims, and the
    /// slot of the one before it.
    pub fn push(&mut self, len: usize, from: Route) -> [Option<u16>; 2] {
        self.arrivals[self.next] = Some((len, from));
        let slot = claimed_slot(&self.buffers[self.next][..len]);
        [slot, std::mem::replace(&mut self.newest_slot, slot)]
    }

    /// Moves on by one place, and returns the datagram that has waited its turn there.
    pub fn advance(&mut self) -> Option<(Route, &mut [u8])> {
        self.next = (self.next + 1) % DEPTH;
        let (len, from) = self.arrivals[self.next].take()?;
        Some((from, &mut self.buffers[self.next][..len]))
    }

    pub fn is_empty(&self) -> bool {
        self.arrivals.iter().all(Option::is_none)
    }
}
