//! Bringing a server's tickwire world up to date with Bevy's.

use bevy_ecs::change_detection::Tick as ChangeTick;
use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;

use crate::interest::{self, ViewDistance};
use crate::{
    AuthorityHeldBy, ControlledBy, DrivenBy, HiddenFrom, InGroup, InRoom, InRooms, LooksFrom,
    NetServer, NetVisibility, OwnedBy, PlayerIndex, Predicted, PredictedBy, Replicated,
    SendPriority, ShownTo, SpawnedFor, ViewDistanceOverride, attachment, binding, unfiltered,
};

macro_rules! settings {
    ($([$($setting:ty),*]),*) => {
        type Settings = ($(($($setting,)*),)*);
        type AnyChanged = Or<($(Or<($(Changed<$setting>,)*)>,)*)>;

        fn has_new_setting(entity: EntityRef<'_>, since: ChangeTick, now: ChangeTick) -> bool {
            let ticks = [$($(entity.get_change_ticks::<$setting>(),)*)*];
            ticks.iter().flatten().any(|ticks| ticks.is_changed(since, now))
        }
    };
}

// They are in groups because Bevy's tuples end at fifteen.
settings!(
    [OwnedBy, ControlledBy, DrivenBy, PlayerIndex, Predicted, PredictedBy, AuthorityHeldBy],
    [InRoom, InGroup, SendPriority, NetVisibility, ShownTo, HiddenFrom],
    [InRooms, LooksFrom, ViewDistanceOverride]
);

pub(crate) fn note_removed_setting(
    removed: On<Remove, Settings>,
    server: Option<ResMut<NetServer>>,
) {
    server.into_iter().for_each(|mut server| server.due.push(removed.entity));
}

/// The entities that have been disabled or enabled since the last call.
fn toggled(world: &mut World) -> Vec<Entity> {
    let disabled = EntityHashSet::from_iter(unfiltered::disabled::<Replicated>(world));
    let Some(mut server) = world.get_resource_mut::<NetServer>() else { return Vec::new() };
    let before = std::mem::replace(&mut server.applied.disabled, disabled);
    before.symmetric_difference(&server.applied.disabled).copied().collect()
}

/// Gives each new entity its id, so that an event or a call can name it.
pub(crate) fn link_new(world: &mut World) {
    let Some(mut server) = world.get_resource_mut::<NetServer>() else { return };
    if std::mem::take(&mut server.is_new) {
        let all = Vec::from_iter(unfiltered::with::<Replicated>(world));
        world.resource_mut::<NetServer>().due.extend(all);
    }
    let server = world.resource::<NetServer>();
    let is_new =
        |it: &Entity| server.links.id(*it).is_none() && world.get::<Replicated>(*it).is_some();
    let new = Vec::from_iter(server.due.iter().copied().filter(is_new));
    for entity in new {
        let parent = world.get::<SpawnedFor>(entity).map(|it| it.0);
        let NetServer { server, links, .. } = world.resource_mut::<NetServer>().into_inner();
        if links.id(entity).is_some() {
            continue;
        }
        // Only this tells tickwire which of a client's players a rocket takes its input from.
        let inherited = parent.and_then(|parent| links.id(parent));
        let inherited = inherited.and_then(|it| Some(server.current_tick()?.spawn_for(it, ())));
        links.link(inherited.unwrap_or_else(|| server.world_mut().spawn(())), entity);
    }
}

/// Gives tickwire the place at which an entity ends, so that clients draw it all the way there.
pub(crate) fn ending(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    let Some(server) = world.get_resource::<NetServer>() else { return };
    // tickwire would send it to those who saw the entity before.
    if !has_new_setting(world.entity(entity), server.published_at, world.read_change_tick()) {
        binding::all(&world).iter().for_each(|binding| binding.publish_ending(&mut world, entity));
    }
}

pub(crate) fn all(world: &mut World) {
    link_new(world);
    let mut changed = unfiltered::changed::<AnyChanged>(world);
    changed.extend(toggled(world));
    let distance = world.get_resource::<ViewDistance>().map(|distance| distance.0);
    let Some(mut server) = world.get_resource_mut::<NetServer>() else { return };
    server.world_mut().set_view_distance(distance);
    let mut due = std::mem::take(&mut server.due);
    due.extend(server.links.referrers());
    if server.links.has_relinked() {
        changed.extend(unfiltered::with::<LooksFrom>(world));
    }
    for binding in binding::all(world) {
        let mut entities = binding.changed(world);
        entities.extend(&due);
        binding.publish(world, &entities);
    }
    attachment::restore(world, &due);
    world.resource_mut::<NetServer>().links.forget_relinked();

    changed.extend(due);
    changed.iter().for_each(|&entity| _ = interest::apply_to_entity(world, entity));
    changed.iter().for_each(|&client| _ = interest::apply_to_client(world, client));
    let now = world.increment_change_tick();
    if let Some(mut server) = world.get_resource_mut::<NetServer>() {
        server.published_at = now;
    }
}
