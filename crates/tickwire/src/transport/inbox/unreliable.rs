//! The unreliable messages of one connection that are in pieces or unread. A few are kept in
//! pieces, and the oldest gives way.

use bytes::Bytes;

use super::reassembly::Reassembly;
use crate::limits::{MAX_PARTIAL_UNRELIABLE, MAX_UNRELIABLE_BYTES};
use crate::transport::Reservation;
use crate::transport::channel::Lane;
use crate::transport::frame::Piece;
use crate::wire::bytes::Malformed;

#[derive(Debug)]
struct Partial {
    lane: Lane,
    number: u64,
    first_packet: u64,
    pieces: Reassembly,
}

#[derive(Debug)]
pub(super) struct UnreliableMessages {
    partials: Vec<Partial>,
    held_bytes: usize,
    /// A connection can hold this much by itself, and more only while its server has room.
    own_bytes: usize,
    beyond_own: Reservation,
}

impl UnreliableMessages {
    pub fn new(own_bytes: usize, beyond_own: Reservation) -> Self {
        Self { partials: Vec::new(), held_bytes: 0, own_bytes, beyond_own }
    }

    /// Counts `bytes` more as held, if there is room for them.
    pub fn hold(&mut self, bytes: usize) -> bool {
        let beyond_own = (self.held_bytes + bytes).saturating_sub(self.own_bytes);
        let has_room = beyond_own - self.beyond_own.bytes() <= self.beyond_own.pool().free();
        if has_room {
            self.held_bytes += bytes;
            self.beyond_own.resize(beyond_own);
        }
        has_room
    }

    pub fn release(&mut self, bytes: usize) {
        self.held_bytes -= bytes;
        self.beyond_own.resize(self.held_bytes.saturating_sub(self.own_bytes));
    }

    /// Returns a message that this piece completes, with the first packet that held any of it. One
    /// that there is no room for is counted in `dropped`.
    pub fn add(
        &mut self,
        piece: Piece<'_>,
        packet: u64,
        dropped: &mut u64,
    ) -> Result<Option<(Bytes, u64)>, Malformed> {
        let Piece { lane, number, total, .. } = piece;
        if total > MAX_UNRELIABLE_BYTES {
            return Err(Malformed("an unreliable message is above the limit"));
        }
        let found = self.partials.iter().position(|it| (it.lane, it.number) == (lane, number));
        if found.is_none() {
            if self.partials.len() == MAX_PARTIAL_UNRELIABLE {
                self.remove(0);
            }
            while !self.hold(total) {
                if self.partials.is_empty() {
                    *dropped += u64::from(piece.index == 0);
                    return Ok(None);
                }
                self.remove(0);
            }
            let pieces = Reassembly::new(total);
            self.partials.push(Partial { lane, number, first_packet: packet, pieces });
        }
        let index = found.unwrap_or(self.partials.len() - 1);
        let partial = &mut self.partials[index];
        partial.first_packet = partial.first_packet.min(packet);
        let message = partial.pieces.add(piece)?;
        Ok(message.map(|message| (message, self.remove(index).first_packet)))
    }

    fn remove(&mut self, index: usize) -> Partial {
        let partial = self.partials.remove(index);
        self.release(partial.pieces.total());
        partial
    }
}
