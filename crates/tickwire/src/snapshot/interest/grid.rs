//! Finding the entities near a point.

use crate::prefetch::{prefetch, prefetch_item};
use std::hash::{Hash, Hasher};

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::world::Room;

/// A cell of the grid. Each room has its own, so rooms that overlap cost each other nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Key {
    room: Option<Room>,
    at: [i32; 3],
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let [x, y, z] = self.at;
        (self.room, x, y, z).hash(state);
    }
}

/// Where the grid keeps an entity.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Pin {
    cell: u32,
    index: u32,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Point {
    pub position: [f32; 3],
    pub source: u32,
}

#[derive(Debug)]
struct Cell {
    key: Key,
    points: Vec<Point>,
    /// The points that were placed in the round `fresh_in`.
    fresh: Vec<Point>,
    fresh_in: u64,
}

impl Cell {
    /// All, or those that were placed in this round.
    #[inline]
    fn points(&self, all: bool, round: u64) -> &[Point] {
        if all {
            &self.points
        } else if self.fresh_in == round {
            &self.fresh
        } else {
            &[]
        }
    }

    #[inline]
    fn note(&mut self, point: Point, round: u64) {
        if std::mem::replace(&mut self.fresh_in, round) != round {
            self.fresh.clear();
        }
        self.fresh.push(point);
    }
}

#[derive(Debug)]
pub(super) struct Grid {
    pub view_distance: f32,
    /// One for each snapshot.
    pub round: u64,
    cells: Vec<Cell>,
    unused: Vec<u32>,
    index: HashMap<Key, u32>,
    /// The corners of the box around every cell that has been used. They keep a flat world flat.
    bounds: [[i32; 3]; 2],
}

impl Grid {
    pub fn new(view_distance: f32) -> Self {
        let bounds = [[i32::MAX; 3], [i32::MIN; 3]];
        Self {
            view_distance,
            round: 0,
            cells: Vec::new(),
            unused: Vec::new(),
            index: HashMap::default(),
            bounds,
        }
    }

    /// Cells are centred on the origin, so ground near height zero lies in one layer.
    #[inline]
    fn coordinate(&self, value: f32) -> i32 {
        crate::schema::quantise::round(f64::from(value) / f64::from(self.view_distance * 0.75))
            .clamp(i32::MIN.into(), i32::MAX.into()) as i32
    }

    /// A place along a curve that fills space, so that near points mostly get near numbers.
    pub fn order_of(&self, position: [f32; 3]) -> u64 {
        let cell = position.map(|value| self.coordinate(value).wrapping_add(1 << 15) as u64);
        let bits = |bit: u32| cell.iter().fold(0, |bits, at| bits << 1 | at >> bit & 1);
        (0..16).rev().fold(0, |order, bit| order << 3 | bits(bit))
    }

    #[inline]
    pub fn prefetch_cell(&self, pin: Pin) {
        prefetch_item(&self.cells, pin.cell as usize);
    }

    #[inline]
    pub fn prefetch_point(&self, pin: Pin) {
        let Cell { points, fresh, fresh_in, .. } = &self.cells[pin.cell as usize];
        prefetch_item(points, pin.index as usize);
        prefetch_item(fresh, if *fresh_in == self.round { fresh.len().wrapping_sub(1) } else { 0 });
    }

    #[inline]
    fn key(&self, room: Option<Room>, [x, y, z]: [f32; 3]) -> Key {
        Key { room, at: [self.coordinate(x), self.coordinate(y), self.coordinate(z)] }
    }

    /// Whether the point is still in its cell. If so, it has been moved there.
    #[inline]
    pub fn shift(&mut self, pin: Pin, room: Option<Room>, position: [f32; 3]) -> bool {
        let key = self.key(room, position);
        let cell = &mut self.cells[pin.cell as usize];
        cell.points[pin.index as usize].position = position;
        cell.note(cell.points[pin.index as usize], self.round);
        cell.key == key
    }

    pub fn insert(&mut self, room: Option<Room>, point: Point) -> Pin {
        let key = self.key(room, point.position);
        for axis in 0..3 {
            self.bounds[0][axis] = self.bounds[0][axis].min(key.at[axis]);
            self.bounds[1][axis] = self.bounds[1][axis].max(key.at[axis]);
        }
        let cell = *self.index.entry(key).or_insert_with(|| {
            self.unused.pop().unwrap_or_else(|| {
                self.cells.push(Cell { key, points: Vec::new(), fresh: Vec::new(), fresh_in: 0 });
                self.cells.len() as u32 - 1
            })
        });
        self.cells[cell as usize].note(point, self.round);
        let Cell { key: cell_key, points, .. } = &mut self.cells[cell as usize];
        *cell_key = key;
        points.push(point);
        Pin { cell, index: points.len() as u32 - 1 }
    }

    /// Returns the entity that takes over the pin, if any.
    pub fn remove(&mut self, pin: Pin) -> Option<u32> {
        let Cell { key, points, fresh, .. } = &mut self.cells[pin.cell as usize];
        points.swap_remove(pin.index as usize);
        if points.is_empty() {
            self.index.remove(key);
            self.unused.push(pin.cell);
            (*points, *fresh) = (Vec::new(), Vec::new());
        }
        points.get(pin.index as usize).map(|point| point.source)
    }

    /// Calls `found` for each entity of the room within `distance` of `centre`: for `all`, or for
    /// those that were placed in this round. It may name one twice.
    #[inline]
    pub fn near(
        &self,
        room: Option<Room>,
        centre: [f32; 3],
        distance: f32,
        all: bool,
        mut found: impl FnMut(u32),
    ) {
        let scan = |cell: &Cell| {
            // Without a branch for each point, which would be mispredicted half the time.
            for points in cell.points(all, self.round).chunks(64) {
                let inside = |point: &Point| {
                    u64::from(distance_squared(point.position, centre) <= distance * distance)
                };
                let mut hits = points.iter().rev().fold(0, |hits, point| hits << 1 | inside(point));
                while hits != 0 {
                    found(points[hits.trailing_zeros() as usize].source);
                    hits &= hits - 1;
                }
            }
        };
        let [xs, ys, zs] = std::array::from_fn(|axis| {
            let from = self.coordinate(centre[axis] - distance).max(self.bounds[0][axis]);
            from..=self.coordinate(centre[axis] + distance).min(self.bounds[1][axis])
        });
        let spans = [&xs, &ys, &zs]
            .map(|span| (f64::from(*span.end()) - f64::from(*span.start()) + 1.0).max(0.0));
        if spans.iter().product::<f64>() >= self.index.len() as f64 {
            return self.cells.iter().filter(|cell| cell.key.room == room).for_each(scan);
        }
        let mut cells = SmallVec::<[&Cell; 32]>::new();
        for x in xs.filter(|_| !ys.is_empty() && !zs.is_empty()) {
            for (y, z) in ys.clone().flat_map(|y| zs.clone().map(move |z| (y, z))) {
                if let Some(&cell) = self.index.get(&Key { room, at: [x, y, z] }) {
                    prefetch_item(&self.cells, cell as usize);
                    cells.push(&self.cells[cell as usize]);
                }
            }
        }
        cells.iter().for_each(|cell| prefetch(cell.points(all, self.round)));
        cells.into_iter().for_each(scan);
    }
}

#[inline]
pub(super) fn distance_squared(a: [f32; 3], b: [f32; 3]) -> f32 {
    let [x, y, z] = [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
    x * x + y * y + z * z
}
