//! The world at another moment than the one that it holds.

use std::fmt;

use crate::limits::MAX_ESTIMATE;
use crate::schema::flat::Flat;
use crate::schema::reader::Reader;
use crate::schema::writer::Writer;
use crate::schema::{ComponentId, Schema, Value};
use crate::snapshot::history::{HistoryView, Interpolated, Moment};
use crate::snapshot::receive::{Hints, Receiver};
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
    Earlier(HistoryView<'a>, Moment, ClientId),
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
        let When::Earlier(history, moment, client) = self.when else {
            return self.world.entities().collect();
        };
        let known = self
            .rewound(history, moment, client)
            .filter(|(_, state)| !matches!(state, Rewound::LeftOut));
        let mut entities = Vec::from_iter(known.map(|(entity, _)| entity));
        entities.sort_unstable();
        entities
    }

    /// Every entity that has this component, with it.
    pub fn all<T: Wire + Component>(&self) -> Vec<(Entity, T)> {
        let Some(component) = self.world.storage().replicated_column::<T>() else {
            return Vec::new();
        };
        if let When::Earlier(history, moment, client) = self.when {
            let read = |(entity, state)| {
                Some((entity, self.read_rewound(entity, state, component, T::read)?))
            };
            let mut all = Vec::from_iter(self.rewound(history, moment, client).filter_map(read));
            all.sort_unstable_by_key(|it| it.0);
            return all;
        }
        let (schema, mut hints) = (self.world.schema(), Hints::default());
        let (layout, mut record) = (schema.exact_layout(component), Flat::default());
        let copies = self.world.query::<&T>().filter(|(entity, _)| entity.id().is_some()).map(
            |(entity, value)| {
                let as_it_is = || {
                    record.clear();
                    Writer::append(layout, &mut record, |out| value.write(out));
                    T::read(&mut Reader::new(layout, record.all()))
                };
                (
                    entity,
                    self.read_estimated(entity, &mut hints, component, T::read)
                        .flatten()
                        .unwrap_or_else(as_it_is),
                )
            },
        );
        copies.collect()
    }
}

/// What a rewind has of an entity.
#[derive(Clone, Copy)]
enum Rewound<'a> {
    Then(Interpolated<'a>),
    AsItIs,
    /// It has teleported since, or was not there.
    LeftOut,
}

impl<'a> Glimpse<'a> {
    #[inline]
    fn rewind(
        &self,
        row: Option<u32>,
        state: Option<Interpolated<'a>>,
        client: ClientId,
    ) -> Rewound<'a> {
        let now = row.map(|row| self.world.control_at(row));
        match state {
            _ if row.is_some_and(|row| self.world.is_predicted_by(row, client)) => Rewound::AsItIs,
            Some(state) if now.is_none_or(|now| now.teleports == state.row().teleports()) => {
                Rewound::Then(state)
            }
            // An owner must not be able to hide from shots by saying that it has teleported.
            Some(_) if now.is_some_and(|now| now.is_owners_teleport) => Rewound::AsItIs,
            _ => Rewound::LeftOut,
        }
    }

    /// Every entity that has a past, but for the resources.
    fn rewound(
        &self,
        history: HistoryView<'a>,
        moment: Moment,
        client: ClientId,
    ) -> impl Iterator<Item = (Entity, Rewound<'a>)> {
        let mut hint = 0;
        history.all_at_moment(moment).filter(|it| it.0.id().is_some()).map(
            move |(entity, state)| {
                hint += 1;
                (
                    entity,
                    self.rewind(self.world.storage().row_near(entity, &mut hint), state, client),
                )
            },
        )
    }

    #[inline]
    fn read_rewound<T>(
        &self,
        entity: Entity,
        state: Rewound<'a>,
        component: u16,
        read: impl Fn(&mut Reader<'_>) -> T + Copy,
    ) -> Option<T> {
        match state {
            Rewound::Then(state) => {
                let (record, floats) = state.component(self.world.schema(), component)?;
                Some(read(
                    &mut Reader::new(self.world.schema().layout(component), record).with(&floats),
                ))
            }
            Rewound::AsItIs => self.world.storage().read(entity, component, read),
            Rewound::LeftOut => None,
        }
    }

    /// `None` if the entity is not estimated, and `Some(None)` if the estimate lacks the component.
    #[inline]
    fn read_estimated<T>(
        &self,
        entity: Entity,
        hints: &mut Hints,
        component: u16,
        read: impl Fn(&mut Reader<'_>) -> T,
    ) -> Option<Option<T>> {
        let When::Later { receiver, time, reach } = self.when else { return None };
        let state = receiver
            .estimate(entity, hints, time, reach)
            .filter(|_| !hints.is_predicted(entity, self.world))?;
        Some(receiver.mirror().read(self.world.schema(), component, state, read))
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
        if let When::Earlier(history, moment, client) = self.when {
            let state = self.rewind(
                self.world.storage().row(entity),
                history.at_moment(entity, moment),
                client,
            );
            return self.read_rewound(entity, state, component, read);
        }
        match self.read_estimated(entity, &mut Hints::default(), component, read) {
            Some(estimated) if estimated.is_some() || !self.schema().is_described(component) => {
                estimated
            }
            _ => self.world.storage().read(entity, component, read),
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
