//! A type compiled for speed: the steps that write and read it, and the scalars and parts they fill.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::Entity;
use super::blend::Smooth;
use super::flat::{Flat, Offset, Part, Record};
use super::quantise::{AngleSteps, IntBounds, Steps};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ScalarKind {
    /// Wraps at `bits`.
    Int {
        bits: u8,
        signed: bool,
    },
    F32,
    F64,
}

#[derive(Debug)]
pub(crate) struct Scalar {
    pub kind: ScalarKind,
    pub private: bool,
    pub path: String,
    /// For a float that is exact here and rounded elsewhere: its step there. Otherwise zero.
    pub step: f64,
    /// If that float is an angle: a full turn. Otherwise zero.
    pub turn: f64,
    /// What the game has set as a difference too small to matter.
    pub tolerance: Option<f64>,
}

/// A field of an input that happens once.
#[derive(Debug)]
pub(crate) struct Press {
    pub scalars: Range<usize>,
    pub parts: Range<usize>,
    pub is_flag: bool,
}

impl Press {
    pub fn is_in(&self, record: &Flat) -> bool {
        record.scalars[self.scalars.clone()].iter().any(|&scalar| scalar != 0)
            || record.parts[self.parts.clone()].iter().any(|part| *part != Part::Empty)
    }

    pub fn release(&self, record: &mut Flat) {
        record.scalars[self.scalars.clone()].fill(0);
        record.parts[self.parts.clone()].fill(Part::Empty);
    }

    pub fn copy(&self, from: &Flat, to: &mut Flat) {
        to.scalars[self.scalars.clone()].copy_from_slice(&from.scalars[self.scalars.clone()]);
        to.parts[self.parts.clone()].clone_from_slice(&from.parts[self.parts.clone()]);
    }
}

#[derive(Debug)]
pub(crate) enum PartKind {
    Bytes,
    Name,
    List(Arc<Layout>),
}

#[derive(Debug)]
pub(crate) struct PartSlot {
    pub kind: PartKind,
    pub private: bool,
    pub path: String,
}

impl PartSlot {
    #[inline]
    pub fn item(&self) -> Option<&Layout> {
        if let PartKind::List(item) = &self.kind { Some(item) } else { None }
    }
}

/// One step of writing or reading. `at` is the scalar or part that it fills.
#[derive(Debug)]
pub(super) struct Op {
    pub at: usize,
    pub kind: OpKind,
}

#[derive(Debug)]
pub(super) enum OpKind {
    Plain,
    Int {
        bounds: IntBounds,
        bits: u8,
    },
    /// Two scalars, the low half first.
    WideInt(Option<IntBounds>),
    Float {
        double: bool,
        range: Option<(f64, f64)>,
    },
    Stepped(Steps),
    Angle(AngleSteps),
    /// One of the four floats of a rotation.
    Rotation {
        bits: u8,
        index: usize,
    },
    /// The first op of each variant, then the op after the last.
    Choice(Vec<usize>),
    /// The items of an array follow.
    Inline,
    Part,
}

#[derive(Debug, Default)]
pub(crate) struct Layout {
    /// Its place among the schema's layouts.
    pub id: usize,
    pub scalars: Vec<Scalar>,
    pub parts: Vec<PartSlot>,
    pub has_private: bool,
    /// The bytes that a record with empty parts counts for.
    pub weight: usize,
    /// The first op and the number of coordinates of the field marked as the position.
    pub(super) position: Option<(usize, usize)>,
    /// The op of its first angle with a full turn of that, and the first op of its first rotation.
    pub(super) angle: Option<(usize, f64)>,
    pub(super) rotation: Option<usize>,
    /// In an exact layout: the first scalar of each rotation.
    pub exact_rotations: Vec<usize>,
    pub(super) ops: Vec<Op>,
    pub(super) smooth: Vec<Smooth>,
    pub presses: Vec<Press>,
    pub(super) zero: Flat,
}

impl Layout {
    pub fn has_position(&self) -> bool {
        self.position.is_some()
    }

    pub fn is_smooth(&self) -> bool {
        !self.smooth.is_empty()
    }

    /// The scalars that hold entities.
    fn entity_scalars(&self) -> impl Iterator<Item = usize> + '_ {
        let kind = ScalarKind::Int { bits: Entity::BITS, signed: false };
        let plain = self.ops.iter().filter(|op| matches!(op.kind, OpKind::Plain));
        plain.map(|op| op.at).filter(move |&at| self.scalars[at].kind == kind)
    }

    /// A record with other entities in the place of those that it names.
    pub fn map_entities(&self, record: Record<'_>, map: &impl Fn(Entity) -> Entity) -> Flat {
        let mut mapped = Flat::default();
        mapped.push(record);
        for at in self.entity_scalars() {
            mapped.scalars[at] = map(Entity::from_bits(record.scalars[at])).bits();
        }
        for (slot, part) in self.parts.iter().zip(&mut mapped.parts) {
            if let Some(item) = slot.item().filter(|item| item.has_entities()) {
                let mut items = Flat::default();
                for index in 0..part.len() {
                    items.push(item.map_entities(part.item(item, index), map).all());
                }
                *part = Part::list(item, part.len(), items);
            }
        }
        mapped
    }

    pub fn has_entities(&self) -> bool {
        self.entity_scalars().next().is_some()
            || self.parts.iter().filter_map(PartSlot::item).any(Self::has_entities)
    }

    /// The entities that a record names.
    pub fn find_entities(&self, record: Record<'_>, found: &mut BTreeSet<Entity>) {
        let named = self.entity_scalars().map(|at| Entity::from_bits(record.scalars[at]));
        found.extend(named.filter(|entity| entity.id().is_some()));
        for (slot, part) in self.parts.iter().zip(record.parts) {
            if let Some(item) = slot.item() {
                (0..part.len()).for_each(|index| item.find_entities(part.item(item, index), found));
            }
        }
    }

    #[inline]
    pub fn zeros(&self) -> &Flat {
        &self.zero
    }

    #[inline]
    pub fn zero(&self) -> Record<'_> {
        self.zero.record(self, Offset::default())
    }
}

impl Layout {
    pub fn has_press(&self, input: &Flat) -> bool {
        self.presses.iter().any(|press| press.is_in(input))
    }

    /// Gives an input the presses of another that it lacks.
    pub fn carry_presses(&self, from: &Flat, to: &mut Flat) {
        for press in &self.presses {
            if !press.is_in(to) {
                press.copy(from, to);
            }
        }
    }
}
