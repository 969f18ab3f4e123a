//! The rate that a link takes without building a queue.
//!
//! The rate grows to a little above what the peer is seen to receive, so it can never run far
//! ahead of the link. When a queue stands, the rate drops for just long enough to empty it. Loss
//! that does not depend on the rate is ignored. A window bounds the harm that a wrong rate can do
//! before the news of it arrives.

mod delay;
mod flow;
mod loss;
mod pacer;

use self::delay::QueueDelay;
use self::flow::{Flow, FlowMeter};
use self::loss::{LossJudge, LossRate, Verdict};
pub(super) use self::pacer::Pacer;
use super::ack::STAMP_MICROS;
use super::ledger::{Outcome, SentPacket};
use super::round_trip::Rhythm;
use crate::Time;

/// Rates are in bytes a second on the link, IP and UDP headers included.
const INITIAL_RATE: f64 = 125_000.0;
const MIN_RATE: f64 = 4_000.0;
const MAX_RATE: f64 = 125_000_000.0;
/// The rate toward a peer that has stopped acknowledging.
pub(super) const TRICKLE_RATE: f64 = 2_000.0;

/// The window is this many times what the link has carried in a round trip and a wait for the
/// acknowledgement, and then some bytes.
const WINDOW_GAIN: f64 = 1.5;
const ACK_WAIT_SECS: f64 = 0.08;
const SPARE_WINDOW_BYTES: std::ops::RangeInclusive<f64> = 2_500.0..=14_000.0;

/// A queue below this is no queue, in seconds.
const EMPTY_SECS: f64 = 0.006;
/// A queue is drained once it is this far above what measuring can blur.
const STANDING_SECS: f64 = 0.004;
/// How many times the mean fall in delay is put down to jitter.
const JITTER_FACTOR: f64 = 5.0;
/// Delay that comes back although the rate has not is tolerated, by this step up to this limit.
const TOLERANCE_STEP_SECS: f64 = 0.01;
const MAX_TOLERANCE_SECS: f64 = 0.04;

/// How far above the received rate to go when no limit has been met for [`CALM_SECS`].
const OPEN_GROWTH: f64 = 0.2;
/// The same, when nothing live could suffer from a brief queue.
const UNWATCHED_GROWTH: f64 = 0.6;
const CALM_SECS: f64 = 3.0;
/// Near a known limit, growth is the root of this over the rate: the slower of two flows gains.
const FAIR_GROWTH_RATE: f64 = 3_000.0;
/// A drain aims to take this long.
const DRAIN_SECS: f64 = 0.12;
const MAX_DRAIN_SECS: f64 = 2.0;
/// The rate after a drain, as a share of what the link carried.
const RESUME_SHARE: f64 = 0.93;
/// After this many drains in a row that left the queue standing, it is not ours.
const FUTILE_DRAINS: u8 = 2;

#[derive(Debug, Clone, Copy)]
struct Drain {
    rate: f64,
    since: Time,
    until: Time,
    /// Samples of packets sent after the drain that are needed to judge it.
    samples_needed: usize,
    /// The longest queue that it has to empty, in seconds.
    queue: f64,
    futile: u8,
    rate_before: f64,
}

#[derive(Debug)]
pub(super) struct Controller {
    rate: f64,
    /// A rate that was not in use when it was cut, and so was not at fault.
    spare_rate: f64,
    /// The most that the link has carried since it last had a queue.
    carried_rate: f64,
    /// What it carried then.
    last_capacity: f64,
    /// How far the sent bytes have got, and how far the acknowledged ones.
    sent_bytes: u64,
    acked_bytes: u64,
    drain: Option<Drain>,
    limit_met_at: Option<Time>,
    /// When a train last took so long that a longer one would prove nothing more.
    limit_neared_at: Option<Time>,
    queue_was_empty: bool,
    tolerance: f64,
    delay: QueueDelay,
    flow: FlowMeter,
    loss: LossRate,
    judge: LossJudge,
    peer_read_gap: f64,
    send_gap: Rhythm,
    sent_at: Time,
    live_sent_at: Option<Time>,
}

