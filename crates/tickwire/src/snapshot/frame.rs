//! What a page holds at one moment.

use super::arena::{Arena, Marks, RowId};
use super::mask::{Mask, SLOTS};

/// The rows in the slots of a page.
#[derive(Debug, Clone)]
pub(super) struct Frame {
    live: Mask,
    rows: [Option<RowId>; SLOTS],
}

impl Frame {
    pub const EMPTY: &Self = &Self { live: Mask::EMPTY, rows: [None; SLOTS] };

    #[inline]
    pub fn live(&self) -> Mask {
        self.live
    }

    #[inline(always)]
    pub fn get(&self, slot: u8) -> Option<RowId> {
        self.rows[usize::from(slot)]
    }

    #[inline(always)]
    pub fn set(&mut self, slot: u8, row: Option<RowId>) {
        self.live.set(slot, row.is_some());
        self.rows[usize::from(slot)] = row;
    }

    /// Takes over these slots from another frame.
    pub fn copy_from(&mut self, other: &Self, slots: Mask) {
        let touched = self.live | other.live;
        if (touched - slots).is_empty() {
            return self.clone_from(other);
        }
        (slots & touched).iter().for_each(|slot| self.rows[usize::from(slot)] = other.get(slot));
        self.live = (self.live - slots) | (other.live & slots);
    }

    /// The slots in which the two do not hold the very same row.
    pub fn differences(&self, other: &Self) -> Mask {
        // In this form the compiler compares many slots at once.
        let mut differ = [0; SLOTS];
        for ((flag, ours), theirs) in differ.iter_mut().zip(&self.rows).zip(&other.rows) {
            *flag = u8::from(RowId::bits(*ours) != RowId::bits(*theirs));
        }
        Mask::from_flags(&differ)
    }

    /// Those of `slots` whose entity is not in the same slot of `later`.
    pub fn replaced_in(&self, later: &Self, slots: Mask, arena: &Arena) -> Mask {
        (self.live & slots).filter(|slot| match (self.get(slot), later.get(slot)) {
            (Some(row), Some(later)) => {
                row != later && arena.get(row).entity() != arena.get(later).entity()
            }
            _ => true,
        })
    }

    #[inline]
    pub fn prefetch(&self, slots: Mask, arena: &Arena) {
        slots.iter().for_each(|slot| arena.prefetch(self.get(slot)));
    }

    pub fn mark(&self, marks: &mut Marks) {
        marks.add_all(&self.rows[self.live.bounds()]);
    }
}

impl Default for Frame {
    fn default() -> Self {
        Self::EMPTY.clone()
    }
}
