//! One entity's quantised state, as one audience sees it.
//!
//! A row is a run of words: its entity, its shape, its components four to a word, and the scalars of their
//! records. So a small entity takes one cache line, and two rows compare as plain numbers.

use crate::schema::flat::{Part, Record, RecordMut, same};
use crate::schema::reader::Reader;
use crate::schema::writer::Writer;
use crate::schema::{BuiltIn, Entity, Schema, Value};
use crate::world::Role;

/// Where the fields of the second word start. The role is lowest.
const TELEPORTS: u32 = Role::BITS as u32;
const EPOCH: u32 = TELEPORTS + 8;
const COMPONENTS: u32 = EPOCH + 8;
const HAS_PARTS: u32 = COMPONENTS + 13;
const WORDS: u32 = HAS_PARTS + 1;
const HEAD_WORDS: usize = 2;

/// All of a row but its components.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Head {
    pub entity: Entity,
    /// On the server, the entity's row in the world. It does not travel.
    pub source: u32,
    /// What the entity is to the client that gets this row.
    pub role: Role,
    /// Counts the entity's teleports.
    pub teleports: u8,
    /// For a client that may write the entity: it changes when the server overrules that.
    pub epoch: u8,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Row<'a> {
    pub(super) words: &'a [u64],
    pub(super) parts: &'a [Part],
}

impl<'a> Row<'a> {
    /// It has no entity and no components.
    pub const NOTHING: Row<'static> = Row { words: &[0, (HEAD_WORDS as u64) << WORDS], parts: &[] };

    /// For a row that starts with these words: how many it has, and whether it has parts.
    #[inline(always)]
    pub(super) fn measure(words: &[u64]) -> (usize, bool) {
        ((words[1] >> WORDS) as usize, words[1] >> HAS_PARTS & 1 == 1)
    }

    #[inline(always)]
    pub fn entity(self) -> Entity {
        Entity::from_bits(self.words[0])
    }

    #[inline(always)]
    pub fn role(self) -> Role {
        Role::from_bits(self.words[1] as u16 & ((1 << Role::BITS) - 1))
    }

    #[inline(always)]
    pub fn teleports(self) -> u8 {
        (self.words[1] >> TELEPORTS) as u8
    }

    #[inline(always)]
    pub fn head(self) -> Head {
        let (source, epoch) =
            ((self.words[0] >> Entity::BITS) as u32, (self.words[1] >> EPOCH) as u8);
        Head {
            entity: self.entity(),
            source,
            role: self.role(),
            teleports: self.teleports(),
            epoch,
        }
    }

    #[inline(always)]
    fn component_count(self) -> usize {
        (self.words[1] >> COMPONENTS) as usize & ((1 << (HAS_PARTS - COMPONENTS)) - 1)
    }

    #[inline(always)]
    pub(super) fn first_scalar(self) -> usize {
        HEAD_WORDS + self.component_count().div_ceil(4)
    }

    /// Ascending. In a row that is its client's own to predict, they are the exact twins.
    #[inline(always)]
    pub fn components(self) -> &'a [u16] {
        &bytemuck::cast_slice(&self.words[HEAD_WORDS..])[..self.component_count()]
    }

    /// A record for each component, end to end.
    #[inline(always)]
    pub fn all(self) -> Record<'a> {
        Record { scalars: &self.words[self.first_scalar()..], parts: self.parts }
    }

    #[inline(always)]
    pub fn same_shape(self, other: Row<'_>) -> bool {
        let components = HEAD_WORDS..self.first_scalar();
        self.words[1] == other.words[1]
            && same(&self.words[components.clone()], &other.words[components])
    }

    /// Whether the two hold the same, whichever entities they belong to.
    #[inline(always)]
    pub fn same_state(self, other: Row<'_>) -> bool {
        let (ours, theirs) = (&self.words[1..], &other.words[1..]);
        // A short row is compared whole, since where it differs can't be foreseen.
        let is_same = match ours.len() {
            len @ ..16 if len == theirs.len() => {
                ours.iter().zip(theirs).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0
            }
            _ => same(ours, theirs),
        };
        is_same && same(self.parts, other.parts)
    }

    #[inline]
    pub fn is_exact(self, schema: &Schema) -> bool {
        self.components().first().is_some_and(|&first| usize::from(first) >= schema.len())
    }

    /// A built-in component or its twin, with which of the two it is.
    #[inline]
    pub fn built_in(self, kind: BuiltIn, schema: &'a Schema) -> Option<(u16, Record<'a>)> {
        let plain = schema.built_in(kind)?;
        self.components().last().filter(|&&last| !schema.is_described(last))?;
        let component = if self.is_exact(schema) { schema.exact(plain) } else { plain };
        Some((component, self.records(schema).seek(component)?))
    }

    #[inline]
    pub fn parent(self, schema: &'a Schema) -> Option<Entity> {
        let (component, record) = self.built_in(BuiltIn::Parent, schema)?;
        Some(Reader::new(schema.layout(component), record).entity())
    }

    /// Its field that is marked as the position.
    #[inline]
    pub fn position(self, schema: &'a Schema) -> Option<[f32; 3]> {
        let mut records = self.records(schema);
        records.find_map(|(component, record)| Reader::position(schema.layout(component), record))
    }

    #[inline(always)]
    pub fn records(self, schema: &'a Schema) -> Records<'a> {
        Records { schema, components: self.components(), rest: self.all() }
    }

    /// What the row counts for against the limit on an entity's size.
    #[inline]
    pub fn weight(self, schema: &Schema) -> usize {
        let fixed = self.components().iter().map(|&component| schema.layout(component).weight);
        fixed.fold(self.parts_weight(), usize::saturating_add)
    }

    #[inline(always)]
    pub fn parts_weight(self) -> usize {
        self.parts.iter().map(Part::weight).fold(0, usize::saturating_add)
    }
}

