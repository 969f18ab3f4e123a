//! The game: players run about and collect coins. Nothing here knows of a network.

use std::f32::consts::{PI, TAU};

use rand::Rng;
use tickwire::{Entity, Protocol, Wire, World};

/// From the centre to each wall, in metres.
const REACH: f32 = 20.0;
const COINS: usize = 24;
const SPEED: f32 = 7.0;
const TURN_RATE: f32 = 5.0;
const GRAB_DISTANCE: f32 = 0.8;

#[derive(Wire, Clone, Copy)]
pub struct Place(#[wire(step = 0.01, range = -REACH..=REACH, position)] pub [f32; 2]);

#[derive(Wire, Default)]
pub struct Player {
    #[wire(angle, bits = 10)]
    pub heading: f32,
    pub coins: u16,
}

#[derive(Wire)]
pub struct Coin;

/// The coins that all players have collected.
#[derive(Wire)]
pub struct Haul(pub u32);

/// Where a player wants to go.
#[derive(Wire, Clone, Default)]
pub struct Controls {
    #[wire(angle, bits = 8)]
    pub heading: f32,
}

pub fn protocol() -> anyhow::Result<Protocol> {
    let protocol = Protocol::builder("arena").tick_rate(60).send_rate(20).local::<Controls>();
    let protocol = protocol.component::<Place>().component::<Player>().component::<Coin>();
    Ok(protocol.resource::<Haul>().build()?)
}

fn anywhere() -> Place {
    Place([0; 2].map(|_| rand::rng().random_range(-REACH..REACH)))
}

pub fn distance(Place([x, y]): Place, Place([other_x, other_y]): Place) -> f32 {
    (x - other_x).hypot(y - other_y)
}

pub fn set_up(world: &mut World) {
    world.set_resource(Haul(0));
    for _ in 0..COINS {
        world.spawn((anywhere(), Coin));
    }
}

pub fn add_player(world: &mut World) -> Entity {
    world.spawn((anywhere(), Player::default(), Controls::default()))
}

pub fn step(world: &mut World, dt: f32) {
    let mut coins: Vec<_> =
        world.query::<(&Place, &Coin)>().map(|(coin, (at, _))| (coin, *at)).collect();
    let mut taken = Vec::new();
    for (_, (mut place, mut player, controls)) in
        world.query_mut::<(&mut Place, &mut Player, &Controls)>()
    {
        let turn = (controls.heading - player.heading + PI).rem_euclid(TAU) - PI;
        player.heading += turn.clamp(-TURN_RATE * dt, TURN_RATE * dt);
        // Slowing down for a sharp turn keeps a player from circling a coin for ever.
        let stride = SPEED * dt * turn.cos().max(0.0);
        for (at, ahead) in place.0.iter_mut().zip([player.heading.cos(), player.heading.sin()]) {
            *at = (*at + ahead * stride).clamp(-REACH, REACH);
        }
        for (coin, _) in coins.extract_if(.., |(_, at)| distance(*at, *place) < GRAB_DISTANCE) {
            player.coins += 1;
            taken.push(coin);
        }
    }
    for coin in taken {
        world.despawn(coin);
        world.spawn((anywhere(), Coin));
        world.resource_mut::<Haul>().into_iter().for_each(|haul| haul.0 += 1);
    }
}
