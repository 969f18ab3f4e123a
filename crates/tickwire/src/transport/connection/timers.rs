//! What happens when the peer says nothing: pings, probes, giving packets up, and the timeout.

use std::time::Duration;

use super::Connection;
use crate::Time;
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::transport::{Io, Mailroom, Reason, Route};

/// An idle connection is pinged this often, or ten times in a timeout if that is more often.
const PING_INTERVAL: Duration = Duration::from_millis(500);
/// With no acknowledgement at all, a packet is given up after this many seconds beyond the usual.
const GIVE_UP_SECS: f64 = 1.0;
/// Acknowledgements have stopped when they are this much later than usual, in seconds, and later
/// still on a link that loses many of them.
const SILENCE_SECS: f64 = 0.15;
const SILENCE_SECS_PER_LOSS: f64 = 1.5;
/// The first few probes wait at most this many seconds beyond the path's own time.
const PROBE_SLACK_SECS: f64 = 0.08;
const EAGER_PROBES: u8 = 4;

impl Connection {
    pub(super) fn run_timers(&mut self, now: Time, io: &Io, mailroom: &mut Mailroom) {
        if now >= self.timeout_at() {
            self.abort(Reason::TimedOut);
        }
        if self.reason.is_none() && self.black_hole.has_found_one(now) {
            self.abort(Reason::Incompatible(format!(
                "the network drops large datagrams, and must carry {MAX_DATAGRAM_BYTES} bytes: a \
                 VPN or a router has too low an MTU"
            )));
        }
        if now >= self.ping_at() {
            self.owed.ping = true;
        }
        // After our own stall, the missing acknowledgements may be waiting in the socket.
        if now >= self.probe_at() && !io.is_stale() {
            self.clocks.probes = self.clocks.probes.saturating_add(1);
            self.outbox.probe();
            self.owed.ping = true;
        }
        if self.is_silent(now) && !io.is_stale() {
            let patience = ((GIVE_UP_SECS + 2.0 * self.ack_latency.upper()) * 1e6) as u64;
            let sent_before = Time::from_micros(now.as_micros().saturating_sub(patience));
            let reordering = self.controller.reordering();
            let (ledger, mut books) = self.books(now, mailroom);
            // The peer may only be stalled, so this says nothing about the link's loss.
            books.counts_packets = false;
            ledger.find_losses(reordering, sent_before, &mut books);
        }
    }

    /// A peer in this process cannot crash alone or lose its link, and says so when it is dropped.
    pub(super) fn timeout_at(&self) -> Time {
        if self.route().is_some_and(Route::is_in_process) {
            return Time::NEVER;
        }
        self.clocks.heard_at + self.settings.timeout
    }

    pub(super) fn ping_at(&self) -> Time {
        let interval = PING_INTERVAL.min(self.settings.timeout / 10);
        // A peer that has missed its turn is asked more often, so that heavy loss is no timeout.
        let is_overdue = self.clocks.asked_at > self.clocks.heard_at + 4 * interval;
        self.clocks.asked_at + if is_overdue { interval / 4 } else { interval }
    }

    pub(super) fn probe_at(&self) -> Time {
        if !self.ledger.has_cargo_at_sea() {
            return Time::NEVER;
        }
        // Lost acknowledgements inflate the latency, just when a probe is needed most.
        let path = Some(self.controller.lowest_round_trip()).filter(|&secs| secs > 0.0);
        let by_path = 1.5 * path.unwrap_or(self.round_trip.mean) + PROBE_SLACK_SECS;
        let backoff = 1.0 + f64::from(self.clocks.probes.saturating_sub(EAGER_PROBES)) / 2.0;
        self.clocks.asked_at.after_secs((self.ack_latency.upper() + 0.02).min(by_path) * backoff)
    }

    pub(super) fn is_silent(&self, now: Time) -> bool {
        let patience = SILENCE_SECS + SILENCE_SECS_PER_LOSS * self.controller.loss();
        let waited = self.ledger.unanswered_since().map_or(0.0, |since| now.secs_since(since));
        waited > self.ack_latency.upper() + patience
    }
}
