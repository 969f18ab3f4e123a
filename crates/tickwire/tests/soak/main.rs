//! Everything at once and for a long time, through the public API. The long runs are ignored:
//! `cargo test -p tickwire --test soak -- --ignored --nocapture`.

#[cfg(feature = "net")]
mod floods;
mod games;
mod memory;
mod seeds;
mod wraps;
