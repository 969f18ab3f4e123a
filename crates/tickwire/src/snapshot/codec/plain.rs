//! The short way to code the commonest case: a small entity without parts, of which only numbers have changed.
//!
//! It gives the same symbols as [`Codec::row`]. But it compares the rows once, word by word, and decodes
//! in place.

use super::Codec;
use super::record::Against;
use crate::snapshot::arena::{Arena, RowId};
use crate::snapshot::byte_counter::Spent;
use crate::snapshot::model::predict::Timing;
use crate::snapshot::model::topic::Topic;
use crate::snapshot::model::{Case, sheet_of};
use crate::snapshot::row::Row;
use crate::wire::range::Coder;

/// A bit for each word fits a number.
pub(super) const MAX_WORDS: usize = 32;

/// An entity's states that have one shape.
#[derive(Clone, Copy)]
pub(super) struct Plain<'a> {
    base: &'a [u64],
    older: &'a [u64],
    new: &'a [u64],
    /// The words that differ from the baseline's, in the older state and in the new.
    moved: u32,
    changed: u32,
}

#[inline(always)]
fn differences(a: &[u64], b: &[u64]) -> u32 {
    let mut bits = 0;
    for (index, (a, b)) in a.iter().zip(b).enumerate() {
        bits |= u32::from(a != b) << (index % MAX_WORDS);
    }
    bits
}

impl<'a> Plain<'a> {
    /// `None` unless it is that case. The decoder has no `new` row.
    #[inline(always)]
    pub fn of(arena: &'a Arena, base: RowId, older: RowId, new: Option<RowId>) -> Option<Self> {
        let base = arena.words_without_parts(base).filter(|words| words.len() <= MAX_WORDS)?;
        let older = arena.first_words(older, base.len())?;
        let new = new.map_or(Some(base), |new| arena.first_words(new, base.len()))?;
        let moved = differences(base, older);
        let changed = if std::ptr::eq(base, new) { 0 } else { differences(base, new) };
        let head = (1 << Row { words: base, parts: &[] }.first_scalar()) - 1_u64;
        (u64::from(moved | changed) & head == 0).then_some(Self {
            base,
            older,
            new,
            moved,
            changed,
        })
    }

    #[inline(always)]
    pub fn row(&self) -> Row<'a> {
        Row { words: self.base, parts: &[] }
    }

    #[inline(always)]
    pub fn has_changed(&self) -> bool {
        self.changed != 0
    }
}

impl<C: Coder> Codec<'_, C> {
    /// The decoder leaves the row's words in `out`.
    #[inline(always)]
    pub(super) fn plain_row(
        &mut self,
        plain: &Plain<'_>,
        timing: &Timing,
        out: &mut [u64; MAX_WORDS],
    ) {
        let (components, mut start) = (plain.row().components(), plain.row().first_scalar());
        self.book(Spent::Entities);
        if !C::ENCODES {
            out[..plain.base.len()].copy_from_slice(plain.base);
        }
        for &component in components {
            let layout = self.schema.layout(component);
            let end = start + layout.scalars.len();
            let words = ((1_u64 << end) - (1 << start)) as u32;
            let context = 2 * usize::from(component) + usize::from(plain.moved & words != 0);
            if components.len() == 1
                || self.flag(Topic::ComponentChanged, context, plain.changed & words != 0)
            {
                self.book(Spent::Entities);
                let (base, older) = (&plain.base[start..end], &plain.older[start..end]);
                let (sheet, against) = (
                    sheet_of(layout.id, Case::Update),
                    Against { case: Case::Update, base, older, timing },
                );
                self.scalars(
                    sheet,
                    Some(layout.id),
                    against,
                    &plain.new[start..end],
                    &mut out[start..end],
                );
            }
            start = end;
        }
    }
}
