//! A component that clients write.
//!
//! tickwire takes any change to the server's copy for the server's own word, and overrules the client. So the server
//! publishes only the forms that its game has changed, and takes the others from tickwire.

use std::marker::PhantomData;

use bevy_ecs::prelude::*;

use super::component::{is_broken_relationship, outward};
use super::forms::Form;
use super::{Binding, Forms, put};
use crate::links::{Id, Links};
use crate::{HasAuthority, Mine, NetClient, NetServer, Replicable, unfiltered};

/// Who writes a form, beside the server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Writer {
    Server,
    Owner,
    Authority,
}

impl Writer {
    /// On a client: whether its game writes the form in each frame, and not in the step.
    pub fn writes_in_frames(self, theirs: &tickwire::World, id: Id) -> bool {
        match self {
            Self::Server => false,
            _ if theirs.has_authority(id) => !theirs.is_predicted(id),
            _ => self == Self::Owner && theirs.is_mine(id),
        }
    }
}

/// On a server: the component as the plugin last left it. What differs from this, the game has written.
#[derive(Component, Clone, PartialEq)]
pub(super) struct Baseline<C>(pub C);

pub(crate) struct WriteBinding<C>(pub PhantomData<C>);

impl<C: Replicable> Binding for WriteBinding<C> {
    fn send_writes(&self, world: &mut World) {
        let forms = world.resource::<Forms<C>>().clone();
        for entity in
            unfiltered::changed::<(Changed<C>, Or<(With<Mine>, With<HasAuthority>)>)>(world)
        {
            let client = world.resource::<NetClient>();
            let Some((id, value)) = client.links.id(entity).zip(world.get::<C>(entity)) else {
                continue;
            };
            let Some(value) = outward(client, &forms, id, value.clone()) else { continue };
            let theirs = world.resource_mut::<NetClient>().into_inner().world_mut();
            for form in forms.iter() {
                if form.writer.writes_in_frames(theirs, id) && form.is_on(theirs, id) {
                    form.write(theirs, id, Some(&value));
                }
            }
        }
    }

    fn take_writes(&self, world: &mut World, entities: &[Entity]) {
        for &entity in entities {
            if world.contains_resource::<NetServer>() {
                let Some(Baseline(old)) = world.get::<Baseline<C>>(entity).cloned() else {
                    continue;
                };
                let Some(now) = world.get::<C>(entity).cloned() else { continue };
                take::<C>(world, entity, |form, _, _| {
                    form.writer != Writer::Server && !form.differs(&now, &old)
                });
            } else {
                take::<C>(world, entity, |form, theirs, id| {
                    form.writer.writes_in_frames(theirs, id)
                });
            }
        }
    }
}

/// Copies the forms that `pick` picks from tickwire's world to a component that the entity has.
pub(super) fn take<C: Replicable>(
    world: &mut World,
    entity: Entity,
    pick: impl Fn(&Form<C>, &tickwire::World, Id) -> bool,
) -> Option<()> {
    let (links, theirs) = Links::of_ref(world)?;
    let id = links.id(entity)?;
    let forms = world.resource::<Forms<C>>();
    let merge = |old| forms.merge(links, theirs, id, old, |form| pick(form, theirs, id));
    let mut value = merge(world.get::<C>(entity)?.clone());
    let baseline = world.get::<Baseline<C>>(entity).map(|old| Baseline(merge(old.0.clone())));
    if !is_broken_relationship(world, &mut value) {
        put(world, entity, baseline);
        put(world, entity, Some(value));
    }
    Some(())
}
