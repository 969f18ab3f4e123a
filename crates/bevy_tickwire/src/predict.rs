//! A client's frame. Predicted entities hold each tick's state while the fixed schedule runs, and after
//! it every entity holds what should be drawn.

use bevy_app::FixedMain;
use bevy_ecs::prelude::*;
use bevy_time::{Fixed, Time};

use crate::binding::{self, Source, put};
use crate::links::Id;
use crate::mirrored::Mirrored;
use crate::{
    CurrentTick, GameProtocol, Interpolated, Mine, NetClient, Predicted, Replicated, client, clock,
    parked, unfiltered,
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

    fn predicted(&self) -> Vec<Id> {
        self.world().mine().filter(|&id| self.world().is_predicted(id)).collect()
    }

    fn predicted_pairs(&self) -> Vec<(Id, Entity)> {
        self.predicted().into_iter().filter_map(|id| Some((id, self.links.entity(id)?))).collect()
    }
}

pub(crate) fn run(world: &mut World) {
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
    let (duration, tick) =
        client.next_tick().map(|it| (it.duration(), CurrentTick::keep_open(it)))?;
    let ids = client.predicted();
    *world.resource_mut() = tick;
    for entity in Vec::from_iter(unfiltered::with::<Predicted>(world)) {
        let id = world.get_resource::<NetClient>()?.links.id(entity);
        if let Some(id) = id.filter(|id| !ids.contains(id)) {
            parked::park(world, id, entity);
        }
    }
    load(world, if tick.is_replay { Source::Replay } else { Source::Tick }, &ids);
    world.resource::<GameProtocol>().deal_inputs.into_iter().for_each(|deal| deal(world));

    world.resource_mut::<Time<Fixed>>().set_timestep(duration);
    clock::enter_tick(world, tick.number, duration);
    let pairs = world.get_resource::<NetClient>()?.predicted_pairs();
    binding::all(world).into_iter().for_each(|binding| binding.before_step(world, &pairs));
    world.get_resource_mut::<NetClient>()?.spawned.clear();
    world.run_schedule(FixedMain);
    end_tick(world)
}

fn end_tick(world: &mut World) -> Option<()> {
    let pairs = world.get_resource::<NetClient>()?.predicted_pairs();
    binding::all(world).into_iter().for_each(|binding| binding.after_step(world, &pairs));
    let mut client = world.get_resource_mut::<NetClient>()?;
    client.end_tick();
    for entity in std::mem::take(&mut client.spawned) {
        let mut client = world.get_resource_mut::<NetClient>()?;
        // A replay spawns again what is parked. The parked one stays, with all that the game has hung on it.
        if client.links.id(entity).is_none_or(|id| client.parked.contains_key(&id)) {
            client.links.unlink(entity);
            _ = world.try_despawn(entity);
        }
    }
    Some(())
}

/// Returns the entities that have left the view.
fn show_view(world: &mut World) -> Option<Vec<Entity>> {
    world.get_resource::<NetClient>()?;
    // What the game has changed is put back, even on an entity of which there is no news.
    let mut touched = Vec::from_iter(unfiltered::with::<Predicted>(world));
    touched.extend(binding::all(world).into_iter().flat_map(|binding| binding.changed(world)));
    let client = world.get_resource_mut::<NetClient>()?.into_inner();
    client.view();
    let mut ids = client.take_view_changes();
    ids.extend(touched.into_iter().filter_map(|it| client.links.id(it)));
    ids.extend(client.parked.keys());
    ids.append(&mut client.stale);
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
    for &id in ids {
        let client = world.get_resource::<NetClient>()?;
        let theirs = if source == Source::View { client.last_view() } else { client.world() };
        let (is_mine, is_predicted) = (theirs.is_mine(id), theirs.is_predicted(id));
        let entity = client.links.entity(id).or_else(|| summon(world, id))?;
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
    pairs.into_iter().for_each(|(_, entity)| put(world, entity, Some(Replicated)));
    Some(())
}

fn summon(world: &mut World, id: Id) -> Option<Entity> {
    let entity = parked::wake(world, id).unwrap_or_else(|| world.spawn(Mirrored::default()).id());
    world.get_resource_mut::<NetClient>()?.links.link(id, entity);
    Some(entity)
}
