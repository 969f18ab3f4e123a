//! Schemas, worlds and snapshots, through the public API.

mod budget;
mod builds;
mod changes;
mod crowds;
mod golden;
mod harness;
mod interest;
mod large;
mod links;
mod maps;
mod moves;
mod owner_only;
mod property;
mod random;
mod recordings;
mod saved;
mod scenarios;
mod schema;
#[cfg(feature = "net")]
mod sockets;
#[path = "../shared/tap.rs"]
mod tap;
mod ticks;
mod whole;
mod world;
