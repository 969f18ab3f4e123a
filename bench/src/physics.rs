//! `physics`: what a driver sees among other cars and crates, on a bad link.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use football::physics::Physics;
use football::rules::{self, Body, Controls, Kind, Pitch};
use football::{bots, net};
use glam::Vec2;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickwire::sim::{Link, Network};
use tickwire::{Client, ClientBuilder, Entity, Server, ServerEvent, Tick, Time, World};

use crate::measure::percentile;
use crate::report::Report;

const SQUARE: Pitch = Pitch { half_size: [50.0; 2], half_goal: 0.0, corner: 0.0 };
const CRATES: usize = 300;
/// Every car is a client's. These predict and are measured, and the rest only send their inputs.
const CLIENTS: usize = 3;
const WARM_UP: Duration = Duration::from_secs(5);
const MATCH: Duration = Duration::from_secs(60);
const FRAME: Duration = Duration::from_micros(16_667);

#[derive(Clone, Copy)]
struct Workload {
    cars: usize,
    delay_ms: u64,
    loss: f64,
    /// Bots turn the wheel at random, and not toward a goal.
    jerks: bool,
    seeds: u64,
}

/// A bot. It drives to a random goal, and picks another when it arrives or after 5 s.
struct Driver {
    random: ChaCha8Rng,
    goal: Vec2,
    steer: Option<f32>,
    until: Time,
}

impl Driver {
    fn new(seed: u64) -> Self {
        Self {
            random: ChaCha8Rng::seed_from_u64(seed),
            goal: Vec2::ZERO,
            steer: None,
            until: Time::ZERO,
        }
    }

    fn drive(&mut self, body: &Body, jerks: bool, now: Time) -> Controls {
        if now >= self.until || !jerks && self.goal.distance(body.position.into()) < 4.0 {
            self.goal = [(); 2].map(|()| self.random.random_range(-45.0..45.0)).into();
            self.steer = jerks.then(|| self.random.random_range(-1.0..=1.0));
            let millis = if jerks { self.random.random_range(100..600) } else { 5000 };
            self.until = now + Duration::from_millis(millis);
        }
        let controls = bots::steer_toward(body, self.goal.into());
        Controls { steer: self.steer.unwrap_or(controls.steer), ..controls }
    }
}

struct Player {
    client: Client,
    physics: Physics,
    driver: Driver,
    /// The newest tick that it has run, and where that left its car.
    newest: Option<(Tick, Vec2)>,
    /// Each body in the last frame, with its move into that.
    drawn: HashMap<Entity, (Vec2, Option<Vec2>)>,
    first_bytes: u64,
}

#[derive(Default)]
struct Tally {
    frames: u64,
    overlaps: u64,
    pops: u64,
    /// For each replay, how far it has moved the own car.
    corrections: Vec<f64>,
    bytes: u64,
    speeds: f64,
    predicted: usize,
    in_all: Duration,
    in_step: Duration,
}

/// Where a driver who does not predict would see its car.
fn extrapolate(body: Body, secs: f32) -> Body {
    let position = Vec2::from(body.position) + secs * Vec2::from(body.velocity);
    Body { position: position.into(), angle: body.angle + secs * body.spin, ..body }
}

/// How deeply two boxes overlap: the least that one would have to move.
fn depth(a: (&Body, Kind), b: (&Body, Kind)) -> f32 {
    let axes = |body: &Body| [Vec2::from_angle(body.angle), Vec2::from_angle(body.angle).perp()];
    let reach = |(body, kind): (&Body, Kind), along: Vec2| {
        axes(body)
            .iter()
            .zip(kind.half_size())
            .map(|(axis, half)| axis.dot(along).abs() * half)
            .sum::<f32>()
    };
    let apart = Vec2::from(b.0.position) - Vec2::from(a.0.position);
    let depths = axes(a.0)
        .into_iter()
        .chain(axes(b.0))
        .map(|it| reach(a, it) + reach(b, it) - apart.dot(it).abs());
    depths.fold(f32::INFINITY, f32::min)
}

