//! Raising the rate: boldly while the link's capacity is unknown, and gently near a known limit.

use super::flow::Flow;
use super::{Controller, EMPTY_SECS, SLOW_FRAME_SECS, STANDING_SECS};
use crate::Time;
use crate::transport::ack::STAMP_MICROS;
use crate::transport::sent::SentPacket;

/// How far above the received rate to go when no limit has been met for [`CALM_SECS`].
const OPEN_GROWTH: f64 = 0.2;
/// The same, when nothing live could suffer from a brief queue.
const UNWATCHED_GROWTH: f64 = 0.6;
const CALM_SECS: f64 = 3.0;
/// Near a known limit, growth is the root of this over the rate: the slower of two flows gains.
const FAIR_GROWTH_RATE: f64 = 3_000.0;
/// Below this share of a known limit, the rate comes back faster.
const LIMIT_FAR: f64 = 0.75;
const RECOVERY_GROWTH: f64 = 0.12;
/// A limit that is exceeded by this much with no queue was a false alarm.
const LIMIT_PASSED: f64 = 1.15;
/// A rate that is this far above the last capacity has left that behind.
const LIMIT_LEFT: f64 = 1.25;

impl Controller {
    /// Whether the link may carry far more than the rate, which trains of packets would show.
    pub fn wants_trains(&self, now: Time) -> bool {
        self.is_open(now)
            && self.limit_neared_at.is_none_or(|at| now.secs_since(at) > CALM_SECS / 2.0)
    }

    /// Whether the link's capacity is unknown.
    pub(super) fn is_open(&self, now: Time) -> bool {
        // A slow peer tells of a queue late, so the last limit is not leapt over.
        let is_near_limit =
            self.blur() > SLOW_FRAME_SECS && self.rate < LIMIT_LEFT * self.last_capacity;
        !is_near_limit && self.limit_met_at.is_none_or(|at| now.secs_since(at) > CALM_SECS)
    }

    pub(super) fn grow(
        &mut self,
        now: Time,
        packet: &SentPacket,
        flow: Flow,
        queue_is_empty: bool,
    ) {
        let mut carried = self.capacity(flow).min(f64::from(packet.rate));
        // A slow peer's frames hide the start of a queue, and make some measures far too high.
        let is_near_limit = self.rate > 0.9 * self.last_capacity && !self.is_open(now);
        let may_queue = is_near_limit || self.delay.standing() > EMPTY_SECS + self.noise();
        if self.blur() > SLOW_FRAME_SECS && may_queue {
            carried = carried.min(flow.steady);
        }
        if queue_is_empty && carried > LIMIT_PASSED * self.limit {
            self.limit_met_at = None;
        }
        let watched = self.live_sent_at.is_some_and(|at| now.secs_since(at) < CALM_SECS);
        let fair = (FAIR_GROWTH_RATE / self.rate).sqrt().clamp(0.04, 0.09);
        let growth = match (queue_is_empty, self.is_open(now)) {
            (true, true) if watched && self.wants_trains(now) => OPEN_GROWTH,
            (true, true) if watched => OPEN_GROWTH / 2.0,
            (true, true) => UNWATCHED_GROWTH,
            (true, false) if self.rate < LIMIT_FAR * self.limit => RECOVERY_GROWTH,
            (true, false) => fair,
            (false, _) => fair / 2.0,
        };
        let is_in_use = self.used_rate(now, flow) >= 0.6 * self.rate;
        if self.queue_was_empty && !queue_is_empty && is_in_use {
            // The last step may have been one too many.
            self.rate = self.rate.min((carried * (1.0 + growth)).max(self.rate * 0.88));
        }
        self.queue_was_empty = queue_is_empty;
        self.raise(carried * (1.0 + growth));
        let is_settled = self.limit_met_at.is_none_or(|at| now.secs_since(at) > CALM_SECS / 2.0);
        if queue_is_empty && is_settled && !is_in_use {
            self.raise(self.spare_rate);
        }
        if self.rate >= self.spare_rate {
            self.spare_rate = 0.0;
        }
    }

    /// The link carried this packet, and those that left with it, in no more than its delay.
    pub(super) fn learn_from_train(&mut self, now: Time, packet: &SentPacket, one_way: f64) {
        let resolution = STAMP_MICROS as f64 * 1e-6;
        let delay = (one_way - self.delay.base()).max(0.0);
        let spread = (delay - self.delay.noise()).max(0.0);
        let proven = f64::from(packet.train_bytes) / (spread + self.peer_read_gap + resolution);
        let excess = delay - self.delay.standing() + self.delay.rise();
        if excess - self.noise() - self.rounding() > EMPTY_SECS + STANDING_SECS
            && proven < f64::from(packet.rate)
        {
            self.limit_neared_at = Some(now);
        }
        // Only a train that used the rate can vouch for a higher one.
        let vouched = 2.0 * f64::from(packet.rate).min(f64::from(packet.train_bytes) / 0.015);
        self.raise(proven.min(vouched));
    }
}
