//! The entities that a client holds, whichever slots they arrive in, and what the game knows of them.
//!
//! An entity that moves to another slot may for a while be in both or in neither, since the two
//! pages travel apart. It stays in the world throughout, and never goes back to an older state.
//! Only a slot or a [`Removal`] that says so takes it out.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::change::{Change, Departure};
use super::mirror::Mirror;
use super::page::Page;
use crate::Tick;
use crate::schema::{ComponentId, Entity};
use crate::snapshot::history::History;
use crate::snapshot::interest::Gone;
use crate::snapshot::message::Removal;
use crate::snapshot::row::Row;
use crate::snapshot::{REORDER_WINDOW, Seq, Stamp};
use crate::world::World;

/// The most removals that are kept for payloads which come after them.
const MAX_RECENT_REMOVALS: usize = 1 << 18;

/// A page and a slot.
pub(super) type Place = (u32, u8);

#[derive(Debug)]
struct Held {
    /// What the world has, and the snapshot that brought it.
    row: Arc<Row>,
    stamp: Stamp,
    places: SmallVec<[Place; 1]>,
    /// The newest snapshot in which it has arrived, or was last known to be in a slot that it left.
    seen: Seq,
    /// It takes effect once the entity is in no slot, unless it has been seen since.
    removal: Option<Box<Removal>>,
    /// The row as of the game's last [`Change`].
    told: Option<Arc<Row>>,
    queued: bool,
    /// The world has what the client predicts of it, and not `row`.
    is_predicted: bool,
}

/// Who has yet to hear of which entities.
#[derive(Debug, Default)]
pub(super) struct Lists {
    /// The game may have something to learn of these.
    untold: VecDeque<Entity>,
    /// And the prediction of these, if the client `predicts`.
    pub predictable: BTreeSet<Entity>,
    pub predicts: bool,
}

