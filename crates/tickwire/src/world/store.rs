//! The world itself: spawning, despawning, and access to one component at a time.

use std::any::{TypeId, type_name};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::bundle::Row;
use super::column::{AnyColumn, BLOCK, Column, Mut, column_for, locate};
use super::players::Fence;
use super::sharing::Sharing;
use super::viewer::Viewer;
use super::{Bundle, Component, Warning, Warnings, WorldError};
use crate::schema::{Entity, Schema};
use crate::transport::ClientId;

/// Entities with components, and resources.
///
/// ```
/// use tickwire::{Protocol, Wire, World};
///
/// #[derive(Wire)]
/// struct Position([f32; 2]);
/// #[derive(Wire)]
/// struct Velocity([f32; 2]);
///
/// let protocol = Protocol::builder("demo").component::<Position>().component::<Velocity>().build()?;
/// let mut world = World::new(protocol.schema());
/// let ball = world.spawn((Position([0.0, 0.0]), Velocity([2.0, 0.0])));
/// for (_, (mut position, velocity)) in world.query_mut::<(&mut Position, &Velocity)>() {
///     position.0[0] += velocity.0[0];
/// }
/// assert_eq!(world.get::<Position>(ball).unwrap().0, [2.0, 0.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct World {
    /// No other world has the same.
    identity: u64,
    pub(super) schema: Schema,
    /// By row; [`Entity::NONE`] where the row is free.
    pub(super) entities: Vec<Entity>,
    details: Vec<Details>,
    free_rows: Vec<u32>,
    rows: HashMap<Entity, u32>,
    resources: usize,
    pub(super) next_id: u32,
    pub(super) is_client: bool,
    /// See [`World::player_rows`].
    pub(super) players: BTreeSet<Entity>,
    /// There during a client's step.
    pub(super) fence: Option<Fence>,
    /// The schema's components in its order, then its input, then those that never travel.
    pub(super) columns: Vec<Box<dyn AnyColumn>>,
    pub(super) column_of_type: HashMap<TypeId, u16>,
    /// A bit for each row whose entity, set of components or sharing has changed.
    reshaped: Vec<u64>,
    pub(super) viewers: BTreeMap<ClientId, Viewer>,
    pub(super) view_distance: Option<f32>,
    warnings: Warnings,
}

#[derive(Default)]
struct Details {
    /// Ascending.
    columns: SmallVec<[u16; 8]>,
    sharing: Option<Box<Sharing>>,
}

impl World {
    /// An empty world. A server and a client make their own; this is for tests and tools.
    pub fn new(schema: &Schema) -> Self {
        static WORLDS: AtomicU64 = AtomicU64::new(0);
        let input = schema.input_signal().map(|input| &*input.description);
        let described = || schema.components().map(|(_, component)| component).chain(input);
        let bound = described()
            .zip(0..)
            .filter_map(|(component, column)| Some((component.rust_type()?, column)));
        Self {
            identity: WORLDS.fetch_add(1, Relaxed),
            schema: schema.clone(),
            entities: Vec::new(),
            details: Vec::new(),
            free_rows: Vec::new(),
            rows: HashMap::default(),
            resources: 0,
            next_id: 0,
            is_client: false,
            players: BTreeSet::new(),
            fence: None,
            columns: described().map(column_for).collect(),
            column_of_type: bound.collect(),
            reshaped: Vec::new(),
            viewers: BTreeMap::new(),
            view_distance: None,
            warnings: Warnings::default(),
        }
    }

    /// The components that travel.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Adds an entity. Its handle is not used again for the next three billion spawns.
    pub fn spawn(&mut self, components: impl Bundle) -> Entity {
        let entity = loop {
            let entity = Entity::from_id(self.next_id);
            self.next_id = Entity::id_after(self.next_id);
            if !self.contains(entity) {
                break entity;
            }
        };
        self.spawn_at(entity, components);
        entity
    }

    fn spawn_at(&mut self, entity: Entity, components: impl Bundle) {
        let row = self.row_or_spawn(entity);
        if let Some(fence) = &mut self.fence {
            fence.open(row);
            fence.spawned.push(entity);
        }
        components.insert_at(self, Row(row));
    }

    /// Adds an entity with an id that the game chooses, such as a door's number in a level file.
    ///
    /// [`World::spawn`] counts up from zero and skips ids that are in use. The ids from `0xC000_0000`
    /// on are for what clients spawn themselves, and are refused.
    pub fn spawn_as(&mut self, id: u32, components: impl Bundle) -> Result<Entity, WorldError> {
        let is_reserved = match self.is_client {
            true => Entity::from_id(id).is_provisional(),
            false => id >= Entity::FIRST_CLIENT_ID,
        };
        if is_reserved {
            return Err(WorldError::IdReserved(id));
        }
        self.spawn_recorded(id, components)
    }

    /// [`World::spawn_as`] with any id, for a tool that acts out a file and can't choose. A client that
    /// spawns entities of its own may mix them up with such a one.
    pub fn spawn_recorded(
        &mut self,
        id: u32,
        components: impl Bundle,
    ) -> Result<Entity, WorldError> {
        let entity = Entity::from_id(id);
        if self.contains(entity) {
            return Err(WorldError::IdInUse(entity));
        }
        self.spawn_at(entity, components);
        Ok(entity)
    }

