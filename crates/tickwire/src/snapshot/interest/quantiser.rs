//! Turning an entity of the world into rows: one with everything, and one for each audience.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::schema::flat::Flat;
use crate::schema::quantise::Fault;
use crate::schema::writer::Writer;
use crate::schema::{Entity, MAX_ENTITY_BYTES, Schema};
use crate::snapshot::Seq;
use crate::snapshot::row::Row;
use crate::world::{Warning, World};

/// The snapshots that pass before the same mistake is reported again.
const WARNING_INTERVAL: Seq = 1024;

#[derive(Debug, Default)]
pub(super) struct Quantiser {
    /// When each component was last the cause of a warning, by field and kind of mistake.
    reported: HashMap<(u16, usize, Option<Fault>), Seq>,
    /// The rows that were too large, and so have writes that their last state lacks.
    oversized: HashSet<(u32, bool)>,
    pub warnings: Vec<Warning>,
}

impl Quantiser {
    /// The entity's state now. It is `old` itself if nothing changed by a whole step, or if the
    /// entity is too large to send. With `exact`, it is as its owner gets it to predict.
    pub fn quantise(
        &mut self,
        world: &World,
        source: u32,
        old: Option<&Arc<Row>>,
        exact: bool,
        seq: Seq,
    ) -> Option<Arc<Row>> {
        let (schema, entity, components) = (
            world.schema(),
            world.storage().entity_at(source),
            world.storage().replicated_at(source),
        );
        let is_outdated = !self.oversized.is_empty() && self.oversized.remove(&(source, exact));
        if components.is_empty() {
            return None;
        }
        let mut flat = Flat::default();
        let mut old_records = old.map(|old| old.records(schema));
        let form = |&component: &u16| if exact { schema.exact(component) } else { component };
        for (&plain, component) in components.iter().zip(components.iter().map(form)) {
            let (column, before) = (
                world.storage().column(plain),
                old_records.as_mut().and_then(|old| old.seek(component)),
            );
            if let Some(before) = before.filter(|_| !is_outdated && !column.was_written(source)) {
                flat.push(before);
                continue;
            }
            let first_part = flat.parts.len();
            if let Some((field, fault)) =
                Writer::append(schema.layout(component), &mut flat, |out| column.write(source, out))
            {
                self.report_fault(entity, component, field, fault, seq);
            }
            // An equal part is shared, which saves memory and makes comparing it quick.
            let parts = flat.parts[first_part..]
                .iter_mut()
                .zip(before.map_or(&[][..], |before| before.parts));
            parts.filter(|(new, old)| *new == *old).for_each(|(new, old)| new.clone_from(old));
        }
        let row = Row {
            entity,
            mine: exact,
            teleports: world.control_at(source).teleports,
            epoch: if exact { epoch_of(world, source) } else { 0 },
            source,
            components: components.iter().map(form).collect(),
            flat,
        };
        if let bytes = row.weight(schema)
            && bytes > MAX_ENTITY_BYTES
        {
            if self.is_due((components[0], 0, None), seq) {
                self.warnings.push(Warning::EntityTooLarge { entity, bytes });
            }
            self.oversized.insert((source, exact));
            return old.cloned();
        }
        Some(reuse(old, row))
    }

    #[cold]
    fn report_fault(
        &mut self,
        entity: Entity,
        component: u16,
        field: &str,
        fault: Fault,
        seq: Seq,
    ) {
        if self.is_due((component, field.as_ptr().addr(), Some(fault)), seq) {
            self.warnings.push(Warning::of_fault(entity, field, fault));
        }
    }

    fn is_due(&mut self, cause: (u16, usize, Option<Fault>), seq: Seq) -> bool {
        let due = self.reported.get(&cause).is_none_or(|&last| seq - last >= WARNING_INTERVAL);
        if due {
            self.reported.insert(cause, seq);
        }
        due
    }
}

/// What an audience gets of `full`: the owner-only data of the components that it is `allowed`,
/// and no more. An owner gets the `epoch` too. It is `old` itself if that holds the same, and `None` if nothing is left.
pub(super) fn restrict(
    schema: &Schema,
    full: &Arc<Row>,
    epoch: Option<u8>,
    allowed: impl Fn(u16) -> bool,
    old: Option<&Arc<Row>>,
) -> Option<Arc<Row>> {
    let mine = epoch.is_some();
    let withheld = |component| {
        (schema.at(component).is_owner_only() || schema.layout(component).has_private)
            && !allowed(component)
    };
    if !mine && !full.components.iter().copied().any(withheld) {
        return Some(full.clone());
    }
    let mut row = Row {
        entity: full.entity,
        source: full.source,
        mine,
        teleports: full.teleports,
        epoch: epoch.unwrap_or(0),
        ..Row::default()
    };
    for (component, record) in full.records(schema) {
        match withheld(component) {
            false => row.flat.push(record),
            true if schema.at(component).is_owner_only() => continue,
            true => row.flat.push_public(schema.layout(component), record),
        }
        row.components.push(component);
    }
    (!row.components.is_empty()).then(|| reuse(old, row))
}

/// It travels only in a game whose owners write.
pub(super) fn epoch_of(world: &World, source: u32) -> u8 {
    if world.schema().has_owner_written() { world.control_at(source).epoch } else { 0 }
}

fn reuse(old: Option<&Arc<Row>>, new: Row) -> Arc<Row> {
    old.filter(|old| old.same_state(&new)).cloned().unwrap_or_else(|| Arc::new(new))
}
