//! What each of many learners may use.
//!
//! It follows from their number alone. If one learner could take what another leaves, the second's
//! models would tell something of the first's data.

use crate::snapshot::Seq;

/// For all learners of one kind together.
#[derive(Debug, Clone, Copy)]
pub(in crate::snapshot) struct Limits {
    pub sample_bytes: usize,
    pub model_cells: usize,
}

/// One learner's share of one snapshot.
#[derive(Debug, Clone, Copy)]
pub(in crate::snapshot) struct Quota {
    pub limits: Limits,
    /// It may study now.
    pub has_turn: bool,
}

impl Limits {
    /// The quota of learner number `index` of `count`. The work in a snapshot grows with the square
    /// root of the count, and so does the wait for a turn.
    pub fn share(self, index: usize, count: usize, seq: Seq) -> Quota {
        // In powers of two, so that a join seldom makes the others give samples up.
        let parts = count.next_power_of_two();
        let limits =
            Self { sample_bytes: self.sample_bytes / parts, model_cells: self.model_cells / parts };
        Quota { limits, has_turn: (index as u64 + seq).is_multiple_of(count.isqrt().max(1) as u64) }
    }
}
