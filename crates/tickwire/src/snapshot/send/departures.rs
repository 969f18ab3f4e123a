//! Making sure that a client learns of each entity that has left its view, and why.
//!
//! A slot says why its entity left, and that is mostly enough. It is not if the entity had just moved,
//! since the client may never see it in its new slot, or if another entity takes the slot before the
//! client has heard. The slot then only says "moved", at which the client keeps the entity, and a
//! reliable [`Removal`] tells the rest.

use foldhash::HashMap;

use super::pages::PageLinks;
use crate::schema::Entity;
use crate::snapshot::arena::Arena;
use crate::snapshot::baseline::Departures;
use crate::snapshot::interest::Gone;
use crate::snapshot::interest::page_version::PageVersion;
use crate::snapshot::mask::Mask;
use crate::snapshot::message::Removal;
use crate::snapshot::{Departure, Seq, Stamp};

/// An entity has left a slot, and the client has not acknowledged that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Vacancy {
    slot: u8,
    entity: Entity,
    gone: Gone,
    stamp: Stamp,
    /// Another entity has had the slot since, so the slot can't tell which of them it speaks of.
    is_contested: bool,
}

/// Why the slots of one page have lost their entities.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Vacancies {
    /// What the slots say.
    pub why: Departures,
    /// The slots whose entities have not been sent, so that the client can't miss them.
    pub unannounced: Mask,
    /// The slots that `open` has, in the same order.
    pub unacknowledged: Mask,
    open: Vec<Vacancy>,
}

impl Vacancies {
    /// An entity has left its slot.
    pub fn vacate(
        &mut self,
        slot: u8,
        entity: Entity,
        gone: Gone,
        stamp: Stamp,
        moves: &mut Moves,
    ) {
        let vacancy = Vacancy { slot, entity, gone, stamp, is_contested: false };
        let (at, is_announced) = (self.unacknowledged.rank(slot), !self.unannounced.contains(slot));
        let earlier = self.open.get_mut(at).filter(|earlier| earlier.slot == slot);
        let is_contested = earlier.as_ref().is_some_and(|earlier| earlier.is_contested);
        match earlier {
            Some(earlier) => *earlier = Vacancy { is_contested, ..vacancy },
            None if is_announced => {
                self.open.insert(at, vacancy);
                self.unacknowledged.insert(slot);
            }
            None => {}
        }
        self.label(slot, if is_contested { Gone::ToAnotherSlot } else { gone });
        moves.note(&vacancy, is_contested && is_announced);
    }

    /// Call it with each page version that fills a slot of `unacknowledged`.
    pub fn refill(&mut self, page_version: &PageVersion, arena: &Arena, moves: &mut Moves) {
        for at in 0..self.open.len() {
            let vacancy = self.open[at];
            let is_taken = page_version
                .get(vacancy.slot)
                .is_some_and(|row| arena.get(row).entity() != vacancy.entity);
            if is_taken && !vacancy.is_contested {
                self.open[at].is_contested = true;
                self.label(vacancy.slot, Gone::ToAnotherSlot);
                moves.remove(&vacancy);
            }
        }
    }

    fn label(&mut self, slot: u8, gone: Gone) {
        self.why.hidden.set(slot, gone == Gone::Away(Departure::OutOfView));
        self.why.moved.set(slot, gone == Gone::ToAnotherSlot);
    }

    /// Forgets those for which `has_arrived`, given the slot and the snapshot.
    pub fn retire(&mut self, has_arrived: impl Fn(u8, Seq) -> bool) {
        self.open.retain(|vacancy| !has_arrived(vacancy.slot, vacancy.stamp.seq));
        self.unacknowledged = self.open.iter().map(|vacancy| vacancy.slot).collect();
    }
}

/// One client's entities that have moved, until it has acknowledged both of their slots.
#[derive(Debug, Default)]
pub(super) struct Moves {
    /// Each with the snapshot of its last move.
    moved: HashMap<Entity, Seq>,
    /// A snapshot, and what the client still lacks of it, by page.
    checkpoint: (Seq, Vec<(u32, Mask)>),
    /// The [`Removal`]s that are to be sent, as bytes.
    pub removals: Vec<u8>,
}

impl Moves {
    fn note(&mut self, vacancy: &Vacancy, is_unexplained: bool) {
        if vacancy.gone == Gone::ToAnotherSlot {
            self.moved.insert(vacancy.entity, vacancy.stamp.seq);
        } else if self.moved.contains_key(&vacancy.entity) || is_unexplained {
            self.remove(vacancy);
        }
    }

    /// Tells the client of an entity, unless it is still in view.
    fn remove(&mut self, &Vacancy { entity, gone, stamp, .. }: &Vacancy) {
        if let Gone::Away(why) = gone {
            Removal { entity, why, seq: stamp.seq, tick: stamp.tick }.write(&mut self.removals);
        }
    }

    /// Forgets the moves that have arrived. `pages` are as of snapshot `seq`.
    #[inline]
    pub fn retire(&mut self, pages: &PageLinks, seq: Seq) {
        if self.moved.is_empty() {
            return;
        }
        let (then, lacking) = &mut self.checkpoint;
        lacking.retain_mut(|(number, slots)| {
            *slots -= pages.get(*number).map_or(Mask::FULL, |page| page.arrived(*then));
            !slots.is_empty()
        });
        if lacking.is_empty() {
            self.moved.retain(|_, moved| moved > then);
            self.checkpoint = (seq, pages.unsettled().collect());
        }
    }
}
