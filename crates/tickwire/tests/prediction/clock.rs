//! The game's clock: the server's real pace, pauses and time scales, and slow frames.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tickwire::sim::Link;
use tickwire::{Caller, Channel, Entity, To, Wire};

use crate::game::*;

/// Has the game's own loop step the server once in each `period`, and the player run as often.
fn own_loop(game: &mut Match, period: Duration) {
    (game.pace, game.frame) = (Pace::Always, Stage::staggered(period));
}

/// Runs with changing inputs, and returns how far the player and `cart` were drawn to move in each frame.
fn strides(game: &mut Match, cart: Entity, span: Duration) -> Vec<[f32; 2]> {
    let entities = [game.players[0].entity, cart];
    let places = |game: &Match| {
        entities.map(|it| game.players[0].client.last_view().get::<Body>(it).unwrap().at[0])
    };
    let (mut last, mut strides) = (places(game), Vec::new());
    game.run_checking(span, |game| {
        let now = places(game);
        strides.push([now[0] - last[0], now[1] - last[1]]);
        last = now;
    });
    strides
}

/// A player and a cart that both go at 7 m/s.
fn driving(link: Link) -> (Match, Entity) {
    let mut game = Match::of(1, 1, link);
    let cart = game.world().spawn(Body { at: [0.0; 2], speed: 7.0 });
    game.players[0].controls = PUSH;
    game.run(secs(3));
    (game, cart)
}

#[test]
fn clients_follow_a_loop_at_any_pace_from_half_to_one_and_a_half() {
    for micros in [11_111, 14_000, 16_000, 16_500, 18_000, 25_000, 33_333] {
        let (mut game, cart) = driving(distant());
        own_loop(&mut game, Duration::from_micros(micros));
        game.run(secs(6));
        let (missed, corrections) = (game.missed(0), game.players[0].corrections());
        let strides = strides(&mut game, cart, secs(20));
        assert_eq!(
            (game.missed(0), game.players[0].corrections()),
            (missed, corrections),
            "{micros}"
        );
        let uneven = strides.iter().flatten().find(|it| (*it / (7.0 / 60.0) - 1.0).abs() > 0.15);
        assert_eq!(uneven, None, "{micros}");
        assert!(game.queue(0) / 60.0 < 2.5 * micros as f64 / 1e6, "{micros}");
    }
}

#[test]
fn a_server_whose_ticks_take_too_long_slows_the_game_and_adds_no_lag() {
    let mut game = Match::of(1, 1, distant());
    let (network, client) = (game.network.clone(), &mut game.players[0].client);
    let (end, mut waits) = (network.now() + secs(20), Vec::new());
    let mut before = Default::default();
    while network.now() < end {
        game.server.wait().unwrap();
        while let Some(tick) = game.server.next_tick() {
            network.advance(ms(18));
            drop(tick);
            client.update().unwrap();
            client.set_input(&PUSH).unwrap();
            while client.next_tick().is_some() {}
        }
        let stats = game.server.input_stats(client.id().unwrap()).unwrap();
        if network.now() + secs(10) < end {
            before = stats;
        } else {
            assert_eq!(stats.missed, before.missed);
            waits.push(client.prediction_stats().lead);
        }
    }
    assert!(waits.len() > 100 && waits.iter().all(|&lead| lead < ms(200)), "{waits:?}");
}

#[test]
fn inputs_are_on_time_at_any_frame_rate_and_tick_rate_on_a_long_link() {
    for (rate, frame, delay) in
        [(60, 200, 20), (60, 100, 300), (240, 16, 300), (1000, 200, 300), (5, 16, 300)]
    {
        let mut game = Match::new(1, protocol().tick_rate(rate).send_rate(rate));
        game.frame = frame_of(ms(frame));
        game.admit(Link::new().delay(ms(delay)));
        game.run(secs(8));
        let missed = game.missed(0);
        game.run(secs(10));
        assert_eq!(game.missed(0), missed, "{rate} Hz, frames of {frame} ms, {delay} ms");
    }
}

