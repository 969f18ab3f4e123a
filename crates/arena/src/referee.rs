//! Checking that what a client shows is what the server had.

use std::collections::BTreeMap;

use tickwire::schema::Value;
use tickwire::{Entity, Tick, World};

/// All that travels of a world, quantised.
#[derive(PartialEq)]
struct Picture {
    entities: BTreeMap<Entity, Vec<Option<Value>>>,
    resources: Vec<Option<Value>>,
}

/// One machine's world at each tick that it held.
#[derive(Default)]
pub struct Album(BTreeMap<Tick, Picture>);

impl Album {
    pub fn add(&mut self, tick: Tick, world: &World) {
        let components = || world.schema().components().map(|(id, _)| id);
        let values = |entity| (entity, components().map(|id| world.value(entity, id)).collect());
        let resources = components().map(|id| world.resource_value(id)).collect();
        self.0
            .insert(tick, Picture { entities: world.entities().map(values).collect(), resources });
    }

    pub fn ticks(&self) -> usize {
        self.0.len()
    }

    pub fn ticks_that_agree_with(&self, server: &Self) -> usize {
        self.0.iter().filter(|&(tick, picture)| server.0.get(tick) == Some(picture)).count()
    }
}
