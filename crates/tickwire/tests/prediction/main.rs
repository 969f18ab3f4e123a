//! Inputs, prediction, views, events and rewinding, through the public API.

mod clock;
mod events;
mod game;
#[path = "../harness/mod.rs"]
mod harness;
mod inputs;
#[cfg(feature = "net")]
mod local;
mod owners;
mod predicting;
mod stalls;
mod transitions;
mod viewing;
