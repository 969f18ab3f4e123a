//! A frame that knows how it differs from the one before it.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::snapshot::frame::{Frame, same_row};
use crate::snapshot::mask::Mask;
use crate::snapshot::row::Row;
use crate::world::{Group, Room};

/// The frame of a page in one snapshot. Clients who see the same share it.
#[derive(Debug, Default)]
pub(in crate::snapshot) struct PageVersion {
    frame: Frame,
    /// Unique, but for zero, which is the empty page version.
    pub id: u64,
    parent: u64,
    /// The slots that differ from the parent's.
    changed: Mask,
    /// Those of them that lost their entity.
    vacated: Mask,
    /// Two page versions with the same cast have the same entities in the same slots.
    pub cast: u64,
    /// It was made for a single client.
    pub exclusive: bool,
    /// Unless it is exclusive, all in this room may see it, but for the slots that are hidden from
    /// some of them.
    pub room: Option<Room>,
    pub withheld: Mask,
    /// The slots whose entity is in a group, or was when it left.
    pub groups: Vec<(u8, Group)>,
}

impl Deref for PageVersion {
    type Target = Frame;

    #[inline]
    fn deref(&self) -> &Frame {
        &self.frame
    }
}

impl PageVersion {
    /// A copy to make changes in.
    pub(super) fn revise(&self) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self {
            frame: self.frame.clone(),
            id: NEXT_ID.fetch_add(1, Relaxed),
            parent: self.id,
            changed: Mask::EMPTY,
            vacated: Mask::EMPTY,
            cast: self.cast,
            exclusive: false,
            room: self.room,
            withheld: self.withheld,
            groups: self.groups.clone(),
        }
    }

    #[inline]
    pub(super) fn put(&mut self, slot: u8, row: Option<&Arc<Row>>, group: Option<Group>) {
        if row.is_some() && (group.is_some() || !self.groups.is_empty()) {
            self.groups.retain(|&(other, _)| other != slot);
            self.groups.extend(group.map(|group| (slot, group)));
        }
        if same_row(self.frame.get(slot), row) {
            return;
        }
        self.changed.insert(slot);
        let old = self.frame.get(slot).map(|old| old.entity);
        self.frame.set(slot, row.cloned());
        if old != row.map(|row| row.entity) {
            self.cast = self.id;
            if old.is_some() {
                self.vacated.insert(slot);
            }
        }
    }

    /// Whether [`PageVersion::put`] would change anything.
    #[inline]
    pub(super) fn differs(&self, slot: u8, row: Option<&Arc<Row>>, group: Option<Group>) -> bool {
        let held =
            || self.groups.iter().find(|&&(other, _)| other == slot).map(|&(_, group)| group);
        !same_row(self.frame.get(slot), row) || row.is_some() && held() != group
    }

    /// The slots that changed since an earlier page version, and those of them that lost their entity.
    #[inline]
    pub fn since(&self, earlier: &Self) -> (Mask, Mask) {
        if self.parent == earlier.id {
            return (self.changed, self.vacated);
        }
        let changed = self.differences(earlier);
        (changed, earlier.replaced_in(self, changed))
    }
}

/// A page's version, and the next one while that is being made.
#[derive(Debug, Default)]
pub(super) struct Editor {
    pub current: Arc<PageVersion>,
    next: Option<PageVersion>,
}

impl Editor {
    /// Returns whether this is the first change since the last page version.
    #[inline]
    pub fn put(&mut self, slot: u8, row: Option<&Arc<Row>>, group: Option<Group>) -> bool {
        let first = self.next.is_none() && self.current.differs(slot, row, group);
        if first {
            self.next = Some(self.current.revise());
        }
        if let Some(next) = &mut self.next {
            next.put(slot, row, group);
        }
        first
    }

    /// Says who may see a slot's row. Returns whether this is the first change since the last page version.
    #[inline]
    pub fn restrict(&mut self, slot: u8, room: Option<Room>, withheld: bool) -> bool {
        let latest = self.next.as_ref().unwrap_or(&self.current);
        if (latest.room, latest.withheld.contains(slot)) == (room, withheld) {
            return false;
        }
        let first = self.next.is_none();
        let next = self.next.get_or_insert_with(|| self.current.revise());
        next.room = room;
        next.withheld.set(slot, withheld);
        first
    }

    /// Returns whether there is a new page version.
    pub fn publish(&mut self) -> bool {
        self.next.take().map(|next| self.current = Arc::new(next)).is_some()
    }
}
