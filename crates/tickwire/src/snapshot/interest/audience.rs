//! Who could see an entity at one moment. It still tells after the entity has gone.

use super::ClientInterest;
use super::grid::distance_squared;
use crate::schema::Entity;
use crate::transport::ClientId;
use crate::world::interest::Rules;
use crate::world::{Visibility, World};

#[derive(Debug)]
pub(crate) struct Audience {
    entity: Entity,
    owner: Option<ClientId>,
    rules: Rules,
    /// If it is seen by distance.
    position: Option<[f32; 3]>,
}

impl Audience {
    pub fn of(world: &World, row: u32) -> Self {
        let rules = world.interest().rules(row).clone();
        let by_distance =
            world.interest().view_distance().is_some() && rules.visibility == Visibility::Normal;
        let position = by_distance.then(|| world.storage().position(row)).flatten();
        Self {
            entity: world.storage().entity_at(row),
            owner: world.control_at(row).owner,
            rules,
            position,
        }
    }

    pub fn owner(&self) -> Option<ClientId> {
        self.owner
    }

    /// Whether a client who is not the owner gets the owner-only data of a component.
    pub fn allows(&self, client: ClientId, component: u16) -> bool {
        self.rules.exceptions.get(&client).is_some_and(|it| it.allowed.contains(&component))
    }
}

impl ClientInterest {
    /// For a client who is not the owner.
    pub fn is_among(
        &self,
        Audience { entity, rules, position, .. }: &Audience,
        world: &World,
    ) -> bool {
        let Some(viewer) = world.interest().viewer(self.client) else { return false };
        let distance =
            viewer.distance.or(world.interest().view_distance()).unwrap_or(f32::INFINITY);
        let is_near = |position| {
            let is_within = |reach: f32| {
                self.centre.is_some_and(|it| distance_squared(position, it) <= reach * reach)
            };
            // In the margin, only a client that had the entity already still has it.
            is_within(distance)
                || is_within(super::nearby::FARTHEST * distance)
                    && self.nearby.has(*entity, !world.contains(*entity))
        };
        let rule = rules.exceptions.get(&self.client).and_then(|exception| exception.visible);
        rule.unwrap_or_else(|| {
            rules.visibility != Visibility::Hidden
                && rules.room.is_none_or(|room| viewer.rooms.contains(&room))
                && position.is_none_or(is_near)
        })
    }
}
