//! Inputs and events: types that a schema describes and that are no part of the state.

use std::sync::Arc;

use super::flat::{Flat, Record};
use super::layout::Layout;
use super::project::Projection;
use super::reader::Reader;
use super::writer::Writer;
use super::{ComponentType, SchemaError, Value};

#[derive(Debug, Clone)]
pub(crate) struct Signal {
    pub description: Arc<ComponentType>,
    pub layout: Arc<Layout>,
}

/// Turns records of one build's type into another's.
#[derive(Debug)]
pub(crate) struct Bridge {
    from: Signal,
    pub to: Signal,
    /// `None` if the two agree.
    projection: Option<Projection>,
}

impl Bridge {
    pub fn new(from: &Signal, to: &Signal) -> Result<Self, SchemaError> {
        let (theirs, ours) = (from.description.ty(), to.description.ty());
        let projection = (theirs != ours).then(|| Projection::between(theirs, ours)).transpose();
        let projection = projection.map_err(|error| error.within(to.description.name()))?;
        Ok(Self { from: from.clone(), to: to.clone(), projection })
    }

    pub fn carry(&self, record: Record<'_>) -> Flat {
        let mut flat = Flat::default();
        match &self.projection {
            None => flat.push(record),
            Some(projection) => {
                let input = &mut Reader::new(&self.from.layout, record);
                let value = projection.apply(Value::read(self.from.description.ty(), input));
                Writer::append(&self.to.layout, &mut flat, |out| value.write(out));
            }
        }
        flat
    }
}
