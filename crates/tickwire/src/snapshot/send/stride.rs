//! Trading a few bytes for much work, on a server that codes the same pages many times over.
//!
//! Clients share a body only if they have the same baselines, and those follow from their lag. If
//! only every second or fourth snapshot serves as a baseline, several lags come to the same.

use crate::snapshot::Seq;

const LONGEST: Seq = 4;
/// The snapshots between two decisions.
const PERIOD: Seq = 32;
/// Changes coded in a snapshot, and bodies for each page. Above both, the stride doubles; it halves
/// again below a quarter of the first or half of the second.
const HEAVY_CHANGES: usize = 8192;
const HEAVY_BODIES: usize = 4;

/// The work that went into shared bodies.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Effort {
    pub changes: usize,
    pub bodies: usize,
    pub pages: usize,
}

#[derive(Debug)]
pub(super) struct Stride(Seq);

impl Default for Stride {
    fn default() -> Self {
        Self(1)
    }
}

impl Stride {
    pub fn adapt(&mut self, seq: Seq, effort: impl FnOnce() -> Effort) {
        if !seq.is_multiple_of(PERIOD) {
            return;
        }
        let Effort { changes, bodies, pages } = effort();
        if changes > HEAVY_CHANGES && bodies > HEAVY_BODIES * pages {
            self.0 = (2 * self.0).min(LONGEST);
        } else if 4 * changes < HEAVY_CHANGES || 2 * bodies < HEAVY_BODIES * pages {
            self.0 = self.0.div_ceil(2);
        }
    }

    /// Whether a snapshot is to serve as a baseline of shared pages.
    #[inline]
    pub fn favours(&self, seq: Seq) -> bool {
        seq & (self.0 - 1) == 0
    }
}
