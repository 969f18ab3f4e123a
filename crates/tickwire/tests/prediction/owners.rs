//! A component that its owner writes.

use std::time::Duration;

use tickwire::sim::Link;
use tickwire::{Entity, Wire};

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

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
struct Walker(#[wire(step = 0.001, smooth)] f32);

/// An owner and an onlooker. The check allows 6 m/s, and any jump to below zero.
fn walking(link: Link) -> (Match, Entity) {
    let check = |old: &Walker, new: &Walker, time: Duration| {
        (new.0 - old.0).abs() <= 6.0 * time.as_secs_f32() + 0.002 || new.0 < 0.0 && old.0 >= 0.0
    };
    let mut game = Match::new(1, protocol().owner_writes::<Walker>(check));
    [link, distant()].into_iter().for_each(|link| game.admit(link));
    let walker = game.world().spawn(Walker(0.0));
    game.server.world_mut().set_owner(walker, game.players[0].id());
    game.run(secs(2));
    (game, walker)
}

/// One frame of `millis` for the owner, in which it moves at `speed`. Returns whether it had been put back.
fn walk(
    game: &mut Match,
    walker: Entity,
    speed: f32,
    millis: u64,
    mut each_ms: impl FnMut(&mut Match),
) -> bool {
    let place = |game: &Match| game.players[0].client.world().get::<Walker>(walker).unwrap().0;
    let before = place(game);
    game.frame = frame_of(ms(1));
    for left in (0..millis).rev() {
        game.players[0].runs = left == 0;
        game.step();
        each_ms(game);
    }
    let (now, client) = (place(game), &mut game.players[0].client);
    client.world_mut().get_mut::<Walker>(walker).unwrap().0 += speed * millis as f32 / 1000.0;
    client.flush();
    now != before
}

#[test]
fn an_honest_owner_is_never_put_back_and_is_seen_to_move_evenly() {
    for (frame, link) in [
        (4, distant()),
        (16, distant().jitter(ms(30))),
        (45, distant().jitter(ms(10))),
        (200, distant()),
    ] {
        let (mut game, walker) = walking(link);
        let mut places = Vec::new();
        for _ in 0..20_000 / frame {
            let is_put_back = walk(&mut game, walker, 5.9, frame, |game| {
                places.push(game.players[1].client.last_view().get::<Walker>(walker).unwrap().0);
            });
            assert!(!is_put_back, "{frame} ms");
        }
        let speeds = places[8000..].windows(17).map(|it| (it[16] - it[0]) / 0.016);
        let worst = speeds.map(|speed| (speed / 5.9 - 1.0).abs()).fold(0.0, f32::max);
        assert!(worst < 0.15, "{frame} ms: {worst}");
    }
}

#[test]
fn an_honest_owner_is_not_put_back_after_rests_loss_or_stalls() {
    for link in [
        Link::wifi(),
        Link::lte(),
        distant().loss(0.3).reorder(0.2, ms(100)).bursts(0.002, ms(1500)),
    ] {
        let (mut game, walker) = walking(link);
        for frame in 0..3000 {
            let speed = [5.9, 0.0, 5.9, -5.0][frame / 90 % 4];
            assert!(!walk(&mut game, walker, speed, 16, |_| {}), "{link:?}: frame {frame}");
        }
    }
}

#[test]
fn an_owner_whose_clock_races_gains_no_ground() {
    let (mut game, walker) = walking(distant());
    game.players[0].client = racing_client(&game);
    game.run(secs(1));
    game.server.world_mut().set_owner(walker, game.players[0].client.id());
    game.run(secs(20));
    let start = game.network.now();
    for _ in 0..600 {
        walk(&mut game, walker, 17.0, 16, |game| {
            let allowed = 6.0 * 1.005 * (game.network.now() - start + ms(1500)).as_secs_f32();
            assert!(game.server.world().get::<Walker>(walker).unwrap().0 < allowed);
        });
    }
    assert!(game.server.world().get::<Walker>(walker).unwrap().0 > 5.0);
}

#[test]
fn an_owner_teleports_with_no_slide_and_goes_on_writing_but_hides_from_no_shot() {
    let (mut game, walker) = walking(distant().loss(0.1));
    let shooter = game.players[1].entity;
    game.rules =
        Box::new(move |tick| assert!(tick.rewind(shooter).get::<Walker>(walker).is_some()));
    for frame in 0..300 {
        if frame == 100 {
            let world = game.players[0].client.world_mut();
            world.insert(walker, Walker(-100.0)).unwrap();
            world.teleport(walker);
        }
        let is_put_back = walk(&mut game, walker, 5.0, 16, |game| {
            let seen = game.players[1].client.last_view().get::<Walker>(walker).unwrap().0;
            assert!(!(-80.0..0.0).contains(&seen), "{seen}");
        });
        assert!(!is_put_back);
    }
    game.run(secs(1));
    assert!((game.server.world().get::<Walker>(walker).unwrap().0 + 84.0).abs() < 0.01);
}

#[test]
fn the_last_write_of_an_owner_that_leaves_counts() {
    let (mut game, walker) = walking(distant());
    (0..100).for_each(|_| _ = walk(&mut game, walker, 5.0, 16, |_| {}));
    let id = game.players.remove(0).id();
    game.run_until(secs(1), |game| game.left(id).is_some());
    assert!((game.server.world().get::<Walker>(walker).unwrap().0 - 8.0).abs() < 0.002);
}