#[test]
fn when_the_server_stops_a_player_comes_to_rest_and_then_goes_on_smoothly() {
    for stall in [100, 300, 600, 5000] {
        let (mut game, cart) = driving(distant());
        game.server_runs = false;
        let during = strides(&mut game, cart, ms(stall));
        assert!(during.iter().skip(600 / 7).all(|it| it[0] == 0.0), "{stall} ms: {during:?}");
        game.server_runs = true;
        let after = strides(&mut game, cart, secs(3));
        let odd =
            during.iter().chain(&after).flatten().find(|it| !(-1e-4..0.049 * 2.1).contains(*it));
        assert_eq!(odd, None, "{stall} ms");
        assert_eq!((game.missed(0), game.players[0].corrections()), (0, 0), "{stall} ms");
    }
}

#[test]
fn a_pause_holds_everyone_at_one_tick() {
    let mut game = Match::new(1, protocol());
    let links = [Link::new(), distant().loss(0.1), Link::satellite()];
    links.into_iter().for_each(|link| game.admit(link));
    game.players.iter_mut().for_each(|player| player.controls = PUSH);
    game.run(secs(6));
    for _ in 0..5 {
        let last = game.server.pause();
        game.run_checking(secs(3), |game| {
            assert!(game.clients().all(|client| client.tick().unwrap() <= last));
        });
        assert!(game.server.is_paused() && game.server.tick() == last);
        for index in 0..3 {
            let (truth, entity) = (game.truth::<Body>(index).at[0], game.players[index].entity);
            for player in &mut game.players {
                assert!(player.client.is_paused() && player.client.tick() == Some(last));
                assert!((player.drawn(entity).unwrap() - truth).abs() < 0.006);
            }
        }
        let missed = [0, 2].map(|player| game.missed(player));
        game.server.resume();
        game.run(secs(3));
        assert!(!game.server.is_paused() && !game.clients().any(|client| client.is_paused()));
        assert!(game.server.tick().get() > last.get() + 100);
        assert_eq!([0, 2].map(|player| game.missed(player)), missed);
    }
}

#[test]
fn a_client_that_hears_of_a_pause_too_late_comes_back_to_it() {
    let (mut game, _) = driving(distant());
    game.set_link(0, Link::dead());
    let last = game.server.pause();
    game.run(secs(1));
    assert!(game.players[0].client.tick().unwrap() > last);
    game.set_link(0, distant());
    game.run(secs(3));
    let (truth, entity) = (game.truth::<Body>(0).at[0], game.players[0].entity);
    assert_eq!(game.players[0].client.tick(), Some(last));
    assert!((game.players[0].drawn(entity).unwrap() - truth).abs() < 0.001);
}

#[test]
fn in_a_pause_calls_messages_joins_and_changes_go_on_and_presses_wait() {
    #[derive(Wire)]
    struct Point(Entity);

    let mut game = Match::new(1, protocol().call::<Point>(Caller::Anyone));
    game.admit(distant().loss(0.2));
    game.handler =
        Box::new(|client, call| assert!(client.world().contains(call.get::<Point>().unwrap().0)));
    game.run(secs(2));
    let last = game.server.pause();
    game.run(secs(2));
    for round in 1..=20 {
        let marker = game.world().spawn(Gun::default());
        game.server.call(To::ALL, &Point(marker)).unwrap();
        game.players[0].client.send(Channel::ORDERED, [1]).unwrap();
        game.players[0].controls.fire = true;
        game.run(secs(1));
        assert_eq!(game.players[0].calls().len(), round);
        assert!(game.players[0].client.view().contains(marker));
    }
    game.admit(distant());
    game.run(secs(1));
    let entity = game.players[1].entity;
    assert!(game.players[1].client.is_paused() && game.players[1].drawn(entity).is_some());
    assert_eq!((game.messages(game.id(0), Channel::ORDERED).len(), game.server.tick()), (20, last));
    game.server.resume();
    game.run(secs(2));
    assert_eq!((game.truth::<Gun>(0).shots, game.missed(1)), (20, 0));
}

