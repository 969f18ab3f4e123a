//! Client-side prediction and reconciliation: running a client's own entities ahead, and rolling
//! them back when the server says otherwise.
//!
//! Snapshots are applied to the server's last state, as for any entity. The prediction is put
//! aside for that, and put back if the new state bears it out.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::differences::BuildDifferences;
use super::saved::{Difference, Saved, SavedEntity};
use super::{FullWindow, Misprediction, PredictionStats};
use crate::schema::blend::Floats;
use crate::schema::reader::Reader;
use crate::schema::{ComponentId, Entity, Schema};
use crate::world::World;
use crate::{Tick, Time};

/// A correction fades to about a third in this many seconds.
const FADE_SECS: f64 = 0.1;

/// What became of an entity that this client spawned.
#[derive(Debug, Clone, Copy)]
pub(crate) enum SpawnOutcome {
    Confirmed { predicted: Entity, entity: Entity },
    Withdrawn(Entity),
}

#[derive(Debug, Default)]
pub(crate) struct Prediction {
    /// A client without an input predicts nothing.
    has_input: bool,
    /// How many ticks it can run ahead of the server's newest.
    window: u64,
    full_window: FullWindow,
    differences: BuildDifferences,
    /// The game has let go of the running tick without ending it.
    is_kept_open: bool,
    /// What the world holds, and the tick of that.
    current: Saved,
    cursor: u64,
    /// The newest tick that has run. The ticks from the cursor to here are to be replayed.
    newest: u64,
    confirmed: Saved,
    confirmed_tick: u64,
    history: BTreeMap<u64, Saved>,
    /// The prediction, while snapshots are applied.
    aside: Option<Saved>,
    /// The newest prediction from before a replay, with its tick.
    before_rollback: Option<(u64, Saved)>,
    /// What is added to a component when it is drawn, and since when that has faded.
    offsets: BTreeMap<(Entity, u16), (Floats, Time)>,
    /// What this client has spawned, until the server confirms it or not.
    unconfirmed: BTreeSet<Entity>,
    spawn_outcomes: VecDeque<SpawnOutcome>,
    stats: PredictionStats,
}

impl Prediction {
    pub fn new(schema: &Schema, window: u64, full_window: FullWindow) -> Self {
        Self { has_input: schema.input_signal().is_some(), window, full_window, ..Self::default() }
    }

    pub fn on_server_schema(&mut self, theirs: &Schema, world: &World) {
        self.differences = BuildDifferences::new(theirs, world.schema());
        self.differences.report(world);
    }

    /// The tick whose state the world holds.
    pub fn tick(&self) -> u64 {
        self.cursor
    }

    pub fn newest_tick(&self) -> u64 {
        self.newest
    }

    /// Whether the next tick has run before.
    pub fn is_replaying(&self) -> bool {
        self.cursor < self.newest
    }

    pub fn is_kept_open(&self) -> bool {
        self.is_kept_open
    }

    pub fn set_kept_open(&mut self, is_open: bool) {
        self.is_kept_open = is_open;
    }

    pub fn stats(&self) -> &PredictionStats {
        &self.stats
    }

    pub fn next_spawn_outcome(&mut self) -> Option<SpawnOutcome> {
        self.spawn_outcomes.pop_front()
    }

    /// Whether a tick is due, when the client's clock reads `time` and the server's newest tick is
    /// `latest`. A client that is far behind, or `is_starting`, skips to the present.
    pub fn plan(&mut self, time: u64, latest: u64, tick_rate: u32, is_starting: bool) -> bool {
        let time = match self.full_window {
            FullWindow::Pause => time.min(latest + self.window),
            FullWindow::Continue => time,
        };
        // The server has run older ticks without an input, or soon will.
        let catch_up = u64::from(tick_rate).div_ceil(8).max(2);
        if is_starting || self.newest < latest || self.newest + catch_up < time {
            self.newest = time.saturating_sub(1).max(latest).max(self.newest);
            if self.current.0.is_empty() || self.cursor + self.window < self.newest {
                self.cursor = self.newest;
            }
        }
        self.cursor < self.newest.max(time)
    }

