//! Players who trade, rearrange, change their minds, crash and come back, all at once on a bad network.

use std::collections::BTreeMap;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickwire::Entity;
use tickwire::sim::Link;
use tickwire_items::{Clerk, Item, Pick, Request};

use crate::game::*;

const SLOTS: u32 = 8;

fn awful() -> Link {
    distant().jitter(ms(30)).loss(0.1).duplicates(0.05).reorder(0.05, ms(120))
}

/// How many there are of each item and seed.
fn census(game: &Game) -> BTreeMap<(String, Option<u128>), u32> {
    let mut all = BTreeMap::new();
    for (_, item) in game.server.world().query::<&Bag>().flat_map(|(_, bag)| bag.items()) {
        assert!((1..=catalogue().max_stack(item.name()).unwrap()).contains(&item.count()));
        *all.entry((item.name().to_string(), item.seed())).or_default() += item.count();
    }
    all
}

/// What a player asks for, going by a world that is out of date.
fn whim(player: &Player, bags: &[Entity], rng: &mut ChaCha8Rng) -> Option<Request> {
    let (inventory, own) = (player.bag, player.sees(player.bag)?);
    let [from, to] = [0; 2].map(|_| player.slot(rng.random_range(0..SLOTS)));
    Some(match (rng.random_range(0..24), player.trades().choose(rng)) {
        (0, _) => Request::Move { from, to },
        (1, _) => Request::Split { from, to, count: rng.random_range(0..30) },
        (2 | 3, _) => Request::Merge { from, to },
        (4 | 5, _) | (_, None) => Request::OpenTrade { inventory, with: *bags.choose(rng)? },
        (6, Some(&(trade, _))) => Request::Cancel { trade, inventory },
        (7..14, Some((trade, state)))
            if state.sides_for(inventory)?[0].offer().count() == 0 || rng.random_bool(0.1) =>
        {
            let pick = |(index, item): (u32, &Item<Wear>)| {
                rng.random_bool(0.3)
                    .then(|| Pick { index, count: rng.random_range(1..=item.count()) })
            };
            Request::Offer {
                trade: *trade,
                inventory,
                picks: own.items().filter_map(pick).collect(),
            }
        }
        (_, Some((trade, state))) => state.accept(*trade, inventory),
    })
}

#[test]
fn no_item_is_ever_made_or_lost() {
    let (mut done, mut undone, mut crashes, mut strays) = (0, 0, 0, 0);
    for seed in 0..40 {
        let (mut rng, mut game) =
            (ChaCha8Rng::seed_from_u64(seed), Game::new(seed, Clerk::new(&catalogue())));
        let bags = Vec::from_iter((0..4).map(|owner| {
            let items =
                [sword(2 * owner), sword(2 * owner + 1), arrows(37), Item::stack("gold", 900)];
            game.server.world_mut().spawn(bag(SLOTS, &items))
        }));
        bags.iter().for_each(|&bag| game.admit(bag, awful()));
        let start = census(&game);
        for _ in 0..3_000 {
            let player = rng.random_range(0..bags.len());
            if rng.random_bool(0.002) {
                let mut gone = game.players.swap_remove(player);
                if rng.random() {
                    gone.client.disconnect();
                    gone.client.update().unwrap();
                }
                // Its seat stays taken for a while, with its trades open.
                game.run(ms(rng.random_range(0..4_000)));
                game.admit(gone.bag, awful());
                crashes += 1;
            } else if let Some(request) =
                whim(&game.players[player], &bags, &mut rng).filter(|_| rng.random_bool(0.4))
            {
                game.players[player].client.call(&request).unwrap();
            }
            game.step();
            assert_eq!(census(&game), start, "seed {seed}");
        }
        game.run(ms(5_000));
        for (index, player) in game.players.iter().enumerate() {
            assert_eq!(player.sees(player.bag), Some(game.bag(index)), "seed {seed}");
            done += player.endings.iter().filter(|it| it.is_done).count();
            undone += player.endings.iter().filter(|it| !it.is_done).count();
            let is_stray = |seed: &u128| bags[(seed / 2) as usize] != player.bag;
            strays +=
                game.bag(index).items().filter_map(|(_, it)| it.seed()).filter(is_stray).count();
        }
    }
    println!("{done} done, {undone} undone, {crashes} crashes, {strays} swords changed hands");
    assert!(done > 200 && undone > 200 && crashes > 100 && strays > 100);
}
