//! The gun, which hits at once, and rockets, which fly.

use glam::Vec3;
use tickwire::{Entity, Step};

use super::{
    Blast, Body, Controls, EYE_HEIGHT, Player, Rocket, Shot, Weapons, bounds, gaze, items, level,
};

pub const CLIP: u8 = 12;
const RANGE: f32 = 60.0;
const BULLET_DAMAGE: f32 = 15.0;
const ROCKET_SPEED: f32 = 22.0;
const BLAST_RADIUS: f32 = 4.0;
const BLAST_DAMAGE: f32 = 70.0;
const BLAST_PUSH: f32 = 11.0;
/// In ticks.
const BULLET_PAUSE: u8 = 14;
const ROCKET_PAUSE: u8 = 40;
const RELOAD: u8 = 80;
const RESPAWN: u8 = 240;

impl Weapons {
    pub(super) const LOADED: Self =
        Self { bullets: CLIP, rockets: 2, ticks_to_fire: 0, ticks_to_reload: 0 };
}

pub fn fire(tick: &mut Step<'_>) -> Vec<(Entity, Shot)> {
    let mut bullets = Vec::new();
    tick.for_each::<(&mut Weapons, &Body, &Player, &Controls)>(
        |entity, (mut weapons, body, player, controls), later| {
            let (eye, direction) =
                (body.position + Vec3::Y * EYE_HEIGHT, gaze(controls.yaw, controls.pitch));
            weapons.ticks_to_fire = weapons.ticks_to_fire.saturating_sub(1);
            if weapons.ticks_to_reload > 0 {
                *weapons = match weapons.ticks_to_reload - 1 {
                    0 => Weapons::LOADED,
                    ticks_to_reload => Weapons { ticks_to_reload, ..*weapons },
                };
            } else if controls.reload || weapons.bullets == 0 {
                weapons.ticks_to_reload = RELOAD;
            } else if player.health > 0 && controls.rocket && weapons.rockets > 0 {
                (weapons.rockets, weapons.ticks_to_fire) = (weapons.rockets - 1, ROCKET_PAUSE);
                let velocity = direction * ROCKET_SPEED;
                later.spawn_for(entity, Rocket { position: eye, velocity, team: player.team });
            } else if player.health > 0 && controls.fire && weapons.ticks_to_fire == 0 {
                (weapons.bullets, weapons.ticks_to_fire) = (weapons.bullets - 1, BULLET_PAUSE);
                bullets.push((entity, player.team, eye, direction));
            }
        },
    );
    let shoot = |(shooter, team, eye, direction)| {
        let shot = trace(tick, shooter, team, eye, direction);
        tick.emit(shooter, shot);
        if let Some(victim) = shot.victim.filter(|_| tick.is_authority()) {
            let boost = items::apply(tick, shooter, items::LENS);
            hurt(tick, victim, BULLET_DAMAGE * (1.0 + boost));
        }
        (shooter, shot)
    };
    bullets.into_iter().map(shoot).collect()
}

/// Against the others as the shooter saw them, not as they are now.
fn trace(tick: &Step<'_>, shooter: Entity, team: u8, eye: Vec3, direction: Vec3) -> Shot {
    let (seen, mut nearest) = (tick.rewind(shooter), (level::reach(eye, direction, RANGE), None));
    for (entity, body) in seen.all::<Body>() {
        if let Some(distance) =
            bounds(body.position).hit(eye, direction).filter(|&it| it < nearest.0)
            && seen
                .get::<Player>(entity)
                .is_some_and(|player| player.team != team && player.health > 0)
        {
            nearest = (distance, Some(entity));
        }
    }
    Shot { end: eye + direction * nearest.0, victim: nearest.1 }
}

fn hurt(tick: &mut Step<'_>, victim: Entity, damage: f32) {
    if !tick.is_authority() || damage == 0.0 {
        return;
    }
    let damage = damage * (1.0 - items::apply(tick, victim, items::PLATE));
    if let Some(player) = tick.get_mut::<Player>(victim).filter(|player| player.health > 0) {
        player.health = player.health.saturating_sub(damage as u8);
        player.ticks_to_respawn = if player.health == 0 { RESPAWN } else { 0 };
    }
}

pub fn fly_rockets(tick: &mut Step<'_>) {
    let living = tick.query::<(&Body, &Player)>().filter(|(_, (_, player))| player.health > 0);
    let players: Vec<_> =
        living.map(|(entity, (body, player))| (entity, body.position, player.team)).collect();
    let (stride, is_authority, mut blasts) =
        (ROCKET_SPEED * tick.dt(), tick.is_authority(), Vec::new());
    for (entity, mut rocket) in tick.query_mut::<&mut Rocket>() {
        let (from, direction) = (rocket.position, rocket.velocity.normalize_or(Vec3::Y));
        // A client does not know where the others are by now, so it predicts only the walls.
        let foes = players.iter().filter(|(.., team)| is_authority && *team != rocket.team);
        let hits = foes.filter_map(|&(_, position, _)| bounds(position).hit(from, direction));
        let free = hits.fold(level::reach(from, direction, stride), f32::min);
        rocket.position += direction * free;
        if free < stride || rocket.position.length() > RANGE {
            blasts.push((entity, rocket.position - direction * 0.2, rocket.team));
        }
    }
    for (rocket, centre, team) in blasts {
        tick.emit(rocket, Blast(centre));
        tick.despawn(rocket);
        for &(entity, position, their_team) in &players {
            let away = position + Vec3::Y - centre;
            let force = 1.0 - away.length() / BLAST_RADIUS;
            if let Some(body) = tick.get_mut::<Body>(entity).filter(|_| force > 0.0) {
                body.velocity += away.normalize_or_zero() * force * BLAST_PUSH;
                hurt(tick, entity, if their_team == team { 0.0 } else { force * BLAST_DAMAGE });
            }
        }
    }
}
