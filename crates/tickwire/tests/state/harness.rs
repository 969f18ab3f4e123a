//! A server and its clients on a simulated network, run tick by tick.

use std::time::Duration;

use tickwire::sim::{Link, Network};
use tickwire::snapshot::Standing;
use tickwire::transport::Carrier;
use tickwire::{
    Change, Client, ClientBuilder, ClientId, Name, Protocol, ProtocolBuilder, Server,
    ServerBuilder, Wire, World,
};

use crate::tap::{Tap, Tapped};

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Position(#[wire(step = 0.01, position)] pub [f32; 2]);

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Health(pub u32);

#[derive(Wire, Debug, Clone, Default, PartialEq)]
pub struct Bag {
    pub items: Vec<Item>,
    pub note: String,
}

#[derive(Wire, Debug, Clone, PartialEq)]
pub struct Item {
    pub name: Name,
    pub count: u32,
}

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Target(pub tickwire::Entity);

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Gun {
    pub model: u8,
    #[wire(owner_only)]
    pub ammo: u32,
}

#[derive(Wire, Debug, Clone, PartialEq)]
#[wire(owner_only)]
pub struct Hand(pub Vec<u32>);

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Score(pub u32);

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn protocol() -> ProtocolBuilder {
    let protocol = Protocol::builder("test").tick_rate(30).resource::<Score>();
    protocol
        .component::<Position>()
        .component::<Health>()
        .component::<Bag>()
        .component::<Target>()
        .component::<Gun>()
        .component::<Hand>()
}

/// 50 ms each way.
pub fn distant() -> Link {
    Link::new().delay(ms(50))
}

/// Loss, jitter, duplicates and reordering.
pub fn awful(loss: f64) -> Link {
    distant().jitter(ms(15)).loss(loss).duplicates(0.05).reorder(0.05, ms(120))
}

/// A number that looks random.
pub fn noise(seed: usize) -> u32 {
    let mixed = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
}

pub struct Game {
    pub network: Network,
    pub server: Server,
    pub clients: Vec<Client>,
}

impl Game {
    pub fn new(seed: u64) -> Self {
        Self::with(seed, Server::builder(protocol().build().unwrap()))
    }

    pub fn with(seed: u64, server: ServerBuilder) -> Self {
        let network = Network::new(seed);
        Self { server: network.listen(server).unwrap(), network, clients: Vec::new() }
    }

    /// A server with one client.
    pub fn pair(seed: u64, link: Link) -> Self {
        let mut game = Self::new(seed);
        game.join(link);
        game
    }

    pub fn world(&mut self) -> &mut World {
        self.server.world_mut()
    }

    pub fn dial(&mut self, client: ClientBuilder, link: Link) {
        let client = self.network.connect(client, self.server.local_addr()).unwrap();
        self.network.set_link(client.local_addr(), link);
        self.clients.push(client);
    }

    /// Adds a client, and runs no tick meanwhile. It returns as soon as the server has it.
    pub fn join_as(&mut self, client: ClientBuilder, link: Link) -> ClientId {
        self.dial(client, link);
        self.admit()
    }

    /// Adds a client, with a tap on its socket.
    pub fn join_and_listen(&mut self, link: Link) -> (ClientId, Tap) {
        self.join_and_listen_as(Client::builder(self.server.protocol().clone()), link)
    }

    pub fn join_and_listen_as(&mut self, client: ClientBuilder, link: Link) -> (ClientId, Tap) {
        let tap = Tap::default();
        let socket = self.network.socket();
        self.network.set_link(socket.local_addr(), link);
        let machine = self.network.machine();
        self.clients.push(
            client
                .connect_on(Tapped(socket, tap.clone()), machine, self.server.local_addr())
                .unwrap(),
        );
        (self.admit(), tap)
    }

    fn admit(&mut self) -> ClientId {
        let before: Vec<_> = self.server.clients().collect();
        for _ in 0..1000 {
            self.server.update().unwrap();
            if let Some(id) = self.server.clients().find(|id| !before.contains(id)) {
                return id;
            }
            self.pass_time();
        }
        panic!("the client did not join");
    }

    pub fn join(&mut self, link: Link) -> ClientId {
        self.join_as(Client::builder(self.server.protocol().clone()), link)
    }

    pub fn id(&self, client: usize) -> ClientId {
        self.server.clients().nth(client).unwrap()
    }

    pub fn set_link(&self, client: usize, link: Link) {
        self.network.set_link(self.clients[client].local_addr(), link);
    }

    /// The bytes that have been sent to a client.
    pub fn bytes(&self, client: usize) -> u64 {
        self.network.traffic(self.clients[client].local_addr()).offered_bytes
    }

    /// One tick's time. The clients' frame falls in the middle of it.
    pub fn pass_time(&mut self) {
        let half = self.server.protocol().tick_duration() / 2;
        self.network.advance(half);
        self.clients.iter_mut().for_each(|client| client.update().unwrap());
        self.network.advance(half);
    }

    pub fn tick_with(&mut self, step: impl FnOnce(&mut World)) {
        self.server.update().unwrap();
        step(&mut self.server.step());
        self.pass_time();
    }

    pub fn run(&mut self, ticks: usize) {
        (0..ticks).for_each(|_| self.tick_with(|_| {}));
    }

    /// Returns the ticks that it took.
    #[track_caller]
    pub fn run_until(&mut self, most: usize, done: impl Fn(&Self) -> bool) -> usize {
        for ticks in 0..most {
            if done(self) {
                return ticks;
            }
            self.run(1);
        }
        panic!(
            "not done in {most} ticks; {:?}",
            self.clients.iter().map(Client::reason).collect::<Vec<_>>()
        );
    }

    /// Runs until every client has held the present state whole, and the server knows it.
    #[track_caller]
    pub fn settle(&mut self) {
        let now = self.server.tick();
        self.run_until(3000, |game| {
            game.clients.iter().all(|client| client.whole_tick() > Some(now))
        });
        self.run(10);
        assert!(
            self.server
                .clients()
                .all(|client| self.server.standing(client) != Some(Standing::Loading))
        );
    }

    pub fn changes(&mut self, client: usize) -> Vec<Change> {
        std::iter::from_fn(|| self.clients[client].poll_change()).collect()
    }
}
