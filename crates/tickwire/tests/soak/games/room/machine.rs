//! One machine in a lockstep match, playing a game in which everything matters.

use std::collections::BTreeMap;

use tickwire::lockstep::{PlayerId, Session, SessionEvent, Turn, checksum};
use tickwire::{Reason, Wire};

use super::super::weather::{Spot, Weather};

#[derive(Wire, Debug, Clone, Copy, Default, PartialEq)]
pub struct Keys {
    run: i8,
    #[wire(press)]
    fire: bool,
}

#[derive(Wire, Debug, Clone, Default, PartialEq)]
pub struct Unit {
    x: i64,
    pub shots: u32,
    pub missed: u32,
}

#[derive(Wire, Debug, Clone, Default, PartialEq)]
pub struct Field {
    pub units: BTreeMap<PlayerId, Unit>,
    /// A digest of all that has ever happened.
    story: u64,
    tick: u64,
}

fn step(field: &mut Field, turn: &Turn<Keys>) {
    field.tick += 1;
    assert_eq!(field.tick, turn.tick().get(), "a tick was left out or ran twice");
    let mut tell = |news: u64| field.story = (field.story ^ news).wrapping_mul(31).rotate_left(7);
    for player in turn.left() {
        tell(field.units.remove(player).expect("a stranger left").x as u64);
    }
    for player in turn.players() {
        if player.is_new() {
            assert_eq!(field.units.insert(player.id(), Unit::default()), None);
            player.name().bytes().for_each(|letter| tell(letter.into()));
        }
        let unit = field.units.get_mut(&player.id()).unwrap();
        unit.x += i64::from(3 * player.input().run - player.previous_input().run);
        unit.missed += u32::from(player.is_missing());
        if player.input().fire {
            unit.shots += 1;
            tell(turn.random().bits());
        }
        tell(unit.x as u64);
    }
}

pub struct Machine {
    pub session: Session<Keys, Field>,
    pub spot: Spot,
    pub field: Field,
    /// It has been told to leave.
    pub is_leaving: bool,
    pub presses: u32,
    /// It tells this machine's messages from the others'.
    pub serial: u32,
    pub said: u32,
    /// By sender, its last message.
    pub heard: BTreeMap<u32, u32>,
    /// By tick, the checksum after its last run, until it has been compared.
    pub sums: BTreeMap<u64, u64>,
    run: i8,
    rest_frames: u32,
}

impl Machine {
    pub fn new(session: Session<Keys, Field>, spot: Spot, serial: u32) -> Self {
        Self {
            session,
            spot,
            field: Field::default(),
            is_leaving: false,
            presses: 0,
            serial,
            said: 0,
            heard: BTreeMap::new(),
            sums: BTreeMap::new(),
            run: 0,
            rest_frames: 0,
        }
    }

    pub fn run_frame(&mut self, weather: &mut Weather, is_lively: bool) {
        self.session.update().unwrap();
        if self.session.is_connected() {
            self.act(weather, is_lively);
        }
        let rollbacks = self.session.stats().rollbacks;
        while let Some(turn) = self.session.next_tick(&mut self.field) {
            step(&mut self.field, &turn);
            self.sums.insert(turn.tick().get(), checksum(&self.field).unwrap());
        }
        if self.session.stats().rollbacks > rollbacks {
            weather.count("rollbacks");
        }
        while let Some(event) = self.session.poll_event() {
            self.on_event(event, weather);
        }
    }

    fn act(&mut self, luck: &mut Weather, is_lively: bool) {
        if luck.one_in(10) {
            self.run = luck.below(3) as i8 - 1;
        }
        // Two presses between the same two ticks would count as one.
        let fire = is_lively && self.rest_frames > 4 && luck.one_in(10);
        self.rest_frames = if fire { 0 } else { self.rest_frames + 1 };
        self.presses += u32::from(fire);
        for place in 0..self.session.lobby().local_players().len() {
            self.session.set_input_of(place, &Keys { run: self.run, fire }).unwrap();
        }
        if is_lively && luck.one_in(30) {
            let message = [self.serial, self.said + 1].map(u32::to_le_bytes).concat();
            self.said += u32::from(self.session.send_message(message).is_ok());
        }
    }

    fn on_event(&mut self, event: SessionEvent, weather: &mut Weather) {
        match event {
            SessionEvent::Message { bytes, .. } => {
                let [from, number] =
                    [0, 4].map(|at| u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()));
                let last = self.heard.insert(from, number);
                assert!(last.is_none_or(|last| number == last + 1), "{number} after {last:?}");
                weather.count("messages");
            }
            SessionEvent::Disconnected(Reason::Quit) if self.is_leaving => weather.count("leaves"),
            // Every machine that had the state was stalled, and the history was too short.
            SessionEvent::Disconnected(Reason::Kicked(why)) if why.contains("could save") => {
                weather.count("newcomers without a state");
            }
            SessionEvent::Connected => weather.count("joins"),
            SessionEvent::Paused(_) => weather.count("pauses"),
            SessionEvent::LobbyChanged | SessionEvent::Started | SessionEvent::Resumed => {}
            other => panic!("machine {} got {other:?}", self.serial),
        }
    }
}
