//! Values between two records.
//!
//! The smooth numbers of a record are taken out as floats, one for each op of its layout, worked
//! on, and laid over the record again by a [`Reader`].

use smallvec::{SmallVec, smallvec};

use super::flat::{Flat, Record};
use super::layout::{Layout, Op, OpKind};
use super::reader::Reader;
use super::writer::Writer;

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
pub(crate) struct Floats(pub(super) SmallVec<[f64; 12]>);

impl Floats {
    pub fn of(layout: &Layout, record: Record<'_>) -> Self {
        let mut floats: SmallVec<_> =
            smallvec![f64::NAN; if layout.is_smooth() { layout.ops.len() } else { 0 }];
        for op in layout.smooth.iter().flat_map(Smooth::ops) {
            floats[op] = Reader::float_at(layout, record, op);
        }
        Self(floats)
    }

    /// `share` of the way from one record to another. Beyond one, it goes on in a straight line.
    pub fn between(layout: &Layout, from: Record<'_>, to: Record<'_>, share: f64) -> Self {
        if !layout.is_smooth() {
            return Self::default();
        }
        if layout.smooth.iter().any(|it| it.optional || it.course == Blending::Rotation) {
            let (mut floats, change) = (Self::of(layout, from), Self::change(layout, from, to));
            floats.add(layout, &change, share);
            return floats;
        }
        // The same in one pass, since a view does this for all that moves.
        let mut floats: SmallVec<_> = smallvec![f64::NAN; layout.ops.len()];
        for &Smooth { op, course, .. } in &layout.smooth {
            let start = Reader::float_at(layout, from, op);
            let wrap = |number| {
                if let Blending::Turn(turn) = course { wrap(number, turn) } else { number }
            };
            let amount = wrap(Reader::float_at(layout, to, op) - start);
            let is_still = share == 0.0 || amount == 0.0 || !amount.is_finite();
            floats[op] = if is_still { start } else { wrap(start + share * amount) };
        }
        Self(floats)
    }

    /// Over the smooth numbers that are no angles or rotations.
    pub(super) fn squared_distance(layout: &Layout, from: Record<'_>, to: Record<'_>) -> f64 {
        let Self(change) = Self::change(layout, from, to);
        let lines = layout.smooth.iter().filter(|it| it.course == Blending::Line);
        lines.map(|it| change[it.op].powi(2)).sum()
    }

    /// What leads from one record to another, the short way round.
    fn change(layout: &Layout, from: Record<'_>, to: Record<'_>) -> Self {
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
    fn add(&mut self, layout: &Layout, change: &Self, share: f64) {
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
}

/// What turns the smooth numbers of one record into those of another. A share of it can be laid over
/// later records, to hide a jump.
#[derive(Debug, Clone)]
pub(crate) struct Offset(Floats);

impl Offset {
    /// `None` if the two do not differ.
    pub fn between(layout: &Layout, from: Record<'_>, to: Record<'_>) -> Option<Self> {
        let mut change = Floats::change(layout, from, to);
        if change.0.iter().all(|amount| amount.is_nan() || *amount == 0.0) {
            return None;
        }
        // A rotation may flip its sign later, so it takes a turn and no sum.
        let (from, to) = (Floats::of(layout, from), Floats::of(layout, to));
        for ops in rotations(layout) {
            let ([w, x, y, z], to) = (quaternion(&from.0[ops.clone()]), &to.0[ops.clone()]);
            let turn = multiply(quaternion(to), [w, -x, -y, -z]);
            let is_turned = change.0[ops.clone()].iter().any(|&amount| amount != 0.0);
            let turn = if is_turned { turn.map(|it| it * turn[0].signum()) } else { IDENTITY };
            change.0[ops].copy_from_slice(&turn);
        }
        Some(Self(change))
    }

    pub fn apply(&self, layout: &Layout, floats: &mut Floats, share: f64) {
        for smooth in &layout.smooth {
            let (floats, change) = (&mut floats.0[smooth.ops()], &self.0.0[smooth.ops()]);
            match smooth.course {
                Blending::Line => floats[0] += share * change[0],
                Blending::Turn(turn) => floats[0] = wrap(floats[0] + share * change[0], turn),
                Blending::Rotation => {
                    let turn: [f64; 4] = std::array::from_fn(|at| {
                        IDENTITY[at] + share * (change[at] - IDENTITY[at])
                    });
                    let length = dot(&turn, &turn).sqrt();
                    let turned = multiply(turn.map(|it| it / length), quaternion(floats));
                    floats.copy_from_slice(&turned);
                }
            }
        }
    }

    /// A record of an exact layout with a share of it laid over that.
    pub fn added_to(&self, layout: &Layout, record: Record<'_>, share: f64) -> Flat {
        let (mut floats, mut sum) = (Floats::of(layout, record), Flat::default());
        self.apply(layout, &mut floats, share);
        sum.push(record);
        for op in layout.smooth.iter().filter(|it| !it.optional).flat_map(Smooth::ops) {
            Writer::edit(layout, &mut sum, op, |out| out.float(floats.0[op]));
        }
        sum
    }
}

impl Layout {
    /// What of a record is needed to blend toward it, without anything that is owner-only.
    pub fn smooth_part(&self, record: Record<'_>) -> Flat {
        let mut part = self.zeros().clone();
        let choices = self.ops.iter().filter(|op| matches!(op.kind, OpKind::Choice(_)));
        let smooth = self.smooth.iter().flat_map(Smooth::ops).map(|op| match &self.ops[op] {
            Op { at, kind: OpKind::Rotation { index, .. } } => at + index,
            op => op.at,
        });
        for at in smooth.chain(choices.map(|op| op.at)).filter(|&at| !self.scalars[at].private) {
            part.scalars[at] = record.scalars[at];
        }
        part
    }
}

/// Which part of a rotation is its real one does not matter here, as long as it is always the same.
const IDENTITY: [f64; 4] = [1.0, 0.0, 0.0, 0.0];

fn rotations(layout: &Layout) -> impl Iterator<Item = std::ops::Range<usize>> + '_ {
    layout.smooth.iter().filter(|it| it.course == Blending::Rotation).map(Smooth::ops)
}

fn quaternion(parts: &[f64]) -> [f64; 4] {
    [parts[0], parts[1], parts[2], parts[3]]
}

fn multiply([a, b, c, d]: [f64; 4], [w, x, y, z]: [f64; 4]) -> [f64; 4] {
    [
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    ]
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub(crate) fn wrap(angle: f64, turn: f64) -> f64 {
    if angle.abs() < turn / 2.0 { angle } else { angle - turn * (angle / turn).round() }
}

/// Goes from 1 to 0 as `progress` goes from 0 to 1, and starts and ends at rest.
pub(crate) fn ease_out(progress: f64) -> f64 {
    let left = (1.0 - progress).clamp(0.0, 1.0);
    left * left * (3.0 - 2.0 * left)
}
