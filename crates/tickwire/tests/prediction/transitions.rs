//! Entities that change hands, stop or end, in every frame.

use std::cell::Cell;
use std::rc::Rc;

use tickwire::sim::Link;
use tickwire::snapshot::Standing;
use tickwire::{Change, ClientEvent, Component, Entity, Wire};

use crate::game::*;

struct Sprite;

impl Component for Sprite {}

#[test]
fn a_body_that_changes_timelines_is_always_drawn_and_never_leaps_or_turns_back() {
    for (delay, send_rate) in [(5, 60), (75, 20), (300, 10)] {
        let mut game = Match::new(1, protocol().send_rate(send_rate));
        (0..2).for_each(|_| game.admit(Link::new().delay(ms(delay))));
        let ball = game.world().spawn(Body { at: [0.0; 2], speed: 10.0 });
        game.run(secs(4));
        let mut last = [0, 1].map(|player| game.players[player].drawn(ball).unwrap());
        for (owner, millis) in
            [(Some(0), 3000), (Some(1), 3000), (None, 3000), (Some(0), 150), (None, 3000)]
        {
            let id = owner.map(|player| game.id(player));
            game.world().set_owner(ball, id);
            game.world().set_predicted(ball, id.is_some());
            game.run_checking(ms(millis), |game| {
                let now = [0, 1].map(|player| game.players[player].drawn(ball).unwrap());
                let steps = [now[0] - last[0], now[1] - last[1]];
                assert!(
                    steps.iter().all(|it| (0.0..0.14).contains(it)),
                    "{delay} ms, {owner:?}: {steps:?}"
                );
                last = now;
            });
        }
        assert!(game.players.iter().all(|player| player.corrections() == 0));
    }
}

#[test]
fn a_body_that_is_taken_away_does_not_go_back_before_its_teleport_or_its_spawn() {
    for frames in 1..30 {
        let mut game = Match::of(1, 1, distant());
        let (id, ball) = (game.id(0), game.world().spawn(Body::default()));
        game.world().set_owner(ball, id);
        game.world().set_predicted(ball, true);
        let mut drawn = Vec::new();
        for frame in 0..200 {
            if frame == frames {
                game.world().get_mut::<Body>(ball).unwrap().at[0] = 50.0;
                game.world().teleport(ball);
            } else if frame == frames + 8 {
                game.world().set_predicted(ball, false);
            }
            game.step();
            drawn.push(game.players[0].drawn(ball).map(|at| at as u8));
        }
        assert!(drawn.is_sorted() && drawn.ends_with(&[Some(50)]), "{frames}: {drawn:?}");
    }
}

#[test]
fn control_ends_with_no_input_left_and_a_bot_takes_over() {
    let endings: [fn(&mut Match, Entity); 4] = [
        |game, car| game.world().control(car, None),
        |game, car| game.world().set_owner(car, None),
        |game, car| game.server.world_mut().set_owner(car, game.players[1].id()),
        |game, _| {
            game.players.remove(0);
            game.run(ms(500));
        },
    ];
    for (case, end) in endings.into_iter().enumerate() {
        let mut game = Match::of(2, 1, distant());
        let car = game.players[0].entity;
        game.players.iter_mut().for_each(|player| player.controls = PUSH);
        game.run(secs(1));
        end(&mut game, car);
        assert_eq!(game.server.world().get(car), Some(&IDLE), "case {case}");
        game.run(secs(1));
        assert_eq!(game.server.world().get(car), Some(&IDLE), "case {case}");
        assert!(game.clients().all(|it| it.world().get::<Controls>(car).is_none()), "case {case}");
        let reverse = Controls { push: -1, ..IDLE };
        game.world().insert(car, reverse).unwrap();
        game.run_checking(secs(1), |game| assert_eq!(game.server.world().get(car), Some(&reverse)));
    }
}

#[test]
fn a_bots_input_holds_whether_it_comes_before_the_end_of_control_or_after() {
    let mut game = Match::of(1, 1, distant());
    let car = game.players[0].entity;
    game.world().insert(car, PUSH).unwrap();
    game.world().control(car, None);
    game.run_checking(secs(1), |game| assert_eq!(game.server.world().get(car), Some(&PUSH)));
    assert_eq!(game.server.world().owner(car), Some(game.id(0)));
}

