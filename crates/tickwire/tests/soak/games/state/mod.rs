//! A server and its players, with snapshots, prediction, events, calls and messages.

mod checks;
pub mod game;
mod host;
mod player;
mod post;

use std::time::Duration;

use tickwire::{Client, Reason};

use self::game::Roll;
use self::host::Host;
use self::player::Player;
use super::weather::Weather;
use super::{Soak, same, secs};

const MOST_PLAYERS: usize = 4;

pub struct StateGame {
    pub weather: Weather,
    pub host: Host,
    pub players: Vec<Player>,
    /// The first player never leaves.
    pub is_endless: bool,
    frame: Duration,
    /// Otherwise the ticks go on, and nobody does anything.
    is_lively: bool,
}

impl StateGame {
    /// Two players are about to connect.
    pub fn new(mut weather: Weather, tick_rate: u32, send_rate: u32) -> Self {
        let host = Host::new(game::protocol(tick_rate, send_rate), &mut weather);
        let frame = secs(1) * (80 + weather.below(40) as u32) / 100 / tick_rate;
        let mut game =
            Self { weather, host, players: Vec::new(), is_endless: false, frame, is_lively: true };
        (0..2).for_each(|_| game.join(None));
        game
    }

    pub fn join(&mut self, previous: Option<&Client>) {
        let name = format!("player {}", self.weather.now().as_micros());
        let mut builder = Client::builder(self.host.server.protocol().clone()).name(name);
        if let Some(old) = previous {
            let id = old.id().unwrap().to_bits().to_le_bytes();
            builder = builder.rejoin(old.rejoin_ticket().unwrap()).payload(id);
        }
        let (spot, socket, machine) = self.weather.machine(None);
        let client = builder.connect_on(socket, machine, self.host.server.local_addr()).unwrap();
        self.players.push(Player::new(client, spot));
    }

    fn remove(&mut self, at: usize, cause: Reason) {
        let id = self.id(at);
        self.players[at].cause = Some(cause.clone());
        self.host.guests.get_mut(&id).unwrap().cause = Some(cause.clone());
        match cause {
            Reason::Quit => self.players[at].client.disconnect(),
            Reason::Kicked(why) => assert!(self.host.server.kick(id, &why)),
            _ => {
                let crashed = self.players.remove(at);
                self.weather.unplug(&crashed.spot);
                if cause == Reason::Replaced {
                    self.join(Some(&crashed.client));
                }
            }
        }
    }

    /// Sends the players so many different names: "0", "1" and so on.
    pub fn use_names(&mut self, count: u32) {
        self.settle();
        self.is_lively = false;
        let entity = self.host.server.world_mut().spawn(Roll(Vec::new()));
        for first in (0..count).step_by(200) {
            let names = (first..count.min(first + 200)).map(|it| it.to_string().into());
            let roll = Roll(names.collect());
            self.host.server.world_mut().insert(entity, roll.clone()).unwrap();
            self.run_until(|game| {
                same("names", game.players[0].client.world().get(entity), Some(&roll))
            });
        }
        self.host.server.world_mut().despawn(entity);
        self.is_lively = true;
    }

    pub fn id(&self, player: usize) -> tickwire::ClientId {
        self.players[player].client.id().unwrap()
    }
}

impl Soak for StateGame {
    fn weather(&mut self) -> &mut Weather {
        &mut self.weather
    }

    fn run_frame(&mut self) {
        let Self { weather, host, players, .. } = self;
        weather.network.advance(self.frame / 2);
        if weather.runs(&mut host.spot) {
            host.run_frame(weather, self.is_lively);
        }
        weather.network.advance(self.frame / 2);
        players.retain_mut(|player| {
            if !weather.runs(&mut player.spot) {
                return true;
            }
            player.run_frame(weather, self.is_lively);
            let has_ended = player.client.state() == tickwire::ClientState::Disconnected;
            if has_ended {
                weather.unplug(&player.spot);
            }
            !has_ended
        });
    }

    fn mishap(&mut self) {
        let staying = self.players.iter().filter(|player| player.cause.is_none()).count();
        let at = self.weather.below(self.players.len());
        let player = &mut self.players[at];
        let is_in = player.client.is_connected() && player.cause.is_none();
        let may_go = is_in && !(self.is_endless && at == 0);
        match self.weather.below(24) {
            0..=2 if staying < MOST_PLAYERS => self.join(None),
            3 if may_go && staying > 2 => self.remove(at, Reason::Quit),
            4 if may_go && staying > 2 => self.remove(at, Reason::Kicked("out".into())),
            5 if may_go && staying > 2 => self.remove(at, Reason::TimedOut),
            6 if may_go => self.remove(at, Reason::Replaced),
            7 if is_in => player.client.resync(),
            8 if self.weather.one_in(3) => self.host.server.change_map("next").unwrap(),
            9 | 10 => self.weather.strike_server(&mut self.host.spot),
            _ => self.weather.strike_client(&mut player.spot, is_in),
        }
    }

    fn thin_out(&mut self) {
        (1..self.players.len()).for_each(|at| self.remove(at, Reason::Quit));
        self.settle();
    }

    fn settle(&mut self) {
        self.players.iter_mut().for_each(|player| self.weather.heal(&mut player.spot));
        self.weather.heal(&mut self.host.spot);
        self.run_until(|game| game.all_are_in());
        self.rest();
        self.run_until(Self::plays_flawlessly);
        self.is_lively = true;
    }
}
