//! The game that the tests play, and a server with its clients.

use std::time::Duration;

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;
use bevy_time::{Time, TimeUpdateStrategy};
use tickwire::predict::PredictionStats;
use tickwire::sim::{Link, Network};

pub const FRAME: Duration = Duration::from_nanos(16_666_667);

#[derive(Component, Wire, Clone, Copy, PartialEq, Debug, Default)]
pub struct Controls {
    pub run: i8,
    #[wire(press)]
    pub fire: bool,
}

#[derive(Component, Wire, Clone, Copy, PartialEq, Debug, Default)]
pub struct Body {
    #[wire(step = 0.01, position)]
    pub at: [f32; 2],
}

#[derive(Component, Wire, Clone, PartialEq, Debug)]
pub struct Rocket {
    pub fuel: u8,
}

#[derive(Component, Wire, Clone, PartialEq, Debug)]
pub struct Follows(#[entities] pub Entity);

/// The ticks that a player has run. It never travels.
#[derive(Component, Clone, PartialEq, Debug, Default)]
pub struct Age(pub u64);

#[derive(Resource, Wire, MapEntities, Clone, PartialEq, Debug)]
pub struct Leader(#[entities] pub Entity);

#[derive(Resource, Wire, Clone, PartialEq, Debug)]
pub struct Score(pub u32);

/// It disables an entity, as `Disabled` does.
#[derive(Component)]
pub struct Asleep;

#[derive(Wire)]
struct Parent(Entity);

impl WireForm<ChildOf> for Parent {
    fn from_component(child_of: &ChildOf) -> Self {
        Self(child_of.parent())
    }

    fn to_component(&self, _: Option<&ChildOf>) -> ChildOf {
        ChildOf(self.0)
    }
}

#[derive(Wire, Clone)]
pub struct Bang;

#[derive(Wire, MapEntities, Clone)]
pub struct Point(#[entities] pub Entity);

#[derive(Wire, Clone)]
pub struct Say(pub u32);

#[derive(Wire, Clone)]
pub struct Buy(pub u8);

#[derive(Wire, Clone)]
pub struct Price(pub u32);

#[derive(Resource, Default)]
pub struct Keys(pub Controls);

/// What observers have seen.
#[derive(Resource, Default)]
pub struct Log(pub Vec<String>);

fn read_keys(mut keys: ResMut<Keys>, mut input: LocalInput<Controls>) {
    input.set(keys.0);
    keys.0.fire = false;
}

fn play(
    mut players: Query<(Entity, &mut Body, &Controls), Without<Rocket>>,
    time: Res<Time>,
    mut commands: Commands,
) {
    for (player, mut body, controls) in &mut players {
        body.at[0] += f32::from(controls.run) * 6.0 * time.delta_secs();
        if controls.fire {
            commands.spawn((Rocket { fuel: 60 }, *body, SpawnedFor(player)));
            commands.emit(player, Bang);
        }
    }
}

fn fly(
    mut rockets: Query<(Entity, &mut Rocket, &mut Body), Without<Interpolated>>,
    mut commands: Commands,
) {
    for (entity, mut rocket, mut body) in &mut rockets {
        (body.at[1], rocket.fuel) = (body.at[1] + 0.5, rocket.fuel - 1);
        if rocket.fuel == 0 {
            commands.entity(entity).despawn();
        }
    }
}

pub fn app() -> App {
    let protocol = Protocol::builder("test").tick_rate(60).send_rate(20).local_players(2);
    let mut app = App::new();
    app.world_mut().register_disabling_component::<Asleep>();
    app.add_plugins(TickwirePlugin::new(protocol))
        .replicate::<Body>()
        .replicate::<Rocket>()
        .replicate::<Follows>()
        .replicate_as::<ChildOf, Parent>()
        .replicate_resource::<Leader>()
        .map_entities_in::<Leader>()
        .replicate_resource::<Score>()
        .roll_back::<Age>()
        .add_input::<Controls>()
        .add_net_event::<Bang>()
        .add_call::<Say>(Caller::Anyone)
        .add_call::<Point>(Caller::Server)
        .map_entities_in::<Point>()
        .add_request::<Buy, Price>(Caller::Anyone)
        .insert_resource(TimeUpdateStrategy::ManualDuration(FRAME))
        .init_resource::<Keys>()
        .init_resource::<Log>()
        .add_systems(PreUpdate, read_keys)
        .add_systems(FixedUpdate, (play, fly).chain())
        .add_systems(FixedUpdate, |mut ages: Query<&mut Age>| {
            ages.iter_mut().for_each(|mut it| it.0 += 1)
        })
        .add_observer(|_: On<Emitted<Bang>>, mut log: ResMut<Log>| log.0.push("bang".into()));
    app
}

pub trait AppExt {
    fn all<F: bevy_ecs::query::QueryFilter>(&mut self) -> Vec<Entity>;
    fn one<F: bevy_ecs::query::QueryFilter>(&mut self) -> Entity;
    fn get<C: Component + Clone>(&self, entity: Entity) -> C;
    fn log(&mut self) -> Vec<String>;
    fn command(&mut self, act: impl FnOnce(&mut Commands));
}

impl AppExt for App {
    fn all<F: bevy_ecs::query::QueryFilter>(&mut self) -> Vec<Entity> {
        self.world_mut().query_filtered::<Entity, F>().iter(self.world()).collect()
    }

    #[track_caller]
    fn one<F: bevy_ecs::query::QueryFilter>(&mut self) -> Entity {
        self.world_mut().query_filtered::<Entity, F>().single(self.world()).unwrap()
    }

    #[track_caller]
    fn get<C: Component + Clone>(&self, entity: Entity) -> C {
        self.world().get::<C>(entity).unwrap().clone()
    }

    fn log(&mut self) -> Vec<String> {
        std::mem::take(&mut self.world_mut().resource_mut::<Log>().0)
    }

    fn command(&mut self, act: impl FnOnce(&mut Commands)) {
        act(&mut self.world_mut().commands());
        self.world_mut().flush();
    }
}

pub struct Game {
    pub network: Network,
    pub server: App,
    pub clients: Vec<App>,
    /// The server's entity for each client.
    pub joined: Vec<Entity>,
}

impl Game {
    pub fn new(seed: u64, clients: usize) -> Self {
        Self::with(seed, clients, |_| {})
    }

    /// `register` adds to each app.
    pub fn with(seed: u64, clients: usize, register: fn(&mut App)) -> Self {
        let (network, server) = (Network::new(seed), app());
        let mut game = Self { network, server, clients: Vec::new(), joined: Vec::new() };
        register(&mut game.server);
        game.restart_server();
        (0..clients).for_each(|_| game.join(register));
        game
    }

    pub fn restart_server(&mut self) {
        let protocol = self.server.world().resource::<GameProtocol>().build().unwrap();
        let listening = self.network.listen(Server::builder(protocol)).unwrap();
        self.server.insert_resource(NetServer::new(listening));
    }

    pub fn join(&mut self, register: fn(&mut App)) {
        let mut client = app();
        register(&mut client);
        // So that no entity has the same id in two apps.
        client.world_mut().spawn_batch([(); 100]).for_each(drop);
        self.connect(&mut client);
        self.clients.push(client);
        self.run(120);
        let id = self.clients.last().unwrap().world().resource::<NetClient>().id().unwrap();
        self.joined.extend(self.server.world().resource::<NetServer>().client_entity(id));
    }

    pub fn reconnect(&mut self, client: usize) {
        let mut app = self.clients.remove(client);
        self.connect(&mut app);
        self.clients.insert(client, app);
    }

    pub fn stats(&self, client: usize) -> PredictionStats {
        self.clients[client].world().resource::<NetClient>().prediction_stats()
    }

    pub fn connect(&self, app: &mut App) {
        let builder = Client::builder(app.world().resource::<GameProtocol>().build().unwrap());
        let address = self.server.world().resource::<NetServer>().local_addr();
        let client = self.network.connect(builder, address).unwrap();
        let link = Link::new().delay(Duration::from_millis(40)).jitter(Duration::from_millis(3));
        self.network.set_link(client.local_addr(), link.loss(0.1));
        app.insert_resource(NetClient::new(client));
    }

    pub fn run(&mut self, frames: u32) {
        for _ in 0..frames {
            self.network.advance(FRAME);
            self.server.update();
            self.clients.iter_mut().for_each(App::update);
        }
    }

    pub fn spawn(&mut self, bundle: impl Bundle) -> Entity {
        self.server.world_mut().spawn((Replicated, bundle)).id()
    }

    pub fn edit(&mut self, entity: Entity) -> EntityWorldMut<'_> {
        self.server.world_mut().entity_mut(entity)
    }

    pub fn keys(&mut self, client: usize) -> &mut Controls {
        &mut self.clients[client].world_mut().resource_mut::<Keys>().into_inner().0
    }
}
