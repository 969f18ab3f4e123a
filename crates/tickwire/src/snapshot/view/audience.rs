//! Who could see an entity at one moment. It still tells after the entity has gone.

use super::Sight;
use super::grid::distance_squared;
use crate::schema::reader::Reader;
use crate::transport::ClientId;
use crate::world::sharing::Sharing;
use crate::world::{Visibility, World};

#[derive(Debug)]
pub(crate) struct Audience {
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
        Self { sharing, position }
    }

    pub fn owner(&self) -> Option<ClientId> {
        self.sharing.owner
    }
}

impl Sight {
    /// For a client who is not the owner.
    pub fn is_among(&self, Audience { sharing, position }: &Audience, world: &World) -> bool {
        let is_near = |position| {
            let distance = world
                .viewer(self.client)
                .and_then(|viewer| viewer.distance)
                .or(world.view_distance());
            let reach = super::nearby::FARTHEST * distance.unwrap_or(f32::INFINITY);
            self.centre.is_some_and(|centre| distance_squared(position, centre) <= reach * reach)
        };
        let rule = sharing.exceptions.get(&self.client).and_then(|exception| exception.visible);
        rule.unwrap_or_else(|| {
            sharing.visibility != Visibility::Hidden
                && self.is_in(sharing.room)
                && position.is_none_or(is_near)
        })
    }
}
