//! Resources that are predicted or rolled back.

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;

use crate::game::*;
use crate::prediction::shove;

#[derive(Resource, Wire, Clone, PartialEq, Debug)]
struct Shots(u32);

#[test]
fn a_predicted_resource_changes_at_once_and_follows_the_server() {
    let mut game = Game::with(1, 1, |app| {
        let count = |players: Query<&Controls, Without<Rocket>>, mut shots: If<ResMut<Shots>>| {
            shots.0.0 += players.iter().filter(|controls| controls.fire).count() as u32;
        };
        app.predict_resource::<Shots>().add_systems(FixedUpdate, count);
    });
    game.server.insert_resource(Shots(5));
    let player = game.spawn((Body::default(), ControlledBy(game.joined[0])));
    game.run(240);
    shove(&mut game, player);
    game.keys(0).fire = true;
    game.run(3);
    assert_eq!(game.server.world().resource::<Shots>().0, 5);
    for _ in 0..60 {
        assert_eq!(game.clients[0].world().resource::<Shots>().0, 6);
        game.run(1);
    }
    assert!(game.stats(0).rollbacks > 0);
    game.server.insert_resource(Shots(20));
    game.run(60);
    assert_eq!(game.clients[0].world().resource::<Shots>().0, 20);
    game.clients[0].world_mut().remove_resource::<NetClient>();
    game.run(1);
    assert!(!game.clients[0].world().contains_resource::<Shots>());
}

/// It stands for a physics engine, which holds the bodies and moves them.
#[derive(Resource, Clone, Default)]
struct Physics {
    tick: Option<u64>,
    heights: std::collections::BTreeMap<Entity, f32>,
}

fn step_physics(
    mut physics: ResMut<Physics>,
    changes: Res<OutsideChanges>,
    mut bodies: Query<&mut Body, Without<Interpolated>>,
    tick: Res<CurrentTick>,
) {
    let before = physics.tick.replace(tick.number.get());
    assert!(before.is_none_or(|before| before < tick.number.get()), "it was not rolled back");
    for &entity in changes.entities() {
        physics.heights.extend(bodies.get(entity).map(|body| (entity, body.at[1])));
    }
    for (&entity, height) in &mut physics.heights {
        *height += 0.25;
        bodies.get_mut(entity).unwrap().at[1] = *height;
    }
}

#[test]
fn a_physics_world_is_rolled_back_and_told_what_to_copy() {
    let mut game = Game::new(2, 1);
    let note = |it: On<RolledBack>, physics: Res<Physics>, mut log: ResMut<Log>| {
        assert_eq!(physics.tick, Some(it.tick.get()));
        log.0.push("rollback".into());
    };
    for app in [&mut game.server, &mut game.clients[0]] {
        app.init_resource::<Physics>().roll_back_resource::<Physics>();
        app.add_systems(FixedPostUpdate, step_physics);
    }
    let player = game.spawn((Body::default(), ControlledBy(game.joined[0])));
    game.run(240);
    game.clients[0].add_observer(note);
    let before = game.stats(0);
    game.edit(player).get_mut::<Body>().unwrap().at[1] += 100.0;
    game.run(120);
    let mine = game.clients[0].one::<With<Mine>>();
    for _ in 0..60 {
        game.run(1);
        let lead = game.clients[0].get::<Body>(mine).at[1] - game.server.get::<Body>(player).at[1];
        assert!(lead > 0.0 && lead < 4.0, "{lead}");
    }
    assert!(game.server.get::<Body>(player).at[1] > 200.0);
    assert_eq!(game.stats(0).corrections, before.corrections + 1);
    assert_eq!(game.clients[0].log().len() as u64, game.stats(0).rollbacks - before.rollbacks);
}
