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
    /// Those that this client has predicted, and so must not show again, each with whether the
    /// input of its tick had a press.
    foreseen: VecDeque<(Event, bool)>,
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

    pub fn foresee(&mut self, event: Event, follows_press: bool) {
        if self.foreseen.len() == MAX_WAITING_EVENTS {
            self.foreseen.pop_front();
        }
        self.foreseen.push_back((event, follows_press));
    }

    /// An entity that this client had spawned is now known by the server's handle.
    pub fn rename(&mut self, old: Entity, new: Entity) {
        self.foreseen
            .iter_mut()
            .filter(|(event, _)| event.entity == old)
            .for_each(|(event, _)| event.entity = new);
    }

    /// What was predicted for later ticks than this may now happen at any time.
    pub fn bring_forward(&mut self, tick: u64) {
        self.foreseen
            .iter_mut()
            .for_each(|(event, _)| event.tick = event.tick.min(Tick::new(tick)));
    }

    /// Which of the predicted events is the server's `event`.
    fn twin(&self, event: &Event, patience: f64) -> Option<usize> {
        let tick = event.tick.get();
        let mut candidates =
            self.foreseen.iter().enumerate().filter(|(_, (own, follows_press))| {
                let late = tick as f64 - own.tick.get() as f64;
                // A spawn that lived between two snapshots never learned the server's handle.
                let is_same_entity =
                    own.entity == event.entity || own.entity.is_provisional() && late <= 1.0;
                is_same_entity
                    && own.name() == event.name()
                    && late >= -1.0
                    && (late <= patience || *follows_press)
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
        &Happening { tick, kind, entity, ref record }: &Happening,
    ) -> Option<Event> {
        let bridge = self.bridges[kind].as_ref()?;
        let (signal, record) = (bridge.to.clone(), bridge.carry(record.all()));
        Some(Event { tick: Tick::new(tick), entity, is_predicted: false, signal, record })
    }

    /// The next event up to the tick `time`, unless it is more than `patience` ticks older. A
    /// late press can put the server's event up to `window` ticks after the predicted one.
    pub fn next(&mut self, time: f64, patience: f64, window: u64) -> Option<Event> {
        loop {
            let entry =
                self.waiting.first_entry().filter(|entry| entry.get().tick as f64 <= time)?;
            let (number, happening) = entry.remove_entry();
            self.next_number = number.saturating_add(1);
            let (tick, Some(event)) = (happening.tick, self.translate(&happening)) else {
                continue;
            };
            while self.foreseen.pop_front_if(|(own, _)| own.tick.get() + window < tick).is_some() {}
            let twin = self.twin(&event, patience).and_then(|at| self.foreseen.remove(at));
            if twin.is_none() && time - tick as f64 <= patience {
                return Some(event);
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
