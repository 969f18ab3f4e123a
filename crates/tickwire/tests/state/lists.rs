//! Long lists and long runs of bytes: an edit arrives right, and costs what it changes.

use rand::{Rng, SeedableRng};
use tickwire::sim::Link;
use tickwire::{Protocol, Server, Wire};

use crate::game::*;
use crate::random::Random;

#[derive(Wire, Debug, Clone, Default, PartialEq)]
struct Map {
    tiles: Vec<u16>,
    heights: Vec<u8>,
    signs: Vec<(u8, String)>,
    rows: Vec<Vec<u32>>,
}

fn game(seed: u64, link: Link) -> Game {
    let protocol = Protocol::builder("lists").tick_rate(30).component::<Map>();
    let mut game = Game::with(seed, Server::builder(protocol.build().unwrap()));
    game.admit(link);
    game
}

fn edit<T>(list: &mut Vec<T>, random: &mut Random, mut item: impl FnMut(&mut Random) -> T) {
    let at = random.random_range(0..=list.len());
    match random.random_range(0..40) {
        0 => list.truncate(at),
        1 | 2 => list.extend((0..random.random_range(0..1500)).map(|_| item(random))),
        3 => list.insert(at, item(random)),
        4 if at < list.len() => _ = list.remove(at),
        5..20 if at < list.len() => list[at] = item(random),
        _ => {}
    }
}

#[test]
fn a_client_holds_only_lists_that_the_server_had() {
    for seed in 0..4 {
        let (mut game, random) = (game(seed, awful(0.1)), &mut Random::seed_from_u64(seed));
        let entity = game.world().spawn(Map::default());
        let (mut states, mut shown) = (vec![Map::default()], 0);
        for tick in 0..250 {
            game.tick_with(|world| {
                let map = world.get_mut::<Map>(entity).unwrap();
                edit(&mut map.tiles, random, |it| it.random_range(0..9));
                edit(&mut map.heights, random, |it| it.random_range(0..9));
                edit(&mut map.signs, random, |it| (it.random(), "x".repeat(it.random_range(0..3))));
                edit(&mut map.rows, random, |it| vec![7; it.random_range(0..3)]);
                states.push(map.clone());
            });
            if let Some(map) = game.players[0].client.world().get::<Map>(entity) {
                let later = states[shown..].iter().position(|state| state == map);
                shown += later.unwrap_or_else(|| panic!("seed {seed}, tick {tick}: a wrong list"));
            }
        }
        assert!(shown > 100);
        game.settle();
        assert!(game.players[0].client.world().get::<Map>(entity) == states.last());
    }
}

#[test]
fn an_edit_takes_a_client_no_more_memory_in_a_longer_list() {
    let [short, long] = [30_000, 300_000].map(|tiles| {
        let mut game = game(1, Link::new().delay(ms(50)));
        let entity = game.world().spawn(Map { tiles: vec![1; tiles], ..Map::default() });
        game.settle();
        let mut allocated = 0;
        for tick in 0..60 {
            game.server.update().unwrap();
            let at = noise(tick) as usize % tiles;
            game.server.step().get_mut::<Map>(entity).unwrap().tiles[at] += 1;
            allocated += allocation_counter::measure(|| game.step_clients()).bytes_total;
        }
        game.settle();
        let seen = game.players[0].client.world().get::<Map>(entity);
        assert!(seen == game.server.world().get(entity));
        allocated
    });
    assert!(long < short * 3 / 2, "{long} bytes against {short}");
}

#[test]
fn bytes_cost_no_more_than_wider_numbers() {
    let height = |at: usize| (at / 500 % 4) as u8;
    let heights = Map { heights: (0..60_000).map(height).collect(), ..Map::default() };
    let tiles = Map { tiles: (0..60_000).map(|at| height(at).into()).collect(), ..Map::default() };
    let [narrow, wide] = [heights, tiles].map(|map| {
        let mut game = game(1, Link::new());
        let entity = game.world().spawn(map.clone());
        game.settle();
        assert!(game.players[0].client.world().get(entity) == Some(&map));
        game.bytes(0)
    });
    assert!(narrow <= wide + wide / 10, "{narrow} bytes against {wide}");
}
