//! Who owns each entity, whose input it gets, and what a client predicts.

use std::collections::BTreeSet;

use super::column::locate;
use crate::schema::Entity;
use crate::transport::ClientId;

/// One entity's owner, and whether it is controlled and predicted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Control {
    /// Only the server knows it.
    pub owner: Option<ClientId>,
    /// On a client: the server says that this client is the owner.
    pub is_mine: bool,
    /// It gets its owner's input.
    pub is_controlled: bool,
    /// Its owner runs it ahead of the server.
    pub is_predicted: bool,
    /// A count that wraps. When it changes, nothing is blended across the change.
    pub teleports: u8,
    /// A count that wraps. It changes when the server overrules the owner's writes, and fences off
    /// those that are on their way.
    pub epoch: u8,
    /// How often the owner has teleported the entity in this epoch.
    pub own_teleports: u8,
    /// On a client: `teleports` when the epoch began. Since then that counts only echoes of its own.
    pub epoch_teleports: u8,
    /// On the server: the last teleport came with a write of the owner.
    pub is_owners_teleport: bool,
    /// On the server: the input that it has is a player's, and not one that the game has given it.
    pub has_players_input: bool,
}

impl Control {
    /// Whose input it gets.
    pub fn player(&self) -> Option<ClientId> {
        self.owner.filter(|_| self.is_controlled || self.is_predicted)
    }

    /// Control is given to a client, and does not pass on with the entity.
    pub(super) fn set_owner(&mut self, owner: Option<ClientId>) {
        if self.owner != owner {
            self.is_predicted &= !self.is_controlled;
            (self.owner, self.is_controlled) = (owner, false);
            self.overrule();
        }
    }

    pub(super) fn overrule(&mut self) {
        (self.epoch, self.own_teleports) = (self.epoch.wrapping_add(1), 0);
    }
}

#[derive(Debug, Default)]
pub(super) struct Ownership {
    /// By row, as far as any row has had one.
    controls: Vec<Control>,
    /// On the server, the entities that may take an input. On a client, those that it owns.
    players: BTreeSet<Entity>,
}

impl Ownership {
    #[inline]
    pub fn get(&self, row: u32) -> Control {
        self.controls.get(row as usize).copied().unwrap_or_default()
    }

    /// Returns whether that is a change.
    pub fn set(&mut self, entity: Entity, row: u32, control: Control) -> bool {
        if self.get(row) == control {
            return false;
        }
        self.controls.resize(self.controls.len().max(row as usize + 1), Control::default());
        self.controls[row as usize] = control;
        if control.is_mine || control.is_controlled || control.is_predicted {
            self.players.insert(entity);
        } else {
            self.players.remove(&entity);
        }
        true
    }

    /// Ascending.
    pub fn players(&self) -> impl Iterator<Item = Entity> + '_ {
        self.players.iter().copied()
    }
}

/// What a client's step may write to: its predicted entities, and what it spawns.
#[derive(Debug)]
pub(super) struct PredictionScope {
    /// A bit for each row.
    rows: Vec<u64>,
    spawned: Vec<Entity>,
    /// The world's next id outside the step.
    outside_id: u32,
}

impl PredictionScope {
    pub fn new(predicted_rows: impl Iterator<Item = u32>, outside_id: u32) -> Self {
        let mut scope = Self { rows: Vec::new(), spawned: Vec::new(), outside_id };
        predicted_rows.for_each(|row| scope.add_row(row));
        scope
    }

    pub fn add_spawned(&mut self, entity: Entity, row: u32) {
        self.add_row(row);
        self.spawned.push(entity);
    }

    fn add_row(&mut self, row: u32) {
        let (block, bit) = locate(row);
        self.rows.resize(self.rows.len().max(block + 1), 0);
        self.rows[block] |= bit;
    }

    /// The writable rows of one block, as bits.
    pub fn block(&self, block: usize) -> u64 {
        self.rows.get(block).copied().unwrap_or(0)
    }

    pub fn contains(&self, row: u32) -> bool {
        let (block, bit) = locate(row);
        self.block(block) & bit != 0
    }

    /// Returns what the step has spawned, and the world's next id.
    pub fn end(self) -> (Vec<Entity>, u32) {
        (self.spawned, self.outside_id)
    }
}
