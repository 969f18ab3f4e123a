//! Memory stays flat while clients, entities and names come and go, and one client stays throughout.

use std::time::Duration;

use tickwire::lockstep::Relay;

use crate::games::room::RoomGame;
use crate::games::state::StateGame;
use crate::games::weather::Weather;
use crate::games::{Soak, secs};

fn state() -> StateGame {
    let mut game = StateGame::new(Weather::new(1), 20, 10);
    game.is_endless = true;
    // The table of names grows up to its limit, which would hide a leak for hours.
    game.use_names(1 << 16);
    game
}

fn room() -> RoomGame {
    // So does the history for late joins.
    let mut game = RoomGame::new(Weather::new(1), Relay::builder().max_history_bytes(2_000), 20);
    game.is_endless = true;
    // Queues keep the room of their worst moment, and one doubling would pass for a leak.
    for _ in 0..15 {
        game.storm(secs(120), secs(3));
        game.settle();
    }
    game
}

/// The bytes and the blocks in use after each of 24 periods, when all but the first client have left.
fn in_use<G: Soak>(new: fn() -> G, period: Duration) -> [Vec<i64>; 2] {
    let mut game = None;
    let mut total = allocation_counter::measure(|| game = Some(new()));
    let mut game = game.unwrap();
    let start = game.weather().now();
    let sample = |periods: u32| {
        let mut play = || {
            while game.weather().now() < start + period * periods {
                game.storm(period.min(secs(120)), secs(3));
                game.settle();
            }
            game.thin_out();
        };
        total += allocation_counter::measure(&mut play);
        (total.bytes_current, total.count_current)
    };
    let (bytes, blocks) = (1..=24).map(sample).unzip();
    println!("{:?} in {:?}", game.weather().tally.clone(), game.weather().now() - start);
    [bytes, blocks]
}

/// Queues keep the room that their worst moment took, so the first third is left out.
#[track_caller]
fn assert_flat([bytes, blocks]: [Vec<i64>; 2], slack_bytes: i64, slack_blocks: i64) {
    println!("bytes: {bytes:?}\nblocks: {blocks:?}");
    let mean = |samples: &[i64]| samples.iter().sum::<i64>() / samples.len() as i64;
    for (what, samples, slack) in [("bytes", bytes, slack_bytes), ("blocks", blocks, slack_blocks)]
    {
        let (early, late) = (mean(&samples[8..12]), mean(&samples[20..]));
        assert!(late - early < slack, "from {early} to {late} {what}");
    }
}

/// The samples that the server learns from are still filling their few large blocks.
#[test]
fn a_server_and_its_clients_stay_flat_for_minutes() {
    assert_flat(in_use(state, secs(20)), 2_500_000, 1_000);
}

#[test]
fn a_relay_and_its_sessions_stay_flat_for_minutes() {
    assert_flat(in_use(room, secs(40)), 100_000, 100);
}

/// The samples of the rarest kinds of change take more than a day to fill their windows, by about 400 KB here.
#[test]
#[ignore = "takes minutes"]
fn a_server_and_its_clients_stay_flat_for_a_day() {
    assert_flat(in_use(state, secs(3_600)), 500_000, 1_000);
}

#[test]
#[ignore = "takes minutes"]
fn a_relay_and_its_sessions_stay_flat_for_a_day() {
    assert_flat(in_use(room, secs(3_600)), 50_000, 100);
}
