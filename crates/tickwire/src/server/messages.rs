//! Sending messages from a server.

use std::fmt;
use std::sync::Arc;

use super::Server;
use crate::limits::{FRAGMENT_BYTES, MAX_MESSAGE_BYTES};
use crate::transport::{Payload, Progress, Unsent};
use crate::{Channel, ClientId, MessageId, SendError};

impl Server {
    /// Queues a message for one client. It leaves in the next [`flush`](Self::flush) or update.
    pub fn send(
        &mut self,
        client: ClientId,
        channel: Channel,
        data: impl AsRef<[u8]>,
    ) -> Result<(), SendError> {
        self.host.send(client, channel, Payload::Borrowed(data.as_ref()), false).map(drop)
    }

    /// Does [`send`](Self::send) with a serde value, which
    /// [`decode_serde`](crate::Message::decode_serde) reads.
    #[cfg(feature = "serde")]
    pub fn send_serde<T: serde::Serialize + ?Sized>(
        &mut self,
        client: ClientId,
        channel: Channel,
        value: &T,
    ) -> Result<(), SendError> {
        self.send(client, channel, crate::Message::encode_serde(value)?)
    }

    /// Queues a message for each of `clients`. One whose queue is full does not keep it from the
    /// others, and one that has left is skipped. A large reliable message is stored only once.
    pub fn send_to(
        &mut self,
        clients: impl IntoIterator<Item = ClientId>,
        channel: Channel,
        data: impl AsRef<[u8]>,
    ) -> Result<(), GroupSendError> {
        let data = data.as_ref();
        let is_large = (FRAGMENT_BYTES + 1..=MAX_MESSAGE_BYTES).contains(&data.len());
        let shared = is_large.then(|| Arc::from(data));
        let payload = shared.as_ref().map_or(Payload::Borrowed(data), Payload::Shared);
        let mut failures = Vec::new();
        for client in clients {
            match self.host.send(client, channel, payload, false) {
                Ok(_) | Err(SendError::NotConnected) => {}
                Err(error) => failures.push((client, error)),
            }
        }
        if failures.is_empty() { Ok(()) } else { Err(GroupSendError { failures }) }
    }

    /// Does [`send_to`](Self::send_to) for all clients.
    pub fn broadcast(
        &mut self,
        channel: Channel,
        data: impl AsRef<[u8]>,
    ) -> Result<(), GroupSendError> {
        let mut everyone = std::mem::take(&mut self.host.spare_ids);
        everyone.extend(self.host.clients());
        let result = self.send_to(everyone.drain(..), channel, data);
        self.host.spare_ids = everyone;
        result
    }

    /// Queues a reliable message that can be followed and cancelled, and whose arrival is reported
    /// as [`Delivered`](crate::ServerEvent::Delivered). An `Arc` is not copied.
    pub fn send_tracked(
        &mut self,
        client: ClientId,
        channel: Channel,
        data: impl Into<Arc<[u8]>>,
    ) -> Result<MessageId, Unsent> {
        let data = data.into();
        let result = self.host.send(client, channel, Payload::Shared(&data), true);
        result.map_err(|error| Unsent { error, data })
    }

    /// How much of a tracked message has arrived, or `None` once it is delivered or cancelled.
    pub fn send_progress(&self, client: ClientId, id: MessageId) -> Option<Progress> {
        self.host.playing(client)?.send_progress(id)
    }

    /// How much has arrived of the large reliable message that a client is sending on `channel`.
    pub fn receive_progress(&self, client: ClientId, channel: Channel) -> Option<Progress> {
        self.host.playing(client)?.receive_progress(channel)
    }

    /// Stops sending a tracked message, so that those behind it go on. The client gets it whole or
    /// not at all: whole only if all of it had left already. Returns false if it is too late.
    pub fn cancel(&mut self, client: ClientId, id: MessageId) -> bool {
        self.host.connection(client).is_some_and(|connection| connection.cancel(id))
    }
}

/// A message for a group was not queued for some of its clients. It was for all the others.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GroupSendError {
    failures: Vec<(ClientId, SendError)>,
}

impl GroupSendError {
    /// The clients that will not get the message, each with the cause. There is at least one.
    pub fn failures(&self) -> &[(ClientId, SendError)] {
        &self.failures
    }
}

impl fmt::Display for GroupSendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (client, error) = &self.failures[0];
        match self.failures.len() - 1 {
            0 => write!(f, "cannot send to client {client}: {error}"),
            others => write!(f, "cannot send to client {client} and {others} more: {error}"),
        }
    }
}

impl std::error::Error for GroupSendError {}
