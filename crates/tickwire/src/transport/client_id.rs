//! The server's name for one connection.

use std::fmt;

const SLOT_BITS: u32 = 16;

/// One connection to a server. The same id is never given to another connection, and ids sort in
/// the order in which their clients first called.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId(u64);

impl ClientId {
    pub(crate) fn new(serial: u64, slot: u16) -> Self {
        Self(serial << SLOT_BITS | u64::from(slot))
    }

    /// A small index that no other connection has at the same time. Later ones use it again.
    pub(crate) fn slot(self) -> u16 {
        self.0 as u16
    }

    /// The id as a number, to store or send.
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The id that [`to_bits`](Self::to_bits) made this number from.
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}

impl fmt::Display for ClientId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.0 >> SLOT_BITS).fmt(f)
    }
}

impl fmt::Debug for ClientId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ClientId({self})")
    }
}
