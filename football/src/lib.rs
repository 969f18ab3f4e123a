//! Car football on rapier, to show how a game with physics uses tickwire. See `docs/physics.md`.
//!
//! [`physics`] is the engine and knows no network, [`rules`] is the step, and [`net`] a server's frame and
//! a client's. Drawing is in the program.

pub mod bots;
pub mod net;
pub mod physics;
pub mod rules;
