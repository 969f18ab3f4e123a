//! One entity's rows over time, and its state between them.

use crate::prefetch::prefetch;
use std::collections::VecDeque;

use super::Moment;
use crate::schema::blend::Floats;
use crate::schema::flat::{Flat, Record};
use crate::schema::{Entity, Schema};
use crate::snapshot::arena::{Arena, Marks, RowId};
use crate::snapshot::row::Row;

/// The states of one entity that are kept, whatever their ticks. That is more than the longest
/// rewind needs at the highest tick rate.
const MAX_SAMPLES: usize = 8192;
/// A view mostly lies within the last so many.
const RECENT_SAMPLES: usize = 8;

/// `None` while the entity is not there.
type Sample = (u64, Option<RowId>);

#[derive(Debug, Default)]
pub(crate) struct Track {
    /// Ascending, and never empty. A tick in which the state has changed again, as in a pause, has two:
    /// what the motion led to, and the latest.
    samples: VecDeque<Sample>,
    rare: Option<Box<Rare>>,
    /// On a client, if it has news for the view: the tick up to which it was known before.
    pub(in crate::snapshot) known_until: Option<u64>,
    /// The row that the view was last given.
    pub(in crate::snapshot) shown: Option<RowId>,
    has_had_parent: bool,
}

/// What most tracks lack.
#[derive(Debug, Default)]
struct Rare {
    /// Components as they were at ticks between snapshots, ascending by tick.
    extras: VecDeque<(u64, u16, Flat)>,
    /// The tick at which it was despawned, with what its smooth components had come to.
    ending: Option<(u64, RowId)>,
    /// The last tick that has two samples.
    amended: u64,
    /// The ticks of the samples that have another parent than the one before, and so another origin.
    reparented: Vec<u64>,
}

/// An entity at a moment.
#[derive(Clone, Copy)]
pub(crate) struct Interpolated<'a> {
    from: (u64, RowId),
    to: (u64, RowId),
    time: f64,
    /// The last tick whose extras count from the same origin.
    until: u64,
    track: &'a Track,
    arena: &'a Arena,
}

/// Recording.
impl Track {
    #[inline]
    pub(super) fn record(
        &mut self,
        [held_until, tick]: [u64; 2],
        row: Option<RowId>,
        parent_of: impl Fn(RowId) -> Option<Entity>,
    ) {
        let Self { samples, rare, .. } = self;
        let is_amended = held_until == tick && row.is_some();
        if samples.back().is_some_and(|last| last.0 >= tick) {
            while samples
                .pop_back_if(|(then, _)| *then > tick || *then == tick && !is_amended)
                .is_some()
            {}
            if samples.iter().nth_back(1).is_some_and(|&(then, _)| then == tick) {
                samples.pop_back();
            }
        }
        if let Some(&(then, last)) = samples.back() {
            if then < held_until && (held_until < tick || is_amended) {
                samples.push_back((held_until, last));
            }
            if is_amended {
                rare.get_or_insert_default().amended = tick;
            }
        }
        let parent = row.map(&parent_of);
        self.has_had_parent |= parent.flatten().is_some();
        if self.has_had_parent {
            let (oldest, reparented) = (
                samples.front().map_or(0, |it| it.0),
                &mut rare.get_or_insert_default().reparented,
            );
            reparented.retain(|then| (oldest..tick).contains(then));
            let before = samples.back().and_then(|it| it.1).map(&parent_of);
            reparented.extend(
                before.zip(parent).is_some_and(|(before, now)| before != now).then_some(tick),
            );
        }
        samples.push_back((tick, row));
        while samples.len() > MAX_SAMPLES {
            samples.pop_front();
        }
    }

    pub(super) fn record_extra(&mut self, tick: u64, component: u16, record: Flat) {
        let extras = &mut self.rare.get_or_insert_default().extras;
        extras
            .insert(extras.partition_point(|(then, ..)| *then <= tick), (tick, component, record));
        extras.drain(..extras.len().saturating_sub(MAX_SAMPLES));
    }

    /// The last sample before an ending at `tick`, if that ending is news.
    pub(super) fn before_ending(&self, tick: u64) -> Option<(u64, RowId)> {
        self.sample(self.index_at(tick as f64 - 0.5)?)
            .filter(|_| self.ending().is_none_or(|it| it.0 < tick))
    }

    pub(super) fn end(&mut self, tick: u64, row: RowId) {
        self.rare.get_or_insert_default().ending = Some((tick, row));
    }

