//! What a server spends on those who have not joined.

use std::net::SocketAddr;

use tickwire::sim::Socket;
use tickwire::transport::{Carrier, Route};
use tickwire::{Server, ServerEvent};

use crate::game::*;

const REPLY: u8 = 2;
const COOKIE: u8 = 3;

fn game() -> Game {
    Game::new(Server::builder(protocol().build().unwrap()).approve_joins())
}

/// A client that says hello, as `docs/protocol.md` lays that out, and goes no further.
struct Stranger(Socket, Route);

impl Stranger {
    fn new(game: &Game) -> Self {
        Self(game.network.socket(), Route::new(game.server.local_addr()))
    }

    fn say_hello(&mut self, cookie: &[u8]) {
        let mut hello = [b"\x01tkwr\x02", &[9; 32][..], cookie].concat();
        hello.resize(128, 0);
        hello[54..56].copy_from_slice(&1200_u16.to_le_bytes());
        self.0.send(self.1, &hello);
    }

    fn answer(&mut self) -> Option<Vec<u8>> {
        let mut buffer = [0; 1200];
        self.0.receive(&mut buffer).unwrap().map(|(len, _)| buffer[..len].to_vec())
    }
}

/// So many new strangers, each with the server's answer.
fn greet(game: &mut Game, count: usize) -> Vec<(Stranger, Vec<u8>)> {
    let mut strangers = Vec::from_iter((0..count).map(|_| Stranger::new(game)));
    strangers.iter_mut().for_each(|it| it.say_hello(&[]));
    game.run(ms(20));
    let answers = Vec::from_iter(strangers.iter_mut().map(|it| it.answer().unwrap()));
    strangers.into_iter().zip(answers).collect()
}

#[test]
fn thirty_two_hellos_are_taken_on_trust_for_ten_seconds() {
    let mut game = game();
    let kinds = Vec::from_iter(greet(&mut game, 33).iter().map(|(_, answer)| answer[0]));
    assert_eq!(kinds, [&[REPLY; 32][..], &[COOKIE]].concat());
    game.run(ms(9970));
    assert_eq!(greet(&mut game, 1)[0].1[0], COOKIE);
    assert_eq!(greet(&mut game, 1)[0].1[0], REPLY);
}

#[test]
fn of_the_hellos_with_a_cookie_2048_wait_and_500_a_second_are_answered() {
    // With a client, one update reads all the hellos.
    let mut game = Game::pair(protocol());
    greet(&mut game, 32);
    let mut strangers = greet(&mut game, 2049);
    game.run(secs(1));
    strangers.iter_mut().for_each(|(stranger, demand)| stranger.say_hello(&demand[17..]));
    let mut replies = |game: &mut Game, span| {
        game.run(span);
        strangers.iter_mut().filter_map(|(it, _)| it.answer()).count()
    };
    let [first, second, rest] = [1, 1, 4].map(|span| replies(&mut game, secs(span)));
    // The rate may be used half a second ahead.
    assert!((740..=750).contains(&first), "{first}");
    assert_eq!((second, first + second + rest), (500, 2048));
}

#[test]
fn one_address_has_96_joins_under_way() {
    let mut game = game();
    for port in 1..=97 {
        let socket = game.network.bind(SocketAddr::from(([10, 9, 9, 9], port))).unwrap();
        let (machine, server) = (game.network.machine(), game.server.local_addr());
        game.adopt(game.builder().connect_on(socket, machine, server).unwrap());
    }
    game.run(secs(2));
    assert_eq!(game.events.len(), 96);
    let ServerEvent::JoinRequested { client, .. } = game.events[0] else { panic!("no request") };
    game.server.accept(client);
    game.run(secs(1));
    assert!(matches!(game.events[97..], [ServerEvent::JoinRequested { .. }]));
}

#[test]
fn the_status_is_told_2000_times_a_second_and_1000_times_at_once() {
    let mut game = game();
    let (mut stranger, mut request) = (Stranger::new(&game), b"\x05tkwr".to_vec());
    request.resize(976, 0);
    for (pause, most) in [(1000, 1000), (90, 200)] {
        game.run(ms(pause));
        (0..most + 1).for_each(|_| stranger.0.send(stranger.1, &request));
        game.run(ms(10));
        assert_eq!(std::iter::from_fn(|| stranger.answer()).count(), most);
    }
}

#[test]
fn an_update_reads_2048_datagrams_and_eight_for_each_client() {
    let mut game = Game::pair(protocol());
    let (mut stranger, address) = (Stranger::new(&game), game.server.local_addr());
    game.server.update().unwrap();
    (0..2057).for_each(|_| stranger.0.send(stranger.1, b"noise"));
    for read in [2056, 1] {
        let before = game.network.traffic(address).received_packets;
        game.server.update().unwrap();
        assert_eq!(game.network.traffic(address).received_packets - before, read);
    }
}
