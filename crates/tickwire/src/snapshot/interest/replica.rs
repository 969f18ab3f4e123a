//! The world as of the latest snapshot: quantised once, and sorted by who may see what.

use crate::prefetch::prefetch_item;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::grid::{Grid, Pin, Point};
use super::pages::{Pool, Seat, SharedPages};
use super::quantiser::{Access, Quantiser};
use crate::schema::{Entity, Schema};
use crate::snapshot::arena::{Arena, Marks, RowId};
use crate::snapshot::history::History;
use crate::snapshot::{MAX_GROUPED_PREDICTED, Seq};
use crate::transport::ClientId;
use crate::world::attachment::{add_dependants, root};
use crate::world::interest::Rules;
use crate::world::{Control, EffectiveRules, Group, Role, Room, Visibility, Warning, World};

/// A client that owns this many entities gets the further ones on pages apart.
const MANY_OWNED: usize = 32;
/// The group of what one client controls, and of the rest of its own while that is little.
const PREDICTED: Group = Group(u32::MAX);
/// The rows that are fetched from memory together.
const BATCH: usize = 32;

/// What every client's view needs of an entity. It is kept small, since views read it often.
#[derive(Debug, Clone, Default)]
pub(super) struct Entry {
    /// What a client gets who is no exception.
    pub public: Option<RowId>,
    pub entity: Entity,
    pub position: Option<[f32; 3]>,
    pub room: Option<Room>,
    pub group: Option<Group>,
    pub priority: f32,
    /// It is seen by distance, and so sits in each client's own pages.
    pub by_distance: bool,
    pub has_exceptions: bool,
}

#[derive(Debug, Default)]
struct Placement {
    full: Option<RowId>,
    seat: Option<Seat>,
    pin: Option<Pin>,
    /// Where its track was last found.
    track: u32,
    exceptions: Box<[ClientId]>,
}

/// Where an entity is found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Spot {
    Shared(Seat),
    /// By its row in the world.
    ByDistance(u32),
}

/// What one client gets of an entity instead of what the others get.
#[derive(Debug)]
pub(super) struct Exception {
    pub row: Option<RowId>,
    pub group: Option<Group>,
    /// It is seen from any room and at any distance.
    pub always: bool,
    pub is_exact: bool,
}

#[derive(Debug, Default)]
pub(super) struct Exceptions {
    pub spots: BTreeMap<Spot, Exception>,
    /// The shared pages in which they changed in this snapshot, ascending.
    pub changed_pages: Vec<u32>,
    /// How many of them have nothing rounded.
    exact: usize,
}

#[derive(Debug, Default)]
pub(in crate::snapshot) struct Replica {
    pub arena: Arena,
    /// By row of the world.
    pub(super) entries: Vec<Entry>,
    placements: Vec<Placement>,
    pub(super) pages: SharedPages,
    pub(super) grid: Option<Grid>,
    pub(super) exceptions: HashMap<ClientId, Exceptions>,
    quantiser: Quantiser,
    changed: Vec<(u32, bool)>,
    /// The rows of the world that found no seat when they last tried.
    unseated: BTreeSet<u32>,
    /// A bit for each entry that changed in this snapshot.
    fresh: Vec<u64>,
    /// Kept for a game with an input.
    pub history: Option<History>,
    /// Of the capture before, and of the latest.
    ticks: [u64; 2],
}

