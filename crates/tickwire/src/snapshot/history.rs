//! The rows that entities have had lately: for a client to draw, and for the server to rewind to.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use super::row::Row;
use crate::schema::blend::Floats;
use crate::schema::flat::{Flat, Record};
use crate::schema::{Entity, Schema};

/// The states of one entity that are kept, whatever their ticks. That is more than the longest
/// rewind needs at the highest tick rate.
const MAX_SAMPLES: usize = 8192;

/// A point between two snapshots, or a little beyond the second.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Moment {
    pub from: u64,
    pub to: u64,
    /// How far along, in parts of 2 to the power of [`Moment::SHARE_BITS`].
    pub share: u16,
}

impl Moment {
    pub const SHARE_BITS: u8 = 7;
    const WHOLE: f64 = (1 << Self::SHARE_BITS) as f64;

    pub fn at(tick: u64) -> Self {
        Self { from: tick, to: tick, share: 0 }
    }

    pub fn between(from: u64, to: u64, time: f64) -> Self {
        let share = (time - from as f64) / (to - from).max(1) as f64 * Self::WHOLE;
        Self {
            from,
            to,
            share: if from == to { 0 } else { (share.round() as u16).min(u16::MAX >> 1) },
        }
    }

    pub fn share(self) -> f64 {
        f64::from(self.share) / Self::WHOLE
    }

    /// In ticks.
    pub fn time(self) -> f64 {
        self.from as f64 + (self.to - self.from) as f64 * self.share()
    }
}

/// `None` while the entity is not there.
type Sample = (u64, Option<Arc<Row>>);

