//! Links that can't carry the whole world.

use tickwire::sim::Link;
use tickwire::snapshot::{Budget, Standing};
use tickwire::world::Group;
use tickwire::{Entity, Server, World};

use crate::game::*;

/// Entities in a line that leads away from the first client.
fn queue_up(game: &mut Game, count: usize) -> Vec<Entity> {
    let client = game.id(0);
    game.world().look_from(client, [0.0; 3]);
    // Not in the order of their ids, which would be the order of sending anyway.
    let mut line: Vec<_> = (0..count).map(|_| game.world().spawn(Health(0))).collect();
    line.sort_by_key(|entity| noise(entity.id().unwrap() as usize));
    for (place, &entity) in line.iter().enumerate() {
        game.world().insert(entity, Position([1.0 + place as f32, 0.0])).unwrap();
    }
    line
}

/// A change to each, which no model can foresee.
fn stir(world: &mut World) {
    for (entity, mut health) in world.query_mut::<&mut Health>() {
        health.0 = noise((health.0 as usize) << 20 | entity.id().unwrap() as usize);
    }
}

/// The ticks by which the client's copy lags the newest that it has heard of.
fn age(game: &Game, entity: Entity) -> u64 {
    let client = &game.players[0].client;
    client.latest_tick().unwrap().get() - client.confirmed_tick(entity).map_or(0, |tick| tick.get())
}

fn bits_per_sec(game: &mut Game, ticks: u64) -> u64 {
    let before = game.bytes(0);
    (0..ticks).for_each(|_| game.tick_with(stir));
    (game.bytes(0) - before) * 8 * 30 / ticks
}

#[test]
fn on_a_third_of_the_rate_near_things_stay_fresh_far_ones_update_and_no_queue_builds() {
    for (seed, count) in [(1, 300), (2, 1500), (3, 6000), (5, 328), (7, 342), (18, 1687)] {
        let mut game = Game::pair(seed, distant());
        queue_up(&mut game, count);
        bits_per_sec(&mut game, 150);
        let needed = bits_per_sec(&mut game, 30);
        assert_ne!(game.server.standing(game.id(0)), Some(Standing::Behind));

        let mut game = Game::pair(seed, distant().rate(needed / 3).queue(ms(1000)));
        let line = queue_up(&mut game, count);
        bits_per_sec(&mut game, 300);
        let lost_before = game.server.stats(game.id(0)).unwrap().lost_packets;
        // From here on, a packet that would wait for 100 ms shows up as lost.
        game.set_link(0, distant().rate(needed / 3).queue(ms(100)));
        let (near, before) = (&line[..count / 20], game.bytes(0));
        let (mut near_ages, mut oldest, mut longest_trip) = (0, 0, 0);
        for _ in 0..300 {
            game.tick_with(stir);
            near_ages += near.iter().map(|&entity| age(&game, entity)).sum::<u64>();
            oldest = line.iter().map(|&entity| age(&game, entity)).fold(oldest, u64::max);
            let trip =
                game.server.tick().get() - game.players[0].client.latest_tick().unwrap().get();
            longest_trip = longest_trip.max(trip);
        }
        let near_age = near_ages as f64 / 300.0 / near.len() as f64;
        let used = ((game.bytes(0) - before) * 8 / 10) as f64 / (needed / 3) as f64;
        let lost = game.server.stats(game.id(0)).unwrap().lost_packets - lost_before;
        println!("{count}: near {near_age:.2}, oldest {oldest}, used {used:.2}, lost {lost}");
        assert!(near_age < 1.0 && oldest < 60 && used > 0.7 && lost == 0);
        // With no queue a snapshot is one tick old when it is read, and a tick is 33 ms.
        let queue = game.server.stats(game.id(0)).unwrap().round_trip.saturating_sub(ms(100));
        assert!(longest_trip <= 3 && queue < ms(100), "{longest_trip} ticks, {queue:?}");
    }
}

#[test]
fn a_budget_that_the_game_sets_is_kept() {
    let server = Server::builder(protocol().build().unwrap()).budget(Budget::AtMost(8000));
    let mut game = Game::with(1, server);
    game.admit(distant());
    queue_up(&mut game, 1000);
    bits_per_sec(&mut game, 60);
    let headers = 30 * 30;
    let bytes = bits_per_sec(&mut game, 300) / 8;
    assert!((7000..=8000 + headers).contains(&bytes), "{bytes}");
}

#[test]
fn priority_sets_how_often_an_entity_is_sent_and_the_lowest_does_not_starve() {
    let server = Server::builder(protocol().build().unwrap()).budget(Budget::AtMost(6000));
    let mut game = Game::with(1, server);
    game.admit(distant());
    let crowd: Vec<_> = (0..400).map(|_| game.world().spawn(Health(0))).collect();
    let watched = [crowd[100], crowd[200], crowd[300]];
    game.world().set_priority(watched[0], 4.0);
    game.world().set_priority(watched[2], 0.0);
    let mut updates = [0; 3];
    for _ in 0..2400 {
        game.tick_with(stir);
        let changes = game.changes(0);
        for (count, entity) in updates.iter_mut().zip(watched) {
            *count += changes.iter().filter(|change| change.entity() == Some(entity)).count();
        }
    }
    assert!(updates[0] > 3 * updates[1] && updates[1] > 20 * updates[2], "{updates:?}");
    assert!(updates[2] > 3, "{updates:?}");
}

