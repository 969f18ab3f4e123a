//! How much is lost, and whether sending less would help.
//!
//! A policer or a short queue drops packets without delaying them, and so does a bad radio. Only an
//! experiment tells them apart: when loss rises above what is usual, send less. If the loss stays,
//! it is the link's own, becomes what is usual, and the rate comes back.

use crate::Time;

/// Redundancy aims to leave this share of small reliable messages to wait for a resend.
const RESIDUAL_LOSS: f64 = 5e-4;
const MAX_EXTRA_COPIES: u8 = 6;
/// A verdict rests on at least this many packets, sent over at least this long.
const WINDOW_PACKETS: u32 = 48;
const WINDOW_SECS: f64 = 0.1;
/// Loss above this is never taken for the link's own.
const MAX_USUAL_LOSS: f64 = 0.6;
/// The most that one step cuts from the rate.
const MAX_CUT: f64 = 0.3;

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

/// What a window of packets says about the rate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    /// Go down to this rate, in bytes a second.
    Cut(f64),
    /// Cutting did not help, so go back to this rate.
    Restore(f64),
}

#[derive(Debug, Clone, Copy)]
struct Experiment {
    rate_before: f64,
    /// If the loss falls below this, the cut has helped.
    helped_below: f64,
}

#[derive(Debug, Default)]
pub(super) struct LossJudge {
    usual: Option<f64>,
    experiment: Option<Experiment>,
    window_start: Time,
    packets: u32,
    lost: u32,
    bytes: u64,
    /// Packets are judged in order of sending, and only once none before them is still in doubt.
    newest_sent_at: Time,
}

impl LossJudge {
    /// The loss that the link has at any rate.
    pub fn usual(&self) -> f64 {
        self.usual.unwrap_or(0.0)
    }

    pub fn is_experimenting(&self) -> bool {
        self.experiment.is_some()
    }

    pub fn add(&mut self, sent_at: Time, bytes: u16, lost: bool) {
        if sent_at >= self.window_start {
            self.packets += 1;
            self.lost += u32::from(lost);
            self.bytes += u64::from(bytes);
            self.newest_sent_at = self.newest_sent_at.max(sent_at);
        }
    }

    /// Judges the window if it is complete. `rate` is the allowed rate.
    pub fn judge(&mut self, now: Time, rate: f64) -> Option<Verdict> {
        let span = self.newest_sent_at.secs_since(self.window_start);
        if self.packets < WINDOW_PACKETS || span < WINDOW_SECS {
            return None;
        }
        let packets = f64::from(self.packets);
        let loss = f64::from(self.lost) / packets;
        let sent_rate = self.bytes as f64 / span;
        (self.packets, self.lost, self.bytes) = (0, 0, 0);
        self.window_start = self.newest_sent_at;

        let usual = *self.usual.get_or_insert(loss.min(MAX_USUAL_LOSS));
        let experiment = self.experiment.take();
        if let Some(Experiment { rate_before, helped_below }) = experiment
            && (helped_below..MAX_USUAL_LOSS).contains(&loss)
        {
            self.usual = Some(loss);
            return Some(Verdict::Restore(rate_before));
        }
        let chance = 3.0 * (usual.max(0.01) * (1.0 - usual) / packets).sqrt();
        if loss <= usual + chance + 0.02 {
            self.usual = Some(usual + (loss - usual) / if loss < usual { 8.0 } else { 16.0 });
            return None;
        }
        // Traffic far below the allowed rate says nothing about that rate.
        if sent_rate < rate / 4.0 {
            self.usual = Some(((usual + loss) / 2.0).min(MAX_USUAL_LOSS));
            return None;
        }
        let kept = (0.9 * (1.0 - loss) / (1.0 - usual)).max(1.0 - MAX_CUT);
        let loss_if_ours = (1.0 - (1.0 - loss) / kept).max(usual);
        self.experiment = Some(Experiment {
            rate_before: experiment.map_or(rate, |earlier| earlier.rate_before),
            helped_below: (loss + loss_if_ours) / 2.0,
        });
        self.window_start = now;
        Some(Verdict::Cut(sent_rate.min(rate) * kept))
    }
}
