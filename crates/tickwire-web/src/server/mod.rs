//! The server's carrier. Its sockets are served by a thread of its own, which meets the game's in [`Links`].

mod admission;
mod builder;
mod certificates;
mod files;
mod http;
mod links;
mod sockets;
mod websocket;
mod webtransport;
mod worker;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::{fmt, io};

use tickwire::Error;
use tickwire::transport::{Carrier, KeepAlive, Route};

pub use self::builder::WebBuilder;
pub use self::certificates::Certificates;
use self::links::Links;
use self::worker::Worker;

/// A [`Carrier`] that takes browsers: WebSocket on a TCP port, and WebTransport on the UDP port of the same number.
///
/// ```
/// # let protocol = tickwire::Protocol::builder("my-game").build()?;
/// let mut server = tickwire::Server::builder(protocol).listen("127.0.0.1:0")?;
/// server.add_carrier(tickwire_web::Web::listen("127.0.0.1:0")?)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias("WebSocket", "WebTransport", "WebGL"))]
pub struct Web {
    address: SocketAddr,
    certificates: Certificates,
    links: Arc<Links>,
    _worker: Worker,
}

impl Web {
    /// Listens with the default settings. The address is written as for
    /// [`listen`](tickwire::ServerBuilder::listen), and needs another port than the game's.
    pub fn listen(address: impl ToString) -> Result<Self, Error> {
        Self::builder().listen(address)
    }

    /// Starts to set one up.
    pub fn builder() -> WebBuilder {
        WebBuilder::new()
    }

    /// What a page on this machine connects to. For others, put the machine's name in place of the address.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip([127, 0, 0, 1].into());
        }
        let scheme = if self.certificates.are_from_files() { "https" } else { "http" };
        format!("{scheme}://{address}/")
    }

    /// A handle that stays good after this has been given to a server.
    pub fn certificates(&self) -> Certificates {
        self.certificates.clone()
    }
}

impl Carrier for Web {
    fn local_addr(&self) -> SocketAddr {
        self.address
    }

    fn max_datagram_bytes(&self) -> usize {
        crate::DATAGRAM_BYTES
    }

    fn send(&mut self, to: Route, datagram: &[u8]) {
        self.links.send(to, datagram);
    }

    fn flush(&mut self) {
        self.links.flush();
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        Ok(self.links.receive().map(|(datagram, from)| {
            let len = datagram.len().min(buffer.len());
            buffer[..len].copy_from_slice(&datagram[..len]);
            (len, from)
        }))
    }

    fn set_waker(&mut self, waker: Waker) -> bool {
        self.links.set_waker(waker);
        true
    }

    fn keep_alive(&mut self, keep_alive: KeepAlive) {
        self.links.set_keep_alive(keep_alive);
    }
}

impl fmt::Debug for Web {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Web").field("address", &self.address).finish_non_exhaustive()
    }
}

/// Nothing here is left half changed by a panic, so a poisoned lock is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
