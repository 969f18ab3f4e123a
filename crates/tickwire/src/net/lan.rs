//! Finding games on the local network. Nothing here runs unless the game asks for it.
//!
//! A seeker sends status requests to a multicast group and to each network's broadcast address. A server
//! that announces itself hears them on a shared port, and answers from its own.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use if_addrs::{IfAddr, Interface};
use socket2::{Domain, SockRef, Socket, Type};

use super::System;
use super::socket::{is_passing, lose_datagram};
use crate::Error;
use crate::limits::{DISCOVERY_PORT, MAX_DATAGRAM_BYTES, MAX_DISCOVERED};
use crate::transport::status::{self, Nonce};
use crate::transport::{Carrier, Platform, Route, Status};

/// In the range that is for use within one organisation.
const GROUP: Ipv4Addr = Ipv4Addr::new(239, 255, 77, 77);
/// The first rounds come quickly, in case one is lost.
const EAGER_ROUNDS: u32 = 3;
const EAGER_INTERVAL: Duration = Duration::from_millis(250);
const INTERVAL: Duration = Duration::from_secs(1);
/// A game that has not answered for this long has gone.
const PATIENCE: Duration = Duration::from_millis(3_500);
/// How often an announcer looks for networks that have come up.
const REJOIN_INTERVAL: Duration = Duration::from_secs(10);
const DATAGRAMS_PER_POLL: usize = 1_024;
/// A request is larger than a reply, whose sender may be forged. So each address gets one in a round.
const DIRECT_REQUESTS_PER_ROUND: usize = 64;

/// One of this machine's IPv4 addresses.
struct Network {
    own: Ipv4Addr,
    broadcast: Ipv4Addr,
    is_up: bool,
    /// It is up, and is neither loopback nor a tunnel, so a request should get out on it.
    is_lan: bool,
}

fn networks() -> io::Result<Vec<Network>> {
    let network = |interface: Interface| {
        let is_up = interface.is_oper_up();
        let is_lan = is_up && !interface.is_loopback() && !interface.is_p2p();
        let IfAddr::V4(v4) = interface.addr else { return None };
        Some(Network { own: v4.ip, broadcast: v4.ip | !v4.netmask, is_up, is_lan })
    };
    Ok(if_addrs::get_if_addrs()?.into_iter().filter_map(network).collect())
}

fn open(port: u16) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    // Every server on this machine hears each request.
    socket.set_reuse_address(port != 0)?;
    #[cfg(target_vendor = "apple")]
    socket.set_reuse_port(port != 0)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)).into())?;
    Ok(socket.into())
}

fn open_seeker() -> io::Result<UdpSocket> {
    let socket = open(0)?;
    socket.set_broadcast(true)?;
    Ok(socket)
}

/// Where a server hears seekers.
pub(crate) struct Announcer {
    /// None from when it breaks until a new one is open.
    socket: Option<UdpSocket>,
    refresh_at: Instant,
}

impl Announcer {
    pub fn new() -> Result<Self, Error> {
        let mut announcer = Self { socket: None, refresh_at: Instant::now() };
        announcer
            .refresh()
            .map_err(|cause| Error::io(format!("announce on port {DISCOVERY_PORT}"), cause))?;
        Ok(announcer)
    }

    /// Opens the socket if need be, and joins the group on every network.
    fn refresh(&mut self) -> io::Result<()> {
        self.refresh_at = Instant::now() + REJOIN_INTERVAL;
        let socket = self.socket.take().map_or_else(|| open(DISCOVERY_PORT), Ok)?;
        for network in networks().unwrap_or_default() {
            // It fails where it has joined already, or there is no multicast. Broadcast is left.
            _ = socket.join_multicast_v4(&GROUP, &network.own);
        }
        self.socket = Some(socket);
        Ok(())
    }

    fn read(&mut self, buffer: &mut [u8]) -> Option<(usize, SocketAddr)> {
        if Instant::now() >= self.refresh_at
            && let Err(error) = self.refresh()
        {
            tracing::warn!(%error, "cannot announce on the local network");
        }
        match self.socket.as_ref()?.recv_from(buffer) {
            Err(error) if !is_passing(&error) => {
                tracing::warn!(%error, "the socket for announcing broke");
                self.socket = None;
                self.refresh_at = self.refresh_at.min(Instant::now() + EAGER_INTERVAL);
                None
            }
            received => received.ok(),
        }
    }
}

