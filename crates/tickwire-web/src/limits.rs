//! The limits of a [`Web`](crate::Web) carrier. The server's own apply behind them.

use std::time::Duration;

/// The WebTransport sessions and WebSockets at once, by default.
pub const DEFAULT_MAX_LINKS: usize = 4096;
/// Those from one IPv4 address, or one IPv6 network of 64 bits.
pub const MAX_LINKS_PER_SOURCE: usize = 256;
/// The handshakes and HTTP connections at once.
pub const MAX_HANDSHAKES: usize = 1024;
/// Those from one source.
pub const MAX_HANDSHAKES_PER_SOURCE: usize = 192;
/// How long a handshake, or the head of a request, may take.
pub const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// How long an HTTP connection lives.
pub const HTTP_TIME: Duration = Duration::from_secs(300);
/// A link is closed when the server has sent nothing on it for this long. It pings each client far more often.
pub const IDLE_TIME: Duration = Duration::from_secs(15);
/// A datagram that has waited this long for its link is dropped.
pub const MAX_QUEUE_TIME: Duration = Duration::from_millis(100);
/// The datagrams that wait on one link, each way.
pub const MAX_QUEUED_DATAGRAMS: usize = 1024;
/// The datagrams that wait for the server, from all links. Beyond half of it, a link can have only a few.
pub const MAX_UNREAD_DATAGRAMS: usize = 65_536;
/// The bytes of all the [files](crate::WebBuilder::files) that are served.
pub const MAX_FILE_BYTES: u64 = 512 << 20;
