//! Faults that users of other networking code have met in the field.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use tickwire::limits::MAX_UNRELIABLE_BYTES;
use tickwire::sim::Link;
use tickwire::{Channel, ClientEvent, Reason, SendError};

use crate::game::*;

#[test]
fn a_large_world_is_sent_the_moment_a_client_joins() {
    let world = pattern(1, 10_000_000);
    let mut game = Game::new(1, server().send_queue_bytes(1 << 20));
    game.add(client(), distant().rate(20_000_000).loss(0.02));
    game.run_until(secs(5), |game| game.server.client_count() == 1);
    let id = game.server.clients().next().unwrap();
    game.server.send(id, LOW, &world).unwrap();
    let mut refusals = 0;
    for chunk in world.chunks(1000) {
        while let Err(error) = game.server.send(id, Channel::ORDERED, chunk) {
            assert_eq!(error, SendError::QueueFull { limit: 1 << 20 });
            refusals += 1;
            game.step();
        }
    }
    game.run_until(secs(20), |game| game.server.stats(id).unwrap().queued_bytes == 0);
    assert!(refusals > 0 && game.players[0].messages(Channel::ORDERED).concat() == world);
    assert!(game.players[0].messages(LOW) == [&world]);
}

#[test]
fn a_large_unreliable_message_is_delivered_or_refused_at_once() {
    for link in [Link::new(), distant(), distant().rate(500_000), Link::new().delay(ms(300))] {
        let mut game = Game::pair(1, link);
        let (id, size) = (game.id(0), MAX_UNRELIABLE_BYTES + 1);
        let refused = game.server.send(id, Channel::UNRELIABLE, vec![0; size]);
        assert_eq!(refused, Err(SendError::TooLarge { size, limit: MAX_UNRELIABLE_BYTES }));
        game.server.send(id, Channel::UNRELIABLE, pattern(1, 70_000)).unwrap();
        game.players[0].client.send(Channel::SEQUENCED, pattern(2, 70_000)).unwrap();
        game.run(secs(5));
        assert!(game.players[0].messages(Channel::UNRELIABLE) == [pattern(1, 70_000)], "{link:?}");
        assert!(game.messages(id, Channel::SEQUENCED) == [pattern(2, 70_000)], "{link:?}");
    }
}

#[test]
fn three_messages_and_a_kick_arrive_through_a_fifth_of_loss() {
    for seed in 0..300 {
        let mut game = Game::pair(seed, distant().jitter(ms(10)).loss(0.2));
        for message in ["one", "two", "six"] {
            game.server.send(game.id(0), Channel::ORDERED, message).unwrap();
        }
        game.server.kick(game.id(0), "idle");
        game.run_until(secs(7), |game| game.players[0].ending().is_some());
        let player = &game.players[0];
        assert_eq!(player.messages(Channel::ORDERED), [b"one", b"two", b"six"], "seed {seed}");
        assert_eq!(player.ending(), Some(&Reason::Kicked("idle".into())), "seed {seed}");
    }
}

#[test]
fn a_client_is_killed_and_restarted_from_the_same_port() {
    let (mut game, mut ids) = (Game::new(1, server().max_clients(1)), BTreeSet::new());
    let address = SocketAddr::from(([10, 9, 0, 1], 4000));
    for run in 0..50 {
        game.network.set_link(address, awful(0.1));
        let socket = game.network.bind(address).unwrap();
        game.adopt(client().connect_on(socket, game.network.machine(), game.address()).unwrap());
        game.run_until(secs(5), |game| game.players[0].client.is_connected());
        let id = game.id(0);
        assert!(ids.insert(id) && game.server.clients().eq([id]));
        (0..5).for_each(|n| game.server.send(id, Channel::ORDERED, [run, n]).unwrap());
        game.players[0].client.send(Channel::ORDERED, [run]).unwrap();
        game.run(secs(2));
        assert!(
            game.players[0].messages(Channel::ORDERED).into_iter().eq((0..5).map(|n| [run, n]))
        );
        assert_eq!(game.messages(id, Channel::ORDERED), [[run]]);

        // This is still being sent when the next run starts.
        game.server.send(id, Channel::ORDERED, [0xff; 20_000]).unwrap();
        game.network.set_link(address, Link::dead());
        game.players.clear();
    }
    assert_eq!(ids.iter().filter(|&&id| game.left(id) == Some(&Reason::Replaced)).count(), 49);
}

#[test]
fn a_game_makes_no_call_for_half_a_minute() {
    for (server_runs, client_runs) in [(true, false), (false, true), (false, false)] {
        let mut game = Game::pair(1, distant().loss(0.1));
        let (id, sent) = (game.id(0), Vec::from_iter((0..300).map(|number| pattern(number, 900))));
        (game.server_runs, game.players[0].runs) = (server_runs, client_runs);
        for message in &sent {
            game.server.send(id, Channel::ORDERED, message).unwrap();
            game.players[0].client.send(Channel::ORDERED, message).unwrap();
            game.run(ms(100));
        }
        (game.server_runs, game.players[0].runs) = (true, true);
        game.run(secs(5));
        assert!(game.players[0].messages(Channel::ORDERED) == sent);
        assert!(game.messages(id, Channel::ORDERED) == sent);
        assert!(game.players[0].client.stats().round_trip < ms(200), "the stall is forgotten");
    }
}

#[test]
fn the_network_is_unreachable_for_three_seconds() {
    let mut game = Game::pair(1, distant());
    let other = game.join(client(), distant());
    for frame in 0..400_u32 {
        game.set_link(0, if (60..240).contains(&frame) { Link::dead() } else { distant() });
        game.server.broadcast(Channel::ORDERED, frame.to_le_bytes()).unwrap();
        game.step();
        assert!(game.players[other].messages(Channel::ORDERED).len() as u32 + 4 > frame);
        let behind = frame + 1 - game.players[0].messages(Channel::ORDERED).len() as u32;
        assert!(frame < 300 || behind < 5, "{behind} behind in frame {frame}");
    }
}

#[test]
fn a_quit_a_crash_and_a_kick_are_told_apart() {
    let mut game = Game::new(1, server());
    let [quits, crashes, kicked] = [(); 3].map(|()| game.join(client(), distant()));
    game.players[quits].client.disconnect();
    game.set_link(crashes, Link::dead());
    game.server.kick(game.id(kicked), "spam");
    game.run(secs(11));
    let reasons = [quits, crashes, kicked].map(|player| game.left(game.id(player)).cloned());
    assert_eq!(reasons, [Reason::Quit, Reason::TimedOut, Reason::Kicked("spam".into())].map(Some));
    assert!(matches!(
        game.players[quits].events.last(),
        Some(ClientEvent::Disconnected(Reason::Quit))
    ));
}

#[test]
fn a_vpn_carries_only_small_packets() {
    let mut game = Game::new(1, server());
    game.join(client().payload([1; 8000]), distant().mtu(1280));
    let (id, sent) = (game.id(0), Vec::from_iter((1100..1300).map(|len| pattern(len, len))));
    for message in &sent {
        for channel in [Channel::UNRELIABLE, Channel::ORDERED] {
            game.server.send(id, channel, message).unwrap();
            game.players[0].client.send(channel, message).unwrap();
        }
        game.run(ms(30));
    }
    game.run(secs(1));
    for channel in [Channel::UNRELIABLE, Channel::ORDERED] {
        assert!(game.players[0].messages(channel) == sent && game.messages(id, channel) == sent);
    }
    assert_eq!(game.server.stats(id).unwrap().lost_packets, 0);
}
