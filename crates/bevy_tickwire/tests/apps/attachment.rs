//! Riding on another entity.

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;

use crate::game::*;

#[derive(Component, Wire, Clone, PartialEq)]
struct Train;

/// Where Bevy's hierarchy would draw it.
fn drawn(app: &App, entity: Entity) -> f32 {
    let parent = app.world().get::<ChildOf>(entity).map_or(0.0, |it| drawn(app, it.parent()));
    parent + app.world().get::<Body>(entity).map_or(0.0, |body| body.at[0])
}

/// A train moves 0.05 in a tick. A player gets on while it holds `run` at 1, and off at -1.
fn register(app: &mut App) {
    let roll = |mut trains: Query<&mut Body, (With<Train>, Without<Interpolated>)>| {
        trains.iter_mut().for_each(|mut body| body.at[0] += 0.05);
    };
    let board = |players: Query<(Entity, &Controls)>,
                 train: Single<Entity, With<Train>>,
                 mut commands: Commands| {
        for (player, controls) in players {
            match controls.run {
                1 => commands.attach(player, *train),
                -1 => commands.detach(player),
                _ => {}
            }
        }
    };
    app.replicate::<Train>().add_systems(FixedPostUpdate, (roll, board).chain());
}

/// The apps with their entities for the rider: the server, the rider's client, and another.
fn station(seed: u64, is_predicted: bool) -> (Game, Entity, [Entity; 3]) {
    let mut game = Game::with(seed, 2, register);
    let train = game.spawn((Train, Body { at: [100.0, 0.0] }));
    if is_predicted {
        game.edit(train).insert(PredictedBy(Predictors::all()));
    }
    let rider = game.spawn((Body { at: [110.0, 0.0] }, ControlledBy(game.joined[0])));
    game.run(240);
    let [mine, other] = [0, 1].map(|at| game.clients[at].one::<(With<Body>, Without<Train>)>());
    (game, train, [rider, mine, other])
}

fn apps(game: &Game) -> [&App; 3] {
    [&game.server, &game.clients[0], &game.clients[1]]
}

#[track_caller]
fn run_smoothly(game: &mut Game, riders: [Entity; 3], frames: u32) {
    let places = |game: &Game| [0, 1, 2].map(|at| drawn(apps(game)[at], riders[at]));
    for _ in 0..frames {
        let before = places(game);
        game.run(1);
        let now = places(game);
        assert!(now.iter().zip(before).all(|(a, b)| (a - b).abs() < 0.3), "{before:?} {now:?}");
    }
}

fn attached(game: &Game, riders: [Entity; 3]) -> [bool; 3] {
    [0, 1, 2].map(|at| apps(game)[at].world().get::<AttachedTo>(riders[at]).is_some())
}

#[test]
fn getting_on_and_off_is_predicted_and_nobody_sees_a_jump() {
    for seed in 0..6 {
        let (mut game, _, riders) = station(seed, seed % 2 == 0);
        let scene = game.clients[1].world_mut().spawn_empty().add_child(riders[2]).id();
        for (run, is_on) in [(1, true), (-1, false)] {
            game.keys(0).run = run;
            run_smoothly(&mut game, riders, 3);
            game.keys(0).run = 0;
            assert_eq!(attached(&game, riders), [!is_on, is_on, !is_on], "seed {seed}");
            let before = drawn(&game.server, riders[0]);
            for _ in 0..120 {
                run_smoothly(&mut game, riders, 1);
                assert_eq!(attached(&game, riders)[1], is_on, "seed {seed}");
            }
            assert_eq!(attached(&game, riders), [is_on; 3], "seed {seed}");
            assert_eq!(drawn(&game.server, riders[0]) - before > 5.0, is_on, "seed {seed}");
        }
        assert_eq!(game.clients[1].get::<ChildOf>(riders[2]).parent(), scene);
        assert!(game.clients[0].world().get::<ChildOf>(riders[1]).is_none());
    }
}

#[test]
fn a_rider_stays_where_it_is_when_its_parent_goes() {
    for is_predicted in [false, true] {
        let (mut game, train, riders) = station(7, is_predicted);
        game.server.command(|it| it.attach(riders[0], train));
        run_smoothly(&mut game, riders, 90);
        assert_eq!(attached(&game, riders), [true; 3]);
        let before = drawn(&game.server, riders[0]);
        game.edit(train).despawn();
        assert!((drawn(&game.server, riders[0]) - before).abs() < 0.001);
        run_smoothly(&mut game, riders, 120);
        assert_eq!(attached(&game, riders), [false; 3]);
        assert!((drawn(&game.clients[1], riders[2]) - before).abs() < 0.02);
    }
}

#[test]
fn a_new_server_keeps_what_is_attached() {
    let mut game = Game::new(8, 1);
    let [cart, load] = [10.0, 12.0].map(|x| game.spawn(Body { at: [x, 0.0] }));
    game.server.command(|it| it.attach(load, cart));
    game.restart_server();
    game.reconnect(0);
    game.run(120);
    let seen = game.clients[0].one::<With<AttachedTo>>();
    assert_eq!([drawn(&game.server, load), drawn(&game.clients[0], seen)], [12.0; 2]);
}

#[test]
fn what_cannot_be_attached_says_why_and_stays_as_it_is() {
    let mut game = Game::new(9, 0);
    game.server.add_observer(|it: On<AttachFailed>, mut log: ResMut<Log>| {
        log.0.push(it.error.to_string())
    });
    let [cart, load] = [10.0, 12.0].map(|x| game.spawn(Body { at: [x, 0.0] }));
    let nowhere = game.spawn(Follows(cart));
    let local = game.server.world_mut().spawn(Body::default()).id();
    game.server.command(|it| it.attach(load, cart));
    for parent in [cart, load, nowhere, local, Entity::PLACEHOLDER] {
        game.server.command(|it| it.attach(cart, parent));
        assert_eq!(game.server.log().len(), 1);
        assert_eq!([drawn(&game.server, cart), drawn(&game.server, load)], [10.0, 12.0]);
    }
}

#[test]
fn a_rider_stays_when_a_client_predicts_the_end_of_its_parent() {
    let (mut game, train, riders) = station(10, true);
    let wreck =
        |players: Query<&Controls>, train: Single<Entity, With<Train>>, mut commands: Commands| {
            if players.iter().any(|controls| controls.fire) {
                commands.despawn_predicted(*train);
            }
        };
    game.server.add_systems(FixedLast, wreck).command(|it| it.attach(riders[0], train));
    game.clients[0].add_systems(FixedLast, wreck);
    game.run(90);
    game.keys(0).fire = true;
    run_smoothly(&mut game, riders, 3);
    assert_eq!(attached(&game, riders), [true, false, true]);
    for _ in 0..90 {
        run_smoothly(&mut game, riders, 1);
        assert_eq!(game.clients[0].all::<With<LocallyControlled>>(), [riders[1]]);
        assert_eq!(game.clients[0].all::<With<Train>>(), []);
    }
    assert_eq!(attached(&game, riders), [false; 3]);
}
