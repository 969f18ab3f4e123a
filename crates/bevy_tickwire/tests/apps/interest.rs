use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;
use tickwire::world::Visibility;

use crate::game::*;

fn seen_by(game: &mut Game) -> [bool; 2] {
    game.run(60);
    [0, 1].map(|at| !game.clients[at].all::<With<Follows>>().is_empty())
}

#[test]
fn components_say_who_sees_an_entity() {
    let mut game = Game::new(1, 2);
    let [first, second] = game.joined[..] else { panic!() };
    for client in [first, second] {
        game.spawn((Body::default(), ControlledBy(client)));
    }
    let far = game.spawn((Body { at: [500.0, 0.0] }, Follows(Entity::PLACEHOLDER), InRoom(3)));
    game.edit(first).insert(InRooms(vec![3]));
    assert_eq!(seen_by(&mut game), [true, false]);
    game.edit(first).remove::<InRooms>();
    game.edit(far).insert(ShownTo(vec![second]));
    assert_eq!(seen_by(&mut game), [false, true]);
    game.edit(far).remove::<(InRoom, ShownTo)>().insert(HiddenFrom(vec![second]));
    assert_eq!(seen_by(&mut game), [true, false]);

    game.edit(far).remove::<HiddenFrom>();
    game.server.insert_resource(ViewDistance(50.0));
    assert_eq!(seen_by(&mut game), [false, false]);
    game.edit(first).insert(LooksFrom::Entity(far));
    game.edit(second).insert(ViewDistanceOverride(600.0));
    assert_eq!(seen_by(&mut game), [true, true]);
    game.spawn((Body::default(), ControlledBy(first)));
    assert_eq!(seen_by(&mut game), [true, true]);
    game.edit(first).remove::<LooksFrom>();
    assert_eq!(seen_by(&mut game), [false, true]);
    game.edit(far).insert(NetVisibility(Visibility::AtAnyDistance));
    assert_eq!(seen_by(&mut game), [true, true]);
}

#[test]
fn a_client_looks_from_an_entity_that_is_replicated_later() {
    let mut game = Game::new(2, 2);
    game.server.insert_resource(ViewDistance(50.0));
    game.spawn((Body { at: [500.0, 0.0] }, Follows(Entity::PLACEHOLDER)));
    let (camera, client) =
        (game.server.world_mut().spawn(Body { at: [500.0, 0.0] }).id(), game.joined[0]);
    game.edit(client).insert(LooksFrom::Entity(camera));
    assert_eq!(seen_by(&mut game), [false, false]);
    game.edit(camera).insert(Replicated);
    assert_eq!(seen_by(&mut game), [true, false]);
}

#[test]
fn a_client_stops_looking_from_what_it_has_lost() {
    type Lose = fn(&mut Game, Entity);
    let ways: [Lose; 2] = [
        |game, unit| _ = game.edit(unit).remove::<ControlledBy>(),
        |game, unit| {
            let other = game.joined[1];
            game.edit(unit).insert(ControlledBy(other));
        },
    ];
    for (lose, has_another) in ways.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let mut game = Game::new(3, 2);
        game.server.insert_resource(ViewDistance(50.0));
        game.spawn((Body { at: [500.0, 0.0] }, Follows(Entity::PLACEHOLDER)));
        has_another.then(|| game.spawn((Body::default(), ControlledBy(game.joined[0]))));
        let unit = game.spawn((Body::default(), ControlledBy(game.joined[0])));
        game.run(60);
        lose(&mut game, unit);
        game.run(10);
        game.edit(unit).insert(Body { at: [500.0, 0.0] });
        assert!(!seen_by(&mut game)[0]);
    }
}

#[test]
fn a_clients_own_entity_can_be_replicated_and_hidden() {
    let mut game = Game::new(4, 2);
    let first = game.joined[0];
    game.edit(first).insert((Replicated, Follows(first), InRoom(1), InRooms(vec![1])));
    assert_eq!(seen_by(&mut game), [true, false]);
    game.edit(first).remove::<InRooms>();
    assert_eq!(seen_by(&mut game), [false, false]);
}
