//! The world at another moment than the one that it holds.

use std::fmt;

use crate::schema::reader::Reader;
use crate::schema::{ComponentId, Value};
use crate::snapshot::past::{Moment, Past};
use crate::snapshot::receive::Receiver;
use crate::{Component, Entity, Wire, World};

/// The world as a player [saw it](crate::Step::rewind), or as it [probably is](crate::Step::estimate).
///
/// It gives copies of components, so it changes nothing. An entity that it names may be gone by now.
pub struct Glimpse<'a> {
    world: &'a World,
    when: When<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum When<'a> {
    AsItIs,
    /// From the server's past.
    Earlier(&'a Past, Moment),
    /// A client's snapshots, carried on to the tick `time`, but by `reach` ticks at most.
    Later {
        receiver: &'a Receiver,
        time: f64,
        reach: f64,
    },
}

impl<'a> Glimpse<'a> {
    pub(crate) fn new(world: &'a World, when: When<'a>) -> Self {
        Self { world, when }
    }

    /// A component of an entity.
    pub fn get<T: Wire + Component>(&self, entity: Entity) -> Option<T> {
        self.read(entity, self.world.replicated_column::<T>()?, T::read)
    }

    /// [`get`](Self::get) without a Rust type.
    pub fn value(&self, entity: Entity, component: ComponentId) -> Option<Value> {
        let ty = self.world.schema().component(component)?.ty();
        self.read(entity, component.0, |input| Value::read(ty, input))
    }

    fn read<T>(
        &self,
        entity: Entity,
        component: u16,
        read: impl Fn(&mut Reader<'_>) -> T + Copy,
    ) -> Option<T> {
        let schema = self.world.schema();
        let as_it_is = || {
            let row = self
                .world
                .row(entity)
                .filter(|&row| self.world.replicated_at(row).contains(&component))?;
            let record = self.world.exact_record(row, component);
            Some(read(&mut Reader::new(schema.exact_layout(component), record.all())))
        };
        match self.when {
            When::AsItIs => as_it_is(),
            When::Earlier(past, moment) => {
                let (record, floats) =
                    past.track(entity)?.at_moment(moment)?.component(schema, component)?;
                Some(read(&mut Reader::new(schema.layout(component), record).with(&floats)))
            }
            When::Later { .. } if self.world.is_predicted(entity) => as_it_is(),
            When::Later { receiver, time, reach } => receiver
                .pose(entity, time, reach)
                .and_then(|pose| receiver.past().1.read(schema, component, pose, read))
                .or_else(as_it_is),
        }
    }

    /// The entities of which it may know components.
    pub fn entities(&self) -> Vec<Entity> {
        match self.when {
            When::Earlier(past, _) => {
                past.entities().into_iter().filter(|it| it.id().is_some()).collect()
            }
            _ => self.world.entities().collect(),
        }
    }

    /// Every entity that has this component, with it.
    pub fn all<T: Wire + Component>(&self) -> Vec<(Entity, T)> {
        let entities = match self.when {
            When::Earlier(past, _) => past.entities(),
            _ => self.world.query::<&T>().map(|(entity, _)| entity).collect(),
        };
        let entities = entities.into_iter().filter(|entity| entity.id().is_some());
        entities.filter_map(|entity| Some((entity, self.get(entity)?))).collect()
    }
}

impl fmt::Debug for Glimpse<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = match self.when {
            When::AsItIs => None,
            When::Earlier(_, moment) => Some(moment.time()),
            When::Later { time, .. } => Some(time),
        };
        f.debug_struct("Glimpse").field("time", &time).finish_non_exhaustive()
    }
}
