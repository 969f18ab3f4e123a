//! The receiving end of one reliable lane: each message once, in order if the lane is ordered, and
//! never more unread than the window allows.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::Arena;
use super::reassembly::Reassembly;
use crate::limits::{MESSAGE_COST, MESSAGE_WINDOW, RECEIVE_WINDOW_BYTES};
use crate::transport::Progress;
use crate::transport::frame::Piece;
use crate::wire::bytes::Malformed;

/// The sender hears of the game's reading each time that it has read this much more.
const CREDIT_STEP: u64 = RECEIVE_WINDOW_BYTES as u64 / 8;

#[derive(Debug)]
enum Slot {
    Partial(Box<Reassembly>),
    /// Complete, and waiting for an earlier message.
    Ready(Bytes),
    /// Handed over or cancelled.
    Done,
}

#[derive(Debug)]
pub(super) struct ReliableReceiver {
    ordered: bool,
    /// Every message below this is done.
    next: u64,
    ahead: BTreeMap<u64, Slot>,
    seen_cost: u64,
    released_cost: u64,
    announced_cost: u64,
}

impl ReliableReceiver {
    pub fn new(ordered: bool) -> Self {
        let ahead = BTreeMap::new();
        Self { ordered, next: 0, ahead, seen_cost: 0, released_cost: 0, announced_cost: 0 }
    }

    /// Accounts for a message that is seen for the first time.
    fn admit(&mut self, number: u64, total: usize, max_bytes: usize) -> Result<(), Malformed> {
        if total > max_bytes {
            return Err(Malformed("a message is larger than the receiver accepts"));
        }
        if number - self.next >= MESSAGE_WINDOW {
            return Err(Malformed("a message is too far ahead of a missing one"));
        }
        self.seen_cost += (total + MESSAGE_COST) as u64;
        let unread = self.seen_cost - self.released_cost;
        if unread > (RECEIVE_WINDOW_BYTES + max_bytes + MESSAGE_COST) as u64 {
            return Err(Malformed("the sender ignores the receive window"));
        }
        Ok(())
    }

    pub fn on_piece(
        &mut self,
        piece: Piece<'_>,
        max_bytes: usize,
        arena: &mut Arena,
        mut deliver: impl FnMut(Bytes),
    ) -> Result<(), Malformed> {
        let number = piece.number;
        if number < self.next {
            return Ok(());
        }
        let must_wait = self.ordered && number > self.next;
        let message = match self.ahead.get_mut(&number) {
            Some(Slot::Partial(partial)) => partial.add(piece)?,
            Some(Slot::Ready(_) | Slot::Done) => None,
            None => {
                self.admit(number, piece.total, max_bytes)?;
                if !piece.is_whole() {
                    let mut partial = Box::new(Reassembly::new(piece.total));
                    partial.add(piece)?;
                    self.ahead.insert(number, Slot::Partial(partial));
                    None
                } else if must_wait {
                    // In the arena it would pin a whole block for as long as the sender likes.
                    Some(Bytes::copy_from_slice(piece.data))
                } else {
                    Some(arena.copy(piece.data))
                }
            }
        };
        match message {
            Some(message) if must_wait => drop(self.ahead.insert(number, Slot::Ready(message))),
            Some(message) => {
                deliver(message);
                self.finish(number, deliver);
            }
            None => {}
        }
        Ok(())
    }

    pub fn on_cancel(
        &mut self,
        (number, total): (u64, usize),
        max_bytes: usize,
        deliver: impl FnMut(Bytes),
    ) -> Result<(), Malformed> {
        let total = match self.ahead.get(&number) {
            _ if number < self.next => return Ok(()),
            Some(Slot::Done) => return Ok(()),
            Some(Slot::Partial(partial)) => partial.total(),
            Some(Slot::Ready(message)) => message.len(),
            None => self.admit(number, total, max_bytes).map(|()| total)?,
        };
        self.release(total);
        self.finish(number, deliver);
        Ok(())
    }

    fn finish(&mut self, number: u64, mut deliver: impl FnMut(Bytes)) {
        if number > self.next {
            self.ahead.insert(number, Slot::Done);
            return;
        }
        self.ahead.remove(&number);
        self.next += 1;
        while let Some(first) = self.ahead.first_entry() {
            if *first.key() != self.next || matches!(first.get(), Slot::Partial(_)) {
                break;
            }
            if let Slot::Ready(message) = first.remove() {
                deliver(message);
            }
            self.next += 1;
        }
    }

    /// The game has read a message of `len` bytes.
    pub fn release(&mut self, len: usize) {
        self.released_cost += (len + MESSAGE_COST) as u64;
    }

    /// Whether the game has read enough, since the sender was last told, to tell it again.
    pub fn take_credit(&mut self) -> bool {
        let due = self.released_cost - self.announced_cost >= CREDIT_STEP;
        if due {
            self.announced_cost = self.released_cost;
        }
        due
    }

    pub fn released_cost(&self) -> u64 {
        self.released_cost
    }

    /// The progress of the oldest message that has partly arrived.
    pub fn progress(&self) -> Option<Progress> {
        self.ahead.values().find_map(|slot| match slot {
            Slot::Partial(partial) => Some(partial.progress()),
            _ => None,
        })
    }
}
