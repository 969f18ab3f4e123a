//! The messages of one unreliable or sequenced lane that wait for the link.

use std::collections::VecDeque;

use super::{Class, Counters, PacketBuilder};
use crate::Time;
use crate::limits::{MAX_UNRELIABLE_WAIT, MESSAGE_COST};
use crate::prefetch::{prefetch_front, rewind};
use crate::transport::DatagramSize;
use crate::transport::byte_queue::ByteQueue;
use crate::transport::channel::Lane;
use crate::transport::frame::Piece;

/// Messages are often tiny and sent in hundreds, so each counts for less than a reliable one.
const COST: usize = MESSAGE_COST / 8;
/// A larger message is paced, since in one burst it could overflow a slow link's queue.
const LIVE_MESSAGE_BYTES: usize = 16 * 1024;

#[derive(Debug)]
struct Waiting {
    len: usize,
    /// The first flush that saw it. Reading the clock in every send would cost more.
    since: Option<Time>,
}

#[derive(Debug)]
pub(super) struct UnreliableQueue {
    lane: Lane,
    size: DatagramSize,
    waiting: VecDeque<Waiting>,
    bytes: ByteQueue,
    first_number: u64,
    next_piece: usize,
}

impl UnreliableQueue {
    pub fn new(lane: Lane, size: DatagramSize) -> Self {
        let (waiting, bytes) = Default::default();
        Self { lane, size, waiting, bytes, first_number: 0, next_piece: 0 }
    }

    pub fn set_size(&mut self, size: DatagramSize) {
        self.size = size;
    }

    pub fn prefetch(&self) {
        prefetch_front(&self.waiting);
        self.bytes.prefetch();
    }

    pub fn has_data(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Whether the next frame is the first of several of one message.
    pub fn starts_pieces(&self) -> bool {
        self.next_piece == 0
            && self.waiting.front().is_some_and(|next| self.size.piece_count(next.len) > 1)
    }

    pub fn is_partly_sent(&self) -> bool {
        self.next_piece > 0
    }

    pub fn class(&self) -> Option<Class> {
        let next = self.waiting.front()?;
        Some(if next.len <= LIVE_MESSAGE_BYTES { Class::Live } else { Class::Bulk })
    }

    pub fn queued_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn push(&mut self, bytes: &[u8], queue_limit: usize) -> Option<u64> {
        if self.bytes.len() + self.waiting.len() * COST >= queue_limit {
            return None;
        }
        self.bytes.push(bytes);
        self.waiting.push_back(Waiting { len: bytes.len(), since: None });
        Some(self.first_number + self.waiting.len() as u64 - 1)
    }

    fn pop(&mut self) {
        if let Some(message) = self.waiting.pop_front() {
            self.bytes.release(message.len);
            self.first_number += 1;
            self.next_piece = 0;
        }
        rewind(&mut self.waiting);
    }

    /// Drops what has waited so long that it is of no use. A message under way is finished.
    pub fn expire(&mut self, now: Time, counters: &mut Counters) {
        for message in self.waiting.iter_mut().rev().take_while(|message| message.since.is_none()) {
            message.since = Some(now);
        }
        let is_old =
            |message: &Waiting| message.since.is_some_and(|t| now > t + MAX_UNRELIABLE_WAIT);
        while self.next_piece == 0 && self.waiting.front().is_some_and(is_old) {
            self.pop();
            counters.expired += 1;
        }
    }

    pub fn write(&mut self, packet: &mut PacketBuilder<'_, '_>, counters: &mut Counters) -> bool {
        let Some(&Waiting { len: total, .. }) = self.waiting.front() else { return false };
        let (lane, number, index) = (self.lane, self.first_number, self.next_piece);
        let data = &self.bytes.front(total)[self.size.piece_range(total, index)];
        if !packet.frames.piece(Piece {
            lane,
            number,
            total,
            index,
            stride: self.size.fragment_bytes(),
            data,
        }) {
            return false;
        }
        counters.sent.add(packet.now, data.len());
        self.next_piece += 1;
        if self.next_piece == self.size.piece_count(total) {
            self.pop();
        }
        true
    }
}
