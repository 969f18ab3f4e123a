//! Multiplayer for games, tied to no engine.

mod time;
mod wire;

pub mod schema;
pub mod snapshot;
pub mod world;

pub use time::{Tick, Time};
