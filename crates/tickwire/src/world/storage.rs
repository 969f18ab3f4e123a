//! Entities and their components in rows and columns, and which of them have changed.
//!
//! It knows nothing of clients. [`World`](super::World) decides what may be written.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Component;
use super::column::{AnyColumn, BLOCK, Column, Mut, column_for, locate};
use super::query::Columns;
use crate::schema::flat::{Flat, Record};
use crate::schema::reader::Reader;
use crate::schema::writer::Writer;
use crate::schema::{Entity, Schema, Value};

/// Copies of the components of one entity that never travel, by column.
pub(crate) type SavedLocals = Vec<(u16, Arc<dyn Any + Send + Sync>)>;

/// Those components themselves.
pub(super) type OwnComponents = Vec<(u16, Box<dyn Any + Send + Sync>)>;

pub(crate) struct Storage {
    schema: Schema,
    /// By row; [`Entity::NONE`] where the row is free.
    entities: Vec<Entity>,
    /// By row: the columns that it has a value in, ascending.
    shapes: Vec<SmallVec<[u16; 8]>>,
    free_rows: Vec<u32>,
    rows: HashMap<Entity, u32>,
    /// On a client: the handles that its predicted spawns had, each with the server's.
    aliases: HashMap<Entity, Entity>,
    /// A resource is stored as an entity with one component.
    resources: usize,
    /// The schema's components in its order, then its input, then those that never travel.
    columns: Vec<Box<dyn AnyColumn>>,
    column_of_type: HashMap<TypeId, u16>,
    /// A bit for each row whose entity, set of components, owner or visibility has changed.
    reshaped: Vec<u64>,
}

/// Rows.
impl Storage {
    pub(super) fn new(schema: &Schema) -> Self {
        let input = schema.input_signal().map(|input| &*input.description);
        let described = || schema.components().map(|(_, component)| component).chain(input);
        let bound = described()
            .zip(0..)
            .filter_map(|(component, column)| Some((component.rust_type()?, column)));
        Self {
            schema: schema.clone(),
            entities: Vec::new(),
            shapes: Vec::new(),
            free_rows: Vec::new(),
            rows: HashMap::default(),
            aliases: HashMap::default(),
            resources: 0,
            columns: described().map(column_for).collect(),
            column_of_type: bound.collect(),
            reshaped: Vec::new(),
        }
    }

    pub(super) fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Without the resources.
    pub(super) fn len(&self) -> usize {
        self.rows.len() - self.resources
    }

    /// Each entity with its row, without the resources.
    pub(super) fn entities(&self) -> impl Iterator<Item = (Entity, u32)> + '_ {
        self.entities.iter().copied().zip(0..).filter(|(entity, _)| entity.id().is_some())
    }

    #[inline]
    pub fn row(&self, entity: Entity) -> Option<u32> {
        self.rows.get(&entity).or_else(|| self.rows.get(self.aliases.get(&entity)?)).copied()
    }

    pub(super) fn aliases_mut(&mut self) -> &mut HashMap<Entity, Entity> {
        &mut self.aliases
    }

    pub fn row_or_spawn(&mut self, entity: Entity) -> u32 {
        if let Some(row) = self.row(entity) {
            return row;
        }
        let row = self.free_rows.pop().unwrap_or_else(|| {
            self.entities.push(Entity::NONE);
            self.shapes.push(SmallVec::new());
            self.entities.len() as u32 - 1
        });
        self.entities[row as usize] = entity;
        self.rows.insert(entity, row);
        self.resources += usize::from(entity.is_resource());
        self.note_reshaped(row);
        row
    }

    pub(super) fn free_row(&mut self, row: u32) {
        let entity = std::mem::replace(&mut self.entities[row as usize], Entity::NONE);
        self.rows.remove(&entity);
        for column in std::mem::take(&mut self.shapes[row as usize]) {
            self.columns[usize::from(column)].discard(row);
        }
        self.resources -= usize::from(entity.is_resource());
        self.free_rows.push(row);
        self.note_reshaped(row);
    }

    pub fn entity_at(&self, row: u32) -> Entity {
        self.entities[row as usize]
    }

    /// The components of a row that travel, ascending.
    pub fn replicated_at(&self, row: u32) -> &[u16] {
        let columns = &self.shapes[row as usize];
        &columns[..columns.partition_point(|&column| usize::from(column) < self.schema.len())]
    }

    fn attach(&mut self, row: u32, column: u16) {
        let columns = &mut self.shapes[row as usize];
        if let Err(at) = columns.binary_search(&column) {
            columns.insert(at, column);
            self.note_reshaped(row);
        }
    }

    fn detach(&mut self, row: u32, column: u16) {
        self.shapes[row as usize].retain(|held| *held != column);
        self.note_reshaped(row);
    }
}

/// Components by their Rust types.
impl Storage {
    pub fn column(&self, component: u16) -> &dyn AnyColumn {
        &*self.columns[usize::from(component)]
    }

