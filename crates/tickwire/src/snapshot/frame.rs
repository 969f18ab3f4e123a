//! What a page holds at one moment, and what both sides remember of it.

use std::sync::Arc;

use super::Stamp;
use super::mask::Mask;
use super::model::predict::Timing;
use super::row::Row;

/// The rows in the slots of a page.
#[derive(Debug, Clone, Default)]
pub(super) struct Frame {
    live: Mask,
    rows: Vec<Option<Arc<Row>>>,
}

impl Frame {
    pub const EMPTY: &Self = &Self { live: Mask::EMPTY, rows: Vec::new() };

    #[inline]
    pub fn live(&self) -> Mask {
        self.live
    }

    #[inline]
    pub fn get(&self, slot: u8) -> Option<&Arc<Row>> {
        self.rows.get(usize::from(slot))?.as_ref()
    }

    /// Returns what the slot held.
    #[inline]
    pub fn set(&mut self, slot: u8, row: Option<Arc<Row>>) -> Option<Arc<Row>> {
        self.live.set(slot, row.is_some());
        let slot = usize::from(slot);
        if slot >= self.rows.len() {
            row.as_ref()?;
            self.rows.resize(slot + 1, None);
        }
        std::mem::replace(&mut self.rows[slot], row)
    }

    /// Takes over these slots from another frame.
    pub fn copy_from(&mut self, other: &Self, slots: Mask) {
        if self.live.is_empty() && (other.live - slots).is_empty() {
            return self.clone_from(other);
        }
        for slot in (slots & (self.live | other.live)).iter() {
            self.set(slot, other.get(slot).cloned());
        }
    }

    /// The slots in which the two do not hold the very same row.
    pub fn differences(&self, other: &Self) -> Mask {
        let both = self.live & other.live;
        ((self.live | other.live) - both)
            | both.filter(|slot| !same_row(self.get(slot), other.get(slot)))
    }

    /// Those of `slots` whose entity is not in the same slot of `later`.
    pub fn replaced_in(&self, later: &Self, slots: Mask) -> Mask {
        (self.live & slots).filter(|slot| match (self.get(slot), later.get(slot)) {
            (Some(row), Some(later)) => !Arc::ptr_eq(row, later) && row.entity != later.entity,
            _ => true,
        })
    }

    pub fn rows(&self) -> impl Iterator<Item = &Arc<Row>> {
        self.rows.iter().flatten()
    }

    /// The bytes that the frame takes in memory, without its rows.
    pub fn own_bytes(&self) -> usize {
        size_of::<Self>() + self.rows.capacity() * size_of::<Arc<Row>>()
    }
}

#[inline]
pub(super) fn same_row(a: Option<&Arc<Row>>, b: Option<&Arc<Row>>) -> bool {
    a.map(Arc::as_ptr) == b.map(Arc::as_ptr)
}

/// Why slots lost their entities. One that is in neither set was destroyed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Departures {
    /// The client may no longer see it.
    pub hidden: Mask,
    /// The client still sees it, in another slot.
    pub moved: Mask,
}

impl Departures {
    pub fn within(&self, slots: Mask) -> Self {
        Self { hidden: self.hidden & slots, moved: self.moved & slots }
    }
}

/// For slots whose entity went out of view, the last row that the client acknowledged.
///
/// An entity that comes back is coded against its ghost. Server and client derive each snapshot's
/// ghosts from its baseline's with [`Ghosts::carry`], so they always agree on them.
#[derive(Debug, Clone, Default)]
pub(super) struct Ghosts(Option<Arc<Frame>>);

impl Ghosts {
    #[inline]
    pub fn frame(&self) -> &Frame {
        self.0.as_deref().unwrap_or(Frame::EMPTY)
    }

    /// Sets the ghosts of `slots` as they follow from a baseline, given which slots are live now.
    pub fn carry(&mut self, slots: Mask, base: &Frame, before: &Self, live: Mask, hidden: Mask) {
        let new = (slots & base.live & hidden) - live;
        let kept = (slots & before.frame().live) - live;
        if new.is_empty() && kept == before.frame().live && self.0.is_none() {
            return self.clone_from(before);
        }
        if !(new | kept | (slots & self.frame().live)).is_empty() {
            let frame = Arc::make_mut(self.0.get_or_insert_default());
            frame.copy_from(Frame::EMPTY, slots);
            frame.copy_from(before.frame(), kept);
            frame.copy_from(base, new);
        }
    }
}

/// What a chunk is coded against: the two newest states of its slots that were acknowledged.
#[derive(Clone, Copy)]
pub(super) struct Baseline<'a> {
    pub frame: &'a Frame,
    pub ghosts: &'a Frame,
    pub older: &'a Frame,
    pub timing: Timing,
}

/// One snapshot's state of a page, as either side keeps it.
#[derive(Clone, Copy)]
pub(super) struct Version<'a> {
    pub stamp: Stamp,
    pub frame: &'a Frame,
    pub ghosts: &'a Frame,
}

impl<'a> Baseline<'a> {
    pub fn new(now: Stamp, base: Option<Version<'a>>, older: Option<Version<'a>>) -> Self {
        let none = Version { stamp: now, frame: Frame::EMPTY, ghosts: Frame::EMPTY };
        let base = base.unwrap_or(none);
        let behind = older.map_or(0.0, |older| base.stamp.since(older.stamp));
        let age = now.seq.saturating_sub(base.stamp.seq);
        let timing = Timing::new(now.moment() as f64, now.since(base.stamp), behind, age);
        Self { frame: base.frame, ghosts: base.ghosts, older: older.unwrap_or(none).frame, timing }
    }
}
