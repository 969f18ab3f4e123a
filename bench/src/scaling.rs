//! `scaling`: what ten times the size costs, in each way that a game can grow.

use std::collections::VecDeque;
use std::hint::black_box;
use std::time::Duration;

use anyhow::{Result, ensure};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickwire::schema::{ComponentType, Type, Value};
use tickwire::sim::{Link, Network};
use tickwire::snapshot::Budget;
use tickwire::{Client, Entity, Protocol, ProtocolBuilder, Server, Wire, World};

use crate::measure::Cost;
use crate::report::Report;

const TICKS_PER_SEC: u32 = 30;
const TICK: Duration = Duration::from_nanos(1_000_000_000 / TICKS_PER_SEC as u64);
const TICKS: usize = 12 * TICKS_PER_SEC as usize;
/// The means leave these out. The worst ticks don't.
const SKIPPED_TICKS: usize = TICKS / 2;
/// Runs are alike, so the least that a tick took in any of them is free of the host's other work.
const RUNS: usize = 3;
const TARGET: f64 = 13.0;

#[derive(Wire, Clone, Copy)]
struct Place(#[wire(step = 0.01, position, smooth)] [f32; 2]);

#[derive(Wire)]
struct Tiles(Vec<u16>);

#[derive(Wire, Default)]
struct Keys(u8);

/// What the server does in each tick.
type Rules = Box<dyn FnMut(&mut World)>;

type GameOfSize = fn(usize) -> Game;

struct Game {
    protocol: ProtocolBuilder,
    clients: usize,
    /// Fills the world.
    start: Box<dyn FnOnce(&mut World) -> Rules>,
}

impl Game {
    fn new<R: FnMut(&mut World) + 'static>(start: impl FnOnce(&mut World) -> R + 'static) -> Self {
        let protocol = Protocol::builder("scaling").tick_rate(TICKS_PER_SEC);
        let protocol = protocol.component::<Place>().component::<Tiles>();
        Self { protocol, clients: 2, start: Box::new(|world| Box::new(start(world))) }
    }
}

fn scatter(random: &mut ChaCha8Rng) -> Place {
    Place([0; 2].map(|_| random.random_range(0.0..1000.0)))
}

/// A quarter of them move.
fn entities(count: usize) -> Game {
    Game::new(move |world| {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let all = Vec::from_iter((0..count).map(|_| world.spawn(scatter(&mut random))));
        move |world: &mut World| {
            for &entity in all.iter().step_by(4) {
                if let Some(place) = world.get_mut::<Place>(entity) {
                    place.0[0] += random.random_range(0.1..0.2);
                }
            }
        }
    })
}

fn clients(clients: usize) -> Game {
    Game { clients, ..entities(1000) }
}

/// One tile changes in each tick.
fn list(len: usize) -> Game {
    Game::new(move |world| {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let map = world.spawn(Tiles((0..len).map(|_| random.random_range(0..4)).collect()));
        move |world: &mut World| {
            if let Some(tiles) = world.get_mut::<Tiles>(map) {
                tiles.0[random.random_range(0..len)] ^= 1;
            }
        }
    })
}

/// So many bullets fly, each for a second.
fn churn(bullets: usize) -> Game {
    Game::new(move |_| {
        let (mut random, mut flying) = (ChaCha8Rng::seed_from_u64(1), VecDeque::<Entity>::new());
        move |world: &mut World| {
            world.query_mut::<&mut Place>().for_each(|(_, mut place)| place.0[0] += 2.0);
            let fired = bullets / TICKS_PER_SEC as usize;
            flying.extend((0..fired).map(|_| world.spawn(scatter(&mut random))));
            let spent = flying.drain(..flying.len().saturating_sub(bullets));
            spent.for_each(|bullet| _ = world.despawn(bullet));
        }
    })
}

