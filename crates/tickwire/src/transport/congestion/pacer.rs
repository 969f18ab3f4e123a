//! Dividing the allowed rate between live traffic and bulk.
//!
//! Live traffic (payloads and small messages) leaves at once and runs up a debt. The rate pays that
//! debt first, and bulk gets the rest, but never less than a quarter.

use crate::Time;
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::transport::packet::IP_OVERHEAD;

const PACKET: f64 = (MAX_DATAGRAM_BYTES + IP_OVERHEAD) as f64;
/// What live traffic may take while bulk is waiting.
const LIVE_SHARE: f64 = 0.75;
/// Live messages wait once the debt is this many seconds of the rate, and some packets.
const LIVE_DEBT_SECS: f64 = 0.1;
const LIVE_DEBT_PACKETS: f64 = 4.0;
/// Time beyond this between two flushes earns nothing, which bounds a burst.
const MAX_STEP_SECS: f64 = 0.1;
/// Bulk leaves in batches of this long, to spare wake-ups.
const BATCH_SECS: f64 = 0.002;
/// While the link's capacity is unknown, bulk leaves in trains this long, and how soon the end of
/// a train arrives shows the capacity. The average rate is unchanged, so no queue builds up.
const TRAIN_SECS: f64 = 0.045;
const TRAIN_PACKETS: std::ops::RangeInclusive<f64> = 10.0..=160.0;

#[derive(Debug)]
pub(crate) struct Pacer {
    live: f64,
    bulk: f64,
    rate: f64,
    /// Bulk starts to leave at this much credit, and goes on until none is left.
    batch: f64,
    pouring: bool,
    bulk_waiting: bool,
    refilled_at: Time,
    flushed_at: Time,
}

impl Pacer {
    pub fn new(now: Time) -> Self {
        Self {
            live: PACKET,
            bulk: TRAIN_PACKETS.start() * PACKET,
            rate: 0.0,
            batch: 0.0,
            pouring: false,
            bulk_waiting: false,
            refilled_at: now,
            flushed_at: now,
        }
    }

    fn live_rate(&self) -> f64 {
        if self.bulk_waiting { self.rate * LIVE_SHARE } else { self.rate }
    }

    /// Earns what `rate` allows for the time since the last call.
    pub fn refill(&mut self, now: Time, rate: f64, in_trains: bool, max_burst: f64) {
        let elapsed = now.secs_since(self.refilled_at);
        (self.refilled_at, self.rate) = (now, rate);
        let repaid = (self.live_rate() * elapsed).min(PACKET - self.live);
        self.live += repaid;

        let (shortest, longest) = (TRAIN_PACKETS.start() * PACKET, TRAIN_PACKETS.end() * PACKET);
        let train = (rate * TRAIN_SECS).min(longest).min(max_burst / 2.0);
        self.batch = if in_trains { train } else { rate * BATCH_SECS };
        let saved = self.batch.max(if in_trains { shortest } else { 2.0 * PACKET });
        let waited = now.secs_since(self.flushed_at).min(MAX_STEP_SECS);
        let step = if self.bulk_waiting { rate * waited } else { 0.0 };
        self.bulk = (self.bulk + rate * elapsed - repaid).min(saved + step);
        self.pouring |= self.bulk >= self.batch;
    }

    fn debt_limit(&self) -> f64 {
        self.rate * LIVE_DEBT_SECS + LIVE_DEBT_PACKETS * PACKET
    }

    pub fn allows_live(&self) -> bool {
        self.live > -self.debt_limit()
    }

    pub fn allows_bulk(&self) -> bool {
        self.pouring && self.bulk > 0.0
    }

    /// Payloads are sent whatever the debt. It stops growing here, so that it is soon repaid.
    pub fn spend_live(&mut self, bytes: usize) {
        self.live = (self.live - bytes as f64).max(-4.0 * self.debt_limit());
    }

    pub fn spend_bulk(&mut self, bytes: usize) {
        self.bulk -= bytes as f64;
        self.pouring &= self.bulk > 0.0;
    }

    /// Gives up the rest of the batch that is leaving.
    pub fn end_batch(&mut self) {
        (self.bulk, self.pouring) = (self.bulk.min(0.0), false);
    }

    pub fn end_flush(&mut self, is_bulk_waiting: bool) {
        (self.bulk_waiting, self.flushed_at) = (is_bulk_waiting, self.refilled_at);
    }

    /// Bytes on the link that live traffic can use now, and have repaid in `secs`.
    pub fn live_budget(&self, secs: f64) -> f64 {
        (self.live + self.live_rate() * secs).max(0.0)
    }

    /// When live messages can leave again.
    pub fn next_live(&self) -> Time {
        self.when((-self.debt_limit() - self.live) / self.live_rate())
    }

    /// When bulk can leave again, at the earliest.
    pub fn next_bulk(&self) -> Time {
        self.when((self.batch - self.bulk) / self.rate)
    }

    fn when(&self, secs: f64) -> Time {
        self.refilled_at.after_secs(secs.max(BATCH_SECS / 2.0))
    }
}
