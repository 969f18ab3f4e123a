//! Quantised values: numbers in scalars, and everything of variable size in parts.
//!
//! Zero scalars and empty parts are valid for every type. They stand for hidden fields, for the
//! variants that an enum does not have now, and for the state before an entity first appears.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Name;
use super::layout::Layout;
use super::list::{List, ListBuilder};

#[inline]
pub(crate) const fn low_bits(bits: u8) -> u64 {
    u64::MAX >> (64 - bits as u32)
}

pub(crate) const fn sign_extend(scalar: u64, bits: u8) -> i64 {
    let unused = 64 - bits as u32;
    (scalar << unused) as i64 >> unused
}

/// Quicker than `==` for a few numbers, which calls the C library.
#[inline(always)]
pub(crate) fn same<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    if a.len() != b.len() {
        return false;
    }
    for (a, b) in a.iter().zip(b) {
        if a != b {
            return false;
        }
    }
    true
}

/// One or more records, end to end.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C)]
pub(crate) struct Flat {
    pub scalars: SmallVec<[u64; 6]>,
    pub parts: Vec<Part>,
}

/// One record: the value of a component, or an item of a list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Record<'a> {
    pub scalars: &'a [u64],
    pub parts: &'a [Part],
}

/// Where a record starts in a [`Flat`].
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Offset {
    pub scalar: usize,
    pub part: usize,
}

/// A value of variable size. Whatever has no content is `Empty`, so equal values compare equal.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Part {
    #[default]
    Empty,
    Bytes(Arc<[u8]>),
    Name(Name),
    List(Arc<List>),
}

/// Records that are being written.
#[derive(Debug, Default)]
pub(crate) struct RecordMut<'a> {
    pub scalars: &'a mut [u64],
    pub parts: &'a mut [Part],
}

impl<'a> RecordMut<'a> {
    /// Takes the first record off several that lie end to end.
    #[inline(always)]
    pub fn split_off(&mut self, layout: &Layout) -> RecordMut<'a> {
        let (Self { scalars, parts }, first) =
            (std::mem::take(self), (layout.scalars.len(), layout.parts.len()));
        let ((scalars, more_scalars), (parts, more_parts)) =
            (scalars.split_at_mut(first.0), parts.split_at_mut(first.1));
        *self = Self { scalars: more_scalars, parts: more_parts };
        Self { scalars, parts }
    }

    #[inline]
    pub fn copy_from(&mut self, record: Record<'_>) {
        self.scalars.iter_mut().zip(record.scalars).for_each(|(to, from)| *to = *from);
        self.parts.clone_from_slice(record.parts);
    }
}

impl Record<'_> {
    /// Takes the first record off several that lie end to end.
    #[inline(always)]
    pub fn split_off(&mut self, layout: &Layout) -> Self {
        let (scalars, parts);
        (scalars, self.scalars) = self.scalars.split_at(layout.scalars.len());
        (parts, self.parts) = self.parts.split_at(layout.parts.len());
        Self { scalars, parts }
    }

    #[inline(always)]
    pub fn differs(self, other: Self) -> bool {
        !same(self.scalars, other.scalars) || !same(self.parts, other.parts)
    }
}

