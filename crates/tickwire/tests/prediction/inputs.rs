//! Inputs reach their tick in time, and run once.

use std::cell::RefCell;
use std::rc::Rc;

use tickwire::Client;
use tickwire::predict::{FullWindow, InputStatus};
use tickwire::sim::Link;

use crate::game::*;

#[test]
fn with_no_latency_every_input_is_in_time_at_any_tick_rate() {
    for (rate, frame) in [(15, 1), (15, 16), (128, 1), (128, 7), (128, 16)] {
        let mut game = Match::new(1, protocol().tick_rate(rate).send_rate(rate.min(32)));
        game.frame = frame_of(ms(frame));
        game.admit(Link::new());
        game.run(ms(30_000));
        let stats = game.server.input_stats(game.players[0].id()).unwrap();
        assert!(
            stats.missed == 0 && stats.on_time > 29 * u64::from(rate),
            "{rate} Hz, {frame} ms: {stats:?}"
        );
    }
}

#[test]
fn the_clock_follows_a_change_of_route_and_an_outage_leaves_no_lag() {
    let mut game = Match::of(1, 1, distant());
    let usual = game.queue(0);
    assert!(usual < 1.5, "{usual}");
    for link in [Link::new().delay(ms(160)), Link::new().delay(ms(10)), Link::dead(), distant()] {
        game.set_link(0, link);
        game.run(ms(3000));
        if link == Link::dead() {
            continue;
        }
        game.run(ms(9000));
        let missed = game.missed(0);
        let queue = game.queue(0);
        assert!(
            game.missed(0) == missed && queue < usual + 1.1,
            "{link:?}: {queue} against {usual}"
        );
    }
}

#[test]
fn a_press_happens_once_however_short_or_late() {
    for seed in 0..5 {
        let link = distant()
            .jitter(ms(20))
            .loss(0.2)
            .bursts(0.005, ms(400))
            .duplicates(0.1)
            .reorder(0.1, ms(150));
        let mut game = Match::of(1, seed, link);
        game.frame = frame_of(ms(3));
        for _ in 0..300 {
            game.players[0].controls.fire = true;
            game.run(ms(60));
        }
        game.run(ms(3000));
        assert!(game.missed(0) > 10, "no input was late");
        assert_eq!(game.truth::<Gun>(0).shots, 300, "seed {seed}");
    }
}

#[test]
fn presses_between_two_ticks_all_happen() {
    let mut game = Match::of(1, 1, distant());
    for _ in 0..3 {
        game.players[0].client.set_input(&Controls { fire: true, ..IDLE }).unwrap();
        game.players[0].client.set_input(&IDLE).unwrap();
    }
    game.run(ms(1000));
    assert_eq!(game.truth::<Gun>(0).shots, 3);
}

#[test]
fn a_latch_hands_out_every_press_in_order() {
    let (fire, launch) = (Controls { fire: true, ..IDLE }, Controls { launch: true, ..IDLE });
    let mut latch = tickwire::predict::InputLatch::new().unwrap();
    [fire, IDLE, fire, launch, PUSH].iter().for_each(|input| latch.set(input));
    assert_eq!(
        [(); 3].map(|()| latch.take()),
        [Controls { fire: true, ..PUSH }, Controls { push: 1, fire: true, launch: true }, PUSH]
    );
}

#[test]
fn a_missing_input_is_repeated_and_then_neutral_and_the_game_can_tell() {
    let mut game = Match::of(1, 1, distant());
    game.players[0].controls = PUSH;
    game.run(ms(500));
    let (seen, entity) = (Rc::new(RefCell::new(Vec::new())), game.players[0].entity);
    let log = seen.clone();
    game.rules = Box::new(move |tick| {
        log.borrow_mut()
            .push((tick.input_status(entity).unwrap(), tick.get::<Controls>(entity).unwrap().push));
    });
    game.players[0].runs = false;
    game.run(ms(1000));
    let seen = seen.borrow();
    let runs: Vec<_> = seen.chunk_by(|a, b| a == b).collect();
    let kinds: Vec<_> = runs.iter().map(|run| run[0]).collect();
    assert_eq!(
        kinds,
        [(InputStatus::Fresh, 1), (InputStatus::Repeated, 1), (InputStatus::Neutral, 0)]
    );
    assert_eq!(runs[1].len(), 15);
}

