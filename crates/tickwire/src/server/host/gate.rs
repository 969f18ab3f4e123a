//! Which hellos get a key exchange, and when.
//!
//! A few are taken on trust. Beyond that a client must repeat a cookie, which shows that it
//! receives at its address and costs the server no memory. Each source then has a small share of
//! the queue, so one that floods delays only itself.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr};

use super::policy::source_of;
use crate::Time;
use crate::limits::{
    HANDSHAKES_PER_SEC, MAX_JOINING_PER_SOURCE, MAX_UNPROVEN, MAX_WAITING_HELLOS,
    STATUS_REPLIES_PER_SEC, TRUSTED_HELLOS_PER_SEC,
};
use crate::transport::handshake::{Cookie, Hello};
use crate::transport::{Route, Secret, authenticate, same_secret};

/// A cookie is good in the period of its making and in the next.
const COOKIE_PERIOD_MICROS: u64 = 15_000_000;
/// A rate may be used this many seconds ahead.
const BURST_SECS: f64 = 0.5;

/// Lets something happen at a limited rate.
#[derive(Default)]
struct Throttle {
    paid_until: Time,
}

impl Throttle {
    fn allows(&mut self, now: Time, per_sec: u32) -> bool {
        let allowed = self.paid_until.secs_since(now) < BURST_SECS;
        if allowed {
            self.paid_until = self.paid_until.max(now).after_secs(1.0 / f64::from(per_sec));
        }
        allowed
    }
}

/// One attempt to connect. A client repeats it until it has the reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Knock {
    from: SocketAddr,
    ephemeral: [u8; 32],
}

impl Knock {
    pub fn new(from: Route, hello: &Hello) -> Self {
        Self { from: from.remote(), ephemeral: hello.ephemeral }
    }
}

struct Visit {
    /// None while it waits for its key exchange.
    slot: Option<u16>,
    is_on_trust: bool,
}

pub(super) enum Verdict {
    /// It is queued, or there is no room and the client will try again.
    Wait,
    /// It has been answered before.
    Repeat {
        slot: u16,
    },
    NeedsCookie(Cookie),
}

pub(super) struct Gate {
    cookie_key: Secret,
    waiting: VecDeque<(Route, Hello)>,
    visits: HashMap<Knock, Visit>,
    joining: HashMap<IpAddr, usize>,
    on_trust: usize,
    trusted_hellos: Throttle,
    handshakes: Throttle,
    status_replies: Throttle,
}

impl Gate {
    pub fn new(cookie_key: Secret) -> Self {
        let (waiting, visits, joining) = Default::default();
        let (trusted_hellos, handshakes, status_replies) = Default::default();
        let on_trust = 0;
        Self {
            cookie_key,
            waiting,
            visits,
            joining,
            on_trust,
            trusted_hellos,
            handshakes,
            status_replies,
        }
    }

    fn cookie(&self, knock: &Knock, period: u64) -> Cookie {
        let ip = match knock.from.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        let port = knock.from.port().to_le_bytes();
        let parts: [&[u8]; 4] = [&period.to_le_bytes(), &ip.octets(), &port, &knock.ephemeral];
        authenticate(&self.cookie_key[..], "cookie", &parts)
    }

    pub fn on_hello(&mut self, from: Route, hello: Hello, now: Time) -> Verdict {
        let knock = Knock::new(from, &hello);
        if let Some(visit) = self.visits.get(&knock) {
            return visit.slot.map_or(Verdict::Wait, |slot| Verdict::Repeat { slot });
        }
        let period = now.as_micros() / COOKIE_PERIOD_MICROS;
        let is_proven = hello.cookie != Cookie::default()
            && [period, period.wrapping_sub(1)]
                .iter()
                .any(|&period| same_secret(&hello.cookie, &self.cookie(&knock, period)));
        let is_calm = self.on_trust < MAX_UNPROVEN;
        if !(is_proven || (is_calm && self.trusted_hellos.allows(now, TRUSTED_HELLOS_PER_SEC))) {
            return Verdict::NeedsCookie(self.cookie(&knock, period));
        }
        if self.waiting.len() < MAX_WAITING_HELLOS {
            let joining = self.joining.entry(source_of(knock.from.ip())).or_default();
            if *joining < MAX_JOINING_PER_SOURCE {
                *joining += 1;
                self.on_trust += usize::from(!is_proven);
                self.visits.insert(knock, Visit { slot: None, is_on_trust: !is_proven });
                self.waiting.push_back((from, hello));
            }
        }
        Verdict::Wait
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// The hello whose turn it is, if the rate allows another key exchange.
    pub fn next_hello(&mut self, now: Time) -> Option<(Route, Hello)> {
        self.waiting.pop_front_if(|_| self.handshakes.allows(now, HANDSHAKES_PER_SEC))
    }

    pub fn on_answered(&mut self, knock: &Knock, slot: u16) {
        if let Some(visit) = self.visits.get_mut(knock) {
            visit.slot = Some(slot);
        }
    }

    pub fn on_proven(&mut self, knock: &Knock) {
        if let Some(visit) = self.visits.get_mut(knock) {
            self.on_trust -= usize::from(std::mem::take(&mut visit.is_on_trust));
        }
    }

    /// The visitor has joined or is gone, so its source may send another.
    pub fn return_share(&mut self, knock: &Knock) {
        if let Entry::Occupied(mut joining) = self.joining.entry(source_of(knock.from.ip())) {
            *joining.get_mut() -= 1;
            if *joining.get() == 0 {
                joining.remove();
            }
        }
    }

    pub fn forget(&mut self, knock: &Knock) {
        self.on_proven(knock);
        self.visits.remove(knock);
    }

    pub fn allows_status_reply(&mut self, now: Time) -> bool {
        self.status_replies.allows(now, STATUS_REPLIES_PER_SEC)
    }
}
