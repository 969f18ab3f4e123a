//! Who gets an event.

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;
use tickwire::world::Visibility;

use crate::game::*;

type Hide = fn(&mut EntityCommands, Vec<Entity>);

const WAYS: [Hide; 4] = [
    |it, players| _ = it.insert(HiddenFrom(players)),
    |it, _| _ = it.insert(InRoom(1)),
    |it, _| _ = it.insert(NetVisibility(Visibility::Hidden)),
    |it, _| _ = it.insert(Body { at: [500.0, 0.0] }),
];

/// A host and a client who stand at the origin, with their entities.
fn pair() -> (Game, Vec<Entity>) {
    let mut game = Game::new(1, 1);
    game.server.insert_resource(ViewDistance(50.0));
    let players = vec![game.server.world_mut().spawn(LocalClient).id(), game.joined[0]];
    players.iter().for_each(|&it| _ = game.spawn((Body::default(), ControlledBy(it))));
    game.run(60);
    (game, players)
}

/// Runs `act` in one tick, or else between two. Returns the events of the host and of the client.
fn heard(
    game: &mut Game,
    is_in_tick: bool,
    act: impl FnOnce(&mut Commands) + Send + Sync + 'static,
) -> [usize; 2] {
    if is_in_tick {
        let mut act = Some(act);
        game.server.add_systems(FixedUpdate, move |mut commands: Commands| {
            act.take().into_iter().for_each(|act| act(&mut commands));
        });
    } else {
        game.server.command(act);
    }
    game.run(60);
    [game.server.log().len(), game.clients[0].log().len()]
}

#[test]
fn an_event_is_kept_from_those_who_cannot_see_its_entity_by_then() {
    let (mut game, players) = pair();
    for (way, hide) in WAYS.into_iter().enumerate() {
        for (is_new, is_in_tick) in [(true, true), (false, true), (true, false), (false, false)] {
            let (old, players) = (game.spawn(Body::default()), players.clone());
            game.run(5);
            let heard = heard(&mut game, is_in_tick, move |commands| {
                let entity =
                    if is_new { commands.spawn((Replicated, Body::default())).id() } else { old };
                hide(&mut commands.entity(entity), players);
                commands.emit(entity, Bang);
            });
            assert_eq!(heard, [0, 0], "way {way}, new: {is_new}, in a tick: {is_in_tick}");
        }
    }
}

#[test]
fn an_event_reaches_those_who_see_its_entity_though_that_ends_at_once() {
    let (mut game, players) = pair();
    players.iter().for_each(|&it| _ = game.edit(it).insert(InRooms(vec![1])));
    for is_in_tick in [true, false] {
        let near = game.spawn((Body { at: [40.0, 0.0] }, InRoom(1)));
        let shown = game.spawn((Body { at: [500.0, 0.0] }, InRoom(2), ShownTo(players.clone())));
        game.run(30);
        let heard = heard(&mut game, is_in_tick, move |commands| {
            for entity in [near, shown] {
                commands.emit(entity, Bang);
                commands.entity(entity).despawn();
            }
            commands.emit_to_all(Bang);
        });
        assert_eq!(heard, [3, 3], "in a tick: {is_in_tick}");
    }
}
