//! Running and jumping.

use glam::{Vec3, vec3};
use tickwire::Step;

use super::level::{BLOCKS, Block};
use super::{Body, Controls, Player, gaze};

pub const EYE_HEIGHT: f32 = 1.55;
const SPEED: f32 = 7.0;
/// How quickly the speed follows the keys, on the ground and in the air.
const GRIP: [f32; 2] = [10.0, 2.0];
const JUMP_SPEED: f32 = 7.0;
const GRAVITY: f32 = 20.0;
/// Of the level, from its centre. A blast can't throw anyone out of it.
const LIMITS: Vec3 = vec3(23.5, 50.0, 13.5);

/// The box of a player who stands here.
pub fn bounds(position: Vec3) -> Block {
    Block { min: position - vec3(0.4, 0.0, 0.4), max: position + vec3(0.4, 1.8, 0.4) }
}

fn is_free(position: Vec3) -> bool {
    !BLOCKS.iter().any(|block| block.overlaps(&bounds(position)))
}

pub fn run(tick: &mut Step<'_>) {
    let dt = tick.dt();
    for (_, (mut body, player, controls)) in tick.query_mut::<(&mut Body, &Player, &Controls)>() {
        if player.health == 0 {
            continue;
        }
        let Body { position, yaw, velocity } = &mut *body;
        let (ahead, is_airborne) = (gaze(controls.yaw, 0.0), is_free(*position - Vec3::Y * 0.05));
        let wish =
            ahead * f32::from(controls.forward) + ahead.cross(Vec3::Y) * f32::from(controls.right);
        let wish = (wish.normalize_or_zero() * SPEED).with_y(velocity.y);
        *velocity = velocity.lerp(wish, GRIP[usize::from(is_airborne)] * dt);
        velocity.y =
            if controls.jump && !is_airborne { JUMP_SPEED } else { velocity.y - GRAVITY * dt };
        *yaw = controls.yaw;
        // One axis at a time, which slides along walls.
        for axis in Vec3::AXES {
            let next = (*position + *velocity * axis * dt).clamp(-LIMITS, LIMITS);
            if is_free(next) {
                *position = next;
            } else {
                *velocity *= Vec3::ONE - axis;
            }
        }
    }
}
