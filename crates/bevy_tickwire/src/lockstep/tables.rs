//! Saving and loading all the values of one registered type.

use std::any::type_name;
use std::collections::BTreeMap;
use std::error::Error;

use bevy_ecs::prelude::*;
use tickwire::Wire;
use tickwire::lockstep::State;
use tickwire::schema::{Codec, Field, Type};

use super::StateError;
use super::ids::{self, Entities};
use crate::binding::{is_broken_relationship, put};
use crate::form::Overwrite;
use crate::{Replicable, WireForm};

/// By the name of the type, so that the order of registering does not matter.
#[derive(Resource, Default, Clone)]
pub(super) struct Tables(pub BTreeMap<&'static str, Table>);

/// Each value by the number of its entity. They are saved one by one, since a list can't hold a position field.
pub(super) type Rows = BTreeMap<u32, Vec<u8>>;

#[derive(Clone, Copy)]
pub(super) struct Table {
    pub save: fn(&World, &Entities) -> Result<Rows, StateError>,
    /// It changes nothing yet, so a state is loaded whole or not at all.
    pub decode: fn(&Rows) -> Result<Box<dyn Decoded>, StateError>,
}

pub(super) trait Decoded {
    fn insert(&self, world: &mut World, entities: &Entities);

    /// It follows every `insert`, since another component may require this one.
    fn remove(&self, _: &mut World, _: &Entities) {}
}

impl Tables {
    pub fn add_component<C: Replicable, W: WireForm<C> + Wire + Clone>(&mut self) {
        let table = Table {
            save: |world, entities| {
                let rows = entities.iter().filter_map(|(&id, &entity)| {
                    Some((id, W::from_component(&ids::outward(world, world.get::<C>(entity)?))))
                });
                encode(rows)
            },
            decode: |rows| Ok(Box::new(Components::<C, W>(decode(rows)?, Default::default()))),
        };
        self.0.insert(type_name::<W>(), table);
    }

    pub fn add_resource<R: Resource + Replicable + Wire>(&mut self) {
        let table = Table {
            save: |world, _| {
                let value = world.get_resource::<R>().map(|it| (0, ids::outward(world, it)));
                encode(value)
            },
            decode: |rows| Ok(Box::new(OneResource(decode::<R>(rows)?.remove(&0)))),
        };
        self.0.insert(type_name::<R>(), table);
    }
}

fn encode<W: Wire + Clone>(values: impl IntoIterator<Item = (u32, W)>) -> Result<Rows, StateError> {
    let encode = |(id, value): (u32, W)| {
        // `State` rounds nothing. It gives no bytes for a marker, and no reason for a failure.
        let bytes = State::save(&value).map_or_else(|| value.encode(), Ok);
        let failure = |error| StateError(format!("`{}` can't be saved: {error}", type_name::<W>()));
        Ok((id, bytes.map_err(failure)?))
    };
    values.into_iter().map(encode).collect()
}

fn decode<W: Wire + Clone>(rows: &Rows) -> Result<BTreeMap<u32, W>, StateError> {
    let failure = |error| StateError(format!("`{}` can't be loaded: {error}", type_name::<W>()));
    let blank = blank::<W>().map_err(failure)?;
    let decode = |(&id, bytes): (&u32, &Vec<u8>)| {
        let mut value = blank.clone();
        State::load(&mut value, bytes).map_err(failure)?;
        Ok((id, value))
    };
    rows.iter().map(decode).collect()
}

/// A value to load into, of a type that need not have a default.
fn blank<W: Wire>() -> Result<W, Box<dyn Error>> {
    let ty = Type::of::<W>()?;
    let zero = Field::new("value", ty.clone()).default_value();
    Ok(W::decode(&Codec::new(ty)?.encode(&zero)?)?)
}

struct Components<C, W>(BTreeMap<u32, W>, std::marker::PhantomData<C>);

impl<C: Replicable, W: WireForm<C>> Decoded for Components<C, W> {
    fn insert(&self, world: &mut World, entities: &Entities) {
        for (id, form) in &self.0 {
            let Some(&entity) = entities.get(id) else { continue };
            let mut value = form.to_component(world.get::<C>(entity));
            ids::inward(entities, &mut value);
            if !is_broken_relationship(world, &mut value) {
                overwrite(world, entity, value);
            }
        }
    }

    fn remove(&self, world: &mut World, entities: &Entities) {
        for (_, &entity) in entities.iter().filter(|(id, _)| !self.0.contains_key(id)) {
            put::<C>(world, entity, None);
        }
    }
}

/// Writes even what compares equal, since a checksum tells 0.0 from -0.0. That does not count as a change.
fn overwrite<C: Replicable>(world: &mut World, entity: Entity, value: C) {
    if world.get::<C>(entity) != Some(&value) {
        put(world, entity, Some(value));
    } else {
        C::Mutability::overwrite_unnoticed(&mut world.entity_mut(entity), value);
    }
}

struct OneResource<R>(Option<R>);

impl<R: Resource + Replicable> Decoded for OneResource<R> {
    fn insert(&self, world: &mut World, entities: &Entities) {
        match self.0.clone() {
            Some(mut value) => {
                ids::inward(entities, &mut value);
                world.insert_resource(value);
            }
            None => _ = world.remove_resource::<R>(),
        }
    }
}
