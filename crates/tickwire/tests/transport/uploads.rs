//! Large messages from clients: they arrive in turn, within a fixed amount of the server's memory.

use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickwire::sim::Link;
use tickwire::{Channel, Client, ClientEvent, MessageId, Protocol, Reason, ServerEvent};

use crate::allocation::held_by;
use crate::game::*;

fn zeros(len: usize) -> Arc<[u8]> {
    vec![0; len].into()
}

fn upload(game: &mut Game, link: Link, data: &Arc<[u8]>) -> (usize, MessageId) {
    let player = game.join(client(), link);
    (player, game.players[player].client.send_tracked(Channel::ORDERED, data.clone()).unwrap())
}

/// How much the server has of a player's upload.
fn arrived(game: &Game, player: usize) -> usize {
    let progress = game.server.receive_progress(game.id(player), Channel::ORDERED);
    progress.map_or(0, |it| it.done_bytes)
}

fn has_upload(game: &Game, player: usize) -> bool {
    !game.messages(game.id(player), Channel::ORDERED).is_empty()
}

#[test]
fn uploads_beyond_192_mib_wait_for_their_turn() {
    let (mut game, data) = (Game::new(1, server()), zeros(50 * MIB));
    let players = [(); 4].map(|()| upload(&mut game, Link::new(), &data).0);
    let mut most_at_once = 0;
    while !players.iter().all(|&player| has_upload(&game, player)) {
        assert!(game.network.now().as_micros() < 60_000_000);
        let under_way = players.iter().filter(|&&player| arrived(&game, player) > 0).count();
        most_at_once = most_at_once.max(under_way);
        game.step();
    }
    assert_eq!(most_at_once, 3);
    assert!(players.iter().all(|&it| game.messages(game.id(it), Channel::ORDERED) == [&*data]));
}

#[test]
fn one_client_has_no_more_under_way_than_one_largest_message() {
    let mut game = Game::new(1, server().max_message_bytes(3 * MIB));
    game.join(client(), distant());
    let channels = [Channel::ORDERED, Channel::UNORDERED, LOW, HIGH];
    for (index, channel) in channels.into_iter().enumerate() {
        game.players[0].client.send(channel, pattern(index, 2 * MIB)).unwrap();
    }
    let id = game.id(0);
    game.run_until(secs(30), |game| {
        let progress = channels.iter().filter_map(|&it| game.server.receive_progress(id, it));
        assert!(progress.filter(|it| it.done_bytes > 0).count() <= 1);
        channels.iter().all(|&channel| !game.messages(id, channel).is_empty())
    });
    for (index, channel) in channels.into_iter().enumerate() {
        assert!(game.messages(id, channel) == [pattern(index, 2 * MIB)]);
    }
}

#[test]
fn a_stalled_upload_gives_up_its_memory_and_arrives_whole_later() {
    let data = Arc::from(pattern(1, 8 * MIB));
    let stalled = |stall_secs: u64| {
        let mut game = Game::new(1, server());
        let (_, id) = upload(&mut game, distant().loss(0.02), &data);
        game.players[0].client.send(Channel::ORDERED, "behind it").unwrap();
        game.run_until(secs(30), |game| arrived(game, 0) > 6 * MIB);
        game.players[0].runs = false;
        game.run(secs(9));
        assert!(arrived(&game, 0) > 6 * MIB);
        game.run(secs(stall_secs - 9));
        (game, id)
    };
    // Both include the buffers of the simulated socket.
    let [before, after] = [9, 12].map(|stall_secs| held_by(stalled(stall_secs).0.server));
    assert!(before > after + 6 * MIB, "it held {before} bytes, and then {after}");

    let (mut game, id) = stalled(12);
    game.players[0].runs = true;
    game.run_until(secs(60), |game| {
        let is_reported = game.players[0].client.send_progress(id).is_none();
        assert!(!is_reported || has_upload(game, 0), "it counts as delivered, and is not");
        is_reported && game.messages(game.id(0), Channel::ORDERED).len() == 2
    });
    assert!(game.messages(game.id(0), Channel::ORDERED) == [&data[..], b"behind it"]);
}

#[test]
fn uploads_that_stall_or_crawl_do_not_keep_a_fast_one_waiting() {
    for crawls in [false, true] {
        let (mut game, largest) = (Game::new(1, server()), zeros(64 * MIB));
        for _ in 0..9 {
            let (player, _) = upload(&mut game, distant().rate(100_000), &largest);
            game.run(ms(200));
            game.players[player].runs = crawls;
        }
        let (small, _) = upload(&mut game, distant(), &zeros(MIB));
        let (large, _) = upload(&mut game, distant(), &zeros(5 * MIB));
        game.run_until(secs(3), |game| has_upload(game, small));
        game.run_until(secs(25), |game| has_upload(game, large));
        assert_eq!(game.server.client_count(), 11);
    }
}

#[test]
fn slow_uploads_do_not_stop_each_other_for_ever() {
    let (mut game, largest) = (Game::new(1, server()), zeros(64 * MIB));
    let players = [(); 5].map(|()| upload(&mut game, distant().rate(300_000), &largest).0);
    game.run(secs(30));
    let before = players.map(|player| arrived(&game, player));
    game.run(secs(40));
    let gains = players.map(|player| arrived(&game, player).checked_sub(before[player]).unwrap());
    assert_eq!(gains.iter().filter(|&&gain| gain > MIB).count(), 3, "{gains:?}");
}

