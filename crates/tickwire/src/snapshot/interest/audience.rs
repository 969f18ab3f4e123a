//! Whether a client is among those who could see an entity.

use super::{ClientInterest, nearest};
use crate::world::{Audience, Visibility, World};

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
            let is_within =
                |reach: f32| nearest(&self.centres, position).is_some_and(|it| it <= reach * reach);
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
