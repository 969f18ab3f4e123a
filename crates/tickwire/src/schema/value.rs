//! Values whose type is known only at run time.

use super::reader::Reader;
use super::writer::Writer;
use super::{Entity, Field, Name, Type, ValueError};

/// A value of some [`Type`], for tools and script languages.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A bool.
    Bool(bool),
    /// What a signed integer reads as. Any integer type accepts it.
    Int(i128),
    /// What an unsigned integer reads as. Any integer type accepts it.
    UInt(u128),
    /// A float of either width, or an angle.
    Float(f64),
    /// A string.
    String(String),
    /// A name.
    Name(Name),
    /// Plain bytes.
    Bytes(Vec<u8>),
    /// A reference to an entity.
    Entity(Entity),
    /// An option.
    Option(Option<Box<Value>>),
    /// The items of an array or a list, or the four floats of a rotation.
    List(Vec<Value>),
    /// The keys and values of a map.
    Map(Vec<(Value, Value)>),
    /// The fields of a struct, in order.
    Struct(Vec<Value>),
    /// The index of an enum's variant, and its fields in order.
    Variant(usize, Vec<Value>),
}

impl Value {
    /// Scales the numbers in the fields that are marked `fade`. `is_marked` says that this is inside one.
    pub(crate) fn fade(&mut self, ty: &Type, share: f64, is_marked: bool) {
        match (self, ty) {
            (Self::Float(number), _) if is_marked => *number *= share,
            (Self::Int(number), _) if is_marked => {
                *number = (*number as f64 * share).round() as i128
            }
            (Self::UInt(number), _) if is_marked => {
                *number = (*number as f64 * share).round() as u128
            }
            (Self::Option(Some(item)), Type::Option(ty)) => item.fade(ty, share, is_marked),
            (Self::List(items), Type::Array(ty, _) | Type::List(ty)) => {
                items.iter_mut().for_each(|item| item.fade(ty, share, is_marked));
            }
            (Self::Struct(values), Type::Struct { fields, .. }) => {
                fade_all(values, fields, share, is_marked)
            }
            (Self::Variant(index, values), Type::Enum { variants, .. }) => {
                fade_all(
                    values,
                    variants.get(*index).map_or(&[], |it| it.fields()),
                    share,
                    is_marked,
                );
            }
            _ => {}
        }
    }

    /// The value of `ty` that is zero, false or empty throughout.
    pub fn zero(ty: &Type) -> Self {
        let zeros = |fields: &[Field]| fields.iter().map(|field| Self::zero(&field.ty)).collect();
        match ty {
            Type::Bool => Self::Bool(false),
            Type::Int { signed: true, .. } => Self::Int(0),
            Type::Int { signed: false, .. } => Self::UInt(0),
            Type::Float { .. } | Type::Angle { .. } => Self::Float(0.0),
            Type::Rotation { .. } => Self::List([0.0, 0.0, 0.0, 1.0].map(Self::Float).into()),
            Type::String => Self::String(String::new()),
            Type::Name => Self::Name(Name::default()),
            Type::Bytes => Self::Bytes(Vec::new()),
            Type::Entity => Self::Entity(Entity::NONE),
            Type::Option(_) => Self::Option(None),
            Type::Array(item, len) => Self::List(vec![Self::zero(item); *len]),
            Type::List(_) => Self::List(Vec::new()),
            Type::Map(..) => Self::Map(Vec::new()),
            Type::Struct { fields, .. } => Self::Struct(zeros(fields)),
            Type::Enum { variants, .. } => Self::Variant(
                0,
                variants.first().map(|first| zeros(&first.fields)).unwrap_or_default(),
            ),
        }
    }

    pub(crate) fn check(&self, ty: &Type) -> Result<(), ValueError> {
        let check_items = |items: &[Self], ty: &Type| {
            let mut items = items.iter().enumerate();
            items.try_for_each(|(index, item)| {
                item.check(ty).map_err(|e| e.within(&format!("[{index}]")))
            })
        };
        match (ty, self) {
            (Type::Bool, Self::Bool(_))
            | (Type::Int { .. }, Self::Int(_) | Self::UInt(_))
            | (Type::Float { .. } | Type::Angle { .. }, Self::Float(_))
            | (Type::String, Self::String(_))
            | (Type::Name, Self::Name(_))
            | (Type::Bytes, Self::Bytes(_))
            | (Type::Entity, Self::Entity(_))
            | (Type::Option(_), Self::Option(None)) => Ok(()),
            (Type::Option(ty), Self::Option(Some(value))) => value.check(ty),
            (Type::Rotation { .. }, Self::List(items)) => {
                check_count(4, items).and_then(|()| check_items(items, &Type::F64))
            }
            (Type::Array(ty, len), Self::List(items)) => {
                check_count(*len, items).and_then(|()| check_items(items, ty))
            }
            (Type::List(ty), Self::List(items)) => check_items(items, ty),
            (Type::Map(key_type, value_type), Self::Map(entries)) => {
                entries.iter().try_for_each(|(key, value)| {
                    key.check(key_type).map_err(|e| e.within("[key]"))?;
                    value.check(value_type).map_err(|e| e.within("[]"))
                })
            }
            (Type::Struct { fields, .. }, Self::Struct(values)) => check_fields(fields, values),
            (Type::Enum { variants, .. }, Self::Variant(index, values)) => {
                match variants.get(*index) {
                    Some(variant) => {
                        check_fields(&variant.fields, values).map_err(|e| e.within(&variant.name))
                    }
                    None => Err(ValueError::new(format_args!("there is no variant {index}"))),
                }
            }
            _ => Err(ValueError::new(format_args!("expected {}", ty.noun()))),
        }
    }

