//! Saying hello until a server answers.
//!
//! A name may have several addresses, some of them dead. Each round of hellos takes in one more.

use std::net::SocketAddr;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;

use crate::exclusive::Exclusive;
use crate::transport::handshake::{Answer, Cookie, Initiator, SessionKeys, WIRE_VERSION};
use crate::transport::{Io, PublicKey, Route};
use crate::{Reason, Time};

/// The wait after a hello grows from the first to the second of these. After so many rounds the
/// server is more likely gone than unlucky, and the wait doubles up to the last.
const FIRST_RETRY_SECS: f64 = 0.1;
const EAGER_RETRY_SECS: f64 = 0.25;
const EAGER_ROUNDS: usize = 22;
const LAST_RETRY_SECS: f64 = 1.0;
const LOOKUP_POLL: Duration = Duration::from_millis(2);

pub(crate) enum Destination {
    Address(SocketAddr),
    /// Another thread looks up a name, and sends its addresses or what went wrong.
    #[cfg_attr(not(feature = "net"), expect(dead_code))]
    Lookup(Exclusive<Receiver<Result<Vec<SocketAddr>, String>>>),
}

/// A finished handshake.
pub(super) struct Found {
    pub route: Route,
    pub keys: SessionKeys,
    pub server_key: PublicKey,
    pub slot: u16,
    /// Unknown if the reply could be to any of several hellos.
    pub round_trip: Option<Duration>,
}

struct Target {
    address: SocketAddr,
    cookie: Cookie,
    /// How many hellos had that cookie, and when the last left.
    hellos: u32,
    hello_at: Time,
}

pub(super) struct Search {
    destination: Destination,
    initiator: Initiator,
    targets: Vec<Target>,
    rounds: usize,
    next_round: Time,
}

impl Search {
    pub fn new(destination: Destination, io: &mut Io) -> Self {
        let initiator = Initiator::new(io.random().into());
        Self { destination, initiator, targets: Vec::new(), rounds: 0, next_round: Time::ZERO }
    }

    /// Makes the replies to earlier hellos void.
    pub fn start_over(&mut self, io: &mut Io) {
        self.initiator = Initiator::new(io.random().into());
        self.targets.iter_mut().for_each(|target| target.cookie = Cookie::default());
    }

    /// Why it failed, if time is up now.
    pub fn failure(&self) -> Reason {
        if self.targets.is_empty() {
            return Reason::UnknownHost("the name server did not answer in time".into());
        }
        Reason::NoAnswer
    }

    /// Sends the hellos that are due, and returns when to call again.
    pub fn transmit(&mut self, now: Time, io: &mut Io) -> Result<Time, Reason> {
        if self.targets.is_empty() {
            let addresses = match &self.destination {
                Destination::Address(address) => vec![*address],
                Destination::Lookup(lookup) => match lookup.lock().try_recv() {
                    Ok(found) => found.map_err(Reason::UnknownHost)?,
                    Err(TryRecvError::Empty) => return Ok(now + LOOKUP_POLL),
                    Err(TryRecvError::Disconnected) => return Err(self.failure()),
                },
            };
            let target =
                |address| Target { address, cookie: Cookie::default(), hellos: 0, hello_at: now };
            self.targets = addresses.into_iter().map(target).collect();
        }
        if now >= self.next_round {
            self.rounds += 1;
            for target in self.targets.iter_mut().take(self.rounds) {
                (target.hellos, target.hello_at) = (target.hellos + 1, now);
                io.send(Route::new(target.address), &self.initiator.hello(&target.cookie));
            }
            // Clients that lost a server together must not come back in step.
            let spread = 0.75 + f64::from(io.random::<1>()[0]) / 512.0;
            let eager = (FIRST_RETRY_SECS * self.rounds as f64).min(EAGER_RETRY_SECS);
            let doublings = self.rounds.saturating_sub(EAGER_ROUNDS) as f64;
            let wait = (eager * doublings.exp2()).min(LAST_RETRY_SECS);
            self.next_round = now.after_secs(wait * spread);
        }
        Ok(self.next_round)
    }

    /// A server with several addresses answers from another one where it cannot choose, as under Wine.
    fn target_of(&self, from: SocketAddr) -> Option<usize> {
        let greeted = &self.targets[..self.rounds.min(self.targets.len())];
        let is_alike = |it: &Target| {
            it.address.port() == from.port() && it.address.is_ipv4() == from.is_ipv4()
        };
        let exact = self.targets.iter().position(|it| it.address == from);
        exact.or_else(|| greeted.iter().rposition(is_alike))
    }

    pub fn receive(
        &mut self,
        from: Route,
        datagram: &[u8],
        now: Time,
    ) -> Result<Option<Found>, Reason> {
        let Some(target) = self.target_of(from.remote()) else { return Ok(None) };
        let target = &mut self.targets[target];
        match self.initiator.read(datagram) {
            Some(Answer::Reply { keys, server_key, slot }) => {
                return Ok(Some(Found {
                    route: if from.is_in_process() { from } else { Route::new(target.address) },
                    keys,
                    server_key,
                    slot,
                    round_trip: (target.hellos == 1).then(|| now - target.hello_at),
                }));
            }
            Some(Answer::Cookie(cookie)) => {
                if target.cookie == Cookie::default() {
                    (self.next_round, target.hellos) = (now, 0);
                }
                target.cookie = cookie;
            }
            Some(Answer::OtherVersion(version)) if version != WIRE_VERSION => {
                return Err(Reason::Incompatible(format!(
                    "the server speaks version {version} of tickwire's wire format, and this \
                     client version {WIRE_VERSION}"
                )));
            }
            _ => {}
        }
        Ok(None)
    }
}
