//! Turning an entity of the world into rows: one with everything, and one for each audience.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use crate::schema::flat::Flat;
use crate::schema::quantise::Fault;
use crate::schema::writer::Writer;
use crate::schema::{BuiltIn, Entity, MAX_ENTITY_BYTES, Schema};
use crate::snapshot::Seq;
use crate::snapshot::arena::{Arena, RowId};
use crate::snapshot::row::{Head, RowBuf};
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
    row: RowBuf,
}

impl Quantiser {
    /// The entity's state now. It is `old` itself if nothing changed by a whole step, or if the
    /// entity is too large to send. With `exact`, nothing is rounded.
    pub fn quantise(
        &mut self,
        (world, source): (&World, u32),
        old: Option<RowId>,
        exact: bool,
        seq: Seq,
        arena: &mut Arena,
    ) -> Option<RowId> {
        let (schema, storage) = (world.schema(), world.storage());
        let (entity, components) = (storage.entity_at(source), storage.replicated_at(source));
        let is_outdated = !self.oversized.is_empty() && self.oversized.remove(&(source, exact));
        if !components.first().is_some_and(|&first| schema.is_described(first)) {
            return None;
        }
        let form = |&component: &u16| if exact { schema.exact(component) } else { component };
        let head = Head {
            entity,
            source,
            teleports: world.control_at(source).teleports,
            ..Head::default()
        };
        let mut row = std::mem::take(&mut self.row);
        row.start(schema, head, components.iter().map(form));
        let (mut records, mut old_records) =
            (row.all_mut(), old.map(|old| arena.get(old).records(schema)));
        for (&plain, component) in components.iter().zip(components.iter().map(form)) {
            let (column, layout) = (storage.column(plain), schema.layout(component));
            let (mut record, before) = (
                records.split_off(layout),
                old_records.as_mut().and_then(|old| old.seek(component)),
            );
            if let Some(before) = before.filter(|_| !is_outdated && !column.was_written(source)) {
                record.copy_from(before);
                continue;
            }
            let old_parts = before.map_or(&[][..], |before| before.parts);
            if let Some((field, fault)) =
                Writer::fill(layout, record, old_parts, |out| column.write(source, out))
            {
                self.report_fault(entity, component, field, fault, seq);
            }
        }
        self.row = row;
        if let bytes = self.row.row().weight(schema)
            && bytes > MAX_ENTITY_BYTES
        {
            if self.is_due((components[0], 0, None), seq) {
                self.warnings.push(Warning::EntityTooLarge { entity, bytes });
            }
            self.oversized.insert((source, exact));
            return old;
        }
        self.keep(old, arena)
    }

    /// What an audience gets of `full`. It is `old` itself if that holds the same, and `None` if nothing is left.
    #[inline]
    pub fn restrict(
        &mut self,
        schema: &Schema,
        full: RowId,
        access: &Access<'_>,
        old: Option<RowId>,
        arena: &mut Arena,
    ) -> Option<RowId> {
        let (&Access { role, epoch, .. }, whole) = (access, arena.get(full));
        if role == Role::NONE && !whole.components().iter().any(|&it| access.is_limited(schema, it))
        {
            return Some(full);
        }
        let is_kept = |component: u16| {
            !access.is_limited(schema, component)
                || schema.is_described(component) && !schema.at(component).is_owner_only()
        };
        let components = whole.components().iter().copied().filter(|&it| is_kept(it));
        components.clone().next().filter(|&first| schema.is_described(first))?;
        // The epoch travels only to a client that writes.
        let has_epoch = role.writing() != Role::NONE && !schema.client_written().is_empty();
        self.row.start(
            schema,
            Head { role, epoch: if has_epoch { epoch } else { 0 }, ..whole.head() },
            components,
        );
        let mut records = self.row.all_mut();
        for (component, record) in whole.records(schema).filter(|it| is_kept(it.0)) {
            let (layout, mut public) = (schema.layout(component), Flat::default());
            let is_limited = access.is_limited(schema, component);
            if is_limited {
                public.push_public(layout, record);
            }
            records.split_off(layout).copy_from(if is_limited { public.all() } else { record });
        }
        self.keep(old, arena)
    }

    /// Another row that holds the same.
    pub fn duplicate(&mut self, row: RowId, arena: &mut Arena) -> Option<RowId> {
        self.row.clone_row(arena.get(row));
        arena.add(&mut self.row)
    }

    /// The row that has just been made, or `old` if that holds the same.
    #[inline]
    fn keep(&mut self, old: Option<RowId>, arena: &mut Arena) -> Option<RowId> {
        old.filter(|&old| arena.get(old).same_state(self.row.row()))
            .or_else(|| arena.add(&mut self.row))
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
