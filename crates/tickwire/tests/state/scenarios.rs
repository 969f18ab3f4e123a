//! Faults that other replication libraries have had, each with its right result.

use tickwire::{Change, Departure, Entity, Name, Server};

use crate::game::*;

/// A game that sends every third tick, and has just sent.
fn between_sends() -> Game {
    let mut game = Game::with(1, Server::builder(protocol().send_rate(10).build().unwrap()));
    game.admit(distant());
    game.settle();
    game.run_ticks_until(3, |game| game.server.tick().get() % 3 == 1);
    game
}

#[test]
fn an_entity_that_is_spawned_between_two_sends_appears() {
    let (mut game, mut entity) = (between_sends(), Entity::NONE);
    game.tick_with(|world| entity = world.spawn(Health(7)));
    game.settle();
    assert_eq!(game.players[0].client.world().get(entity), Some(&Health(7)));
}

#[test]
fn an_entity_that_comes_and_goes_between_two_sends_leaves_nothing_behind() {
    let (mut game, mut entity) = (between_sends(), Entity::NONE);
    game.tick_with(|world| entity = world.spawn(Health(7)));
    game.tick_with(|world| assert!(world.despawn(entity)));
    for _ in 0..20 {
        game.run_ticks(1);
        assert_eq!((game.changes(0), game.players[0].client.world().len()), (vec![], 0));
    }
}

#[test]
fn a_component_that_is_removed_and_inserted_in_one_tick_has_the_new_value() {
    let mut game = Game::pair(1, distant());
    let entity = game.world().spawn((Health(1), Position([0.0; 2])));
    game.settle();
    game.changes(0);
    game.tick_with(|world| {
        assert_eq!(world.remove(entity), Some(Health(1)));
        world.insert(entity, Health(2)).unwrap();
    });
    game.settle();
    let health = game.world().schema().id_of::<Health>().unwrap();
    assert_eq!(game.players[0].client.world().get(entity), Some(&Health(2)));
    assert_eq!(game.changes(0), [Change::Changed(entity, health)]);
}

#[test]
fn a_list_that_grows_while_a_client_joins_has_each_item_once() {
    for seed in 0..10 {
        let mut game = Game::new(seed);
        let entity = game.world().spawn(Bag::default());
        game.add(tickwire::Client::builder(game.server.protocol().clone()), awful(0.2));
        for count in 0..90 {
            let item = Item { name: Name::from("coin"), count };
            game.tick_with(|world| world.get_mut::<Bag>(entity).unwrap().items.push(item));
            let items = game.players[0].client.world().get::<Bag>(entity).map(|bag| &bag.items[..]);
            let counts = items.unwrap_or_default().iter().map(|item| item.count);
            assert!(counts.zip(0..).all(|(count, index)| count == index), "seed {seed}");
        }
        game.settle();
        assert_eq!(game.players[0].client.world().get::<Bag>(entity).unwrap().items.len(), 90);
    }
}

#[test]
fn a_reference_resolves_when_its_entity_arrives() {
    let mut game = Game::new(1);
    let hunter = game.world().spawn(Position([0.0; 2]));
    for index in 0..5000 {
        game.world().spawn(Health(noise(index)));
    }
    let prey = game.world().spawn(Health(9));
    game.world().insert(hunter, Target(prey)).unwrap();
    game.run_ticks(30);

    game.admit(distant().rate(200_000));
    game.run_ticks_until(300, |game| game.players[0].client.world().contains(hunter));
    let Target(target) = *game.players[0].client.world().get(hunter).unwrap();
    assert_eq!(game.players[0].client.world().get::<Health>(target), None);
    game.settle();
    assert_eq!(game.players[0].client.world().get(target), Some(&Health(9)));
}

#[test]
fn a_late_joiner_gets_no_byte_of_a_hidden_entity_nor_of_its_end() {
    let run = |with_secret: bool| {
        let mut game = Game::new(1);
        game.world().spawn(Health(1));
        let secret = with_secret.then(|| game.world().spawn(Health(2)));
        game.run_ticks(5);
        let (client, tap) = game.admit_tapped(game.builder(), distant());
        secret.into_iter().for_each(|secret| game.world().hide_from(secret, client));
        for tick in 0..20 {
            game.tick_with(|world| {
                secret.into_iter().for_each(|secret| world.insert(secret, Health(tick)).unwrap());
            });
        }
        game.tick_with(|world| secret.into_iter().for_each(|secret| _ = world.despawn(secret)));
        game.run_ticks(20);
        assert_eq!(game.players[0].client.world().len(), 1);
        tap.log().received.clone()
    };
    assert!(run(true) == run(false));
}

#[test]
fn coins_that_come_back_into_view_cost_a_small_part_of_the_first_time() {
    type Switch = fn(&mut tickwire::World, tickwire::ClientId, bool);
    const VAULT: tickwire::world::Room = tickwire::world::Room(1);
    let by_distance: Switch = |world, client, shown| {
        world.set_view_distance(100.0);
        world.look_from(client, [if shown { 0.0 } else { 1000.0 }, 0.0, 0.0]);
    };
    let by_room: Switch = |world, client, shown| {
        world
            .entities()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|coin| world.set_room(coin, VAULT));
        if shown { world.enter_room(client, VAULT) } else { world.leave_room(client, VAULT) }
    };
    let by_rule: Switch = |world, client, shown| {
        for coin in world.entities().collect::<Vec<_>>() {
            if shown { world.show_to(coin, client) } else { world.hide_from(coin, client) }
        }
    };
    for switch in [by_distance, by_room, by_rule] {
        let mut game = Game::pair(1, distant());
        game.settle();
        let place = |seed| (noise(seed) % 12_000) as f32 / 100.0 - 60.0;
        for coin in 0..1000 {
            game.world()
                .spawn((Position([place(coin), place(coin + 1000)]), Health(noise(coin) % 100)));
        }
        let mut cost = |shown| {
            let (client, before) = (game.id(0), game.bytes(0));
            switch(game.world(), client, shown);
            game.run_ticks(60);
            assert_eq!(game.players[0].client.world().len(), if shown { 1000 } else { 0 });
            let changes = game.changes(0);
            let left =
                |change: &Change| matches!(change, Change::Despawned(_, Departure::OutOfView));
            assert!(shown || changes.iter().all(left));
            game.bytes(0) - before
        };
        cost(false);
        let (idle, first) = (cost(false), cost(true));
        cost(false);
        let again = cost(true);
        assert!(20 * again.saturating_sub(idle) < first - idle, "{again}, {first}, idle {idle}");
    }
}
