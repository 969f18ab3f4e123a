//! Drawing the world, and the effects that events leave in it.

use arena::mission::Briefing;
use arena::rules::items::Pickup;
use arena::rules::{Blast, Body, Controls, EYE_HEIGHT, Flag, Player, Rocket, Shot, gaze, level};
use macroquad::prelude::*;
use tickwire::{Entity, Event, World};

use super::lighting::{Light, Lighting};
use super::shapes::{Paint, draw_ball, draw_box, draw_rod};

pub const TEAMS: [Color; 2] = [Color::new(0.95, 0.3, 0.25, 1.0), Color::new(0.3, 0.55, 1.0, 1.0)];
const STEEL: Paint = Paint(Color::new(0.45, 0.46, 0.5, 1.0), false);
const FIRE: Paint = Paint(Color::new(1.0, 0.8, 0.4, 1.0), true);

enum Effect {
    Tracer { from: Vec3, to: Vec3 },
    Blast(Vec3),
}

#[derive(Default)]
pub struct Scene {
    /// Each with the time at which it began.
    effects: Vec<(Effect, f64)>,
    /// The game's, in seconds, so that effects stop and slow down with it.
    time: f64,
}

/// The game and macroquad have different versions of glam.
pub fn place(position: ::glam::Vec3) -> Vec3 {
    position.to_array().into()
}

/// Where the gun of a player with these eyes starts and ends.
fn gun(eye: Vec3, look: Vec3) -> [Vec3; 2] {
    let grip = eye + look.cross(Vec3::Y).normalize_or_zero() * 0.28 - Vec3::Y * 0.3;
    [grip + look * 0.2, grip + look * 0.95]
}

fn eye(body: &Body) -> Vec3 {
    place(body.position) + Vec3::Y * EYE_HEIGHT
}

impl Effect {
    fn seconds(&self) -> f64 {
        if let Self::Blast(_) = self { 0.4 } else { 0.12 }
    }
}

impl Scene {
    /// Call it once a frame, with the game's seconds in one of real time.
    pub fn advance(&mut self, pace: f64) {
        self.time += pace * f64::from(get_frame_time());
    }

    pub fn note(&mut self, event: &Event, world: &World) {
        let tracer =
            event.get::<Shot>().zip(world.get::<Body>(event.entity())).map(|(shot, body)| {
                let to = place(shot.end);
                Effect::Tracer { from: gun(eye(body), (to - eye(body)).normalize_or_zero())[1], to }
            });
        let blast = event.get().map(|Blast(centre)| Effect::Blast(place(centre)));
        self.effects.extend(tracer.or(blast).map(|effect| (effect, self.time)));
    }

    /// `me` is the player to look from, where it is to be shown.
    pub fn draw(
        &mut self,
        world: &World,
        me: Option<(Entity, Body)>,
        controls: &Controls,
        lighting: &Lighting,
        briefing: &Briefing,
    ) {
        self.effects.retain(|(effect, since)| self.time - since < effect.seconds());
        let eye = me.map_or(vec3(0.0, 9.0, 12.0), |(_, body)| eye(&body));
        let look = place(gaze(controls.yaw, controls.pitch));
        clear_background(Color::new(0.03, 0.04, 0.08, 1.0));
        let camera = Camera3D {
            position: eye,
            target: eye + look,
            up: Vec3::Y,
            fovy: 1.15,
            z_near: 0.1,
            z_far: 150.0,
            ..Default::default()
        };
        set_camera(&camera);
        lighting.apply(eye, self.lights(world));

        draw_level(lighting);
        draw_props(world, briefing, self.time as f32);
        for (entity, (body, player)) in
            world.query::<(&Body, &Player)>().filter(|(_, (_, player))| player.health > 0)
        {
            if me.is_some_and(|(me, _)| me == entity) {
                let [from, to] = gun(eye, look);
                draw_rod(from, to, 0.035, STEEL);
            } else {
                draw_player(body, TEAMS[usize::from(player.team)]);
            }
        }
        for (_, flag) in world
            .query::<&Flag>()
            .filter(|(_, flag)| flag.carrier.is_none() || flag.carrier != me.map(|me| me.0))
        {
            let carrier = flag.carrier.and_then(|carrier| world.get::<Body>(carrier));
            let foot = carrier.map_or(place(flag.position), |body| place(body.position) + Vec3::Y);
            let wave = Quat::from_rotation_y(self.time as f32);
            draw_rod(foot, foot + Vec3::Y * 2.4, 0.04, STEEL);
            draw_box(
                foot + wave * vec3(0.5, 2.05, 0.0),
                vec3(0.5, 0.3, 0.02),
                wave,
                Paint(TEAMS[usize::from(flag.team)], true),
            );
        }
        for (_, rocket) in world
            .query::<&Rocket>()
            .filter(|(_, rocket)| place(rocket.position).distance(eye) > 1.0)
        {
            draw_ball(place(rocket.position), Vec3::splat(0.16), FIRE);
        }
        for (effect, age) in self.ages() {
            match *effect {
                Effect::Tracer { from, to } => draw_rod(from.lerp(to, age), to, 0.012, FIRE),
                Effect::Blast(centre) => {
                    draw_ball(centre, Vec3::splat(0.05 + 4.0 * age * (1.0 - age)), FIRE)
                }
            }
        }
        gl_use_default_material();
        set_default_camera();
        label_markers(briefing, camera.matrix());
    }

