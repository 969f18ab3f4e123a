//! Calls, requests and different builds, through the public API.

mod builds;
mod clients;
mod delivery;
mod game;
mod handlers;
#[path = "../harness/mod.rs"]
mod harness;
mod requests;
#[cfg(feature = "net")]
mod sockets;
mod state;
mod translation;
mod turns;
mod waiting;
