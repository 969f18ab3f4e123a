//! A server that stops ticking for a while, and one that starts over.

use tickwire::predict::FullWindow;
use tickwire::{Client, Entity};

use crate::game::*;

/// The server is served and runs no tick. The player fires once near the start and once near the end.
fn stall(game: &mut Match, millis: u64, client_runs: bool) {
    let frames = millis / 7;
    for frame in 0..frames {
        game.network.advance(ms(7));
        game.server.update().unwrap();
        let Player { client, events, .. } = &mut game.players[0];
        if client_runs {
            client.update().unwrap();
            client
                .set_input(&Controls { fire: frame == 20 || frame == frames - 20, ..IDLE })
                .unwrap();
            while let Some(mut tick) = client.next_tick() {
                step(&mut tick);
            }
            client.view();
            events.extend(std::iter::from_fn(|| client.poll_event()));
        }
    }
}

#[test]
fn after_a_stall_every_event_is_shown() {
    for millis in [400, 1000, 5000] {
        let mut game = Match::of(1, 1, distant());
        stall(&mut game, millis, true);
        // The ticks with which the server catches up are late by their own clock.
        game.step();
        let last = game.server.tick().get() + 600;
        game.rules = Box::new(move |tick| {
            if tick.tick().get() <= last {
                tick.emit_to_all(Shot(0));
            }
        });
        game.run(ms(12_000));
        assert_eq!(
            game.players[0].shown().filter(|it| it.entity() == Entity::NONE).count(),
            600,
            "{millis} ms"
        );
    }
}

#[test]
fn after_a_stall_the_player_has_control_at_once_and_no_press_is_lost_or_repeated() {
    for policy in [FullWindow::Pause, FullWindow::Continue] {
        for (millis, client_runs) in [(1000, true), (10_000, true), (10_000, false)] {
            let case = format!("{policy:?}, {millis} ms, {client_runs}");
            let mut game = Match::new(1, protocol());
            let client = Client::builder(game.server.protocol().clone());
            game.admit_as(client.when_window_is_full(policy), distant());
            game.run(ms(3000));
            stall(&mut game, millis, client_runs);
            game.run(ms(400));
            let mut shots = if client_runs { 2 } else { 0 };
            for _ in 0..20 {
                assert_eq!(game.truth::<Gun>(0).shots, shots, "{case}");
                (game.players[0].controls.fire, shots) = (true, shots + 1);
                game.run(ms(200));
            }
            game.run(ms(1000));
            assert_eq!(game.players[0].shown().count(), shots as usize, "{case}");
        }
    }
}

#[test]
fn a_resync_neither_loses_events_nor_repeats_them() {
    for frames in 0..20 {
        let mut game = Match::of(1, 1, distant());
        let last = game.server.tick().get() + 60;
        game.rules = Box::new(move |tick| {
            if tick.tick().get() <= last {
                tick.emit_to_all(Shot(0));
            }
        });
        game.players[0].client.resync();
        game.run(ms(7 * frames));
        game.players[0].controls.fire = true;
        game.run(ms(2000));
        assert_eq!(
            (game.truth::<Gun>(0).shots, game.players[0].shown().count()),
            (1, 61),
            "{frames}"
        );
    }
}

#[test]
fn neither_events_nor_presses_cross_to_a_new_map() {
    for loading in [0, 1000] {
        let mut game = Match::of(1, 1, tickwire::sim::Link::new());
        while game.server.tick().get() % 3 != 1 {
            game.step();
        }
        game.server.step().emit_to_all(Shot(5));
        game.server.change_map("two").unwrap();
        game.frame = frame_of(ms(1));
        game.run(ms(3));
        game.players[0].controls.fire = true;
        game.run(ms(1 + loading));
        game.players[0].client.map_loaded();
        game.run(ms(1000));
        assert!(game.players[0].client.world().contains(game.players[0].entity));
        assert_eq!((game.truth::<Gun>(0).shots, game.players[0].shown().count()), (0, 0));
    }
}