    /// Call it before snapshots are applied to the world.
    pub fn restore_confirmed(&mut self, world: &mut World) {
        if self.has_input && self.aside.is_none() {
            let prediction = Saved::take(world, &self.current);
            self.confirmed.restore(world, &prediction);
            self.aside = Some(prediction);
        }
    }

    /// Call it after. The predicted entities are now as they were at `tick`, if there is any.
    pub fn reconcile(&mut self, world: &mut World, tick: Option<u64>, now: Time) {
        self.compare(world, tick);
        self.finish_replay(world, now);
        self.differences.report(world);
    }

    /// Puts the prediction back if it was right, and otherwise starts a replay.
    fn compare(&mut self, world: &mut World, tick: Option<u64>) {
        let Some(mut prediction) = self.aside.take() else { return };
        let before = std::mem::take(&mut self.confirmed);
        self.confirmed = Saved::take(world, &before);
        let schema = world.schema().clone();
        let is_news = tick.is_some_and(|tick| tick > self.confirmed_tick)
            || self.confirmed.difference(&before, &schema).is_some();
        let tick = tick.unwrap_or(self.confirmed_tick);
        self.confirmed_tick = tick;

        let mut is_right = !is_news;
        if is_news && self.history.contains_key(&tick) {
            self.match_spawns(tick, &before, &mut prediction, world);
            let difference = self.history[&tick].difference(&self.confirmed, &schema);
            is_right = difference.is_none();
            // An entity that the server hands over or takes away is news, and no mistake.
            let is_ours = |entity: &Entity| {
                self.history[&tick].0.contains_key(entity) && !before.0.is_empty()
            };
            if let Some((entity, Difference { field, error })) =
                difference.filter(|(entity, _)| is_ours(entity))
            {
                let misprediction = Misprediction { tick: Tick::new(tick), entity, field, error };
                tracing::debug!("{misprediction}");
                self.stats.corrections += 1;
                self.stats.last_misprediction = Some(misprediction);
            }
        }
        let has_same_entities = || self.confirmed.0.keys().eq(before.0.keys());
        if is_right || tick + self.window < self.cursor && has_same_entities() {
            prediction.restore(world, &self.confirmed);
            prediction.restore_locals(world);
            self.current = prediction;
        } else {
            self.roll_back(world, tick.max(self.newest.saturating_sub(self.window)), prediction);
        }
        self.history = self.history.split_off(&tick.min(self.cursor.saturating_sub(1)));
    }

    /// Gives up the ticks after `tick`.
    pub fn go_back(&mut self, world: &mut World, tick: u64) {
        self.restore_confirmed(world);
        let Some(prediction) = self.aside.take() else { return };
        self.newest = tick;
        self.roll_back(world, self.confirmed_tick, prediction);
        if let Some((then, _)) = &mut self.before_rollback {
            *then = self.newest;
        }
    }

    fn roll_back(&mut self, world: &mut World, tick: u64, prediction: Saved) {
        if let Some(then) = self.history.get(&tick) {
            then.restore_locals(world);
        }
        self.before_rollback.get_or_insert((self.cursor, prediction));
        self.current = Saved::take(world, &self.confirmed);
        self.history = BTreeMap::from([(tick, self.current.clone())]);
        (self.cursor, self.newest) = (tick, self.newest.max(tick));
    }

    /// Pairs the entities that this client had spawned by `tick` with those that the server has added.
    fn match_spawns(&mut self, tick: u64, before: &Saved, prediction: &mut Saved, world: &World) {
        for (&entity, theirs) in
            self.confirmed.0.iter().filter(|(entity, _)| !before.0.contains_key(entity))
        {
            let ours = self.history[&tick].0.iter();
            let alike =
                ours.filter(|(own, ours)| own.is_provisional() && ours.is_shaped_like(theirs));
            let best =
                alike.min_by_key(|(_, ours)| ours.difference(theirs, world.schema()).is_some());
            let Some((&predicted, _)) = best else { continue };
            let before_rollback = self.before_rollback.iter_mut().map(|(_, saved)| saved);
            for saved in self.history.values_mut().chain(before_rollback).chain([&mut *prediction])
            {
                saved.rename(predicted, entity);
            }
            self.unconfirmed.remove(&predicted);
            self.spawn_outcomes.push_back(SpawnOutcome::Confirmed { predicted, entity });
        }
    }