#[test]
fn a_group_is_never_seen_at_different_ticks() {
    for seed in 0..6 {
        let budget = [Budget::AtMost(20_000), Budget::FollowLink][seed as usize % 2];
        let mut game =
            Game::with(seed, Server::builder(protocol().build().unwrap()).budget(budget));
        game.admit(awful(0.2));
        let line = queue_up(&mut game, 1200);
        let [train, loose] = [0, 1].map(|from| [0, 500, 1100].map(|place| line[place + from]));
        train.iter().for_each(|&wagon| game.world().set_group(wagon, Group(1)));
        let (mut updates, mut torn) = (std::collections::BTreeSet::new(), [0; 2]);
        for tick in 0..200 {
            game.tick_with(|world| {
                stir(world);
                let watched = train.iter().chain(&loose);
                watched.for_each(|&entity| world.insert(entity, Health(tick)).unwrap());
            });
            for (torn, members) in torn.iter_mut().zip([train, loose]) {
                let ticks =
                    members.map(|entity| game.players[0].client.world().get::<Health>(entity));
                *torn += usize::from(ticks != [ticks[0]; 3]);
            }
            updates
                .insert(game.players[0].client.world().get::<Health>(train[2]).map(|tick| tick.0));
        }
        assert!(
            torn[0] == 0 && torn[1] > 0 && updates.len() > 30,
            "seed {seed}: {torn:?}, {}",
            updates.len()
        );
    }
}

#[test]
fn a_join_streams_in_with_progress_and_the_most_important_first() {
    let mut game = Game::pair(1, distant().rate(500_000));
    let (client, line) = (game.id(0), queue_up(&mut game, 20_000));
    stir(game.world());
    let own = line[19_999];
    game.world().set_owner(own, client);
    assert_eq!(game.players[0].client.join_progress(), 0.0);
    game.run_ticks_until(100, |game| game.players[0].client.world().len() > 1000);
    let world = game.players[0].client.world();
    assert!(world.len() < 5000 && world.contains(own));
    assert!(line[..100].iter().all(|&entity| world.contains(entity)));

    let mut progress = 0.0;
    while game.players[0].client.world().len() < line.len() {
        game.run_ticks(1);
        let (now, held) =
            (game.players[0].client.join_progress(), game.players[0].client.world().len());
        assert!(
            now >= progress && (now - held as f32 / line.len() as f32).abs() < 0.1,
            "{now}, {held}"
        );
        assert!(game.server.tick().get() < 300, "only {held} have arrived");
        progress = now;
    }
    game.settle();
    assert_eq!(game.players[0].client.join_progress(), 1.0);
}

#[test]
fn a_client_that_stops_acknowledging_is_sent_a_bounded_amount_and_recovers() {
    let patient = ms(600_000);
    let protocol = protocol().build().unwrap();
    let server = Server::builder(protocol.clone()).timeout(patient).budget(Budget::Unlimited);
    let mut game = Game::with(1, server);
    let client = game.admit_as(tickwire::Client::builder(protocol).timeout(patient), distant());
    let line = queue_up(&mut game, 500);
    game.settle();
    game.network.set_links(game.players[0].client.local_addr(), Link::dead(), distant());
    for _ in 0..1500 {
        game.tick_with(stir);
        assert!(game.server.unacknowledged(client) <= 600);
    }
    game.set_link(0, distant());
    game.settle();
    let right = |&entity: &Entity| {
        game.players[0].client.world().get::<Health>(entity) == game.server.world().get(entity)
    };
    assert!(line.iter().all(right));
}

#[test]
fn urgent_groups_starve_nothing() {
    let server = Server::builder(protocol().build().unwrap()).budget(Budget::AtMost(20_000));
    let mut game = Game::with(1, server);
    game.admit(distant());
    let crowd: Vec<_> = (0..1000).map(|_| game.world().spawn(Health(0))).collect();
    for (group, members) in (0..).zip(crowd[..990].chunks(3)) {
        members.iter().for_each(|&member| game.world().set_group(member, Group(group)));
        game.world().set_priority(members[0], 4.0);
    }
    bits_per_sec(&mut game, 400);
    assert!(crowd.iter().all(|&entity| age(&game, entity) < 100));
}

#[test]
fn a_page_whose_changes_all_travel_in_groups_does_not_pass_for_unchanged() {
    let mut game = Game::pair(1, awful(0.3));
    let crowd: Vec<_> = (0..1000).map(|_| game.world().spawn(Health(0))).collect();
    for (index, &member) in crowd[..256].iter().enumerate() {
        game.world().set_group(member, Group(index as u32 / 64));
    }
    let mut history = vec![Health(0)];
    for _ in 0..400 {
        game.tick_with(stir);
        history.push(*game.server.world().get(crowd[0]).unwrap());
        if let Some(tick) = game.players[0].client.confirmed_tick(crowd[0]) {
            assert_eq!(
                game.players[0].client.world().get(crowd[0]),
                Some(&history[tick.get() as usize])
            );
        }
    }
}

#[test]
fn a_quiet_door_opens_while_more_entities_wait_than_are_ranked() {
    let server = Server::builder(protocol().build().unwrap()).budget(Budget::AtMost(10_000));
    let mut game = Game::with(1, server);
    let client = game.admit(Link::new().delay(ms(50)));
    let door = game.world().spawn(Health(0));
    game.world().set_room(door, tickwire::world::Room(1));
    game.world().enter_room(client, tickwire::world::Room(1));
    game.world().set_priority(door, 64.0);
    game.settle();
    (0..80_000).for_each(|index| _ = game.world().spawn(Health(noise(index))));
    for opened in 1..=3 {
        game.world().insert(door, Health(opened)).unwrap();
        let is_open =
            |game: &Game| game.players[0].client.world().get(door) == Some(&Health(opened));
        game.run_ticks_until(30, is_open);
        game.run_ticks(10);
    }
    assert_eq!(game.server.standing(client), Some(Standing::Behind));
}
