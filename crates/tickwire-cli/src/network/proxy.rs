//! `tickwire proxy`: the simulator's links between real sockets. It carries any UDP traffic.
//!
//! Each client gets a link of its own, and a socket of its own toward the server, as behind a NAT.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use mio::net::UdpSocket;
use mio::{Events, Interest, Poll, Token};
use tickwire::Time;
use tickwire::sim::{Line, Link};

use super::units;
use crate::terminal::note;

const MAX_CLIENTS: usize = 1000;
const MAX_DATAGRAM_BYTES: usize = 2048;
/// Datagrams beyond this many on all links together are lost.
const MAX_HELD: usize = 1 << 17;
/// A client is forgotten when neither side has sent anything for this long.
const IDLE: Duration = Duration::from_secs(180);
/// How much is read from one socket before the others get a turn.
const READS_PER_TURN: usize = 1024;
const LISTENER: Token = Token(usize::MAX);

#[derive(Clone, Copy, ValueEnum)]
enum NamedLink {
    /// 15 ms each way, 0.5% loss, and a spike of up to 150 ms about every 5 s
    Wifi,
    /// 40 ms each way, 5 Mbit/s behind a queue of 2 s, and a stall of up to 1.2 s about every 20 s
    Lte,
    /// 300 ms each way, 1% loss, and 10 Mbit/s
    Satellite,
}

#[derive(Args)]
#[command(after_help = "Examples:
  tickwire proxy --listen 127.0.0.1:7778 --to 127.0.0.1:7777 --link lte
  tickwire proxy --listen 127.0.0.1:7778 --to 127.0.0.1:7777 --delay 50ms --loss 5%")]
pub struct Proxy {
    /// Where clients connect
    #[arg(long, value_name = "ADDR")]
    listen: String,
    /// The real server
    #[arg(long, value_name = "ADDR")]
    to: String,
    /// A link like a real one. The flags below change it
    #[arg(long, value_name = "NAME", ignore_case = true)]
    link: Option<NamedLink>,
    /// The delay each way, as in 50 or 50ms
    #[arg(long, value_name = "TIME", value_parser = units::millis)]
    delay: Option<Duration>,
    /// Each delay is up to this much longer or shorter
    #[arg(long, value_name = "TIME", value_parser = units::millis)]
    jitter: Option<Duration>,
    /// The chance that a datagram is lost, each way, as in 20% or 0.2
    #[arg(long, value_name = "CHANCE", value_parser = units::chance)]
    loss: Option<f64>,
    /// The chance that a datagram arrives twice
    #[arg(long, value_name = "CHANCE", default_value = "0", value_parser = units::chance)]
    duplicate: f64,
    /// The chance that a datagram is held back for up to 50 ms, while later ones pass it
    #[arg(long, value_name = "CHANCE", default_value = "0", value_parser = units::chance)]
    reorder: f64,
    /// The chance that one bit of a datagram is flipped
    #[arg(long, value_name = "CHANCE", default_value = "0", value_parser = units::chance)]
    corrupt: f64,
    /// Each client's bits a second, each way, as in 500kbit or 10mbit
    #[arg(long, value_parser = units::rate)]
    rate: Option<u64>,
    /// A datagram that would wait longer than this for the rate is dropped [default: 250ms]
    #[arg(long, value_name = "TIME", value_parser = units::millis)]
    queue: Option<Duration>,
    /// The same seed loses the same datagrams
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Proxy {
    fn link(&self) -> Link {
        let link = match self.link {
            None => Link::new(),
            Some(NamedLink::Wifi) => Link::wifi(),
            Some(NamedLink::Lte) => Link::lte(),
            Some(NamedLink::Satellite) => Link::satellite(),
        };
        let link = self.delay.map_or(link, |delay| link.delay(delay));
        let link = self.jitter.map_or(link, |jitter| link.jitter(jitter));
        let link = self.loss.map_or(link, |loss| link.loss(loss));
        let link = self.rate.map_or(link, |rate| link.rate(rate));
        let link = self.queue.map_or(link, |queue| link.queue(queue));
        let link = link.reorder(self.reorder, Duration::from_millis(50));
        link.duplicates(self.duplicate).corruption(self.corrupt)
    }

    pub fn run(self) -> Result<()> {
        let link = self.link();
        let listen = match self.listen.trim() {
            port if port.starts_with(':') && !port.starts_with("::") => format!("0.0.0.0{port}"),
            address => address.into(),
        };
        let (listen, mut server) = (resolve(&listen)?, resolve(&self.to)?);
        ensure!(server.port() != 0, "--to needs the server's port, and no server has port 0");
        if server.ip().is_unspecified() {
            server.set_ip(loopback_like(server));
        }
        let poll = Poll::new()?;
        let listener =
            open(&poll, listen, LISTENER).with_context(|| format!("cannot listen on {listen}"))?;
        let address = listener.local_addr()?;
        let is_own_ip = server.ip() == address.ip()
            || (address.ip().is_unspecified() && server.ip().is_loopback());
        ensure!(!is_own_ip || server.port() != address.port(), "--to is the proxy's own address");

        note!("listening on {address}");
        note!("to {server}, each way: {link}");
        let (sessions, tokens) = Default::default();
        Relay { poll, listener, server, link, seed: self.seed, sessions, tokens, next_token: 0 }
            .run()
    }
}

/// A server that listens on a name takes its IPv4 address too.
fn resolve(address: &str) -> Result<SocketAddr> {
    let found = tickwire::net::resolve(address)?;
    found.into_iter().min_by_key(SocketAddr::is_ipv6).context("the name has no address")
}

fn loopback_like(address: SocketAddr) -> IpAddr {
    if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() }
}