    /// Notes the state after the tick that follows the cursor.
    pub fn end_tick(&mut self, world: &mut World, now: Time) {
        world.end_predicted_tick();
        self.stats.replayed_ticks += u64::from(self.cursor < self.newest);
        self.cursor += 1;
        self.newest = self.newest.max(self.cursor);
        self.current = Saved::take(world, &self.current);
        self.history.insert(self.cursor, self.current.clone());
        self.unconfirmed.extend(self.current.0.keys().filter(|entity| entity.is_provisional()));
        while self.history.len() as u64 > self.window + 1 {
            self.history.pop_first();
        }
        self.finish_replay(world, now);
    }

    /// Once the replay has come to where the mistaken prediction was, hides the difference.
    fn finish_replay(&mut self, world: &World, now: Time) {
        if self.cursor >= self.newest {
            let open =
                || self.history.range(self.confirmed_tick + 1..).rev().map(|(_, saved)| saved);
            let lost = self
                .unconfirmed
                .extract_if(.., |entity| !open().any(|it| it.0.contains_key(entity)));
            self.spawn_outcomes.extend(lost.map(SpawnOutcome::Withdrawn));
        }
        let Some((_, before_rollback)) =
            self.before_rollback.take_if(|(tick, _)| *tick <= self.cursor)
        else {
            return;
        };
        let mut offsets = BTreeMap::new();
        for (&entity, old) in &before_rollback.0 {
            let Some(new) = self.current.0.get(&entity) else { continue };
            for (component, record) in
                new.components.iter().filter(|_| old.teleports == new.teleports)
            {
                let layout = world.schema().exact_layout(*component);
                let Some(old) = old.get(*component).filter(|_| layout.is_smooth()) else {
                    continue;
                };
                let mut offset = Floats::change(layout, record.all(), old.all());
                if let Some((earlier, since)) = self.offsets.get(&(entity, *component)) {
                    offset.accumulate(earlier, fade(now, *since));
                }
                offsets.insert((entity, *component), (offset, now));
            }
        }
        self.offsets = offsets;
    }

    pub fn entities(&self) -> impl Iterator<Item = Entity> + '_ {
        self.current.0.keys().copied()
    }

    /// Puts the predicted entities in `view`, `share` of the way through the newest tick.
    pub fn draw(&self, view: &mut World, share: f64, now: Time) {
        let before = self.cursor.checked_sub(1).and_then(|tick| self.history.get(&tick));
        for (&entity, new) in &self.current.0 {
            let old = before.and_then(|before| before.0.get(&entity));
            let is_steady = old.is_none_or(|old| old.teleports == new.teleports);
            self.draw_entity(
                view,
                entity,
                [old.filter(|_| is_steady).unwrap_or(new), new],
                share,
                is_steady.then_some(now),
            );
        }
    }

    /// Corrections fade until `now`, or are left out.
    fn draw_entity(
        &self,
        view: &mut World,
        entity: Entity,
        [old, new]: [&SavedEntity; 2],
        share: f64,
        now: Option<Time>,
    ) {
        let (schema, row) = (view.schema().clone(), view.storage_mut().row_or_spawn(entity));
        view.mirror_control(row, true, true, new.teleports);
        let stale = view.storage().replicated_at(row).iter().filter(|&&id| new.get(id).is_none());
        for component in stale.copied().collect::<Vec<_>>() {
            view.remove_value(entity, ComponentId(component));
        }
        for (component, record) in &new.components {
            let (layout, old) =
                (schema.exact_layout(*component), old.get(*component).unwrap_or(record));
            let mut floats = Floats::between(layout, record.all(), old.all(), 1.0 - share);
            if let Some(((offset, since), now)) = self.offsets.get(&(entity, *component)).zip(now) {
                floats.add(layout, offset, fade(now, *since));
            }
            view.storage_mut().store_from(
                row,
                *component,
                &mut Reader::new(layout, record.all()).with(&floats),
            );
        }
    }
}

fn fade(now: Time, since: Time) -> f64 {
    Some(now.secs_since(since) / FADE_SECS)
        .filter(|&lives| lives < 12.0)
        .map_or(0.0, |lives| (-lives).exp())
}
