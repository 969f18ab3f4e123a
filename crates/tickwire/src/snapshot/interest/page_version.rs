//! A frame that knows how it differs from the one before it.

use crate::prefetch::prefetch;
use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::snapshot::arena::{Arena, Marks, RowId};
use crate::snapshot::frame::Frame;
use crate::snapshot::mask::Mask;
use crate::world::{Group, Room};

/// The most old versions that are kept to be used again, and how many of the oldest are tried.
const MAX_SPARES: usize = 64;
const TRIED_SPARES: usize = 3;

/// The frame of a page in one snapshot. Clients who see the same share it.
#[derive(Debug, Default)]
#[repr(C)]
pub(in crate::snapshot) struct PageVersion {
    /// Unique, but for zero, which is the empty page version.
    pub id: u64,
    parent: u64,
    /// Two page versions with the same cast have the same entities in the same slots.
    pub cast: u64,
    /// The slots whose entity is in a group, or was when it left.
    pub groups: Vec<(u8, Group)>,
    /// It was made for a single client.
    pub exclusive: bool,
    /// Unless it is exclusive, all in this room may see it, but for the slots that are hidden from
    /// some of them.
    pub room: Option<Room>,
    pub withheld: Mask,
    /// The slots that differ from the parent's.
    changed: Mask,
    /// Those of them that lost their entity.
    vacated: Mask,
    /// The last collection that has walked it.
    marked: AtomicU64,
    frame: Frame,
}

impl Deref for PageVersion {
    type Target = Frame;

    #[inline]
    fn deref(&self) -> &Frame {
        &self.frame
    }
}

impl PageVersion {
    fn copy(&mut self, other: &Self) {
        (self.id, self.parent, self.cast) = (other.id, other.parent, other.cast);
        (self.exclusive, self.room, self.withheld) = (other.exclusive, other.room, other.withheld);
        (self.changed, self.vacated) = (other.changed, other.vacated);
        self.groups.clone_from(&other.groups);
        self.frame.clone_from(&other.frame);
    }

    /// Makes it the successor of what it was.
    fn revise(&mut self) {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        self.parent = std::mem::replace(&mut self.id, NEXT_ID.fetch_add(1, Relaxed));
        (self.changed, self.vacated) = (Mask::EMPTY, Mask::EMPTY);
    }

    /// A slot is emptied before another entity takes it.
    #[inline]
    pub(super) fn put(&mut self, slot: u8, row: Option<RowId>, group: Option<Group>) {
        if row.is_some() && (group.is_some() || !self.groups.is_empty()) {
            self.groups.retain(|&(other, _)| other != slot);
            self.groups.extend(group.map(|group| (slot, group)));
        }
        let old = self.frame.get(slot);
        if old == row {
            return;
        }
        self.changed.insert(slot);
        self.frame.set(slot, row);
        if old.is_none() || row.is_none() {
            self.cast = self.id;
        }
        if row.is_none() {
            self.vacated.insert(slot);
        }
    }

    /// Whether [`PageVersion::put`] would change anything.
    #[inline]
    pub(super) fn differs(&self, slot: u8, row: Option<RowId>, group: Option<Group>) -> bool {
        let held =
            || self.groups.iter().find(|&&(other, _)| other == slot).map(|&(_, group)| group);
        self.frame.get(slot) != row || row.is_some() && held() != group
    }

    /// The slots that changed since an earlier page version, and those of them that lost their entity.
    #[inline]
    pub fn since(&self, earlier: &Self, arena: &Arena) -> (Mask, Mask) {
        if self.parent == earlier.id {
            return (self.changed, self.vacated);
        }
        let changed = self.differences(earlier);
        (
            changed,
            if self.cast == earlier.cast {
                Mask::EMPTY
            } else {
                earlier.replaced_in(self, changed, arena)
            },
        )
    }

    pub fn mark(&self, marks: &mut Marks) {
        if self.marked.load(Relaxed) != marks.round {
            self.marked.store(marks.round, Relaxed);
            self.frame.mark(marks);
        }
    }
}

/// The versions that have been handed out, oldest first. The memory of one that nobody holds is used again.
#[derive(Debug, Default)]
pub(super) struct Spares {
    versions: VecDeque<Arc<PageVersion>>,
    is_in_use: bool,
}

impl Spares {
    /// A new version, which `edit` makes from a copy of `from`.
    fn share(
        &mut self,
        from: &PageVersion,
        edit: impl FnOnce(&mut PageVersion),
    ) -> Arc<PageVersion> {
        let free =
            self.versions.iter().take(TRIED_SPARES).position(|it| Arc::strong_count(it) == 1);
        // Those that have outlived a younger one may be held for long.
        let given_up = free.unwrap_or(usize::from(self.versions.len() >= MAX_SPARES));
        (0..given_up).for_each(|_| _ = self.versions.pop_front());
        let mut version = free.and_then(|_| self.versions.pop_front()).unwrap_or_default();
        if let Some(version) = Arc::get_mut(&mut version) {
            version.copy(from);
            edit(version);
        }
        self.is_in_use = true;
        self.versions.push_back(version.clone());
        version
    }

    /// One client's own version of a shared page.
    pub fn exclusive(
        &mut self,
        common: &PageVersion,
        edit: impl FnOnce(&mut PageVersion),
    ) -> Arc<PageVersion> {
        self.share(common, |own| {
            own.revise();
            own.exclusive = true;
            edit(own);
        })
    }

    /// Frees them if none has been needed since the last call.
    pub fn trim(&mut self) {
        if !std::mem::take(&mut self.is_in_use) {
            self.versions = VecDeque::new();
        }
    }
}

/// A page's version, and the next one while that is being made.
#[derive(Debug, Default)]
pub(super) struct Editor {
    pub current: Arc<PageVersion>,
    is_edited: bool,
    spares: Spares,
    next: PageVersion,
}

impl Editor {
    /// Returns whether this is the first change since the last page version.
    #[inline]
    fn begin(&mut self) -> bool {
        let is_first = !std::mem::replace(&mut self.is_edited, true);
        if is_first {
            self.next.revise();
        }
        is_first
    }

    /// Returns whether this is the first change since the last page version.
    #[inline]
    pub fn put(&mut self, slot: u8, row: Option<RowId>, group: Option<Group>) -> bool {
        if !self.next.differs(slot, row, group) {
            return false;
        }
        let is_first = self.begin();
        self.next.put(slot, row, group);
        is_first
    }

    /// Says who may see a slot's row. Returns whether this is the first change since the last page version.
    #[inline]
    pub fn restrict(&mut self, slot: u8, room: Option<Room>, withheld: bool) -> bool {
        if (self.next.room, self.next.withheld.contains(slot)) == (room, withheld) {
            return false;
        }
        self.next.room = room;
        self.next.withheld.set(slot, withheld);
        self.begin()
    }

    /// Returns whether there is a new page version.
    pub fn publish(&mut self) -> bool {
        if self.is_edited {
            self.current = self.spares.share(&self.next, |_| {});
        }
        std::mem::take(&mut self.is_edited)
    }

    /// The version that is likely to be used again: first where it is, and then itself.
    pub fn prefetch(&self, step: usize) {
        match self.spares.versions.front() {
            Some(place) if step == 0 => prefetch(place),
            Some(version) => prefetch::<PageVersion>(version),
            None => {}
        }
    }

    pub fn mark(&mut self, marks: &mut Marks) {
        self.current.mark(marks);
        self.spares.trim();
    }
}
