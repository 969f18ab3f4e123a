//! Finding the edits that turn one sequence into another. Only the encoder needs this.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;
use foldhash::fast::FixedState;

/// At every so many items it is asked whether some can be skipped.
const GLANCE: usize = 16;

/// Go to `from` in the old sequence and copy `copy` items; then `literal` new ones follow.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Edit {
    pub from: usize,
    pub copy: usize,
    pub literal: usize,
}

/// A sequence as its length and a way to get an item.
pub(super) struct Items<F>(pub usize, pub F);

/// The shortest runs that are worth copying.
#[derive(Clone, Copy)]
pub(super) struct Worthwhile {
    pub in_place: usize,
    /// For a run that has moved, and so costs a seek.
    pub moved: usize,
}

/// Takes time in proportion to the lengths. Runs that stayed in place, counted from either end,
/// are found without an index. `same` tells at a glance how many items from a place on are the same in
/// both, and those are not looked at.
pub(super) fn edits<T: Eq + Hash>(
    Items(old_len, old): Items<impl Fn(usize) -> T>,
    Items(new_len, new): Items<impl Fn(usize) -> T>,
    same: impl Fn(usize) -> usize,
    worthwhile: Worthwhile,
) -> Vec<Edit> {
    let window = worthwhile.moved;
    let key = |item: &dyn Fn(usize) -> T, at: usize| {
        let mut hasher = FixedState::default().build_hasher();
        (at..at + window).for_each(|index| item(index).hash(&mut hasher));
        hasher.finish()
    };
    let mut index: Option<HashMap<u64, usize>> = None;
    let mut edits = vec![Edit::default()];
    let (mut at, mut cursor, mut misses) = (0, 0, 0);
    while at < new_len {
        let run = |from: usize, least: usize| {
            let (most, mut len) = (old_len.saturating_sub(from).min(new_len - at), 0);
            while len < most && old(from + len) == new(at + len) {
                len += if from == at && (at + len).is_multiple_of(GLANCE) {
                    same(at + len).max(1)
                } else {
                    1
                };
            }
            (len >= least).then_some((from, len))
        };
        let found = run(cursor, worthwhile.in_place)
            .or_else(|| run((at + old_len).checked_sub(new_len)?, window))
            .or_else(|| {
                (misses >= window && at + window <= new_len).then_some(())?;
                let index = index.get_or_insert_with(|| {
                    let (mut index, mut from) = (HashMap::default(), 0_usize);
                    while from + window <= old_len {
                        let skipped = if from.is_multiple_of(GLANCE) { same(from) } else { 0 };
                        index.entry(key(&old, from)).or_insert(from);
                        from += skipped.max(1);
                    }
                    index
                });
                run(*index.get(&key(&new, at))?, window)
            });
        let last = edits.len() - 1;
        let Some((mut from, mut copy)) = found else {
            edits[last].literal += 1;
            (at, cursor, misses) = (at + 1, cursor + 1, misses + 1);
            continue;
        };
        // The index is consulted late, so the run may have begun among the literals.
        while edits[last].literal > 0 && from > 0 && old(from - 1) == new(at - 1) {
            edits[last].literal -= 1;
            (at, from, copy) = (at - 1, from - 1, copy + 1);
        }
        if at == 0 {
            edits.clear();
        }
        edits.push(Edit { from, copy, literal: 0 });
        (at, cursor, misses) = (at + copy, from + copy, 0);
    }
    edits
}