#[test]
fn a_time_scale_changes_the_pace_for_all_with_no_correction() {
    let (mut game, cart) = driving(distant().jitter(ms(5)));
    let mut before = 1.0_f64;
    for scale in [0.25, 0.05, 1.0, 4.0, 0.5, 1.0] {
        let last = game.server.set_time_scale(scale).unwrap();
        let changing = strides(&mut game, cart, secs(3));
        let most = 0.049 * 2.0 * scale.max(before) as f32;
        assert_eq!(
            changing.iter().flatten().find(|it| !(-1e-4..most).contains(*it)),
            None,
            "{scale}"
        );
        let first = game.server.tick().get();
        let steady = strides(&mut game, cart, secs(5));
        let ticks = (game.server.tick().get() - first) as f64;
        assert!(first > last.get() && (ticks - 300.0 * scale).abs() <= 2.0, "{scale}: {ticks}");
        let mean = steady.iter().flatten().sum::<f32>() / (2 * steady.len()) as f32;
        assert!((f64::from(mean) / (0.049 * scale) - 1.0).abs() < 0.03, "{scale}: {mean}");
        assert_eq!((game.server.time_scale(), game.players[0].client.time_scale()), (scale, scale));
        before = scale;
    }
    assert_eq!((game.missed(0), game.players[0].corrections()), (0, 0));
    for scale in [0.0, -1.0, 11.0, f64::NAN] {
        let error = game.server.set_time_scale(scale).unwrap_err().to_string();
        assert!(error.contains("must be from 0.01 to 10"), "{error}");
    }
}

#[test]
fn a_scale_or_a_pause_that_changes_in_every_frame_loses_no_input() {
    let (mut game, _) = driving(distant());
    let mut frame = 0_u32;
    game.run_checking(secs(10), |game| {
        frame += 1;
        game.server.set_time_scale(1.0 + 0.7 * (f64::from(frame) / 50.0).sin()).unwrap();
        game.players[0].controls.push = (frame / 40 % 2) as i8;
        match frame % 2 {
            _ if frame < 700 => {}
            0 => _ = game.server.pause(),
            _ => game.server.resume(),
        }
    });
    game.server.resume();
    game.run(secs(2));
    assert!(!game.server.is_paused());
    assert_eq!((game.missed(0), game.players[0].corrections()), (0, 0));
}

#[test]
fn a_step_in_a_pause_runs_one_tick() {
    let (mut game, cart) = driving(distant());
    let last = game.server.pause();
    game.run(secs(1));
    step(&mut game.server.step());
    game.run(secs(2));
    assert!(game.server.is_paused() && game.server.tick().get() == last.get() + 1);
    let truth = game.server.world().get::<Body>(cart).unwrap().at[0];
    assert!((game.players[0].drawn(cart).unwrap() - truth).abs() < 0.006);
}

#[test]
fn presses_of_all_fields_keep_their_order_through_any_stall_or_outage() {
    let cut = |game: &mut Match, up: bool, down: bool| {
        let [up, down] = [up, down].map(|is_cut| if is_cut { Link::dead() } else { distant() });
        game.network.set_links(game.players[0].client.local_addr(), up, down);
    };
    for (case, seconds) in [("server", 60), ("up", 8), ("down", 8), ("both", 8)] {
        let mut game = Match::of(1, 1, distant());
        let (ran, entity) = (Rc::new(RefCell::new(Vec::new())), game.players[0].entity);
        let log = ran.clone();
        game.rules = Box::new(move |tick| {
            let controls = tick.get::<Controls>(entity).filter(|it| it.fire || it.launch);
            log.borrow_mut()
                .extend(controls.filter(|_| tick.is_authority()).map(|it| (it.fire, it.launch)));
        });
        game.server_runs = case != "server";
        cut(&mut game, matches!(case, "up" | "both"), matches!(case, "down" | "both"));
        let mut made = Vec::new();
        for press in 0..25 * (seconds + 1) {
            if press == 25 * seconds {
                game.server_runs = true;
                cut(&mut game, false, false);
            }
            made.push((press % 5 < 3, press % 5 >= 3));
            (game.players[0].controls.fire, game.players[0].controls.launch) = made[press];
            game.run(ms(35));
        }
        game.run(secs(40));
        assert_eq!(*ran.borrow(), made, "{case}");
    }
}

#[test]
fn a_key_that_is_held_through_an_outage_keeps_no_other_press_waiting() {
    let mut game = Match::of(1, 1, distant());
    let hold = |game: &mut Match, span| {
        game.run_checking(span, |game| game.players[0].controls.fire = true)
    };
    game.set_link(0, Link::dead());
    hold(&mut game, secs(2));
    game.set_link(0, distant());
    hold(&mut game, secs(8));
    game.players[0].controls.launch = true;
    hold(&mut game, ms(150));
    assert_eq!(game.server.world().query::<&Rocket>().count(), 1);
}
