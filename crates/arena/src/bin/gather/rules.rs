//! The game. It has no floats and no clock, so every machine comes to the same state.

use std::collections::BTreeMap;

use fixed::types::I16F16;
use tickwire::Wire;
use tickwire::lockstep::{Button, Pad, PlayerId, Random, Turn};

pub type Point = [I16F16; 2];

pub const SIZE: [i32; 2] = [960, 540];
pub const RADIUS: i32 = 16;
const GEMS: usize = 12;
const PUSH: I16F16 = I16F16::lit("0.6");
const GRIP: I16F16 = I16F16::lit("0.88");

#[derive(Wire, Clone)]
pub struct Figure {
    pub name: String,
    pub at: Point,
    speed: Point,
    pub score: u32,
}

#[derive(Wire, Clone)]
pub struct Gem {
    pub at: Point,
    pub worth: u32,
}

#[derive(Wire, Clone, Default)]
pub struct Meadow {
    pub figures: BTreeMap<PlayerId, Figure>,
    pub gems: Vec<Gem>,
}

fn anywhere(random: &Random) -> Point {
    SIZE.map(|size| I16F16::from_num(random.range(RADIUS..size - RADIUS)))
}

pub fn distance(a: Point, b: Point) -> I16F16 {
    a[0].dist(b[0]).max(a[1].dist(b[1]))
}

pub fn step(meadow: &mut Meadow, turn: &Turn<Pad>) {
    turn.left().iter().for_each(|player| _ = meadow.figures.remove(player));
    for player in turn.players() {
        let newcomer = || Figure {
            name: player.name().into(),
            at: anywhere(turn.random()),
            speed: Point::default(),
            score: 0,
        };
        let figure = meadow.figures.entry(player.id()).or_insert_with(newcomer);
        for (axis, [less, more]) in
            [[Button::LEFT, Button::RIGHT], [Button::UP, Button::DOWN]].into_iter().enumerate()
        {
            let push = i32::from(player.is_held(more)) - i32::from(player.is_held(less));
            figure.speed[axis] = (figure.speed[axis] + PUSH * push) * GRIP;
            figure.at[axis] = (figure.at[axis] + figure.speed[axis])
                .clamp(I16F16::from_num(RADIUS), I16F16::from_num(SIZE[axis] - RADIUS));
        }
        let taken = meadow.gems.extract_if(.., |gem| distance(gem.at, figure.at) < RADIUS + 6);
        figure.score += taken.map(|gem| gem.worth).sum::<u32>();
    }
    while meadow.gems.len() < GEMS {
        meadow.gems.push(Gem {
            at: anywhere(turn.random()),
            worth: if turn.random().chance(1, 6) { 5 } else { 1 },
        });
    }
}

/// A bot heads for the nearest gem.
pub fn think(meadow: &Meadow, me: PlayerId) -> Option<Pad> {
    let [x, y] = meadow.figures.get(&me)?.at;
    let [to_x, to_y] =
        meadow.gems.iter().map(|gem| gem.at).min_by_key(|&at| distance(at, [x, y]))?;
    let pad = Pad::default().with(Button::LEFT, to_x - x < -8).with(Button::RIGHT, to_x - x > 8);
    Some(pad.with(Button::UP, to_y - y < -8).with(Button::DOWN, to_y - y > 8))
}
