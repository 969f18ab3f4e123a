//! One entity's quantised state, as one audience sees it.

use smallvec::SmallVec;

use crate::schema::flat::{Flat, Offset, Part, Record};
use crate::schema::{Entity, Schema};

/// A row never changes once it is shared, so frames and baselines hold it by reference.
#[derive(Debug, Clone, Default)]
pub(super) struct Row {
    pub entity: Entity,
    /// The client that gets this row owns the entity.
    pub mine: bool,
    /// On the server, the entity's row in the world. It does not travel.
    pub source: u32,
    /// Ascending.
    pub components: SmallVec<[u16; 8]>,
    /// A record for each component.
    pub flat: Flat,
}

impl Row {
    #[inline]
    pub fn same_shape(&self, other: &Self) -> bool {
        self.mine == other.mine
            && self.components.len() == other.components.len()
            && self.components.iter().zip(&other.components).all(|(a, b)| a == b)
    }

    /// Whether the two hold the same, whichever entities they belong to.
    #[inline]
    pub fn same_state(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || self.same_shape(other)
                && self.flat.lanes.iter().zip(&other.flat.lanes).all(|(a, b)| a == b)
                && self.flat.parts == other.flat.parts
    }

    #[inline]
    pub fn records<'a>(&'a self, schema: &'a Schema) -> Records<'a> {
        Records { schema, components: &self.components, flat: &self.flat, at: Offset::default() }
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
            + size_of_val(&self.flat.lanes[..])
            + size_of_val(&self.flat.parts[..])
    }
}

/// The components of a row with their records, ascending.
pub(super) struct Records<'a> {
    schema: &'a Schema,
    components: &'a [u16],
    flat: &'a Flat,
    at: Offset,
}

impl<'a> Records<'a> {
    /// Skips ahead to a component, and gives its record if the row has it.
    #[inline]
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

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let component = *self.components.split_off_first()?;
        let record = self.flat.record(self.schema.layout(component), self.at);
        self.at.lane += record.lanes.len();
        self.at.part += record.parts.len();
        Some((component, record))
    }
}