impl Lists {
    #[inline]
    fn note_if_predictable(&mut self, mirror: &Mirror, row: &Row) {
        if self.predicts && mirror.claim(row).is_some() {
            self.predictable.insert(row.entity);
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct EntityTable {
    pub mirror: Mirror,
    held: HashMap<Entity, Held>,
    /// Those in no place or in several, or whose one place is behind.
    unsettled: BTreeSet<Entity>,
    /// A late payload may still bring their entities. Oldest first.
    recent_removals: VecDeque<Removal>,
    pub lists: Lists,
    changes: VecDeque<Change>,
    /// Kept once the game draws a view, with the entities that have news for that. Each has the
    /// tick up to which it was known before.
    pub history: Option<History>,
    pub dirty: HashMap<Entity, u64>,
}

impl EntityTable {
    /// Starts to keep the past, with what is held now.
    pub fn keep_history(&mut self) {
        self.history = Some(History::default());
        for (row, tick) in
            self.held.values().map(|held| (held.row.clone(), held.stamp.tick)).collect::<Vec<_>>()
        {
            self.remember(row.entity, Some(&row), tick, tick);
        }
    }

    fn remember(&mut self, entity: Entity, row: Option<&Arc<Row>>, tick: Tick, held_until: Tick) {
        let Some(history) = &mut self.history else { return };
        // What is predicted has a past too, for when it stops being so.
        let schema = &self.mirror.theirs;
        let rounded =
            row.filter(|row| row.is_exact(schema)).map(|row| Arc::new(row.rounded(schema)));
        history.record(entity, [held_until.get(), tick.get()], rounded.as_ref().or(row), schema);
        // In a pause a tick's state can change, and with it all the way there.
        let known_until = if row.is_some() && held_until == tick { 0 } else { held_until.get() };
        let earlier = self.dirty.entry(entity).or_insert(known_until);
        *earlier = known_until.min(*earlier);
        // A game that has stopped drawing has no use for more.
        if self.dirty.len() > 4 * self.held.len() + (1 << 20) {
            self.dirty.retain(|entity, _| self.held.contains_key(entity));
        }
    }

    /// A place has a new row. It was known to have its last until `held_until`.
    pub fn arrive(
        &mut self,
        world: &mut World,
        place: Place,
        row: &Arc<Row>,
        stamp: Stamp,
        held_until: Tick,
    ) {
        if self.history.is_some()
            && self.held.get(&row.entity).is_none_or(|held| held.stamp.seq <= stamp.seq)
        {
            self.remember(row.entity, Some(row), stamp.tick, held_until);
        }
        let held = self.held.entry(row.entity).or_insert_with(|| {
            self.mirror.write(world, None, row);
            self.lists.note_if_predictable(&self.mirror, row);
            Held {
                row: row.clone(),
                stamp,
                places: SmallVec::from_buf([place]),
                seen: 0,
                removal: None,
                told: None,
                queued: false,
                is_predicted: false,
            }
        });
        held.seen = held.seen.max(stamp.seq);
        if held.places[..] != [place] {
            // A hostile server could put one entity in every slot.
            if !held.places.contains(&place) && held.places.len() < 16 {
                held.places.push(place);
            }
            self.unsettled.insert(row.entity);
        }
        held.show(&self.mirror, world, row, stamp, &mut self.lists);
    }

    /// A place no longer holds an entity, as it was known to in snapshot `held_until`.
    pub fn leave(
        &mut self,
        world: &mut World,
        place: Place,
        entity: Entity,
        gone: Gone,
        stamp: Stamp,
        held_until: Seq,
    ) {
        let Some(held) = self.held.get_mut(&entity) else { return };
        held.seen = held.seen.max(held_until);
        held.places.retain(|other| *other != place);
        let removal = match gone {
            Gone::Away(why) if held.places.is_empty() => {
                return self.remove(world, entity, why, stamp.tick);
            }
            // Its other places may be out of date, and need not give a reason once they catch up.
            Gone::Away(why) => Some(Removal { entity, why, seq: held_until + 1, tick: stamp.tick }),
            Gone::ToAnotherSlot => held.removal.take().map(|removal| *removal),
        };
        if held.places.is_empty() && stamp.seq > held.stamp.seq {
            held.stamp.seq = stamp.seq;
        }
        self.unsettled.insert(entity);
        if let Some(removal) = removal {
            self.apply(world, removal);
        }
    }

    pub fn take_removal(&mut self, world: &mut World, removal: Removal) {
        self.apply(world, removal);
        if self.recent_removals.len() == MAX_RECENT_REMOVALS {
            self.recent_removals.pop_front();
        }
        self.recent_removals.push_back(removal);
    }

    fn apply(&mut self, world: &mut World, removal: Removal) {
        match self.held.get_mut(&removal.entity).filter(|held| held.seen < removal.seq) {
            Some(held) if held.places.is_empty() => {
                self.remove(world, removal.entity, removal.why, removal.tick);
            }
            Some(held) if held.removal.as_ref().is_none_or(|other| other.seq < removal.seq) => {
                held.removal = Some(Box::new(removal));
            }
            _ => {}
        }
    }

    /// The rows of the entities that may be in no page.
    pub fn unsettled_rows(&self) -> impl Iterator<Item = &Arc<Row>> {
        self.unsettled.iter().filter_map(|entity| Some(&self.held.get(entity)?.row))
    }

    /// Looks again at the entities that are between slots, and at removals that came early.
    pub fn settle(
        &mut self,
        world: &mut World,
        pages: &HashMap<u32, Page>,
        newest: Seq,
        whole: bool,
    ) {
        let is_due = |removal: &mut Removal| removal.seq + REORDER_WINDOW <= newest;
        while let Some(removal) = self.recent_removals.pop_front_if(is_due) {
            self.apply(world, removal);
        }
        if whole {
            self.recent_removals.clone().into_iter().for_each(|removal| self.apply(world, removal));
        }
        for entity in std::mem::take(&mut self.unsettled) {
            let Some(held) = self.held.get_mut(&entity) else { continue };
            let states = held.places.iter().filter_map(|(page, slot)| {
                pages
                    .get(page)
                    .and_then(|page| Some((page.shown.get(*slot)?, page.confirmed(*slot))))
            });
            if let Some((row, stamp)) = states.max_by_key(|(_, stamp)| stamp.seq) {
                let stamp =
                    if whole { Stamp { seq: newest.max(held.stamp.seq), ..stamp } } else { stamp };
                held.show(&self.mirror, world, row, stamp, &mut self.lists);
                if held.places.len() == 1 && held.stamp == stamp {
                    continue;
                }
            }
            self.unsettled.insert(entity);
        }
    }

    fn remove(&mut self, world: &mut World, entity: Entity, why: Departure, tick: Tick) {
        self.remember(entity, None, tick, tick);
        let (Some(held), Some(local)) = (self.held.remove(&entity), self.mirror.local(entity))
        else {
            return;
        };
        world.despawn(local);
        self.lists.note_if_predictable(&self.mirror, &held.row);
        // It has been drawn to its end already, ahead of the others.
        if let Some(history) =
            self.history.as_mut().filter(|_| held.is_predicted || self.mirror.is_exact(&held.row))
        {
            history.forget(entity);
        }
        if held.told.is_some() {
            let resource =
                local.resource().map(|resource| Change::Resource(ComponentId(resource as u16)));
            self.changes.push_back(resource.unwrap_or(Change::Despawned(entity, why)));
        }
        // So that a game which never asks for changes keeps no list of all that has ever been.
        if self.lists.untold.len() > 2 * self.held.len() + 1024 {
            let mut seen = BTreeSet::new();
            self.lists.untold.retain(|entity| {
                self.held.get(entity).is_some_and(|held| held.queued) && seen.insert(*entity)
            });
        }
    }

    pub fn clear(&mut self, world: &mut World) {
        self.recent_removals.clear();
        let mut entities: Vec<_> = self.held.keys().copied().collect();
        entities.sort_unstable();
        entities
            .into_iter()
            .for_each(|entity| self.remove(world, entity, Departure::Reset, Tick::default()));
    }

    /// The snapshot as of which the world's state of an entity is known to be right.
    pub fn confirmed(&self, pages: &HashMap<u32, Page>, entity: Entity) -> Option<Stamp> {
        let held = self.held.get(&entity)?;
        let place = held.places.first().filter(|_| !self.unsettled.contains(&entity));
        Some(
            place
                .and_then(|(page, slot)| Some(pages.get(page)?.confirmed(*slot)))
                .unwrap_or(held.stamp),
        )
    }

    pub fn row(&self, entity: Entity) -> Option<&Arc<Row>> {
        Some(&self.held.get(&entity)?.row)
    }

    pub fn is_predicted(&self, entity: Entity) -> bool {
        self.held.get(&entity).is_some_and(|held| held.is_predicted)
    }

    pub fn set_predicted(&mut self, entity: Entity, is_predicted: bool, world: &mut World) {
        let Some(held) = self.held.get_mut(&entity) else { return };
        if std::mem::replace(&mut held.is_predicted, is_predicted) && !is_predicted {
            self.mirror.rewrite(world, &held.row);
        }
    }

    pub fn poll_change(&mut self) -> Option<Change> {
        while self.changes.is_empty() {
            let Some(held) = self.held.get_mut(&self.lists.untold.pop_front()?) else { continue };
            held.queued = false;
            self.mirror.describe(
                held.told.replace(held.row.clone()).as_deref(),
                &held.row,
                &mut self.changes,
            );
        }
        self.changes.pop_front()
    }
}

impl Held {
    fn show(
        &mut self,
        mirror: &Mirror,
        world: &mut World,
        row: &Arc<Row>,
        stamp: Stamp,
        lists: &mut Lists,
    ) {
        if stamp.seq < self.stamp.seq {
            return;
        }
        if !Arc::ptr_eq(&self.row, row) {
            if !self.is_predicted {
                mirror.write(world, Some(&self.row), row);
            }
            lists.note_if_predictable(mirror, &self.row);
            lists.note_if_predictable(mirror, row);
            self.row = row.clone();
        }
        self.stamp = stamp;
        if !std::mem::replace(&mut self.queued, true) {
            lists.untold.push_back(row.entity);
        }
    }
}
