//! A client's two clocks: the tick that it predicts, and the one that it shows.
//!
//! Each measures against the local time and not against itself, so steering can't oscillate.

use std::collections::VecDeque;

use super::pace::{Envelope, Hand};
use crate::Time;
use crate::limits::MAX_EXTRAPOLATION;
use crate::snapshot::past::Moment;

/// A clock that is this many seconds off jumps or waits.
const LEAP_SECS: f64 = 0.25;
/// A snapshot that is this many seconds later than the last one promised is from a server that stalled.
const STALL_SECS: f64 = 0.5;
/// The share of inputs that loss may make late, and the most packets that each is given for that.
const LATE_SHARE: f64 = 0.0005;
const MAX_TRIES: f64 = 6.0;
/// What an input has to spare even on a perfect link.
const SPARE_TICKS: f64 = 0.25;
const SPARE_SECS: f64 = 0.002;

fn in_ticks(now: Time, rate: f64) -> f64 {
    now.secs_since(Time::ZERO) * rate
}

/// Runs just far enough ahead of the server for inputs to arrive in time.
#[derive(Debug)]
pub(crate) struct InputClock {
    rate: f64,
    /// The server's clock when an input arrives, less the local time of the frame that made it.
    offsets: Envelope,
    /// A tick waits for the next frame. How long depends on this very clock, so a whole frame is
    /// allowed for.
    frames: Envelope,
    frame_at: f64,
    /// The same from the round trip, until the server reports.
    guess: Option<f64>,
    newest_snapshot: u64,
    hand: Option<Hand>,
    /// It has gone back, and the ticks that the client ran beyond it have yet to be given up.
    pub has_restarted: bool,
    restarted_at: f64,
}

impl InputClock {
    pub fn new(rate: u32) -> Self {
        Self {
            rate: rate.into(),
            offsets: Envelope::new(40, 3),
            frames: Envelope::new(64, 4),
            frame_at: 0.0,
            guess: None,
            newest_snapshot: 0,
            has_restarted: false,
            restarted_at: 0.0,
            hand: None,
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
            (self.hand, self.has_restarted, self.restarted_at) = (None, true, self.local_time(now));
        }
    }

    /// The input of `tick`, which was made at the local time `made`, arrived with `slack` to spare.
    pub fn on_report(&mut self, tick: u64, made: f64, slack: f64) {
        if made >= self.restarted_at {
            self.offsets.add(tick as f64 - slack - made, LEAP_SECS * self.rate);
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
        let leap = (LEAP_SECS * self.rate).max(2.0);
        if now - self.frame_at > SPARE_SECS * self.rate {
            self.frames
                .add((now - std::mem::replace(&mut self.frame_at, now)).min(leap / 4.0), leap);
        }
        let target = now
            + self.offsets.estimate().or(self.guess)?
            + margin
            + self.frames.estimate().unwrap_or(0.0);
        let hand = self.hand.get_or_insert(Hand::new(now, target));
        hand.follow(now, target, self.rate, leap);
        if hand.time < earliest as f64 {
            hand.time = target.max(earliest as f64);
        }
        Some(hand.time)
    }

    pub fn local_time(&self, now: Time) -> f64 {
        in_ticks(now, self.rate)
    }
}

/// Runs just far enough behind the snapshots that the next has nearly always arrived.
#[derive(Debug)]
pub(crate) struct ViewClock {
    rate: f64,
    /// The local time at which a snapshot arrives, less the tick of the one before. That covers the
    /// send rate, jitter and loss alike.
    lags: Envelope,
    /// The mean of the local time of arrival less the snapshot's own tick.
    usual_lag: f64,
    /// Of the snapshots that have arrived, ascending.
    ticks: VecDeque<u64>,
    hand: Option<Hand>,
    /// The local time when the hand was last moved.
    now: f64,
}

impl ViewClock {
    pub fn new(rate: u32) -> Self {
        Self {
            rate: rate.into(),
            lags: Envelope::new(256, 3),
            usual_lag: 0.0,
            ticks: VecDeque::new(),
            hand: None,
            now: 0.0,
        }
    }

    pub fn on_snapshot(&mut self, now: Time, tick: u64) {
        let now = in_ticks(now, self.rate);
        match self.ticks.back() {
            Some(&before) if before >= tick => return,
            Some(&before) => {
                self.lags.add(now - before as f64, LEAP_SECS * self.rate + (tick - before) as f64);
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
        let (leap, end) = ((LEAP_SECS * self.rate).max(2.0), self.end()?);
        let hand = self.hand.get_or_insert(Hand::new(self.now, target));
        hand.follow(self.now, target, self.rate, leap);
        // The server has stalled. Nothing beyond the end was shown, so this is no step back.
        if hand.time - target > leap {
            hand.time = hand.time.min(end);
        }
        Some(hand.time)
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
        self.hand.map_or(0.0, |hand| (self.now - self.usual_lag - hand.time).max(0.0) / self.rate)
    }
}