impl Controller {
    /// `sent_bytes` is what the connection has sent before, on another path.
    pub fn new(now: Time, sent_bytes: u64) -> Self {
        Self {
            rate: INITIAL_RATE,
            spare_rate: 0.0,
            carried_rate: 0.0,
            last_capacity: 0.0,
            sent_bytes,
            acked_bytes: sent_bytes,
            drain: None,
            limit_met_at: None,
            limit_neared_at: None,
            queue_was_empty: true,
            tolerance: 0.0,
            delay: QueueDelay::default(),
            flow: FlowMeter::default(),
            loss: LossRate::default(),
            judge: LossJudge::default(),
            peer_read_gap: 0.05,
            send_gap: Rhythm::default(),
            sent_at: now,
            live_sent_at: None,
        }
    }

    pub fn rate(&self, now: Time) -> f64 {
        self.drain.filter(|drain| now < drain.until).map_or(self.rate, |drain| drain.rate)
    }

    /// Whether more is under way than the link has shown that it can hold.
    pub fn is_window_full(&self) -> bool {
        let under_way = self.sent_bytes.saturating_sub(self.acked_bytes) as f64;
        let (least, most) = SPARE_WINDOW_BYTES.into_inner();
        if under_way < least {
            return false;
        }
        let loop_secs = self.delay.lowest_round_trip() + ACK_WAIT_SECS;
        under_way
            > WINDOW_GAIN * self.carried_rate * loop_secs + (self.rate / 8.0).clamp(least, most)
    }

    /// Whether the link may carry far more than the rate, which trains of packets would show.
    pub fn wants_trains(&self, now: Time) -> bool {
        self.is_open(now)
            && self.limit_neared_at.is_none_or(|at| now.secs_since(at) > CALM_SECS / 2.0)
    }

    /// Whether the link's capacity is unknown.
    fn is_open(&self, now: Time) -> bool {
        self.limit_met_at.is_none_or(|at| now.secs_since(at) > CALM_SECS)
    }

    pub fn loss(&self) -> f64 {
        self.loss.get()
    }

    pub fn extra_copies(&self) -> u8 {
        self.loss.extra_copies()
    }

    /// How much later one packet may leave than another and still overtake it, in seconds.
    pub fn reordering(&self) -> f64 {
        2.0 * JITTER_FACTOR * self.delay.jitter()
    }

    pub fn set_peer_read_gap(&mut self, secs: f64) {
        self.peer_read_gap = secs;
    }

    /// Notes a flush that sent something, and brought the connection's total to `sent_bytes`.
    pub fn on_flush(&mut self, now: Time, sent_bytes: u64, had_live: bool) {
        let gap = now.secs_since(self.sent_at);
        self.send_gap.note(gap, gap);
        (self.sent_at, self.sent_bytes) = (now, sent_bytes);
        if had_live {
            self.live_sent_at = Some(now);
        }
    }

    pub fn on_outcome(&mut self, packet: &SentPacket, outcome: Outcome) {
        let lost = outcome == Outcome::Lost;
        if !lost {
            self.flow.on_arrived(packet);
            self.acked_bytes = self.acked_bytes.max(packet.total_bytes);
        }
        if outcome != Outcome::ArrivedLate {
            self.loss.add(lost);
            self.judge.add(packet.at, packet.bytes, lost);
        }
    }

