//! What each kind of channel promises.

use tickwire::Channel;

use crate::harness::*;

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
