//! A client's frame. Predicted entities hold each tick's state while the fixed schedule runs, and after
//! it every entity holds what should be drawn.
//!
//! Only what has changed on either side is copied, so a predicted entity that rests is left alone.

use std::collections::{BTreeMap, BTreeSet};

use bevy_app::FixedMain;
use bevy_ecs::prelude::*;
use bevy_time::{Fixed, Time};
use tickwire::OutsideChange;
use tickwire::limits::MAX_LOCAL_PLAYERS;

use crate::binding::{self, Source, put};
use crate::links::Id;
use crate::mirrored::Mirrored;
use crate::{
    AttachedTo, CurrentTick, GameProtocol, HasAuthority, Interpolated, LocallyControlled, Mine,
    NetClient, OutsideChanges, Predicted, Replicated, RolledBack, attachment, authority, client,
    clock, parked,
};

impl NetClient {
    /// Whether its clock runs the fixed schedule.
    pub(crate) fn predicts(&self) -> bool {
        self.is_connected() && self.protocol().schema().input().is_some()
    }

    /// Whether a tick has spawned it.
    pub(crate) fn note_spawn(&mut self, entity: Entity) -> bool {
        let is_in_tick = self.client.current_tick().is_some();
        self.spawned.extend(is_in_tick.then_some(entity));
        is_in_tick
    }

    pub(crate) fn note_despawn(&mut self, entity: Entity) {
        let Some(id) = self.links.unlink(entity) else { return };
        self.stale.push(id);
        if let Some(mut tick) = self.client.current_tick() {
            tick.despawn(id);
        }
    }

    /// Whether the new entity is predicted.
    pub(crate) fn spawn_for(&mut self, parent: Entity, entity: Entity) -> bool {
        let tick = self.client.current_tick().zip(self.links.id(parent));
        let id = tick.filter(|(tick, parent)| tick.is_predicted(*parent));
        let id = id.map(|(mut tick, parent)| tick.spawn_for(parent, ()));
        // What another player's entity spawns comes from the server.
        let id = id.filter(|&id| self.world().is_predicted(id));
        id.map(|id| self.links.link(id, entity)).is_some()
    }

    pub(crate) fn confirm_spawn(&mut self, predicted: Id, id: Id) {
        if let Some(entity) = self.links.entity(predicted)
            && self.links.entity(id).is_none()
        {
            self.links.unlink(entity);
            self.links.link(id, entity);
        }
    }

    /// Those that are predicted, each with its entity.
    fn predicted_pairs(&self, ids: &BTreeSet<Id>) -> Vec<(Id, Entity)> {
        let predicted = ids.iter().filter(|&&id| self.world().is_predicted(id));
        predicted.filter_map(|&id| Some((id, self.links.entity(id)?))).collect()
    }
}

pub(crate) fn run(world: &mut World) {
    authority::send_writes(world);
    while run_tick(world).is_some() {}
    clock::leave_ticks(world);
    let gone = show_view(world).unwrap_or_default();
    clock::set_clients_overstep(world);
    client::deliver(world);
    // A child that is still in view leaves its parent first, or it would be despawned too.
    if let Some(mut client) = world.get_resource_mut::<NetClient>() {
        gone.iter().for_each(|&entity| _ = client.links.unlink(entity));
        mend_references(world);
    }
    gone.into_iter().for_each(|entity| _ = world.try_despawn(entity));
}

fn run_tick(world: &mut World) -> Option<()> {
    let mut client = world.get_resource_mut::<NetClient>()?;
    let mut step = client.next_tick()?;
    let (duration, rollback) = (step.duration(), step.rolled_back_to());
    let changes = step.take_outside_changes();
    let tick = CurrentTick::keep_open(step);
    *world.resource_mut() = tick;
    binding::all(world).into_iter().for_each(|binding| binding.begin_tick(world));
    let ids = prepare_tick(world, &changes)?;
    let source = if tick.is_replay { Source::Replay } else { Source::Tick };
    load(world, source, &Vec::from_iter(ids.iter().copied()));
    OutsideChanges::publish(world, &changes);
    world.resource::<GameProtocol>().deal_inputs.into_iter().for_each(|deal| deal(world));

    world.resource_mut::<Time<Fixed>>().set_timestep(duration);
    clock::enter_tick(world, tick.number, duration);
    let pairs = world.get_resource::<NetClient>()?.predicted_pairs(&ids);
    binding::all(world).into_iter().for_each(|binding| binding.before_step(world, &pairs));
    world.get_resource_mut::<NetClient>()?.spawned.clear();
    if let Some(tick) = rollback {
        world.trigger(RolledBack { tick });
        world.flush();
    }
    world.run_schedule(FixedMain);
    end_tick(world, ids)
}

