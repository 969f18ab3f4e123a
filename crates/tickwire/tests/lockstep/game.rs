//! A relay and its machines on a simulated network, playing a game in which everything matters.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fixed::types::I16F16;
use tickwire::lockstep::{
    Desync, PlayerId, Relay, RelayBuilder, Session, SessionBuilder, SessionEvent, Turn, checksum,
};
use tickwire::sim::{Link, Network};
use tickwire::{Time, Wire};

pub use super::harness::{Simulation, distant, ms};

/// Long enough for anything that will happen at all.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Wire, Debug, Clone, Copy, Default, PartialEq)]
pub struct Keys {
    pub run: i8,
    #[wire(press)]
    pub fire: bool,
}

#[derive(Wire, Debug, Clone, Default, PartialEq)]
pub struct Unit {
    pub x: I16F16,
    pub shots: u32,
    pub missed: u32,
}

#[derive(Wire, Debug, Clone, Default, PartialEq)]
pub struct Field {
    pub units: BTreeMap<PlayerId, Unit>,
    pub luck: u64,
    /// Each with its tick, and whether it is a join.
    pub comings: Vec<(u64, PlayerId, bool)>,
}

pub fn step(field: &mut Field, turn: &Turn<Keys>) {
    let tick = turn.tick().get();
    for &player in turn.left() {
        field.units.remove(&player).unwrap();
        field.comings.push((tick, player, false));
    }
    for player in turn.players() {
        if player.is_new() {
            assert_eq!(field.units.insert(player.id(), Unit::default()), None);
            field.comings.push((tick, player.id(), true));
        }
        let unit = field.units.get_mut(&player.id()).unwrap();
        unit.x += I16F16::from_num(player.input().run) / 7
            - I16F16::from_num(player.previous_input().run) / 11;
        unit.missed += u32::from(player.is_missing());
        if player.input().fire {
            (unit.shots, field.luck) =
                (unit.shots + 1, field.luck.rotate_left(1) ^ turn.random().bits());
        }
    }
}

pub type Builder = SessionBuilder<Keys, Field>;

pub fn builder() -> Builder {
    Session::builder("test")
}

pub fn rough() -> Link {
    distant().jitter(ms(10)).loss(0.05)
}

/// A file that a test can read while it is written.
#[derive(Clone, Default)]
pub struct SharedFile(Arc<Mutex<Vec<u8>>>);

impl SharedFile {
    pub fn contents(&self) -> Cursor<Vec<u8>> {
        Cursor::new(self.0.lock().unwrap().clone())
    }
}

