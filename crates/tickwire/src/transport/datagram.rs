//! How large a connection's datagrams are, and a batch of them on its way out.

use std::ops::Range;

use super::Route;
use crate::limits::{MAX_DATAGRAM_BYTES, MAX_PAYLOAD_BYTES, MIN_DATAGRAM_BYTES};

/// Room for the longest header, the tag and a usual acknowledgement.
const PAYLOAD_OVERHEAD: usize = MAX_DATAGRAM_BYTES - MAX_PAYLOAD_BYTES;
/// The same, and the head of a fragment.
const FRAGMENT_OVERHEAD: usize = PAYLOAD_OVERHEAD + 16;

/// The largest datagram of a connection. Both ends agree on it in the handshake.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DatagramSize(u16);

impl DatagramSize {
    pub const MAX: Self = Self(MAX_DATAGRAM_BYTES as u16);

    /// `None` if it is too small. A larger size than tickwire uses counts as the largest.
    pub fn new(bytes: usize) -> Option<Self> {
        (bytes >= MIN_DATAGRAM_BYTES).then_some(Self(bytes.min(MAX_DATAGRAM_BYTES) as u16))
    }

    pub fn from_le_bytes(bytes: [u8; 2]) -> Option<Self> {
        Self::new(u16::from_le_bytes(bytes).into())
    }

    pub fn to_le_bytes(self) -> [u8; 2] {
        self.0.to_le_bytes()
    }

    pub const fn bytes(self) -> usize {
        self.0 as usize
    }

    /// The largest unreliable payload.
    pub const fn payload_bytes(self) -> usize {
        self.bytes() - PAYLOAD_OVERHEAD
    }

    /// Larger messages travel in pieces of this size.
    pub const fn fragment_bytes(self) -> usize {
        self.bytes() - FRAGMENT_OVERHEAD
    }

    /// How many pieces a message of `total` bytes travels in.
    pub(super) fn piece_count(self, total: usize) -> usize {
        if total <= self.fragment_bytes() { 1 } else { total.div_ceil(self.fragment_bytes()) }
    }

    /// The bytes of a message that piece `index` holds.
    pub(super) fn piece_range(self, total: usize, index: usize) -> Range<usize> {
        index * self.fragment_bytes()..total.min((index + 1) * self.fragment_bytes())
    }
}

/// What a connection has written, for its endpoint to send. Its buffers are used again.
#[derive(Debug, Default)]
pub(crate) struct Datagrams {
    buffers: Vec<(Route, Vec<u8>)>,
    len: usize,
}

impl Datagrams {
    /// Adds an empty datagram, and returns it to be filled.
    pub(super) fn push(&mut self, to: Route) -> &mut Vec<u8> {
        if self.len == self.buffers.len() {
            self.buffers.push((to, Vec::with_capacity(MAX_DATAGRAM_BYTES)));
        }
        let (route, buffer) = &mut self.buffers[self.len];
        self.len += 1;
        *route = to;
        buffer.clear();
        buffer
    }

    pub fn drain(&mut self) -> impl Iterator<Item = (Route, &[u8])> {
        let len = std::mem::take(&mut self.len);
        self.buffers[..len].iter().map(|(to, datagram)| (*to, &datagram[..]))
    }
}
