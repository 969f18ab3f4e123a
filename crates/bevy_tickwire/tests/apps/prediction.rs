use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;

use crate::game::*;

/// Two players, with the server's entity for the first and that client's own.
pub fn duel(seed: u64) -> (Game, Entity, Entity) {
    let mut game = Game::new(seed, 2);
    let [player, _] = [0, 1].map(|at| game.spawn((Body::default(), ControlledBy(game.joined[at]))));
    game.run(240);
    let mine = game.clients[0].one::<(With<Mine>, With<Predicted>, With<Controls>)>();
    (game, player, mine)
}

pub fn shove(game: &mut Game, player: Entity) {
    game.edit(player).get_mut::<Body>().unwrap().at[1] += 1.0;
}

#[test]
fn a_player_moves_at_once_and_the_server_agrees() {
    for seed in 0..8 {
        let (mut game, player, mine) = duel(seed);
        game.keys(0).run = 1;
        game.run(3);
        assert!(game.clients[0].get::<Body>(mine).at[0] > 0.0, "seed {seed}");
        assert_eq!(game.server.get::<Body>(player).at[0], 0.0, "seed {seed}");
        for run in [1, -1, 1, 1, -1, 1, 0] {
            game.keys(0).run = run;
            game.run(45);
        }
        let truth = game.server.get::<Body>(player);
        assert!(truth.at[0] > 8.0 && truth == game.clients[0].get(mine), "seed {seed}");
        assert!(game.stats(0).corrections <= game.stats(0).late_inputs, "seed {seed}");
    }
}

#[test]
fn a_correction_replays_the_fixed_schedule_and_rolls_local_state_back() {
    let (mut game, player, mine) = duel(1);
    game.clients[0].world_mut().entity_mut(mine).insert(Age(0));
    let tick = |game: &Game| game.clients[0].world().resource::<CurrentTick>().number.get();
    let first = tick(&game);
    game.run(60);
    shove(&mut game, player);
    game.run(120);
    assert_eq!(game.clients[0].get::<Body>(mine).at, [0.0, 1.0]);
    assert!(game.stats(0).replayed_ticks > 3);
    assert_eq!(game.clients[0].get::<Age>(mine).0, tick(&game) - first);
}

#[test]
fn a_rocket_is_one_entity_through_replays_and_its_confirmation() {
    for seed in 0..8 {
        let (mut game, player, _) = duel(seed);
        shove(&mut game, player);
        game.keys(0).fire = true;
        game.run(2);
        let rocket = game.clients[0].one::<With<Rocket>>();
        assert_eq!(game.clients[0].log(), ["bang"], "seed {seed}");
        for _ in 0..50 {
            game.run(1);
            assert_eq!(
                game.clients[0].all::<(With<Rocket>, With<Mine>)>(),
                [rocket],
                "seed {seed}"
            );
        }
        assert!(game.stats(0).replayed_ticks > 0, "seed {seed}");
        assert_eq!(game.clients[1].all::<(With<Rocket>, With<Interpolated>)>().len(), 1);
        game.run(90);
        type Parked = (With<Rocket>, Allow<bevy_ecs::entity_disabling::Disabled>);
        assert!(game.clients.iter_mut().all(|client| client.all::<Parked>().is_empty()));
        assert_eq!(
            (game.clients[0].log().len(), game.clients[1].log().len()),
            (0, 1),
            "seed {seed}"
        );
    }
}

#[test]
fn a_spawn_that_the_server_does_not_make_goes_again() {
    let (mut game, ..) = duel(2);
    game.server.add_observer(|added: On<Add, Rocket>, mut commands: Commands| {
        commands.entity(added.entity).despawn();
    });
    game.clients[0].add_systems(FixedUpdate, |mut commands: Commands| {
        commands.spawn((Replicated, Follows(Entity::PLACEHOLDER)));
    });
    game.keys(0).fire = true;
    game.run(2);
    assert_eq!(game.clients[0].all::<With<Rocket>>().len(), 1);
    game.run(40);
    assert_eq!(game.clients[0].all::<Or<(With<Rocket>, With<Follows>)>>(), []);
}

#[test]
fn a_shot_is_tested_against_what_the_shooter_saw() {
    let (mut game, player, _) = duel(3);
    let aim = move |players: Query<(Entity, &Controls), Without<Rocket>>,
                    mut past: Hindsight,
                    mut log: ResMut<Log>| {
        for (shooter, _) in players.iter().filter(|(_, controls)| controls.fire) {
            let bodies = past.rewind::<Body>(shooter).into_iter();
            log.0.extend(bodies.filter(|it| it.0 == player).map(|it| it.1.at[0].to_string()));
        }
    };
    game.server.add_systems(FixedUpdate, aim);
    game.keys(0).run = 1;
    game.run(120);
    let target = game.clients[1].one::<With<Interpolated>>();
    let seen = game.clients[1].get::<Body>(target).at[0];
    assert!(game.server.get::<Body>(player).at[0] > seen + 0.5);
    game.keys(1).fire = true;
    game.run(30);
    let tested: f32 = game.server.log()[0].parse().unwrap();
    assert!((tested - seen).abs() < 0.15, "{tested} {seen}");
}

#[test]
fn naming_an_entity_that_the_client_cannot_see_causes_no_correction() {
    let (mut game, player, mine) = duel(4);
    let hidden = game.spawn((Body::default(), InRoom(1)));
    game.edit(player).insert((Follows(hidden), ChildOf(hidden)));
    game.run(60);
    let before = game.stats(0).corrections;
    game.run(120);
    assert_eq!(game.stats(0).corrections, before);
    assert_eq!(game.clients[0].get::<Follows>(mine).0, Entity::PLACEHOLDER);
}

#[test]
fn hindsight_names_this_apps_entities() {
    let (mut game, player, mine) = duel(5);
    game.spawn(Follows(player));
    game.run(60);
    for app in [&mut game.server, &mut game.clients[0]] {
        app.add_systems(FixedUpdate, |mut past: Hindsight, mut log: ResMut<Log>| {
            log.0 = past.estimate::<Follows>().iter().map(|(_, it)| it.0.to_string()).collect();
        });
    }
    game.run(5);
    assert_eq!(game.server.log(), [player.to_string()]);
    assert_eq!(game.clients[0].log(), [mine.to_string()]);
}