    #[inline]
    pub(super) fn column_index<T: 'static>(&self) -> Option<u16> {
        self.column_of_type.get(&TypeId::of::<T>()).copied()
    }

    pub fn replicated_column<T: Component>(&self) -> Option<u16> {
        self.column_index::<T>().filter(|&column| usize::from(column) < self.schema.len())
    }

    /// The column of a type that never travels. With `clone`, it is rolled back with its entity.
    pub(super) fn local_column<T: Component>(&mut self, clone: Option<fn(&T) -> T>) -> u16 {
        let next = self.columns.len() as u16;
        let column = *self.column_of_type.entry(TypeId::of::<T>()).or_insert(next);
        if column == next {
            self.columns.push(Box::new(Column::<T>::local(clone)));
        }
        column
    }

    #[inline]
    pub(super) fn get<T: Component>(&self, row: u32) -> Option<&T> {
        self.column(self.column_index::<T>()?).typed()?.get(row)
    }

    #[inline]
    pub(super) fn get_mut<T: Component>(&mut self, row: u32) -> Option<&mut T> {
        let column = self.column_index::<T>()?;
        self.columns[usize::from(column)].typed_mut()?.get_mut(row).map(Mut::into_inner)
    }

    pub(super) fn insert<T: Component>(&mut self, row: u32, column: u16, value: T) {
        if let Some(typed) = self.columns[usize::from(column)].typed_mut() {
            typed.insert(row, value);
            self.attach(row, column);
        }
    }

    pub(super) fn take<T: Component>(&mut self, row: u32) -> Option<T> {
        let column = self.column_index::<T>()?;
        let value = self.columns[usize::from(column)].typed_mut()?.take(row)?;
        self.detach(row, column);
        Some(value)
    }

    pub(super) fn discard(&mut self, row: u32, column: u16) {
        self.columns[usize::from(column)].discard(row);
        self.detach(row, column);
    }

    /// For a query: the entity of each row, and the columns.
    pub(super) fn lend(&self) -> (&[Entity], Columns<'_>) {
        (&self.entities, Columns::shared(&self.columns, &self.column_of_type))
    }

    pub(super) fn lend_mut(&mut self) -> (&[Entity], Columns<'_>) {
        (&self.entities, Columns::exclusive(&mut self.columns, &self.column_of_type))
    }

    /// Takes the components that never travel off a row.
    pub(super) fn take_own(&mut self, row: u32) -> OwnComponents {
        let first = self.schema.len() + usize::from(self.input_column().is_some());
        let columns = (0..).zip(&mut self.columns).skip(first);
        let own =
            Vec::from_iter(columns.filter_map(|(index, it)| Some((index, it.take_any(row)?))));
        own.iter().for_each(|&(column, _)| self.detach(row, column));
        own
    }

    /// Gives a row those of them that it lacks, and that are `wanted`.
    pub(super) fn put_own(
        &mut self,
        row: u32,
        own: OwnComponents,
        wanted: fn(&dyn AnyColumn) -> bool,
    ) {
        for (column, value) in own {
            if wanted(self.column(column)) && !self.shapes[row as usize].contains(&column) {
                self.columns[usize::from(column)].put_any(row, value);
                self.attach(row, column);
            }
        }
    }

    /// Copies of the row's components that the protocol declares as local.
    pub fn save_locals(&self, row: u32) -> SavedLocals {
        let columns = (0..).zip(&self.columns).skip(self.schema.len());
        columns.filter_map(|(index, column)| Some((index, column.save(row)?))).collect()
    }

    pub fn load_locals(&mut self, row: u32, saved: &[(u16, Arc<dyn Any + Send + Sync>)]) {
        for index in self.schema.len() as u16..self.columns.len() as u16 {
            let value =
                saved.iter().find(|(column, _)| *column == index).map(|(_, value)| &**value);
            match self.columns[usize::from(index)].load(row, value) {
                Some(true) => self.attach(row, index),
                Some(false) => self.detach(row, index),
                None => {}
            }
        }
    }
}

/// Components as records and values.
impl Storage {
    /// A component that the row has, quantised.
    pub fn record(&self, row: u32, component: u16) -> Flat {
        let mut flat = Flat::default();
        Writer::append(self.schema.layout(component), &mut flat, |out| {
            self.column(self.schema.plain(component)).write(row, out)
        });
        flat
    }

    /// The same in its exact layout.
    pub fn exact_record(&self, row: u32, component: u16) -> Flat {
        self.record(row, self.schema.exact(component))
    }

    /// A copy of a component that the row has.
    pub(super) fn value(&self, row: u32, component: u16) -> Option<Value> {
        if let Some(values) = self.column(component).typed::<Value>() {
            return values.get(row).cloned();
        }
        let record = self.record(row, component);
        let mut input = Reader::new(self.schema.layout(component), record.all());
        Some(Value::read(self.schema.at(component).ty(), &mut input))
    }

