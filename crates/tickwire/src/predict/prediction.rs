//! Client-side prediction and reconciliation: running a client's own entities ahead, and rolling
//! them back when the server says otherwise.
//!
//! Snapshots are applied to the server's last state, as for any entity. The prediction is put
//! aside for that, and put back if the new state bears it out.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::differences::BuildDifferences;
use super::saved::{Difference, Saved, SavedEntity};
use super::{Misprediction, PredictionStats};
use crate::Tick;
use crate::limits::MAX_TIME_SCALE;
use crate::schema::blend::Floats;
use crate::schema::reader::Reader;
use crate::schema::{ComponentId, Entity, Schema};
use crate::world::World;

/// In fast forward, ticks run this far ahead of what is drawn at most.
const MAX_UNDRAWN_TICKS: u64 = MAX_TIME_SCALE as u64 + 1;

/// Where a client stands when it asks for a tick. All is in ticks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Plan {
    /// What its clock reads, as far as its window lets it.
    pub time: u64,
    /// The server's newest.
    pub latest: u64,
    /// The server will run the ticks up to this one before an input for them can arrive.
    pub missed: u64,
    /// How many it runs at once. Further behind, it skips to the present.
    pub catch_up: u64,
    pub is_starting: bool,
}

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
    /// By tick: the moving entities that the latest have despawned, as they ended.
    ended: BTreeMap<u64, Saved>,
    /// What has been drawn may no longer be so.
    is_revised: bool,
    /// What this client has spawned, until the server confirms it or not.
    unconfirmed: BTreeSet<Entity>,
    spawn_outcomes: VecDeque<SpawnOutcome>,
    stats: PredictionStats,
}

impl Prediction {
    pub fn new(schema: &Schema) -> Self {
        Self { has_input: schema.input_signal().is_some(), ..Self::default() }
    }

