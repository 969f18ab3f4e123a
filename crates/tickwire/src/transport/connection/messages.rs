//! A connection's channels, as servers and clients offer them to the game.

use super::Connection;
use crate::Time;
use crate::limits::{MAX_UNRELIABLE_BYTES, UNRELIABLE_QUEUE_BYTES};
use crate::transport::channel::Lane;
use crate::transport::outbox::QueueLimit;
use crate::transport::{
    Channel, ChannelStats, Message, MessageId, Payload, Priority, Progress, SendError,
};

/// On a fast link an unreliable channel queues this many seconds' worth.
const UNRELIABLE_QUEUE_SECS: f64 = 0.1;

impl Connection {
    /// Queues a message. A `tracked` one yields a receipt.
    pub fn send(
        &mut self,
        channel: Channel,
        payload: Payload<'_>,
        tracked: bool,
    ) -> Result<MessageId, SendError> {
        let lane =
            self.settings.channels.lane(channel).ok_or(SendError::UnknownChannel(channel))?;
        let (size_limit, lane_bytes) = if lane.is_reliable() {
            (self.peer_max_message_bytes, self.settings.send_queue_bytes)
        } else if tracked {
            return Err(SendError::NotReliable(channel));
        } else {
            let by_rate = self.controller.rate(Time::NEVER) * UNRELIABLE_QUEUE_SECS;
            (MAX_UNRELIABLE_BYTES, UNRELIABLE_QUEUE_BYTES.max(by_rate as usize))
        };
        let limits = (size_limit, QueueLimit { lane_bytes, heeds_pool: true });
        self.queue((lane, channel.priority()), payload, tracked.then_some(0), limits)
    }

    pub(super) fn queue(
        &mut self,
        lane: (Lane, Priority),
        payload: Payload<'_>,
        tag: Option<u64>,
        (size_limit, queue_limit): (usize, QueueLimit),
    ) -> Result<MessageId, SendError> {
        let size = payload.bytes().len();
        if self.reason.is_some() {
            return Err(SendError::NotConnected);
        }
        if size > size_limit {
            return Err(SendError::TooLarge { size, limit: size_limit });
        }
        self.outbox.push(lane, payload, tag, queue_limit)
    }

    /// Sends the join request, or the answer to it.
    pub fn send_control(&mut self, bytes: &[u8]) {
        let lane = (Lane::CONTROL, Priority::High);
        let unlimited = QueueLimit { lane_bytes: usize::MAX, heeds_pool: false };
        // It fails only on a connection that is closing, which has no use for either.
        let _ = self.queue(lane, Payload::Borrowed(bytes), None, (usize::MAX, unlimited));
    }

    pub fn cancel(&mut self, id: MessageId) -> bool {
        self.outbox.cancel(id)
    }

    pub fn send_progress(&self, id: MessageId) -> Option<Progress> {
        self.outbox.progress(id)
    }

    pub fn receive_progress(&self, channel: Channel) -> Option<Progress> {
        self.inbox.progress(self.settings.channels.lane(channel)?)
    }

    /// The game has taken `message`.
    pub fn on_message_read(&mut self, message: &Message) {
        if let Some(lane) = self.settings.channels.lane(message.channel()) {
            self.inbox.release(lane, message.len());
        }
    }

    pub fn channel_stats(&self, channel: Channel, now: Time) -> ChannelStats {
        let mut stats = ChannelStats::default();
        if let Some(lane) = self.settings.channels.lane(channel) {
            self.outbox.fill_stats(lane, now, &mut stats);
            self.inbox.fill_stats(lane, now, &mut stats);
        }
        stats
    }
}
