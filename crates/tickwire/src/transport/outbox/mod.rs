//! What waits to be sent on one connection, and which lane goes next.
//!
//! Lanes with little to say are live and go first. Bulk's share is open to them too, since payloads
//! may have used up their own. In either share, lanes take turns by the bytes that they have sent,
//! weighted by priority, so that none stops another.

mod large;
mod reliable;
mod store;
mod unreliable;

use std::collections::VecDeque;
use std::sync::Arc;

use self::reliable::ReliableQueue;
pub(crate) use self::store::MessageStore;
use self::unreliable::UnreliableQueue;
use super::byte_queue::ByteQueue;
use super::channel::Lane;
use super::frame::{Attempt, FrameWriter, code};
use super::sent::{Outcome, SentFrame, SentPackets};
use super::stats::Meter;
use super::{
    ChannelStats, DatagramSize, DeliveryStatus, FirstWindow, MessageId, PayloadKind, Priority,
    Progress, SendError,
};
use crate::Time;
use crate::limits::{MAX_PARTIAL_UNRELIABLE, SEND_QUEUE_FLOOR_BYTES};
use crate::prefetch::prefetch;

/// The bytes of a message. Shared ones are not copied, however many clients they go to.
#[derive(Debug, Clone, Copy)]
pub(crate) enum MessageBytes<'a> {
    Borrowed(&'a [u8]),
    Shared(&'a Arc<[u8]>),
}

impl<'a> MessageBytes<'a> {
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
pub(super) struct PacketBuilder<'a, 'b> {
    pub now: Time,
    pub frames: &'a mut FrameWriter<'b>,
    pub sent: &'a mut SentPackets,
    pub extra_copies: u8,
}

#[derive(Debug)]
pub(super) struct Outbox {
    size: DatagramSize,
    store: MessageStore,
    peer_window: FirstWindow,
    senders: Vec<Sender>,
    /// The turn of the lane that went last. One that was idle starts from here.
    turn: u64,
    payloads: VecDeque<(PayloadKind, u64, usize)>,
    payload_bytes: ByteQueue,
    statuses: VecDeque<(PayloadKind, DeliveryStatus)>,
    /// The tracked messages that have arrived.
    receipts: VecDeque<MessageId>,
    /// Until the client is admitted, only the control lane may send.
    admitted: bool,
    /// The reliable bytes that the peer has acknowledged.
    delivered_bytes: u64,
    /// A message was refused because the server had no room.
    was_crowded_out: bool,
}

impl Outbox {
    pub fn new(store: MessageStore) -> Self {
        Self {
            size: DatagramSize::MAX,
            store,
            peer_window: FirstWindow::OF_CLIENT,
            senders: Vec::new(),
            turn: 0,
            payloads: VecDeque::new(),
            payload_bytes: ByteQueue::default(),
            statuses: VecDeque::new(),
            receipts: VecDeque::new(),
            admitted: false,
            delivered_bytes: 0,
            was_crowded_out: false,
        }
    }

    /// Call it before anything is sent. A client may have queued messages already.
    pub fn set_size(&mut self, size: DatagramSize) {
        self.size = size;
        for sender in &mut self.senders {
            match &mut sender.queue {
                Queue::Unreliable(queue) => queue.set_size(size),
                Queue::Reliable(queue) => queue.set_size(size, &self.store),
            }
        }
    }

    pub fn prefetch(&self) {
        prefetch(&self.senders[..]);
    }

    /// Starts to load the queues, which only senders that have been loaded can name.
    pub fn prefetch_queues(&self) {
        for sender in &self.senders {
            if let Queue::Unreliable(queue) = &sender.queue {
                queue.prefetch();
            }
        }
    }

    pub fn size(&self) -> DatagramSize {
        self.size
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
        message: MessageBytes<'_>,
        tag: Option<u64>,
        limit: QueueLimit,
    ) -> Result<MessageId, SendError> {
        let index = self.senders.iter().position(|sender| sender.lane == lane);
        let index = index.unwrap_or_else(|| self.add_sender(lane, priority));
        let (bytes, full) = (message.bytes(), SendError::QueueFull { limit: limit.lane_bytes });
        let is_large = bytes.len() > self.size.fragment_bytes();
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
                queue.push_large(known.unwrap_or_else(|| self.store.insert(message)), tag)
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
                self.size,
                self.peer_window,
                self.store.pool().reserve(0),
            ))
        } else {
            Queue::Unreliable(UnreliableQueue::new(lane, self.size))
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

    pub fn push_payload(&mut self, kind: PayloadKind, tag: u64, bytes: &[u8]) {
        assert!(bytes.len() <= self.size.payload_bytes(), "a payload must fit in one packet");
        self.payload_bytes.push(bytes);
        self.payloads.push_back((kind, tag, bytes.len()));
    }

    /// For one that is not even queued.
    pub fn lose_payload(&mut self, kind: PayloadKind, tag: u64) {
        self.statuses.push_back((kind, DeliveryStatus::Lost(tag)));
    }

    pub fn has_statuses(&self) -> bool {
        !self.statuses.is_empty()
    }

    pub fn next_status(&mut self) -> Option<(PayloadKind, DeliveryStatus)> {
        self.statuses.pop_front()
    }

    pub fn next_receipt(&mut self) -> Option<MessageId> {
        self.receipts.pop_front()
    }

    pub fn take_crowded_out(&mut self) -> bool {
        std::mem::take(&mut self.was_crowded_out)
    }

    pub fn has_payloads(&self) -> bool {
        self.admitted && !self.payloads.is_empty()
    }

    /// The bytes and the number of the payloads that wait for the next flush.
    pub fn queued_payloads(&self) -> (usize, usize) {
        (self.payload_bytes.len(), self.payloads.len())
    }

    /// Gives up all that is queued, because the connection has ended.
    pub fn abandon(&mut self) {
        self.statuses.extend(
            self.payloads.drain(..).map(|(kind, tag, _)| (kind, DeliveryStatus::Lost(tag))),
        );
        self.payload_bytes = ByteQueue::default();
        for sender in &mut self.senders {
            sender.queue = Queue::Unreliable(UnreliableQueue::new(sender.lane, self.size));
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
        !self.has_payloads()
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

    pub fn write_payloads(&mut self, packet: &mut PacketBuilder<'_, '_>) {
        while let Some(&(kind, tag, len)) = self.payloads.front().filter(|_| self.admitted) {
            if !packet.frames.frame(code::PAYLOAD, &[], self.payload_bytes.front(len)) {
                return;
            }
            packet.sent.add_frame(SentFrame::Payload { kind, tag });
            self.payload_bytes.release(len);
            self.payloads.pop_front();
        }
    }

    /// Fills the packet from the lanes of class `up_to`, and from those that are more urgent.
    pub fn write_messages(&mut self, up_to: Class, packet: &mut PacketBuilder<'_, '_>) {
        let mut too_large = 0u128;
        loop {
            let ready = self.senders.iter().enumerate().filter(|&(index, sender)| {
                too_large >> index & 1 == 0
                    && self.may_send(sender)
                    && sender.class().is_some_and(|class| class <= up_to)
            });
            let Some((index, _)) = ready.min_by_key(|(_, sender)| sender.turn) else { return };
            let sender = &mut self.senders[index];
            let before = packet.frames.len();
            let fitted = match &mut sender.queue {
                Queue::Unreliable(queue) => queue.write(packet, &mut sender.counters),
                Queue::Reliable(queue) => queue.write(packet, &mut sender.counters),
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
            sender.turn = self.turn + (packet.frames.len() - before) as u64 * sender.byte_cost;
        }
    }

    /// Acts on the arrival or loss of a frame.
    pub fn on_outcome(&mut self, frame: SentFrame, outcome: Outcome) {
        let (lane, number, piece) = match (frame, outcome) {
            (SentFrame::Payload { kind, tag }, Outcome::Arrived) => {
                return self.statuses.push_back((kind, DeliveryStatus::Delivered(tag)));
            }
            (SentFrame::Payload { kind, tag }, Outcome::Lost) => {
                return self.lose_payload(kind, tag);
            }
            (SentFrame::Payload { .. } | SentFrame::Credit { .. }, _) => return,
            (SentFrame::Piece { lane, number, index, attempt }, _) => {
                (lane, number, Some((index, attempt)))
            }
            (SentFrame::Cancel { lane, number }, _) => (lane, number, None),
        };
        let Some(queue) = self.reliable(lane) else { return };
        self.delivered_bytes += queue.on_outcome(number, piece, outcome) as u64;
        while let Some((number, tag)) = self.reliable(lane).and_then(ReliableQueue::pop_arrived) {
            match tag {
                Some(tag) if lane.stream().is_some() => {
                    self.statuses
                        .push_back((PayloadKind::Snapshot, DeliveryStatus::Delivered(tag)));
                }
                Some(_) => self.receipts.push_back(MessageId { lane, number }),
                None => {}
            }
            // That lane has only one message, and every flush looks at every sender.
            if lane == Lane::CONTROL {
                self.senders.retain(|sender| sender.lane != lane);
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
