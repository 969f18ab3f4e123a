//! Calls, which arrive exactly once and in order.

use std::any::type_name;

use bevy_ecs::prelude::*;
use tickwire::world::Room;
use tickwire::{Call, CallError, Caller, To, Wire};

use crate::events::in_tick;
use crate::links::{Id, Links};
use crate::registry::map_value;
use crate::server::{client_id, local_client};
use crate::{
    Asker, ConnectedClient, GameProtocol, InRooms, NetClient, NetServer, interest, publish,
    unfiltered,
};

/// On a server: a client has made a call. Check its values as you would any from a stranger.
#[derive(EntityEvent, Debug)]
#[non_exhaustive]
pub struct FromClient<T: Send + Sync + 'static> {
    /// The client's entity.
    #[event_target]
    pub client: Entity,
    /// What it asks for.
    pub call: T,
    /// Where the [reply](crate::NetCommands::reply) goes, if it is a request.
    pub asker: Asker,
}

/// On a client or a host: the server has made a call.
#[derive(Event, Debug)]
#[non_exhaustive]
pub struct FromServer<T: Send + Sync + 'static> {
    /// What it asks for.
    pub call: T,
    /// Where the [reply](crate::NetCommands::reply) goes, if it is a request.
    pub asker: Asker,
}

/// A call or a reply was not sent. It is logged too.
#[derive(Event, Debug)]
#[non_exhaustive]
pub struct CallFailed {
    /// Its Rust type.
    pub name: &'static str,
    /// Why.
    pub error: CallError,
}

/// Whom a server calls. A client's entity turns into one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Audience {
    /// Every client.
    All,
    /// Every client but this one.
    AllBut(Entity),
    /// This client.
    One(Entity),
    /// The clients that are [in](crate::InRooms) this room.
    Room(u32),
}

impl From<Entity> for Audience {
    fn from(client: Entity) -> Self {
        Self::One(client)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Server,
    Client(Entity),
    /// It is the reply to the request that this entity stands for.
    Reply(Entity),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Delivery {
    Done,
    Unknown,
}

impl Delivery {
    pub fn is_done(self) -> bool {
        self == Self::Done
    }
}

pub(crate) fn dispatch(world: &mut World, call: &Call, origin: Origin) -> Delivery {
    let all = world.resource::<GameProtocol>().calls.clone().into_iter();
    let mut deliveries = all.map(|deliver| deliver(world, call, origin));
    deliveries.find(|&it| it != Delivery::Unknown).unwrap_or(Delivery::Unknown)
}

/// With its entities mapped.
pub(crate) fn read<T: Wire>(world: &World, call: &Call) -> Option<T> {
    let mut value = call.get::<T>()?;
    map_value(world, &mut value, Links::inward);
    Some(value)
}

pub(crate) fn named_entities(world: &World, call: &Call) -> Vec<Id> {
    let all = &world.resource::<GameProtocol>().call_names;
    all.iter().find_map(|names| names(world, call)).unwrap_or_default()
}

/// The entities that it names, if it is a `T`.
pub(crate) fn names<T: Wire>(world: &World, call: &Call) -> Option<Vec<Id>> {
    let mut names = Vec::new();
    map_value(world, &mut call.get::<T>()?, |_, stand_in| {
        names.extend(Id::try_from(stand_in));
        stand_in
    });
    Some(names)
}

pub(crate) fn deliver<T: Wire + Send + Sync>(
    world: &mut World,
    call: &Call,
    origin: Origin,
) -> Delivery {
    let asker = Asker::remote(world, call);
    match (origin, read::<T>(world, call)) {
        (Origin::Reply(_), _) | (_, None) => return Delivery::Unknown,
        (Origin::Server, Some(call)) => world.trigger(FromServer { call, asker }),
        (Origin::Client(client), Some(call)) => world.trigger(FromClient { client, call, asker }),
    }
    Delivery::Done
}

/// A copy to send, once every entity that it may name has its id.
pub(crate) fn outgoing<T: Clone + 'static>(world: &mut World, value: &T) -> T {
    publish::link_new(world);
    let mut sent = value.clone();
    map_value(world, &mut sent, Links::outward);
    sent
}

pub(crate) fn report<T>(world: &mut World, outcome: Result<(), CallError>) {
    if let Err(error) = outcome {
        tracing::warn!("`{}` is not sent: {error}", type_name::<T>());
        world.trigger(CallFailed { name: type_name::<T>(), error });
    }
}

/// The player at the server's own machine, if this is a server and it has one.
pub(crate) fn host(world: &World) -> Option<(Entity, &NetServer)> {
    local_client(world).zip(world.get_resource::<NetServer>())
}

pub(crate) fn call_clients<T: Wire + Clone + Send + Sync>(
    world: &mut World,
    audience: Audience,
    call: T,
) {
    let (sent, host) = (outgoing(world, &call), local_client(world));
    let rooms = host.and_then(|host| world.get::<InRooms>(host));
    let (to, is_for_host) = match audience {
        Audience::All => (To::ALL, true),
        Audience::AllBut(it) => {
            (client_id(world, it).map_or(To::ALL, To::all_but), Some(it) != host)
        }
        Audience::One(it) => (To::clients(client_id(world, it)), Some(it) == host),
        Audience::Room(it) => (Room(it).into(), rooms.is_some_and(|rooms| rooms.0.contains(&it))),
    };
    if let Audience::Room(_) = audience {
        // tickwire learns of rooms at each tick, and a client may have left or entered one since.
        for client in Vec::from_iter(unfiltered::with::<ConnectedClient>(world)) {
            interest::apply_to_client(world, client);
        }
    }
    let Some(mut server) = world.get_resource_mut::<NetServer>() else { return };
    let outcome = server.call(to, &sent);
    // A full queue keeps it only from that client.
    if is_for_host && host.is_some() && matches!(outcome, Ok(()) | Err(CallError::QueueFull(_))) {
        world.trigger(FromServer { call, asker: Asker::NOBODY });
    }
    report::<T>(world, outcome);
}

pub(crate) fn call_server<T: Wire + Clone + Send + Sync>(world: &mut World, call: T) {
    if in_tick(world, |tick| tick.is_replay()) == Some(true) {
        return;
    }
    let sent = outgoing(world, &call);
    let outcome = match host(world) {
        Some((client, server)) => server
            .check_call(&sent, Caller::Host)
            .map(|()| world.trigger(FromClient { client, call, asker: Asker::NOBODY })),
        None => world
            .get_resource_mut::<NetClient>()
            .map_or(Err(CallError::NotConnected), |mut it| it.call(&sent)),
    };
    report::<T>(world, outcome);
}
