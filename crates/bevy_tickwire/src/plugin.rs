//! Where tickwire runs in a frame, and how the connection stands.

use bevy_app::prelude::*;
use bevy_app::{FixedMainScheduleOrder, RunFixedMainLoopSystems as Loop};
use bevy_ecs::prelude::*;
use bevy_ecs::schedule::ScheduleLabel;
use bevy_state::app::{AppExtStates, StatesPlugin};
use bevy_state::prelude::*;
use bevy_time::{Fixed, Time, TimePlugin};
use tickwire::{ClientState, ProtocolBuilder, Step, Tick};

use crate::clock::SharedPace;
use crate::connection::{LastConnection, clean_up};
use crate::mirrored::Requirements;
use crate::{
    GameProtocol, NetClient, NetServer, OutsideChanges, attachment, authority, client, clock,
    predict, publish, requests, server,
};

/// Runs whichever of [`NetServer`] and [`NetClient`] the app has. Add it after `DefaultPlugins` or `MinimalPlugins`.
#[derive(Debug)]
pub struct TickwirePlugin(ProtocolBuilder);

impl TickwirePlugin {
    /// It takes the game's name, rates and channels. Register types with [`NetApp`](crate::NetApp).
    pub fn new(protocol: ProtocolBuilder) -> Self {
        Self(protocol)
    }
}

/// The plugin's systems, to order your own by.
#[derive(SystemSet, Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TickwireSystems {
    /// In `PreUpdate`: reads the socket.
    Receive,
    /// In `RunFixedMainLoop`, on a client: runs the ticks, shows the view, and triggers events and calls.
    Predict,
    /// In `Last`: sends what is queued.
    Send,
}

/// How this app is connected.
#[derive(States, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConnectionState {
    /// It has neither a server nor a client.
    #[default]
    Offline,
    /// It has a [`NetServer`].
    Serving,
    /// Its [`NetClient`] is on the way in.
    Connecting,
    /// Its client is in, or is leaving.
    Connected,
}

/// The tick that the fixed schedule is running, or ran last.
#[derive(Resource, Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct CurrentTick {
    /// The same number on every machine.
    pub number: Tick,
    /// A client runs it again after a correction. Play no sound in it.
    pub is_replay: bool,
}

impl CurrentTick {
    pub(crate) fn keep_open(step: Step<'_>) -> Self {
        let tick = Self { number: step.tick(), is_replay: step.is_replay() };
        step.keep_open();
        tick
    }
}

/// A run condition for what only the server decides, such as damage and scores.
pub fn is_authority(server: Option<Res<NetServer>>) -> bool {
    server.is_some()
}

/// Around the whole of a server's fixed schedule.
#[derive(ScheduleLabel, Debug, Clone, PartialEq, Eq, Hash)]
enum ServerTick {
    Begin,
    End,
}

impl Plugin for TickwirePlugin {
    fn build(&self, app: &mut App) {
        if !app.is_plugin_added::<TimePlugin>() {
            app.add_plugins(TimePlugin);
        }
        if !app.is_plugin_added::<StatesPlugin>() {
            app.add_plugins(StatesPlugin);
        }
        if let Ok(protocol) = self.0.clone().build() {
            app.insert_resource(Time::<Fixed>::from_duration(protocol.tick_duration()));
        }
        let mut order = app.world_mut().resource_mut::<FixedMainScheduleOrder>();
        order.insert_before(FixedFirst, ServerTick::Begin);
        order.insert_after(FixedLast, ServerTick::End);

        let receive =
            (clean_up, server::receive, client::receive, requests::settle, follow_state).chain();
        let serving = (clock::share_servers_pace, clock::run_servers_ticks).chain();
        let following = clock::share_clients_pace.run_if(resource_exists::<NetClient>);
        let ticks = (
            clean_up,
            serving.run_if(is_authority),
            (clean_up, predict::run, following).chain().in_set(TickwireSystems::Predict),
        );
        let ticks = ticks.chain().after(Loop::FixedMainLoop).before(Loop::AfterFixedMainLoop);
        let mut protocol = GameProtocol::new(self.0.clone());
        protocol.set_timestep(app.world().resource::<Time<Fixed>>().timestep());
        app.insert_resource(protocol)
            .init_resource::<SharedPace>()
            .init_resource::<CurrentTick>()
            .init_resource::<LastConnection>()
            .init_resource::<Requirements>()
            .init_resource::<OutsideChanges>()
            .init_state::<ConnectionState>()
            .add_observer(clock::note_new_timestep)
            .add_observer(publish::note_removed_setting)
            .add_observer(attachment::release_riders::<Despawn>)
            .add_observer(attachment::release_riders::<Remove>)
            .configure_sets(RunFixedMainLoop, Loop::FixedMainLoop.run_if(not(clock::keeps_pace)))
            .add_systems(PreUpdate, receive.in_set(TickwireSystems::Receive))
            .add_systems(RunFixedMainLoop, ticks)
            .add_systems(First, clock::follow_timestep)
            .add_systems(
                ServerTick::Begin,
                (clean_up, server::begin_tick.run_if(is_authority)).chain(),
            )
            .add_systems(ServerTick::End, server::end_tick.run_if(is_authority))
            .add_systems(
                Last,
                (authority::send_writes, flush).chain().in_set(TickwireSystems::Send),
            );
    }
}

fn follow_state(
    (server, client): (Option<Res<NetServer>>, Option<Res<NetClient>>),
    (state, mut next): (Res<State<ConnectionState>>, ResMut<NextState<ConnectionState>>),
) {
    let now = match client.map(|client| client.state()) {
        _ if server.is_some() => ConnectionState::Serving,
        None => ConnectionState::Offline,
        Some(ClientState::Connecting) => ConnectionState::Connecting,
        Some(ClientState::Connected) => ConnectionState::Connected,
        Some(_) => *state.get(),
    };
    if *state.get() != now {
        next.set(now);
    }
}

fn flush(server: Option<ResMut<NetServer>>, client: Option<ResMut<NetClient>>) {
    server.into_iter().for_each(|mut server| server.flush());
    client.into_iter().for_each(|mut client| client.flush());
}
