//! Unreliable messages that are in pieces. A few are kept, and the oldest gives way.

use bytes::Bytes;

use super::reassembly::Reassembly;
use crate::limits::{MAX_PARTIAL_UNRELIABLE, MAX_UNRELIABLE_BYTES};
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

#[derive(Debug, Default)]
pub(super) struct Partials(Vec<Partial>);

impl Partials {
    /// Returns a message that this piece completes, with the first packet that held any of it.
    pub fn add(
        &mut self,
        piece: Piece<'_>,
        packet: u64,
    ) -> Result<Option<(Bytes, u64)>, Malformed> {
        let Piece { lane, number, total, .. } = piece;
        if total > MAX_UNRELIABLE_BYTES {
            return Err(Malformed("an unreliable message is above the limit"));
        }
        let found = self.0.iter().position(|other| (other.lane, other.number) == (lane, number));
        let index = found.unwrap_or_else(|| {
            if self.0.len() == MAX_PARTIAL_UNRELIABLE {
                self.0.remove(0);
            }
            let pieces = Reassembly::new(total);
            self.0.push(Partial { lane, number, first_packet: packet, pieces });
            self.0.len() - 1
        });
        let partial = &mut self.0[index];
        partial.first_packet = partial.first_packet.min(packet);
        let message = partial.pieces.add(piece)?;
        Ok(message.map(|message| (message, self.0.remove(index).first_packet)))
    }
}
