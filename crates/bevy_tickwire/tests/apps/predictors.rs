//! Predicting what one does not own.

use std::sync::atomic::{AtomicUsize, Ordering};

use bevy_app::prelude::*;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;

use crate::game::*;
use crate::prediction::{duel, shove};

fn everyone() -> PredictedBy {
    PredictedBy(Predictors::all())
}

#[test]
fn another_player_is_run_with_its_input_and_rolled_back() {
    for seed in 0..4 {
        let (mut game, player, _) = duel(seed);
        game.edit(player).insert(everyone());
        game.run(60);
        let other = game.clients[1].one::<(With<Predicted>, Without<Mine>)>();
        game.clients[1].world_mut().entity_mut(other).insert(Age(0));
        let tick = |game: &Game| game.clients[1].world().resource::<CurrentTick>().number.get();
        let first = tick(&game);
        game.run(30);
        game.keys(0).run = 1;
        game.run(90);
        for _ in 0..60 {
            game.run(1);
            assert_eq!(game.clients[1].get::<Controls>(other).run, 1, "seed {seed}");
            let lead =
                game.clients[1].get::<Body>(other).at[0] - game.server.get::<Body>(player).at[0];
            assert!(lead > 0.0 && lead < 1.5, "seed {seed}: {lead}");
            assert_eq!(game.clients[1].get::<Age>(other).0, tick(&game) - first, "seed {seed}");
        }
        assert!(game.stats(1).rollbacks > 0, "seed {seed}");
    }
}

#[test]
fn the_input_of_a_host_and_of_a_bot_reaches_those_who_predict_them() {
    let mut game = Game::new(1, 1);
    let host = game.server.world_mut().spawn(LocalClient).id();
    game.spawn((Body::default(), ControlledBy(host), everyone()));
    let bot = game.spawn((Body::default(), Controls { run: -1, fire: false }, everyone()));
    game.server.world_mut().resource_mut::<Keys>().0.run = 1;
    let runs = |game: &mut Game| {
        let driven = game.clients[0].all::<(With<Predicted>, With<Controls>)>();
        let mut runs =
            Vec::from_iter(driven.iter().map(|&it| game.clients[0].get::<Controls>(it).run));
        runs.sort_unstable();
        runs
    };
    game.run(120);
    for _ in 0..30 {
        game.run(1);
        assert_eq!(runs(&mut game), [-1, 1]);
    }
    game.edit(bot).remove::<Controls>();
    game.run(60);
    assert_eq!(runs(&mut game), [1]);
}

#[test]
fn an_entity_enters_and_leaves_the_set_as_one_entity_without_a_jump() {
    let mut game = Game::new(2, 1);
    game.spawn((Body::default(), ControlledBy(game.joined[0])));
    game.run(120);
    let passing = (Body { at: [-25.0, 1.0] }, Controls { run: 1, fire: false });
    game.spawn((passing, PredictedBy(Predictors::within(8.0))));
    game.run(40);
    let seen = game.clients[0].one::<With<Interpolated>>();
    game.clients[0].add_observer(|_: On<Add, Disabled>| panic!("it was set aside"));
    let (mut phases, mut before) = (Vec::new(), game.clients[0].get::<Body>(seen).at[0]);
    for _ in 0..450 {
        game.run(1);
        let it = game.clients[0].world().entity(seen);
        assert_ne!(it.contains::<Predicted>(), it.contains::<Interpolated>());
        phases.push(it.contains::<Predicted>());
        let now = it.get::<Body>().unwrap().at[0];
        assert!((-0.01..0.25).contains(&(now - before)), "from {before} to {now}");
        before = now;
    }
    phases.dedup();
    assert_eq!(phases, [false, true, false]);
    assert!(game.clients[0].world().get::<Controls>(seen).is_none());
}

#[test]
fn a_disabled_entity_is_predicted_by_nobody() {
    let (mut game, player, _) = duel(3);
    game.edit(player).insert(everyone());
    let count = |game: &mut Game| {
        game.run(60);
        game.clients[1].all::<With<Predicted>>().len()
    };
    assert_eq!(count(&mut game), 2);
    game.edit(player).insert(Asleep);
    assert_eq!(count(&mut game), 1);
    game.edit(player).remove::<Asleep>();
    assert_eq!(count(&mut game), 2);
    game.edit(player).remove::<PredictedBy>();
    assert_eq!(count(&mut game), 1);
}

#[derive(Component, Wire, Clone, PartialEq)]
struct Coin;

fn pick_up(players: Query<&Controls>, coins: Query<Entity, With<Coin>>, mut commands: Commands) {
    if players.iter().any(|controls| controls.run == 1) {
        coins.iter().for_each(|coin| commands.despawn_predicted(coin));
    }
}

#[test]
fn a_pickup_goes_at_once_and_comes_back_only_if_the_server_keeps_it() {
    for is_right in [true, false] {
        let mut game = Game::with(4, 1, |app| _ = app.replicate::<Coin>());
        game.clients[0].add_systems(FixedUpdate, pick_up);
        if is_right {
            game.server.add_systems(FixedUpdate, pick_up);
        }
        game.spawn((Body::default(), ControlledBy(game.joined[0])));
        game.spawn((Coin, Body::default(), everyone()));
        game.run(240);
        let coin = game.clients[0].one::<With<Coin>>();
        game.keys(0).run = 1;
        game.run(3);
        game.keys(0).run = 0;
        for _ in 0..if is_right { 60 } else { 3 } {
            assert_eq!(game.clients[0].all::<With<Coin>>(), []);
            game.run(1);
        }
        game.run(60);
        assert_eq!(
            game.clients[0].all::<With<Coin>>(),
            Vec::from_iter((!is_right).then_some(coin))
        );
        assert_eq!(game.clients[0].all::<With<Disabled>>(), []);
    }
}

