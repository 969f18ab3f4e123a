//! Pinned keys, connect tokens, and keeping secrets.

use std::time::Duration;

use tickwire::sim::Network;
use tickwire::transport::{ConnectToken, ServerKey, TokenKey};
use tickwire::{Ban, Channel, Reason, ServerBuilder};

use crate::harness::*;
use crate::tap::Tap;

fn server_key() -> ServerKey {
    ServerKey::from_bytes([1; 32])
}

fn token_key() -> TokenKey {
    TokenKey::from_bytes([2; 32])
}

fn guarded() -> ServerBuilder {
    server().key(server_key()).require_tokens(token_key())
}

fn token(game: &Game, player: u64) -> ConnectToken {
    let (backend, server) = (&mut game.network.machine(), server_key().public_key());
    token_key().issue_on(backend, server, player, b"team red", secs(30)).unwrap()
}

#[track_caller]
fn assert_bad(game: &mut Game, token: ConnectToken, problem: &str) {
    let reason = game.refusal(client().token(token));
    assert!(matches!(&reason, Reason::BadToken(text) if text.contains(problem)), "{reason}");
}

#[test]
fn a_pinned_client_tells_an_impostor_nothing() {
    let mut game = Game::new(1, server().key(server_key()));
    game.join(client().pin_key(server_key().public_key()), distant());
    assert_eq!(game.players[0].client.server_info().unwrap().public_key, game.server.public_key());

    let mut impostor = Game::new(1, server());
    let pinned = client().pin_key(server_key().public_key()).password("sesame");
    for builder in [pinned, client().token(token(&game, 1))] {
        let tap = Tap::default();
        let player = tap.add(&mut impostor, builder);
        assert_eq!(impostor.refusal_of(player), Reason::WrongKey);
        // After the hello, nothing is large enough to hold a proof or a token.
        assert!(tap.log().sent[1..].iter().all(|datagram| datagram.len() < 24));
    }
}

#[test]
fn a_token_admits_its_player_once() {
    let mut game = Game::new(1, guarded());
    let token = token(&game, 42);
    game.join(client().token(token.to_secret_text().parse().unwrap()), awful(0.2));
    assert_eq!((game.info(0).player_id(), game.info(0).token_data()), (Some(42), &b"team red"[..]));
    assert_bad(&mut game, token.clone(), "has been used");
    game.players[0].client.disconnect();
    game.run(secs(5));
    assert_bad(&mut game, token, "has been used");
}

#[test]
fn a_missing_expired_or_foreign_token_is_refused() {
    let mut game = Game::new(1, guarded());
    assert!(matches!(game.refusal(client().any_game()), Reason::BadToken(_)));
    let old = token(&game, 1);
    game.run(secs(30));
    assert_bad(&mut game, old, "expired");
    let (backend, server) = (&mut game.network.machine(), game.server.public_key());
    let foreign = TokenKey::from_bytes([3; 32]).issue_on(backend, server, 1, &[], secs(30));
    assert_bad(&mut game, foreign.unwrap(), "not issued with this server's token key");
}

#[test]
fn a_full_server_does_not_use_up_a_token() {
    let mut game = Game::new(1, guarded().max_clients(0));
    let token = token(&game, 1);
    assert_eq!(game.refusal(client().token(token.clone())), Reason::ServerFull);
    game.server.set_max_clients(1).unwrap();
    game.join(client().token(token), distant());
}

#[test]
fn a_restart_does_not_revive_a_used_token_even_if_the_backends_clock_is_ahead() {
    for lead in [Duration::ZERO, secs(4)] {
        let mut game = Game::new(1, guarded());
        let mut backend = game.network.machine().wall_clock_ahead(lead);
        let token = token_key().issue_on(&mut backend, game.server.public_key(), 1, &[], secs(600));
        game.join(client().token(token.clone().unwrap()), distant());

        let network = game.network.clone();
        drop(game);
        let mut game = Game::on(&network, network.listen(guarded()).unwrap());
        assert_bad(&mut game, token.unwrap(), "before the server started");
    }
    let mut game = Game::new(1, guarded());
    let mut backend = game.network.machine().wall_clock_ahead(secs(60));
    let token = token_key().issue_on(&mut backend, game.server.public_key(), 1, &[], secs(600));
    assert_bad(&mut game, token.unwrap(), "the clocks of the server and the backend differ");
}

