//! When ticks run, and when snapshots leave.

use tickwire::limits::MAX_CATCH_UP;
use tickwire::{Protocol, Server};

use crate::game::*;

fn due_ticks(server: &mut Server) -> usize {
    std::iter::from_fn(|| server.next_tick().map(drop)).count()
}

#[test]
fn ticks_keep_their_rate_without_drift() {
    let mut game = Game::with(1, Server::builder(protocol().tick_rate(60).build().unwrap()));
    let start = game.network.now();
    while game.server.tick().get() <= 60 * 600 {
        game.server.wait().unwrap();
        assert_eq!(due_ticks(&mut game.server), 1);
    }
    assert_eq!(game.network.now() - start, ms(600_000));
}

#[test]
fn a_server_that_stalled_catches_up_a_bounded_number_of_ticks() {
    let mut game = Game::new(1);
    assert_eq!(due_ticks(&mut game.server), 1);
    game.network.advance(ms(100));
    assert_eq!(due_ticks(&mut game.server), 3);
    game.network.advance(ms(60_000));
    let most = (MAX_CATCH_UP.as_secs_f64() * 30.0) as usize + 1;
    assert_eq!(due_ticks(&mut game.server), most);
    assert_eq!(game.server.tick().get(), 4 + most as u64);
}

#[test]
fn snapshots_leave_at_the_send_rate() {
    for (tick_rate, send_rate) in [(60, 20), (60, 60), (128, 50), (15, 1)] {
        let protocol = protocol().tick_rate(tick_rate).send_rate(send_rate).build().unwrap();
        let mut game = Game::with(1, Server::builder(protocol));
        game.admit(distant());
        game.settle();
        let mut seen = std::collections::BTreeSet::from([game.players[0].client.latest_tick()]);
        for _ in 0..4 * tick_rate {
            game.run_ticks(1);
            seen.insert(game.players[0].client.latest_tick());
        }
        assert_eq!(seen.len() - 1, 4 * send_rate as usize, "at {tick_rate} Hz");
        assert_eq!(game.players[0].client.server_tick_rate(), Some(tick_rate));
    }
}

#[test]
fn the_callers_own_timestamps_arrive_as_they_are() {
    let mut game = Game::pair(1, distant());
    game.settle();
    for timestamp in [i64::MIN, -5, 0, 16_667, 16_668, 1 << 50, i64::MAX] {
        drop(game.server.step_at(timestamp));
        for _ in 0..3 {
            game.step_clients();
            game.server.update().unwrap();
        }
        assert_eq!(game.players[0].client.timestamp(), Some(timestamp));
    }
}

#[test]
fn a_server_that_has_stopped_ticking_still_delivers_its_last_tick() {
    for seed in 0..10 {
        let mut game = Game::pair(seed, awful(0.5));
        game.tick_with(|world| (0..2000).for_each(|index| _ = world.spawn(Health(noise(index)))));
        for _ in 0..900 {
            game.server.update().unwrap();
            game.step_clients();
        }
        let client = &game.players[0].client;
        assert_eq!(client.whole_tick(), Some(game.server.tick()), "seed {seed}");
        assert_eq!(client.world().len(), 2000);
    }
}

#[test]
fn rates_that_make_no_sense_are_refused() {
    let error = |ticks, sends| {
        Protocol::builder("game").tick_rate(ticks).send_rate(sends).build().unwrap_err().to_string()
    };
    assert!(error(0, 1).starts_with("the tick rate is 0"));
    assert!(error(30, 31).starts_with("the send rate is 31"));
    assert!(error(30, 0).starts_with("the send rate is 0"));
}

#[test]
fn the_meter_counts_what_a_server_really_sends() {
    let step = |world: &mut tickwire::World, tick: usize| {
        _ = world.spawn_as(noise(tick) % 50, Position([0.0; 2]));
        for (entity, mut position) in world.query_mut::<&mut Position>() {
            position.0[0] += (noise(tick / 20 + entity.id().unwrap() as usize) % 30) as f32 / 100.0;
        }
    };
    let (mut game, protocol) = (Game::new(1), protocol().build().unwrap());
    let mut meter = tickwire::snapshot::Meter::new(protocol.schema()).unwrap();
    game.admit_as(tickwire::Client::builder(protocol).count_bytes(), tickwire::sim::Link::new());
    game.step_clients();
    for tick in 0..2000 {
        game.tick_with(|world| step(world, tick));
        step(meter.world_mut(), tick);
        let snapshot = meter.send(None);
        meter.deliver(snapshot).unwrap();
        meter.acknowledge(tick as u64);
    }
    let (sent, metered) =
        (game.players[0].client.breakdown().unwrap().bytes(), meter.breakdown().bytes());
    assert!(sent.abs_diff(metered) < metered / 100, "{sent} and {metered}");
}
