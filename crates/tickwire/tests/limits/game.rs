//! Games that never time out, and values of an exact size.

use std::fmt::Display;
use std::time::Duration;

use tickwire::sim::Link;
use tickwire::{Client, ClientEvent, Protocol, ProtocolBuilder, Server, ServerBuilder, Wire};

pub use super::harness::*;

pub fn protocol() -> ProtocolBuilder {
    Protocol::builder("test")
}

#[derive(Wire, Debug, Clone, Default, PartialEq)]
pub struct Blob(pub Vec<u8>);

/// Bytes that no model can shorten.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    use rand::{RngCore, SeedableRng};
    let mut bytes = vec![0; len];
    rand_chacha::ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

/// Bytes that take `size` once they are packed with their length.
pub fn packed(size: usize) -> Vec<u8> {
    let bytes = vec![7; size];
    let fits = |bytes: &Vec<u8>| bytes.encode().unwrap().len() == size;
    (1..6).map(|head| bytes[head..].to_vec()).find(fits).unwrap()
}

/// A list item that packs to one bit and counts for 64 bytes of memory.
pub type Hollow = Option<[u8; 6]>;

#[track_caller]
pub fn assert_says(text: impl Display, words: &str) {
    assert!(text.to_string().contains(words), "wanted {words:?}, got \"{text}\"");
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, impl Display>, words: &str) {
    assert_says(result.err().expect("it was not refused"), words);
}

impl Player {
    pub fn all_messages(&self) -> Vec<&[u8]> {
        let messages = self.events.iter().filter_map(|event| match event {
            ClientEvent::Message(message) => Some(&message[..]),
            _ => None,
        });
        messages.collect()
    }
}

impl Game {
    pub fn new(server: ServerBuilder) -> Self {
        Self::start(1, server, Stage::together(ms(10)), ())
    }

    /// A server with one client. Neither ever times out.
    pub fn pair(protocol: ProtocolBuilder) -> Self {
        let mut game = Self::new(Server::builder(protocol.build().unwrap()).timeout(Duration::MAX));
        game.join(game.builder().timeout(Duration::MAX), Link::new());
        game
    }

    /// The first client.
    pub fn client(&mut self) -> &mut Client {
        &mut self.players[0].client
    }

    pub fn set_links(&self, up: Link, down: Link) {
        self.network.set_links(self.players[0].client.local_addr(), up, down);
    }
}