    /// The row's field that is marked `#[wire(position)]`.
    pub fn position(&self, row: u32) -> Option<[f32; 3]> {
        let schema = &self.schema;
        let &id = self.replicated_at(row).iter().find(|&&id| schema.layout(id).has_position())?;
        Reader::position(schema.layout(id), self.record(row, id).all())
    }

    /// Stores a value that has the component's type.
    pub fn store_value(&mut self, row: u32, component: u16, value: Value) {
        if let Some(values) = self.columns[usize::from(component)].typed_mut::<Value>() {
            values.insert(row, value);
            return self.attach(row, component);
        }
        let layout = self.schema.layout(component);
        let mut flat = Flat::default();
        Writer::append(layout, &mut flat, |out| value.write(out));
        self.store_record(row, component, flat.all());
    }

    pub fn store_from(&mut self, row: u32, component: u16, input: &mut Reader<'_>) {
        self.columns[usize::from(component)].read(row, self.schema.at(component).ty(), input);
        self.attach(row, component);
    }

    /// Stores a record that has the component's layout.
    pub fn store_record(&mut self, row: u32, component: u16, record: Record<'_>) {
        let schema = self.schema.clone();
        self.store_from(row, component, &mut Reader::new(schema.layout(component), record));
    }

    pub fn store_exact(&mut self, row: u32, component: u16, record: Record<'_>) {
        let schema = self.schema.clone();
        self.store_from(row, component, &mut Reader::new(schema.exact_layout(component), record));
    }

    pub(super) fn input_column(&self) -> Option<u16> {
        self.schema.input_signal().map(|_| self.schema.len() as u16)
    }

    pub fn has_input(&self, row: u32) -> bool {
        self.input_column().is_some_and(|column| self.shapes[row as usize].contains(&column))
    }

    pub fn remove_input(&mut self, row: u32) {
        if self.has_input(row) {
            self.discard(row, self.schema.len() as u16);
        }
    }

    /// `record` has the layout of the schema's input.
    pub fn give_input(&mut self, row: u32, record: Record<'_>) {
        let (Some(input), column) = (self.schema.input_signal(), self.schema.len()) else { return };
        self.columns[column].read(
            row,
            input.description.ty(),
            &mut Reader::new(&input.layout, record),
        );
        self.attach(row, column as u16);
    }
}

/// Changes.
impl Storage {
    pub(super) fn note_reshaped(&mut self, row: u32) {
        let (block, bit) = locate(row);
        if block >= self.reshaped.len() {
            self.reshaped.resize(block + 1, 0);
        }
        self.reshaped[block] |= bit;
    }

    pub fn note_all_reshaped(&mut self) {
        (0..self.entities.len() as u32).for_each(|row| self.note_reshaped(row));
    }

    /// The rows that have a component and have written it since [`Storage::forget_changes`].
    pub fn written_rows(&self, component: u16) -> Vec<u32> {
        let blocks = self.column(component).written().iter().map(|rows| rows.load(Relaxed));
        let blocks = (0..).step_by(BLOCK).zip(blocks).filter(|&(_, rows)| rows != 0);
        let rows = blocks.flat_map(|(first, rows)| {
            (0..BLOCK as u32).filter(move |bit| rows >> bit & 1 == 1).map(move |bit| first + bit)
        });
        rows.filter(|&row| self.replicated_at(row).contains(&component)).collect()
    }

    /// Whether anything may have changed since [`Storage::forget_changes`].
    pub fn has_changes(&self) -> bool {
        let mut written =
            self.columns[..self.schema.len()].iter().flat_map(|column| column.written());
        self.reshaped.iter().any(|&rows| rows != 0) || written.any(|rows| rows.load(Relaxed) != 0)
    }

    pub fn has_changed(&self, entity: Entity) -> bool {
        let Some((block, bit)) = self.row(entity).map(locate) else { return false };
        let mut written =
            self.columns[..self.schema.len()].iter().filter_map(|it| it.written().get(block));
        self.reshaped.get(block).is_some_and(|rows| rows & bit != 0)
            || written.any(|rows| rows.load(Relaxed) & bit != 0)
    }

    /// Lists the rows that may have changed since [`Storage::forget_changes`], each with whether more
    /// than the values of its components did.
    pub fn changed_rows(&self, out: &mut Vec<(u32, bool)>) {
        let mut changed = self.reshaped.clone();
        for column in &self.columns[..self.schema.len()] {
            changed
                .iter_mut()
                .zip(column.written())
                .for_each(|(rows, written)| *rows |= written.load(Relaxed));
        }
        for (block, mut rows) in changed.into_iter().enumerate() {
            while rows != 0 {
                let index = rows.trailing_zeros();
                out.push(((block * BLOCK) as u32 + index, self.reshaped[block] >> index & 1 == 1));
                rows &= rows - 1;
            }
        }
    }

    pub fn forget_changes(&mut self) {
        self.reshaped.fill(0);
        self.columns[..self.schema.len()].iter_mut().for_each(|column| column.forget_writes());
    }
}
