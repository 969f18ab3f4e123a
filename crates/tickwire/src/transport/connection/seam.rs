//! What a connection offers to the layers above: parcels with their fates, system messages, and a
//! budget. It is the same at both ends.

use std::time::Duration;

use super::Connection;
use crate::Time;
use crate::limits::{DEFAULT_MAX_MESSAGE_BYTES, MAX_PARCEL, MAX_WAITING_CALL_BYTES};
use crate::transport::outbox::QueueLimit;
use crate::transport::packet::IP_OVERHEAD;
use crate::transport::{Arrival, Fate, Payload, Priority, Reason, SendError, Stream};

/// What the link carries with each parcel that has a packet to itself.
const PARCEL_OVERHEAD: usize = IP_OVERHEAD + 23;

impl Connection {
    /// Queues up to [`MAX_PARCEL`] bytes for the next flush, which sends them whatever the budget.
    /// Exactly one [`Fate`] with this tag follows.
    pub fn send_parcel(&mut self, tag: u64, bytes: &[u8]) {
        if self.reason.is_some() {
            self.outbox.fates.push_back(Fate::Lost(tag));
        } else {
            self.outbox.push_parcel(tag, bytes);
        }
    }

    /// Queues a reliable ordered message. With a tag, [`Fate::Delivered`] follows once it and all
    /// before it have arrived.
    pub fn send_system(&mut self, bytes: &[u8], tag: Option<u64>) -> Result<(), SendError> {
        let limit = QueueLimit { lane_bytes: 2 * DEFAULT_MAX_MESSAGE_BYTES, heeds_pool: false };
        self.queue_on_stream(Stream::SYSTEM, bytes, tag, limit)
    }

    /// Queues a batch of calls. One that `can_wait` does so while the server has no room.
    pub fn send_calls(&mut self, batch: &[u8], can_wait: bool) -> Result<(), SendError> {
        let limit = QueueLimit { lane_bytes: 2 * MAX_WAITING_CALL_BYTES, heeds_pool: can_wait };
        self.queue_on_stream(Stream::CALLS, batch, None, limit)
    }

    fn queue_on_stream(
        &mut self,
        stream: Stream,
        bytes: &[u8],
        tag: Option<u64>,
        limit: QueueLimit,
    ) -> Result<(), SendError> {
        let (lane, payload) = ((stream.lane(), Priority::High), Payload::Borrowed(bytes));
        self.queue(lane, payload, tag, (DEFAULT_MAX_MESSAGE_BYTES, limit)).map(drop)
    }

    /// The next notice. Those from one acknowledgement come together, in no particular order.
    pub fn next_fate(&mut self) -> Option<Fate> {
        self.outbox.fates.pop_front()
    }

    /// The next parcel or system message, in order of arrival.
    pub fn next_arrival(&mut self) -> Option<Arrival> {
        self.inbox.next_arrival()
    }

    /// A message of `len` bytes on [`Stream::CALLS`] has been read.
    pub fn release_stream(&mut self, stream: Stream, len: usize) {
        self.inbox.release(stream.lane(), len);
    }

    /// Whether a fate or an arrival is waiting.
    pub fn has_news(&self) -> bool {
        !self.outbox.fates.is_empty() || self.inbox.has_arrivals()
    }

    /// The bytes of parcels, beyond those already queued, that the link can take for the coming
    /// `interval` without building a queue. Up to one packet's worth that goes unused is carried
    /// over, so even on a trickle a full parcel fits in the end.
    pub fn parcel_budget(&mut self, now: Time, interval: Duration) -> usize {
        self.refill_pacer(now);
        let (queued_bytes, queued_parcels) = self.outbox.queued_parcels();
        let budget = self.pacer.live_budget(interval.as_secs_f64());
        let on_link = (budget.min(self.controller.max_burst(now)) as usize)
            .saturating_sub(queued_bytes + queued_parcels * PARCEL_OVERHEAD);
        let packets = on_link.div_ceil(MAX_PARCEL + PARCEL_OVERHEAD);
        on_link.saturating_sub(packets * PARCEL_OVERHEAD)
    }

    /// Whether parcels that have no budget may leave: they wait when small messages would.
    pub fn takes_parcels(&mut self, now: Time) -> bool {
        self.refill_pacer(now);
        self.pacer.allows_live()
    }

    /// The largest reliable message that the peer takes.
    pub fn peer_max_message_bytes(&self) -> usize {
        self.peer_max_message_bytes
    }

    /// The share of packets that were lost lately.
    pub fn loss(&self) -> f64 {
        self.controller.loss()
    }

    /// Ends the connection without waiting for what is queued. Both sides see `reason`.
    pub fn abort(&mut self, reason: Reason) {
        self.close(reason, Time::ZERO);
    }
}