/// The entities whose components have been changed or removed in Bevy since the last call.
fn touched(world: &mut World) -> Option<BTreeSet<Id>> {
    let bindings = binding::all(world).into_iter();
    let changed = Vec::from_iter(bindings.flat_map(|binding| binding.changed_predicted(world)));
    let client = world.get_resource_mut::<NetClient>()?.into_inner();
    let changed = changed.into_iter().filter_map(|entity| client.links.id(entity));
    client.due_for_view.extend(&client.stale);
    Some(changed.chain(client.stale.drain(..)).collect())
}

/// Sets aside what the tick does not predict, and returns the predicted entities that have to be loaded.
fn prepare_tick(world: &mut World, changes: &[OutsideChange]) -> Option<BTreeSet<Id>> {
    let mut ids = touched(world)?;
    let mut client = world.get_resource_mut::<NetClient>()?;
    ids.append(&mut client.due_for_tick);
    let mut gone = BTreeSet::new();
    for &change in changes {
        let (OutsideChange::Changed(id) | OutsideChange::Gone(id)) = change;
        ids.insert(id);
        // The old handle of a confirmed spawn still answers, so the world can't be asked.
        gone.extend(matches!(change, OutsideChange::Gone(_)).then_some(id));
    }
    let mut predicted = BTreeSet::new();
    for id in ids {
        let client = world.get_resource::<NetClient>()?;
        let is_there = !gone.contains(&id) && client.world().contains(id);
        let entity = client.links.entity(id);
        if is_there && client.world().is_predicted(id) {
            if entity.is_none() {
                summon(world, id);
                world.get_resource_mut::<NetClient>()?.due_for_view.push(id);
            }
            predicted.insert(id);
        } else if let Some(entity) = entity.filter(|&it| world.get::<Predicted>(it).is_some()) {
            world.resource_mut::<NetClient>().due_for_view.push(id);
            if is_there {
                put::<Predicted>(world, entity, None);
                put(world, entity, Some(Interpolated));
            } else {
                parked::park(world, id, entity);
            }
        }
    }
    let client = world.get_resource::<NetClient>()?;
    let referrers = client.links.referrers().into_iter().filter_map(|it| client.links.id(it));
    predicted.extend(referrers.filter(|&id| client.world().is_predicted(id)));
    Some(predicted)
}

/// `ids` were loaded for the tick.
fn end_tick(world: &mut World, mut ids: BTreeSet<Id>) -> Option<()> {
    ids.append(&mut touched(world)?);
    let client = world.get_resource::<NetClient>()?;
    let spawned = Vec::from_iter(client.spawned.iter().filter_map(|&it| client.links.id(it)));
    ids.extend(&spawned);
    let pairs = client.predicted_pairs(&ids);
    binding::all(world).into_iter().for_each(|binding| binding.after_step(world, &pairs));
    let mut client = world.get_resource_mut::<NetClient>()?;
    client.due_for_view.extend(spawned);
    client.end_tick();
    for entity in std::mem::take(&mut client.spawned) {
        let mut client = world.get_resource_mut::<NetClient>()?;
        // A replay spawns again what is parked. The parked one stays, with all that the game has hung on it.
        if client.links.id(entity).is_none_or(|id| client.parked.contains_key(&id)) {
            let id = client.links.unlink(entity);
            client.due_for_tick.extend(id);
            _ = world.try_despawn(entity);
        }
    }
    Some(())
}

