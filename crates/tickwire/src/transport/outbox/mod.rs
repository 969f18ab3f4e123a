//! What waits to be sent on one connection, and which lane goes next.
//!
//! Lanes with little to say are live and go first. Bulk's share is open to them too, since parcels
//! may have used up their own. In either share, lanes take turns by the bytes that they have sent,
//! weighted by priority, so that none stops another.

mod large;
mod reliable;
mod store;
mod unreliable;

use std::collections::VecDeque;
use std::sync::Arc;

use self::reliable::ReliableQueue;
pub(crate) use self::store::PayloadStore;
use self::unreliable::UnreliableQueue;
use super::byte_queue::ByteQueue;
use super::channel::Lane;
use super::frame::{Attempt, FrameWriter, code};
use super::inbox::{Mail, Mailroom};
use super::ledger::{Cargo, Ledger, Outcome};
use super::stats::Meter;
use super::{ChannelStats, FirstWindow, MessageId, Priority, Progress, SendError};
use crate::Time;
use crate::limits::{FRAGMENT_BYTES, MAX_PARCEL, MAX_PARTIAL_UNRELIABLE, SEND_QUEUE_FLOOR_BYTES};

/// The bytes of a message. Shared ones are not copied, however many clients they go to.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Payload<'a> {
    Borrowed(&'a [u8]),
    Shared(&'a Arc<[u8]>),
}

impl<'a> Payload<'a> {
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

/// When a message is refused.
#[derive(Debug, Clone, Copy)]
pub(super) struct QueueLimit {
    /// This much waits on its lane already.
    pub lane_bytes: usize,
    /// The server has no room for it. The few messages that must not be refused are still counted.
    pub heeds_pool: bool,
}

/// What became of a parcel or of a tagged system message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    /// The peer's upper layer will be handed it. This is certain.
    Delivered(u64),
    /// It probably never arrived. Only parcels end this way.
    Lost(u64),
}

/// How urgent a lane's next frame is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    Live,
    Bulk,
}

/// Which of the two classes are there, or may leave.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Classes {
    pub live: bool,
    pub bulk: bool,
}

#[derive(Debug, Default)]
struct Counters {
    messages: u64,
    sent: Meter,
    resent_bytes: u64,
    expired: u64,
}

#[derive(Debug)]
enum Queue {
    Unreliable(UnreliableQueue),
    Reliable(ReliableQueue),
}

#[derive(Debug)]
struct Sender {
    lane: Lane,
    /// What a byte adds to `turn`.
    byte_cost: u64,
    /// The lane with the lowest goes next.
    turn: u64,
    counters: Counters,
    queue: Queue,
}

impl Sender {
    fn class(&self) -> Option<Class> {
        match &self.queue {
            Queue::Unreliable(queue) => queue.class(),
            Queue::Reliable(queue) => queue.class(),
        }
    }

    fn queued_bytes(&self) -> usize {
        match &self.queue {
            Queue::Unreliable(queue) => queue.queued_bytes(),
            Queue::Reliable(queue) => queue.queued_bytes(),
        }
    }
}

/// What a lane needs in order to write a frame.
pub(super) struct Loading<'a, 'b> {
    pub now: Time,
    pub frames: &'a mut FrameWriter<'b>,
    pub ledger: &'a mut Ledger,
    pub extra_copies: u8,
}

#[derive(Debug)]
pub(super) struct Outbox {
    store: PayloadStore,
    peer_window: FirstWindow,
    senders: Vec<Sender>,
    /// The turn of the lane that went last. One that was idle starts from here.
    turn: u64,
    parcels: VecDeque<(u64, usize)>,
    parcel_bytes: ByteQueue,
    pub fates: VecDeque<Fate>,
    /// Until the client is admitted, only the control lane may send.
    admitted: bool,
    /// The reliable bytes that the peer has acknowledged.
    delivered_bytes: u64,
    /// A message was refused because the server had no room.
    pub was_crowded_out: bool,
}

impl Outbox {
    pub fn new(store: PayloadStore) -> Self {
        Self {
            store,
            peer_window: FirstWindow::OF_CLIENT,
            senders: Vec::new(),
            turn: 0,
            parcels: VecDeque::new(),
            parcel_bytes: ByteQueue::default(),
            fates: VecDeque::new(),
            admitted: false,
            delivered_bytes: 0,
            was_crowded_out: false,
        }
    }

