//! Access by [`ComponentId`] and [`Value`], for callers without Rust types.

use super::{Component, World, WorldError};
use crate::schema::flat::{Flat, Record};
use crate::schema::reader::Reader;
use crate::schema::writer::Writer;
use crate::schema::{ComponentId, Entity, Value};

impl World {
    /// The components of an entity that travel.
    pub fn components_of(&self, entity: Entity) -> impl Iterator<Item = ComponentId> + '_ {
        self.row(entity)
            .into_iter()
            .flat_map(|row| self.replicated_at(row))
            .map(|&component| ComponentId(component))
    }

    /// The entities that have a component.
    pub fn entities_with(&self, component: ComponentId) -> impl Iterator<Item = Entity> + '_ {
        let has = move |&(row, _): &(u32, &Entity)| self.replicated_at(row).contains(&component.0);
        (0..)
            .zip(&self.entities)
            .filter(has)
            .map(|(_, &entity)| entity)
            .filter(|it| it.id().is_some())
    }

    /// A copy of the input that an entity has, if that has no Rust type.
    pub fn input_value(&self, entity: Entity) -> Option<Value> {
        self.schema.input()?;
        self.columns[self.schema.len()].typed::<Value>()?.get(self.row(entity)?).cloned()
    }

    /// Gives an entity an input, as a server does for its own bots.
    pub fn set_input_value(&mut self, entity: Entity, input: &Value) -> Result<(), WorldError> {
        let (schema, mut record) = (self.schema.clone(), Flat::default());
        let signal = schema.input_signal().ok_or(WorldError::NotInProtocol("an input".into()))?;
        input
            .check(signal.description.ty())
            .map_err(|error| error.within(signal.description.name()))?;
        self.row(entity).ok_or(WorldError::NoSuchEntity(entity))?;
        Writer::append(&signal.layout, &mut record, |out| input.write(out));
        self.writable_row(entity).into_iter().for_each(|row| self.give_input(row, record.all()));
        Ok(())
    }

    /// Whether `component` is the one with the Rust type `T`.
    pub fn is<T: Component>(&self, component: ComponentId) -> bool {
        self.column_index::<T>() == Some(component.0)
    }

    /// A copy of a component. One with a Rust type is quantised on the way.
    pub fn value(&self, entity: Entity, component: ComponentId) -> Option<Value> {
        let row = self.row(entity).filter(|&row| self.replicated_at(row).contains(&component.0))?;
        let column = self.column(component.0);
        if let Some(values) = column.typed::<Value>() {
            return values.get(row).cloned();
        }
        let record = self.record(row, component.0);
        let mut input = Reader::new(self.schema().layout(component.0), record.all());
        Some(Value::read(self.schema().at(component.0).ty(), &mut input))
    }

    /// Adds a component to an entity, or replaces it. One with a Rust type is quantised on the way.
    pub fn insert_value(
        &mut self,
        entity: Entity,
        component: ComponentId,
        value: Value,
    ) -> Result<(), WorldError> {
        let row = self.row(entity).ok_or(WorldError::NoSuchEntity(entity))?;
        self.check_value(component, &value)?;
        if self.writable_row(entity).is_some() {
            self.store_value(row, component.0, value);
        }
        Ok(())
    }

    /// Takes a component off an entity. Returns whether it was there.
    pub fn remove_value(&mut self, entity: Entity, component: ComponentId) -> bool {
        let row =
            self.writable_row(entity).filter(|&row| self.replicated_at(row).contains(&component.0));
        let Some(row) = row else { return false };
        self.columns[component.index()].discard(row);
        self.detach(row, component.0);
        true
    }

    /// A copy of a resource.
    pub fn resource_value(&self, resource: ComponentId) -> Option<Value> {
        self.value(Entity::for_resource(resource.0), resource)
    }

    /// Sets a resource.
    pub fn set_resource_value(
        &mut self,
        resource: ComponentId,
        value: Value,
    ) -> Result<(), WorldError> {
        self.check_value(resource, &value)?;
        if self.fence.is_none() {
            let row = self.row_or_spawn(Entity::for_resource(resource.0));
            self.store_value(row, resource.0, value);
        }
        Ok(())
    }

    /// Takes a resource out of the world. Returns whether it was there.
    pub fn remove_resource_value(&mut self, resource: ComponentId) -> bool {
        self.despawn(Entity::for_resource(resource.0))
    }

    fn check_value(&self, id: ComponentId, value: &Value) -> Result<(), WorldError> {
        let component = self.schema().component(id).ok_or(WorldError::NoSuchComponent(id))?;
        Ok(value.check(component.ty()).map_err(|error| error.within(component.name()))?)
    }

    /// Stores a value that has the component's type.
    pub(crate) fn store_value(&mut self, row: u32, component: u16, value: Value) {
        if let Some(values) = self.columns[usize::from(component)].typed_mut::<Value>() {
            values.insert(row, value);
            return self.attach(row, component);
        }
        let layout = self.schema().layout(component);
        let mut flat = Flat::default();
        Writer::append(layout, &mut flat, |out| value.write(out));
        self.store_record(row, component, flat.all());
    }

    pub(crate) fn store_from(&mut self, row: u32, component: u16, input: &mut Reader<'_>) {
        self.columns[usize::from(component)].read(row, self.schema.at(component).ty(), input);
        self.attach(row, component);
    }

    /// Stores a record that has the component's layout.
    pub(crate) fn store_record(&mut self, row: u32, component: u16, record: Record<'_>) {
        let schema = self.schema.clone();
        self.store_from(row, component, &mut Reader::new(schema.layout(component), record));
    }
}
