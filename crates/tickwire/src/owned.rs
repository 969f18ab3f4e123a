//! Components that their owner writes, and that the server checks and passes on.
//!
//! The owner ignores the server's copy, which is only its own echo, until the server overrules it
//! with a teleport. Each write says how many teleports its author has seen, and an outdated one is dropped.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::limits::{MAX_PARCEL, MAX_SIGNAL_BYTES};
use crate::schema::flat::Flat;
use crate::schema::packed::{Unpacker, fits_signal, pack};
use crate::schema::project::Flow;
use crate::schema::reader::Reader;
use crate::schema::signal::Bridge;
use crate::schema::{Entity, Schema, SchemaError};
use crate::wire::bits::BitWriter;
use crate::wire::bytes::Malformed;
use crate::world::Warning;
use crate::{ClientId, Component, Time, Wire, World};

/// The first byte of a parcel of writes, and a bit in its tag.
pub(crate) const WRITES: u8 = 1;
pub(crate) const TAG_BIT: u64 = 1 << 63;
const MAX_PARCELS: usize = 8;
/// A check is told of no longer time, so that resting earns no leap.
const MAX_ELAPSED: Duration = Duration::from_secs(1);

type Key = (Entity, u16);
type Judge = dyn Fn(&World, Entity, &mut Reader<'_>, Duration) -> bool + Send + Sync;

/// The game's test of a write.
#[derive(Clone)]
pub(crate) struct Check(Arc<Judge>);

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

/// The server's side.
#[derive(Debug, Default)]
pub(crate) struct Umpire {
    accepted: BTreeMap<Key, Accepted>,
}

impl Umpire {
    pub fn receive(
        &mut self,
        parcel: &mut Unpacker<'_>,
        (client, packet): (ClientId, u64),
        world: &mut World,
        checks: &BTreeMap<String, Check>,
        now: Time,
    ) -> Result<(), Malformed> {
        let schema = world.schema().clone();
        while parcel.input.flag()? {
            let input = &mut parcel.input;
            let (entity, component, jumps) =
                (Entity::from_bits(input.small()?), input.small()?, input.small()?);
            let component = schema.owner_written().find(|&id| u64::from(id) == component);
            let component = component
                .ok_or(Malformed("a client wrote a component that is not for owners to write"))?;
            let (layout, record) =
                (schema.layout(component), parcel.signal(schema.layout(component))?);
            let Some(row) = world.row(entity).filter(|_| world.owner(entity) == Some(client))
            else {
                continue;
            };
            let Some(last) = self.accepted.get_mut(&(entity, component)) else { continue };
            let is_outdated = u64::from(world.sharing_at(row).jumps) != jumps
                || last.origin.is_some_and(|(author, newest)| author == client && newest > packet)
                || !world.replicated_at(row).contains(&component)
                || world.record(row, component) != last.record;
            if is_outdated {
                continue;
            }
            if record == last.record {
                last.origin = Some((client, packet));
                continue;
            }
            let (elapsed, check) =
                ((now - last.at).min(MAX_ELAPSED), checks.get(schema.at(component).name()));
            if check.is_none_or(|Check(judge)| {
                judge(world, entity, &mut Reader::new(layout, record.all()), elapsed)
            }) {
                world.store_record(row, component, record.all());
                *last = Accepted {
                    record: world.record(row, component),
                    origin: Some((client, packet)),
                    at: now,
                };
            } else {
                world.teleport(entity);
            }
        }
        parcel.input.finish()
    }

    /// Overrules the owners of what the server's own code has written. Call it before a snapshot.
    pub fn review(&mut self, world: &mut World, now: Time) {
        let schema = world.schema().clone();
        for component in schema.owner_written() {
            for row in world.written_rows(component) {
                let (entity, record) = (world.entity_at(row), world.record(row, component));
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

#[derive(Debug)]
struct Write {
    /// In this build's layout, and the teleports that it follows.
    state: (Flat, u8),
    /// The first parcel that can have carried it; `None` once one has arrived, or if none can.
    since: Option<u64>,
}

/// The client's side.
#[derive(Debug)]
pub(crate) struct Author {
    /// This build's component, the server's, and the way from one to the other.
    components: Vec<(u16, u16, Bridge)>,
    writes: BTreeMap<Key, Write>,
    flights: VecDeque<(u64, Vec<Key>)>,
    parcels: u64,
}

impl Author {
    pub fn new(theirs: &Schema, ours: &Schema) -> Result<Self, SchemaError> {
        let pairs = theirs.pair_components(ours);
        let components = theirs.owner_written().filter_map(|their| {
            let own = pairs[usize::from(their)]?;
            let bridge =
                Bridge::new(&theirs.as_signal(their), &ours.as_signal(own), Flow::ToServer);
            Some(bridge.map(|bridge| (own, their, bridge)))
        });
        let components = components.collect::<Result<_, _>>()?;
        Ok(Self { components, writes: BTreeMap::new(), flights: VecDeque::new(), parcels: 0 })
    }

    /// The components of the client's own entities that it writes.
    pub fn written<'a>(
        &'a self,
        world: &'a World,
    ) -> impl Iterator<Item = (Entity, u32, u16)> + 'a {
        self.components.iter().flat_map(move |&(component, ..)| {
            let holders = world
                .player_rows()
                .filter(move |&(_, row)| world.replicated_at(row).contains(&component));
            holders.map(move |(entity, row)| (entity, row, component))
        })
    }

    /// Hands out parcels of all that the server has not acknowledged, each with its tag.
    pub fn send(&mut self, world: &World, mut send: impl FnMut(u64, &[u8])) {
        let mut known = std::mem::take(&mut self.writes);
        let refresh = |(entity, row, component)| {
            let state = (world.record(row, component), world.sharing_at(row).jumps);
            let same = known.remove(&(entity, component)).filter(|write| write.state == state);
            ((entity, component), same.unwrap_or(Write { state, since: Some(self.parcels) }))
        };
        self.writes = self.written(world).map(refresh).collect();

        let mut due: Vec<_> =
            self.writes.iter_mut().filter(|(_, write)| write.since.is_some()).collect();
        // Should they not all fit, each gets its turn.
        let first = (self.parcels as usize).wrapping_mul(7919).checked_rem(due.len()).unwrap_or(0);
        due.rotate_left(first);
        for _ in 0..MAX_PARCELS {
            let (mut out, mut keys) = (BitWriter::default(), Vec::new());
            out.bits(8, WRITES.into());
            while out.len() < MAX_PARCEL - MAX_SIGNAL_BYTES - 160
                && let Some((&(entity, own), Write { state: (record, jumps), since })) = due.pop()
                && let Some((_, their, bridge)) = self.components.iter().find(|(id, ..)| *id == own)
            {
                let record = bridge.carry(record.all());
                if !fits_signal(&bridge.to.layout, record.all()) {
                    let component = world.schema().at(own).name().into();
                    world.warn(Warning::WriteDropped { entity, component });
                    *since = None;
                    continue;
                }
                out.flag(true);
                [entity.bits(), u64::from(*their), u64::from(*jumps)]
                    .into_iter()
                    .for_each(|number| out.small(number));
                pack(&bridge.to.layout, record.all(), &mut out);
                keys.push((entity, own));
            }
            if keys.is_empty() {
                return;
            }
            out.flag(false);
            send(TAG_BIT | self.parcels, &out.into_bytes());
            self.flights.push_back((self.parcels, keys));
            self.flights.drain(..self.flights.len().saturating_sub(1024));
            self.parcels += 1;
        }
    }

    pub fn acknowledge(&mut self, tag: u64) {
        let parcel = tag & !TAG_BIT;
        let flight = self.flights.binary_search_by_key(&parcel, |(number, _)| *number).ok();
        for key in
            flight.and_then(|at| self.flights.remove(at)).into_iter().flat_map(|(_, keys)| keys)
        {
            self.writes
                .get_mut(&key)
                .into_iter()
                .for_each(|write| _ = write.since.take_if(|since| *since <= parcel));
        }
    }
}
