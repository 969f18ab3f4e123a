//! A herd over tickwire, with its default settings, on the simulated network.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tickwire::sim::{Link, Network};
use tickwire::snapshot::Standing;
use tickwire::{Client, Component, Entity, Protocol, Server, Wire};

use super::herd::{Beast, Herd, Shape};
use super::{Figures, SEED, SKIPPED_TICKS, Setup, TICKS_PER_SEC};
use crate::measure::Cost;

const TICK: Duration = Duration::from_nanos(1_000_000_000 / TICKS_PER_SEC as u64);
/// The clients that decode every snapshot and are checked: one for each kind of link. Once the
/// others have joined they only decrypt and acknowledge, which is all that the server can tell of a
/// client. Decoding for all of them in one process would take ten minutes.
const CHECKED_CLIENTS: usize = 8;

#[derive(Wire)]
struct Pose {
    #[wire(step = 0.01, range = 0..=4096)]
    position: [f32; 3],
    #[wire(angle, bits = 10)]
    yaw: f32,
}

#[derive(Wire)]
struct FlatPose {
    #[wire(step = 0.01, range = 0..=4096, position)]
    position: [f32; 2],
    #[wire(angle, bits = 10)]
    yaw: f32,
}

#[derive(Wire)]
struct Health(u8);

#[derive(Wire)]
struct Kind(u8);

trait Posed: Wire + Component {
    fn of(beast: &Beast) -> Self;

    fn parts(&self) -> (&[f32], f32);
}

impl Posed for Pose {
    fn of(beast: &Beast) -> Self {
        Self { position: beast.position, yaw: beast.yaw }
    }

    fn parts(&self) -> (&[f32], f32) {
        (&self.position, self.yaw)
    }
}

impl Posed for FlatPose {
    fn of(beast: &Beast) -> Self {
        Self { position: [beast.position[0], beast.position[1]], yaw: beast.yaw }
    }

    fn parts(&self) -> (&[f32], f32) {
        (&self.position, self.yaw)
    }
}

pub fn run(setup: Setup) -> Result<Figures> {
    match setup.shape {
        Shape::Cube => play::<Pose>(setup),
        Shape::Plane { .. } => play::<FlatPose>(setup),
    }
}

fn connect(network: &Network, server: &Server, setup: Setup, index: usize) -> Result<Client> {
    let client = Client::builder(server.protocol().clone()).step_snapshots();
    let client = network.connect(client, server.local_addr())?;
    let link = Link::new().loss(setup.loss());
    network.set_links(client.local_addr(), link.delay(TICK * setup.lag(index) - TICK / 2), link);
    Ok(client)
}

fn play<P: Posed>(setup: Setup) -> Result<Figures> {
    let (network, mut herd) = (Network::new(SEED), setup.herd());
    let protocol = Protocol::builder("bench").tick_rate(TICKS_PER_SEC);
    let protocol = protocol.component::<P>().component::<Health>().component::<Kind>().build()?;
    let mut server = network.listen(Server::builder(protocol).max_clients(setup.clients))?;
    let world = server.world_mut();
    let entities: Vec<_> = herd
        .beasts
        .iter()
        .map(|beast| world.spawn((P::of(beast), Health(beast.health), Kind(beast.kind))))
        .collect();
    if let Shape::Plane { view_distance, .. } = setup.shape {
        world.set_view_distance(view_distance);
    }

    let clients = (0..setup.clients).map(|index| connect(&network, &server, setup, index));
    let mut clients = clients.collect::<Result<Vec<_>>>()?;
    let (mut cost, mut skipped_bytes, mut checks) = (Cost::default(), 0, 0);
    let address = server.local_addr();
    for tick in 0..SKIPPED_TICKS + setup.measured_ticks {
        if tick == SKIPPED_TICKS {
            (cost, skipped_bytes) = (Cost::default(), network.traffic(address).sent_bytes);
        }
        for (client, &entity) in clients.iter().zip(&entities).filter(|_| tick < SKIPPED_TICKS) {
            client.id().into_iter().for_each(|id| server.world_mut().follow(id, entity));
        }
        herd.step();
        cost.add(|| serve::<P>(&mut server, &herd, &entities))?;
        for (index, client) in clients.iter_mut().enumerate() {
            client.update()?;
            if index < CHECKED_CLIENTS || client.latest_tick().is_none() {
                while client.next_snapshot().is_some() {}
            }
        }
        network.advance(TICK);
        if tick >= SKIPPED_TICKS {
            let is_served = |client: &Client| {
                let standing = client.id().and_then(|id| server.standing(id));
                matches!(standing, Some(Standing::Sent | Standing::Current))
            };
            ensure!(clients.iter().all(is_served), "a change was not sent in its tick, {tick}");
            let index = tick as usize % CHECKED_CLIENTS;
            if clients[index].whole_tick() == Some(server.tick()) {
                check::<P>(&clients[index], index, &herd, &entities, setup.shape)
                    .with_context(|| format!("tick {tick}"))?;
                checks += 1;
            }
        }
    }
    ensure!(
        server.client_count() == setup.clients && checks > setup.measured_ticks / 2,
        "the clients did not keep up"
    );

    let ticks = f64::from(setup.measured_ticks);
    let bytes =
        (network.traffic(address).sent_bytes - skipped_bytes) as f64 / ticks / setup.clients as f64;
    // Its goodbyes must not take up memory in the network.
    network.set_link(address, Link::dead());
    let mut memory = Cost::default();
    memory.add(|| drop(server));
    let held = clients[..CHECKED_CLIENTS].iter().map(|client| client.world().len());
    Ok(Figures {
        bytes,
        millis: cost.cpu.as_secs_f64() * 1000.0 / ticks,
        server_mib: -memory.heap_bytes as f64 / f64::from(1 << 20),
        seen: held.sum::<usize>() as f64 / CHECKED_CLIENTS as f64,
    })
}

/// All that the server does in a tick, but for deciding where the herd goes.
#[inline(never)]
fn serve<P: Posed>(server: &mut Server, herd: &Herd, entities: &[Entity]) -> Result<()> {
    server.update()?;
    while server.poll_event().is_some() {}
    let mut tick = server.step();
    for &index in &herd.moved {
        *tick.get_mut::<P>(entities[index]).context("an entity is gone")? =
            P::of(&herd.beasts[index]);
    }
    for &index in &herd.hurt {
        tick.get_mut::<Health>(entities[index]).context("an entity is gone")?.0 =
            herd.beasts[index].health;
    }
    Ok(())
}

fn check<P: Posed>(
    client: &Client,
    index: usize,
    herd: &Herd,
    entities: &[Entity],
    shape: Shape,
) -> Result<()> {
    let (world, [x, y, _]) = (client.world(), herd.beasts[index].position);
    for (beast, &entity) in herd.beasts.iter().zip(entities) {
        let views = match shape {
            Shape::Cube => 0.0,
            Shape::Plane { view_distance, .. } => {
                (beast.position[0] - x).hypot(beast.position[1] - y) / view_distance
            }
        };
        match (
            world.get::<P>(entity).map(P::parts),
            world.get::<Health>(entity),
            world.get::<Kind>(entity),
        ) {
            (Some((position, yaw)), Some(health), Some(kind)) => {
                ensure!(
                    views < 1.101 && beast.is(position, yaw, health.0, kind.0),
                    "client {index} has {entity} wrong"
                );
            }
            _ => ensure!(views > 0.999, "client {index} lacks {entity}"),
        }
    }
    Ok(())
}