#[derive(Debug, Default)]
pub(crate) struct Track {
    /// Ascending, and never empty. A tick in which the state has changed again, as in a pause, has two:
    /// what the motion led to, and the latest.
    samples: VecDeque<Sample>,
    /// Components as they were at ticks between snapshots, ascending by tick.
    extras: VecDeque<(u64, u16, Flat)>,
    /// The tick at which it was despawned, with what its smooth components had come to.
    ending: Option<(u64, Arc<Row>)>,
    /// The last tick that has two.
    amended: u64,
    /// The ticks of the samples that have another parent than the one before, and so another origin.
    reparented: Vec<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct History {
    tracks: HashMap<Entity, Track>,
    /// Whose tracks have grown, and when.
    growth: VecDeque<(u64, Entity)>,
    /// Some entity has changed its parent.
    pub has_riders: bool,
}

/// An entity at a moment.
#[derive(Clone, Copy)]
pub(crate) struct Interpolated<'a> {
    from: (u64, &'a Arc<Row>),
    to: (u64, &'a Arc<Row>),
    time: f64,
    /// The last tick whose extras count from the same origin.
    until: u64,
    track: &'a Track,
}

impl History {
    /// The entity has this row at `tick`, and had its last one until `held_until`.
    pub fn record(
        &mut self,
        entity: Entity,
        [held_until, tick]: [u64; 2],
        row: Option<&Arc<Row>>,
        schema: &Schema,
    ) {
        if row.is_none() && !self.tracks.contains_key(&entity) {
            return;
        }
        let Track { samples, amended, reparented, .. } = self.tracks.entry(entity).or_default();
        let is_amended = held_until == tick && row.is_some();
        let is_replaced = |then: u64| then > tick || then == tick && !is_amended;
        while samples.pop_back_if(|(then, _)| is_replaced(*then)).is_some() {}
        if samples.iter().nth_back(1).is_some_and(|&(then, _)| then == tick) {
            samples.pop_back();
        }
        if let Some((_, last)) = samples
            .back()
            .filter(|(then, _)| *then < held_until && (held_until < tick || is_amended))
        {
            samples.push_back((held_until, last.clone()));
        }
        if is_amended && !samples.is_empty() {
            *amended = tick;
        }
        let oldest = samples.front().map_or(0, |&(tick, _)| tick);
        reparented.retain(|then| (oldest..tick).contains(then));
        let before = samples.back().and_then(|(_, row)| row.as_ref());
        if before.zip(row).is_some_and(|(before, row)| before.parent(schema) != row.parent(schema))
        {
            reparented.push(tick);
            self.has_riders = true;
        }
        samples.push_back((tick, row.cloned()));
        samples.drain(..samples.len().saturating_sub(MAX_SAMPLES));
        if self.growth.back() != Some(&(tick, entity)) {
            self.growth.push_back((tick, entity));
        }
    }

    pub fn record_extra(&mut self, entity: Entity, tick: u64, component: u16, record: Flat) {
        let Some(Track { extras, .. }) = self.tracks.get_mut(&entity) else { return };
        extras
            .insert(extras.partition_point(|(then, ..)| *then <= tick), (tick, component, record));
        extras.drain(..extras.len().saturating_sub(MAX_SAMPLES));
        self.growth.push_back((tick, entity));
    }

    /// `row` lacks what is owner-only, which stays as it was. If it is news, returns the tick of the state before.
    pub fn record_ending(&mut self, tick: u64, mut row: Row, schema: &Schema) -> Option<u64> {
        let track = self.tracks.get_mut(&row.entity)?;
        let last = track.index_at(tick as f64 - 0.5).and_then(|index| track.sample(index));
        let (before, last) = last.filter(|_| track.ending.as_ref().is_none_or(|it| it.0 < tick))?;
        let (mut known, mut scalars) = (last.records(schema), row.flat.scalars.iter_mut());
        for &component in &row.components {
            let known = known.seek(component);
            for ((at, scalar), value) in
                schema.layout(component).scalars.iter().enumerate().zip(&mut scalars)
            {
                *value = known.filter(|_| scalar.private).map_or(*value, |known| known.scalars[at]);
            }
        }
        track.ending = Some((tick, Arc::new(row)));
        Some(before)
    }

    /// Keeps only what it takes to show `tick` and later ones.
    pub fn forget_before(&mut self, tick: u64) {
        let most = self.tracks.len().saturating_mul(MAX_SAMPLES);
        while let Some(&(then, entity)) = self.growth.front()
            && (then < tick || self.growth.len() > most)
        {
            self.growth.pop_front();
            let Some(Track { samples, extras, .. }) = self.tracks.get_mut(&entity) else {
                continue;
            };
            while samples.get(1).is_some_and(|&(next, _)| next < tick) {
                samples.pop_front();
            }
            while extras.pop_front_if(|(then, ..)| *then < tick).is_some() {}
            if samples.len() == 1 && samples[0].1.is_none() {
                self.tracks.remove(&entity);
            }
        }
    }

    pub fn forget(&mut self, entity: Entity) {
        self.tracks.remove(&entity);
    }

    pub fn track(&self, entity: Entity) -> Option<&Track> {
        self.tracks.get(&entity)
    }

    /// Ascending.
    pub fn entities(&self) -> Vec<Entity> {
        let mut entities: Vec<_> = self.tracks.keys().copied().collect();
        entities.sort_unstable();
        entities
    }
}

impl Track {
    pub fn last_tick(&self) -> u64 {
        let extra = self.extras.back().map_or(0, |&(tick, ..)| tick);
        self.samples.back().map_or(extra, |&(tick, _)| tick.max(extra))
    }

    /// The tick from which it looks the same for good, if no news comes.
    pub fn settled_tick(&self) -> u64 {
        self.last_tick().max(self.ending.as_ref().map_or(0, |&(tick, _)| tick))
    }

    pub fn was_reparented(&self) -> bool {
        !self.reparented.is_empty()
    }

    /// Whether its state jumps at a tick after the time `from`, and up to `to`.
    pub fn is_amended_within(&self, from: f64, to: f64) -> bool {
        let mut pairs = self.samples.iter().zip(self.samples.iter().skip(1));
        from < self.amended as f64
            && pairs.any(|(a, b)| a.0 == b.0 && from < a.0 as f64 && a.0 as f64 <= to)
    }

    fn index_at(&self, time: f64) -> Option<usize> {
        self.samples.partition_point(|&(tick, _)| tick as f64 <= time).checked_sub(1)
    }

    fn sample(&self, index: usize) -> Option<(u64, &Arc<Row>)> {
        let (tick, row) = self.samples.get(index)?;
        Some((*tick, row.as_ref()?))
    }

    /// Between its own samples. Past the last one it goes on for `reach` ticks at most.
    pub fn at_time(&self, time: f64, reach: f64) -> Option<Interpolated<'_>> {
        let index = self.index_at(time)?;
        let this = self.sample(index)?;
        let is_before_next = |end: u64| {
            self.samples
                .get(index + 1)
                .is_none_or(|(next, row)| end < next + u64::from(row.is_none()))
        };
        if let Some((end, row)) =
            self.ending.as_ref().filter(|it| this.0 < it.0 && is_before_next(it.0))
        {
            let (to, until) = ((*end, row), u64::MAX);
            return (time < *end as f64).then_some(Interpolated {
                from: this,
                to,
                time,
                until,
                track: self,
            });
        }
        let before = index.checked_sub(1).and_then(|index| self.sample(index));
        let before = before.filter(|_| !self.reparented.contains(&this.0)).unwrap_or(this);
        let (from, to, time, until) = match self.samples.get(index + 1) {
            // No line leads from one origin to another, so it goes on as it was until then.
            Some((next, _)) if self.reparented.contains(next) => (before, this, time, this.0),
            Some(_) => (this, self.sample(index + 1).unwrap_or(this), time, u64::MAX),
            None if self.last_tick() > this.0 || before.0 == this.0 => (this, this, time, u64::MAX),
            None => (before, this, time.min(this.0 as f64 + reach), u64::MAX),
        };
        Some(Interpolated { from, to, time, until, track: self })
    }

    /// Between just those two snapshots, as a client drew it that had none between them.
    pub fn at_moment(&self, moment: Moment) -> Option<Interpolated<'_>> {
        let at = |tick: u64| Some((tick, self.sample(self.index_at(tick as f64)?)?.1));
        let (from, to) = (at(moment.from), at(moment.to));
        let shown = if moment.share() < 1.0 { from } else { to }?;
        if self.reparented.iter().any(|tick| (moment.from + 1..=moment.to).contains(tick)) {
            return self.at_time(moment.time(), 0.0);
        }
        let (from, to) = (from.unwrap_or(shown), to.unwrap_or(shown));
        Some(Interpolated { from, to, time: moment.time(), until: u64::MAX, track: self })
    }
}

