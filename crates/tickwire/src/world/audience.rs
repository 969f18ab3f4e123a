//! Who can see an entity, by its own rules and by those of what it is attached to.

use foldhash::HashMap;

use super::attachment::{ancestry, root, subtree};
use super::interest::Rules;
use super::{Visibility, World};
use crate::schema::Entity;
use crate::transport::ClientId;

/// The rules that hold for rows, as far as they have been asked for. It lasts until the world changes.
#[derive(Debug, Default)]
pub(crate) struct EffectiveRules(HashMap<u32, Rules>);

impl EffectiveRules {
    #[inline]
    pub fn of<'a>(&'a mut self, world: &'a World, row: u32) -> &'a Rules {
        let (storage, control) = (world.storage(), world.control_at(row));
        let is_in_tree = storage.has_attachments()
            && (storage.parent_at(row).is_some() || storage.child_rows(row).next().is_some());
        if !is_in_tree && control.movers().all(|client| Some(client) == control.owner) {
            return world.interest().rules(row);
        }
        let mut above = None;
        for row in Vec::from_iter(ancestry(storage, row)).into_iter().rev() {
            if !self.0.contains_key(&row) {
                let rules = self.work_out(world, row, above);
                self.0.insert(row, rules);
            }
            above = Some(row);
        }
        &self.0[&row]
    }

    fn work_out(&self, world: &World, row: u32, parent: Option<u32>) -> Rules {
        let mut rules = world.interest().rules(row).clone();
        if let Some(parent) = parent {
            inherit(&mut rules, &self.0[&parent], world.control_at(parent).owner);
        }
        // A rider can't be placed without what it rides.
        let riders = subtree(world.storage(), row).into_iter();
        for client in riders.flat_map(|(row, _)| world.control_at(row).movers()) {
            rules.exceptions.entry(client).or_default().visible = Some(true);
        }
        rules
    }
}

/// A child is seen when its parent is, unless its own rules hide it.
fn inherit(rules: &mut Rules, parent: &Rules, parents_owner: Option<ClientId>) {
    let is_secret = rules.visibility == Visibility::Hidden || rules.room.is_some();
    if rules.visibility != Visibility::Hidden {
        rules.visibility = parent.visibility;
    }
    rules.room = rules.room.or(parent.room);
    let named = parent.exceptions.iter().filter_map(|(&client, it)| Some((client, it.visible?)));
    for (client, visible) in parents_owner.map(|owner| (owner, true)).into_iter().chain(named) {
        if !(visible && is_secret) {
            rules.exceptions.entry(client).or_default().visible.get_or_insert(visible);
        }
    }
}

/// Who could see an entity at one moment. It still tells after the entity has gone.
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
        let (rules, storage) = (EffectiveRules::default().of(world, row).clone(), world.storage());
        let by_distance =
            world.interest().view_distance().is_some() && rules.visibility == Visibility::Normal;
        let position = by_distance.then(|| storage.position(root(storage, row))).flatten();
        Self { entity: storage.entity_at(row), owner: world.control_at(row).owner, rules, position }
    }

    pub fn owner(&self) -> Option<ClientId> {
        self.owner
    }

    /// Whether a client who is not the owner gets the owner-only data of a component.
    pub fn allows(&self, client: ClientId, component: u16) -> bool {
        self.rules.exceptions.get(&client).is_some_and(|it| it.allowed.contains(&component))
    }
}
