//! What has changed in a world that its step did not change, for a game that keeps state elsewhere.

use std::collections::BTreeSet;

use crate::schema::Entity;

/// The entities that have gone and are remembered for a game that has stopped asking.
const MAX_GONE: usize = 1 << 20;

/// What a game has to [copy](crate::Step::take_outside_changes) to its own ECS or its physics engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutsideChange {
    /// The entity is new, or its components or its part in prediction may differ from what the step has left.
    Changed(Entity),
    /// The entity is no longer in the world. After a rollback it may come back.
    Gone(Entity),
}

#[derive(Debug, Default)]
pub(super) struct Journal(BTreeSet<Entity>);

impl Journal {
    pub fn note(&mut self, entity: Entity) {
        if entity.id().is_some() {
            self.0.insert(entity);
        }
    }

    pub fn limit(&mut self, entities: usize, is_there: impl Fn(Entity) -> bool) {
        if self.0.len() > 2 * entities + MAX_GONE {
            self.0.retain(|&entity| is_there(entity));
        }
    }

    /// Those that have gone come first.
    pub fn take(&mut self, is_there: impl Fn(Entity) -> bool) -> Vec<OutsideChange> {
        let (there, gone): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.0).into_iter().partition(|&it| is_there(it));
        let gone = gone.into_iter().map(OutsideChange::Gone);
        gone.chain(there.into_iter().map(OutsideChange::Changed)).collect()
    }
}
