use tickwire::Wire;

#[derive(Wire)]
struct Misspelt {
    #[wire(stepp = 0.01)]
    x: f32,
}

#[derive(Wire)]
struct NoValue(#[wire(step)] f32);

#[derive(Wire)]
struct ZeroStep(#[wire(step = 0.0)] f32);

#[derive(Wire)]
struct OpenRange(#[wire(range = 0..100)] u8);

#[derive(Wire)]
struct Backwards(#[wire(range = 9..=1)] u8);

#[derive(Wire)]
struct Clash(#[wire(angle, step = 0.1)] f32);

#[derive(Wire)]
struct LoneBits(#[wire(bits = 4)] u8);

#[derive(Wire)]
struct Unit(#[wire(angle = "turns")] f32);

#[derive(Wire)]
#[wire(step = 0.1)]
struct OnTheType(f32);

#[derive(Wire)]
struct Tree {
    children: Vec<Tree>,
}

#[derive(Wire)]
struct Borrowed<'a>(&'a str);

#[derive(Wire)]
enum Never {}

fn main() {}
