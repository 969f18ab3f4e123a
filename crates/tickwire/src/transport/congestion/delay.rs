//! How long packets wait in queues on their way to the peer.
//!
//! Each acknowledgement carries the peer's clock, which gives the one-way delay up to an unknown
//! offset. The lowest of the last seconds is an empty path, and what lies above it is queue. The
//! way back and our own frame rate play no part.

use crate::Time;
use crate::transport::ack::STAMP_MICROS;
use crate::transport::sent::SentPacket;

const WRAP_MICROS: i64 = 256 * STAMP_MICROS as i64;
/// How far the one-way delay may seem to grow beyond the round trip's growth.
const UNWRAP_SLACK_MICROS: i64 = 150_000;
/// The empty path is the lowest delay of this many periods, so clock drift stays small.
const PERIODS: usize = 4;
const PERIOD_SECS: f64 = 2.5;
/// A rise is measured from the lowest delay of the last one or two spans of this length.
const LULL_SECS: f64 = 0.5;
/// Noise is the highest delay in the calmest span of this length.
const CALM_SECS: f64 = 0.4;
/// Delay that varies by more than this is not all put down to jitter.
const MAX_NOISE_MICROS: i64 = 120_000;
/// A rise of this much beyond the noise, from one sample to the next, is a jump.
const JUMP_SECS: f64 = 0.02;
const RECENT: usize = 10;
/// Samples closer together than this count as one.
const MERGE_SECS: f64 = 0.008;
/// Each such amount of jitter makes the filter wait for one more sample.
const JITTER_PER_SAMPLE_SECS: f64 = 0.0006;
const INITIAL_JITTER_SECS: f64 = 0.001;

#[derive(Debug, Clone, Copy)]
struct Lowest {
    one_way_micros: i64,
    round_trip_micros: i64,
    /// Of the packet with the lowest one-way delay.
    train_bytes: u32,
    /// The highest one-way delay of the calmest span.
    peak_micros: i64,
}

#[derive(Debug, Default)]
pub(super) struct QueueDelay {
    /// The newest period comes first.
    periods: Option<[Lowest; PERIODS]>,
    period_start: Time,
    /// These three follow from `periods`, and are asked for many times in each acknowledgement.
    base: f64,
    lowest_round_trip: f64,
    noise: f64,
    /// The newest sample comes first.
    recent_micros: [i64; RECENT],
    recent_at: Time,
    newest_micros: i64,
    /// The newest round trip less its one-way delay.
    way_back_micros: i64,
    /// Whether each of the last samples was far above the one before it, the newest in the lowest bit.
    jumps: u8,
    jitter: f64,
    /// The lowest standing delay of this lull and of the one before.
    lulls: [i64; 2],
    lull_start: Time,
    /// The highest delay of the span that is being watched for noise, and when that ends.
    calm: Option<(i64, Time)>,
    /// How far delays differ for no other reason than the peer's frame rate, in seconds.
    blur: f64,
    /// When the last sample's packet left, the bytes sent by then, and those that it may have waited for.
    own_backlog: Option<(Time, u64, f64)>,
}

