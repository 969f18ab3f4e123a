//! Components of a replicated type that a client puts on the server's entities itself.

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;

use crate::game::*;

#[derive(Component, Wire, Clone, PartialEq, Debug, Default)]
struct Place(u8);

/// Only clients have it.
#[derive(Component, Default)]
#[require(Place)]
struct Sprite;

#[derive(Component, Wire, Clone, PartialEq, Debug, Default)]
struct Alive;

#[derive(Component, Wire, Clone, PartialEq, Debug)]
#[require(Alive)]
struct Monster;

fn register(app: &mut App) {
    app.replicate::<Place>().replicate::<Alive>().replicate::<Monster>();
}

/// Has the client put each `Body` in a scene of its own, which this returns.
fn decorate(client: &mut App) -> Entity {
    let scene = client.world_mut().spawn_empty().id();
    client.add_observer(move |added: On<Add, Replicated>, mut commands: Commands| {
        commands.entity(added.entity).insert_if_new((Sprite, ChildOf(scene)));
    });
    scene
}

fn parent(app: &App, child: Entity) -> Option<Entity> {
    app.world().get::<ChildOf>(child).map(ChildOf::parent)
}

#[test]
fn a_clients_parent_and_required_component_stay_and_cause_no_correction() {
    let mut game = Game::with(1, 2, register);
    let scenes = Vec::from_iter(game.clients.iter_mut().map(decorate));
    let player = game.spawn((Body::default(), ControlledBy(game.joined[0])));
    game.keys(0).run = 1;
    game.run(120);
    let before = game.stats(0).corrections;
    for frame in 0..120 {
        if frame == 60 {
            game.edit(player).get_mut::<Body>().unwrap().at[1] += 1.0;
        }
        game.run(1);
        for (client, &scene) in game.clients.iter_mut().zip(&scenes) {
            let seen = client.one::<(With<Body>, With<Place>)>();
            assert_eq!(parent(client, seen), Some(scene));
        }
    }
    assert_eq!(game.stats(0).corrections - before, 1);
}

#[test]
fn the_servers_component_takes_the_place_of_the_clients_only_while_it_lasts() {
    for is_predicted in [false, true] {
        let mut game = Game::with(2, 1, register);
        let scene = decorate(&mut game.clients[0]);
        let (rider, cart) = (game.spawn(Body::default()), game.spawn(Monster));
        if is_predicted {
            let owner = game.joined[0];
            game.edit(rider).insert(ControlledBy(owner));
        }
        game.run(60);
        let client = &mut game.clients[0];
        let (seen, seen_cart) = (client.one::<With<Body>>(), client.one::<With<Monster>>());
        client.world_mut().entity_mut(seen).insert(Place(1));
        let state = |game: &mut Game| {
            game.run(60);
            (parent(&game.clients[0], seen), game.clients[0].get::<Place>(seen).0)
        };
        game.edit(rider).insert((ChildOf(cart), Place(2)));
        assert_eq!(state(&mut game), (Some(seen_cart), 2));
        game.edit(rider).remove::<(ChildOf, Place)>();
        assert_eq!(state(&mut game), (Some(scene), 1));
    }
}

#[test]
fn what_a_clients_component_requires_stays_when_the_server_removes_it() {
    let mut game = Game::with(3, 2, register);
    decorate(&mut game.clients[0]);
    let entity = game.spawn((Body::default(), Place(5)));
    game.run(60);
    game.edit(entity).remove::<Place>();
    game.run(60);
    assert_eq!([0, 1].map(|at| game.clients[at].all::<With<Place>>().len()), [1, 0]);
}

#[test]
fn a_requirement_that_only_the_client_registers_is_met() {
    let mut game = Game::with(4, 1, register);
    game.clients[0].register_required_components::<Body, Sprite>();
    game.spawn((Body::default(), Controls { run: 1, fire: false }));
    game.run(60);
    assert_eq!(game.clients[0].all::<(With<Body>, With<Place>)>().len(), 1);
}

