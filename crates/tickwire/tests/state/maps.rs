//! Changing the map, and asking for the whole state again.

use tickwire::snapshot::Standing;
use tickwire::{Change, ClientEvent, Departure, ServerEvent};

use crate::game::*;

fn maps(game: &mut Game, client: usize) -> Vec<String> {
    let events = std::iter::from_fn(|| game.players[client].client.poll_event());
    let maps = events.filter_map(|event| match event {
        ClientEvent::MapChanged(map) => Some(map),
        _ => None,
    });
    maps.collect()
}

#[test]
fn a_new_map_drops_nobody_and_waits_for_each_client() {
    for seed in 0..8 {
        let mut game = Game::pair(seed, awful(0.2));
        let slow = game.admit(awful(0.2));
        let old = game.world().spawn(Health(1));
        game.settle();
        game.changes(0);

        game.server.change_map("harbour").unwrap();
        game.world().clear();
        let new = game.world().spawn(Health(2));
        game.run_ticks(60);
        assert_eq!([0, 1].map(|client| maps(&mut game, client)), [["harbour"]; 2]);
        assert_eq!(game.changes(0), [Change::Despawned(old, Departure::Reset)]);

        game.players[0].client.map_loaded();
        game.run_ticks(600);
        assert_eq!(game.players[0].client.world().entities().collect::<Vec<_>>(), [new]);
        assert!(game.players[1].client.world().is_empty());
        assert_eq!(game.server.standing(slow), Some(Standing::Loading));

        game.players[1].client.map_loaded();
        game.settle();
        assert_eq!(game.players[1].client.world().get(new), Some(&Health(2)));
        let events = std::iter::from_fn(|| game.server.poll_event());
        let loaded = events.filter(|event| matches!(event, ServerEvent::MapLoaded { .. }));
        assert_eq!(loaded.count(), 2, "seed {seed}");
    }
}

#[test]
fn having_loaded_one_map_does_not_count_for_the_next() {
    let mut game = Game::new(1);
    game.server.change_map("first").unwrap();
    game.world().spawn(Health(1));
    game.admit(distant());
    game.run_ticks(20);
    assert_eq!(maps(&mut game, 0), ["first"]);
    game.server.change_map("second").unwrap();
    game.run_ticks(20);
    game.players[0].client.map_loaded();
    game.run_ticks(20);
    assert!(game.players[0].client.world().is_empty());
    assert_eq!(maps(&mut game, 0), ["second"]);
    game.players[0].client.map_loaded();
    game.settle();
    assert_eq!(game.players[0].client.world().len(), 1);
}

#[test]
fn a_map_name_over_the_limit_is_refused() {
    let mut game = Game::new(1);
    let longest = "m".repeat(tickwire::limits::MAX_MAP_NAME_BYTES);
    game.server.change_map(&longest).unwrap();
    let error = game.server.change_map(&format!("{longest}m")).unwrap_err();
    assert!(error.to_string().contains("map's name"), "{error}");
    assert_eq!(game.server.map(), Some(&*longest));
}

#[test]
fn a_resync_is_paced_and_never_costs_the_connection() {
    let mut game = Game::pair(1, awful(0.2).rate(1_000_000));
    for index in 0..20_000 {
        game.world().spawn(Health(noise(index)));
    }
    game.settle();
    game.changes(0);
    for _ in 0..40 {
        (0..50).for_each(|_| game.players[0].client.resync());
        let before = game.bytes(0);
        game.run_ticks(3);
        assert!(game.bytes(0) - before < 40_000);
    }
    game.run_ticks(60);
    game.settle();
    let changes = game.changes(0);
    let spawned = changes.iter().filter(|change| matches!(change, Change::Spawned(_)));
    assert_eq!((spawned.count(), game.players[0].client.world().len()), (20_000, 20_000));
    assert!(game.players[0].client.is_connected());
}

/// Serves the clients and runs no tick.
fn pause(game: &mut Game) {
    for _ in 0..40 {
        game.server.update().unwrap();
        game.step_clients();
    }
}

#[test]
fn a_paused_server_shows_a_newcomer_nothing_that_it_has_since_hidden_or_cleared() {
    let mut game = Game::new(1);
    let secret = game.world().spawn(Health(1));
    game.run_ticks(3);
    let newcomer = game.admit(distant());
    game.world().hide_from(secret, newcomer);
    pause(&mut game);
    assert!(game.players[0].client.world().is_empty());

    game.world().spawn(Health(2));
    game.settle();
    game.server.change_map("next").unwrap();
    game.world().clear();
    pause(&mut game);
    assert_eq!(maps(&mut game, 0), ["next"]);
    game.players[0].client.map_loaded();
    pause(&mut game);
    assert!(game.players[0].client.world().is_empty());
}

#[test]
fn a_resync_keeps_the_view_from_where_a_followed_entity_last_was() {
    let mut game = Game::pair(1, distant());
    let (client, [player, _]) =
        (game.id(0), [500.0, 501.0].map(|x| game.world().spawn(Position([x, 0.0]))));
    game.world().set_view_distance(10.0);
    game.world().follow(client, player);
    game.settle();
    game.world().despawn(player);
    game.players[0].client.resync();
    game.run_ticks(30);
    assert_eq!(game.players[0].client.world().len(), 1);
}

#[test]
fn clients_start_over_when_the_world_is_replaced() {
    let mut game = Game::pair(1, distant());
    (0..5).for_each(|health| _ = game.world().spawn(Health(health)));
    game.settle();
    *game.world() = tickwire::World::new(game.server.protocol().schema());
    let entity = game.world().spawn(Health(9));
    game.run_ticks(30);
    let world = game.players[0].client.world();
    assert_eq!((world.len(), world.get(entity)), (1, Some(&Health(9))));
}
