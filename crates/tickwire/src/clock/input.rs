//! The clock of a client's inputs and predicted entities.

use super::steering::{RecentPeak, SteeredTime};
use super::{SNAP_SECS, SPARE_SECS, in_ticks};
use crate::Time;

/// A snapshot that is this many seconds later than the last one promised is from a server that stalled.
const STALL_SECS: f64 = 0.5;
/// The share of inputs that loss may make late, and the most packets that each is given for that.
const LATE_SHARE: f64 = 0.0005;
const MAX_TRIES: f64 = 6.0;
/// What an input has to spare even on a perfect link.
const SPARE_TICKS: f64 = 0.25;

/// Runs just far enough ahead of the server for inputs to arrive in time.
#[derive(Debug)]
pub(crate) struct InputClock {
    rate: f64,
    /// The server's clock when an input arrives, less the local time of the frame that made it.
    offsets: RecentPeak,
    /// A tick waits for the next frame. How long depends on this very clock, so a whole frame is
    /// allowed for.
    frames: RecentPeak,
    frame_at: f64,
    /// An estimate of `offsets` from the round trip, until the server reports.
    guess: Option<f64>,
    newest_snapshot: u64,
    clock: Option<SteeredTime>,
    /// It has gone back, and the ticks that the client ran beyond it have yet to be given up.
    has_restarted: bool,
    restarted_at: f64,
}

impl InputClock {
    pub fn new(rate: u32) -> Self {
        Self {
            rate: rate.into(),
            offsets: RecentPeak::new(40, 3),
            frames: RecentPeak::new(64, 4),
            frame_at: 0.0,
            guess: None,
            newest_snapshot: 0,
            has_restarted: false,
            restarted_at: 0.0,
            clock: None,
        }
    }

    pub fn on_snapshot(&mut self, now: Time, tick: u64, round_trip_secs: f64) {
        if std::mem::replace(&mut self.newest_snapshot, tick) >= tick {
            return;
        }
        let guess =
            tick as f64 + (round_trip_secs + 0.03) * self.rate + 1.0 - in_ticks(now, self.rate);
        if self
            .guess
            .replace(guess)
            .is_some_and(|old| old - guess > (STALL_SECS * self.rate).max(4.0))
        {
            self.offsets.clear();
            (self.clock, self.has_restarted, self.restarted_at) =
                (None, true, self.local_time(now));
        }
    }

    /// The input of `tick`, which was made at the local time `made`, arrived with `slack` to spare.
    pub fn on_report(&mut self, tick: u64, made: f64, slack: f64) {
        if made >= self.restarted_at {
            self.offsets.add(tick as f64 - slack - made, SNAP_SECS * self.rate);
        }
    }

    /// The time now, in ticks. It is never before `earliest`, which the server has already run.
    pub fn read(
        &mut self,
        now: Time,
        earliest: u64,
        loss: f64,
        ticks_per_packet: f64,
    ) -> Option<f64> {
        let tries =
            (LATE_SHARE.ln() / loss.clamp(LATE_SHARE / 2.0, 0.9).ln()).ceil().min(MAX_TRIES);
        let margin = SPARE_TICKS + SPARE_SECS * self.rate + (tries - 1.0) * ticks_per_packet;
        let now = in_ticks(now, self.rate);
        let snap = (SNAP_SECS * self.rate).max(2.0);
        if now - self.frame_at > SPARE_SECS * self.rate {
            self.frames
                .add((now - std::mem::replace(&mut self.frame_at, now)).min(snap / 4.0), snap);
        }
        let target = now
            + self.offsets.estimate().or(self.guess)?
            + margin
            + self.frames.estimate().unwrap_or(0.0);
        let clock = self.clock.get_or_insert(SteeredTime::new(now, target));
        clock.follow(now, target, self.rate, snap);
        if clock.time < earliest as f64 {
            clock.time = target.max(earliest as f64);
        }
        Some(clock.time)
    }

    pub fn has_restarted(&self) -> bool {
        self.has_restarted
    }

    pub fn acknowledge_restart(&mut self) {
        self.has_restarted = false;
    }

    pub fn local_time(&self, now: Time) -> f64 {
        in_ticks(now, self.rate)
    }
}
