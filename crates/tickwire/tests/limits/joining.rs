//! Names, tokens and waits on the way in and out.

use std::time::Duration;

use tickwire::sim::Link;
use tickwire::transport::TokenKey;
use tickwire::{Channel, Protocol, Reason, Server, ServerBuilder, ServerEvent};

use crate::game::*;

fn server() -> ServerBuilder {
    Server::builder(protocol().build().unwrap())
}

fn token_key() -> TokenKey {
    TokenKey::from_bytes([3; 32])
}

#[test]
fn a_server_takes_64_clients_by_default() {
    let mut game = Game::new(server());
    (0..64).for_each(|_| _ = game.add(game.builder(), Link::new()));
    game.run_until(secs(2), |game| game.server.client_count() == 64);
    assert_eq!(game.try_join(game.builder(), Link::new()), Err(Reason::ServerFull));
}

#[test]
fn the_largest_of_everything_fits_one_join() {
    let (name, over) = ("é".repeat(32), "x".repeat(65));
    let server = Server::builder(Protocol::builder(&name).build().unwrap()).name(&name);
    let mut game = Game::new(server.password("secret").require_tokens(token_key()));
    let (mut backend, key) = (game.network.machine(), game.server.public_key());
    let mut issue = |len| token_key().issue_on(&mut backend, key, 1, &noise(1, len), secs(60));
    assert_refused(issue(1025), "1025 bytes, and the limit is 1024");
    let token = issue(1024).unwrap().to_secret_text().parse().unwrap();
    game.join(
        game.builder().name(&name).password("secret").payload([1; 8192]).token(token),
        Link::new(),
    );
    let info = game.server.client_info(game.id(0)).unwrap();
    assert_eq!((info.name(), info.token_data()), (&*name, &noise(1, 1024)[..]));
    assert_eq!(game.client().server_info().unwrap().game, name);

    let words = "65 bytes, and the limit is 64";
    assert_refused(Protocol::builder(&over).build(), words);
    assert_refused(game.server.set_name(&over), words);
    let client = game.builder().name(&over);
    assert_refused(game.network.connect(client, game.server.local_addr()), words);
}

#[test]
fn the_text_of_a_kick_is_cut_after_1000_bytes() {
    for len in [1000, 1001] {
        let mut game = Game::pair(protocol());
        game.server.kick(game.id(0), &"x".repeat(len));
        game.run(ms(100));
        assert_eq!(game.client().reason(), Some(&Reason::Kicked("x".repeat(1000))));
    }
}

#[test]
fn the_shortest_timeout_is_a_second() {
    let mut game = Game::new(server().timeout(secs(1)));
    assert_refused(game.network.listen(server().timeout(ms(999))), "at least 1s");
    game.join(game.builder().timeout(secs(1)), Link::new());
    game.run(secs(20));
    game.set_links(Link::dead(), Link::dead());
    // The last ping came up to a tenth of the timeout earlier.
    game.run(ms(880));
    assert!(game.client().is_connected() && game.server.client_count() == 1);
    game.run(ms(140));
    assert_eq!((game.server.client_count(), game.client().reason()), (0, Some(&Reason::TimedOut)));
}

#[test]
fn a_kick_waits_five_seconds_for_what_is_queued() {
    for (outage, arrived) in [(4700, 1), (5010, 0)] {
        let mut game = Game::pair(protocol());
        game.set_links(Link::new(), Link::dead());
        game.server.send(game.id(0), Channel::ORDERED, "last words").unwrap();
        game.server.kick(game.id(0), "bye");
        game.run(ms(outage));
        game.set_links(Link::new(), Link::new());
        game.run(secs(1));
        assert_eq!(game.players[0].all_messages().len(), arrived, "after {outage} ms");
        assert_eq!(game.client().reason(), Some(&Reason::Kicked("bye".into())));
    }
}

fn asking(server: ServerBuilder) -> (Game, tickwire::ClientId) {
    let mut game = Game::new(server.approve_joins());
    game.add(game.builder(), Link::new());
    game.run_until(secs(1), |game| !game.events.is_empty());
    let ServerEvent::JoinRequested { client, .. } = game.events[0] else { panic!("no request") };
    (game, client)
}

#[test]
fn the_game_has_a_minute_to_answer_a_join_request() {
    let (mut game, client) = asking(server());
    game.run(ms(59_980));
    assert!(game.server.accept(client));
    game.run_until(secs(1), |game| game.players[0].client.is_connected());

    let (mut game, client) = asking(server());
    game.run(ms(60_010));
    assert!(!game.server.accept(client));
    assert_says(game.client().reason().unwrap(), "the game did not answer within 60 s");
}

#[test]
fn a_client_waits_three_minutes_for_a_stalled_server_to_answer() {
    let (mut game, _) = asking(server().max_stall(Duration::MAX));
    game.frame = Stage::together(ms(100));
    (0..1799).for_each(|_| game.step_clients());
    assert_eq!(game.client().reason(), None);
    (0..2).for_each(|_| game.step_clients());
    assert_eq!(game.client().reason(), Some(&Reason::NoAnswer));
}

#[test]
fn a_backends_clock_may_be_five_seconds_ahead() {
    let join = |lead| {
        let mut game = Game::new(server().require_tokens(token_key()));
        let mut backend = game.network.machine().wall_clock_ahead(lead);
        let token = token_key().issue_on(&mut backend, game.server.public_key(), 1, &[], secs(60));
        game.try_join(game.builder().token(token.unwrap()), Link::new())
    };
    assert_eq!(join(secs(5)), Ok(0));
    // The join itself takes two frames.
    assert_refused(join(ms(5030)), "more than 5 s in the future");
}

#[test]
#[cfg(feature = "net")]
fn a_key_file_holds_16_kib() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let load = |len: usize| {
        std::fs::write(&file, format!("{:len$}", token_key().to_secret_text())).unwrap();
        TokenKey::load(&file)
    };
    assert_eq!(load(16 * KIB).unwrap().to_secret_text(), token_key().to_secret_text());
    assert_refused(load(16 * KIB + 1), "the limit is 16384 bytes");
}

#[test]
#[cfg(feature = "net")]
fn a_host_name_holds_253_bytes() {
    // A bad port is found after the name, and keeps the name from being looked up.
    let connect = |len| {
        let address = format!("{}:0", "x".repeat(len));
        tickwire::Client::builder(protocol().build().unwrap()).connect(address)
    };
    assert_refused(connect(253), "no server has port 0");
    assert_refused(connect(254), "a host name has at most 253 bytes");
}