impl QueueDelay {
    /// Takes the peer's clock `stamp` for a packet on a link that carries `rate` or more. Delays
    /// may differ by `blur` seconds for no other reason than the peer's frame rate. Returns the
    /// one-way delay in seconds, offset included.
    pub fn add(&mut self, now: Time, packet: &SentPacket, stamp: u8, blur: f64, rate: f64) -> f64 {
        self.blur = blur;
        let SentPacket { at: sent_at, train_bytes, .. } = *packet;
        let round_trip_micros = now.as_micros().saturating_sub(sent_at.as_micros()) as i64;
        let wrapped = i64::from(stamp) * STAMP_MICROS as i64 - sent_at.as_micros() as i64;
        let sample = |one_way_micros| Lowest {
            one_way_micros,
            round_trip_micros,
            train_bytes,
            peak_micros: i64::MAX,
        };
        let Some(mut periods) = self.periods else {
            self.set_periods([sample(wrapped); PERIODS]);
            (self.period_start, self.recent_at) = (now, now);
            (self.recent_micros, self.jitter) = ([wrapped; RECENT], INITIAL_JITTER_SECS);
            (self.lulls, self.lull_start) = ([wrapped; 2], now);
            (self.newest_micros, self.way_back_micros) = (wrapped, round_trip_micros - wrapped);
            return wrapped as f64 * 1e-6;
        };
        let lowest = periods.into_iter().fold(periods[0], Lowest::min);
        let one_way_micros = self.unwrap(wrapped, round_trip_micros, lowest);
        let step = (one_way_micros - self.newest_micros) as f64 * 1e-6;
        let own_step = f64::from(train_bytes) / rate;
        self.jumps = self.jumps << 1 | u8::from(step > self.noise() + blur + own_step + JUMP_SECS);
        self.newest_micros = one_way_micros;
        self.way_back_micros = round_trip_micros - one_way_micros;
        let sample = sample(one_way_micros);
        if now.secs_since(self.period_start) >= PERIOD_SECS {
            periods.rotate_right(1);
            (periods[0], self.period_start) = (sample, now);
        }
        periods[0] = periods[0].min(sample);
        // It may have waited for the packets that left with it, and that is no standing queue.
        let own_wait = f64::from(train_bytes.saturating_sub(lowest.train_bytes)) / rate;
        let floor = lowest.one_way_micros.min(one_way_micros);
        let less = |secs: f64| (one_way_micros - (secs.max(0.0) * 1e6) as i64).max(floor);
        self.remember(now, less(own_wait - blur), blur);
        let standing = self.standing_micros();
        if now.secs_since(self.lull_start) >= LULL_SECS {
            (self.lulls, self.lull_start) = ([standing, self.lulls[0]], now);
        }
        self.lulls[0] = self.lulls[0].min(standing);
        let backlog_wait = self.follow_backlog(packet, rate) / rate;
        let (peak, until) = self.calm.get_or_insert((i64::MIN, now.after_secs(CALM_SECS)));
        *peak = less((2.0 * own_wait).max(backlog_wait) - blur).max(*peak);
        if now >= *until {
            periods[0].peak_micros = periods[0].peak_micros.min(*peak);
            self.calm = None;
        }
        self.set_periods(periods);
        one_way_micros as f64 * 1e-6
    }

    fn set_periods(&mut self, periods: [Lowest; PERIODS]) {
        let lowest = periods.into_iter().fold(periods[0], Lowest::min);
        let noise = match lowest.peak_micros {
            i64::MAX => 0,
            peak => (peak - lowest.one_way_micros).min(MAX_NOISE_MICROS),
        };
        self.periods = Some(periods);
        self.base = lowest.one_way_micros as f64 * 1e-6;
        self.lowest_round_trip = lowest.round_trip_micros as f64 * 1e-6;
        self.noise = noise as f64 * 1e-6;
    }

    /// The bytes that `packet` waits for on a link that carries just `rate`, with those of earlier
    /// trains.
    fn follow_backlog(&mut self, packet: &SentPacket, rate: f64) -> f64 {
        let earlier = self.own_backlog.map_or(0.0, |(at, total_bytes, bytes)| {
            let sent = packet.total_bytes.saturating_sub(total_bytes) as f64;
            bytes + sent - rate * packet.at.secs_since(at)
        });
        let bytes = earlier.max(packet.train_bytes.into());
        self.own_backlog = Some((packet.at, packet.total_bytes, bytes));
        bytes
    }

    /// The way there cannot have changed by more than the round trip has. Where that leaves a
    /// choice, the delay is the one that is nearest to the last.
    fn unwrap(&self, wrapped: i64, round_trip_micros: i64, lowest: Lowest) -> i64 {
        let growth = round_trip_micros - lowest.round_trip_micros;
        let most = lowest.one_way_micros + growth.max(0) + UNWRAP_SLACK_MICROS;
        let least = lowest.one_way_micros + growth.min(0) - UNWRAP_SLACK_MICROS;
        let top = (self.newest_micros + WRAP_MICROS / 2).max(least + WRAP_MICROS).min(most);
        let delay = top - (top - wrapped).rem_euclid(WRAP_MICROS);
        // After a stall it may as well be a whole wrap more, so it proves no shorter path.
        if delay + WRAP_MICROS <= most { delay.max(lowest.one_way_micros) } else { delay }
    }