    /// Takes an acknowledgement whose newest packet the peer read at `stamp`.
    pub fn on_ack(&mut self, now: Time, packet: &SentPacket, stamp: u8) {
        let blur = self.blur();
        let one_way = self.delay.add(now, packet, stamp, blur, self.rate.max(packet.rate.into()));
        let flow = self.flow.measure(packet, one_way);
        self.heed_loss(now);

        let queue = self.delay.standing();
        let empty = EMPTY_SECS + JITTER_FACTOR * self.delay.jitter() + self.tolerance;
        let is_standing = queue > empty + blur + STANDING_SECS;
        if let Some(flow) = flow {
            let floor = if is_standing && self.drain.is_none() { 0.0 } else { self.carried_rate };
            self.carried_rate = flow.carried.max(floor);
        }
        if self.follow_drain(now, packet, queue, flow) {
            return;
        }
        let ended_drain = self.drain.take();
        if is_standing {
            match flow {
                Some(flow) => self.start_drain(now, packet, queue, flow, ended_drain),
                None => self.queue_was_empty = false,
            }
        } else if !self.judge.is_experimenting() {
            if let Some(flow) = flow {
                self.grow(now, packet, flow, queue <= empty);
            }
            if queue <= empty && self.is_open(now) {
                self.learn_from_train(now, packet, one_way);
            }
        }
    }

    /// The newest packet has waited for the peer's frame, but no longer than for our next.
    fn blur(&self) -> f64 {
        self.peer_read_gap.min(self.send_gap.secs())
    }

    fn heed_loss(&mut self, now: Time) {
        match self.judge.judge(now, self.rate) {
            Some(Verdict::Cut { rate, used_rate }) => self.cut(now, rate, used_rate),
            Some(Verdict::Restore(rate)) if self.drain.is_none() => self.raise(rate),
            _ => {}
        }
    }

    fn cut(&mut self, now: Time, rate: f64, used_rate: f64) {
        if used_rate < self.rate / 2.0 {
            self.spare_rate = self.spare_rate.max(self.rate);
        }
        self.rate = rate.min(self.rate).max(MIN_RATE);
        self.limit_met_at = Some(now);
    }

    fn raise(&mut self, rate: f64) {
        self.rate = self.rate.max(rate).min(MAX_RATE);
    }

    /// What the link carried. A full queue also drops packets, and those were not carried.
    fn capacity(&self, flow: Flow) -> f64 {
        flow.carried.min(1.1 * flow.arrived / (1.0 - self.judge.usual()))
    }

    /// The rate and the end of a drain that empties the queue which `packet` met, and all that has
    /// been added to it while the news was on its way.
    fn plan_drain(&self, now: Time, packet: &SentPacket, queue: f64, capacity: f64) -> (f64, Time) {
        let sent_since = self.sent_bytes.saturating_sub(packet.total_bytes) as f64;
        let added = sent_since / capacity.max(MIN_RATE) - now.secs_since(packet.at);
        let backlog = queue + added.max(0.0);
        let cut = (backlog / DRAIN_SECS).clamp(0.2, 0.7);
        let until = now.after_secs((backlog / cut).min(MAX_DRAIN_SECS));
        ((capacity * (1.0 - cut)).max(TRICKLE_RATE), until)
    }

    fn start_drain(
        &mut self,
        now: Time,
        packet: &SentPacket,
        queue: f64,
        flow: Flow,
        previous: Option<Drain>,
    ) {
        let has_stayed = |last: &Drain| queue + self.blur() > 0.8 * last.queue;
        let futile = previous.filter(has_stayed).map_or(0, |last| last.futile + 1);
        let rate_before = previous.filter(|_| futile > 0).map_or(self.rate, |d| d.rate_before);
        if futile >= FUTILE_DRAINS {
            // The route has changed, or others keep the queue full. Yielding would only starve us.
            self.delay.rebase();
            self.last_capacity = 0.0;
            return self.raise(rate_before.min(3.0 * self.rate));
        }
        if previous.is_none() {
            self.tolerance = if self.rate < self.last_capacity {
                (self.tolerance + TOLERANCE_STEP_SECS).min(MAX_TOLERANCE_SECS)
            } else {
                self.tolerance / 2.0
            };
        }
        // Just after a drain, the link may have carried little only because little was sent.
        let least = previous.map_or(0.0, |_| 0.85 * self.rate);
        let capacity = self.capacity(flow).max(least).min(self.rate);
        let (rate, until) = self.plan_drain(now, packet, queue, capacity);
        self.cut(now, capacity * RESUME_SHARE, flow.sent);
        (self.last_capacity, self.queue_was_empty) = (capacity, false);
        let samples_needed = self.delay.filter_len();
        self.drain =
            Some(Drain { rate, since: now, until, samples_needed, queue, futile, rate_before });
    }

