//! Memory for small received messages, so that receiving them allocates nothing.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

use crate::prefetch::prefetch_start;

const BLOCK_BYTES: usize = 32 * 1024;
const MAX_FULL_BLOCKS: usize = 16;

/// Hands out copies from a block, and uses the block again once they have all been dropped.
#[derive(Debug, Default)]
pub(super) struct Arena {
    block: BytesMut,
    /// A block fills up while its last messages are unread, so it waits here. The oldest is first.
    full: VecDeque<BytesMut>,
}

impl Arena {
    pub fn copy(&mut self, bytes: &[u8]) -> Bytes {
        if self.block.capacity() < bytes.len() && !self.block.try_reclaim(BLOCK_BYTES) {
            self.change_block();
        }
        self.block.extend_from_slice(bytes);
        let copy = self.block.split().freeze();
        prefetch_start(self.block.as_ptr(), self.block.capacity());
        copy
    }

    fn change_block(&mut self) {
        let free = self.full.iter_mut().position(|block| block.try_reclaim(BLOCK_BYTES));
        let next = free.and_then(|index| self.full.remove(index));
        let next = next.unwrap_or_else(|| BytesMut::with_capacity(BLOCK_BYTES));
        if self.full.len() == MAX_FULL_BLOCKS {
            self.full.pop_front();
        }
        self.full.push_back(std::mem::replace(&mut self.block, next));
    }
}
