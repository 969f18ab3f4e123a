//! Drivers that are no players.

use std::f32::consts::{PI, TAU};

use tickwire::{Component, Entity, World};

use crate::rules::{Body, Controls, Kind, PITCH};

/// Ticks without progress after which a bot backs up, and for which it does.
const PATIENCE: u32 = 45;

/// On the server, on a car that it drives itself.
#[derive(Default)]
pub struct Bot {
    stuck_ticks: u32,
}

impl Component for Bot {}

/// Full throttle, and turning toward a point.
pub fn steer_toward(body: &Body, [x, y]: [f32; 2]) -> Controls {
    let bearing = (y - body.position[1]).atan2(x - body.position[0]);
    let turn = (bearing - body.angle + PI).rem_euclid(TAU) - PI;
    Controls { throttle: 1.0, steer: (2.0 * turn).clamp(-1.0, 1.0), boost: false }
}

/// Gives each bot its input for this tick.
pub fn drive(world: &mut World) {
    let ball = world.query::<(&Kind, &Body)>().find(|(_, (kind, _))| **kind == Kind::Ball);
    let [x, y] = ball.map_or([0.0; 2], |(_, (_, body))| body.position);
    let mut orders: Vec<(Entity, Controls)> = Vec::new();
    for (car, (mut bot, body, &kind)) in world.query_mut::<(&mut Bot, &Body, &Kind)>() {
        let forward = if kind == (Kind::Car { team: 0 }) { 1.0 } else { -1.0 };
        // From the wrong side it drives round the ball first.
        let is_behind = (x - body.position[0]) * forward > 1.0;
        let aside = if body.position[1] > y { 5.0 } else { -5.0 };
        let aim = [x - forward, y + 1.5 * y / PITCH.half_size[1]];
        let mut controls =
            steer_toward(body, if is_behind { aim } else { [x - 12.0 * forward, y + aside] });
        let is_slow = body.velocity[0].hypot(body.velocity[1]) < 1.5;
        bot.stuck_ticks = if is_slow || bot.stuck_ticks > PATIENCE {
            (bot.stuck_ticks + 1) % (2 * PATIENCE)
        } else {
            0
        };
        if bot.stuck_ticks > PATIENCE {
            controls.throttle = -1.0;
        }
        orders.push((car, controls));
    }
    for (car, controls) in orders {
        _ = world.insert(car, controls);
    }
}
