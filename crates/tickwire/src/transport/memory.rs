//! Counting the memory that all connections of a server hold together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A number of bytes that several holders share. It only counts, and allocates nothing for them.
#[derive(Debug, Clone)]
pub(crate) struct Pool {
    capacity: usize,
    used: Arc<AtomicUsize>,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, used: Arc::default() }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn free(&self) -> usize {
        self.capacity.saturating_sub(self.used())
    }

    /// Counts `bytes` as used until the result is dropped, whether or not they are free.
    pub fn reserve(&self, bytes: usize) -> Reservation {
        let mut reservation = Reservation { pool: self.clone(), bytes: 0 };
        reservation.resize(bytes);
        reservation
    }
}

/// Some bytes of a [`Pool`].
#[derive(Debug)]
pub(crate) struct Reservation {
    pool: Pool,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub fn resize(&mut self, bytes: usize) {
        if bytes != self.bytes {
            // A difference below zero wraps, and so does the sum.
            self.pool.used.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
            self.bytes = bytes;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
