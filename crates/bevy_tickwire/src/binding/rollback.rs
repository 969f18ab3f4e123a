//! A component that never travels, and that a correction rolls back.

use std::marker::PhantomData;

use bevy_ecs::prelude::*;

use super::{Binding, Forms, Pairs, Source, put};
use crate::{NetClient, Replicable, mirrored};

pub(crate) struct RollbackBinding<C>(pub PhantomData<C>);

/// The component as it was after a tick. `None` is for an entity that lacked it.
///
/// It counts as shared while the component is one that a step added. No replay would add any other again.
#[derive(Clone)]
pub(crate) struct Kept<C>(Option<C>);

impl<C: Component> tickwire::Component for Kept<C> {}

impl<C: Replicable> Binding for RollbackBinding<C> {
    fn load(&self, world: &mut World, source: Source, pairs: &Pairs) -> Vec<Entity> {
        // Then the server says whether an entity has it, and only the parts that no form holds are rolled back.
        let has_forms = world.contains_resource::<Forms<C>>();
        for &(id, entity) in pairs.iter().filter(|_| source == Source::Replay) {
            let kept =
                world.get_resource::<NetClient>().and_then(|it| it.world().get::<Kept<C>>(id));
            let Some(Kept(value)) = kept.cloned() else { continue };
            match (world.get::<C>(entity).is_some(), value.is_some()) {
                (true, true) => put(world, entity, value),
                (true, false) if !mirrored::is_shared::<Kept<C>>(world, entity) => {}
                _ if has_forms => {}
                (_, is_kept) => {
                    mirrored::set_shared::<Kept<C>>(world, entity, is_kept);
                    put(world, entity, value);
                }
            }
        }
        Vec::new()
    }

    fn before_step(&self, world: &mut World, pairs: &Pairs) {
        for &(_, entity) in pairs {
            if world.get::<C>(entity).is_none() {
                mirrored::set_shared::<Kept<C>>(world, entity, true);
            }
        }
    }

    fn after_step(&self, world: &mut World, pairs: &Pairs) {
        for &(id, entity) in pairs {
            let kept = Kept(world.get::<C>(entity).cloned());
            if kept.0.is_none() {
                mirrored::set_shared::<Kept<C>>(world, entity, false);
            }
            let Some(mut client) = world.get_resource_mut::<NetClient>() else { return };
            _ = client.world_mut().insert(id, kept);
        }
    }
}
