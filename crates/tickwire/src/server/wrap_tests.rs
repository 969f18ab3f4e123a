//! Storms with counters that no game could bring to their wraps in the time of a test.

#[allow(dead_code)]
#[path = "../../tests/soak/games/mod.rs"]
mod games;

use self::games::state::StateGame;
use self::games::state::game::Body;
use self::games::weather::Weather;
use self::games::{Soak, ms, secs};

fn game(seed: u64) -> StateGame {
    let mut game = StateGame::new(Weather::new(seed), 30, 15);
    game.is_endless = true;
    game
}

/// At 2^20 the ids of predicted spawns start over, and at 2^24 an `f32` would lose count.
#[test]
fn ticks_and_snapshot_numbers_pass_each_width() {
    for bits in [16, 20, 24, 32, 45] {
        let (mut game, wrap) = (game(bits), 1 << bits);
        game.host.server.clock.skip(wrap - 90);
        game.host.server.snapshots.as_mut().unwrap().skip_to(wrap - 45);
        game.storm(secs(6), ms(600));
        game.settle();
        game.follows_a_longer_route();
        assert!(game.players[0].client.latest_tick().unwrap().get() > wrap);
    }
}

#[test]
fn event_numbers_request_ids_and_client_ids_pass_each_width() {
    for bits in [16, 32, 46] {
        let (mut game, wrap) = (game(bits), 1 << bits);
        game.settle();
        let server = &mut game.host.server;
        server.events.skip_to(wrap - 10);
        server.endpoint.skip_serials_to(wrap - 1);
        server.calls.requests().skip_to(wrap - 3);
        game.players
            .iter_mut()
            .for_each(|player| player.client.calls().requests().skip_to(wrap - 3));
        (0..2).for_each(|_| game.join(None));
        game.storm(secs(8), ms(600));
        game.settle();
        assert!(game.players[0].client.calls().requests().next_id().unwrap() > wrap);
        assert!(game.host.server.calls.requests().next_id().unwrap() > wrap);
    }
}

/// The upper ids are for what a client spawns itself: in its own world, or ahead of the server.
#[test]
fn entity_ids_start_over_and_keep_clear_of_the_clients() {
    let mut game = game(1);
    game.settle();
    let own = game.players[0].client.world_mut().spawn(());
    game.players[0].client.world_mut().despawn(own);
    let wrap = own.id().unwrap();
    game.host.server.world_mut().skip_ids_to(wrap - 10);
    game.storm(secs(8), ms(600));
    game.settle();
    let next = game.host.server.world_mut().spawn(Body::default()).id().unwrap();
    assert!(next < 1_000, "the server has come to {next:#x}, and clients start at {wrap:#x}");
}

#[test]
fn a_clients_own_entity_ids_start_over_and_keep_clear_of_its_predictions() {
    let mut game = game(1);
    game.settle();
    let world = game.players[0].client.world_mut();
    let first = world.spawn(()).id().unwrap();
    world.skip_ids_to(crate::Entity::first_provisional_id(0) - 1);
    let [_, next] = [(); 2].map(|()| world.spawn(()));
    assert_eq!(next.id(), Some(first + 1));
}

#[test]
fn a_tick_with_many_predicted_spawns_keeps_them_provisional() {
    let mut world = crate::World::new(game(1).host.server.world().schema());
    world.begin_predicted_tick((1 << 20) - 1);
    assert!((0..300).all(|_| world.spawn(()).is_provisional()));
}