#[test]
fn a_player_id_has_one_connection_and_can_be_banned() {
    let mut game = Game::new(1, guarded().max_clients(1));
    let [first, second] = [(); 2].map(|()| game.join(client().token(token(&game, 7)), distant()));
    game.run(secs(1));
    assert_eq!(game.players[first].ending(), Some(&Reason::Replaced));
    assert_eq!(game.info(second).previous_client(), Some(game.id(first)));

    assert_eq!(game.server.ban_client(game.id(second), "rude"), Some(Ban::Player(7)));
    assert_eq!(game.refusal(client().token(token(&game, 7))), Reason::Banned("rude".into()));
    game.join(client().token(token(&game, 8)), distant());
}

#[test]
fn a_ticket_stands_for_the_token_and_the_password() {
    let mut game = Game::new(1, guarded().password("sesame"));
    game.join(client().token(token(&game, 7)).password("sesame"), distant());
    let ticket = game.players[0].client.rejoin_ticket().unwrap();
    let back = game.join(client().rejoin(ticket), distant());
    assert_eq!(
        (game.info(back).player_id(), game.info(back).token_data()),
        (Some(7), &b"team red"[..])
    );
}

#[test]
fn nothing_readable_crosses_the_wire() {
    let mut game = Game::new(1, guarded().password("open sesame"));
    let (tap, token) = (Tap::default(), token(&game, 1));
    let builder = client().name("player name").payload("join payload");
    tap.add(&mut game, builder.password("open sesame").token(token));
    game.players[0].client.send(Channel::ORDERED, "chat message").unwrap();
    game.run(secs(1));
    assert_eq!(game.messages(game.id(0), Channel::ORDERED).len(), 1);
    let log = tap.log();
    let wire = [log.sent.concat(), log.received.concat()].concat();
    let key = server_key().public_key().to_bytes();
    for text in
        [&b"sesame"[..], b"player name", b"join payload", b"chat message", b"team red", &key]
    {
        assert!(!wire.windows(text.len()).any(|window| window == text));
    }
}

/// The nonce is the packet's number, so it must be the key that never repeats.
#[test]
fn a_restarted_server_that_hears_the_same_hello_uses_new_keys() {
    let (network, tap) = (Network::new(1), Tap::default());
    let mut game = Game::on(&network, network.listen(server().key(server_key())).unwrap());
    tap.add(&mut game, client());
    game.run(secs(1));
    let (from, recorded) = (game.players[0].client.local_addr(), tap.log().sent.clone());

    let server_tap = Tap::default();
    let mut again = Game::on(&network, server_tap.listen(&network, server().key(server_key())));
    for datagram in &recorded {
        network.inject(from, again.address(), datagram);
        again.step();
    }
    // It answers the hello with another ephemeral key, and can open none of the old packets.
    let [reply] = &server_tap.log().sent[..] else { panic!("more than the reply was sent") };
    assert_ne!(reply[1..33], tap.log().received[0][1..33]);
    assert!(again.events.is_empty());
}

#[test]
fn debug_output_holds_no_secret() {
    let mut game = Game::new(1, guarded().password("sesame"));
    let builder = client().password("sesame").payload("sesame").token(token(&game, 1));
    game.join(builder.clone(), distant());
    let (client, ticket) =
        (&game.players[0].client, game.players[0].client.rejoin_ticket().unwrap());
    let secrets = format!("{:?}", (server_key(), token_key(), token(&game, 1), &ticket));
    assert_eq!(secrets, "(ServerKey(..), TokenKey(..), ConnectToken(..), RejoinTicket(..))");
    let holders = (guarded().password("sesame"), builder.rejoin(ticket), client, &game.server);
    let shown = format!("{holders:?} {:?}", game.events);
    for secret in ["sesame", "115, 101, 115", "1, 1, 1", "2, 2, 2", "team red", "116, 101, 97"] {
        assert!(!shown.contains(secret), "{secret} is in {shown}");
    }
}
