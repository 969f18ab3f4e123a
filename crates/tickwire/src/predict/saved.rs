//! The state of a client's predicted entities at one tick, with nothing rounded.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::schema::flat::{Flat, Record, sign_extend};
use crate::schema::layout::{LaneKind, Layout};
use crate::schema::{ComponentId, Entity, Schema};
use crate::world::World;

#[derive(Debug, Clone, Default)]
pub(super) struct SavedEntity {
    pub jumps: u8,
    /// Ascending, in their exact layouts.
    pub components: Vec<(u16, Flat)>,
    /// Those that the owner writes. They are no part of the prediction, and only outlive a wrong despawn.
    written: Vec<(u16, Flat)>,
    /// The components that never travel, by column.
    locals: Vec<(u16, Arc<dyn Any + Send + Sync>)>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Saved(pub BTreeMap<Entity, SavedEntity>);

impl SavedEntity {
    pub fn get(&self, component: u16) -> Option<&Flat> {
        self.components.iter().find(|(other, _)| *other == component).map(|(_, record)| record)
    }

    pub fn is_shaped_like(&self, other: &Self) -> bool {
        self.components.iter().map(|(id, _)| id).eq(other.components.iter().map(|(id, _)| id))
    }

    /// The first field that differs.
    pub fn difference(&self, other: &Self, schema: &Schema) -> Option<Difference> {
        if self.jumps != other.jumps {
            return Some(Difference::default());
        }
        self.components.iter().chain(&other.components).find_map(|&(component, _)| {
            match self.get(component).zip(other.get(component)) {
                Some((ours, theirs)) => {
                    differing_field(schema.exact_layout(component), ours.all(), theirs.all())
                }
                None => Some(Difference { field: schema.at(component).name().into(), error: None }),
            }
        })
    }
}

/// As in a [`Misprediction`](super::Misprediction).
#[derive(Debug, Default)]
pub(super) struct Difference {
    pub field: String,
    pub error: Option<f64>,
}

/// Platforms differ in the last bits of a sine, so a float may be off by a small part of its step.
fn differing_field(layout: &Layout, ours: Record<'_>, theirs: Record<'_>) -> Option<Difference> {
    let mut lanes = layout.lanes.iter().zip(ours.lanes.iter().zip(theirs.lanes));
    let number = lanes.find_map(|(lane, (&ours, &theirs))| {
        let error = match lane.kind {
            LaneKind::F32 => (f32::from_bits(ours as u32) - f32::from_bits(theirs as u32)).into(),
            LaneKind::F64 => f64::from_bits(ours) - f64::from_bits(theirs),
            LaneKind::Int { bits, signed } => {
                let [ours, theirs] = [ours, theirs].map(|lane| {
                    if signed { sign_extend(lane, bits).into() } else { i128::from(lane) }
                });
                (ours - theirs) as f64
            }
        };
        (ours != theirs && (error.is_nan() || error.abs() > lane.tolerance))
            .then(|| Difference { field: lane.path.clone(), error: Some(error) })
    });
    let mut parts = layout.parts.iter().zip(ours.parts.iter().zip(theirs.parts));
    number.or_else(|| {
        let (part, _) = parts.find(|(_, (ours, theirs))| ours != theirs)?;
        Some(Difference { field: part.path.clone(), error: None })
    })
}

impl Saved {
    /// What the world holds now. It held `before` when it last forgot its changes, as it does here.
    pub fn take(world: &mut World, before: &Self) -> Self {
        let save = |(entity, row): (Entity, u32)| {
            let record = |&component: &u16| {
                let known = before.0.get(&entity).and_then(|before| before.get(component));
                let unchanged = known.filter(|_| !world.column(component).was_written(row));
                (
                    component,
                    unchanged.cloned().unwrap_or_else(|| world.exact_record(row, component)),
                )
            };
            let (written, components) = (world.replicated_at(row).iter().map(record))
                .partition(|(id, _)| world.schema().at(*id).is_written_by_owner());
            (
                entity,
                SavedEntity {
                    jumps: world.sharing_at(row).jumps,
                    components,
                    written,
                    locals: world.save_locals(row),
                },
            )
        };
        let saved = Self(world.predicted_rows().map(save).collect());
        world.forget_changes();
        saved
    }

    /// Makes a world that holds `shown` hold this instead, but for what never travels.
    pub fn restore(&self, world: &mut World, shown: &Self) {
        for gone in shown.0.keys().filter(|entity| !self.0.contains_key(entity)) {
            world.despawn(*gone);
        }
        let nothing = SavedEntity::default();
        for (&entity, saved) in &self.0 {
            let lost = if world.contains(entity) { &[][..] } else { &saved.written };
            let (row, old) = (world.row_or_spawn(entity), shown.0.get(&entity).unwrap_or(&nothing));
            world.set_standing(row, true, true, saved.jumps);
            for (component, _) in old.components.iter().filter(|(id, _)| saved.get(*id).is_none()) {
                world.remove_value(entity, ComponentId(*component));
            }
            for (component, record) in saved
                .components
                .iter()
                .filter(|(id, record)| old.get(*id) != Some(record))
                .chain(lost)
            {
                world.store_exact(row, *component, record.all());
            }
        }
        world.forget_changes();
    }

    /// Brings back the components that never travel, for the entities that are there.
    pub fn restore_locals(&self, world: &mut World) {
        for (&entity, saved) in &self.0 {
            world.row(entity).into_iter().for_each(|row| world.load_locals(row, &saved.locals));
        }
    }

    /// The first entity that differs, with its field.
    pub fn difference(&self, other: &Self, schema: &Schema) -> Option<(Entity, Difference)> {
        self.0.keys().chain(other.0.keys()).find_map(|&entity| {
            let field = match self.0.get(&entity).zip(other.0.get(&entity)) {
                Some((ours, theirs)) => ours.difference(theirs, schema)?,
                None => Difference::default(),
            };
            Some((entity, field))
        })
    }

    pub fn rename(&mut self, old: Entity, new: Entity) {
        if let Some(saved) = self.0.remove(&old) {
            self.0.insert(new, saved);
        }
    }
}
