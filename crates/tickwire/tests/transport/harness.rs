//! A server and its clients on a simulated network, run frame by frame.

use std::net::SocketAddr;
use std::time::Duration;

use tickwire::sim::{Link, Network};
use tickwire::{
    Channel, Client, ClientBuilder, ClientEvent, ClientId, ClientInfo, Priority, Protocol, Reason,
    Server, ServerBuilder, ServerEvent,
};

pub const FRAME: Duration = Duration::from_micros(16_667);
pub const MIB: usize = 1 << 20;
pub const LOW: Channel = Channel::ordered(1).with_priority(Priority::Low);
pub const HIGH: Channel = Channel::ordered(2).with_priority(Priority::High);

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

pub fn protocol() -> Protocol {
    Protocol::builder("test").channel(LOW).channel(HIGH).build().unwrap()
}

pub fn server() -> ServerBuilder {
    Server::builder(protocol())
}

pub fn client() -> ClientBuilder {
    Client::builder(protocol())
}

/// 50 ms each way.
pub fn distant() -> Link {
    Link::new().delay(ms(50))
}

/// Everything that a network can do wrong.
pub fn awful(loss: f64) -> Link {
    distant().jitter(ms(15)).loss(loss).duplicates(0.05).reorder(0.05, ms(80)).corruption(0.02)
}

/// Bytes that differ with `seed` and with their position.
pub fn pattern(seed: usize, len: usize) -> Vec<u8> {
    (0..len).map(|index| ((index + seed * 7919).wrapping_mul(2_654_435_761) >> 13) as u8).collect()
}

pub struct Player {
    pub client: Client,
    pub events: Vec<ClientEvent>,
    /// Whether its game calls `update`, and whether it reads its events.
    pub runs: bool,
    pub reads: bool,
}

impl Player {
    pub fn id(&self) -> ClientId {
        self.client.id().expect("the client has joined")
    }

    pub fn messages(&self, channel: Channel) -> Vec<&[u8]> {
        let messages = self.events.iter().filter_map(|event| match event {
            ClientEvent::Message(message) if message.channel() == channel => Some(&message[..]),
            _ => None,
        });
        messages.collect()
    }

    /// The reason in its last event.
    pub fn ending(&self) -> Option<&Reason> {
        match self.events.last()? {
            ClientEvent::Refused(reason) | ClientEvent::Disconnected(reason) => Some(reason),
            _ => None,
        }
    }
}

pub struct Game {
    pub network: Network,
    pub server: Server,
    pub events: Vec<ServerEvent>,
    pub server_runs: bool,
    pub players: Vec<Player>,
}

impl Game {
    pub fn new(seed: u64, server: ServerBuilder) -> Self {
        let network = Network::new(seed);
        Self::on(&network, network.listen(server).unwrap())
    }

    pub fn on(network: &Network, server: Server) -> Self {
        let (events, players) = Default::default();
        Self { network: network.clone(), server, events, server_runs: true, players }
    }

    /// A server with one client, which has joined over `link`.
    pub fn pair(seed: u64, link: Link) -> Self {
        let mut game = Self::new(seed, server());
        game.join(client(), link);
        game
    }

    pub fn address(&self) -> SocketAddr {
        self.server.local_addr()
    }

    pub fn adopt(&mut self, client: Client) -> usize {
        self.players.push(Player { client, events: Vec::new(), runs: true, reads: true });
        self.players.len() - 1
    }

    pub fn add(&mut self, client: ClientBuilder, link: Link) -> usize {
        let client = self.network.connect(client, self.address()).unwrap();
        self.network.set_link(client.local_addr(), link);
        self.adopt(client)
    }

    pub fn join(&mut self, client: ClientBuilder, link: Link) -> usize {
        let player = self.add(client, link);
        self.run_until(secs(30), |game| game.players[player].client.is_connected());
        player
    }

    pub fn set_link(&self, player: usize, link: Link) {
        self.network.set_link(self.players[player].client.local_addr(), link);
    }

    pub fn id(&self, player: usize) -> ClientId {
        self.players[player].id()
    }

    /// One frame. The clients' falls in the middle of the server's.
    pub fn step(&mut self) {
        if self.server_runs {
            self.server.update().unwrap();
            self.events.extend(std::iter::from_fn(|| self.server.poll_event()));
        }
        self.network.advance(FRAME / 2);
        for player in self.players.iter_mut().filter(|player| player.runs) {
            player.client.update().unwrap();
            if player.reads {
                player.events.extend(std::iter::from_fn(|| player.client.poll_event()));
            }
        }
        self.network.advance(FRAME / 2);
    }

    pub fn run(&mut self, span: Duration) {
        let end = self.network.now() + span;
        while self.network.now() < end {
            self.step();
        }
    }

    /// Returns how long it took.
    #[track_caller]
    pub fn run_until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> Duration {
        let start = self.network.now();
        while !done(self) {
            let endings: Vec<_> = self.players.iter().filter_map(Player::ending).collect();
            assert!(
                self.network.now() - start < limit,
                "not done in {limit:?}; ended: {endings:?}"
            );
            self.step();
        }
        self.network.now() - start
    }

    /// Why the server saw a client leave.
    pub fn left(&self, id: ClientId) -> Option<&Reason> {
        self.events.iter().find_map(|event| match event {
            ServerEvent::Left { client, reason } if *client == id => Some(reason),
            _ => None,
        })
    }

    /// Tries to join, and returns the reason for the refusal, which both sides must agree on.
    #[track_caller]
    pub fn refusal(&mut self, client: ClientBuilder) -> Reason {
        let player = self.add(client, distant());
        self.refusal_of(player)
    }

    #[track_caller]
    pub fn refusal_of(&mut self, player: usize) -> Reason {
        self.run_until(secs(70), |game| game.players[player].ending().is_some());
        let [ClientEvent::Refused(seen)] = &self.players[player].events[..] else {
            panic!("not a refusal: {:?}", self.players[player].events);
        };
        let from = self.players[player].client.local_addr();
        let at_server = self.events.iter().rev().find_map(|event| match event {
            ServerEvent::Refused { address, reason, .. } if *address == from => Some(reason),
            _ => None,
        });
        assert_eq!(at_server, Some(seen));
        seen.clone()
    }

    pub fn info(&self, player: usize) -> &ClientInfo {
        self.server.client_info(self.id(player)).expect("the client has joined")
    }

    pub fn messages(&self, from: ClientId, channel: Channel) -> Vec<&[u8]> {
        let messages = self.events.iter().filter_map(|event| match event {
            ServerEvent::Message { client, message } if *client == from => Some(message),
            _ => None,
        });
        messages.filter(|message| message.channel() == channel).map(|it| &it[..]).collect()
    }
}

/// The heap memory that dropping a value gives back.
pub fn held_by<T>(value: T) -> usize {
    (-allocation_counter::measure(|| drop(value)).bytes_current) as usize
}
