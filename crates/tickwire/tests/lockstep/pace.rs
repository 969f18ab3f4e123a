//! The input delay, slow players, catching up and pausing.

use tickwire::lockstep::{Relay, SessionError, SessionEvent};
use tickwire::sim::Link;

use crate::game::*;

#[test]
fn each_machines_delay_follows_its_own_link() {
    let mut game = Game::of(2, 1, Link::new().delay(ms(1)), builder);
    for (delay, least, most) in [(1, 1, 4), (100, 12, 17), (20, 3, 7)] {
        game.set_link(0, Link::new().delay(ms(delay)));
        game.run(ms(20_000));
        let delays = [0, 1].map(|it| game.session(it).stats().delay_ticks);
        assert!((least..=most).contains(&delays[0]) && delays[1] <= 4, "{delays:?} at {delay} ms");
    }
    game.end();
}

#[test]
fn a_machine_that_hangs_holds_the_others_no_longer_than_the_limit_and_catches_up() {
    for wait in [0, 100, 500] {
        let mut game = Game::of(3, 1, distant(), || builder().max_wait(ms(wait)));
        game.run(ms(3_000));
        game.machines[0].idle_run = (0, 0);
        game.machines[2].frozen_until = game.network.now() + ms(5_000);
        game.run(ms(4_990));
        let held = u64::from(game.machines[0].idle_run.1) * 1000 / 60;
        assert!(held <= wait + 17 && held + 60 >= wait, "{held} ms for a limit of {wait}");

        let Machine { session, field, .. } = &mut game.machines[2];
        session.update().unwrap();
        let turn = session.next_tick(field).unwrap();
        assert!(session.is_catching_up() && turn.is_replay() && session.stats().behind_ticks > 200);
        step(field, &turn);
        game.run(ms(2_000));
        let missed = game.session(2).stats().missed_inputs;
        game.run(ms(5_000));
        assert!(
            !game.session(2).is_catching_up() && game.session(2).stats().missed_inputs == missed
        );
        assert!(game.session(2).stats().delay_ticks <= 10, "{:?}", game.session(2).stats());
        game.end();
    }
}

#[test]
fn with_a_long_enough_wait_no_input_is_ever_made_up() {
    let mut game = Game::of(3, 1, rough(), || builder().max_wait(ms(10_000)));
    for _ in 0..3 {
        game.machines[1].frozen_until = game.network.now() + ms(1_500);
        game.run(ms(5_000));
    }
    assert!(game.session(0).tick().get() > 600);
    assert!(game.end().units.values().all(|unit| unit.missed == 0));
}

#[test]
fn a_pause_stops_everyone_at_one_tick_and_costs_no_input() {
    let mut game = Game::of(3, 1, rough(), builder);
    game.run(ms(3_000));
    game.session(1).pause().unwrap();
    game.run(ms(1_000));
    let (late, tick) = (game.join(builder().spectator(), rough()), game.session(0).tick());
    game.run(ms(20_000));
    for machine in &game.machines {
        assert_eq!(
            (machine.session.tick(), machine.session.lobby().paused_by()),
            (tick, Some(game.machines[1].id()))
        );
    }
    assert_eq!(game.session(late).resume(), Err(SessionError::Spectator));
    game.session(2).resume().unwrap();
    game.run(ms(3_000));
    assert!((165..185).contains(&(game.session(late).tick().get() - tick.get())));
    assert!(
        game.machines
            .iter()
            .all(|it| it.events.iter().any(|it| matches!(it, SessionEvent::Resumed)))
    );
    assert!(game.end().units.values().all(|unit| unit.missed == 0));
}

#[test]
fn a_pause_takes_back_the_ticks_that_were_only_guessed() {
    let mut game = Game::of(3, 1, rough(), || builder().rollback(12));
    game.run(ms(3_000));
    game.session(1).pause().unwrap();
    game.run(ms(1_000));
    let tick = game.session(0).confirmed_tick();
    for Machine { session, .. } in &game.machines {
        assert_eq!((session.tick(), session.is_catching_up()), (tick, false));
    }
    game.session(2).resume().unwrap();
    game.run(ms(3_000));
    assert!(game.session(0).tick().get() > tick.get() + 165);
    assert!(game.end().units.values().all(|unit| unit.missed == 0));
}

