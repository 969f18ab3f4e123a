//! One value by itself, as tightly packed bits. For messages, which have no baseline.
//!
//! Numbers of up to 16 bits and exact floats take their width. Wider numbers and all lengths take
//! six bits for their own width first. An enum takes only the variant that it has.

use std::any::{TypeId, type_name};
use std::ops::Range;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use foldhash::HashMap;

use super::compile::Compiler;
use super::flat::{Flat, Part, Record, low_bits, sign_extend};
use super::layout::{Layout, OpKind, PartKind, ScalarKind};
use super::quantise::Fault;
use super::reader::Reader;
use super::writer::{FirstFault, Writer};
use super::{MAX_ENTITY_BYTES, Name, SchemaError, Type, ValueError, Wire};
use crate::limits::MAX_SIGNAL_BYTES;
use crate::wire::bits::{BitReader, BitWriter};
use crate::wire::bytes::Malformed;
use crate::wire::table::{bit_length, unzigzag, zigzag};

const MAX_PLAIN_BITS: u8 = 16;
const MIN_STEPPED_BITS: u8 = 9;
/// The memory that the lists of an input or an event may take.
pub(crate) const MAX_SIGNAL_WEIGHT: usize = 32 << 10;
/// The bytes of memory that a byte of input may unpack to, beyond [`MAX_ENTITY_BYTES`].
const MAX_EXPANSION: usize = 64;

static LAYOUTS: LazyLock<RwLock<HashMap<TypeId, Arc<Layout>>>> = LazyLock::new(RwLock::default);

#[cfg(net)]
pub(crate) fn free_layouts() {
    *LAYOUTS.write().unwrap_or_else(PoisonError::into_inner) = HashMap::default();
}

pub(crate) fn layout_of<T: Wire>() -> Result<Arc<Layout>, SchemaError> {
    if let Some(layout) =
        LAYOUTS.read().unwrap_or_else(PoisonError::into_inner).get(&TypeId::of::<T>())
    {
        return Ok(layout.clone());
    }
    let name = type_name::<T>().split('<').next().and_then(|path| path.rsplit("::").next());
    let layout =
        Compiler::default().component(name.unwrap_or("message"), &Type::of::<T>()?, false)?;
    LAYOUTS
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(TypeId::of::<T>(), layout.clone());
    Ok(layout)
}

/// Refuses a value that is out of its range, since the sender can still do something about it.
pub(crate) fn encode<T: Wire>(value: &T) -> Result<Vec<u8>, ValueError> {
    let (layout, mut flat) = (layout_of::<T>()?, Flat::default());
    match Writer::append(&layout, &mut flat, |out| value.write(out)) {
        Some((field, Fault::OutOfRange)) => {
            Err(ValueError::new("the value is out of range").within(field))
        }
        Some((field, Fault::NotANumber)) => {
            Err(ValueError::new("the value is not a number").within(field))
        }
        None => Ok(pack_alone(&layout, flat.all())),
    }
}

/// Zeros follow a value that packs so well that [`Unpacker::new`] would leave no room for it.
pub(super) fn pack_alone(layout: &Layout, record: Record<'_>) -> Vec<u8> {
    let mut out = BitWriter::default();
    pack(layout, record, &mut out);
    let mut bytes = out.into_bytes();
    bytes.resize(bytes.len().max(least_bytes_for(record)), 0);
    bytes
}

pub(super) fn unpack_alone(layout: &Layout, bytes: &[u8]) -> Result<Flat, Malformed> {
    let (mut unpacker, mut record) = (Unpacker::new(bytes), Flat::default());
    unpacker.record(layout, &mut record)?;
    if bytes.len() == least_bytes_for(record.all()) {
        unpacker.input.skip_zeros();
    }
    unpacker.input.finish().map(|()| record)
}

fn least_bytes_for(record: Record<'_>) -> usize {
    weight_of(record).saturating_sub(MAX_ENTITY_BYTES).div_ceil(MAX_EXPANSION)
}

fn room_for(packed_bytes: usize) -> usize {
    packed_bytes.saturating_mul(MAX_EXPANSION).saturating_add(MAX_ENTITY_BYTES)
}

/// A value as a record of its own layout.
pub(crate) fn quantise<'a, T: Wire>(layout: &'a Layout, value: &T) -> (Flat, FirstFault<'a>) {
    let mut record = Flat::default();
    let fault = Writer::append(layout, &mut record, |out| value.write(out));
    (record, fault)
}

/// As [`encode`], but a number that is out of its range becomes the nearest bound.
pub(crate) fn encode_nearest<T: Wire>(value: &T) -> Result<Vec<u8>, SchemaError> {
    let layout = layout_of::<T>()?;
    Ok(pack_alone(&layout, quantise(&layout, value).0.all()))
}

