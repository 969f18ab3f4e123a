//! Client authority: components that their owner writes, and that the server checks and passes on.
//!
//! Each write carries the time of the frame that made it. The server checks it on arrival, and plays
//! the accepted ones into its world a little later, as evenly as the owner made them.
//!
//! The owner ignores the server's copy, which is only its own echo, until the server overrules it
//! by raising the entity's epoch. A write from an earlier epoch is dropped.

mod client;
mod server;
mod track;
mod wire;

pub(crate) use self::client::WriteSender;
pub(crate) use self::server::{Check, WriteValidator};
use crate::Entity;

/// One component of one entity.
type Key = (Entity, u16);