#[test]
fn slow_and_fast_tick_rates_keep_their_pace_on_a_rough_link() {
    for rate in [5, 20, 240] {
        let mut game = Game::of(2, 1, rough(), || builder().tick_rate(rate).least_delay(2));
        game.run(ms(4_000));
        let before = game.session(0).tick().get();
        game.run(ms(20_000));
        assert!(
            (game.session(0).tick().get() - before).abs_diff(20 * u64::from(rate))
                <= u64::from(rate) / 10 + 1
        );
        assert!(game.end().units.values().all(|unit| unit.missed == 0), "at {rate}");
    }
}

/// Has a machine fire once, and checks that it does and that none of its inputs is missed.
#[track_caller]
fn assert_in_control(game: &mut Game, machine: usize, case: &str) {
    let unit = |game: &Game| game.machines[0].field.units[&game.machines[machine].id()].clone();
    game.machines[machine].keys = Some(Keys::default());
    game.run(ms(3_000));
    let before = unit(game);
    game.machines[machine].keys = Some(Keys { run: 0, fire: true });
    game.run(ms(1_000));
    let after = unit(game);
    assert_eq!((after.shots, after.missed), (before.shots + 1, before.missed), "{case}");
    let stats = game.session(machine).stats();
    assert!(stats.delay_ticks <= 12, "{case}: {stats:?}");
}

#[test]
fn a_machine_that_hangs_as_the_match_starts_gets_control() {
    for (hang, rollback) in [(1_200, 0), (2_000, 0), (2_000, 8), (6_000, 0)] {
        let mut game = Game::with(1, Relay::builder());
        (0..2).for_each(|_| _ = game.join(builder().rollback(rollback), distant()));
        game.session(1).set_ready(true).unwrap();
        game.run(ms(500));
        game.machines[1].frozen_until = game.network.now() + ms(hang);
        game.session(0).start(&()).unwrap();
        game.run(ms(hang));
        assert_in_control(&mut game, 1, &format!("{hang} ms"));
        game.end();
    }
}

#[test]
fn a_machine_that_reads_a_pause_or_its_end_late_keeps_control() {
    for (delay, hang) in [1, 50].into_iter().flat_map(|it| [150, 300, 1_500].map(|ms| (it, ms))) {
        for hangs_at_resume in [true, false] {
            let mut game = Game::of(2, 1, Link::new().delay(ms(delay)), builder);
            game.run(ms(3_000));
            for is_resume in [false, true] {
                if is_resume == hangs_at_resume {
                    game.machines[1].frozen_until = game.network.now() + ms(2 * delay + hang);
                }
                if is_resume { game.session(0).resume() } else { game.session(0).pause() }.unwrap();
                game.run(ms(2_000));
            }
            assert_in_control(&mut game, 1, &format!("{delay}, {hang}, {hangs_at_resume}"));
            game.end();
        }
    }
}

#[test]
fn the_input_delay_is_back_soon_after_a_hosts_stall() {
    for stall_secs in [3, 20, 100] {
        let network = tickwire::sim::Network::new(1);
        let host = network.host(builder().start_with(2)).unwrap();
        let guest = network.session(builder().start_with(2), host.local_addr()).unwrap();
        network.set_link(guest.local_addr(), distant());
        let mut machines = [host, guest].map(Machine::new);
        let mut run = |frames, first_machine| {
            let delays = (0..frames).map(|_| {
                network.advance(ms(1000) / 60);
                machines[first_machine..].iter_mut().for_each(Machine::run_frame);
                machines.iter().map(|it| it.session.stats().delay_ticks).max().unwrap()
            });
            delays.max().unwrap()
        };
        run(300, 0);
        let usual = run(60, 0);
        run(60 * stall_secs, 1);
        // The inputs that were made during the stall take two of these seconds.
        run(240, 0);
        let after = run(600, 0);
        assert!(after <= usual + 6, "{after} ticks after {stall_secs} s, and {usual} before");
        assert!(machines.iter().all(|it| it.session.is_connected()));
    }
}
