//! A component that its owner writes.

use tickwire::Wire;

use crate::game::*;

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
struct Cursor(#[wire(step = 0.125, smooth)] f32);

#[test]
fn the_server_passes_on_what_it_accepts_and_overrules_the_rest() {
    for seed in 0..5 {
        let mut game =
            Match::new(seed, protocol().owner_writes::<Cursor>(|_, new, _| new.0 < 100.0));
        (0..2).for_each(|_| game.admit(distant().jitter(ms(20)).loss(0.2).reorder(0.2, ms(100))));
        let cursor = game.server.world_mut().spawn(Cursor(0.0));
        game.server.world_mut().set_owner(cursor, game.players[0].id());
        game.run(ms(3000));
        let everywhere = |game: &mut Match, expected: f32| {
            game.run(ms(1500));
            assert_eq!(game.server.world().get(cursor), Some(&Cursor(expected)), "seed {seed}");
            assert_eq!(
                game.players[0].client.world().get(cursor),
                Some(&Cursor(expected)),
                "seed {seed}"
            );
            assert!(
                game.players
                    .iter_mut()
                    .all(|it| it.client.view().get(cursor) == Some(&Cursor(expected)))
            );
        };
        let write = |game: &mut Match, player: usize, value| {
            game.players[player].client.world_mut().insert(cursor, Cursor(value)).unwrap();
        };

        for step in 1..=200 {
            write(&mut game, 0, step as f32 / 4.0);
            game.step();
            assert_eq!(game.players[0].client.view().get(cursor), Some(&Cursor(step as f32 / 4.0)));
        }
        everywhere(&mut game, 50.0);
        write(&mut game, 0, 500.0);
        everywhere(&mut game, 50.0);
        write(&mut game, 1, 3.0);
        everywhere(&mut game, 50.0);
        game.server.world_mut().insert(cursor, Cursor(7.0)).unwrap();
        everywhere(&mut game, 7.0);
        write(&mut game, 0, 8.0);
        everywhere(&mut game, 8.0);
    }
}

#[test]
fn a_despawn_that_was_wrongly_predicted_loses_nothing_that_the_owner_writes() {
    #[derive(tickwire::Wire, Debug, PartialEq)]
    struct Pointer(u8);

    let mut game = Match::new(1, protocol().owner_writes::<Pointer>(|_, _, _| true));
    game.admit(distant());
    let entity = game.players[0].entity;
    game.server.world_mut().insert(entity, Pointer(3)).unwrap();
    game.rules = Box::new(move |tick| {
        if tick.tick().get() == 300 && !tick.is_authority() {
            tick.despawn(entity);
        }
    });
    game.run(ms(8000));
    assert_eq!(game.players[0].client.world().get(entity), Some(&Pointer(3)));
}

#[test]
fn writes_are_taken_in_a_world_that_a_step_has_put_in_place() {
    let mut game = Match::new(1, protocol().send_rate(60).owner_writes::<Cursor>(|_, _, _| true));
    game.admit(distant());
    let mut world = tickwire::World::new(game.server.protocol().schema());
    let cursor = world.spawn(Cursor(0.0));
    world.set_owner(cursor, game.id(0));
    *game.server.step() = world;
    game.run(ms(2000));
    game.players[0].client.world_mut().insert(cursor, Cursor(4.0)).unwrap();
    game.run(ms(500));
    assert_eq!(game.server.world().get(cursor), Some(&Cursor(4.0)));
}

#[test]
fn an_entity_that_is_only_owned_has_no_input_status() {
    let mut game = Match::of(1, 1, distant());
    let (id, played, owned) = (game.id(0), game.players[0].entity, game.world().spawn(Rocket(9)));
    game.world().set_owner(owned, id);
    let tick = game.server.step();
    assert!(tick.input_status(played).is_some() && tick.input_status(owned).is_none());
}
