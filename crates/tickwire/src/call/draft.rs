//! A call or a reply as its sender writes it, and the way from that to bytes.

use std::any::{TypeId, type_name};
use std::collections::BTreeSet;

use super::{Arg, CallError, shape};
use crate::schema::flat::Flat;
use crate::schema::packed::pack;
use crate::schema::quantise::Fault;
use crate::schema::signal::Signal;
use crate::schema::writer::{FirstFault, Writer};
use crate::schema::{Entity, MAX_ENTITY_BYTES, Schema, Value, Wire};
use crate::wire::bits::BitWriter;

/// A call that is written one argument at a time.
///
/// Its name is that of an [operator](crate::ProtocolBuilder::operator), or of a struct whose fields
/// the arguments fill in the order in which [`Args`](super::Args) reads them.
///
/// ```
/// # let ships = [tickwire::Entity::from_id(4), tickwire::Entity::from_id(7)];
/// let call = tickwire::Operator::new("change-team").int(1).args(ships);
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Operator {
    name: String,
    args: Vec<Arg>,
    value: Option<Value>,
}

macro_rules! writers {
    ($($(#[$doc:meta])* $name:ident: $variant:ident($rust:ty);)*) => {
        impl Operator {$(
            $(#[$doc])*
            pub fn $name(self, value: impl Into<$rust>) -> Self {
                self.args([Arg::$variant(value.into())])
            }
        )*}

        $(impl From<$rust> for Arg {
            fn from(value: $rust) -> Self {
                Self::$variant(value)
            }
        })*
    };
}

writers! {
    /// Adds a bool.
    bool: Bool(bool);
    /// Adds an integer.
    int: Int(i64);
    /// Adds a float.
    float: Float(f64);
    /// Adds a string.
    string: String(String);
    /// Adds a vector.
    vector: Vector([f32; 3]);
    /// Adds a unit quaternion, as x, y, z and w.
    orientation: Orientation([f32; 4]);
    /// Adds an entity.
    entity: Entity(Entity);
    /// Adds plain bytes.
    bytes: Bytes(Vec<u8>);
}

impl Operator {
    /// A call with no argument yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), args: Vec::new(), value: None }
    }

    /// A call that was [described](crate::ProtocolBuilder::described) at run time, with its whole
    /// value. It takes no arguments beside that.
    pub fn with_value(name: impl Into<String>, value: Value) -> Self {
        Self { value: Some(value), ..Self::new(name) }
    }

    /// Adds any number of arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<Arg>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }
}

/// What can be sent as a call or a reply: a type that derives [`Wire`], or an [`Operator`].
pub trait Callable: sealed::Drafts {}

impl<T: sealed::Drafts> Callable for T {}

mod sealed {
    pub trait Drafts {
        fn draft(&self) -> super::Draft<'_>;
    }
}

type Write<'a> = Box<dyn Fn(&mut Writer<'_, '_>) + 'a>;

pub enum Draft<'a> {
    Typed(TypeId, &'static str, Write<'a>),
    Named(&'a Operator),
}

impl<T: Wire> sealed::Drafts for T {
    fn draft(&self) -> Draft<'_> {
        Draft::Typed(TypeId::of::<T>(), type_name::<T>(), Box::new(|out| self.write(out)))
    }
}

impl sealed::Drafts for Operator {
    fn draft(&self) -> Draft<'_> {
        Draft::Named(self)
    }
}

impl<'a> Draft<'a> {
    pub(crate) fn of(call: &'a impl Callable) -> Self {
        call.draft()
    }

    fn name(&self) -> String {
        match self {
            Self::Typed(_, name, _) => (*name).to_owned(),
            Self::Named(operator) => operator.name.clone(),
        }
    }

    /// Its place among the calls of a schema.
    pub(crate) fn find(&self, schema: &Schema) -> Result<usize, CallError> {
        let place =
            schema.call_signals().iter().position(|Signal { description, .. }| match self {
                Self::Typed(id, ..) => description.rust_type() == Some(*id),
                Self::Named(operator) => description.name() == operator.name,
            });
        place.ok_or_else(|| CallError::NotInProtocol(self.name()))
    }

    pub(crate) fn quantise(&self, signal: &Signal) -> Result<Flat, CallError> {
        let (description, mut record) = (&*signal.description, Flat::default());
        let misfit = |problem| CallError::Misfit { call: description.name().to_owned(), problem };
        let fault = match self {
            Self::Typed(id, name, _) if description.rust_type() != Some(*id) => {
                return Err(misfit(format!("its type is not `{name}`")));
            }
            Self::Typed(.., write) => Writer::append(&signal.layout, &mut record, write),
            Self::Named(Operator { value: Some(value), args, .. }) => {
                value.check(description.ty()).map_err(|error| misfit(error.to_string()))?;
                if !args.is_empty() {
                    return Err(misfit("it has both a value and arguments".into()));
                }
                Writer::append(&signal.layout, &mut record, |out| value.write(out))
            }
            Self::Named(Operator { args, .. }) => {
                let value = shape::fit(description, args).map_err(misfit)?;
                Writer::append(&signal.layout, &mut record, |out| value.write(out))
            }
        };
        fault_to_error(fault).map(|()| record).map_err(misfit)
    }
}

/// A number that is out of range is an error for the sender, and is not clamped.
pub(crate) fn fault_to_error(fault: FirstFault<'_>) -> Result<(), String> {
    match fault {
        None => Ok(()),
        Some((field, Fault::OutOfRange)) => {
            Err(format!("`{}` is out of range", field.escape_debug()))
        }
        Some((field, Fault::NotANumber)) => {
            Err(format!("`{}` is not a number", field.escape_debug()))
        }
    }
}

/// The value of a call or a reply, ready for any number of receivers.
#[derive(Debug, Default)]
pub(crate) struct Body {
    pub bytes: Vec<u8>,
    /// Ascending.
    pub entities: Vec<Entity>,
}

impl Body {
    pub fn new(signal: &Signal, record: &Flat, limit: usize) -> Result<Self, CallError> {
        let mut out = BitWriter::default();
        pack(&signal.layout, record.all(), &mut out);
        let in_memory = record.parts.iter().map(|part| part.weight()).sum();
        for (size, limit) in [(out.len(), limit), (in_memory, MAX_ENTITY_BYTES)] {
            if size > limit {
                let call = signal.description.name().to_owned();
                return Err(CallError::TooLarge { call, size, limit });
            }
        }
        Ok(Self { bytes: out.into_bytes(), entities: entities_in(signal, record) })
    }
}

/// The entities that a record names, ascending.
pub(crate) fn entities_in(signal: &Signal, record: &Flat) -> Vec<Entity> {
    let mut entities = BTreeSet::new();
    signal.layout.find_entities(record.all(), &mut entities);
    entities.into_iter().collect()
}
