//! The bytes of large messages that wait to be sent, kept once however many clients they are for.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use super::MessageBytes;
use crate::exclusive::Exclusive;
use crate::transport::{Pool, Reservation};

/// A message is looked up by its size and by this much of each end, and then compared in full.
const SAMPLE_BYTES: usize = 256;

type Index = Exclusive<HashMap<u64, Weak<Stored>>>;

/// One for all connections of an end. Its pool counts all that they have queued.
#[derive(Clone)]
pub(crate) struct MessageStore {
    pool: Pool,
    index: Arc<Index>,
}

pub(super) struct Stored {
    bytes: Arc<[u8]>,
    key: u64,
    index: Arc<Index>,
    _memory: Reservation,
}

impl MessageStore {
    pub fn new(pool: Pool) -> Self {
        Self { pool, index: Arc::default() }
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// The same bytes, if they are queued already.
    pub(super) fn find(&self, bytes: &[u8]) -> Option<Arc<Stored>> {
        let stored = self.index.lock().get(&key_of(bytes))?.upgrade()?;
        (std::ptr::eq(&*stored.bytes, bytes) || *stored.bytes == *bytes).then_some(stored)
    }

    pub(super) fn insert(&self, message: MessageBytes<'_>) -> Arc<Stored> {
        let bytes: Arc<[u8]> = match message {
            MessageBytes::Borrowed(bytes) => bytes.into(),
            MessageBytes::Shared(bytes) => Arc::clone(bytes),
        };
        let (key, _memory) = (key_of(&bytes), self.pool.reserve(bytes.len()));
        let stored = Arc::new(Stored { bytes, key, index: Arc::clone(&self.index), _memory });
        self.index.lock().insert(key, Arc::downgrade(&stored));
        stored
    }
}

fn key_of(bytes: &[u8]) -> u64 {
    let sample = SAMPLE_BYTES.min(bytes.len());
    let ends = (&bytes[..sample], &bytes[bytes.len() - sample..]);
    foldhash::fast::FixedState::default().hash_one((bytes.len(), ends))
}

impl Deref for Stored {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Stored {
    fn drop(&mut self) {
        let mut index = self.index.lock();
        // Other bytes with the same ends may have taken its place.
        if index.get(&self.key).is_some_and(|entry| entry.strong_count() == 0) {
            index.remove(&self.key);
        }
    }
}

impl std::fmt::Debug for MessageStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MessageStore").field("pool", &self.pool).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Stored {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Stored({} bytes)", self.bytes.len())
    }
}
