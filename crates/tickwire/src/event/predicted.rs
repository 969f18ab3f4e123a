//! The events that a client's own step has emitted, until the server's twin of each has come or is overdue.
//!
//! A twin has the same type and entity. After a misprediction it may be some ticks earlier or later,
//! and hold other values.

use std::collections::{BTreeMap, VecDeque};

use super::Event;
use crate::limits::MAX_WAITING_EVENTS;
use crate::{Entity, Tick, World};

#[derive(Debug)]
struct Guess {
    /// As the latest run of its tick has it.
    event: Event,
    /// What the game was given. `None` if the server's twin seemed to have been shown already.
    shown: Option<Event>,
    /// Its tick had a press.
    has_press: bool,
    /// The number of that, until the server has that. It may be late by any time.
    press: Option<u64>,
    /// The tick around which the twin is expected at the latest.
    due: u64,
    /// A rollback has undone it, and no tick has emitted it again.
    is_undone: bool,
    /// The twin may have been lost in an outage, so its absence proves nothing.
    is_doubtful: bool,
}

/// What to do with one of the server's events.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Show,
    Skip,
    /// It may be the twin of a later guess, whose own tick the server has not reached.
    Wait,
}

#[derive(Debug, Default)]
pub(super) struct PredictedEvents {
    /// By entity, oldest first.
    guesses: BTreeMap<Entity, Vec<Guess>>,
    count: usize,
    /// The server's events on predicted entities that were shown lately, with no guess for a twin.
    unforeseen: VecDeque<Event>,
    /// How many ticks apart twins can be.
    tolerance: u64,
    withdrawn: VecDeque<Event>,
}

/// How unlike two events are, if they can be twins at all: first by their values, then by their ticks.
fn distance(a: &Event, b: &Event) -> Option<(bool, u64)> {
    let ticks = a.tick.get().abs_diff(b.tick.get());
    // A spawn that lived between two snapshots never learned the server's handle.
    let is_provisional = a.entity.is_provisional() != b.entity.is_provisional();
    let is_same_entity = a.entity == b.entity || is_provisional && ticks <= 1;
    (is_same_entity && a.name() == b.name()).then(|| (a.record != b.record, ticks))
}

impl PredictedEvents {
    pub fn set_tolerance(&mut self, ticks: u64) {
        self.tolerance = ticks;
    }

    /// The guesses on an entity and on all that have no handle from the server, each with its place.
    fn around(&self, entity: Entity) -> impl Iterator<Item = (Entity, usize, &Guess)> {
        let own = self.guesses.get_key_value(&entity).filter(|_| !entity.is_provisional());
        let lists = own.into_iter().chain(self.guesses.range(Entity::provisional_range()));
        lists.flat_map(|(&entity, list)| {
            list.iter().enumerate().map(move |(at, it)| (entity, at, it))
        })
    }

    /// Takes an event of the step, and returns whether the game is to be given it. `press` is the
    /// number of the press in its tick.
    pub fn emit(
        &mut self,
        event: &Event,
        is_replay: bool,
        press: Option<u64>,
        world: &World,
    ) -> bool {
        let (tick, tolerance) = (event.tick.get(), self.tolerance);
        // A spawn that was withdrawn may have come again with another handle, as after a late press.
        let nearness = |other: &Event| {
            let is_respawned = other.entity.is_provisional() && other.record == event.record;
            let entity = if is_respawned { event.entity } else { other.entity };
            distance(&Event { entity, ..other.clone() }, event).filter(|it| it.1 <= tolerance)
        };
        // A new press repeats no earlier one. Anything else may be what a correction has only moved.
        let is_new = press.is_some() && !is_replay;
        let undone = self
            .around(event.entity)
            .filter(|&(entity, ..)| entity == event.entity || !world.contains(entity))
            .filter(|(.., guess)| guess.is_undone && !(is_new && guess.has_press));
        let nearest =
            undone.filter_map(|(entity, at, it)| Some((nearness(&it.event)?.1, entity, at))).min();
        if let Some(guess) =
            nearest.and_then(|(_, entity, at)| Some(self.guesses.get_mut(&entity)?.remove(at)))
        {
            let moved =
                Guess { event: event.clone(), due: guess.due.max(tick), is_undone: false, ..guess };
            self.guesses.entry(event.entity).or_default().push(moved);
            return false;
        }
        // The server's will be shown.
        if is_replay || self.count == MAX_WAITING_EVENTS {
            return false;
        }
        let earlier = self.unforeseen.iter().position(|it| !is_new && nearness(it).is_some());
        let is_shown = earlier.and_then(|at| self.unforeseen.remove(at)).is_none();
        self.count += 1;
        self.guesses.entry(event.entity).or_default().push(Guess {
            event: event.clone(),
            shown: is_shown.then(|| event.clone()),
            has_press: press.is_some(),
            press,
            due: tick,
            is_undone: false,
            is_doubtful: false,
        });
        is_shown
    }

