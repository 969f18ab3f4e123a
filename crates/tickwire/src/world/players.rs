//! The entities that players control, and what a client needs to run them ahead.

use std::any::Any;
use std::sync::Arc;

use super::column::locate;
use super::{Component, World};
use crate::schema::Entity;
use crate::schema::flat::{Flat, Record};
use crate::schema::reader::Reader;
use crate::schema::writer::Writer;
use crate::transport::ClientId;

/// What a client's step may write to.
#[derive(Debug, Default)]
pub(super) struct Fence {
    /// A bit for each row.
    pub rows: Vec<u64>,
    /// What the step has spawned.
    pub spawned: Vec<Entity>,
    outside_id: u32,
}

impl Fence {
    pub fn open(&mut self, row: u32) {
        let (block, bit) = locate(row);
        self.rows.resize(self.rows.len().max(block + 1), 0);
        self.rows[block] |= bit;
    }

    pub fn block(&self, block: usize) -> u64 {
        self.rows.get(block).copied().unwrap_or(0)
    }
}

impl World {
    /// Makes an entity a client's player. The client owns it, looks from it and predicts it, and at
    /// each tick the entity has that client's input as a component.
    pub fn control(&mut self, entity: Entity, client: ClientId) {
        self.set_owner(entity, client);
        self.follow(client, entity);
        self.share(entity, "control", |old| !old.controlled, |new| new.controlled = true);
        self.set_predicted(entity, true);
    }

    /// Sets whether the entity's owner runs it ahead of the server. One that is predicted has its
    /// owner's input too. It takes a protocol with an [input](crate::ProtocolBuilder::input).
    pub fn set_predicted(&mut self, entity: Entity, predicted: bool) {
        self.share(
            entity,
            "set_predicted",
            |old| old.predicted != predicted,
            |new| new.predicted = predicted,
        );
        if self.contains(entity) && !self.is_client {
            self.players.insert(entity);
        }
    }

    /// Whether the entity's owner runs it ahead of the server. On a client: whether this one does.
    pub fn is_predicted(&self, entity: Entity) -> bool {
        self.row(entity).is_some_and(|row| self.sharing_at(row).predicted)
    }

    /// On a client: the entities that it owns, ascending.
    pub fn mine(&self) -> impl Iterator<Item = Entity> + '_ {
        self.players.iter().copied().filter(|&entity| self.is_mine(entity))
    }

    /// Says that the entity has jumped in this tick, so that no client shows it on the way.
    pub fn teleport(&mut self, entity: Entity) {
        if let Some(row) = self.writable_row(entity) {
            let jumps = &mut self.sharing_mut(row).jumps;
            *jumps = jumps.wrapping_add(1);
        }
    }

    /// Gives a new entity the owner of another, who predicts it if it predicts that one.
    pub(crate) fn inherit(&mut self, entity: Entity, parent: Entity) {
        let (owner, predicted) = (self.owner(parent), self.is_predicted(parent));
        match self.row(entity) {
            Some(row) if self.is_client => self.set_standing(row, predicted, predicted, 0),
            _ if owner.is_none() => {}
            _ => {
                self.set_owner(entity, owner);
                self.set_predicted(entity, predicted);
            }
        }
    }

    /// On a client: what the server says of an entity beside its components.
    pub(crate) fn set_standing(&mut self, row: u32, mine: bool, predicted: bool, jumps: u8) {
        let old = self.sharing_at(row);
        if (old.mine, old.predicted, old.jumps) != (mine, predicted, jumps) {
            let new = self.sharing_mut(row);
            (new.mine, new.predicted, new.jumps) = (mine, predicted, jumps);
            let entity = self.entity_at(row);
            _ = if mine { self.players.insert(entity) } else { self.players.remove(&entity) };
        }
    }

    /// On the server, the entities that may take an input. On a client, those that it owns.
    pub(crate) fn player_rows(&self) -> impl Iterator<Item = (Entity, u32)> + '_ {
        self.players.iter().filter_map(|&entity| Some((entity, self.row(entity)?)))
    }

    pub(crate) fn predicted_rows(&self) -> impl Iterator<Item = (Entity, u32)> + '_ {
        self.player_rows().filter(|&(_, row)| self.sharing_at(row).predicted)
    }

    /// Has the next snapshot take in every predicted entity, changed or not.
    pub(crate) fn touch_predicted(&mut self) {
        for (_, row) in self.predicted_rows().collect::<Vec<_>>() {
            self.note_reshaped(row);
        }
    }

    /// `record` has the layout of the schema's input.
    pub(crate) fn give_input(&mut self, row: u32, record: Record<'_>) {
        let (Some(input), column) = (self.schema.input_signal(), self.schema.len()) else { return };
        self.columns[column].read(
            row,
            input.description.ty(),
            &mut Reader::new(&input.layout, record),
        );
        self.attach(row, column as u16);
    }

    /// Lets only predicted entities be written. Spawns get ids that a replay of the tick repeats.
    pub(crate) fn raise_fence(&mut self, tick: u64) {
        let mut fence = Fence { outside_id: self.next_id, ..Fence::default() };
        self.predicted_rows().for_each(|(_, row)| fence.open(row));
        (self.next_id, self.fence) = (Entity::first_provisional_id(tick), Some(fence));
    }

    /// What was spawned and is not predicted is the server's business, and goes again.
    pub(crate) fn lower_fence(&mut self) {
        let Some(Fence { spawned, outside_id, .. }) = self.fence.take() else { return };
        self.next_id = outside_id;
        for entity in spawned {
            if !self.is_predicted(entity) {
                self.despawn(entity);
            }
        }
    }

    #[inline]
    pub(super) fn writable_row(&self, entity: Entity) -> Option<u32> {
        self.row(entity).filter(|&row| {
            let (block, bit) = locate(row);
            self.fence.as_ref().is_none_or(|fence| fence.block(block) & bit != 0)
        })
    }

    pub(crate) fn replicated_column<T: Component>(&self) -> Option<u16> {
        self.column_index::<T>().filter(|&column| usize::from(column) < self.schema.len())
    }

    /// A component that the row has, quantised.
    pub(crate) fn record(&self, row: u32, component: u16) -> Flat {
        let mut flat = Flat::default();
        Writer::append(self.schema.layout(component), &mut flat, |out| {
            self.column(self.schema.plain(component)).write(row, out)
        });
        flat
    }

    /// The same in its exact layout.
    pub(crate) fn exact_record(&self, row: u32, component: u16) -> Flat {
        self.record(row, self.schema.exact(component))
    }

    pub(crate) fn store_exact(&mut self, row: u32, component: u16, record: Record<'_>) {
        let schema = self.schema.clone();
        self.store_from(row, component, &mut Reader::new(schema.exact_layout(component), record));
    }

    /// Copies of the row's components that the protocol declares as local.
    pub(crate) fn save_locals(&self, row: u32) -> Vec<(u16, Arc<dyn Any + Send + Sync>)> {
        let columns = (0..).zip(&self.columns).skip(self.schema.len());
        columns.filter_map(|(index, column)| Some((index, column.save(row)?))).collect()
    }

    pub(crate) fn load_locals(&mut self, row: u32, saved: &[(u16, Arc<dyn Any + Send + Sync>)]) {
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
