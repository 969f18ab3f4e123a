//! Following a client to a new address, once it has shown that it receives there.

use super::Route;
use crate::Time;

/// The largest packet that carries a challenge.
const CHALLENGE_BYTES: usize = 29;
const CHALLENGE_INTERVAL_SECS: f64 = 0.05;

/// An address from which genuine packets have come, but which may be forged.
#[derive(Debug)]
pub(super) struct Candidate {
    pub route: Route,
    pub challenge: [u8; 8],
    /// Bytes received from it and not yet answered. No more than this is ever sent to it.
    credit: usize,
    next_challenge: Time,
}

impl Candidate {
    pub fn new(route: Route, challenge: [u8; 8]) -> Self {
        Self { route, challenge, credit: 0, next_challenge: Time::ZERO }
    }

    /// Notes a packet from this address, and says whether to answer it with the challenge.
    pub fn earns_challenge(&mut self, now: Time, bytes: usize) -> bool {
        self.credit += bytes;
        let due = self.credit >= CHALLENGE_BYTES && now >= self.next_challenge;
        if due {
            self.credit = 0;
            self.next_challenge = now.after_secs(CHALLENGE_INTERVAL_SECS);
        }
        due
    }
}
