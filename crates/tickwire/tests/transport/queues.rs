//! What happens when a link or a reader cannot keep up.

use tickwire::limits::RECEIVE_WINDOW_BYTES;
use tickwire::sim::Link;
use tickwire::{Channel, SendError};

use crate::game::*;

#[test]
fn a_slow_reader_slows_its_sender_and_loses_nothing() {
    let mut game = Game::new(1, server().send_queue_bytes(1 << 20));
    game.join(client(), distant().loss(0.05));
    game.players[0].reads = false;
    let (id, mut taken) = (game.id(0), 0);
    for _ in 0..1800 {
        while game.server.send(id, Channel::ORDERED, pattern(taken, 10_000)).is_ok() {
            taken += 1;
        }
        game.step();
    }
    let held = game.players[0].client.channel_stats(Channel::ORDERED).received_bytes as usize;
    assert!(held.abs_diff(RECEIVE_WINDOW_BYTES) < 30_000, "the reader holds {held} bytes");
    assert!(taken * 10_000 < RECEIVE_WINDOW_BYTES + (1 << 20) + 30_000);

    game.server.send(id, HIGH, "other channels go on").unwrap();
    game.run(secs(1));
    assert_eq!(game.players[0].client.channel_stats(HIGH).received_messages, 1);

    game.players[0].reads = true;
    game.run(secs(10));
    let sent = (0..taken).map(|number| pattern(number, 10_000));
    assert!(game.players[0].messages(Channel::ORDERED).into_iter().eq(sent));
}

#[test]
fn unread_unreliable_messages_are_bounded_and_counted() {
    let mut game = Game::pair(1, Link::new());
    game.players[0].reads = false;
    for _ in 0..3000 {
        game.server.send(game.id(0), Channel::UNRELIABLE, [0; 1000]).unwrap();
        game.step();
    }
    let stats = game.players[0].client.channel_stats(Channel::UNRELIABLE);
    assert!(stats.received_messages as usize * 1000 <= RECEIVE_WINDOW_BYTES);
    assert_eq!(stats.received_messages + stats.dropped_messages, 3000);
}

#[test]
fn a_full_queue_hands_the_message_back_and_spares_other_clients() {
    let mut game = Game::new(1, server().send_queue_bytes(10_000));
    let [slow, fast] = [(); 2].map(|()| game.join(client(), distant()));
    let (id, full) = (game.id(slow), SendError::QueueFull { limit: 10_000 });
    game.server.send(id, Channel::ORDERED, [0; 10_000]).unwrap();

    let unsent = game.server.send_tracked(id, Channel::ORDERED, vec![7; 3]).unwrap_err();
    assert_eq!((&unsent.error, &unsent.data[..]), (&full, &[7; 3][..]));
    let error = game.server.broadcast(Channel::ORDERED, "news").unwrap_err();
    assert_eq!(error.failures(), [(id, full)]);

    game.run(secs(1));
    game.server.send_tracked(id, Channel::ORDERED, unsent.data).unwrap();
    game.run(secs(1));
    assert_eq!(game.players[fast].messages(Channel::ORDERED), [b"news"]);
    assert_eq!(game.players[slow].messages(Channel::ORDERED)[1], [7; 3]);
}

#[test]
fn every_unreliable_message_on_a_slow_link_is_sent_refused_or_counted() {
    let mut game = Game::pair(1, distant().rate(200_000).queue(secs(2)));
    let (id, mut refused) = (game.id(0), 0);
    for _ in 0..1200 {
        refused += u64::from(game.server.send(id, Channel::UNRELIABLE, [0; 1100]).is_err());
        game.step();
    }
    game.run(secs(5));
    let expired = game.server.channel_stats(id, Channel::UNRELIABLE).unwrap().expired_messages;
    let arrived = game.players[0].messages(Channel::UNRELIABLE).len() as u64;
    assert!(arrived > 350 && refused + expired > 0, "{arrived}, {refused}, {expired}");
    assert_eq!(arrived + refused + expired, 1200);
}

#[test]
fn a_sender_learns_the_receivers_limit_on_messages() {
    let mut game = Game::new(1, server().max_message_bytes(1000));
    game.join(client().max_message_bytes(2000), distant());
    let refused = game.players[0].client.send(Channel::ORDERED, [0; 1001]);
    assert_eq!(refused, Err(SendError::TooLarge { size: 1001, limit: 1000 }));
    let refused = game.server.send(game.id(0), Channel::ORDERED, [0; 2001]);
    assert_eq!(refused, Err(SendError::TooLarge { size: 2001, limit: 2000 }));

    // Before the server has said its limit, `send` cannot know.
    let early = game.add(client(), distant());
    game.players[early].client.send(Channel::ORDERED, [0; 1001]).unwrap();
    game.run(secs(2));
    let ending = game.players[early].ending().unwrap().to_string();
    assert!(ending.contains("1001 bytes") && ending.contains("1000"), "{ending}");
}
