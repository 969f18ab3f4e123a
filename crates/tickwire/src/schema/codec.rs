//! What [`Wire::encode`](super::Wire::encode) and `decode` do, for a type that is known only at run time.

use std::sync::Arc;

use super::compile::Compiler;
use super::flat::Flat;
use super::layout::Layout;
use super::packed::{pack_alone, unpack_alone};
use super::reader::Reader;
use super::writer::Writer;
use super::{SchemaError, Type, Value, ValueError};

/// Turns [`Value`]s of one type into the bytes that a Rust type with that description gives, and back.
#[derive(Debug, Clone)]
pub struct Codec {
    ty: Type,
    layout: Arc<Layout>,
}

impl Codec {
    /// Checks the type.
    pub fn new(ty: Type) -> Result<Self, SchemaError> {
        Ok(Self { layout: Compiler::default().component("value", &ty, false)?, ty })
    }

    /// The type of its values.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// It fails for a value of another type. A number outside its range becomes the nearest bound.
    pub fn encode(&self, value: &Value) -> Result<Vec<u8>, ValueError> {
        value.check(&self.ty)?;
        let mut record = Flat::default();
        Writer::append(&self.layout, &mut record, |out| value.write(out));
        Ok(pack_alone(&self.layout, record.all()))
    }

    /// It is safe on any bytes.
    pub fn decode(&self, bytes: &[u8]) -> Result<Value, ValueError> {
        let record = unpack_alone(&self.layout, bytes).map_err(|cause| {
            ValueError::new(format_args!("the bytes are no {}: {cause}", self.ty))
        })?;
        Ok(Value::read(&self.ty, &mut Reader::new(&self.layout, record.all())))
    }
}
