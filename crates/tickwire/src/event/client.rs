//! The client's half: the events that it has received, until their ticks come to be shown.

use std::collections::{BTreeMap, VecDeque};

use super::{Event, EventRecord};
use crate::Tick;
use crate::input::wire::Report;
use crate::limits::MAX_WAITING_EVENTS;
use crate::schema::packed::Unpacker;
use crate::schema::pairing::pair;
use crate::schema::project::Flow;
use crate::schema::signal::Converter;
use crate::schema::{Entity, Schema, SchemaError};
use crate::wire::bytes::Malformed;

#[derive(Debug, Default)]
pub(crate) struct EventReceiver {
    /// The server's schema, once it has arrived.
    theirs: Option<Schema>,
    /// By the server's event; `None` for one that this build lacks.
    converters: Vec<Option<Converter>>,
    waiting: BTreeMap<u64, EventRecord>,
    /// Events below this number are shown, or given up.
    next_number: u64,
    /// Those that this client has predicted, and so must not show again, each with whether the
    /// input of its tick had a press.
    predicted: VecDeque<(Event, bool)>,
    /// The predicted events that the game has yet to be given.
    fresh: VecDeque<Event>,
}

impl EventReceiver {
    pub fn on_server_schema(&mut self, theirs: &Schema, ours: &Schema) -> Result<(), SchemaError> {
        let (from, to) = (theirs.event_signals(), ours.event_signals());
        let converters = from.iter().zip(pair(from, to)).map(|(from, own)| {
            own.map(|own| Converter::new(from, &to[own], Flow::ToClient)).transpose()
        });
        self.converters = converters.collect::<Result<_, _>>()?;
        self.theirs = Some(theirs.clone());
        Ok(())
    }

    /// Reads a payload from after its first byte, and shows `arrived` each event that is new.
    pub fn receive(
        &mut self,
        bytes: &[u8],
        mut arrived: impl FnMut(&EventRecord),
    ) -> Result<Option<Report>, Malformed> {
        let Some(theirs) = &self.theirs else { return Ok(None) };
        let mut payload = Unpacker::new(bytes);
        let report = payload.input.flag()?.then(|| Report::read(&mut payload.input)).transpose()?;
        let mut last: Option<(u64, u64)> = None;
        while payload.input.flag()? {
            let input = &mut payload.input;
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
                theirs.event_signals().get(kind).ok_or(Malformed("an event is unknown"))?;
            let record = payload.signal(&signal.layout)?;
            if number >= self.next_number && self.waiting.len() < MAX_WAITING_EVENTS {
                self.waiting.entry(number).or_insert_with(|| {
                    let event = EventRecord { tick, kind, entity, record };
                    arrived(&event);
                    event
                });
            }
        }
        payload.input.finish().map(|()| report)
    }

    /// An event of this client's own step. It is shown at once, and the server's copy never.
    pub fn predict(&mut self, event: Event, follows_press: bool) {
        if self.predicted.len() == MAX_WAITING_EVENTS {
            self.predicted.pop_front();
        }
        self.predicted.push_back((event.clone(), follows_press));
        self.fresh.push_back(event);
    }

    pub fn next_predicted(&mut self) -> Option<Event> {
        self.fresh.pop_front()
    }

    /// An entity that this client had spawned is now known by the server's handle.
    pub fn rename(&mut self, old: Entity, new: Entity) {
        self.predicted
            .iter_mut()
            .filter(|(event, _)| event.entity == old)
            .for_each(|(event, _)| event.entity = new);
    }

    /// What was predicted for later ticks than this may now happen at any time.
    pub fn bring_forward(&mut self, tick: u64) {
        self.predicted
            .iter_mut()
            .for_each(|(event, _)| event.tick = event.tick.min(Tick::new(tick)));
    }

    /// Which of the predicted events is the server's `event`.
    fn find_predicted(&self, event: &Event, max_age_ticks: f64) -> Option<usize> {
        let tick = event.tick.get();
        let mut candidates =
            self.predicted.iter().enumerate().filter(|(_, (own, follows_press))| {
                let late = tick as f64 - own.tick.get() as f64;
                // A spawn that lived between two snapshots never learned the server's handle.
                let is_same_entity =
                    own.entity == event.entity || own.entity.is_provisional() && late <= 1.0;
                is_same_entity
                    && own.name() == event.name()
                    && late >= -1.0
                    && (late <= max_age_ticks || *follows_press)
            });
        let has_equal_waiting = |own: &Event| {
            let same_time = self.waiting.values().take_while(|other| other.tick <= tick + 1);
            same_time
                .filter_map(|other| self.translate(other))
                .any(|it| it.name() == own.name() && it.record == own.record)
        };
        let equal = candidates.clone().find(|(_, (own, _))| own.record == event.record);
        equal.or_else(|| candidates.find(|(_, (own, _))| !has_equal_waiting(own))).map(|(at, _)| at)
    }

    /// `None` if this build lacks the event.
    fn translate(
        &self,
        &EventRecord { tick, kind, entity, ref record }: &EventRecord,
    ) -> Option<Event> {
        let converter = self.converters[kind].as_ref()?;
        let (signal, record) = (converter.to.clone(), converter.convert(record.all()));
        Some(Event { tick: Tick::new(tick), entity, is_predicted: false, signal, record })
    }

    /// The next event up to the tick `time`, unless it is more than `max_age_ticks` ticks older. A
    /// late press can put the server's event up to `window` ticks after the predicted one.
    pub fn next(&mut self, time: f64, max_age_ticks: f64, window: u64) -> Option<Event> {
        loop {
            let entry =
                self.waiting.first_entry().filter(|entry| entry.get().tick as f64 <= time)?;
            let (number, event) = entry.remove_entry();
            self.next_number = number.saturating_add(1);
            let (tick, Some(event)) = (event.tick, self.translate(&event)) else {
                continue;
            };
            while self.predicted.pop_front_if(|(own, _)| own.tick.get() + window < tick).is_some() {
            }
            let matching =
                self.find_predicted(&event, max_age_ticks).and_then(|at| self.predicted.remove(at));
            if matching.is_none() && time - tick as f64 <= max_age_ticks {
                return Some(event);
            }
        }
    }

    pub fn clear(&mut self) {
        if let Some((&last, _)) = self.waiting.last_key_value() {
            self.next_number = last.saturating_add(1);
        }
        self.waiting.clear();
        self.predicted.clear();
    }
}
