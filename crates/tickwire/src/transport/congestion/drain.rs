//! Emptying a queue that stands, and telling one of our own making from a longer route.

use super::flow::Flow;
use super::{Controller, MIN_RATE, SLOW_FRAME_SECS, TRICKLE_RATE};
use crate::Time;
use crate::transport::sent::SentPacket;

/// A drain aims to take this long.
const DRAIN_SECS: f64 = 0.12;
const MAX_DRAIN_SECS: f64 = 2.0;
const MIN_BACKLOG_SECS: f64 = 0.03;
/// After this many drains in a row that left the queue standing, it is not ours.
const FUTILE_DRAINS: u8 = 2;
/// Delay that comes back although the rate has not is tolerated, by this step up to this limit.
const TOLERANCE_STEP_SECS: f64 = 0.01;
const MAX_TOLERANCE_SECS: f64 = 0.04;
/// A queue that falls to this share by itself was none.
const FALSE_ALARM_SHARE: f64 = 0.6;
/// About how long a queue grows before we hear of it.
const NEWS_SECS: f64 = 0.2;
/// When a drain may start early: see [`Controller::has_crept_up`].
const NEAR_CAPACITY: f64 = 0.97;
/// A test drain lasts long enough for a rate to be measured within it.
const MIN_PROBE_SECS: f64 = 0.2;
const FLICKER_MEMORY_SECS: f64 = 2.0;

