//! Turning an entity of the world into rows: one with everything, and one for each audience.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::schema::flat::Flat;
use crate::schema::quantise::Fault;
use crate::schema::writer::Writer;
use crate::schema::{BuiltIn, Entity, MAX_ENTITY_BYTES, Schema};
use crate::snapshot::Seq;
use crate::snapshot::row::Row;
use crate::world::{Role, Warning, World};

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
    /// entity is too large to send. With `exact`, nothing is rounded.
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
        if !components.first().is_some_and(|&first| schema.is_described(first)) {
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
            role: Role::NONE,
            teleports: world.control_at(source).teleports,
            epoch: 0,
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

/// What one audience may have of an entity.
pub(super) struct Access<'a> {
    pub role: Role,
    pub epoch: u8,
    /// The components whose owner-only data it gets without being the owner.
    pub allowed: Option<&'a BTreeSet<u16>>,
    /// It is among the entity's predictors.
    pub predicts: bool,
}

impl Access<'_> {
    /// Whether it lacks a component, or a part of that.
    #[inline]
    fn is_limited(&self, schema: &Schema, component: u16) -> bool {
        let plain = schema.plain(component);
        if schema.is_described(plain) {
            let is_private = schema.at(plain).is_owner_only() || schema.layout(plain).has_private;
            is_private
                && !self.role.has(Role::OWNER)
                && !self.allowed.is_some_and(|it| it.contains(&plain))
        } else if schema.built_in(BuiltIn::Input) == Some(plain) {
            !self.predicts || self.role.player().is_some()
        } else {
            !self.predicts && schema.built_in(BuiltIn::Predictors) == Some(plain)
        }
    }
}

/// What an audience gets of `full`. It is `old` itself if that holds the same, and `None` if nothing is left.
pub(super) fn restrict(
    schema: &Schema,
    full: &Arc<Row>,
    access: &Access<'_>,
    old: Option<&Arc<Row>>,
) -> Option<Arc<Row>> {
    let Access { role, epoch, .. } = *access;
    if role == Role::NONE && !full.components.iter().any(|&it| access.is_limited(schema, it)) {
        return Some(full.clone());
    }
    // The epoch travels only to a client that writes.
    let has_epoch = role.writing() != Role::NONE && !schema.client_written().is_empty();
    let mut row = Row {
        entity: full.entity,
        source: full.source,
        role,
        teleports: full.teleports,
        epoch: if has_epoch { epoch } else { 0 },
        ..Row::default()
    };
    for (component, record) in full.records(schema) {
        match access.is_limited(schema, component) {
            false => row.flat.push(record),
            true if schema.at(component).is_owner_only() || !schema.is_described(component) => {
                continue;
            }
            true => row.flat.push_public(schema.layout(component), record),
        }
        row.components.push(component);
    }
    row.components.first().is_some_and(|&first| schema.is_described(first)).then(|| reuse(old, row))
}

fn reuse(old: Option<&Arc<Row>>, new: Row) -> Arc<Row> {
    old.filter(|old| old.same_state(&new)).cloned().unwrap_or_else(|| Arc::new(new))
}
