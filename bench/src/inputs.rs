//! `inputs`: what a player of the demo game feels on a bad link.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use arena::net;
use arena::rules::{self, Body, Controls, Player};
use glam::Vec3;
use tickwire::sim::{Link, Machine, Network};
use tickwire::transport::Platform;
use tickwire::{Client, Entity, Server, Step, Tick, Time};

use crate::measure::percentile;
use crate::report::Report;

const BOTS: usize = 8;
const WARM_UP: Duration = Duration::from_secs(5);
const MATCH: Duration = Duration::from_secs(600);
const FRAME_MICROS: u64 = 16_667;
/// A player counts as moving if it has made this many metres in each of so many ticks, which reach
/// back beyond what any client shows.
const MOVING: (f32, usize) = (0.03, 24);

/// A clock that gains so many thousandths.
pub struct Drifting(pub Machine, pub i64);

impl Platform for Drifting {
    fn now(&self) -> Time {
        let micros = self.0.now().as_micros();
        Time::from_micros(micros.saturating_add_signed(micros as i64 * self.1 / 1000))
    }

    fn unix_time(&self) -> Duration {
        self.0.unix_time()
    }

    fn fill_random(&mut self, bytes: &mut [u8]) {
        self.0.fill_random(bytes);
    }
}

struct Bot {
    client: Client,
    controls: Controls,
    next_frame: u64,
    drawn: HashMap<Entity, Vec3>,
}

#[derive(Default)]
struct Tally {
    /// Each living player's true places in the latest ticks.
    trails: HashMap<Entity, VecDeque<Vec3>>,
    /// By shooter and tick: the moving target that a client's own shot hit, and where that was drawn.
    aimed: HashMap<(Entity, Tick), (Entity, Vec3)>,
    /// Of those, the shots that the server fired too, and that it counted.
    fired: u64,
    counted: u64,
    /// The shots that the server did not fire, with their shooter alive and dead.
    not_fired: u64,
    while_dead: u64,
    errors_cm: Vec<f64>,
    moving_frames: u64,
    frozen_frames: u64,
    delays_ms: Vec<f64>,
}

impl Tally {
    /// The longest stride of a player that is moving.
    fn stride(&self, player: Entity) -> Option<f32> {
        let trail = self.trails.get(&player).filter(|trail| trail.len() > MOVING.1)?;
        let strides = trail.iter().zip(trail.iter().skip(1)).map(|(from, to)| from.distance(*to));
        strides.clone().all(|stride| stride >= MOVING.0).then(|| strides.fold(0.0, f32::max))
    }

    fn server_step(&mut self, tick: &mut Step<'_>) {
        let players = tick.query::<&Player>();
        let dead: Vec<Entity> = players.filter(|it| it.1.health == 0).map(|it| it.0).collect();
        for (shooter, shot) in rules::step(tick) {
            let Some((target, drawn)) = self.aimed.remove(&(shooter, tick.tick())) else {
                continue;
            };
            let rewound = tick.rewind(shooter).get::<Body>(target);
            self.errors_cm
                .push(rewound.map_or(f64::INFINITY, |body| {
                    100.0 * f64::from(body.position.distance(drawn))
                }));
            self.fired += 1;
            self.counted += u64::from(shot.victim == Some(target));
        }
        for ((shooter, _), _) in self.aimed.extract_if(|&(_, then), _| then <= tick.tick()) {
            // One that has come back in this tick, or has died after the shots, could have fired.
            let is_dead = tick.get::<Player>(shooter).is_some_and(|it| it.health == 0);
            match is_dead && dead.contains(&shooter) {
                true => self.while_dead += 1,
                false => self.not_fired += 1,
            }
        }
        for (entity, (body, player)) in tick.query::<(&Body, &Player)>() {
            let trail = self.trails.entry(entity).or_default();
            trail.push_back(body.position);
            trail.drain(
                ..trail.len().saturating_sub(if player.health > 0 { MOVING.1 + 1 } else { 0 }),
            );
        }
    }

    fn frame(&mut self, Bot { client, controls, drawn, .. }: &mut Bot) -> Result<()> {
        let events = net::play(client, controls, |tick| {
            for (shooter, shot) in rules::step(tick).into_iter().filter(|_| !tick.is_replay()) {
                let target = shot.victim.filter(|&victim| self.stride(victim).is_some());
                self.aimed.extend(
                    target.map(|target| ((shooter, tick.tick()), (target, drawn[&target]))),
                );
            }
        });
        events?.context("the server closed")?;
        *controls = net::think(client);
        self.delays_ms.push(client.prediction_stats().view_delay.as_secs_f64() * 1000.0);
        let view = client.view();
        for (entity, body) in view.query::<&Body>().filter(|&(entity, _)| !view.is_mine(entity)) {
            if let Some((before, stride)) =
                drawn.insert(entity, body.position).zip(self.stride(entity))
            {
                let moved = before.distance(body.position);
                self.moving_frames += 1;
                self.frozen_frames += u64::from(moved < MOVING.0 / 10.0 || moved > 2.0 * stride);
            }
        }
        Ok(())
    }
}

