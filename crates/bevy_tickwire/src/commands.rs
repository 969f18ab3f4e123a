//! What a game asks of the network, through `Commands`.

use std::time::Duration;

use bevy_ecs::prelude::*;
use tickwire::Wire;

use crate::links::Links;
use crate::{Asker, Audience, attachment, authority, calls, events, parked, requests};

/// What can be sent as an event, a call or a reply.
pub trait Sendable: Wire + Clone + Send + Sync {}

impl<T: Wire + Clone + Send + Sync> Sendable for T {}

pub trait Sealed {
    fn run(&mut self, command: impl FnOnce(&mut World) + Send + 'static);

    fn run_on_new(
        &mut self,
        command: impl FnOnce(&mut World, Entity) + Send + 'static,
    ) -> EntityCommands<'_>;
}

impl Sealed for Commands<'_, '_> {
    fn run(&mut self, command: impl FnOnce(&mut World) + Send + 'static) {
        self.queue(command);
    }

    fn run_on_new(
        &mut self,
        command: impl FnOnce(&mut World, Entity) + Send + 'static,
    ) -> EntityCommands<'_> {
        let entity = self.spawn_empty().id();
        self.run(move |world| command(world, entity));
        self.entity(entity)
    }
}

/// Events, calls and requests. A call that can't be sent triggers [`CallFailed`](crate::CallFailed).
pub trait NetCommands: Sealed {
    /// Triggers [`Emitted`](crate::Emitted) for each player who sees the entity. One who predicts it gets that at
    /// once, and only once. Outside the fixed schedule a server's event leaves with the next tick, and a client's
    /// does nothing.
    fn emit(&mut self, entity: Entity, event: impl Sendable) {
        self.run(move |world| events::emit(world, Some(entity), event));
    }

    /// The same for every player.
    fn emit_to_all(&mut self, event: impl Sendable) {
        self.run(move |world| events::emit(world, None, event));
    }

    /// Says that an entity has jumped in this tick, so that no client shows it on the way.
    fn teleport(&mut self, entity: Entity) {
        self.run(move |world| {
            if let Some((links, theirs)) = Links::of_mut(world) {
                links.id(entity).into_iter().for_each(|id| theirs.teleport(id));
            }
        });
    }

    /// Despawns an entity in the step, on either side. A client that predicts it only disables it until the
    /// server agrees, so that it comes back whole if the server does not. One that only interpolates it waits
    /// for the server.
    fn despawn_predicted(&mut self, entity: Entity) {
        self.run(move |world| parked::despawn_predicted(world, entity));
    }

    /// Makes an entity ride on another, as its child, and leaves it where it is: from now on its `#[wire(position)]`
    /// field and its rotation count from the parent. A client does so in the fixed schedule, for what it predicts.
    ///
    /// If it can't be done, [`AttachFailed`](crate::AttachFailed) is triggered.
    fn attach(&mut self, child: Entity, parent: Entity) {
        self.run(move |world| attachment::reparent(world, child, Some(parent)));
    }

    /// Undoes [`attach`](Self::attach), and leaves the entity where it is.
    fn detach(&mut self, child: Entity) {
        self.run(move |world| attachment::reparent(world, child, None));
    }

    /// Asks the server for the authority over an entity. That then gets [`HasAuthority`](crate::HasAuthority), or
    /// [`AuthorityDenied`](crate::AuthorityDenied) is triggered. In a replayed tick this and the next do nothing.
    fn request_authority(&mut self, entity: Entity) {
        self.run(move |world| authority::request(world, entity));
    }

    /// Gives the authority back, once the server has all that was written until now.
    fn release_authority(&mut self, entity: Entity) {
        self.run(move |world| authority::release(world, entity));
    }

    /// Triggers [`FromServer`](crate::FromServer) at these clients. On a client it does nothing, so that one system
    /// serves both sides.
    fn call_clients(&mut self, audience: impl Into<Audience>, call: impl Sendable) {
        let audience = audience.into();
        self.run(move |world| calls::call_clients(world, audience, call));
    }

    /// Triggers [`FromClient`](crate::FromClient) at the server. In a replayed tick it does nothing.
    fn call_server(&mut self, call: impl Sendable) {
        self.run(move |world| calls::call_server(world, call));
    }

    /// Asks the server. Exactly one [`Replied`](crate::Replied) or [`Unanswered`](crate::Unanswered) follows on the
    /// entity that this gives.
    fn request_server(&mut self, request: impl Sendable, timeout: Duration) -> EntityCommands<'_> {
        self.run_on_new(move |world, it| requests::request(world, (it, None), request, timeout))
    }

    /// The same, from the server to a client.
    fn request_client(
        &mut self,
        client: Entity,
        request: impl Sendable,
        timeout: Duration,
    ) -> EntityCommands<'_> {
        self.run_on_new(move |world, it| {
            requests::request(world, (it, Some(client)), request, timeout)
        })
    }

    /// Answers a request, at once or later.
    fn reply(&mut self, asker: &Asker, reply: impl Sendable) {
        let asker = asker.clone();
        self.run(move |world| requests::reply(world, asker, reply));
    }

    /// Says no to a request.
    fn decline(&mut self, asker: &Asker, reason: impl Into<String>) {
        let (asker, reason) = (asker.clone(), reason.into());
        self.run(move |world| requests::decline(world, asker, reason));
    }
}

impl NetCommands for Commands<'_, '_> {}
