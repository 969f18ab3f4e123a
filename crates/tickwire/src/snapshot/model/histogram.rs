//! Counts as they travel, and the probabilities that follow from them.
//!
//! A count is sent as its level: zero for none, then one more for each factor of √2.

use crate::wire::table::{CERTAIN, Table};

pub(in crate::snapshot) const MAX_LEVEL: u8 = 47;

/// One count, in the fixed point of [`weight`].
const ONE: u64 = 128;

pub(in crate::snapshot) fn level(count: u32) -> u8 {
    if count == 0 {
        return 0;
    }
    // 1 + round(2 log2(count)), through the fourth power.
    let fourth = u128::from(count).pow(4);
    (fourth.ilog2().div_ceil(2) as u8 + 1).min(MAX_LEVEL)
}

pub(super) fn weight(level: u8) -> u64 {
    match level {
        0 => 0,
        _ if level % 2 == 1 => ONE << (level / 2),
        _ => 181 << (level / 2 - 1),
    }
}

/// Mixes counts with a broader table, which stands in for what has not been seen yet.
///
/// The more different symbols there have been, the likelier another new one is.
pub(super) fn blend(weights: &[u64], fallback: Table<'_>) -> Vec<u16> {
    let kinds = weights.iter().filter(|&&weight| weight > 0).count() as u64;
    let novelty = ONE * (1 + kinds / 2);
    let mixed = weights.iter().enumerate().map(|(symbol, &weight)| {
        weight * u64::from(CERTAIN) + novelty * u64::from(fallback.span(symbol).1)
    });
    Table::cells(&mixed.collect::<Vec<_>>())
}

/// The chance of true in 2^16, given the weights of false and true.
pub(super) fn blend_chance([no, yes]: [u64; 2], fallback: u16) -> u16 {
    let chance = (yes * u64::from(CERTAIN) + ONE * u64::from(fallback)) / (no + yes + ONE);
    chance.clamp(2, u64::from(CERTAIN) - 2) as u16
}
