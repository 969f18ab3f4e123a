//! Which of Bevy's entities is which of tickwire's.
//!
//! Inside a value that travels, an entity is a stand-in: a Bevy `Entity` that holds tickwire's id.

use std::any::TypeId;
use std::collections::HashMap;

use bevy_ecs::entity::{EntityHashMap, EntityHashSet, EntityMapper};
use bevy_ecs::prelude::*;

use crate::connection::Connection;
use crate::{NetClient, NetServer};

pub(crate) type Id = tickwire::Entity;

#[derive(Debug, Default)]
pub(crate) struct Links {
    pub connection: Connection,
    ids: EntityHashMap<Id>,
    entities: HashMap<Id, Entity>,
    /// The entities that each entity's components name, as they were before mapping.
    named: EntityHashMap<Vec<(TypeId, Entity)>>,
    /// Those linked or unlinked since `forget_relinked`, by both of their names.
    relinked: EntityHashSet,
}

pub(crate) struct Mapper<F>(pub F);

impl<F: FnMut(Entity) -> Entity> EntityMapper for Mapper<F> {
    fn get_mapped(&mut self, source: Entity) -> Entity {
        self.0(source)
    }

    fn set_mapped(&mut self, _: Entity, _: Entity) {}
}

impl Links {
    pub fn of(world: &World) -> Option<&Self> {
        Self::of_ref(world).map(|(links, _)| links)
    }

    /// With tickwire's world.
    pub fn of_ref(world: &World) -> Option<(&Self, &tickwire::World)> {
        let server = world.get_resource::<NetServer>().map(|it| (&it.links, it.world()));
        server.or_else(|| world.get_resource::<NetClient>().map(|it| (&it.links, it.world())))
    }

    pub fn of_mut(world: &mut World) -> Option<(&mut Self, &mut tickwire::World)> {
        if world.contains_resource::<NetServer>() {
            let NetServer { links, server, .. } = world.resource_mut::<NetServer>().into_inner();
            return Some((links, server.world_mut()));
        }
        let NetClient { links, client, .. } = world.get_resource_mut::<NetClient>()?.into_inner();
        Some((links, client.world_mut()))
    }

    pub fn id(&self, entity: Entity) -> Option<Id> {
        self.ids.get(&entity).copied()
    }

    pub fn entity(&self, id: Id) -> Option<Entity> {
        self.entities.get(&id).copied()
    }

    pub fn link(&mut self, id: Id, entity: Entity) {
        self.ids.insert(entity, id);
        self.entities.insert(id, entity);
        self.relinked.extend([entity, id.into()]);
    }

    pub fn unlink(&mut self, entity: Entity) -> Option<Id> {
        self.named.remove(&entity);
        let id = self.ids.remove(&entity)?;
        self.entities.remove(&id);
        self.relinked.extend([entity, id.into()]);
        Some(id)
    }

    /// The stand-in for an entity.
    pub fn outward(&self, entity: Entity) -> Entity {
        self.id(entity).unwrap_or(Id::NONE).into()
    }

    /// The entity for a stand-in. One that is no stand-in never travelled, and stays as it is.
    pub fn inward(&self, stand_in: Entity) -> Entity {
        Id::try_from(stand_in).map_or(stand_in, |id| self.entity(id).unwrap_or(Entity::PLACEHOLDER))
    }

    pub fn note_named<C: 'static>(&mut self, holder: Entity, targets: Vec<Entity>) {
        if !targets.is_empty() {
            let named = self.named.entry(holder).or_default();
            named.retain(|(component, _)| *component != TypeId::of::<C>());
            named.extend(targets.into_iter().map(|target| (TypeId::of::<C>(), target)));
        }
    }

    pub fn has_relinked(&self) -> bool {
        !self.relinked.is_empty()
    }

    /// The entities that name one which has just been linked or unlinked, and so need mapping again.
    pub fn referrers(&self) -> Vec<Entity> {
        let named = self.has_relinked().then_some(&self.named).into_iter().flatten();
        let referrers =
            named.filter(|(_, named)| named.iter().any(|it| self.relinked.contains(&it.1)));
        referrers.map(|(&holder, _)| holder).collect()
    }

    pub fn forget_relinked(&mut self) {
        self.relinked.clear();
    }
}

/// Maps the entities in a component, and returns those that it had.
pub(crate) fn map_component<C: Component>(
    component: &mut C,
    mut map: impl FnMut(Entity) -> Entity,
) -> Vec<Entity> {
    let mut named = Vec::new();
    let mut mapper = Mapper(|entity| {
        named.push(entity);
        map(entity)
    });
    C::map_entities(component, &mut mapper);
    named
}
