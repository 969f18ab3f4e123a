//! The state of a client's predicted entities at one tick, with nothing rounded.

use std::collections::BTreeMap;

use crate::schema::flat::{Flat, Record, sign_extend};
use crate::schema::layout::{Layout, ScalarKind};
use crate::schema::{ComponentId, Entity, Schema};
use crate::world::{Ending, SavedLocals, World};

#[derive(Debug, Clone, Default)]
pub(super) struct SavedEntity {
    pub teleports: u8,
    /// Ascending, in their exact layouts.
    pub components: Vec<(u16, Flat)>,
    /// Those that the owner writes. They are no part of the prediction, and only outlive a wrong despawn.
    written: Vec<(u16, Flat)>,
    /// The components that never travel, by column.
    locals: SavedLocals,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Saved(pub BTreeMap<Entity, SavedEntity>);

impl SavedEntity {
    pub fn get(&self, component: u16) -> Option<&Flat> {
        self.components.iter().find(|(other, _)| *other == component).map(|(_, record)| record)
    }

    /// As it was when it was despawned.
    pub fn ended(mut self, ending: Ending) -> Self {
        self.teleports = ending.teleports;
        for (component, last) in ending.records {
            if let Some((_, record)) = self.components.iter_mut().find(|(id, _)| *id == component) {
                *record = last;
            }
        }
        self
    }

    pub fn is_shaped_like(&self, other: &Self) -> bool {
        self.components.iter().map(|(id, _)| id).eq(other.components.iter().map(|(id, _)| id))
    }

    /// The first field that differs. Handles for which `stands_for` holds count as the same.
    pub fn difference(
        &self,
        other: &Self,
        schema: &Schema,
        stands_for: StandsFor<'_>,
    ) -> Option<Difference> {
        if self.teleports != other.teleports {
            return Some(Difference::default());
        }
        self.components.iter().chain(&other.components).find_map(|&(component, _)| {
            match self.get(component).zip(other.get(component)) {
                Some((ours, theirs)) => differing_field(
                    schema.exact_layout(component),
                    ours.all(),
                    theirs.all(),
                    stands_for,
                ),
                None => Some(Difference { field: schema.at(component).name().into(), error: None }),
            }
        })
    }
}

/// Whether a handle that this client has made up can be one of the server's.
pub(super) type StandsFor<'a> = &'a dyn Fn(Entity, Entity) -> bool;

/// As in a [`Misprediction`](super::Misprediction).
#[derive(Debug, Default)]
pub(super) struct Difference {
    pub field: String,
    pub error: Option<f64>,
}

/// Platforms differ in the last bits of a sine, so a float may be off by a small part of its step.
fn differing_field(
    layout: &Layout,
    ours: Record<'_>,
    theirs: Record<'_>,
    stands_for: StandsFor<'_>,
) -> Option<Difference> {
    let mut scalars = layout.scalars.iter().zip(ours.scalars.iter().zip(theirs.scalars));
    let number = scalars.find_map(|(scalar, (&ours, &theirs))| {
        let error = match scalar.kind {
            ScalarKind::F32 => (f32::from_bits(ours as u32) - f32::from_bits(theirs as u32)).into(),
            ScalarKind::F64 => f64::from_bits(ours) - f64::from_bits(theirs),
            ScalarKind::Int { bits: Entity::BITS, signed: false }
                if stands_for(Entity::from_bits(ours), Entity::from_bits(theirs)) =>
            {
                0.0
            }
            ScalarKind::Int { bits, signed } => {
                let [ours, theirs] = [ours, theirs].map(|scalar| {
                    if signed { sign_extend(scalar, bits).into() } else { i128::from(scalar) }
                });
                (ours - theirs) as f64
            }
        };
        (ours != theirs && (error.is_nan() || error.abs() > scalar.tolerance))
            .then(|| Difference { field: scalar.path.clone(), error: Some(error) })
    });
    let mut parts = layout.parts.iter().zip(ours.parts.iter().zip(theirs.parts));
    number.or_else(|| {
        let (part, _) = parts.find(|(slot, (ours, theirs))| {
            let Some(item) = slot.item().filter(|_| ours != theirs && ours.len() == theirs.len())
            else {
                return ours != theirs;
            };
            let differs =
                |at| differing_field(item, ours.item(item, at), theirs.item(item, at), stands_for);
            (0..ours.len()).any(|at| differs(at).is_some())
        })?;
        Some(Difference { field: part.path.clone(), error: None })
    })
}

impl Saved {
    /// Saves the predicted entities, and clears the change bits. What has not changed is taken from `before`.
    pub fn take(world: &mut World, before: &Self) -> Self {
        let save = |(entity, row): (Entity, u32)| {
            let record = |&component: &u16| {
                let known = before.0.get(&entity).and_then(|before| before.get(component));
                let unchanged =
                    known.filter(|_| !world.storage().column(component).was_written(row));
                (
                    component,
                    unchanged
                        .cloned()
                        .unwrap_or_else(|| world.storage().exact_record(row, component)),
                )
            };
            let (written, components) = (world.storage().replicated_at(row).iter().map(record))
                .partition(|(id, _)| world.schema().at(*id).is_written_by_owner());
            (
                entity,
                SavedEntity {
                    teleports: world.control_at(row).teleports,
                    components,
                    written,
                    locals: world.storage().save_locals(row),
                },
            )
        };
        let saved = Self(world.predicted_rows().map(save).collect());
        world.storage_mut().forget_changes();
        saved
    }