impl Write for SharedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Write::write(&mut *self.0.lock().unwrap(), bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Machine {
    pub session: Session<Keys, Field>,
    pub field: Field,
    pub events: Vec<SessionEvent>,
    /// By tick, the checksum after its last run.
    pub sums: BTreeMap<u64, u64>,
    /// `None` for keys that change by themselves.
    pub keys: Option<Keys>,
    pub frozen_until: Time,
    /// The frames in which no tick ran, in all and in a row.
    pub idle_frames: u32,
    pub idle_run: (u32, u32),
    /// It runs after each step.
    pub flaw: fn(&mut Field, u64),
    frames: u64,
}

impl Machine {
    pub fn new(session: Session<Keys, Field>) -> Self {
        let (field, events, sums, keys, frozen_until, idle_frames, idle_run, frames) =
            Default::default();
        Self {
            session,
            field,
            events,
            sums,
            keys,
            frozen_until,
            idle_frames,
            idle_run,
            flaw: |_, _| {},
            frames,
        }
    }

    pub fn run_frame(&mut self) {
        self.session.update().unwrap();
        self.frames += 1;
        for place in 0..self.session.lobby().local_players().len() {
            let beat = self.frames + 5 * self.session.lobby().local_players()[place].index() as u64;
            let keys = self
                .keys
                .unwrap_or(Keys { run: (beat / 12 % 3) as i8 - 1, fire: beat.is_multiple_of(29) });
            self.session.set_input_of(place, &keys).unwrap();
        }
        self.keys.iter_mut().for_each(|keys| keys.fire = false);
        let before = self.session.tick();
        while let Some(turn) = self.session.next_tick(&mut self.field) {
            step(&mut self.field, &turn);
            (self.flaw)(&mut self.field, turn.tick().get());
            self.sums.insert(turn.tick().get(), checksum(&self.field).unwrap());
        }
        let is_idle = self.session.tick() == before && before.get() > 0;
        let run = if is_idle { self.idle_run.0 + 1 } else { 0 };
        (self.idle_frames, self.idle_run) =
            (self.idle_frames + u32::from(is_idle), (run, run.max(self.idle_run.1)));
        self.events.extend(std::iter::from_fn(|| self.session.poll_event()));
    }

    pub fn desyncs(&self) -> Vec<&Desync> {
        self.events
            .iter()
            .filter_map(|it| if let SessionEvent::Desync(it) = it { Some(it) } else { None })
            .collect()
    }

    pub fn id(&self) -> PlayerId {
        self.session.lobby().local_players()[0]
    }

    pub fn ending(&self) -> String {
        match self.events.last() {
            Some(SessionEvent::Refused(why) | SessionEvent::Disconnected(why)) => why.to_string(),
            other => panic!("it has not ended: {other:?}"),
        }
    }
}

pub struct Game {
    pub network: Network,
    pub relay: Relay,
    pub machines: Vec<Machine>,
    steps: usize,
}

/// Each machine has its frames at one of so many moments in a tick.
const PHASES: usize = 4;

impl Game {
    pub fn with(seed: u64, relay: RelayBuilder) -> Self {
        let network = Network::new(seed);
        Self { relay: network.relay(relay).unwrap(), network, machines: Vec::new(), steps: 0 }
    }

    pub fn new(seed: u64) -> Self {
        Self::with(seed, Relay::builder().timeout(ms(2_000)))
    }

    /// A match that has just been started.
    pub fn of(players: u8, seed: u64, link: Link, builder: impl Fn() -> Builder) -> Self {
        let mut game = Self::new(seed);
        (0..players).for_each(|_| _ = game.join(builder().start_with(players), link));
        game.run_until(PATIENCE, |game| game.machines.iter().all(|it| it.session.is_started()));
        game
    }

    /// Returns once it has had its first event.
    pub fn join(&mut self, builder: Builder, link: Link) -> usize {
        let at = self.add(builder, link);
        self.run_until(PATIENCE, |game| !game.machines[at].events.is_empty());
        at
    }

    pub fn add(&mut self, builder: Builder, link: Link) -> usize {
        self.machines
            .push(Machine::new(self.network.session(builder, self.relay.local_addr()).unwrap()));
        self.set_link(self.machines.len() - 1, link);
        self.machines.len() - 1
    }

    pub fn set_link(&self, machine: usize, link: Link) {
        self.network.set_link(self.machines[machine].session.local_addr(), link);
    }

    pub fn session(&mut self, machine: usize) -> &mut Session<Keys, Field> {
        &mut self.machines[machine].session
    }

    /// Closes the relay, and checks that all who were still there end alike and that nobody ever differed.
    #[track_caller]
    pub fn end(&mut self) -> Field {
        let present = Vec::from_iter(
            (0..self.machines.len()).filter(|&it| self.machines[it].session.is_connected()),
        );
        self.relay.begin_shutdown(ms(5_000));
        self.run_until(PATIENCE, |game| {
            game.machines
                .iter()
                .all(|it| it.frozen_until <= game.network.now() && it.session.reason().is_some())
        });
        self.run(ms(500));
        let mut truth = BTreeMap::new();
        for machine in &self.machines {
            assert_eq!(machine.desyncs(), [] as [&Desync; 0]);
            for (tick, sum) in machine.sums.range(..=machine.session.confirmed_tick().get()) {
                assert_eq!(truth.entry(tick).or_insert(sum), &sum, "tick {tick}");
            }
        }
        let last = &self.machines[present[0]];
        for machine in present.iter().map(|&it| &self.machines[it]) {
            assert_eq!(
                (machine.session.tick(), &machine.field),
                (last.session.confirmed_tick(), &last.field)
            );
        }
        last.field.clone()
    }
}

impl Simulation for Game {
    fn network(&self) -> &Network {
        &self.network
    }

    fn step(&mut self) {
        for _ in 0..PHASES {
            self.steps += 1;
            self.network.advance(Duration::from_secs(1) / 60 / PHASES as u32);
            self.relay.update().unwrap();
            for machine in self.machines.iter_mut().skip(self.steps % PHASES).step_by(PHASES) {
                if machine.frozen_until <= self.network.now() {
                    machine.run_frame();
                }
            }
        }
    }

    fn endings(&self) -> Vec<String> {
        self.machines.iter().filter_map(|it| Some(it.session.reason()?.to_string())).collect()
    }
}
