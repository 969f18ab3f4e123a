//! Headless apps on a simulated network that loses a tenth of its packets.

mod calls;
mod clock;
mod disabled;
mod endings;
mod events;
mod forms;
mod game;
mod host;
mod interest;
mod own_components;
mod prediction;
mod replication;
mod transitions;
