//! Whether a connection is open, and how it ends: by a timeout, or by telling the peer why.

use std::time::Duration;

use crate::Time;
use crate::limits::CLOSE_LINGER;
use crate::transport::Reason;

const CLOSE_ATTEMPTS: u8 = 24;
const CLOSE_INTERVAL_SECS: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Open,
    /// What was queued still goes out, and a server takes in nothing new.
    Lingering {
        until: Time,
        /// If it lingers for as long as messages arrive: how many bytes had when it last looked.
        delivered_bytes: Option<u64>,
    },
    /// We repeat the reason until the peer confirms it.
    Closing {
        next: Time,
        attempts_left: u8,
    },
    Closed,
}

#[derive(Debug)]
pub(super) struct Lifecycle {
    phase: Phase,
    reason: Option<Reason>,
    heard_at: Time,
    owes_confirmation: bool,
}

impl Lifecycle {
    pub fn new(now: Time) -> Self {
        Self { phase: Phase::Open, reason: None, heard_at: now, owes_confirmation: false }
    }

    pub fn reason(&self) -> Option<&Reason> {
        self.reason.as_ref()
    }

    pub fn heard_at(&self) -> Time {
        self.heard_at
    }

    pub fn on_heard(&mut self, now: Time) {
        self.heard_at = now;
    }

    /// Our own stall of this length must not count as the peer's silence.
    pub fn extend_deadlines(&mut self, stall: Duration, now: Time) {
        self.heard_at = (self.heard_at + stall).min(now);
        if let Phase::Lingering { until, delivered_bytes: Some(_) } = &mut self.phase {
            *until += stall;
        }
    }

    /// Whether data and acknowledgements still flow.
    pub fn is_sending(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Lingering { .. })
    }

    /// A client that lingers still listens, so that a server which closes too need not wait.
    pub fn is_receiving(&self, is_client: bool, now: Time) -> bool {
        match self.phase {
            Phase::Open => true,
            Phase::Lingering { until, .. } => is_client && now < until,
            Phase::Closing { .. } | Phase::Closed => false,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    pub fn owes_confirmation(&self) -> bool {
        self.owes_confirmation
    }

    pub fn take_confirmation(&mut self) -> bool {
        std::mem::take(&mut self.owes_confirmation)
    }

    /// A second call can only bring the deadline forward.
    pub fn linger(&mut self, reason: Reason, deadline: Time) {
        self.reason.get_or_insert(reason);
        let until = match self.phase {
            Phase::Open => deadline,
            Phase::Lingering { until, .. } => until.min(deadline),
            Phase::Closing { .. } | Phase::Closed => return,
        };
        self.phase = Phase::Lingering { until, delivered_bytes: None };
    }

    /// Lingers until nothing more has been delivered for [`CLOSE_LINGER`].
    pub fn linger_while_delivering(&mut self, reason: Reason, delivered_bytes: u64, now: Time) {
        if self.phase == Phase::Open {
            let (until, delivered_bytes) = (now + CLOSE_LINGER, Some(delivered_bytes));
            (self.phase, self.reason) = (Phase::Lingering { until, delivered_bytes }, Some(reason));
        }
    }

    pub fn on_delivered(&mut self, bytes: u64, now: Time) {
        if let Phase::Lingering { until, delivered_bytes: Some(before) } = &mut self.phase
            && std::mem::replace(before, bytes) < bytes
        {
            *until = now + CLOSE_LINGER;
        }
    }

    /// Returns whether lingering has just ended, so that all that is queued has to be given up.
    pub fn stop_lingering(&mut self, now: Time, is_drained: impl FnOnce() -> bool) -> bool {
        let is_over =
            matches!(self.phase, Phase::Lingering { until, .. } if now >= until || is_drained());
        if is_over {
            self.phase = Phase::Closing { next: now, attempts_left: CLOSE_ATTEMPTS };
        }
        is_over
    }

    /// Whether to send the reason now.
    pub fn take_close_attempt(&mut self, now: Time) -> bool {
        let Phase::Closing { next, attempts_left } = self.phase else { return false };
        if now >= next {
            self.phase = match attempts_left - 1 {
                0 => Phase::Closed,
                attempts_left => {
                    Phase::Closing { next: now.after_secs(CLOSE_INTERVAL_SECS), attempts_left }
                }
            };
        }
        now >= next
    }

    pub fn next_wake(&self) -> Time {
        match self.phase {
            Phase::Lingering { until: time, .. } | Phase::Closing { next: time, .. } => time,
            Phase::Open | Phase::Closed => Time::NEVER,
        }
    }

    /// Ends a connection that has no peer to tell yet.
    pub fn close_silently(&mut self, reason: Reason) {
        self.reason.get_or_insert(reason);
        self.phase = Phase::Closed;
    }

    pub fn on_peer_closed(&mut self, reason: Reason) {
        self.close_silently(reason);
        self.owes_confirmation = true;
    }

    pub fn on_close_confirmed(&mut self) {
        if matches!(self.phase, Phase::Closing { .. }) {
            self.phase = Phase::Closed;
        }
    }
}