    /// Writes a value that has passed [`Value::check`].
    pub(crate) fn write(&self, out: &mut Writer<'_, '_>) {
        let write_all = |values: &[Self], out: &mut Writer<'_, '_>| {
            values.iter().for_each(|value| value.write(out))
        };
        match self {
            Self::Bool(value) => out.bool(*value),
            Self::Int(value) => out.int(*value),
            Self::UInt(value) => out.uint(*value),
            Self::Float(value) => out.float(*value),
            Self::String(value) => out.bytes(value.as_bytes()),
            Self::Name(value) => out.name(value),
            Self::Bytes(value) => out.bytes(value),
            Self::Entity(value) => out.entity(*value),
            Self::Option(None) => out.variant(0, |_| {}),
            Self::Option(Some(value)) => out.variant(1, |out| value.write(out)),
            Self::List(items) => out.items(items, Self::write),
            Self::Map(entries) => out.entries(entries, |(key, value), out| {
                key.write(out);
                value.write(out);
            }),
            Self::Struct(values) => write_all(values, out),
            Self::Variant(index, values) => out.variant(*index, |out| write_all(values, out)),
        }
    }

    pub(crate) fn read(ty: &Type, input: &mut Reader<'_>) -> Self {
        let read_fields = |fields: &[Field], input: &mut Reader<'_>| {
            fields.iter().map(|field| Self::read(&field.ty, input)).collect()
        };
        let read_array = |ty: &Type, len: usize, input: &mut Reader<'_>| {
            let mut items = input.items();
            Self::List(
                (0..len).map(|index| items.get(index, |input| Self::read(ty, input))).collect(),
            )
        };
        match ty {
            Type::Bool => Self::Bool(input.bool()),
            Type::Int { signed: true, .. } => Self::Int(input.int()),
            Type::Int { signed: false, .. } => Self::UInt(input.int() as u128),
            Type::Float { bits: 32, .. } => Self::Float((input.float() as f32).into()),
            Type::Float { .. } | Type::Angle { .. } => Self::Float(input.float()),
            Type::Rotation { .. } => read_array(&Type::F64, 4, input),
            Type::String => Self::String(input.string()),
            Type::Name => Self::Name(input.name()),
            Type::Bytes => Self::Bytes(input.bytes().to_vec()),
            Type::Entity => Self::Entity(input.entity()),
            Type::Option(ty) => Self::Option(
                input.variant(|index, input| (index == 1).then(|| Self::read(ty, input).into())),
            ),
            Type::Array(ty, len) => read_array(ty, *len, input),
            Type::List(ty) => Self::List(input.items().collect(|input| Self::read(ty, input))),
            Type::Map(key, value) => Self::Map(
                input.items().collect(|input| (Self::read(key, input), Self::read(value, input))),
            ),
            Type::Struct { fields, .. } => Self::Struct(read_fields(fields, input)),
            Type::Enum { variants, .. } => input.variant(|index, input| {
                Self::Variant(index, read_fields(&variants[index].fields, input))
            }),
        }
    }
}

fn check_count(expected: usize, values: &[Value]) -> Result<(), ValueError> {
    if values.len() == expected {
        return Ok(());
    }
    Err(ValueError::new(format_args!("expected {expected} values, found {}", values.len())))
}

fn check_fields(fields: &[Field], values: &[Value]) -> Result<(), ValueError> {
    check_count(fields.len(), values)?;
    let mut pairs = fields.iter().zip(values);
    pairs.try_for_each(|(field, value)| value.check(&field.ty).map_err(|e| e.within(&field.name)))
}

fn fade_all(values: &mut [Value], fields: &[Field], share: f64, is_marked: bool) {
    for (value, field) in values.iter_mut().zip(fields) {
        value.fade(&field.ty, share, is_marked || field.fade);
    }
}