#[test]
fn a_client_whose_clock_races_gains_no_speed() {
    let mut game = Match::of(2, 1, distant());
    game.players[1].client = racing_client(&game);
    game.run(ms(1000));
    let (cheat, entity) = (game.players[1].client.id().unwrap(), game.players[1].entity);
    game.server.world_mut().control(entity, cheat);
    game.players.iter_mut().for_each(|player| player.controls = PUSH);
    game.run(ms(5000));
    let [honest, racing] = [0, 1].map(|player| game.truth::<Body>(player).at[0]);
    assert!(racing > 1.0 && racing < honest + 1.0, "{racing} against {honest}");
}

#[test]
fn when_the_window_is_full_the_game_chooses() {
    for (policy, leads) in [(FullWindow::Pause, 16..=16), (FullWindow::Continue, 120..=140)] {
        let mut game = Match::new(1, protocol().input_window(16));
        game.admit_as(
            Client::builder(game.server.protocol().clone()).when_window_is_full(policy),
            distant(),
        );
        game.players[0].controls = PUSH;
        game.run(ms(2000));
        game.set_link(0, Link::dead());
        game.run(ms(2050));
        let lead = game.players[0].client.tick().unwrap().get()
            - game.players[0].client.latest_tick().unwrap().get();
        assert!(leads.contains(&lead), "{policy:?}: {lead}");

        game.set_link(0, distant());
        game.players[0].controls = IDLE;
        game.run(ms(5000));
        let (truth, entity) = (game.truth::<Body>(0).at[0], game.players[0].entity);
        assert!((game.players[0].drawn(entity).unwrap() - truth).abs() < 0.001, "{policy:?}");
    }
}

#[test]
fn a_lower_packet_rate_sends_fewer_packets_and_is_still_in_time() {
    let mut game = Match::new(1, protocol());
    game.admit_as(Client::builder(game.server.protocol().clone()).packet_rate(15), distant());
    game.run(ms(5000));
    let sent = |game: &Match| game.players[0].client.stats().sent_packets;
    let (packets, missed) = (sent(&game), game.missed(0));
    game.run(ms(10_000));
    // The rest acknowledge snapshots.
    assert!((150..=360).contains(&(sent(&game) - packets)), "{}", sent(&game) - packets);
    assert_eq!(game.missed(0), missed);
}

#[test]
fn an_input_of_the_wrong_type_is_refused() {
    let error = Match::of(1, 1, distant()).players[0].client.set_input(&Shot(1)).unwrap_err();
    assert!(error.to_string().ends_with("Shot` is not the protocol's input"), "{error}");
}

/// With a frame for each tick, how long an input waits for its frame depends on the clock's own phase.
#[test]
fn frames_in_step_with_the_ticks_make_no_input_late() {
    for delay in [5, 12, 20, 27, 33, 50] {
        let mut game = Match::new(1, protocol().tick_rate(50).send_rate(25));
        game.frame = frame_of(ms(20));
        game.admit(Link::new().delay(ms(delay)));
        game.run(ms(60_000));
        let late = game.players[0].client.prediction_stats().late_inputs;
        assert_eq!((game.missed(0), late), (0, 0), "{delay} ms");
    }
}

#[test]
fn an_entity_that_loses_its_player_does_not_repeat_the_last_press() {
    let mut game = Match::of(1, 1, distant());
    let entity = game.players[0].entity;
    game.rules = Box::new(move |tick| {
        if tick.get::<Controls>(entity).is_some_and(|controls| controls.fire) {
            tick.set_owner(entity, None);
        }
    });
    game.players[0].controls.fire = true;
    game.run(ms(2000));
    assert_eq!(game.truth::<Gun>(0).shots, 1);
}

#[test]
fn inputs_slow_to_a_trickle_while_the_server_is_silent() {
    let mut game = Match::of(1, 1, distant());
    let address = game.players[0].client.local_addr();
    game.network.set_links(address, distant(), tickwire::sim::Link::dead());
    let sent_after = |game: &mut Match, span| {
        game.run_checking(span, |game| game.players[0].controls.push ^= 1);
        game.players[0].client.stats().sent_packets
    };
    let (before, after) = (sent_after(&mut game, ms(1200)), sent_after(&mut game, ms(700)));
    // There are 42 ticks in that time.
    assert!((1..21).contains(&(after - before)), "{}", after - before);
}

#[test]
fn a_flag_that_is_held_fires_once_a_tick_and_stops_when_it_is_released() {
    let mut game = Match::of(1, 1, distant());
    game.run_checking(ms(1000), |game| game.players[0].controls.fire = true);
    game.run(ms(3000));
    assert!((58..=62).contains(&game.truth::<Gun>(0).shots), "{:?}", game.truth::<Gun>(0));
}
