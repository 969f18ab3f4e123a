//! Choosing what goes into a snapshot.
//!
//! When it fits, that is everything that the client has not acknowledged, so any snapshot that
//! arrives is complete. Otherwise each waiting entity's priority grows by its urgency, and the
//! highest go. A priority only grows, so nothing starves.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::pages::PageLinks;
use super::watch::Watches;
use crate::schema::Schema;
use crate::snapshot::interest::{ClientInterest, Replica};
use crate::snapshot::mask::Mask;
use crate::world::Group;

/// How urgent it is that an entity has gone. It is cheap to say.
const DEPARTURE_URGENCY: f32 = 1.0;

/// Of an entity that a call waits for: above all but what the client predicts.
const AWAITED_URGENCY: f32 = 1e30;

/// Some slots of a page.
#[derive(Debug, Clone, Copy)]
pub(super) struct Piece {
    pub page: u32,
    pub slots: Mask,
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// Each has to arrive whole. What the client predicts comes first.
    pub groups: Vec<Vec<Piece>>,
    /// Ascending by page.
    pub pieces: Vec<Piece>,
    /// It holds every change that the client lacks, but for those on their way reliably.
    pub complete: bool,
    accumulators: Vec<PriorityAccumulator>,
    distances: Vec<f32>,
    /// The pages whose slots are ranked in this snapshot, by index among the busy ones, each with how overdue that is.
    ranked: Vec<(f32, u32)>,
}

#[derive(Debug, Clone, Copy)]
struct PriorityAccumulator {
    priority: f32,
    /// The index of the page among the busy ones.
    piece: u32,
    slot: u8,
}

impl PriorityAccumulator {
    /// The strongest first. Neighbours stay together among equals, which keeps a page in few runs.
    fn order(a: &Self, b: &Self) -> Ordering {
        b.priority.total_cmp(&a.priority).then((a.piece, a.slot).cmp(&(b.piece, b.slot)))
    }
}

/// A client's pages, and those of them that have changes, ascending.
pub(super) struct Pages<'a> {
    pub all: &'a mut PageLinks,
    pub busy: &'a [u32],
}

/// What a ranking goes by.
pub(super) struct Ranking<'a> {
    pub interest: &'a ClientInterest,
    pub replica: &'a Replica,
    pub schema: &'a Schema,
    pub watches: &'a Watches,
    /// How many the client has been sent.
    pub snapshots: u64,
    /// About how many slots it may look at.
    pub window: usize,
}

impl Plan {
    pub fn everything(&mut self, pages: &Pages<'_>) {
        self.groups.clear();
        self.pieces.clear();
        self.complete = true;
        for &number in pages.busy {
            let page = &pages.all[number];
            self.complete &= !page.is_overtaken();
            if !(page.dirty - page.locked).is_empty() {
                self.pieces.push(Piece { page: number, slots: page.everything() });
            }
        }
    }

    /// Plans the `count` unsent slots with the highest priorities.
    pub fn most_urgent(&mut self, pages: &mut Pages<'_>, count: usize, ranking: &Ranking<'_>) {
        let Ranking { interest, replica, schema, snapshots, .. } = *ranking;
        let awaited = &ranking.watches.urgent;
        self.choose_pages(pages, ranking);
        let near = self.near_distance(pages, count, interest, replica);
        self.accumulators.clear();
        for &(_, piece) in &self.ranked {
            let Some(page) = pages.all.get_mut(pages.busy[piece as usize]) else { continue };
            page.ration(
                snapshots,
                |row| match row.map(|row| replica.arena.get(row)) {
                    None => DEPARTURE_URGENCY,
                    Some(row) if !awaited.is_empty() && awaited.contains(&row.entity()) => {
                        AWAITED_URGENCY
                    }
                    Some(row) => interest.urgency(replica, schema, row, near),
                },
                |slot, priority| {
                    self.accumulators.push(PriorityAccumulator { priority, piece, slot })
                },
            );
        }
        if count < self.accumulators.len() {
            self.accumulators.select_nth_unstable_by(count, PriorityAccumulator::order);
            self.accumulators.truncate(count);
        }
        self.make_room_for_groups(pages, count);

        self.groups.clear();
        self.pieces.clear();
        self.pieces.extend(pages.busy.iter().map(|&page| Piece { page, slots: Mask::EMPTY }));
        self.accumulators.iter().for_each(|accumulator| {
            self.pieces[accumulator.piece as usize].slots.insert(accumulator.slot)
        });
        self.complete = true;
        self.pieces.retain_mut(|piece| {
            let (page, chosen) = (&pages.all[piece.page], piece.slots);
            self.complete &= chosen == page.dirty - page.locked && !page.is_overtaken();
            piece.slots =
                if chosen == page.dirty { page.everything() } else { chosen | page.stale() };
            !chosen.is_empty()
        });
    }

