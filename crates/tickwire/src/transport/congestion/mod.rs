//! The rate that a link takes without building a queue.
//!
//! The rate grows to a little above what the peer is seen to receive, so it can never run far
//! ahead of the link. When a queue stands, the rate drops for just long enough to empty it. Loss
//! that does not depend on the rate is ignored.

mod delay;
mod loss;
mod pacer;

use std::collections::VecDeque;

use self::delay::QueueDelay;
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

/// A queue below this is no queue, in seconds.
const EMPTY_SECS: f64 = 0.006;
/// A queue is drained once it is this far above what measuring can blur.
const STANDING_SECS: f64 = 0.004;
/// How many times the mean fall in delay is put down to jitter.
const JITTER_FACTOR: f64 = 5.0;
/// The received rate is measured over this long.
const MEASURE_SECS: f64 = 0.15;
const MARK_SPACING_SECS: f64 = 0.024;

/// How far above the received rate to go when no limit has been met for [`CALM_SECS`].
const OPEN_GROWTH: f64 = 0.2;
/// The same, when nothing live could suffer from a brief queue.
const UNWATCHED_GROWTH: f64 = 0.6;
const CALM_SECS: f64 = 3.0;
/// Near a known limit, growth is the root of this over the rate: the slower of two flows gains.
const FAIR_GROWTH_RATE: f64 = 3_000.0;
/// A drain aims to take this long.
const DRAIN_SECS: f64 = 0.12;
/// The rate after a drain, as a share of what the link carried.
const RESUME_SHARE: f64 = 0.93;
/// After this many drains in a row that left the queue standing, it is not ours.
const FUTILE_DRAINS: u8 = 2;

/// The counters at the moment when the peer read a packet.
#[derive(Debug, Clone, Copy)]
struct Mark {
    sent_at: f64,
    /// On the peer's clock.
    read_at: f64,
    sent_bytes: u64,
    arrived_bytes: u64,
}

#[derive(Debug, Clone, Copy)]
struct Drain {
    rate: f64,
    until: Time,
    /// Samples of packets sent after the drain that are needed to judge it.
    samples_needed: usize,
    queue: f64,
    futile: u8,
    rate_before: f64,
}

/// Rates over the last [`MEASURE_SECS`].
#[derive(Debug, Clone, Copy)]
struct Flow {
    sent: f64,
    /// What got through the narrowest point, whether or not it was lost by chance.
    carried: f64,
    arrived: f64,
}

#[derive(Debug)]
pub(super) struct Controller {
    rate: f64,
    /// A rate that was not in use when it was cut, and so was not at fault.
    spare_rate: f64,
    drain: Option<Drain>,
    limit_met_at: Option<Time>,
    queue_was_empty: bool,
    delay: QueueDelay,
    loss: LossRate,
    judge: LossJudge,
    marks: VecDeque<Mark>,
    arrived_bytes: u64,
    peer_read_gap: f64,
    send_gap: Rhythm,
    sent_at: Time,
    live_sent_at: Option<Time>,
}

impl Controller {
    pub fn new(now: Time) -> Self {
        Self {
            rate: INITIAL_RATE,
            spare_rate: 0.0,
            drain: None,
            limit_met_at: None,
            queue_was_empty: true,
            delay: QueueDelay::default(),
            loss: LossRate::default(),
            judge: LossJudge::default(),
            marks: VecDeque::new(),
            arrived_bytes: 0,
            peer_read_gap: 0.05,
            send_gap: Rhythm::default(),
            sent_at: now,
            live_sent_at: None,
        }
    }

    pub fn rate(&self, now: Time) -> f64 {
        self.drain.filter(|drain| now < drain.until).map_or(self.rate, |drain| drain.rate)
    }

