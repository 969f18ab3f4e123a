//! Types as data: what the derive produces, and what tools and script languages build by hand.

use std::fmt;
use std::ops::RangeInclusive;

use super::{Field, SchemaError, Variant, Wire};

/// The description of a value. Match on it to read one; use the functions below to build one.
///
/// Limits are checked when the type joins a [`Schema`](super::Schema).
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Type {
    /// True or false.
    Bool,
    /// A whole number.
    #[non_exhaustive]
    Int {
        /// From 1 to 128.
        bits: u8,
        /// Whether it can be negative.
        signed: bool,
        /// The values that it may take, if fewer than its bits allow.
        range: Option<RangeInclusive<i128>>,
    },
    /// A floating-point number.
    #[non_exhaustive]
    Float {
        /// 32 or 64.
        bits: u8,
        /// It travels as the nearest multiple of this, or exactly if there is none.
        step: Option<f64>,
        /// The values that it may take.
        range: Option<RangeInclusive<f64>>,
    },
    /// An angle that wraps. It arrives within half a turn of zero.
    #[non_exhaustive]
    Angle {
        /// A turn has 2 to this power of steps. From 2 to 32.
        bits: u8,
        /// Degrees, not radians.
        degrees: bool,
    },
    /// A unit quaternion, as x, y, z and w. Its smallest three parts travel.
    #[non_exhaustive]
    Rotation {
        /// Bits for each of the three. From 4 to 24.
        bits: u8,
    },
    /// UTF-8 text.
    String,
    /// Text that is sent once, then by number: a [`Name`](super::Name).
    Name,
    /// Plain bytes.
    Bytes,
    /// A reference to an entity.
    Entity,
    /// A value or none.
    Option(Box<Type>),
    /// A fixed number of items. Vectors are arrays of numbers.
    Array(Box<Type>, usize),
    /// Any number of items.
    List(Box<Type>),
    /// Keys and their values.
    Map(Box<Type>, Box<Type>),
    /// Named fields.
    #[non_exhaustive]
    Struct {
        /// The type's name; empty for a tuple.
        name: String,
        /// The fields, in order.
        fields: Vec<Field>,
    },
    /// One of several variants.
    #[non_exhaustive]
    Enum {
        /// The type's name.
        name: String,
        /// The variants, in order.
        variants: Vec<Variant>,
    },
}

impl Type {
    /// An exact `f32`.
    pub const F32: Self = Self::Float { bits: 32, step: None, range: None };
    /// An exact `f64`.
    pub const F64: Self = Self::Float { bits: 64, step: None, range: None };

    /// The description of a Rust type.
    pub fn of<T: Wire>() -> Result<Self, SchemaError> {
        T::describe(0)
    }

    /// An unsigned integer of 1 to 128 bits.
    pub const fn unsigned(bits: u8) -> Self {
        Self::Int { bits, signed: false, range: None }
    }

    /// A signed integer of 1 to 128 bits.
    pub const fn signed(bits: u8) -> Self {
        Self::Int { bits, signed: true, range: None }
    }

    /// An angle in radians, with 2 to the power of `bits` steps to a turn.
    pub const fn radians(bits: u8) -> Self {
        Self::Angle { bits, degrees: false }
    }

    /// An angle in degrees, with 2 to the power of `bits` steps to a turn.
    pub const fn degrees(bits: u8) -> Self {
        Self::Angle { bits, degrees: true }
    }

    /// A rotation that takes `bits` for each of three parts.
    pub const fn rotation(bits: u8) -> Self {
        Self::Rotation { bits }
    }

    /// An `item` or none.
    pub fn option(item: Self) -> Self {
        Self::Option(item.into())
    }

    /// Exactly `len` items.
    pub fn array(item: Self, len: usize) -> Self {
        Self::Array(item.into(), len)
    }

    /// Any number of items. A list of `u8` is [`Type::Bytes`], as `Vec<u8>` is.
    pub fn list(item: Self) -> Self {
        if item == Self::unsigned(8) { Self::Bytes } else { Self::List(item.into()) }
    }