impl Replica {
    /// Takes in what has changed in the world. Returns the mistakes that it found there.
    pub fn capture(&mut self, world: &World, seq: Seq, tick: u64) -> Vec<Warning> {
        self.ticks = [self.ticks[1], tick];
        if world.schema().input_signal().is_some() {
            self.history.get_or_insert_default();
        }
        let has_freed = self.pages.begin(seq);
        self.exceptions.retain(|_, exceptions| {
            exceptions.changed_pages.clear();
            !exceptions.spots.is_empty()
        });
        if self.grid.as_ref().map(|grid| grid.view_distance) != world.interest().view_distance() {
            // The world has marked every row, so each is pinned again below.
            self.grid = world.interest().view_distance().map(Grid::new);
            self.placements.iter_mut().for_each(|placement| placement.pin = None);
        }
        self.grid.iter_mut().for_each(|grid| grid.round = seq);
        let mut changed = std::mem::take(&mut self.changed);
        world.storage().changed_rows(&mut changed);
        add_dependants(world.storage(), &mut changed);
        let rules = &mut EffectiveRules::default();
        let rows =
            changed.last().map_or(0, |&(source, _)| source as usize + 1).max(self.entries.len());
        self.entries.resize_with(rows, Entry::default);
        self.placements.resize_with(rows, Placement::default);
        self.fresh.clear();
        self.fresh.resize(rows.div_ceil(64), 0);
        for batch in changed.chunks(BATCH) {
            self.prefetch(world, batch.iter().map(|it| it.0));
            for &(source, reshaped) in batch {
                self.capture_row(world, rules, (source, reshaped), seq);
            }
        }
        if has_freed && !self.unseated.is_empty() {
            for source in self.unseated.clone() {
                self.capture_row(world, rules, (source, true), seq);
            }
        }
        changed.clear();
        self.changed = changed;
        self.pages.publish();
        std::mem::take(&mut self.quantiser.warnings)
    }

    /// Each pass follows one more reference.
    fn prefetch(&self, world: &World, sources: impl Iterator<Item = u32> + Clone) {
        for source in sources.clone() {
            prefetch_item(&self.entries, source as usize);
            prefetch_item(&self.placements, source as usize);
            world.storage().prefetch_shape(source);
        }
        let pins = || {
            self.grid.iter().flat_map(|grid| {
                sources
                    .clone()
                    .filter_map(move |it| Some((grid, self.placements[it as usize].pin?)))
            })
        };
        pins().for_each(|(grid, pin)| grid.prefetch_cell(pin));
        for source in sources.clone() {
            let Placement { full, track, .. } = self.placements[source as usize];
            self.arena.prefetch(full);
            self.history.iter().for_each(|history| history.tracks.prefetch(track));
            if let Some(&first) = world.storage().replicated_at(source).first() {
                world.storage().prefetch(source, first);
            }
        }
        pins().for_each(|(grid, pin)| grid.prefetch_point(pin));
    }

    fn capture_row(
        &mut self,
        world: &World,
        rules: &mut EffectiveRules,
        (source, reshaped): (u32, bool),
        seq: Seq,
    ) {
        let (index, entity) = (source as usize, world.storage().entity_at(source));
        if self.entries[index].entity != entity {
            self.remember(world.schema(), self.entries[index].entity, source, None);
            self.unplace(source, seq);
            (self.entries[index], self.placements[index]) =
                (Entry { entity, ..Entry::default() }, Placement::default());
        }
        let full = self.quantiser.quantise(
            (world, source),
            self.placements[index].full,
            false,
            seq,
            &mut self.arena,
        );
        if full != self.placements[index].full {
            self.remember(world.schema(), entity, source, full);
        } else if !reshaped && !world.control_at(source).is_predicted {
            return;
        }
        self.fresh[index / 64] |= 1 << (index % 64);
        self.placements[index].full = full;
        let Some(full) = full else {
            self.unplace(source, seq);
            self.entries[index].public = None;
            return;
        };

        let schema = world.schema();
        let (rules, control) = (rules.of(world, source), world.control_at(source));
        let position = match world.storage().parent_at(source) {
            Some(_) => world.storage().position(root(world.storage(), source)),
            None => self.arena.get(full).position(schema),
        };
        let by_distance = self.grid.is_some()
            && position.is_some()
            && rules.visibility == Visibility::Normal
            && !entity.is_resource();
        if (by_distance, rules.room) != (self.entries[index].by_distance, self.entries[index].room)
        {
            self.unplace(source, seq);
        }
        let entry = &mut self.entries[index];
        let access =
            Access { role: Role::NONE, epoch: 0, allowed: None, predicts: !rules.names_predictors };
        let public = self.quantiser.restrict(schema, full, &access, entry.public, &mut self.arena);
        *entry = Entry {
            public: public.filter(|_| rules.visibility != Visibility::Hidden),
            entity,
            position,
            room: rules.room,
            group: rules.group,
            priority: rules.priority,
            by_distance,
            has_exceptions: control.owner.is_some() || !rules.exceptions.is_empty(),
        };
        match position.filter(|_| by_distance) {
            Some(position) => self.pin(Point { position, source }, rules.room),
            None => self.seat(source, rules, control),
        }
        if self.entries[index].has_exceptions || !self.placements[index].exceptions.is_empty() {
            self.capture_exceptions(world, (source, full), rules, control, seq);
        }
    }

