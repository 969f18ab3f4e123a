//! Crowded rooms, whose members share bodies and the models for them.

use std::collections::BTreeSet;

use rand::{Rng, SeedableRng};
use tickwire::world::Room;
use tickwire::{Client, Entity, Protocol, Server, Wire};

use crate::game::*;
use crate::random::Random;

#[derive(Wire, Debug, PartialEq)]
struct Marcher {
    paces: u32,
    banner: tickwire::Name,
}

/// More than a client keeps models for.
const ROOMS: u32 = 20;
const CLIENTS: usize = 6;

/// Each room has a pace of its own, so another room's model would decode it wrongly.
fn marcher(entity: Entity, tick: u64) -> Marcher {
    let (id, tick) = (entity.id().unwrap(), tick as u32);
    let banner = format!("banner {}", (id + tick) / 90 % 50).into();
    Marcher { paces: id + tick * (3 + id % ROOMS), banner }
}

#[test]
fn every_state_is_right_while_clients_come_and_go_between_many_rooms() {
    for seed in 0..3 {
        let protocol = Protocol::builder("crowds").tick_rate(30).component::<Marcher>();
        let protocol = protocol.build().unwrap();
        let mut game = Game::with(seed, Server::builder(protocol.clone()));
        let mut random = Random::seed_from_u64(seed);
        for _ in 0..CLIENTS {
            let client =
                game.admit_as(Client::builder(protocol.clone()).count_bytes(), awful(0.05));
            (0..ROOMS).for_each(|room| game.world().enter_room(client, Room(room)));
        }
        let all = Vec::from_iter((0..10 * ROOMS).map(|id| {
            let entity = game.world().spawn_as(id, ()).unwrap();
            game.world().set_room(entity, Room(id % ROOMS));
            entity
        }));
        let (mut absences, mut fresh) = (BTreeSet::new(), 0);
        for tick in 1..=900 {
            let index = random.random_range(0..CLIENTS);
            let (client, room) = (game.id(index), Room(random.random_range(0..ROOMS)));
            match random.random_range(0..200) {
                0 => game.players[index].client.resync(),
                1..20 if absences.insert((client, room)) => game.world().leave_room(client, room),
                20..36 => {
                    if let Some((client, room)) = absences.pop_first() {
                        game.world().enter_room(client, room);
                    }
                }
                _ => {}
            }
            game.tick_with(|world| {
                all.iter().for_each(|&it| world.insert(it, marcher(it, tick)).unwrap());
            });
            let client = &game.players[index].client;
            for (entity, shown) in client.world().query::<&Marcher>() {
                let confirmed = client.confirmed_tick(entity).unwrap().get();
                assert_eq!(*shown, marcher(entity, confirmed), "seed {seed}, tick {tick}");
                fresh += usize::from(confirmed + 10 > tick);
            }
        }
        assert!(fresh > 900 * all.len() * 2 / 3, "seed {seed}: {fresh}");
        assert!(game.clients().all(|client| client.breakdown().unwrap().model() > 0.0));
    }
}