    /// The ticks after `confirmed` will run again. `waiting` are the server's events that are not yet shown.
    pub fn roll_back<'a>(
        &mut self,
        confirmed: u64,
        waiting: impl Iterator<Item = &'a Event> + Clone,
    ) {
        for guess in self.guesses.values_mut().flatten() {
            // With another handle it may as well be another player's, unless it holds the same.
            let is_alike =
                |it: &Event| it.entity == guess.event.entity || it.record == guess.event.record;
            let is_twin =
                |it: &Event| is_alike(it) && distance(&guess.event, it).is_some_and(|it| it.1 <= 1);
            guess.is_undone = guess.event.tick.get() > confirmed || !waiting.clone().any(is_twin);
        }
    }

    /// Finds the guess whose twin the server's `event` is. `later` are those that follow it, and all
    /// up to the tick `known` have arrived.
    pub fn judge<'a>(
        &mut self,
        event: &Event,
        later: impl Iterator<Item = &'a Event> + Clone,
        known: u64,
        is_predicted: bool,
    ) -> Verdict {
        let (tick, tolerance) = (event.tick.get(), self.tolerance);
        let candidates = self.around(event.entity).filter_map(|(entity, at, guess)| {
            let own_tick = guess.event.tick.get();
            let is_in_time = own_tick <= tick + tolerance
                && (tick <= guess.due + tolerance || guess.press.is_some());
            let ours = distance(&guess.event, event).filter(|_| is_in_time)?;
            let near = later.clone().take_while(|it| it.tick.get() <= own_tick + tolerance);
            let has_better =
                { near }.any(|it| distance(&guess.event, it).is_some_and(|it| it < ours));
            (!has_better).then_some((ours, entity, at, own_tick))
        });
        match candidates.min() {
            Some(((true, _), .., own_tick)) if own_tick > known => Verdict::Wait,
            Some((_, entity, at, _)) => {
                let guess = self.guesses.get_mut(&entity).map(|list| list.remove(at));
                self.count -= 1;
                if guess.is_some_and(|it| it.shown.is_some()) {
                    Verdict::Skip
                } else {
                    Verdict::Show
                }
            }
            None => {
                if is_predicted && self.unforeseen.len() < MAX_WAITING_EVENTS {
                    self.unforeseen.push_back(event.clone());
                }
                Verdict::Show
            }
        }
    }

    /// Gives up the guesses whose twins would have been shown by `tick`. `run_by` tells the tick by
    /// which the server runs a press that it has.
    pub fn expire(&mut self, tick: u64, run_by: impl Fn(u64) -> Option<u64>) {
        let tolerance = self.tolerance;
        while self.unforeseen.pop_front_if(|it| it.tick.get() + tolerance < tick).is_some() {}
        self.guesses.retain(|_, list| {
            for guess in list.iter_mut() {
                if let Some(due) = guess.press.and_then(&run_by) {
                    (guess.press, guess.due) = (None, guess.due.max(due));
                }
            }
            for guess in list.extract_if(.., |it| it.press.is_none() && it.due + tolerance < tick) {
                self.count -= 1;
                self.withdrawn.extend(guess.shown.filter(|_| !guess.is_doubtful));
            }
            !list.is_empty()
        });
    }

    pub fn next_withdrawn(&mut self) -> Option<Event> {
        self.withdrawn.pop_front()
    }

    /// The server's events up to `tick` may have been lost, and what they followed from may come later.
    pub fn doubt_up_to(&mut self, tick: u64) {
        for guess in self.guesses.values_mut().flatten() {
            (guess.is_doubtful, guess.due) = (true, guess.due.max(tick));
        }
    }

    /// An entity that this client had spawned is now known by the server's handle.
    pub fn rename(&mut self, old: Entity, new: Entity) {
        for mut guess in self.guesses.remove(&old).unwrap_or_default() {
            guess.event.entity = new;
            if let Some(shown) = &mut guess.shown {
                shown.entity = new;
            }
            self.guesses.entry(new).or_default().push(guess);
        }
    }

    /// Gives up what happened to a wrong spawn, unless the server's twin has come. Returns what was shown of that.
    pub fn withdraw_spawn(&mut self, entity: Entity) -> Vec<Event> {
        let Some(list) = self.guesses.get_mut(&entity) else { return Vec::new() };
        let wrong = Vec::from_iter(list.extract_if(.., |it| it.is_undone));
        self.count -= wrong.len();
        wrong.into_iter().filter_map(|guess| guess.shown).collect()
    }

    /// What was predicted for later ticks than this may now happen at any time from there on.
    pub fn bring_forward(&mut self, tick: u64) {
        for guess in self.guesses.values_mut().flatten() {
            guess.event.tick = guess.event.tick.min(Tick::new(tick));
        }
    }

    pub fn clear(&mut self) {
        *self = Self { tolerance: self.tolerance, ..Self::default() };
    }
}
