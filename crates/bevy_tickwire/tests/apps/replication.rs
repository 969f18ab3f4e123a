use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_state::prelude::*;
use bevy_tickwire::prelude::*;
use tickwire::{ClientEvent, Reason};

use crate::game::*;

#[test]
fn components_come_change_and_go() {
    let mut game = Game::new(1, 1);
    game.clients[0].add_observer(
        |added: On<Add, Replicated>, whole: Query<(&Body, &Follows)>, mut log: ResMut<Log>| {
            log.0.push(format!("whole: {}", whole.contains(added.entity)));
        },
    );
    let entity = game.spawn((Body { at: [1.0, 2.0] }, Follows(Entity::PLACEHOLDER)));
    game.server.world_mut().spawn(Body::default());
    game.run(60);
    let seen = game.clients[0].one::<(With<Body>, With<Interpolated>)>();
    assert_eq!(game.clients[0].get::<Body>(seen).at, [1.0, 2.0]);
    assert_eq!(game.clients[0].log(), ["whole: true"]);

    game.edit(entity).insert(Body { at: [3.0, 2.0] }).remove::<Follows>();
    game.run(60);
    assert_eq!(game.clients[0].get::<Body>(seen).at, [3.0, 2.0]);
    assert_eq!(game.clients[0].all::<With<Follows>>(), []);

    game.edit(entity).remove::<Replicated>();
    game.run(60);
    assert!(game.clients[0].world().get_entity(seen).is_err());
    game.edit(entity).insert(Replicated);
    game.run(60);
    assert_eq!(game.clients[0].all::<With<Body>>().len(), 1);
    game.edit(entity).despawn();
    game.run(60);
    assert_eq!(game.clients[0].all::<With<Body>>(), []);
}

#[test]
fn others_move_smoothly_and_only_what_differs_counts_as_changed() {
    let mut game = Game::new(2, 1);
    game.spawn((Body::default(), Follows(Entity::PLACEHOLDER), Controls { run: 1, fire: false }));
    game.clients[0].add_systems(
        Update,
        |changed: Query<(), Changed<Follows>>, mut log: ResMut<Log>| {
            log.0.extend(changed.iter().map(|()| "changed".into()));
        },
    );
    game.run(300);
    let seen = game.clients[0].one::<With<Body>>();
    for _ in 0..120 {
        let before = game.clients[0].get::<Body>(seen).at[0];
        game.run(1);
        let step = game.clients[0].get::<Body>(seen).at[0] - before;
        assert!((0.07..0.13).contains(&step), "{step}");
    }
    assert_eq!(game.clients[0].log(), ["changed"]);
}

#[test]
fn references_follow_an_entity_that_comes_late_or_comes_back() {
    let mut game = Game::new(3, 1);
    let target = game.server.world_mut().spawn(Body::default()).id();
    game.spawn(Follows(target));
    game.server.insert_resource(Leader(target));
    game.run(60);
    let follower = game.clients[0].one::<With<Follows>>();
    assert_eq!(game.clients[0].get::<Follows>(follower).0, Entity::PLACEHOLDER);

    for _ in 0..2 {
        game.edit(target).insert(Replicated).remove::<InRoom>();
        game.run(60);
        let seen = game.clients[0].one::<With<Body>>();
        assert_eq!(game.clients[0].get::<Follows>(follower).0, seen);
        assert_eq!(game.clients[0].world().resource::<Leader>().0, seen);
        game.edit(target).insert(InRoom(1));
        game.run(60);
        assert_eq!(game.clients[0].get::<Follows>(follower).0, Entity::PLACEHOLDER);
        assert_eq!(game.clients[0].all::<With<Body>>(), []);
    }
    game.server.world_mut().remove_resource::<Leader>();
    game.run(60);
    assert!(!game.clients[0].world().contains_resource::<Leader>());
}

#[test]
fn a_hierarchy_travels_and_a_child_outlives_its_parents_absence() {
    let mut game = Game::new(4, 1);
    let parent = game.spawn(Body::default());
    game.spawn((Follows(parent), ChildOf(parent)));
    for _ in 0..2 {
        game.edit(parent).remove::<InRoom>();
        game.run(60);
        let child = game.clients[0].one::<With<Follows>>();
        let seen = game.clients[0].one::<With<Children>>();
        assert_eq!(game.clients[0].get::<ChildOf>(child).parent(), seen);
        game.edit(parent).insert(InRoom(1));
        game.run(60);
    }
}

fn state(app: &App) -> ConnectionState {
    *app.world().resource::<State<ConnectionState>>().get()
}

