//! The batches of calls that one connection has brought.
//!
//! They stay bytes until the game takes a call, and count against the sender's window until then. So
//! a peer can't make them take more memory than that.

use std::collections::VecDeque;

use bytes::Bytes;

use super::record::Head;
use crate::transport::{Connection, DatagramSize};
use crate::wire::bytes::{ByteReader, Malformed};

const MAX_UNCOPIED_BATCHES: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Inbox {
    batches: VecDeque<Bytes>,
    /// How much of the first has been read.
    read: usize,
}

impl Inbox {
    pub fn push(&mut self, batch: Bytes) {
        // A small batch shares a block with other messages, and would pin it while it waits.
        let will_wait = self.batches.len() >= MAX_UNCOPIED_BATCHES
            && batch.len() <= DatagramSize::MAX.fragment_bytes();
        self.batches.push_back(if will_wait { Bytes::copy_from_slice(&batch) } else { batch });
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// After an error nothing is left.
    pub fn next(
        &mut self,
        connection: Option<&mut Connection>,
    ) -> Result<Option<(Head, Bytes)>, Malformed> {
        let Some(batch) = self.batches.front().cloned() else { return Ok(None) };
        let mut input = ByteReader::new(&batch[self.read..]);
        let (head, body) = Head::read(&mut input).inspect_err(|_| *self = Self::default())?;
        self.read = batch.len() - input.rest().len();
        if input.rest().is_empty() {
            self.batches.pop_front();
            self.read = 0;
            if let Some(connection) = connection {
                connection.release_calls(batch.len());
            }
        }
        Ok(Some((head, batch.slice_ref(body))))
    }
}