    /// Removes an entity with its components. Returns whether it was there.
    pub fn despawn(&mut self, entity: Entity) -> bool {
        let Some(row) = self.writable_row(entity) else { return false };
        self.rows.remove(&entity);
        self.players.remove(&entity);
        for column in std::mem::take(&mut self.details[row as usize]).columns {
            self.columns[usize::from(column)].discard(row);
        }
        self.resources -= usize::from(entity.is_resource());
        self.entities[row as usize] = Entity::NONE;
        self.free_rows.push(row);
        self.note_reshaped(row);
        true
    }

    /// Removes every entity. Resources stay.
    pub fn clear(&mut self) {
        let entities: Vec<_> = self.entities().collect();
        // Backwards, so that the rows are used again from the first.
        for entity in entities.into_iter().rev() {
            self.despawn(entity);
        }
    }

    /// Whether the entity is in the world.
    pub fn contains(&self, entity: Entity) -> bool {
        self.rows.contains_key(&entity)
    }

    /// The number of entities.
    pub fn len(&self) -> usize {
        self.rows.len() - self.resources
    }

    /// Whether there is no entity.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Every entity.
    pub fn entities(&self) -> impl Iterator<Item = Entity> + '_ {
        self.entities.iter().copied().filter(|entity| entity.id().is_some())
    }

    /// Adds components to an entity, or replaces those that it has.
    pub fn insert(&mut self, entity: Entity, components: impl Bundle) -> Result<(), WorldError> {
        match self.writable_row(entity) {
            Some(row) => components.insert_at(self, Row(row)),
            None if self.contains(entity) => {}
            None => return Err(WorldError::NoSuchEntity(entity)),
        }
        Ok(())
    }

    /// Takes a component off an entity.
    pub fn remove<T: Component>(&mut self, entity: Entity) -> Option<T> {
        let (row, column) = (self.writable_row(entity)?, self.column_index::<T>()?);
        let value = self.columns[usize::from(column)].typed_mut()?.take(row)?;
        self.detach(row, column);
        Some(value)
    }

    /// A component of an entity.
    pub fn get<T: Component>(&self, entity: Entity) -> Option<&T> {
        self.columns[usize::from(self.column_index::<T>()?)].typed()?.get(self.row(entity)?)
    }

    /// A component of an entity, to change it.
    pub fn get_mut<T: Component>(&mut self, entity: Entity) -> Option<&mut T> {
        let (row, column) = (self.writable_row(entity)?, self.column_index::<T>()?);
        self.columns[usize::from(column)].typed_mut()?.get_mut(row).map(Mut::into_inner)
    }

    /// Sets a resource: one-of-a-kind state such as the score, which every client gets.
    pub fn set_resource<T: Component>(&mut self, value: T) {
        if self.fence.is_some() {
            return;
        }
        let holder = Entity::for_resource(self.column_or_new::<T>());
        let row = self.row_or_spawn(holder);
        self.insert_component(row, value);
    }

    /// A resource, once it has been set.
    pub fn resource<T: Component>(&self) -> Option<&T> {
        self.get(Entity::for_resource(self.column_index::<T>()?))
    }

    /// A resource, to change it.
    pub fn resource_mut<T: Component>(&mut self) -> Option<&mut T> {
        self.get_mut(Entity::for_resource(self.column_index::<T>()?))
    }

    /// Takes a resource out of the world.
    pub fn remove_resource<T: Component>(&mut self) -> Option<T> {
        let holder = Entity::for_resource(self.column_index::<T>()?);
        let value = self.remove(holder);
        self.despawn(holder);
        value
    }

    /// Makes it a client's. [`World::spawn`] then counts from far above the ids that a server hands out.
    pub(crate) fn spawn_apart(&mut self) {
        (self.is_client, self.next_id) = (true, Entity::FIRST_CLIENT_ID);
    }

    /// Declares a type that stays on this machine, and is rolled back with its entity.
    pub(crate) fn declare_local<T: Component + Clone>(&mut self) {
        self.add_column(Column::<T>::local(Some(T::clone)));
    }

    fn add_column<T: Component>(&mut self, column: Column<T>) {
        let next = self.columns.len() as u16;
        if *self.column_of_type.entry(TypeId::of::<T>()).or_insert(next) == next {
            self.columns.push(Box::new(column));
        }
    }

    #[inline]
    pub(super) fn column_index<T: 'static>(&self) -> Option<u16> {
        self.column_of_type.get(&TypeId::of::<T>()).copied()
    }

    fn column_or_new<T: Component>(&mut self) -> u16 {
        self.column_index::<T>().unwrap_or_else(|| {
            if T::DERIVED {
                self.warn(Warning::NotInProtocol { component: type_name::<T>() });
            }
            self.add_column(Column::<T>::local(None));
            self.columns.len() as u16 - 1
        })
    }

    pub(super) fn insert_component<T: Component>(&mut self, row: u32, value: T) {
        let column = self.column_or_new::<T>();
        if let Some(typed) = self.columns[usize::from(column)].typed_mut() {
            typed.insert(row, value);
            self.attach(row, column);
        }
    }

    pub(super) fn attach(&mut self, row: u32, column: u16) {
        let columns = &mut self.details[row as usize].columns;
        if let Err(at) = columns.binary_search(&column) {
            columns.insert(at, column);
            self.note_reshaped(row);
        }
    }

    pub(super) fn detach(&mut self, row: u32, column: u16) {
        self.details[row as usize].columns.retain(|held| *held != column);
        self.note_reshaped(row);
    }

    #[inline]
    pub(crate) fn row(&self, entity: Entity) -> Option<u32> {
        self.rows.get(&entity).copied()
    }

    pub(crate) fn row_or_spawn(&mut self, entity: Entity) -> u32 {
        if let Some(row) = self.row(entity) {
            return row;
        }
        let row = self.free_rows.pop().unwrap_or_else(|| {
            self.entities.push(Entity::NONE);
            self.details.push(Details::default());
            self.entities.len() as u32 - 1
        });
        self.entities[row as usize] = entity;
        self.rows.insert(entity, row);
        self.resources += usize::from(entity.is_resource());
        self.note_reshaped(row);
        row
    }

    pub(crate) fn entity_at(&self, row: u32) -> Entity {
        self.entities[row as usize]
    }

    /// The components of a row that travel, ascending.
    pub(crate) fn replicated_at(&self, row: u32) -> &[u16] {
        let columns = &self.details[row as usize].columns;
        &columns[..columns.partition_point(|&column| usize::from(column) < self.schema.len())]
    }

    pub(crate) fn column(&self, component: u16) -> &dyn AnyColumn {
        &*self.columns[usize::from(component)]
    }

    pub(crate) fn sharing_at(&self, row: u32) -> &Sharing {
        self.details[row as usize].sharing.as_deref().unwrap_or(Sharing::standard())
    }

    pub(super) fn sharing_mut(&mut self, row: u32) -> &mut Sharing {
        self.note_reshaped(row);
        self.details[row as usize].sharing.get_or_insert_default()
    }

    pub(super) fn note_reshaped(&mut self, row: u32) {
        let (block, bit) = locate(row);
        if block >= self.reshaped.len() {
            self.reshaped.resize(block + 1, 0);
        }
        self.reshaped[block] |= bit;
    }

    /// The rows that have a component and have written it since [`World::forget_changes`].
    pub(crate) fn written_rows(&self, component: u16) -> Vec<u32> {
        let blocks = self.column(component).written().iter().map(|rows| rows.load(Relaxed));
        let blocks = (0..).step_by(BLOCK).zip(blocks).filter(|&(_, rows)| rows != 0);
        let rows = blocks.flat_map(|(first, rows)| {
            (0..BLOCK as u32).filter(move |bit| rows >> bit & 1 == 1).map(move |bit| first + bit)
        });
        rows.filter(|&row| self.replicated_at(row).contains(&component)).collect()
    }

    pub(crate) fn note_all_reshaped(&mut self) {
        (0..self.entities.len() as u32).for_each(|row| self.note_reshaped(row));
    }

    pub(crate) fn identity(&self) -> u64 {
        self.identity
    }

    /// Whether anything may have changed since [`World::forget_changes`].
    pub(crate) fn has_changes(&self) -> bool {
        let mut written =
            self.columns[..self.schema.len()].iter().flat_map(|column| column.written());
        self.reshaped.iter().any(|&rows| rows != 0) || written.any(|rows| rows.load(Relaxed) != 0)
    }

    pub(crate) fn has_changed(&self, entity: Entity) -> bool {
        let Some((block, bit)) = self.row(entity).map(super::column::locate) else { return false };
        let mut written =
            self.columns[..self.schema.len()].iter().filter_map(|it| it.written().get(block));
        self.reshaped.get(block).is_some_and(|rows| rows & bit != 0)
            || written.any(|rows| rows.load(Relaxed) & bit != 0)
    }

    /// Lists the rows that may have changed since [`World::forget_changes`], each with whether more
    /// than the values of its components did.
    pub(crate) fn changed_rows(&self, out: &mut Vec<(u32, bool)>) {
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

    pub(crate) fn forget_changes(&mut self) {
        self.reshaped.fill(0);
        self.columns[..self.schema.len()].iter_mut().for_each(|column| column.forget_writes());
    }

    pub(crate) fn warn(&self, warning: Warning) {
        self.warnings.raise(warning);
    }

    pub(crate) fn warnings(&self) -> Warnings {
        self.warnings.clone()
    }

    pub(crate) fn poll_warning(&self) -> Option<Warning> {
        self.warnings.poll()
    }
}

impl std::fmt::Debug for World {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("World").field("entities", &self.len()).finish_non_exhaustive()
    }
}

#[cfg(test)]
impl World {
    pub(crate) fn skip_ids_to(&mut self, id: u32) {
        self.next_id = id;
    }
}
