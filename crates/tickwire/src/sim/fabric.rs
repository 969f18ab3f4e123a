//! The machines and sockets of a simulated network, and the way from one to another.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use foldhash::HashMap;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::line::InFlight;
use super::link::{Link, Shaper, Trip};
use crate::Time;
use crate::limits::DEFAULT_PORT;
use crate::transport::KeepAlive;

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);

/// Counters of one machine. Bytes are UDP payload.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Datagrams that it sent, lost or not.
    pub sent_packets: u64,
    /// Their bytes.
    pub sent_bytes: u64,
    /// Datagrams that were sent to it, lost or not.
    pub offered_packets: u64,
    /// Their bytes.
    pub offered_bytes: u64,
    /// Datagrams that its sockets have read.
    pub received_packets: u64,
    /// Their bytes.
    pub received_bytes: u64,
    /// Datagrams that its link dropped, in either direction, because the queue was full.
    pub overflowed_packets: u64,
}

struct Site {
    up: Shaper,
    down: Shaper,
    traffic: Traffic,
}

struct Port {
    address: SocketAddr,
    site: usize,
    in_flight: InFlight<SocketAddr>,
    keep_alive: Option<KeepAlive>,
}

/// Names a socket for as long as it is open.
#[derive(Debug, Clone, Copy)]
pub(super) struct PortId(usize);

pub(super) struct Fabric {
    now: Time,
    next_keep_alive: Time,
    rng: ChaCha8Rng,
    sites: Vec<Site>,
    site_by_ip: HashMap<IpAddr, usize>,
    ports: Vec<Option<Port>>,
    free_ports: Vec<usize>,
    port_by_address: HashMap<SocketAddr, usize>,
    next_ip: u32,
}

