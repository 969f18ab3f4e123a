use std::time::Duration;

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;
use tickwire::sim::Link;

use crate::game::*;

pub fn log_calls(app: &mut App) {
    app.add_observer(|it: On<FromServer<Say>>, mut log: ResMut<Log>| {
        log.0.push(it.call.0.to_string())
    });
    app.add_observer(|it: On<CallFailed>, mut log: ResMut<Log>| log.0.push(it.error.to_string()));
}

/// Passes each `Say` on to the others. It sells 1, declines 2 and ignores the rest.
pub fn open_shop(server: &mut App) {
    server.add_observer(|said: On<FromClient<Say>>, mut commands: Commands| {
        commands.call_clients(Audience::AllBut(said.client), said.call.clone());
    });
    server.add_observer(|asked: On<FromClient<Buy>>, mut commands: Commands| match asked.call.0 {
        1 => commands.reply(&asked.asker, Price(250)),
        2 => commands.decline(&asked.asker, "sold out"),
        _ => {}
    });
}

pub fn log_answer(mut request: EntityCommands) {
    request
        .observe(|it: On<Replied<Price>>, mut log: ResMut<Log>| log.0.push(it.reply.0.to_string()))
        .observe(|it: On<Unanswered>, mut log: ResMut<Log>| log.0.push(it.cause.to_string()));
}

pub const ANSWERS: [&str; 3] = ["250", "declined: sold out", "no reply came in time"];

pub fn shop(app: &mut App) {
    for item in 1..=3 {
        app.command(|it| log_answer(it.request_server(Buy(item), Duration::from_secs(2))));
    }
}

#[test]
fn calls_arrive_once_and_in_order() {
    let mut game = Game::new(1, 2);
    open_shop(&mut game.server);
    game.clients.iter_mut().for_each(log_calls);
    for number in 0..100 {
        game.clients[0].command(|it| it.call_server(Say(number)));
        game.run(1);
    }
    game.run(120);
    assert_eq!(game.clients[1].log(), Vec::from_iter((0..100).map(|it| it.to_string())));
    assert!(game.clients[0].log().is_empty());
}

#[test]
fn a_call_waits_for_the_entity_that_it_names_and_the_next_waits_behind_it() {
    for seed in 0..8 {
        let mut game = Game::new(seed, 1);
        log_calls(&mut game.clients[0]);
        game.clients[0].add_observer(
            |it: On<FromServer<Point>>, bodies: Query<&Body>, mut log: ResMut<Log>| {
                log.0.push(format!("{:?}", bodies.get(it.call.0).map(|body| body.at)));
            },
        );
        let client = game.joined[0];
        game.server.command(|commands| {
            let entity = commands.spawn((Replicated, Body { at: [7.0, 8.0] })).id();
            commands.call_clients(client, Point(entity));
            commands.call_clients(Audience::All, Say(1));
        });
        game.run(120);
        assert_eq!(game.clients[0].log(), ["Ok([7.0, 8.0])", "1"], "seed {seed}");
    }
}

#[test]
fn each_request_gets_one_answer() {
    let mut game = Game::new(2, 1);
    open_shop(&mut game.server);
    shop(&mut game.clients[0]);
    game.run(180);
    assert_eq!(game.clients[0].log(), ANSWERS);

    game.clients[0].add_observer(|asked: On<FromServer<Buy>>, mut commands: Commands| {
        commands.reply(&asked.asker, Price(9));
    });
    let client = game.joined[0];
    game.server.command(|it| log_answer(it.request_client(client, Buy(0), Duration::from_secs(2))));
    game.run(180);
    assert_eq!(game.server.log(), ["9"]);

    shop(&mut game.clients[0]);
    game.clients[0].world_mut().remove_resource::<NetClient>();
    game.run(2);
    assert_eq!(game.clients[0].log(), ["the connection ended before the reply"; 3]);
    shop(&mut game.clients[0]);
    game.run(2);
    assert_eq!(game.clients[0].log(), ["not connected"; 3]);
}

#[test]
fn a_call_that_is_not_this_sides_fails_with_an_event() {
    let mut game = Game::new(3, 1);
    game.server.world_mut().spawn(LocalClient);
    for app in [&mut game.clients[0], &mut game.server] {
        log_calls(app);
        app.command(|it| it.call_server(Point(Entity::PLACEHOLDER)));
        assert_eq!(app.log(), ["`Point` is a call from the server"]);
    }
}

#[test]
fn a_request_in_a_tick_is_not_made_again_in_a_replay() {
    let mut game = Game::new(1, 1);
    let player = game.spawn((Body::default(), ControlledBy(game.joined[0])));
    open_shop(&mut game.server);
    game.clients[0].add_systems(
        bevy_app::FixedUpdate,
        |keys: Query<&Controls>, mut commands: Commands| {
            for _ in keys.iter().filter(|keys| keys.fire) {
                log_answer(commands.request_server(Buy(1), Duration::from_secs(2)));
            }
        },
    );
    game.run(120);
    game.keys(0).fire = true;
    // Each push is a surprise to the client, which replays.
    for push in 0..30 {
        game.edit(player).insert(Body { at: [push as f32, 0.0] });
        game.run(1);
    }
    game.run(180);
    assert!(game.clients[0].world().resource::<NetClient>().prediction_stats().corrections > 2);
    assert_eq!(
        game.clients[0].log().iter().filter(|it| *it != "bang").collect::<Vec<_>>(),
        ["250"]
    );
}

