//! Attachment: an entity that rides on another, and is its child in Bevy's hierarchy.
//!
//! The position and the parent always change together, so the entity never jumps.

use std::any::TypeId;

use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;
use tickwire::limits::MAX_ATTACHMENT_DEPTH;
use tickwire::world::WorldError;

use crate::binding::{self, put};
use crate::links::{Id, Links};
use crate::{NetClient, NetServer, Predicted, Replicated, events, mirrored, publish};

/// What this entity rides on, since [`attach`](crate::NetCommands::attach). The plugin sets it, and a `ChildOf` too.
#[derive(Component, Debug, Clone, PartialEq)]
#[relationship(relationship_target = Attachments)]
pub struct AttachedTo(Entity);

impl AttachedTo {
    /// The entity from which its position counts.
    pub fn parent(&self) -> Entity {
        self.0
    }
}

/// All that rides on an entity. When that is despawned, they stay where they are.
#[derive(Component, Debug)]
#[relationship_target(relationship = AttachedTo)]
pub struct Attachments(Vec<Entity>);

/// An entity was not attached or detached. It is logged too.
#[derive(EntityEvent, Debug)]
#[non_exhaustive]
pub struct AttachFailed {
    /// The child.
    pub entity: Entity,
    /// Why. An entity that is not `Replicated` counts as no entity.
    pub error: WorldError,
}

/// The plugin has set this entity's `ChildOf`. It had this one before, and has it again afterwards.
#[derive(Component, Clone, PartialEq)]
struct FormerParent(Option<Entity>);

/// Whether `C` is a `ChildOf` that stands for an attachment, and so must not travel by itself.
pub(crate) fn is_hierarchy<C: 'static>(world: &World, entity: Entity) -> bool {
    TypeId::of::<C>() == TypeId::of::<ChildOf>() && world.get::<AttachedTo>(entity).is_some()
}

/// An entity, what it rides on, and so on.
fn ancestry(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    let parent = |&it: &Entity| world.get(it).map(AttachedTo::parent);
    std::iter::successors(Some(entity), parent).take(MAX_ATTACHMENT_DEPTH + 1)
}

pub(crate) fn reparent(world: &mut World, child: Entity, parent: Option<Entity>) {
    let is_server = world.contains_resource::<NetServer>();
    let is_predicted =
        events::in_tick(world, |_| ()).is_some() && world.get::<Predicted>(child).is_some();
    if !is_server && !is_predicted {
        return;
    }
    publish::link_new(world);
    // tickwire works out the new position from where they all are now.
    let involved =
        Vec::from_iter(parent.into_iter().chain([child]).flat_map(|it| ancestry(world, it)));
    let Some(links) = Links::of(world) else { return };
    let pairs = Vec::from_iter(involved.iter().filter_map(|&it| Some((links.id(it)?, it))));
    for binding in binding::all(world) {
        match is_server {
            true => binding.publish(world, &involved),
            false => binding.after_step(world, &pairs),
        }
    }
    let Some((links, theirs)) = Links::of_mut(world) else { return };
    let id = |entity| links.id(entity).unwrap_or(Id::NONE);
    let outcome = match parent {
        Some(parent) => theirs.attach(id(child), id(parent)),
        None => theirs.detach(id(child)),
    };
    match outcome {
        Ok(()) => follow(world, child),
        Err(error) => {
            tracing::error!("{child} keeps its parent: {error}");
            world.trigger(AttachFailed { entity: child, error });
        }
    }
}

/// Gives an entity the position and the parent that it has in tickwire's world.
fn follow(world: &mut World, child: Entity) {
    binding::all(world).into_iter().for_each(|binding| binding.take(world, child));
    let Some((links, theirs)) = Links::of_ref(world) else { return };
    let parent = links.id(child).and_then(|id| links.entity(theirs.parent(id)?));
    set_parent(world, child, parent);
}

pub(crate) fn set_parent(world: &mut World, child: Entity, parent: Option<Entity>) {
    let former = world.get::<FormerParent>(child).cloned();
    if let Some(parent) = parent.filter(|&it| it != child) {
        if former.is_none() {
            let own = world.get::<ChildOf>(child).map(ChildOf::parent);
            let own = own.filter(|_| !mirrored::is_shared::<ChildOf>(world, child));
            put(world, child, Some(FormerParent(own)));
        }
        put(world, child, Some(AttachedTo(parent)));
        put(world, child, Some(ChildOf(parent)));
    } else if let Some(FormerParent(former)) = former {
        put::<FormerParent>(world, child, None);
        put::<AttachedTo>(world, child, None);
        if !mirrored::is_shared::<ChildOf>(world, child) {
            put(world, child, former.filter(|&it| world.get_entity(it).is_ok()).map(ChildOf));
        }
    }
}

pub(crate) fn riders(world: &World, parent: Entity) -> Vec<Entity> {
    world.get::<Attachments>(parent).map(|it| it.0.clone()).unwrap_or_default()
}

/// Lets the riders off an entity that is going. Bevy would despawn them with it.
pub(crate) fn release_riders<E: EntityEvent>(going: On<E, Replicated>, mut world: DeferredWorld) {
    let parent = going.event_target();
    let riders = riders(&world, parent);
    if riders.is_empty() {
        return;
    }
    if let Some(mut children) = world.get_mut::<Children>(parent) {
        children.collection_mut_risky().retain(|child| !riders.contains(child));
    }
    for rider in riders {
        // A despawn comes here twice, and Bevy's position counts from the parent until the command has run.
        let is_attached =
            |it: &NetServer| it.links.id(rider).and_then(|id| it.world().parent(id)).is_some();
        if world.get_resource().is_some_and(is_attached) {
            for entity in Vec::from_iter(ancestry(&world, rider)) {
                binding::all(&world).iter().for_each(|it| it.publish_ending(&mut world, entity));
            }
            let NetServer { server, links, .. } = world.resource_mut::<NetServer>().into_inner();
            _ = server.world_mut().detach(links.id(rider).unwrap_or(Id::NONE));
        }
        world.commands().queue(move |world: &mut World| {
            let is_simulated = world.contains_resource::<NetServer>()
                || events::in_tick(world, |_| ()).is_some()
                    && world.get::<Predicted>(rider).is_some();
            if is_simulated {
                follow(world, rider);
            }
            set_parent(world, rider, None);
            if let Some(mut client) = world.get_resource_mut::<NetClient>()
                && let Some(id) = client.links.id(rider)
            {
                client.stale.push(id);
            }
        });
    }
}

/// Tells a new server of the attachments among `entities`, whose positions count from their parents already.
pub(crate) fn restore(world: &mut World, entities: &[Entity]) {
    for &child in entities {
        let Some(parent) = world.get(child).map(AttachedTo::parent) else { continue };
        let Some((links, theirs)) = Links::of_mut(world) else { return };
        let Some((id, parent)) = links.id(child).zip(links.id(parent)) else { continue };
        if theirs.parent(id).is_some() {
            continue;
        }
        if let Err(error) = theirs.attach(id, parent) {
            tracing::error!("{child} is not attached for clients: {error}");
        }
        // That has moved it. A preview that is not undone publishes every form.
        binding::all(world).into_iter().for_each(|binding| _ = binding.preview(world, child));
    }
}