    /// Whether the link's capacity is unknown.
    pub fn is_open(&self, now: Time) -> bool {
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

    /// Notes a flush that sent something.
    pub fn on_flush(&mut self, now: Time, had_live: bool) {
        let gap = now.secs_since(self.sent_at);
        self.send_gap.note(gap, gap);
        self.sent_at = now;
        if had_live {
            self.live_sent_at = Some(now);
        }
    }

    pub fn on_outcome(&mut self, packet: &SentPacket, outcome: Outcome) {
        let lost = outcome == Outcome::Lost;
        if !lost {
            self.arrived_bytes += u64::from(packet.bytes);
        }
        if outcome != Outcome::ArrivedLate {
            self.loss.add(lost);
            self.judge.add(packet.at, packet.bytes, lost);
        }
    }

    /// Takes an acknowledgement whose newest packet the peer read at `stamp`.
    pub fn on_ack(&mut self, now: Time, packet: &SentPacket, stamp: u8) {
        // The newest packet has waited for the peer's frame, but no longer than for our next.
        let blur = self.peer_read_gap.min(self.send_gap.secs());
        let one_way = self.delay.add(now, packet.at, stamp, blur);
        let flow = self.measure(packet, one_way);
        self.heed_loss(now);
        if let Some(drain) = &mut self.drain {
            drain.samples_needed -= usize::from(packet.at >= drain.until);
            if drain.samples_needed > 0 {
                return;
            }
        }
        let ended_drain = self.drain.take();
        let queue = self.delay.standing();
        let empty = EMPTY_SECS + JITTER_FACTOR * self.delay.jitter();
        if queue > empty + blur + STANDING_SECS {
            match flow {
                Some(flow) => self.start_drain(now, queue, flow, ended_drain),
                None => self.queue_was_empty = false,
            }
        } else if !self.judge.is_experimenting() {
            if let Some(flow) = flow {
                self.grow(now, packet, flow, queue <= empty);
            }
            if queue <= empty && self.is_open(now) {
                self.learn_from_train(packet, one_way);
            }
        }
    }

    fn measure(&mut self, packet: &SentPacket, one_way: f64) -> Option<Flow> {
        let sent_at = packet.at.secs_since(Time::ZERO);
        let mark = Mark {
            sent_at,
            read_at: sent_at + one_way,
            sent_bytes: packet.total_bytes,
            arrived_bytes: self.arrived_bytes,
        };
        while self.marks.get(1).is_some_and(|next| mark.read_at - next.read_at >= MEASURE_SECS) {
            self.marks.pop_front();
        }
        // A peer whose clock jumps back must not make the marks pile up.
        if self.marks.back().is_some_and(|last| mark.read_at < last.read_at - MEASURE_SECS) {
            self.marks.clear();
        }
        if self.marks.back().is_none_or(|last| mark.read_at - last.read_at >= MARK_SPACING_SECS) {
            self.marks.push_back(mark);
        }
        let old = self.marks.front()?;
        let span = mark.read_at - old.read_at;
        let bytes = (mark.sent_bytes - old.sent_bytes) as f64;
        (span >= MEASURE_SECS / 2.0).then(|| Flow {
            sent: bytes / (sent_at - old.sent_at).max(MARK_SPACING_SECS),
            carried: bytes / span,
            arrived: (mark.arrived_bytes - old.arrived_bytes) as f64 / span,
        })
    }

    fn heed_loss(&mut self, now: Time) {
        match self.judge.judge(now, self.rate) {
            Some(Verdict::Cut(rate)) => self.cut(now, rate, rate),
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

    fn start_drain(&mut self, now: Time, queue: f64, flow: Flow, previous: Option<Drain>) {
        let futile = previous.filter(|last| queue > 0.8 * last.queue).map_or(0, |d| d.futile + 1);
        let rate_before = previous.filter(|_| futile > 0).map_or(self.rate, |d| d.rate_before);
        if futile >= FUTILE_DRAINS {
            // The route has changed, or others keep the queue full. Yielding would only starve us.
            self.delay.rebase();
            return self.raise(rate_before.min(2.0 * self.rate));
        }
        // A full queue also drops packets, and those were not carried.
        let capacity = flow.carried.min(1.1 * flow.arrived / (1.0 - self.judge.usual()));
        let capacity = capacity.min(self.rate);
        // The queue has gone on growing while the news was on its way.
        let excess = ((self.rate.min(flow.sent) - capacity) / capacity.max(1.0)).clamp(0.0, 2.0);
        let backlog = queue + excess * MEASURE_SECS;
        let cut = (backlog / DRAIN_SECS).clamp(0.2, 0.7);
        self.cut(now, capacity * RESUME_SHARE, flow.sent);
        self.queue_was_empty = false;
        self.drain = Some(Drain {
            rate: (capacity * (1.0 - cut)).max(TRICKLE_RATE),
            until: now.after_secs((backlog / cut).min(2.0)),
            samples_needed: self.delay.filter_len(),
            queue,
            futile,
            rate_before,
        });
    }

    fn grow(&mut self, now: Time, packet: &SentPacket, flow: Flow, queue_is_empty: bool) {
        let carried = flow.carried.min(f64::from(packet.rate));
        let watched = self.live_sent_at.is_some_and(|at| now.secs_since(at) < CALM_SECS);
        let fair = (FAIR_GROWTH_RATE / self.rate).sqrt().clamp(0.04, 0.15);
        let growth = match (queue_is_empty, self.is_open(now)) {
            (true, true) if watched => OPEN_GROWTH,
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
        if queue_is_empty && flow.sent < 0.6 * self.rate {
            self.raise(self.spare_rate);
        }
        if self.rate >= self.spare_rate {
            self.spare_rate = 0.0;
        }
    }

    /// The link carried this packet, and those that left with it, in no more than its delay.
    fn learn_from_train(&mut self, packet: &SentPacket, one_way: f64) {
        let resolution = STAMP_MICROS as f64 * 1e-6;
        let took = (one_way - self.delay.base()).max(0.0) + self.peer_read_gap + resolution;
        let proven = f64::from(packet.train_bytes) / took;
        // Only a train that used the rate can vouch for a higher one.
        let vouched = 2.0 * f64::from(packet.rate).min(f64::from(packet.train_bytes) / 0.015);
        self.raise(proven.min(vouched));
    }
}
