//! The game's state as tickwire keeps it: a copy of all that is registered.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use bevy_ecs::prelude::*;
use tickwire::Wire;

use super::ids::{self, NextId};
use super::tables::{Rows, Tables};
use super::{Simulated, SimulationId, StateError};
use crate::binding::put;

/// The state type of a [`NetSession`](super::NetSession)'s session. Only the plugin makes one.
#[derive(Wire, Debug, Clone)]
pub struct LockstepState {
    spawned: u32,
    entities: Vec<u32>,
    /// By the name of the type, which a desync then tells with the number of the entity.
    types: BTreeMap<String, Rows>,
    /// Tells one copy from another at no cost. It is zero in a state that was loaded from bytes.
    #[wire(skip)]
    pub(super) serial: u64,
}

impl LockstepState {
    pub(super) fn save(world: &World) -> Result<Self, StateError> {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let entities = ids::all(world);
        let mut types = BTreeMap::new();
        for (&name, table) in &world.resource::<Tables>().0 {
            types.insert(name.to_owned(), (table.save)(world, &entities)?);
        }
        Ok(Self {
            spawned: world.resource::<NextId>().0,
            entities: entities.into_keys().collect(),
            types,
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
        })
    }

    /// Makes Bevy's world hold this. An entity that is in both stays the same entity.
    pub(super) fn restore(&self, world: &mut World) -> Result<(), StateError> {
        let tables = &world.resource::<Tables>().0;
        if !tables.keys().eq(self.types.keys()) {
            let ours = Vec::from_iter(tables.keys().copied()).join(", ");
            return Err(StateError(format!(
                "the match has other types in its state than this app has registered: {ours}"
            )));
        }
        let decoded = tables.values().zip(self.types.values()).map(|(it, rows)| (it.decode)(rows));
        let decoded = decoded.collect::<Result<Vec<_>, _>>()?;

        let present = ids::all(world);
        let mut entities = BTreeMap::new();
        for id in BTreeSet::from_iter(self.entities.iter().copied()) {
            let entity = present.get(&id).copied();
            entities.insert(id, entity.unwrap_or_else(|| world.spawn(SimulationId(id)).id()));
        }
        decoded.iter().for_each(|table| table.insert(world, &entities));
        decoded.iter().for_each(|table| table.remove(world, &entities));
        entities.values().for_each(|&entity| put(world, entity, Some(Simulated)));
        // These go last, so that none takes along a child that stays. Observers may have spawned some just now.
        for entity in Vec::from_iter(crate::unfiltered::with::<Simulated>(world)) {
            let id = world.get::<SimulationId>(entity);
            if id.and_then(|id| entities.get(&id.0)) != Some(&entity) {
                _ = world.try_despawn(entity);
            }
        }
        world.resource_mut::<NextId>().0 = self.spawned;
        Ok(())
    }
}