    pub fn admit(&mut self, peer_window: FirstWindow) {
        (self.admitted, self.peer_window) = (true, peer_window);
        self.reliable_queues().for_each(|queue| queue.set_first_window(peer_window));
    }

    pub fn is_admitted(&self) -> bool {
        self.admitted
    }

    pub fn delivered_bytes(&self) -> u64 {
        self.delivered_bytes
    }

    /// The memory that it holds, with its part of what it shares with other connections.
    pub fn share_of_memory(&mut self) -> usize {
        self.reliable_queues().map(|queue| queue.share_of_memory()).sum()
    }

    fn find(&self, lane: Lane) -> Option<&Sender> {
        self.senders.iter().find(|sender| sender.lane == lane)
    }

    fn reliable(&mut self, lane: Lane) -> Option<&mut ReliableQueue> {
        match &mut self.senders.iter_mut().find(|sender| sender.lane == lane)?.queue {
            Queue::Reliable(queue) => Some(queue),
            Queue::Unreliable(_) => None,
        }
    }

    fn reliable_queues(&mut self) -> impl Iterator<Item = &mut ReliableQueue> {
        self.senders.iter_mut().filter_map(|sender| match &mut sender.queue {
            Queue::Reliable(queue) => Some(queue),
            Queue::Unreliable(_) => None,
        })
    }

    /// Queues a message. A `tag` asks for a notice of its arrival.
    pub fn push(
        &mut self,
        (lane, priority): (Lane, Priority),
        payload: Payload<'_>,
        tag: Option<u64>,
        limit: QueueLimit,
    ) -> Result<MessageId, SendError> {
        let index = self.senders.iter().position(|sender| sender.lane == lane);
        let index = index.unwrap_or_else(|| self.add_sender(lane, priority));
        let (bytes, full) = (payload.bytes(), SendError::QueueFull { limit: limit.lane_bytes });
        let is_large = bytes.len() > FRAGMENT_BYTES;
        let mut known = None;
        if let Queue::Reliable(queue) = &self.senders[index].queue {
            if !queue.is_empty() && queue.cost() >= limit.lane_bytes {
                return Err(full);
            }
            known = is_large.then(|| self.store.find(bytes)).flatten();
            if limit.heeds_pool && queue.cost() + bytes.len() > SEND_QUEUE_FLOOR_BYTES {
                self.check_pool(if known.is_some() { 0 } else { bytes.len() })?;
            }
        }
        let sender = &mut self.senders[index];
        let number = match &mut sender.queue {
            Queue::Unreliable(queue) => queue.push(bytes, limit.lane_bytes).ok_or(full)?,
            Queue::Reliable(queue) if is_large => {
                queue.push_large(known.unwrap_or_else(|| self.store.insert(payload)), tag)
            }
            Queue::Reliable(queue) => queue.push_small(bytes, tag),
        };
        sender.counters.messages += 1;
        Ok(MessageId { lane, number })
    }

    /// A connection may hold as much as is still free. So those that hold the most are refused
    /// first, and they leave room for the rest.
    fn check_pool(&mut self, new_bytes: usize) -> Result<(), SendError> {
        let own: usize = self.reliable_queues().map(|queue| queue.cost()).sum();
        let pool = self.store.pool();
        // One message can be larger than the pool, if the receiver allows that.
        if own.saturating_add(new_bytes.min(pool.capacity() / 2)) > pool.free() {
            self.was_crowded_out = true;
            return Err(SendError::QueueFull { limit: pool.capacity() });
        }
        Ok(())
    }

    fn add_sender(&mut self, lane: Lane, priority: Priority) -> usize {
        let queue = if lane.is_reliable() {
            Queue::Reliable(ReliableQueue::new(
                lane,
                self.peer_window,
                self.store.pool().reserve(0),
            ))
        } else {
            Queue::Unreliable(UnreliableQueue::new(lane))
        };
        let byte_cost = match priority {
            Priority::Low => 16,
            Priority::Normal => 4,
            Priority::High => 1,
        };
        self.senders.push(Sender {
            lane,
            byte_cost,
            turn: 0,
            counters: Counters::default(),
            queue,
        });
        self.senders.len() - 1
    }