    /// In a large world, ranking all that waits would take longer than sending it. The pages then take turns,
    /// but for those with what is the client's own or is awaited.
    fn choose_pages(
        &mut self,
        pages: &Pages<'_>,
        &Ranking { watches, snapshots, window, .. }: &Ranking<'_>,
    ) {
        self.ranked.clear();
        let (mut waiting, page) = (0, |piece: u32| &pages.all[pages.busy[piece as usize]]);
        for (piece, number) in (0..).zip(pages.busy) {
            let (page, is_awaited) = (page(piece), watches.urgent_pages.contains(number));
            let is_forced =
                is_awaited || page.page_version.exclusive || !page.page_version.groups.is_empty();
            self.ranked.push((
                if is_forced { f32::INFINITY } else { page.overdue(snapshots).min(f32::MAX) },
                piece,
            ));
            waiting += page.unsent.len();
        }
        if waiting > window {
            self.ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            let mut left = window;
            self.ranked.retain(|&(overdue, piece)| {
                let is_forced = overdue == f32::INFINITY;
                let has_room = left > 0;
                left = left.saturating_sub(if is_forced { 0 } else { page(piece).unsent.len() });
                has_room || is_forced
            });
        }
    }

    /// Drops the lowest priorities, until those that are left make `count` slots with their groups.
    fn make_room_for_groups(&mut self, pages: &Pages<'_>, count: usize) {
        let (mut groups, mut sizes) = (HashMap::default(), HashMap::<Group, usize>::default());
        for (piece, page) in (0_u32..).zip(pages.busy.iter().map(|&number| &pages.all[number])) {
            for &(slot, group) in
                page.page_version.groups.iter().filter(|(slot, _)| page.dirty.contains(*slot))
            {
                groups.insert((piece, slot), group);
                *sizes.entry(group).or_default() += 1;
            }
        }
        if groups.is_empty() {
            return;
        }
        self.accumulators.sort_unstable_by(PriorityAccumulator::order);
        let mut slots = 0;
        self.accumulators.retain(|accumulator| {
            let has_room = slots < count;
            let group = groups.get(&(accumulator.piece, accumulator.slot));
            slots += group.map_or(1, |group| sizes.remove(group).unwrap_or(0));
            has_room
        });
    }

    /// The distance, squared, within which lie as many waiting entities as a quarter of a snapshot
    /// holds. So "near" needs no unit, and always leaves room for the far.
    fn near_distance(
        &mut self,
        pages: &Pages<'_>,
        count: usize,
        interest: &ClientInterest,
        replica: &Replica,
    ) -> f32 {
        self.distances.clear();
        for page in self.ranked.iter().map(|&(_, piece)| &pages.all[pages.busy[piece as usize]]) {
            let rows = page
                .dirty
                .iter()
                .filter_map(|slot| Some(replica.arena.get(page.page_version.get(slot)?)));
            self.distances.extend(rows.filter_map(|row| interest.distance_squared(replica, row)));
        }
        let Some(last) = self.distances.len().checked_sub(1) else { return 1.0 };
        self.distances
            .select_nth_unstable_by(last.min(count / 4), f32::total_cmp)
            .1
            .max(f32::MIN_POSITIVE)
    }

    /// Takes each group of which a change is planned out of the pieces, with all of its changes.
    /// Returns whether there is any.
    pub fn gather_groups(&mut self, pages: &Pages<'_>) -> bool {
        let mut groups: BTreeMap<Group, Vec<Piece>> = BTreeMap::new();
        for &number in pages.busy {
            let page = &pages.all[number];
            for &(slot, group) in
                page.page_version.groups.iter().filter(|(slot, _)| page.dirty.contains(*slot))
            {
                let pieces = groups.entry(group).or_default();
                if pieces.last().is_none_or(|last| last.page != number) {
                    pieces.push(Piece { page: number, slots: Mask::EMPTY });
                }
                pieces.last_mut().into_iter().for_each(|last| last.slots.insert(slot));
            }
        }
        let any = !groups.is_empty();
        for members in groups.into_values().rev() {
            let (mut planned, mut locked) = (false, false);
            for member in &members {
                locked |= !(pages.all[member.page].locked & member.slots).is_empty();
                if let Ok(at) = self.pieces.binary_search_by_key(&member.page, |piece| piece.page) {
                    planned |= !(self.pieces[at].slots & member.slots).is_empty();
                    self.pieces[at].slots -= member.slots;
                }
            }
            if planned && !locked {
                self.groups.push(members);
            }
            self.complete &= !(planned && locked);
        }
        // A page that is left out would pass for unchanged, so an emptied piece stays.
        any
    }
}