/// A row that is being made.
#[derive(Debug, Clone, Default)]
pub(crate) struct RowBuf {
    pub(super) words: Vec<u64>,
    pub(super) parts: Vec<Part>,
}

impl RowBuf {
    /// Starts on a row whose records are all zeros.
    #[inline]
    pub fn start(
        &mut self,
        schema: &Schema,
        head: Head,
        components: impl Iterator<Item = u16> + Clone,
    ) {
        let (mut count, mut scalars, mut parts) = (0_usize, 0, 0);
        for layout in components.clone().map(|component| schema.layout(component)) {
            (count, scalars, parts) =
                (count + 1, scalars + layout.scalars.len(), parts + layout.parts.len());
        }
        let len = HEAD_WORDS + count.div_ceil(4) + scalars;
        self.words.clear();
        self.words.resize(len, 0);
        self.parts.clear();
        self.parts.resize(parts, Part::Empty);
        self.words[0] = head.entity.bits() | u64::from(head.source) << Entity::BITS;
        self.words[1] = u64::from(head.role.bits())
            | u64::from(head.teleports) << TELEPORTS
            | u64::from(head.epoch) << EPOCH
            | (count as u64) << COMPONENTS
            | u64::from(parts > 0) << HAS_PARTS
            | (len as u64) << WORDS;
        let places: &mut [u16] = bytemuck::cast_slice_mut(&mut self.words[HEAD_WORDS..]);
        places.iter_mut().zip(components).for_each(|(place, component)| *place = component);
    }

    /// Starts on a copy of a row, for this entity.
    #[inline]
    pub fn copy(&mut self, row: Row<'_>, entity: Entity) {
        self.clone_row(row);
        self.words[0] = entity.bits();
    }

    #[inline]
    pub fn clone_row(&mut self, row: Row<'_>) {
        self.words.clear();
        self.words.extend_from_slice(row.words);
        self.parts.clear();
        if !row.parts.is_empty() {
            self.parts.extend_from_slice(row.parts);
        }
    }

    /// Makes it an exact row as other clients get that.
    pub fn round(&mut self, exact: Row<'_>, schema: &Schema) {
        self.start(schema, exact.head(), exact.components().iter().map(|&it| schema.plain(it)));
        let mut records = self.all_mut();
        for (exact, record) in exact.records(schema) {
            let value =
                Value::read(schema.at(exact).ty(), &mut Reader::new(schema.layout(exact), record));
            let layout = schema.layout(schema.plain(exact));
            Writer::fill(layout, records.split_off(layout), &[], |out| value.write(out));
        }
    }

    #[inline(always)]
    pub fn row(&self) -> Row<'_> {
        Row { words: &self.words, parts: &self.parts }
    }

    #[inline(always)]
    pub fn all_mut(&mut self) -> RecordMut<'_> {
        let first = self.row().first_scalar();
        RecordMut { scalars: &mut self.words[first..], parts: &mut self.parts }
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
