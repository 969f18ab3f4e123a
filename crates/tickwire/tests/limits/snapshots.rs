//! Ticks, and how large a world and its entities can be.

use std::time::Duration;

use tickwire::sim::{Link, Network};
use tickwire::snapshot::Budget;
use tickwire::world::{Group, Room};
use tickwire::{Entity, Name, Server, Wire};

use crate::game::*;

#[derive(Wire, Debug, PartialEq)]
struct Count(u64);

fn sees(game: &Game, entity: Entity) -> bool {
    game.players[0].client.world().contains(entity)
}

#[test]
fn the_tick_rate_goes_from_1_to_1000() {
    for rate in [1, 1000] {
        let mut game = Game::pair(protocol().tick_rate(rate).component::<Count>());
        let entity = game.server.world_mut().spawn(Count(0));
        game.run_with(secs(3), |tick| tick.get_mut::<Count>(entity).unwrap().0 += 1);
        game.run(secs(1));
        assert_eq!(game.client().world().get(entity), Some(&Count(3 * u64::from(rate))));
    }
    for rate in [0, 1001] {
        assert_refused(protocol().tick_rate(rate).build(), "must be from 1 to 1000");
    }
}

#[test]
fn a_tick_runs_on_1_to_256_threads() {
    let server = |threads| Server::builder(protocol().build().unwrap()).threads(threads);
    for threads in [1, 256] {
        Network::new(1).listen(server(threads)).unwrap().step();
    }
    for threads in [0, 257] {
        assert_refused(Network::new(1).listen(server(threads)), "must be from 1 to 256");
    }
}

#[test]
fn an_entity_holds_16_mib() {
    let mut game = Game::pair(protocol().component::<Blob>());
    // The list itself counts for a number.
    let [largest, over] = [8, 7].map(|less| Blob(vec![1; 16 * MIB - less]));
    let [largest, over] = [largest, over].map(|blob| game.server.world_mut().spawn(blob));
    game.run_until(secs(60), |game| sees(game, largest));
    game.run(secs(1));
    assert!(
        game.players[0].client.world().get::<Blob>(largest) == game.server.world().get(largest)
    );
    assert!(!sees(&game, over));
    assert_says(
        game.warnings().concat(),
        "16777217 bytes, and is not sent while it is over 16777216",
    );
}

#[test]
#[ignore = "takes long, to code 66 MiB"]
fn a_group_of_more_than_32_mib_travels_in_parts() {
    for (size, is_whole) in [(10 * MIB, true), (12 * MIB, false)] {
        let mut game = Game::pair(protocol().component::<Blob>());
        for seed in 0..3 {
            let entity = game.server.world_mut().spawn(Blob(noise(seed, size)));
            game.server.world_mut().set_group(entity, Group(1));
        }
        game.run_until(secs(120), |game| !game.players[0].client.world().is_empty());
        assert_eq!(game.client().world().len() == 3, is_whole);
        game.run_until(secs(120), |game| game.players[0].client.world().len() == 3);
        assert_eq!(game.warnings().concat().contains("group 1 travels in parts"), !is_whole);
    }
}

#[test]
fn a_priority_goes_from_a_64th_to_64() {
    let updates = |own: f32, others: f32| {
        let server = Server::builder(protocol().component::<Blob>().build().unwrap());
        let mut game = Game::new(server.budget(Budget::AtMost(6000)));
        game.join(game.builder(), Link::new());
        let world = game.server.world_mut();
        let crowd = Vec::from_iter((0..20).map(|_| world.spawn(Blob::default())));
        crowd.iter().for_each(|&entity| world.set_priority(entity, others));
        world.set_priority(crowd[0], own);
        let mut seen = std::collections::BTreeSet::new();
        for frame in 0..500 {
            for &entity in &crowd {
                game.server.world_mut().insert(entity, Blob(noise(frame, 40))).unwrap();
            }
            game.step_with(|_| {});
            seen.extend(game.client().world().get::<Blob>(crowd[0]).map(|it| it.0.clone()));
        }
        seen.len()
    };
    let [lowest, highest] = [1.0 / 64.0, 64.0];
    assert_eq!(updates(0.0, lowest), updates(lowest, lowest));
    assert!(updates(lowest * 2.0, lowest) > updates(lowest, lowest));
    assert_eq!(updates(f32::INFINITY, highest), updates(highest, highest));
    assert!(updates(highest / 2.0, highest) < updates(highest, highest));
}

#[test]
fn a_world_has_65536_pages() {
    let mut game = Game::pair(protocol().component::<Count>());
    let id = game.id(0);
    let [last, over] = [0..65_536, 65_536..65_537].map(|rooms| {
        let world = game.server.world_mut();
        world.enter_room(id, Room(rooms.end - 1));
        rooms.fold(Entity::NONE, |_, room| {
            let entity = world.spawn(Count(0));
            world.set_room(entity, Room(room));
            entity
        })
    });
    game.run(ms(200));
    assert!(sees(&game, last) && !sees(&game, over));
    assert_eq!(game.warnings().len(), 1);
    assert_says(&game.warnings()[0], "65536 pages");
    // It needs no change of its own to take a place that has become free.
    game.server.world_mut().despawn(last);
    game.run(secs(1));
    assert!(sees(&game, over));
}

