//! What one client has of one page: what it acknowledged, what is on its way, and what is not.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::snapshot::frame::{Departures, Ghosts, Version};
use crate::snapshot::mask::{Mask, SLOTS};
use crate::snapshot::row::Row;
use crate::snapshot::view::Gone;
use crate::snapshot::view::edition::Edition;
use crate::snapshot::{Departure, MAX_BASELINE_SENDS, Stamp};

/// An unchanged slot is sent again after this many sends of its page, to keep its baseline.
const REFRESH_SENDS: u64 = 64;

/// The page as it was sent in one snapshot.
#[derive(Debug, Clone)]
pub(super) struct Sent {
    pub stamp: Stamp,
    pub edition: Arc<Edition>,
    pub ghosts: Ghosts,
    /// How many snapshots had held the page by then.
    sends: u64,
}

impl Sent {
    pub fn version(&self) -> Version<'_> {
        Version { stamp: self.stamp, frame: &self.edition, ghosts: self.ghosts.frame() }
    }
}

#[derive(Debug)]
struct Flight {
    tag: u64,
    sent: Sent,
    slots: Mask,
    /// The slots whose changes the client lacks until this, or a later flight, arrives.
    news: Mask,
}

#[derive(Debug)]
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

#[derive(Debug, Default)]
pub(super) struct PageLink {
    pub edition: Arc<Edition>,
    /// The slots whose latest change is in no flight.
    pub unsent: Mask,
    /// Those, and the slots whose changes are in flight.
    pub dirty: Mask,
    /// The slots that are on their way in a reliable message, and wait for it.
    pub locked: Mask,
    /// The slots of the first snapshot that have not arrived yet.
    pub unjoined: Mask,
    /// How strongly each slot claims to be sent, while there is no room for all.
    pub claims: Option<Box<[f32; SLOTS]>>,
    why: Departures,
    ever_filled: Mask,
    flights: Vec<Flight>,
    acknowledged: Vec<Acknowledged>,
    sends: u64,
}

impl PageLink {
    pub fn show(&mut self, edition: Arc<Edition>, gone: impl Fn(&Row) -> Gone) {
        if edition.id == self.edition.id {
            return;
        }
        let (changed, vacated) = edition.since(&self.edition);
        for slot in vacated.iter() {
            let gone = self.edition.get(slot).map(|row| gone(row));
            self.why.hidden.set(slot, gone == Some(Gone::Away(Departure::OutOfView)));
            self.why.moved.set(slot, gone == Some(Gone::ToAnotherSlot));
        }
        self.unsent |= changed;
        self.dirty |= changed;
        self.edition = edition;
    }

    /// Divides `slots` by their baselines.
    #[inline]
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
        if !baseless.is_empty() {
            runs.push(Run { slots: baseless, base: None, older: None });
        }
        runs
    }

    /// What to send so that the client has all that is not locked.
    pub fn everything(&self) -> Mask {
        // Sending clean slots along keeps a page in one run. Once it is in many, that is too dear.
        if self.acknowledged.len() <= 6 {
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
    pub fn departures(&self, run: &Run<'_>) -> Departures {
        let explained =
            (self.why.hidden | self.why.moved) & run.slots & self.dirty & self.ever_filled;
        if explained.is_empty() {
            return Departures::default();
        }
        let replaced =
            run.base.map_or(Mask::EMPTY, |base| base.edition.replaced_in(&self.edition, explained));
        self.why.within(replaced | (explained - self.edition.live()))
    }

    /// Notes that these slots leave in the parcel or message with this tag.
    pub fn send(&mut self, tag: u64, stamp: Stamp, slots: Mask) {
        let news = self.unsent & slots;
        self.unsent -= slots;
        self.ever_filled |= self.edition.live() & slots;
        if let Some(claims) = &mut self.claims {
            slots.iter().for_each(|slot| claims[usize::from(slot)] = 0.0);
        }
        let sent = match self.flights.last_mut().filter(|last| last.sent.stamp.seq == stamp.seq) {
            Some(last) if last.tag == tag => {
                (last.slots, last.news) = (last.slots | slots, last.news | news);
                return;
            }
            Some(last) => last.sent.clone(),
            None => {
                self.sends += 1;
                Sent {
                    stamp,
                    edition: self.edition.clone(),
                    ghosts: self.ghosts(),
                    sends: self.sends,
                }
            }
        };
        self.flights.push(Flight { tag, sent, slots, news });
    }

    fn ghosts(&self) -> Ghosts {
        let mut ghosts = Ghosts::default();
        for Acknowledged { sent, newest, .. } in
            self.acknowledged.iter().filter(|record| !record.newest.is_empty())
        {
            ghosts.carry(
                *newest,
                &sent.edition,
                &sent.ghosts,
                self.edition.live(),
                self.why.hidden,
            );
        }
        ghosts
    }

    /// Gives up the baselines that the client may soon drop.
    pub fn expire(&mut self) {
        while self
            .acknowledged
            .first()
            .is_some_and(|oldest| self.sends - oldest.sent.sends >= MAX_BASELINE_SENDS)
        {
            self.acknowledged.remove(0);
        }
    }

    /// Settles a flight. Returns how many slots of the first snapshot it brought.
    pub fn settle(&mut self, tag: u64, delivered: bool) -> usize {
        let Some(at) = self.flights.iter().position(|flight| flight.tag == tag) else { return 0 };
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
        self.accept(sent, slots);
        let joined = self.unjoined & slots;
        self.unjoined -= slots;
        joined.len()
    }

    /// Ends the wait for a reliable message. Call it before [`PageLink::settle`].
    pub fn unlock(&mut self, tag: u64) {
        if let Some(flight) = self.flights.iter_mut().find(|flight| flight.tag == tag) {
            self.locked -= flight.slots;
            // Its slots were not sent meanwhile, so the client has no newer states of them.
            flight.sent.sends = self.sends;
        }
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

    /// The client knows that the page is empty, so only its ghosts would be lost with it.
    pub fn is_spent(&self) -> bool {
        self.dirty.is_empty() && self.edition.live().is_empty()
    }
}