    #[inline]
    pub(super) fn forget_before(&mut self, tick: u64) {
        while self.samples.get(1).is_some_and(|&(next, _)| next < tick) {
            self.samples.pop_front();
        }
        if let Some(rare) = &mut self.rare {
            // Those since the first sample still say what it has become.
            let tick = self.samples.front().map_or(tick, |first| first.0.min(tick));
            while rare.extras.pop_front_if(|(then, ..)| *then < tick).is_some() {}
        }
    }

    /// Its oldest and its newest samples.
    #[inline]
    pub(in crate::snapshot) fn prefetch(&self) {
        for index in [0, self.samples.len().saturating_sub(4), self.samples.len().wrapping_sub(1)] {
            self.samples.get(index).into_iter().for_each(prefetch);
        }
    }

    /// The rows that it takes to draw it at `time`.
    #[inline]
    pub(in crate::snapshot) fn prefetch_rows(&self, time: f64, arena: &Arena) {
        let index = self.index_at(time).unwrap_or(0);
        arena.prefetch(self.shown);
        arena.prefetch(self.samples.get(index).and_then(|it| it.1));
        arena.prefetch(self.samples.get(index + 1).and_then(|it| it.1));
    }

    /// Nothing is left of it but that it has gone.
    pub(super) fn is_over(&self) -> bool {
        self.samples.len() == 1 && self.samples[0].1.is_none()
    }

    pub(super) fn mark(&self, marks: &mut Marks) {
        self.samples.iter().for_each(|sample| marks.add(sample.1));
        marks.add(self.shown);
        marks.add(self.ending().map(|it| it.1));
    }
}

/// Reading.
impl Track {
    #[inline]
    fn ending(&self) -> Option<(u64, RowId)> {
        self.rare.as_ref()?.ending
    }

    #[inline]
    fn reparented(&self) -> &[u64] {
        self.rare.as_ref().map_or(&[], |rare| &rare.reparented)
    }

    #[inline]
    pub fn last_tick(&self) -> u64 {
        let extra = self.rare.as_ref().and_then(|rare| rare.extras.back()).map_or(0, |it| it.0);
        self.samples.back().map_or(extra, |&(tick, _)| tick.max(extra))
    }

    #[inline]
    pub fn is_present(&self) -> bool {
        self.samples.back().is_some_and(|it| it.1.is_some())
    }

    /// The tick from which it looks the same for good, if no news comes.
    #[inline]
    pub fn settled_tick(&self) -> u64 {
        self.last_tick().max(self.ending().map_or(0, |(tick, _)| tick))
    }

    #[inline]
    pub fn was_reparented(&self) -> bool {
        !self.reparented().is_empty()
    }

    /// Whether its state jumps at a tick after the time `from`, and up to `to`.
    #[inline]
    pub fn is_amended_within(&self, from: f64, to: f64) -> bool {
        let pairs = || self.samples.iter().zip(self.samples.iter().skip(1));
        self.rare.as_ref().is_some_and(|rare| from < rare.amended as f64)
            && pairs().any(|(a, b)| a.0 == b.0 && from < a.0 as f64 && a.0 as f64 <= to)
    }

    #[inline]
    fn index_at(&self, time: f64) -> Option<usize> {
        let (tick, len) = ((time >= 0.0).then_some(time as u64)?, self.samples.len());
        let recent =
            (len.saturating_sub(RECENT_SAMPLES)..len).rfind(|&at| self.samples[at].0 <= tick);
        recent.or_else(|| self.samples.partition_point(|it| it.0 <= tick).checked_sub(1))
    }

    #[inline]
    fn sample(&self, index: usize) -> Option<(u64, RowId)> {
        let &(tick, row) = self.samples.get(index)?;
        Some((tick, row?))
    }

