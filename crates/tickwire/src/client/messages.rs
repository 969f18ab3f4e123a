//! Sending messages from a client.

use std::sync::Arc;

use super::Client;
use crate::transport::{Payload, Progress, Unsent};
use crate::{Channel, MessageId, SendError};

impl Client {
    /// Queues a message for the server. It leaves in the next [`flush`](Self::flush) or update, or
    /// as soon as the server has admitted us.
    pub fn send(&mut self, channel: Channel, data: impl AsRef<[u8]>) -> Result<(), SendError> {
        self.dialer.send(channel, Payload::Borrowed(data.as_ref()), false).map(drop)
    }

    /// Does [`send`](Self::send) with a serde value, which
    /// [`decode_serde`](crate::Message::decode_serde) reads.
    #[cfg(feature = "serde")]
    pub fn send_serde<T: serde::Serialize + ?Sized>(
        &mut self,
        channel: Channel,
        value: &T,
    ) -> Result<(), SendError> {
        self.send(channel, crate::Message::encode_serde(value)?)
    }

    /// Queues a reliable message that can be followed and cancelled, and whose arrival is reported
    /// as [`Delivered`](crate::ClientEvent::Delivered). An `Arc` is not copied.
    pub fn send_tracked(
        &mut self,
        channel: Channel,
        data: impl Into<Arc<[u8]>>,
    ) -> Result<MessageId, Unsent> {
        let data = data.into();
        let result = self.dialer.send(channel, Payload::Shared(&data), true);
        result.map_err(|error| Unsent { error, data })
    }

    /// How much of a tracked message has arrived, or `None` once it is delivered or cancelled.
    pub fn send_progress(&self, id: MessageId) -> Option<Progress> {
        self.dialer.connection.send_progress(id)
    }

    /// How much has arrived of the large reliable message that the server is sending on `channel`.
    pub fn receive_progress(&self, channel: Channel) -> Option<Progress> {
        self.dialer.connection.receive_progress(channel)
    }

    /// Stops sending a tracked message, so that those behind it go on. The server gets it whole or
    /// not at all: whole only if all of it had left already. Returns false if it is too late.
    pub fn cancel(&mut self, id: MessageId) -> bool {
        self.dialer.connection.cancel(id)
    }
}
