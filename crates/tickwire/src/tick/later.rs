//! Changes that are asked for while a query has the world.

use std::fmt;

use super::Step;
use crate::world::Bundle;
use crate::{Entity, Wire};

type Change = Box<dyn FnOnce(&mut Step<'_>)>;

/// Collects changes during [`Step::for_each`], which makes them in order when its query has ended.
/// Each does what the method of [`Step`] with its name does.
#[derive(Default)]
pub struct Later(Vec<Change>);

impl Later {
    pub(super) fn apply(self, step: &mut Step<'_>) {
        self.0.into_iter().for_each(|change| change(step));
    }

    /// Any other change.
    pub fn run(&mut self, change: impl FnOnce(&mut Step<'_>) + 'static) {
        self.0.push(Box::new(change));
    }

    /// See [`Step::emit`].
    pub fn emit(&mut self, entity: Entity, event: impl Wire) {
        self.run(move |step| step.emit(entity, event));
    }

    /// See [`Step::emit_to_all`].
    pub fn emit_to_all(&mut self, event: impl Wire) {
        self.run(move |step| step.emit_to_all(event));
    }

    /// See [`World::spawn`](crate::World::spawn).
    pub fn spawn(&mut self, components: impl Bundle + 'static) {
        self.run(move |step| _ = step.spawn(components));
    }

    /// See [`Step::spawn_for`].
    pub fn spawn_for(&mut self, parent: Entity, components: impl Bundle + 'static) {
        self.run(move |step| _ = step.spawn_for(parent, components));
    }

    /// See [`World::insert`](crate::World::insert). It does nothing if the entity has gone.
    pub fn insert(&mut self, entity: Entity, components: impl Bundle + 'static) {
        self.run(move |step| _ = step.insert(entity, components));
    }

    /// See [`World::despawn`](crate::World::despawn).
    pub fn despawn(&mut self, entity: Entity) {
        self.run(move |step| _ = step.despawn(entity));
    }

    /// See [`World::teleport`](crate::World::teleport).
    pub fn teleport(&mut self, entity: Entity) {
        self.run(move |step| step.teleport(entity));
    }
}

impl fmt::Debug for Later {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Later").field("changes", &self.0.len()).finish()
    }
}
