//! How many bytes may leave back to back.
//!
//! A game sends once a frame, and a router with a short queue drops the end of that burst at any
//! average rate. So loss that takes only the end of a burst limits the burst, and not the rate.

use std::collections::VecDeque;

use crate::Time;
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::transport::sent::SentPacket;

/// Shorter bursts are never held back.
const MIN_BYTES: u32 = 2 * MAX_DATAGRAM_BYTES as u32;
/// A run of losses is not put down to chance if it is less likely than this.
const SIGNIFICANCE: f64 = 1e-3;
/// The limit grows back with the cube of the time, and has doubled after this many seconds.
const DOUBLING_SECS: f64 = 2.5;
const KEPT_BURSTS: usize = 32;

#[derive(Debug, Default)]
pub(super) struct BurstLimit {
    /// When each recent long burst left, and how far into it the last packet lay that arrived.
    arrived: VecDeque<(Time, u32)>,
    /// The latest burst that lost its end, and how many packets that was.
    lost_run: (Time, i32),
    /// The bytes that got through when a burst last overflowed, and when that was learned.
    overflow: Option<(u32, Time)>,
    /// The most bytes of one burst that have got through since then.
    longest_arrived: u32,
}

impl BurstLimit {
    pub fn bytes(&self, now: Time) -> f64 {
        self.overflow.map_or(f64::INFINITY, |(bytes, at)| {
            f64::from(bytes) * (1.0 + (now.secs_since(at) / DOUBLING_SECS).powi(3))
        })
    }

    pub fn on_arrived(&mut self, packet: &SentPacket) {
        if packet.train_bytes < MIN_BYTES {
            return;
        }
        self.longest_arrived = self.longest_arrived.max(packet.train_bytes);
        if let Some((_, bytes)) = self.arrived.iter_mut().rfind(|(at, _)| *at == packet.at) {
            *bytes = packet.train_bytes.max(*bytes);
            return;
        }
        if self.arrived.len() == KEPT_BURSTS {
            self.arrived.pop_front();
        }
        self.arrived.push_back((packet.at, packet.train_bytes));
    }

    /// Returns whether the length of its burst explains the loss, on a link that loses
    /// `usual_loss` of all packets anyway.
    pub fn on_lost(&mut self, now: Time, packet: &SentPacket, usual_loss: f64) -> bool {
        let burst = self.arrived.iter().rfind(|(at, _)| *at == packet.at);
        let Some(&(_, arrived)) = burst.filter(|(_, arrived)| *arrived < packet.train_bytes) else {
            return false;
        };
        let run = if self.lost_run.0 == packet.at { self.lost_run.1 + 1 } else { 1 };
        self.lost_run = (packet.at, run);
        let is_known = self.overflow.is_some() && packet.train_bytes > self.longest_arrived;
        let overflowed = is_known || (2.0 * usual_loss).max(0.05).powi(run) < SIGNIFICANCE;
        if overflowed {
            (self.overflow, self.longest_arrived) = (Some((arrived, now)), arrived);
        }
        overflowed
    }
}
