//! When the peer's packets are acknowledged, and which acknowledgements carry timing.

use super::LocalTime;
use crate::Time;
use crate::transport::ack::Received;
use crate::transport::packet::HAS_ACK;

/// How long an acknowledgement that is not urgent waits for a packet to ride in, in seconds.
const DELAYED_ACK_SECS: f64 = 0.06;
/// Acknowledgements go out by themselves no more often than this.
const ACK_SPACING_SECS: f64 = 0.002;
/// The first acknowledgements all carry timing, and later ones this often.
const EAGER_TIMINGS: u8 = 8;
const TIMING_INTERVAL_SECS: f64 = 0.25;
/// An acknowledgement up to this size is repeated in every packet of a flush.
const SHORT_ACK_BYTES: usize = 6;

pub(super) struct AckSender {
    received: Received,
    due_at: Time,
    sent_at: Time,
    timing_sent_at: Time,
    timings_sent: u8,
}

impl AckSender {
    pub fn new(received: Received) -> Self {
        Self {
            received,
            due_at: Time::NEVER,
            sent_at: Time::ZERO,
            timing_sent_at: Time::ZERO,
            timings_sent: 0,
        }
    }

    pub fn prefetch(&self) {
        self.received.prefetch();
    }

    pub fn is_new(&self, number: u64) -> bool {
        self.received.is_new(number)
    }

    /// Records a packet. `own_next` is the number of the next that we send.
    pub fn on_packet(&mut self, number: u64, is_wide: bool, own_next: u64, now: Time) {
        self.received.insert(number, is_wide, now, own_next);
    }

    /// A frame has arrived that the peer wants acknowledged.
    pub fn schedule(&mut self, can_wait: bool, now: Time) {
        let due_at = match can_wait {
            true => now.after_secs(DELAYED_ACK_SECS),
            false => self.sent_at.after_secs(ACK_SPACING_SECS),
        };
        self.due_at = self.due_at.min(due_at);
    }

    pub fn due_at(&self) -> Time {
        self.due_at
    }

    /// The peer has our packet `number`, whose acknowledgement reached up to `end`.
    pub fn on_confirmed(&mut self, number: u64, end: u64) {
        self.received.confirm(number, end);
    }

    /// Adds an acknowledgement to a packet that has only its header. Returns how far that reaches,
    /// or zero if it wrote none.
    pub fn write(&mut self, is_first_of_flush: bool, time: LocalTime, packet: &mut Vec<u8>) -> u64 {
        self.due_at = Time::NEVER;
        if !self.received.has_news() {
            return 0;
        }
        let wants_timing = self.timings_sent < EAGER_TIMINGS
            || time.now.secs_since(self.timing_sent_at) >= TIMING_INTERVAL_SECS;
        let timing = wants_timing.then(|| self.received.timing(time.now, time.read_gap_secs));
        let timing = timing.flatten();
        if timing.is_some() {
            self.timing_sent_at = time.now;
            self.timings_sent = self.timings_sent.saturating_add(1);
        }
        let start = packet.len();
        self.received.write(timing, packet);
        if !is_first_of_flush && packet.len() - start > SHORT_ACK_BYTES {
            packet.truncate(start);
            return 0;
        }
        packet[0] |= HAS_ACK;
        self.sent_at = time.now;
        self.received.end()
    }
}
