//! All the rows of a server or a client, in one flat array.
//!
//! A row never changes, so frames, baselines and histories hold it by a number, which any thread can
//! copy. Now and then their owner marks the rows that it still holds, and the room of the others is used again.

use crate::prefetch::prefetch_line;
use std::num::NonZeroU32;

use foldhash::HashSet;

use super::row::{Row, RowBuf};
use crate::schema::Entity;
use crate::schema::flat::Part;

/// No row takes fewer words, so each has a mark of its own.
const MIN_WORDS: usize = 4;
/// A large array mostly starts 16 bytes into a page, so that this word starts a cache line.
const FIRST_WORD: usize = 6;
/// Up to this many items, each length has its own list of free blocks. Beyond it there are eight to a doubling.
const EXACT_CLASSES: usize = 32;
/// A collection is not worth starting for less.
const MIN_GARBAGE_BYTES: usize = 32 << 10;

/// Where a row starts. It is good until a collection that does not mark it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RowId(NonZeroU32);

impl RowId {
    #[inline(always)]
    pub fn bits(row: Option<Self>) -> u32 {
        row.map_or(0, |row| row.0.get())
    }
}

/// Blocks of any length in one array.
#[derive(Debug, Default)]
struct Slab<T> {
    items: Vec<T>,
    /// Where free blocks start, by class of length.
    free: Vec<Vec<u32>>,
}

/// The class of a length, and the length of that class's blocks.
#[inline]
fn class_of(len: usize) -> (usize, usize) {
    if len <= EXACT_CLASSES {
        return (len, len);
    }
    let step = len.ilog2() as usize - 3;
    let steps = len.div_ceil(1 << step);
    (8 * (step + 1) + steps, steps << step)
}

impl<T: Clone + Default> Slab<T> {
    /// The first eight items of a block, which is all of a small row.
    #[inline(always)]
    fn prefetch(&self, start: u32) {
        let first = self.items.as_ptr().addr() + start as usize * size_of::<T>();
        prefetch_line(first);
        prefetch_line(first + 7 * size_of::<T>());
    }

    #[inline]
    fn allocate(&mut self, len: usize) -> usize {
        let (class, len) = class_of(len);
        if let Some(start) = self.free.get_mut(class).and_then(Vec::pop) {
            return start as usize;
        }
        self.items.resize(self.items.len() + len, T::default());
        self.items.len() - len
    }

    #[inline]
    fn release(&mut self, Block { start, len }: Block) {
        let class = class_of(len as usize).0;
        if self.free.len() <= class {
            self.free.resize_with(class + 1, Vec::new);
        }
        self.free[class].push(start);
    }
}

#[derive(Debug, Clone, Copy)]
struct Block {
    start: u32,
    len: u32,
}

#[derive(Debug)]
pub(crate) struct Arena {
    /// After a row with parts comes a word that says where those are.
    words: Slab<u64>,
    parts: Slab<Part>,
    /// Every row, and those with parts once more, so that a collection reads none of them.
    rows: Vec<Block>,
    rows_with_parts: Vec<(u32, Block)>,
    marks: Marks,
    places: Vec<u64>,
    /// What has been added since the last collection, and at how much the next is due.
    new_bytes: usize,
    due_bytes: usize,
}

/// The rows that are still held.
#[derive(Debug, Default)]
pub(crate) struct Marks {
    /// By start, in units of [`MIN_WORDS`].
    is_held: Vec<bool>,
    count: usize,
    /// Counts the collections, so that what many share is walked only once in each.
    pub round: u64,
}

impl Marks {
    #[inline]
    pub fn add(&mut self, row: Option<RowId>) {
        self.add_all(&[row]);
    }

    #[inline]
    pub fn add_all(&mut self, rows: &[Option<RowId>]) {
        let is_held = &mut self.is_held[..];
        rows.iter().for_each(|row| is_held[RowId::bits(*row) as usize / MIN_WORDS] = true);
        self.count += rows.len();
    }
}

/// Descending, by way of a bit for each of `units` times [`MIN_WORDS`] words.
fn sort_by_place(starts: &mut Vec<u32>, bits: &mut Vec<u64>, units: usize) {
    if starts.len() < units / 64 {
        return starts.sort_unstable_by(|a, b| b.cmp(a));
    }
    bits.clear();
    bits.resize((units * MIN_WORDS).div_ceil(64), 0);
    starts.drain(..).for_each(|start| bits[start as usize / 64] |= 1 << (start % 64));
    for (index, mut word) in bits.iter().copied().enumerate().rev() {
        while let Some(bit) = word.checked_ilog2() {
            starts.push(64 * index as u32 + bit);
            word ^= 1 << bit;
        }
    }
}

impl Default for Arena {
    fn default() -> Self {
        Self {
            words: Slab { items: vec![0; FIRST_WORD], free: Vec::new() },
            parts: Slab::default(),
            rows: Vec::new(),
            rows_with_parts: Vec::new(),
            marks: Marks::default(),
            places: Vec::new(),
            new_bytes: 0,
            due_bytes: MIN_GARBAGE_BYTES,
        }
    }
}

