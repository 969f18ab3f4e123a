//! A session in an app, and the turns that it runs in each frame.

use std::ops::{Deref, DerefMut};

use bevy_ecs::lifecycle::Discard;
use bevy_ecs::prelude::*;
use bevy_time::Time;
use tickwire::lockstep::{Session, SessionEvent, Turn};
use tickwire::{Tick, Wire};

use super::{LockstepState, LockstepUpdate};
use crate::{RolledBack, clock};

/// Insert it to play a match. It derefs to tickwire's session, for `set_input`, the lobby and pauses.
///
/// It stays when the match ends, and so does the state. Remove or replace it, and the state is again as it was
/// before the first tick.
#[derive(Resource, Debug)]
pub struct NetSession<I: Wire + Send + Sync> {
    session: Session<I, LockstepState>,
    /// What Bevy's world held before the first tick.
    initial: Option<LockstepState>,
    /// What it holds now, and after which tick.
    current: Option<(LockstepState, Tick)>,
    has_failed: bool,
}

impl<I: Wire + Send + Sync> NetSession<I> {
    /// The plugin updates the session and takes its turns and events, so don't call those methods.
    pub fn new(session: Session<I, LockstepState>) -> Self {
        Self { session, initial: None, current: None, has_failed: false }
    }
}

impl<I: Wire + Send + Sync> Deref for NetSession<I> {
    type Target = Session<I, LockstepState>;

    fn deref(&self) -> &Self::Target {
        &self.session
    }
}

impl<I: Wire + Send + Sync> DerefMut for NetSession<I> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.session
    }
}

/// What tickwire's session tells: the lobby, the start, messages, a desync and the end.
#[derive(Event, Debug)]
#[non_exhaustive]
pub struct NetSessionEvent(pub SessionEvent);

/// The state can't be saved or loaded, so the session leaves the match. It is logged too.
#[derive(Event, Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StateError(pub(super) String);

pub(super) fn run<I: Wire + Send + Sync>(world: &mut World) {
    let Some(mut session) = world.get_resource_mut::<NetSession<I>>() else { return };
    if let Err(error) = session.update() {
        tracing::error!("{error}");
    }
    if !session.has_failed
        && let Err(error) = run_turns::<I>(world)
    {
        tracing::error!("{error}");
        if let Some(mut session) = world.get_resource_mut::<NetSession<I>>() {
            session.has_failed = true;
            session.disconnect();
        }
        world.trigger(error);
    }
    while let Some(event) =
        world.get_resource_mut::<NetSession<I>>().and_then(|mut it| it.poll_event())
    {
        world.trigger(NetSessionEvent(event));
        world.flush();
    }
}

fn run_turns<I: Wire + Send + Sync>(world: &mut World) -> Result<(), StateError> {
    // In the lobby the game may still be setting its state up.
    let session = world.resource::<NetSession<I>>();
    if session.current.as_ref().is_none_or(|(_, tick)| tick.get() == 0) {
        let state = LockstepState::save(world)?;
        let mut session = world.resource_mut::<NetSession<I>>();
        session.initial = Some(state.clone());
        session.current = Some((state, Tick::new(0)));
    }
    // A system or an observer may remove the session, or put in another, which has no state yet.
    while let Some(session) = world.get_resource_mut::<NetSession<I>>()
        && let NetSession { session, current: Some((state, held)), .. } = session.into_inner()
    {
        let serial = state.serial;
        let turn = session.next_tick(state);
        let tick = turn.as_ref().map_or(session.tick(), |turn| Tick::new(turn.tick().get() - 1));
        if state.serial != serial {
            let is_rollback = tick < std::mem::replace(held, tick);
            state.clone().restore(world)?;
            if is_rollback {
                world.trigger(RolledBack { tick });
            }
            world.flush();
        }
        let Some(turn) = turn else { break };
        let tick = turn.tick();
        step(world, turn);
        let state = LockstepState::save(world)?;
        if let Some(mut session) = world.get_resource_mut::<NetSession<I>>()
            && let Some(current) = &mut session.current
        {
            *current = (state, tick);
        }
    }
    Ok(())
}

fn step<I: Wire>(world: &mut World, turn: Turn<I>) {
    let time = clock::at_tick(Time::default(), turn.tick(), turn.duration());
    let outside = std::mem::replace(&mut *world.resource_mut::<Time>(), time);
    world.insert_non_send(turn);
    world.run_schedule(LockstepUpdate);
    world.remove_non_send::<Turn<I>>();
    *world.resource_mut::<Time>() = outside;
}

/// The next match, or a rejoin, has to start from a fresh state.
pub(super) fn end<I: Wire + Send + Sync>(
    _: On<Discard, NetSession<I>>,
    mut session: ResMut<NetSession<I>>,
    mut commands: Commands,
) {
    let has_begun = session.current.as_ref().is_some_and(|(_, tick)| tick.get() > 0);
    if let Some(initial) = session.initial.take().filter(|_| has_begun) {
        commands.queue(move |world: &mut World| {
            if let Err(error) = initial.restore(world) {
                tracing::error!("{error}");
            }
        });
    }
}
