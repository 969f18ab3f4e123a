//! A game with many kinds of state, whose server ticks once in every frame.

use tickwire::sim::Link;
use tickwire::snapshot::Standing;
use tickwire::transport::Carrier;
use tickwire::{
    Change, ClientBuilder, ClientId, Name, Protocol, ProtocolBuilder, Server, ServerBuilder, Wire,
    World,
};

use super::harness::tap::{Tap, Tapped};
pub use super::harness::*;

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

/// A number that looks random.
pub fn noise(seed: usize) -> u32 {
    let mixed = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
}

impl Game {
    pub fn new(seed: u64) -> Self {
        Self::with(seed, Server::builder(protocol().build().unwrap()))
    }

    pub fn with(seed: u64, server: ServerBuilder) -> Self {
        let game = Self::start(seed, server, Vec::new(), ());
        let frame = Stage::staggered(game.server.protocol().tick_duration());
        Self { frame, pace: Pace::Always, reads: false, ..game }
    }

    /// A server with one client.
    pub fn pair(seed: u64, link: Link) -> Self {
        let mut game = Self::new(seed);
        game.admit(link);
        game
    }

    pub fn admit(&mut self, link: Link) -> ClientId {
        self.admit_as(self.builder(), link)
    }

    /// Adds a client, and runs no tick meanwhile. It returns as soon as the server has it.
    pub fn admit_as(&mut self, client: ClientBuilder, link: Link) -> ClientId {
        self.add(client, link);
        self.await_newcomer(Self::step_clients)
    }

    /// The same, with a tap on its socket.
    pub fn admit_tapped(&mut self, client: ClientBuilder, link: Link) -> (ClientId, Tap) {
        let (tap, socket) = (Tap::default(), self.network.socket());
        self.network.set_link(socket.local_addr(), link);
        let client =
            client.connect_on(Tapped(socket, tap.clone()), self.network.machine(), self.address());
        self.adopt(client.unwrap());
        (self.await_newcomer(Self::step_clients), tap)
    }

    /// The bytes that have been sent to a client.
    pub fn bytes(&self, player: usize) -> u64 {
        self.network.traffic(self.players[player].client.local_addr()).offered_bytes
    }

    pub fn tick_with(&mut self, step: impl FnOnce(&mut World)) {
        let mut step = Some(step);
        self.step_with(|tick| step.take().unwrap()(tick));
    }

    pub fn run_ticks(&mut self, ticks: usize) {
        (0..ticks).for_each(|_| self.step());
    }

    /// Returns the ticks that it took.
    #[track_caller]
    pub fn run_ticks_until(&mut self, most: usize, done: impl Fn(&Self) -> bool) -> usize {
        let before = self.server.tick().get();
        self.run_until(self.server.protocol().tick_duration() * (most as u32 - 1), done);
        (self.server.tick().get() - before) as usize
    }

    /// Runs until every client has held the present state whole, and the server knows it.
    #[track_caller]
    pub fn settle(&mut self) {
        let now = self.server.tick();
        self.run_ticks_until(3000, |game| {
            game.clients().all(|client| client.whole_tick() > Some(now))
        });
        self.run_ticks(10);
        assert!(
            self.server
                .clients()
                .all(|client| self.server.standing(client) != Some(Standing::Loading))
        );
    }

    pub fn changes(&mut self, client: usize) -> Vec<Change> {
        std::iter::from_fn(|| self.players[client].client.poll_change()).collect()
    }
}