impl Flat {
    /// All the records, end to end.
    #[inline(always)]
    pub fn all(&self) -> Record<'_> {
        Record { scalars: &self.scalars, parts: &self.parts }
    }

    pub fn all_mut(&mut self) -> RecordMut<'_> {
        RecordMut { scalars: &mut self.scalars, parts: &mut self.parts }
    }

    /// What its records take in memory, as [`List::bytes`] counts that.
    pub fn bytes(&self, counts: &mut impl FnMut(usize, usize) -> bool) -> usize {
        let parts = self.parts.iter().map(|part| size_of::<Part>() + part.heap_bytes(counts));
        size_of_val(&self.scalars[..]) + parts.sum::<usize>()
    }

    #[inline]
    pub fn end(&self) -> Offset {
        Offset { scalar: self.scalars.len(), part: self.parts.len() }
    }

    pub fn clear(&mut self) {
        self.scalars.clear();
        self.parts.clear();
    }

    #[inline]
    pub fn push(&mut self, record: Record<'_>) {
        self.scalars.extend(record.scalars.iter().copied());
        if !record.parts.is_empty() {
            self.parts.extend_from_slice(record.parts);
        }
    }

    #[inline]
    pub fn record(&self, layout: &Layout, at: Offset) -> Record<'_> {
        Record {
            scalars: &self.scalars[at.scalar..][..layout.scalars.len()],
            parts: &self.parts[at.part..][..layout.parts.len()],
        }
    }

    /// The record at `index`, where all have the same layout.
    #[inline]
    pub fn item(&self, layout: &Layout, index: usize) -> Record<'_> {
        let at = Offset { scalar: index * layout.scalars.len(), part: index * layout.parts.len() };
        self.record(layout, at)
    }

    /// Appends `record` without its owner-only fields.
    pub fn push_public(&mut self, layout: &Layout, record: Record<'_>) {
        let scalars = layout.scalars.iter().zip(record.scalars);
        self.scalars.extend(scalars.map(|(scalar, &value)| if scalar.private { 0 } else { value }));
        for (slot, part) in layout.parts.iter().zip(record.parts) {
            self.parts.push(match slot.item() {
                _ if slot.private => Part::Empty,
                Some(item) if item.has_private => {
                    let mut list = ListBuilder::new(item, &Part::Empty);
                    for index in 0..part.len() {
                        list.push_with(|items| items.push_public(item, part.item(item, index)));
                    }
                    list.finish()
                }
                _ => part.clone(),
            });
        }
    }
}

impl Part {
    pub fn bytes(bytes: &[u8]) -> Self {
        if bytes.is_empty() { Self::Empty } else { Self::Bytes(bytes.into()) }
    }

    pub fn name(name: &Name) -> Self {
        if name.is_empty() { Self::Empty } else { Self::Name(name.clone()) }
    }

    pub fn list(item: &Layout, len: usize, items: Flat) -> Self {
        let mut list = ListBuilder::new(item, &Self::Empty);
        (0..len).for_each(|index| list.push(items.item(item, index)));
        list.finish()
    }

    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Name(name) => name.as_bytes(),
            Self::Empty | Self::List(_) => &[],
        }
    }

    /// The number of items, if this is a list.
    #[inline]
    pub fn len(&self) -> usize {
        if let Self::List(list) = self { list.len() } else { 0 }
    }

    /// An item of this list; all zeros past its end.
    #[inline]
    pub fn item<'a>(&'a self, layout: &'a Layout, index: usize) -> Record<'a> {
        match self {
            Self::List(list) if index < list.len() => list.item(layout, index),
            _ => layout.zero(),
        }
    }

    /// How many items from `index` on are known to be the same in two lists, without a look at them.
    #[inline]
    pub fn shared_run(&self, other: &Self, index: usize) -> usize {
        if let (Self::List(a), Self::List(b)) = (self, other) { a.shared_run(b, index) } else { 0 }
    }

    pub fn is_long_list(&self) -> bool {
        matches!(self, Self::List(list) if list.is_long())
    }

    /// What it takes in memory, as [`List::bytes`] counts that.
    pub fn heap_bytes(&self, counts: &mut impl FnMut(usize, usize) -> bool) -> usize {
        match self {
            Self::List(list) if counts(Arc::as_ptr(list).addr(), Arc::strong_count(list)) => {
                list.bytes(counts)
            }
            Self::Bytes(bytes) if counts(bytes.as_ptr().addr(), Arc::strong_count(bytes)) => {
                bytes.len()
            }
            Self::Name(name) if counts(name.as_ptr().addr(), 1) => name.len(),
            _ => 0,
        }
    }

    /// Roughly the bytes that the value takes in memory.
    pub fn weight(&self) -> usize {
        if let Self::List(list) = self { list.weight() } else { self.as_bytes().len() }
    }
}
