//! Every kind of data that the library's own layers put on a connection, and how each is told apart.
//!
//! `docs/architecture.md` has the steps for adding one.

use bytes::Bytes;

use crate::wire::bits::BitWriter;

const INPUTS: u8 = 0;
const OWNER_WRITES: u8 = 1;
/// The range coder never starts a snapshot with this, so snapshots need no byte of their own.
const EVENTS: u8 = 0xff;

/// What an unreliable payload holds. It fits one datagram and is never resent, and its sender
/// learns its [`DeliveryStatus`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PayloadKind {
    /// To a client: a part of a snapshot.
    Snapshot,
    /// To a client: events, and the report on its inputs.
    Events,
    /// To a server: a run of inputs.
    Inputs,
    /// To a server: components that their owner has written.
    OwnerWrites,
    /// Either way: a part of a lockstep input stream. Such a connection carries no other kind.
    Lockstep,
}

impl PayloadKind {
    /// A writer that holds the kind's first byte, if it has one.
    pub fn writer(self) -> BitWriter {
        let first_byte = match self {
            Self::Events => Some(EVENTS),
            Self::Inputs => Some(INPUTS),
            Self::OwnerWrites => Some(OWNER_WRITES),
            Self::Snapshot | Self::Lockstep => None,
        };
        let mut out = BitWriter::default();
        if let Some(byte) = first_byte {
            out.bits(8, byte.into());
        }
        out
    }

    /// The kind of a payload that a server sent, and the bytes for that kind's reader.
    pub fn split_from_server(payload: &[u8]) -> (Self, &[u8]) {
        match payload {
            [EVENTS, rest @ ..] => (Self::Events, rest),
            _ => (Self::Snapshot, payload),
        }
    }

    /// The same for a client's. `None` for a kind that this build does not know.
    pub fn split_from_client(payload: &[u8]) -> Option<(Self, &[u8])> {
        match payload {
            [INPUTS, rest @ ..] => Some((Self::Inputs, rest)),
            [OWNER_WRITES, rest @ ..] => Some((Self::OwnerWrites, rest)),
            _ => None,
        }
    }
}

/// A reliable ordered stream of the library's own, apart from the game's channels.
///
/// The wire has room for seven. One that this build does not know is skipped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stream {
    /// The schema, maps, models and large entities. Its statuses are of [`PayloadKind::Snapshot`].
    State,
    /// Batches of calls. Each counts against the receive window until its reader releases it.
    Calls,
}

impl Stream {
    pub(super) const ALL: [Self; 2] = [Self::State, Self::Calls];
}

/// What became of a payload or of a message on [`Stream::State`], with the tag that its sender gave it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DeliveryStatus {
    /// The peer's upper layer will be handed it. This is certain.
    Delivered(u64),
    /// It probably never arrived. Only payloads end this way.
    Lost(u64),
}

/// Data for the layers above the transport.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Arrival {
    /// Packet numbers rise with the order of sending. Payloads that shared a packet share one.
    Payload {
        packet_number: u64,
        bytes: Bytes,
    },
    Stream {
        stream: Stream,
        bytes: Bytes,
    },
}

impl Arrival {
    pub fn bytes(&self) -> &Bytes {
        let (Self::Payload { bytes, .. } | Self::Stream { bytes, .. }) = self;
        bytes
    }
}
