//! How connections end, and what is delivered first.

use std::time::Duration;

use tickwire::sim::Link;
use tickwire::{Channel, ClientState, Reason, SendError};

use crate::game::*;

#[test]
fn a_shutdown_delivers_what_is_queued_within_its_linger() {
    let mut game = Game::new(1, server());
    let [fast, slow] = [awful(0.2), distant().rate(100_000)].map(|link| game.join(client(), link));
    game.server.broadcast(Channel::ORDERED, pattern(1, 300_000)).unwrap();
    game.server.begin_shutdown(secs(8));
    assert_eq!(game.server.send(game.id(fast), LOW, "late"), Err(SendError::NotConnected));
    let latecomer = game.add(client(), distant());
    let took = game.run_until(secs(10), |game| game.server.is_closed());
    assert!(took >= secs(8));

    assert_eq!(game.players[fast].messages(Channel::ORDERED), [pattern(1, 300_000)]);
    assert!(game.players[slow].messages(Channel::ORDERED).is_empty());
    for player in [fast, slow] {
        assert_eq!(game.players[player].ending(), Some(&Reason::ServerClosed));
        assert_eq!(game.left(game.id(player)), Some(&Reason::ServerClosed));
    }
    assert!(game.players[latecomer].client.id().is_none());
}

#[test]
fn a_client_that_quits_delivers_its_last_words() {
    for seed in 0..20 {
        let mut game = Game::pair(seed, awful(0.3));
        game.players[0].client.send(Channel::ORDERED, pattern(1, 20_000)).unwrap();
        game.players[0].client.disconnect();
        assert_eq!(game.players[0].client.state(), ClientState::Disconnecting);
        game.run_until(secs(7), |game| game.players[0].ending().is_some());
        assert_eq!(
            game.messages(game.id(0), Channel::ORDERED),
            [pattern(1, 20_000)],
            "seed {seed}"
        );
        assert_eq!(game.left(game.id(0)), Some(&Reason::Quit), "seed {seed}");
    }
}

#[test]
fn both_sides_can_close_at_once_without_waiting_out_the_linger() {
    let mut game = Game::pair(1, distant());
    game.players[0].client.send(Channel::ORDERED, "bye").unwrap();
    game.players[0].client.disconnect();
    game.server.broadcast(Channel::ORDERED, "bye").unwrap();
    game.server.begin_shutdown(secs(60));
    game.run_until(secs(2), |game| game.server.is_closed() && game.players[0].ending().is_some());
}

#[test]
fn dropping_either_end_tells_the_other() {
    let mut game = Game::pair(1, distant());
    let (id, other) = (game.id(0), game.join(client(), distant()));
    game.players[0].client.send(Channel::ORDERED, "bye").unwrap();
    let mut other = game.players.remove(other).client;
    game.players.clear();
    game.run(ms(100));
    assert_eq!(game.messages(id, Channel::ORDERED), [b"bye"]);
    assert_eq!(game.left(id), Some(&Reason::Quit));

    drop(game);
    while other.is_connected() {
        other.wait_for_event(secs(1)).unwrap();
    }
    assert_eq!(other.reason(), Some(&Reason::ServerClosed));
}

#[test]
fn blocking_shutdowns_end_even_if_the_peer_is_gone() {
    let mut game = Game::pair(1, distant());
    game.set_link(0, Link::dead());
    game.server.broadcast(Channel::ORDERED, "unheard").unwrap();
    let start = game.network.now();
    game.server.shutdown(secs(2)).unwrap();
    assert!((secs(2)..secs(4)).contains(&(game.network.now() - start)));
    game.players[0].client.shutdown().unwrap();
    assert_eq!(game.players[0].client.state(), ClientState::Disconnected);
}

#[test]
fn a_dead_link_times_out_on_both_sides_and_an_idle_one_does_not() {
    let mut game = Game::pair(1, awful(0.5));
    game.run(secs(600));
    assert!(game.players[0].client.is_connected());
    game.set_link(0, Link::dead());
    let took = game.run_until(secs(12), |game| game.players[0].ending().is_some());
    game.run(secs(1));
    assert!(took > secs(8));
    assert_eq!(game.players[0].ending(), Some(&Reason::TimedOut));
    assert_eq!(game.left(game.id(0)), Some(&Reason::TimedOut));
}

#[test]
fn a_stall_beyond_its_limit_ends_the_connection() {
    let mut game = Game::new(1, server().timeout(secs(2)));
    game.join(client().max_stall(secs(5)), distant());
    game.players[0].runs = false;
    let took = game.run_until(secs(8), |game| game.server.client_count() == 0);
    assert!(took > secs(6));
    game.players[0].runs = true;
    game.run(ms(100));
    assert_eq!(game.players[0].ending(), Some(&Reason::TimedOut));
}

#[test]
fn a_reasons_text_is_cut_and_made_harmless() {
    let mut game = Game::pair(1, Link::new());
    assert!(game.server.kick(game.id(0), &format!("\x1b[2J\n{}", "é".repeat(5000))));
    assert!(!game.server.kick(game.id(0), "again"));
    game.run(Duration::from_secs(1));
    let text = format!(r"\u{{1b}}[2J\n{}", "é".repeat(497));
    assert_eq!(game.players[0].ending(), Some(&Reason::Kicked(text)));
}

#[test]
fn a_path_that_drops_large_datagrams_ends_the_connection_and_says_so() {
    for (mtu, len) in [(1100, 5000), (576, 900)] {
        let mut game = Game::pair(1, distant().mtu(mtu));
        game.run(secs(60));
        game.server.send(game.id(0), Channel::ORDERED, vec![0; len]).unwrap();
        game.run_until(secs(35), |game| game.players[0].ending().is_some());
        assert!(game.players[0].ending().unwrap().to_string().contains("too low an MTU"));
    }
}

#[test]
fn heavy_loss_and_outages_are_not_taken_for_that() {
    let mut game = Game::pair(1, distant());
    for round in 0..40 {
        game.server.send(game.id(0), Channel::ORDERED, [0; 3000]).unwrap();
        game.set_link(0, Link::dead());
        game.run(secs(round % 7));
        game.set_link(0, distant().loss(0.5));
        game.run(secs(6));
    }
    assert!(game.players[0].client.is_connected());
}