#[test]
fn a_required_component_that_the_server_removed_is_gone_for_late_joiners_too() {
    let mut game = Game::with(5, 1, register);
    let monster = game.spawn(Monster);
    game.run(60);
    game.edit(monster).remove::<Alive>();
    game.join(register);
    for client in &mut game.clients {
        assert_eq!(client.all::<(With<Monster>, Without<Alive>)>().len(), 1);
    }
}

#[test]
fn a_component_that_the_step_predicted_wrongly_goes_again() {
    let mut game = Game::with(6, 1, register);
    let scene = decorate(&mut game.clients[0]);
    game.spawn(Monster);
    game.spawn((Body::default(), ControlledBy(game.joined[0])));
    game.clients[0].add_systems(
        FixedUpdate,
        |players: Query<(Entity, &Controls)>,
         cart: Single<Entity, With<Monster>>,
         mut it: Commands| {
            for (player, _) in players.iter().filter(|(_, controls)| controls.run == 1) {
                it.entity(player).insert((Alive, ChildOf(*cart)));
            }
        },
    );
    game.run(120);
    let (mine, cart) =
        (game.clients[0].one::<With<Mine>>(), game.clients[0].one::<With<Monster>>());
    let state = |game: &mut Game, run, frames| {
        game.keys(0).run = run;
        game.run(frames);
        (parent(&game.clients[0], mine), game.clients[0].world().get::<Alive>(mine).is_some())
    };
    assert_eq!(state(&mut game, 1, 3), (Some(cart), true));
    assert_eq!(state(&mut game, 0, 60), (Some(scene), false));
}

#[test]
fn a_predicted_rocket_in_the_clients_scene_is_confirmed() {
    for is_on_server_too in [false, true] {
        let mut game = Game::new(7, 1);
        let add_scene = |app: &mut App| {
            let scene = app.world_mut().spawn_empty().id();
            app.add_observer(move |added: On<Add, Rocket>, mut commands: Commands| {
                commands.entity(added.entity).insert(ChildOf(scene));
            });
            scene
        };
        let scene = add_scene(&mut game.clients[0]);
        is_on_server_too.then(|| add_scene(&mut game.server));
        game.spawn((Body::default(), ControlledBy(game.joined[0])));
        game.run(240);
        game.keys(0).fire = true;
        game.run(2);
        let rocket = game.clients[0].one::<With<Rocket>>();
        for _ in 0..50 {
            game.run(1);
            assert_eq!(game.clients[0].all::<With<Rocket>>(), [rocket]);
            assert_eq!(parent(&game.clients[0], rocket), Some(scene));
        }
    }
}

#[test]
fn a_correction_leaves_a_rolled_back_component_that_was_added_outside_the_step() {
    let mut game = Game::new(8, 1);
    let player = game.spawn((Body::default(), ControlledBy(game.joined[0])));
    game.run(240);
    let mine = game.clients[0].one::<With<Mine>>();
    game.edit(player).get_mut::<Body>().unwrap().at[1] += 1.0;
    game.clients[0].world_mut().entity_mut(mine).insert(Age(0));
    game.run(60);
    assert!(game.stats(0).replayed_ticks > 0 && game.clients[0].world().get::<Age>(mine).is_some());
}

#[test]
fn a_correction_removes_a_rolled_back_component_that_the_step_added_since() {
    let mut game = Game::new(9, 1);
    let player = game.spawn((Body::default(), ControlledBy(game.joined[0])));
    game.clients[0].add_systems(
        FixedUpdate,
        |players: Query<(Entity, &Controls, &Body)>, mut commands: Commands| {
            for (player, ..) in players.iter().filter(|it| it.1.run == 1 && it.2.at[1] == 0.0) {
                commands.entity(player).insert(Age(0));
            }
        },
    );
    game.run(240);
    game.edit(player).get_mut::<Body>().unwrap().at[1] += 1.0;
    game.keys(0).run = 1;
    game.run(2);
    assert_eq!(game.clients[0].all::<With<Age>>().len(), 1);
    game.run(60);
    assert_eq!(game.clients[0].all::<With<Age>>(), []);
}
