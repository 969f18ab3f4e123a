//! Facts about a record that choose which statistics apply to one of its scalars.

use smallvec::SmallVec;

use super::predict::Scene;
use crate::schema::layout::ScalarKind;

/// The most features of one choice, and the most contexts that they may make together.
pub(in crate::snapshot) const MAX_FEATURES: usize = 3;
pub(in crate::snapshot) const MAX_CONTEXTS: usize = 256;
/// The most values that [`Feature::Is`] and [`Feature::Was`] tell apart.
pub(in crate::snapshot) const MAX_VALUES: usize = 15;

/// The scale of a size that runs from 0 to 15: every step, every other, or only zero and not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::snapshot) enum Grain {
    Fine,
    Coarse,
    Binary,
}

pub(in crate::snapshot) const GRAINS: [Grain; 3] = [Grain::Fine, Grain::Coarse, Grain::Binary];

impl Grain {
    const fn len(self) -> usize {
        match self {
            Self::Fine => 16,
            Self::Coarse => 6,
            Self::Binary => 2,
        }
    }

    #[inline(always)]
    fn apply(self, size: u8) -> usize {
        const SCALES: [[u8; 16]; 3] = [
            [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
            [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 5, 5, 5, 5, 5],
            [0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1],
        ];
        SCALES[self as usize][usize::from(size & 15)].into()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::snapshot) enum Feature {
    /// How old the baseline is.
    Age,
    /// How far this scalar is expected to move.
    Drift(Grain),
    /// How far a scalar moved between the two baselines.
    LastChange(u32, Grain),
    /// How surprising an earlier scalar was.
    Surprise(u32, Grain),
    /// Which of these values an earlier scalar has now.
    Is(u32, Box<[u64]>),
    /// Which of these values a scalar had in the baseline.
    Was(u32, Box<[u64]>),
}

/// Inline, so that a model lies in few cache lines.
pub(in crate::snapshot) type Features = SmallVec<[Feature; MAX_FEATURES]>;

const AGES: [u8; 16] = [0, 0, 1, 2, 3, 4, 5, 6, 6, 7, 7, 7, 7, 8, 8, 9];

impl Feature {
    /// The number of values that the feature takes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Age => usize::from(AGES[15]) + 1,
            Self::Drift(grain) | Self::LastChange(_, grain) | Self::Surprise(_, grain) => {
                grain.len()
            }
            Self::Is(_, values) | Self::Was(_, values) => values.len() + 1,
        }
    }

    #[inline(always)]
    pub fn of(&self, scene: &impl Scene, scalar: usize, drift: f64) -> usize {
        let index = |values: &[u64], value| {
            values.iter().position(|&known| known == value).map_or(0, |at| at + 1)
        };
        match *self {
            Self::Age => AGES[scene.timing().age.min(15) as usize].into(),
            Self::Drift(grain) => grain.apply(size(scene.kind(scalar), drift)),
            Self::LastChange(other, Grain::Binary) => {
                (scene.base(other as usize) != scene.older(other as usize)).into()
            }
            Self::LastChange(other, grain) => {
                grain.apply(size(scene.kind(other as usize), scene.last_change(other as usize)))
            }
            Self::Surprise(other, grain) => grain.apply(scene.surprise(other as usize)),
            Self::Is(other, ref values) => index(values, scene.now(other as usize)),
            Self::Was(other, ref values) => index(values, scene.base(other as usize)),
        }
    }
}

#[inline(always)]
pub(in crate::snapshot) fn context(
    features: &[Feature],
    scene: &impl Scene,
    scalar: usize,
    drift: f64,
) -> usize {
    let mut context = 0;
    for feature in features {
        context = context * feature.len() + feature.of(scene, scalar, drift);
    }
    context
}

pub(in crate::snapshot) fn contexts(features: &[Feature]) -> usize {
    features.iter().map(Feature::len).product()
}

/// The power of two at or below a number's magnitude.
#[inline(always)]
pub(super) fn exponent(value: f64) -> i32 {
    (value.to_bits() >> 52 & 0x7ff) as i32 - 1023
}

/// A change on a scale from 0 to 15, one step for each doubling.
#[inline(always)]
fn size(kind: ScalarKind, change: f64) -> u8 {
    match kind {
        ScalarKind::Int { .. } => (exponent(change) + 2).clamp(0, 15) as u8,
        _ if change == 0.0 => 0,
        _ => (exponent(change) + 5).clamp(1, 15) as u8,
    }
}
