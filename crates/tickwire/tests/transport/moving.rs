//! Clients that change their address, and players who come back.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use tickwire::sim::{Link, Socket};
use tickwire::transport::{Carrier, Route};
use tickwire::{Channel, Reason};

use crate::game::*;
use crate::harness::tap::Tap;

#[test]
fn a_connection_follows_its_client_to_a_new_port_or_network() {
    for seed in 0..10 {
        let mut game = Game::pair(seed, awful(0.1));
        let (id, mut address) = (game.id(0), game.players[0].client.local_addr());
        let sent: Vec<_> = (0..600).map(|number| pattern(number, 300)).collect();
        for (number, message) in sent.iter().enumerate() {
            if number % 150 == 20 {
                let ip = if number < 200 {
                    address.ip()
                } else {
                    [10, 9, 0, (number / 150) as u8].into()
                };
                let new = SocketAddr::new(ip, number as u16);
                game.network.set_link(new, awful(0.1));
                assert!(game.network.move_socket(std::mem::replace(&mut address, new), new));
            }
            game.server.send(id, Channel::ORDERED, message).unwrap();
            game.players[0].client.send(Channel::ORDERED, message).unwrap();
            game.step();
        }
        game.run(secs(3));
        assert_eq!(game.server.client_addr(id), Some(address), "seed {seed}");
        assert!(game.players[0].messages(Channel::ORDERED) == sent, "seed {seed}");
        assert!(game.messages(id, Channel::ORDERED) == sent, "seed {seed}");
    }
}

/// A socket to which the server's datagrams come from another of the server's addresses.
struct AnsweredFrom(Socket, IpAddr);

impl Carrier for AnsweredFrom {
    fn local_addr(&self) -> SocketAddr {
        self.0.local_addr()
    }

    fn send(&mut self, to: Route, datagram: &[u8]) {
        self.0.send(to, datagram);
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        let other = |from: Route| Route::new((self.1, from.remote().port()).into());
        Ok(self.0.receive(buffer)?.map(|(len, from)| (len, other(from))))
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.0.wait(timeout)
    }
}

#[test]
fn a_server_may_answer_from_another_of_its_addresses() {
    let mut game = Game::new(1, server());
    let socket = AnsweredFrom(game.network.socket(), [10, 9, 0, 1].into());
    game.adopt(client().connect_on(socket, game.network.machine(), game.address()).unwrap());
    game.run(secs(15));
    let client = &game.players[0].client;
    assert!(client.is_connected(), "{:?}", client.reason());
    assert_eq!(client.server_info().unwrap().address, game.address());
}

#[test]
fn an_idle_or_stalled_client_can_move_too() {
    for runs in [true, false] {
        let mut game = Game::pair(1, distant());
        let new = SocketAddr::from(([10, 9, 0, 1], 5));
        game.players[0].runs = runs;
        game.network.move_socket(game.players[0].client.local_addr(), new);
        game.run(secs(30));
        game.players[0].runs = true;
        game.run(secs(2));
        assert_eq!(game.server.client_addr(game.id(0)), Some(new));
    }
}

#[test]
fn genuine_packets_from_a_forged_address_do_not_turn_the_stream_on_it() {
    let (mut game, tap) = (Game::new(1, server()), Tap::default());
    tap.add(&mut game, client());
    game.run(secs(1));
    let (id, victim) = (game.id(0), SocketAddr::from(([10, 9, 0, 1], 5)));
    game.network.set_link(game.players[0].client.local_addr(), distant().rate(1_000_000));
    game.server.send(id, LOW, pattern(1, 300_000)).unwrap();
    let mut forged_bytes = 0;
    for _ in 0..400 {
        // Each copy overtakes its original.
        for datagram in tap.log().sent.drain(..) {
            game.network.inject(victim, game.address(), &datagram);
            forged_bytes += datagram.len() as u64;
        }
        game.step();
    }
    assert!((1..=forged_bytes).contains(&game.network.traffic(victim).offered_bytes));
    assert_eq!(game.server.client_addr(id), Some(game.players[0].client.local_addr()));
    assert_eq!(game.players[0].messages(LOW), [pattern(1, 300_000)]);
}

#[test]
fn a_dropped_player_is_known_again_within_the_grace_time_only() {
    for (away, is_known) in [(2, true), (25, true), (35, false)] {
        let mut game = Game::new(1, server().max_clients(1).rejoin_grace(secs(20)));
        game.join(client(), distant());
        let saved = game.players[0].client.rejoin_ticket().unwrap().to_secret_text();
        game.set_link(0, Link::dead());
        game.run(secs(away));
        let back = game.join(
            client().rejoin(saved.parse::<tickwire::transport::RejoinTicket>().unwrap()),
            distant(),
        );
        assert_eq!(game.info(back).previous_client(), is_known.then_some(game.id(0)));
        let reason = if away < 10 { Reason::Replaced } else { Reason::TimedOut };
        assert_eq!(game.left(game.id(0)), Some(&reason));
    }
}

#[test]
fn a_rejoin_that_gets_no_answer_can_be_repeated() {
    let mut game = Game::pair(1, distant());
    game.set_link(0, Link::dead());
    let failed = game.add(client().rejoin(game.players[0].client.rejoin_ticket()), Link::dead());
    game.run(secs(15));
    assert_eq!(game.players[failed].client.reason(), Some(&Reason::NoAnswer));
    let back = game.join(client().rejoin(game.players[failed].client.rejoin_ticket()), distant());
    assert_eq!(game.info(back).previous_client(), Some(game.id(0)));
}

#[test]
fn a_kick_makes_the_ticket_void() {
    let mut game = Game::new(1, server().password("sesame"));
    game.join(client().password("sesame"), distant());
    let ticket = game.players[0].client.rejoin_ticket().unwrap();
    game.server.kick(game.id(0), "out");
    assert_eq!(game.refusal(client().rejoin(ticket)), Reason::WrongPassword);
}

#[test]
fn a_client_that_inherits_an_address_keeps_its_own_messages() {
    let mut game = Game::pair(1, distant());
    let heir = game.join(client(), distant());
    let [taken, old] = [0, heir].map(|player| game.players[player].client.local_addr());
    assert!(game.network.move_socket(taken, ([10, 9, 0, 1], 5).into()));
    game.network.set_link(([10, 9, 0, 1], 5).into(), Link::dead());
    assert!(game.network.move_socket(old, taken));
    for number in 0..60 {
        game.players[heir].client.send(Channel::ORDERED, [number]).unwrap();
        game.step();
    }
    game.run(secs(1));
    assert_eq!(game.left(game.id(0)), Some(&Reason::Replaced));
    assert!(game.messages(game.id(heir), Channel::ORDERED).into_iter().eq((0..60).map(|n| [n])));
}
