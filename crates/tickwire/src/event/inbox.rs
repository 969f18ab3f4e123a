//! The events that a client has received, until their ticks come to be shown.

use std::collections::{BTreeMap, VecDeque};

use super::Event;
use super::outbox::Happening;
use crate::Tick;
use crate::input::wire::Report;
use crate::limits::MAX_WAITING_EVENTS;
use crate::schema::packed::Unpacker;
use crate::schema::pairing::pair;
use crate::schema::project::Flow;
use crate::schema::signal::Bridge;
use crate::schema::{Entity, Schema, SchemaError};
use crate::wire::bytes::Malformed;

#[derive(Debug)]
pub(crate) struct Inbox {
    theirs: Schema,
    /// By the server's event; `None` for one that this build lacks.
    bridges: Vec<Option<Bridge>>,
    waiting: BTreeMap<u64, Happening>,
    /// Events below this number are shown, or given up.
    next_number: u64,
    /// Those that this client has predicted, and so must not show again.
    foreseen: VecDeque<Event>,
}

impl Inbox {
    pub fn new(theirs: &Schema, ours: &Schema) -> Result<Self, SchemaError> {
        let (from, to) = (theirs.event_signals(), ours.event_signals());
        let bridges = from.iter().zip(pair(from, to)).map(|(from, own)| {
            own.map(|own| Bridge::new(from, &to[own], Flow::ToClient)).transpose()
        });
        Ok(Self {
            theirs: theirs.clone(),
            bridges: bridges.collect::<Result<_, _>>()?,
            waiting: BTreeMap::new(),
            next_number: 0,
            foreseen: VecDeque::new(),
        })
    }

    /// Reads a parcel from after its first byte, and shows `arrived` each event that is new.
    pub fn receive(
        &mut self,
        bytes: &[u8],
        mut arrived: impl FnMut(&Happening),
    ) -> Result<Option<Report>, Malformed> {
        let mut parcel = Unpacker::new(bytes);
        let report = parcel.input.flag()?.then(|| Report::read(&mut parcel.input)).transpose()?;
        let mut last: Option<(u64, u64)> = None;
        while parcel.input.flag()? {
            let input = &mut parcel.input;
            let (number, tick) = match last {
                None => (input.number()?, input.number()?),
                Some((number, tick)) => (
                    number.saturating_add(input.small()?).saturating_add(1),
                    tick.saturating_add(input.small()?),
                ),
            };
            last = Some((number, tick));
            let (kind, entity) = (
                input.small()?.try_into().unwrap_or(usize::MAX),
                Entity::from_bits(input.small()?),
            );
            let signal =
                self.theirs.event_signals().get(kind).ok_or(Malformed("an event is unknown"))?;
            let record = parcel.signal(&signal.layout)?;
            if number >= self.next_number && self.waiting.len() < MAX_WAITING_EVENTS {
                self.waiting.entry(number).or_insert_with(|| {
                    let happening = Happening { tick, kind, entity, record };
                    arrived(&happening);
                    happening
                });
            }
        }
        parcel.input.finish().map(|()| report)
    }

    pub fn foresee(&mut self, event: Event) {
        if self.foreseen.len() == MAX_WAITING_EVENTS {
            self.foreseen.pop_front();
        }
        self.foreseen.push_back(event);
    }

    /// An entity that this client had spawned is now known by the server's handle.
    pub fn rename(&mut self, old: Entity, new: Entity) {
        self.foreseen
            .iter_mut()
            .filter(|event| event.entity == old)
            .for_each(|event| event.entity = new);
    }

    /// The next event up to the tick `time`, unless it is more than `patience` ticks older. A
    /// late press can put the server's event up to `window` ticks after the predicted one.
    pub fn next(&mut self, time: f64, patience: f64, window: u64) -> Option<Event> {
        loop {
            let entry =
                self.waiting.first_entry().filter(|entry| entry.get().tick as f64 <= time)?;
            let (number, Happening { tick, kind, entity, record }) = entry.remove_entry();
            self.next_number = number.saturating_add(1);
            let Some(bridge) = &self.bridges[kind] else { continue };
            while self.foreseen.pop_front_if(|event| event.tick.get() + window < tick).is_some() {}
            let twin = self.foreseen.iter().position(|event| {
                event.entity == entity
                    && event.name() == bridge.to.description.name()
                    && event.tick.get() <= tick + 1
            });
            if twin.and_then(|at| self.foreseen.remove(at)).is_none()
                && time - tick as f64 <= patience
            {
                let (signal, record) = (bridge.to.clone(), bridge.carry(record.all()));
                return Some(Event {
                    tick: Tick::new(tick),
                    entity,
                    is_predicted: false,
                    signal,
                    record,
                });
            }
        }
    }

    pub fn clear(&mut self) {
        if let Some((&last, _)) = self.waiting.last_key_value() {
            self.next_number = last.saturating_add(1);
        }
        self.waiting.clear();
        self.foreseen.clear();
    }
}
