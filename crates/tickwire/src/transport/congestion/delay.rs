//! How long packets wait in queues on their way to the peer.
//!
//! Each acknowledgement carries the peer's clock, which gives the one-way delay up to an unknown
//! offset. The lowest of the last seconds is an empty path, and what lies above it is queue. The
//! way back and our own frame rate play no part.

use crate::Time;
use crate::transport::ack::STAMP_MICROS;
use crate::transport::ledger::SentPacket;

const WRAP_MICROS: i64 = 256 * STAMP_MICROS as i64;
/// How far the one-way delay may seem to grow beyond the round trip's growth.
const UNWRAP_SLACK_MICROS: i64 = 150_000;
/// The empty path is the lowest delay of this many periods, so clock drift stays small.
const PERIODS: usize = 4;
const PERIOD_SECS: f64 = 2.5;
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
}

#[derive(Debug, Default)]
pub(super) struct QueueDelay {
    /// The newest period comes first.
    periods: Option<[Lowest; PERIODS]>,
    period_start: Time,
    /// The newest sample comes first.
    recent_micros: [i64; RECENT],
    recent_at: Time,
    jitter: f64,
}

impl QueueDelay {
    /// Takes the peer's clock `stamp` for a packet on a link that carries `rate` or more. Delays
    /// may differ by `blur` seconds for no other reason than the peer's frame rate. Returns the
    /// one-way delay in seconds, offset included.
    pub fn add(&mut self, now: Time, packet: &SentPacket, stamp: u8, blur: f64, rate: f64) -> f64 {
        let SentPacket { at: sent_at, train_bytes, .. } = *packet;
        let round_trip_micros = now.as_micros().saturating_sub(sent_at.as_micros()) as i64;
        let wrapped = i64::from(stamp) * STAMP_MICROS as i64 - sent_at.as_micros() as i64;
        let Some(periods) = &mut self.periods else {
            self.periods =
                Some([Lowest { one_way_micros: wrapped, round_trip_micros, train_bytes }; PERIODS]);
            (self.period_start, self.recent_at) = (now, now);
            (self.recent_micros, self.jitter) = ([wrapped; RECENT], INITIAL_JITTER_SECS);
            return wrapped as f64 * 1e-6;
        };
        // The way there cannot have grown by more than the round trip, which settles the wrap.
        let lowest = periods.iter().copied().reduce(Lowest::min).unwrap_or(periods[0]);
        let growth = (round_trip_micros - lowest.round_trip_micros).max(0);
        let ceiling = lowest.one_way_micros + growth + UNWRAP_SLACK_MICROS;
        let one_way_micros = ceiling - (ceiling - wrapped).rem_euclid(WRAP_MICROS);
        let sample = Lowest { one_way_micros, round_trip_micros, train_bytes };
        if now.secs_since(self.period_start) >= PERIOD_SECS {
            periods.rotate_right(1);
            (periods[0], self.period_start) = (sample, now);
        }
        periods[0] = periods[0].min(sample);
        // It may have waited for the packets that left with it, and that is no standing queue.
        let own_wait =
            (f64::from(train_bytes.saturating_sub(lowest.train_bytes)) / rate - blur).max(0.0);
        let floor = lowest.one_way_micros.min(one_way_micros);
        self.remember(now, (one_way_micros - (own_wait * 1e6) as i64).max(floor), blur);
        one_way_micros as f64 * 1e-6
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
        let periods = self.periods.iter().flatten();
        periods.map(|period| period.one_way_micros).min().unwrap_or(0) as f64 * 1e-6
    }

    /// The round trip of the empty path, in seconds.
    pub fn lowest_round_trip(&self) -> f64 {
        let periods = self.periods.iter().flatten();
        periods.map(|period| period.round_trip_micros).min().unwrap_or(0) as f64 * 1e-6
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

    /// Takes the present delay for that of the empty path.
    pub fn rebase(&mut self) {
        let standing = self.standing_micros();
        for period in self.periods.iter_mut().flatten() {
            period.round_trip_micros += (standing - period.one_way_micros).max(0);
            period.one_way_micros = standing;
        }
    }
}

impl Lowest {
    fn min(self, other: Self) -> Self {
        let round_trip_micros = self.round_trip_micros.min(other.round_trip_micros);
        Self {
            round_trip_micros,
            ..if other.one_way_micros < self.one_way_micros { other } else { self }
        }
    }
}
