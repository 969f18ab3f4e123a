//! A game with calls of every kind.

use std::time::Duration;

use tickwire::sim::Link;
use tickwire::{
    Caller, ClientBuilder, ClientId, Entity, Protocol, ProtocolBuilder, Server, ServerBuilder, Wire,
};

pub use super::harness::*;

/// Long enough for anything that will happen at all.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Ship {
    #[wire(step = 0.01, position)]
    pub at: [f32; 2],
    pub team: u8,
}

#[derive(Wire, Debug, Clone, PartialEq)]
pub struct ChangeTeam {
    #[wire(range = 0..=3)]
    pub team: u8,
    pub ships: Vec<Entity>,
}

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Note(pub u32);

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Kick(pub u8);

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Buy(pub u8);

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Receipt(pub Option<Entity>);

pub const SHIP: Ship = Ship { at: [0.0; 2], team: 0 };

pub fn protocol() -> ProtocolBuilder {
    let protocol = Protocol::builder("test").tick_rate(60).send_rate(20).component::<Ship>();
    let protocol = protocol.call::<ChangeTeam>(Caller::Server).call::<Note>(Caller::Anyone);
    protocol
        .call::<Kick>(Caller::Host)
        .operator("op", Caller::Anyone)
        .request::<Buy, Receipt>(Caller::Anyone)
}

impl Player {
    pub fn notes(&self) -> Vec<u32> {
        self.calls().iter().filter_map(|call| Some(call.get::<Note>()?.0)).collect()
    }
}

impl Game {
    pub fn with(seed: u64, server: ServerBuilder) -> Self {
        Self::start(seed, server, vec![Stage::Wait(ms(5)), Stage::Server, Stage::Clients], ())
    }

    pub fn of(clients: usize, seed: u64, link: Link) -> Self {
        let mut game = Self::with(seed, Server::builder(protocol().build().unwrap()));
        (0..clients).for_each(|_| _ = game.admit(link));
        game.run(ms(500));
        game
    }

    pub fn admit(&mut self, link: Link) -> ClientId {
        self.admit_as(self.builder(), link)
    }

    /// Returns once the client has had its first event.
    pub fn admit_as(&mut self, client: ClientBuilder, link: Link) -> ClientId {
        let player = self.add(client, link);
        self.run_until(PATIENCE, |game| !game.players[player].events.is_empty());
        self.id(player)
    }
}
