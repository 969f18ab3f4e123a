//! Quantises a value into a record, one op of its layout at a time.

use super::flat::{Flat, Offset, Part, RecordMut, low_bits};
use super::layout::{Layout, Op, OpKind};
use super::list::ListBuilder;
use super::quantise::{Checked, Fault, clamp_float, encode_rotation};
use super::{Entity, Name};

/// The first field of a record that could not travel as it was.
pub(crate) type FirstFault<'a> = Option<(&'a str, Fault)>;

/// Receives the values of a record in the order of its type.
///
/// A call that does not suit the next op is ignored, so nothing here can panic.
#[doc(hidden)]
pub struct Writer<'a, 'out> {
    layout: &'a Layout,
    next_op: usize,
    scalars: &'out mut [u64],
    parts: &'out mut [Part],
    /// Those of an older version, to share what has not changed. Empty without one.
    old_parts: &'out [Part],
    rotation: [f64; 4],
    fault: FirstFault<'a>,
}

impl<'a> Writer<'a, '_> {
    /// Appends one record to `out`.
    #[inline]
    pub(crate) fn append(
        layout: &'a Layout,
        out: &mut Flat,
        write: impl FnOnce(&mut Writer<'a, '_>),
    ) -> FirstFault<'a> {
        let Offset { scalar, part } = out.end();
        out.push(layout.zero());
        let record =
            RecordMut { scalars: &mut out.scalars[scalar..], parts: &mut out.parts[part..] };
        Self::fill(layout, record, &[], write)
    }

    /// Fills a record of zeros. It shares what is the same in `old_parts`, which saves memory and makes
    /// comparing the two quick.
    #[inline]
    pub(crate) fn fill(
        layout: &'a Layout,
        RecordMut { scalars, parts }: RecordMut<'_>,
        old_parts: &[Part],
        write: impl FnOnce(&mut Writer<'a, '_>),
    ) -> FirstFault<'a> {
        let mut writer = Writer {
            layout,
            next_op: 0,
            scalars,
            parts,
            old_parts,
            rotation: [0.0; 4],
            fault: None,
        };
        write(&mut writer);
        writer.fault
    }

    /// Writes over a part of a record, from the op `next_op` on.
    pub(super) fn edit(
        layout: &'a Layout,
        record: &mut Flat,
        next_op: usize,
        write: impl FnOnce(&mut Writer<'a, '_>),
    ) -> FirstFault<'a> {
        let Flat { scalars, parts } = record;
        let mut writer = Writer {
            layout,
            next_op,
            scalars,
            parts,
            old_parts: &[],
            rotation: [0.0; 4],
            fault: None,
        };
        write(&mut writer);
        writer.fault
    }

    #[inline]
    fn op(&mut self) -> Option<&'a Op> {
        self.next_op += 1;
        self.layout.ops.get(self.next_op - 1)
    }

    #[inline]
    fn checked<T>(&mut self, scalar: usize, (value, fault): Checked<T>) -> T {
        if let Some(fault) = fault {
            self.fault.get_or_insert((&self.layout.scalars[scalar].path, fault));
        }
        value
    }

    #[inline]
    fn plain(&mut self, value: u64) {
        if let Some(&Op { at, kind: OpKind::Plain }) = self.op() {
            self.scalars[at] = value;
        }
    }

    #[inline]
    pub fn bool(&mut self, value: bool) {
        self.plain(value.into());
    }

    pub fn entity(&mut self, value: Entity) {
        self.plain(value.bits());
    }

    #[inline]
    pub fn int(&mut self, value: i128) {
        let Some(&Op { at, ref kind }) = self.op() else { return };
        match *kind {
            OpKind::Int { bounds, bits } => {
                self.scalars[at] = self.checked(at, bounds.clamp(value)) as u64 & low_bits(bits);
            }
            OpKind::WideInt(Some(bounds)) => {
                let value = self.checked(at, bounds.clamp(value));
                self.wide(at, value as u128);
            }
            OpKind::WideInt(None) => {
                let value =
                    self.checked(at, (value.max(0), (value < 0).then_some(Fault::OutOfRange)));
                self.wide(at, value as u128);
            }
            _ => {}
        }
    }

    pub fn uint(&mut self, value: u128) {
        if let Some(&Op { at, kind: OpKind::WideInt(None) }) = self.layout.ops.get(self.next_op) {
            self.next_op += 1;
            return self.wide(at, value);
        }
        self.int(value.try_into().unwrap_or(i128::MAX));
    }

    fn wide(&mut self, at: usize, value: u128) {
        self.scalars[at..at + 2].copy_from_slice(&[value as u64, (value >> 64) as u64]);
    }

    #[inline]
    pub fn float(&mut self, value: f64) {
        let Some(&Op { at, ref kind }) = self.op() else { return };
        match *kind {
            OpKind::Stepped(ref steps) => self.scalars[at] = self.checked(at, steps.encode(value)),
            OpKind::Angle(turn) => self.scalars[at] = self.checked(at, turn.encode(value)),
            OpKind::Float { double, range } => {
                let value = match range {
                    Some((min, max)) if double => self.checked(at, clamp_float(value, min, max)),
                    Some((min, max)) => self
                        .checked(at, clamp_float(value, (min as f32).into(), (max as f32).into())),
                    // Platforms differ in the bits of the NaN that they produce.
                    None if value.is_nan() => {
                        self.scalars[at] = if double { 0x7ff8 << 48 } else { 0x7fc0 << 16 };
                        return;
                    }
                    None => value,
                };
                self.scalars[at] =
                    if double { value.to_bits() } else { (value as f32).to_bits().into() };
            }
            OpKind::Rotation { bits, index } => {
                self.rotation[index] = value;
                if index == 3 {
                    let scalars = self.checked(at, encode_rotation(self.rotation, bits));
                    self.scalars[at..at + 4].copy_from_slice(&scalars);
                }
            }
            _ => {}
        }
    }

    /// The place of the next part, if that is no list.
    fn text_part(&mut self) -> Option<usize> {
        match self.op() {
            Some(&Op { at, kind: OpKind::Part }) if self.layout.parts[at].item().is_none() => {
                Some(at)
            }
            _ => None,
        }
    }

    pub fn bytes(&mut self, value: &[u8]) {
        if let Some(at) = self.text_part() {
            let old = self.old_parts.get(at).filter(|old| old.as_bytes() == value);
            self.parts[at] = old.cloned().unwrap_or_else(|| Part::bytes(value));
        }
    }

    pub fn name(&mut self, value: &Name) {
        if let Some(at) = self.text_part() {
            self.parts[at] = Part::name(value);
        }
    }

    /// Writes which variant an enum or option has, and that variant's fields.
    pub fn variant(&mut self, index: usize, write_fields: impl FnOnce(&mut Self)) {
        if let Some(Op { at, kind: OpKind::Choice(starts) }) = self.op()
            && index < starts.len() - 1
        {
            self.scalars[*at] = index as u64;
            self.next_op = starts[index];
            write_fields(self);
            self.next_op = starts[starts.len() - 1];
        }
    }

    /// Writes an array or a list.
    #[inline]
    pub fn items<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(T, &mut Writer<'_, '_>),
    ) {
        match self.op() {
            Some(Op { kind: OpKind::Inline, .. }) => {
                items.into_iter().for_each(|item| write(item, self))
            }
            Some(&Op { at, kind: OpKind::Part }) => self.list(at, items, write, false),
            _ => {}
        }
    }

    /// The same for integers, whose one op is looked up once. Tile maps are the longest lists.
    #[inline]
    pub fn ints<T: Copy + Into<i128>>(&mut self, items: &[T]) {
        if let Some(&Op { at, kind: OpKind::Part }) = self.layout.ops.get(self.next_op)
            && let Some(layout) = self.layout.parts[at].item()
            && let [Op { kind: OpKind::Int { bounds, bits }, .. }] = layout.ops[..]
            && items.iter().all(|&item| bounds.clamp(item.into()).1.is_none())
        {
            let (old, mask) = (self.old_parts.get(at).unwrap_or(&Part::Empty), low_bits(bits));
            let mut list = ListBuilder::new(layout, old);
            list.extend_scalars(items, |item| item.into() as u64 & mask);
            (self.parts[at], self.next_op) = (list.finish_or_old(), self.next_op + 1);
        } else {
            self.items(items, |&item, out| out.int(item.into()));
        }
    }

    /// Writes a map or a set, in an order that does not depend on the order of `entries`.
    pub fn entries<T>(
        &mut self,
        entries: impl IntoIterator<Item = T>,
        write: impl Fn(T, &mut Writer<'_, '_>),
    ) {
        if let Some(&Op { at, kind: OpKind::Part }) = self.op() {
            self.list(at, entries, write, true);
        }
    }

    fn list<T>(
        &mut self,
        at: usize,
        source: impl IntoIterator<Item = T>,
        write: impl Fn(T, &mut Writer<'_, '_>),
        sort: bool,
    ) {
        let Some(layout) = self.layout.parts[at].item() else { return };
        let old = self.old_parts.get(at).unwrap_or(&Part::Empty);
        let (mut list, mut fault) = (ListBuilder::new(layout, old), self.fault);
        if sort {
            let mut append = |item, out: &mut Flat| {
                fault = fault.or(Writer::append(layout, out, |out| write(item, out)))
            };
            let mut items = Flat::default();
            let len = source.into_iter().map(|item| append(item, &mut items)).count();
            let mut records: Vec<_> = (0..len).map(|index| items.item(layout, index)).collect();
            records.sort_unstable();
            records.into_iter().for_each(|record| list.push(record));
        } else {
            list.extend(source, |item, record| {
                if let Some(found) = Writer::fill(layout, record, &[], |out| write(item, out)) {
                    fault.get_or_insert(found);
                }
            });
        }
        (self.parts[at], self.fault) = (list.finish_or_old(), fault);
    }
}
