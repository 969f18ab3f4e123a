//! A game in virtual time: 60 ticks a second, 200 unreliable bytes down and 24 up in each.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use tickwire::Time;
use tickwire::sim::{Link, Network, Traffic};
use tickwire::transport::Carrier;

use crate::peers::{End, Kind, Library};

pub const TICKS_PER_SEC: u64 = 60;
pub const DOWN_BYTES: usize = 200;
pub const UP_BYTES: usize = 24;
pub const DELAY: Duration = Duration::from_millis(50);
/// The clients' tick comes this long after the server's.
const CLIENT_OFFSET: Duration = Duration::from_millis(8);

/// A message that says when it was sent.
pub fn stamped<const N: usize>(now: Time) -> [u8; N] {
    let mut message = [0x5a; N];
    message[..8].copy_from_slice(&now.as_micros().to_le_bytes());
    message
}

pub fn stamp_of(message: &[u8]) -> Time {
    Time::from_micros(message.first_chunk().copied().map_or(0, u64::from_le_bytes))
}

pub fn millis(span: Duration) -> f64 {
    span.as_secs_f64() * 1e3
}

/// A server, and clients that share one link.
pub struct Stage {
    pub network: Network,
    pub server: Box<dyn End>,
    clients: Vec<Box<dyn End>>,
    home: SocketAddr,
    /// Between ticks, both ends are also served every millisecond.
    is_eager: bool,
    ticks: u64,
    pub refused_messages: u64,
}

impl Stage {
    pub fn connect(
        seed: u64,
        library: Library,
        link: Link,
        clients: u16,
        is_eager: bool,
    ) -> Result<Self> {
        let network = Network::new(seed);
        let (socket, home) = (network.socket(), SocketAddr::from(([10, 1, 0, 1], 1000)));
        let address = socket.local_addr();
        network.set_link(home, link);
        let server = library.start(socket, network.machine(), None)?;
        let start = |index| {
            let socket = network.bind(SocketAddr::new(home.ip(), home.port() + index))?;
            library.start(socket, network.machine(), Some(address))
        };
        let clients = (0..clients).map(start).collect::<Result<_>>()?;
        let mut stage =
            Self { network, server, clients, home, is_eager, ticks: 0, refused_messages: 0 };
        while !stage.is_connected() {
            ensure!(stage.ticks < 30 * TICKS_PER_SEC, "{library:?} did not connect");
            stage.tick(None, |_, _, _| {})?;
        }
        Ok(stage)
    }

    fn is_connected(&self) -> bool {
        self.server.peer_count() == self.clients.len()
            && self.clients.iter().all(|client| client.peer_count() == 1)
    }

    /// What has been sent to and from the clients.
    pub fn traffic(&self) -> Traffic {
        self.network.traffic(self.home)
    }

    /// Plays one tick, with a `reliable` message for each client beside the usual ones.
    /// `on_message` gets what the clients receive, and when.
    pub fn tick(
        &mut self,
        reliable: Option<&[u8]>,
        mut on_message: impl FnMut(Time, Kind, &[u8]),
    ) -> Result<()> {
        let (start, is_playing) = (self.network.now(), self.is_connected());
        self.server.receive(&mut |_, _| {})?;
        for peer in (0..self.clients.len()).filter(|_| is_playing) {
            let is_taken = self.server.send(peer, Kind::Unreliable, &stamped::<DOWN_BYTES>(start));
            self.refused_messages += u64::from(!is_taken);
            if let Some(message) = reliable {
                self.server.send(peer, Kind::Reliable, message);
            }
        }
        self.server.flush()?;
        self.pass_time(start + CLIENT_OFFSET, &mut on_message)?;
        self.serve_clients(is_playing, &mut on_message)?;
        self.ticks += 1;
        self.pass_time(Time::from_micros(self.ticks * 1_000_000 / TICKS_PER_SEC), &mut on_message)
    }

    fn serve_clients(
        &mut self,
        with_input: bool,
        on_message: &mut impl FnMut(Time, Kind, &[u8]),
    ) -> Result<()> {
        let now = self.network.now();
        for client in &mut self.clients {
            client.receive(&mut |kind, message| on_message(now, kind, message))?;
            if with_input {
                client.send(0, Kind::Unreliable, &stamped::<UP_BYTES>(now));
            }
            client.flush()?;
        }
        Ok(())
    }

    fn pass_time(
        &mut self,
        until: Time,
        on_message: &mut impl FnMut(Time, Kind, &[u8]),
    ) -> Result<()> {
        let step = Duration::from_millis(1);
        while self.is_eager && self.network.now() + step < until {
            self.network.advance(step);
            self.server.receive(&mut |_, _| {})?;
            self.server.flush()?;
            self.serve_clients(false, on_message)?;
        }
        self.network.advance(until - self.network.now());
        Ok(())
    }
}
