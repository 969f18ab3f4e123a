//! All the entities that a client predicts. Those that rest as the server says are never looked at.

use std::collections::{BTreeMap, BTreeSet};

use super::track::{Origin, Track};
use crate::limits::INPUT_FADE;
use crate::schema::flat::Flat;
use crate::schema::writer::Writer;
use crate::snapshot::receive::Receiver;
use crate::time::ticks_in;
use crate::{Entity, World};

/// The entities that have gone and are remembered for a game that has stopped drawing.
const MAX_UNDRAWN: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Tracks {
    /// By their handles in this client's world.
    all: BTreeMap<Entity, Track>,
    /// Those that are not settled.
    active: BTreeSet<Entity>,
    /// Those that another player or a bot drives.
    driven: BTreeSet<Entity>,
    /// Those that have settled or gone since the view last asked. `None` until it has.
    undrawn: Option<BTreeSet<Entity>>,
}

impl Tracks {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get(&self, entity: Entity) -> Option<&Track> {
        self.all.get(&entity)
    }

    pub fn insert(&mut self, entity: Entity, track: Track) {
        self.all.insert(entity, track);
        self.active.insert(entity);
    }

    pub fn remove(&mut self, entity: Entity) -> Option<Track> {
        self.driven.remove(&entity);
        self.settle(entity);
        self.all.remove(&entity)
    }

    fn settle(&mut self, entity: Entity) {
        self.active.remove(&entity);
        if let Some(undrawn) = &mut self.undrawn {
            undrawn.insert(entity);
            if undrawn.len() > self.all.len() + MAX_UNDRAWN {
                undrawn.pop_first();
            }
        }
    }

    pub fn active(&self) -> impl Iterator<Item = (Entity, &Track)> {
        self.active.iter().filter_map(|&entity| Some((entity, self.all.get(&entity)?)))
    }

    pub fn for_each_active(&mut self, mut visit: impl FnMut(Entity, &mut Track)) {
        for &entity in &self.active {
            if let Some(track) = self.all.get_mut(&entity) {
                visit(entity, track);
            }
        }
    }

    /// A track, which then counts as active.
    pub fn wake(&mut self, entity: Entity) -> Option<&mut Track> {
        self.all.get_mut(&entity).inspect(|_| _ = self.active.insert(entity))
    }

    /// What this client has spawned and the server has not.
    pub fn spawned(&self) -> impl Iterator<Item = (Entity, &Track)> {
        self.all
            .range(Entity::provisional_range())
            .map(|(&entity, track)| (entity, track))
            .filter(|(_, track)| track.origin == Origin::Spawned)
    }

    /// Takes the newest state of an entity from the receiver. `remote` is the server's handle.
    pub fn take_news(
        &mut self,
        entity: Entity,
        remote: Entity,
        receiver: &Receiver,
        world: &World,
    ) {
        let Some((track, row)) = self.wake(entity).zip(receiver.row(remote)) else { return };
        track.take_news(row, receiver.mirror(), world.schema());
        if track.input.is_some() {
            self.driven.insert(entity)
        } else {
            self.driven.remove(&entity)
        };
    }

    /// Notes what has changed in the world by the end of `tick`. It keeps the ticks from `oldest` on.
    pub fn save(&mut self, world: &mut World, [oldest, tick]: [u64; 2]) {
        for ending in world.take_endings() {
            if let Some(track) = self.all.get_mut(&ending.audience.entity) {
                track.note_ending(tick, ending);
            }
        }
        let despawned = world.take_predicted_despawns();
        let rows = world
            .storage()
            .rows_to_save()
            .into_iter()
            .filter(|&row| world.control_at(row).is_predicted);
        let changed = rows.map(|row| (world.storage().entity_at(row), Some(row)));
        for (entity, row) in despawned.into_iter().map(|entity| (entity, None)).chain(changed) {
            if let Some(row) = row {
                self.all
                    .entry(entity)
                    .or_insert_with(|| Track::spawned(world.control_at(row).role, tick));
            }
            if let Some(track) = self.all.get_mut(&entity)
                && track.save(world, row, tick)
            {
                track.forget_before(oldest);
                self.active.insert(entity);
            }
        }
        world.storage_mut().forget_changes();
    }

    /// Drops the states before `tick`, and with them the entities that have been gone since.
    pub fn forget_before(&mut self, tick: u64, is_awaited: impl Fn(Entity) -> bool) {
        for entity in Vec::from_iter(self.active.iter().copied()) {
            let Some(track) = self.all.get_mut(&entity) else { continue };
            track.forget_before(tick);
            match (track.is_settled(), track.last()) {
                (true, Some(_)) => self.settle(entity),
                (true, None) if !is_awaited(entity) => _ = self.remove(entity),
                _ => {}
            }
        }
    }

    /// Gives the entities that others drive their inputs for the tick that is `age` ticks after their news.
    pub fn give_inputs(&self, world: &mut World, age: u64, tick_rate: u32) {
        let schema = world.schema().clone();
        let Some(signal) = schema.input_signal() else { return };
        for &entity in &self.driven {
            let shared = self.all.get(&entity).and_then(|track| track.input.as_ref());
            let Some((shared, row)) = shared.zip(world.storage().row(entity)) else { continue };
            let guessed = age.checked_sub(shared.ticks.into());
            let mut input = if guessed.is_some() { &shared.next } else { &shared.now }.clone();
            let share = 1.0 - guessed.unwrap_or(0) as f64 / ticks_in(INPUT_FADE, tick_rate);
            input.fade(signal.description.ty(), share.max(0.0), false);
            let mut record = Flat::default();
            Writer::append(&signal.layout, &mut record, |out| input.write(out));
            world.storage_mut().give_input(row, record.all());
        }
    }

    /// The entities that may look different, or have come or gone, since the last call.
    pub fn take_undrawn(&mut self) -> BTreeSet<Entity> {
        let undrawn = self.undrawn.replace(BTreeSet::new());
        let mut undrawn = undrawn.unwrap_or_else(|| self.all.keys().copied().collect());
        undrawn.extend(&self.active);
        undrawn
    }
}
