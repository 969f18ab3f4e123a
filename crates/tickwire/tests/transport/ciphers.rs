//! Both ends agree on a cipher, and nobody between them has a say.

use std::time::Duration;

use aes_gcm::{AeadInOut, Aes256Gcm};
use chacha20poly1305::ChaCha20Poly1305;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use snow::params::{CipherChoice, DHChoice, HashChoice};
use snow::resolvers::{CryptoResolver, DefaultResolver};
use snow::types::{Cipher, Dh, Hash, Random};
use snow::{Builder, HandshakeState};
use tickwire::sim::Network;
use tickwire::transport::{Platform, ServerKey, TokenKey};
use tickwire::{Channel, ClientBuilder, ServerBuilder, Time};

use crate::game::*;
use crate::harness::tap::{Tap, Tapped};

const AES: u8 = 0;
const CHACHA: u8 = 1;
/// Where a hello has its ephemeral key, and the cipher that it asks for.
const KEY_AT: std::ops::Range<usize> = 6..38;
const CIPHER_AT: usize = 56;
/// Whether the server and the client are forced to use ChaCha20.
const PAIRINGS: [(bool, bool); 4] = [(false, false), (false, true), (true, false), (true, true)];

/// Entropy that is known, so that a test can follow a client's handshake.
struct Known<P>(P);

impl<P: Platform> Platform for Known<P> {
    fn now(&self) -> Time {
        self.0.now()
    }

    fn unix_time(&self) -> Duration {
        self.0.unix_time()
    }

    fn fill_random(&mut self, bytes: &mut [u8]) {
        bytes.fill(7);
    }
}

impl Random for Known<()> {
    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), snow::Error> {
        bytes.fill(7);
        Ok(())
    }
}

impl CryptoResolver for Known<()> {
    fn resolve_rng(&self) -> Option<Box<dyn Random>> {
        Some(Box::new(Known(())))
    }

    fn resolve_dh(&self, choice: &DHChoice) -> Option<Box<dyn Dh>> {
        DefaultResolver.resolve_dh(choice)
    }

    fn resolve_hash(&self, choice: &HashChoice) -> Option<Box<dyn Hash>> {
        DefaultResolver.resolve_hash(choice)
    }

    fn resolve_cipher(&self, choice: &CipherChoice) -> Option<Box<dyn Cipher>> {
        DefaultResolver.resolve_cipher(choice)
    }
}

/// One side of the handshake, as `docs/protocol.md` has it.
fn noise(asked_for: u8, is_client: bool) -> HandshakeState {
    let prologue = [&b"tickwire 2"[..], &[asked_for]].concat();
    let pattern = "Noise_NX_25519_AESGCM_SHA256".parse().unwrap();
    let builder = Builder::with_resolver(pattern, Box::new(Known(()))).prologue(&prologue).unwrap();
    match is_client {
        true => builder.build_initiator().unwrap(),
        false => builder.local_private_key(&[3; 32]).unwrap().build_responder().unwrap(),
    }
}

/// The cipher with which the first packet of a direction opens.
fn cipher_of(secret: [u8; 32], datagrams: &[Vec<u8>], header_len: usize) -> Option<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(&secret).unwrap();
    let key = mac.chain_update(b"packet\0").chain_update([0; 8]).finalize().into_bytes();
    let packet = datagrams.iter().find(|datagram| datagram[0] >= 128).unwrap();
    let (header, rest) = packet.split_at(header_len);
    let (body, tag) = rest.split_last_chunk::<16>().unwrap();
    let (nonce, tag) = (&[0; 12].into(), tag.into());
    let (mut first, mut second) = (body.to_vec(), body.to_vec());
    let by_aes = Aes256Gcm::new(&key).decrypt_inout_detached(
        nonce,
        header,
        first.as_mut_slice().into(),
        tag,
    );
    let by_chacha = ChaCha20Poly1305::new(&key).decrypt_inout_detached(
        nonce,
        header,
        second.as_mut_slice().into(),
        tag,
    );
    by_aes.map(|()| AES).or(by_chacha.map(|()| CHACHA)).ok()
}

fn builders((at_server, at_client): (bool, bool)) -> (ServerBuilder, ClientBuilder) {
    let server = if at_server { server().force_chacha20() } else { server() };
    let client = if at_client { client().force_chacha20() } else { client() };
    (server, client)
}

fn wanted(is_forced: bool) -> u8 {
    if is_forced || !aes::hardware_accelerated() { CHACHA } else { AES }
}

