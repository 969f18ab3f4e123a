//! What goes wrong with links and machines. None of it lasts long enough to excuse a timeout.

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickwire::Time;
use tickwire::sim::{Link, Machine, Network, Socket};

use super::{ms, secs};

/// Where a machine is, and what ails it.
pub struct Spot {
    address: SocketAddr,
    link: Link,
    dead_until: Option<Time>,
    stalled_until: Time,
    /// Outages in a row would add up to a timeout.
    spared_until: Time,
}

pub struct Weather {
    pub network: Network,
    pub rng: ChaCha8Rng,
    /// How often each thing has happened, to show that a run was not idle.
    pub tally: BTreeMap<&'static str, u64>,
    /// The network remembers each address for good, so they are used again.
    free: VecDeque<IpAddr>,
    port: u16,
    drift: f64,
}

impl Weather {
    pub fn new(seed: u64) -> Self {
        let free = (1..=32).map(|host| IpAddr::from([10, 1, 0, host])).collect();
        let (network, rng) = (Network::new(seed), ChaCha8Rng::seed_from_u64(!seed));
        Self { network, rng, tally: BTreeMap::new(), free, port: 0, drift: 0.0005 }
    }

    /// Its clocks do not drift, so that they all read `start` at first.
    pub fn starting_at(seed: u64, start: Duration) -> Self {
        let weather = Self { drift: 0.0, ..Self::new(seed) };
        weather.network.advance(start);
        weather
    }

    pub fn now(&self) -> Time {
        self.network.now()
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.rng.random_range(0..end)
    }

    pub fn one_in(&mut self, cases: usize) -> bool {
        self.below(cases) == 0
    }

    pub fn up_to(&mut self, longest: Duration) -> Duration {
        longest.mul_f64(self.rng.random())
    }

    fn bad_link(&mut self) -> Link {
        let link = Link::new().delay(self.up_to(ms(120))).jitter(self.up_to(ms(30)));
        let link = link.loss(self.rng.random_range(0.0..0.25)).bursts(0.003, self.up_to(ms(400)));
        let link = link.duplicates(0.05).reorder(0.05, self.up_to(ms(300))).corruption(0.005);
        if self.one_in(4) { link.rate(self.rng.random_range(100_000..1_000_000)) } else { link }
    }

    fn address_at(&mut self, ip: Option<IpAddr>) -> SocketAddr {
        self.port = self.port % 60_000 + 1;
        (ip.or_else(|| self.free.pop_front()).unwrap(), self.port).into()
    }

    /// A machine with a clock that drifts.
    pub fn machine(&mut self, link: Option<Link>) -> (Spot, Socket, Machine) {
        let (address, link) = (self.address_at(None), link.unwrap_or_else(|| self.bad_link()));
        self.network.set_link(address, link);
        let (stalled_until, spared_until) = (Time::ZERO, Time::ZERO);
        let spot = Spot { address, link, dead_until: None, stalled_until, spared_until };
        let speed = 1.0 + self.drift * self.rng.random_range(-1.0..1.0);
        let machine = self.network.machine().clock_speed(speed);
        (spot, self.network.bind(address).unwrap(), machine)
    }

    /// Call it before the machine is dropped, which then cannot say goodbye.
    pub fn unplug(&mut self, spot: &Spot) {
        self.network.set_link(spot.address, Link::dead());
        self.free.push_back(spot.address.ip());
    }

    /// Whether the machine runs a frame now.
    pub fn runs(&self, spot: &mut Spot) -> bool {
        if spot.dead_until.take_if(|until| *until <= self.now()).is_some() {
            self.network.set_link(spot.address, spot.link);
        }
        spot.stalled_until <= self.now()
    }

    pub fn set_link(&self, spot: &mut Spot, link: Link) {
        (spot.link, spot.dead_until) = (link, None);
        self.network.set_link(spot.address, link);
    }

    pub fn heal(&self, spot: &mut Spot) {
        spot.stalled_until = Time::ZERO;
        self.set_link(spot, Link::new().delay(ms(15)));
    }

    pub fn stall(&mut self, spot: &mut Spot, span: Duration) {
        spot.stalled_until = self.now() + span;
        spot.spared_until = spot.stalled_until + secs(2);
    }

    pub fn strike_server(&mut self, spot: &mut Spot) {
        if spot.spared_until <= self.now() {
            let span = self.up_to(secs(3));
            self.stall(spot, span);
            self.count("stalls of the server");
        }
    }

    pub fn strike_client(&mut self, spot: &mut Spot, is_connected: bool) {
        if self.now() < spot.spared_until {
            return;
        }
        let (link, span) = (self.bad_link(), self.up_to(secs(3)));
        match self.below(5) {
            0 => {
                let ways =
                    [(Link::dead(), link), (link, Link::dead()), (Link::dead(), Link::dead())];
                let (up, down) = ways[self.below(3)];
                self.network.set_links(spot.address, up, down);
                spot.dead_until = Some(self.now() + span);
                spot.spared_until = self.now() + span + secs(2);
                self.count("outages");
            }
            1 => {
                // Only a connection is kept alive beyond the timeout.
                let span = if is_connected && self.one_in(8) { secs(12) } else { span };
                self.stall(spot, span);
                self.count("stalls of clients");
            }
            2 if is_connected => {
                let (old, keeps_ip) = (spot.address, self.one_in(2));
                spot.address = self.address_at(keeps_ip.then_some(old.ip()));
                self.free.extend((!keeps_ip).then_some(old.ip()));
                assert!(self.network.move_socket(old, spot.address));
                self.set_link(spot, link);
                spot.spared_until = self.now() + secs(1);
                self.count("changes of address");
            }
            _ => self.set_link(spot, link),
        }
    }
}
