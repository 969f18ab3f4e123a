//! Predicted entities that a tick lacks. They wait, disabled, because a later tick or a correction may
//! bring them back.

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;

use crate::links::Id;
use crate::{AttachedTo, NetClient, Predicted, attachment, binding, events};

#[derive(Debug)]
pub(crate) struct Parked {
    entity: Entity,
    /// It and its descendants, but for those that the game had disabled, which stay so.
    disabled: Vec<Entity>,
}

pub(crate) fn park(world: &mut World, id: Id, entity: Entity) {
    let (mut disabled, mut family) = (Vec::new(), vec![entity]);
    while let Some(mut member) = family.pop().and_then(|it| world.get_entity_mut(it).ok()) {
        if !member.contains::<Disabled>() {
            let children = member.get::<Children>().map(|it| it.to_vec()).unwrap_or_default();
            disabled.push(member.insert(Disabled).id());
            // What rides on it comes and goes by itself.
            family.extend(children.into_iter().filter(|&it| world.get::<AttachedTo>(it).is_none()));
        }
    }
    if let Some(mut client) = world.get_resource_mut::<NetClient>() {
        client.links.unlink(entity);
        client.parked.insert(id, Parked { entity, disabled });
    }
}

/// Returns the entity, if one was parked and the game has not despawned it.
pub(crate) fn wake(world: &mut World, id: Id) -> Option<Entity> {
    let Parked { entity, disabled } = world.get_resource_mut::<NetClient>()?.parked.remove(&id)?;
    for member in disabled {
        if let Ok(mut member) = world.get_entity_mut(member) {
            member.remove::<Disabled>();
        }
    }
    world.get_entity(entity).is_ok().then_some(entity)
}

pub(crate) fn despawn_predicted(world: &mut World, entity: Entity) {
    let is_in_tick = events::in_tick(world, |_| ()).is_some();
    let id = world.get_resource::<NetClient>().and_then(|client| client.links.id(entity));
    let Some(id) = id.filter(|_| is_in_tick) else {
        _ = world.try_despawn(entity);
        return;
    };
    if world.get::<Predicted>(entity).is_none() {
        return;
    }
    for rider in attachment::riders(world, entity) {
        attachment::reparent(world, rider, None);
    }
    binding::all(world).into_iter().for_each(|binding| binding.after_step(world, &[(id, entity)]));
    events::in_tick(world, |tick| tick.despawn(id));
    park(world, id, entity);
}
