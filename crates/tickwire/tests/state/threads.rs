//! A tick sends the same bytes on any number of threads.

use rand::{Rng, SeedableRng};
use tickwire::snapshot::Budget;
use tickwire::world::Room;
use tickwire::{Entity, Server};

use crate::game::*;
use crate::random::Random;

const CLIENTS: usize = 40;

/// Every datagram that each client gets, in a match with joins, rooms, owners, churn and loss.
fn datagrams(seed: u64, threads: usize) -> Vec<Vec<Vec<u8>>> {
    let budget = if seed == 0 { Budget::FollowLink } else { Budget::AtMost(12_000) };
    let server = Server::builder(protocol().build().unwrap()).max_clients(CLIENTS);
    let mut game = Game::with(seed, server.budget(budget).threads(threads));
    let mut random = Random::seed_from_u64(seed);
    let place = |random: &mut Random| Position([0; 2].map(|_| random.random_range(0.0..300.0)));
    if seed != 1 {
        game.world().set_view_distance(60.0);
    }
    let mut things = Vec::from_iter((0..600).map(|_| game.world().spawn(place(&mut random))));
    let mut taps = Vec::new();
    for tick in 0..200 {
        if taps.len() < CLIENTS && tick % 2 == 0 {
            let (client, tap) = game.admit_tapped(game.builder(), awful(0.05));
            let hero = game.world().spawn((place(&mut random), Gun { model: 1, ammo: tick }));
            game.world().set_owner(hero, client);
            game.world().enter_room(client, Room(tick % 3));
            taps.push(tap);
        }
        game.tick_with(|world| {
            for (entity, mut position) in world.query_mut::<&mut Position>() {
                position.0[0] += (entity.id().unwrap() % 4) as f32 * 0.3;
            }
            let thing: &mut Entity = &mut things[random.random_range(0..600)];
            world.despawn(*thing);
            let items = vec![Item { name: format!("item {}", tick % 30).into(), count: tick }];
            *thing = world.spawn((place(&mut random), Bag { items, note: tick.to_string() }));
            world.set_room(*thing, Room(tick % 4));
        });
    }
    assert!(game.clients().all(|client| !client.world().is_empty()));
    taps.iter().map(|tap| tap.log().received.clone()).collect()
}

#[test]
fn one_two_and_eight_threads_send_the_same_bytes() {
    for seed in 0..3 {
        let alone = datagrams(seed, 1);
        assert!(alone.iter().all(|datagrams| datagrams.len() > 100));
        for threads in [2, 8] {
            assert!(datagrams(seed, threads) == alone, "seed {seed}, {threads} threads");
        }
    }
}
