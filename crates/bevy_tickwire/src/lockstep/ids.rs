//! Numbers for entities that are the same on every machine, which Bevy's own are not.

use std::collections::BTreeMap;

use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;

use crate::links::{Id, map_component};
use crate::unfiltered;

/// This entity is part of the lockstep game's state. Spawn and despawn it only in the step, or before the match.
///
/// A rollback or a late join may spawn it anew. This is then added last, so attach meshes in an observer of
/// `On<Add, Simulated>`.
#[derive(Component, Debug, Clone, Copy, Default, PartialEq)]
#[require(SimulationId)]
pub struct Simulated;

/// The place of a [`Simulated`] entity in the order of spawning, which is the same on every machine.
///
/// The order of a query is not. Where it matters, write `query.iter().sort::<&SimulationId>()`.
#[derive(Component, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[component(on_add = number, clone_behavior = Ignore)]
pub struct SimulationId(pub(super) u32);

impl SimulationId {
    /// The number, from 1.
    pub fn get(&self) -> u32 {
        self.0
    }
}

/// How many have been numbered.
#[derive(Resource, Default)]
pub(super) struct NextId(pub u32);

fn number(mut world: DeferredWorld<'_>, HookContext { entity, .. }: HookContext) {
    if world.get::<SimulationId>(entity).is_some_and(|id| id.0 == 0)
        && let Some(mut count) = world.get_resource_mut::<NextId>()
    {
        count.0 = count.0.wrapping_add(1);
        let number = count.0;
        if let Some(mut id) = world.get_mut::<SimulationId>(entity) {
            id.0 = number;
        }
    }
}

/// The simulated entities, by number.
pub(super) type Entities = BTreeMap<u32, Entity>;

pub(super) fn all(world: &World) -> Entities {
    let numbered = |entity| Some((world.get::<SimulationId>(entity)?.0, entity));
    unfiltered::with::<Simulated>(world).filter_map(numbered).collect()
}

/// A copy that names entities by their numbers.
pub(super) fn outward<C: Component + Clone>(world: &World, value: &C) -> C {
    let mut value = value.clone();
    map_component(&mut value, |entity| {
        world.get::<SimulationId>(entity).map_or(Id::NONE, |id| Id::from_id(id.0)).into()
    });
    value
}

/// Undoes [`outward`]. A field that no form holds has kept its entity.
pub(super) fn inward<C: Component>(entities: &Entities, value: &mut C) {
    map_component(value, |stand_in| {
        let Ok(id) = Id::try_from(stand_in) else { return stand_in };
        id.id().and_then(|id| entities.get(&id)).copied().unwrap_or(Entity::PLACEHOLDER)
    });
}
