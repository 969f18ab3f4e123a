//! What tickwire needs from the outside: datagrams, time and entropy.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use super::KeepAlive;
use crate::Time;

/// Where a datagram came from, or is going.
///
/// A carrier whose peers have no IP address makes one up for each. Bans and rate limits go by the
/// IPv4 address, or by the first 64 bits of an IPv6 address, so put the peer's identity there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Route {
    remote: SocketAddr,
    local_ip: Option<IpAddr>,
    is_in_process: bool,
}

impl Route {
    /// The route to or from `remote`.
    pub const fn new(remote: SocketAddr) -> Self {
        Self { remote, local_ip: None, is_in_process: false }
    }

    /// The route between a server and one of its local clients.
    #[cfg(feature = "net")]
    pub(crate) const fn in_process(remote: SocketAddr) -> Self {
        Self { remote, local_ip: None, is_in_process: true }
    }

    pub(crate) const fn is_in_process(self) -> bool {
        self.is_in_process
    }

    /// Notes which of this machine's addresses the peer wrote to, so that replies leave from it.
    pub const fn via(mut self, local_ip: Option<IpAddr>) -> Self {
        self.local_ip = local_ip;
        self
    }

    /// The peer's address.
    pub const fn remote(self) -> SocketAddr {
        self.remote
    }

    /// The address on this machine, if the carrier noted one.
    pub const fn local_ip(self) -> Option<IpAddr> {
        self.local_ip
    }
}

/// Moves datagrams of up to [`MAX_DATAGRAM_BYTES`](crate::limits::MAX_DATAGRAM_BYTES).
///
/// It may lose, repeat, reorder and damage them, and needs no encryption of its own. Only
/// [`wait`](Self::wait) may block.
pub trait Carrier: Send + 'static {
    /// This end's address.
    fn local_addr(&self) -> SocketAddr;

    /// Sends a datagram, now or at the next [`flush`](Self::flush). One that fails is just lost.
    fn send(&mut self, to: Route, datagram: &[u8]);

    /// Sends what [`send`](Self::send) held back to make a batch.
    fn flush(&mut self) {}

    /// Copies the next datagram into `buffer`, and returns its length and sender. Returns `None`
    /// if none is waiting. A datagram that does not fit is cut short or skipped.
    ///
    /// An error reaches the game, so return one only if the carrier as a whole is broken.
    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>>;

    /// Blocks until a datagram may be waiting, for `timeout` at most. It may return early.
    fn wait(&mut self, timeout: Duration) -> io::Result<()>;

    /// Offers the means to keep connections alive while the game makes no call. It is called once.
    /// If the carrier ignores it, a stall longer than the timeout ends the connections.
    fn keep_alive(&mut self, _keep_alive: KeepAlive) {}
}

/// Clocks and entropy.
pub trait Platform: Send + Sync + 'static {
    /// The time on a clock that never goes back.
    fn now(&self) -> Time;

    /// The time since 1970 began, in UTC. Only connect tokens depend on it.
    fn unix_time(&self) -> Duration;

    /// Fills `bytes` from a source that is fit for making keys.
    fn fill_random(&mut self, bytes: &mut [u8]);
}
