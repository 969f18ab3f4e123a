//! The world at another moment than the one that it holds.

use std::fmt;

use crate::limits::MAX_ESTIMATE;
use crate::schema::reader::Reader;
use crate::schema::{ComponentId, Schema, Value};
use crate::snapshot::history::{History, Moment};
use crate::snapshot::receive::Receiver;
use crate::time::ticks_in;
use crate::world::Pose;
use crate::world::attachment::Poses;
use crate::{ClientId, Component, Entity, Wire, World};

/// The world as a player [saw it](crate::Step::rewind), or as it [probably is](crate::Step::estimate).
///
/// It gives copies of components, so it changes nothing. An entity that it names may be gone by now.
#[doc(alias("lag compensation", "extrapolation"))]
pub struct Glimpse<'a> {
    world: &'a World,
    when: When<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum When<'a> {
    AsItIs,
    /// From the server's past, but for what this client predicts and so sees in the present.
    Earlier(&'a History, Moment, ClientId),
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

    /// A client's guess at the tick `time`.
    pub(crate) fn estimate(
        world: &'a World,
        receiver: &'a Receiver,
        time: f64,
        tick_rate: u32,
    ) -> Self {
        Self::new(world, When::Later { receiver, time, reach: ticks_in(MAX_ESTIMATE, tick_rate) })
    }

    /// A component of an entity.
    pub fn get<T: Wire + Component>(&self, entity: Entity) -> Option<T> {
        self.read(entity, self.world.storage().replicated_column::<T>()?, T::read)
    }

    /// [`get`](Self::get) without a Rust type.
    pub fn value(&self, entity: Entity, component: ComponentId) -> Option<Value> {
        let ty = self.world.schema().component(component)?.ty();
        self.read(entity, component.0, |input| Value::read(ty, input))
    }

    /// Where an entity is in the world and how it is turned, as [`World::pose`] gives that.
    pub fn pose(&self, entity: Entity) -> Option<Pose> {
        self.world_pose(entity)
    }

    /// The entities of which it may know components.
    pub fn entities(&self) -> Vec<Entity> {
        match self.when {
            When::Earlier(history, moment, _) => {
                let is_left_out = |&entity: &Entity| {
                    let row = self.world.storage().row(entity);
                    let state = history.track(entity).and_then(|track| track.at_moment(moment));
                    state.zip(row).is_some_and(|(state, row)| {
                        let now = self.world.control_at(row);
                        now.teleports != state.row().teleports && !now.is_owners_teleport
                    })
                };
                history
                    .entities()
                    .into_iter()
                    .filter(|it| it.id().is_some() && !is_left_out(it))
                    .collect()
            }
            _ => self.world.entities().collect(),
        }
    }

    /// Every entity that has this component, with it.
    pub fn all<T: Wire + Component>(&self) -> Vec<(Entity, T)> {
        let entities = match self.when {
            When::Earlier(history, ..) => history.entities(),
            _ => self.world.query::<&T>().map(|(entity, _)| entity).collect(),
        };
        let entities = entities.into_iter().filter(|entity| entity.id().is_some());
        entities.filter_map(|entity| Some((entity, self.get(entity)?))).collect()
    }
}

impl Poses for Glimpse<'_> {
    fn schema(&self) -> &Schema {
        self.world.schema()
    }

    fn read<T>(
        &self,
        entity: Entity,
        component: u16,
        read: impl Fn(&mut Reader<'_>) -> T + Copy,
    ) -> Option<T> {
        let schema = self.world.schema();
        let as_it_is = || self.world.storage().read(entity, component, read);
        match self.when {
            When::AsItIs => as_it_is(),
            When::Earlier(.., client) if self.world.is_predicted_by(entity, client) => as_it_is(),
            When::Earlier(history, moment, _) => {
                let state = history.track(entity)?.at_moment(moment)?;
                let now = self.world.storage().row(entity).map(|row| self.world.control_at(row));
                if let Some(now) = now.filter(|now| now.teleports != state.row().teleports) {
                    // An owner must not be able to hide from shots by saying that it has teleported.
                    return now.is_owners_teleport.then(as_it_is)?;
                }
                let (record, floats) = state.component(schema, component)?;
                Some(read(&mut Reader::new(schema.layout(component), record).with(&floats)))
            }
            When::Later { .. } if self.world.is_predicted(entity) => as_it_is(),
            When::Later { receiver, time, reach } => {
                let is_resting = receiver.resting_since(entity, reach as u64 / 2).is_some();
                receiver
                    .interpolate(entity, time, if is_resting { 0.0 } else { reach })
                    .map_or_else(as_it_is, |state| {
                        receiver
                            .mirror()
                            .read(schema, component, state, read)
                            .or_else(|| schema.is_described(component).then(as_it_is)?)
                    })
            }
        }
    }
}

impl fmt::Debug for Glimpse<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = match self.when {
            When::AsItIs => None,
            When::Earlier(_, moment, _) => Some(moment.time()),
            When::Later { time, .. } => Some(time),
        };
        f.debug_struct("Glimpse").field("time", &time).finish_non_exhaustive()
    }
}
