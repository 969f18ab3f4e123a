//! The entities that one client sees by distance, in pages of its own.
//!
//! Slots are the client's own because naming 50 movers among 50,000 would cost more than their moves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::edition::{Edition, Editor};
use super::grid::distance_squared;
use super::replica::{Exceptions, Replica, Spot};
use crate::schema::Entity;
use crate::snapshot::mask::SLOTS;
use crate::snapshot::row::Row;
use crate::snapshot::{MAX_PAGES, MAX_REMEMBERED_NEARBY};
use crate::world::Room;

/// An entity in view stays until it is this much further away than the view distance.
const MARGIN: f32 = 1.1;

/// Where a client looks from, and what it may see.
pub(super) struct Outlook<'a> {
    pub centre: Option<[f32; 3]>,
    pub distance: f32,
    pub rooms: &'a BTreeSet<Room>,
    pub exceptions: Option<&'a Exceptions>,
}

/// Marks the entities in the view that is being updated. One serves all clients in turn.
#[derive(Debug, Default)]
pub(in crate::snapshot) struct Marks {
    /// By row of the world.
    rounds: Vec<u32>,
    round: u32,
}

impl Marks {
    fn start(&mut self, rows: usize) {
        if self.round == u32::MAX {
            *self = Self::default();
        }
        self.rounds.resize(rows, 0);
        self.round += 1;
    }

    /// Returns whether it was not marked yet.
    #[inline]
    fn mark(&mut self, source: u32) -> bool {
        std::mem::replace(&mut self.rounds[source as usize], self.round) != self.round
    }

    pub(super) fn contains(&self, source: u32) -> bool {
        self.rounds.get(source as usize) == Some(&self.round)
    }
}

#[derive(Debug, Clone, Copy)]
struct Member {
    entity: Entity,
    source: u32,
    /// The page times [`SLOTS`], plus the slot.
    seat: u32,
}

#[derive(Debug, Default)]
pub(super) struct Nearby {
    members: Vec<Member>,
    pages: Vec<Editor>,
    seats: Seats,
}

/// Hands out seats, and keeps those of entities that left, where their ghosts are.
#[derive(Debug, Default)]
struct Seats {
    used: u32,
    kept: HashMap<Entity, (u64, u32)>,
    /// Oldest first.
    kept_in_order: BTreeMap<u64, Entity>,
    departures: u64,
}

impl Seats {
    fn take(&mut self, entity: Entity) -> Option<u32> {
        let crowded = self.kept.len() >= MAX_REMEMBERED_NEARBY;
        let oldest =
            self.kept_in_order.first_key_value().filter(|_| crowded).map(|(_, oldest)| oldest);
        if let Some((order, seat)) = self.kept.remove(&entity).or_else(|| self.kept.remove(oldest?))
        {
            self.kept_in_order.remove(&order);
            return Some(seat);
        }
        (self.used < MAX_PAGES / 2 * SLOTS as u32).then(|| {
            self.used += 1;
            self.used - 1
        })
    }

    fn leave(&mut self, member: Member) {
        self.departures += 1;
        self.kept.insert(member.entity, (self.departures, member.seat));
        self.kept_in_order.insert(self.departures, member.entity);
    }
}

impl Outlook<'_> {
    /// The entity's row, if the client sees it within `reach`, which is a distance squared.
    #[inline]
    fn row<'r>(&'r self, replica: &'r Replica, source: u32, reach: f32) -> Option<&'r Arc<Row>> {
        let entry = &replica.entries[source as usize];
        let exceptions = self.exceptions.filter(|_| entry.has_exceptions);
        let exception =
            exceptions.and_then(|exceptions| exceptions.spots.get(&Spot::ByDistance(source)));
        let in_reach = entry
            .position
            .zip(self.centre)
            .is_some_and(|(at, centre)| distance_squared(at, centre) <= reach);
        let visible = entry.by_distance
            && in_reach
            && entry.room.is_none_or(|room| self.rooms.contains(&room));
        match exception {
            Some(exception) => exception.row.as_ref().filter(|_| visible || exception.always),
            None => entry.public.as_ref().filter(|_| visible),
        }
    }
}

impl Nearby {
    /// Brings the view up to date, marks what is in it, and calls `changed` for each new edition.
    pub fn update(
        &mut self,
        replica: &Replica,
        outlook: &Outlook<'_>,
        marks: &mut Marks,
        mut changed: impl FnMut(u32, &Arc<Edition>),
    ) {
        marks.start(replica.entries.len());
        let reach = outlook.distance * outlook.distance;
        let (pages, seats) = (&mut self.pages, &mut self.seats);
        let mut put = |member: Member, row: Option<&Arc<Row>>| {
            let page = member.seat as usize / SLOTS;
            if page >= pages.len() {
                pages.resize_with(page + 1, Editor::default);
            }
            pages[page].put(member.seat as u8, row, replica.entries[member.source as usize].group);
        };
        self.members.retain(|&member| {
            let present = replica.entries[member.source as usize].entity == member.entity;
            let row =
                outlook.row(replica, member.source, reach * MARGIN * MARGIN).filter(|_| present);
            put(member, row);
            match row {
                Some(_) => _ = marks.mark(member.source),
                None => seats.leave(member),
            }
            row.is_some()
        });

        let mut entering = Vec::new();
        let mut consider = |source| {
            if !marks.contains(source)
                && let Some(row) = outlook.row(replica, source, reach)
                && marks.mark(source)
            {
                entering.push(row);
            }
        };
        if let (Some(grid), Some(centre)) = (&replica.grid, outlook.centre) {
            for room in [None].into_iter().chain(outlook.rooms.iter().copied().map(Some)) {
                grid.near(room, centre, outlook.distance, &mut consider);
            }
        }
        for (spot, _) in outlook
            .exceptions
            .iter()
            .flat_map(|exceptions| exceptions.spots.range(Spot::ByDistance(0)..))
        {
            if let Spot::ByDistance(source) = *spot {
                consider(source);
            }
        }
        // Ascending ids are cheap to name.
        entering.sort_unstable_by_key(|row| row.entity);
        for row in entering {
            let Some(seat) = seats.take(row.entity) else { break };
            let member = Member { entity: row.entity, source: row.source, seat };
            put(member, Some(row));
            self.members.push(member);
        }
        for (index, page) in self.pages.iter_mut().enumerate() {
            if page.publish() {
                changed(index as u32, &page.current);
            }
        }
    }
}
