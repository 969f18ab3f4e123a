//! The items of a list, in chunks that its versions share. So an edit takes the memory of one chunk.

use std::ops::Range;
use std::sync::Arc;

use super::flat::{Flat, Part, Record};
use super::layout::Layout;

/// About how many numbers a chunk holds.
const CHUNK_SCALARS: usize = 1024;
const MIN_CHUNK_ITEMS: usize = 16;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Chunk {
    items: Flat,
    /// Of the items' own parts.
    weight: usize,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct List {
    len: usize,
    weight: usize,
    /// Each has 2 to the power of `shift` items. A short list has none.
    chunks: Vec<Arc<Chunk>>,
    shift: u32,
    rest: Flat,
}

fn weight_of_parts(items: &Flat) -> usize {
    items.parts.iter().map(Part::weight).fold(0, usize::saturating_add)
}

impl List {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn is_long(&self) -> bool {
        !self.chunks.is_empty()
    }

    #[inline]
    pub fn item(&self, layout: &Layout, index: usize) -> Record<'_> {
        let items = self.chunks.get(index >> self.shift).map_or(&self.rest, |chunk| &chunk.items);
        items.item(layout, index & ((1 << self.shift) - 1))
    }

    /// How many items from `index` on lie in a chunk that the two share.
    #[inline]
    pub fn shared_run(&self, other: &Self, index: usize) -> usize {
        let chunk = index >> self.shift;
        let both = self.chunks.get(chunk).zip(other.chunks.get(chunk));
        if both.is_some_and(|(a, b)| Arc::ptr_eq(a, b)) {
            ((chunk + 1) << self.shift) - index
        } else {
            0
        }
    }

    /// The bytes that it takes in memory, without the pieces that `counts` leaves out. That gets the
    /// address of each, and how many hold it.
    pub fn bytes(&self, counts: &mut impl FnMut(usize, usize) -> bool) -> usize {
        let mut bytes = size_of::<Self>() + size_of_val(&self.chunks[..]) + self.rest.bytes(counts);
        for chunk in &self.chunks {
            if counts(Arc::as_ptr(chunk).addr(), Arc::strong_count(chunk)) {
                bytes += size_of::<Chunk>() + chunk.items.bytes(counts);
            }
        }
        bytes
    }
}

/// Makes a list, item by item. It shares each chunk that an older version has in the same place.
pub(crate) struct ListBuilder<'a> {
    layout: &'a Layout,
    old: &'a Part,
    list: List,
}

impl<'a> ListBuilder<'a> {
    pub fn new(layout: &'a Layout, old: &'a Part) -> Self {
        let width = (layout.scalars.len() + layout.parts.len()).max(1);
        let shift = (CHUNK_SCALARS / width).max(MIN_CHUNK_ITEMS).ilog2();
        let list = List { len: 0, weight: 0, chunks: Vec::new(), shift, rest: Flat::default() };
        Self { layout, old, list }
    }

    pub fn last(&self) -> Record<'_> {
        self.list.item(self.layout, self.list.len - 1)
    }

    #[inline]
    pub fn push(&mut self, item: Record<'_>) {
        self.push_with(|items| items.push(item));
    }

    /// `append` adds one record.
    #[inline]
    pub fn push_with(&mut self, append: impl FnOnce(&mut Flat)) {
        append(&mut self.list.rest);
        self.list.len += 1;
        if self.list.len.trailing_zeros() >= self.list.shift {
            self.close_chunk();
        }
    }

    fn old_chunk(&self, index: usize) -> Option<&'a Arc<Chunk>> {
        if let Part::List(old) = self.old { old.chunks.get(index) } else { None }
    }

    fn close_chunk(&mut self) {
        let items = &self.list.rest;
        let old = self.old_chunk(self.list.chunks.len()).filter(|old| old.items == *items);
        let new = || Arc::new(Chunk { items: items.clone(), weight: weight_of_parts(items) });
        self.list.chunks.push(old.cloned().unwrap_or_else(new));
        self.list.rest.clear();
    }

    /// Adds some items of the older version.
    pub fn copy(&mut self, mut items: Range<usize>) {
        let (shift, size) = (self.list.shift, 1 << self.list.shift);
        while !items.is_empty() {
            let is_whole =
                (items.start | self.list.len).trailing_zeros() >= shift && items.len() >= size;
            if let Some(chunk) = self.old_chunk(items.start >> shift).filter(|_| is_whole) {
                self.list.chunks.push(chunk.clone());
                self.list.len += size;
                items.start += size;
            } else {
                self.push(self.old.item(self.layout, items.start));
                items.start += 1;
            }
        }
    }

    pub fn finish(self) -> Part {
        let Self { layout, mut list, .. } = self;
        if list.len == 0 {
            return Part::Empty;
        }
        let parts =
            list.chunks.iter().map(|chunk| chunk.weight).chain([weight_of_parts(&list.rest)]);
        list.weight = parts.fold(list.len.saturating_mul(layout.weight), usize::saturating_add);
        Part::List(Arc::new(list))
    }
}
