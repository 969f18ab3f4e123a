//! What a client is told about its world.

use tickwire::{Change, Departure, Server, ServerEvent};

use crate::game::*;

#[test]
fn each_kind_of_change_has_its_notice() {
    let mut game = Game::pair(1, distant());
    let (client, schema) = (game.id(0), game.world().schema().clone());
    let [health, position, score] =
        ["Health", "Position", "Score"].map(|name| schema.id_by_name(name).unwrap());
    let entity = game.world().spawn(Health(1));
    let mut after = |edit: &dyn Fn(&mut tickwire::World)| {
        game.tick_with(edit);
        game.settle();
        game.changes(0)
    };
    assert_eq!(after(&|_| {}), [Change::Spawned(entity), Change::Added(entity, health)]);
    assert_eq!(
        after(&|world| world.insert(entity, Position([1.0; 2])).unwrap()),
        [Change::Added(entity, position)]
    );
    assert_eq!(
        after(&|world| world.get_mut::<Health>(entity).unwrap().0 = 2),
        [Change::Changed(entity, health)]
    );
    assert_eq!(after(&|world| world.get_mut::<Position>(entity).unwrap().0[0] += 0.001), []);
    assert_eq!(
        after(&|world| _ = world.remove::<Health>(entity)),
        [Change::Removed(entity, health)]
    );
    assert_eq!(after(&|world| world.set_owner(entity, client)), [Change::Ownership(entity)]);
    assert_eq!(after(&|world| world.set_resource(Score(3))), [Change::Resource(score)]);
    assert_eq!(after(&|world| _ = world.remove_resource::<Score>()), [Change::Resource(score)]);
    assert_eq!(
        after(&|world| _ = world.despawn(entity)),
        [Change::Despawned(entity, Departure::Destroyed)]
    );
}

#[test]
fn changes_merge_while_the_game_does_not_ask() {
    let mut game = Game::pair(1, distant());
    let [stays, goes] = [1, 2].map(|health| game.world().spawn(Health(health)));
    for health in 0..50 {
        game.tick_with(|world| world.insert(stays, Health(health)).unwrap());
    }
    game.world().despawn(goes);
    game.settle();
    let health = game.world().schema().id_of::<Health>().unwrap();
    assert_eq!(game.changes(0), [Change::Spawned(stays), Change::Added(stays, health)]);
}

#[test]
fn the_confirmed_tick_tells_unchanged_from_lost() {
    let mut game = Game::pair(1, distant());
    let entity = game.world().spawn(Health(1));
    game.settle();
    let lag = |game: &Game| {
        game.server.tick().get() - game.players[0].client.confirmed_tick(entity).unwrap().get()
    };
    game.run_ticks(50);
    assert_eq!(lag(&game), 2);
    game.set_link(0, tickwire::sim::Link::dead());
    game.run_ticks(50);
    assert_eq!(lag(&game), 50);
}

#[test]
fn slow_motion_adds_up_on_the_server() {
    let mut game = Game::pair(1, distant());
    let snail = game.world().spawn(Position([0.0; 2]));
    for _ in 0..100 {
        game.tick_with(|world| world.get_mut::<Position>(snail).unwrap().0[0] += 0.001);
    }
    game.settle();
    assert_eq!(game.players[0].client.world().get(snail), Some(&Position([0.1, 0.0])));
}

#[test]
fn a_mistake_in_the_game_is_reported_once_and_has_its_stated_result() {
    #[derive(tickwire::Wire, Debug, PartialEq)]
    struct Dial {
        #[wire(range = 0..=100)]
        level: i32,
    }
    #[derive(tickwire::Wire)]
    struct Unlisted;

    let mut game = Game::with(1, Server::builder(protocol().component::<Dial>().build().unwrap()));
    game.admit(distant());
    let entity = game.world().spawn((Dial { level: 0 }, Position([0.0; 2]), Unlisted));
    for level in 300..320 {
        game.tick_with(|world| {
            world.insert(entity, (Dial { level }, Position([5.0, f32::NAN]))).unwrap();
        });
    }
    game.world().set_priority(tickwire::Entity::from_id(77), 2.0);
    game.settle();

    let world = game.players[0].client.world();
    assert_eq!(world.get(entity), Some(&Dial { level: 100 }));
    assert_eq!(world.get(entity), Some(&Position([5.0, 0.0])));
    let events = std::iter::from_fn(|| game.server.poll_event());
    let warnings: Vec<_> = events
        .filter_map(|event| match event {
            ServerEvent::Warning(warning) => Some(warning.to_string()),
            _ => None,
        })
        .collect();
    assert!(warnings[0].contains("Unlisted` is not in the protocol"), "{warnings:?}");
    assert_eq!(
        warnings[1..],
        [
            "`Position.0[1]` of entity 0 is not a number, and was sent as zero",
            "`Dial.level` of entity 0 is out of range, and was sent as the nearest bound",
            "entity 77 is not in the world, so `set_priority` did nothing",
        ]
    );
}