    /// Whether the newest delay is far above the last, as after a stall or a change of route. On a
    /// link that has become very slow every delay is, and then only the first counts.
    pub fn has_jumped(&self) -> bool {
        self.jumps == 1
    }

    /// How far above its lowest the delay goes even when all is calm, in seconds. Packets that
    /// keep their order all wait for the unluckiest, so a busy link shows this much with no queue.
    pub fn noise(&self) -> f64 {
        if self.noise > self.blur + 2.0 * STAMP_MICROS as f64 * 1e-6 { self.noise } else { 0.0 }
    }

    /// A drain is under way. The moments after it are the calmest that a busy link has, so they
    /// are a span of their own, and a queue of ours is never taken for noise for long.
    pub fn on_draining(&mut self, now: Time) {
        self.calm = Some((i64::MIN, now.after_secs(CALM_SECS / 2.0)));
    }

    /// The round trip that the newest packet would have had with no queue on its way there.
    pub fn unqueued_round_trip(&self) -> f64 {
        self.base() + self.way_back_micros as f64 * 1e-6
    }

    fn remember(&mut self, now: Time, one_way_micros: i64, blur: f64) {
        let [newest, previous, ..] = self.recent_micros;
        if now.secs_since(self.recent_at) < MERGE_SECS {
            self.recent_micros[0] = newest.min(one_way_micros);
            return;
        }
        // Only falls count as jitter: a queue rises as fast, but never falls by much at once.
        let fall = ((previous - newest) as f64 * 1e-6 - blur).clamp(0.0, 0.04);
        self.jitter += (fall - self.jitter) / 32.0;
        self.recent_micros.copy_within(..RECENT - 1, 1);
        (self.recent_micros[0], self.recent_at) = (one_way_micros, now);
    }

    /// The mean of the falls from one sample to the next, in seconds.
    pub fn jitter(&self) -> f64 {
        self.jitter
    }

    /// The one-way delay of the empty path, offset included.
    pub fn base(&self) -> f64 {
        self.base
    }

    /// The round trip of the empty path, in seconds.
    pub fn lowest_round_trip(&self) -> f64 {
        self.lowest_round_trip
    }

    /// How many samples [`standing`](Self::standing) looks at.
    pub fn filter_len(&self) -> usize {
        (2 + (self.jitter / JITTER_PER_SAMPLE_SECS) as usize).min(RECENT)
    }

    fn standing_micros(&self) -> i64 {
        self.recent_micros[..self.filter_len()].iter().copied().min().unwrap_or(0)
    }

    /// The queue that even the luckiest recent packet met, in seconds.
    pub fn standing(&self) -> f64 {
        (self.standing_micros() as f64 * 1e-6 - self.base()).max(0.0)
    }

    /// The queue that the newest packet met, its own train included, in seconds.
    pub fn newest(&self) -> f64 {
        self.newest_micros as f64 * 1e-6 - self.base()
    }

    /// How much the queue has grown of late, in seconds. Unlike [`standing`](Self::standing), it
    /// is not misled by one lucky packet long ago.
    pub fn rise(&self) -> f64 {
        (self.standing_micros() - self.lulls[0].min(self.lulls[1])) as f64 * 1e-6
    }

    /// Takes the present delay for that of the empty path.
    pub fn rebase(&mut self) {
        let standing = self.standing_micros();
        let Some(mut periods) = self.periods else { return };
        for period in &mut periods {
            let rise = (standing - period.one_way_micros).max(0);
            period.round_trip_micros += rise;
            period.peak_micros = period.peak_micros.saturating_add(rise);
            period.one_way_micros = standing;
        }
        self.set_periods(periods);
        (self.lulls, self.calm) = ([standing; 2], None);
    }
}

impl Lowest {
    fn min(self, other: Self) -> Self {
        let round_trip_micros = self.round_trip_micros.min(other.round_trip_micros);
        Self {
            round_trip_micros,
            peak_micros: self.peak_micros.min(other.peak_micros),
            ..if other.one_way_micros < self.one_way_micros { other } else { self }
        }
    }
}
