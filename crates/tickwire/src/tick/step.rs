//! One tick of the game, as its step function sees it.

use std::any::type_name;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::{ClientTick, Later, ServerTick};
use crate::call::{CallError, Callable, To};
use crate::event::EventRecord;
use crate::predict::{Glimpse, InputStatus, When};
use crate::schema::Value;
use crate::schema::flat::Flat;
use crate::schema::signal::Signal;
use crate::schema::writer::Writer;
use crate::world::{Bundle, OutsideChange, Query, Warning, WorldError};
use crate::{Entity, Event, Tick, Wire, World};

/// One tick of the game. It gives access to the [`World`], and the tick ends when it is dropped.
///
/// The same step function runs on the server and on a predicting client. There, only predicted
/// entities can be written: a query with `&mut` skips the others, `get_mut` gives `None` for them,
/// and other changes to them do nothing. They read as of their newest snapshot.
#[doc(alias("FixedUpdateNetwork", "PredictedSimulationSystemGroup", "FixedUpdate"))]
pub struct Step<'a> {
    side: Side<'a>,
    tick: Tick,
    is_replay: bool,
    ends_on_drop: bool,
    /// A pointer, so that a program with no server, such as a page, does not link the server's tick.
    finish: fn(&mut Side<'_>),
}

enum Side<'a> {
    Server(ServerTick<'a>),
    Client(ClientTick<'a>),
}

impl<'a> Step<'a> {
    /// The server's running tick.
    pub(crate) fn on_server(server: ServerTick<'a>) -> Self {
        let (tick, ends_on_drop) = (Tick::new(server.clock.tick()), !server.clock.is_kept_open());
        let finish = |side: &mut Side<'_>| {
            if let Side::Server(server) = side {
                server.finish();
            }
        };
        Self { side: Side::Server(server), tick, is_replay: false, ends_on_drop, finish }
    }

    /// The client's running tick.
    pub(crate) fn on_client(client: ClientTick<'a>) -> Self {
        Self {
            tick: Tick::new(client.prediction.tick() + 1),
            is_replay: client.prediction.is_replaying(),
            ends_on_drop: !client.prediction.is_kept_open(),
            side: Side::Client(client),
            finish: |side| {
                if let Side::Client(client) = side {
                    client.finish();
                }
            },
        }
    }

    /// Lets go of the tick without ending it, for an engine whose step is not one function.
    ///
    /// [`Server::current_tick`](crate::Server::current_tick) or [`Client::current_tick`](crate::Client::current_tick) gives it again. It ends with their `end_tick`, or
    /// else before the next tick, update or view.
    pub fn keep_open(mut self) {
        self.ends_on_drop = false;
        match &mut self.side {
            Side::Server(server) => server.clock.set_kept_open(true),
            Side::Client(client) => client.prediction.set_kept_open(true),
        }
    }

    /// The number of this tick.
    pub fn tick(&self) -> Tick {
        self.tick
    }

    /// How long a tick lasts.
    pub fn duration(&self) -> Duration {
        Duration::from_secs(1) / self.rate()
    }

    /// How long a tick lasts, in seconds.
    pub fn dt(&self) -> f32 {
        1.0 / self.rate() as f32
    }

    /// Whether this is the server. Only there should damage be dealt or a score be kept.
    #[doc(alias("HasAuthority", "IsServer", "HasStateAuthority"))]
    pub fn is_authority(&self) -> bool {
        matches!(self.side, Side::Server(_))
    }

    /// Whether a client runs this tick again, or only to catch up. Play no sound in it.
    #[doc(alias("IsResimulation", "is_in_rollback", "IsFirstTimeFullyPredictingTick"))]
    pub fn is_replay(&self) -> bool {
        self.is_replay
    }

    /// Whether this step moves an entity: the server's moves all, and a client's those that it predicts.
    /// Make the others kinematic in a physics engine.
    pub fn simulates(&self, entity: Entity) -> bool {
        self.is_writable(entity)
    }

    /// In the first tick after a rollback: the tick that the world has gone back to.
    pub fn rolled_back_to(&self) -> Option<Tick> {
        let Side::Client(client) = &self.side else { return None };
        client.prediction.is_rollback().then(|| Tick::new(self.tick.get() - 1))
    }

    /// The entities that have come or gone since the last call, and those that anything but a step has
    /// changed: a rollback, a snapshot, a client's write, or the game between ticks. The first call gives them all.
    ///
    /// A game with its own ECS or a physics engine calls it as each step begins, and copies these there.
    #[doc(alias("rollback hook", "physics engine"))]
    pub fn take_outside_changes(&mut self) -> Vec<OutsideChange> {
        let changes = self.storage_mut().take_journal();
        if let Side::Client(client) = &mut self.side {
            client.prediction.outside().note_told(self.tick.get(), &changes);
        }
        changes
    }

    /// Rolls back a whole state that is outside the world. Call it first in each step, once for each type.
    ///
    /// A client keeps a clone for each tick that the server has not confirmed, and after a rollback
    /// puts that tick's in the place of `state`. On the server it does nothing.
    pub fn save_or_restore<T: Clone + Send + Sync + 'static>(&mut self, state: &mut T) {
        if let Side::Client(client) = &mut self.side {
            let is_rollback = client.prediction.is_rollback();
            client.prediction.outside().save_or_restore(state, self.tick.get() - 1, is_rollback);
        }
    }

    /// Where an entity's input came from; `None` if no client plays it. Another player's, which a client
    /// has to guess, counts as repeated.
    pub fn input_status(&self, entity: Entity) -> Option<InputStatus> {
        let control = self.control_of(entity);
        match &self.side {
            Side::Server(server) => {
                let player = control.player()?;
                server.inputs.current(player.client.into())?;
                Some(server.input_of(entity).map_or(InputStatus::Neutral, |it| it.1))
            }
            Side::Client(client) => match control.role.player().filter(|_| control.is_predicted) {
                Some(player) => Some(client.inputs.status(player)),
                None => client.prediction.is_driven(entity).then_some(InputStatus::Repeated),
            },
        }
    }

    /// Spawns something that belongs to the client that plays `parent`, or else owns it, such as a rocket. If that
    /// client predicts `parent` it predicts this too, from this tick on.
    ///
    /// What a client's step spawns in any other way is gone again when the tick ends.
    #[doc(alias("predicted spawning", "PreSpawned"))]
    pub fn spawn_for(&mut self, parent: Entity, components: impl Bundle) -> Entity {
        let entity = self.spawn(components);
        self.inherit(entity, parent);
        entity
    }

    /// Shows an event to the clients who can see `entity` now. Call it before despawning that.
    ///
    /// A client that predicts the entity shows it at once, and neither in a replay nor when the
    /// server's arrives. If the server's never does, it is [withdrawn](crate::ClientEvent::EventWithdrawn).
    #[doc(alias("unreliable RPC", "temp entity"))]
    pub fn emit<T: Wire>(&mut self, entity: Entity, event: T) {
        match self.schema().event_signals().iter().position(Signal::is::<T>) {
            Some(kind) => self.emit_kind(entity, kind, |out| event.write(out)),
            None => self.warn(Warning::NotInProtocol { component: type_name::<T>() }),
        }
    }

    /// [`emit`](Self::emit) without a Rust type.
    pub fn emit_value(
        &mut self,
        entity: Entity,
        name: &str,
        event: &Value,
    ) -> Result<(), WorldError> {
        let signals = self.schema().event_signals();
        let kind = signals
            .iter()
            .position(|it| it.description.name() == name && it.description.is_event());
        let kind = kind.ok_or_else(|| WorldError::NotInProtocol(name.into()))?;
        event.check(signals[kind].description.ty()).map_err(|error| error.within(name))?;
        self.emit_kind(entity, kind, |out| event.write(out));
        Ok(())
    }

    fn emit_kind(&mut self, entity: Entity, kind: usize, write: impl FnOnce(&mut Writer<'_, '_>)) {
        let (schema, mut record) = (self.schema().clone(), Flat::default());
        let signal = &schema.event_signals()[kind];
        if let Some((field, fault)) = Writer::append(&signal.layout, &mut record, write) {
            self.warn(Warning::of_fault(entity, field, fault));
        }
        match &mut self.side {
            Side::Server(server) => {
                let event = EventRecord { tick: self.tick.get(), kind, entity, record };
                server.events.emit(event, server.world);
            }
            Side::Client(client) if client.world.is_predicted(entity) => {
                let entity = client.world.storage().current_handle(entity);
                let (tick, signal) = (self.tick, signal.clone());
                let event = Event { tick, entity, is_predicted: true, signal, record };
                let press = client
                    .world
                    .control_of(entity)
                    .role
                    .player()
                    .and_then(|it| client.inputs.press(it));
                client.events.predict(event, self.is_replay, press, client.world);
            }
            Side::Client(_) => {}
        }
    }

    /// Shows an event to every client.
    pub fn emit_to_all<T: Wire>(&mut self, event: T) {
        self.emit(Entity::NONE, event);
    }

    /// The world as the player of `entity` saw it when it gave this tick's input, for a hit test.
    ///
    /// The server looks back by [`max_rewind`](crate::ServerBuilder::max_rewind) at most, and leaves
    /// out what has [teleported](World::teleport) since, so that a new life takes no old shots. For an
    /// entity that no client plays, this is the world as it is. On a client it is the last
    /// [`view`](crate::Client::view).
    #[doc(alias("lag compensation", "hitbox history", "backward reconciliation"))]
    pub fn rewind(&self, entity: Entity) -> Glimpse<'_> {
        match &self.side {
            Side::Server(server) => server.rewind(entity),
            Side::Client(client) => {
                Glimpse::new(client.view.world().unwrap_or(client.world), When::AsItIs)
            }
        }
    }

    /// Every entity as it probably is in this tick, for a rule in which players touch. Take it before
    /// anything has moved in the tick.
    ///
    /// On the server this is the world as it is. A client knows the others only as they were a round
    /// trip ago, and carries their `smooth` fields on in a straight line, by
    /// [`MAX_ESTIMATE`](crate::limits::MAX_ESTIMATE) at most.
    #[doc(alias("extrapolation", "dead reckoning"))]
    pub fn estimate(&self) -> Glimpse<'_> {
        match &self.side {
            Side::Server(server) => Glimpse::new(server.world, When::AsItIs),
            Side::Client(client) => {
                let (receiver, time) = (client.snapshots.receiver(), self.tick.get() as f64 - 1.0);
                Glimpse::estimate(client.world, receiver, time, self.rate())
            }
        }
    }

    /// Visits what [`query_mut`](crate::World::query_mut) gives, for a rule that also emits, spawns
    /// or despawns. It asks [`Later`] for those.
    pub fn for_each<Q: Query>(&mut self, mut visit: impl FnMut(Entity, Q::Item<'_>, &mut Later)) {
        let mut later = Later::default();
        self.query_mut::<Q>().for_each(|(entity, item)| visit(entity, item, &mut later));
        later.apply(self);
    }

    /// Does [`Server::call`](crate::Server::call). On a client this and the next two do nothing, so that
    /// one step function serves both sides.
    pub fn call(&mut self, to: impl Into<To>, call: &impl Callable) -> Result<(), CallError> {
        let Side::Server(server) = &mut self.side else { return Ok(()) };
        server.calls.call(&to.into(), call, self.tick.get(), server.world, server.endpoint)
    }

    /// On the server: does [`Server::keep`](crate::Server::keep).
    pub fn keep(&mut self, key: &str, call: &impl Callable) -> Result<(), CallError> {
        let Side::Server(server) = &mut self.side else { return Ok(()) };
        server.calls.keep(key, call, server.endpoint)
    }

    /// On the server: does [`Server::withdraw`](crate::Server::withdraw).
    pub fn withdraw(&mut self, key: &str) -> bool {
        let Side::Server(server) = &mut self.side else { return false };
        server.calls.withdraw(key)
    }

    fn rate(&self) -> u32 {
        match &self.side {
            Side::Server(server) => server.protocol.tick_rate(),
            Side::Client(client) => client.clock.rate(),
        }
    }
}

impl Deref for Step<'_> {
    type Target = World;

    fn deref(&self) -> &World {
        match &self.side {
            Side::Server(server) => server.world,
            Side::Client(client) => client.world,
        }
    }
}

impl DerefMut for Step<'_> {
    fn deref_mut(&mut self) -> &mut World {
        match &mut self.side {
            Side::Server(server) => server.world,
            Side::Client(client) => client.world,
        }
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        match self.ends_on_drop {
            false => {}
            // A tick that panicked is half done, and clients must not see that.
            true if std::thread::panicking() => self.end_predicted_tick(),
            true => (self.finish)(&mut self.side),
        }
    }
}

impl fmt::Debug for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").field("tick", &self.tick).finish_non_exhaustive()
    }
}
