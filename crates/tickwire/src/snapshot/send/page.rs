//! What one client has of one page: what it acknowledged, what is on its way, and what is not.

use crate::prefetch::prefetch;
use std::sync::Arc;

use smallvec::SmallVec;

use super::departures::Vacancies;
use crate::snapshot::arena::{Arena, Marks, RowId};
use crate::snapshot::baseline::{Departures, DormantBaselines, Version};
use crate::snapshot::interest::page_version::PageVersion;
use crate::snapshot::mask::{Mask, SLOTS};
use crate::snapshot::{MAX_BASELINE_SENDS, Seq, Stamp};

/// An unchanged slot is sent again after this many sends of its page, to keep its baseline.
const REFRESH_SENDS: u64 = 64;
/// After this many sends with room for every change, room is expected to last.
const CALM_SENDS: u64 = 16;
/// The most that a baseline falls behind what is acknowledged.
const MAX_SKIPPED_SENDS: u64 = 8;

/// The page as it was sent in one snapshot.
#[derive(Debug, Clone)]
pub(super) struct Sent {
    pub stamp: Stamp,
    pub page_version: Arc<PageVersion>,
    pub dormant_baselines: DormantBaselines,
    /// How many snapshots had held the page by then.
    sends: u64,
}

impl Sent {
    pub fn version(&self) -> Version<'_> {
        Version {
            stamp: self.stamp,
            frame: &self.page_version,
            dormant_baselines: self.dormant_baselines.frame(),
        }
    }
}

/// Names a flight: a page may travel in several parts of one snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Ticket {
    pub seq: Seq,
    pub part: u16,
}

#[derive(Debug, Clone)]
struct Flight {
    part: u16,
    sent: Sent,
    slots: Mask,
    /// The slots whose changes the client lacks until this, or a later flight, arrives.
    news: Mask,
}

#[derive(Debug, Clone)]
struct Acknowledged {
    sent: Sent,
    /// The slots of which this is the newest acknowledged state, and those of which it is the next.
    newest: Mask,
    older: Mask,
}

/// Slots that have the same baselines, and so can share a chunk.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub slots: Mask,
    pub base: Option<&'a Sent>,
    pub older: Option<&'a Sent>,
}

#[derive(Debug, Clone, PartialEq)]
struct Accumulators {
    priorities: [f32; SLOTS],
    /// The client's count of snapshots when they were last raised, and the highest urgency then.
    raised_at: u64,
    top_urgency: f32,
}

#[derive(Debug, Clone, Default)]
pub(super) struct PageLink {
    pub page_version: Arc<PageVersion>,
    /// The slots whose latest change is in no flight.
    pub unsent: Mask,
    /// Those, and the slots whose changes are in flight.
    pub dirty: Mask,
    /// The slots that are on their way in a reliable message, and wait for it.
    pub locked: Mask,
    /// The slots of the first snapshot that have not arrived yet.
    pub unjoined: Mask,
    /// The priority of each slot, while there is no room for all.
    accumulators: Option<Box<Accumulators>>,
    pub vacancies: Vacancies,
    ever_filled: Mask,
    flights: SmallVec<[Flight; 4]>,
    acknowledged: SmallVec<[Acknowledged; 3]>,
    sends: u64,
    /// The last of those that lacked room.
    rationed_at: u64,
}

impl PageLink {
    /// Raises the priority of each slot that waits, and hands it to `raised`. The client has had `snapshots`.
    pub fn ration(
        &mut self,
        snapshots: u64,
        urgency: impl Fn(Option<RowId>) -> f32,
        mut raised: impl FnMut(u8, f32),
    ) {
        self.rationed_at = self.sends;
        let new = || {
            Box::new(Accumulators {
                priorities: [0.0; SLOTS],
                raised_at: snapshots,
                top_urgency: 0.0,
            })
        };
        let Accumulators { priorities, raised_at, top_urgency } =
            &mut **self.accumulators.get_or_insert_with(new);
        let waited = (snapshots - std::mem::replace(raised_at, snapshots)).max(1) as f32;
        *top_urgency = 0.0;
        for slot in (self.unsent - self.locked).iter() {
            let urgency = urgency(self.page_version.get(slot));
            *top_urgency = top_urgency.max(urgency);
            priorities[usize::from(slot)] += waited * urgency;
            raised(slot, priorities[usize::from(slot)]);
        }
    }

