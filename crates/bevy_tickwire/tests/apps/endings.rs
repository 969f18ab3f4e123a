//! What a connection leaves behind when it ends or is replaced.

use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;
use tickwire::ClientEvent;

use crate::calls::{log_answer, log_calls};
use crate::game::*;

fn score(game: &Game) -> Option<u32> {
    game.clients[0].world().get_resource::<Score>().map(|score| score.0)
}

#[test]
fn the_servers_resources_go_with_the_connection_and_the_clients_own_come_back() {
    let endings: [fn(&mut Game); 4] = [
        |game| game.clients[0].world_mut().resource_mut::<NetClient>().disconnect(),
        |game| _ = game.clients[0].world_mut().remove_resource::<NetClient>(),
        |game| _ = game.server.world_mut().remove_resource::<Score>(),
        |game| game.reconnect(0),
    ];
    for (ending, end) in endings.into_iter().enumerate() {
        for own in [None, Some(1)] {
            let mut game = Game::new(1, 1);
            own.into_iter().for_each(|own| _ = game.clients[0].insert_resource(Score(own)));
            game.server.insert_resource(Score(7));
            game.run(60);
            assert_eq!(score(&game), Some(7));
            end(&mut game);
            game.run(if ending == 3 { 1 } else { 120 });
            assert_eq!(score(&game), own, "ending {ending}");
        }
    }
}

#[test]
fn a_resource_that_the_game_sets_once_the_connection_has_ended_stays() {
    let mut game = Game::new(2, 1);
    game.server.insert_resource(Score(7));
    game.clients[0].add_observer(
        |event: On<NetClientEvent>, last: Res<Score>, mut commands: Commands| {
            if let ClientEvent::Disconnected(_) = event.0 {
                commands.insert_resource(last.clone());
            }
        },
    );
    game.clients[0].insert_resource(Score(0));
    game.run(60);
    game.clients[0].world_mut().resource_mut::<NetClient>().disconnect();
    game.run(120);
    assert_eq!(score(&game), Some(7));
}

#[test]
fn a_client_that_becomes_a_server_serves_nothing_of_the_old_one() {
    let mut game = Game::new(3, 1);
    game.server.insert_resource(Score(7));
    game.spawn(Body::default());
    game.run(60);
    game.server = game.clients.remove(0);
    game.restart_server();
    game.clients.push(app());
    game.reconnect(0);
    game.run(120);
    assert_eq!((score(&game), game.clients[0].all::<With<Body>>()), (None, vec![]));
}

#[test]
fn a_hosts_last_input_ends_with_its_server() {
    let mut game = Game::new(4, 0);
    let host = game.server.world_mut().spawn(LocalClient).id();
    game.spawn((Body::default(), ControlledBy(host)));
    game.run(5);
    game.server.world_mut().resource_mut::<Keys>().0.fire = true;
    game.run(1);
    game.server.world_mut().remove_resource::<NetServer>();
    game.run(10);
    assert_eq!(game.server.all::<With<Rocket>>().len(), 1);
}

#[test]
fn a_late_reply_does_not_answer_a_request_of_the_next_connection() {
    #[derive(Resource, Default)]
    struct Askers(Vec<Asker>);

    let mut game = Game::new(5, 1);
    log_calls(&mut game.clients[0]);
    game.clients[0].init_resource::<Askers>().add_observer(
        |asked: On<FromServer<Buy>>, mut askers: ResMut<Askers>| askers.0.push(asked.asker.clone()),
    );
    let ask = |game: &mut Game| {
        let client = game.server.one::<With<ConnectedClient>>();
        let timeout = Duration::from_secs(60);
        game.server.command(|it| log_answer(it.request_client(client, Buy(0), timeout)));
        game.run(60);
    };
    ask(&mut game);
    game.restart_server();
    game.reconnect(0);
    game.run(120);
    ask(&mut game);
    game.server.log();
    let askers = game.clients[0].world().resource::<Askers>().0.clone();
    game.clients[0].command(|commands| {
        commands.reply(&askers[0], Price(1));
        commands.decline(&askers[0], "too late");
        commands.reply(&askers[1], Price(2));
    });
    game.run(60);
    assert_eq!(game.server.log(), ["2"]);
    assert_eq!(game.clients[0].log(), ["not connected"; 2]);
}

#[test]
fn one_observer_can_save_a_player_however_it_goes() {
    let ways: [fn(&mut Game, Entity); 2] = [
        |game, client| game.edit(client).despawn(),
        |game, _| game.clients[0].world_mut().resource_mut::<NetClient>().disconnect(),
    ];
    for go in ways {
        let mut game = Game::new(6, 1);
        let client = game.joined[0];
        let player = game.spawn((Body { at: [3.0, 0.0] }, ControlledBy(client)));
        game.server.add_observer(
            |gone: On<Despawn, ConnectedClient>,
             (owns, bodies): (Query<&Owns>, Query<&Body>),
             mut log: ResMut<Log>| {
                let owned = bodies.iter_many(owns.get(gone.entity).unwrap().iter());
                log.0.extend(owned.map(|body| format!("saved {}", body.at[0])));
            },
        );
        go(&mut game, client);
        game.run(120);
        assert_eq!(game.server.log(), ["saved 3"]);
        assert!(game.server.world().get_entity(player).is_err());
        assert!(!game.clients[0].world().contains_resource::<NetClient>());
    }
}
