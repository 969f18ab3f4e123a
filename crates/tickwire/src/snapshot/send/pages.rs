//! All of one client's pages.
//!
//! Clients on like links have a page in the very same state. They hold one copy of it, and each
//! step from there is worked out once. Otherwise this bookkeeping would be most of a tick.

use crate::prefetch::prefetch;
use std::collections::hash_map::Entry;
use std::ops::Index;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::departures::Moves;
use super::page::{PageLink, Ticket};
use super::page_map::PageMap;
use crate::snapshot::Stamp;
use crate::snapshot::arena::{Arena, Marks};
use crate::snapshot::interest::Gone;
use crate::snapshot::interest::page_version::PageVersion;
use crate::snapshot::mask::Mask;
use crate::snapshot::row::Row;

#[derive(Debug, Default)]
pub(super) struct PageLinks(PageMap<Arc<PageLink>>);

/// All that a common step depends on, beside the state that it starts from and the snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    /// A page version in which no entity has left, or has taken the slot of one that just did.
    Show(u64),
    SendAll,
    Settle(Ticket, bool, bool),
}

#[derive(Debug)]
struct Taken {
    /// Kept so that its address names no other state.
    from: Arc<PageLink>,
    to: Arc<PageLink>,
    result: usize,
}

/// What clients have in common. Steps and states are kept until the end of the next snapshot.
#[derive(Debug, Default)]
pub(super) struct SharedCache {
    steps: HashMap<(usize, Step), Taken>,
    /// The states that pages have been sent into, by page and fingerprint.
    states: HashMap<(u32, u64), Arc<PageLink>>,
    /// Nobody holds these, so their memory is used again.
    spares: Vec<Arc<PageLink>>,
}

impl SharedCache {
    pub fn clear(&mut self) {
        self.states.clear();
        self.spares.truncate(self.steps.len());
        // One step's end is the next one's start, so each is looked at as its last holder lets go.
        let states = self.steps.drain().flat_map(|(_, Taken { from, to, .. })| [from, to]);
        self.spares.extend(states.filter(|state| Arc::strong_count(state) == 1));
    }

    /// The state to change, which is a copy if others hold it too.
    #[inline]
    fn own<'a>(&mut self, page: &'a mut Arc<PageLink>) -> &'a mut PageLink {
        if Arc::strong_count(page) > 1
            && let Some(mut spare) = self.spares.pop()
        {
            Arc::make_mut(&mut spare).copy(page);
            *page = spare;
        }
        Arc::make_mut(page)
    }

    #[inline]
    fn take(
        &mut self,
        page: &mut Arc<PageLink>,
        step: Step,
        change: impl FnOnce(&mut Arc<PageLink>, &mut Self) -> usize,
    ) -> usize {
        if Arc::strong_count(page) == 1 {
            return change(page, self);
        }
        let key = (Arc::as_ptr(page).addr(), step);
        if let Some(taken) = self.steps.get(&key) {
            *page = taken.to.clone();
            return taken.result;
        }
        let (from, result) = (page.clone(), change(page, self));
        self.steps.insert(key, Taken { from, to: page.clone(), result });
        result
    }

    /// Swaps a state for an equal one that another client has.
    fn merge(&mut self, number: u32, page: &mut Arc<PageLink>) {
        match self.states.entry((number, page.fingerprint())) {
            Entry::Occupied(other) if other.get().is_like(page) => {
                self.spares.push(std::mem::replace(page, other.get().clone()));
            }
            Entry::Occupied(_) => {}
            Entry::Vacant(place) => _ = place.insert(page.clone()),
        }
    }
}

impl PageLinks {
    #[inline]
    pub fn get(&self, number: u32) -> Option<&PageLink> {
        self.0.get(number).map(Arc::as_ref)
    }

    /// The slots of which the client has not acknowledged the newest state, by page.
    pub fn unsettled(&self) -> impl Iterator<Item = (u32, Mask)> {
        self.0.iter().map(|(number, page)| (number, page.dirty)).filter(|it| !it.1.is_empty())
    }

