//! The arguments of an operator. As a type they are a list of one enum, whose variant is the tag.

use super::{Entity, Field, Type, Value, Variant};

/// One argument of an [`Operator`](crate::Operator).
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Arg {
    /// True or false.
    Bool(bool),
    /// A whole number. A small one takes few bits.
    Int(i64),
    /// An exact number. One that an `f32` can hold takes half the bits.
    Float(f64),
    /// Text.
    String(String),
    /// Three exact numbers.
    Vector([f32; 3]),
    /// A unit quaternion as x, y, z and w, right to within 0.01 degrees.
    Orientation([f32; 4]),
    /// An entity.
    Entity(Entity),
    /// Plain bytes.
    Bytes(Vec<u8>),
}

pub(super) fn list_type() -> Type {
    let variants = [
        ("Bool", Type::Bool),
        ("Int", Type::signed(64)),
        ("Single", Type::F32),
        ("Double", Type::F64),
        ("String", Type::String),
        ("Vector", Type::array(Type::F32, 3)),
        ("Orientation", Type::rotation(16)),
        ("Entity", Type::Entity),
        ("Bytes", Type::Bytes),
    ];
    let variants = variants.map(|(name, ty)| Variant::new(name, [Field::new("0", ty)]));
    Type::list(Type::enumeration("Arg", variants))
}

impl Arg {
    /// As an item of an operator's list.
    pub(crate) fn to_item(&self) -> Value {
        let floats =
            |all: &[f32]| Value::List(all.iter().map(|&it| Value::Float(it.into())).collect());
        let (variant, value) = match self {
            Self::Bool(value) => (0, Value::Bool(*value)),
            Self::Int(value) => (1, Value::Int((*value).into())),
            Self::Float(value) if f64::from(*value as f32) == *value => (2, Value::Float(*value)),
            Self::Float(value) => (3, Value::Float(*value)),
            Self::String(text) => (4, Value::String(text.clone())),
            Self::Vector(vector) => (5, floats(vector)),
            Self::Orientation(quaternion) => (6, floats(quaternion)),
            Self::Entity(entity) => (7, Value::Entity(*entity)),
            Self::Bytes(bytes) => (8, Value::Bytes(bytes.clone())),
        };
        Value::Variant(variant, vec![value])
    }

    /// What to call it in a message.
    pub(crate) fn noun(&self) -> &'static str {
        match self {
            Self::Bool(_) => "a bool",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::String(_) => "a string",
            Self::Vector(_) => "a vector",
            Self::Orientation(_) => "an orientation",
            Self::Entity(_) => "an entity",
            Self::Bytes(_) => "a run of bytes",
        }
    }
}
