//! A small game with one step function, on a simulated network.

use std::time::Duration;

use tickwire::sim::{Link, Network};
use tickwire::{
    Client, ClientBuilder, ClientEvent, ClientId, Entity, Event, Protocol, ProtocolBuilder, Server,
    ServerEvent, Step, Wire,
};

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

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn distant() -> Link {
    Link::new().delay(ms(50))
}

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

pub struct Player {
    pub client: Client,
    pub id: ClientId,
    pub entity: Entity,
    pub controls: Controls,
    pub events: Vec<ClientEvent>,
    /// It runs no frames.
    pub is_hung: bool,
}

pub type Rules = Box<dyn FnMut(&mut Step<'_>)>;

pub struct Match {
    pub network: Network,
    pub server: Server,
    pub players: Vec<Player>,
    /// Runs on every machine after `step`.
    pub rules: Rules,
    pub frame: Duration,
}

impl Player {
    pub fn shown(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().filter_map(|event| {
            if let ClientEvent::Event(event) = event { Some(event) } else { None }
        })
    }

    pub fn drawn(&mut self, entity: Entity) -> Option<f32> {
        Some(self.client.view().get::<Body>(entity)?.at[0])
    }

    pub fn corrections(&self) -> u64 {
        self.client.prediction_stats().corrections
    }
}

impl Match {
    pub fn new(seed: u64, protocol: ProtocolBuilder) -> Self {
        let network = Network::new(seed);
        let server = network.listen(Server::builder(protocol.build().unwrap())).unwrap();
        Self { network, server, players: Vec::new(), rules: Box::new(|_| {}), frame: ms(7) }
    }

    /// So many players who have played for three seconds.
    pub fn of(players: usize, seed: u64, link: Link) -> Self {
        let mut game = Self::new(seed, protocol());
        (0..players).for_each(|_| game.join(link));
        game.run(ms(3000));
        game
    }

    pub fn join(&mut self, link: Link) {
        self.join_as(Client::builder(self.server.protocol().clone()), link);
    }

    pub fn join_as(&mut self, client: ClientBuilder, link: Link) {
        let mut client = self.network.connect(client, self.server.local_addr()).unwrap();
        self.network.set_link(client.local_addr(), link);
        let id = loop {
            client.update().unwrap();
            self.run_frame();
            if let Some(ServerEvent::Joined { client, .. }) = self.server.poll_event() {
                break client;
            }
        };
        let entity = self.server.world_mut().spawn((Body::default(), Gun::default()));
        self.server.world_mut().control(entity, id);
        self.players.push(Player {
            client,
            id,
            entity,
            controls: IDLE,
            events: Vec::new(),
            is_hung: false,
        });
    }

    pub fn set_link(&self, player: usize, link: Link) {
        self.network.set_link(self.players[player].client.local_addr(), link);
    }

    /// The server is served every millisecond, and then each player runs a frame.
    pub fn run_frame(&mut self) {
        for _ in 0..self.frame.as_millis() {
            self.network.advance(ms(1));
            self.server.update().unwrap();
            while let Some(mut tick) = self.server.next_tick() {
                step(&mut tick);
                (self.rules)(&mut tick);
            }
        }
        for Player { client, controls, events, .. } in
            self.players.iter_mut().filter(|player| !player.is_hung)
        {
            client.update().unwrap();
            client.set_input(controls).unwrap();
            *controls = Controls { push: controls.push, ..IDLE };
            while let Some(mut tick) = client.next_tick() {
                step(&mut tick);
                (self.rules)(&mut tick);
            }
            client.view();
            events.extend(std::iter::from_fn(|| client.poll_event()));
            assert_eq!(client.reason(), None);
        }
    }

    pub fn run_with(&mut self, span: Duration, mut each_frame: impl FnMut(&mut Self)) {
        let end = self.network.now() + span;
        while self.network.now() < end {
            self.run_frame();
            each_frame(self);
        }
    }

    pub fn run(&mut self, span: Duration) {
        self.run_with(span, |_| {});
    }

    pub fn missed(&self, player: usize) -> u64 {
        self.server.input_stats(self.players[player].id).unwrap().missed
    }

    /// The mean wait of a player's inputs at the server during the next two seconds, in ticks.
    pub fn queue(&mut self, player: usize) -> f64 {
        let stats = |game: &Self| game.server.input_stats(game.players[player].id).unwrap();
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
