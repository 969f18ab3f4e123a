//! The target for values that another build has saved.

use std::collections::BTreeMap;

use tickwire::Wire;
use tickwire::schema::{load, save};

use crate::Target;

#[derive(Wire)]
struct Old {
    hull: u8,
    place: Vec<i16>,
    cargo: BTreeMap<String, Option<u32>>,
    order: Order,
}

#[derive(Wire)]
struct New {
    #[wire(was = "hull", range = 0..=200)]
    health: u16,
    #[wire(step = 0.5)]
    place: [f32; 3],
    cargo: BTreeMap<tickwire::Name, Option<u64>>,
    order: Order,
}

#[derive(Wire)]
enum Order {
    #[wire(fallback)]
    Stop,
    Say(String),
}

pub const SAVED: Target = Target {
    seeds: || {
        let cargo = [("ore".into(), Some(7))].into();
        vec![
            save(&Old { hull: 9, place: vec![1, -2], cargo, order: Order::Say("go".into()) })
                .unwrap(),
        ]
    },
    run: |input| load::<New>(input).is_ok(),
};
