//! Channels, the sizes of messages, and their queues.

use std::sync::Arc;

use tickwire::sim::{Line, Link};
use tickwire::{Channel, SendError, Server, Time};

use crate::game::*;

#[test]
fn each_kind_has_24_channels() {
    let kinds = [Channel::unreliable, Channel::sequenced, Channel::unordered, Channel::ordered];
    let all = Vec::from_iter(kinds.iter().flat_map(|kind| (0..24).map(kind)));
    let mut game = Game::pair(all.iter().fold(protocol(), |it, &channel| it.channel(channel)));
    for channel in &all {
        game.server.send(game.id(0), *channel, channel.to_string()).unwrap();
    }
    game.run(ms(100));
    for &channel in &all {
        assert_eq!(game.client().channel_stats(channel).received_messages, 1, "{channel}");
    }
    for kind in kinds {
        assert_refused(protocol().channel(kind(24)).build(), "numbers go up to 23");
    }
}

#[test]
fn the_limit_on_reliable_messages_can_be_set_up_to_1_gib() {
    let mut game = Game::pair(protocol());
    let server = || Server::builder(protocol().build().unwrap());
    game.network.listen(server().max_message_bytes(1024 * MIB)).unwrap();
    game.join(game.builder().max_message_bytes(1024 * MIB), Link::new());
    let (over, words) = (1024 * MIB + 1, "is 1073741825, and the limit is 1073741824");
    assert_refused(game.network.listen(server().max_message_bytes(over)), words);
    let client = game.builder().max_message_bytes(over);
    assert_refused(game.network.connect(client, game.server.local_addr()), words);
}

#[test]
#[ignore = "takes 3 GiB of memory"]
fn a_reliable_message_of_1_gib_arrives() {
    let mut game = Game::new(Server::builder(protocol().build().unwrap()));
    game.join(game.builder().max_message_bytes(1024 * MIB), Link::new());
    let data = Arc::<[u8]>::from(noise(1, 1024 * MIB));
    game.server.send_tracked(game.id(0), Channel::ORDERED, data.clone()).unwrap();
    game.run_until(secs(300), |game| !game.players[0].all_messages().is_empty());
    assert!(game.players[0].all_messages() == [&data[..]]);
    let (size, limit) = (1024 * MIB + 1, 1024 * MIB);
    let refused = game.server.send(game.id(0), Channel::ORDERED, vec![0; size]);
    assert_eq!(refused, Err(SendError::TooLarge { size, limit }));
}

#[test]
fn an_unreliable_message_holds_128_kib() {
    for channel in [Channel::UNRELIABLE, Channel::SEQUENCED] {
        let (mut game, largest) = (Game::pair(protocol()), noise(1, 128 * KIB));
        let refused = game.server.send(game.id(0), channel, vec![0; 128 * KIB + 1]);
        assert_refused(refused, "131073 bytes, and the limit on this channel is 131072");
        game.server.send(game.id(0), channel, &largest).unwrap();
        game.run(secs(3));
        assert!(game.players[0].all_messages() == [largest]);
    }
}

#[test]
fn a_queue_takes_messages_until_it_has_reached_its_limit() {
    for (channel, limit, cost) in
        [(Channel::ORDERED, 96 * MIB, 64), (Channel::UNRELIABLE, 64 * KIB, 8)]
    {
        for (short, outcome) in [(1, Ok(())), (0, Err(SendError::QueueFull { limit }))] {
            let mut game = Game::pair(protocol());
            for size in [limit / 2 - cost, limit / 2 - cost - short] {
                game.client().send(channel, vec![0; size]).unwrap();
            }
            assert_eq!(game.client().send(channel, "more"), outcome);
        }
    }
}

#[test]
fn an_unreliable_message_waits_a_second_for_the_link() {
    let mut game = Game::pair(protocol());
    game.set_links(Link::new(), Link::dead());
    (0..60).for_each(|_| game.client().send(Channel::UNRELIABLE, [0; 1000]).unwrap());
    game.run(ms(1010));
    let stats = game.client().channel_stats(Channel::UNRELIABLE);
    assert!(stats.expired_messages == 0 && stats.queued_bytes > 0, "{stats:?}");
    game.run(ms(10));
    let stats = game.client().channel_stats(Channel::UNRELIABLE);
    assert_eq!((stats.sent_bytes / 1000 + stats.expired_messages, stats.queued_bytes), (60, 0));
}

