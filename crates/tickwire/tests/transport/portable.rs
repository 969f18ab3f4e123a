//! The tests of real sockets by themselves. The library's unit tests run them on the sockets of macOS,
//! and `.ci/wine` on those of Windows.

mod broken_sockets;
#[expect(dead_code, reason = "most of it is for the simulated network")]
mod game;
#[path = "../harness/mod.rs"]
mod harness;
mod sockets;
