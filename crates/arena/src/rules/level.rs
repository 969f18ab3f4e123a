//! The level, which is all boxes.

use std::sync::LazyLock;

use glam::{Vec3, vec3};

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub min: Vec3,
    pub max: Vec3,
}

/// The floor, then the rest. Each but the first two has a twin across the centre.
pub static BLOCKS: LazyLock<Vec<Block>> = LazyLock::new(|| {
    let block = |[x, z, width, depth, height]: [f32; 5]| Block {
        min: vec3(x - width / 2.0, 0.0, z - depth / 2.0),
        max: vec3(x + width / 2.0, height, z + depth / 2.0),
    };
    let floor = Block { min: vec3(-25.0, -1.0, -15.0), max: vec3(25.0, 0.0, 15.0) };
    let twins = [
        [24.5, 0.0, 1.0, 30.0, 4.0],
        [0.0, 14.5, 48.0, 1.0, 4.0],
        [14.0, 0.0, 1.0, 5.0, 2.6],
        [8.0, 7.0, 1.6, 1.6, 4.0],
        [8.0, -7.0, 1.6, 1.6, 4.0],
        [2.0, 9.0, 3.0, 2.0, 0.9],
        [17.0, 9.0, 2.0, 2.0, 0.9],
    ];
    let twins = twins.into_iter().flat_map(|[x, z, w, d, h]| [[x, z, w, d, h], [-x, -z, w, d, h]]);
    [floor, block([0.0, 0.0, 4.0, 4.0, 0.9])].into_iter().chain(twins.map(block)).collect()
});

pub fn base(team: u8) -> Vec3 {
    vec3(if team == 0 { -20.0 } else { 20.0 }, 0.0, 0.0)
}

pub fn start(team: u8, number: u32) -> Vec3 {
    base(team) * 1.1 + Vec3::Z * [-5.0, 5.0, -11.0, 11.0][number as usize / 2 % 4]
}

/// How far a ray goes before it meets the level, up to `most`.
pub fn reach(from: Vec3, direction: Vec3, most: f32) -> f32 {
    BLOCKS.iter().filter_map(|block| block.hit(from, direction)).fold(most, f32::min)
}

/// The nearest place within the walls, and on top of whatever stands there.
pub fn inside(place: Vec3) -> Vec3 {
    let place = place.clamp(vec3(-23.0, 0.0, -13.0), vec3(23.0, 20.0, 13.0));
    let in_the_way = BLOCKS.iter().filter(|block| block.overlaps(&super::bounds(place)));
    place.with_y(in_the_way.map(|block| block.max.y).fold(place.y, f32::max))
}

/// The height of what lies below a place.
pub fn ground(place: Vec3) -> f32 {
    let above = place + Vec3::Y * 0.1;
    above.y - reach(above, Vec3::NEG_Y, above.y)
}

impl Block {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.min.cmplt(other.max).all() && other.min.cmplt(self.max).all()
    }

    /// How far along a ray it starts.
    pub fn hit(&self, from: Vec3, direction: Vec3) -> Option<f32> {
        let (a, b) = ((self.min - from) / direction, (self.max - from) / direction);
        let (enter, leave) = (a.min(b).max_element().max(0.0), a.max(b).min_element());
        (enter <= leave).then_some(enter)
    }
}
