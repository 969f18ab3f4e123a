//! Channels as a game names them, and lanes as the wire numbers them.

use std::fmt;
use std::sync::Arc;

use super::Stream;
use crate::limits::CHANNELS_PER_KIND;

/// What a channel promises.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Delivery {
    /// A message arrives at most once, in any order.
    Unreliable,
    /// A message arrives at most once, and never after a newer one.
    Sequenced,
    /// Every message arrives exactly once, as soon as it can.
    Unordered,
    /// Every message arrives exactly once, in the order sent.
    Ordered,
}

/// A channel's share of a link that cannot carry everything at once. Each step up gets four times
/// the bytes, so no channel ever stops another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// For what can wait, such as a download.
    Low,
    /// The default.
    #[default]
    Normal,
    /// For what should overtake the rest.
    High,
}

/// A stream of messages that neither waits for other channels nor holds them up.
///
/// Each kind of delivery has its own numbers. Number 0 of each is always there; add others with
/// [`ProtocolBuilder::channel`](crate::ProtocolBuilder::channel). A message on a channel that the
/// receiving build does not have is skipped.
///
/// ```
/// use tickwire::{Channel, Priority, Protocol};
///
/// const MAPS: Channel = Channel::ordered(1).with_priority(Priority::Low);
/// let protocol = Protocol::builder("my-game").channel(MAPS).build()?;
/// # Ok::<(), tickwire::ProtocolError>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[doc(alias("lane", "delivery method"))]
pub struct Channel {
    delivery: Delivery,
    number: u8,
    priority: Priority,
}

impl Channel {
    /// The built-in channel with [`Delivery::Unreliable`].
    pub const UNRELIABLE: Self = Self::unreliable(0);
    /// The built-in channel with [`Delivery::Sequenced`].
    pub const SEQUENCED: Self = Self::sequenced(0);
    /// The built-in channel with [`Delivery::Unordered`].
    pub const UNORDERED: Self = Self::unordered(0);
    /// The built-in channel with [`Delivery::Ordered`]. When in doubt, use this one.
    pub const ORDERED: Self = Self::ordered(0);

    const fn new(delivery: Delivery, number: u8) -> Self {
        Self { delivery, number, priority: Priority::Normal }
    }

    /// A channel whose messages may be lost or reordered.
    pub const fn unreliable(number: u8) -> Self {
        Self::new(Delivery::Unreliable, number)
    }

    /// A channel whose messages may be lost, but never arrive after a newer one.
    pub const fn sequenced(number: u8) -> Self {
        Self::new(Delivery::Sequenced, number)
    }

    /// A reliable channel whose messages do not wait for each other.
    pub const fn unordered(number: u8) -> Self {
        Self::new(Delivery::Unordered, number)
    }

    /// A reliable channel whose messages arrive in order.
    pub const fn ordered(number: u8) -> Self {
        Self::new(Delivery::Ordered, number)
    }

    /// This channel with another priority. The one that counts is that in the protocol.
    pub const fn with_priority(mut self, priority: Priority) -> Self {
        self.priority = priority;
        self
    }

    /// What the channel promises.
    pub const fn delivery(self) -> Delivery {
        self.delivery
    }

    /// The channel's number among those of its kind.
    pub const fn number(self) -> u8 {
        self.number
    }

    /// The channel's priority.
    pub const fn priority(self) -> Priority {
        self.priority
    }

    fn lane(self) -> Option<Lane> {
        (self.number < CHANNELS_PER_KIND)
            .then(|| Lane(self.delivery as u8 * CHANNELS_PER_KIND + self.number))
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.delivery {
            Delivery::Unreliable => "unreliable",
            Delivery::Sequenced => "sequenced",
            Delivery::Unordered => "unordered",
            Delivery::Ordered => "ordered",
        };
        write!(f, "{kind} channel {}", self.number)
    }
}

/// A channel or stream by its number on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Lane(u8);

impl Lane {
    /// Carries the join request and its answer.
    pub const CONTROL: Self = Self(4 * CHANNELS_PER_KIND);
    pub const COUNT: u8 = Self::CONTROL.0 + 8;

    pub const fn of_stream(stream: Stream) -> Self {
        Self(Self::CONTROL.0 + 1 + stream as u8)
    }

    pub fn from_code(code: u8) -> Option<Self> {
        (code < Self::COUNT).then_some(Self(code))
    }

    pub fn code(self) -> u8 {
        self.0
    }

    pub fn delivery(self) -> Delivery {
        match self.0 / CHANNELS_PER_KIND {
            0 => Delivery::Unreliable,
            1 => Delivery::Sequenced,
            2 => Delivery::Unordered,
            _ => Delivery::Ordered,
        }
    }

    pub fn is_reliable(self) -> bool {
        self.0 >= 2 * CHANNELS_PER_KIND
    }

    pub fn stream(self) -> Option<Stream> {
        Stream::ALL.into_iter().find(|&stream| Self::of_stream(stream) == self)
    }
}

/// The channels of one protocol.
#[derive(Debug, Clone)]
pub(crate) struct ChannelTable(Arc<[Option<Channel>; Lane::CONTROL.0 as usize]>);

impl ChannelTable {
    /// The built-in channels and `added`, or what is wrong with one of them.
    pub fn new(added: &[Channel]) -> Result<Self, String> {
        let built_in =
            [Channel::UNRELIABLE, Channel::SEQUENCED, Channel::UNORDERED, Channel::ORDERED];
        let mut table = [None; Lane::CONTROL.0 as usize];
        for &channel in built_in.iter().chain(added) {
            let lane = channel.lane().ok_or_else(|| {
                format!("{channel} is out of range: numbers go up to {}", CHANNELS_PER_KIND - 1)
            })?;
            if *table[usize::from(lane.0)].get_or_insert(channel) != channel {
                return Err(format!("{channel} exists with another priority: use a new number"));
            }
        }
        Ok(Self(Arc::new(table)))
    }

    pub fn reliable_count(&self) -> usize {
        self.0.iter().flatten().filter_map(|it| it.lane()).filter(|it| it.is_reliable()).count()
    }

    pub fn channel(&self, lane: Lane) -> Option<Channel> {
        *self.0.get(usize::from(lane.0))?
    }

    pub fn lane(&self, channel: Channel) -> Option<Lane> {
        channel.lane().filter(|&lane| self.channel(lane).is_some())
    }
}
