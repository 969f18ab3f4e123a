//! Seeded matches in which everything changes at random, with each frame of each client checked.
//!
//! `TICKWIRE_SEED=7 cargo test --test frames -- --nocapture` replays one, and tells what happens in it.

mod checks;
mod director;
mod game;
#[path = "../harness/mod.rs"]
mod harness;

use std::ops::Range;

use self::director::Director;

fn play(seeds: Range<u64>) {
    let only = std::env::var("TICKWIRE_SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    let seeds = Vec::from_iter(only.map_or(seeds, |seed| seed..seed + 1));
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let fails = |&seed: &u64| std::panic::catch_unwind(|| Director::new(seed).play()).is_err();
    let failed = std::thread::scope(|scope| {
        let shares = seeds.chunks(seeds.len().div_ceil(threads));
        let shares =
            shares.map(|share| scope.spawn(|| Vec::from_iter(share.iter().copied().filter(fails))));
        Vec::from_iter(Vec::from_iter(shares).into_iter().flat_map(|it| it.join().unwrap()))
    });
    assert!(failed.is_empty(), "{} seeds failed: {failed:?}", failed.len());
}

#[test]
fn every_frame_is_right() {
    play(0..60);
}

#[test]
#[ignore = "takes minutes"]
fn every_frame_is_right_in_2000_matches() {
    play(0..2000);
}
