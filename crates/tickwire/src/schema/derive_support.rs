//! What the code from `#[derive(Wire)]` calls. None of it is part of the API.

use super::compile::Compiler;
use super::flat::Flat;
pub use super::reader::Reader;
pub use super::wire_trait::deeper;
pub use super::writer::Writer;
use super::{SchemaError, Type, Value, Wire};

/// Calls that compile only if an attribute suits the field's type.
pub mod needs {
    use crate::schema::wire_trait::{HoldsFloats, HoldsNumbers, HoldsRotations, IsPosition};

    pub fn floats<T: HoldsFloats>() {}
    pub fn numbers<T: HoldsNumbers>() {}
    pub fn rotations<T: HoldsRotations>() {}
    pub fn position<T: IsPosition>() {}
}

/// A number of any type in an attribute.
#[diagnostic::on_unimplemented(message = "write a number here, not `{Self}`")]
pub trait Bound: Copy {
    fn float(self) -> f64;

    fn whole(self) -> Option<i128> {
        None
    }
}

macro_rules! whole_bounds {
    ($($rust:ty),*) => {$(
        impl Bound for $rust {
            fn float(self) -> f64 {
                self as f64
            }

            fn whole(self) -> Option<i128> {
                self.try_into().ok()
            }
        }
    )*};
}

whole_bounds!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128);

impl Bound for f64 {
    fn float(self) -> f64 {
        self
    }
}

impl Bound for f32 {
    /// Through its decimal form, so that a constant `0.01_f32` means the same as `0.01`.
    fn float(self) -> f64 {
        self.to_string().parse().unwrap_or(self.into())
    }
}

pub fn with_bounds(ty: Type, min: impl Bound, max: impl Bound) -> Result<Type, SchemaError> {
    match (min.whole(), max.whole()) {
        (Some(min), Some(max)) => ty.with_range(min..=max),
        _ => ty.with_float_range(min.float()..=max.float()),
    }
}

/// A field's default as it would travel.
pub fn default_of<T: Wire>(ty: &Type, value: T) -> Result<Value, SchemaError> {
    let (layout, mut record) =
        (Compiler::default().component("default", ty, false)?, Flat::default());
    match Writer::append(&layout, &mut record, |out| value.write(out)) {
        Some(_) => Err(SchemaError::new("the default is out of range or not a number")),
        None => Ok(Value::read(ty, &mut Reader::new(&layout, record.all()))),
    }
}
