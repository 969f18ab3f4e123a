//! The limits that only a great many joins can reach.

use std::time::Duration;

use tickwire::sim::Link;
use tickwire::transport::TokenKey;
use tickwire::{Client, ClientBuilder, Reason, Server, ServerBuilder, ServerEvent};

use crate::game::*;

fn server() -> ServerBuilder {
    Server::builder(protocol().build().unwrap()).max_clients(60_000)
}

/// Has so many clients join, some at a time, and hands over each that is in. It reads no event.
fn admit(
    game: &mut Game,
    count: usize,
    mut builder: impl FnMut(&Game) -> ClientBuilder,
    mut joined: impl FnMut(&Game, Client),
) {
    let (mut joining, mut left) = (Vec::new(), count);
    while left > 0 || !joining.is_empty() {
        while left > 0 && joining.len() < 64 {
            joining.push(game.network.connect(builder(game), game.server.local_addr()).unwrap());
            left -= 1;
        }
        game.server.update().unwrap();
        for client in &mut joining {
            client.update().unwrap();
            assert_eq!(client.reason(), None);
        }
        joining.extract_if(.., |it| it.is_connected()).for_each(|it| joined(game, it));
        game.network.advance(ms(20));
    }
}

/// The server hears nothing of its end.
fn crash(game: &Game, client: Client) {
    game.network.set_link(client.local_addr(), Link::dead());
}

#[test]
#[ignore = "takes minutes, for 60,000 handshakes"]
fn a_server_takes_60000_clients() {
    let mut game = Game::new(server().timeout(Duration::MAX));
    admit(&mut game, 59_999, Game::builder, crash);
    game.join(game.builder(), Link::new());
    assert_eq!(game.server.client_count(), 60_000);
    assert_eq!(game.try_join(game.builder(), Link::new()), Err(Reason::ServerFull));
    game.server.broadcast(tickwire::Channel::ORDERED, "all here").unwrap();
    game.run_until(secs(1), |game| game.players[0].all_messages() == [b"all here"]);
}

#[test]
#[ignore = "takes long, for 4,097 handshakes"]
fn a_server_has_4096_connections_that_are_joining() {
    let mut game = Game::new(server().approve_joins());
    (0..4097).for_each(|_| _ = game.add(game.builder().timeout(secs(60)), Link::new()));
    game.frame = Stage::together(ms(30));
    game.run(secs(15));
    assert_eq!(game.events.len(), 4096);
    let ServerEvent::JoinRequested { client, .. } = game.events[0] else { panic!("no request") };
    game.server.accept(client);
    game.run(secs(1));
    assert!(matches!(game.events[4097..], [ServerEvent::JoinRequested { .. }]));
}

#[test]
#[ignore = "takes minutes, for 65,536 handshakes"]
fn nobody_joins_while_65536_endings_are_unread() {
    let mut game = Game::new(server());
    admit(&mut game, 65_535, Game::builder, |_, _| {});
    admit(&mut game, 1, Game::builder, |_, _| {});
    let refused = game.add(game.builder(), Link::new());
    for _ in 0..100 {
        game.server.update().unwrap();
        game.step_clients();
    }
    assert_says(game.players[refused].client.reason().unwrap(), "65536 events unread");
    game.join(game.builder(), Link::new());
    assert!(!game.events.iter().any(|it| matches!(it, ServerEvent::Refused { .. })));
}

#[test]
#[ignore = "takes minutes, for 65,537 handshakes"]
fn a_server_remembers_65536_dropped_players() {
    let mut game = Game::new(server().timeout(secs(1)).rejoin_grace(Duration::MAX));
    let mut tickets = Vec::new();
    for count in [1, 1, 30_000, 35_535] {
        admit(&mut game, count, Game::builder, |game, client| {
            tickets.extend(client.rejoin_ticket().filter(|_| count == 1));
            crash(game, client);
        });
        game.run(secs(2));
    }
    for (ticket, is_known) in tickets.into_iter().zip([false, true]) {
        let back = game.join(game.builder().rejoin(ticket), Link::new());
        let info = game.server.client_info(game.players[back].client.id().unwrap()).unwrap();
        assert_eq!(info.previous_client().is_some(), is_known);
    }
}

#[test]
#[ignore = "takes many minutes, for 262,145 handshakes"]
fn a_server_remembers_262144_used_tokens() {
    let key = TokenKey::from_bytes([3; 32]);
    let mut game = Game::new(server().require_tokens(key.clone()));
    let (mut backend, mut player) = (game.network.machine(), 0);
    let mut with_token = |game: &Game| {
        player += 1;
        let token = key.issue_on(&mut backend, game.server.public_key(), player, &[], secs(86_400));
        game.builder().token(token.unwrap())
    };
    let [first, second, third] = [(); 3].map(|()| with_token(&game));
    game.join(first, Link::new());
    for count in [52_431, 52_428, 52_428, 52_428, 52_428] {
        admit(&mut game, count, &mut with_token, |_, _| {});
        game.run(ms(100));
    }
    game.join(second, Link::new());
    assert_refused(game.try_join(third, Link::new()), "the last 262144");
    game.join(with_token(&game), Link::new());
}
