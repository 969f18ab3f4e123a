//! Values between two records.
//!
//! The smooth numbers of a record are taken out as floats, one for each op of its layout, worked
//! on, and laid over the record again by a [`Reader`].

use super::flat::Record;
use super::layout::{Layout, OpKind};
use super::reader::Reader;

/// How a smooth number moves.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Blending {
    Line,
    /// It wraps at this much.
    Turn(f64),
    /// It is the first of the four floats of a rotation.
    Rotation,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Smooth {
    pub op: usize,
    pub course: Blending,
    /// It is inside an option or a variant.
    pub optional: bool,
}

impl Smooth {
    fn ops(&self) -> std::ops::Range<usize> {
        self.op..self.op + if self.course == Blending::Rotation { 4 } else { 1 }
    }
}

/// The smooth numbers of a record, or a change of them. NaN stands for "as in the record".
#[derive(Debug, Clone, Default)]
pub(crate) struct Floats(pub(super) Vec<f64>);

impl Floats {
    pub fn of(layout: &Layout, record: Record<'_>) -> Self {
        let mut floats = vec![f64::NAN; if layout.is_smooth() { layout.ops.len() } else { 0 }];
        for op in layout.smooth.iter().flat_map(Smooth::ops) {
            floats[op] = Reader::float_at(layout, record, op);
        }
        Self(floats)
    }

    /// `share` of the way from one record to another. Beyond one, it goes on in a straight line.
    pub fn between(layout: &Layout, from: Record<'_>, to: Record<'_>, share: f64) -> Self {
        let (mut floats, change) = (Self::of(layout, from), Self::change(layout, from, to));
        floats.add(layout, &change, share);
        floats
    }

    /// What leads from one record to another, the short way round.
    pub fn change(layout: &Layout, from: Record<'_>, to: Record<'_>) -> Self {
        let choices = layout.ops.iter().filter(|op| matches!(op.kind, OpKind::Choice(_)));
        let same_variants = { choices }.all(|op| from.scalars[op.at] == to.scalars[op.at]);
        let (Self(from), Self(mut change)) = (Self::of(layout, from), Self::of(layout, to));
        for smooth in &layout.smooth {
            let (from, change) = (&from[smooth.ops()], &mut change[smooth.ops()]);
            let opposed = smooth.course == Blending::Rotation && dot(from, change) < 0.0;
            for (from, change) in from.iter().zip(change) {
                let mut amount = if opposed { -*change } else { *change } - from;
                if let Blending::Turn(turn) = smooth.course {
                    amount = wrap(amount, turn);
                }
                let is_usable = amount.is_finite() && (same_variants || !smooth.optional);
                *change = if is_usable { amount } else { 0.0 };
            }
        }
        Self(change)
    }

    /// Moves these numbers by `share` of a change.
    pub fn add(&mut self, layout: &Layout, change: &Self, share: f64) {
        for smooth in layout.smooth.iter().filter(|_| change.0.len() == layout.ops.len()) {
            let (floats, change) = (&mut self.0[smooth.ops()], &change.0[smooth.ops()]);
            if share == 0.0 || change.iter().all(|&amount| amount == 0.0) {
                continue;
            }
            floats.iter_mut().zip(change).for_each(|(float, amount)| *float += share * amount);
            match smooth.course {
                Blending::Line => {}
                Blending::Turn(turn) => floats[0] = wrap(floats[0], turn),
                // Zero over zero leaves the record's own rotation.
                Blending::Rotation => {
                    let length = dot(floats, floats).sqrt();
                    floats.iter_mut().for_each(|part| *part /= length);
                }
            }
        }
    }

    /// Adds `share` of another change to this one.
    pub fn accumulate(&mut self, other: &Self, share: f64) {
        self.0.iter_mut().zip(&other.0).for_each(|(sum, amount)| *sum += share * amount);
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn wrap(angle: f64, turn: f64) -> f64 {
    angle - turn * (angle / turn).round()
}
