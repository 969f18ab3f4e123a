//! Who gets an entity, which parts of it, and how urgently.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::{Component, Warning, World};
use crate::schema::{ComponentId, Entity};
use crate::transport::ClientId;

/// A part of the world that only the clients in it see: an instance, a floor or a team's secrets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Room(pub u32);

/// Entities that reach a client together, so that it never sees them at different ticks.
///
/// The highest number is the group of what a client predicts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group(pub u32);

/// Which clients see an entity. Its owner always does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Visibility {
    /// Those in its room, if it has one, and within the view distance, if the world has one and
    /// the entity has a position.
    #[default]
    Normal,
    /// Those in its room, if it has one, however far away.
    AtAnyDistance,
    /// Only those that it is [shown to](World::show_to).
    Hidden,
}

const PRIORITY_RANGE: (f32, f32) = (1.0 / 64.0, 64.0);

#[derive(Debug, Clone)]
pub(crate) struct Sharing {
    pub owner: Option<ClientId>,
    /// On a client: the server says that this client is the owner.
    pub mine: bool,
    /// It has its owner's input, and its owner runs it ahead.
    pub controlled: bool,
    pub predicted: bool,
    /// Counts its teleports.
    pub jumps: u8,
    pub visibility: Visibility,
    pub room: Option<Room>,
    pub group: Option<Group>,
    pub priority: f32,
    pub exceptions: BTreeMap<ClientId, Exception>,
}

/// How one client is treated differently.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Exception {
    pub visible: Option<bool>,
    /// The components whose owner-only data it gets.
    pub allowed: BTreeSet<u16>,
}

impl Default for Sharing {
    fn default() -> Self {
        Self {
            owner: None,
            mine: false,
            controlled: false,
            predicted: false,
            jumps: 0,
            visibility: Visibility::Normal,
            room: None,
            group: None,
            priority: 1.0,
            exceptions: BTreeMap::new(),
        }
    }
}

impl Sharing {
    pub(super) fn standard() -> &'static Self {
        static STANDARD: LazyLock<Sharing> = LazyLock::new(Sharing::default);
        &STANDARD
    }
}

/// Each of these is cheap to call again with the same value, so a rule can run every tick. Given
/// an entity that is not in the world, they do nothing and raise a [`Warning`]. On a client they do
/// nothing.
impl World {
    /// Gives an entity to a client, or to nobody. The owner sees it and its owner-only data.
    pub fn set_owner(&mut self, entity: Entity, owner: impl Into<Option<ClientId>>) {
        let owner = owner.into();
        self.share(entity, "set_owner", |old| old.owner != owner, |new| new.owner = owner);
    }

    /// On the server: the entity's owner. It stays after that client has left.
    pub fn owner(&self, entity: Entity) -> Option<ClientId> {
        self.sharing_at(self.row(entity)?).owner
    }

    /// On the server: the entities that a client owns.
    pub fn owned_by(&self, client: ClientId) -> Vec<Entity> {
        self.entities().filter(|&entity| self.owner(entity) == Some(client)).collect()
    }

    /// Gives all that one client owns to another, with the control and the prediction of it, as when a
    /// player [comes back](crate::ClientInfo::previous_client).
    pub fn transfer(&mut self, from: ClientId, to: ClientId) {
        for entity in self.owned_by(from) {
            self.set_owner(entity, to);
            if self.row(entity).is_some_and(|row| self.sharing_at(row).controlled) {
                self.follow(to, entity);
            }
        }
    }

    /// On a client: whether it owns the entity. Clients are not told who owns the others.
    pub fn is_mine(&self, entity: Entity) -> bool {
        self.row(entity).is_some_and(|row| self.sharing_at(row).mine)
    }

    /// Sets which clients see an entity.
    pub fn set_visibility(&mut self, entity: Entity, visibility: Visibility) {
        self.share(
            entity,
            "set_visibility",
            |old| old.visibility != visibility,
            |new| new.visibility = visibility,
        );
    }

