//! A queue of byte strings in one buffer, so that queueing allocates nothing once it is warm.

use crate::prefetch::prefetch_start;

/// An emptied queue gives back its memory beyond this.
const KEPT_BYTES: usize = 64 * 1024;

/// Bytes addressed by their position in everything that was ever pushed.
#[derive(Debug, Default)]
pub(super) struct ByteQueue {
    buffer: Vec<u8>,
    /// The position of `buffer[0]`.
    origin: u64,
    /// How much of the buffer has been released.
    released: usize,
}

impl ByteQueue {
    /// Appends `bytes` and returns their position.
    pub fn push(&mut self, bytes: &[u8]) -> u64 {
        let position = self.origin + self.buffer.len() as u64;
        self.buffer.extend_from_slice(bytes);
        position
    }

    pub fn prefetch(&self) {
        prefetch_start(self.buffer.as_ptr(), self.buffer.capacity());
    }

    pub fn get(&self, position: u64, len: usize) -> &[u8] {
        &self.buffer[(position - self.origin) as usize..][..len]
    }

    /// The oldest bytes that have not been released.
    pub fn front(&self, len: usize) -> &[u8] {
        &self.buffer[self.released..][..len]
    }

    pub fn len(&self) -> usize {
        self.buffer.len() - self.released
    }

    /// Forgets the oldest `len` bytes.
    pub fn release(&mut self, len: usize) {
        self.released += len;
        // Moving no more than was released keeps the cost per byte constant.
        if self.released >= self.len() {
            self.buffer.drain(..self.released);
            self.origin += self.released as u64;
            self.released = 0;
            if self.buffer.is_empty() {
                self.buffer.shrink_to(KEPT_BYTES);
            }
        }
    }
}
