//! Entities that queries leave out, by Bevy's `Disabled` or by a component of the game's own.

use std::time::Duration;

use bevy_app::prelude::*;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bevy_tickwire::prelude::*;

use crate::calls::{log_answer, open_shop};
use crate::game::*;

type Disable = fn(&mut EntityWorldMut);

const WAYS: [Disable; 2] = [|it| _ = it.insert(Disabled), |it| _ = it.insert(Asleep)];

#[test]
fn a_disabled_entity_is_sent_with_its_changes() {
    for disable in WAYS {
        let mut game = Game::new(1, 1);
        let entity = game.spawn((Body::default(), Follows(Entity::PLACEHOLDER)));
        game.run(60);
        disable(&mut game.edit(entity));
        game.edit(entity).get_mut::<Body>().unwrap().at = [1.0, 2.0];
        game.run(60);
        let seen = game.clients[0].one::<With<Body>>();
        assert_eq!(game.clients[0].get::<Body>(seen).at, [1.0, 2.0]);
        game.edit(entity).remove::<Follows>();
        game.run(60);
        assert_eq!(game.clients[0].all::<With<Follows>>(), []);
        game.edit(entity).despawn();
        game.run(60);
        assert_eq!(game.clients[0].all::<With<Body>>(), []);
    }
}

#[test]
fn who_sees_what_holds_for_disabled_entities_and_clients() {
    for disable in WAYS {
        let mut game = Game::new(2, 1);
        let (entity, client) = (game.spawn(Body::default()), game.joined[0]);
        let seen = |game: &mut Game| {
            game.run(60);
            [game.clients[0].all::<With<Body>>().len(), game.clients[0].all::<With<Mine>>().len()]
        };
        assert_eq!(seen(&mut game), [1, 0]);
        [entity, client].into_iter().for_each(|it| disable(&mut game.edit(it)));
        game.edit(entity).insert(HiddenFrom(vec![client]));
        assert_eq!(seen(&mut game), [0, 0]);
        game.edit(entity).remove::<HiddenFrom>().insert(InRoom(1));
        assert_eq!(seen(&mut game), [0, 0]);
        game.edit(client).insert(InRooms(vec![1]));
        assert_eq!(seen(&mut game), [1, 0]);
        game.edit(entity).insert(OwnedBy(client));
        assert_eq!(seen(&mut game), [1, 1]);
    }
}

#[test]
fn a_new_server_sends_disabled_entities_and_ends_the_disabled_clients_of_the_old() {
    for disable in WAYS {
        let mut game = Game::new(3, 1);
        let (entity, client) = (game.spawn(Body::default()), game.joined[0]);
        [entity, client].into_iter().for_each(|it| disable(&mut game.edit(it)));
        game.run(2);
        game.restart_server();
        game.reconnect(0);
        game.run(120);
        assert_eq!(game.clients[0].all::<With<Body>>().len(), 1);
        assert!(game.server.world().get_entity(client).is_err());
    }
}

#[test]
fn what_a_client_disabled_is_kept_up_to_date_and_goes_with_the_connection() {
    for disable in WAYS {
        let mut game = Game::new(4, 1);
        let entity = game.spawn(Body::default());
        game.run(60);
        let seen = game.clients[0].one::<With<Body>>();
        disable(&mut game.clients[0].world_mut().entity_mut(seen));
        game.edit(entity).insert(Body { at: [1.0, 2.0] });
        game.run(60);
        assert_eq!(game.clients[0].get::<Body>(seen).at, [1.0, 2.0]);
        game.clients[0].world_mut().resource_mut::<NetClient>().disconnect();
        game.run(120);
        assert!(game.clients[0].world().get_entity(seen).is_err());
    }
}

#[test]
fn a_rocket_that_the_client_disabled_stays_one_and_stays_disabled() {
    for (way, disable) in WAYS.into_iter().enumerate() {
        let mut game = Game::new(5, 1);
        let player = game.spawn((Body::default(), ControlledBy(game.joined[0])));
        game.run(240);
        game.edit(player).get_mut::<Body>().unwrap().at[1] += 1.0;
        game.keys(0).fire = true;
        game.run(2);
        let rocket = game.clients[0].one::<With<Rocket>>();
        disable(&mut game.clients[0].world_mut().entity_mut(rocket));
        for frame in 0..40 {
            game.run(1);
            let all = game.clients[0].all::<(With<Rocket>, Allow<Disabled>, Allow<Asleep>)>();
            assert_eq!(all, [rocket], "way {way}, frame {frame}");
            assert_eq!(game.clients[0].all::<With<Rocket>>(), [], "way {way}, frame {frame}");
        }
        assert!(game.stats(0).replayed_ticks > 0);
    }
}

#[test]
fn a_player_that_the_server_disabled_stands_still_at_its_client() {
    for disable in WAYS {
        let mut game = Game::new(6, 1);
        let player = game.spawn((Body::default(), ControlledBy(game.joined[0])));
        game.keys(0).run = 1;
        game.run(120);
        disable(&mut game.edit(player));
        game.run(120);
        for _ in 0..60 {
            game.run(1);
            let mine = game.clients[0].one::<With<Mine>>();
            let [drawn, _] = game.clients[0].get::<Body>(mine).at;
            assert!((drawn - game.server.get::<Body>(player).at[0]).abs() < 0.01);
        }
        // A system that allows disabled entities can still read the keys.
        game.keys(0).run = -1;
        game.run(30);
        assert_eq!(game.server.get::<Controls>(player).run, -1);
        game.edit(player).remove::<(Disabled, Asleep)>();
        game.run(60);
        assert_eq!(game.clients[0].all::<With<Predicted>>().len(), 1);
    }
}

#[test]
fn a_disabled_host_still_plays() {
    for disable in WAYS {
        let mut game = Game::new(7, 0);
        let host = game.server.world_mut().spawn(LocalClient).id();
        let player = game.spawn((Body::default(), ControlledBy(host)));
        disable(&mut game.edit(host));
        game.server.world_mut().resource_mut::<Keys>().0 = Controls { run: 1, fire: true };
        game.run(10);
        assert!(game.server.get::<Body>(player).at[0] > 0.5);
        assert_eq!(game.server.log(), ["bang"]);
    }
}

#[test]
fn a_disabled_request_gets_its_answer() {
    for disable in WAYS {
        let mut game = Game::new(8, 1);
        open_shop(&mut game.server);
        let ask = |app: &mut App, item| {
            app.command(|commands| {
                let mut request = commands.request_server(Buy(item), Duration::from_secs(60));
                request.queue(move |mut it: EntityWorldMut| disable(&mut it));
                log_answer(request);
            });
        };
        ask(&mut game.clients[0], 1);
        ask(&mut game.clients[0], 3);
        game.run(60);
        game.clients[0].world_mut().remove_resource::<NetClient>();
        game.run(2);
        assert_eq!(game.clients[0].log(), ["250", "the connection ended before the reply"]);
    }
}