impl Arena {
    #[inline(always)]
    pub fn get(&self, row: RowId) -> Row<'_> {
        let words = &self.words.items[row.0.get() as usize..];
        let (len, has_parts) = Row::measure(words);
        let parts = if has_parts {
            &self.parts.items[words[len] as u32 as usize..][..(words[len] >> 32) as usize]
        } else {
            &[]
        };
        Row { words: &words[..len], parts }
    }

    #[inline(always)]
    pub fn words_without_parts(&self, row: RowId) -> Option<&[u64]> {
        let words = &self.words.items[row.0.get() as usize..];
        let (len, has_parts) = Row::measure(words);
        words.get(..len).filter(|_| !has_parts)
    }

    /// So many words from a row's start, which may be more than it has.
    #[inline(always)]
    pub fn first_words(&self, row: RowId, len: usize) -> Option<&[u64]> {
        self.words.items.get(row.0.get() as usize..)?.get(..len)
    }

    /// A row, if it is this entity's.
    #[inline(always)]
    pub fn get_of(&self, row: Option<RowId>, entity: Entity) -> Option<Row<'_>> {
        let row = self.get(row?);
        (row.entity() == entity).then_some(row)
    }

    /// Whether both are there, and hold the same of the same entity.
    #[inline(always)]
    pub fn are_equal(&self, a: Option<RowId>, b: Option<RowId>) -> bool {
        let (Some(a), Some(b)) = (a, b) else { return false };
        let (a, b) = (self.get(a), self.get(b));
        a.same_state(b) && a.entity() == b.entity()
    }

    #[inline(always)]
    pub fn prefetch(&self, row: Option<RowId>) {
        self.words.prefetch(RowId::bits(row));
    }

    /// Takes the parts out of `row`. It is `None` once 32 GiB are in use.
    #[inline]
    pub fn add(&mut self, row: &mut RowBuf) -> Option<RowId> {
        let RowId(id) = self.add_words(&row.words, usize::from(!row.parts.is_empty()))?;
        if !row.parts.is_empty() {
            let (start, parts) = (id.get() as usize, self.add_parts(&mut row.parts));
            self.words.items[start + row.words.len()] =
                u64::from(parts.start) | u64::from(parts.len) << 32;
            self.rows_with_parts.push((id.get(), parts));
        }
        Some(RowId(id))
    }

    /// A row's words, with room for some `more`.
    #[inline]
    pub fn add_words(&mut self, words: &[u64], more: usize) -> Option<RowId> {
        let len = (words.len() + more).max(MIN_WORDS);
        let start = self.words.allocate(len);
        let id = NonZeroU32::new(start.try_into().ok()?)?;
        self.words.items[start..][..words.len()].copy_from_slice(words);
        self.rows.push(Block { start: id.get(), len: len as u32 });
        self.new_bytes += len * size_of::<u64>();
        Some(RowId(id))
    }

    fn add_parts(&mut self, parts: &mut Vec<Part>) -> Block {
        let (start, len) = (self.parts.allocate(parts.len()), parts.len());
        for (place, part) in self.parts.items[start..].iter_mut().zip(parts.drain(..)) {
            self.new_bytes += size_of::<Part>() + part.heap_bytes(&mut |_, holders| holders == 1);
            *place = part;
        }
        Block { start: start as u32, len: len as u32 }
    }

    /// A collection costs what is held, so it waits until about as much has been added.
    pub fn is_collection_due(&self) -> bool {
        self.new_bytes >= self.due_bytes
    }

    /// Frees all rows but those that `mark` names.
    pub fn collect(&mut self, mark: impl FnOnce(&mut Marks)) {
        let Self { words, parts, marks, .. } = self;
        marks.is_held.clear();
        marks.is_held.resize(words.items.len().div_ceil(MIN_WORDS), false);
        (marks.count, marks.round) = (0, marks.round + 1);
        mark(marks);
        let is_held = |start: u32| marks.is_held[start as usize / MIN_WORDS];
        for row in self.rows.extract_if(.., |row| !is_held(row.start)) {
            words.release(row);
        }
        // Rows that are made together are read together, so they should lie side by side.
        words
            .free
            .iter_mut()
            .for_each(|free| sort_by_place(free, &mut self.places, marks.is_held.len()));
        let held_words = self.rows.iter().map(|row| row.len as usize).sum::<usize>();
        for (_, block) in self.rows_with_parts.extract_if(.., |(row, _)| !is_held(*row)) {
            parts.items[block.start as usize..][..block.len as usize].fill(Part::Empty);
            parts.release(block);
        }
        self.new_bytes = 0;
        // After a world has shrunk, a collection also costs the room that is free.
        let worth = held_words.max(words.items.len() / 4) * size_of::<u64>();
        self.due_bytes = worth.max(4 * marks.count).max(MIN_GARBAGE_BYTES);
    }

    /// What it takes in memory, counting what rows share once.
    pub fn bytes(&self) -> usize {
        let mut seen = HashSet::default();
        let parts = self
            .parts
            .items
            .iter()
            .map(|part| part.heap_bytes(&mut |address, _| seen.insert(address)));
        // Free blocks fit only rows of their own size, so no more than half of all counts as free.
        let used = self.rows.iter().map(|row| row.len as usize).sum::<usize>();
        used.max(self.words.items.len() / 2) * size_of::<u64>()
            + size_of_val(&self.parts.items[..])
            + parts.sum::<usize>()
    }
}
