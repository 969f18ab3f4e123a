//! Putting a tap on either end of a game.

use tickwire::{ClientBuilder, Server, ServerBuilder};

use crate::game::Game;
use crate::harness::tap::{Tap, Tapped};

impl Tap {
    /// Adds a client that is tapped, and returns its number.
    pub fn add(&self, game: &mut Game, client: ClientBuilder) -> usize {
        let socket = Tapped(game.network.socket(), self.clone());
        game.adopt(client.connect_on(socket, game.network.machine(), game.address()).unwrap())
    }

    pub fn listen(&self, network: &tickwire::sim::Network, server: ServerBuilder) -> Server {
        server.listen_on(Tapped(network.socket(), self.clone()), network.machine()).unwrap()
    }
}
