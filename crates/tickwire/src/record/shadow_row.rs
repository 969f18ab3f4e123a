//! What a recording holds of one entity, read from a world.

use smallvec::SmallVec;

use crate::schema::flat::{Flat, Record};
use crate::schema::{BuiltIn, Entity, Schema};
use crate::world::{Role, World};

/// Nobody predicts a recording, so of the built-in components it has only the parent.
pub(super) fn is_recorded(schema: &Schema, component: u16) -> bool {
    schema.is_described(component) || schema.built_in(BuiltIn::Parent) == Some(component)
}

/// A resource is recorded only on its own holder, which has nothing else.
pub(super) fn is_recordable(schema: &Schema, entity: Entity, component: u16) -> bool {
    is_recorded(schema, component)
        && entity.resource() == schema.at(component).is_resource().then_some(component.into())
}

/// An entity's quantised state. The default stands for no entity, and for one that is not recorded.
#[derive(Default, PartialEq)]
pub(super) struct ShadowRow {
    pub entity: Entity,
    pub is_mine: bool,
    pub teleports: u8,
    /// Ascending.
    pub components: SmallVec<[u16; 8]>,
    /// A record for each component.
    flat: Flat,
}

/// The world, and whether an entity of it is the server's.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub world: &'a World,
    pub has: &'a dyn Fn(Entity) -> bool,
}

impl ShadowRow {
    /// `unchanged` gives the records that need no quantising.
    pub fn read<'a>(
        Source { world, has }: Source<'_>,
        row: usize,
        mut unchanged: impl FnMut(Entity, u16) -> Option<Record<'a>>,
    ) -> Self {
        let (storage, mut new) = (world.storage(), Self::default());
        if row >= storage.row_count() {
            return new;
        }
        let row = row as u32;
        let entity = storage.entity_at(row);
        if entity.id().is_some() && !has(entity) {
            return new;
        }
        for &component in storage.replicated_at(row) {
            if is_recordable(world.schema(), entity, component) {
                new.components.push(component);
                match unchanged(entity, component) {
                    Some(record) => new.flat.push(record),
                    None => new.flat.push(storage.record(row, component).all()),
                }
            }
        }
        if !new.is_empty() {
            let control = world.control_at(row);
            new.entity = entity;
            new.is_mine = control.role.has(Role::OWNER);
            new.teleports = control.teleports;
        }
        new
    }

    pub fn is_empty(&self) -> bool {
        self.components.is_empty()
    }

    /// Finds the records of components that are asked for in ascending order.
    pub fn finder<'a>(&'a self, schema: &'a Schema) -> impl FnMut(u16) -> Option<Record<'a>> {
        let mut records = self.records(schema).peekable();
        move |wanted| {
            while records.next_if(|it| it.0 < wanted).is_some() {}
            records.next_if(|it| it.0 == wanted).map(|it| it.1)
        }
    }

    pub fn records<'a>(&'a self, schema: &'a Schema) -> impl Iterator<Item = (u16, Record<'a>)> {
        let mut rest = self.flat.all();
        self.components.iter().map(move |&it| (it, rest.split_off(schema.layout(it))))
    }
}
