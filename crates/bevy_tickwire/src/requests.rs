//! Requests. Each is an entity until its one answer has been triggered on it.

use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_time::{Real, Time};
use tickwire::call::{ReplyError, RequestId, ReturnAddress};
use tickwire::{Call, CallError, Caller, Reply, Wire};

use crate::calls::{self, Delivery, Origin};
use crate::connection::Connection;
use crate::events::in_tick;
use crate::server::client_id;
use crate::{FromClient, FromServer, NetClient, NetServer, unfiltered};

/// A request has its reply.
#[derive(EntityEvent, Debug)]
#[non_exhaustive]
pub struct Replied<R: Send + Sync + 'static> {
    /// The request. It is despawned after this.
    pub entity: Entity,
    /// The answer.
    pub reply: R,
}

/// A request gets no reply.
#[derive(EntityEvent, Debug)]
#[non_exhaustive]
pub struct Unanswered {
    /// The request. It is despawned after this.
    pub entity: Entity,
    /// Why.
    pub cause: NoReply,
}

/// Why a request gets no reply.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NoReply {
    /// It never left.
    #[error(transparent)]
    NotSent(CallError),
    /// It was declined, or the time or the connection ran out.
    #[error(transparent)]
    Sent(ReplyError),
}

/// Who waits for a reply. Keep a clone to answer later.
#[derive(Debug, Clone)]
pub struct Asker(Option<Route>);

#[derive(Debug, Clone)]
enum Route {
    /// The next connection numbers its requests anew, so the address means something only on this one.
    Remote(ReturnAddress, Option<Connection>),
    /// The request's entity.
    Local(Entity),
}

impl Asker {
    pub(crate) const NOBODY: Self = Self(None);

    pub(crate) fn remote(world: &World, call: &Call) -> Self {
        Self(Some(Route::Remote(call.into(), Connection::of(world))))
    }
}

#[derive(Component)]
pub(crate) struct Pending {
    /// One that stays in this app has none.
    id: Option<RequestId>,
    connection: Option<Connection>,
    deadline: Duration,
}

fn pending(world: &World) -> impl Iterator<Item = (Entity, &Pending)> {
    unfiltered::with::<Pending>(world).filter_map(|entity| Some((entity, world.get(entity)?)))
}

/// The server's to this client, or else a client's to the server.
pub(crate) fn request<T: Wire + Clone + Send + Sync>(
    world: &mut World,
    (entity, to): (Entity, Option<Entity>),
    call: T,
    timeout: Duration,
) {
    // The tick's first run has made the request, and that one gets the answer.
    if in_tick(world, |tick| tick.is_replay()) == Some(true) {
        if let Ok(mut request) = world.get_entity_mut(entity) {
            request.insert(Answer(Box::new(|_| {})));
        }
        return;
    }
    let sent = calls::outgoing(world, &call);
    let local = calls::host(world).filter(|(host, _)| to.is_none_or(|to| to == *host));
    let (host, from) = (local.map(|(host, _)| host), to.map_or(Caller::Host, |_| Caller::Server));
    let id = match (local, to) {
        (Some((_, server)), _) => Some(server.check_call(&sent, from).map(|()| None)),
        (None, Some(client)) => (client_id(world, client)
            .zip(world.get_resource_mut::<NetServer>()))
        .map(|(client, mut server)| server.request(client, &sent, timeout).map(Some)),
        (None, None) => {
            world.get_resource_mut::<NetClient>().map(|mut it| it.request(&sent, timeout).map(Some))
        }
    };
    let id = match id.unwrap_or(Err(CallError::NotConnected)) {
        Ok(id) => id,
        Err(error) => return fail(world, entity, NoReply::NotSent(error)),
    };
    let deadline = world.resource::<Time<Real>>().elapsed().saturating_add(timeout);
    let connection = Connection::of(world);
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        entity.insert(Pending { id, connection, deadline });
    }
    let asker = Asker(Some(Route::Local(entity)));
    match host {
        Some(_) if to.is_some() => world.trigger(FromServer { call, asker }),
        Some(client) => world.trigger(FromClient { client, call, asker }),
        None => {}
    }
}