#[test]
fn a_kicked_client_is_emptied_and_can_join_again() {
    let mut game = Game::new(5, 1);
    game.clients[0].add_observer(|event: On<NetClientEvent>, mut log: ResMut<Log>| {
        if let ClientEvent::Disconnected(Reason::Kicked(why)) = &event.0 {
            log.0.push(why.clone());
        }
    });
    game.spawn(Body::default());
    game.spawn((Body::default(), ControlledBy(game.joined[0])));
    game.run(60);
    assert_eq!(
        [state(&game.server), state(&game.clients[0])],
        [ConnectionState::Serving, ConnectionState::Connected]
    );

    game.edit(game.joined[0]).despawn();
    game.run(120);
    assert_eq!(game.clients[0].log(), ["removed by the server"]);
    assert_eq!(state(&game.clients[0]), ConnectionState::Offline);
    assert_eq!(game.clients[0].all::<With<Body>>(), []);

    let mut client = game.clients.remove(0);
    game.connect(&mut client);
    game.clients.push(client);
    game.run(1);
    assert_eq!(state(&game.clients[0]), ConnectionState::Connecting);
    game.run(120);
    assert_eq!(game.clients[0].all::<With<Body>>().len(), 1);
}

#[test]
fn what_a_client_owned_goes_with_it_unless_it_is_kept() {
    let mut game = Game::new(6, 1);
    let [lost, kept] =
        [(); 2].map(|()| game.spawn((Body::default(), ControlledBy(game.joined[0]))));
    game.server.add_observer(move |left: On<ClientLeft>, mut commands: Commands| {
        assert_eq!(left.reason, Reason::Quit);
        commands.entity(kept).remove::<ControlledBy>();
    });
    game.run(60);
    game.clients[0].world_mut().resource_mut::<NetClient>().disconnect();
    game.run(120);
    assert!(game.server.world().get_entity(lost).is_err());
    assert_eq!(game.server.all::<(With<Body>, Without<Controls>)>(), [kept]);
    assert_eq!(game.server.all::<With<ConnectedClient>>(), []);
}

#[test]
fn a_server_that_starts_later_sends_what_was_there_on_real_sockets() {
    let (mut server, mut client) = (app(), app());
    server.world_mut().spawn((Replicated, Body { at: [4.0, 5.0] }));
    (0..5).for_each(|_| server.update());
    let protocol = server.world().resource::<GameProtocol>().build().unwrap();
    let listening = Server::builder(protocol.clone()).listen("127.0.0.1:0").unwrap();
    client.insert_resource(NetClient::new(
        Client::builder(protocol).connect(listening.local_addr()).unwrap(),
    ));
    server.insert_resource(NetServer::new(listening));
    while client.all::<With<Body>>().is_empty() {
        assert!(client.world().contains_resource::<NetClient>());
        server.update();
        client.update();
        std::thread::sleep(FRAME);
    }
    let seen = client.one::<With<Body>>();
    assert_eq!(client.get::<Body>(seen).at, [4.0, 5.0]);
}

#[test]
fn a_child_stays_the_same_entity_in_every_frame_while_its_parent_comes_and_goes() {
    let mut game = Game::new(7, 1);
    let parent = game.spawn(Body::default());
    game.spawn((Follows(parent), ChildOf(parent)));
    game.run(60);
    let child = game.clients[0].one::<With<Follows>>();
    game.edit(parent).insert(InRoom(1));
    for _ in 0..60 {
        game.run(1);
        assert_eq!(game.clients[0].all::<With<Follows>>(), [child]);
        let seen = game.clients[0].all::<With<Body>>().pop();
        assert_eq!(game.clients[0].get::<Follows>(child).0, seen.unwrap_or(Entity::PLACEHOLDER));
    }
    assert_eq!(game.clients[0].all::<With<Body>>(), []);
}

#[test]
fn what_a_client_does_to_an_entity_at_rest_is_undone() {
    let mut game = Game::new(8, 1);
    game.spawn(Body { at: [1.0, 2.0] });
    game.run(120);
    let seen = game.clients[0].one::<With<Body>>();
    let slips: [fn(&mut EntityWorldMut); 2] =
        [|it| it.get_mut::<Body>().unwrap().at[0] = 9.0, |it| _ = it.remove::<Body>()];
    for slip in slips {
        slip(&mut game.clients[0].world_mut().entity_mut(seen));
        game.run(1);
        assert_eq!(game.clients[0].get::<Body>(seen).at, [1.0, 2.0]);
        game.run(5);
    }
}