#[test]
fn a_name_of_up_to_255_bytes_travels_once() {
    #[derive(Wire, Debug, PartialEq)]
    struct Label(Name);

    for (len, is_numbered) in [(255, true), (256, false)] {
        let mut game = Game::pair(protocol().component::<Label>());
        let name = |seed| {
            let text = String::from_iter(noise(seed, len).iter().map(|it| char::from(it % 128)));
            Label(text.as_str().into())
        };
        let entity = game.server.world_mut().spawn(Label("".into()));
        let mut cost = |seed| {
            let before = game.client().stats().received_bytes;
            game.server.world_mut().insert(entity, name(seed)).unwrap();
            game.run(ms(100));
            assert_eq!(game.client().world().get(entity), Some(&name(seed)));
            game.client().stats().received_bytes - before
        };
        let [first, _, _, again] = [1, 2, 3, 1].map(&mut cost);
        assert_eq!(again + 150 < first, is_numbered, "{first} bytes, then {again}");
    }
}

#[test]
fn a_client_that_acknowledges_nothing_is_sent_200_snapshots() {
    let protocol = protocol().tick_rate(500).component::<Count>().build().unwrap();
    let mut game = Game::new(Server::builder(protocol).budget(Budget::Unlimited));
    game.frame = Stage::together(ms(2));
    game.join(game.builder(), Link::new());
    let entity = game.server.world_mut().spawn(Count(0));
    game.run(secs(1));
    game.set_links(Link::dead(), Link::new());
    let count = |game: &mut Game, span| {
        game.run_with(span, |tick| tick.get_mut::<Count>(entity).unwrap().0 += 1);
        game.client().world().get::<Count>(entity).unwrap().0
    };
    let seen = count(&mut game, ms(800));
    assert!((170..=200).contains(&seen), "{seen}");
    game.set_links(Link::new(), Link::new());
    assert!(count(&mut game, secs(2)) > 1390);
}

#[test]
#[ignore = "takes long, to code 70 MiB"]
fn snapshots_of_64_mib_wait_for_a_client_that_takes_them_one_at_a_time() {
    let mut game = Game::new(Server::builder(protocol().component::<Blob>().build().unwrap()));
    game.join(game.builder().step_snapshots(), Link::new());
    // The server sends no state before the client has taken the start of the join.
    game.run(ms(100));
    while game.client().next_snapshot().is_some() {}
    for seed in 1..=5 {
        game.server.world_mut().spawn(Blob(noise(seed, 14 * MIB)));
        let due = seed * 14 * MIB as u64;
        game.run_until(secs(60), |game| game.players[0].client.stats().received_bytes > due);
        game.run(secs(5));
        assert_eq!(game.client().world().len(), usize::from(seed == 5));
    }
}

#[test]
#[ignore = "takes minutes and gigabytes"]
fn a_client_holds_about_1_gib_of_state() {
    let protocol = protocol().component::<Blob>().build().unwrap();
    let mut game = Game::new(Server::builder(protocol).timeout(Duration::MAX));
    game.join(game.builder(), Link::new());
    let mut held = 0;
    while game.client().is_connected() {
        assert!(held < 1024, "it holds {held} MiB");
        let entity = game.server.world_mut().spawn(Blob(vec![(held / 15) as u8; 15 * MIB]));
        game.run_until(secs(60), |it| sees(it, entity) || !it.players[0].client.is_connected());
        held += 15;
    }
    assert!(held > 960, "it ended at {held} MiB");
    assert_says(game.client().reason().unwrap(), "more than 1 GiB");
}

#[test]
#[ignore = "takes gigabytes"]
fn entities_that_hold_the_same_count_in_full() {
    let protocol = protocol().component::<Blob>().build().unwrap();
    let mut game = Game::new(Server::builder(protocol).timeout(Duration::MAX));
    game.join(game.builder(), Link::new());
    (0..1100).for_each(|_| _ = game.server.world_mut().spawn(Blob(vec![0; MIB])));
    game.run_until(secs(60), |game| !game.players[0].client.is_connected());
    assert_says(game.client().reason().unwrap(), "more than 1 GiB");
}

#[test]
fn of_the_unread_warnings_256_are_kept() {
    let mut game = Game::pair(protocol().component::<Count>());
    (0..257).for_each(|id| game.server.world_mut().set_priority(Entity::from_id(id), 2.0));
    game.run(ms(10));
    assert_eq!(game.warnings().len(), 256);
    assert_says(&game.warnings()[255], "entity 255 ");
}