    /// Between its own samples. Past the last one it goes on for `reach` ticks at most.
    #[inline]
    pub(in crate::snapshot) fn at_time<'a>(
        &'a self,
        time: f64,
        reach: f64,
        arena: &'a Arena,
    ) -> Option<Interpolated<'a>> {
        let index = self.index_at(time)?;
        let (this, next) = (self.sample(index)?, self.samples.get(index + 1));
        let is_before_next =
            |end: u64| next.is_none_or(|(next, row)| end < next + u64::from(row.is_none()));
        let before = || {
            let before = index.checked_sub(1).and_then(|index| self.sample(index));
            before.filter(|_| !self.reparented().contains(&this.0)).unwrap_or(this)
        };
        let (from, to, time, until) =
            match (self.ending().filter(|it| this.0 < it.0 && is_before_next(it.0)), next) {
                (Some((end, _)), _) if time >= end as f64 => return None,
                (Some(ending), _) => (this, ending, time, u64::MAX),
                // No line leads from one origin to another, so it goes on as it was until then.
                (_, Some((next, _))) if self.reparented().contains(next) => {
                    (before(), this, time, this.0)
                }
                (_, Some(&(next, row))) => {
                    (this, row.map_or(this, |row| (next, row)), time, u64::MAX)
                }
                _ if self.last_tick() > this.0 || before().0 == this.0 => {
                    (this, this, time, u64::MAX)
                }
                _ => (before(), this, time.min(this.0 as f64 + reach), u64::MAX),
            };
        Some(Interpolated { from, to, time, until, track: self, arena })
    }

    #[inline]
    pub(super) fn at_moment<'a>(
        &'a self,
        moment: Moment,
        arena: &'a Arena,
    ) -> Option<Interpolated<'a>> {
        let at = |tick: u64| Some((tick, self.sample(self.index_at(tick as f64)?)?.1));
        let (from, to) = (at(moment.from), at(moment.to));
        let shown = if moment.share() < 1.0 { from } else { to }?;
        if self.reparented().iter().any(|tick| (moment.from + 1..=moment.to).contains(tick)) {
            return self.at_time(moment.time(), 0.0, arena);
        }
        let (from, to) = (from.unwrap_or(shown), to.unwrap_or(shown));
        Some(Interpolated { from, to, time: moment.time(), until: u64::MAX, track: self, arena })
    }
}

impl<'a> Interpolated<'a> {
    #[inline]
    pub(in crate::snapshot) fn row_id(&self) -> RowId {
        if self.time < self.to.0 as f64 { self.from.1 } else { self.to.1 }
    }

    /// The row whose components it has, and whose values where they are not smooth.
    #[inline(always)]
    pub fn row(&self) -> Row<'a> {
        self.arena.get(self.row_id())
    }

    /// Whether a component may be other than [`Interpolated::row`] has it.
    #[inline]
    pub fn is_fluid(&self, schema: &Schema, component: u16) -> bool {
        schema.layout(component).is_smooth() || schema.sampled().any(|(_, id)| id == component)
    }

    /// A component of [`Interpolated::row`], and the floats to lay over it.
    #[inline]
    pub fn component(&self, schema: &'a Schema, component: u16) -> Option<(Record<'a>, Floats)> {
        let (own, extras) = (
            self.row().records(schema).seek(component)?,
            self.track.rare.as_ref().map(|rare| &rare.extras),
        );
        let extras = extras.filter(|extras| !extras.is_empty());
        if extras.is_none() && (self.from.1 == self.to.1 || !schema.layout(component).is_smooth()) {
            return Some((own, Floats::default()));
        }
        let rows = [self.arena.get(self.from.1), self.arena.get(self.to.1)];
        let ends =
            rows[0].records(schema).seek(component).zip(rows[1].records(schema).seek(component));
        let Some((from, to)) = ends.filter(|_| rows[0].teleports() == rows[1].teleports()) else {
            return Some((own, Floats::default()));
        };
        let ends = [(self.from.0, from), (self.to.0, to)];
        let [from, to] = extras.map_or(ends, |extras| self.narrow(ends, extras, component));
        let (layout, span) = (schema.layout(component), (to.0 - from.0).max(1) as f64);
        let share = (self.time - from.0 as f64).max(0.0) / span;
        Some(match share < 1.0 {
            true => (from.1, Floats::between(layout, from.1, to.1, share)),
            false => (to.1, Floats::between(layout, to.1, from.1, 1.0 - share)),
        })
    }

    /// The two records to blend between, where some ticks between the snapshots are known too.
    fn narrow(
        &self,
        [from, to]: [(u64, Record<'a>); 2],
        extras: &'a VecDeque<(u64, u16, Flat)>,
        component: u16,
    ) -> [(u64, Record<'a>); 2] {
        let extras = || {
            let own = extras.iter().filter(|extra| extra.1 == component && extra.0 <= self.until);
            own.map(|(tick, _, record)| (*tick, record.all()))
        };
        let Some(next) = extras().find(|&(tick, _)| tick as f64 > self.time) else {
            let passed = extras().rfind(|&(tick, _)| tick > from.0);
            return passed.map_or([from, to], |last| [last, if to.0 > last.0 { to } else { last }]);
        };
        // Every change has an extra, so the value before held until the tick before.
        let earlier =
            [from, to].into_iter().chain(extras()).filter(|&(tick, _)| tick as f64 <= self.time);
        let (_, last) = earlier.max_by_key(|&(tick, _)| tick).unwrap_or(from);
        [(next.0.saturating_sub(1), last), next]
    }
}