/// It only listens: answers leave from the server's own socket.
impl Carrier for Announcer {
    fn send(&mut self, _: Route, _: &[u8]) {}

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        Ok(self.read(buffer).map(|(len, from)| (len, Route::new(from))))
    }
}

/// A server or a relay that has answered.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// Where to join it.
    pub address: SocketAddr,
    /// Its name, players and ping.
    pub status: Status,
}

struct Sighting {
    found: Found,
    heard_at: Instant,
    /// A request to the server's own address has been answered, which gives the true ping.
    is_pinged: bool,
}

/// A search for the servers and relays that [announce](crate::Server::announce) themselves on this
/// machine's networks. It goes on until it is dropped.
pub struct Discovery {
    socket: UdpSocket,
    /// The next round replaces the socket.
    is_broken: bool,
    /// Why the last round reached no network.
    failure: Option<io::Error>,
    /// The addresses whose networks refused the last round. Each is logged when it begins to.
    refusing: HashSet<Ipv4Addr>,
    /// Each with when it left, and whether it went to one server.
    requests: VecDeque<(Nonce, Instant, bool)>,
    asked_this_round: HashSet<SocketAddr>,
    rounds: u32,
    next_round: Instant,
    sightings: HashMap<u64, Sighting>,
}

impl Discovery {
    /// Starts to look.
    pub fn new() -> Result<Self, Error> {
        Ok(Self {
            socket: open_seeker().map_err(|cause| Error::io("open a UDP socket", cause))?,
            is_broken: false,
            failure: None,
            refusing: HashSet::new(),
            requests: VecDeque::new(),
            asked_this_round: HashSet::new(),
            rounds: 0,
            next_round: Instant::now(),
            sightings: HashMap::new(),
        })
    }

    /// The address of the first server or relay of this game that answers in time and has room.
    pub fn first(game: &str, timeout: Duration) -> Result<Option<SocketAddr>, Error> {
        let suits = |it: &Found| {
            it.status.game == game
                && !it.status.is_draining
                && it.status.players < it.status.max_players
        };
        let found = Self::new()?.wait_until(timeout, |found| found.iter().any(suits))?;
        Ok(found.into_iter().find(suits).map(|it| it.address))
    }

    /// The games that are there now, each once and in the order of their names. It never blocks, and a
    /// ping includes the wait for this call.
    ///
    /// In place of an empty list, it gives an error while every local network refuses the search, as
    /// when the player has not allowed the game on it. The search goes on after that.
    pub fn poll(&mut self) -> Result<Vec<Found>, Error> {
        let found = self.update();
        self.explain(found)
    }

