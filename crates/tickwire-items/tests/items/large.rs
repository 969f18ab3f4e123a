//! An inventory of 10,000 items.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickwire::snapshot::Meter;
use tickwire_items::{Item, MAX_SLOTS, Notice, Request};

use crate::game::*;

const ITEMS: u32 = 10_000;

/// Stacks in the even slots and instances in the odd ones.
fn hoard(rng: &mut ChaCha8Rng, items: u32, slots: u32) -> Bag {
    let item = |slot| match slot % 4 {
        0 => arrows(rng.random_range(2..=50)),
        2 => Item::stack("gold", rng.random_range(2..=1000)),
        _ => Item::instance("sword", rng.random(), Wear(rng.random())),
    };
    bag(slots, &Vec::from_iter((0..items).map(item)))
}

#[test]
fn one_change_costs_under_24_bytes() {
    type Change = fn(&mut Bag, u32, &mut ChaCha8Rng);
    let changes: [(&str, Change); 5] = [
        ("a count", |bag, at, _| _ = bag.take(at & !1, 1).unwrap()),
        ("a field", |bag, at, _| bag.fields_mut(at | 1).unwrap().0 ^= 1),
        ("an instance goes", |bag, at, _| _ = bag.take(at | 1, 1).unwrap()),
        ("a stack comes", |bag, at, _| {
            bag.put(ITEMS + at / 250, &arrows(7), &catalogue()).unwrap()
        }),
        ("an instance comes", |bag, at, rng| {
            bag.put(at | 1, &sword(rng.random()), &catalogue()).unwrap()
        }),
    ];
    let (mut rng, mut meter) =
        (ChaCha8Rng::seed_from_u64(1), Meter::new(protocol().schema()).unwrap());
    let entity = meter.world_mut().spawn(hoard(&mut rng, ITEMS, ITEMS + 100));
    meter.world_mut().set_owner(entity, Meter::CLIENT);
    let mut snapshots = 0;
    let mut send = |meter: &mut Meter| {
        let reading = meter.send(None);
        let (bytes, model) = (reading.bytes(), meter.breakdown().model());
        meter.deliver(reading).unwrap();
        // Now and then a better model goes along, which is for all changes to come.
        let bytes = bytes - (meter.breakdown().model() - model) as usize;
        meter.acknowledge(snapshots);
        snapshots += 1;
        assert!(meter.client_world().get::<Bag>(entity) == meter.world().get(entity));
        bytes
    };
    println!("the whole: {} bytes", send(&mut meter));
    let mut dearest = 0;
    for (name, change) in changes {
        let costs = Vec::from_iter((0..40).map(|turn| {
            change(meter.world_mut().get_mut(entity).unwrap(), turn * 250 + 17, &mut rng);
            send(&mut meter)
        }));
        println!("{name}: {costs:?}");
        dearest = costs.into_iter().fold(dearest, usize::max);
    }
    assert!(dearest < 24, "{dearest} bytes");
}

#[test]
fn a_resync_at_a_fifth_loss_leaves_the_game_responsive() {
    for seed in 0..10 {
        let hoard = hoard(&mut ChaCha8Rng::seed_from_u64(seed), ITEMS, ITEMS + 100);
        let mut game = Game::new(seed, tickwire_items::Clerk::new(&catalogue())).with([hoard]);
        let (own, link) = (game.players[0].bag, distant().loss(0.2).rate(2_000_000));
        game.network.set_link(game.players[0].client.local_addr(), link);
        game.run(ms(10_000));
        game.players[0].notices.clear();
        game.players[0].client.resync();
        let (mut frames, mut stalest) = (0, 0);
        while game.players[0].notices.last() != Some(&Notice::Opened(own)) {
            game.bag_mut(0).fields_mut(1 + 2 * (frames % 100)).unwrap().0 ^= 1;
            game.step();
            frames += 1;
            let pulse = game.players[0].client.world().get::<Pulse>(game.logic.pulse);
            let age =
                pulse.map_or(u64::from(frames) * 6 / 10, |it| game.server.tick().get() - it.0);
            stalest = stalest.max(age);
            assert!(frames < 1_500 && game.players[0].client.is_connected());
        }
        println!("back after {frames}0 ms, with the rest at most {stalest} ticks old");
        // The worst moment is the start, which takes two round trips.
        assert!(stalest <= 40, "{stalest} ticks");
        let [from, to] = [1, ITEMS].map(|it| game.players[0].slot(it));
        game.ask(0, Request::Move { from, to }).unwrap();
        assert!(game.players[0].sees(own) == Some(game.bag(0)));
    }
}

#[test]
fn the_largest_inventory_arrives() {
    let mut game = Game::of([hoard(&mut ChaCha8Rng::seed_from_u64(1), MAX_SLOTS, MAX_SLOTS)]);
    game.run(ms(10_000));
    assert!(game.players[0].sees(game.players[0].bag) == Some(game.bag(0)));
}
