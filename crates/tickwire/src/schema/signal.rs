//! Inputs, events and calls: types that a schema describes and that are no part of the state.

use std::any::TypeId;
use std::sync::Arc;

use super::flat::{Flat, Record};
use super::layout::Layout;
use super::project::{Flow, Projection};
use super::reader::Reader;
use super::writer::{FirstFault, Writer};
use super::{ComponentType, SchemaError, Value, Wire};

#[derive(Debug, Clone)]
pub(crate) struct Signal {
    pub description: Arc<ComponentType>,
    pub layout: Arc<Layout>,
}

impl Signal {
    pub fn is<T: 'static>(&self) -> bool {
        self.description.rust_type() == Some(TypeId::of::<T>())
    }

    /// A record as its Rust type, if that is `T`.
    pub fn get<T: Wire>(&self, record: &Flat) -> Option<T> {
        self.is::<T>().then(|| T::read(&mut Reader::new(&self.layout, record.all())))
    }

    pub fn value(&self, record: Record<'_>) -> Value {
        Value::read(self.description.ty(), &mut Reader::new(&self.layout, record))
    }
}

/// Turns records of one build's type into another's.
#[derive(Debug)]
pub(crate) struct Converter {
    pub from: Signal,
    pub to: Signal,
    /// `None` if the two agree, or one is an operator and so goes by its arguments.
    pub projection: Option<Projection>,
}

impl Converter {
    pub fn new(server: &Signal, client: &Signal, flow: Flow) -> Result<Self, SchemaError> {
        let (from, to) = flow.orient(server, client);
        let types = Some((from.description.ty(), to.description.ty())).filter(|(a, b)| a != b);
        let types = types.filter(|_| from.description.is_operator == to.description.is_operator);
        let projection = types.map(|(from, to)| Projection::between(from, to, flow)).transpose();
        let projection = projection.map_err(|error| error.within(server.description.name()))?;
        Ok(Self { from: from.clone(), to: to.clone(), projection })
    }

    /// A number that does not fit becomes the nearest that does.
    pub fn convert(&self, record: Record<'_>) -> Flat {
        self.carry_and_check(record).0
    }

    pub fn carry_and_check(&self, record: Record<'_>) -> (Flat, FirstFault<'_>) {
        let mut flat = Flat::default();
        let Some(projection) = &self.projection else {
            flat.push(record);
            return (flat, None);
        };
        let value = projection.apply(self.from.value(record));
        let fault = Writer::append(&self.to.layout, &mut flat, |out| value.write(out));
        (flat, fault)
    }
}
