//! Who could see an entity at one moment. It still tells after the entity has gone.

use super::interest::Rules;
use super::{Visibility, World};
use crate::schema::Entity;
use crate::transport::ClientId;

#[derive(Debug)]
pub(crate) struct Audience {
    pub entity: Entity,
    owner: Option<ClientId>,
    pub rules: Rules,
    /// If it is seen by distance.
    pub position: Option<[f32; 3]>,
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