#[test]
fn a_sender_runs_8192_messages_ahead_of_a_missing_one() {
    let mut game = Game::pair(protocol());
    game.set_links(Link::dead(), Link::new());
    (0..8193).for_each(|_| game.server.send(game.id(0), Channel::ORDERED, "").unwrap());
    game.run(secs(20));
    assert_eq!(game.players[0].all_messages().len(), 8192);
    game.set_links(Link::new(), Link::new());
    game.run_until(secs(5), |game| game.players[0].all_messages().len() == 8193);
}

#[test]
fn a_ninth_unreliable_message_in_pieces_waits_for_the_eight_before_it() {
    for count in [8, 9] {
        let channels = (0..count).map(Channel::unreliable);
        let mut game = Game::pair(channels.clone().fold(protocol(), |it, one| it.channel(one)));
        for channel in channels {
            game.server.send(game.id(0), channel, [0; 4000]).unwrap();
        }
        game.run(secs(2));
        assert_eq!(game.players[0].all_messages().len(), usize::from(count));
    }
}

#[test]
fn a_flush_sends_512_packets_of_messages() {
    let mut game = Game::pair(protocol());
    game.server.send(game.id(0), Channel::ORDERED, vec![0; 24 * MIB]).unwrap();
    let (address, mut most) = (game.server.local_addr(), 0);
    while game.players[0].all_messages().is_empty() {
        assert!(game.network.now() < Time::from_millis(60_000));
        let before = game.network.traffic(address).sent_packets;
        game.server.update().unwrap();
        most = most.max(game.network.traffic(address).sent_packets - before);
        game.step_clients();
    }
    assert_eq!(most, 512);
}

#[test]
fn the_allowed_rate_stays_at_32_kbit_on_a_slower_link_and_never_falls_below_16() {
    let mut game = Game::pair(protocol());
    game.set_links(Link::new().rate(24_000).queue(secs(1)), Link::new());
    game.client().send(Channel::ORDERED, vec![0; MIB]).unwrap();
    game.run(secs(20));
    let rates = Vec::from_iter((0..20_000).map(|_| {
        game.step_with(|_| {});
        game.client().stats().allowed_bytes_per_sec * 8
    }));
    let count = |rates_of: fn(u64) -> bool| rates.iter().filter(|&&it| rates_of(it)).count();
    assert_eq!(rates.iter().min(), Some(&16_000));
    // A rate between the two lasts only while a queue is emptied.
    assert!(count(|it| it == 32_000) > 5 * count(|it| (16_001..32_000).contains(&it)));
}

#[test]
fn a_simulated_line_holds_65536_datagrams() {
    let mut line = Line::new(Link::new(), 1);
    let taken = (0..65_537).filter(|_| line.send(Time::ZERO, (), b"x")).count();
    let arrived = std::iter::from_fn(|| line.receive(Time::ZERO).map(drop)).count();
    assert_eq!((taken, arrived), (65_536, 65_536));
}

#[test]
fn a_round_trip_may_leap_to_seconds() {
    for delay in [600, 4500] {
        let mut game = Game::new(Server::builder(protocol().build().unwrap()));
        game.join(game.builder(), Link::new());
        game.run(secs(2));
        game.set_links(Link::new().delay(ms(delay)), Link::new().delay(ms(delay)));
        let id = game.server.send_tracked(game.id(0), Channel::ORDERED, noise(1, 20_000)).unwrap();
        game.run(secs(120));
        let measured = game.client().stats().round_trip;
        assert!(measured.abs_diff(ms(2 * delay)) < ms(100), "{measured:?} at {delay} ms each way");
        assert_eq!(game.server.send_progress(game.id(0), id), None);
        assert!(game.players[0].all_messages() == [noise(1, 20_000)]);
    }
}
