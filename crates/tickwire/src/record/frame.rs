//! One snapshot in a recording, as what has changed since the one before.
//!
//! It is plainer than the snapshot codec and has no model, so that playing can start at any key and the
//! codec is free to change.

use std::collections::BTreeMap;

use crate::event::EventRecord;
use crate::limits::MAX_CLIENT_STATE_BYTES;
use crate::schema::flat::{Flat, Part};
use crate::schema::packed::{Unpacker, pack, pack_change};
use crate::schema::{BuiltIn, Entity, Schema};
use crate::wire::bits::BitWriter;
use crate::wire::bytes::Malformed;
use crate::world::{Role, World};

/// What a row counts for beside its values, in bytes.
const ROW_WEIGHT: usize = 128;

/// Nobody predicts a recording, so of the built-in components it has only the parent.
pub(super) fn is_recorded(schema: &Schema, component: u16) -> bool {
    schema.is_described(component) || schema.built_in(BuiltIn::Parent) == Some(component)
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Row {
    pub is_mine: bool,
    pub teleports: u8,
    /// Ascending.
    pub components: Vec<(u16, Flat)>,
}

#[derive(Debug, Default)]
pub(super) struct Rows {
    pub by_entity: BTreeMap<Entity, Row>,
    weight: usize,
}

impl Row {
    fn of(world: &World, row: u32) -> Self {
        let (control, components) =
            (world.control_at(row), world.storage().replicated_at(row).iter());
        let components = components.filter(|&&it| is_recorded(world.schema(), it));
        let components = components.map(|&it| (it, world.storage().record(row, it))).collect();
        Self { is_mine: control.role.has(Role::OWNER), teleports: control.teleports, components }
    }

    pub fn get(&self, component: u16) -> Option<&Flat> {
        let at = self.components.binary_search_by_key(&component, |it| it.0).ok()?;
        Some(&self.components[at].1)
    }

    fn shape(&self) -> (bool, u8, Vec<u16>) {
        (self.is_mine, self.teleports, self.components.iter().map(|it| it.0).collect())
    }

    fn put(&self, old: &Self, schema: &Schema, out: &mut BitWriter) {
        out.flag(self.shape() != old.shape());
        if self.shape() != old.shape() {
            out.flag(self.is_mine);
            out.small(self.teleports.into());
            out.small(self.components.len() as u64);
            self.components.iter().for_each(|&(component, _)| out.small(component.into()));
        }
        for (component, record) in &self.components {
            let layout = schema.layout(*component);
            pack_change(
                layout,
                old.get(*component).map_or(layout.zero(), Flat::all),
                record.all(),
                out,
            );
        }
    }

    fn read(
        mut self,
        entity: Entity,
        schema: &Schema,
        input: &mut Unpacker<'_>,
    ) -> Result<Self, Malformed> {
        if input.input.flag()? {
            let (is_mine, teleports, mut components) =
                (input.input.flag()?, input.input.small()? as u8, Vec::new());
            for _ in 0..input.input.small()? {
                let suits = |&it: &u16| {
                    usize::from(it) < schema.len()
                        && is_recorded(schema, it)
                        && components.last().is_none_or(|(last, _)| *last < it)
                        && entity.resource() == schema.at(it).is_resource().then_some(it.into())
                };
                let component = input.input.small()?.try_into().ok().filter(suits);
                let component = component.ok_or(Malformed("a component is not in the schema"))?;
                components.push((
                    component,
                    self.get(component).unwrap_or(schema.layout(component).zeros()).clone(),
                ));
            }
            self = Self { is_mine, teleports, components };
        }
        for (component, record) in &mut self.components {
            input.large_change(schema.layout(*component), record)?;
        }
        Ok(self)
    }

    fn weight(&self) -> usize {
        let weight = |(_, it): &(u16, Flat)| {
            ROW_WEIGHT
                + 8 * it.scalars.len()
                + it.parts.iter().map(|it| 32 + Part::weight(it)).sum::<usize>()
        };
        ROW_WEIGHT + self.components.iter().map(weight).sum::<usize>()
    }
}

impl Rows {
    /// Takes in the `wanted` entities and the resources of a world, and writes how they differ.
    pub fn put(&mut self, world: &World, wanted: impl Fn(Entity) -> bool, out: &mut BitWriter) {
        let schema = world.schema();
        let resources = schema.components().filter(|(_, it)| it.is_resource());
        let entities = world
            .entities()
            .filter(|&it| wanted(it))
            .chain(resources.map(|(id, _)| Entity::for_resource(id.0)));
        let rows = entities
            .filter_map(|entity| Some((entity, Row::of(world, world.storage().row(entity)?))));
        let new = BTreeMap::from_iter(rows.filter(|(_, row)| !row.components.is_empty()));
        let (old, empty) = (std::mem::replace(&mut self.by_entity, new), Row::default());
        let gone = old.keys().filter(|it| !self.by_entity.contains_key(it)).map(|it| (it, &empty));
        let changed = self.by_entity.iter().filter(|(entity, row)| old.get(entity) != Some(row));
        let mut last = 0;
        for (entity, row) in BTreeMap::from_iter(gone.chain(changed)) {
            out.flag(true);
            out.small(entity.bits() - std::mem::replace(&mut last, entity.bits()));
            row.put(old.get(entity).unwrap_or(&empty), schema, out);
        }
        out.flag(false);
    }

    /// Applies what [`Rows::put`] wrote, and names each entity that it touches.
    pub fn read(
        &mut self,
        schema: &Schema,
        bytes: &[u8],
        mut touch: impl FnMut(Entity),
    ) -> Result<(), Malformed> {
        let (mut input, mut bits) = (Unpacker::new(bytes), 0_u64);
        while input.input.flag()? {
            bits = bits.wrapping_add(input.input.small()?);
            let entity = Some(Entity::from_bits(bits)).filter(|&it| it != Entity::NONE);
            let entity = entity.ok_or(Malformed("a row has no entity"))?;
            let old = self.by_entity.remove(&entity).inspect(|old| self.weight -= old.weight());
            let (was_there, row) =
                (old.is_some(), old.unwrap_or_default().read(entity, schema, &mut input)?);
            if was_there || !row.components.is_empty() {
                touch(entity);
            }
            if !row.components.is_empty() {
                self.weight += row.weight();
                self.by_entity.insert(entity, row);
            }
            if self.weight > MAX_CLIENT_STATE_BYTES {
                return Err(Malformed("its world takes too much memory"));
            }
        }
        Ok(())
    }
}

impl EventRecord {
    /// It is part of the frame of `tick`, which is no earlier than its own.
    pub fn put(&self, tick: u64, schema: &Schema, out: &mut BitWriter) {
        out.small(tick - self.tick);
        out.small(self.kind as u64);
        out.number(self.entity.bits());
        pack(&schema.event_signals()[self.kind].layout, self.record.all(), out);
    }

    pub fn read(tick: u64, schema: &Schema, input: &mut Unpacker<'_>) -> Result<Self, Malformed> {
        let (tick, kind) =
            (tick.saturating_sub(input.input.small()?), input.input.small()? as usize);
        let signal =
            schema.event_signals().get(kind).ok_or(Malformed("an event is not in the schema"))?;
        Ok(Self {
            tick,
            kind,
            entity: Entity::from_bits(input.input.number()?),
            record: input.signal(&signal.layout)?,
        })
    }
}
