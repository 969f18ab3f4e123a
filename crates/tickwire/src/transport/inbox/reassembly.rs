//! Putting a message together from its pieces. Memory follows what has arrived, not what the
//! sender announced.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::transport::Progress;
use crate::transport::frame::Piece;
use crate::wire::bytes::Malformed;

#[derive(Debug)]
pub(super) struct Reassembly {
    total: usize,
    /// The pieces from the first up to the first gap.
    prefix: Vec<u8>,
    early: BTreeMap<usize, Box<[u8]>>,
    early_bytes: usize,
}

impl Reassembly {
    pub fn new(total: usize) -> Self {
        Self { total, prefix: Vec::new(), early: BTreeMap::new(), early_bytes: 0 }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    /// Returns the message once this piece completes it.
    pub fn add(&mut self, piece: Piece<'_>) -> Result<Option<Bytes>, Malformed> {
        if piece.total != self.total {
            return Err(Malformed("the pieces of a message disagree on its size"));
        }
        let mut wanted = self.prefix.len() / piece.stride;
        if piece.index > wanted {
            self.early.entry(piece.index).or_insert_with(|| {
                self.early_bytes += piece.data.len();
                piece.data.into()
            });
        } else if piece.index == wanted {
            self.append(piece.data);
            wanted += 1;
            while let Some(data) = self.early.remove(&wanted) {
                self.early_bytes -= data.len();
                self.append(&data);
                wanted += 1;
            }
        }
        Ok((self.prefix.len() == self.total).then(|| std::mem::take(&mut self.prefix).into()))
    }

    fn append(&mut self, data: &[u8]) {
        let len = self.prefix.len();
        if len + data.len() > self.prefix.capacity() {
            self.prefix.reserve_exact((len + 8 * data.len()).min(self.total - len));
        }
        self.prefix.extend_from_slice(data);
    }

    pub fn progress(&self) -> Progress {
        Progress { done_bytes: self.prefix.len() + self.early_bytes, total_bytes: self.total }
    }
}