/// A game whose client has written its first hello, which has not left.
fn held_back(pairing: (bool, bool)) -> (Game, Tap, Vec<u8>) {
    let ((server, client), tap) = (builders(pairing), Tap::default());
    let mut game = Game::new(1, server);
    tap.log().swallows = true;
    tap.add(&mut game, client);
    game.step();
    let hello = tap.log().sent[0].clone();
    (game, tap, hello)
}

fn has_sealed(tap: &Tap) -> bool {
    tap.log().sent.iter().any(|datagram| datagram[0] >= 128)
}

#[test]
fn packets_are_sealed_with_chacha20_if_either_end_wants_it() {
    for pairing in PAIRINGS {
        let ((server, client), tap) = (builders(pairing), Tap::default());
        let mut game = Game::new(1, server);
        let socket = Tapped(game.network.socket(), tap.clone());
        let platform = Known(game.network.machine());
        game.adopt(client.connect_on(socket, platform, game.address()).unwrap());
        game.run_until(secs(1), |game| game.players[0].client.is_connected());

        let (log, mut noise, mut terms) = (tap.log(), noise(wanted(pairing.1), true), [0; 5]);
        noise.write_message(&[], &mut [0; 48]).unwrap();
        noise.read_message(&log.received[0][1..], &mut terms).unwrap();
        let (up, down) = noise.dangerously_get_raw_split();
        let expected = wanted(pairing.0 || pairing.1);
        assert_eq!(terms[4], expected, "{pairing:?}");
        assert_eq!(cipher_of(up, &log.sent, 4), Some(expected), "{pairing:?}");
        assert_eq!(cipher_of(down, &log.received, 2), Some(expected), "{pairing:?}");
    }
}

#[test]
fn every_pairing_takes_a_token_and_delivers_over_a_link_that_damages_packets() {
    for pairing in PAIRINGS {
        let (server, client) = builders(pairing);
        let (key, tokens) = (ServerKey::from_bytes([1; 32]), TokenKey::from_bytes([2; 32]));
        let network = Network::new(1);
        let server = network.listen(server.key(key).require_tokens(tokens.clone())).unwrap();
        let token = tokens.issue_on(&mut network.machine(), server.public_key(), 42, b"", secs(60));
        let mut game = Game::on(&network, server);
        game.join(client.token(token.unwrap()), awful(0.05));
        let messages = Vec::from_iter((0..40).map(|index| pattern(index, index * index * 3)));
        for message in &messages {
            game.server.broadcast(Channel::ORDERED, message).unwrap();
            game.players[0].client.send(Channel::ORDERED, message).unwrap();
        }
        game.run(secs(10));
        assert!(game.messages(game.id(0), Channel::ORDERED) == messages, "{pairing:?}");
        assert!(game.players[0].messages(Channel::ORDERED) == messages, "{pairing:?}");
    }
}

#[test]
fn one_server_has_clients_of_both_kinds() {
    let mut game = Game::new(1, server());
    game.join(client(), distant());
    game.join(client().force_chacha20(), distant());
    game.server.broadcast(Channel::ORDERED, b"both").unwrap();
    game.run(secs(1));
    for player in &game.players {
        assert_eq!(player.messages(Channel::ORDERED), [b"both"]);
    }
}

#[test]
fn a_hello_whose_cipher_was_changed_starts_no_connection_and_spoils_none() {
    for pairing in PAIRINGS {
        for code in [AES, CHACHA, 2, 255] {
            let (mut game, tap, mut hello) = held_back(pairing);
            let is_genuine = std::mem::replace(&mut hello[CIPHER_AT], code) == code;
            game.network.inject(game.players[0].client.local_addr(), game.address(), &hello);
            game.run(ms(500));
            assert_eq!(tap.log().received.len(), usize::from(code <= CHACHA));
            assert_eq!(has_sealed(&tap), is_genuine, "{pairing:?}, {code}");

            tap.log().swallows = false;
            game.run_until(secs(1), |game| game.players[0].client.is_connected());
        }
    }
}

#[test]
fn a_client_takes_no_reply_that_names_a_cipher_it_cannot_have_agreed_to() {
    for is_forced in [false, true] {
        for code in [AES, CHACHA, 2] {
            let (mut game, tap, hello) = held_back((false, is_forced));
            let (mut noise, mut reply) = (noise(hello[CIPHER_AT], false), [2; 102]);
            noise.read_message(&hello[KEY_AT], &mut []).unwrap();
            let [low, high] = 1200_u16.to_le_bytes();
            noise.write_message(&[0, 0, low, high, code], &mut reply[1..]).unwrap();
            game.network.inject(game.address(), game.players[0].client.local_addr(), &reply);
            game.run(ms(500));
            let is_allowed = code == CHACHA || code == wanted(is_forced);
            assert_eq!(has_sealed(&tap), is_allowed, "{is_forced}, {code}");
        }
    }
}