/// 3,000 entities with up to three of the types each. In each tick a tenth of them change, and a hundredth get other types.
fn types(count: usize) -> Game {
    let game = Game::new(move |world| {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let types = world.schema().components().filter(|it| it.1.name().starts_with("Type"));
        let types = Vec::from_iter(types.map(|it| it.0));
        let all = Vec::from_iter((0..3000).map(|_| world.spawn(scatter(&mut random))));
        let mut held =
            Vec::from_iter(all.iter().map(|_| [0; 3].map(|_| random.random_range(0..count))));
        move |world: &mut World| {
            for turn in 0..all.len() / 10 {
                let index = random.random_range(0..all.len());
                let kind = &mut held[index][random.random_range(0..3)];
                if turn % 10 == 0 {
                    world.remove_value(all[index], types[*kind]);
                    *kind = random.random_range(0..count);
                }
                let value = Value::UInt(random.random_range(0..100));
                world.insert_value(all[index], types[*kind], value).expect("it is a number");
            }
        }
    });
    let describe = |index| ComponentType::new(format!("Type{index}"), Type::unsigned(16));
    Game {
        protocol: (0..count).map(describe).fold(game.protocol, ProtocolBuilder::described),
        ..game
    }
}

/// In a large world at rest, all players are sent elsewhere at once, every two seconds.
fn teleports(clients: usize) -> Game {
    let game = Game::new(move |world| {
        let (mut random, mut tick) = (ChaCha8Rng::seed_from_u64(1), 0);
        let all = Vec::from_iter((0..100_000).map(|_| world.spawn(scatter(&mut random))));
        world.set_view_distance(100.0);
        move |world: &mut World| {
            tick += 1;
            for &player in all.iter().take(if tick % 60 == 30 { clients } else { 0 }) {
                _ = world.insert(player, scatter(&mut random));
                world.teleport(player);
            }
        }
    });
    Game { clients, ..game }
}

/// For the server and a client that draws: the cost of each tick, and the heap at the end.
fn play(Game { protocol, clients, start }: Game) -> Result<[(Vec<Duration>, i64); 2]> {
    let (network, protocol) = (Network::new(1), protocol.build()?);
    let server = Server::builder(protocol.clone()).max_clients(clients);
    let mut server = network.listen(server.budget(Budget::Unlimited).threads(1))?;
    let mut rules = start(server.world_mut());
    let connect = |index| {
        let client = Client::builder(protocol.clone());
        let client = if index == 0 { client } else { client.step_snapshots() };
        let client = network.connect(client, server.local_addr())?;
        network.set_link(client.local_addr(), Link::new().delay(TICK * 3 / 2));
        Ok(client)
    };
    let mut clients = (0..clients).map(connect).collect::<Result<Vec<_>>>()?;
    let mut ticks = [Vec::new(), Vec::new()];
    for _ in 0..TICKS {
        let mut costs = [Cost::default(); 2];
        for (id, entity) in clients.iter().filter_map(Client::id).zip((0..).map(Entity::from_id)) {
            server.world_mut().follow(id, entity);
        }
        costs[0].add(|| server.update().map(|()| rules(&mut server.step())))?;
        costs[1].add(|| clients[0].update().map(|()| clients[0].view().len()))?;
        for client in &mut clients[1..] {
            client.update()?;
            if client.latest_tick().is_none() {
                while client.next_snapshot().is_some() {}
            }
        }
        ticks.iter_mut().zip(costs).for_each(|(ticks, cost)| ticks.push(cost.cpu));
        network.advance(TICK);
    }
    let client = clients.swap_remove(0);
    let is_whole = client.whole_tick().is_some_and(|it| it.get() + 5 > server.tick().get());
    ensure!(is_whole && !client.world().is_empty(), "the client has not kept up");
    network.set_link(server.local_addr(), Link::dead());
    let mut heaps = [Cost::default(); 2];
    heaps[0].add(|| drop(server));
    heaps[1].add(|| drop(client));
    let [server, client] = ticks;
    Ok([(server, -heaps[0].heap_bytes), (client, -heaps[1].heap_bytes)])
}

