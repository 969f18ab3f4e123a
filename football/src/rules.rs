//! The game's data and its step, which the server and each client run.

use tickwire::{Entity, OutsideChange, Protocol, ProtocolError, Step, Wire};

use crate::physics::Physics;

pub const PLAYERS_AT_ONE_SCREEN: usize = 2;

/// Both go from -1 to 1.
#[derive(Wire, Debug, Clone, Copy, Default, PartialEq)]
pub struct Controls {
    #[wire(step = 0.125, range = -1..=1)]
    pub throttle: f32,
    #[wire(step = 0.03125, range = -1..=1, fade)]
    pub steer: f32,
    pub boost: bool,
}

/// All that the engine needs to go on from.
#[derive(Wire, Debug, Clone, Copy, Default, PartialEq)]
pub struct Body {
    #[wire(step = 0.01, position)]
    pub position: [f32; 2],
    #[wire(angle, smooth)]
    pub angle: f32,
    #[wire(step = 0.02)]
    pub velocity: [f32; 2],
    #[wire(step = 0.02)]
    pub spin: f32,
}

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Car { team: u8 },
    Crate,
    Ball,
}

/// The goals of each team.
#[derive(Wire, Debug, Clone, Copy, Default, PartialEq)]
pub struct Score(pub [u32; 2]);

/// In metres. Team 0 scores at the end of positive x.
#[derive(Debug, Clone, Copy)]
pub struct Pitch {
    pub half_size: [f32; 2],
    pub half_goal: f32,
    /// How much is cut off each corner, so that the ball does not get stuck there.
    pub corner: f32,
}

pub const PITCH: Pitch = Pitch { half_size: [48.0, 27.0], half_goal: 9.0, corner: 9.0 };

impl Pitch {
    /// The triangles that are cut off.
    pub fn corners(self) -> impl Iterator<Item = [[f32; 2]; 3]> {
        let (Self { half_size: [x, y], corner, .. }, signs) =
            (self, [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]]);
        let signs = signs.into_iter().filter(move |_| corner > 0.0);
        signs.map(move |[a, b]| {
            [[a * x, b * y], [a * (x - corner), b * y], [a * x, b * (y - corner)]]
        })
    }
}

impl Kind {
    pub fn half_size(self) -> [f32; 2] {
        match self {
            Self::Car { .. } => [2.0, 1.0],
            Self::Crate => [0.5, 0.5],
            Self::Ball => [1.5, 1.5],
        }
    }
}

pub fn protocol() -> Result<Protocol, ProtocolError> {
    let protocol = Protocol::builder("football").tick_rate(60).send_rate(20);
    let protocol = protocol.input::<Controls>().local_players(PLAYERS_AT_ONE_SCREEN);
    protocol.component::<Body>().component::<Kind>().resource::<Score>().build()
}

pub fn step(tick: &mut Step, physics: &mut Physics) {
    for change in tick.take_outside_changes() {
        match change {
            OutsideChange::Changed(entity) => load(tick, physics, entity),
            OutsideChange::Gone(entity) => physics.remove(entity),
        }
    }
    for (car, controls) in tick.query::<&Controls>() {
        physics.drive(car, controls, tick.dt());
    }
    physics.step(tick.dt());
    for (entity, mut body) in tick.query_mut::<&mut Body>() {
        *body = physics.body(entity).unwrap_or(*body);
    }
    if tick.is_authority() {
        count_goals(tick, physics);
    }
}

fn load(tick: &Step, physics: &mut Physics, entity: Entity) {
    if let (Some(&kind), Some(&body)) = (tick.get(entity), tick.get(entity)) {
        physics.put(entity, kind, body, tick.simulates(entity));
    }
}

fn count_goals(tick: &mut Step, physics: &mut Physics) {
    let line = PITCH.half_size[0] - Kind::Ball.half_size()[0] - 0.5;
    let goal = tick.query::<(&Kind, &Body)>().find_map(|(ball, (&kind, body))| {
        let [x, y] = body.position;
        (kind == Kind::Ball && x.abs() > line && y.abs() < PITCH.half_goal)
            .then_some((ball, x < 0.0))
    });
    let Some((ball, team)) = goal else { return };
    if let Some(Score(goals)) = tick.resource_mut() {
        goals[usize::from(team)] += 1;
    }
    if let Some(body) = tick.get_mut(ball) {
        *body = Body::default();
    }
    tick.teleport(ball);
    load(tick, physics, ball);
}