    pub fn set_window(&mut self, ticks: u64) {
        self.window = ticks;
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

    /// Whether a tick is due.
    pub fn plan(&mut self, Plan { time, latest, missed, catch_up, is_starting }: Plan) -> bool {
        // A tick that the server runs without an input gets none here either, and so comes out the same.
        let is_far_behind = is_starting || self.newest < latest || self.newest + catch_up < time;
        let skipped = time.saturating_sub(1).min(if is_far_behind { u64::MAX } else { missed });
        if is_far_behind || self.newest < skipped {
            self.newest = skipped.max(latest).max(self.newest);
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
    /// Returns whether the ticks since then will run again.
    pub fn reconcile(&mut self, world: &mut World, tick: Option<u64>) -> bool {
        let has_rolled_back = self.compare(world, tick);
        self.settle_spawns(world);
        self.differences.report(world);
        has_rolled_back
    }

    /// Puts the prediction back if it was right, and otherwise starts a replay.
    fn compare(&mut self, world: &mut World, tick: Option<u64>) -> bool {
        let Some(mut prediction) = self.aside.take() else { return false };
        let before = std::mem::take(&mut self.confirmed);
        self.confirmed = Saved::take(world, &before);
        let schema = world.schema().clone();
        let is_news = tick.is_some_and(|tick| tick > self.confirmed_tick)
            || self.confirmed.difference(&before, &schema).is_some();
        let tick = tick.unwrap_or(self.confirmed_tick);
        self.confirmed_tick = tick;
        for &entity in before.0.keys().filter(|entity| !self.confirmed.0.contains_key(entity)) {
            if let Some(row) = world.storage().row(entity) {
                world.storage_mut().remove_input(row);
            }
        }

        let mut is_right = !is_news;
        if is_news {
            self.match_spawns(tick, &before, &mut prediction, world);
        }
        if is_news && self.history.contains_key(&tick) {
            let difference = self.history[&tick].difference(&self.confirmed, &schema);
            is_right = difference.is_none();
            // An entity that the server hands over or takes away is news, and no mistake.
            let is_ours = |entity: &Entity| {
                let is_taken = world.contains(*entity) && !self.confirmed.0.contains_key(entity);
                let was_ours =
                    self.history[&tick].0.contains_key(entity) || before.0.contains_key(entity);
                was_ours && !is_taken && !before.0.is_empty()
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
        let is_kept = is_right || tick + self.window < self.cursor && has_same_entities();
        if is_kept {
            prediction.restore(world, &self.confirmed);
            prediction.restore_locals(world);
            self.current = prediction;
        } else {
            self.roll_back(world, tick.max(self.newest.saturating_sub(self.window)));
        }
        self.history = self.history.split_off(&tick.min(self.cursor.saturating_sub(1)));
        !is_kept
    }

    /// Gives up the ticks after `tick`.
    pub fn go_back(&mut self, world: &mut World, tick: u64) {
        self.restore_confirmed(world);
        if self.aside.take().is_some() {
            self.newest = tick;
            self.roll_back(world, self.confirmed_tick);
        }
    }

    fn roll_back(&mut self, world: &mut World, tick: u64) {
        if let Some(then) = self.history.get(&tick) {
            then.restore_locals(world);
        }
        self.current = Saved::take(world, &self.confirmed);
        self.history = BTreeMap::from([(tick, self.current.clone())]);
        (self.cursor, self.newest) = (tick, self.newest.max(tick));
        (self.ended, self.is_revised) = (BTreeMap::new(), true);
    }

    /// Pairs the entities that this client had spawned by `tick` with those that the server has added.
    fn match_spawns(
        &mut self,
        tick: u64,
        before: &Saved,
        prediction: &mut Saved,
        world: &mut World,
    ) {
        // After an outage the server may be further than this client has come.
        let Some((_, then)) = self.history.range(..=tick).next_back() else { return };
        let (schema, mut handles) = (world.schema().clone(), BTreeMap::new());
        let is_unlike = |ours: &SavedEntity, theirs| {
            ours.difference(theirs, &schema, &|own, _| own.is_provisional()).is_some()
        };
        for (&entity, theirs) in
            self.confirmed.0.iter().filter(|(entity, _)| !before.0.contains_key(entity))
        {
            let ours = then.0.range(Entity::provisional_range());
            let alike = ours
                .filter(|(own, ours)| !handles.contains_key(*own) && ours.is_shaped_like(theirs));
            let Some((&predicted, _)) = alike.min_by_key(|(_, ours)| is_unlike(ours, theirs))
            else {
                continue;
            };
            handles.insert(predicted, entity);
            world.confirm_spawn(predicted, entity);
            self.unconfirmed.remove(&predicted);
            self.spawn_outcomes.push_back(SpawnOutcome::Confirmed { predicted, entity });
        }
        if !handles.is_empty() {
            for saved in
                self.history.values_mut().chain(self.ended.values_mut()).chain([prediction])
            {
                saved.rename(&handles, &schema);
            }
        }
    }

    /// Notes the state after the tick that follows the cursor.
    pub fn end_tick(&mut self, world: &mut World) {
        world.end_predicted_tick();
        self.stats.replayed_ticks += u64::from(self.cursor < self.newest);
        self.cursor += 1;
        self.newest = self.newest.max(self.cursor);
        let after = Saved::take(world, &self.current);
        let mut before = std::mem::replace(&mut self.current, after);
        let ended = world.take_endings().into_iter().filter_map(|ending| {
            let entity = ending.audience.entity;
            Some((entity, before.0.remove(&entity)?.ended(ending)))
        });
        let ended = Saved(ended.collect());
        self.ended.extend((!ended.0.is_empty()).then_some((self.cursor, ended)));
        self.ended.retain(|&tick, _| tick + MAX_UNDRAWN_TICKS > self.cursor);
        self.history.insert(self.cursor, self.current.clone());
        self.unconfirmed
            .extend(self.current.0.range(Entity::provisional_range()).map(|(&it, _)| it));
        while self.history.len() as u64 > self.window + 1 {
            self.history.pop_first();
        }
        self.settle_spawns(world);
    }

    /// Once a replay has ended, withdraws the spawns that no tick has any more.
    fn settle_spawns(&mut self, world: &mut World) {
        if self.cursor < self.newest {
            return;
        }
        let open = || self.history.range(self.confirmed_tick + 1..).rev().map(|(_, saved)| saved);
        let lost =
            self.unconfirmed.extract_if(.., |entity| !open().any(|it| it.0.contains_key(entity)));
        self.spawn_outcomes.extend(lost.map(SpawnOutcome::Withdrawn));
        world.forget_despawned(|it| {
            self.unconfirmed.contains(&it) || self.confirmed.0.contains_key(&it)
        });
    }
}

/// Drawing.
impl Prediction {
    /// The entities that are its to draw, or to leave out because it has despawned them. Some come twice.
    pub(super) fn entities(&self) -> impl Iterator<Item = Entity> + '_ {
        let all = [&self.current, &self.confirmed].into_iter().chain(self.ended.values());
        all.flat_map(|saved| saved.0.keys()).copied()
    }

    /// Whether a rollback has happened since the last call.
    pub(super) fn take_revised(&mut self) -> bool {
        std::mem::take(&mut self.is_revised)
    }

    /// The time at which it is drawn, in ticks.
    pub(super) fn drawn_time(&self, own_time: Option<f64>) -> f64 {
        let tick = self.cursor as f64;
        own_time.map_or(tick, |time| time.min(tick))
    }

    pub(super) fn has_time(&self, time: f64) -> bool {
        self.history.first_key_value().is_some_and(|(&oldest, _)| oldest as f64 <= time)
    }

    /// Puts an entity in `view` as it is at `time`, or takes it out.
    pub(super) fn draw(&self, view: &mut World, entity: Entity, time: f64) {
        let oldest = self.history.first_key_value().map_or(self.cursor, |(&tick, _)| tick);
        let tick = (time.ceil() as u64).max(oldest).min(self.cursor);
        let share = (time + 1.0 - tick as f64).clamp(0.0, 1.0);
        let at = |tick| self.history.get(&tick).and_then(|saved| saved.0.get(&entity));
        let ended = self.ended.get(&tick).filter(|_| share < 1.0).and_then(|it| it.0.get(&entity));
        let new =
            if tick == self.cursor { self.current.0.get(&entity) } else { at(tick) }.or(ended);
        let Some(new) = new else {
            view.despawn(entity);
            return;
        };
        let old = tick.checked_sub(1).and_then(at).filter(|old| old.teleports == new.teleports);

        let (schema, row) = (view.schema().clone(), view.storage_mut().row_or_spawn(entity));
        view.mirror_control(row, true, true, new.teleports);
        let stale = view.storage().replicated_at(row).iter().filter(|&&id| new.get(id).is_none());
        for component in stale.copied().collect::<Vec<_>>() {
            view.remove_value(entity, ComponentId(component));
        }
        for (component, record) in &new.components {
            let layout = schema.exact_layout(*component);
            let old = old.and_then(|old| old.get(*component)).unwrap_or(record);
            let floats = Floats::between(layout, record.all(), old.all(), 1.0 - share);
            let mut input = Reader::new(layout, record.all()).with(&floats);
            view.storage_mut().store_from(row, *component, &mut input);
        }
    }
}
