//! Seeded storms. `SOAK_SEEDS=17` or `SOAK_SEEDS=0..5000` runs those in place of the usual ones.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::catch_unwind;

use tickwire::lockstep::Relay;

use crate::games::room::RoomGame;
use crate::games::state::StateGame;
use crate::games::weather::Weather;
use crate::games::{Soak, ms, secs};

type Tally = BTreeMap<&'static str, u64>;

fn play(mut game: impl Soak) -> Tally {
    game.storm(secs(15), ms(600));
    game.settle();
    let weather = game.weather();
    // The first machine is the server.
    let sent = weather.network.traffic(([10, 1, 0, 1], 0).into()).sent_bytes;
    weather.tally.extend([("bytes from the server", sent)]);
    weather.tally.extend([("virtual seconds", weather.now().as_micros() / 1_000_000)]);
    std::mem::take(&mut weather.tally)
}

fn state(seed: u64) -> Tally {
    let (ticks, snapshots) = [(60, 20), (30, 30), (20, 10), (50, 15)][seed as usize % 4];
    play(StateGame::new(Weather::new(seed), ticks, snapshots))
}

fn room(seed: u64) -> Tally {
    play(RoomGame::new(Weather::new(seed), Relay::builder(), [60, 30, 20][seed as usize % 3]))
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("SOAK_SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("SOAK_SEEDS is as in 17 or 0..100");
    Some(match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

fn sweep(game: fn(u64) -> Tally, usual: Range<u64>, must_happen: &[&str]) {
    let (mut total, mut failed) = (Tally::new(), Vec::new());
    for seed in chosen_seeds().unwrap_or(usual) {
        let Ok(tally) = catch_unwind(|| game(seed)) else {
            eprintln!("that was seed {seed}: replay it with SOAK_SEEDS={seed}");
            failed.push(seed);
            continue;
        };
        tally.into_iter().for_each(|(what, count)| *total.entry(what).or_default() += count);
    }
    println!("{total:?}");
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    for what in EITHER.iter().chain(must_happen).filter(|_| chosen_seeds().is_none()) {
        assert!(total.contains_key(what), "there were no {what}");
    }
}

const EITHER: &[&str] = &[
    "outages",
    "stalls of the server",
    "stalls of clients",
    "changes of address",
    "rejoins",
    "leaves",
    "messages",
];
const STATE: &[&str] = &["calls", "replies", "events", "confirmed spawns", "withdrawn spawns"];
const ROOM: &[&str] = &["rollbacks", "crashes", "pauses"];

#[test]
fn worlds_agree_after_a_storm() {
    sweep(state, 0..4, STATE);
}

#[test]
fn rooms_agree_after_a_storm() {
    sweep(room, 0..6, ROOM);
}

#[test]
#[ignore = "takes minutes"]
fn worlds_agree_after_a_thousand_storms() {
    sweep(state, 0..1000, STATE);
}

#[test]
#[ignore = "takes minutes"]
fn rooms_agree_after_a_thousand_storms() {
    sweep(room, 0..1000, ROOM);
}

#[test]
fn a_seed_replays_its_storm() {
    assert_eq!([state(2), room(2)], [state(2), room(2)]);
}