/// For each side: its mean and its worst tick in ms, its heap in MiB, and its worst tick after the start.
fn measure(game: impl Fn() -> Game) -> Result<[[f64; 4]; 2]> {
    let runs = (0..RUNS).map(|_| play(game())).collect::<Result<Vec<_>>>()?;
    Ok([0, 1].map(|side| {
        let least =
            |tick: usize| runs.iter().map(|run| run[side].0[tick]).min().unwrap_or_default();
        let mean =
            (SKIPPED_TICKS..TICKS).map(least).sum::<Duration>() / (TICKS - SKIPPED_TICKS) as u32;
        let worst = |first| (first..TICKS).map(least).max().unwrap_or_default();
        let [mean, worst, later] =
            [mean, worst(0), worst(SKIPPED_TICKS)].map(|it| it.as_secs_f64() * 1e3);
        [mean, worst, runs[0][side].1 as f64 / f64::from(1 << 20), later]
    }))
}

/// The time of `estimate().all()` on a client and of `rewind().all()` on the server, over that of a
/// query that collects the same.
fn glimpses() -> Result<[f64; 2]> {
    let Game { protocol, start, .. } = entities(2000);
    let (network, protocol) = (Network::new(1), protocol.input::<Keys>().build()?);
    let mut server = network.listen(Server::builder(protocol.clone()).budget(Budget::Unlimited))?;
    let mut client = network.connect(Client::builder(protocol), server.local_addr())?;
    network.set_link(client.local_addr(), Link::new().delay(TICK * 3 / 2));
    let (mut rules, hero) = (start(server.world_mut()), server.world_mut().spawn(Place([0.0; 2])));
    let [mut estimate, mut rewind, mut query] = [Cost::default(); 3];
    let mut calls = [0_u32; 2];
    for index in 0..TICKS {
        server.update()?;
        client.id().into_iter().for_each(|id| server.world_mut().control(hero, id));
        let mut tick = server.step();
        rules(&mut tick);
        if index >= SKIPPED_TICKS {
            ensure!(rewind.add(|| tick.rewind(hero).all::<Place>()).len() > 2000, "a thin rewind");
            query.add(|| black_box(Vec::from_iter(tick.query::<&Place>().map(|it| (it.0, *it.1)))));
            calls[0] += 1;
        }
        drop(tick);
        client.update()?;
        while let Some(tick) = client.next_tick() {
            if index >= SKIPPED_TICKS {
                ensure!(
                    estimate.add(|| tick.estimate().all::<Place>()).len() > 2000,
                    "a thin estimate"
                );
                calls[1] += 1;
            }
        }
        client.view();
        network.advance(TICK);
    }
    let query = query.cpu / calls[0];
    Ok([estimate.cpu / calls[1], rewind.cpu / calls[0]].map(|it| it.div_duration_f64(query)))
}

pub fn run() -> Result<Report> {
    let mut report = Report::default();
    let ways: [(&str, GameOfSize, usize); 5] = [
        ("entities", entities, 4000),
        ("clients", clients, 25),
        ("list", list, 100_000),
        ("churn", churn, 1200),
        ("types", types, 30),
    ];
    for (way, game, size) in ways {
        eprintln!("{way}...");
        let (small, large) = (measure(|| game(size))?, measure(|| game(10 * size))?);
        for (side, name) in ["server", "client"].into_iter().enumerate() {
            for (figure, unit) in ["ms", "worst_ms", "mib"].into_iter().enumerate() {
                let key = format!("{way}_{name}_{unit}");
                report.add(&key, large[side][figure]);
                report.add(format!("{key}_growth"), large[side][figure] / small[side][figure]);
                report.target(&format!("{key}_growth"), TARGET);
            }
        }
    }
    report.add("teleports_worst_ms", measure(|| teleports(32))?[0][3]);
    let [estimate, rewind] = glimpses()?;
    report.add("estimate_vs_query", estimate);
    report.add("rewind_vs_query", rewind);
    Ok(report)
}
