//! The entities of `swarm`, `crowd` and `web`, and their components in tickwire.

#![cfg_attr(not(feature = "worlds"), allow(dead_code))]

use std::f32::consts::{FRAC_PI_2, PI, TAU};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickwire::Wire;

pub const TICKS_PER_SEC: u32 = 30;
const CUBE_SIDE: f32 = 4096.0;
const DT: f32 = 1.0 / TICKS_PER_SEC as f32;

#[derive(Wire)]
pub struct Pose {
    #[wire(step = 0.01, range = 0..=4096)]
    pub position: [f32; 3],
    #[wire(angle, bits = 10)]
    pub yaw: f32,
}

#[derive(Wire)]
pub struct Health(pub u8);

#[derive(Wire)]
pub struct Kind(pub u8);

#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Cube,
    Plane { side: f32, view_distance: f32 },
}

#[derive(Debug, Clone, Copy)]
pub struct Beast {
    /// The last coordinate is the height.
    pub position: [f32; 3],
    pub yaw: f32,
    pub health: u8,
    pub kind: u8,
    /// Zero at rest.
    speed: f32,
    turn_rate: f32,
}

pub struct Herd {
    pub beasts: Vec<Beast>,
    /// Those that the latest step moved, and those that it hurt.
    pub moved: Vec<usize>,
    pub hurt: Vec<usize>,
    /// The first so many never stop, since clients follow them.
    followed: usize,
    side: f32,
    random: ChaCha8Rng,
}

impl Herd {
    pub fn new(entities: usize, shape: Shape, followed: usize, seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (side, height) = if let Shape::Plane { side, .. } = shape {
            (side, 0.0)
        } else {
            (CUBE_SIDE, CUBE_SIDE)
        };
        let beast = |index| Beast {
            position: [side, side, height].map(|most| random.random::<f32>() * most),
            yaw: random.random_range(-PI..PI),
            health: random.random(),
            kind: random.random(),
            speed: if index < followed || random.random_ratio(1, 4) {
                random.random_range(2.0..8.0)
            } else {
                0.0
            },
            turn_rate: random.random_range(-FRAC_PI_2..FRAC_PI_2),
        };
        Self {
            beasts: (0..entities).map(beast).collect(),
            moved: Vec::new(),
            hurt: Vec::new(),
            followed,
            side,
            random,
        }
    }

    pub fn step(&mut self) {
        let Self { beasts, moved, hurt, followed, side, random } = self;
        moved.clear();
        hurt.clear();
        for (index, beast) in beasts.iter_mut().enumerate() {
            if random.random_ratio(1, 200) {
                beast.health = random.random();
                hurt.push(index);
            }
            if beast.speed == 0.0 && random.random_ratio(1, 900) {
                beast.speed = random.random_range(2.0..8.0);
            } else if beast.speed > 0.0 && random.random_ratio(1, 300) && index >= *followed {
                beast.speed = 0.0;
            }
            if beast.speed > 0.0 {
                if random.random_ratio(1, 30) {
                    beast.turn_rate = random.random_range(-FRAC_PI_2..FRAC_PI_2);
                }
                beast.advance(*side);
                moved.push(index);
            }
        }
    }
}

impl Beast {
    /// At a wall it turns round.
    fn advance(&mut self, side: f32) {
        let mut yaw = self.yaw + self.turn_rate * DT;
        for (coordinate, heading) in self.position.iter_mut().zip([yaw.cos(), yaw.sin()]) {
            let ahead = *coordinate + heading * self.speed * DT;
            *coordinate = ahead.clamp(0.0, side);
            yaw += if *coordinate == ahead { 0.0 } else { PI };
        }
        self.yaw = (yaw + PI).rem_euclid(TAU) - PI;
    }

    /// Whether a client's copy is this, to within half a step.
    pub fn is(&self, position: &[f32], yaw: f32, health: u8, kind: u8) -> bool {
        let turns = (yaw - self.yaw) / TAU;
        position.iter().zip(self.position).all(|(theirs, ours)| (theirs - ours).abs() <= 0.0056)
            && (turns - turns.round()).abs() <= 0.501 / 1024.0
            && (health, kind) == (self.health, self.kind)
    }
}
