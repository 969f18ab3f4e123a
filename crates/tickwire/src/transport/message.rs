//! Messages as the game sees them, and what can go wrong in sending one.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;

use super::Channel;
use super::channel::Lane;
use super::text::printable;

/// A received message. It dereferences to its bytes.
///
/// Small messages share a block of memory with their neighbours, so receiving them allocates
/// nothing. To keep one for long, take [`into_vec`](Self::into_vec).
#[derive(Clone, PartialEq, Eq)]
pub struct Message {
    channel: Channel,
    data: Bytes,
}

impl Message {
    pub(super) fn new(channel: Channel, data: Bytes) -> Self {
        Self { channel, data }
    }

    /// The channel that it came on.
    pub fn channel(&self) -> Channel {
        self.channel
    }

    /// Its bytes as text that is safe to print or log: control characters are escaped, and what is
    /// not UTF-8 is replaced.
    pub fn text(&self) -> String {
        printable(&String::from_utf8_lossy(&self.data))
    }

    /// Its bytes. A large message is not copied.
    pub fn into_vec(self) -> Vec<u8> {
        self.data.into()
    }
}

impl Deref for Message {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.data
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({} bytes on {})", self.data.len(), self.channel)
    }
}

/// Names a tracked message within its connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct MessageId {
    pub(super) lane: Lane,
    pub(super) number: u64,
}

/// How much of a reliable message has reached the receiver.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes that have arrived.
    pub done_bytes: usize,
    /// The size of the message.
    pub total_bytes: usize,
}

impl Progress {
    /// The part that has arrived, from 0 to 1.
    pub fn fraction(self) -> f32 {
        self.done_bytes as f32 / self.total_bytes.max(1) as f32
    }
}

/// Why a message was not queued. The connection is unharmed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The connection has ended, or the id names none.
    #[error("not connected")]
    NotConnected,
    /// The channel is not part of the protocol.
    #[error("{0} is not in the protocol: add it with ProtocolBuilder::channel")]
    UnknownChannel(Channel),
    /// The message is above the limit for its kind of channel.
    #[error("the message has {size} bytes, and the limit on this channel is {limit}")]
    TooLarge {
        /// The size of the message, in bytes.
        size: usize,
        /// The most that the channel takes, in bytes.
        limit: usize,
    },
    /// The link or the receiver has not kept up with this channel, or a server's clients together
    /// have not. Try again later.
    #[error("the send queue has reached its limit of {limit} bytes: try again later")]
    QueueFull {
        /// The limit of the queue, in bytes.
        limit: usize,
    },
    /// Only messages on reliable channels can be tracked.
    #[error("a message on {0} cannot be tracked: use an ordered or unordered channel")]
    NotReliable(Channel),
    /// The value could not be turned into bytes.
    #[error("cannot encode the message: {0}")]
    Encode(String),
}

/// A tracked message that was not queued, handed back.
#[derive(Clone, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct Unsent {
    /// Why it was not queued.
    pub error: SendError,
    /// The message.
    pub data: Arc<[u8]>,
}

impl fmt::Debug for Unsent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Unsent({} bytes, {:?})", self.data.len(), self.error)
    }
}
