//! The items of a list, in chunks that its versions share. So an edit takes the memory of one chunk.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, Weak};

use foldhash::HashMap;

use super::flat::{Flat, Part, Record, RecordMut};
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
    #[inline]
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

/// The chunks that a decoder has made. Each snapshot repeats the edits since its baseline, and versions
/// from different baselines would otherwise come to share nothing.
#[derive(Debug, Default)]
pub(crate) struct KnownChunks {
    by_hash: HashMap<u64, Weak<Chunk>>,
    /// After the last weeding.
    alive: usize,
}

impl KnownChunks {
    /// Replaces each chunk that only `list` holds with an equal one, if there is one.
    fn share(&mut self, list: &mut List) {
        for chunk in list.chunks.iter_mut().filter(|chunk| Arc::strong_count(chunk) == 1) {
            let hash = self.by_hash.hasher().hash_one(&chunk.items);
            let known = self.by_hash.entry(hash).or_default();
            match known.upgrade().filter(|known| known == chunk) {
                Some(known) => *chunk = known,
                None => *known = Arc::downgrade(chunk),
            }
        }
        if self.by_hash.len() > 2 * self.alive + 64 {
            self.by_hash.retain(|_, chunk| chunk.strong_count() > 0);
            self.alive = self.by_hash.len();
        }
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
        self.grow(1);
    }

    /// `fill` gets each item with a record of zeros. This loop is what a long list costs a server in each tick that touches it.
    #[inline]
    pub fn extend<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut fill: impl FnMut(T, RecordMut<'_>),
    ) {
        let (mut items, layout, size) = (items.into_iter(), self.layout, 1 << self.list.shift);
        loop {
            let (room, rest) =
                (items.size_hint().0.clamp(1, size - self.list.len % size), &mut self.list.rest);
            let (start, widths) = (rest.end(), [layout.scalars.len(), layout.parts.len()]);
            if items.size_hint().1 == Some(0) {
                return;
            }
            rest.scalars.resize(start.scalar + room * widths[0], 0);
            rest.parts.resize(start.part + room * widths[1], Part::Empty);
            let mut records = RecordMut {
                scalars: &mut rest.scalars[start.scalar..],
                parts: &mut rest.parts[start.part..],
            };
            let mut count = 0;
            for item in items.by_ref().take(room) {
                fill(item, records.split_off(layout));
                count += 1;
            }
            if count < room {
                rest.scalars.truncate(start.scalar + count * widths[0]);
                rest.parts.truncate(start.part + count * widths[1]);
                self.list.len += count;
                return;
            }
            self.grow(count);
        }
    }

    /// Fills an empty list whose items are one scalar each.
    #[inline]
    pub fn extend_scalars<T: Copy>(&mut self, items: &[T], scalar: impl Fn(T) -> u64) {
        for chunk in items.chunks(1 << self.list.shift) {
            let scalars = &mut self.list.rest.scalars;
            scalars.resize(chunk.len(), 0);
            scalars.iter_mut().zip(chunk).for_each(|(to, &item)| *to = scalar(item));
            self.grow(chunk.len());
        }
    }

    #[inline]
    fn grow(&mut self, items: usize) {
        self.list.len += items;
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

    /// The older version itself, if that is the same.
    pub fn finish_or_old(self) -> Part {
        let (old, new) = (self.old, self.finish());
        if new == *old { old.clone() } else { new }
    }

    pub fn finish_sharing(mut self, known: &mut KnownChunks) -> Part {
        known.share(&mut self.list);
        self.finish()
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
