//! What a server queues for all its clients together.

use tickwire::sim::Link;
use tickwire::{Channel, Reason, SendError};

use crate::allocation::held_by;
use crate::game::*;

/// Queues different messages for a player until one is refused. Returns how many bytes were taken.
fn fill(game: &mut Game, player: usize, len: usize) -> usize {
    let (id, mut message) = (game.id(player), vec![player as u8; len]);
    let taken = (0_u32..).take_while(|count| {
        message[..4].copy_from_slice(&count.to_le_bytes());
        game.server.send(id, Channel::ORDERED, &message).is_ok()
    });
    taken.count() * len
}

fn with_stalled_readers(count: usize) -> Game {
    let mut game = Game::new(1, server());
    for _ in 0..count {
        let player = game.join(client(), distant());
        game.players[player].runs = false;
    }
    game
}

#[test]
fn clients_that_read_nothing_hold_512_mib_together_and_stay() {
    for len in [1000, MIB] {
        let mut game = with_stalled_readers(12);
        let taken: usize = (0..12).map(|player| fill(&mut game, player, len)).sum();
        assert!((450 * MIB..513 * MIB).contains(&taken), "{taken}");
        let refused = game.server.send(game.id(11), Channel::ORDERED, vec![1; 2 * MIB]);
        assert_eq!(refused, Err(SendError::QueueFull { limit: 512 * MIB }));

        let reader = game.join(client(), distant());
        for _ in 0..1200 {
            game.server.send(game.id(reader), Channel::ORDERED, [0; 1000]).unwrap();
            game.step();
        }
        assert_eq!(game.server.client_count(), 13);
    }
}

#[test]
fn the_largest_of_them_are_removed_once_a_reader_is_refused() {
    let mut game = with_stalled_readers(12);
    (0..12).for_each(|player| _ = fill(&mut game, player, MIB));
    let reader = game.join(client(), Link::new());
    let (id, level, start) = (game.id(reader), pattern(1, 8 * MIB), game.network.now());
    while game.server.send(id, Channel::ORDERED, &level).is_err() {
        assert!(game.network.now() < start + secs(7));
        game.step();
    }
    game.run_until(secs(10), |game| game.players[reader].messages(Channel::ORDERED) == [&level]);
    let removed = Vec::from_iter((0..13).filter_map(|player| game.left(game.id(player))));
    assert!(removed.len() == 3 && game.left(game.id(0)).is_some(), "{removed:?}");
    assert!(matches!(removed[0], Reason::Kicked(text) if text.contains("too long to read")));
}

#[test]
fn the_same_bytes_are_kept_once_however_they_are_sent() {
    let (mut game, level) = (with_stalled_readers(20), pattern(1, 40 * MIB));
    for player in 0..10 {
        game.server.send(game.id(player), Channel::ORDERED, &level).unwrap();
        game.server.send_tracked(game.id(10 + player), LOW, level.clone()).unwrap();
    }
    game.server.broadcast(HIGH, &level).unwrap();
    assert!(held_by(game.server) < 45 * MIB);
}

#[test]
fn messages_that_differ_only_in_the_middle_stay_apart() {
    let mut game = Game::pair(1, distant());
    let messages = [0, 1, 0, 2].map(|middle| [&[0; 3000][..], &[middle], &[0; 3000]].concat());
    messages.iter().for_each(|it| game.server.send(game.id(0), Channel::ORDERED, it).unwrap());
    game.run(secs(1));
    assert!(game.players[0].messages(Channel::ORDERED) == messages);
}
