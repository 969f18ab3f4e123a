//! A match on the simulated network.

use std::time::Duration;

use football::net::{self, Match};
use football::physics::Physics;
use football::rules::{self, Body, Controls, PITCH, Score};
use tickwire::sim::{Link, Network};
use tickwire::{Client, Server};

#[test]
fn two_players_at_one_screen_drive_apart_while_bots_score() {
    let network = Network::new(1);
    let server = network.listen(Server::builder(rules::protocol().unwrap())).unwrap();
    let mut game = Match::new(server, 4, 40);
    let client = Client::builder(rules::protocol().unwrap()).payload([2]);
    let mut client = network.connect(client, game.server.local_addr()).unwrap();
    network.set_link(client.local_addr(), Link::new().delay(Duration::from_millis(75)).loss(0.05));
    let mut physics = Physics::new(PITCH);
    let controls = [1.0, -1.0].map(|steer| Controls { throttle: 1.0, steer, boost: false });
    let mut spins = [0.0; 2];
    for _ in 0..60 * 90 {
        game.server.wait().unwrap();
        game.serve();
        net::play(&mut client, &mut physics, &controls).unwrap();
        let view = client.view();
        for (player, spin) in (0..).zip(&mut spins) {
            *spin +=
                view.controlled(player).map(|car| view.get::<Body>(car).unwrap().spin).sum::<f32>();
        }
    }
    assert!(spins[0] > 5000.0 && spins[1] < -5000.0, "{spins:?}");
    assert_ne!(client.world().resource::<Score>().unwrap().0, [0, 0]);
    assert!(client.corrections().own.percentile(90.0) < 0.1, "{}", client.corrections().own);
}
