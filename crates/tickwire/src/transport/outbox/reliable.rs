//! The messages of one reliable lane, from being queued until they have arrived.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Class, Counters, Loading, Payload};
use crate::limits::{FRAGMENT_BYTES, MESSAGE_COST, MESSAGE_WINDOW, RECEIVE_WINDOW_BYTES};
use crate::transport::Progress;
use crate::transport::byte_queue::ByteQueue;
use crate::transport::channel::Lane;
use crate::transport::frame::{Piece, code, piece_count, piece_range};
use crate::transport::ledger::{Cargo, Outcome};

/// A lane is live while its next message and its backlog are no larger than these.
const LIVE_MESSAGE_BYTES: usize = 4 * FRAGMENT_BYTES;
const LIVE_BACKLOG_BYTES: usize = 16 * 1024;
/// Messages up to this size ride again in following packets, this many at a time.
const MAX_COPIED_BYTES: usize = 320;
const MAX_COPIED_MESSAGES: usize = 64;

#[derive(Debug)]
enum Body {
    /// One piece, at this position in the lane's queue of bytes.
    Small(u64),
    Large(Box<Large>),
    /// The peer is told to skip it.
    Cancelled,
}

#[derive(Debug)]
struct Large {
    bytes: Arc<[u8]>,
    arrived: Vec<bool>,
    arrived_bytes: usize,
    /// Every piece below this has arrived.
    first_missing: usize,
}

#[derive(Debug)]
struct Entry {
    body: Body,
    /// Zero if it was cancelled before any of it left.
    len: usize,
    /// How much of the lane's queue of bytes it holds.
    stored: u16,
    /// Packets that carry its only frame and have no outcome yet.
    at_sea: u8,
    arrived: bool,
    tag: Option<u64>,
}

/// One frame's worth of a message. A cancelled message has one, whatever the index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Part {
    number: u64,
    index: u32,
}

#[derive(Debug)]
pub(super) struct ReliableQueue {
    lane: Lane,
    entries: VecDeque<Entry>,
    first_number: u64,
    small_bytes: ByteQueue,
    /// The first part that has never been sent.
    unsent: Part,
    unsent_bytes: usize,
    queued_bytes: usize,
    resend: VecDeque<Part>,
    /// Messages with the number of copies that each is still due.
    copies: VecDeque<(u64, u8)>,
    offered_copies: usize,
    /// The cost of all messages that have begun to leave, and of those that the peer has read.
    started_cost: u64,
    released_cost: u64,
}