pub(crate) fn decode<T: Wire>(bytes: &[u8]) -> Result<T, ValueError> {
    let layout = layout_of::<T>()?;
    let record = unpack_alone(&layout, bytes).map_err(|cause| {
        ValueError::new(format_args!("the bytes are no {}: {cause}", type_name::<T>()))
    })?;
    Ok(T::read(&mut Reader::new(&layout, record.all())))
}

/// What an op fills.
enum Cell<'a> {
    Scalars(Range<usize>),
    /// A scalar that picks which of these spans of ops follows.
    Choice(usize, &'a [usize]),
    Part(usize),
}

/// Calls `visit` for the cells that a record uses. It returns the variant of a choice.
fn walk<E>(
    layout: &Layout,
    mut ops: Range<usize>,
    visit: &mut impl FnMut(Cell<'_>) -> Result<usize, E>,
) -> Result<(), E> {
    while let Some(op) = ops.next().map(|index| &layout.ops[index]) {
        match &op.kind {
            OpKind::Inline => 0,
            OpKind::Part => visit(Cell::Part(op.at))?,
            OpKind::WideInt(_) => visit(Cell::Scalars(op.at..op.at + 2))?,
            OpKind::Rotation { index, .. } => {
                visit(Cell::Scalars(op.at + index..op.at + index + 1))?
            }
            OpKind::Choice(starts) => {
                let variant = visit(Cell::Choice(op.at, starts))?;
                ops.start = starts[starts.len() - 1];
                walk(layout, starts[variant]..starts[variant + 1], visit).map(|()| 0)?
            }
            _ => visit(Cell::Scalars(op.at..op.at + 1))?,
        };
    }
    Ok(())
}

pub(crate) fn pack(layout: &Layout, record: Record<'_>, out: &mut BitWriter) {
    let Ok(()) = walk::<std::convert::Infallible>(layout, 0..layout.ops.len(), &mut |cell| {
        match cell {
            Cell::Scalars(scalars) => scalars.for_each(|scalar| {
                pack_scalar(layout.scalars[scalar].kind, record.scalars[scalar], out)
            }),
            Cell::Choice(scalar, _) => {
                pack_scalar(layout.scalars[scalar].kind, record.scalars[scalar], out);
                return Ok(record.scalars[scalar] as usize);
            }
            Cell::Part(part) => pack_part(layout.parts[part].item(), &record.parts[part], out),
        }
        Ok(0)
    });
}

/// Whether a record is small enough to be an input, an event or an owner's write.
pub(crate) fn fits_signal(layout: &Layout, record: Record<'_>) -> bool {
    check_input(layout, record).is_ok()
}

/// The same, with an error for the caller who has set such an input.
pub(crate) fn check_input(layout: &Layout, record: Record<'_>) -> Result<(), String> {
    let (weight, mut out) = (weight_of(record), BitWriter::default());
    if weight > MAX_SIGNAL_WEIGHT {
        return Err(format!(
            "the input takes {weight} bytes of lists, and the limit is {MAX_SIGNAL_WEIGHT}"
        ));
    }
    pack(layout, record, &mut out);
    match out.len() {
        ..=MAX_SIGNAL_BYTES => Ok(()),
        len => {
            Err(format!("the input takes {len} bytes packed, and the limit is {MAX_SIGNAL_BYTES}"))
        }
    }
}

fn weight_of(record: Record<'_>) -> usize {
    record.parts.iter().map(Part::weight).sum()
}

/// Packs what differs from `old`. A small change of a wide number goes as a difference.
pub(crate) fn pack_change(layout: &Layout, old: Record<'_>, new: Record<'_>, out: &mut BitWriter) {
    out.flag(new.differs(old));
    if !new.differs(old) {
        return;
    }
    for (scalar, (&old, &new)) in layout.scalars.iter().zip(old.scalars.iter().zip(new.scalars)) {
        out.flag(old != new);
        match scalar.kind {
            _ if old == new => {}
            ScalarKind::Int { bits: 1, .. } => {}
            ScalarKind::Int { bits: bits @ MIN_STEPPED_BITS.., .. } => {
                let step = zigzag(sign_extend(new.wrapping_sub(old), bits));
                let is_small = 2 * bit_length(step) < bits.min(MAX_PLAIN_BITS);
                out.flag(is_small);
                if is_small { out.small(step - 1) } else { pack_scalar(scalar.kind, new, out) }
            }
            kind => pack_scalar(kind, new, out),
        }
    }
    for (slot, (old, new)) in layout.parts.iter().zip(old.parts.iter().zip(new.parts)) {
        out.flag(old != new);
        if old != new {
            pack_part(slot.item(), new, out);
        }
    }
}

fn pack_scalar(kind: ScalarKind, scalar: u64, out: &mut BitWriter) {
    match kind {
        ScalarKind::F32 => out.bits(32, scalar),
        ScalarKind::F64 => out.bits(64, scalar),
        ScalarKind::Int { bits: bits @ ..=MAX_PLAIN_BITS, .. } => out.bits(bits, scalar),
        ScalarKind::Int { bits, signed: true } => out.number(zigzag(sign_extend(scalar, bits))),
        ScalarKind::Int { signed: false, .. } => out.number(scalar),
    }
}

fn pack_part(item: Option<&Layout>, part: &Part, out: &mut BitWriter) {
    let Some(item) = item else { return out.bytes(part.as_bytes()) };
    out.number(part.len() as u64);
    (0..part.len()).for_each(|index| pack(item, part.item(item, index), out));
}

pub(crate) struct Unpacker<'a> {
    pub input: BitReader<'a>,
    /// The bytes of memory that lists may still take.
    room: usize,
}

