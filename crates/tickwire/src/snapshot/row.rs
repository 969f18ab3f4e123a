//! One entity's quantised state, as one audience sees it.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::schema::flat::{Flat, Part, Record, same};
use crate::schema::reader::Reader;
use crate::schema::writer::Writer;
use crate::schema::{BuiltIn, Entity, Schema, Value};
use crate::world::Role;

/// A row never changes once it is shared, so frames and baselines hold it by reference.
#[derive(Debug, Clone, Default)]
#[repr(C)]
pub(crate) struct Row {
    pub entity: Entity,
    /// What the entity is to the client that gets this row.
    pub role: Role,
    /// Counts the entity's teleports.
    pub teleports: u8,
    /// For a client that may write the entity: it changes when the server overrules that.
    pub epoch: u8,
    /// On the server, the entity's row in the world. It does not travel.
    pub source: u32,
    /// Ascending. In a row that is its client's own to predict, they are the exact twins.
    pub components: SmallVec<[u16; 8]>,
    /// A record for each component.
    pub flat: Flat,
}

impl Row {
    /// Reads a little of each cache line of some rows, in a loop so tight that the processor fetches
    /// many at once. In a large world, waiting for one row after another is most of a tick.
    #[inline]
    pub fn warm<'a>(rows: impl Iterator<Item = &'a Arc<Self>>) {
        let touch = |row: &Arc<Self>| {
            Arc::strong_count(row)
                ^ row.components.len()
                ^ row.flat.scalars.len()
                ^ row.flat.parts.len()
        };
        std::hint::black_box(rows.fold(0, |sum, row| sum ^ touch(row)));
    }

    #[inline]
    pub fn same_shape(&self, other: &Self) -> bool {
        (self.role, self.teleports, self.epoch) == (other.role, other.teleports, other.epoch)
            && same(&self.components, &other.components)
    }

    #[inline]
    pub fn is_exact(&self, schema: &Schema) -> bool {
        self.components.first().is_some_and(|&first| usize::from(first) >= schema.len())
    }

    /// A built-in component or its twin, with which of the two it is.
    #[inline]
    pub fn built_in<'a>(&'a self, kind: BuiltIn, schema: &'a Schema) -> Option<(u16, Record<'a>)> {
        self.components.last().filter(|&&last| !schema.is_described(last))?;
        let plain = schema.built_in(kind)?;
        let component = if self.is_exact(schema) { schema.exact(plain) } else { plain };
        Some((component, self.records(schema).seek(component)?))
    }

    #[inline]
    pub fn parent(&self, schema: &Schema) -> Option<Entity> {
        let (component, record) = self.built_in(BuiltIn::Parent, schema)?;
        Some(Reader::new(schema.layout(component), record).entity())
    }

    /// An exact row as other clients get it.
    pub fn rounded(&self, schema: &Schema) -> Self {
        let mut row = Self { components: SmallVec::new(), flat: Flat::default(), ..*self };
        for (exact, record) in self.records(schema) {
            let (plain, mut input) =
                (schema.plain(exact), Reader::new(schema.layout(exact), record));
            let value = Value::read(schema.at(plain).ty(), &mut input);
            Writer::append(schema.layout(plain), &mut row.flat, |out| value.write(out));
            row.components.push(plain);
        }
        row
    }

    /// Whether the two hold the same, whichever entities they belong to.
    #[inline]
    pub fn same_state(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || same(&self.flat.scalars, &other.flat.scalars)
                && self.same_shape(other)
                && self.flat.parts == other.flat.parts
    }

    #[inline]
    pub fn records<'a>(&'a self, schema: &'a Schema) -> Records<'a> {
        Records { schema, components: &self.components, rest: self.flat.all() }
    }

    /// What the row counts for against the limit on an entity's size.
    pub fn weight(&self, schema: &Schema) -> usize {
        let fixed = self.components.iter().map(|&component| schema.layout(component).weight);
        fixed.chain(self.flat.parts.iter().map(Part::weight)).fold(0, usize::saturating_add)
    }

    /// The bytes that the row takes in memory, without what its parts hold.
    pub fn own_bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&self.components[..])
            + size_of_val(&self.flat.scalars[..])
            + size_of_val(&self.flat.parts[..])
    }
}

/// The components of a row with their records, ascending.
pub(crate) struct Records<'a> {
    schema: &'a Schema,
    components: &'a [u16],
    rest: Record<'a>,
}

impl<'a> Records<'a> {
    /// Skips ahead to a component, and gives its record if the row has it.
    #[inline(always)]
    pub fn seek(&mut self, component: u16) -> Option<Record<'a>> {
        while *self.components.first()? <= component {
            let (found, record) = self.next()?;
            if found == component {
                return Some(record);
            }
        }
        None
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = (u16, Record<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let component = *self.components.split_off_first()?;
        Some((component, self.rest.split_off(self.schema.layout(component))))
    }
}
