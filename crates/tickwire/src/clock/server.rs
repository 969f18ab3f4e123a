//! When a server's ticks are due, and which of them end in a snapshot.

use std::time::Duration;

use crate::Time;
use crate::limits::MAX_CATCH_UP;

const FIRST_TICK_PATIENCE: Duration = Duration::from_secs(3);

/// Where the server stands among its ticks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TickTime {
    pub time: Time,
    /// The tick that ran last, and how far the next has come, from 0 to 1.
    pub tick: u64,
    pub phase: f64,
    pub rate: u32,
}

#[derive(Debug, Default)]
pub(crate) struct ServerClock {
    tick_rate: u32,
    send_rate: u32,
    /// The tick that is running or ran last; zero before the first.
    tick: u64,
    /// The caller's timestamp for that tick.
    timestamp: Option<i64>,
    began: Time,
    /// The game has let go of that tick without ending it.
    is_kept_open: bool,
    /// A tick, and when it was due. Later ones count from there, so rounding never adds up. `None`
    /// while the game keeps the pace.
    origin: Option<(u64, Time)>,
    /// A snapshot was put off because the server was catching up.
    owes_snapshot: bool,
    last_snapshot: Time,
    /// Since when clients have waited for the first tick. `NEVER` once the game has been told.
    awaited_since: Option<Time>,
}

impl ServerClock {
    pub fn new(tick_rate: u32, send_rate: u32) -> Self {
        Self { tick_rate, send_rate, ..Self::default() }
    }

    pub fn tick(&self) -> u64 {
        self.tick
    }

    pub fn timestamp(&self) -> Option<i64> {
        self.timestamp
    }

    pub fn began(&self) -> Time {
        self.began
    }

    pub fn at(&self, time: Time) -> TickTime {
        let since = time.secs_since(self.due(self.tick).unwrap_or(self.began));
        let phase = (since * f64::from(self.tick_rate)).min(1.0);
        TickTime { time, tick: self.tick, phase, rate: self.tick_rate }
    }

    fn due(&self, tick: u64) -> Option<Time> {
        let (first, start) = self.origin?;
        Some(start + Duration::from_secs(tick.checked_sub(first)?) / self.tick_rate)
    }

    pub fn next_due(&self) -> Time {
        self.due(self.tick + 1).unwrap_or(Time::ZERO)
    }

    /// Moves on to the next tick if that is due, and returns whether it was.
    pub fn advance_if_due(&mut self, now: Time) -> bool {
        let next = self.tick + 1;
        match self.due(next) {
            Some(due) if due > now => return false,
            Some(due) if now - due > MAX_CATCH_UP => {
                self.origin = Some((next, due + (now - due - MAX_CATCH_UP)));
            }
            Some(_) => {}
            None => self.origin = Some((next, now)),
        }
        (self.tick, self.timestamp, self.began) = (next, None, now);
        true
    }

    /// Moves on to the next tick, for a game that keeps the pace itself.
    pub fn advance(&mut self, now: Time, timestamp: Option<i64>) {
        self.origin = None;
        (self.tick, self.timestamp, self.began) = (self.tick + 1, timestamp, now);
    }

    /// Leaves out so many ticks, and has the next end in a snapshot.
    pub fn skip(&mut self, ticks: u64) {
        self.tick += ticks;
        self.owes_snapshot = true;
    }

    pub fn is_kept_open(&self) -> bool {
        self.is_kept_open
    }

    pub fn set_kept_open(&mut self, is_open: bool) {
        self.is_kept_open = is_open;
    }

    /// Ends the tick, and returns whether a snapshot is to follow it.
    pub fn end_tick(&mut self, now: Time) -> bool {
        let snapshots_by =
            |tick: u64| (tick * u64::from(self.send_rate)).div_ceil(self.tick_rate.into());
        self.owes_snapshot |= snapshots_by(self.tick) > snapshots_by(self.tick - 1);
        // Of a burst of ticks only the last is worth sending, unless the burst never ends.
        let is_catching_up = self.due(self.tick + 1).is_some_and(|due| due <= now);
        let can_wait = is_catching_up && now - self.last_snapshot < self.send_interval();
        let is_due = self.owes_snapshot && !can_wait;
        if is_due {
            self.owes_snapshot = false;
            self.note_snapshot(now);
        }
        is_due
    }

    pub fn note_snapshot(&mut self, now: Time) {
        self.last_snapshot = now;
    }

    /// Whether the game seems to have stopped ticking.
    pub fn is_paused(&self, now: Time) -> bool {
        now - self.last_snapshot > 2 * self.send_interval()
    }

    /// Call it while clients wait for the first tick. It is true once, when that has taken too long.
    pub fn is_first_tick_overdue(&mut self, now: Time) -> bool {
        let is_overdue = now - *self.awaited_since.get_or_insert(now) > FIRST_TICK_PATIENCE;
        if is_overdue {
            self.awaited_since = Some(Time::NEVER);
        }
        is_overdue
    }

    fn send_interval(&self) -> Duration {
        Duration::from_secs(1) / self.send_rate
    }
}
