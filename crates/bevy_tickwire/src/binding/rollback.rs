//! A component or a resource that never travels, and that a correction rolls back.

use std::marker::PhantomData;

use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;

use super::{Binding, Forms, Pairs, Source, put};
use crate::{NetClient, Predicted, Replicable, mirrored, unfiltered};

pub(crate) struct RollbackBinding<C>(pub PhantomData<C>);

/// The component as it was after a tick. `None` is for an entity that lacked it.
///
/// It counts as shared while the component is one that a step added. No replay would add any other again.
#[derive(Clone)]
pub(crate) struct Kept<C>(Option<C>);

impl<C: Component> tickwire::Component for Kept<C> {}

/// It counts as shared while the entity had the component when the plugin last looked.
struct Seen<C>(PhantomData<C>);

impl<C: Replicable> Binding for RollbackBinding<C> {
    fn changed_predicted(&self, world: &mut World) -> Vec<Entity> {
        unfiltered::changed::<(Changed<C>, With<Predicted>)>(world)
    }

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
            mirrored::set_shared::<Seen<C>>(world, entity, world.get::<C>(entity).is_some());
        }
    }

    fn after_step(&self, world: &mut World, pairs: &Pairs) {
        for &(id, entity) in pairs {
            let value = world.get::<C>(entity).cloned();
            let was_there = mirrored::set_shared::<Seen<C>>(world, entity, value.is_some());
            if !was_there || value.is_none() {
                mirrored::set_shared::<Kept<C>>(world, entity, value.is_some());
            }
            let Some(mut client) = world.get_resource_mut::<NetClient>() else { return };
            // To tickwire any write is a change, which would keep an entity from resting.
            if client.world().get::<Kept<C>>(id).is_none_or(|kept| kept.0 != value) {
                _ = client.world_mut().insert(id, Kept(value));
            }
        }
    }
}

pub(crate) struct ResourceRollbackBinding<R>(pub PhantomData<R>);

impl<R: Resource<Mutability = Mutable> + Clone> Binding for ResourceRollbackBinding<R> {
    fn begin_tick(&self, world: &mut World) {
        let save_or_restore = |mut client: ResMut<NetClient>, state: Option<ResMut<R>>| {
            let Some((mut tick, mut state)) = client.current_tick().zip(state) else { return };
            tick.save_or_restore(state.bypass_change_detection());
            if tick.rolled_back_to().is_some() {
                state.set_changed();
            }
        };
        _ = world.run_system_cached(save_or_restore);
    }
}
