//! What a connection has measured.

use std::time::Duration;

use crate::Time;

/// Measurements of one connection. Bytes are UDP payload.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
#[doc(alias("RTT", "ping", "latency", "packet loss"))]
pub struct Stats {
    /// The smoothed time there and back. It includes the time that a datagram waits for either
    /// game's next update, but not the time that an acknowledgement is held.
    pub round_trip: Duration,
    /// How far a round trip usually is from the smoothed one.
    pub jitter: Duration,
    /// The part of recently sent packets that were lost, from 0 to 1.
    pub loss: f32,
    /// Bytes sent in the last second.
    pub sent_bytes_per_sec: u64,
    /// Bytes received in the last second.
    pub received_bytes_per_sec: u64,
    /// What the link is believed to carry in a second, IP and UDP headers included. It grows only
    /// while the game uses it.
    pub allowed_bytes_per_sec: u64,
    /// Bytes of messages that wait to be sent or, if reliable, to be acknowledged.
    pub queued_bytes: usize,
    /// Bytes sent so far.
    pub sent_bytes: u64,
    /// Bytes received so far.
    pub received_bytes: u64,
    /// Packets sent so far.
    pub sent_packets: u64,
    /// Packets received so far.
    pub received_packets: u64,
    /// Sent packets that were given up as lost.
    pub lost_packets: u64,
}

/// Measurements of one channel of one connection. Bytes are those of the messages alone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChannelStats {
    /// Messages that were queued.
    pub sent_messages: u64,
    /// Bytes that went out for the first time.
    pub sent_bytes: u64,
    /// The same, in the last second.
    pub sent_bytes_per_sec: u64,
    /// Bytes that went out again, after a loss or in case of one.
    pub resent_bytes: u64,
    /// Bytes that wait to be sent or, if reliable, to be acknowledged.
    pub queued_bytes: usize,
    /// Unreliable messages that grew too old while they waited for the link.
    pub expired_messages: u64,
    /// Messages that arrived.
    pub received_messages: u64,
    /// Bytes that arrived.
    pub received_bytes: u64,
    /// The same, in the last second.
    pub received_bytes_per_sec: u64,
    /// Unreliable messages that arrived and were dropped: overtaken on a sequenced channel, or
    /// behind too many that the game has not read.
    pub dropped_messages: u64,
}

/// A total, and how much of it came in the last second.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Meter {
    total: u64,
    second: u64,
    this_second: u64,
    last_second: u64,
}

const MICROS_PER_SEC: u64 = 1_000_000;

impl Meter {
    pub fn add(&mut self, now: Time, bytes: usize) {
        self.roll(now);
        self.total += bytes as u64;
        self.this_second += bytes as u64;
    }

    fn roll(&mut self, now: Time) {
        let second = now.as_micros() / MICROS_PER_SEC;
        if second != self.second {
            self.last_second = if second == self.second + 1 { self.this_second } else { 0 };
            self.this_second = 0;
            self.second = second;
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn per_sec(mut self, now: Time) -> u64 {
        self.roll(now);
        let still_covered = MICROS_PER_SEC - now.as_micros() % MICROS_PER_SEC;
        self.this_second + self.last_second * still_covered / MICROS_PER_SEC
    }
}