    /// By about how much its highest priority would rise now. It is infinite if that is unknown.
    pub fn overdue(&self, snapshots: u64) -> f32 {
        self.accumulators
            .as_ref()
            .filter(|it| it.top_urgency > 0.0)
            .map_or(f32::INFINITY, |it| (snapshots - it.raised_at) as f32 * it.top_urgency)
    }

    pub fn mark(&self, marks: &mut Marks) {
        self.page_version.mark(marks);
        let mut last = None;
        for sent in self
            .acknowledged
            .iter()
            .map(|it| &it.sent)
            .chain(self.flights.iter().map(|it| &it.sent))
        {
            sent.page_version.mark(marks);
            let dormant = sent.dormant_baselines.frame();
            if last.replace(dormant).is_none_or(|last| !std::ptr::eq(last, dormant)) {
                dormant.mark(marks);
            }
        }
    }

    /// Becomes a copy, in the memory that it has.
    pub fn copy(&mut self, other: &Self) {
        let Self { page_version, accumulators, vacancies, flights, acknowledged, .. } = other;
        self.page_version.clone_from(page_version);
        self.accumulators.clone_from(accumulators);
        self.vacancies.clone_from(vacancies);
        self.flights.clone_from(flights);
        self.acknowledged.clone_from(acknowledged);
        (self.unsent, self.dirty, self.locked, self.unjoined) =
            (other.unsent, other.dirty, other.locked, other.unjoined);
        (self.ever_filled, self.sends, self.rationed_at) =
            (other.ever_filled, other.sends, other.rationed_at);
    }

    /// What it has on the heap, and then the frames that are about to be its baselines.
    #[inline]
    pub fn prefetch(&self, step: usize) {
        if step == 0 {
            prefetch(&self.flights[..]);
            return prefetch(&self.page_version.id);
        }
        self.acknowledged.first().into_iter().for_each(|it| prefetch(&it.sent.page_version.id));
        for sent in self
            .acknowledged
            .last()
            .map(|it| &it.sent)
            .into_iter()
            .chain(self.flights.first().map(|it| &it.sent))
        {
            prefetch::<PageVersion>(&sent.page_version);
        }
    }

    /// The same for pages that are [alike](Self::is_like).
    pub fn fingerprint(&self) -> u64 {
        let flights = self.flights.iter().map(|flight| &flight.sent);
        let sent = flights.chain(self.acknowledged.iter().map(|record| &record.sent));
        let mix = |hash: u64, sent: &Sent| hash.rotate_left(5).wrapping_mul(31) ^ sent.stamp.seq;
        sent.fold(self.flights.len() as u64, mix)
    }

    /// Whether the two will behave the same from now on.
    pub fn is_like(&self, other: &Self) -> bool {
        let plain = |page: &Self| {
            let calm = (page.sends - page.rationed_at).min(CALM_SENDS);
            let masks = [page.unsent, page.dirty, page.locked, page.unjoined, page.ever_filled];
            (page.page_version.id, masks, calm, page.flights.len(), page.acknowledged.len())
        };
        let same = |a: &Sent, b: &Sent| {
            (a.stamp, a.page_version.id, self.sends - a.sends)
                == (b.stamp, b.page_version.id, other.sends - b.sends)
                && a.dormant_baselines.is_same(&b.dormant_baselines)
        };
        let mut flights = self.flights.iter().zip(&other.flights);
        let mut records = self.acknowledged.iter().zip(&other.acknowledged);
        plain(self) == plain(other)
            && self.accumulators == other.accumulators
            && self.vacancies == other.vacancies
            && flights.all(|(a, b)| {
                (a.part, a.slots, a.news) == (b.part, b.slots, b.news) && same(&a.sent, &b.sent)
            })
            && records
                .all(|(a, b)| (a.newest, a.older) == (b.newest, b.older) && same(&a.sent, &b.sent))
    }

    /// Call it after [`Vacancies::vacate`] for the slots that were `vacated`.
    pub fn show(&mut self, page_version: Arc<PageVersion>, changed: Mask, vacated: Mask) {
        self.vacancies.unannounced |= page_version.live() - (self.page_version.live() - vacated);
        self.unsent |= changed;
        self.dirty |= changed;
        self.page_version = page_version;
    }

