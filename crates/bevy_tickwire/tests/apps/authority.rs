//! Components that clients write.

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;

use crate::game::*;

#[derive(Component, Wire, Clone, Copy, PartialEq, Debug)]
struct Cursor(#[wire(step = 0.01, smooth)] f32);

#[derive(Component, Wire, Clone, Copy, PartialEq, Debug)]
struct Ball(#[wire(step = 0.01, smooth)] f32);

/// How far the player at this machine moves what it writes, in a frame or a tick.
#[derive(Resource, Default)]
struct Push(f32);

fn register(app: &mut App) {
    let point = |mut cursors: Query<&mut Cursor, With<Mine>>, push: Res<Push>| {
        cursors.iter_mut().for_each(|mut cursor| cursor.0 += push.0);
    };
    let carry = |mut balls: Query<&mut Ball, With<HasAuthority>>, push: Res<Push>| {
        balls.iter_mut().for_each(|mut ball| ball.0 += push.0);
    };
    let grant =
        |asked: On<AuthorityRequested>, held: Query<&AuthorityHeldBy>, mut commands: Commands| {
            if !held.contains(asked.entity) {
                commands.entity(asked.entity).insert(AuthorityHeldBy(asked.client));
            }
        };
    app.replicate_with::<Cursor, Cursor>(Replication::owner_writes(|_, new: &Cursor, _| {
        new.0 < 1000.0
    }))
    .replicate_with::<Ball, Ball>(Replication::client_writes(|_| true))
    .init_resource::<Push>()
    .add_systems(Update, point)
    .add_systems(FixedUpdate, carry)
    .add_observer(grant)
    .add_observer(|_: On<AuthorityDenied>, mut log: ResMut<Log>| log.0.push("denied".into()))
    .add_observer(|_: On<AuthorityReturned>, mut log: ResMut<Log>| log.0.push("returned".into()));
}

#[test]
fn an_owner_writes_and_only_the_servers_own_change_overrules_it() {
    for (seed, is_predicted) in [(0, false), (1, false), (2, true), (3, true)] {
        let mut game = Game::with(seed, 2, register);
        let client = game.joined[0];
        let cursor = game.spawn((Cursor(0.0), Body::default(), OwnedBy(client)));
        if is_predicted {
            game.edit(cursor).insert(ControlledBy(client));
        }
        game.run(120);
        let [mine, other] = [0, 1].map(|at| game.clients[at].one::<With<Cursor>>());
        game.clients[0].insert_resource(Push(0.25));
        let mut shown = 0.0;
        for frame in 1..=120 {
            // This has the plugin publish the whole entity, and makes a predicting client replay.
            if frame % 10 == 0 {
                game.edit(cursor).insert(Follows(cursor)).remove::<Follows>();
                game.edit(cursor).get_mut::<Body>().unwrap().at[1] += 1.0;
            }
            game.run(1);
            assert_eq!(game.clients[0].get::<Cursor>(mine).0, frame as f32 * 0.25, "seed {seed}");
            let now = game.server.get::<Cursor>(cursor).0;
            assert!(now >= shown && now - shown < 1.5, "seed {seed}: from {shown} to {now}");
            shown = now;
        }
        game.clients[0].insert_resource(Push(0.0));
        game.run(60);
        assert_eq!(
            [game.server.get::<Cursor>(cursor), game.clients[1].get(other)],
            [Cursor(30.0); 2]
        );

        game.clients[0].insert_resource(Push(0.25));
        game.run(30);
        game.edit(cursor).insert(Cursor(-500.0));
        game.run(60);
        for at in [game.clients[0].get::<Cursor>(mine).0, game.server.get::<Cursor>(cursor).0] {
            assert!((-495.0..-484.0).contains(&at), "seed {seed}: {at}");
        }
    }
}

#[test]
fn a_write_that_the_check_refuses_or_that_is_not_the_owners_is_put_back() {
    let mut game = Game::with(4, 2, register);
    let cursor = game.spawn((Cursor(1.0), OwnedBy(game.joined[0])));
    game.run(120);
    let seen = [0, 1].map(|at| game.clients[at].one::<With<Cursor>>());
    game.clients[0].world_mut().entity_mut(seen[0]).insert(Cursor(2000.0));
    game.clients[1].world_mut().entity_mut(seen[1]).insert(Cursor(7.0));
    for _ in 0..60 {
        game.run(1);
        assert_eq!(
            [game.server.get::<Cursor>(cursor), game.clients[1].get(seen[1])],
            [Cursor(1.0); 2]
        );
    }
    assert_eq!(game.clients[0].get::<Cursor>(seen[0]), Cursor(1.0));
}

#[test]
fn authority_is_requested_used_denied_to_another_and_released() {
    for seed in 0..4 {
        let mut game = Game::with(seed, 2, register);
        let ball = game.spawn(Ball(0.0));
        game.run(120);
        let seen = [0, 1].map(|at| game.clients[at].one::<With<Ball>>());
        game.clients[0].command(|it| it.request_authority(seen[0]));
        game.run(60);
        assert_eq!(game.clients[0].all::<(With<HasAuthority>, With<Predicted>)>(), [seen[0]]);
        game.clients[1].command(|it| it.request_authority(seen[1]));
        game.clients[0].insert_resource(Push(0.25));
        let mut before = [0.0; 2];
        for _ in 0..120 {
            game.run(1);
            let now = [game.clients[0].get::<Ball>(seen[0]).0, game.server.get::<Ball>(ball).0];
            assert!(now[0] >= before[0] && now[1] >= before[1], "seed {seed}: {before:?} {now:?}");
            before = now;
        }
        assert!(before[1] > 24.0, "seed {seed}: {before:?}");
        assert_eq!(game.clients[1].log(), ["denied"]);

        game.clients[0].insert_resource(Push(0.0));
        game.run(2);
        let last = game.clients[0].get::<Ball>(seen[0]);
        game.clients[0].command(|it| it.release_authority(seen[0]));
        game.run(90);
        assert_eq!((game.server.log(), game.server.get(ball)), (vec!["returned".into()], last));
        assert_eq!(game.clients[0].all::<With<HasAuthority>>(), []);

        game.clients[1].command(|it| it.request_authority(seen[1]));
        game.run(60);
        assert_eq!(game.server.get::<AuthorityHeldBy>(ball).0, game.joined[1]);
        game.clients[1].world_mut().resource_mut::<NetClient>().disconnect();
        game.run(120);
        assert_eq!(game.server.log(), ["returned"]);
        assert_eq!(game.server.all::<With<AuthorityHeldBy>>(), []);
    }
}

#[test]
fn the_servers_step_does_not_overrule_a_client_with_authority() {
    let mut game = Game::with(5, 1, register);
    game.server.add_systems(FixedUpdate, |mut ball: Single<&mut Ball>| ball.0 -= 0.1);
    let ball = game.spawn((Ball(0.0), AuthorityHeldBy(game.joined[0])));
    game.clients[0].insert_resource(Push(0.25));
    game.run(180);
    let mine = game.clients[0].one::<With<HasAuthority>>();
    let first = game.server.get::<Ball>(ball).0;
    for _ in 0..60 {
        let before = game.clients[0].get::<Ball>(mine).0;
        game.run(1);
        assert!((game.clients[0].get::<Ball>(mine).0 - before - 0.25).abs() < 0.05);
    }
    assert!(game.server.get::<Ball>(ball).0 - first > 12.0);
}

#[test]
fn a_host_asks_as_the_others_do() {
    let mut game = Game::with(6, 1, register);
    game.server.world_mut().spawn(LocalClient);
    let free = game.spawn(Ball(0.0));
    let taken = game.spawn((Ball(0.0), AuthorityHeldBy(game.joined[0])));
    game.run(60);
    game.server.command(|it| [free, taken].into_iter().for_each(|ball| it.request_authority(ball)));
    game.server.insert_resource(Push(0.25));
    game.run(60);
    assert_eq!(
        (game.server.log(), game.server.all::<With<HasAuthority>>()),
        (vec!["denied".into()], vec![free])
    );
    let seen = game.clients[0].one::<(With<Ball>, With<Interpolated>)>();
    assert!(game.clients[0].get::<Ball>(seen).0 > 8.0);
    game.server.command(|it| it.release_authority(free));
    assert_eq!(
        (game.server.log(), game.server.all::<With<HasAuthority>>()),
        (vec!["returned".into()], vec![])
    );
}

#[test]
fn a_game_without_inputs_writes_in_bevys_own_fixed_loop() {
    let app = || {
        let mut app = App::new();
        app.add_plugins(TickwirePlugin::new(Protocol::builder("no-inputs")))
            .insert_resource(bevy_time::TimeUpdateStrategy::ManualDuration(FRAME))
            .init_resource::<Log>();
        register(&mut app);
        app
    };
    let network = tickwire::sim::Network::new(7);
    let mut game = Game { network, server: app(), clients: vec![app()], joined: Vec::new() };
    game.restart_server();
    game.reconnect(0);
    game.run(120);
    let client = game.server.one::<With<ConnectedClient>>();
    let ball = game.spawn((Ball(0.0), AuthorityHeldBy(client)));
    game.run(60);
    let mine = game.clients[0].one::<With<HasAuthority>>();
    game.clients[0].insert_resource(Push(0.25));
    for frame in 1..=60 {
        game.run(1);
        assert_eq!(game.clients[0].get::<Ball>(mine).0, frame as f32 * 0.25);
    }
    assert!(game.server.get::<Ball>(ball).0 > 8.0);
    game.edit(ball).insert(Ball(-100.0));
    game.run(60);
    for at in [game.clients[0].get::<Ball>(mine).0, game.server.get::<Ball>(ball).0] {
        assert!((-95.0..-84.0).contains(&at), "{at}");
    }
}
