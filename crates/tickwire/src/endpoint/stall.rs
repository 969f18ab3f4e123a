//! How regularly the game calls: its stalls, how long datagrams wait, and whether it flushes.

use std::time::Duration;

use crate::Time;
use crate::transport::{LocalTime, ReadInterval};

/// A longer time without a call is a stall, and only this much of it counts toward timeouts.
const STALL: Duration = Duration::from_millis(300);
/// With longer frames than this, acknowledgements do not wait for the frame's end.
const MAX_FRAME: Duration = Duration::from_millis(120);

pub(super) struct CallTimes {
    last_call: Time,
    last_read: Time,
    listened_until: Time,
    read_gap: ReadInterval,
    is_stale: bool,
    /// The game's last flush, if nothing was queued and no update ended since.
    flushed_at: Option<Time>,
    updated_at: Time,
}

impl CallTimes {
    pub fn new(now: Time) -> Self {
        Self {
            last_call: now,
            last_read: now,
            listened_until: now,
            read_gap: ReadInterval::default(),
            is_stale: false,
            flushed_at: None,
            updated_at: now,
        }
    }

    /// Returns by how much a stall must extend the timeouts.
    pub fn on_call(&mut self, now: Time) -> Option<Duration> {
        self.is_stale = now - self.listened_until > STALL;
        (now - std::mem::replace(&mut self.last_call, now)).checked_sub(STALL)
    }

    pub fn on_read(&mut self, now: Time) {
        self.read_gap.note(now.secs_since(self.listened_until), now.secs_since(self.last_read));
        (self.last_read, self.listened_until) = (now, now);
    }

    pub fn on_slept(&mut self, timeout: Duration, now: Time) {
        // A machine that was suspended has not been listening.
        self.listened_until = now.min(self.last_call + timeout + STALL);
    }

    pub fn local_time(&self, now: Time) -> LocalTime {
        LocalTime { now, is_stale: self.is_stale, read_gap_secs: self.read_gap.secs() }
    }

    pub fn on_flush(&mut self, now: Time) {
        self.flushed_at = Some(now);
    }

    pub fn on_send(&mut self) {
        self.flushed_at = None;
    }

    /// Ends an update. A game that flushed soon after the last one will do so again, and then the
    /// acknowledgements need no packet of their own.
    pub fn expects_flush(&mut self) -> bool {
        let (before, now) = (self.updated_at, self.last_read);
        self.updated_at = now;
        self.flushed_at.take().is_some_and(|at| at - before < now - at && now - before < MAX_FRAME)
    }
}
