//! A reliable message that travels in pieces: which have arrived, and whether it has a grant.

use std::sync::Arc;

use super::store::Stored;
use crate::transport::DatagramSize;

/// Stands for the request of a grant, where the index of a piece is expected.
pub(super) const REQUEST: u32 = u32::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Permit {
    /// It has not started, or it goes within the receive window.
    Credit,
    Requested {
        has_arrived: bool,
    },
    Granted,
}

#[derive(Debug)]
pub(super) struct Large {
    bytes: Arc<Stored>,
    size: DatagramSize,
    arrived: Vec<bool>,
    arrived_bytes: usize,
    /// Every piece below this has arrived.
    first_missing: usize,
    permit: Permit,
    /// How often its grant was revoked.
    attempt: u64,
}

impl Large {
    pub fn new(bytes: Arc<Stored>, size: DatagramSize) -> Self {
        let arrived = vec![false; size.piece_count(bytes.len())];
        Self {
            bytes,
            size,
            arrived,
            arrived_bytes: 0,
            first_missing: 0,
            permit: Permit::Credit,
            attempt: 0,
        }
    }

    /// The same message, with nothing of it sent.
    pub fn resized(&self, size: DatagramSize) -> Self {
        Self::new(Arc::clone(&self.bytes), size)
    }

    pub fn piece(&self, index: u32) -> &[u8] {
        &self.bytes[self.size.piece_range(self.bytes.len(), index as usize)]
    }

    pub fn arrived_bytes(&self) -> usize {
        self.arrived_bytes
    }

    pub fn attempt(&self) -> u64 {
        self.attempt
    }

    /// Its size, divided among the connections that it is queued on.
    pub fn share_of_memory(&self) -> usize {
        self.bytes.len() / Arc::strong_count(&self.bytes)
    }

    /// Whether it has asked for a grant, and so counts in the window as an empty message.
    pub fn is_upload(&self) -> bool {
        self.permit != Permit::Credit
    }

    pub fn awaits_grant(&self) -> bool {
        matches!(self.permit, Permit::Requested { .. })
    }

    pub fn request(&mut self) {
        self.permit = Permit::Requested { has_arrived: false };
    }

    /// Returns whether that is news.
    pub fn on_grant(&mut self, attempt: u64) -> bool {
        let is_news = self.awaits_grant() && attempt == self.attempt;
        if is_news {
            self.permit = Permit::Granted;
        }
        is_news
    }

    /// The receiver has dropped all that had arrived. Returns whether that is news.
    pub fn on_revoke(&mut self, attempt: u64) -> bool {
        let is_news = self.is_upload() && attempt > self.attempt;
        if is_news {
            *self = Self { attempt, ..self.resized(self.size) };
            self.request();
        }
        is_news
    }

    /// The part that has been missed for longest.
    pub fn oldest_part(&self) -> u32 {
        if self.awaits_grant() { REQUEST } else { self.first_missing as u32 }
    }

    pub fn needs(&self, index: u32) -> bool {
        match self.permit {
            Permit::Requested { has_arrived } => index == REQUEST && !has_arrived,
            _ => self.arrived.get(index as usize) == Some(&false),
        }
    }

    pub fn on_arrival(&mut self, index: u32) {
        if !self.needs(index) {
            return;
        }
        if index == REQUEST {
            self.permit = Permit::Requested { has_arrived: true };
            return;
        }
        self.arrived[index as usize] = true;
        self.arrived_bytes += self.piece(index).len();
        while self.arrived.get(self.first_missing) == Some(&true) {
            self.first_missing += 1;
        }
    }
}
