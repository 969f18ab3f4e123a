//! What each kind of channel promises.

use std::sync::Arc;
use std::time::Duration;

use tickwire::sim::{Link, Network};
use tickwire::{
    Channel, Client, ClientEvent, Protocol, ProtocolBuilder, SendError, ServerEvent, Time, Wire,
};

use crate::game::*;

#[test]
fn ordered_messages_arrive_once_and_in_order_both_ways_on_any_link() {
    for seed in 0..24 {
        let mut game = Game::pair(seed, awful([0.0, 0.05, 0.2, 0.5][seed as usize % 4]));
        let id = game.id(0);
        let sizes = [0, 1, 31, 320, 1151, 1152, 1153, 2304, 9000];
        let sent: Vec<_> = (0..120).map(|n| pattern(n, sizes[n % sizes.len()])).collect();
        for message in &sent {
            game.server.send(id, Channel::ORDERED, message).unwrap();
            game.players[0].client.send(Channel::ORDERED, message).unwrap();
            game.step();
        }
        game.run(secs(40));
        assert!(game.players[0].messages(Channel::ORDERED) == sent, "down, seed {seed}");
        assert!(game.messages(id, Channel::ORDERED) == sent, "up, seed {seed}");
    }
}

/// Sends 600 numbered messages, some of them in pieces, and returns the numbers that arrive.
fn numbers_through(channel: Channel, link: Link) -> Vec<usize> {
    let mut game = Game::pair(1, link);
    let message = |n: usize| {
        [&n.to_le_bytes()[..], &pattern(n, if n.is_multiple_of(10) { 3000 } else { 400 })].concat()
    };
    for number in 0..600 {
        game.server.send(game.id(0), channel, message(number)).unwrap();
        game.step();
    }
    game.run(secs(10));
    let arrived = game.players[0].messages(channel).into_iter().map(|bytes| {
        let number = usize::from_le_bytes(*bytes.first_chunk().unwrap());
        assert_eq!(bytes, message(number));
        number
    });
    arrived.collect()
}

#[test]
fn unordered_messages_all_arrive_once_without_waiting_for_each_other() {
    let mut numbers = numbers_through(Channel::UNORDERED, awful(0.2));
    assert!(!numbers.is_sorted());
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..600));
}

#[test]
fn unreliable_messages_arrive_at_most_once() {
    let mut numbers = numbers_through(Channel::UNRELIABLE, awful(0.1));
    assert!(!numbers.is_sorted() && (450..580).contains(&numbers.len()), "{}", numbers.len());
    numbers.sort_unstable();
    assert!(numbers.is_sorted_by(|a, b| a < b));
}

#[test]
fn sequenced_messages_never_go_back() {
    let numbers = numbers_through(Channel::SEQUENCED, awful(0.1));
    assert!(numbers.is_sorted_by(|a, b| a < b) && numbers.len() > 430, "{}", numbers.len());
}

#[test]
fn messages_go_to_a_group_or_to_all() {
    let mut game = Game::new(1, server());
    let ids: Vec<_> = (0..3).map(|_| game.join(client(), distant())).collect();
    let (group, large) = ([game.id(ids[0]), game.id(ids[2])], pattern(1, 5000));
    game.server.send_to(group, Channel::ORDERED, &large).unwrap();
    game.server.broadcast(Channel::ORDERED, "all").unwrap();
    game.run(secs(1));
    assert_eq!(game.players[0].messages(Channel::ORDERED), [&large[..], b"all"]);
    assert_eq!(game.players[1].messages(Channel::ORDERED), [b"all"]);
    assert_eq!(game.players[2].messages(Channel::ORDERED), [&large[..], b"all"]);
}

#[test]
fn messages_that_are_queued_while_connecting_follow_the_join() {
    for seed in 0..20 {
        let mut game = Game::new(seed, server());
        game.add(client(), awful(0.3));
        game.players[0].client.send(Channel::ORDERED, "early").unwrap();
        game.run_until(secs(20), |game| game.server.client_count() == 1);
        game.server.broadcast(Channel::ORDERED, "welcome").unwrap();
        game.run(secs(10));
        let (up, down) = (&game.events[..], &game.players[0].events[..]);
        assert!(matches!(up, [ServerEvent::Joined { .. }, ServerEvent::Message { .. }]), "{up:?}");
        assert!(matches!(down, [ClientEvent::Connected, ClientEvent::Message(_)]), "{down:?}");
    }
}

