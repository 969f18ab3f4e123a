//! Lockstep through the public API.

mod desyncs;
mod game;
#[path = "../harness/mod.rs"]
mod harness;
mod inputs;
mod joining;
mod lobby;
mod pace;
mod recordings;
mod scenarios;
mod sockets;
mod storms;