    /// Returns whether a drain is under way, or its outcome is not known yet.
    fn follow_drain(
        &mut self,
        now: Time,
        packet: &SentPacket,
        queue: f64,
        flow: Option<Flow>,
    ) -> bool {
        let Some(mut drain) = self.drain else { return false };
        drain.samples_needed -= usize::from(packet.at >= drain.until);
        let is_worse = packet.at < drain.since && queue > drain.queue;
        if let Some(flow) = flow.filter(|_| is_worse) {
            // The first measure was partly of the time before the link slowed down.
            let capacity = self.capacity(flow);
            if capacity < 0.8 * self.last_capacity.min(flow.sent) {
                self.cut(now, capacity * RESUME_SHARE, flow.sent);
                (drain.rate, drain.until) = self.plan_drain(now, packet, queue, capacity);
                (self.last_capacity, self.carried_rate) = (capacity, capacity);
            }
        }
        if packet.at < drain.until {
            drain.queue = drain.queue.max(queue);
        }
        self.drain = Some(drain);
        drain.samples_needed > 0
    }

    fn grow(&mut self, now: Time, packet: &SentPacket, flow: Flow, queue_is_empty: bool) {
        let carried = self.capacity(flow).min(f64::from(packet.rate));
        let watched = self.live_sent_at.is_some_and(|at| now.secs_since(at) < CALM_SECS);
        let fair = (FAIR_GROWTH_RATE / self.rate).sqrt().clamp(0.04, 0.09);
        let growth = match (queue_is_empty, self.is_open(now)) {
            (true, true) if watched && self.wants_trains(now) => OPEN_GROWTH,
            (true, true) if watched => OPEN_GROWTH / 2.0,
            (true, true) => UNWATCHED_GROWTH,
            (true, false) => fair,
            (false, _) => fair / 2.0,
        };
        if self.queue_was_empty && !queue_is_empty {
            // The last step may have been one too many.
            self.rate = self.rate.min((carried * (1.0 + growth)).max(self.rate * 0.88));
        }
        self.queue_was_empty = queue_is_empty;
        self.raise(carried * (1.0 + growth));
        let is_settled = self.limit_met_at.is_none_or(|at| now.secs_since(at) > CALM_SECS / 2.0);
        if queue_is_empty && is_settled && flow.sent < 0.6 * self.rate {
            self.raise(self.spare_rate);
        }
        if self.rate >= self.spare_rate {
            self.spare_rate = 0.0;
        }
    }

    /// The link carried this packet, and those that left with it, in no more than its delay.
    fn learn_from_train(&mut self, now: Time, packet: &SentPacket, one_way: f64) {
        let resolution = STAMP_MICROS as f64 * 1e-6;
        let delay = (one_way - self.delay.base()).max(0.0);
        let proven = f64::from(packet.train_bytes) / (delay + self.peer_read_gap + resolution);
        if delay - JITTER_FACTOR * self.delay.jitter() > EMPTY_SECS.max(self.blur()) + STANDING_SECS
            && proven < f64::from(packet.rate)
        {
            self.limit_neared_at = Some(now);
        }
        // Only a train that used the rate can vouch for a higher one.
        let vouched = 2.0 * f64::from(packet.rate).min(f64::from(packet.train_bytes) / 0.015);
        self.raise(proven.min(vouched));
    }
}
