//! How much is lost, and whether sending less would help.
//!
//! A policer or a short queue drops packets without delaying them, and so does a bad radio. Only an
//! experiment tells them apart: when loss rises above what is usual, send less. If the loss stays,
//! it is the link's own, becomes what is usual, and the rate comes back.

use std::mem::take;

use crate::Time;
use crate::limits::MAX_DATAGRAM_BYTES;

/// Redundancy aims to leave this share of small reliable messages to wait for a resend.
const RESIDUAL_LOSS: f64 = 5e-4;
const MAX_EXTRA_COPIES: u8 = 6;
/// A verdict rests on at least this many packets, sent over at least this long.
const WINDOW_PACKETS: u32 = 48;
const WINDOW_SECS: f64 = 0.1;
/// Loss above this is never taken for the link's own.
const MAX_USUAL_LOSS: f64 = 0.7;
/// The most that one step cuts from the rate.
const MAX_CUT: f64 = 0.75;
/// Traffic below this many bytes a second is not held back on suspicion.
const LIGHT_RATE: f64 = 32_000.0;
/// While the rate is in full use, what is usual fades over this long, so that it is tested again.
const DOUBT_SECS: f64 = 30.0;
/// Many flows that overfill a link together each find that the loss is not their doing. So from this
/// loss on, none takes more than ten times what TCP would, as RFC 8084's circuit breakers have it.
const BREAKER_LOSS: f64 = 0.1;
const TEN_TCP_FLOWS_BYTES: f64 = 10.0 * 1.22 * MAX_DATAGRAM_BYTES as f64;

/// The share of recent packets that were lost.
#[derive(Debug, Default)]
pub(super) struct LossRate {
    slow: f64,
    fast: f64,
    packets: u16,
}

impl LossRate {
    pub fn add(&mut self, lost: bool) {
        let sample = f64::from(u8::from(lost));
        self.packets = (self.packets + 1).clamp(16, 256);
        self.slow += (sample - self.slow) / f64::from(self.packets);
        self.fast += (sample - self.fast) / 32.0;
        // Left alone they would decay into subnormal numbers, which are slow to compute with.
        if self.slow < 1e-6 {
            (self.slow, self.fast) = (0.0, 0.0);
        }
    }

    /// Steady, but quick to follow a sudden turn for the worse.
    pub fn get(&self) -> f64 {
        self.slow.max(self.fast / 2.0)
    }

    /// How many more times to send a small reliable message without waiting to hear of a loss.
    pub fn extra_copies(&self) -> u8 {
        let loss = self.get();
        let (mut copies, mut all_lost) = (0, loss);
        while all_lost > RESIDUAL_LOSS && copies < MAX_EXTRA_COPIES {
            all_lost *= loss;
            copies += 1;
        }
        copies
    }
}

/// What the packets say about the rate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    /// Go down to `rate`, in bytes a second.
    Cut { rate: f64, used_rate: f64 },
    /// Cutting did not help, so go back to this rate.
    Restore(f64),
}

#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    packets: u32,
    lost: u32,
}

impl Tally {
    fn loss(self) -> f64 {
        f64::from(self.lost) / f64::from(self.packets)
    }

    /// How far its loss may be from `true_loss` by chance, for each standard deviation.
    fn noise(self, true_loss: f64) -> f64 {
        (true_loss.max(0.01) * (1.0 - true_loss) / f64::from(self.packets)).sqrt()
    }

    fn and(self, other: Self) -> Self {
        Self { packets: self.packets + other.packets, lost: self.lost + other.lost }
    }
}

#[derive(Debug, Clone, Copy, Default)]
enum Investigation {
    #[default]
    None,
    /// One window was bad, as one is after a short outage. The next decides.
    Suspicion(Tally),
    Experiment {
        rate_before: f64,
        before: Tally,
        loss_if_ours: f64,
    },
}

#[derive(Debug, Default)]
pub(super) struct LossClassifier {
    usual: f64,
    investigation: Investigation,
    window_start: Time,
    window: Tally,
    bytes: u64,
    newest_sent_at: Time,
}

impl LossClassifier {
    /// The loss that the link has at any rate.
    pub fn usual(&self) -> f64 {
        self.usual
    }

    /// The highest rate that is fair at the usual loss.
    pub fn ceiling(&self, round_trip_secs: f64) -> f64 {
        if self.usual < BREAKER_LOSS {
            return f64::INFINITY;
        }
        (TEN_TCP_FLOWS_BYTES / (round_trip_secs * self.usual.sqrt())).max(LIGHT_RATE)
    }

    pub fn is_experimenting(&self) -> bool {
        matches!(self.investigation, Investigation::Experiment { .. })
    }

    pub fn add(&mut self, sent_at: Time, bytes: u16, lost: bool) {
        if sent_at >= self.window_start {
            self.window = self.window.and(Tally { packets: 1, lost: lost.into() });
            self.bytes += u64::from(bytes);
            self.newest_sent_at = self.newest_sent_at.max(sent_at);
        }
    }

    /// Judges the window if it is complete. `rate` is the allowed rate.
    pub fn classify(&mut self, now: Time, rate: f64) -> Option<Verdict> {
        let span = self.newest_sent_at.secs_since(self.window_start);
        if self.window.packets < WINDOW_PACKETS || span < WINDOW_SECS {
            return None;
        }
        let used_rate = take(&mut self.bytes) as f64 / span;
        let (window, investigation) = (take(&mut self.window), take(&mut self.investigation));
        let loss = window.loss();
        self.window_start = self.newest_sent_at;

        if let Investigation::Experiment { rate_before, before, loss_if_ours } = investigation {
            let has_helped = loss < (before.loss() + loss_if_ours) / 2.0
                && loss < before.loss() - 1.5 * window.noise(before.loss());
            if !has_helped && loss < MAX_USUAL_LOSS {
                self.usual = before.and(window).loss().min(MAX_USUAL_LOSS);
                return Some(Verdict::Restore(rate_before));
            }
            self.usual = self.usual.min(loss);
        }
        let (usual, is_in_full_use) = (self.usual, used_rate > 0.7 * rate);
        if !is_in_full_use && used_rate < LIGHT_RATE {
            self.usual += (loss.min(MAX_USUAL_LOSS) - usual) / 4.0;
            return None;
        }
        if loss <= usual + 2.5 * window.noise(usual) + 0.02 {
            let doubt = if is_in_full_use { (span / DOUBT_SECS).min(0.5) } else { 0.0 };
            let drift = if is_in_full_use { 0.0 } else { (loss - usual) / 16.0 };
            self.usual = (usual * (1.0 - doubt) + drift).min(MAX_USUAL_LOSS);
            return None;
        }
        let before = match investigation {
            Investigation::Suspicion(first) if first.loss() < 2.0 * loss => first.and(window),
            Investigation::Experiment { .. } => window,
            _ => {
                self.investigation = Investigation::Suspicion(window);
                return None;
            }
        };
        let arrived = 1.0 - before.loss();
        let kept = (0.9 * arrived).max(1.0 - MAX_CUT);
        let loss_if_ours = (1.0 - arrived / kept).max(usual);
        self.investigation = Investigation::Experiment { rate_before: rate, before, loss_if_ours };
        self.window_start = now;
        Some(Verdict::Cut { rate: used_rate.min(rate) * kept, used_rate })
    }
}