#[test]
fn serde_values_cross_and_the_wrong_type_is_an_error() {
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    enum Order {
        Move { to: [f32; 2], say: String },
    }
    let order = Order::Move { to: [1.5, -2.0], say: "go".into() };
    let mut game = Game::pair(1, distant());
    game.players[0].client.send_serde(Channel::ORDERED, &order).unwrap();
    game.server.send_serde(game.id(0), Channel::ORDERED, &order).unwrap();
    game.run(secs(1));
    let Some(ServerEvent::Message { message, .. }) = game.events.last() else { panic!() };
    assert_eq!(game.players[0].messages(Channel::ORDERED), [&message[..]]);
    assert_eq!(message.decode_serde(), Ok(order));
    let error = message.decode_serde::<u8>().unwrap_err().to_string();
    assert_eq!(error, "the message is not a u8: 11 bytes are left over");
}

#[test]
fn a_serde_value_that_nests_without_end_is_an_error() {
    #[derive(Debug, serde::Deserialize)]
    struct Chain(#[expect(dead_code)] Option<Box<Chain>>);
    let read = |links: usize| {
        let mut game = Game::pair(1, Link::new());
        game.players[0].client.send(Channel::ORDERED, [vec![1; links], vec![0]].concat()).unwrap();
        game.run_until(secs(60), |game| !game.messages(game.id(0), Channel::ORDERED).is_empty());
        let Some(ServerEvent::Message { message, .. }) = game.events.last() else { panic!() };
        message.decode_serde::<Chain>().map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(read(200), Ok(()));
    assert!(
        read(1_000_000)
            .unwrap_err()
            .ends_with("nested too deeply to read in 262144 bytes of stack")
    );
}

#[test]
fn wire_values_cross_quantised() {
    #[derive(Debug, PartialEq, Wire)]
    struct Ping {
        #[wire(step = 0.5)]
        at: [f32; 2],
        say: String,
    }
    let mut game = Game::pair(1, distant());
    let ping = Ping { at: [1.4, -2.1], say: "here".into() };
    game.server.broadcast(Channel::ORDERED, ping.encode().unwrap()).unwrap();
    game.run(secs(1));
    let Some(ClientEvent::Message(message)) = game.players[0].events.last() else { panic!() };
    assert_eq!(Ping::decode(message).unwrap(), Ping { at: [1.5, -2.0], ..ping });
}

#[test]
fn a_channel_that_the_receiver_lacks_is_skipped() {
    let mut game = Game::new(1, server());
    game.join(Client::builder(Protocol::builder("test").build().unwrap()), distant());
    // More than a receive window, which nobody will ever read.
    (0..6).for_each(|_| game.server.broadcast(LOW, vec![0; 1 << 20]).unwrap());
    game.server.broadcast(Channel::ORDERED, "known").unwrap();
    game.run_until(secs(20), |game| game.server.stats(game.id(0)).unwrap().queued_bytes == 0);
    assert_eq!(game.players[0].events.len(), 2);
    assert_eq!(game.players[0].messages(Channel::ORDERED), [b"known"]);
    assert_eq!(game.players[0].client.send(LOW, "x"), Err(SendError::UnknownChannel(LOW)));
}

#[test]
fn the_largest_message_arrives_with_progress_and_a_receipt() {
    let mut game = Game::pair(1, Link::new().delay(ms(10)).loss(0.01));
    let (id, data) = (game.id(0), Arc::<[u8]>::from(pattern(1, 64 << 20)));
    let sent = game.server.send_tracked(id, Channel::ORDERED, Arc::clone(&data)).unwrap();
    let mut fractions = Vec::new();
    while let Some(progress) = game.server.send_progress(id, sent) {
        if let Some(at_client) = game.players[0].client.receive_progress(Channel::ORDERED) {
            assert!(at_client.done_bytes >= progress.done_bytes);
            fractions.push(at_client.fraction());
        }
        assert!(game.network.now() < Time::from_millis(60_000) && game.events.len() == 1);
        game.step();
    }
    assert!(fractions.is_sorted() && fractions[0] < 0.01 && *fractions.last().unwrap() > 0.9);
    assert!(game.players[0].messages(Channel::ORDERED) == [&data[..]]);
    assert!(matches!(game.events[1], ServerEvent::Delivered { id, .. } if id == sent));

    let (size, limit) = ((64 << 20) + 1, 64 << 20);
    let refused = game.server.send(id, Channel::ORDERED, vec![0; size]);
    assert_eq!(refused, Err(SendError::TooLarge { size, limit }));
}

#[test]
fn a_cancelled_message_arrives_whole_or_not_at_all_and_holds_nothing_up() {
    for seed in 0..30 {
        let mut game = Game::pair(seed, awful(0.1).rate(2_000_000));
        let (id, large) = (game.id(0), pattern(1, if seed % 2 == 0 { 3 << 20 } else { 20_000 }));
        let client = &mut game.players[0].client;
        let [first, second] = [(); 2].map(|()| client.send_tracked(LOW, &large[..]).unwrap());
        let last = client.send_tracked(LOW, &b"last"[..]).unwrap();
        assert!(client.cancel(second) && !client.cancel(second));
        game.run(ms(20 * seed));
        let in_time = game.players[0].client.cancel(first);
        game.run(secs(4));

        let arrived = game.messages(id, LOW);
        let whole = arrived == [&large[..], b"last"];
        assert!(whole || (in_time && arrived == [b"last"]), "seed {seed}");
        assert!(!whole || seed % 2 == 1, "seed {seed}");
        let receipt = game.players[0].events.last();
        assert!(matches!(receipt, Some(ClientEvent::Delivered(id)) if *id == last), "seed {seed}");
    }
}

/// Only 12 or 28 bits of a packet's number travel, and 8 bits of the receiver's clock.
#[test]
fn counters_on_the_wire_wrap_many_times_unnoticed() {
    let mut game = Game::pair(1, distant().loss(0.02).reorder(0.01, ms(20)));
    let id = game.id(0);
    for number in 0..70_000_u32 {
        game.server.send(id, Channel::ORDERED, number.to_le_bytes()).unwrap();
        game.server.send(id, LOW, [0; 1100]).unwrap();
    }
    game.run_until(secs(60), |game| game.server.stats(id).unwrap().queued_bytes == 0);
    let numbers = (0..70_000_u32).map(u32::to_le_bytes);
    assert!(game.players[0].messages(Channel::ORDERED).into_iter().eq(numbers));
    assert_eq!(game.players[0].messages(LOW).len(), 70_000);
    assert!(game.server.stats(id).unwrap().sent_packets > 1 << 16);
}

#[test]
fn clocks_pass_32_bits_of_microseconds_and_of_milliseconds_unnoticed() {
    for wrap in [Duration::from_micros(1 << 32), Duration::from_millis(1 << 32)] {
        let network = Network::new(1);
        network.advance(wrap - secs(2));
        let mut game = Game::on(&network, network.listen(server()).unwrap());
        game.join(client(), distant().rate(2_000_000).loss(0.02));
        game.server.send(game.id(0), LOW, pattern(1, 1_000_000)).unwrap();
        game.run(secs(6));
        assert!(game.players[0].messages(LOW) == [pattern(1, 1_000_000)], "{wrap:?}");
    }
}

#[test]
fn a_protocol_that_cannot_work_says_why() {
    let error = |builder: ProtocolBuilder| builder.build().unwrap_err().to_string();
    let game = || Protocol::builder("game");
    assert!(error(Protocol::builder("")).contains("is empty"));
    assert!(error(Protocol::builder("a\nb")).contains(r"a\nb"));
    assert!(error(game().lowest_version(1)).contains("above this build's own"));
    assert!(error(game().channel(Channel::ordered(24))).contains("numbers go up to 23"));
    assert!(error(game().channel(LOW).channel(Channel::ordered(1))).contains("another priority"));
}