    /// Divides `slots` by their baselines. No slots make one run, which only names the page.
    #[inline(always)]
    pub fn runs(&self, slots: Mask) -> SmallVec<[Run<'_>; 2]> {
        let (mut runs, mut baseless) = (SmallVec::new(), slots);
        for base in self.acknowledged.iter().rev() {
            let mut rest = base.newest & slots;
            baseless -= rest;
            for older in self.acknowledged.iter().rev() {
                if rest.is_empty() {
                    break;
                }
                if let slots = rest & older.older
                    && !slots.is_empty()
                {
                    runs.push(Run { slots, base: Some(&base.sent), older: Some(&older.sent) });
                    rest -= slots;
                }
            }
            if !rest.is_empty() {
                runs.push(Run { slots: rest, base: Some(&base.sent), older: None });
            }
        }
        if !baseless.is_empty() || slots.is_empty() {
            runs.push(Run { slots: baseless, base: None, older: None });
        }
        runs
    }

    /// What to send so that the client has all that is not locked.
    pub fn everything(&self) -> Mask {
        // Sending clean slots along keeps a page in one run. Once it is in many that is dear, and
        // pays only if there will be room from now on.
        if self.acknowledged.len() <= 6 || self.sends - self.rationed_at >= CALM_SENDS {
            return !self.locked;
        }
        let runs = self.runs(!self.locked).into_iter().map(|run| run.slots);
        runs.filter(|&slots| !(slots & self.dirty).is_empty())
            .fold(self.stale(), |all, slots| all | slots)
    }

    /// The clean slots whose baseline is getting old.
    pub fn stale(&self) -> Mask {
        let old = self
            .acknowledged
            .iter()
            .filter(|record| self.sends - record.sent.sends >= REFRESH_SENDS);
        old.fold(Mask::EMPTY, |all, record| all | record.newest) - self.dirty
    }

    /// The reasons that a run has to give: no more, so that equal runs code to equal bytes.
    #[inline]
    pub fn departures(&self, run: &Run<'_>, arena: &Arena) -> Departures {
        let explained = (self.vacancies.why.hidden | self.vacancies.why.moved)
            & run.slots
            & self.dirty
            & self.ever_filled;
        if explained.is_empty() {
            return Departures::default();
        }
        let replaced = run.base.map_or(Mask::EMPTY, |base| {
            base.page_version.replaced_in(&self.page_version, explained, arena)
        });
        self.vacancies.why.within(replaced | (explained - self.page_version.live()))
    }

    /// Notes that these slots leave together. Returns which part of the snapshot that is.
    pub fn send(&mut self, stamp: Stamp, slots: Mask) -> usize {
        let news = self.unsent & slots;
        self.unsent -= slots;
        self.vacancies.unannounced -= slots;
        self.ever_filled |= self.page_version.live() & slots;
        self.accumulators.take_if(|_| self.unsent.is_empty());
        if let Some(accumulators) = &mut self.accumulators {
            slots.iter().for_each(|slot| accumulators.priorities[usize::from(slot)] = 0.0);
        }
        let (part, sent) = match self.flights.last().filter(|last| last.sent.stamp.seq == stamp.seq)
        {
            Some(last) => (last.part + 1, last.sent.clone()),
            None => {
                self.sends += 1;
                (
                    0,
                    Sent {
                        stamp,
                        page_version: self.page_version.clone(),
                        dormant_baselines: self.dormant_baselines(),
                        sends: self.sends,
                    },
                )
            }
        };
        self.flights.push(Flight { part, sent, slots, news });
        part.into()
    }

    fn dormant_baselines(&self) -> DormantBaselines {
        let mut dormant_baselines = DormantBaselines::default();
        if self.vacancies.why.hidden.is_empty()
            && self
                .acknowledged
                .iter()
                .all(|record| record.sent.dormant_baselines.frame().live().is_empty())
        {
            return dormant_baselines;
        }
        for Acknowledged { sent, newest, .. } in
            self.acknowledged.iter().filter(|record| !record.newest.is_empty())
        {
            dormant_baselines.carry(
                *newest,
                &sent.page_version,
                &sent.dormant_baselines,
                self.page_version.live(),
                self.vacancies.why.hidden,
            );
        }
        dormant_baselines
    }

    /// Whether the client may soon drop the oldest baseline.
    #[inline]
    pub fn is_expiring(&self) -> bool {
        let oldest = self.acknowledged.first();
        oldest.is_some_and(|oldest| self.sends - oldest.sent.sends >= MAX_BASELINE_SENDS)
    }