    #[inline]
    fn remember(&mut self, schema: &Schema, entity: Entity, source: u32, row: Option<RowId>) {
        if let Some(history) = &mut self.history {
            let hint = &mut self.placements[source as usize].track;
            history.record((entity, hint), self.ticks, row, &self.arena, schema);
        }
    }

    /// Frees the rows that neither it nor `others` hold.
    pub fn collect(&mut self, others: impl FnOnce(&mut Marks)) {
        self.arena.collect(|marks| {
            self.entries.iter().for_each(|entry| marks.add(entry.public));
            self.placements.iter().for_each(|placement| marks.add(placement.full));
            self.exceptions
                .values()
                .flat_map(|it| it.spots.values())
                .for_each(|it| marks.add(it.row));
            self.pages.mark(marks);
            self.history.iter_mut().for_each(|history| history.mark(marks));
            others(marks);
        });
    }

    /// The numbers of a room's shared pages that changed in this snapshot.
    pub fn changed_pages(&self, room: Option<Room>) -> impl Iterator<Item = u32> + '_ {
        self.pages.changed_in_room(room).map(|page| 2 * page)
    }

    /// Whether anything about an entity changed in this snapshot.
    #[inline]
    pub(super) fn is_fresh(&self, source: u32) -> bool {
        self.fresh[source as usize / 64] >> (source % 64) & 1 == 1
    }

    fn pin(&mut self, point: Point, room: Option<Room>) {
        let pin = self.placements[point.source as usize].pin;
        if !pin
            .zip(self.grid.as_mut())
            .is_some_and(|(pin, grid)| grid.shift(pin, room, point.position))
        {
            self.unpin(point.source);
            self.placements[point.source as usize].pin =
                self.grid.as_mut().map(|grid| grid.insert(room, point));
        }
    }

    fn unpin(&mut self, source: u32) {
        if let (Some(pin), Some(grid)) =
            (self.placements[source as usize].pin.take(), &mut self.grid)
            && let Some(heir) = grid.remove(pin)
        {
            self.placements[heir as usize].pin = Some(pin);
        }
    }

    fn seat(&mut self, source: u32, rules: &Rules, control: Control) {
        let (entry, seat) =
            (&self.entries[source as usize], &mut self.placements[source as usize].seat);
        if seat.is_none() {
            let owns_many = |owner: &ClientId| {
                self.exceptions.get(owner).is_some_and(|owned| owned.spots.len() >= MANY_OWNED)
            };
            *seat = self
                .pages
                .take_seat(Pool { room: rules.room, owner: control.owner.filter(owns_many) });
            if seat.is_some() {
                self.unseated.remove(&source);
            }
        }
        let withheld = rules.exceptions.values().any(|exception| exception.visible == Some(false));
        match *seat {
            Some(seat) => self.pages.put(seat, entry.public, entry.group, withheld),
            None if self.unseated.insert(source) => {
                self.quantiser.warnings.push(Warning::WorldTooLarge { entity: entry.entity });
            }
            None => {}
        }
    }

    /// Takes an entity out of its seat, the grid and every client's exceptions.
    fn unplace(&mut self, source: u32, seq: Seq) {
        if let Some(spot) = self.spot(source) {
            for client in std::mem::take(&mut self.placements[source as usize].exceptions) {
                self.set_exception(client, spot, None);
            }
        }
        self.unpin(source);
        self.unseated.remove(&source);
        self.entries[source as usize].by_distance = false;
        if let Some(seat) = self.placements[source as usize].seat.take() {
            self.pages.leave_seat(seat, seq);
        }
    }

    pub(super) fn spot(&self, source: u32) -> Option<Spot> {
        let by_distance =
            self.entries[source as usize].by_distance.then_some(Spot::ByDistance(source));
        by_distance.or(self.placements[source as usize].seat.map(Spot::Shared))
    }

    fn capture_exceptions(
        &mut self,
        world: &World,
        (source, full): (u32, RowId),
        rules: &Rules,
        control: Control,
        seq: Seq,
    ) {
        let Some(spot) = self.spot(source) else { return };
        let others =
            rules.exceptions.keys().copied().filter(|&client| Some(client) != control.owner);
        let clients = control.owner.into_iter().chain(others);
        let before = std::mem::take(&mut self.placements[source as usize].exceptions);
        for &client in &before {
            if Some(client) != control.owner && !rules.exceptions.contains_key(&client) {
                self.set_exception(client, spot, None);
            }
        }
        for client in clients.clone() {
            let exception = self.exception_for(world, (source, full), (client, spot), rules, seq);
            self.set_exception(client, spot, Some(exception));
        }
        self.placements[source as usize].exceptions =
            if clients.clone().eq(before.iter().copied()) { before } else { clients.collect() };
    }

    fn exception_for(
        &mut self,
        world: &World,
        (source, full): (u32, RowId),
        (client, spot): (ClientId, Spot),
        rules: &Rules,
        seq: Seq,
    ) -> Exception {
        let (schema, control) = (world.schema(), world.control_at(source));
        let (role, rule) = (control.role_of(client), rules.exceptions.get(&client));
        let old = self.exception(client, spot).and_then(|old| old.row);
        let is_exact = control.predictor() == Some(client) && self.history.is_some();
        let access = Access {
            role,
            epoch: control.epoch,
            allowed: rule.map(|rule| &rule.allowed),
            predicts: !is_exact
                && (!rules.names_predictors || rule.is_some_and(|rule| rule.predicts)),
        };
        if !is_exact {
            let shown =
                if role.has(Role::OWNER) { Some(true) } else { rule.and_then(|rule| rule.visible) };
            let visible = shown.unwrap_or(rules.visibility != Visibility::Hidden);
            let row = visible
                .then(|| self.quantiser.restrict(schema, full, &access, old, &mut self.arena))
                .flatten();
            return Exception { row, group: rules.group, always: shown == Some(true), is_exact };
        }
        // Only the owner's last row has all of each component.
        let whole = old.filter(|&old| self.arena.get(old).role().has(Role::OWNER));
        let exact = self.quantiser.quantise((world, source), whole, true, seq, &mut self.arena);
        let mut row = exact.and_then(|exact| {
            self.quantiser.restrict(schema, exact, &access, old, &mut self.arena)
        });
        let is_controlled = role.has(Role::CONTROLLER);
        if is_controlled {
            // A row of its own puts it in every snapshot, so the client learns of each tick.
            row = row.and_then(|row| self.quantiser.duplicate(row, &mut self.arena));
        }
        // A group beyond one payload would travel reliably, and hold up the player's own entity.
        let are_few =
            self.exceptions.get(&client).is_none_or(|it| it.exact <= MAX_GROUPED_PREDICTED);
        let group = if is_controlled || are_few { Some(PREDICTED) } else { rules.group };
        Exception { row, group, always: true, is_exact }
    }

    pub(super) fn exception(&self, client: ClientId, spot: Spot) -> Option<&Exception> {
        self.exceptions.get(&client)?.spots.get(&spot)
    }

    fn set_exception(&mut self, client: ClientId, spot: Spot, exception: Option<Exception>) {
        let exceptions = self.exceptions.entry(client).or_default();
        exceptions.exact += usize::from(exception.as_ref().is_some_and(|it| it.is_exact));
        let old = match exception {
            Some(exception) => exceptions.spots.insert(spot, exception),
            None => exceptions.spots.remove(&spot),
        };
        exceptions.exact -= usize::from(old.is_some_and(|it| it.is_exact));
        if let Spot::Shared(seat) = spot
            && let Err(at) = exceptions.changed_pages.binary_search(&seat.page)
        {
            exceptions.changed_pages.insert(at, seat.page);
        }
    }
}
