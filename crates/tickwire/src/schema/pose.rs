//! Where an entity is and how it is turned, and the fields that say so.

use std::f64::consts::TAU;

use super::flat::{Flat, Record};
use super::layout::{Layout, OpKind};
use super::reader::Reader;
use super::writer::Writer;

/// A place and an orientation in the world. In a flat world the third coordinate is zero, and all
/// turns are about that axis.
#[derive(Debug, Clone, Copy, PartialEq)]
#[doc(alias("GlobalTransform", "world transform"))]
pub struct Pose {
    pub(crate) position: [f64; 3],
    /// `x`, `y`, `z` and `w`.
    pub(crate) rotation: [f64; 4],
}

impl Pose {
    pub(crate) const ORIGIN: Self = Self { position: [0.0; 3], rotation: [0.0, 0.0, 0.0, 1.0] };

    /// Where it is.
    pub fn position(self) -> [f32; 3] {
        self.position.map(|it| it as f32)
    }

    /// How it is turned, as a quaternion's `x`, `y`, `z` and `w`.
    pub fn rotation(self) -> [f32; 4] {
        self.rotation.map(|it| it as f32)
    }

    /// How it is turned in a flat world, in radians from -π to π.
    pub fn angle(self) -> f32 {
        self.radians() as f32
    }

    fn radians(self) -> f64 {
        let [.., z, w] = self.rotation;
        (2.0 * w * z).atan2(w * w - z * z)
    }

    /// The pose in the world of what has the pose `child` relative to this one.
    pub(crate) fn then(self, child: Self) -> Self {
        let ([x, y, z], inverse) = (child.position, conjugate(self.rotation));
        let turned = multiply(multiply(self.rotation, [x, y, z, 0.0]), inverse);
        Self {
            position: std::array::from_fn(|axis| self.position[axis] + turned[axis]),
            rotation: multiply(self.rotation, child.rotation),
        }
    }

    /// This pose as `parent` sees it.
    pub(crate) fn relative_to(self, parent: Self) -> Self {
        let position = std::array::from_fn(|axis| self.position[axis] - parent.position[axis]);
        Self { rotation: conjugate(parent.rotation), ..Self::ORIGIN }
            .then(Self { position, ..self })
    }
}

fn conjugate([x, y, z, w]: [f64; 4]) -> [f64; 4] {
    [-x, -y, -z, w]
}

fn multiply([x, y, z, w]: [f64; 4], [a, b, c, d]: [f64; 4]) -> [f64; 4] {
    [
        w * a + x * d + y * c - z * b,
        w * b - x * c + y * d + z * a,
        w * c + x * b - y * a + z * d,
        w * d - x * a - y * b - z * c,
    ]
}

impl Layout {
    /// Of its position: 2 or 3, or 0 without one.
    pub fn dimensions(&self) -> usize {
        self.position.map_or(0, |(_, dimensions)| dimensions)
    }

    /// Whether it has a field that turns a position of so many dimensions.
    pub fn has_orientation(&self, dimensions: usize) -> bool {
        if dimensions == 2 { self.angle.is_some() } else { self.rotation.is_some() }
    }

    /// Whether it is such a field and nothing else.
    pub fn is_orientation(&self, dimensions: usize) -> bool {
        let scalars = if dimensions == 2 { 1 } else { 4 };
        self.has_orientation(dimensions) && self.scalars.len() == scalars && self.parts.is_empty()
    }

    /// Returns whether the position is within its range.
    pub fn put_position(&self, record: &mut Flat, position: [f64; 3]) -> bool {
        let Some((first, dimensions)) = self.position else { return false };
        let is_whole = matches!(self.ops[first].kind, OpKind::Int { .. } | OpKind::WideInt(_));
        let fault = Writer::edit(self, record, first, |out| {
            for &number in &position[..dimensions] {
                if is_whole { out.int(number.round() as i128) } else { out.float(number) }
            }
        });
        fault.is_none()
    }

    pub fn put_orientation(&self, record: &mut Flat, dimensions: usize, pose: Pose) {
        if let Some((op, turn)) = self.angle.filter(|_| dimensions == 2) {
            Writer::edit(self, record, op, |out| out.float(pose.radians() / TAU * turn));
        } else if let Some(op) = self.rotation {
            Writer::edit(self, record, op, |out| {
                pose.rotation.into_iter().for_each(|it| out.float(it))
            });
        }
    }

    /// How far apart two records are: their positions, or else their smooth numbers.
    pub fn distance(&self, from: Record<'_>, to: Record<'_>) -> f64 {
        let places = Reader::new(self, from).place().zip(Reader::new(self, to).place());
        let squared = match places {
            Some((from, to)) => from.iter().zip(to).map(|(from, to)| (to - from).powi(2)).sum(),
            None => super::blend::Floats::squared_distance(self, from, to),
        };
        f64::sqrt(squared)
    }
}

impl Reader<'_> {
    /// The record's position, if it has one.
    pub(crate) fn place(&self) -> Option<[f64; 3]> {
        let (first, dimensions) = self.layout.position?;
        let is_whole =
            matches!(self.layout.ops[first].kind, OpKind::Int { .. } | OpKind::WideInt(_));
        let (mut reader, mut position) = (self.at(first), [0.0; 3]);
        for coordinate in &mut position[..dimensions] {
            *coordinate = if is_whole { reader.int() as f64 } else { reader.float() };
        }
        Some(position)
    }

    /// Its orientation, as [`Layout::has_orientation`] finds it.
    pub(crate) fn orientation(&self, dimensions: usize) -> Option<[f64; 4]> {
        if dimensions == 2 {
            let (op, turn) = self.layout.angle?;
            let (sin, cos) = (self.at(op).float() / turn * TAU / 2.0).sin_cos();
            return Some([0.0, 0.0, sin, cos]);
        }
        let mut reader = self.at(self.layout.rotation?);
        let parts: [f64; 4] = std::array::from_fn(|_| reader.float());
        let length = parts.iter().map(|it| it * it).sum::<f64>().sqrt();
        length.is_normal().then(|| parts.map(|it| it / length))
    }
}
