//! The clock of a client's interpolation.

use std::collections::VecDeque;

use super::steering::{RecentPeak, SteeredTime};
use super::{SNAP_SECS, SPARE_SECS, in_ticks};
use crate::Time;
use crate::limits::MAX_EXTRAPOLATION;
use crate::snapshot::history::Moment;

/// Runs just far enough behind the snapshots that the next has nearly always arrived.
#[derive(Debug)]
pub(crate) struct ViewClock {
    rate: f64,
    /// The local time at which a snapshot arrives, less the tick of the one before. That covers the
    /// send rate, jitter and loss alike.
    lags: RecentPeak,
    /// The mean of the local time of arrival less the snapshot's own tick.
    usual_lag: f64,
    /// Of the snapshots that have arrived, ascending.
    ticks: VecDeque<u64>,
    clock: Option<SteeredTime>,
    /// The local time when it was last read.
    now: f64,
}

impl ViewClock {
    pub fn new(rate: u32) -> Self {
        Self {
            rate: rate.into(),
            lags: RecentPeak::new(256, 3),
            usual_lag: 0.0,
            ticks: VecDeque::new(),
            clock: None,
            now: 0.0,
        }
    }

    pub fn on_snapshot(&mut self, now: Time, tick: u64) {
        let now = in_ticks(now, self.rate);
        match self.ticks.back() {
            Some(&before) if before >= tick => return,
            Some(&before) => {
                self.lags.add(now - before as f64, SNAP_SECS * self.rate + (tick - before) as f64);
                self.usual_lag += (now - tick as f64 - self.usual_lag) / 16.0;
            }
            None => self.usual_lag = now - tick as f64,
        }
        self.ticks.push_back(tick);
        self.ticks.drain(..self.ticks.len().saturating_sub(1024));
    }

    /// The time to show now, in ticks.
    pub fn read(&mut self, now: Time) -> Option<f64> {
        self.now = in_ticks(now, self.rate);
        let target = self.now - self.lags.estimate()? - SPARE_SECS * self.rate;
        let (snap, end) = ((SNAP_SECS * self.rate).max(2.0), self.end()?);
        let clock = self.clock.get_or_insert(SteeredTime::new(self.now, target));
        clock.follow(self.now, target, self.rate, snap);
        // The server has stalled. Nothing beyond the end was shown, so this is no step back.
        if clock.time - target > snap {
            clock.time = clock.time.min(end);
        }
        Some(clock.time)
    }

    /// The latest time that the snapshots so far can show.
    pub fn end(&self) -> Option<f64> {
        Some(*self.ticks.back()? as f64 + self.reach())
    }

    /// The ticks for which motion goes on beyond the newest snapshot.
    pub fn reach(&self) -> f64 {
        MAX_EXTRAPOLATION.as_secs_f64() * self.rate
    }

    /// Where a time lies among the snapshots that have arrived.
    pub fn moment(&self, time: f64) -> Option<Moment> {
        let end = self.end()?;
        let next =
            self.ticks.partition_point(|&tick| tick as f64 <= time).min(self.ticks.len() - 1);
        let (from, to) = (self.ticks[next.saturating_sub(1)], self.ticks[next]);
        Some(Moment::between(from, to, time.min(end)))
    }

    pub fn delay_secs(&self) -> f64 {
        self.clock
            .map_or(0.0, |clock| (self.now - self.usual_lag - clock.time).max(0.0) / self.rate)
    }
}
