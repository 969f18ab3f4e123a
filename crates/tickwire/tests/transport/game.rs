//! A game that has only messages.

use std::time::Duration;

use tickwire::sim::{Link, Network};
use tickwire::{
    Channel, Client, ClientBuilder, ClientEvent, Priority, Protocol, Reason, Server, ServerBuilder,
    ServerEvent,
};

pub use super::harness::*;

pub const FRAME: Duration = Duration::from_micros(16_667);
pub const LOW: Channel = Channel::ordered(1).with_priority(Priority::Low);
pub const HIGH: Channel = Channel::ordered(2).with_priority(Priority::High);

pub fn protocol() -> Protocol {
    Protocol::builder("test").channel(LOW).channel(HIGH).build().unwrap()
}

pub fn server() -> ServerBuilder {
    Server::builder(protocol())
}

pub fn client() -> ClientBuilder {
    Client::builder(protocol())
}

/// Everything that a network can do wrong.
pub fn awful(loss: f64) -> Link {
    distant().jitter(ms(15)).loss(loss).duplicates(0.05).reorder(0.05, ms(80)).corruption(0.02)
}

/// Bytes that differ with `seed` and with their position.
pub fn pattern(seed: usize, len: usize) -> Vec<u8> {
    (0..len).map(|index| ((index + seed * 7919).wrapping_mul(2_654_435_761) >> 13) as u8).collect()
}

impl Game {
    pub fn new(seed: u64, server: ServerBuilder) -> Self {
        let network = Network::new(seed);
        Self::on(&network, network.listen(server).unwrap())
    }

    pub fn on(network: &Network, server: Server) -> Self {
        Self { pace: Pace::Paused, ..Self::around(network, server, Stage::staggered(FRAME), ()) }
    }

    /// A server with one client, which has joined over `link`.
    pub fn pair(seed: u64, link: Link) -> Self {
        let mut game = Self::new(seed, server());
        game.join(client(), link);
        game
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
}
