//! Pinned keys, connect tokens, and keeping secrets.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use tickwire::sim::{Machine, Network};
use tickwire::transport::{ConnectToken, Platform, ServerKey, TokenKey};
use tickwire::{Ban, Channel, Reason, ServerBuilder, Time};

use crate::game::*;
use crate::harness::tap::Tap;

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

/// A machine whose wall clock is wrong by so many seconds.
struct WrongClock(Machine, Arc<AtomicI64>);

impl Platform for WrongClock {
    fn now(&self) -> Time {
        self.0.now()
    }

    fn unix_time(&self) -> Duration {
        let (time, error) = (self.0.unix_time(), self.1.load(Relaxed));
        if error < 0 { time - secs(error.unsigned_abs()) } else { time + secs(error as u64) }
    }

    fn fill_random(&mut self, bytes: &mut [u8]) {
        self.0.fill_random(bytes);
    }
}

fn with_wrong_clock(network: &Network, error_secs: i64) -> (Game, Arc<AtomicI64>) {
    let error = Arc::new(AtomicI64::new(error_secs));
    let server =
        guarded().listen_on(network.socket(), WrongClock(network.machine(), error.clone()));
    (Game::on(network, server.unwrap()), error)
}

#[test]
fn once_a_servers_clock_is_put_right_fresh_tokens_work_and_earlier_ones_do_not() {
    for error_secs in [7200, -7200] {
        let network = Network::new(1);
        let before_the_start = token(&Game::on(&network, network.listen(server()).unwrap()), 1);
        network.advance(secs(3));
        let (mut game, error) = with_wrong_clock(&network, error_secs);
        game.run(secs(2));
        error.store(0, Relaxed);
        game.join(client().token(token(&game, 2)), distant());
        assert_bad(&mut game, before_the_start, "before the server started");
    }
}

#[test]
fn a_clock_that_leaps_ahead_and_back_revives_no_token_and_spoils_none() {
    let (mut game, error) = with_wrong_clock(&Network::new(1), 0);
    let used = token(&game, 1);
    game.join(client().token(used.clone()), distant());

    error.store(7200, Relaxed);
    let (mut backend, key) = (WrongClock(game.network.machine(), error.clone()), server_key());
    let ahead = token_key().issue_on(&mut backend, key.public_key(), 2, b"", secs(30)).unwrap();
    game.join(client().token(ahead), distant());

    error.store(0, Relaxed);
    assert_bad(&mut game, used, "has been used");
    game.join(client().token(token(&game, 3)), distant());
}

#[test]
fn a_password_matches_however_its_letters_are_encoded() {
    // Composed, decomposed as on macOS, and with a full-width digit from a Japanese keyboard.
    let spellings = ["caf\u{e9}1", "cafe\u{301}1", "caf\u{e9}\u{ff11}"];
    for password in spellings {
        let mut game = Game::new(1, server().password(password));
        for typed in spellings {
            game.join(client().password(typed), distant());
        }
        assert_eq!(game.refusal(client().password("cafe1")), Reason::WrongPassword);
    }
}