#[test]
fn what_a_client_puts_on_an_entity_outlives_a_wrong_despawn_and_a_confirmation() {
    let mut game = Match::of(1, 1, distant());
    let (player, now) = (game.players[0].entity, game.server.tick().get());
    game.rules = Box::new(move |tick| {
        if tick.tick().get() == now + 100 && !tick.is_authority() {
            tick.despawn(player);
        }
    });
    game.players[0].controls.launch = true;
    game.run(ms(35));
    let world = game.players[0].client.world_mut();
    let (rocket, _) = world.query::<&Rocket>().next().unwrap();
    [player, rocket].into_iter().for_each(|entity| world.insert(entity, Sprite).unwrap());
    // A correction makes the rocket anew in a replay.
    game.world().get_mut::<Body>(player).unwrap().at[1] = 1.0;
    game.run_checking(ms(800), |game| {
        let world = game.players[0].client.world();
        assert!(world.query::<(&Rocket, &Sprite)>().count() == 1 && world.contains(rocket));
    });
    let mut frames_without = 0;
    game.run_checking(secs(2), |game| {
        let world = game.players[0].client.world();
        frames_without += usize::from(!world.contains(player));
        assert_eq!(world.contains(player), world.get::<Sprite>(player).is_some());
    });
    let client = &mut game.players[0].client;
    assert!(
        frames_without > 5 && client.world().contains(player) && !client.world().contains(rocket)
    );
    assert!(
        !std::iter::from_fn(|| client.poll_change()).any(|it| matches!(it, Change::Despawned(..)))
    );
}

#[test]
fn a_component_can_hold_the_handle_of_a_predicted_spawn() {
    #[derive(Wire, Debug, PartialEq, Default)]
    struct Fired(Entity, Vec<Entity>);

    for fuel in [1, 2, 60] {
        let mut game = Match::new(1, protocol().component::<Fired>());
        game.admit(distant());
        let player = game.players[0].entity;
        game.world().insert(player, Fired::default()).unwrap();
        game.run(secs(3));
        game.rules = Box::new(move |tick| {
            if tick.tick().get() % 20 == 0 && (300..600).contains(&tick.tick().get()) {
                let rocket = tick.spawn_for(player, (Body::default(), Rocket(fuel)));
                let fired = tick.get_mut::<Fired>(player).unwrap();
                fired.0 = rocket;
                fired.1.push(rocket);
            }
        });
        game.run(secs(6));
        assert_eq!(game.players[0].corrections(), 0, "{fuel}");
        let [ours, theirs] =
            [game.players[0].client.world(), game.server.world()].map(|it| it.get::<Fired>(player));
        assert!(fuel < 60 || ours.unwrap().1[..10] == theirs.unwrap().1[..10]);
    }
}

fn withdrawn(game: &Match) -> Vec<u32> {
    let events = game.players[0].events.iter();
    let withdrawn = events
        .filter_map(|it| if let ClientEvent::EventWithdrawn(it) = it { it.get() } else { None });
    withdrawn.map(|Shot(number)| number).collect()
}

#[test]
fn a_predicted_event_is_shown_once_whenever_the_servers_comes_and_whatever_it_holds() {
    for (delay, is_equal) in [(5, true), (5, false), (75, true), (75, false)] {
        for shift in (-28..=28).step_by(4) {
            let mut game = Match::of(1, 1, Link::new().delay(ms(delay)));
            let entity = game.players[0].entity;
            game.rules = Box::new(move |tick| {
                if tick.tick().get() as i64 == 300 + shift * i64::from(tick.is_authority()) {
                    tick.emit(entity, Shot((is_equal || tick.is_authority()).into()));
                }
            });
            game.run(secs(5));
            let outcome = (game.players[0].shown().count(), withdrawn(&game));
            assert_eq!(outcome, (1, vec![]), "{delay} ms, {is_equal}, {shift}");
        }
    }
}

#[test]
fn a_correction_that_moves_a_crash_does_not_repeat_it_and_one_that_averts_it_withdraws_it() {
    for (setback, expected) in [(0.5, vec![]), (2.0, vec![]), (500.0, vec![1])] {
        let mut game = Match::of(1, 1, distant());
        let (entity, is_set_back) = (game.players[0].entity, Rc::new(Cell::new(false)));
        game.players[0].controls = PUSH;
        game.rules = Box::new(move |tick| {
            let is_authority = tick.is_authority();
            let Some((mut body, mut gun)) = tick.query_one::<(&mut Body, &mut Gun)>(entity) else {
                return;
            };
            if is_authority && body.at[0] > 9.7 && !is_set_back.replace(true) {
                body.at[0] -= setback;
            }
            if body.at[0] > 10.0 && !std::mem::replace(&mut gun.jammed, true) {
                tick.emit(entity, Shot(1));
            }
        });
        game.run(secs(5));
        assert_eq!((game.players[0].shown().count(), withdrawn(&game)), (1, expected), "{setback}");
    }
}

#[test]
fn a_projectile_is_drawn_up_to_its_end_on_both_timelines() {
    for (send_rate, loss) in [(60, 0.0), (20, 0.0), (10, 0.0), (20, 0.1)] {
        let mut game = Match::new(1, protocol().send_rate(send_rate));
        (0..2).for_each(|_| game.admit(distant().loss(loss)));
        game.run(secs(10));
        for shot in 0..8 {
            game.players[0].controls.launch = true;
            let mut places = [Vec::new(), Vec::new()];
            game.run_checking(ms(1500 + 17 * shot), |game| {
                for (player, places) in game.players.iter_mut().zip(&mut places) {
                    let rockets = player.client.view().query::<(&Body, &Rocket)>();
                    places.extend(rockets.map(|(_, (body, _))| body.at[0]));
                }
            });
            for places in places {
                // It flies 60 ticks at 20 m/s, which is 0.14 m in a frame.
                let [.., before, last] = places[..] else { panic!("it was not drawn") };
                assert!(
                    (19.8..20.01).contains(&last) && last - before > 0.1,
                    "{send_rate}, {loss}: {places:?}"
                );
            }
        }
    }
}

