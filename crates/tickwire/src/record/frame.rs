//! One snapshot in a recording, as what has changed since the one before.
//!
//! It is plainer than the snapshot codec and has no model, so that playing can start at any key and the
//! codec is free to change.

use std::collections::BTreeMap;

use super::shadow_row::{ShadowRow, is_recordable};
use crate::event::EventRecord;
use crate::limits::MAX_CLIENT_STATE_BYTES;
use crate::schema::flat::{Flat, Part};
use crate::schema::packed::{Unpacker, pack, pack_change};
use crate::schema::{Entity, Schema};
use crate::wire::bits::BitWriter;
use crate::wire::bytes::Malformed;
use crate::wire::table::{unzigzag, zigzag};

/// What a row counts for beside its values, in bytes.
const ROW_WEIGHT: usize = 128;

/// How a list of rows is sorted. Each names its entity by the step from the one before.
#[derive(Clone, Copy)]
pub(super) enum Order {
    Ascending,
    Any,
}

/// Packs a list of rows, each as its change from an earlier state.
pub(super) struct RowWriter {
    out: BitWriter,
    order: Order,
    last: Entity,
}

impl RowWriter {
    pub fn new(order: Order) -> Self {
        Self { out: BitWriter::default(), order, last: Entity::NONE }
    }

    pub fn put(&mut self, entity: Entity, old: &ShadowRow, new: &ShadowRow, schema: &Schema) {
        let step = entity.bits().wrapping_sub(std::mem::replace(&mut self.last, entity).bits());
        let out = &mut self.out;
        out.flag(true);
        out.small(match self.order {
            Order::Ascending => step,
            Order::Any => zigzag(step.cast_signed()),
        });
        let is_reshaped = (old.is_mine, old.teleports, &old.components)
            != (new.is_mine, new.teleports, &new.components);
        out.flag(is_reshaped);
        if is_reshaped {
            out.flag(new.is_mine);
            out.small(new.teleports.into());
            out.small(new.components.len() as u64);
            new.components.iter().for_each(|&component| out.small(component.into()));
        }
        let mut before = old.finder(schema);
        for (component, record) in new.records(schema) {
            let layout = schema.layout(component);
            pack_change(layout, before(component).unwrap_or(layout.zero()), record, out);
        }
    }

    /// In bytes.
    pub fn len(&self) -> usize {
        self.out.len()
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.out.flag(false);
        self.out.into_bytes()
    }
}

/// An entity in a recording that is being played.
#[derive(Debug, Default)]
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
    pub fn get(&self, component: u16) -> Option<&Flat> {
        let at = self.components.binary_search_by_key(&component, |it| it.0).ok()?;
        Some(&self.components[at].1)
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
                        && is_recordable(schema, entity, it)
                        && components.last().is_none_or(|(last, _)| *last < it)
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
    /// Applies what a [`RowWriter`] wrote, and names each entity that it touches.
    pub fn read(
        &mut self,
        schema: &Schema,
        bytes: &[u8],
        order: Order,
        mut touch: impl FnMut(Entity),
    ) -> Result<(), Malformed> {
        let (mut input, mut bits) = (Unpacker::new(bytes), 0_u64);
        while input.input.flag()? {
            let step = input.input.small()?;
            bits = match order {
                Order::Ascending => bits.wrapping_add(step),
                Order::Any => bits.wrapping_add_signed(unzigzag(step)),
            };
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
