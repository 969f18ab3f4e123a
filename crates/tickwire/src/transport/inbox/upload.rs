//! A message that is too large for the receive window, from its request until the game has read it.
//!
//! The server reserves memory for all of it, and then grants it. A grant can be revoked: what has
//! arrived is dropped, and the sender has to ask again.

use bytes::Bytes;

use super::reassembly::Reassembly;
use crate::transport::channel::Lane;
use crate::transport::frame::{Piece, code};
use crate::transport::{Progress, Reservation};
use crate::wire::bytes::Malformed;

/// Names an upload within its connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct UploadId {
    pub(super) lane: Lane,
    pub(super) number: u64,
    bytes: usize,
}

impl UploadId {
    pub fn bytes(self) -> usize {
        self.bytes
    }

    /// Whether it is on a stream of the library's own, and not on a channel of the game.
    pub fn is_system(self) -> bool {
        self.lane.stream().is_some()
    }
}

#[derive(Debug)]
enum Stage {
    /// The server has yet to hear of the request.
    Requested,
    Waiting,
    Arriving(Reassembly, Reservation),
    /// The sender has yet to ask again.
    Revoked,
    /// It is whole, and this many messages of its lane are unread, with itself as the last.
    Unread(u64, Reservation),
}

#[derive(Debug)]
pub(in crate::transport) struct Upload {
    id: UploadId,
    attempt: u64,
    stage: Stage,
}

impl Upload {
    pub fn new(lane: Lane, number: u64, bytes: usize) -> Self {
        Self { id: UploadId { lane, number, bytes }, attempt: 0, stage: Stage::Requested }
    }

    pub fn id(&self) -> UploadId {
        self.id
    }

    pub fn on_request(&mut self, attempt: u64) {
        if attempt == self.attempt && matches!(self.stage, Stage::Revoked) {
            self.stage = Stage::Requested;
        }
    }

    /// Says once for each request that the server has to queue it.
    pub fn take_request(&mut self) -> bool {
        let is_new = matches!(self.stage, Stage::Requested);
        if is_new {
            self.stage = Stage::Waiting;
        }
        is_new
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Waiting)
    }

    pub fn grant(&mut self, memory: Reservation) {
        self.stage = Stage::Arriving(Reassembly::new(self.id.bytes), memory);
    }

    pub fn revoke(&mut self) {
        self.attempt += 1;
        self.stage = Stage::Revoked;
    }

    /// Whether pieces of a revoked attempt may still come, with nowhere to put them.
    pub fn is_interrupted(&self) -> bool {
        self.attempt > 0 && matches!(self.stage, Stage::Requested | Stage::Waiting | Stage::Revoked)
    }

    /// The frame that tells the sender how it stands: its code, and the attempt.
    pub fn verdict(&self) -> Option<(u8, u64)> {
        match self.stage {
            Stage::Arriving(..) => Some((code::GRANT, self.attempt)),
            Stage::Revoked => Some((code::REVOKE, self.attempt)),
            _ => None,
        }
    }

    /// Returns the message once this piece completes it. `unread` messages are ahead of it.
    pub fn add(&mut self, piece: Piece<'_>, unread: u64) -> Result<Option<Bytes>, Malformed> {
        let Stage::Arriving(pieces, _) = &mut self.stage else { return Err(NO_GRANT) };
        let Some(message) = pieces.add(piece)? else { return Ok(None) };
        if let Stage::Arriving(_, memory) = std::mem::replace(&mut self.stage, Stage::Revoked) {
            self.stage = Stage::Unread(unread + 1, memory);
        }
        Ok(Some(message))
    }

    /// The game has read the next message of the lane. Returns whether that was this one.
    pub fn on_read(&mut self) -> bool {
        let Stage::Unread(left, _) = &mut self.stage else { return false };
        *left -= 1;
        *left == 0
    }

    /// How much has arrived, while it has a grant.
    pub fn progress(&self) -> Option<Progress> {
        let Stage::Arriving(pieces, _) = &self.stage else { return None };
        Some(pieces.progress())
    }

    pub fn reserved_bytes(&self) -> usize {
        match &self.stage {
            Stage::Arriving(_, memory) | Stage::Unread(_, memory) => memory.bytes(),
            _ => 0,
        }
    }
}

pub(super) const NO_GRANT: Malformed = Malformed("a large message is sent without a grant");