impl Player {
    fn frame(&mut self, jerks: bool, now: Time, tally: &mut Tally) -> Result<()> {
        let car = self.client.world().controlled(0).next();
        let place = |world: &World| Some(Vec2::from(world.get::<Body>(car?)?.position));
        let body = car.and_then(|car| self.client.last_view().get::<Body>(car));
        let controls =
            body.map_or_else(Controls::default, |body| self.driver.drive(body, jerks, now));

        let start = Instant::now();
        self.client.update()?;
        self.client.set_input(&controls)?;
        while let Some(mut tick) = self.client.next_tick() {
            let step = Instant::now();
            rules::step(&mut tick, &mut self.physics);
            tally.in_step += step.elapsed();
            let Some(place) = place(&tick) else { continue };
            if let Some((_, before)) = self.newest.filter(|it| it.0 == tick.tick()) {
                tally.corrections.push(before.distance(place).into());
            }
            if self.newest.is_none_or(|it| it.0 <= tick.tick()) {
                self.newest = Some((tick.tick(), place));
            }
        }
        while self.client.poll_event().is_some() {}
        self.client.view();
        tally.in_all += start.elapsed();
        ensure!(self.client.reason().is_none(), "a client was dropped");
        self.look(car, tally);
        Ok(())
    }

    fn look(&mut self, car: Option<Entity>, tally: &mut Tally) {
        let view = self.client.last_view();
        let Some(own) = car.and_then(|car| Some((view.get::<Body>(car)?, *view.get::<Kind>(car)?)))
        else {
            return;
        };
        let mut is_inside = false;
        for (entity, (body, &kind)) in view.query::<(&Body, &Kind)>() {
            is_inside |= Some(entity) != car && depth(own, (body, kind)) > 0.4;
            let place = Vec2::from(body.position);
            let before = self.drawn.get(&entity).copied();
            let stride = before.map(|(before, _)| place - before);
            tally.pops += u64::from(
                before.and_then(|it| it.1).zip(stride).is_some_and(|(a, b)| a.distance(b) > 0.5),
            );
            self.drawn.insert(entity, (place, stride));
        }
        tally.frames += 1;
        tally.overlaps += u64::from(is_inside);
        tally.speeds += f64::from(Vec2::from(own.0.velocity).length());
        tally.predicted += self.client.prediction_stats().others_predicted;
    }
}

/// Cars and crates on a grid with nothing touching, in a random order. Returns the cars.
fn fill(world: &mut World, cars: usize, random: &mut ChaCha8Rng) -> Vec<Entity> {
    let cells = rand::seq::index::sample(random, 19 * 19, cars + CRATES);
    let bodies = cells.iter().enumerate().map(|(number, cell)| {
        let position = [cell % 19, cell / 19].map(|it| it as f32 * 5.0 - 45.0);
        let kind = if number < cars { Kind::Car { team: 0 } } else { Kind::Crate };
        net::spawn(
            world,
            kind,
            Body { position, angle: random.random_range(-3.0..3.0), ..Body::default() },
        )
    });
    Vec::from_iter(bodies)[..cars].to_vec()
}

