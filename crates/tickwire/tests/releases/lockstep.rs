//! The lockstep match of the fixtures.

use std::fs::{self, File};

use tickwire::lockstep::{Button, Pad, Relay, Replay, Session, Turn};
use tickwire::{Tick, Wire};

use crate::stage::{End, Stage};
use crate::v1;

/// After the recording's first saved state.
const CHECKED_TICK: u64 = 750;

#[derive(Wire, Clone, Default, Debug)]
struct Game {
    steps: u32,
    luck: u64,
    names: Vec<String>,
}

/// Returns the state as text, at the tick that is checked.
fn step(game: &mut Game, turn: &Turn<Pad>) -> Option<String> {
    for player in turn.players() {
        game.names.extend(player.is_new().then(|| player.name().to_owned()));
        game.steps += u32::from(player.is_held(Button::RIGHT));
        game.luck = game.luck.rotate_left(game.steps) ^ turn.random().bits();
    }
    (turn.tick().get() == CHECKED_TICK).then(|| format!("{game:?}\n"))
}

impl End for Relay {
    fn frame(&mut self, _: u16) {
        self.update().unwrap();
    }
}

struct Player {
    session: Session<Pad, Game>,
    game: Game,
    outcome: Option<String>,
}

impl End for Player {
    fn frame(&mut self, frame: u16) {
        self.session.update().unwrap();
        self.session.set_input(&Pad::default().with(Button::RIGHT, frame % 20 < 7)).unwrap();
        while let Some(turn) = self.session.next_tick(&mut self.game) {
            self.outcome = step(&mut self.game, &turn).or(self.outcome.take());
        }
    }
}

fn relay(stage: &Stage) -> Relay {
    let (carrier, platform) = stage.server();
    Relay::builder().listen_on(carrier, platform).unwrap()
}

fn player(stage: &Stage) -> Player {
    let (carrier, platform, relay) = stage.client();
    let builder = Session::builder("fixture").tick_rate(20).name("Ada").start_with(1);
    let session = builder.connect_on(carrier, platform, relay).unwrap();
    Player { session, game: Game::default(), outcome: None }
}

fn expected() -> Option<String> {
    Some(fs::read_to_string(v1("match-outcome")).unwrap())
}

fn replay(file: File, from: u64) -> Option<String> {
    let (mut replay, mut game) = (Replay::<Pad, Game>::open(file).unwrap(), Game::default());
    replay.seek(Tick::new(from), &mut game).unwrap();
    std::iter::from_fn(|| replay.next_tick(&mut game).unwrap().map(|turn| step(&mut game, &turn)))
        .find_map(|outcome| outcome)
}

#[test]
fn a_recorded_match_ends_the_same_from_its_start_and_from_its_saved_state() {
    for from in [0, CHECKED_TICK - 10] {
        assert_eq!(replay(File::open(v1("match.rec")).unwrap(), from), expected());
    }
}

#[test]
fn the_same_game_records_and_replays_today() {
    let stage = Stage::new();
    let (mut relay, mut player) = (relay(&stage), player(&stage));
    let file = tempfile::NamedTempFile::new().unwrap();
    player.session.record(file.reopen().unwrap());
    stage.run(&mut relay, &mut player);
    player.session.stop_recording().unwrap();
    assert!(player.outcome.is_some() && replay(file.reopen().unwrap(), 0) == player.outcome);
}

pub fn write_fixtures() {
    let stage = Stage::new();
    let (mut relay, mut player) = (relay(&stage), player(&stage));
    player.session.record(File::create(v1("match.rec")).unwrap());
    stage.run(&mut relay, &mut player);
    player.session.stop_recording().unwrap();
    fs::write(v1("match-outcome"), player.outcome.unwrap()).unwrap();
}