    pub fn push_parcel(&mut self, tag: u64, bytes: &[u8]) {
        assert!(bytes.len() <= MAX_PARCEL, "a parcel must fit in one packet");
        self.parcel_bytes.push(bytes);
        self.parcels.push_back((tag, bytes.len()));
    }

    pub fn has_parcels(&self) -> bool {
        self.admitted && !self.parcels.is_empty()
    }

    /// The bytes and the number of the parcels that wait for the next flush.
    pub fn queued_parcels(&self) -> (usize, usize) {
        (self.parcel_bytes.len(), self.parcels.len())
    }

    /// Gives up all that is queued, because the connection has ended.
    pub fn abandon(&mut self) {
        self.fates.extend(self.parcels.drain(..).map(|(tag, _)| Fate::Lost(tag)));
        self.parcel_bytes = ByteQueue::default();
        for sender in &mut self.senders {
            sender.queue = Queue::Unreliable(UnreliableQueue::new(sender.lane));
        }
    }

    fn may_send(&self, sender: &Sender) -> bool {
        let must_wait = matches!(&sender.queue, Queue::Unreliable(queue) if queue.starts_pieces())
            && self.partly_sent() >= MAX_PARTIAL_UNRELIABLE;
        (self.admitted || sender.lane == Lane::CONTROL) && !must_wait
    }

    /// The unreliable messages that the peer has to hold in pieces. With more than it can, each
    /// would push out another, and none would arrive.
    fn partly_sent(&self) -> usize {
        let is_partial = |sender: &&Sender| matches!(&sender.queue, Queue::Unreliable(queue) if queue.is_partly_sent());
        self.senders.iter().filter(is_partial).count()
    }

    /// The classes that have something to send.
    pub fn waiting(&self) -> Classes {
        let mut waiting = Classes::default();
        for sender in self.senders.iter().filter(|sender| self.may_send(sender)) {
            match sender.class() {
                Some(Class::Live) => waiting.live = true,
                Some(Class::Bulk) => waiting.bulk = true,
                None => {}
            }
        }
        waiting
    }

    /// Whether all that can be sent has left, and all that is reliable has arrived.
    pub fn is_drained(&self) -> bool {
        let mut senders = self.senders.iter().filter(|sender| self.may_send(sender));
        !self.has_parcels()
            && senders.all(|sender| match &sender.queue {
                Queue::Unreliable(queue) => !queue.has_data(),
                Queue::Reliable(queue) => queue.is_empty(),
            })
    }

    /// Starts a flush. With `copies`, each message that is due another copy offers one.
    pub fn begin_flush(&mut self, now: Time, copies: bool) {
        for sender in self.senders.iter_mut().filter(|_| self.admitted) {
            match &mut sender.queue {
                Queue::Unreliable(queue) => queue.expire(now, &mut sender.counters),
                Queue::Reliable(queue) => queue.offer_copies(copies),
            }
        }
    }

    pub fn has_copies(&mut self) -> bool {
        self.reliable_queues().any(|queue| queue.has_copies())
    }

    /// Acknowledgements are overdue, so the oldest piece of each lane goes again.
    pub fn probe(&mut self) {
        self.reliable_queues().for_each(ReliableQueue::probe);
    }

    pub fn write_parcels(&mut self, loading: &mut Loading<'_, '_>) {
        while let Some(&(tag, len)) = self.parcels.front().filter(|_| self.admitted) {
            if !loading.frames.frame(code::PARCEL, &[], self.parcel_bytes.front(len)) {
                return;
            }
            loading.ledger.load(Cargo::Parcel { tag });
            self.parcel_bytes.release(len);
            self.parcels.pop_front();
        }
    }

