use tickwire::Wire;

#[derive(Wire)]
struct Counted {
    count: usize,
}

#[derive(Wire)]
struct SteppedInteger {
    #[wire(step = 0.5)]
    health: u8,
}

#[derive(Wire)]
struct FlatRotation {
    #[wire(rotation)]
    yaw: f32,
}

fn main() {}
