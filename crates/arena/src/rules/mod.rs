//! The game's data and its one step function, which runs on the server and on each client.

mod flags;
pub mod level;
mod movement;
mod weapons;

use glam::Vec3;
use tickwire::{Entity, Protocol, Step, Wire, World};

pub use self::movement::{EYE_HEIGHT, bounds};
pub use self::weapons::CLIP;

pub const TICK_RATE: u32 = 60;
const FULL_HEALTH: u8 = 100;

#[derive(Wire, Clone, Copy, Debug, Default)]
pub struct Controls {
    #[wire(range = -1..=1)]
    pub forward: i8,
    #[wire(range = -1..=1)]
    pub right: i8,
    #[wire(angle, bits = 14)]
    pub yaw: f32,
    #[wire(step = 0.001, range = -1.55..=1.55)]
    pub pitch: f32,
    pub fire: bool,
    #[wire(press)]
    pub jump: bool,
    #[wire(press)]
    pub rocket: bool,
    #[wire(press)]
    pub reload: bool,
}

#[derive(Wire, Clone, Copy, Debug, Default)]
pub struct Body {
    /// Between the feet. The second coordinate is the height.
    #[wire(step = 0.01, position)]
    pub position: Vec3,
    #[wire(angle, bits = 10, smooth)]
    pub yaw: f32,
    #[wire(step = 0.05, owner_only)]
    pub velocity: Vec3,
}

#[derive(Wire, Clone, Debug)]
pub struct Player {
    pub name: String,
    /// Red is 0 and blue is 1.
    #[wire(range = 0..=1)]
    pub team: u8,
    pub health: u8,
    #[wire(owner_only)]
    pub ticks_to_respawn: u8,
}

#[derive(Wire, Clone, Copy, Debug)]
#[wire(owner_only)]
pub struct Weapons {
    pub bullets: u8,
    pub rockets: u8,
    pub ticks_to_fire: u8,
    pub ticks_to_reload: u8,
}

#[derive(Wire, Clone, Copy, Debug)]
pub struct Rocket {
    #[wire(step = 0.02, position)]
    pub position: Vec3,
    #[wire(step = 0.1)]
    pub velocity: Vec3,
    pub team: u8,
}

#[derive(Wire, Clone, Copy, Debug)]
pub struct Flag {
    #[wire(range = 0..=1)]
    pub team: u8,
    /// Where it stands while nobody carries it.
    #[wire(step = 0.05)]
    pub position: Vec3,
    pub carrier: Option<Entity>,
    #[wire(skip)]
    last_carried_to: Vec3,
    /// The tick at which it goes home, if it was dropped.
    #[wire(skip)]
    returns_at: Option<u64>,
}

#[derive(Wire, Clone, Copy, Debug, Default)]
pub struct Score(pub [u16; 2]);

#[derive(Wire, Clone, Copy, Debug)]
pub struct Shot {
    #[wire(step = 0.05)]
    pub end: Vec3,
    pub victim: Option<Entity>,
}

#[derive(Wire, Clone, Copy, Debug)]
pub struct Blast(#[wire(step = 0.05)] pub Vec3);

/// What has become of a team's flag.
#[derive(Wire, Clone, Copy, Debug)]
pub enum FlagNews {
    Taken(u8),
    Dropped(u8),
    Returned(u8),
    Captured(u8),
}

pub fn protocol() -> anyhow::Result<Protocol> {
    let protocol =
        Protocol::builder("arena").tick_rate(TICK_RATE).send_rate(20).input::<Controls>();
    let protocol = protocol.component::<Body>().component::<Player>().component::<Weapons>();
    let protocol = protocol.component::<Rocket>().component::<Flag>().resource::<Score>();
    Ok(protocol.event::<Shot>().event::<Blast>().event::<FlagNews>().build()?)
}

pub fn set_up(world: &mut World) {
    world.set_resource(Score::default());
    for team in 0..2 {
        world.spawn(Flag::at_home(team));
    }
}

/// Puts a player in the smaller team.
pub fn add_player(world: &mut World, name: &str) -> Entity {
    let members = |team| world.query::<&Player>().filter(|(_, player)| player.team == team).count();
    let team = u8::from(members(1) < members(0));
    let player = Player { name: name.into(), team, health: 0, ticks_to_respawn: 0 };
    world.spawn((player, Body { position: level::base(team), ..Body::default() }, Weapons::LOADED))
}

/// Returns the shots of this tick, each with its shooter.
pub fn step(tick: &mut Step<'_>) -> Vec<(Entity, Shot)> {
    respawn(tick);
    let shots = weapons::fire(tick);
    movement::run(tick);
    weapons::fly_rockets(tick);
    if tick.is_authority() {
        flags::carry(tick);
    }
    shots
}

fn respawn(tick: &mut Step<'_>) {
    tick.for_each::<(&mut Player, &mut Body, &mut Weapons)>(
        |entity, (mut player, mut body, mut weapons), later| {
            if player.ticks_to_respawn > 0 {
                player.ticks_to_respawn -= 1;
            } else if player.health == 0 {
                let position = level::start(player.team, entity.id().unwrap_or(0));
                (player.health, *weapons, *body) =
                    (FULL_HEALTH, Weapons::LOADED, Body { position, ..Body::default() });
                later.teleport(entity);
            }
        },
    );
}

/// Where a player looks.
pub fn gaze(yaw: f32, pitch: f32) -> Vec3 {
    Vec3::new(yaw.cos() * pitch.cos(), pitch.sin(), yaw.sin() * pitch.cos())
}
