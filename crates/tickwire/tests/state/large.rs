//! Large worlds, large components, and small edits of them.

use std::collections::HashMap;

use tickwire::snapshot::{Budget, Meter};
use tickwire::world::{Room, Visibility};
use tickwire::{Component, Name, Protocol, Server, ServerEvent, Wire};

use crate::game::*;

fn bag(items: usize, seed: usize) -> Bag {
    let item = |index| Item {
        name: Name::from(format!("item {}", noise(index) % 40)),
        count: noise(seed + index),
    };
    Bag { items: (0..items).map(item).collect(), note: String::new() }
}

#[test]
fn a_component_larger_than_a_datagram_arrives_whole_and_holds_nothing_up() {
    for seed in 0..4 {
        let budget = [Budget::FollowLink, Budget::AtMost(10_000)][seed as usize % 2];
        let mut game =
            Game::with(seed, Server::builder(protocol().build().unwrap()).budget(budget));
        game.admit(awful(0.2));
        let versions = [0, 1, 2].map(|version| bag(8000, version << 20));
        let [chest, clock] = [0, 0].map(|_| game.world().spawn(Health(0)));
        game.settle();
        let mut clock_readings = std::collections::BTreeSet::new();
        for tick in 0..150 {
            game.tick_with(|world| {
                world.insert(clock, Health(tick)).unwrap();
                if tick % 50 == 0 {
                    world.insert(chest, versions[tick as usize / 50].clone()).unwrap();
                }
            });
            let world = game.players[0].client.world();
            assert!(world.get(chest).is_none_or(|bag| versions.contains(bag)), "seed {seed}");
            clock_readings.insert(world.get::<Health>(clock).unwrap().0);
        }
        assert!(clock_readings.len() > 75, "seed {seed}: {}", clock_readings.len());
        game.settle();
        assert!(game.players[0].client.world().get(chest) == Some(&versions[2]), "seed {seed}");
    }
}

#[test]
fn one_lost_datagram_spoils_only_its_own_part_of_a_snapshot() {
    let mut game = Game::pair(1, distant());
    let herd: Vec<_> = (0..4000).map(|_| game.world().spawn(Health(0))).collect();
    let mut fresh = 0;
    for tick in 0..200 {
        game.set_link(0, distant().loss(if tick < 100 { 0.0 } else { 0.1 }));
        game.tick_with(|world| {
            for (index, (_, mut health)) in world.query_mut::<&mut Health>().enumerate() {
                health.0 = noise(tick * 4000 + index);
            }
        });
        let client = &game.players[0].client;
        let is_fresh = |&&entity: &&_| client.confirmed_tick(entity) == client.latest_tick();
        fresh += if tick < 100 { 0 } else { herd.iter().filter(is_fresh).count() };
    }
    assert!((320_000..400_000).contains(&fresh), "{fresh}");
}

#[test]
fn an_entity_over_the_limit_is_reported_and_keeps_its_last_state() {
    let mut game = Game::pair(1, distant());
    let entity = game.world().spawn((Bag { items: Vec::new(), note: "short".into() }, Health(1)));
    game.settle();
    game.world().get_mut::<Bag>(entity).unwrap().note = "x".repeat(17 << 20);
    game.world().insert(entity, Health(2)).unwrap();
    game.settle();
    assert_eq!(game.players[0].client.world().get::<Bag>(entity).unwrap().note, "short");
    game.world().insert(entity, Bag::default()).unwrap();
    game.settle();
    assert_eq!(game.players[0].client.world().get(entity), Some(&Health(2)));
    let mut events = std::iter::from_fn(|| game.server.poll_event());
    assert!(events.any(|event| matches!(event, ServerEvent::Warning(warning) if warning.to_string().contains("over 16777216"))));
}

/// What each edit costs beyond a snapshot in which nothing changes.
fn edit_costs<T>(value: T, edits: &[fn(&mut T)]) -> Vec<usize>
where
    T: Wire + Component + PartialEq,
{
    let mut meter =
        Meter::new(Protocol::builder("edits").component::<T>().build().unwrap().schema()).unwrap();
    let (entity, mut snapshots) = (meter.world_mut().spawn(value), 0..);
    let mut send = |edit: &fn(&mut T)| {
        edit(meter.world_mut().get_mut(entity).unwrap());
        let reading = meter.send(None);
        let bytes = reading.bytes();
        meter.deliver(reading).unwrap();
        meter.acknowledge(snapshots.next().unwrap());
        assert!(meter.client_world().get::<T>(entity) == meter.world().get(entity));
        bytes
    };
    let nothing: fn(&mut T) = |_| {};
    let idle = [nothing; 4].iter().map(&mut send).last().unwrap();
    edits.iter().map(|edit| send(edit).saturating_sub(idle)).collect()
}

