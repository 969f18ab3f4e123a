//! Finding entities whether or not they are disabled.
//!
//! A query leaves out `Disabled` entities, and those with any disabling component of the game's own. They are still
//! replicated, so the plugin looks for entities only through this module.

use bevy_ecs::entity_disabling::DefaultQueryFilters;
use bevy_ecs::prelude::*;
use bevy_ecs::query::QueryFilter;

/// The entities that have a component.
pub(crate) fn with<C: Component>(world: &World) -> impl Iterator<Item = Entity> {
    let id = world.component_id::<C>();
    let archetypes =
        world.archetypes().iter().filter(move |it| id.is_some_and(|id| it.contains(id)));
    archetypes.flat_map(|archetype| archetype.entities().iter().map(|it| it.id()))
}

/// The entities that pass a filter of `Changed`, since the last call with that filter.
pub(crate) fn changed<F: QueryFilter + 'static>(world: &mut World) -> Vec<Entity> {
    let find =
        |world: &mut World, mut query: Local<Unfiltered<F>>| Vec::from_iter(query.0.iter(world));
    world.run_system_cached(find).unwrap_or_default()
}

struct Unfiltered<F: QueryFilter>(QueryState<Entity, F>);

impl<F: QueryFilter> FromWorld for Unfiltered<F> {
    fn from_world(world: &mut World) -> Self {
        // A query takes in the default filters when it is built.
        let query =
            world.try_resource_scope(|world, _: Mut<DefaultQueryFilters>| QueryState::new(world));
        Self(query.unwrap_or_else(|| QueryState::new(world)))
    }
}

pub(crate) fn is_disabled(world: &World, entity: Entity) -> bool {
    let filters = world.get_resource::<DefaultQueryFilters>().zip(world.get_entity(entity).ok());
    filters
        .is_some_and(|(filters, entity)| filters.disabling_ids().any(|id| entity.contains_id(id)))
}

/// The entities that have a component and are disabled.
pub(crate) fn disabled<C: Component>(world: &World) -> impl Iterator<Item = Entity> {
    let id = world.component_id::<C>();
    let filters = world.get_resource::<DefaultQueryFilters>();
    let archetypes = world.archetypes().iter().filter(move |it| {
        id.is_some_and(|id| it.contains(id))
            && filters.is_some_and(|filters| filters.disabling_ids().any(|id| it.contains(id)))
    });
    archetypes.flat_map(|archetype| archetype.entities().iter().map(|it| it.id()))
}