    pub fn expire(&mut self) {
        while self.is_expiring() {
            self.acknowledged.remove(0);
        }
    }

    fn find(&self, Ticket { seq, part }: Ticket) -> Option<usize> {
        self.flights.iter().position(|flight| (flight.sent.stamp.seq, flight.part) == (seq, part))
    }

    /// Settles a flight. One that is not `favoured` becomes a baseline only if it has to. Returns
    /// how many slots of the first snapshot it brought.
    pub fn settle(&mut self, ticket: Ticket, delivered: bool, favoured: bool) -> usize {
        let Some(at) = self.find(ticket) else { return 0 };
        let Flight { sent, slots, mut news, .. } = self.flights.remove(at);
        if !delivered {
            for later in &mut self.flights[at..] {
                later.news |= news & later.slots;
                news -= later.slots;
            }
            self.unsent |= news;
            return 0;
        }
        self.flights[..at].iter_mut().for_each(|earlier| earlier.news -= slots);
        self.dirty = self.flights.iter().fold(self.unsent, |dirty, flight| dirty | flight.news);
        if favoured || !self.can_do_without(&sent) {
            self.accept(sent, slots);
        }
        if !(self.vacancies.unacknowledged & slots).is_empty() {
            let mut vacancies = std::mem::take(&mut self.vacancies);
            vacancies.retire(|slot, seq| self.has_arrived(slot, seq));
            self.vacancies = vacancies;
        }
        let joined = self.unjoined & slots;
        self.unjoined -= slots;
        joined.len()
    }

    /// Ends the wait for a reliable message. Call it before [`PageLink::settle`].
    pub fn unlock(&mut self, ticket: Ticket) {
        if let Some(flight) = self.find(ticket).map(|at| &mut self.flights[at]) {
            self.locked -= flight.slots;
            // Its slots were not sent meanwhile, so the client has no newer states of them.
            flight.sent.sends = self.sends;
        }
    }

    /// The reason for a departure is given only until it is acknowledged, so a baseline must show
    /// every departure that is.
    fn can_do_without(&self, sent: &Sent) -> bool {
        let base = self.acknowledged.last().filter(|base| base.newest == Mask::FULL);
        base.is_some_and(|base| {
            base.sent.page_version.cast == sent.page_version.cast
                && sent.sends < base.sent.sends + MAX_SKIPPED_SENDS
        })
    }

    fn accept(&mut self, sent: Sent, mut slots: Mask) {
        for newer in
            self.acknowledged.iter().filter(|record| record.sent.stamp.seq > sent.stamp.seq)
        {
            slots -= newer.newest;
        }
        self.acknowledged.retain_mut(|record| {
            record.older = (record.older - slots) | (record.newest & slots);
            record.newest -= slots;
            !(record.newest | record.older).is_empty()
        });
        let same = |record: &&mut Acknowledged| {
            (record.sent.stamp.seq, record.sent.sends) == (sent.stamp.seq, sent.sends)
        };
        if let Some(record) = self.acknowledged.iter_mut().find(same) {
            record.newest |= slots;
        } else if !slots.is_empty() {
            let at = self.acknowledged.partition_point(|record| record.sent.sends <= sent.sends);
            self.acknowledged.insert(at, Acknowledged { sent, newest: slots, older: Mask::EMPTY });
        }
    }

    /// The slots of which the client has acknowledged a state that is as new as snapshot `seq`.
    pub fn arrived(&self, seq: Seq) -> Mask {
        let since = self.acknowledged.iter().filter(|record| record.sent.stamp.seq >= seq);
        since.fold(!self.dirty, |arrived, record| arrived | record.newest)
    }

    pub fn has_arrived(&self, slot: u8, seq: Seq) -> bool {
        self.arrived(seq).contains(slot)
    }

    /// Whether some changes have had no room. Its baselines are then unlike other clients', and older
    /// than those that a room's model suits.
    pub fn is_rationed(&self) -> bool {
        self.accumulators.is_some() && self.unjoined.is_empty()
    }

    /// Whether a slot has changed again while it waits for a reliable message.
    pub fn is_overtaken(&self) -> bool {
        !(self.locked & self.unsent).is_empty()
    }

    /// The client knows that the page is empty, so only its dormant baselines would be lost with it.
    pub fn is_spent(&self) -> bool {
        self.dirty.is_empty() && self.page_version.live().is_empty()
    }
}