#[test]
fn one_changed_item_of_a_thousand_costs_a_few_bytes() {
    #[derive(Wire, PartialEq)]
    struct Ledger(HashMap<u32, u16>);
    #[derive(Wire, PartialEq)]
    struct Page(String);

    let list = edit_costs(
        bag(1000, 0),
        &[
            |bag| bag.items[617].count += 1,
            |bag| _ = bag.items.remove(40),
            |bag| bag.items.insert(300, Item { name: "item 3".into(), count: 1 }),
            |bag| bag.items.truncate(900),
        ],
    );
    let map = edit_costs(
        Ledger((0..1000).map(|key| (key * 7, noise(key as usize) as u16)).collect()),
        &[
            |map| *map.0.get_mut(&700).unwrap() ^= 1,
            |map| _ = map.0.remove(&1400),
            |map| _ = map.0.insert(3, 3),
        ],
    );
    let text = edit_costs(
        Page((0..1000).map(|index| char::from(b'a' + (noise(index) % 26) as u8)).collect()),
        &[|page| page.0.insert(500, '!'), |page| _ = page.0.remove(20), |page| page.0.push('.')],
    );
    assert!(
        [&list, &map, &text].into_iter().flatten().all(|&bytes| bytes <= 16),
        "{list:?} {map:?} {text:?}"
    );
}

#[test]
fn a_world_at_rest_costs_the_same_whatever_its_size() {
    let cost = |entities| {
        let mut game = Game::pair(1, distant());
        (0..entities).for_each(|index| _ = game.world().spawn(Health(noise(index))));
        game.settle();
        game.run_ticks(200);
        let before = game.bytes(0);
        game.run_ticks(100);
        game.bytes(0) - before
    };
    let (small, large) = (cost(1), cost(30_000));
    assert!(large < small + small / 5 && large < 100 * 30, "{small}, {large}");
}

#[test]
fn the_model_is_renewed_when_the_game_changes() {
    let mut game = Game::pair(1, distant());
    (0..300).for_each(|_| _ = game.world().spawn(Health(0)));
    let mut tick = 0;
    let mut bytes_per_change = |ticks: u64, choices: [u32; 2]| {
        let before = game.bytes(0);
        for _ in 0..ticks {
            tick += 1;
            game.tick_with(|world| {
                for (index, (_, mut health)) in world.query_mut::<&mut Health>().enumerate() {
                    health.0 = choices[noise(tick * 300 + index) as usize % 2];
                }
            });
        }
        (game.bytes(0) - before) as f64 / (300 * ticks) as f64
    };
    // One bit of news for each entity, with the packet's header on top.
    for choices in [[3, 900], [500, 40]] {
        let (fresh, _, learned) = (
            bytes_per_change(10, choices),
            bytes_per_change(600, choices),
            bytes_per_change(50, choices),
        );
        assert!(learned < 0.25 && fresh > 2.0 * learned, "{choices:?}: {fresh}, {learned}");
    }
}

/// Enough work that the server thins out its baselines, and clients share the state of pages.
#[test]
fn many_clients_on_mixed_links_stay_right_while_entities_come_and_go() {
    let mut game = Game::new(1);
    for client in 0..14 {
        game.admit(tickwire::sim::Link::new().delay(ms(17 * (client % 7))).loss(0.03));
    }
    let herd: Vec<_> = (0..2000).map(|_| game.world().spawn(Health(0))).collect();
    let room =
        |tick: u32, index: usize| (index % 256 == 7 && tick / 20 % 2 == 1).then_some(Room(1));
    let first = game.server.tick().get() + 1;
    for tick in 0..200 {
        game.tick_with(|world| {
            for (index, &entity) in herd.iter().enumerate() {
                world.insert(entity, Health(tick * index as u32)).unwrap();
                let hidden = index % 256 == 9 && tick / 15 % 2 == 1;
                world.set_visibility(
                    entity,
                    if hidden { Visibility::Hidden } else { Visibility::Normal },
                );
                world.set_room(entity, room(tick, index));
            }
        });
        let client = &game.players[tick as usize % 14].client;
        for (entity, health) in client.world().query::<&Health>() {
            let then = client.confirmed_tick(entity).unwrap().get() - first;
            assert_eq!(health.0, then as u32 * entity.id().unwrap());
        }
    }
    game.settle();
    assert!(game.clients().all(|client| client.world().len() == 2000 - 16));
}

#[test]
fn many_who_teleport_at_once_take_turns_and_soon_see_their_new_places() {
    let server = tickwire::Server::builder(protocol().build().unwrap());
    let mut game = Game::with(1, server.budget(tickwire::snapshot::Budget::Unlimited));
    game.world().set_view_distance(50.0);
    let [_, far] = [0.0, 1000.0].map(|x| {
        Vec::from_iter((0..2000).map(|at| game.world().spawn(Position([x, at as f32 * 0.01]))))
    });
    let clients = Vec::from_iter((0..12).map(|_| game.admit(tickwire::sim::Link::new())));
    clients.iter().for_each(|&client| game.world().look_from(client, [0.0; 3]));
    game.settle();
    clients.iter().for_each(|&client| game.world().look_from(client, [1000.0, 0.0, 0.0]));
    let arrived = Vec::from_iter((0..4).map(|_| {
        game.step();
        assert!(game.clients().all(|client| client.world().len() == 2000));
        game.clients().filter(|it| far.iter().all(|&entity| it.world().contains(entity))).count()
    }));
    assert_eq!(arrived, [4, 8, 12, 12]);
}