impl<'a> Interpolated<'a> {
    /// The row whose components it has, and whose values where they are not smooth.
    pub fn row(&self) -> &'a Arc<Row> {
        if self.time < self.to.0 as f64 { self.from.1 } else { self.to.1 }
    }

    /// A component of [`Interpolated::row`], and the floats to lay over it.
    pub fn component(&self, schema: &'a Schema, component: u16) -> Option<(Record<'a>, Floats)> {
        let find =
            |(tick, row): (u64, &'a Arc<Row>)| Some((tick, row.records(schema).seek(component)?));
        let own = self.row().records(schema).seek(component)?;
        let ends = find(self.from).zip(find(self.to));
        let Some((from, to)) = ends.filter(|_| self.from.1.teleports == self.to.1.teleports) else {
            return Some((own, Floats::default()));
        };
        let extras = || {
            self.track
                .extras
                .iter()
                .filter(|extra| extra.1 == component && extra.0 <= self.until)
                .map(|(tick, _, record)| (*tick, record.all()))
        };
        let (from, to) = match extras().find(|&(tick, _)| tick as f64 > self.time) {
            None => {
                let passed = extras().rfind(|&(tick, _)| tick > from.0);
                passed.map_or((from, to), |last| (last, if to.0 > last.0 { to } else { last }))
            }
            // Every change has an extra, so the value before held until the tick before.
            Some(next) => {
                let earlier = [from, to]
                    .into_iter()
                    .chain(extras())
                    .filter(|&(tick, _)| tick as f64 <= self.time);
                let (_, last) = earlier.max_by_key(|&(tick, _)| tick).unwrap_or(from);
                ((next.0.saturating_sub(1), last), next)
            }
        };
        let (layout, span) = (schema.layout(component), (to.0 - from.0).max(1) as f64);
        let share = (self.time - from.0 as f64).max(0.0) / span;
        Some(match share < 1.0 {
            true => (from.1, Floats::between(layout, from.1, to.1, share)),
            false => (to.1, Floats::between(layout, to.1, from.1, 1.0 - share)),
        })
    }
}
