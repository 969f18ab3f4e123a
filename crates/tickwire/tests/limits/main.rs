//! Both sides of the limits in `docs/limits.md` that no other test tries, through the public API.
//!
//! The figures are written out, so that a change of a constant fails here until the page follows.

mod calls;
mod crowds;
mod game;
#[path = "../harness/mod.rs"]
mod harness;
mod inputs;
mod joining;
mod lockstep;
mod messages;
mod relays;
mod schemas;
mod signals;
mod snapshots;
mod strangers;
mod table;
