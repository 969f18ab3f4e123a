//! A bot: it runs for the flag, and shoots at whom it sees.

use glam::Vec3;
use tickwire::{Entity, Tick, World};
use tickwire_items::{Inventory, Pick, Request, Trade};

use crate::rules::items::{Wear, bag_of};
use crate::rules::{Body, Controls, EYE_HEIGHT, Flag, Player, gaze, level};

const SIGHT: f32 = 16.0;

/// What the player `me` does in the world that it sees.
pub fn think(world: &World, me: Entity, tick: Tick) -> Option<Controls> {
    let (here, team) = (world.get::<Body>(me)?.position, world.get::<Player>(me)?.team);
    // Each bot has a rhythm of its own.
    let beat = tick.get() + 37 * u64::from(me.id()?);
    let (_, flag) = world.query::<&Flag>().find(|(_, flag)| flag.team != team)?;
    let goal = match flag.carrier {
        Some(carrier) if carrier == me => level::base(team),
        carrier => {
            carrier.and_then(|it| world.get::<Body>(it)).map_or(flag.position, |it| it.position)
        }
    };
    let lane = if (goal.x - here.x).abs() > 5.0 {
        [-11.0, -4.0, 4.0, 11.0][(beat / 400 % 4) as usize]
    } else {
        goal.z
    };
    let way = steer(here, Vec3::new((goal.x - here.x).clamp(-6.0, 6.0), 0.0, lane - here.z));

    let eye = here + Vec3::Y * EYE_HEIGHT;
    let foes = world
        .query::<(&Body, &Player)>()
        .filter(|(_, (_, other))| other.team != team && other.health > 0);
    let aims = foes.map(|(_, (body, _))| body.position + Vec3::Y - eye);
    let clear =
        aims.filter(|aim| level::reach(eye, aim.normalize_or(Vec3::Y), SIGHT) > aim.length());
    let aim = clear.min_by(|a, b| a.length().total_cmp(&b.length()));

    let look = aim.unwrap_or(way).normalize_or(Vec3::X);
    let yaw = look.z.atan2(look.x);
    let key = |axis: Vec3| (way.dot(axis) * 1.3).round() as i8;
    Some(Controls {
        forward: key(gaze(yaw, 0.0)),
        right: key(gaze(yaw, 0.0).cross(Vec3::Y)),
        yaw,
        pitch: look.y.asin().clamp(-1.5, 1.5),
        fire: aim.is_some() && beat % 90 < 30,
        jump: beat.is_multiple_of(170),
        rocket: beat.is_multiple_of(if aim.is_some() { 150 } else { 600 }),
        reload: false,
    })
}

/// In a trade, a bot offers the first thing that it has, and takes anything for it.
pub fn bargain(world: &World, me: Entity) -> Option<Request> {
    let (inventory, mut trades) = (bag_of(world, me)?, world.query::<&Trade<Wear>>());
    let (trade, state) = trades.find(|(_, trade)| trade.sides_for(inventory).is_some())?;
    let ([own, other], bag) =
        (state.sides_for(inventory)?, world.get::<Inventory<Wear>>(inventory)?);
    if let Some((index, item)) = bag.items().next().filter(|_| own.offer().next().is_none()) {
        return Some(Request::Offer {
            trade,
            inventory,
            picks: vec![Pick { index, count: item.count() }],
        });
    }
    (!own.has_accepted() && other.offer().next().is_some()).then(|| state.accept(trade, inventory))
}

/// The direction nearest to `wish` in which nothing is in the way.
fn steer(here: Vec3, wish: Vec3) -> Vec3 {
    let ways =
        [0.0, 0.6, -0.6, 1.2, -1.2, 1.8, -1.8].map(|turn| gaze(wish.z.atan2(wish.x) + turn, 0.0));
    let is_open = |way: &Vec3| {
        let shoulders =
            [-0.55, 0.0, 0.55].map(|side| here + Vec3::Y * 0.4 + way.cross(Vec3::Y) * side);
        shoulders.iter().all(|&from| level::reach(from, *way, 1.5) == 1.5)
    };
    ways.into_iter().find(is_open).unwrap_or(-ways[0])
}