    /// The effects, each with how far it has come from 0 to 1.
    fn ages(&self) -> impl Iterator<Item = (&Effect, f32)> {
        self.effects.iter().map(|(effect, since)| {
            (effect, ((self.time - since) / effect.seconds()).min(1.0) as f32)
        })
    }

    fn lights(&self, world: &World) -> Vec<Light> {
        let flame = vec3(3.0, 1.5, 0.4);
        let rockets = world.query::<&Rocket>().map(|(_, it)| Light {
            switch: 4,
            place: place(it.position),
            radius: 6.0,
            colour: flame,
        });
        let effects = self.ages().map(|(effect, age)| match *effect {
            Effect::Tracer { from, .. } => {
                Light { switch: 5, place: from, radius: 5.0, colour: flame * (1.0 - age) }
            }
            Effect::Blast(place) => {
                Light { switch: 4, place, radius: 10.0, colour: flame * 2.0 * (1.0 - age) }
            }
        });
        rockets.chain(effects).collect()
    }
}

fn draw_level(lighting: &Lighting) {
    for block in level::BLOCKS.iter() {
        let (min, max) = (place(block.min), place(block.max));
        let colour = match max.y {
            ..0.1 => Color::new(0.55, 0.57, 0.62, 1.0),
            0.1..1.0 => Color::new(0.85, 0.62, 0.32, 1.0),
            _ => Color::new(0.74, 0.73, 0.7, 1.0),
        };
        draw_box((min + max) / 2.0, (max - min) / 2.0, Quat::IDENTITY, Paint(colour, false));
    }
    for (team, colour) in (0..).zip(TEAMS) {
        draw_ball(place(level::base(team)), vec3(1.4, 0.12, 1.4), Paint(colour, false));
    }
    for lamp in lighting.lamps() {
        let glow = (lamp.colour / lamp.colour.max_element().max(0.01)).powf(0.5);
        draw_ball(lamp.place, Vec3::splat(0.25), Paint(Color::from_vec(glow.extend(1.0)), true));
    }
}

/// The pickups and the mission's markers.
fn draw_props(world: &World, briefing: &Briefing, time: f32) {
    let spin = Quat::from_rotation_y(2.0 * time) * Quat::from_rotation_x(0.6);
    for (_, Pickup { position, item }) in world.query::<&Pickup>() {
        let paint = Paint(super::panel::colour(item), true);
        draw_box(place(*position) + Vec3::Y * 0.7, Vec3::splat(0.2), spin, paint);
    }
    for &marker in briefing.markers.values() {
        draw_rod(place(marker), place(marker) + Vec3::Y * 3.0, 0.04, Paint(YELLOW, true));
    }
}

fn label_markers(briefing: &Briefing, camera: Mat4) {
    for (name, &marker) in &briefing.markers {
        let seen = camera * (place(marker) + Vec3::Y * 3.2).extend(1.0);
        let at =
            (vec2(seen.x, -seen.y) / seen.w + 1.0) / 2.0 * vec2(screen_width(), screen_height());
        if seen.w > 0.0 {
            draw_text(
                name,
                at.x - measure_text(name, None, 24, 1.0).width / 2.0,
                at.y,
                24.0,
                YELLOW,
            );
        }
    }
}

fn draw_player(body: &Body, colour: Color) {
    let (eye, look) = (eye(body), place(gaze(body.yaw, 0.0)));
    draw_ball(place(body.position) + Vec3::Y * 0.7, vec3(0.42, 0.7, 0.42), Paint(colour, false));
    draw_ball(eye, Vec3::splat(0.27), Paint(WHITE, false));
    draw_box(
        eye + look * 0.2,
        vec3(0.08, 0.05, 0.18),
        Quat::from_rotation_y(-body.yaw),
        Paint(colour, true),
    );
    let [from, to] = gun(eye, look);
    draw_rod(from, to, 0.05, STEEL);
}
