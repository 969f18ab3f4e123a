//! A herd over bevy_replicon, with position and yaw packed into nine bytes.
//!
//! Its messages go from app to app as they are, so it pays for no transport and no encryption.

use std::collections::VecDeque;
use std::f32::consts::TAU;

use anyhow::{Result, ensure};
use bevy::prelude::{App, Component, Entity, MinimalPlugins, PluginGroup, PostUpdate};
use bevy::state::app::StatesPlugin;
use bevy_replicon::prelude::{
    AppRuleExt, ClientMessages, Replicated, RepliconPlugins, ServerMessages, ServerPlugin,
};
use bevy_replicon::shared::backend::channels::ServerChannel;
use bevy_replicon::test_app::{ServerTestAppExt, TestClientEntity};
use bytes::Bytes;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::{Figures, Run, SEED, SKIPPED_TICKS, Setup, TICKS_PER_SEC};
use crate::herd::{Beast, Herd};
use crate::measure::Cost;

/// It learns nothing, so of the skipped ticks it needs only enough to get past the join.
const WARM_UP_TICKS: u32 = TICKS_PER_SEC / 2;

#[derive(Component, Serialize, Deserialize, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pose([u8; 9]);

#[derive(Component, Serialize, Deserialize)]
struct Health(u8);

#[derive(Component, Serialize, Deserialize)]
struct Kind(u8);

impl Pose {
    fn of(beast: &Beast) -> Self {
        let yaw = (beast.yaw / TAU * 1024.0).round() as i32 as u128 % 1024;
        let bits = beast
            .position
            .iter()
            .fold(yaw, |bits, coordinate| bits << 19 | (coordinate * 100.0).round() as u128);
        Self(std::array::from_fn(|byte| (bits >> (8 * byte)) as u8))
    }
}

struct Peer {
    app: App,
    entity: Entity,
    /// What it sent, each with the tick before which the server gets it.
    upstream: VecDeque<(u32, usize, Bytes)>,
}

fn app() -> App {
    let mut app = App::new();
    app.add_plugins((
        MinimalPlugins,
        StatesPlugin,
        RepliconPlugins.set(ServerPlugin::new(PostUpdate)),
    ));
    app.replicate::<Pose>().replicate::<Health>().replicate::<Kind>().finish();
    app
}

struct Game {
    setup: Setup,
    server: App,
    peers: Vec<Peer>,
    herd: Herd,
    entities: Vec<Entity>,
    random: ChaCha8Rng,
    ticks: u32,
    cost: Cost,
    client_cost: Cost,
    bytes: usize,
}

pub fn start(setup: Setup) -> Result<Box<dyn Run>> {
    let (mut server, mut herd, random) = (app(), setup.herd(), ChaCha8Rng::seed_from_u64(SEED));
    let connect = |_| {
        let mut app = app();
        server.connect_client(&mut app);
        Peer {
            entity: **app.world().resource::<TestClientEntity>(),
            app,
            upstream: VecDeque::new(),
        }
    };
    let peers: Vec<_> = (0..setup.clients).map(connect).collect();
    (WARM_UP_TICKS..SKIPPED_TICKS).for_each(|_| herd.step());
    let spawn = |beast: &Beast| {
        server
            .world_mut()
            .spawn((Replicated, Pose::of(beast), Health(beast.health), Kind(beast.kind)))
            .id()
    };
    let entities: Vec<_> = herd.beasts.iter().map(spawn).collect();

    let mut game = Game {
        setup,
        server,
        peers,
        herd,
        entities,
        random,
        ticks: 0,
        cost: Cost::default(),
        client_cost: Cost::default(),
        bytes: 0,
    };
    (0..WARM_UP_TICKS).try_for_each(|_| game.tick())?;
    Ok(Box::new(Game { cost: Cost::default(), client_cost: Cost::default(), bytes: 0, ..game }))
}

impl Run for Game {
    fn tick(&mut self) -> Result<()> {
        let Self { setup, server, peers, herd, entities, random, ticks, cost, client_cost, bytes } =
            self;
        let (tick, last) = (*ticks, WARM_UP_TICKS + setup.measured_ticks - 1);
        *ticks += 1;
        let mut messages = server.world_mut().resource_mut::<ServerMessages>();
        for peer in peers.iter_mut() {
            while let Some((_, channel, message)) =
                peer.upstream.pop_front_if(|(due, ..)| *due <= tick)
            {
                messages.insert_received(peer.entity, channel, message);
            }
        }
        herd.step();
        cost.add(|| {
            let world = server.world_mut();
            for &index in &herd.moved {
                world
                    .get_mut(entities[index])
                    .into_iter()
                    .for_each(|mut pose| *pose = Pose::of(&herd.beasts[index]));
            }
            for &index in &herd.hurt {
                world
                    .get_mut(entities[index])
                    .into_iter()
                    .for_each(|mut health| *health = Health(herd.beasts[index].health));
            }
            server.update();
        });

        // Only unreliable messages are lost, and none of the last tick, which is checked.
        let mut is_lost =
            |unreliable: bool| unreliable && tick < last && random.random_bool(setup.loss());
        for (entity, channel, message) in
            server.world_mut().resource_mut::<ServerMessages>().drain_sent()
        {
            *bytes += message.len();
            if let Some(peer) = peers.iter_mut().find(|peer| peer.entity == entity)
                && !is_lost(channel == ServerChannel::Mutations as usize)
            {
                peer.app
                    .world_mut()
                    .resource_mut::<ClientMessages>()
                    .insert_received(channel, message);
            }
        }
        for (index, peer) in peers.iter_mut().enumerate() {
            if index == 0 {
                client_cost.add(|| peer.app.update());
            } else {
                peer.app.update();
            }
            let mut messages = peer.app.world_mut().resource_mut::<ClientMessages>();
            let sent = messages.drain_sent();
            peer.upstream
                .extend(sent.map(|(channel, message)| (tick + setup.lag(index), channel, message)));
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Figures> {
        let Self { setup, mut server, mut peers, cost, client_cost, bytes, .. } = *self;
        let expected = state(&mut server);
        ensure!(
            expected.len() == setup.entities
                && peers.iter_mut().all(|peer| state(&mut peer.app) == expected),
            "replicon's clients are wrong"
        );
        let ticks = f64::from(setup.measured_ticks);
        Ok(Figures {
            bytes: bytes as f64 / ticks / setup.clients as f64,
            millis: cost.cpu.as_secs_f64() * 1000.0 / ticks,
            client_millis: client_cost.cpu.as_secs_f64() * 1000.0 / ticks,
            ..Figures::default()
        })
    }
}

fn state(app: &mut App) -> Vec<(Pose, u8, u8)> {
    let mut query = app.world_mut().query::<(&Pose, &Health, &Kind)>();
    let mut state: Vec<_> =
        query.iter(app.world()).map(|(pose, health, kind)| (*pose, health.0, kind.0)).collect();
    state.sort_unstable();
    state
}
