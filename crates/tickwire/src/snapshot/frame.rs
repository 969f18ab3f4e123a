//! What a page holds at one moment.

use std::sync::Arc;

use super::mask::{Mask, SLOTS};
use super::row::Row;

/// The copies after which a frame lays a new floor, so that rows which have come to rest sink into it.
const FLOOR_LIFE: u8 = 32;
/// With no more rows than this, a floor saves nothing.
const FEW_ROWS: usize = 8;

type Slot = Option<Arc<Row>>;

/// The rows in the slots of a page.
///
/// Successive frames share a floor and hold only the rows that differ from it, so copying one costs
/// what has changed lately.
#[derive(Debug)]
pub(super) struct Frame {
    live: Mask,
    floor: Option<Arc<[Slot]>>,
    copies: u8,
    /// The slots that are in `upper`, and where.
    raised: Mask,
    upper: Vec<Slot>,
    places: [u8; SLOTS],
}

impl Frame {
    pub const EMPTY: &Self = &Self::new();

    const fn new() -> Self {
        let (live, raised) = (Mask::EMPTY, Mask::EMPTY);
        Self { live, floor: None, copies: 0, raised, upper: Vec::new(), places: [0; SLOTS] }
    }

    #[inline]
    pub fn live(&self) -> Mask {
        self.live
    }

    #[inline]
    pub fn get(&self, slot: u8) -> Option<&Arc<Row>> {
        if self.raised.contains(slot) {
            return self.upper[usize::from(self.places[usize::from(slot)])].as_ref();
        }
        self.floor.as_ref()?.get(usize::from(slot))?.as_ref()
    }

    #[inline]
    pub fn set(&mut self, slot: u8, row: Slot) {
        if self.raised.contains(slot) {
            self.live.set(slot, row.is_some());
            self.upper[usize::from(self.places[usize::from(slot)])] = row;
        } else if row.is_some() || self.live.contains(slot) {
            self.live.set(slot, row.is_some());
            self.raised.insert(slot);
            self.places[usize::from(slot)] = self.upper.len() as u8;
            self.upper.push(row);
        }
    }

    /// Takes over these slots from another frame.
    pub fn copy_from(&mut self, other: &Self, slots: Mask) {
        let unwanted = other.live - slots;
        if self.live.is_empty() && 2 * unwanted.len() < other.live.len() {
            *self = other.clone();
            return unwanted.iter().for_each(|slot| self.set(slot, None));
        }
        for slot in (slots & (self.live | other.live)).iter() {
            self.set(slot, other.get(slot).cloned());
        }
    }

    /// The slots in which the two do not hold the very same row.
    pub fn differences(&self, other: &Self) -> Mask {
        let both = self.live & other.live;
        let raised = both & (self.raised | other.raised);
        let mut differences = (self.live | other.live) - both;
        differences |= raised.filter(|slot| !same_row(self.get(slot), other.get(slot)));
        if let (Some(ours), Some(theirs)) = (&self.floor, &other.floor)
            && !Arc::ptr_eq(ours, theirs)
        {
            let at = usize::from;
            differences |= (both - raised)
                .filter(|slot| !same_row(ours[at(slot)].as_ref(), theirs[at(slot)].as_ref()));
        }
        differences
    }

    /// Those of `slots` whose entity is not in the same slot of `later`.
    pub fn replaced_in(&self, later: &Self, slots: Mask) -> Mask {
        (self.live & slots).filter(|slot| match (self.get(slot), later.get(slot)) {
            (Some(row), Some(later)) => !Arc::ptr_eq(row, later) && row.entity != later.entity,
            _ => true,
        })
    }

    /// Has the rows of these slots fetched from memory together, and not one after another.
    #[inline]
    pub fn warm(&self, slots: Mask) {
        Row::warm(slots.iter().filter_map(|slot| self.get(slot)));
    }

    /// Every row that the frame keeps in memory.
    pub fn rows(&self) -> impl Iterator<Item = &Arc<Row>> {
        self.floor.iter().flat_map(|floor| floor.iter()).chain(&self.upper).flatten()
    }

    /// The most bytes that the frame takes in memory, without its rows.
    pub fn own_bytes(&self) -> usize {
        let floor = self.floor.as_ref().map_or(0, |floor| floor.len());
        size_of::<Self>() + (floor + self.upper.capacity()) * size_of::<Slot>()
    }
}

impl Default for Frame {
    fn default() -> Self {
        Self::new()
    }
}

impl Clone for Frame {
    fn clone(&self) -> Self {
        let worn = self.copies >= FLOOR_LIFE || self.floor.is_none();
        if worn && self.upper.len() > FEW_ROWS {
            let slots = (0..self.live.bounds().end).map(|slot| self.get(slot as u8).cloned());
            return Self { live: self.live, floor: Some(slots.collect()), ..Self::new() };
        }
        Row::warm(self.upper.iter().flatten());
        let mut upper = Vec::with_capacity((self.upper.len() + FEW_ROWS).min(SLOTS));
        upper.extend_from_slice(&self.upper);
        Self { floor: self.floor.clone(), copies: self.copies.saturating_add(1), upper, ..*self }
    }
}

#[inline]
pub(super) fn same_row(a: Option<&Arc<Row>>, b: Option<&Arc<Row>>) -> bool {
    a.map(Arc::as_ptr) == b.map(Arc::as_ptr)
}