fn open(poll: &Poll, address: SocketAddr, token: Token) -> std::io::Result<UdpSocket> {
    let mut socket = UdpSocket::bind(address)?;
    // A small buffer would lose bursts that nobody asked to lose. The system may grant less.
    let _ = socket2::SockRef::from(&socket).set_recv_buffer_size(4 << 20);
    poll.registry().register(&mut socket, token, Interest::READABLE)?;
    Ok(socket)
}

struct Session {
    client: SocketAddr,
    socket: UdpSocket,
    up: Line<()>,
    down: Line<()>,
    active_at: Time,
}

struct Relay {
    poll: Poll,
    listener: UdpSocket,
    server: SocketAddr,
    link: Link,
    seed: u64,
    sessions: HashMap<Token, Session>,
    tokens: HashMap<SocketAddr, Token>,
    next_token: usize,
}

impl Relay {
    fn run(mut self) -> Result<()> {
        let start = Instant::now();
        let mut events = Events::with_capacity(256);
        let mut readable = Vec::new();
        loop {
            let now = Time::ZERO + start.elapsed();
            let held = self.sessions.values().map(|it| it.up.in_flight() + it.down.in_flight());
            let mut room = MAX_HELD.saturating_sub(held.sum());
            readable.retain(|&token| self.read(token, now, &mut room));
            let next = self.deliver(now);
            let timeout = if readable.is_empty() { next - now } else { Duration::ZERO };
            match self.poll.poll(&mut events, Some(timeout)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => result.context("cannot wait for datagrams")?,
            }
            readable.extend(events.iter().map(|event| event.token()));
            readable.sort_unstable();
            readable.dedup();
        }
    }

    /// Returns whether the socket may have more.
    fn read(&mut self, token: Token, now: Time, room: &mut usize) -> bool {
        let mut buffer = [0; MAX_DATAGRAM_BYTES + 1];
        for _ in 0..READS_PER_TURN {
            let socket = match self.sessions.get(&token) {
                Some(session) => &session.socket,
                None if token == LISTENER => &self.listener,
                None => return false,
            };
            let (len, from) = match socket.recv_from(&mut buffer) {
                Ok((len, from)) if len <= MAX_DATAGRAM_BYTES && *room > 0 => (len, from),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
                // Too large, or word that the other program is not running yet.
                _ => continue,
            };
            let session = if token == LISTENER {
                self.session_of(from)
            } else {
                self.sessions.get_mut(&token)
            };
            if let Some(Session { up, down, active_at, .. }) = session {
                if token == LISTENER { up } else { down }.send(now, (), &buffer[..len]);
                (*active_at, *room) = (now, *room - 1);
            }
        }
        true
    }

    fn session_of(&mut self, client: SocketAddr) -> Option<&mut Session> {
        if !self.tokens.contains_key(&client)
            && let Err(error) = self.start_session(client)
        {
            // The oldest makes room, and the client's next datagram finds it.
            let oldest = self.sessions.iter().min_by_key(|(_, session)| session.active_at);
            let Some((&token, _)) = oldest else {
                note!("cannot reach {}: {error:#}", self.server);
                return None;
            };
            self.tokens.remove(&self.sessions.remove(&token)?.client);
        }
        self.sessions.get_mut(self.tokens.get(&client)?)
    }

    fn start_session(&mut self, client: SocketAddr) -> Result<()> {
        ensure!(self.sessions.len() < MAX_CLIENTS, "too many clients");
        let local = match self.server.ip() {
            ip if ip.is_loopback() => loopback_like(self.server),
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let token = Token(self.next_token);
        let socket = open(&self.poll, (local, 0).into(), token)?;
        socket.connect(self.server)?;
        let seed = self.seed.rotate_left(32) ^ (2 * token.0 as u64);
        let [up, down] = Line::pair(self.link, seed);
        self.sessions.insert(token, Session { client, socket, up, down, active_at: Time::ZERO });
        self.tokens.insert(client, token);
        self.next_token += 1;
        Ok(())
    }

    /// Sends what has arrived at the far end of its link, and returns when the next one does.
    fn deliver(&mut self, now: Time) -> Time {
        let mut next = now + IDLE;
        self.sessions.retain(|_, Session { client, socket, up, down, active_at }| {
            // A datagram that cannot be sent is one more loss.
            while let Some(((), datagram)) = up.receive(now) {
                let _ = socket.send(datagram);
            }
            while let Some(((), datagram)) = down.receive(now) {
                let _ = self.listener.send_to(datagram, *client);
            }
            let arrival = up.next_arrival().into_iter().chain(down.next_arrival()).min();
            next = next.min(arrival.unwrap_or(next));
            let is_alive = arrival.is_some() || now - *active_at < IDLE;
            if !is_alive {
                self.tokens.remove(client);
            }
            is_alive
        });
        next
    }
}
