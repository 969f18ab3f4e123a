//! The components that say what an entity is to the network.

use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;

use crate::mirrored::Mirrored;
use crate::{DrivenBy, NetClient, NetServer, PlayerIndex, publish};

/// On a server: clients get this entity, with its registered components, whether or not it is disabled.
///
/// On a client it comes after those, so an observer of `On<Add, Replicated>` finds the entity whole.
#[derive(Component, Debug, Clone, Copy, Default, PartialEq)]
#[component(on_add = begin_replicating, on_despawn = publish::ending, on_remove = end_replicating)]
pub struct Replicated;

/// The client that owns this entity. The entity is despawned with it, unless an observer of
/// [`ClientLeft`](crate::ClientLeft) removes this.
#[derive(Component, Debug, Clone, Copy, PartialEq)]
#[relationship(relationship_target = Owns)]
pub struct OwnedBy(pub Entity);

/// All that a client owns.
#[derive(Component, Debug)]
#[relationship_target(relationship = OwnedBy, linked_spawn)]
pub struct Owns(Vec<Entity>);

/// Makes this entity a client's player. The client owns it, looks from it and predicts it, and at each tick the
/// entity has that client's input as a component.
#[derive(Component, Debug, Clone, Copy, PartialEq)]
#[component(immutable, on_insert = begin_control, on_remove = end_control)]
#[require(Replicated, Predicted)]
pub struct ControlledBy(pub Entity);

/// Spawn a player's rocket with this, in the fixed schedule. It belongs to the driver or else the owner of the
/// entity that this names, who predicts it from that tick on.
#[derive(Component, Debug, Clone, Copy, PartialEq)]
#[component(immutable, on_add = inherit)]
#[require(Replicated)]
pub struct SpawnedFor(pub Entity);

/// On a server: the owner runs this entity ahead unless it is disabled, and it has the owner's input. On a client:
/// this one runs it ahead, as its own or because it is [`PredictedBy`](crate::PredictedBy) this client.
#[derive(Component, Debug, Clone, Copy, Default, PartialEq)]
pub struct Predicted;

/// On a client: this entity is shown a little in the past, and its step does not change it. So
/// `Without<Interpolated>` picks what a step should move, on either side.
#[derive(Component, Debug, Clone, Copy, Default, PartialEq)]
pub struct Interpolated;

/// The player at this machine owns this entity. The plugin sets it.
#[derive(Component, Debug, Clone, Copy, Default, PartialEq)]
pub struct Mine;

fn begin_replicating(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    if let Some(mut server) = world.get_resource_mut::<NetServer>() {
        server.due.push(entity);
    } else if let Some(mut client) = world.get_resource_mut::<NetClient>()
        && client.note_spawn(entity)
    {
        world.commands().entity(entity).try_insert_if_new(Mirrored::default());
    }
}

fn end_replicating(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    if let Some(mut server) = world.get_resource_mut::<NetServer>() {
        server.withdraw_entity(entity);
    } else if let Some(mut client) = world.get_resource_mut::<NetClient>() {
        client.note_despawn(entity);
    }
}

fn begin_control(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    if let Some(&ControlledBy(client)) = world.get(entity) {
        world.commands().entity(entity).try_insert(OwnedBy(client));
    }
}

fn end_control(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    world.commands().entity(entity).try_remove::<(OwnedBy, Predicted)>();
}

fn inherit(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    let Some(&SpawnedFor(parent)) = world.get(entity) else { return };
    let driver = world.get::<DrivenBy>(parent).map(|driver| OwnedBy(driver.0));
    let owner = driver.or(world.get::<OwnedBy>(parent).copied());
    let is_predicted = driver.is_some() || world.get::<Predicted>(parent).is_some();
    let index = world.get::<PlayerIndex>(parent).copied();
    let is_foreseen =
        world.get_resource_mut::<NetClient>().is_some_and(|mut it| it.spawn_for(parent, entity));
    let mut commands = world.commands();
    let mut entity = commands.entity(entity);
    entity.try_insert_if(Predicted, || is_predicted).try_insert_if(Mine, || is_foreseen);
    if let Some(owner) = owner {
        entity.try_insert(owner);
    }
    if let Some(index) = index {
        entity.try_insert(index);
    }
}
