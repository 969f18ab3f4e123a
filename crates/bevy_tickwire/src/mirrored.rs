//! A client's copy of a server's entity, and which of its components are the server's and which the client's own.

use std::any::TypeId;
use std::collections::HashMap;

use bevy_ecs::component::ComponentInfo;
use bevy_ecs::prelude::*;

/// The entity came from a server, or is predicted to.
#[derive(Component, Debug, Default)]
pub(crate) struct Mirrored {
    /// The components that the server sent or a step predicted.
    shared: Vec<TypeId>,
}

pub(crate) fn is_shared<C: 'static>(world: &World, entity: Entity) -> bool {
    world.get::<Mirrored>(entity).is_some_and(|it| it.shared.contains(&TypeId::of::<C>()))
}

/// Returns whether it was.
pub(crate) fn set_shared<C: 'static>(world: &mut World, entity: Entity, is_shared: bool) -> bool {
    let Some(mut mirrored) = world.get_mut::<Mirrored>(entity) else { return false };
    let place = mirrored.shared.iter().position(|&it| it == TypeId::of::<C>());
    match place {
        Some(place) if !is_shared => _ = mirrored.shared.swap_remove(place),
        None if is_shared => mirrored.shared.push(TypeId::of::<C>()),
        _ => {}
    }
    place.is_some()
}

/// For each component, the replicated ones that have it in their `#[require]`.
///
/// That holds on the server too. A requirement that an app registers may not, as with a sprite for each player.
#[derive(Resource, Default)]
pub(crate) struct Requirements(HashMap<TypeId, Vec<TypeId>>);

impl Requirements {
    pub fn add<C: Component>(&mut self) {
        let mut empty = World::new();
        let id = empty.register_component::<C>();
        let info = |id| empty.components().get_info(id);
        let required = info(id).into_iter().flat_map(|it| it.required_components().iter_ids());
        for required in required.filter_map(|id| info(id)?.type_id()) {
            self.0.entry(required).or_default().push(TypeId::of::<C>());
        }
    }

    fn imply(&self, mirrored: &Mirrored, component: TypeId) -> bool {
        self.0.get(&component).is_some_and(|all| all.iter().any(|it| mirrored.shared.contains(it)))
    }
}

/// Whether a shared component brings `C` along on the server too. If the server's entity lacks it, it was removed.
pub(crate) fn is_implied<C: 'static>(world: &World, entity: Entity) -> bool {
    let requirements = world.resource::<Requirements>();
    world.get(entity).is_some_and(|mirrored| requirements.imply(mirrored, TypeId::of::<C>()))
}

#[derive(PartialEq)]
pub(crate) enum Requirer {
    Server,
    Client,
}

/// Whether a component that this side put on the entity requires `C`.
pub(crate) fn is_required<C: Component>(world: &World, entity: Entity, by: Requirer) -> bool {
    let (Some(id), Some(mirrored), Ok(mut components)) =
        (world.component_id::<C>(), world.get::<Mirrored>(entity), world.inspect_entity(entity))
    else {
        return false;
    };
    let requirements = world.resource::<Requirements>();
    let side = |component: &ComponentInfo| match component.type_id() {
        Some(it) if mirrored.shared.contains(&it) || requirements.imply(mirrored, it) => {
            Requirer::Server
        }
        _ => Requirer::Client,
    };
    components.any(|it| it.required_components().iter_ids().any(|it| it == id) && side(it) == by)
}
