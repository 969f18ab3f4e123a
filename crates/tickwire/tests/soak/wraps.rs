//! Counters that a game can bring to their wrap by itself. The library's own tests start the rest there.

use std::time::Duration;

use tickwire::lockstep::Relay;

use crate::games::room::RoomGame;
use crate::games::state::StateGame;
use crate::games::state::game::{Body, Prop};
use crate::games::weather::Weather;
use crate::games::{Soak, ms, same, secs};

fn weather_the_storm(game: &mut impl Soak) {
    game.storm(secs(8), ms(600));
    game.settle();
}

#[test]
fn clocks_pass_32_bits_of_microseconds_and_of_milliseconds() {
    for wrap in [Duration::from_micros(1 << 32), Duration::from_millis(1 << 32)] {
        let weather = || Weather::starting_at(1, wrap - secs(6));
        weather_the_storm(&mut StateGame::new(weather(), 30, 15));
        weather_the_storm(&mut RoomGame::new(weather(), Relay::builder(), 30));
    }
}

/// The server's reports name a tick by 12 bits, and a client sets its lead by them.
#[test]
fn ticks_pass_12_bits() {
    let mut game = StateGame::new(Weather::new(1), 60, 20);
    (0..(1 << 12) - 300).for_each(|_| drop(game.host.server.step()));
    weather_the_storm(&mut game);
    game.follows_a_longer_route();
}

/// The relay's reports name a tick by 16 bits, and a machine sets its delay by them.
#[test]
fn lockstep_ticks_pass_16_bits() {
    let mut game = RoomGame::new(Weather::new(1), Relay::builder(), 240);
    game.is_endless = true;
    game.settle();
    let frame = std::mem::replace(&mut game.frame, ms(50));
    while game.machines[0].session.tick().get() < (1 << 16) - 500 {
        game.run_frame();
    }
    game.frame = frame;
    weather_the_storm(&mut game);
    game.follows_a_longer_route();
}

/// Teleports are counted in a byte.
#[test]
fn no_teleport_of_300_slides() {
    let mut game = StateGame::new(Weather::new(1), 30, 15);
    game.settle();
    let id = game.id(0);
    let runner = game.host.guests[&id].entity;
    let beacon = game.host.server.world_mut().spawn(Body([0.0; 2]));
    game.host.server.world_mut().show_to(beacon, id);
    let mut seen = Vec::new();
    for jump in 0..300 {
        let world = game.host.server.world_mut();
        world.get_mut::<Body>(beacon).unwrap().0[0] = (jump % 2 * 10) as f32;
        world.teleport(beacon);
        world.teleport(runner);
        for _ in 0..6 {
            game.run_frame();
            seen.extend(game.players[0].client.last_view().get::<Body>(beacon).map(|it| it.0[0]));
        }
    }
    seen.dedup();
    assert!(seen.len() > 290 && seen.iter().all(|x| [0.0, 10.0].contains(x)), "{seen:?}");
    game.settle();
}

#[test]
fn names_run_out_of_their_16_bit_numbers() {
    let mut game = StateGame::new(Weather::new(1), 30, 15);
    game.use_names((1 << 16) - 100);
    game.storm(secs(20), ms(600));
    game.settle();
    // The first name must still have its number to itself.
    let prop = Prop { name: "0".into(), x: 0.0, friend: Default::default() };
    let (entity, id) = (game.host.server.world_mut().spawn(prop.clone()), game.id(0));
    game.host.server.world_mut().show_to(entity, id);
    game.run_until(|game| same("prop", game.players[0].client.world().get(entity), Some(&prop)));
}
