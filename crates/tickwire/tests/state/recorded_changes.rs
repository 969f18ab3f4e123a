//! A recording looks only at what has changed, and spreads its keys over ticks. It must still hold every state.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Cursor, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickwire::record::{Playback, RecordingError};
use tickwire::sim::{Link, Network};
use tickwire::{Client, Entity, Predictors, Protocol, Server, Step, Tick, Wire, World};

#[derive(Wire, Hash)]
struct Count(u32);

#[derive(Wire, Hash)]
struct Label(String);

#[derive(Wire, Hash)]
struct Round(u32);

#[derive(Wire)]
struct Push(u8);

/// So low that a short test has several keys.
const RATE: u32 = 10;
const TICK: Duration = Duration::from_millis(100);
/// So many that a key takes several ticks.
const ENTITIES: u32 = 3_000;
/// A client may predict the ids below this.
const PREDICTED: u32 = 100;

fn protocol(has_input: bool) -> Protocol {
    let protocol = Protocol::builder("changes").tick_rate(RATE).send_rate(RATE);
    let protocol = protocol.component::<Count>().component::<Label>().resource::<Round>();
    if has_input { protocol.input::<Push>() } else { protocol }.build().unwrap()
}

#[derive(Clone, Default)]
struct Disk(Arc<Mutex<Vec<u8>>>);