pub(crate) fn reply<R: Wire + Clone + Send + Sync>(world: &mut World, asker: Asker, reply: R) {
    let sent = calls::outgoing(world, &reply);
    let outcome = match asker.0 {
        Some(Route::Local(entity)) => return finish(world, Replied { entity, reply }),
        Some(Route::Remote(_, connection)) if connection != Connection::of(world) => None,
        Some(Route::Remote(address, _)) => match world.get_resource_mut::<NetServer>() {
            Some(mut server) => Some(server.reply(address, &sent)),
            None => world.get_resource_mut::<NetClient>().map(|mut it| it.reply(address, &sent)),
        },
        None => Some(Err(CallError::NoReply("the call".into()))),
    };
    calls::report::<R>(world, outcome.unwrap_or(Err(CallError::NotConnected)));
}

pub(crate) fn decline(world: &mut World, asker: Asker, reason: String) {
    let outcome = match asker.0 {
        Some(Route::Local(entity)) => {
            return fail(world, entity, NoReply::Sent(ReplyError::Declined(reason)));
        }
        Some(Route::Remote(_, connection)) if connection != Connection::of(world) => None,
        Some(Route::Remote(address, _)) => match world.get_resource_mut::<NetServer>() {
            Some(mut server) => Some(server.decline(address, &reason)),
            None => {
                world.get_resource_mut::<NetClient>().map(|mut it| it.decline(address, &reason))
            }
        },
        None => return,
    };
    calls::report::<Unanswered>(world, outcome.unwrap_or(Err(CallError::NotConnected)));
}

/// The answer to a request of a host's own can come before the game has added its observers, so it waits a moment.
fn finish<E: for<'a> EntityEvent<Trigger<'a>: Default>>(world: &mut World, answer: E) {
    let entity = answer.event_target();
    let Ok(mut request) = world.get_entity_mut(entity) else { return };
    if !request.contains::<Answer>() {
        request.insert(Answer(Box::new(move |world| world.trigger(answer))));
    }
}

#[derive(Component)]
pub(crate) struct Answer(Box<dyn FnOnce(&mut World) + Send + Sync>);

fn fail(world: &mut World, entity: Entity, cause: NoReply) {
    finish(world, Unanswered { entity, cause });
}

fn announce(world: &mut World, entity: Entity) {
    if let Some(Answer(trigger)) = world.get_entity_mut(entity).ok().and_then(|mut it| it.take()) {
        trigger(world);
        world.flush();
        _ = world.try_despawn(entity);
    }
}

pub(crate) fn deliver<R: Wire + Send + Sync>(
    world: &mut World,
    answer: &Call,
    origin: Origin,
) -> Delivery {
    let Origin::Reply(entity) = origin else { return Delivery::Unknown };
    let Some(reply) = calls::read::<R>(world, answer) else { return Delivery::Unknown };
    finish(world, Replied { entity, reply });
    Delivery::Done
}

pub(crate) fn conclude(world: &mut World, reply: &Reply) -> Delivery {
    let wanted = (Some(reply.id()), Connection::of(world));
    let request = pending(world).find(|(_, it)| (it.id, it.connection) == wanted);
    let Some((entity, _)) = request else { return Delivery::Unknown };
    let delivery = match reply.answer() {
        Ok(answer) => calls::dispatch(world, answer, Origin::Reply(entity)),
        Err(error) => {
            fail(world, entity, NoReply::Sent(error));
            Delivery::Done
        }
    };
    announce(world, entity);
    delivery
}

/// Ends the requests that tickwire will say nothing of: a host's own, and those of a connection that was removed or replaced.
pub(crate) fn settle(world: &mut World) {
    let now = world.resource::<Time<Real>>().elapsed();
    let ended = pending(world).filter_map(|(entity, it)| match it.id {
        _ if it.connection != Connection::of(world) => Some((entity, ReplyError::Disconnected)),
        None if it.deadline <= now => Some((entity, ReplyError::TimedOut)),
        _ => None,
    });
    for (entity, error) in Vec::from_iter(ended) {
        fail(world, entity, NoReply::Sent(error));
    }
    for entity in Vec::from_iter(unfiltered::with::<Answer>(world)) {
        announce(world, entity);
    }
}
