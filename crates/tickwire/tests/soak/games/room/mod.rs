//! A relay and the machines of one lockstep match.

mod checks;
mod machine;

use std::collections::BTreeMap;
use std::time::Duration;

use tickwire::ClientState;
use tickwire::lockstep::{Relay, RelayBuilder, Session, SessionBuilder};
use tickwire::sim::Link;

use self::machine::{Field, Keys, Machine};
use super::weather::{Spot, Weather};
use super::{Soak, ms, same, secs};

const MOST_MACHINES: usize = 5;

pub struct RoomGame {
    pub weather: Weather,
    pub relay: Relay,
    pub machines: Vec<Machine>,
    /// The first machine never leaves, and no newcomer asks to replay the whole match.
    pub is_endless: bool,
    pub frame: Duration,
    spot: Spot,
    /// By tick, the checksum of the first machine that confirmed it.
    truth: BTreeMap<u64, u64>,
    tick_rate: u32,
    serial: u32,
    is_lively: bool,
}

impl RoomGame {
    /// A match of two that has begun.
    pub fn new(mut weather: Weather, relay: RelayBuilder, tick_rate: u32) -> Self {
        let (spot, socket, machine) = weather.machine(Some(Link::new()));
        let mut game = Self {
            frame: secs(1) * (80 + weather.below(40) as u32) / 100 / tick_rate,
            weather,
            relay: relay.listen_on(socket, machine).unwrap(),
            machines: Vec::new(),
            is_endless: false,
            spot,
            truth: BTreeMap::new(),
            tick_rate,
            serial: 0,
            is_lively: true,
        };
        (0..2).for_each(|_| game.join(game.builder()));
        game.run_until(|game| same("machines that play", game.veterans(), 2));
        game
    }

    pub fn builder(&self) -> SessionBuilder<Keys, Field> {
        let builder = Session::builder("soak").tick_rate(self.tick_rate).start_with(2);
        // The places of those who dropped are kept for a minute.
        builder.max_players(100).name(format!("machine {}", self.serial))
    }

    pub fn join(&mut self, builder: SessionBuilder<Keys, Field>) {
        let builder = builder.rollback([0, 2, 8, 20][self.weather.below(4)]);
        let (spot, socket, machine) = self.weather.machine(None);
        let session = builder.connect_on(socket, machine, self.relay.local_addr()).unwrap();
        self.machines.push(Machine::new(session, spot, self.serial));
        self.serial += 1;
    }

    /// The machines that stay, and could give a newcomer the state.
    fn veterans(&self) -> usize {
        let plays = |it: &&Machine| {
            let own = it.session.lobby().local_players().first();
            !it.is_leaving && own.is_some_and(|own| it.field.units.contains_key(own))
        };
        self.machines.iter().filter(plays).count()
    }

    fn crash(&mut self, at: usize, comes_back: bool) {
        let Machine { session, spot, .. } = self.machines.remove(at);
        self.weather.unplug(&spot);
        if comes_back {
            let players = session.lobby().local_players().len() as u8;
            self.join(
                self.builder().rejoin(session.rejoin_ticket().unwrap()).local_players(players),
            );
        }
        self.weather.count(if comes_back { "rejoins" } else { "crashes" });
    }
}

impl Soak for RoomGame {
    fn weather(&mut self) -> &mut Weather {
        &mut self.weather
    }

    fn run_frame(&mut self) {
        let Self { weather, relay, machines, truth, .. } = self;
        weather.network.advance(self.frame / 2);
        if weather.runs(&mut self.spot) {
            relay.update().unwrap();
            while relay.poll_event().is_some() {}
        }
        weather.network.advance(self.frame / 2);
        machines.retain_mut(|machine| {
            if !weather.runs(&mut machine.spot) {
                return true;
            }
            machine.run_frame(weather, self.is_lively);
            checks::compare_confirmed(machine, truth);
            let has_ended = machine.session.state() == ClientState::Disconnected;
            if has_ended {
                weather.unplug(&machine.spot);
            }
            !has_ended
        });
    }

    fn mishap(&mut self) {
        let at = self.weather.below(self.machines.len());
        let can_spare_one = self.veterans() > 1 && !(self.is_endless && at == 0);
        let (has_room, machine) = (self.machines.len() < MOST_MACHINES, &mut self.machines[at]);
        let is_in = machine.session.is_connected();
        match self.weather.below(24) {
            0..=2 if has_room => {
                let builder = self.builder().local_players([0, 1, 1, 2][self.weather.below(4)]);
                let replays = !self.is_endless && self.weather.one_in(3);
                self.join(if replays { builder.replay_from_start() } else { builder });
            }
            3 if is_in && can_spare_one => {
                machine.is_leaving = true;
                machine.session.disconnect();
            }
            4 if is_in && can_spare_one => self.crash(at, false),
            5 | 6 if is_in && can_spare_one => self.crash(at, true),
            7 if machine.session.pause().is_ok() => {
                self.run(ms(300));
                self.machines.iter_mut().for_each(|machine| _ = machine.session.resume());
            }
            8 | 9 => self.weather.strike_server(&mut self.spot),
            _ => self.weather.strike_client(&mut machine.spot, is_in),
        }
    }

    fn thin_out(&mut self) {
        for machine in &mut self.machines[1..] {
            machine.is_leaving = true;
            machine.session.disconnect();
        }
        self.settle();
    }

    fn settle(&mut self) {
        self.machines.iter_mut().for_each(|machine| self.weather.heal(&mut machine.spot));
        self.weather.heal(&mut self.spot);
        self.run_until(Self::all_are_in);
        self.run_until(Self::plays_flawlessly);
        self.forget_the_past();
    }
}