impl Fabric {
    pub fn new(seed: u64) -> Self {
        Self {
            now: Time::ZERO,
            next_keep_alive: Time::ZERO + KeepAlive::INTERVAL,
            rng: ChaCha8Rng::seed_from_u64(seed),
            sites: Vec::new(),
            site_by_ip: HashMap::default(),
            ports: Vec::new(),
            free_ports: Vec::new(),
            port_by_address: HashMap::default(),
            next_ip: FIRST_ADDRESS.to_bits(),
        }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn fork_rng(&mut self) -> ChaCha8Rng {
        ChaCha8Rng::from_rng(&mut self.rng)
    }

    fn site(&mut self, ip: IpAddr) -> usize {
        self.site_by_ip.get(&ip).copied().unwrap_or_else(|| {
            let rngs = [(); 2].map(|()| self.fork_rng());
            let stall_seed = rngs[0].clone().random();
            let [up, down] = rngs.map(|rng| Shaper::new(Link::new(), rng, stall_seed));
            self.sites.push(Site { up, down, traffic: Traffic::default() });
            self.site_by_ip.insert(ip, self.sites.len() - 1);
            self.sites.len() - 1
        })
    }

    pub fn set_links(&mut self, ip: IpAddr, up: Link, down: Link) {
        let site = self.site(ip);
        (self.sites[site].up.link, self.sites[site].down.link) = (up, down);
    }

    pub fn traffic(&self, ip: IpAddr) -> Traffic {
        self.site_by_ip.get(&ip).map_or_else(Traffic::default, |&site| {
            let Site { up, down, traffic } = &self.sites[site];
            Traffic { overflowed_packets: up.overflows + down.overflows, ..*traffic }
        })
    }

    pub fn unused_address(&mut self) -> SocketAddr {
        while self.site_by_ip.contains_key(&Ipv4Addr::from_bits(self.next_ip).into()) {
            self.next_ip += 1;
        }
        (Ipv4Addr::from_bits(self.next_ip), DEFAULT_PORT).into()
    }

    pub fn is_taken(&self, address: SocketAddr) -> bool {
        self.port_by_address.contains_key(&address)
    }

    pub fn open(&mut self, address: SocketAddr) -> (PortId, SocketAddr) {
        let site = self.site(address.ip());
        let index = self.free_ports.pop().unwrap_or_else(|| {
            self.ports.push(None);
            self.ports.len() - 1
        });
        self.ports[index] =
            Some(Port { address, site, in_flight: InFlight::new(), keep_alive: None });
        self.port_by_address.insert(address, index);
        (PortId(index), address)
    }

    pub fn close(&mut self, id: PortId) {
        if let Some(port) = self.ports[id.0].take() {
            self.port_by_address.remove(&port.address);
            self.free_ports.push(id.0);
        }
    }

    fn port(&mut self, id: PortId) -> &mut Port {
        self.ports[id.0].as_mut().expect("a socket's port is open until the socket is dropped")
    }

    pub fn move_socket(&mut self, old: SocketAddr, new: SocketAddr) -> bool {
        let index = self.port_by_address.get(&old).copied().filter(|_| !self.is_taken(new));
        let Some(index) = index else { return false };
        self.port_by_address.remove(&old);
        self.port_by_address.insert(new, index);
        let site = self.site(new.ip());
        let port = self.port(PortId(index));
        (port.address, port.site) = (new, site);
        true
    }

    pub fn set_keep_alive(&mut self, id: PortId, keep_alive: KeepAlive) {
        self.port(id).keep_alive = Some(keep_alive);
    }

    pub fn send(&mut self, id: PortId, to: SocketAddr, datagram: &[u8]) {
        let (len, now) = (datagram.len(), self.now);
        let &mut Port { address: from, site, .. } = self.port(id);
        let sender = &mut self.sites[site];
        sender.traffic.sent_packets += 1;
        sender.traffic.sent_bytes += len as u64;
        let trip = sender.up.cross(Trip::new(now), len);

        let port = self.port_by_address.get(&to).and_then(|&index| self.ports[index].as_mut());
        let site =
            port.as_ref().map(|it| it.site).or_else(|| self.site_by_ip.get(&to.ip()).copied());
        let Some(receiver) = site.map(|site| &mut self.sites[site]) else { return };
        receiver.traffic.offered_packets += 1;
        receiver.traffic.offered_bytes += len as u64;
        if let (Some(port), Some(trip)) =
            (port, trip.and_then(|trip| receiver.down.cross(trip, len)))
        {
            port.in_flight.push(trip, from, datagram);
        }
    }

    pub fn inject(&mut self, from: SocketAddr, to: SocketAddr, datagram: &[u8]) {
        // So that what is sent back there is counted.
        self.site(from.ip());
        if let Some(&index) = self.port_by_address.get(&to) {
            let trip = Trip::new(self.now);
            self.port(PortId(index)).in_flight.push(trip, from, datagram);
        }
    }

    pub fn receive(&mut self, id: PortId, buffer: &mut [u8]) -> Option<(usize, SocketAddr)> {
        let port = self.ports[id.0].as_mut()?;
        let (from, datagram) = port.in_flight.pop(self.now)?;
        let traffic = &mut self.sites[port.site].traffic;
        traffic.received_packets += 1;
        traffic.received_bytes += datagram.len() as u64;
        let len = datagram.len().min(buffer.len());
        buffer[..len].copy_from_slice(&datagram[..len]);
        Some((len, from))
    }

    pub fn next_arrival(&mut self, id: PortId) -> Option<Time> {
        self.port(id).in_flight.next_arrival()
    }

    /// Plays the part of each machine's keep-alive thread on the way.
    pub fn advance_to(&mut self, then: Time) {
        while self.next_keep_alive <= then {
            self.now = self.next_keep_alive;
            self.next_keep_alive += KeepAlive::INTERVAL;
            for index in 0..self.ports.len() {
                let port = self.ports[index].as_ref();
                if let Some(keep_alive) = port.and_then(|port| port.keep_alive.clone()) {
                    keep_alive.tick(|to, beacon| self.send(PortId(index), to.remote(), beacon));
                }
            }
        }
        self.now = self.now.max(then);
    }
}
