//! Faults that other lockstep libraries are known for.

use tickwire::lockstep::PlayerId;
use tickwire::sim::Link;

use crate::game::*;

#[test]
fn all_see_a_dropped_player_leave_at_the_same_tick() {
    for (frames, rollback) in (0..40).flat_map(|frames| [(frames, 0), (frames, 8)]) {
        let mut game = Game::new(frames);
        for builder in [builder(), builder(), builder(), builder().spectator()] {
            game.join(builder.rollback(rollback), rough());
        }
        (1..3).for_each(|it| game.session(it).set_ready(true).unwrap());
        game.run(ms(600));
        game.session(0).start(&()).unwrap();
        game.run_until(PATIENCE, |game| game.machines[1].session.is_started());
        (0..frames).for_each(|_| game.step());
        let gone = frames as usize % 3;
        if frames % 2 == 0 {
            game.set_link(gone, Link::dead())
        } else {
            game.session(gone).disconnect()
        }
        game.run(ms(11_000));
        let stayed = Vec::from_iter(game.end().units.into_keys().map(PlayerId::index));
        assert_eq!(stayed, Vec::from_iter((0..3).filter(|&it| it != gone)));
    }
}

#[test]
fn a_player_who_leaves_in_the_very_first_tick_does_so_for_all() {
    let mut game = Game::new(1);
    (0..3).for_each(|_| _ = game.join(builder(), distant()));
    (1..3).for_each(|it| game.session(it).set_ready(true).unwrap());
    game.run(ms(400));
    game.session(0).start(&()).unwrap();
    game.session(0).disconnect();
    game.run(ms(2_000));
    let field = game.end();
    assert!(!field.units.contains_key(&PlayerId::new(0)) && field.units.len() == 2, "{field:?}");
}

#[test]
fn a_wrong_guess_that_is_found_with_the_window_full_is_rolled_back() {
    for window in [1, 2, 8] {
        let mut game = Game::of(2, 1, distant(), || builder().rollback(window));
        game.machines[0].keys = Some(Keys::default());
        game.run(ms(2_000));
        // The other's keys change in every tick, so every guess is wrong.
        let run = |game: &mut Game, frames| {
            for frame in 0..frames {
                game.machines[1].keys = Some(Keys { run: frame, fire: false });
                game.step();
            }
        };
        run(&mut game, 60);
        game.network.set_links(game.machines[0].session.local_addr(), distant(), Link::dead());
        run(&mut game, 30);
        let full = game.session(0).stats();
        assert!(full.predicted_ticks == u64::from(window) && game.machines[0].idle_run.0 > 10);
        game.set_link(0, distant());
        game.run_until(PATIENCE, |game| game.machines[0].idle_run.0 == 0);
        assert_eq!(game.session(0).stats().rollbacks, full.rollbacks + 1);
        game.end();
    }
}

#[test]
fn constant_rollbacks_at_a_long_round_trip_raise_no_false_alarm() {
    let mut game = Game::of(4, 1, rough().delay(ms(150)), || builder().rollback(32));
    game.run(ms(60_000));
    let stats = game.session(0).stats();
    assert!(
        stats.rollbacks > 900 && stats.predicted_ticks > 15 && stats.delay_ticks <= 1,
        "{stats:?}"
    );
    game.end();
}
