//! What a model may say. Every client gets it, and it is learned from what only some may see.
//!
//! So it holds statistics and no values: the only numbers that it names are small enough to be
//! bins of a histogram. Of an owner-only field it learns how often that changes, and nothing else.

use super::samples::Values;
use crate::schema::layout::LaneKind;
use crate::snapshot::model::predict::number;

/// A model names only whole numbers that are nearer to zero than this.
const NAMEABLE: f64 = 1024.0;
/// A grid is learned only from this many different amounts, or it would be one of them.
pub(super) const MIN_AMOUNTS_ON_GRID: usize = 8;

/// What an owner-only lane looks like to the learner.
pub(super) const VEILED: LaneKind = LaneKind::Int { bits: 1, signed: false };

/// Keeps only whether a lane changed, now and before.
pub(super) fn veil([new, base, older]: Values) -> Values {
    [(new != base).into(), 0, (base != older).into()]
}

pub(super) fn may_name(kind: LaneKind, value: u64) -> bool {
    let number = number(kind, value);
    value == 0 || number != 0.0 && number.fract() == 0.0 && number.abs() < NAMEABLE
}

pub(super) fn may_name_error(steps: i64) -> bool {
    (steps as f64).abs() < NAMEABLE
}
