//! Seeded matches in which everything goes wrong.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickwire::lockstep::checksum;
use tickwire::sim::Link;

use crate::game::*;
use crate::recordings::replay;

fn any_link(rng: &mut ChaCha8Rng) -> Link {
    let link = Link::new().delay(ms(rng.random_range(1..120))).jitter(ms(rng.random_range(0..25)));
    link.loss(rng.random_range(0.0..0.2))
        .duplicates(0.02)
        .reorder(0.02, ms(80))
        .bursts(0.002, ms(300))
}

/// Returns how many came back, and the rollbacks.
fn storm(seed: u64, rollback: u32) -> (u32, u64) {
    println!("seed {seed}, rollback {rollback}");
    let (mut rng, mut game) = (ChaCha8Rng::seed_from_u64(seed), Game::new(seed));
    let (relays, mut files, mut rejoins) = (SharedFile::default(), Vec::new(), 0);
    let mut enter = |game: &mut Game, builder: Builder, link| {
        let (at, file) =
            (game.add(builder.rollback(rollback).start_with(3), link), SharedFile::default());
        game.session(at).record(file.clone());
        files.push(file);
    };
    (0..3).for_each(|_| enter(&mut game, builder(), any_link(&mut rng)));
    game.run_until(PATIENCE, |game| game.machines.iter().any(|it| it.session.is_started()));
    assert!(game.relay.record("", relays.clone()));
    for _ in 0..12 {
        let present = Vec::from_iter(
            (0..game.machines.len()).filter(|&it| game.machines[it].session.is_connected()),
        );
        let (one, link) = (present[rng.random_range(0..present.len())], any_link(&mut rng));
        match rng.random_range(0..8) {
            0 | 1 => {
                game.machines[one].frozen_until =
                    game.network.now() + ms(rng.random_range(50..3_000))
            }
            2 | 3 if present.len() > 1 => {
                let (ticket, players) = (
                    game.session(one).rejoin_ticket().unwrap(),
                    game.session(one).lobby().local_players().len(),
                );
                game.set_link(one, Link::dead());
                game.session(one).disconnect();
                game.run(ms(rng.random_range(0..3_000)));
                enter(&mut game, builder().rejoin(ticket).local_players(players as u8), link);
                rejoins += 1;
            }
            4 => enter(
                &mut game,
                builder().local_players(rng.random_range(0..3)).replay_from_start(),
                link,
            ),
            5 if present.len() > 2 => game.session(one).disconnect(),
            6 if game.session(one).pause().is_ok() => {
                game.run(ms(rng.random_range(0..1_000)));
                game.session(one).resume().unwrap();
            }
            _ => game.set_link(one, link),
        }
        game.run(ms(rng.random_range(0..1_500)));
    }
    game.run(ms(4_000));
    // Whoever paused may have been dropped before its resume got through.
    game.machines.iter_mut().for_each(|it| _ = it.session.resume());
    game.run(ms(4_000));
    let (field, (ticks, replayed)) = (game.end(), replay(relays.contents()).unwrap());
    assert!(ticks > 200 && replayed == field, "{ticks} ticks");
    for (machine, file) in
        game.machines.iter_mut().zip(files).filter(|(it, _)| it.session.is_started())
    {
        machine.session.stop_recording().unwrap();
        let (tick, replayed) = replay(file.contents()).unwrap();
        assert_eq!(
            (tick, checksum(&replayed)),
            (machine.session.tick().get(), checksum(&machine.field))
        );
    }
    (rejoins, game.machines.iter().map(|it| it.session.stats().rollbacks).sum())
}

fn matches_end_in_agreement(count: u64) {
    let (rejoins, rollbacks): (Vec<_>, Vec<_>) = (0..count).map(|seed| storm(seed, 0)).unzip();
    assert!(
        u64::from(rejoins.iter().sum::<u32>()) > 2 * count && rollbacks.iter().all(|&it| it == 0)
    );
    assert!((200..200 + count).all(|seed| storm(seed, 1 + seed as u32 % 20).1 > 0));
}

#[test]
fn twenty_matches_end_in_agreement_with_and_without_rollback() {
    matches_end_in_agreement(20);
}

#[test]
#[ignore = "takes minutes"]
fn two_hundred_matches_end_in_agreement_with_and_without_rollback() {
    matches_end_in_agreement(200);
}