    fn update(&mut self) -> Vec<Found> {
        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        for _ in 0..DATAGRAMS_PER_POLL {
            match self.socket.recv_from(&mut buffer) {
                Ok((len, from)) => _ = self.take_reply(&buffer[..len], from),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) if is_passing(&error) => {}
                Err(_) => {
                    self.is_broken = true;
                    break;
                }
            }
        }
        if Instant::now() >= self.next_round {
            self.begin_round();
            self.failure = self.ask_everywhere().err();
        }
        let mut found = Vec::from_iter(self.sightings.values().map(|it| it.found.clone()));
        found.sort_by(|a, b| (&a.status.name, a.address).cmp(&(&b.status.name, b.address)));
        found
    }

    fn explain(&self, found: Vec<Found>) -> Result<Vec<Found>, Error> {
        match &self.failure {
            Some(failure) if found.is_empty() => {
                let cause = io::Error::new(failure.kind(), failure.to_string());
                Err(Error::io("search the local network", cause))
            }
            _ => Ok(found),
        }
    }

    /// Looks for this long, and returns what is there then.
    pub fn wait(&mut self, span: Duration) -> Result<Vec<Found>, Error> {
        self.wait_until(span, |_| false)
    }

    fn wait_until(
        &mut self,
        timeout: Duration,
        is_enough: impl Fn(&[Found]) -> bool,
    ) -> Result<Vec<Found>, Error> {
        let start = Instant::now();
        loop {
            let found = self.update();
            if is_enough(&found) || start.elapsed() >= timeout {
                return self.explain(found);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn request(&mut self, is_direct: bool) -> Vec<u8> {
        let mut nonce = Nonce::default();
        System::new().fill_random(&mut nonce);
        self.requests.truncate(4 * MAX_DISCOVERED);
        self.requests.push_front((nonce, Instant::now(), is_direct));
        status::request(&nonce)
    }

    fn begin_round(&mut self) {
        self.rounds = self.rounds.saturating_add(1);
        self.next_round =
            Instant::now() + if self.rounds < EAGER_ROUNDS { EAGER_INTERVAL } else { INTERVAL };
        self.asked_this_round.clear();
        self.sightings.retain(|_, it| it.heard_at.elapsed() < PATIENCE);
        self.requests.retain(|(_, sent_at, _)| sent_at.elapsed() < PATIENCE);
    }

    /// Fails if no request got out. Loopback counts only on a machine with no local network.
    fn ask_everywhere(&mut self) -> io::Result<()> {
        if self.is_broken {
            self.socket = open_seeker()?;
            self.is_broken = false;
        }
        let (request, networks) = (self.request(false), networks()?);
        let has_lan = networks.iter().any(|it| it.is_lan);
        let refused_before = std::mem::take(&mut self.refusing);
        let mut outcome = Err(io::Error::new(io::ErrorKind::NetworkDown, "no IPv4 network is up"));
        for network in networks {
            let asked = self.ask(&network, &request);
            if let Err(error) = &asked
                && network.is_lan
                && self.refusing.insert(network.own)
                && !refused_before.contains(&network.own)
            {
                tracing::warn!(%error, "cannot search one of the local networks");
            }
            // Linux reports no error for a datagram to a loopback that is down.
            if network.is_lan || (network.is_up && !has_lan) {
                outcome = outcome.or(asked);
            }
        }
        outcome
    }

    /// Either of broadcast and multicast is enough.
    fn ask(&mut self, network: &Network, request: &[u8]) -> io::Result<()> {
        let broadcast = self.socket.send_to(request, (network.broadcast, DISCOVERY_PORT));
        let multicast = SockRef::from(&self.socket)
            .set_multicast_if_v4(&network.own)
            .and_then(|()| self.socket.send_to(request, (GROUP, DISCOVERY_PORT)));
        let Err(error) = multicast.or(broadcast) else { return Ok(()) };
        let named = io::Error::new(error.kind(), format!("from {}: {error}", network.own));
        self.is_broken |= lose_datagram(error).is_err();
        Err(named)
    }

    fn take_reply(&mut self, datagram: &[u8], address: SocketAddr) -> Option<()> {
        let (nonce, mut status) = Status::read_reply(datagram)?;
        let &(_, sent_at, is_direct) = self.requests.iter().find(|it| it.0 == nonce)?;
        let (instance, heard_at) = (status.instance, Instant::now());
        status.ping = heard_at - sent_at;
        let is_due = match self.sightings.get(&instance) {
            // The same server, by way of another network.
            Some(old) if old.found.address != address => return None,
            Some(old) if old.is_pinged && !is_direct => {
                status.ping = old.found.status.ping;
                heard_at - old.heard_at > EAGER_INTERVAL / 2
            }
            Some(old) => !is_direct && heard_at - old.heard_at > EAGER_INTERVAL / 2,
            None => (self.sightings.len() < MAX_DISCOVERED).then_some(true)?,
        };
        let is_pinged = is_direct || self.sightings.get(&instance).is_some_and(|it| it.is_pinged);
        self.sightings
            .insert(instance, Sighting { found: Found { address, status }, heard_at, is_pinged });
        let has_room = self.asked_this_round.len() < DIRECT_REQUESTS_PER_ROUND;
        if is_due && has_room && self.asked_this_round.insert(address) {
            let request = self.request(true);
            let sent = self.socket.send_to(&request, address);
            self.is_broken |= sent.map(drop).or_else(lose_datagram).is_err();
        }
        Some(())
    }
}

impl fmt::Debug for Discovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Discovery").field("found", &self.sightings.len()).finish_non_exhaustive()
    }
}