#[test]
fn a_stall_of_the_server_costs_an_upload_nothing() {
    let mut game = Game::new(1, server());
    upload(&mut game, distant().rate(8_000_000), &zeros(8 * MIB));
    game.run_until(secs(30), |game| arrived(game, 0) > 4 * MIB);
    game.server_runs = false;
    game.run(secs(30));
    game.server_runs = true;
    game.run_until(secs(20), |game| {
        assert!(has_upload(game, 0) || arrived(game, 0) > 4 * MIB);
        has_upload(game, 0)
    });
}

#[test]
fn uploads_cancellations_and_stalls_mix_on_an_awful_link() {
    for seed in 0..12 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        // So many places make the windows small, and most of these messages uploads.
        let mut game = Game::new(seed, server().max_clients(10_000));
        game.join(client(), awful(0.05));
        let channel = [Channel::ORDERED, Channel::UNORDERED][seed as usize % 2];
        let (mut sent, mut cancelled) = (Vec::new(), Vec::new());
        for index in 0..25 {
            let len = [30, 5_000, 40_000, 300_000][random.random_range(0..4)] + index;
            let player = &mut game.players[0];
            sent.push((player.client.send_tracked(channel, pattern(index, len)).unwrap(), len));
            let victim = random.random_range(0..sent.len());
            if random.random_bool(0.2) && player.client.cancel(sent[victim].0) {
                cancelled.push(victim);
            }
            game.run(ms(random.random_range(0..900)));
            game.players[0].runs = false;
            game.run(secs(if random.random_bool(0.25) { 12 } else { 0 }));
            game.players[0].runs = true;
        }
        game.run_until(secs(200), |game| game.players[0].client.stats().queued_bytes == 0);
        game.run(secs(1));

        let messages = game.messages(game.id(0), channel);
        let index_of = |message: &&[u8]| sent.iter().position(|it| it.1 == message.len()).unwrap();
        let got = Vec::from_iter(messages.iter().map(index_of));
        assert!(channel == Channel::UNORDERED || got.is_sorted(), "seed {seed}");
        for (index, &(id, len)) in sent.iter().enumerate() {
            let copies = messages.iter().filter(|it| ***it == pattern(index, len)).count();
            let is_receipt =
                |it: &ClientEvent| matches!(it, ClientEvent::Delivered(it) if *it == id);
            let has_receipt = game.players[0].events.iter().any(is_receipt);
            assert_eq!(copies, got.iter().filter(|&&it| it == index).count(), "seed {seed}");
            assert_eq!(has_receipt, !cancelled.contains(&index), "seed {seed}");
            assert!(copies == 1 || copies == 0 && !has_receipt, "seed {seed}, message {index}");
        }
    }
}

#[test]
fn an_upload_on_a_channel_that_the_server_lacks_is_skipped() {
    let mut game = Game::new(1, server());
    let extra = Channel::ordered(9);
    let newer = Protocol::builder("test").channel(extra).build().unwrap();
    game.join(Client::builder(newer), distant().loss(0.1));
    (0..3).for_each(|_| game.players[0].client.send(extra, vec![0; 400_000]).unwrap());
    game.run_until(secs(60), |game| game.players[0].client.stats().queued_bytes == 0);
    assert!(!game.events.iter().any(|event| matches!(event, ServerEvent::Message { .. })));
}

#[test]
fn a_large_servers_small_window_grows_with_use() {
    let mut game = Game::new(1, server().max_clients(60_000));
    game.join(client(), distant().rate(20_000_000));
    (0..10_000).for_each(|_| game.players[0].client.send(Channel::ORDERED, [0; 1000]).unwrap());
    // Four seconds of the link, and a minute at the first window.
    game.run_until(secs(7), |game| game.players[0].client.stats().queued_bytes == 0);
}

#[test]
fn a_game_that_reads_nothing_holds_little_of_each_client() {
    let mut game = Game::new(1, server());
    let channels = [Channel::ORDERED, Channel::UNORDERED, LOW, HIGH];
    for _ in 0..4 {
        let player = game.join(client(), Link::new());
        for channel in channels.into_iter().flat_map(|it| [it; 30]) {
            game.players[player].client.send(channel, [0; 100_000]).unwrap();
        }
    }
    game.server_runs = false;
    for _ in 0..600 {
        game.server.update().unwrap();
        game.step();
    }
    assert!(held_by(game.server) < 4 * 2 * MIB);
}

#[test]
fn a_client_that_quits_first_finishes_a_long_upload() {
    let (mut game, data) = (Game::new(1, server()), zeros(2 * MIB));
    upload(&mut game, distant().rate(1_000_000), &data);
    game.players[0].client.disconnect();
    game.run_until(secs(25), |game| game.players[0].ending().is_some());
    assert!(has_upload(&game, 0));
    assert_eq!(game.left(game.id(0)), Some(&Reason::Quit));
}
