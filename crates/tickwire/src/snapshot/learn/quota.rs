//! What each of many learners may use.
//!
//! It follows from their number alone. If one learner could take what another leaves, the second's
//! models would tell something of the first's data.

use crate::snapshot::Seq;

/// The learners that study in one snapshot: so many, and one more for so many learners.
const TURNS: (usize, usize) = (3, 512);
/// About how many young learners take samples in one.
const EAGER_SAMPLERS: usize = 32;

/// For all learners of one kind together.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::snapshot) struct Limits {
    pub sample_bytes: usize,
    pub model_cells: usize,
}

/// One learner's share of one snapshot.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::snapshot) struct Quota {
    pub limits: Limits,
    /// It may study now.
    pub has_turn: bool,
    /// It may take samples now: while it is young, and later.
    pub may_sample: [bool; 2],
}

impl Limits {
    /// The quota of learner number `index` of `count`. The more there are, the longer each waits for its turn.
    pub fn share(self, index: usize, count: usize, seq: Seq) -> Quota {
        // In powers of two, so that a join seldom makes the others give samples up.
        let parts = count.next_power_of_two();
        let limits =
            Self { sample_bytes: self.sample_bytes / parts, model_cells: self.model_cells / parts };
        let every = |snapshots: usize| (index as u64 + seq).is_multiple_of(snapshots.max(1) as u64);
        let has_turn = every(count.isqrt().max(count / (TURNS.0 + count / TURNS.1)));
        Quota {
            limits,
            has_turn,
            may_sample: [every(count / EAGER_SAMPLERS), every(count.isqrt())],
        }
    }
}
