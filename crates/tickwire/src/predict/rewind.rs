//! The world as one player saw it.

use std::fmt;

use crate::schema::reader::Reader;
use crate::snapshot::past::{Moment, Past};
use crate::{Component, Entity, Wire, World};

/// The world as a player saw it when it gave this tick's input; see [`Step::rewind`](crate::Step::rewind).
///
/// It gives copies of components, so it changes nothing. An entity that it names may be gone by now.
pub struct Rewound<'a> {
    world: &'a World,
    /// `None` if the player saw `world` as it is.
    past: Option<(&'a Past, Moment)>,
}

impl<'a> Rewound<'a> {
    pub(crate) fn new(world: &'a World, past: Option<(&'a Past, Moment)>) -> Self {
        Self { world, past }
    }

    /// A component of an entity.
    pub fn get<T: Wire + Component>(&self, entity: Entity) -> Option<T> {
        let schema = self.world.schema();
        let component = self.world.replicated_column::<T>()?;
        let Some((past, moment)) = self.past else {
            let row = self.world.row(entity).filter(|_| self.world.get::<T>(entity).is_some())?;
            let record = self.world.exact_record(row, component);
            return Some(T::read(&mut Reader::new(schema.exact_layout(component), record.all())));
        };
        let (record, floats) =
            past.track(entity)?.at_moment(moment)?.component(schema, component)?;
        Some(T::read(&mut Reader::new(schema.layout(component), record).with(&floats)))
    }

    /// Every entity that had this component, with it.
    pub fn all<T: Wire + Component>(&self) -> Vec<(Entity, T)> {
        let entities = match self.past {
            Some((past, _)) => past.entities(),
            None => self.world.query::<&T>().map(|(entity, _)| entity).collect(),
        };
        let entities = entities.into_iter().filter(|entity| entity.id().is_some());
        entities.filter_map(|entity| Some((entity, self.get(entity)?))).collect()
    }
}

impl fmt::Debug for Rewound<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rewound")
            .field("time", &self.past.map(|(_, moment)| moment.time()))
            .finish_non_exhaustive()
    }
}
