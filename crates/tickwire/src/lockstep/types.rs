//! The types of a match's input and state, from Rust types or from descriptions.

use twox_hash::XxHash64;

use super::State;
use crate::Wire;
use crate::call::draft::fault_to_error;
use crate::schema::flat::Flat;
use crate::schema::packed::quantise;
use crate::schema::reader::Reader;
use crate::schema::signal::Signal;
use crate::schema::writer::Writer;
use crate::schema::{Codec, ComponentType, Schema, SchemaError, Type, Value};

/// What a player does in one tick: any [`Wire`] type, or a [`Value`] of the type that
/// [`input_type`](super::SessionBuilder::input_type) gives.
#[expect(private_bounds, reason = "that seals it")]
pub trait Input: Recorded {}

impl<T: Recorded> Input for T {}

pub(super) trait Recorded: Sized + 'static {
    fn own_type() -> Option<Result<Type, SchemaError>>;

    fn to_record(&self, input: &Signal) -> Result<Flat, String>;

    fn of_record(input: &Signal, record: &Flat) -> Self;
}

impl<T: Wire> Recorded for T {
    fn own_type() -> Option<Result<Type, SchemaError>> {
        Some(Type::of::<T>())
    }

    fn to_record(&self, input: &Signal) -> Result<Flat, String> {
        let (record, fault) = quantise(&input.layout, self);
        fault_to_error(fault).map(|()| record)
    }

    fn of_record(input: &Signal, record: &Flat) -> Self {
        T::read(&mut Reader::new(&input.layout, record.all()))
    }
}

impl Recorded for Value {
    fn own_type() -> Option<Result<Type, SchemaError>> {
        None
    }

    fn to_record(&self, input: &Signal) -> Result<Flat, String> {
        self.check(input.description.ty()).map_err(|error| error.to_string())?;
        let mut record = Flat::default();
        fault_to_error(Writer::append(&input.layout, &mut record, |out| self.write(out)))
            .map(|()| record)
    }

    fn of_record(input: &Signal, record: &Flat) -> Self {
        input.value(record.all())
    }
}

pub(super) struct Types {
    /// The input's, and the state's if that is known.
    pub schema: Schema,
    pub input: Signal,
    pub state: Option<Codec>,
    /// Of the input, and of the state if the game hands one over.
    pub hashes: (u64, Option<u64>),
}

impl Types {
    /// A Rust type's own description counts before one that is given.
    pub fn new<I: Input, S: State>(
        input: Option<Type>,
        state: Option<Type>,
    ) -> Result<Self, SchemaError> {
        let missing = || SchemaError::new("inputs that are values need an `input_type`");
        let input =
            ComponentType::new("Input", I::own_type().transpose()?.or(input).ok_or_else(missing)?)
                .input();
        let ty = S::wire_type().transpose()?.or(state);
        let state = ty.clone().map(|ty| ComponentType::new("State", ty).resource());
        let hash = |part: Option<ComponentType>| {
            Schema::new(part).map(|it| XxHash64::oneshot(0, &it.to_bytes()))
        };
        let has_state = ty != Type::of::<()>().ok();
        let hashes = (hash(Some(input.clone()))?, Some(hash(state.clone())?).filter(|_| has_state));
        let schema = Schema::new(state.into_iter().chain([input]))?;
        let input = schema.input_signal().ok_or_else(missing)?.clone();
        Ok(Self { schema, input, state: ty.map(Codec::new).transpose()?, hashes })
    }
}