#[test]
fn a_new_connection_ends_the_requests_of_the_old_and_gets_its_own_replies() {
    let mut game = Game::new(1, 1);
    open_shop(&mut game.server);
    let ask = |app: &mut App, item| {
        app.command(|it| log_answer(it.request_server(Buy(item), Duration::from_secs(60))));
    };
    ask(&mut game.clients[0], 3);
    let mut client = game.clients.remove(0);
    game.connect(&mut client);
    game.clients.push(client);
    game.run(120);
    assert_eq!(game.clients[0].log(), [tickwire::call::ReplyError::Disconnected.to_string()]);
    ask(&mut game.clients[0], 1);
    game.run(120);
    assert_eq!(game.clients[0].log(), ["250"]);
}

#[test]
fn a_call_to_a_room_goes_to_those_who_are_in_it_now() {
    let mut game = Game::new(4, 2);
    game.clients.iter_mut().for_each(log_calls);
    let [leaver, newcomer] = game.joined[..] else { panic!() };
    game.edit(leaver).insert(InRooms(vec![1]));
    game.run(2);
    game.server.command(|commands| {
        commands.entity(leaver).remove::<InRooms>();
        commands.entity(newcomer).insert(InRooms(vec![1]));
        commands.call_clients(Audience::Room(1), Say(5));
    });
    game.run(60);
    assert_eq!([game.clients[0].log(), game.clients[1].log()], [vec![], vec!["5"]]);
}

#[test]
fn a_call_finds_its_entity_as_it_was_when_the_call_was_made() {
    for seed in 0..8 {
        let mut game = Game::new(seed, 1);
        game.clients[0].add_observer(
            |it: On<FromServer<Point>>, bodies: Query<&Body>, mut log: ResMut<Log>| {
                log.0.push(format!("{:?}", bodies.get(it.call.0).map(|body| body.at[0])));
            },
        );
        let [moved, doomed] = [1.0, 2.0].map(|x| game.spawn(Body { at: [x, 0.0] }));
        game.run(60);
        game.edit(moved).insert(Body { at: [7.0, 0.0] });
        game.server.command(|it| it.call_clients(Audience::All, Point(moved)));
        game.run(60);
        assert_eq!(game.clients[0].log(), ["Ok(7.0)"], "seed {seed}");

        // Waiting for the first call's entity must not cost the second call its own.
        game.network
            .set_link(game.clients[0].world().resource::<NetClient>().local_addr(), Link::new());
        game.server.command(|commands| {
            commands.call_clients(Audience::All, Point(moved));
            commands.call_clients(Audience::All, Point(doomed));
        });
        game.run(1);
        game.edit(doomed).despawn();
        game.run(60);
        assert_eq!(game.clients[0].log(), ["Ok(7.0)", "Ok(2.0)"], "seed {seed}");
    }
}

#[test]
fn calls_that_follow_state_follow_what_bevy_shows() {
    let mut game = Game::with(5, 1, |app| {
        *app = App::new();
        app.add_plugins(TickwirePlugin::new(Protocol::builder("turns").calls_follow_state()))
            .insert_resource(bevy_time::TimeUpdateStrategy::ManualDuration(FRAME))
            .init_resource::<Log>()
            .replicate_resource::<Score>()
            .add_call::<Say>(Caller::Server)
            .add_observer(|it: On<FromServer<Say>>, score: Res<Score>, mut log: ResMut<Log>| {
                log.0.push((score.0 == it.call.0).to_string());
            });
    });
    game.server.insert_resource(Score(0));
    for turn in 1..=5 {
        game.run(60);
        game.server.insert_resource(Score(turn));
        game.server.command(|it| it.call_clients(Audience::All, Say(turn)));
    }
    game.run(60);
    assert_eq!(game.clients[0].log(), ["true"; 5]);
}

#[test]
fn calls_from_before_a_change_of_map_come_before_it() {
    let mut game = Game::new(6, 1);
    let client = &mut game.clients[0];
    client.add_observer(|_: On<FromServer<Point>>, mut log: ResMut<Log>| log.0.push("call".into()));
    client.add_observer(|it: On<NetClientEvent>, mut log: ResMut<Log>| {
        if let tickwire::ClientEvent::MapChanged(map) = &it.0 {
            log.0.push(map.clone());
        }
    });
    let entity = game.spawn(Body::default());
    game.run(60);
    game.server.command(|it| it.call_clients(Audience::All, Point(entity)));
    game.server.world_mut().resource_mut::<NetServer>().change_map("caves").unwrap();
    game.run(60);
    assert_eq!(game.clients[0].log(), ["call", "caves"]);
}

#[test]
fn a_call_that_names_an_entity_arrives_while_the_server_is_paused() {
    let mut game = Game::new(7, 1);
    game.clients[0]
        .add_observer(|_: On<FromServer<Point>>, mut log: ResMut<Log>| log.0.push("call".into()));
    let entity = game.spawn(Body::default());
    game.run(60);
    game.server.world_mut().resource_mut::<bevy_time::Time<bevy_time::Virtual>>().pause();
    for _ in 0..3 {
        game.server.command(|it| it.call_clients(Audience::All, Point(entity)));
        game.run(120);
        assert_eq!(game.clients[0].log(), ["call"]);
    }
}
