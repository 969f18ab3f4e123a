//! What a game with state of its own, such as a physics world, has to know of corrections.

use bevy_ecs::prelude::*;
use tickwire::{OutsideChange, Tick};

use crate::links::Links;

/// A rollback begins. All that is registered is as it was after `tick`, and the next tick is about to run again.
#[derive(Event, Debug)]
#[non_exhaustive]
pub struct RolledBack {
    /// The last tick that stands.
    pub tick: Tick,
}

/// In the fixed schedule: the entities that are new, or that anything but that schedule has changed since its last
/// run. That is a rollback, a snapshot, a client's write, or the server's other systems. Copy these to a physics engine.
///
/// Bevy's change detection can't tell that on a client, where each frame blends the components for drawing.
#[derive(Resource, Debug, Default)]
pub struct OutsideChanges(Vec<Entity>);

impl OutsideChanges {
    /// Each entity once.
    pub fn entities(&self) -> &[Entity] {
        &self.0
    }

    pub(crate) fn publish(world: &mut World, changes: &[OutsideChange]) {
        let Some(links) = Links::of(world) else { return };
        let changed = changes.iter().filter_map(|change| match *change {
            OutsideChange::Changed(id) => links.entity(id),
            OutsideChange::Gone(_) => None,
        });
        *world.resource_mut() = Self(changed.collect());
    }
}