impl<'a> Unpacker<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { input: BitReader::new(bytes), room: room_for(bytes.len()) }
    }

    /// Reads a record that has passed [`fits_signal`].
    pub fn signal(&mut self, layout: &Layout) -> Result<Flat, Malformed> {
        let mut record = Flat::default();
        self.room = MAX_SIGNAL_WEIGHT;
        self.record(layout, &mut record).map(|()| record)
    }

    /// Applies what [`pack_change`] wrote of such a record.
    pub fn change(&mut self, layout: &Layout, record: &mut Flat) -> Result<(), Malformed> {
        self.change_within(MAX_SIGNAL_WEIGHT, layout, record)
    }

    /// The same for a component.
    pub fn large_change(&mut self, layout: &Layout, record: &mut Flat) -> Result<(), Malformed> {
        self.change_within(MAX_ENTITY_BYTES, layout, record)
    }

    fn change_within(
        &mut self,
        room: usize,
        layout: &Layout,
        record: &mut Flat,
    ) -> Result<(), Malformed> {
        self.room = room;
        if !self.input.flag()? {
            return Ok(());
        }
        for (scalar, value) in layout.scalars.iter().zip(&mut record.scalars) {
            if !self.input.flag()? {
                continue;
            }
            *value = match scalar.kind {
                ScalarKind::Int { bits: 1, .. } => *value ^ 1,
                ScalarKind::Int { bits: bits @ MIN_STEPPED_BITS.., .. } if self.input.flag()? => {
                    value.wrapping_add_signed(unzigzag(self.input.small()?.wrapping_add(1)))
                        & low_bits(bits)
                }
                kind => self.scalar(kind)?,
            };
        }
        for (slot, part) in layout.parts.iter().zip(&mut record.parts) {
            if self.input.flag()? {
                *part = self.part(&slot.kind)?;
            }
        }
        Ok(())
    }

    /// Appends one record to `out`.
    pub fn record(&mut self, layout: &Layout, out: &mut Flat) -> Result<(), Malformed> {
        let at = out.end();
        out.push(layout.zero());
        walk(layout, 0..layout.ops.len(), &mut |cell| {
            match cell {
                Cell::Scalars(scalars) => {
                    for scalar in scalars {
                        out.scalars[at.scalar + scalar] =
                            self.scalar(layout.scalars[scalar].kind)?;
                    }
                }
                Cell::Choice(scalar, starts) => {
                    let variant = self.scalar(layout.scalars[scalar].kind)?;
                    out.scalars[at.scalar + scalar] = variant;
                    return Some(variant as usize)
                        .filter(|&variant| variant < starts.len() - 1)
                        .ok_or(Malformed("a variant is unknown"));
                }
                Cell::Part(part) => {
                    out.parts[at.part + part] = self.part(&layout.parts[part].kind)?
                }
            }
            Ok(0)
        })
    }

    fn scalar(&mut self, kind: ScalarKind) -> Result<u64, Malformed> {
        match kind {
            ScalarKind::F32 => self.input.bits(32),
            ScalarKind::F64 => self.input.bits(64),
            ScalarKind::Int { bits: bits @ ..=MAX_PLAIN_BITS, .. } => self.input.bits(bits),
            ScalarKind::Int { bits, signed } => match self.input.number()? {
                number if number > low_bits(bits) => Err(Malformed("a number is too wide")),
                number if signed => Ok(unzigzag(number) as u64 & low_bits(bits)),
                number => Ok(number),
            },
        }
    }

    fn part(&mut self, kind: &PartKind) -> Result<Part, Malformed> {
        match kind {
            PartKind::Bytes => self.input.bytes().map(Part::bytes),
            PartKind::Name => {
                Ok(Part::name(&Name::from(&*String::from_utf8_lossy(self.input.bytes()?))))
            }
            PartKind::List(item) => {
                let len = usize::try_from(self.input.number()?).unwrap_or(usize::MAX);
                self.room = self
                    .room
                    .checked_sub(len.saturating_mul(item.weight))
                    .ok_or(Malformed("a list is too long"))?;
                let mut items = Flat::default();
                (0..len).try_for_each(|_| self.record(item, &mut items))?;
                Ok(Part::list(item, len, items))
            }
        }
    }
}
