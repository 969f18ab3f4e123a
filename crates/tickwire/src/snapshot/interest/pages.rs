//! The pages that clients share. An entity keeps its slot while it stays in its room.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::page_version::{Editor, PageVersion};
use crate::snapshot::arena::{Marks, RowId};
use crate::snapshot::mask::Mask;
use crate::snapshot::{MAX_PAGES, Seq};
use crate::transport::ClientId;
use crate::world::{Group, Room};

/// The snapshots for which a slot stays empty, so that clients learn why it was vacated.
const QUARANTINE: Seq = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seat {
    pub page: u32,
    pub slot: u8,
}

/// What the entities of a page have in common.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pool {
    pub room: Option<Room>,
    /// An owner's page version of a page is its own, so one who owns much gets pages apart.
    pub owner: Option<ClientId>,
}

#[derive(Debug, Default)]
struct Page {
    editor: Editor,
    pool: Pool,
    taken: Mask,
}

#[derive(Debug, Default)]
pub(super) struct SharedPages {
    pages: Vec<Page>,
    /// What a page is to a client who is not in its room.
    pub empty: Arc<PageVersion>,
    unused: BTreeSet<u32>,
    /// The pages that have a free slot.
    open: BTreeSet<(Pool, u32)>,
    rooms: BTreeMap<Option<Room>, BTreeSet<u32>>,
    quarantined: VecDeque<(Seq, Seat)>,
    /// The pages that have a new page version in this snapshot, sorted once it is published.
    changed: Vec<(Option<Room>, u32)>,
}

impl SharedPages {
    /// `None` if the world has too many entities.
    pub fn take_seat(&mut self, pool: Pool) -> Option<Seat> {
        let open = self.open.range((pool, 0)..=(pool, u32::MAX)).next().map(|&(_, page)| page);
        let page = open.or_else(|| self.open_page(pool))?;
        let taken = &mut self.pages[page as usize].taken;
        let slot = (!*taken).iter().next()?;
        taken.insert(slot);
        if *taken == Mask::FULL {
            self.open.remove(&(pool, page));
        }
        Some(Seat { page, slot })
    }

    fn open_page(&mut self, pool: Pool) -> Option<u32> {
        let page = self.unused.pop_first().or_else(|| {
            let page = self.pages.len() as u32;
            (page < MAX_PAGES / 2).then(|| self.pages.push(Page::default())).map(|()| page)
        })?;
        self.pages[page as usize].pool = pool;
        self.open.insert((pool, page));
        self.rooms.entry(pool.room).or_default().insert(page);
        Some(page)
    }

    pub fn leave_seat(&mut self, seat: Seat, seq: Seq) {
        self.put(seat, None, None, false);
        self.quarantined.push_back((seq, seat));
    }

    /// A row that is `withheld` is hidden from some of the room's clients.
    #[inline]
    pub fn put(&mut self, seat: Seat, row: Option<RowId>, group: Option<Group>, withheld: bool) {
        let page = &mut self.pages[seat.page as usize];
        if page.editor.put(seat.slot, row, group)
            | page.editor.restrict(seat.slot, page.pool.room, withheld)
        {
            self.changed.push((page.pool.room, seat.page));
        }
    }

    /// Starts on a snapshot. Returns whether a seat has become free.
    pub fn begin(&mut self, seq: Seq) -> bool {
        self.changed.clear();
        let quarantined = self.quarantined.len();
        while let Some((_, seat)) =
            self.quarantined.pop_front_if(|(since, _)| *since + QUARANTINE <= seq)
        {
            let Page { pool, taken, .. } = &mut self.pages[seat.page as usize];
            taken.set(seat.slot, false);
            self.open.insert((*pool, seat.page));
            if taken.is_empty() {
                self.open.remove(&(*pool, seat.page));
                self.unused.insert(seat.page);
                let pages = self.rooms.entry(pool.room).or_default();
                pages.remove(&seat.page);
                if pages.is_empty() {
                    self.rooms.remove(&pool.room);
                }
            }
        }
        self.quarantined.len() < quarantined
    }

    pub fn publish(&mut self) {
        self.changed.sort_unstable();
        for &(_, page) in &self.changed {
            self.pages[page as usize].editor.publish();
        }
    }

    pub fn page_version(&self, page: u32) -> &Arc<PageVersion> {
        &self.pages[page as usize].editor.current
    }

    pub fn mark(&mut self, marks: &mut Marks) {
        self.pages.iter_mut().for_each(|page| page.editor.mark(marks));
    }

    pub fn room_of(&self, page: u32) -> Option<Room> {
        self.pages[page as usize].pool.room
    }

    pub fn in_room(&self, room: Option<Room>) -> impl Iterator<Item = u32> + '_ {
        self.rooms.get(&room).into_iter().flatten().copied()
    }

    pub fn changed_in_room(&self, room: Option<Room>) -> impl Iterator<Item = u32> + '_ {
        let from_room = &self.changed[self.changed.partition_point(|&(other, _)| other < room)..];
        from_room.iter().take_while(move |&&(other, _)| other == room).map(|&(_, page)| page)
    }
}
