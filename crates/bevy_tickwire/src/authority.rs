//! Client authority: who writes an entity, and asking for that and giving it back.

use bevy_ecs::prelude::*;

use crate::binding::{self, put};
use crate::server::{client_id, local_client};
use crate::{
    GameProtocol, LocalClient, NetClient, NetServer, OwnedBy, Replicated, interest, unfiltered,
};

/// On a server: this client writes the entity's components that [clients write](crate::Replication::client_writes).
/// Remove it to take that back. The plugin removes it when the client releases the entity or leaves.
#[derive(Component, Debug, Clone, Copy, PartialEq)]
#[require(Replicated)]
#[doc(alias("set_authority", "client authority"))]
pub struct AuthorityHeldBy(pub Entity);

/// The player at this machine has been given the authority over this entity. The plugin sets it.
#[derive(Component, Debug, Clone, Copy, Default, PartialEq)]
pub struct HasAuthority;

/// On a server: a client asks for the authority. Insert [`AuthorityHeldBy`] before the next tick ends, or it is denied.
#[derive(EntityEvent, Debug)]
#[non_exhaustive]
pub struct AuthorityRequested {
    /// Over what.
    pub entity: Entity,
    /// Who asks.
    pub client: Entity,
}

/// On a server: a client has released an entity or has left, and the entity has its last writes.
#[derive(EntityEvent, Debug)]
#[non_exhaustive]
pub struct AuthorityReturned {
    /// What the server has again.
    pub entity: Entity,
    /// Who had it. If that client has left, its entity is gone.
    pub client: Entity,
}

/// On a client or a host: the server has denied its [request](crate::NetCommands::request_authority).
#[derive(EntityEvent, Debug)]
#[non_exhaustive]
pub struct AuthorityDenied {
    /// What it asked for. It is `Entity::PLACEHOLDER` if the entity has gone.
    pub entity: Entity,
}

/// Tells tickwire of a new holder, and returns the present one. An old one may have released it since.
pub(crate) fn apply(world: &mut World, entity: Entity, old: Option<Entity>) -> Option<Entity> {
    let holder = world.get::<AuthorityHeldBy>(entity).map(|holder| holder.0);
    if holder != old {
        let client = holder.and_then(|holder| client_id(world, holder));
        let NetServer { server, links, .. } = world.get_resource_mut::<NetServer>()?.into_inner();
        let id = links.id(entity)?;
        if server.world().authority(id) != client {
            server.world_mut().set_authority(id, client);
        }
    }
    let is_hosts = holder.is_some_and(|holder| world.get::<LocalClient>(holder).is_some());
    put(world, entity, is_hosts.then_some(HasAuthority));
    holder
}

pub(crate) fn request(world: &mut World, entity: Entity) {
    if let Some(host) = local_client(world).filter(|_| world.contains_resource::<NetServer>()) {
        world.resource_mut::<NetServer>().host_requests.push(entity);
        let is_held = world.get(entity) == Some(&AuthorityHeldBy(host));
        if !is_held && interest::host_sees(world, host, entity) {
            ask(world, entity, host);
        }
    } else if let Some(mut client) = world.get_resource_mut::<NetClient>() {
        let Some(id) = client.links.id(entity) else {
            return world.trigger(AuthorityDenied { entity });
        };
        if !client.current_tick().is_some_and(|tick| tick.is_replay())
            && let Err(error) = client.request_authority(id)
        {
            tracing::error!("{error}");
            world.trigger(AuthorityDenied { entity });
        }
    }
}

pub(crate) fn release(world: &mut World, entity: Entity) {
    if let Some(host) = local_client(world) {
        if world.get(entity) == Some(&AuthorityHeldBy(host)) {
            take_back(world, entity, host);
        }
        return;
    }
    send_writes(world);
    if let Some(mut client) = world.get_resource_mut::<NetClient>()
        && let Some(id) = client.links.id(entity)
        && !client.current_tick().is_some_and(|tick| tick.is_replay())
    {
        client.release_authority(id);
    }
}

/// Lets the game answer a request. A paused server has no tick in which to publish the answer.
pub(crate) fn ask(world: &mut World, entity: Entity, client: Entity) {
    world.trigger(AuthorityRequested { entity, client });
    world.flush();
    interest::apply_to_entity(world, entity);
}

/// Denies what the host has asked for and not been given.
pub(crate) fn answer_host(world: &mut World) {
    let Some(mut server) = world.get_resource_mut::<NetServer>() else { return };
    for entity in std::mem::take(&mut server.host_requests) {
        let holder = world.get::<AuthorityHeldBy>(entity).map(|holder| holder.0);
        if holder.is_none() || holder != local_client(world) {
            world.trigger(AuthorityDenied { entity });
        }
    }
}

/// Removes each grant that has ended.
pub(crate) fn collect_returned(world: &mut World) {
    let Some(server) = world.get_resource::<NetServer>() else { return };
    let returned = unfiltered::with::<AuthorityHeldBy>(world).filter_map(|entity| {
        let &AuthorityHeldBy(holder) = world.get(entity)?;
        let is_over = server.applied.entities.get(&entity)?.authority == Some(holder)
            && server.world().authority(server.links.id(entity)?).is_none()
            && world.get::<LocalClient>(holder).is_none();
        is_over.then_some((entity, holder))
    });
    for (entity, holder) in Vec::from_iter(returned) {
        take_back(world, entity, holder);
    }
}

fn take_back(world: &mut World, entity: Entity, client: Entity) {
    put::<AuthorityHeldBy>(world, entity, None);
    interest::apply_to_entity(world, entity);
    world.trigger(AuthorityReturned { entity, client });
    world.flush();
}

/// On a client: copies to tickwire what the game has written outside the step.
pub(crate) fn send_writes(world: &mut World) {
    if world.resource::<GameProtocol>().has_writers && world.contains_resource::<NetClient>() {
        binding::all(world).into_iter().for_each(|binding| binding.send_writes(world));
    }
}

/// Copies to Bevy what clients have written, or on a client what the server has overruled.
pub(crate) fn take_writes(world: &mut World) {
    if !world.resource::<GameProtocol>().has_writers {
        return;
    }
    let entities: Vec<_> = match world.get_resource::<NetClient>() {
        Some(client) => {
            let owned = client.world().mine().filter_map(|id| client.links.entity(id));
            owned.chain(unfiltered::with::<HasAuthority>(world)).collect()
        }
        None => {
            let owned = unfiltered::with::<OwnedBy>(world);
            owned.chain(unfiltered::with::<AuthorityHeldBy>(world)).collect()
        }
    };
    binding::all(world).into_iter().for_each(|binding| binding.take_writes(world, &entities));
}