    /// Fills the packet from the lanes of class `up_to`, and from those that are more urgent.
    pub fn write_messages(&mut self, up_to: Class, loading: &mut Loading<'_, '_>) {
        let mut too_large = 0u128;
        loop {
            let ready = self.senders.iter().enumerate().filter(|&(index, sender)| {
                too_large >> index & 1 == 0
                    && self.may_send(sender)
                    && sender.class().is_some_and(|class| class <= up_to)
            });
            let Some((index, _)) = ready.min_by_key(|(_, sender)| sender.turn) else { return };
            let sender = &mut self.senders[index];
            let before = loading.frames.len();
            let fitted = match &mut sender.queue {
                Queue::Unreliable(queue) => queue.write(loading, &mut sender.counters),
                Queue::Reliable(queue) => queue.write(loading, &mut sender.counters),
            };
            if !fitted {
                too_large |= 1 << index;
                // The room that is left must not go to smaller frames for ever.
                if sender.turn <= self.turn {
                    return;
                }
                continue;
            }
            self.turn = self.turn.max(sender.turn);
            sender.turn = self.turn + (loading.frames.len() - before) as u64 * sender.byte_cost;
        }
    }

    /// Acts on the fate of something that was sent.
    pub fn settle(&mut self, cargo: Cargo, outcome: Outcome, mailroom: &mut Mailroom) {
        let (lane, number, piece) = match (cargo, outcome) {
            (Cargo::Parcel { tag }, Outcome::Arrived) => {
                return self.fates.push_back(Fate::Delivered(tag));
            }
            (Cargo::Parcel { tag }, Outcome::Lost) => return self.fates.push_back(Fate::Lost(tag)),
            (Cargo::Parcel { .. } | Cargo::Credit { .. }, _) => return,
            (Cargo::Piece { lane, number, index, attempt }, _) => {
                (lane, number, Some((index, attempt)))
            }
            (Cargo::Cancel { lane, number }, _) => (lane, number, None),
        };
        let Some(queue) = self.reliable(lane) else { return };
        self.delivered_bytes += queue.settle(number, piece, outcome) as u64;
        while let Some((number, tag)) = self.reliable(lane).and_then(ReliableQueue::pop_arrived) {
            match tag {
                Some(tag) if lane.stream().is_some() => self.fates.push_back(Fate::Delivered(tag)),
                Some(_) => mailroom.mail.push_back(Mail::Receipt(MessageId { lane, number })),
                None => {}
            }
        }
    }

    pub fn on_credit(&mut self, lane: Lane, limit: u64) {
        if let Some(queue) = self.reliable(lane) {
            queue.on_credit(limit);
        }
    }

    pub fn on_grant(&mut self, attempt: Attempt) {
        if let Some(queue) = self.reliable(attempt.lane) {
            queue.on_grant(attempt.number, attempt.count);
        }
    }

    pub fn on_revoke(&mut self, attempt: Attempt) {
        if let Some(queue) = self.reliable(attempt.lane) {
            queue.on_revoke(attempt.number, attempt.count);
        }
    }

    pub fn cancel(&mut self, id: MessageId) -> bool {
        self.reliable(id.lane).is_some_and(|queue| queue.cancel(id.number))
    }

    pub fn progress(&self, id: MessageId) -> Option<Progress> {
        match &self.find(id.lane)?.queue {
            Queue::Reliable(queue) => queue.progress(id.number),
            Queue::Unreliable(_) => None,
        }
    }

    /// The size of the largest of the game's reliable messages that wait.
    pub fn largest_reliable_message(&self) -> usize {
        let of_game = self.senders.iter().filter(|it| it.lane.code() < Lane::CONTROL.code());
        let sizes = of_game.map(|sender| match &sender.queue {
            Queue::Reliable(queue) => queue.largest_message(),
            Queue::Unreliable(_) => 0,
        });
        sizes.max().unwrap_or(0)
    }

    pub fn queued_bytes(&self) -> usize {
        self.senders.iter().map(Sender::queued_bytes).sum()
    }

    pub fn fill_stats(&self, lane: Lane, now: Time, stats: &mut ChannelStats) {
        if let Some(sender @ Sender { counters, .. }) = self.find(lane) {
            stats.sent_messages = counters.messages;
            stats.sent_bytes = counters.sent.total();
            stats.sent_bytes_per_sec = counters.sent.per_sec(now);
            stats.resent_bytes = counters.resent_bytes;
            stats.expired_messages = counters.expired;
            stats.queued_bytes = sender.queued_bytes();
        }
    }
}
