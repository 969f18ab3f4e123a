//! Whole ticks in a world whose changes are larger than a datagram.

use tickwire::sim::Link;
use tickwire::world::Group;
use tickwire::{Client, Entity, Protocol, Server, Wire, World};

use crate::game::*;

#[derive(Wire, Debug, PartialEq)]
struct Minimap(Vec<u8>);

/// Changes every tick, unless `period` says otherwise.
fn minimap(entity: Entity, tick: u64, bytes: usize, period: u64) -> Minimap {
    let seed = (entity.id().unwrap() as usize) << 20 | ((tick / period) as usize) << 8;
    Minimap((0..bytes).map(|at| noise(seed * 31 + at) as u8).collect())
}

/// Returns how many of 300 ticks the client held whole. Each is compared with the server's.
fn whole_ticks(link: Link, steps: bool, maps: &[(usize, u64)], group: Option<Group>) -> usize {
    let protocol = Protocol::builder("maps").tick_rate(30).component::<Minimap>();
    let protocol = protocol.component::<Health>().build().unwrap();
    let (mut game, client) =
        (Game::with(1, Server::builder(protocol.clone())), Client::builder(protocol));
    game.admit_as(if steps { client.step_snapshots() } else { client }, link);
    let clock = game.world().spawn(Health(0));
    let entities = Vec::from_iter(maps.iter().map(|_| game.world().spawn(())));
    entities.iter().for_each(|&entity| game.world().set_group(entity, group));
    // One map after another starts to change, so that their messages are out of step.
    let expected = |index: usize, tick: u64| {
        let (bytes, period) = maps[index];
        minimap(entities[index], tick.max(20 + 2 * index as u64), bytes, period)
    };
    let check = |world: &World, tick: u64| {
        assert_eq!(world.get(clock), Some(&Health(tick as u32)));
        for (index, &entity) in entities.iter().enumerate() {
            assert!(world.get(entity) == Some(&expected(index, tick)), "tick {tick}");
        }
    };
    let mut whole = std::collections::BTreeSet::new();
    for tick in 1..=400 {
        game.tick_with(|world| {
            world.insert(clock, Health(tick as u32)).unwrap();
            for (index, &entity) in entities.iter().enumerate() {
                world.insert(entity, expected(index, tick)).unwrap();
            }
        });
        let client = &mut game.players[0].client;
        loop {
            let stepped = client.next_snapshot();
            if let Some(tick) = client.whole_tick() {
                check(client.world(), tick.get());
                whole.insert(tick.get());
            }
            if stepped.is_none() {
                break;
            }
        }
    }
    whole.range(101..).count()
}

#[test]
fn on_a_perfect_link_every_tick_is_whole() {
    for steps in [false, true] {
        assert_eq!(whole_ticks(Link::new(), steps, &[(1500, 1)], None), 300);
    }
}

#[test]
fn a_client_that_steps_gets_a_whole_tick_with_each_round_of_large_changes() {
    for (link, least) in [(distant(), 50), (distant().rate(2_000_000), 25), (awful(0.05), 10)] {
        for (maps, group) in [
            (&[(1500, 1)][..], None),
            (&[(20_000, 1)], None),
            (&[(3000, 1), (5000, 1), (2000, 3)], None),
            (&[(700, 1), (700, 1), (700, 2)], Some(Group(1))),
        ] {
            let whole = whole_ticks(link, true, maps, group);
            assert!(whole >= least, "{whole} whole ticks for {maps:?} on {link:?}");
        }
    }
}

#[test]
fn a_large_change_now_and_then_costs_no_whole_tick() {
    assert!(whole_ticks(distant(), true, &[(5000, 20)], None) >= 297);
}
