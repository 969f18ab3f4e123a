//! The server's half: checking each write, and overruling the owner.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Key;
use crate::schema::flat::Flat;
use crate::schema::packed::Unpacker;
use crate::schema::reader::Reader;
use crate::schema::{ComponentId, Schema};
use crate::wire::bytes::Malformed;
use crate::{ClientId, Component, Entity, Time, Wire, World};

/// The longest time that a check is told of. Otherwise a player could stand still, and then jump far.
const MAX_ELAPSED: Duration = Duration::from_secs(1);

type CheckFn = dyn Fn(&World, Entity, &mut Reader<'_>, Duration) -> bool + Send + Sync;

/// The game's test of a write.
#[derive(Clone)]
pub(crate) struct Check(Arc<CheckFn>);

impl Check {
    pub fn new<T: Wire + Component>(
        check: impl Fn(&T, &T, Duration) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |world, entity, new, elapsed| {
            world.get(entity).is_some_and(|old| check(old, &T::read(new), elapsed))
        }))
    }
}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Check")
    }
}

#[derive(Debug)]
struct Accepted {
    record: Flat,
    /// The client and the packet that it came in.
    origin: Option<(ClientId, u64)>,
    at: Time,
}

#[derive(Debug)]
pub(crate) struct WriteValidator {
    /// By the name of the component.
    checks: BTreeMap<String, Check>,
    schema: Schema,
    /// Which world `accepted` is of.
    world: Option<u64>,
    accepted: BTreeMap<Key, Accepted>,
}

impl WriteValidator {
    pub fn new(schema: &Schema, checks: BTreeMap<String, Check>) -> Self {
        Self { checks, schema: schema.clone(), world: None, accepted: BTreeMap::new() }
    }

    pub fn receive(
        &mut self,
        client: ClientId,
        packet: u64,
        payload: &[u8],
        world: &mut World,
        now: Time,
    ) -> Result<(), Malformed> {
        // The game has replaced its world, and the client has yet to hear of that.
        if self.world != Some(world.identity()) {
            return Ok(());
        }
        let (schema, mut payload) = (&self.schema, Unpacker::new(payload));
        while payload.input.flag()? {
            let input = &mut payload.input;
            let (entity, component, teleports) =
                (Entity::from_bits(input.small()?), input.small()?, input.small()?);
            let component = schema.owner_written().find(|&id| u64::from(id) == component);
            let component = component
                .ok_or(Malformed("a client wrote a component that is not for owners to write"))?;
            let (layout, record) =
                (schema.layout(component), payload.signal(schema.layout(component))?);
            let Some(row) =
                world.storage().row(entity).filter(|_| world.owner(entity) == Some(client))
            else {
                continue;
            };
            let Some(last) = self.accepted.get_mut(&(entity, component)) else { continue };
            let is_outdated = u64::from(world.control_at(row).teleports) != teleports
                || last.origin.is_some_and(|(sender, newest)| sender == client && newest > packet)
                || !world.storage().replicated_at(row).contains(&component)
                || world.storage().record(row, component) != last.record;
            if is_outdated {
                continue;
            }
            if record == last.record {
                last.origin = Some((client, packet));
                continue;
            }
            let (elapsed, check) =
                ((now - last.at).min(MAX_ELAPSED), self.checks.get(schema.at(component).name()));
            if check.is_none_or(|Check(check)| {
                check(world, entity, &mut Reader::new(layout, record.all()), elapsed)
            }) {
                world.storage_mut().store_record(row, component, record.all());
                *last = Accepted {
                    record: world.storage().record(row, component),
                    origin: Some((client, packet)),
                    at: now,
                };
            } else {
                world.teleport(entity);
            }
        }
        payload.input.finish()
    }

    /// Overrules the owners of what the server's own code has written. Call it before a snapshot.
    pub fn review(&mut self, world: &mut World, now: Time) {
        let schema = &self.schema;
        if schema != world.schema() {
            return;
        }
        let is_new_world = self.world.replace(world.identity()) != Some(world.identity());
        if is_new_world {
            self.accepted.clear();
        }
        for component in schema.owner_written() {
            let holders = || world.entities_with(ComponentId(component));
            let rows = match is_new_world {
                true => holders().filter_map(|entity| world.storage().row(entity)).collect(),
                false => world.storage().written_rows(component),
            };
            for row in rows {
                let (entity, record) =
                    (world.storage().entity_at(row), world.storage().record(row, component));
                let last = self.accepted.get(&(entity, component));
                if last.is_none_or(|last| last.record != record) {
                    if last.is_some() && world.owner(entity).is_some() {
                        world.teleport(entity);
                    }
                    self.accepted
                        .insert((entity, component), Accepted { record, origin: None, at: now });
                }
            }
        }
        if self.accepted.len() > 2 * world.len() * schema.owner_written().count() {
            self.accepted.retain(|(entity, _), _| world.contains(*entity));
        }
    }
}