impl Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Write::write(&mut *self.0.lock().unwrap(), bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Disk {
    fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    fn bytes(&self) -> Vec<u8> {
        self.0.lock().unwrap().clone()
    }
}

/// A digest of the world at each tick.
type States = BTreeMap<Tick, u64>;

fn digest(world: &World) -> u64 {
    let mut entities = Vec::from_iter(world.entities());
    entities.sort();
    let mut hasher = DefaultHasher::new();
    for entity in entities {
        let state = (world.get::<Count>(entity), world.get::<Label>(entity));
        if state.0.is_some() || state.1.is_some() {
            (entity, state).hash(&mut hasher);
        }
    }
    world.resource::<Round>().hash(&mut hasher);
    hasher.finish()
}

fn label(random: &mut ChaCha8Rng) -> Label {
    Label(format!("{:x}", random.random::<u128>()))
}

fn populate(world: &mut World, count: u32, random: &mut ChaCha8Rng) {
    for _ in 0..count {
        world.spawn((Count(random.random()), label(random)));
    }
}

/// Every kind of change, to entities all over the world.
fn stir(world: &mut World, random: &mut ChaCha8Rng) {
    for _ in 0..random.random_range(0..60) {
        let [id, other] = [(); 2].map(|()| random.random_range(0..ENTITIES));
        let entity = Entity::from_id(id);
        match random.random_range(0..9) {
            0 => _ = world.get_mut::<Count>(entity).map(|count| count.0 ^= 1),
            1 => _ = world.insert(entity, label(random)),
            2 => _ = world.remove::<Count>(entity),
            3 => _ = world.remove::<Label>(entity),
            4 => _ = world.despawn(entity),
            5 => _ = world.spawn(Count(id)),
            6 => {
                // The two swap their rows.
                world.despawn(entity);
                world.despawn(Entity::from_id(other));
                _ = world.spawn_as(id, Count(other));
                _ = world.spawn_as(other, label(random));
            }
            7 => world.set_resource(Round(id)),
            _ => _ = world.remove_resource::<Round>(),
        }
    }
}

/// Checks each snapshot up to the end, and returns their ticks.
#[track_caller]
fn play(playback: &mut Playback, world: &mut World, states: &States, seed: u64) -> Vec<Tick> {
    let mut ticks = Vec::new();
    while let Some(tick) = playback.advance(world).unwrap() {
        assert_eq!(digest(world), states[&tick], "seed {seed}, {tick:?}");
        ticks.push(tick);
    }
    ticks
}

/// Plays it whole, and then seeks to each snapshot, going backwards.
#[track_caller]
fn check(bytes: Vec<u8>, protocol: &Protocol, states: &States, seed: u64) -> Vec<Tick> {
    let mut playback = Playback::open(Cursor::new(bytes)).unwrap();
    let mut world = World::new(protocol.schema());
    let ticks = play(&mut playback, &mut world, states, seed);
    for &tick in ticks.iter().rev() {
        playback.seek(tick).unwrap();
        assert_eq!(playback.advance(&mut world).unwrap(), Some(tick), "seed {seed}");
        assert_eq!(digest(&world), states[&tick], "seed {seed}, seeking {tick:?}");
    }
    ticks
}

/// Records 23 s of a server. Also returns how long the file was after each tick.
fn record_server(seed: u64) -> (Vec<u8>, States, Vec<(Tick, usize)>) {
    let (network, disk) = (Network::new(seed), Disk::default());
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut server = network.listen(Server::builder(protocol(false))).unwrap();
    populate(server.world_mut(), ENTITIES, &mut random);
    drop(server.step());
    server.record(disk.clone());
    let (mut states, mut lengths) = (States::new(), Vec::new());
    for count in 0..230 {
        network.advance(TICK);
        if count == 102 {
            *server.world_mut() = World::new(protocol(false).schema());
            populate(server.world_mut(), ENTITIES - 500, &mut random);
        }
        stir(server.world_mut(), &mut random);
        stir(&mut server.step(), &mut random);
        states.insert(server.tick(), digest(server.world()));
        lengths.push((server.tick(), disk.len()));
    }
    server.stop_recording().unwrap();
    (disk.bytes(), states, lengths)
}

#[test]
fn a_servers_recording_has_every_state_in_playing_and_in_seeking() {
    for seed in 0..2 {
        let (bytes, states, _) = record_server(seed);
        assert!(check(bytes, &protocol(false), &states, seed).iter().eq(states.keys()));
    }
}

#[test]
fn a_crash_at_any_tick_loses_only_the_last_second() {
    let (bytes, states, lengths) = record_server(2);
    for (tick, length) in lengths {
        let mut playback = Playback::open(Cursor::new(bytes[..length].to_vec())).unwrap();
        let mut world = World::new(protocol(false).schema());
        if playback.advance(&mut world).unwrap().is_none() {
            assert!(tick.get() < playback.first_tick().get() + u64::from(RATE), "{tick:?}");
            continue;
        }
        playback.seek(tick).unwrap();
        let last = *play(&mut playback, &mut world, &states, 2).last().unwrap();
        assert!(last.get() + u64::from(RATE) >= tick.get(), "{last:?} after {tick:?}");
    }
}

#[test]
fn a_seek_starts_at_a_key_and_damage_in_that_is_an_error() {
    let (mut bytes, states, lengths) = record_server(3);
    // What is written next after the first tick is a part of the first key.
    let (_, end) = lengths.iter().find(|(_, length)| *length > lengths[0].1).unwrap();
    bytes[end - 1] ^= 1;
    let mut playback = Playback::open(Cursor::new(bytes)).unwrap();
    let mut world = World::new(protocol(false).schema());
    assert!(matches!(playback.advance(&mut world), Err(RecordingError::Damaged(_))));
    playback.seek(Tick::new(150)).unwrap();
    assert_eq!(play(&mut playback, &mut world, &states, 3).last(), states.keys().last());
}

#[test]
fn a_recording_that_stops_or_stands_still_after_one_tick_has_that_tick() {
    for stops in [true, false] {
        let (network, disk) = (Network::new(4), Disk::default());
        let mut server = network.listen(Server::builder(protocol(false))).unwrap();
        populate(server.world_mut(), ENTITIES, &mut ChaCha8Rng::seed_from_u64(4));
        server.record(disk.clone());
        drop(server.step());
        let states = States::from([(server.tick(), digest(server.world()))]);
        if stops {
            server.stop_recording().unwrap();
        }
        for _ in 0..RATE + 1 {
            network.advance(TICK);
            server.update().unwrap();
        }
        assert_eq!(check(disk.bytes(), &protocol(false), &states, 4).len(), 1);
    }
}

struct Pair {
    network: Network,
    server: Server,
    client: Client,
    has_input: bool,
}

impl Pair {
    /// It returns once the client has the whole world.
    fn new(has_input: bool, entities: u32, random: &mut ChaCha8Rng) -> Self {
        let network = Network::new(5);
        let mut server = network.listen(Server::builder(protocol(has_input))).unwrap();
        let client = Client::builder(protocol(has_input));
        let client = network.connect(client, server.local_addr()).unwrap();
        network.set_link(client.local_addr(), Link::new().delay(Duration::from_millis(30)));
        populate(server.world_mut(), entities, random);
        let mut pair = Self { network, server, client, has_input };
        while pair.client.whole_tick().is_none() {
            pair.run_server(|_| {});
            pair.run_client();
        }
        pair
    }

    fn run_server(&mut self, mut step: impl FnMut(&mut Step<'_>)) {
        self.network.advance(TICK / 2);
        self.server.update().unwrap();
        while let Some(mut tick) = self.server.next_tick() {
            step(&mut tick);
        }
    }

    /// What it predicts is always wrong.
    fn run_client(&mut self) {
        self.network.advance(TICK / 2);
        self.client.update().unwrap();
        if self.has_input && self.client.id().is_some() {
            self.client.set_input(&Push(1)).unwrap();
        }
        while let Some(mut tick) = self.client.next_tick() {
            tick.query_mut::<&mut Count>().for_each(|(_, mut count)| count.0 ^= 0x100);
        }
    }
}

#[test]
fn a_clients_recording_has_the_servers_states_and_nothing_that_it_predicted() {
    for (seed, has_input) in [(6, false), (7, true)] {
        let (mut random, disk) = (ChaCha8Rng::seed_from_u64(seed), Disk::default());
        let mut pair = Pair::new(has_input, ENTITIES, &mut random);
        if has_input {
            let world = pair.server.world_mut();
            world.control(Entity::from_id(0), pair.client.id().unwrap());
            (1..PREDICTED)
                .for_each(|id| world.set_predictors(Entity::from_id(id), Predictors::all()));
        }
        let (mut states, mut predicted) = (States::new(), 0);
        for count in 0..260 {
            if count == 30 {
                pair.client.record(disk.clone());
            }
            pair.run_server(|tick| {
                stir(tick, &mut random);
                states.insert(tick.tick(), digest(tick));
            });
            pair.run_client();
            let world = pair.client.world();
            predicted +=
                (0..PREDICTED).filter(|&id| world.is_predicted(Entity::from_id(id))).count();
        }
        pair.client.stop_recording().unwrap();
        assert_eq!(predicted > 1_000, has_input);
        assert!(check(disk.bytes(), &protocol(has_input), &states, seed).len() >= 225);
    }
}

/// Quantising a label allocates, so allocations count the entities that a tick looks at.
#[test]
fn no_tick_after_the_first_looks_at_the_whole_world_or_writes_a_whole_key() {
    const RESTING: u32 = 20_000;
    let mut pair = Pair::new(false, RESTING, &mut ChaCha8Rng::seed_from_u64(8));
    let disks = [Disk::default(), Disk::default()];
    let (mut most_allocations, mut most_bytes) = (0, [0; 2]);
    for count in 0..300 {
        if count == 50 {
            pair.server.record(disks[0].clone());
            pair.client.record(disks[1].clone());
        }
        let before = disks.each_ref().map(Disk::len);
        let allocations = allocation_counter::measure(|| {
            pair.run_server(|tick| tick.insert(Entity::from_id(count), Count(count)).unwrap());
            pair.run_client();
        });
        if count > 51 {
            most_allocations = most_allocations.max(allocations.count_total);
        }
        for side in 0..2 {
            most_bytes[side] = most_bytes[side].max(disks[side].len() - before[side]);
        }
    }
    assert!(most_allocations < u64::from(RESTING / 20), "{most_allocations}");
    // A label has 16 bytes that do not compress.
    let key_bytes = 16 * RESTING as usize;
    for (disk, most) in disks.iter().zip(most_bytes) {
        assert!(disk.len() > 2 * key_bytes && most < key_bytes / 3, "{most} of {}", disk.len());
    }
}
