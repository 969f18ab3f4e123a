//! Turns a record back into a value, one op of its layout at a time.

use super::blend::Floats;
use super::flat::{Part, Record, sign_extend};
use super::layout::{Layout, Op, OpKind};
use super::quantise::{clamp_float, decode_rotation};
use super::{Entity, Name};

/// Hands out the values of a record in the order of its type.
///
/// Every value is within its declared range, whatever a peer put in the scalars.
#[doc(hidden)]
pub struct Reader<'a> {
    pub(super) layout: &'a Layout,
    next_op: usize,
    record: Record<'a>,
    /// By op, what to give in place of the record's floats.
    floats: &'a [f64],
    /// The parts from which the value that is being patched was read. Empty if that is unknown.
    old_parts: &'a [Part],
}

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn new(layout: &'a Layout, record: Record<'a>) -> Self {
        Self { layout, next_op: 0, record, floats: &[], old_parts: &[] }
    }

    /// Lays blended numbers over the record. Those may lie a little outside their range.
    #[inline]
    pub(crate) fn with(self, floats: &'a Floats) -> Self {
        Self { floats: &floats.0, ..self }
    }

    pub(crate) fn parts(&self) -> &'a [Part] {
        self.record.parts
    }

    /// One for [`Wire::patch`](super::Wire::patch), of a value that was read from `old_parts`.
    pub(crate) fn patching<'b>(&self, old_parts: &'b [Part]) -> Reader<'b>
    where
        'a: 'b,
    {
        Reader { old_parts, ..*self }
    }

    #[inline]
    pub(super) fn float_at(layout: &'a Layout, record: Record<'a>, next_op: usize) -> f64 {
        Self { next_op, ..Self::new(layout, record) }.float()
    }

    /// The field marked as the position, if the layout has one.
    pub(crate) fn position(layout: &'a Layout, record: Record<'a>) -> Option<[f32; 3]> {
        Some(Self::new(layout, record).place()?.map(|it| it as f32))
    }

    /// One that goes on from another op.
    pub(super) fn at(&self, next_op: usize) -> Self {
        Self { next_op, ..*self }
    }

    #[inline]
    fn op(&mut self) -> Option<&'a Op> {
        self.next_op += 1;
        self.layout.ops.get(self.next_op - 1)
    }

    fn plain(&mut self) -> u64 {
        match self.op() {
            Some(&Op { at, kind: OpKind::Plain }) => self.record.scalars[at],
            _ => 0,
        }
    }

    pub fn bool(&mut self) -> bool {
        self.plain() != 0
    }

    pub fn entity(&mut self) -> Entity {
        Entity::from_bits(self.plain())
    }

    /// An integer of any type; cast it to that type.
    #[inline]
    pub fn int(&mut self) -> i128 {
        let scalars = self.record.scalars;
        match self.op() {
            Some(&Op { at, kind: OpKind::Int { bounds, bits } }) => {
                let value = if bounds.signed() {
                    sign_extend(scalars[at], bits).into()
                } else {
                    scalars[at].into()
                };
                bounds.clamp(value).0
            }
            Some(&Op { at, kind: OpKind::WideInt(bounds) }) => {
                let value = i128::from(scalars[at]) | i128::from(scalars[at + 1]) << 64;
                bounds.map_or(value, |bounds| bounds.clamp(value).0)
            }
            _ => 0,
        }
    }

    #[inline]
    pub fn float(&mut self) -> f64 {
        let scalars = self.record.scalars;
        let Some(&Op { at, ref kind }) = self.op() else { return 0.0 };
        if let Some(&blended) = self.floats.get(self.next_op - 1).filter(|float| !float.is_nan()) {
            return blended;
        }
        match *kind {
            OpKind::Stepped(ref steps) => steps.decode(scalars[at]),
            OpKind::Angle(turn) => turn.decode(scalars[at]),
            OpKind::Float { double, range } => {
                let value = if double {
                    f64::from_bits(scalars[at])
                } else {
                    f32::from_bits(scalars[at] as u32).into()
                };
                range.map_or(value, |(min, max)| clamp_float(value, min, max).0)
            }
            OpKind::Rotation { bits, index } => decode_rotation(&scalars[at..], bits)[index],
            _ => 0.0,
        }
    }

    fn part(&mut self) -> &'a Part {
        match self.op() {
            Some(&Op { at, kind: OpKind::Part }) => &self.record.parts[at],
            _ => &Part::Empty,
        }
    }

    pub fn bytes(&mut self) -> &'a [u8] {
        self.part().as_bytes()
    }

    pub fn string(&mut self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    pub fn name(&mut self) -> Name {
        if let Part::Name(name) = self.part() { name.clone() } else { Name::default() }
    }

    /// Calls `read_fields` with the index of the variant that an enum or option has.
    pub fn variant<T>(&mut self, read_fields: impl FnOnce(usize, &mut Self) -> T) -> T {
        let Some(Op { at, kind: OpKind::Choice(starts) }) = self.op() else {
            return read_fields(0, self);
        };
        let index = self.record.scalars[*at].min(starts.len() as u64 - 2) as usize;
        self.next_op = starts[index];
        let value = read_fields(index, self);
        self.next_op = starts[starts.len() - 1];
        value
    }

    /// Starts on an array, a list or a map.
    #[inline]
    pub fn items(&mut self) -> Items<'_, 'a> {
        let list = match self.op() {
            Some(&Op { at, kind: OpKind::Part }) => self.layout.parts[at]
                .item()
                .map(|layout| (layout, &self.record.parts[at], self.old_parts.get(at))),
            _ => None,
        };
        Items { outer: self, list }
    }
}

/// The items of an array, a list or a map.
#[doc(hidden)]
pub struct Items<'r, 'a> {
    outer: &'r mut Reader<'a>,
    /// With its old version, if any. None where the items are laid out inline.
    list: Option<(&'a Layout, &'a Part, Option<&'a Part>)>,
}

impl Items<'_, '_> {
    /// Reads one item of an array. Call it for each index in turn.
    #[inline]
    pub fn get<T>(&mut self, index: usize, read: impl FnOnce(&mut Reader<'_>) -> T) -> T {
        match self.list {
            Some((layout, part, _)) => read(&mut Reader::new(layout, part.item(layout, index))),
            None => read(self.outer),
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.list.map_or(0, |(_, part, _)| part.len())
    }

    /// Reads a whole list or map.
    pub fn collect<T, C: FromIterator<T>>(mut self, read: impl Fn(&mut Reader<'_>) -> T) -> C {
        (0..self.len()).map(|index| self.get(index, &read)).collect()
    }

    /// Reads over the items of the old version, but for those that are known to be the same.
    pub(super) fn patch<T>(&mut self, items: &mut [T], read: impl Fn(&mut Reader<'_>) -> T) {
        let mut index = 0;
        while index < items.len() {
            let same = self.list.and_then(|(_, part, old)| Some(part.shared_run(old?, index)));
            if same.unwrap_or(0) == 0 {
                items[index] = self.get(index, &read);
            }
            index += same.unwrap_or(0).max(1);
        }
    }
}
