//! The world to draw: other entities a little in the past, and the client's own in the present.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::schema::Entity;
use crate::snapshot::Row;
use crate::snapshot::receive::Receiver;
use crate::world::World;

#[derive(Debug)]
pub(crate) struct View {
    pub world: World,
    /// The entities that may look different in the next frame, each with the row that it shows.
    moving: BTreeMap<Entity, Option<Arc<Row>>>,
    predicted: BTreeSet<Entity>,
    /// What has been drawn since the game last asked, if it ever has.
    pub stirred: Option<BTreeSet<Entity>>,
}

impl View {
    pub fn new(world: World) -> Self {
        Self { world, moving: BTreeMap::new(), predicted: BTreeSet::new(), stirred: None }
    }

    pub fn take_stirred(&mut self) -> Vec<Entity> {
        let all = self
            .stirred
            .replace(BTreeSet::new())
            .unwrap_or_else(|| self.world.entities().collect());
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
        for entity in receiver.take_stirred() {
            self.moving.entry(entity).or_default();
        }
        let (_, mirror) = receiver.past();
        if let Some(stirred) = &mut self.stirred {
            stirred.extend(self.moving.keys().chain(&self.predicted));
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
