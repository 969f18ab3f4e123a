//! Play from a browser, on the same server as native players.
//!
//! On a server, `Web` is a carrier that takes WebTransport and WebSocket. On wasm32, `Connect` gives
//! tickwire's builders their `connect`. `docs/web.md` is the guide.

#[cfg(target_family = "wasm")]
mod browser;
#[cfg(not(target_family = "wasm"))]
pub mod limits;
#[cfg(not(target_family = "wasm"))]
mod server;

#[cfg(target_family = "wasm")]
pub use browser::{Browser, Connect, Link, LinkStatus};
#[cfg(not(target_family = "wasm"))]
pub use server::{Certificates, Web, WebBuilder};

/// What every browser takes in a WebTransport datagram from the start.
const DATAGRAM_BYTES: usize = 1024;

/// The examples in the guide run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/web.md")]
struct Guide;