    /// Makes a world that holds `shown` hold this instead, but for what never travels.
    pub fn restore(&self, world: &mut World, shown: &Self) {
        for gone in shown.0.keys().filter(|entity| !self.0.contains_key(entity)) {
            world.park(*gone);
        }
        let nothing = SavedEntity::default();
        for (&entity, saved) in &self.0 {
            let lost = if world.contains(entity) { &[][..] } else { &saved.written };
            let (row, old) = (world.unpark(entity), shown.0.get(&entity).unwrap_or(&nothing));
            world.mirror_control(row, true, true, saved.teleports);
            for (component, _) in old.components.iter().filter(|(id, _)| saved.get(*id).is_none()) {
                world.remove_value(entity, ComponentId(*component));
            }
            for (component, record) in saved
                .components
                .iter()
                .filter(|(id, record)| old.get(*id) != Some(record))
                .chain(lost)
            {
                world.storage_mut().store_exact(row, *component, record.all());
            }
        }
        world.storage_mut().forget_changes();
    }

    /// Brings back the components that never travel, for the entities that are there.
    pub fn restore_locals(&self, world: &mut World) {
        for (&entity, saved) in &self.0 {
            if let Some(row) = world.storage().row(entity) {
                world.storage_mut().load_locals(row, &saved.locals);
            }
        }
    }

    /// The first entity that differs from the server's state, with its field.
    pub fn difference(&self, theirs: &Self, schema: &Schema) -> Option<(Entity, Difference)> {
        // A spawn that lived between two snapshots never learned the server's handle.
        let stands_for = |own: Entity, other: Entity| {
            let is_gone = !self.0.contains_key(&own) && !theirs.0.contains_key(&other);
            own.is_provisional() && other != Entity::NONE && is_gone
        };
        self.0.keys().chain(theirs.0.keys()).find_map(|&entity| {
            let field = match self.0.get(&entity).zip(theirs.0.get(&entity)) {
                Some((ours, theirs)) => ours.difference(theirs, schema, &stands_for)?,
                None => Difference::default(),
            };
            Some((entity, field))
        })
    }

    /// Gives entities the server's handles, wherever they are named.
    pub fn rename(&mut self, handles: &BTreeMap<Entity, Entity>, schema: &Schema) {
        let rename = |entity| handles.get(&entity).copied().unwrap_or(entity);
        for (entity, mut saved) in std::mem::take(&mut self.0) {
            for (component, record) in saved.components.iter_mut().chain(&mut saved.written) {
                let layout = schema.exact_layout(*component);
                if layout.has_entities() {
                    *record = layout.map_entities(record.all(), &rename);
                }
            }
            self.0.insert(rename(entity), saved);
        }
    }
}