fn play(workload: Workload, seed: u64, tally: &mut Tally) -> Result<()> {
    let (network, mut random) = (Network::new(seed), ChaCha8Rng::seed_from_u64(seed));
    let mut server = network.listen(Server::builder(rules::protocol()?))?;
    let mut physics = Physics::new(SQUARE);
    let mut free = fill(server.world_mut(), workload.cars, &mut random);
    let link = Link::new()
        .delay(Duration::from_millis(workload.delay_ms))
        .jitter(Duration::from_millis(15));
    let connect = |client: ClientBuilder| {
        let client = network.connect(client, server.local_addr())?;
        network.set_link(client.local_addr(), link.loss(workload.loss));
        anyhow::Ok(client)
    };
    let (mut players, mut others) = (Vec::new(), Vec::new());
    for _ in CLIENTS..workload.cars {
        let client = connect(Client::builder(rules::protocol()?).skip_state())?;
        others.push((client, Driver::new(random.random())));
    }
    for _ in 0..CLIENTS {
        let client = connect(Client::builder(rules::protocol()?))?;
        let (physics, driver) = (Physics::new(SQUARE), Driver::new(random.random()));
        players.push(Player {
            client,
            physics,
            driver,
            newest: None,
            drawn: HashMap::new(),
            first_bytes: 0,
        });
    }
    let (start, mut cars) = (network.now() + WARM_UP, HashMap::new());
    while network.now() < start + MATCH {
        let (mut ignored, is_warm) = (Tally::default(), network.now() >= start);
        // Each client has its frames at a moment of its own.
        for (player, others) in
            players.iter_mut().zip(others.chunks_mut(workload.cars.div_ceil(CLIENTS) - 1))
        {
            network.advance(FRAME / CLIENTS as u32);
            server.update()?;
            while let Some(event) = server.poll_event() {
                if let ServerEvent::Joined { client, .. } = event {
                    let car = free.pop().context("too many clients")?;
                    server.world_mut().control(car, client);
                    cars.insert(client, car);
                }
            }
            while let Some(mut tick) = server.next_tick() {
                rules::step(&mut tick, &mut physics);
            }
            for (client, driver) in others {
                client.update()?;
                let car = client.id().and_then(|id| server.world().get::<Body>(*cars.get(&id)?));
                if let Some((&body, tick)) = car.zip(client.tick()) {
                    let ahead = tick.get().saturating_sub(server.tick().get()) as f32 / 60.0;
                    client.set_input(&driver.drive(
                        &extrapolate(body, ahead),
                        workload.jerks,
                        network.now(),
                    ))?;
                }
                while client.next_tick().is_some() {}
                ensure!(client.reason().is_none(), "a client was dropped");
            }
            player.frame(
                workload.jerks,
                network.now(),
                if is_warm { tally } else { &mut ignored },
            )?;
            if !is_warm {
                player.first_bytes = player.client.stats().received_bytes;
            }
        }
    }
    for player in &players {
        ensure!(player.drawn.len() == workload.cars + CRATES, "a client has not seen every body");
        tally.bytes += player.client.stats().received_bytes - player.first_bytes;
    }
    Ok(())
}

fn measure(report: &mut Report, prefix: &str, workload: Workload, seed: u64) -> Result<()> {
    let mut tally = Tally::default();
    (0..workload.seeds).try_for_each(|index| play(workload, 100 * seed + index, &mut tally))?;
    let (secs, frames) =
        ((workload.seeds * CLIENTS as u64) as f64 * MATCH.as_secs_f64(), tally.frames as f64);
    let mut add = |key: &str, value: f64| report.add(format!("{prefix}{key}"), value);
    add("overlap_percent", 100.0 * tally.overlaps as f64 / frames);
    add(
        "big_corrections_per_sec",
        tally.corrections.iter().filter(|&&it| it > 0.1).count() as f64 / secs,
    );
    add("correction_p99_m", percentile(&mut tally.corrections, 0.99));
    add("pops_per_sec", tally.pops as f64 / secs);
    add("bytes_per_sec_down", tally.bytes as f64 / secs);
    if prefix.is_empty() {
        add("corrections_per_sec", tally.corrections.len() as f64 / secs);
        add("mean_speed", tally.speeds / frames);
        add("predicted_bodies", tally.predicted as f64 / frames);
        add("library_ms_per_frame", (tally.in_all - tally.in_step).as_secs_f64() * 1e3 / frames);
        add("physics_ms_per_frame", tally.in_step.as_secs_f64() * 1e3 / frames);
    }
    Ok(())
}

pub fn run(seed: u64) -> Result<Report> {
    let (mut report, usual) = (
        Report::default(),
        Workload { cars: 24, delay_ms: 75, loss: 0.05, jerks: false, seeds: 5 },
    );
    measure(&mut report, "", usual, seed)?;
    measure(&mut report, "jerky_", Workload { jerks: true, seeds: 2, ..usual }, seed)?;
    measure(
        &mut report,
        "rough_",
        Workload { cars: 32, delay_ms: 100, loss: 0.1, seeds: 2, ..usual },
        seed,
    )?;
    report.target("overlap_percent", 0.1);
    report.target("big_corrections_per_sec", 0.2);
    report.target("correction_p99_m", 0.1);
    report.target("pops_per_sec", 0.02);
    report.target("bytes_per_sec_down", 10_000.0);
    Ok(report)
}
