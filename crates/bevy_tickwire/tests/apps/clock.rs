use std::collections::BTreeMap;
use std::time::Duration;

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;
use bevy_time::{Fixed, Time, Virtual};
use tickwire::sim::Link;

use crate::game::*;
use crate::prediction::shove;

/// What `Time` said in each run of a tick.
#[derive(Resource, Default)]
struct Times(Vec<(u64, Duration, Duration)>);

fn note_times(app: &mut App) {
    let note = |tick: Res<CurrentTick>, time: Res<Time>, mut times: ResMut<Times>| {
        times.0.push((tick.number.get(), time.elapsed(), time.delta()));
    };
    app.init_resource::<Times>().add_systems(FixedUpdate, note);
}

/// One running player on a link that loses nothing, with its entity on each side.
fn runner(register: fn(&mut App)) -> (Game, Entity, Entity) {
    let mut game = Game::with(1, 1, register);
    let address = game.clients[0].world().resource::<NetClient>().local_addr();
    game.network.set_link(address, Link::new().delay(Duration::from_millis(100)));
    let player = game.spawn((Body::default(), ControlledBy(game.joined[0])));
    game.run(300);
    game.keys(0).run = 1;
    game.run(60);
    let mine = game.clients[0].one::<With<Mine>>();
    (game, player, mine)
}

fn virtual_time(app: &mut App) -> Mut<'_, Time<Virtual>> {
    app.world_mut().resource_mut()
}

fn ticks(game: &Game) -> [u64; 2] {
    [&game.server, &game.clients[0]].map(|app| app.world().resource::<CurrentTick>().number.get())
}

/// The ticks that each side runs in two seconds.
fn count_ticks(game: &mut Game) -> [u64; 2] {
    let before = ticks(game);
    game.run(120);
    [0, 1].map(|side| ticks(game)[side] - before[side])
}

#[test]
fn a_servers_virtual_time_pauses_and_slows_every_machine() {
    let (mut game, player, mine) = runner(|_| {});
    let corrections = game.stats(0).corrections;
    virtual_time(&mut game.server).pause();
    game.run(60);
    assert_eq!((count_ticks(&mut game), ticks(&game)[0]), ([0, 0], ticks(&game)[1]));
    assert!(virtual_time(&mut game.clients[0]).is_paused());
    assert_eq!(game.server.get::<Body>(player), game.clients[0].get(mine));

    virtual_time(&mut game.server).unpause();
    virtual_time(&mut game.server).set_relative_speed(0.25);
    game.run(60);
    assert!(count_ticks(&mut game).iter().all(|it| (29..=31).contains(it)));
    let time = virtual_time(&mut game.clients[0]);
    assert_eq!((time.is_paused(), time.relative_speed()), (false, 0.25));
    assert_eq!(game.stats(0).corrections, corrections);

    game.clients[0].world_mut().remove_resource::<NetClient>();
    game.run(1);
    assert_eq!(virtual_time(&mut game.clients[0]).relative_speed(), 1.0);
}

#[test]
fn virtual_time_follows_the_servers_own_methods_and_its_limits() {
    let (mut game, ..) = runner(|_| {});
    game.server.world_mut().resource_mut::<NetServer>().pause();
    game.run(60);
    assert!(virtual_time(&mut game.server).is_paused());
    virtual_time(&mut game.server).unpause();
    virtual_time(&mut game.server).set_relative_speed(500.0);
    game.run(60);
    assert_eq!(virtual_time(&mut game.server).relative_speed(), 1.0);
    assert_eq!(count_ticks(&mut game)[0], 120);
    virtual_time(&mut game.server).set_relative_speed(0.0);
    game.run(60);
    assert_eq!(count_ticks(&mut game), [0, 0]);
}

#[test]
fn elapsed_time_follows_from_the_tick_on_both_sides_and_in_replays() {
    let (mut game, player, _) = runner(note_times);
    let first = ticks(&game)[1];
    shove(&mut game, player);
    game.run(120);
    assert!(game.stats(0).replayed_ticks > 5);
    let times = |app: &App| app.world().resource::<Times>().0.clone();
    let truth = BTreeMap::from_iter(times(&game.server).into_iter().map(|it| (it.0, it)));
    let compared = times(&game.clients[0]).into_iter().filter(|it| it.0 > first - 30);
    let compared = Vec::from_iter(compared.filter(|it| truth.contains_key(&it.0)));
    assert!(compared.len() > 120);
    for run in compared {
        assert_eq!((run, run.1), (truth[&run.0], run.2 * run.0 as u32));
    }
}

#[test]
fn the_fixed_timestep_sets_the_tick_rate() {
    let (mut game, player, _) = runner(|app| _ = app.insert_resource(Time::<Fixed>::from_hz(25.0)));
    let (corrections, start) = (game.stats(0).corrections, game.server.get::<Body>(player).at[0]);
    assert!(count_ticks(&mut game).iter().all(|it| (49..=51).contains(it)));
    assert!((game.server.get::<Body>(player).at[0] - start - 12.0).abs() < 0.3);
    assert_eq!(game.stats(0).corrections, corrections);
}

#[test]
fn clients_follow_a_timestep_that_changes_in_a_match() {
    let (mut game, ..) = runner(|_| {});
    game.server.world_mut().resource_mut::<Time<Fixed>>().set_timestep_hz(45.0);
    game.run(180);
    let before = game.stats(0);
    assert!(count_ticks(&mut game).iter().all(|it| (88..=92).contains(it)));
    assert_eq!(game.stats(0).late_inputs, before.late_inputs);
    assert_eq!(game.stats(0).corrections, before.corrections);
}

#[test]
fn the_overstep_moves_evenly_on_a_predicting_client() {
    let (mut game, ..) = runner(|app| _ = app.insert_resource(Time::<Fixed>::from_hz(25.0)));
    let mut blended = || {
        game.run(1);
        let fraction = game.clients[0].world().resource::<Time<Fixed>>().overstep_fraction_f64();
        ticks(&game)[1] as f64 + fraction
    };
    let times = Vec::from_iter((0..120).map(|_| blended()));
    for pair in times.windows(2) {
        assert!((pair[1] - pair[0] - 25.0 / 60.0).abs() < 0.03, "{pair:?}");
    }
}