/// Returns the entities that have left the view.
fn show_view(world: &mut World) -> Option<Vec<Entity>> {
    world.get_resource::<NetClient>()?;
    // What the game has changed is put back, even on an entity of which there is no news.
    let bindings = binding::all(world).into_iter();
    let touched = Vec::from_iter(bindings.flat_map(|binding| binding.changed(world)));
    let client = world.get_resource_mut::<NetClient>()?.into_inner();
    client.view();
    let mut ids = client.take_view_changes();
    ids.extend(touched.into_iter().filter_map(|it| client.links.id(it)));
    ids.extend(client.parked.keys());
    ids.append(&mut client.stale);
    ids.append(&mut client.due_for_view);
    ids.sort_unstable();
    ids.dedup();
    let (mut ids, gone): (Vec<_>, Vec<_>) =
        ids.iter().partition(|&&id| client.last_view().contains(id));
    // The view is still on its way to the end of what the step has despawned outright.
    let is_there = |id| client.links.entity(id).is_some() || client.parked.contains_key(&id);
    ids.retain(|&id| {
        is_there(id) || client.world().contains(id) || !client.last_view().is_predicted(id)
    });
    let gone = gone.into_iter().filter_map(|id| leave_view(world, id)).collect();
    load(world, Source::View, &ids);
    mend_references(world);
    Some(gone)
}

/// Returns the entity if it has gone for good. One that the server still has may come back.
fn leave_view(world: &mut World, id: Id) -> Option<Entity> {
    let client = world.get_resource::<NetClient>()?;
    let (linked, is_parked) = (client.links.entity(id), client.parked.contains_key(&id));
    let was_predicted = is_parked || world.get::<Predicted>(linked?).is_some();
    if !was_predicted || client.confirmed_tick(id).is_none() {
        return linked.or_else(|| parked::wake(world, id));
    }
    parked::park(world, id, linked?);
    None
}

/// Maps again the components that name an entity which has come or gone.
fn mend_references(world: &mut World) -> Option<()> {
    let client = world.get_resource_mut::<NetClient>()?.into_inner();
    let referrers = client.links.referrers().into_iter().filter_map(|it| client.links.id(it));
    let referrers = Vec::from_iter(referrers.filter(|&id| client.last_view().contains(id)));
    client.links.forget_relinked();
    if !referrers.is_empty() {
        load(world, Source::View, &referrers);
    }
    Some(())
}

/// Spawns or wakes those that Bevy lacks, and gives them all their components.
fn load(world: &mut World, source: Source, ids: &[Id]) -> Option<()> {
    let mut pairs = Vec::with_capacity(ids.len());
    let mut parents = Vec::with_capacity(ids.len());
    let client = world.get_resource::<NetClient>()?;
    let players = 0..MAX_LOCAL_PLAYERS as u8;
    let controlled =
        players.flat_map(|index| client.world().controlled(index).map(move |id| (id, index)));
    let controlled = BTreeMap::from_iter(controlled);
    for &id in ids {
        let client = world.get_resource_mut::<NetClient>()?.into_inner();
        let theirs = if source == Source::View { client.last_view() } else { client.world() };
        let (is_mine, is_predicted) = (theirs.is_mine(id), theirs.is_predicted(id));
        let has_authority = client.world().has_authority(id);
        parents.push(theirs.parent(id));
        if source == Source::View && (is_predicted || client.world().is_predicted(id)) {
            client.due_for_tick.insert(id);
        }
        let entity = client.links.entity(id).or_else(|| summon(world, id))?;
        put(world, entity, has_authority.then_some(HasAuthority));
        put(world, entity, controlled.get(&id).map(|&index| LocallyControlled(index)));
        put(world, entity, is_mine.then_some(Mine));
        put(world, entity, is_predicted.then_some(Predicted));
        put(world, entity, (!is_predicted).then_some(Interpolated));
        pairs.push((id, entity));
    }
    let bindings = binding::all(world).into_iter();
    for (binding, lacking) in
        Vec::from_iter(bindings.map(|binding| (binding, binding.load(world, source, &pairs))))
    {
        binding.remove(world, &lacking);
    }
    for (&(_, entity), parent) in pairs.iter().zip(parents) {
        let links = &mut world.get_resource_mut::<NetClient>()?.into_inner().links;
        links.note_named::<AttachedTo>(entity, Vec::from_iter(parent.map(Entity::from)));
        let parent = parent.and_then(|parent| links.entity(parent));
        attachment::set_parent(world, entity, parent);
    }
    pairs.into_iter().for_each(|(_, entity)| put(world, entity, Some(Replicated)));
    Some(())
}

fn summon(world: &mut World, id: Id) -> Option<Entity> {
    let entity = parked::wake(world, id).unwrap_or_else(|| world.spawn(Mirrored::default()).id());
    world.get_resource_mut::<NetClient>()?.links.link(id, entity);
    Some(entity)
}
