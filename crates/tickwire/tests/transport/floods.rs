//! Strangers in numbers: no amplification, bounded work, and real players still get in.

use std::net::{Ipv4Addr, SocketAddr};

use tickwire::sim::{Link, Network};
use tickwire::{Channel, Reason};

use crate::game::*;
use crate::harness::tap::Tap;

const REPLY: u8 = 2;
const COOKIE: u8 = 3;

const VERSION: u8 = 2;
const OTHER_VERSION: u8 = 3;

/// As `docs/protocol.md` lays it out.
fn hello(version: u8, serial: u32, cookie: &[u8]) -> Vec<u8> {
    let mut hello =
        [&[1][..], b"tkwr", &[version], &serial.to_le_bytes(), &[9; 28], cookie].concat();
    hello.resize(128, 0);
    hello[54..56].copy_from_slice(&1200_u16.to_le_bytes());
    hello
}

fn status_request() -> Vec<u8> {
    let mut request = b"\x05tkwr".to_vec();
    request.resize(976, 0);
    request
}

fn stranger(number: u32) -> SocketAddr {
    (Ipv4Addr::from_bits(0x0a80_0000 + number), 1).into()
}

fn tapped_game() -> (Game, Tap) {
    let (network, tap) = (Network::new(1), Tap::default());
    (Game::on(&network, tap.listen(&network, server())), tap)
}

fn count(tap: &Tap, kind: u8) -> usize {
    tap.log().sent.iter().filter(|datagram| datagram[0] == kind).count()
}

#[test]
fn no_stranger_is_sent_more_than_it_sent() {
    let protocol = tickwire::Protocol::builder("g".repeat(64)).version(u32::MAX).build().unwrap();
    let builder = tickwire::Server::builder(protocol).name("n".repeat(64)).max_clients(60_000);
    let mut game = Game::new(1, builder);
    game.server.set_status_data(&[0; 768]).unwrap();
    let mut sent = Vec::new();
    for request in [hello(VERSION, 0, &[]), hello(OTHER_VERSION, 0, &[]), status_request()] {
        for len in 0..=request.len() {
            game.network.inject(stranger(sent.len() as u32), game.address(), &request[..len]);
            sent.push((len as u64, len == request.len()));
        }
    }
    game.run(secs(30));
    for (number, (len, is_whole)) in sent.into_iter().enumerate() {
        let answered = game.network.traffic(stranger(number as u32)).offered_bytes;
        assert!(answered <= len && (answered > 0) == is_whole, "{answered} bytes for {len}");
    }
    assert!(game.events.is_empty());
}

#[test]
fn forged_hellos_get_cookies_and_a_real_player_gets_in() {
    let (mut game, tap) = tapped_game();
    for frame in 0..240 {
        for serial in frame * 500..(frame + 1) * 500 {
            game.network.inject(
                stranger(serial % 5000),
                game.address(),
                &hello(VERSION, serial, &[7; 16]),
            );
        }
        if frame == 180 {
            game.add(client(), distant());
        }
        game.step();
    }
    assert!(game.players[0].client.is_connected());
    assert!(count(&tap, REPLY) < 40 && count(&tap, COOKIE) > 119_000);
}

#[test]
fn a_source_that_answers_cookies_gets_only_its_share() {
    let (mut game, tap) = tapped_game();
    for frame in 0..120 {
        let serials = frame * 100..(frame + 1) * 100;
        serials.for_each(|it| {
            game.network.inject(stranger(0), game.address(), &hello(VERSION, it, &[]))
        });
        let seen = tap.log().sent.len();
        if frame == 60 {
            game.add(client(), distant());
        }
        game.step();
        for demand in tap.log().sent[seen..].iter().filter(|datagram| datagram[0] == COOKIE) {
            let serial = u32::from_le_bytes(*demand[1..].first_chunk().unwrap());
            game.network.inject(
                stranger(0),
                game.address(),
                &hello(VERSION, serial, &demand[17..]),
            );
        }
    }
    assert!(game.players[0].client.is_connected());
    assert!((96..100).contains(&count(&tap, REPLY)), "{}", count(&tap, REPLY));
}

#[test]
fn one_update_reads_and_computes_a_bounded_amount() {
    let (mut game, tap) = tapped_game();
    (0..30)
        .for_each(|it| game.network.inject(stranger(it), game.address(), &hello(VERSION, it, &[])));
    (0..10_000).for_each(|it| game.network.inject(stranger(it), game.address(), &status_request()));
    let read = || tap.log().received.len();
    game.server.update().unwrap();
    assert_eq!((read(), count(&tap, REPLY)), (2048, 16));
    game.run(ms(100));
    assert_eq!((read(), count(&tap, REPLY)), (10_030, 30));
    assert!(count(&tap, 6) < 1300, "status replies are rate-limited");
}

#[test]
fn a_thousand_clients_that_call_at_once_all_get_in() {
    let mut game = Game::new(1, server().max_clients(1000));
    // Half of them are behind one address.
    for port in 0..500 {
        game.add(client(), distant().loss(0.05));
        let socket = game.network.bind(([10, 9, 0, 1], port).into()).unwrap();
        game.adopt(client().connect_on(socket, game.network.machine(), game.address()).unwrap());
    }
    game.run_until(secs(8), |game| game.players.iter().all(|it| it.client.is_connected()));
    game.server.broadcast(Channel::ORDERED, "hello").unwrap();
    game.run(secs(2));
    assert!(game.players.iter().all(|player| player.messages(Channel::ORDERED) == [b"hello"]));
}

#[test]
fn a_client_is_told_of_another_wire_version() {
    let (mut game, tap) = (Game::new(1, server()), Tap::default());
    tap.log().swallows = true;
    tap.add(&mut game, client());
    game.set_link(0, Link::new());
    game.step();
    let answer = [&[4], &tap.log().sent[0][6..22], &[OTHER_VERSION]].concat();
    game.network.inject(game.address(), game.players[0].client.local_addr(), &answer);
    game.step();
    assert!(
        matches!(game.players[0].ending(), Some(Reason::Incompatible(text)) if text.contains("version 3"))
    );
}
