//! Following a client to a new route, once it has shown that it receives there.

use crate::Time;
use crate::transport::{Route, Secret, authenticate};

/// The largest packet that carries a challenge.
const CHALLENGE_BYTES: usize = 29;
const CHALLENGE_INTERVAL_SECS: f64 = 0.05;

pub(super) type Challenge = [u8; 8];

/// A route from which genuine packets have come, but whose address may be forged.
struct Candidate {
    route: Route,
    challenge: Challenge,
    /// Bytes received from it and not yet answered. No more than this is ever sent to it.
    credit: usize,
    next_challenge: Time,
    is_due: bool,
}

/// The server's side of a change of route.
pub(super) struct Migration {
    /// Challenges are made from it. The client must not know it, so it is no key of the session.
    secret: Secret,
    challenges: u64,
    /// Boxed, since there is seldom one, and every packet loads this struct.
    candidate: Option<Box<Candidate>>,
}

impl Migration {
    pub fn new(secret: Secret) -> Self {
        Self { secret, challenges: 0, candidate: None }
    }

    /// Notes a packet of `bytes` from another route than the connection's.
    pub fn on_packet(&mut self, route: Route, bytes: usize, now: Time) {
        let candidate = match &mut self.candidate {
            Some(candidate) if candidate.route == route => candidate,
            other => {
                self.challenges += 1;
                let count = self.challenges.to_le_bytes();
                let challenge = authenticate(&self.secret[..], "challenge", &[&count]);
                let next_challenge = Time::ZERO;
                other.insert(Box::new(Candidate {
                    route,
                    challenge,
                    credit: 0,
                    next_challenge,
                    is_due: false,
                }))
            }
        };
        candidate.credit += bytes;
        if candidate.credit >= CHALLENGE_BYTES && now >= candidate.next_challenge {
            candidate.credit = 0;
            candidate.next_challenge = now.after_secs(CHALLENGE_INTERVAL_SECS);
            candidate.is_due = true;
        }
    }

    pub fn take_challenge(&mut self) -> Option<(Route, Challenge)> {
        let candidate = self.candidate.as_mut()?;
        std::mem::take(&mut candidate.is_due).then_some((candidate.route, candidate.challenge))
    }

    /// Whether this proves the route.
    pub fn on_response(&mut self, route: Route, response: Challenge) -> bool {
        self.candidate.take_if(|it| it.route == route && it.challenge == response).is_some()
    }
}
