//! Interpolation: the entities that a client does not predict, drawn between two snapshots.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::schema::Entity;
use crate::snapshot::Row;
use crate::snapshot::receive::Receiver;
use crate::world::World;

#[derive(Debug)]
pub(super) struct Interpolation {
    world: World,
    /// The entities that may look different in the next frame, each with the row that it shows.
    moving: BTreeMap<Entity, Option<Arc<Row>>>,
    predicted: BTreeSet<Entity>,
    /// What has been drawn since the game last asked, if it ever has.
    dirty: Option<BTreeSet<Entity>>,
}

impl Interpolation {
    pub fn new(world: World) -> Self {
        Self { world, moving: BTreeMap::new(), predicted: BTreeSet::new(), dirty: None }
    }

    pub fn world(&self) -> &World {
        &self.world
    }

    pub fn world_mut(&mut self) -> &mut World {
        &mut self.world
    }

    pub fn note_changed(&mut self, entity: Entity) {
        if let Some(dirty) = &mut self.dirty {
            dirty.insert(entity);
        }
    }

    pub fn take_dirty(&mut self) -> Vec<Entity> {
        let all =
            self.dirty.replace(BTreeSet::new()).unwrap_or_else(|| self.world.entities().collect());
        all.into_iter().filter(|entity| entity.id().is_some()).collect()
    }

    /// Takes out the entities that were predicted and no longer are.
    pub fn set_predicted(&mut self, entities: impl Iterator<Item = Entity>) {
        let before = std::mem::replace(&mut self.predicted, entities.collect());
        for &entity in before.difference(&self.predicted) {
            self.world.despawn(entity);
            self.moving.insert(entity, None);
        }
    }

    /// Shows the others at `time`. Motion goes on for `reach` ticks where news is missing.
    pub fn show(&mut self, receiver: &mut Receiver, time: f64, reach: f64) {
        for entity in receiver.take_dirty() {
            self.moving.entry(entity).or_default();
        }
        let (_, mirror) = receiver.history();
        if let Some(dirty) = &mut self.dirty {
            dirty.extend(self.moving.keys().chain(&self.predicted));
        }
        self.moving.retain(|&entity, shown| {
            if self.predicted.contains(&entity) {
                return false;
            }
            let pose = receiver.pose(entity, time, reach);
            match pose {
                Some(pose) => mirror.draw(&mut self.world, shown.as_deref(), pose),
                None => _ = mirror.local(entity).map(|local| self.world.despawn(local)),
            }
            *shown = pose.map(|pose| pose.row().clone());
            // One that was carried on too far has to come back once it is known to rest.
            receiver.resting_since(entity).is_none_or(|last| time < last as f64)
        });
    }
}