/// The rate after a drain, as a share of what the link carried. The faster of two flows gives more.
fn resume_share(capacity: f64) -> f64 {
    (0.93 - 0.02 * (capacity / 125_000.0).log2()).clamp(0.83, 0.97)
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Drain {
    rate: f64,
    since: Time,
    until: Time,
    /// Samples of packets sent after the drain that are needed to judge it.
    samples_needed: usize,
    /// The longest queue that it has to empty, in seconds.
    queue: f64,
    futile: u8,
    rate_before: f64,
    /// What the link carried just after a jump in delay, if that is what started the drain.
    probed_rate: Option<f64>,
    /// What was believed of the link before, if this drain was the first to change that.
    belief_before: Option<Belief>,
}

#[derive(Debug, Clone, Copy)]
struct Belief {
    limit: f64,
    limit_met_at: Option<Time>,
    capacity: f64,
    tolerance: f64,
}

impl Drain {
    /// The lowered rate, while it lasts.
    pub fn rate_at(self, now: Time) -> Option<f64> {
        (now < self.until).then_some(self.rate)
    }
}

impl Controller {
    /// With slow frames, a queue shows in steps so large that the second comes too late. The first
    /// is believed near a known limit, unless jitter has been seen to cause such steps.
    pub(super) fn has_crept_up(&self, now: Time, least_rise: f64) -> bool {
        self.blur() > SLOW_FRAME_SECS
            && self.delay.rise() > least_rise
            && self.rate > NEAR_CAPACITY * self.last_capacity
            && !self.is_open(now)
            && self.flickered_at.is_none_or(|at| now.secs_since(at) > FLICKER_MEMORY_SECS)
    }

    /// It may be a false alarm, so it must not lower what is believed of the link.
    pub(super) fn start_early_drain(
        &mut self,
        now: Time,
        packet: &SentPacket,
        queue: f64,
        flow: Flow,
    ) {
        let (capacity, tolerance) = (self.last_capacity, self.tolerance);
        self.start_drain(now, packet, queue, flow, None);
        (self.last_capacity, self.tolerance) = (self.last_capacity.max(capacity), tolerance);
    }

    /// The rate and the end of a drain that empties the queue which `packet` met, and all that has
    /// been added to it while the news was on its way.
    fn plan_drain(&self, now: Time, packet: &SentPacket, queue: f64, capacity: f64) -> (f64, Time) {
        let sent_since = self.sent_bytes.saturating_sub(packet.total_bytes) as f64;
        let added = sent_since / capacity.max(MIN_RATE) - now.secs_since(packet.at);
        let backlog = queue.max(self.delay.newest() - self.blur()) + added;
        // Little may have been sent since, but the drain must still be long enough to show.
        let backlog = backlog.max(queue.min(MIN_BACKLOG_SECS));
        let cut = (backlog / DRAIN_SECS).clamp(0.2, 0.7);
        let until = now.after_secs((backlog / cut).min(MAX_DRAIN_SECS));
        ((capacity * (1.0 - cut)).max(TRICKLE_RATE), until)
    }

    pub(super) fn start_drain(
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
            (self.last_capacity, self.limit_met_at) = (0.0, None);
            return self.raise(rate_before.min(3.0 * self.rate));
        }
        // Snapshots that fill the link leave in uneven bursts, whose queue does shrink by itself.
        let is_even = self.has_backlog(now) || flow.sent < 0.6 * self.rate;
        let belief_before = (previous.is_none() && is_even).then_some(Belief {
            limit: self.limit,
            limit_met_at: self.limit_met_at,
            capacity: self.last_capacity,
            tolerance: self.tolerance,
        });
        if previous.is_none() {
            self.tolerance = if self.rate < self.last_capacity {
                (self.tolerance + TOLERANCE_STEP_SECS).min(MAX_TOLERANCE_SECS)
            } else {
                self.tolerance / 2.0
            };
        }
        // Just after a drain, the link may have carried little only because little was sent.
        // And a short queue cannot have come from a rate that is far too high.
        let used_rate = self.used_rate(now, flow);
        let least = match previous {
            Some(_) => 0.85 * self.rate,
            None => used_rate * (1.0 - queue / NEWS_SECS),
        };
        let capacity = self.capacity(flow).max(least).min(self.rate);
        let (rate, until) = self.plan_drain(now, packet, queue, capacity);
        self.cut(now, capacity * resume_share(capacity), used_rate);
        (self.last_capacity, self.queue_was_empty) = (capacity, false);
        let samples_needed = self.delay.filter_len();
        self.drain = Some(Box::new(Drain {
            rate,
            since: now,
            until,
            samples_needed,
            queue,
            futile,
            rate_before,
            probed_rate: None,
            belief_before,
        }));
    }

    /// The delay is high, and the cause may be a stall, a longer route or jitter. None of them
    /// calls for a lower rate once the drain is over. `probed_rate` is given after a jump.
    pub(super) fn start_test_drain(
        &mut self,
        now: Time,
        packet: &SentPacket,
        queue: f64,
        flow: Flow,
        probed_rate: Option<f64>,
    ) {
        let (_, until) = self.plan_drain(now, packet, queue, flow.carried);
        self.queue_was_empty = false;
        self.drain = Some(Box::new(Drain {
            rate: (0.3 * flow.carried.min(self.rate)).max(TRICKLE_RATE),
            since: now,
            until: until.max(now.after_secs(MIN_PROBE_SECS)),
            samples_needed: self.delay.filter_len(),
            queue,
            futile: 0,
            rate_before: self.rate,
            probed_rate,
            belief_before: None,
        }));
    }

    /// Returns whether a drain is under way, or its outcome is not known yet.
    pub(super) fn follow_drain(
        &mut self,
        now: Time,
        packet: &SentPacket,
        queue: f64,
        flow: Option<Flow>,
    ) -> bool {
        let Some(mut drain) = self.drain.take() else { return false };
        // A queue of ours would empty now that far less is sent, and so deliver faster than that.
        if let Some((probed_rate, flow)) = drain.probed_rate.zip(flow)
            && flow.sent < 0.6 * probed_rate
            && flow.carried < 1.25 * flow.sent
            && self.keeps_up(flow)
        {
            self.delay.rebase();
            return true;
        }
        // Our own queue can't shrink before the drain has had any effect, so this was jitter.
        if let Some(belief) = drain.belief_before
            && packet.at < drain.since
            && queue < FALSE_ALARM_SHARE * drain.queue
        {
            (self.limit, self.limit_met_at) = (belief.limit, belief.limit_met_at);
            self.last_capacity = belief.capacity;
            self.tolerance = (belief.tolerance + TOLERANCE_STEP_SECS).min(MAX_TOLERANCE_SECS);
            self.raise(drain.rate_before);
            return true;
        }
        drain.samples_needed -= usize::from(packet.at >= drain.until);
        let is_worse = packet.at < drain.since && queue > drain.queue;
        if let Some(flow) = flow.filter(|_| is_worse) {
            // The first measure was partly of the time before the link slowed down.
            let capacity = self.capacity(flow);
            if capacity < 0.8 * self.last_capacity.min(flow.sent) {
                self.cut(now, capacity * resume_share(capacity), flow.sent);
                (drain.rate, drain.until) = self.plan_drain(now, packet, queue, capacity);
                (self.last_capacity, self.carried_rate) = (capacity, capacity);
            }
        }
        if packet.at < drain.until {
            drain.queue = drain.queue.max(queue);
            self.delay.on_draining(now);
        }
        self.drain.insert(drain).samples_needed > 0
    }
}
