//! The clock of a client's interpolation.

use std::collections::VecDeque;

use super::SPARE_SECS;
use super::schedule::Schedule;
use super::steering::{FAR_SECS, RecentPeak, correction, fast_forward};
use crate::snapshot::history::Moment;

/// After a longer outage the view cuts to the present, since a client keeps only 3 s of the past.
const JUMP_SECS: f64 = 2.8;
const MAX_TICKS: usize = 1024;

/// Runs just far enough behind the snapshots that the next has nearly always arrived.
#[derive(Debug)]
pub(super) struct ViewClock {
    /// The local time at which there was news, less the server's time of the first snapshot that
    /// could have brought it. That covers jitter and loss alike.
    lags: RecentPeak,
    /// The mean of the local time of arrival less the snapshot's own time.
    usual_lag: Option<f64>,
    /// Of the snapshots that have arrived, ascending.
    ticks: VecDeque<u64>,
    /// The reading in ticks, and the local time of that.
    reading: Option<(f64, f64)>,
    /// What it would have read then if no snapshot were missing.
    target: f64,
    delay: f64,
}

impl ViewClock {
    pub fn new() -> Self {
        Self {
            lags: RecentPeak::new(256, 3, FAR_SECS),
            usual_lag: None,
            ticks: VecDeque::new(),
            reading: None,
            target: 0.0,
            delay: 0.0,
        }
    }

    pub fn note_tick(&mut self, tick: u64) {
        if self.ticks.back().is_none_or(|&newest| newest < tick) {
            self.ticks.push_back(tick);
            self.ticks.drain(..self.ticks.len().saturating_sub(MAX_TICKS));
        }
    }

    /// See the fields of these names.
    pub fn measure(&mut self, lag: f64, own_lag: f64) {
        self.lags.add(lag);
        let usual = self.usual_lag.get_or_insert(own_lag);
        *usual += (own_lag - *usual) / 16.0;
    }

    /// The time to show now, in ticks. Snapshots are `interval` seconds apart, and motion goes on
    /// for `reach` ticks beyond the newest.
    pub fn read(
        &mut self,
        now: f64,
        schedule: &Schedule,
        interval: f64,
        reach: f64,
    ) -> Option<f64> {
        let target_time = now - self.lags.estimate()? - interval - SPARE_SECS;
        self.target = schedule.tick_at(target_time);
        let (tick, read_at) = self.reading.unwrap_or((self.target, now));
        let elapsed = now - read_at;
        let error =
            schedule.secs_between(schedule.advance(tick, elapsed, target_time), self.target);
        let missed = (error.min(JUMP_SECS) - FAR_SECS).max(0.0);
        let pause = schedule.pause_tick(target_time).map_or(f64::INFINITY, |tick| tick as f64);
        let end = (*self.ticks.back()? as f64 + reach).min(pause);
        // The target may be a tick that a stalled server has never run.
        let made_up = match error.min(schedule.secs_between(tick, end)) > JUMP_SECS {
            true => error,
            false => {
                correction(error.min(FAR_SECS), elapsed, FAR_SECS) + fast_forward(missed, elapsed)
            }
        };
        let tick = schedule.advance(tick, elapsed + made_up, target_time).min(end);
        self.reading = Some((tick, now));
        self.delay =
            now - self.usual_lag? - target_time + schedule.secs_between(tick, self.target.min(end));
        Some(tick)
    }

    pub fn usual_lag(&self) -> Option<f64> {
        self.usual_lag
    }

    pub fn reading(&self) -> Option<f64> {
        Some(self.reading?.0)
    }

    /// The last reading, or where that would be without an outage.
    pub fn target(&self) -> f64 {
        self.reading().map_or(self.target, |tick| tick.max(self.target))
    }

    /// Where a time lies among the snapshots that have arrived.
    pub fn moment(&self, time: f64) -> Option<Moment> {
        let last = self.ticks.len().checked_sub(1)?;
        let next = self.ticks.partition_point(|&tick| tick as f64 <= time).min(last);
        Some(Moment::between(self.ticks[next.saturating_sub(1)], self.ticks[next], time))
    }

    /// How long after their usual arrival snapshots are shown.
    pub fn delay(&self) -> f64 {
        self.delay
    }
}
