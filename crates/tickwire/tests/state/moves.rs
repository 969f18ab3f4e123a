//! Entities that move to other pages, and why a client is told that one has gone.

use std::collections::BTreeMap;

use rand::{Rng, SeedableRng};
use tickwire::sim::Link;
use tickwire::world::{Room, Visibility};
use tickwire::{Change, Client, Departure, Entity, Server};

use crate::game::*;
use crate::random::Random;

fn despawns(game: &mut Game) -> Vec<(Entity, Departure)> {
    let despawn = |change| match change {
        Change::Despawned(entity, why) => Some((entity, why)),
        _ => None,
    };
    game.changes(0).into_iter().filter_map(despawn).collect()
}

/// A client in rooms 0 to 2, that sees at any distance.
fn game(seed: u64, link: Link) -> Game {
    let protocol = protocol().build().unwrap();
    let mut game = Game::with(seed, Server::builder(protocol.clone()).timeout(ms(60_000)));
    let client = game.admit_as(Client::builder(protocol).timeout(ms(60_000)), link);
    (0..3).for_each(|room| game.world().enter_room(client, Room(room)));
    game.world().look_from(client, [0.0; 3]);
    game
}

#[test]
fn what_stays_in_view_stays_in_the_world_however_slowly_its_move_arrives() {
    let moves: [fn(&mut Game, &[Entity]); 2] = [
        |game, all| all.iter().for_each(|&it| game.world().set_room(it, Room(1))),
        |game, _| game.world().set_view_distance(1e6),
    ];
    for relocate in moves {
        let mut game = game(1, distant().rate(64_000));
        let place =
            |index: usize| Position([0, 1 << 20].map(|it| (noise(index + it) % 9999) as f32));
        let all = Vec::from_iter((0..6000).map(|index| game.world().spawn(place(index))));
        game.settle();
        game.changes(0);
        relocate(&mut game, &all);
        let moved = game.server.tick();
        game.run_ticks_until(3000, |game| {
            assert_eq!(game.players[0].client.world().len(), all.len());
            game.players[0].client.whole_tick() > Some(moved)
        });
        assert!(game.server.tick().get() > moved.get() + 150, "the link is not slow enough");
        assert_eq!(game.changes(0), []);
    }
}

#[test]
fn an_entity_that_ends_during_its_move_goes_with_its_reason_though_no_tick_is_whole() {
    let mut game = game(1, distant().rate(100_000));
    let [destroyed, hidden] = [0, 0].map(|_| game.world().spawn(Position([0.0; 2])));
    game.settle();
    game.changes(0);
    (0..2000).for_each(|_| _ = game.world().spawn(Health(0)));
    game.set_link(0, Link::dead());
    let start = game.server.tick();
    for tick in 0..250 {
        game.tick_with(|world| {
            for (entity, mut health) in world.query_mut::<&mut Health>() {
                health.0 = noise(tick * 4000 + entity.id().unwrap() as usize);
            }
            match tick {
                0 => [destroyed, hidden].into_iter().for_each(|it| world.set_room(it, Room(1))),
                2 => _ = world.despawn(destroyed),
                3 => world.set_visibility(hidden, Visibility::Hidden),
                _ => {}
            }
        });
        if tick == 5 {
            game.set_link(0, distant().rate(100_000));
        }
        assert!(game.players[0].client.whole_tick() <= Some(start));
    }
    let mut despawns = despawns(&mut game);
    despawns.sort_by_key(|&(entity, _)| entity);
    assert_eq!(despawns, [(destroyed, Departure::Destroyed), (hidden, Departure::OutOfView)]);
}

/// A client's own slots change hands at once, and a page that it has not heard from keeps its entities.
#[test]
fn what_comes_and_goes_many_times_is_gone_in_the_end() {
    for seed in 0..12 {
        let (mut game, mut random) = (game(seed, awful(0.4)), Random::seed_from_u64(seed));
        game.world().set_view_distance(10.0);
        // Each is too large to share a datagram with many others, so their pages travel apart.
        let ballast = |seed| Bag { items: Vec::new(), note: noise(seed).to_string().repeat(50) };
        let all = Vec::from_iter((0..12).map(|_| game.world().spawn(Position([0.0; 2]))));
        for tick in 0..400 {
            game.tick_with(|world| {
                for &entity in &all {
                    world.insert(entity, ballast(random.random_range(0..99))).unwrap();
                    let ways = [Visibility::Normal, Visibility::AtAnyDistance, Visibility::Hidden];
                    match random.random_range(0..8) {
                        _ if tick % 40 >= 20 => world.set_visibility(entity, Visibility::Hidden),
                        way @ 0..3 => world.set_visibility(entity, ways[way]),
                        3 => world.set_room(entity, Room(random.random_range(0..4))),
                        _ => {}
                    }
                }
            });
            if tick % 40 == 39 {
                game.settle();
                assert!(game.players[0].client.world().is_empty(), "seed {seed}, tick {tick}");
            }
        }
    }
}

/// Outages last long enough for slots and pages to change hands several times.
#[test]
fn only_what_has_left_is_despawned_and_with_the_reason_that_it_had() {
    let mut checked = 0;
    for seed in 0..40 {
        let (mut game, mut random) = (game(seed, awful(0.1)), Random::seed_from_u64(seed));
        let (mut visible, mut gone) = (Vec::new(), BTreeMap::new());
        for tick in 0..700 {
            if tick % 70 == 0 {
                let links = [Link::dead(), awful(0.3), distant().rate(40_000), distant()];
                game.set_link(0, links[random.random_range(0..links.len())]);
            }
            game.tick_with(|world| {
                visible.extend((visible.len() < 40).then(|| world.spawn(Position([0.0; 2]))));
                let at = random.random_range(0..visible.len());
                match random.random_range(0..40) {
                    0..5 => {
                        world.despawn(visible[at]);
                        gone.insert(visible.swap_remove(at), Departure::Destroyed);
                    }
                    5..10 => {
                        world.set_room(visible[at], Room(9));
                        gone.insert(visible.swap_remove(at), Departure::OutOfView);
                    }
                    10 if seed % 2 == 0 => world.set_view_distance((at % 2 == 0).then_some(9.0)),
                    _ => world.set_room(visible[at], Room(random.random_range(0..3))),
                }
            });
            for (entity, why) in despawns(&mut game) {
                assert_eq!(Some(&why), gone.get(&entity), "seed {seed}, tick {tick}, {entity}");
                checked += 1;
            }
        }
        game.set_link(0, distant());
        game.settle();
        assert!(despawns(&mut game).iter().all(|(entity, why)| gone.get(entity) == Some(why)));
        assert_eq!(game.players[0].client.world().len(), visible.len(), "seed {seed}");
    }
    assert!(checked > 2000, "{checked}");
}
