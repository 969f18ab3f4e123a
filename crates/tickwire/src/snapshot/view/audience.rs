//! Who could see an entity at one moment. It still tells after the entity has gone.

use super::Sight;
use super::grid::distance_squared;
use crate::schema::Entity;
use crate::schema::reader::Reader;
use crate::transport::ClientId;
use crate::world::sharing::Sharing;
use crate::world::{Visibility, World};

#[derive(Debug)]
pub(crate) struct Audience {
    entity: Entity,
    sharing: Sharing,
    /// If it is seen by distance.
    position: Option<[f32; 3]>,
}

impl Audience {
    pub fn of(world: &World, row: u32) -> Self {
        let (schema, sharing) = (world.schema(), world.sharing_at(row).clone());
        let by_distance =
            world.view_distance().is_some() && sharing.visibility == Visibility::Normal;
        let mut placed = world
            .replicated_at(row)
            .iter()
            .filter(|&&id| by_distance && schema.layout(id).has_position());
        let position = placed
            .next()
            .and_then(|&id| Reader::position(schema.layout(id), world.record(row, id).all()));
        Self { entity: world.entity_at(row), sharing, position }
    }

    pub fn owner(&self) -> Option<ClientId> {
        self.sharing.owner
    }

    /// Whether a client who is not the owner gets the owner-only data of a component.
    pub fn allows(&self, client: ClientId, component: u16) -> bool {
        self.sharing.exceptions.get(&client).is_some_and(|it| it.allowed.contains(&component))
    }
}

impl Sight {
    /// For a client who is not the owner.
    pub fn is_among(
        &self,
        Audience { entity, sharing, position }: &Audience,
        world: &World,
    ) -> bool {
        let Some(viewer) = world.viewer(self.client) else { return false };
        let distance = viewer.distance.or(world.view_distance()).unwrap_or(f32::INFINITY);
        let is_near = |position| {
            let is_within = |reach: f32| {
                self.centre.is_some_and(|it| distance_squared(position, it) <= reach * reach)
            };
            // In the margin, only a client that had the entity already still has it.
            is_within(distance)
                || is_within(super::nearby::FARTHEST * distance)
                    && self.nearby.has(*entity, !world.contains(*entity))
        };
        let rule = sharing.exceptions.get(&self.client).and_then(|exception| exception.visible);
        rule.unwrap_or_else(|| {
            sharing.visibility != Visibility::Hidden
                && sharing.room.is_none_or(|room| viewer.rooms.contains(&room))
                && position.is_none_or(is_near)
        })
    }
}
