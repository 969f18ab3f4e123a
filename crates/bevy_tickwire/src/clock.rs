//! Bevy's clocks and the game's. A server's `Time<Virtual>` sets the pause and the time scale, and a
//! client's follows them. In the fixed schedule, time is that of the tick.

use std::time::Duration;

use bevy_app::FixedMain;
use bevy_ecs::prelude::*;
use bevy_time::{Fixed, Real, Time, Virtual};
use tickwire::{Server, Tick};

use crate::{GameProtocol, NetClient, NetServer};

#[derive(Debug, Clone, Copy, PartialEq)]
struct Pace {
    is_paused: bool,
    scale: f64,
}

impl Pace {
    const NORMAL: Self = Self { is_paused: false, scale: 1.0 };

    fn of_bevy(time: &Time<Virtual>) -> Self {
        Self { is_paused: time.is_paused(), scale: time.relative_speed_f64() }
    }

    fn of_server(server: &Server) -> Self {
        Self { is_paused: server.is_paused(), scale: server.time_scale() }
    }

    /// A speed of zero is a pause too.
    fn stands_still(self) -> bool {
        self.is_paused || self.scale == 0.0
    }

    /// tickwire keeps a scale to a thousandth.
    fn is_like(self, other: Self) -> bool {
        self.stands_still() == other.stands_still()
            && (self.scale == 0.0 || (self.scale - other.scale).abs() < 0.001)
    }

    fn give_to(self, time: &mut Time<Virtual>) {
        time.set_relative_speed_f64(self.scale);
        if self.is_paused { time.pause() } else { time.unpause() }
    }
}

/// The pace that `Time<Virtual>` and the connection have last agreed on.
#[derive(Resource, Debug)]
pub(crate) struct SharedPace {
    pace: Pace,
    /// The game has asked for it, and the server has yet to reach the tick of that.
    is_awaited: bool,
    is_clients: bool,
}

impl Default for SharedPace {
    fn default() -> Self {
        Self { pace: Pace::NORMAL, is_awaited: false, is_clients: false }
    }
}

/// Whether tickwire says when ticks run, in place of Bevy's own loop.
pub(crate) fn keeps_pace(server: Option<Res<NetServer>>, client: Option<Res<NetClient>>) -> bool {
    server.is_some() || client.is_some_and(|it| it.predicts())
}

/// A game that sets `Time<Fixed>` sets the tick rate of the servers that it builds from then on.
pub(crate) fn follow_timestep(time: Res<Time<Fixed>>, mut protocol: ResMut<GameProtocol>) {
    protocol.bypass_change_detection().set_timestep(time.timestep());
}

pub(crate) fn note_new_timestep(
    _: On<Insert, Time<Fixed>>,
    time: Res<Time<Fixed>>,
    protocol: ResMut<GameProtocol>,
) {
    follow_timestep(time, protocol);
}

/// Passes on whichever has changed: `Time<Virtual>`, or the server through its own methods.
pub(crate) fn share_servers_pace(
    mut server: ResMut<NetServer>,
    mut time: ResMut<Time<Virtual>>,
    mut shared: ResMut<SharedPace>,
) {
    let wanted = Pace::of_bevy(&time);
    if wanted != shared.pace {
        (shared.pace, shared.is_awaited) = (wanted, true);
        if wanted.stands_still() {
            server.pause();
        } else {
            server.resume();
        }
        if wanted.scale > 0.0
            && let Err(error) = server.set_time_scale(wanted.scale)
        {
            tracing::error!("{error}");
            shared.pace.scale = server.time_scale();
            shared.pace.give_to(&mut time);
        }
    }
    let present = Pace::of_server(&server);
    if shared.pace.is_like(present) {
        shared.is_awaited = false;
    } else if !shared.is_awaited {
        shared.pace = present;
        present.give_to(&mut time);
    }
}

/// Between the server's changes, `Time<Virtual>` is the game's own to set.
pub(crate) fn share_clients_pace(
    client: Res<NetClient>,
    mut time: ResMut<Time<Virtual>>,
    mut shared: ResMut<SharedPace>,
) {
    let pace = Pace { is_paused: client.is_paused(), scale: client.time_scale() };
    if pace != shared.pace {
        *shared = SharedPace { pace, is_awaited: false, is_clients: true };
        pace.give_to(&mut time);
    }
}

/// A server's pause must not outlast a client's connection.
pub(crate) fn disconnect(world: &mut World) {
    let shared = std::mem::take(&mut *world.resource_mut::<SharedPace>());
    if shared.is_clients && shared.pace != Pace::NORMAL {
        Pace::NORMAL.give_to(&mut world.resource_mut::<Time<Virtual>>());
    }
}

/// Bevy's fixed loop, but for one thing: a pause or a new scale begins at the tick that clients were told.
pub(crate) fn run_servers_ticks(world: &mut World) {
    let longest = world.resource::<Time<Virtual>>().max_delta();
    let mut left = world.resource::<Time<Real>>().delta().min(longest);
    while let Some(pace) = world.get_resource::<NetServer>().map(|it| Pace::of_server(it)) {
        let mut time = world.resource_mut::<Time<Fixed>>();
        let (timestep, lacking) =
            (time.timestep(), time.timestep().saturating_sub(time.overstep()));
        let scaled = |span: Duration, by: f64| if by == 1.0 { span } else { span.mul_f64(by) };
        let passed = scaled(left, pace.scale);
        time.accumulate_overstep(passed.min(lacking));
        if passed < lacking || pace.is_paused {
            break;
        }
        left = scaled(passed - lacking, 1.0 / pace.scale);
        time.discard_overstep(timestep);
        world.run_schedule(FixedMain);
    }
    leave_ticks(world);
}

/// Makes `Time<Fixed>` and `Time` those of a tick that lasts `duration`.
pub(crate) fn enter_tick(world: &mut World, tick: Tick, duration: Duration) {
    let mut fixed = world.resource_mut::<Time<Fixed>>();
    // A replay goes back, which a `Time` can't.
    let mut time = Time::new_with(*fixed.context());
    time.set_wrap_period(fixed.wrap_period());
    let time = at_tick(time, tick, duration);
    *fixed = time;
    *world.resource_mut::<Time>() = time.as_generic();
}

/// Advances a new clock to the end of a tick.
pub(crate) fn at_tick<T: Default>(mut time: Time<T>, tick: Tick, duration: Duration) -> Time<T> {
    let nanos = (duration.as_nanos() as u64).saturating_mul(tick.get().saturating_sub(1));
    time.advance_by(Duration::from_nanos(nanos));
    time.advance_by(duration);
    time
}

pub(crate) fn leave_ticks(world: &mut World) {
    *world.resource_mut::<Time>() = world.resource::<Time<Virtual>>().as_generic();
}

/// Call it after the view, so that what the game blends itself keeps step with that.
pub(crate) fn set_clients_overstep(world: &mut World) {
    let Some(client) = world.get_resource::<NetClient>().filter(|it| it.predicts()) else { return };
    let fraction = client.tick_fraction();
    let mut time = world.resource_mut::<Time<Fixed>>();
    let overstep = time.timestep().mul_f64(fraction);
    time.discard_overstep(Duration::MAX);
    time.accumulate_overstep(overstep);
}