impl ReliableQueue {
    pub fn new(lane: Lane) -> Self {
        Self {
            lane,
            entries: VecDeque::new(),
            first_number: 0,
            small_bytes: ByteQueue::default(),
            unsent: Part { number: 0, index: 0 },
            unsent_bytes: 0,
            queued_bytes: 0,
            resend: VecDeque::new(),
            copies: VecDeque::new(),
            offered_copies: 0,
            started_cost: 0,
            released_cost: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub fn largest_message(&self) -> usize {
        self.entries.iter().map(|entry| entry.len).max().unwrap_or(0)
    }

    fn position(&self, number: u64) -> Option<usize> {
        let position = usize::try_from(number.checked_sub(self.first_number)?).ok()?;
        (position < self.entries.len()).then_some(position)
    }

    fn entry(&self, number: u64) -> Option<&Entry> {
        Some(&self.entries[self.position(number)?])
    }

    pub fn push(&mut self, payload: Payload<'_>, tag: Option<u64>, limit: usize) -> Option<u64> {
        if !self.is_empty() && self.queued_bytes + self.entries.len() * MESSAGE_COST >= limit {
            return None;
        }
        let len = payload.bytes().len();
        let (body, stored) = if len <= FRAGMENT_BYTES {
            (Body::Small(self.small_bytes.push(payload.bytes())), len as u16)
        } else {
            let bytes = match payload {
                Payload::Borrowed(bytes) => bytes.into(),
                Payload::Shared(bytes) => Arc::clone(bytes),
            };
            let arrived = vec![false; piece_count(len)];
            (Body::Large(Box::new(Large { bytes, arrived, arrived_bytes: 0, first_missing: 0 })), 0)
        };
        self.entries.push_back(Entry { body, len, stored, at_sea: 0, arrived: false, tag });
        self.unsent_bytes += len;
        self.queued_bytes += len;
        Some(self.first_number + self.entries.len() as u64 - 1)
    }

    /// The first part that was never sent, if the peer has room for it.
    fn fresh(&self) -> Option<Part> {
        self.position(self.unsent.number)?;
        let unread = self.started_cost.saturating_sub(self.released_cost);
        let has_room = unread < RECEIVE_WINDOW_BYTES as u64
            && self.unsent.number - self.first_number < MESSAGE_WINDOW;
        (self.unsent.index > 0 || has_room).then_some(self.unsent)
    }

    pub fn class(&self) -> Option<Class> {
        if self.entries.is_empty() {
            return None;
        }
        let next = self.resend.front().copied().or_else(|| self.fresh());
        let Some(next) = next else { return (self.offered_copies > 0).then_some(Class::Live) };
        let is_small = self.entry(next.number).is_none_or(|entry| entry.len <= LIVE_MESSAGE_BYTES);
        Some(if is_small && self.unsent_bytes <= LIVE_BACKLOG_BYTES {
            Class::Live
        } else {
            Class::Bulk
        })
    }

    fn is_needed(&self, part: Part) -> bool {
        self.entry(part.number).is_some_and(|entry| match &entry.body {
            Body::Large(large) => !large.arrived[part.index as usize],
            Body::Small(_) | Body::Cancelled => !entry.arrived,
        })
    }

    pub fn has_copies(&self) -> bool {
        !self.copies.is_empty()
    }

    pub fn offer_copies(&mut self, offer: bool) {
        if !self.copies.is_empty() {
            let mut copies = std::mem::take(&mut self.copies);
            copies.retain(|&(number, _)| self.is_needed(Part { number, index: 0 }));
            self.copies = copies;
        }
        self.offered_copies = if offer { self.copies.len() } else { 0 };
    }

    pub fn probe(&mut self) {
        let index = match self.entries.front().map(|entry| &entry.body) {
            Some(Body::Large(large)) => large.first_missing as u32,
            Some(_) => 0,
            None => return,
        };
        let was_sent = self.first_number < self.unsent.number || index < self.unsent.index;
        if was_sent && self.resend.is_empty() {
            self.resend.push_back(Part { number: self.first_number, index });
        }
    }

    /// Writes one frame: a lost part, or else a copy, or else a fresh part.
    pub fn write(&mut self, loading: &mut Loading<'_, '_>, counters: &mut Counters) -> bool {
        if let Some(&part) = self.resend.front() {
            if self.is_needed(part) {
                let Some(len) = self.write_part(part, loading) else { return false };
                counters.resent_bytes += len as u64;
                self.plan_copies(part.number, loading.extra_copies);
            }
            self.resend.pop_front();
        } else if let Some(&(number, due)) = self.copies.front().filter(|_| self.offered_copies > 0)
        {
            let Some(len) = self.write_part(Part { number, index: 0 }, loading) else {
                return false;
            };
            counters.resent_bytes += len as u64;
            self.offered_copies -= 1;
            self.copies.pop_front();
            self.copies.extend((due > 1).then_some((number, due - 1)));
        } else {
            let Some(part) = self.fresh() else { return false };
            let Some(len) = self.write_part(part, loading) else { return false };
            counters.sent.add(loading.now, len);
            self.unsent_bytes -= len;
            self.advance_unsent();
            if self.unsent_bytes <= LIVE_BACKLOG_BYTES {
                self.plan_copies(part.number, loading.extra_copies);
            }
        }
        true
    }

    fn advance_unsent(&mut self) {
        let Part { number, index } = self.unsent;
        let len = self.entry(number).map_or(0, |entry| entry.len);
        if index == 0 {
            self.started_cost += (len + MESSAGE_COST) as u64;
        }
        let is_last = index as usize + 1 == piece_count(len);
        self.unsent = if is_last {
            Part { number: number + 1, index: 0 }
        } else {
            Part { number, index: index + 1 }
        };
    }

    fn plan_copies(&mut self, number: u64, copies: u8) {
        let is_small = self.entry(number).is_some_and(|entry| entry.len <= MAX_COPIED_BYTES);
        if copies > 0 && is_small && self.copies.len() < MAX_COPIED_MESSAGES {
            self.copies.push_back((number, copies));
        }
    }

    /// Returns how many of the message's bytes it wrote, if the frame fitted.
    fn write_part(&mut self, part: Part, loading: &mut Loading<'_, '_>) -> Option<usize> {
        let (lane, Part { number, index }) = (self.lane, part);
        let position = self.position(number)?;
        let entry = &mut self.entries[position];
        let total = entry.len;
        let data = match &entry.body {
            Body::Small(at) => Some(self.small_bytes.get(*at, total)),
            Body::Large(large) => Some(&large.bytes[piece_range(total, index as usize)]),
            Body::Cancelled => None,
        };
        let (fitted, cargo) = match data {
            Some(data) => {
                let piece = Piece { lane, number, total, index: index as usize, data };
                (loading.frames.piece(piece), Cargo::Piece { lane, number, index })
            }
            None => {
                let numbers = [lane.code().into(), number, total as u64];
                (loading.frames.frame(code::CANCEL, &numbers, &[]), Cargo::Cancel { lane, number })
            }
        };
        let len = data.map_or(0, <[u8]>::len);
        fitted.then(|| {
            loading.ledger.load(cargo);
            entry.at_sea = entry.at_sea.saturating_add(1);
            len
        })
    }

    /// Takes the outcome of a piece, or of a cancellation if there is no index.
    pub fn settle(&mut self, number: u64, piece: Option<u32>, outcome: Outcome) {
        let Some(position) = self.position(number) else { return };
        let entry = &mut self.entries[position];
        let index = piece.unwrap_or(0);
        let lost = outcome == Outcome::Lost;
        let needs_resend = match (&mut entry.body, piece) {
            (Body::Cancelled, Some(_)) => false,
            (Body::Large(large), _) => {
                if !lost && !std::mem::replace(&mut large.arrived[index as usize], true) {
                    large.arrived_bytes += piece_range(entry.len, index as usize).len();
                    while large.arrived.get(large.first_missing) == Some(&true) {
                        large.first_missing += 1;
                    }
                    entry.arrived = large.arrived_bytes == entry.len;
                }
                lost && !large.arrived[index as usize]
            }
            _ => {
                entry.at_sea = entry.at_sea.saturating_sub(1);
                entry.arrived |= !lost;
                !entry.arrived && entry.at_sea == 0
            }
        };
        if needs_resend {
            self.resend.push_back(Part { number, index });
        }
    }

    /// Removes the oldest message if it has arrived, and returns its number and tag.
    pub fn pop_arrived(&mut self) -> Option<(u64, Option<u64>)> {
        let entry = self.entries.pop_front_if(|entry| entry.arrived)?;
        self.small_bytes.release(usize::from(entry.stored));
        if !matches!(entry.body, Body::Cancelled) {
            self.queued_bytes -= entry.len;
        }
        if self.entries.is_empty() {
            self.resend.clear();
            self.copies.clear();
        }
        self.offered_copies = 0;
        self.first_number += 1;
        Some((self.first_number - 1, entry.tag))
    }

    pub fn on_credit(&mut self, released: u64) {
        self.released_cost = self.released_cost.max(released);
    }

    pub fn cancel(&mut self, number: u64) -> bool {
        let Some(position) = self.position(number) else { return false };
        let entry = &mut self.entries[position];
        if entry.arrived || matches!(entry.body, Body::Cancelled) {
            return false;
        }
        (entry.body, entry.tag, entry.at_sea) = (Body::Cancelled, None, 0);
        self.queued_bytes -= entry.len;
        let sent_pieces = if number == self.unsent.number { self.unsent.index } else { 0 };
        if number >= self.unsent.number && sent_pieces == 0 {
            self.unsent_bytes -= std::mem::take(&mut entry.len);
            return true;
        }
        if sent_pieces > 0 {
            self.unsent_bytes -= entry.len - sent_pieces as usize * FRAGMENT_BYTES;
            self.unsent = Part { number: number + 1, index: 0 };
        }
        self.resend.retain(|part| part.number != number);
        self.resend.push_front(Part { number, index: 0 });
        true
    }

    pub fn progress(&self, number: u64) -> Option<Progress> {
        let entry = self.entry(number)?;
        let done_bytes = match &entry.body {
            Body::Small(_) => usize::from(entry.arrived) * entry.len,
            Body::Large(large) => large.arrived_bytes,
            Body::Cancelled => return None,
        };
        Some(Progress { done_bytes, total_bytes: entry.len })
    }
}
