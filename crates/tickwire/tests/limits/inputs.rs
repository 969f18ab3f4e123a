//! How far a client runs ahead, and how far either side looks back or forward.

use std::time::Duration;

use tickwire::sim::Link;
use tickwire::{Entity, ProtocolBuilder, Server, Step, Wire};

use crate::game::*;

/// It moves by one in each tick, so its place tells the tick.
#[derive(Wire, Debug, Clone, Copy)]
struct Hand(#[wire(smooth)] f32);

#[derive(Wire, Debug, Clone, Copy)]
struct Push(u8);

/// With the client's entity and a hand.
fn playing(protocol: ProtocolBuilder, max_rewind: Duration) -> (Game, Entity, Entity) {
    playing_at_its_own_rate(protocol.tick_rate(100), max_rewind)
}

fn playing_at_its_own_rate(
    protocol: ProtocolBuilder,
    max_rewind: Duration,
) -> (Game, Entity, Entity) {
    let protocol = protocol.component::<Hand>().input::<Push>().build().unwrap();
    let mut game = Game::new(Server::builder(protocol).timeout(secs(60)).max_rewind(max_rewind));
    game.join(game.builder().timeout(secs(60)), Link::new());
    let (id, world) = (game.id(0), game.server.world_mut());
    let [player, hand] = [(); 2].map(|()| world.spawn(Hand(0.0)));
    world.control(player, id);
    game.run_with(secs(1), turn(hand));
    (game, player, hand)
}

fn turn(hand: Entity) -> impl Fn(&mut Step<'_>) {
    move |tick| {
        let now = Hand(tick.tick().get() as f32);
        tick.insert(hand, now).unwrap()
    }
}

#[test]
fn the_input_window_goes_from_8_to_2048_ticks() {
    for (window, rate, delay) in [(8, 100, 100), (2048, 1000, 1100)] {
        let protocol = protocol().tick_rate(rate).send_rate(20).input_window(window);
        let (mut game, player, _) = playing_at_its_own_rate(protocol, secs(1));
        game.set_links(Link::new().delay(ms(delay)), Link::new().delay(ms(delay)));
        game.run(secs(10));
        let [own, latest] = [game.client().tick(), game.client().latest_tick()].map(Option::unwrap);
        assert_eq!(own.get() - latest.get(), u64::from(window));
        game.set_links(Link::new(), Link::new());
        game.client().set_input(&Push(7)).unwrap();
        game.run(secs(10));
        assert_eq!(game.server.world().get::<Push>(player).unwrap().0, 7, "{window}");
    }
    for window in [7, 2049] {
        assert_refused(protocol().input_window(window).build(), "must be from 8 to 2048");
    }
}

#[test]
fn a_server_rewinds_by_five_seconds_at_most() {
    let server = Server::builder(protocol().build().unwrap()).max_rewind(ms(5001));
    assert_refused(tickwire::sim::Network::new(1).listen(server), "5001, and the limit is 5000");
    for (delay, ticks) in [(2200, 440.0..=499.0), (2600, 500.0..=500.0)] {
        let (mut game, player, hand) = playing(protocol().input_window(1024), secs(5));
        game.set_links(Link::new().delay(ms(delay)), Link::new().delay(ms(delay)));
        let mut back = 0.0;
        for _ in 0..3000 {
            game.client().view();
            game.step_with(|tick| {
                turn(hand)(tick);
                let seen = tick.rewind(player).get::<Hand>(hand).unwrap();
                back = tick.tick().get() as f32 - seen.0;
            });
        }
        assert!(ticks.contains(&back), "{back} ticks at {delay} ms each way");
    }
}

#[test]
fn a_rewind_finds_an_entity_that_has_changed_in_every_tick_since() {
    let protocol = protocol().tick_rate(500).input_window(2048);
    let (mut game, player, hand) = playing_at_its_own_rate(protocol, secs(5));
    game.set_links(Link::new().delay(ms(1200)), Link::new().delay(ms(1200)));
    // Ticks that fall due together share a snapshot.
    game.frame = Stage::together(ms(2));
    let mut farthest = 0.0;
    for _ in 0..15_000 {
        game.client().view();
        game.step_with(|tick| {
            turn(hand)(tick);
            let seen = tick.rewind(player).get::<Hand>(hand).expect("it is missing");
            farthest = f32::max(farthest, tick.tick().get() as f32 - seen.0);
        });
    }
    assert!(farthest >= 1200.0, "{farthest}");
}

#[test]
fn an_estimate_carries_motion_on_for_half_a_second() {
    let (mut game, _, hand) = playing(protocol(), secs(1));
    game.set_links(Link::new().delay(ms(100)), Link::new().delay(ms(100)));
    game.run_with(secs(3), turn(hand));
    game.set_links(Link::dead(), Link::dead());
    game.run_with(ms(150), turn(hand));
    let (client, mut steps) = (&mut game.players[0].client, Vec::new());
    let newest = client.world().get::<Hand>(hand).unwrap().0;
    for _ in 0..100 {
        client.update().unwrap();
        while let Some(tick) = client.next_tick() {
            let ahead = tick.tick().get() as f32 - 1.0 - newest;
            steps.push((ahead, tick.estimate().get::<Hand>(hand).unwrap().0 - newest));
        }
        game.network.advance(ms(10));
    }
    assert!(steps[0].0 < 50.0 && steps[steps.len() - 1].0 > 51.0);
    assert!(steps.iter().all(|(ahead, moved)| (ahead.min(50.0) - moved).abs() < 0.01), "{steps:?}");
}
