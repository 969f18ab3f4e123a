//! The client's half: sending each write until the server has acknowledged it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::Key;
use crate::limits::MAX_SIGNAL_BYTES;
use crate::schema::flat::Flat;
use crate::schema::packed::{fits_signal, pack};
use crate::schema::project::Flow;
use crate::schema::signal::Converter;
use crate::schema::{Schema, SchemaError};
use crate::transport::{Connection, PayloadKind};
use crate::{Entity, Time, Warning, World};

const MAX_PAYLOADS: usize = 8;

#[derive(Debug)]
struct Write {
    /// In this build's layout, and the teleports that it follows.
    state: (Flat, u8),
    /// The first payload that can have carried it; `None` once one has arrived, or if none can.
    since: Option<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct WriteSender {
    /// This build's component, the server's, and the way from one to the other.
    components: Vec<(u16, u16, Converter)>,
    writes: BTreeMap<Key, Write>,
    in_flight: VecDeque<(u64, Vec<Key>)>,
    payloads: u64,
    sent_at: Time,
}

impl WriteSender {
    pub fn on_server_schema(&mut self, theirs: &Schema, ours: &Schema) -> Result<(), SchemaError> {
        let pairs = theirs.pair_components(ours);
        let components = theirs.owner_written().filter_map(|their| {
            let own = pairs[usize::from(their)]?;
            let converter =
                Converter::new(&theirs.as_signal(their), &ours.as_signal(own), Flow::ToServer);
            Some(converter.map(|converter| (own, their, converter)))
        });
        self.components = components.collect::<Result<_, _>>()?;
        Ok(())
    }

    /// The components of the client's own entities that it writes.
    pub fn written<'a>(
        &'a self,
        world: &'a World,
    ) -> impl Iterator<Item = (Entity, u32, u16)> + 'a {
        self.components.iter().flat_map(move |&(component, ..)| {
            let holders = world
                .player_rows()
                .filter(move |&(_, row)| world.storage().replicated_at(row).contains(&component));
            holders.map(move |(entity, row)| (entity, row, component))
        })
    }

    /// Queues all that the server has not acknowledged, about once in each `interval`.
    pub fn send(
        &mut self,
        world: &World,
        interval: Duration,
        connection: &mut Connection,
        now: Time,
    ) {
        if self.components.is_empty()
            || now - self.sent_at < interval * 3 / 4
            || !connection.takes_payloads(now)
        {
            return;
        }
        self.sent_at = now;
        let mut known = std::mem::take(&mut self.writes);
        let refresh = |(entity, row, component)| {
            let state = (world.storage().record(row, component), world.control_at(row).teleports);
            let same = known.remove(&(entity, component)).filter(|write| write.state == state);
            ((entity, component), same.unwrap_or(Write { state, since: Some(self.payloads) }))
        };
        self.writes = self.written(world).map(refresh).collect();

        let mut due: Vec<_> =
            self.writes.iter_mut().filter(|(_, write)| write.since.is_some()).collect();
        // Should they not all fit, each gets its turn.
        let first = (self.payloads as usize).wrapping_mul(7919).checked_rem(due.len()).unwrap_or(0);
        due.rotate_left(first);
        for _ in 0..MAX_PAYLOADS {
            let (mut out, mut keys) = (PayloadKind::OwnerWrites.writer(), Vec::new());
            while out.len() < connection.max_payload_bytes() - MAX_SIGNAL_BYTES - 160
                && let Some((&(entity, own), Write { state: (record, teleports), since })) =
                    due.pop()
                && let Some((_, their, converter)) =
                    self.components.iter().find(|(id, ..)| *id == own)
            {
                let record = converter.convert(record.all());
                if !fits_signal(&converter.to.layout, record.all()) {
                    let component = world.schema().at(own).name().into();
                    world.warn(Warning::WriteDropped { entity, component });
                    *since = None;
                    continue;
                }
                out.flag(true);
                [entity.bits(), u64::from(*their), u64::from(*teleports)]
                    .into_iter()
                    .for_each(|number| out.small(number));
                pack(&converter.to.layout, record.all(), &mut out);
                keys.push((entity, own));
            }
            if keys.is_empty() {
                return;
            }
            out.flag(false);
            connection.send_payload(PayloadKind::OwnerWrites, self.payloads, &out.into_bytes());
            self.in_flight.push_back((self.payloads, keys));
            self.in_flight.drain(..self.in_flight.len().saturating_sub(1024));
            self.payloads += 1;
        }
    }

    pub fn acknowledge(&mut self, payload: u64) {
        let flight = self.in_flight.binary_search_by_key(&payload, |(number, _)| *number).ok();
        for key in
            flight.and_then(|at| self.in_flight.remove(at)).into_iter().flat_map(|(_, keys)| keys)
        {
            if let Some(write) = self.writes.get_mut(&key) {
                write.since.take_if(|since| *since <= payload);
            }
        }
    }
}
