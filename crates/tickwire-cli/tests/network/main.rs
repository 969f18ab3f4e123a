//! The commands about connections, as real processes on loopback.

mod keys;
mod proxy;
mod status;
mod support;
