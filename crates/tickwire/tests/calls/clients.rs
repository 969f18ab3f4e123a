//! Calls from clients: only their own, with the sender, and at a limited rate.

use tickwire::limits::MAX_CLIENT_CALL_BYTES;
use tickwire::sim::Link;
use tickwire::{CallError, Client, ClientEvent, Operator, Server, ServerEvent};

use crate::game::*;

#[test]
fn calls_come_in_order_with_their_sender_and_before_it_leaves() {
    for seed in 0..10 {
        let mut game = Game::of(2, seed, awful(0.2));
        for number in 0..100 {
            game.players.iter_mut().for_each(|player| player.client.call(&Note(number)).unwrap());
        }
        game.players[0].client.disconnect();
        assert_eq!(game.players[0].client.call(&Note(0)), Err(CallError::NotConnected));
        game.run(ms(6000));
        for player in &game.players {
            let calls = game.calls().into_iter().filter(|call| call.sender() == Some(player.id()));
            assert!(calls.map(|call| call.get::<Note>().unwrap().0).eq(0..100), "seed {seed}");
        }
        let left =
            game.events.iter().position(|it| matches!(it, ServerEvent::Left { .. })).unwrap();
        assert!(!game.events[left..].iter().any(
            |it| matches!(it, ServerEvent::Call { client, .. } if *client == game.players[0].id())
        ));
    }
}

#[test]
fn a_client_makes_only_the_calls_that_are_declared_for_it() {
    let mut game = Game::of(1, 1, distant());
    let client = &mut game.players[0].client;
    let error = client.call(&ChangeTeam { team: 0, ships: vec![] }).unwrap_err();
    assert_eq!(error.to_string(), "`ChangeTeam` is a call from the server");
    assert_eq!(client.call(&Kick(1)).unwrap_err().to_string(), "`Kick` is a call from the host");
    let large = |bytes| Operator::new("op").bytes(vec![0; bytes]);
    assert!(matches!(client.call(&large(MAX_CLIENT_CALL_BYTES)), Err(CallError::TooLarge { .. })));
    (0..20).for_each(|_| client.call(&large(MAX_CLIENT_CALL_BYTES - 8)).unwrap());
    game.run_until(PATIENCE, |game| game.calls().len() == 20);
}

#[test]
fn over_its_rate_a_client_gets_an_error_and_loses_nothing() {
    let mut game = Game::with(1, Server::builder(protocol().call_rate(10).build().unwrap()));
    game.admit(distant());
    game.run(ms(3000));
    let mut sent = 0;
    for frame in 0..1000 {
        // What an outage bunches up is not held against the client.
        game.set_link(0, if (200..800).contains(&frame) { Link::dead() } else { distant() });
        let refusal = loop {
            match game.players[0].client.call(&Note(sent)) {
                Ok(()) => sent += 1,
                Err(error) => break error,
            }
        };
        assert_eq!(refusal, CallError::TooFast(10));
        game.step();
    }
    game.run(ms(4000));
    assert_eq!(sent, 69);
    assert!(game.calls().iter().map(|call| call.get::<Note>().unwrap().0).eq(0..sent));
}

#[test]
fn the_hosts_calls_go_with_the_office() {
    let mut game = Game::of(2, 1, distant());
    let [first, second] = [0, 1].map(|player| game.players[player].id());
    game.server.set_host(first);
    game.run(ms(100));
    assert!(matches!(game.players[0].events[1..], [ClientEvent::HostChanged]));
    assert!(game.players[0].client.is_host() && game.players[1].client.call(&Kick(0)).is_err());
    game.players[0].client.call(&Kick(1)).unwrap();
    game.run(ms(100));

    game.server.set_host(second);
    game.players[0].client.call(&Kick(2)).unwrap();
    game.run(ms(100));
    assert!(game.players[0].client.call(&Kick(3)).is_err());
    game.players[1].client.call(&Kick(4)).unwrap();
    game.run(ms(100));
    assert_eq!(
        game.calls().iter().map(|call| call.get().unwrap()).collect::<Vec<Kick>>(),
        [Kick(1), Kick(4)]
    );
    assert_eq!(game.events.iter().filter(|it| matches!(it, ServerEvent::Warning(_))).count(), 1);

    let ticket = game.players[1].client.rejoin_ticket().unwrap();
    game.set_link(1, Link::dead());
    game.run(ms(11_000));
    assert_eq!(game.server.host(), None);
    let back =
        game.admit_as(Client::builder(protocol().build().unwrap()).rejoin(ticket), distant());
    game.run(ms(300));
    assert!(game.server.host() == Some(back) && game.players[2].client.is_host());
}

#[test]
fn a_host_that_is_named_before_it_is_accepted_is_told() {
    let server = tickwire::Server::builder(protocol().build().unwrap()).approve_joins();
    let mut game = Game::with(1, server);
    game.add(game.builder(), distant());
    game.run_until(PATIENCE, |game| !game.events.is_empty());
    let ServerEvent::JoinRequested { client, .. } = game.events[0] else { panic!("no request") };
    game.server.set_host(client);
    game.server.accept(client);
    game.run(ms(500));
    assert!(game.players[0].client.is_host());
}