#[test]
fn the_place_where_something_hidden_ends_reaches_no_client() {
    let bytes = |is_shown: bool, speed: f32| {
        let mut game = Match::of(1, 1, distant());
        let rocket = game.world().spawn((Body { at: [0.0; 2], speed }, Rocket(50)));
        if !is_shown {
            game.server.world_mut().hide_from(rocket, game.players[0].id());
        }
        game.run(secs(2));
        game.players[0].client.stats().received_bytes
    };
    assert!(bytes(false, 0.0) == bytes(false, 9000.0) && bytes(true, 0.0) < bytes(true, 9000.0));
}

#[test]
fn on_a_full_link_nothing_is_drawn_beyond_where_it_stopped() {
    let mut game = Match::of(1, 1, distant().rate(200_000));
    let runners =
        Vec::from_iter((0..10).map(|_| game.world().spawn(Body { at: [0.0; 2], speed: 10.0 })));
    let crowd = Vec::from_iter((0..1500).map(|_| game.world().spawn(Gun::default())));
    game.rules = Box::new(move |tick| {
        for (index, &entity) in (1_u32..).zip(&crowd) {
            if let Some(gun) = tick.get_mut::<Gun>(entity) {
                gun.shots = (gun.shots ^ index).wrapping_mul(2_654_435_761).rotate_left(13);
            }
        }
    });
    game.run(secs(6));
    for &runner in &runners {
        let body = game.world().get_mut::<Body>(runner).unwrap();
        body.speed = 0.0;
        let stop = body.at[0];
        let mut last = game.players[0].drawn(runner).unwrap();
        game.run_checking(secs(2), |game| {
            let now = game.players[0].drawn(runner).unwrap();
            assert!(
                now < stop + 0.01 && (-0.01..0.45).contains(&(now - last)),
                "{last} to {now}, of {stop}"
            );
            last = now;
        });
        assert!(last > stop - 0.01 && game.server.standing(game.id(0)) == Some(Standing::Behind));
    }
}

#[test]
fn a_rewind_leaves_out_a_new_life_until_the_shooter_has_seen_it() {
    let respawns: [fn(&mut tickwire::World, Entity); 2] = [
        |world, target| {
            world.get_mut::<Body>(target).unwrap().at[0] = 500.0;
            world.teleport(target);
        },
        |world, target| {
            world.despawn(target);
            world.spawn_as(77, Body { at: [500.0, 0.0], speed: 0.0 }).unwrap();
        },
    ];
    for respawn in respawns {
        let mut game = Match::of(1, 1, distant());
        let (shooter, target) =
            (game.players[0].entity, game.world().spawn_as(77, Body::default()).unwrap());
        game.run(secs(1));
        respawn(game.world(), target);
        let mut seen = Vec::new();
        game.run_with(secs(1), |tick| {
            let past = tick.rewind(shooter);
            seen.push(past.get::<Body>(target).map(|body| body.at[0]));
            assert_eq!(past.entities().contains(&target), past.get::<Body>(target).is_some());
        });
        seen.dedup();
        assert_eq!(seen, [None, Some(500.0)]);
    }
}

#[test]
fn an_id_that_was_predicted_can_come_back_unpredicted() {
    for (seed, gap) in (0..3).flat_map(|seed| [0, 20, 50, 100, 300].map(|gap| (seed, gap))) {
        let mut game = Match::of(1, seed, distant().loss(0.1));
        let entity = game.world().spawn_as(77, Body { at: [5.0, 0.0], speed: 0.0 }).unwrap();
        game.world().set_predictors(entity, tickwire::Predictors::all());
        game.run(secs(1));
        assert!(game.players[0].client.world().is_predicted(entity));
        game.world().despawn(entity);
        game.run(ms(gap));
        let second = Body { at: [500.0, 0.0], speed: 0.0 };
        game.world().spawn_as(77, second).unwrap();
        let mut has_come = false;
        for _ in 0..120 {
            // A push that the client can't foresee makes it roll back.
            let own = game.players[0].entity;
            game.step_with(|tick| tick.get_mut::<Body>(own).unwrap().at[1] += 1.0);
            let world = game.players[0].client.world();
            let is_there = world.get(entity) == Some(&second);
            assert!(is_there || !has_come, "seed {seed}, {gap} ms");
            has_come = is_there;
        }
        assert!(has_come, "seed {seed}, {gap} ms");
        assert!(!game.players[0].client.world().is_predicted(entity));
        assert_eq!(game.players[0].client.view().get(entity), Some(&second));
    }
}