    /// The page as this client's own.
    pub fn get_mut(&mut self, number: u32) -> Option<&mut PageLink> {
        self.0.get_mut(number).map(Arc::make_mut)
    }

    pub fn remove(&mut self, number: u32) {
        self.0.remove(number);
    }

    /// Gives a page its next page version. `departure` tells where a row went that has left its slot.
    /// Returns whether the page had no changes before.
    #[inline]
    pub fn show(
        &mut self,
        number: u32,
        page_version: Arc<PageVersion>,
        (stamp, arena): (Stamp, &Arena),
        departure: impl Fn(Row<'_>) -> Gone,
        moves: &mut Moves,
        cache: &mut SharedCache,
    ) -> bool {
        let page = self.0.get_or_default(number);
        let was_clean = page.dirty.is_empty();
        if page_version.id != page.page_version.id {
            let ((changed, vacated), step) =
                (page_version.since(&page.page_version, arena), Step::Show(page_version.id));
            if (vacated | changed & page.vacancies.unacknowledged).is_empty() {
                cache.take(page, step, |page, cache| {
                    cache.own(page).show(page_version, changed, vacated);
                    0
                });
            } else {
                let page = Arc::make_mut(page);
                for (slot, row) in vacated
                    .iter()
                    .filter_map(|slot| Some((slot, arena.get(page.page_version.get(slot)?))))
                {
                    page.vacancies.vacate(slot, row.entity(), departure(row), stamp, moves);
                }
                page.vacancies.refill(&page_version, arena, moves);
                page.show(page_version, changed, vacated);
            }
        }
        was_clean
    }

    /// Notes that these slots leave in a payload or a message, and returns the part for its ticket.
    /// `cache` is for a page that other clients may have too.
    #[inline]
    pub fn send(
        &mut self,
        number: u32,
        stamp: Stamp,
        slots: Mask,
        cache: Option<&mut SharedCache>,
    ) -> Option<u16> {
        let page = self.0.get_mut(number)?;
        let part = match cache.filter(|_| slots == Mask::FULL && !page.page_version.exclusive) {
            None => Arc::make_mut(page).send(stamp, slots),
            Some(cache) => cache.take(page, Step::SendAll, |page, cache| {
                let part = cache.own(page).send(stamp, slots);
                cache.merge(number, page);
                part
            }),
        };
        Some(part as u16)
    }

    /// Returns how many slots of the first snapshot the flight brought.
    #[inline]
    pub fn settle(
        &mut self,
        number: u32,
        ticket: Ticket,
        (delivered, favoured): (bool, bool),
        cache: &mut SharedCache,
    ) -> usize {
        let Some(page) = self.0.get_mut(number) else { return 0 };
        let settle = |page: &mut _, cache: &mut SharedCache| {
            cache.own(page).settle(ticket, delivered, favoured)
        };
        cache.take(page, Step::Settle(ticket, delivered, favoured), settle)
    }

    /// `shared` has the states that other clients' pages have marked already.
    pub fn mark(&self, marks: &mut Marks, shared: &mut HashSet<usize>) {
        let is_new = |page: &&Arc<PageLink>| {
            Arc::strong_count(page) == 1 || shared.insert(Arc::as_ptr(page).addr())
        };
        self.0.iter().map(|it| it.1).filter(is_new).for_each(|page| page.mark(marks));
    }

    /// Those of these pages that are this client's alone, which are the odd ones. Each step follows what the
    /// one before has fetched.
    #[inline]
    pub fn prefetch(&self, numbers: &[u32], step: usize) {
        for page in numbers
            .iter()
            .filter(|&number| number % 2 == 1)
            .take(2)
            .filter_map(|number| self.0.get(*number))
        {
            match step {
                0 => prefetch::<PageLink>(page),
                _ => page.prefetch(step - 1),
            }
        }
    }
}

impl Index<u32> for PageLinks {
    type Output = PageLink;

    #[inline]
    fn index(&self, number: u32) -> &PageLink {
        self.get(number).expect("a busy page is there")
    }
}