struct Match {
    network: Network,
    server: Server,
    game: net::Match,
    bots: Vec<Bot>,
}

impl Match {
    fn new(bots: usize, link: Link, seed: u64) -> Result<Self> {
        let network = Network::new(seed);
        let mut server = network.listen(Server::builder(rules::protocol()?))?;
        let game = net::Match::open(&mut server, net::Settings { seed, ..Default::default() });
        let connect = |index: usize| {
            let clock = Drifting(network.machine(), [1, -1][index % 2]);
            let client = Client::builder(rules::protocol()?).connect_on(
                network.socket(),
                clock,
                server.local_addr(),
            )?;
            network.set_link(client.local_addr(), link);
            let next_frame = network.now().as_micros() + FRAME_MICROS * index as u64 / bots as u64;
            Ok(Bot { client, controls: Controls::default(), next_frame, drawn: HashMap::new() })
        };
        let bots = (0..bots).map(connect).collect::<Result<_>>()?;
        Ok(Self { network, server, game, bots })
    }

    fn run(&mut self, span: Duration) -> Result<Tally> {
        let (end, mut tally) = (self.network.now() + span, Tally::default());
        while self.network.now() < end {
            self.network.advance(Duration::from_micros(500));
            self.server.update()?;
            self.game.serve(&mut self.server, |tick| tally.server_step(tick));
            for bot in
                self.bots.iter_mut().filter(|bot| bot.next_frame <= self.network.now().as_micros())
            {
                bot.next_frame += FRAME_MICROS;
                tally.frame(bot)?;
            }
        }
        Ok(tally)
    }

    /// Of all clients: the inputs on time, those missed, their wait in ticks, the corrections, and the bytes each way.
    fn totals(&self) -> [f64; 6] {
        let each = self.bots.iter().filter_map(|Bot { client, .. }| {
            let (inputs, stats) =
                (self.server.input_stats(client.id()?)?, self.server.stats(client.id()?)?);
            let waited = inputs.waited.as_secs_f64() * f64::from(rules::TICK_RATE);
            let corrections = client.prediction_stats().corrections as f64;
            Some([
                inputs.on_time as f64,
                inputs.missed as f64,
                waited,
                corrections,
                stats.sent_bytes as f64,
                stats.received_bytes as f64,
            ])
        });
        each.fold([0.0; 6], |sum, one| std::array::from_fn(|at| sum[at] + one[at]))
    }

    fn measure(mut self) -> Result<(Tally, [f64; 6])> {
        self.run(WARM_UP)?;
        let (before, tally, after) = (self.totals(), self.run(MATCH)?, self.totals());
        Ok((tally, std::array::from_fn(|at| after[at] - before[at])))
    }
}

pub fn run(seed: u64) -> Result<Report> {
    let clean = Link::new().delay(Duration::from_millis(50));
    let (_, [lone_inputs, _, _, lone_corrections, ..]) = Match::new(1, clean, seed)?.measure()?;
    let rough = clean.jitter(Duration::from_millis(10)).loss(0.05);
    let (mut tally, [on_time, missed, waited, _, down, up]) =
        Match::new(BOTS, rough, seed)?.measure()?;
    ensure!(
        lone_inputs > 30_000.0 && tally.fired > 500 && tally.moving_frames > 100_000,
        "the bots did not play"
    );

    let hit_percent = 100.0 * tally.counted as f64 / (tally.fired + tally.not_fired) as f64;
    let client_seconds = MATCH.as_secs_f64() * BOTS as f64;
    let mut report = Report::default();
    for (key, value, target) in [
        ("late_percent", 100.0 * missed / (on_time + missed), 0.1),
        ("queue_ticks", waited / on_time, 4.0),
        ("lone_corrections", lone_corrections, 0.0),
        ("frozen_percent", 100.0 * tally.frozen_frames as f64 / tally.moving_frames as f64, 0.5),
        (
            "view_delay_ms",
            tally.delays_ms.iter().sum::<f64>() / tally.delays_ms.len() as f64,
            120.0,
        ),
        ("miss_percent", 100.0 - hit_percent, 1.0),
        ("rewind_error_cm", percentile(&mut tally.errors_cm, 0.99), 2.0),
        ("bytes_per_sec_up", up / client_seconds, 2600.0),
    ] {
        report.add(key, value);
        report.target(key, target);
    }
    report.add("hit_percent", hit_percent);
    report.add("shots", tally.fired as f64);
    report.add("shots_not_fired", tally.not_fired as f64);
    report.add("shots_while_dead", tally.while_dead as f64);
    report.add("bytes_per_sec_down", down / client_seconds);
    Ok(report)
}
