//! Client authority: components that their owner writes, and that the server checks and passes on.
//!
//! The owner ignores the server's copy, which is only its own echo, until the server overrules it
//! with a teleport. Each write says how many teleports its sender has seen, and an outdated one is dropped.

mod client;
mod server;

pub(crate) use self::client::WriteSender;
pub(crate) use self::server::{Check, WriteValidator};
use crate::Entity;

/// One component of one entity.
type Key = (Entity, u16);
