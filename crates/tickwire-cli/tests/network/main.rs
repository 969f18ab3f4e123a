//! The commands about connections, as real processes on loopback.

mod keys;
mod lockstep;
mod proxy;
mod schema;
mod status;
mod support;
