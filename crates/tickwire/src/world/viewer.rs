//! Where each client looks from, and which rooms it is in.

use std::collections::BTreeSet;

use super::{Room, World};
use crate::schema::Entity;
use crate::schema::reader::Reader;
use crate::transport::ClientId;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Focus {
    #[default]
    None,
    Entity(Entity),
    Point([f32; 3]),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Viewer {
    pub focus: Focus,
    pub distance: Option<f32>,
    pub rooms: BTreeSet<Room>,
    /// Some entity has had a rule for this client.
    pub has_exceptions: bool,
}

/// Those that take a client hold from its request to join, and do nothing once it has left.
impl World {
    /// Shows each client only the entities within `distance` of where it [looks from](World::follow).
    ///
    /// This applies to entities with a field marked `#[wire(position)]`. None is seen beyond 1.1
    /// times the distance, and the margin keeps them from flickering. `None`, the default, and
    /// infinity show all. A negative distance or NaN counts as zero.
    pub fn set_view_distance(&mut self, distance: impl Into<Option<f32>>) {
        // The grid divides by it.
        let distance =
            distance.into().map(|it| it.max(f32::MIN_POSITIVE)).filter(|it| it.is_finite());
        if std::mem::replace(&mut self.view_distance, distance) != distance {
            self.note_all_reshaped();
        }
    }

    /// Gives one client its own view distance, in a world that has one. `None` undoes that.
    pub fn set_view_distance_for(&mut self, client: ClientId, distance: impl Into<Option<f32>>) {
        let distance = distance.into().map(|distance| distance.max(0.0));
        self.change_viewer(client, |viewer| viewer.distance = distance);
    }

    /// Makes a client look from wherever an entity is, or last was.
    ///
    /// View distances count from there, and what is near is sent first.
    pub fn follow(&mut self, client: ClientId, entity: Entity) {
        self.change_viewer(client, |viewer| viewer.focus = Focus::Entity(entity));
    }

    /// Makes a client look from a point. In a flat world the third coordinate is zero.
    pub fn look_from(&mut self, client: ClientId, point: [f32; 3]) {
        self.change_viewer(client, |viewer| viewer.focus = Focus::Point(point));
    }

    /// Lets a client see the entities in a room. It can be in any number of rooms.
    pub fn enter_room(&mut self, client: ClientId, room: Room) {
        self.change_viewer(client, |viewer| _ = viewer.rooms.insert(room));
    }

    /// Undoes [`World::enter_room`].
    pub fn leave_room(&mut self, client: ClientId, room: Room) {
        self.change_viewer(client, |viewer| _ = viewer.rooms.remove(&room));
    }

    /// Where view distances take an entity to be: at its field marked `#[wire(position)]`.
    pub fn position(&self, entity: Entity) -> Option<[f32; 3]> {
        let (row, schema) = (self.row(entity)?, self.schema());
        let &id = self.replicated_at(row).iter().find(|&&id| schema.layout(id).has_position())?;
        Reader::position(schema.layout(id), self.record(row, id).all())
    }

    pub(super) fn change_viewer(&mut self, client: ClientId, change: impl FnOnce(&mut Viewer)) {
        change(self.viewers.entry(client).or_default());
    }

    pub(crate) fn view_distance(&self) -> Option<f32> {
        self.view_distance
    }

    pub(crate) fn viewer(&self, client: ClientId) -> Option<&Viewer> {
        self.viewers.get(&client)
    }

    pub(crate) fn add_viewer(&mut self, client: ClientId) {
        self.viewers.entry(client).or_default();
    }

    /// Drops the rules for clients that are not there.
    ///
    /// A world can't tell one that has left from one that it has not met, such as one that is still
    /// joining. So it takes rules for any, lest something be shown that was meant to be hidden.
    pub(crate) fn retain_viewers(&mut self, mut is_there: impl FnMut(ClientId) -> bool) {
        let gone = Vec::from_iter(self.viewers.keys().copied().filter(|&client| !is_there(client)));
        gone.into_iter().for_each(|client| self.remove_viewer(client));
    }

    pub(crate) fn remove_viewer(&mut self, client: ClientId) {
        if !self.viewers.remove(&client).is_some_and(|viewer| viewer.has_exceptions) {
            return;
        }
        for row in 0..self.entities.len() as u32 {
            if self.sharing_at(row).exceptions.contains_key(&client) {
                self.sharing_mut(row).exceptions.remove(&client);
            }
        }
    }
}
