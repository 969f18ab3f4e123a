//! A small game with one step function.

use std::time::Duration;

use tickwire::sim::Link;
use tickwire::{ClientBuilder, Entity, Protocol, ProtocolBuilder, Server, Step, Wire};

use super::harness;
pub use super::harness::*;

#[derive(Wire, Debug, Clone, Copy, Default, PartialEq)]
pub struct Controls {
    pub push: i8,
    #[wire(press)]
    pub fire: bool,
    #[wire(press)]
    pub launch: bool,
}

#[derive(Wire, Debug, Clone, Copy, Default, PartialEq)]
pub struct Body {
    #[wire(step = 0.01, position)]
    pub at: [f32; 2],
    #[wire(step = 0.1)]
    pub speed: f32,
}

#[derive(Wire, Debug, Clone, Copy, Default, PartialEq)]
pub struct Gun {
    pub shots: u32,
    pub jammed: bool,
}

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Rocket(pub u8);

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Shot(pub u32);

pub const IDLE: Controls = Controls { push: 0, fire: false, launch: false };
pub const PUSH: Controls = Controls { push: 1, ..IDLE };

pub fn protocol() -> ProtocolBuilder {
    let protocol =
        Protocol::builder("test").tick_rate(60).send_rate(20).input::<Controls>().event::<Shot>();
    protocol.component::<Body>().component::<Gun>().component::<Rocket>()
}

pub fn step(tick: &mut Step<'_>) {
    let dt = tick.dt();
    tick.for_each::<(&mut Body, &mut Gun, &Controls)>(
        |entity, (mut body, mut gun, controls), later| {
            body.speed += (7.0 * f32::from(controls.push) - body.speed) * 5.0 * dt;
            if controls.fire {
                gun.shots += 1;
                later.emit(entity, Shot(gun.shots));
            }
            if controls.launch && !gun.jammed {
                later.spawn_for(entity, (Body { speed: 20.0, ..*body }, Rocket(60)));
            }
        },
    );
    tick.for_each::<(&mut Body, Option<&mut Rocket>)>(|entity, (mut body, rocket), later| {
        body.at[0] += body.speed * dt;
        if let Some(mut rocket) = rocket {
            rocket.0 -= 1;
            if rocket.0 == 0 {
                later.despawn(entity);
            }
        }
    });
}

/// The server is served every millisecond, and then each player runs once.
pub fn frame_of(span: Duration) -> Vec<Stage> {
    let server = [Stage::Wait(ms(1)), Stage::Server].repeat(span.as_millis() as usize);
    [server, vec![Stage::Clients]].concat()
}

pub struct Avatar {
    pub entity: Entity,
    pub controls: Controls,
}

impl Default for Avatar {
    fn default() -> Self {
        Self { entity: Entity::NONE, controls: IDLE }
    }
}

pub struct Shooter;
pub type Match = harness::Game<Shooter>;
pub type Player = harness::Player<Avatar>;

impl Logic for Shooter {
    type Player = Avatar;

    fn step(&mut self, tick: &mut Step<'_>) {
        step(tick);
    }

    fn before_ticks(player: &mut Player) {
        player.client.set_input(&player.own.controls).unwrap();
        player.controls = Controls { push: player.controls.push, ..IDLE };
    }

    fn after_ticks(player: &mut Player) {
        player.client.view();
        assert_eq!(player.client.reason(), None);
    }
}

impl Player {
    pub fn drawn(&mut self, entity: Entity) -> Option<f32> {
        Some(self.client.view().get::<Body>(entity)?.at[0])
    }

    pub fn corrections(&self) -> u64 {
        self.client.prediction_stats().corrections
    }
}

impl Match {
    pub fn new(seed: u64, protocol: ProtocolBuilder) -> Self {
        let server = Server::builder(protocol.build().unwrap());
        Self::start(seed, server, frame_of(ms(7)), Shooter)
    }

    /// So many players who have played for three seconds.
    pub fn of(players: usize, seed: u64, link: Link) -> Self {
        let mut game = Self::new(seed, protocol());
        (0..players).for_each(|_| game.admit(link));
        game.run(ms(3000));
        game
    }

    pub fn admit(&mut self, link: Link) {
        self.admit_as(self.builder(), link);
    }

    /// Gives the client an avatar as soon as the server has it.
    pub fn admit_as(&mut self, client: ClientBuilder, link: Link) {
        let player = self.add(client, link);
        let id = self.await_newcomer(Self::step);
        let entity = self.world().spawn((Body::default(), Gun::default()));
        self.world().control(entity, id);
        self.players[player].entity = entity;
    }

    pub fn missed(&self, player: usize) -> u64 {
        self.server.input_stats(self.players[player].id()).unwrap().missed
    }

    /// The mean wait of a player's inputs at the server during the next two seconds, in ticks.
    pub fn queue(&mut self, player: usize) -> f64 {
        let stats = |game: &Self| game.server.input_stats(game.players[player].id()).unwrap();
        let before = stats(self);
        self.run(ms(2000));
        let after = stats(self);
        (after.waited - before.waited).as_secs_f64() * 60.0
            / (after.on_time - before.on_time) as f64
    }

    pub fn truth<T: tickwire::Component + Copy>(&self, player: usize) -> T {
        *self.server.world().get(self.players[player].entity).unwrap()
    }
}

/// A client whose clock runs three times as fast as it should.
pub fn racing_client(game: &Match) -> tickwire::Client {
    struct Racing(tickwire::sim::Machine);
    impl tickwire::transport::Platform for Racing {
        fn now(&self) -> tickwire::Time {
            tickwire::Time::from_micros(self.0.now().as_micros() * 3)
        }
        fn unix_time(&self) -> std::time::Duration {
            self.0.unix_time()
        }
        fn fill_random(&mut self, bytes: &mut [u8]) {
            self.0.fill_random(bytes);
        }
    }

    let (socket, clock) = (game.network.socket(), Racing(game.network.machine()));
    game.builder().connect_on(socket, clock, game.address()).unwrap()
}
