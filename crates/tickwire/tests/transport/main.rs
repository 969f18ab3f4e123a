//! Connections and messages, through the public API.

mod harness;
mod messages;
#[cfg(feature = "net")]
mod sockets;
