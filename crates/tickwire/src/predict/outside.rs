//! State that a game keeps outside the world, and that a rollback has to take back too.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt;

use crate::world::OutsideChange;
use crate::{Entity, World};

#[derive(Default)]
pub(crate) struct OutsideState {
    /// Copies by type, and by the tick after which they were made.
    saved: BTreeMap<TypeId, BTreeMap<u64, Box<dyn Any + Send + Sync>>>,
    /// The entities that each tick has been told of. A copy from before that tick lacks the change.
    told: BTreeMap<u64, Vec<Entity>>,
}

impl OutsideState {
    /// Call it as the tick after `tick` begins.
    pub fn save_or_restore<T: Clone + Send + Sync + 'static>(
        &mut self,
        state: &mut T,
        tick: u64,
        is_rollback: bool,
    ) {
        let saved = self.saved.entry(TypeId::of::<T>()).or_default();
        let copy =
            saved.range(..=tick).next_back().or(saved.first_key_value()).filter(|_| is_rollback);
        if let Some(copy) = copy.and_then(|(_, copy)| copy.downcast_ref()) {
            state.clone_from(copy);
        }
        saved.split_off(&(tick + 1));
        if !is_rollback || !saved.contains_key(&tick) {
            saved.insert(tick, Box::new(state.clone()));
        }
    }

    pub fn note_told(&mut self, tick: u64, changes: &[OutsideChange]) {
        let entities =
            changes.iter().map(|(OutsideChange::Changed(it) | OutsideChange::Gone(it))| *it);
        self.told.entry(tick).or_default().extend(entities);
    }

    /// The ticks after `tick` will run again.
    pub(super) fn roll_back(&mut self, tick: u64, world: &mut World) {
        for entity in self.told.split_off(&(tick + 1)).into_values().flatten() {
            world.storage_mut().note_in_journal(entity);
        }
    }

    /// No rollback will go back further than `tick`.
    pub(super) fn forget_before(&mut self, tick: u64) {
        while self.told.first_key_value().is_some_and(|(&oldest, _)| oldest <= tick) {
            self.told.pop_first();
        }
        for saved in self.saved.values_mut() {
            while saved.keys().nth(1).is_some_and(|&next| next <= tick) {
                saved.pop_first();
            }
        }
    }
}

impl fmt::Debug for OutsideState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutsideState").field("types", &self.saved.len()).finish_non_exhaustive()
    }
}