    /// Puts an entity in a room, or in none. See [`World::enter_room`].
    pub fn set_room(&mut self, entity: Entity, room: impl Into<Option<Room>>) {
        let room = room.into();
        self.share(entity, "set_room", |old| old.room != room, |new| new.room = room);
    }

    /// Puts an entity in a group, or in none.
    pub fn set_group(&mut self, entity: Entity, group: impl Into<Option<Group>>) {
        let group = group.into();
        self.share(entity, "set_group", |old| old.group != group, |new| new.group = group);
    }

    /// Sets how often an entity is sent, relative to others, when a link can't carry them all.
    ///
    /// The default is 1. It is kept between 1/64 and 64, so that nothing starves.
    pub fn set_priority(&mut self, entity: Entity, priority: f32) {
        let priority = if priority.is_nan() {
            1.0
        } else {
            priority.clamp(PRIORITY_RANGE.0, PRIORITY_RANGE.1)
        };
        self.share(
            entity,
            "set_priority",
            |old| old.priority != priority,
            |new| new.priority = priority,
        );
    }

    /// Lets a client see an entity, whatever its visibility, room and distance.
    pub fn show_to(&mut self, entity: Entity, client: ClientId) {
        self.except(entity, client, "show_to", |exception| exception.visible = Some(true));
    }

    /// Keeps an entity from a client, unless that client owns it.
    pub fn hide_from(&mut self, entity: Entity, client: ClientId) {
        self.except(entity, client, "hide_from", |exception| exception.visible = Some(false));
    }

    /// Undoes [`World::show_to`] and [`World::hide_from`].
    pub fn reset_visibility_for(&mut self, entity: Entity, client: ClientId) {
        self.except(entity, client, "reset_visibility_for", |exception| exception.visible = None);
    }

    /// Sets whether a client gets the owner-only data of one component, as the owner does.
    pub fn allow<T: Component>(&mut self, entity: Entity, client: ClientId, allowed: bool) {
        match self.schema.id_of::<T>() {
            Some(component) => self.allow_by_id(entity, component, client, allowed),
            None => self.warn(Warning::NotInProtocol { component: std::any::type_name::<T>() }),
        }
    }

    /// [`World::allow`] without a Rust type.
    pub fn allow_by_id(
        &mut self,
        entity: Entity,
        component: ComponentId,
        client: ClientId,
        allowed: bool,
    ) {
        self.except(entity, client, "allow", |exception| {
            if allowed {
                exception.allowed.insert(component.0);
            } else {
                exception.allowed.remove(&component.0);
            }
        });
    }

    pub(super) fn share(
        &mut self,
        entity: Entity,
        method: &'static str,
        differs: impl FnOnce(&Sharing) -> bool,
        change: impl FnOnce(&mut Sharing),
    ) {
        match self.row(entity) {
            _ if self.is_client => {}
            Some(row) if differs(self.sharing_at(row)) => change(self.sharing_mut(row)),
            Some(_) => {}
            None => self.warn(Warning::NoSuchEntity { entity, method }),
        }
    }

    fn except(
        &mut self,
        entity: Entity,
        client: ClientId,
        method: &'static str,
        change: impl FnOnce(&mut Exception),
    ) {
        let old = self.row(entity).and_then(|row| self.sharing_at(row).exceptions.get(&client));
        let old = old.cloned().unwrap_or_default();
        let mut new = old.clone();
        change(&mut new);
        let differs = new != old;
        if differs {
            self.change_viewer(client, |viewer| viewer.has_exceptions = true);
        }
        self.share(
            entity,
            method,
            |_| differs,
            |sharing| {
                if new == Exception::default() {
                    sharing.exceptions.remove(&client);
                } else {
                    sharing.exceptions.insert(client, new);
                }
            },
        );
    }
}
