//! Connections without sockets: the handshake, packets, channels and congestion control.
//!
//! Nothing here reads a clock or touches the network. Datagrams move through a [`Carrier`], and
//! time and entropy come from a [`Platform`]. Implement the first to run tickwire over something
//! other than UDP, and both to run it where there is no operating system to ask.

mod ack;
mod black_hole;
mod byte_queue;
mod carrier;
mod channel;
mod cipher;
mod client_id;
mod congestion;
mod connection;
mod flow_control;
mod frame;
pub(crate) mod handshake;
mod inbox;
mod io;
pub(crate) mod join;
mod keep_alive;
mod keys;
mod ledger;
mod memory;
mod message;
mod number;
mod outbox;
pub(crate) mod packet;
mod path;
mod reason;
mod round_trip;
#[cfg(feature = "serde")]
mod serde_messages;
mod settings;
mod stats;
pub(crate) mod status;
pub(crate) mod text;
mod token;

pub use carrier::{Carrier, Platform, Route};
pub use channel::{Channel, Delivery, Priority};
pub use client_id::ClientId;
pub use keep_alive::KeepAlive;
pub use keys::{KeyError, PublicKey, RejoinTicket, ServerKey, TokenKey};
pub use message::{Message, MessageId, Progress, SendError, Unsent};
pub use reason::Reason;
#[cfg(feature = "serde")]
pub use serde_messages::SerdeError;
pub use stats::{ChannelStats, Stats};
pub use status::{Status, StatusQuery};
pub use token::ConnectToken;

pub(crate) use channel::{ChannelTable, Stream};
pub(crate) use cipher::{Secret, authenticate, same_secret};
pub(crate) use connection::Connection;
pub(crate) use flow_control::{FirstWindow, SharedMemory, first_window_for};
pub(crate) use inbox::{Arrival, Mail, Mailroom, UploadId};
pub(crate) use io::Io;
pub(crate) use memory::{Pool, Reservation};
pub(crate) use outbox::{Fate, Payload};
pub(crate) use settings::Settings;
pub(crate) use token::TokenContents;

/// Runs the examples in the guides.
#[cfg(all(doctest, feature = "net"))]
#[doc = include_str!("../../../../docs/connections.md")]
#[doc = include_str!("../../../../docs/security.md")]
struct Guides;
