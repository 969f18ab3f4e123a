//! Datagrams that the peer never sent, or not now, or not in this direction, change nothing.

use std::net::SocketAddr;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickwire::sim::{Link, Network};
use tickwire::{Channel, ClientBuilder, Reason};

use crate::game::*;
use crate::harness::tap::Tap;

/// What a game sees of two seconds of play, and every byte that the client sent.
#[derive(PartialEq)]
struct Outcome {
    events: String,
    sent: Vec<Vec<u8>>,
}

/// In each frame, `attack` may inject anything. It knows all that both sides have sent, even what
/// has not arrived yet, as the client's and the server's datagrams. It plays once with each cipher.
fn play(mut attack: impl FnMut(&dyn Fn(bool, &[u8]), &[Vec<u8>], &[Vec<u8>])) -> [Outcome; 2] {
    [client(), client().force_chacha20()].map(|client| play_as(client, &mut attack))
}

fn play_as(
    client: ClientBuilder,
    mut attack: impl FnMut(&dyn Fn(bool, &[u8]), &[Vec<u8>], &[Vec<u8>]),
) -> Outcome {
    let (network, up, down) = (Network::new(1), Tap::default(), Tap::default());
    let mut game = Game::on(&network, down.listen(&network, server()));
    up.add(&mut game, client);
    game.set_link(0, distant());
    let (server, client) = (game.address(), game.players[0].client.local_addr());
    let inject = |to_server: bool, datagram: &[u8]| match to_server {
        true => network.inject(client, server, datagram),
        false => network.inject(server, client, datagram),
    };
    for frame in 0..120 {
        if game.players[0].client.is_connected() {
            for channel in [Channel::UNRELIABLE, Channel::ORDERED] {
                game.server.broadcast(channel, [frame]).unwrap();
                game.players[0].client.send(channel, [frame]).unwrap();
            }
        }
        // Copies, since the taps are written to again while the attack is read.
        let (from_client, from_server) = (up.log().sent.clone(), down.log().sent.clone());
        attack(&inject, &from_client, &from_server);
        game.step();
    }
    assert!(game.messages(game.id(0), Channel::ORDERED).len() > 90);
    let stats = (game.server.stats(game.id(0)), game.players[0].client.stats());
    let events = format!("{:?} {:?} {stats:?}", game.events, game.players[0].events);
    Outcome { events, sent: up.log().sent.clone() }
}

fn undisturbed() -> [Outcome; 2] {
    play(|_, _, _| {})
}

/// A damaged hello is just another stranger's, and uses up the server's entropy.
fn newest_sealed(datagrams: &[Vec<u8>]) -> Option<&Vec<u8>> {
    datagrams.last().filter(|datagram| datagram[0] != 1)
}

#[test]
fn a_packet_with_any_bit_flipped_changes_nothing() {
    let attacked = play(|inject, up, down| {
        for (to_server, datagram) in [(true, newest_sealed(up)), (false, newest_sealed(down))] {
            for bit in 0..datagram.map_or(0, |it| it.len() * 8) {
                let mut forged = datagram.unwrap().clone();
                forged[bit / 8] ^= 1 << (bit % 8);
                inject(to_server, &forged);
            }
        }
    });
    assert!(attacked == undisturbed());
}

#[test]
fn a_packet_that_is_cut_short_or_made_longer_changes_nothing() {
    let attacked = play(|inject, up, down| {
        for (to_server, datagram) in [(true, newest_sealed(up)), (false, newest_sealed(down))] {
            let Some(datagram) = datagram else { continue };
            (0..datagram.len()).for_each(|len| inject(to_server, &datagram[..len]));
            inject(to_server, &[datagram, &[0][..]].concat());
            inject(to_server, &[datagram, &[0; 2000][..]].concat());
        }
    });
    assert!(attacked == undisturbed());
}

#[test]
fn a_replayed_packet_changes_nothing() {
    let attacked = play(|inject, up, down| {
        // All but the newest, which are still on their way.
        up.iter().rev().skip(8).for_each(|datagram| inject(true, datagram));
        down.iter().rev().skip(8).for_each(|datagram| inject(false, datagram));
    });
    assert!(attacked == undisturbed());
}

#[test]
fn a_reflected_packet_changes_nothing() {
    let attacked = play(|inject, up, down| {
        up.iter().for_each(|datagram| inject(false, datagram));
        down.iter().for_each(|datagram| inject(true, datagram));
    });
    assert!(attacked == undisturbed());
}

#[test]
fn noise_changes_nothing() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let attacked = play(|inject, _, _| {
        for kind in 0..=255 {
            let mut noise = vec![kind; rng.random_range(1..200)];
            rng.fill(&mut noise[1..]);
            // It names the connection's slot.
            noise
                .iter_mut()
                .skip(1)
                .take(5)
                .for_each(|byte| *byte *= u8::from(rng.random_bool(0.3)));
            inject(true, &noise);
            inject(false, &noise);
        }
    });
    assert!(attacked == undisturbed());
}

#[test]
fn the_comparison_notices_a_packet_that_does_change_something() {
    let early =
        play(|inject, up, _| up.last().into_iter().for_each(|datagram| inject(true, datagram)));
    assert!(early.iter().zip(&undisturbed()).all(|(early, undisturbed)| early != undisturbed));
}

#[test]
fn replays_do_not_keep_a_dead_connection_alive() {
    let (network, tap) = (Network::new(1), Tap::default());
    let mut game = Game::on(&network, tap.listen(&network, server()));
    game.join(client(), Link::new());
    // The stall puts keep-alive beacons on the tape too.
    game.players[0].runs = false;
    game.run(secs(2));
    let tape = tap.log().received.clone();
    assert!(tape.iter().any(|datagram| datagram[0] == 7));
    game.set_link(0, Link::dead());
    let from: SocketAddr = game.players[0].client.local_addr();
    for _ in 0..11 {
        tape.iter().for_each(|datagram| network.inject(from, game.address(), datagram));
        game.run(secs(1));
    }
    assert_eq!(game.left(game.id(0)), Some(&Reason::TimedOut));
    assert_eq!(game.events.len(), 2);
}

/// With such a key a client would know the packet keys without the reply, and so could forge its address.
#[test]
fn a_hello_with_a_key_of_low_order_gets_no_reply() {
    let is_answered = |first_byte: u8| {
        let (network, down) = (Network::new(1), Tap::default());
        let mut game = Game::on(&network, down.listen(&network, server()));
        let mut hello = [b"\x01tkwr\x02", &[first_byte][..]].concat();
        hello.resize(128, 0);
        hello[54..56].copy_from_slice(&1200_u16.to_le_bytes());
        network.inject("192.0.2.7:7".parse().unwrap(), game.address(), &hello);
        game.run(secs(1));
        !down.log().sent.is_empty()
    };
    assert_eq!([0, 1, 9].map(is_answered), [false, false, true]);
}
