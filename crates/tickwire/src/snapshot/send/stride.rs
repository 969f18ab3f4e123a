//! Trading a few bytes for much work, on a server that codes the same pages many times over.
//!
//! Clients share a body only if they have the same baselines, and those follow from their lag. If
//! only every second or fourth snapshot serves as a baseline, several lags come to the same.

use super::bodies::Versions;
use crate::snapshot::Seq;
use crate::snapshot::mask::Mask;

const LONGEST: Seq = 4;
/// The snapshots between two decisions.
const PERIOD: Seq = 32;
/// Changes coded in a snapshot, and bodies for each page. Above both, the stride doubles; it halves
/// again below a quarter of the first or half of the second.
const HEAVY_CHANGES: usize = 8192;
const HEAVY_BODIES: usize = 4;

/// A shared body: what it is coded from, its slots, and how many of them have changed.
pub(super) type Coded = (Versions, Mask, usize);

#[derive(Debug)]
pub(super) struct Stride {
    snapshots: Seq,
    coded: Vec<Coded>,
}

impl Default for Stride {
    fn default() -> Self {
        Self { snapshots: 1, coded: Vec::new() }
    }
}

impl Stride {
    /// A body that several threads have coded counts once, so their number changes no byte.
    pub fn adapt(&mut self, seq: Seq, coded: impl Iterator<Item = Coded>) {
        if !seq.is_multiple_of(PERIOD) {
            return;
        }
        self.coded.clear();
        self.coded.extend(coded);
        self.coded.sort_unstable();
        self.coded.dedup();
        let (bodies, changes) = (self.coded.len(), self.coded.iter().map(|it| it.2).sum::<usize>());
        let pages = self.coded.chunk_by(|a, b| a.0.page_version == b.0.page_version).count();
        if changes > HEAVY_CHANGES && bodies > HEAVY_BODIES * pages {
            self.snapshots = (2 * self.snapshots).min(LONGEST);
        } else if 4 * changes < HEAVY_CHANGES || 2 * bodies < HEAVY_BODIES * pages {
            self.snapshots = self.snapshots.div_ceil(2);
        }
    }

    /// Whether a snapshot is to serve as a baseline of shared pages.
    #[inline]
    pub fn favours(&self, seq: Seq) -> bool {
        seq & (self.snapshots - 1) == 0
    }
}
