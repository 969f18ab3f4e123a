//! The pitch in rapier, seen from above. It knows no network.

use std::collections::HashMap;

use rapier2d::prelude::*;
use tickwire::Entity;

use crate::rules::{Body, Controls, Kind, Pitch};

/// In metres a second, and how quickly a car gets there and stops sliding sideways.
const TOP_SPEED: f32 = 16.0;
const BOOST_SPEED: f32 = 24.0;
const ACCELERATION: f32 = 3.0;
const GRIP: f32 = 6.0;
/// In radians a second, and how quickly a car gets there.
const TURN_RATE: f32 = 2.5;
const STEERING: f32 = 10.0;
const WALL: f32 = 5.0;

pub struct Physics {
    world: PhysicsWorld,
    handles: HashMap<Entity, RigidBodyHandle>,
}

impl Physics {
    pub fn new(pitch: Pitch) -> Self {
        let mut world = PhysicsWorld::new();
        world.gravity = Vector::ZERO;
        // The solver would start from the last tick's forces, which a rollback of the bodies does not take
        // back. Without them it needs more rounds.
        world.integration_parameters.warmstart_coefficient = 0.0;
        world.integration_parameters.num_internal_pgs_iterations = 6;
        let [x, y] = pitch.half_size;
        for side in [-1.0, 1.0] {
            let end = ColliderBuilder::cuboid(WALL, y + WALL)
                .translation(Vector::new(side * (x + WALL), 0.0));
            let touchline = ColliderBuilder::cuboid(x + WALL, WALL)
                .translation(Vector::new(0.0, side * (y + WALL)));
            world.insert_collider(end, None);
            world.insert_collider(touchline, None);
        }
        for [a, b, c] in pitch.corners() {
            world.insert_collider(ColliderBuilder::triangle(a.into(), b.into(), c.into()), None);
        }
        Self { world, handles: HashMap::new() }
    }

    /// Adds a body or moves it. One that is not `enabled` neither moves nor touches anything.
    pub fn put(&mut self, entity: Entity, kind: Kind, body: Body, enabled: bool) {
        let handle = *self.handles.entry(entity).or_insert_with(|| {
            let [x, y] = kind.half_size();
            let (collider, damping) = match kind {
                Kind::Car { .. } => (ColliderBuilder::cuboid(x, y).density(2.0), 0.0),
                Kind::Crate => (ColliderBuilder::cuboid(x, y), 2.0),
                Kind::Ball => (ColliderBuilder::ball(x).density(0.3).restitution(1.2), 0.5),
            };
            let rigid =
                RigidBodyBuilder::dynamic().linear_damping(damping).angular_damping(damping);
            self.world.insert(rigid, collider).0
        });
        let rigid = &mut self.world.bodies[handle];
        rigid.set_enabled(enabled);
        rigid.set_position(Pose::new(body.position.into(), body.angle), true);
        rigid.set_linvel(body.velocity.into(), true);
        rigid.set_angvel(body.spin, true);
    }

    pub fn remove(&mut self, entity: Entity) {
        if let Some(handle) = self.handles.remove(&entity) {
            self.world.remove_body(handle);
        }
    }

    pub fn drive(&mut self, car: Entity, controls: &Controls, dt: f32) {
        let Some(&handle) = self.handles.get(&car) else { return };
        let rigid = &mut self.world.bodies[handle];
        let ahead = Vector::from_angle(rigid.rotation().angle());
        let (speed, slide) = (rigid.linvel().dot(ahead), rigid.linvel().dot(ahead.perp()));
        let wanted = if controls.boost { BOOST_SPEED } else { controls.throttle * TOP_SPEED };
        let change = (wanted - speed) * ACCELERATION * ahead - slide * GRIP * ahead.perp();
        rigid.set_linvel(rigid.linvel() + change * dt, true);
        rigid.set_angvel(
            rigid.angvel() + (controls.steer * TURN_RATE - rigid.angvel()) * STEERING * dt,
            true,
        );
    }

    pub fn step(&mut self, dt: f32) {
        self.world.integration_parameters.dt = dt;
        self.world.step();
    }

    pub fn body(&self, entity: Entity) -> Option<Body> {
        let rigid = &self.world.bodies[*self.handles.get(&entity)?];
        Some(Body {
            position: rigid.translation().into(),
            angle: rigid.rotation().angle(),
            velocity: rigid.linvel().into(),
            spin: rigid.angvel(),
        })
    }
}
