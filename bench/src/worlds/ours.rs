//! A herd over tickwire, on the simulated network. The workload has no budget, so every change is
//! sent in its tick; all else is as by default.

use std::marker::PhantomData;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tickwire::sim::{Link, Network};
use tickwire::snapshot::{Budget, Standing};
use tickwire::{Client, Component, Entity, Protocol, Server, ServerBuilder, Wire};

use super::{Figures, Run, SEED, SKIPPED_TICKS, Setup, TICKS_PER_SEC};
use crate::herd::{Beast, Health, Herd, Kind, Pose, Shape};
use crate::measure::{Cost, percentile};

const TICK: Duration = Duration::from_nanos(1_000_000_000 / TICKS_PER_SEC as u64);
/// The clients that decode every snapshot and are checked: one for each kind of link. Once the
/// others have joined they only decrypt and acknowledge, which is all that the server can tell of a
/// client. Decoding for all of them in one process would take ten minutes.
const CHECKED_CLIENTS: usize = 8;

#[derive(Wire)]
struct FlatPose {
    #[wire(step = 0.01, range = 0..=4096, position)]
    position: [f32; 2],
    #[wire(angle, bits = 10)]
    yaw: f32,
}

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

pub fn start(setup: Setup) -> Result<Box<dyn Run>> {
    Ok(match setup.shape {
        Shape::Cube => Box::new(Game::<Pose>::new(setup)?),
        Shape::Plane { .. } => Box::new(Game::<FlatPose>::new(setup)?),
    })
}

struct Game<P> {
    setup: Setup,
    network: Network,
    server: Server,
    clients: Vec<Client>,
    herd: Herd,
    entities: Vec<Entity>,
    /// Of each tick from the first: the server's, the first client's, and the second's, which draws too.
    costs: Vec<[Cost; 3]>,
    skipped_bytes: u64,
    checks: u32,
    pose: PhantomData<P>,
}

impl<P: Posed> Game<P> {
    /// Runs it up to the first measured tick.
    fn new(setup: Setup) -> Result<Self> {
        let (network, herd) = (Network::new(SEED), setup.herd());
        let protocol = Protocol::builder("bench").tick_rate(TICKS_PER_SEC);
        let protocol =
            protocol.component::<P>().component::<Health>().component::<Kind>().build()?;
        let server = Server::builder(protocol.clone()).max_clients(setup.clients);
        let server = setup.threads.into_iter().fold(server, ServerBuilder::threads);
        let mut server = network.listen(server.budget(Budget::Unlimited))?;
        let world = server.world_mut();
        let spawn =
            |beast: &Beast| world.spawn((P::of(beast), Health(beast.health), Kind(beast.kind)));
        let entities = herd.beasts.iter().map(spawn).collect();
        if let Shape::Plane { view_distance, .. } = setup.shape {
            world.set_view_distance(view_distance);
        }
        let connect = |index| {
            let client = Client::builder(protocol.clone());
            let client = if index < CHECKED_CLIENTS { client } else { client.step_snapshots() };
            let (client, link) =
                (network.connect(client, server.local_addr())?, Link::new().loss(setup.loss()));
            network.set_links(
                client.local_addr(),
                link.delay(TICK * setup.lag(index) - TICK / 2),
                link,
            );
            Ok(client)
        };
        let clients = (0..setup.clients).map(connect).collect::<Result<_>>()?;
        let (costs, pose) = (Vec::new(), PhantomData);
        let mut game = Self {
            setup,
            network,
            server,
            clients,
            herd,
            entities,
            costs,
            skipped_bytes: 0,
            checks: 0,
            pose,
        };
        for _ in 0..SKIPPED_TICKS {
            for (client, &entity) in game.clients.iter().zip(&game.entities) {
                client.id().into_iter().for_each(|id| game.server.world_mut().follow(id, entity));
            }
            game.step()?;
        }
        Ok(Self { skipped_bytes: game.sent_bytes(), ..game })
    }

    fn sent_bytes(&self) -> u64 {
        self.network.traffic(self.server.local_addr()).sent_bytes
    }

    fn step(&mut self) -> Result<()> {
        self.herd.step();
        let mut costs = [Cost::default(); 3];
        costs[0].add(|| serve::<P>(&mut self.server, &self.herd, &self.entities))?;
        costs[1].add(|| play(&mut self.clients[0], false))?;
        costs[2].add(|| play(&mut self.clients[1], true))?;
        for client in &mut self.clients[2..] {
            client.update()?;
            if client.latest_tick().is_none() {
                while client.next_snapshot().is_some() {}
            }
        }
        self.costs.push(costs);
        self.network.advance(TICK);
        Ok(())
    }
}

impl<P: Posed> Run for Game<P> {
    fn tick(&mut self) -> Result<()> {
        self.step()?;
        let Self { server, clients, herd, entities, setup, .. } = self;
        let (tick, index) = (server.tick(), server.tick().get() as usize % CHECKED_CLIENTS);
        let is_served = |client: &Client| {
            let standing = client.id().and_then(|id| server.standing(id));
            matches!(standing, Some(Standing::Sent | Standing::Current))
        };
        ensure!(clients.iter().all(is_served), "a change was not sent in its tick, {tick}");
        if clients[index].whole_tick() == Some(tick) {
            check::<P>(&clients[index], index, herd, entities, setup.shape)
                .with_context(|| format!("tick {tick}"))?;
            self.checks += 1;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Figures> {
        let ticks = f64::from(self.setup.measured_ticks);
        ensure!(f64::from(self.checks) > ticks / 2.0, "the clients did not keep up");
        let bytes = (self.sent_bytes() - self.skipped_bytes) as f64;
        let held = self.clients[..CHECKED_CLIENTS].iter().map(|client| client.world().len());
        let seen = held.sum::<usize>() as f64 / CHECKED_CLIENTS as f64;
        // Its goodbyes must not take up memory in the network.
        self.network.set_link(self.server.local_addr(), Link::dead());
        let (mut memory, server) = (Cost::default(), self.server);
        memory.add(|| drop(server));
        let millis = |costs: &[[Cost; 3]], of: usize| {
            Vec::from_iter(costs.iter().map(|it| it[of].cpu.as_secs_f64() * 1000.0))
        };
        let (measured, mean) =
            (&self.costs[SKIPPED_TICKS as usize..], |all: &[f64]| all.iter().sum::<f64>() / ticks);
        let mut steady = millis(measured, 0);
        Ok(Figures {
            bytes: bytes / ticks / self.setup.clients as f64,
            millis: mean(&steady),
            wall_millis: mean(&Vec::from_iter(
                measured.iter().map(|it| it[0].wall.as_secs_f64() * 1000.0),
            )),
            worst_millis: percentile(&mut millis(&self.costs, 0), 1.0),
            worst_steady_millis: percentile(&mut steady, 1.0),
            median_millis: percentile(&mut steady, 0.5),
            allocations: measured.iter().map(|it| it[0].allocations as f64).sum::<f64>() / ticks,
            client_millis: mean(&millis(measured, 1)),
            view_millis: mean(&millis(measured, 2)),
            worst_view_millis: percentile(&mut millis(&self.costs, 2), 1.0),
            server_mib: -memory.heap_bytes as f64 / f64::from(1 << 20),
            seen,
        })
    }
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

#[inline(never)]
fn play(client: &mut Client, draws: bool) -> Result<()> {
    client.update()?;
    if draws {
        client.view();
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