    /// Keys and their values.
    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(key.into(), value.into())
    }

    /// A struct.
    pub fn structure(name: impl Into<String>, fields: impl IntoIterator<Item = Field>) -> Self {
        Self::Struct { name: name.into(), fields: fields.into_iter().collect() }
    }

    /// An enum.
    pub fn enumeration(
        name: impl Into<String>,
        variants: impl IntoIterator<Item = Variant>,
    ) -> Self {
        Self::Enum { name: name.into(), variants: variants.into_iter().collect() }
    }

    /// Rounds this float, or the floats in this container, to multiples of `step`.
    pub fn with_step(mut self, step: f64) -> Result<Self, SchemaError> {
        match self.innermost() {
            Self::Float { step: slot, .. } => *slot = Some(step),
            other => return Err(other.takes_no("step", "floats")),
        }
        Ok(self)
    }

    /// Limits this number, or the numbers in this container, to whole bounds.
    pub fn with_range(mut self, range: RangeInclusive<i128>) -> Result<Self, SchemaError> {
        match self.innermost() {
            Self::Int { range: slot, .. } => *slot = Some(range),
            Self::Float { range: slot, .. } => {
                *slot = Some(*range.start() as f64..=*range.end() as f64);
            }
            other => return Err(other.takes_no("range", "numbers")),
        }
        Ok(self)
    }

    /// Limits this float, or the floats in this container.
    pub fn with_float_range(mut self, range: RangeInclusive<f64>) -> Result<Self, SchemaError> {
        match self.innermost() {
            Self::Float { range: slot, .. } => *slot = Some(range),
            other => return Err(other.takes_no("range with fractions", "floats")),
        }
        Ok(self)
    }

    /// Turns the floats in this type into `angle`.
    #[doc(hidden)]
    pub fn with_angle(mut self, angle: Self) -> Result<Self, SchemaError> {
        match self.innermost() {
            float @ Self::Float { .. } => *float = angle,
            other => return Err(other.takes_no("angle", "floats")),
        }
        Ok(self)
    }

    /// Turns the four floats in this type into a rotation.
    #[doc(hidden)]
    pub fn with_rotation(self, bits: u8) -> Result<Self, SchemaError> {
        Ok(match self {
            Self::Rotation { .. } => Self::rotation(bits),
            Self::Array(item, 4) if matches!(*item, Self::Float { .. }) => Self::rotation(bits),
            Self::Array(item, len) => Self::array(item.with_rotation(bits)?, len),
            Self::Option(item) => Self::option(item.with_rotation(bits)?),
            Self::List(item) => Self::list(item.with_rotation(bits)?),
            Self::Map(key, value) => Self::map(*key, value.with_rotation(bits)?),
            other => return Err(other.takes_no("rotation", "quaternions and [f32; 4]")),
        })
    }

    fn innermost(&mut self) -> &mut Self {
        match self {
            Self::Option(item) | Self::Array(item, _) | Self::List(item) | Self::Map(_, item) => {
                item.innermost()
            }
            other => other,
        }
    }

    fn takes_no(&self, what: &str, only: &str) -> SchemaError {
        SchemaError::new(format_args!("{} takes no {what}; only {only} do", self.noun()))
    }

    /// What to call a value of this type in a message.
    pub(crate) fn noun(&self) -> &'static str {
        match self {
            Self::Bool => "a bool",
            Self::Int { .. } => "an integer",
            Self::Float { .. } => "a float",
            Self::Angle { .. } => "an angle",
            Self::Rotation { .. } => "a rotation",
            Self::String => "a string",
            Self::Name => "a name",
            Self::Bytes => "a run of bytes",
            Self::Entity => "an entity",
            Self::Option(_) => "an option",
            Self::Array(..) => "an array",
            Self::List(_) => "a list",
            Self::Map(..) => "a map",
            Self::Struct { .. } => "a struct",
            Self::Enum { .. } => "an enum",
        }
    }
}

/// A short form for people. A struct or an enum is only named.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Int { bits, signed, range } => {
                write!(f, "{}{bits}", if *signed { 'i' } else { 'u' })?;
                range.iter().try_for_each(|range| write!(f, " in {range:?}"))
            }
            Self::Float { bits, step, range } => {
                write!(f, "f{bits}")?;
                range.iter().try_for_each(|range| write!(f, " in {range:?}"))?;
                step.iter().try_for_each(|step| write!(f, " by {step}"))
            }
            Self::Angle { bits, degrees } => {
                write!(f, "{} of {bits} bits", if *degrees { "degrees" } else { "radians" })
            }
            Self::Rotation { bits } => write!(f, "rotation of {bits} bits"),
            Self::String => f.write_str("String"),
            Self::Name => f.write_str("Name"),
            Self::Bytes => f.write_str("bytes"),
            Self::Entity => f.write_str("Entity"),
            Self::Option(item) => write!(f, "Option<{item}>"),
            Self::Array(item, len) => write!(f, "[{item}; {len}]"),
            Self::List(item) => write!(f, "[{item}]"),
            Self::Map(key, value) => write!(f, "Map<{key}, {value}>"),
            Self::Struct { name, .. } if name.is_empty() => f.write_str("tuple"),
            Self::Struct { name, .. } | Self::Enum { name, .. } => name.escape_debug().fmt(f),
        }
    }
}
