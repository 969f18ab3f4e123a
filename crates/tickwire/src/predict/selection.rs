//! Which of the entities that a client may predict it does: the near ones, up to a count.

use std::collections::BTreeMap;

use crate::limits::MAX_LOCAL_PLAYERS;
use crate::world::{Reach, distance};
use crate::{Entity, World};

/// For the count, one that is predicted passes for this much of its distance at most, so two do not take turns.
const RANK_MARGIN: f32 = 0.9;

#[derive(Debug)]
struct Candidate {
    reach: Reach,
    /// As of its newest snapshot. `None` if it is attached there.
    position: Option<[f32; 3]>,
    is_chosen: bool,
}

#[derive(Debug, Default)]
pub(super) struct Selection {
    candidates: BTreeMap<Entity, Candidate>,
    chosen: usize,
    /// Those that have a distance or a cap.
    limited: usize,
}

impl Candidate {
    fn is_limited(&self) -> bool {
        self.reach.distance.is_finite() || self.reach.cap < u32::MAX
    }
}

impl Selection {
    pub fn offer(
        &mut self,
        entity: Entity,
        reach: Reach,
        position: Option<[f32; 3]>,
        is_chosen: bool,
    ) {
        self.withdraw(entity);
        let candidate = Candidate { reach, position, is_chosen };
        self.chosen += usize::from(is_chosen);
        self.limited += usize::from(candidate.is_limited());
        self.candidates.insert(entity, candidate);
    }

    pub fn withdraw(&mut self, entity: Entity) {
        if let Some(candidate) = self.candidates.remove(&entity) {
            self.chosen -= usize::from(candidate.is_chosen);
            self.limited -= usize::from(candidate.is_limited());
        }
    }

    pub fn chosen(&self) -> usize {
        self.chosen
    }

    /// Chooses `limit` at most, and with `may_add` also such as were not chosen. Returns those that have
    /// changed sides, each with whether it is chosen.
    pub fn choose(&mut self, world: &World, limit: usize, may_add: bool) -> Vec<(Entity, bool)> {
        if self.limited == 0 && self.chosen == self.candidates.len() && self.chosen <= limit {
            return Vec::new();
        }
        let controlled = (0..MAX_LOCAL_PLAYERS as u8).flat_map(|player| world.controlled(player));
        let centres = Vec::from_iter(controlled.filter_map(|entity| world.position(entity)));
        let (mut ranked, mut changes) = (Vec::new(), Vec::new());
        for (&entity, candidate) in &mut self.candidates {
            let Candidate { reach, position, is_chosen } = *candidate;
            let is_attached = world.storage().has_attachments() && world.parent(entity).is_some();
            let position = position.filter(|_| !is_attached).or_else(|| world.position(entity));
            let distance =
                position.and_then(|at| centres.iter().map(|&it| distance(at, it)).reduce(f32::min));
            let margin = if is_chosen { reach.margin } else { 0.0 };
            let is_near =
                distance.map_or(reach.distance.is_infinite(), |it| it <= reach.distance + margin);
            let distance = distance.unwrap_or(0.0);
            if is_near && (is_chosen || may_add) {
                let rank = if is_chosen {
                    (distance - margin).min(RANK_MARGIN * distance)
                } else {
                    distance
                };
                ranked.push((rank, entity, candidate));
            } else if std::mem::take(&mut candidate.is_chosen) {
                changes.push((entity, false));
            }
        }
        ranked.sort_unstable_by(|a, b| {
            a.0.total_cmp(&b.0).then((!a.2.is_chosen, a.1).cmp(&(!b.2.is_chosen, b.1)))
        });
        self.chosen = 0;
        for (_, entity, candidate) in ranked {
            let is_chosen = self.chosen < limit.min(candidate.reach.cap as usize);
            self.chosen += usize::from(is_chosen);
            if std::mem::replace(&mut candidate.is_chosen, is_chosen) != is_chosen {
                changes.push((entity, is_chosen));
            }
        }
        changes
    }
}
