//! `lockstep`: matches in which only the inputs travel.

mod ggrs;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tickwire::Time;
use tickwire::lockstep::{Button, Pad, Relay, Session, SessionEvent};
use tickwire::sim::{Link, Network};

use crate::inputs::Drifting;
use crate::measure::Cost;
use crate::report::Report;

const FRAME: Duration = Duration::from_micros(16_667);
const STEP: Duration = Duration::from_millis(1);
/// IPv4 and UDP.
const HEADER_BYTES: u64 = 28;
const BUTTONS: [Button; 8] = [
    Button::LEFT,
    Button::RIGHT,
    Button::UP,
    Button::DOWN,
    Button::SOUTH,
    Button::EAST,
    Button::WEST,
    Button::NORTH,
];

fn link() -> Link {
    Link::new().delay(Duration::from_millis(50)).jitter(Duration::from_millis(10)).loss(0.05)
}

fn mix(state: u64, number: u64) -> u64 {
    (state.rotate_left(23) ^ number).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Eight keys, of which one changes five times a second on average.
struct Fingers {
    luck: u64,
    keys: u8,
}

impl Fingers {
    fn new(seed: u64, player: usize) -> Self {
        Self { luck: mix(mix(0, seed), player as u64), keys: 0 }
    }

    fn next(&mut self) -> u8 {
        self.luck = mix(self.luck, 0);
        self.keys ^= u8::from((self.luck >> 32).is_multiple_of(12)) << (self.luck >> 61);
        self.keys
    }
}

fn keys_of(pad: &Pad) -> u8 {
    BUTTONS.iter().rev().fold(0, |keys, &button| keys << 1 | u8::from(pad.is_held(button)))
}

struct Machine {
    session: Session<Pad, u64>,
    state: u64,
    fingers: Fingers,
    next_frame: Time,
    /// Its frames follow its own clock.
    frame: Duration,
    /// The changes of its keys that have had no effect yet, each with its time.
    awaited: VecDeque<(u8, Time)>,
}

#[derive(Default)]
struct Tally {
    frames: u64,
    stalled: u64,
    changes: u64,
    delay: Duration,
    ticks: u64,
    substituted: u64,
    desyncs: u64,
    relay: Cost,
    /// Sent and received by the players, then by the relay.
    bytes: [u64; 4],
}

impl Machine {
    fn run_frame(&mut self, now: Time, tally: &mut Tally) -> Result<()> {
        self.session.update()?;
        let (before, keys, tick) = (self.fingers.keys, self.fingers.next(), self.session.tick());
        self.awaited.extend((keys != before).then_some((keys, now)));
        self.session.set_input(
            &(0..8).fold(Pad::default(), |pad, bit| pad.with(BUTTONS[bit], keys >> bit & 1 == 1)),
        )?;
        let me = self.session.lobby().local_players().first().copied();
        while let Some(turn) = self.session.next_tick(&mut self.state) {
            self.state = turn
                .players()
                .iter()
                .fold(self.state, |state, it| mix(state, keys_of(it.input()).into()));
            let Some(own) = me
                .and_then(|me| turn.player(me))
                .filter(|it| !turn.is_replay() && it.input() != it.previous_input())
            else {
                continue;
            };
            // A change that another overtook before any tick had it is not counted.
            if let Some(at) =
                self.awaited.iter().position(|&(keys, _)| keys == keys_of(own.input()))
            {
                (tally.changes, tally.delay) =
                    (tally.changes + 1, tally.delay + (now - self.awaited[at].1));
                self.awaited.drain(..=at);
            }
        }
        self.awaited.retain(|&(_, then)| now - then < Duration::from_secs(1));
        (tally.frames, tally.stalled) =
            (tally.frames + 1, tally.stalled + u64::from(self.session.tick() == tick));
        while let Some(event) = self.session.poll_event() {
            match event {
                SessionEvent::Desync(_) => tally.desyncs += 1,
                SessionEvent::Refused(why) | SessionEvent::Disconnected(why) => {
                    bail!("a player is out: {why}")
                }
                _ => {}
            }
        }
        Ok(())
    }
}

struct Venue {
    network: Network,
    relay: Relay,
    machines: Vec<Machine>,
}

impl Venue {
    fn new(rooms: usize, players: u8, rollback: u32, seed: u64) -> Result<Self> {
        let network = Network::new(seed);
        let (relay, count) = (network.relay(Relay::builder())?, rooms * usize::from(players));
        let join = |index: usize| {
            let builder = Session::builder("bench")
                .open_room((index % rooms).to_string())
                .max_players(players)
                .start_with(players);
            let drift = [1, -1][index / rooms % 2];
            let session = builder.rollback(rollback).connect_on(
                network.socket(),
                Drifting(network.machine(), drift),
                relay.local_addr(),
            )?;
            network.set_link(session.local_addr(), link());
            let (next_frame, frame) = (
                network.now() + FRAME * index as u32 / count as u32,
                FRAME.div_f64(1.0 + drift as f64 / 1000.0),
            );
            Ok(Machine {
                session,
                state: 0,
                fingers: Fingers::new(seed, index),
                next_frame,
                frame,
                awaited: VecDeque::new(),
            })
        };
        let machines = (0..count).map(join).collect::<Result<_>>()?;
        Ok(Self { network, relay, machines })
    }

    /// Sent and received by the players, then by the relay; and the players' ticks and missed inputs.
    fn counters(&self) -> ([u64; 4], u64, u64) {
        let bytes = |address| {
            let it = self.network.traffic(address);
            [
                it.sent_bytes + HEADER_BYTES * it.sent_packets,
                it.received_bytes + HEADER_BYTES * it.received_packets,
            ]
        };
        let sum = |of: &dyn Fn(&Session<Pad, u64>) -> u64| {
            self.machines.iter().map(|it| of(&it.session)).sum()
        };
        let [sent, received] = bytes(self.relay.local_addr());
        let bytes = [
            sum(&|it| bytes(it.local_addr())[0]),
            sum(&|it| bytes(it.local_addr())[1]),
            sent,
            received,
        ];
        (bytes, sum(&|it| it.confirmed_tick().get()), sum(&|it| it.stats().missed_inputs))
    }

    fn run(&mut self, span: Duration) -> Result<Tally> {
        let (end, before, mut tally) =
            (self.network.now() + span, self.counters(), Tally::default());
        while self.network.now() < end {
            self.network.advance(STEP);
            tally.relay.add(|| self.relay.update())?;
            let now = self.network.now();
            for machine in self.machines.iter_mut().filter(|it| it.next_frame <= now) {
                machine.next_frame += machine.frame;
                machine.run_frame(now, &mut tally)?;
            }
        }
        let after = self.counters();
        tally.bytes = std::array::from_fn(|at| after.0[at] - before.0[at]);
        (tally.ticks, tally.substituted) = (after.1 - before.1, after.2 - before.2);
        Ok(tally)
    }

    /// Checks from outside that the machines of each room agree, whatever the library has reported.
    fn disagreements(&mut self) -> Result<u64> {
        for machine in self.machines.iter_mut().filter(|it| it.session.lobby().is_master()) {
            machine.session.pause()?;
        }
        self.run(Duration::from_secs(2))?;
        let mut rooms = HashMap::new();
        let differs = |it: &&Machine| {
            *rooms.entry(it.session.lobby().room().to_owned()).or_insert(it.session.checksum())
                != it.session.checksum()
        };
        Ok(self.machines.iter().filter(differs).count() as u64)
    }
}

/// Returns the bytes that a player sends in a second.
fn measure(
    report: &mut Report,
    prefix: &str,
    mut venue: Venue,
    [warm_up, seconds]: [u64; 2],
) -> Result<f64> {
    venue.run(Duration::from_secs(warm_up))?;
    let (tally, players) = (venue.run(Duration::from_secs(seconds))?, venue.machines.len() as f64);
    let (seconds, percent) =
        (seconds as f64, |part: u64, whole: u64| 100.0 * part as f64 / whole as f64);
    ensure!(
        tally.ticks as f64 > 0.99 * 60.0 * seconds * players,
        "the matches did not keep their pace"
    );
    let [sent, received, relay_sent, relay_received] =
        tally.bytes.map(|bytes| bytes as f64 / seconds);
    for (key, value) in [
        ("stalled_percent", percent(tally.stalled, tally.frames)),
        ("delay_ticks", 60.0 * tally.delay.as_secs_f64() / tally.changes as f64),
        ("substituted_percent", percent(tally.substituted, tally.ticks)),
        ("desyncs", (tally.desyncs + venue.disagreements()?) as f64),
        ("sent_bytes_per_sec", sent / players),
        ("received_bytes_per_sec", received / players),
        ("relay_sent_bytes_per_sec", relay_sent),
        ("relay_received_bytes_per_sec", relay_received),
        ("relay_cpu_percent", 100.0 * tally.relay.cpu.as_secs_f64() / seconds),
    ] {
        report.add(format!("{prefix}{key}"), value);
    }
    Ok(sent / players)
}

pub fn run(seed: u64) -> Result<Report> {
    let mut report = Report::default();
    let sent = measure(&mut report, "", Venue::new(1, 4, 0, seed)?, [5, 600])?;
    let theirs = ggrs::sent_per_sec(seed)?;
    report.add("ggrs_sent_bytes_per_sec", theirs);
    report.add("bytes_vs_ggrs", sent / theirs);
    measure(&mut report, "rollback_", Venue::new(1, 4, 8, seed)?, [5, 600])?;
    measure(&mut report, "players_64_", Venue::new(1, 64, 0, seed)?, [5, 60])?;
    measure(&mut report, "rooms_500_", Venue::new(500, 4, 0, seed)?, [12, 15])?;
    for (key, target) in [
        ("bytes_vs_ggrs", 0.16),
        ("stalled_percent", 0.5),
        ("delay_ticks", 12.0),
        ("substituted_percent", 0.1),
        ("desyncs", 0.0),
    ] {
        report.target(key, target);
    }
    Ok(report)
}
