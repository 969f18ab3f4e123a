//! Bringing a server's tickwire world up to date with Bevy's.

use bevy_ecs::change_detection::Tick as ChangeTick;
use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;

use crate::interest::{self, ViewDistance};
use crate::links::Links;
use crate::{
    ControlledBy, HiddenFrom, InGroup, InRoom, InRooms, LooksFrom, NetServer, NetVisibility,
    OwnedBy, Predicted, Replicated, SendPriority, ShownTo, ViewDistanceOverride, binding,
    unfiltered,
};

macro_rules! settings {
    ($($setting:ty),*) => {
        type Settings = ($($setting,)*);
        type AnyChanged = Or<($(Changed<$setting>,)*)>;

        fn has_new_setting(entity: EntityRef<'_>, since: ChangeTick, now: ChangeTick) -> bool {
            let ticks = [$(entity.get_change_ticks::<$setting>(),)*];
            ticks.iter().flatten().any(|ticks| ticks.is_changed(since, now))
        }
    };
}

settings!(
    OwnedBy,
    ControlledBy,
    Predicted,
    InRoom,
    InGroup,
    SendPriority,
    NetVisibility,
    ShownTo,
    HiddenFrom,
    InRooms,
    LooksFrom,
    ViewDistanceOverride
);

pub(crate) fn note_removed_setting(
    removed: On<Remove, Settings>,
    server: Option<ResMut<NetServer>>,
) {
    server.into_iter().for_each(|mut server| server.due.push(removed.entity));
}

/// The players that have been disabled or enabled.
fn toggled_players(world: &World) -> Vec<Entity> {
    let Some((links, theirs)) = Links::of_ref(world) else { return Vec::new() };
    let is_toggled = |&entity: &Entity| {
        let id = links.id(entity).filter(|&id| theirs.owner(id).is_some());
        id.is_some_and(|id| theirs.is_predicted(id) == unfiltered::is_disabled(world, entity))
    };
    unfiltered::with::<Predicted>(world).filter(is_toggled).collect()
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
    let NetServer { server, links, .. } = world.resource_mut::<NetServer>().into_inner();
    for entity in new {
        if links.id(entity).is_none() {
            links.link(server.world_mut().spawn(()), entity);
        }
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
    changed.extend(toggled_players(world));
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
    world.resource_mut::<NetServer>().links.forget_relinked();

    changed.extend(due);
    changed.iter().for_each(|&entity| _ = interest::apply_to_entity(world, entity));
    changed.iter().for_each(|&client| _ = interest::apply_to_client(world, client));
    let now = world.increment_change_tick();
    if let Some(mut server) = world.get_resource_mut::<NetServer>() {
        server.published_at = now;
    }
}