#[test]
fn a_pickup_that_is_only_interpolated_waits_for_the_server() {
    let mut game = Game::with(5, 1, |app| _ = app.replicate::<Coin>());
    game.clients[0].add_systems(FixedUpdate, pick_up);
    game.spawn((Body::default(), ControlledBy(game.joined[0])));
    game.spawn(Coin);
    game.run(120);
    let coin = game.clients[0].one::<With<Coin>>();
    game.keys(0).run = 1;
    for _ in 0..30 {
        game.run(1);
        assert_eq!(game.clients[0].all::<With<Coin>>(), [coin]);
    }
}

#[test]
fn predicted_entities_that_rest_are_not_copied_even_in_a_replay() {
    static COPIES: AtomicUsize = AtomicUsize::new(0);

    #[derive(Component, Clone, PartialEq)]
    struct Crate(u8);
    #[derive(Wire)]
    struct Counted(u8);

    impl WireForm<Crate> for Counted {
        fn from_component(it: &Crate) -> Self {
            COPIES.fetch_add(1, Ordering::Relaxed);
            Self(it.0)
        }

        fn to_component(&self, _: Option<&Crate>) -> Crate {
            COPIES.fetch_add(1, Ordering::Relaxed);
            Crate(self.0)
        }
    }

    let mut game = Game::with(6, 1, |app| _ = app.replicate_as::<Crate, Counted>());
    let player = game.spawn((Body::default(), ControlledBy(game.joined[0])));
    (0..50).for_each(|at| _ = game.spawn((Crate(at), everyone())));
    game.keys(0).run = 1;
    game.run(300);
    assert_eq!(game.clients[0].all::<(With<Crate>, With<Predicted>)>().len(), 50);
    let (copies, rollbacks) = (COPIES.load(Ordering::Relaxed), game.stats(0).rollbacks);
    shove(&mut game, player);
    game.run(60);
    assert!(game.stats(0).rollbacks > rollbacks);
    assert_eq!(COPIES.load(Ordering::Relaxed), copies);

    // What the game changes outside the step is still put back.
    let one = game.clients[0].all::<With<Crate>>()[0];
    let before = game.clients[0].get::<Crate>(one).0;
    game.clients[0].world_mut().entity_mut(one).insert(Crate(200));
    game.run(1);
    assert_eq!(game.clients[0].get::<Crate>(one).0, before);
}

#[test]
fn a_correction_is_logged_unless_it_is_within_the_tolerance() {
    #[derive(Component, Wire, Clone, PartialEq)]
    struct Heat(#[wire(step = 0.01, tolerance = 0.5)] f32);

    let mut game = Game::with(7, 1, |app| _ = app.replicate::<Heat>());
    let player = game.spawn((Heat(0.0), ControlledBy(game.joined[0])));
    game.run(120);
    let logged = |game: &mut Game, heat| {
        game.edit(player).insert(Heat(heat));
        game.run(60);
        let log = &game.clients[0].world().resource::<NetClient>().corrections().own;
        log.recent().any(|it| it.to_string().contains("Heat"))
    };
    assert!(!logged(&mut game, 0.2));
    assert!(logged(&mut game, 3.0));
}

#[test]
fn a_guessed_input_fades_while_nothing_is_heard() {
    #[derive(Component, Wire, Clone, PartialEq)]
    struct Stick(#[wire(step = 0.01, fade)] f32);

    let app = || {
        let mut app = App::new();
        app.add_plugins(TickwirePlugin::new(Protocol::builder("fade")))
            .replicate::<Body>()
            .add_input::<Stick>()
            .insert_resource(bevy_time::TimeUpdateStrategy::ManualDuration(FRAME))
            .add_systems(Update, |mut input: LocalInput<Stick>| input.set(Stick(0.0)));
        app
    };
    let network = tickwire::sim::Network::new(8);
    let mut game = Game { network, server: app(), clients: vec![app()], joined: Vec::new() };
    game.restart_server();
    game.reconnect(0);
    game.spawn((Body::default(), Stick(1.0), everyone()));
    game.run(180);
    let bot = game.clients[0].one::<With<Stick>>();
    let mut before = game.clients[0].get::<Stick>(bot).0;
    let first = before;
    for frame in 0..30 {
        game.network.advance(FRAME);
        game.clients[0].update();
        let now = game.clients[0].get::<Stick>(bot).0;
        assert!(frame < 5 || now <= before, "from {before} to {now}");
        before = now;
    }
    assert!(before < first, "from {first} to {before}");
}

#[test]
fn a_component_that_is_sent_at_every_tick_is_shown_at_every_tick() {
    #[derive(Component, Wire, Clone, PartialEq)]
    struct Count(u32);

    let mut game =
        Game::with(9, 1, |app| _ = app.replicate_with::<Count, Count>(Replication::every_tick()));
    game.server.add_systems(FixedUpdate, |mut count: Single<&mut Count>| count.0 += 1);
    game.spawn(Count(0));
    game.run(120);
    let seen = game.clients[0].one::<With<Count>>();
    let mut values = std::collections::BTreeSet::new();
    for _ in 0..90 {
        game.run(1);
        values.insert(game.clients[0].get::<Count>(seen).0);
    }
    // Snapshots alone would give 30.
    assert!(values.len() > 70, "{values:?}");
}
