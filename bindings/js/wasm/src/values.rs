//! Values, which both sides read by their type.

use tickwire::Entity;
use tickwire::schema::{Field, Type, Value};

use crate::bytes::{Reader, Writer};
use crate::types::NUMBER_BITS;

pub fn write(ty: &Type, value: &Value, out: &mut Writer) {
    let write_fields = |fields: &[Field], values: &[Value], out: &mut Writer| {
        fields.iter().zip(values).for_each(|(field, value)| write(field.ty(), value, out));
    };
    match (ty, value) {
        (Type::Int { bits: ..=NUMBER_BITS, .. }, _) | (_, Value::Float(_)) => {
            _ = out.number(number(value))
        }
        (_, Value::Int(int)) => _ = out.raw(&int.to_le_bytes()),
        (_, Value::UInt(int)) => _ = out.raw(&int.to_le_bytes()),
        (_, Value::Bool(flag)) => _ = out.flag(*flag),
        (_, Value::String(text)) => _ = out.text(text),
        (_, Value::Name(name)) => _ = out.text(name.as_str()),
        (_, Value::Bytes(bytes)) => _ = out.bytes(bytes),
        (_, Value::Entity(entity)) => write_entity(*entity, out),
        (Type::Option(ty), Value::Option(item)) => {
            out.flag(item.is_some());
            if let Some(item) = item {
                write(ty, item, out);
            }
        }
        (Type::List(ty), Value::List(items)) => {
            out.count(items.len());
            items.iter().for_each(|item| write(ty, item, out));
        }
        (Type::Array(ty, _), Value::List(items)) => {
            items.iter().for_each(|item| write(ty, item, out))
        }
        (Type::Rotation { .. }, Value::List(items)) => {
            items.iter().for_each(|item| _ = out.number(number(item)))
        }
        (Type::Map(key_type, value_type), Value::Map(entries)) => {
            out.count(entries.len());
            for (key, value) in entries {
                write(key_type, key, out);
                write(value_type, value, out);
            }
        }
        (Type::Struct { fields, .. }, Value::Struct(values)) => write_fields(fields, values, out),
        (Type::Enum { variants, .. }, Value::Variant(index, values)) => {
            write_fields(variants[*index].fields(), values, out.count(*index));
        }
        _ => unreachable!("the library checks every value against its type"),
    }
}

pub fn write_entity(entity: Entity, out: &mut Writer) {
    out.number(entity.id().map_or(-1.0, f64::from));
}

/// What stands for a value in a typed array.
pub fn number(value: &Value) -> f64 {
    match value {
        Value::Float(float) => *float,
        Value::Int(int) => *int as i64 as f64,
        Value::UInt(int) => *int as u64 as f64,
        Value::Bool(flag) => u8::from(*flag).into(),
        _ => f64::NAN,
    }
}

pub fn read(ty: &Type, input: &mut Reader<'_>) -> Value {
    let read_fields = |fields: &[Field], input: &mut Reader<'_>| {
        fields.iter().map(|field| read(field.ty(), input)).collect()
    };
    match ty {
        Type::Bool => Value::Bool(input.flag()),
        Type::Int { bits, signed, .. } => {
            let is_wide = *bits > NUMBER_BITS;
            let int = if is_wide {
                i128::from_le_bytes(input.raw())
            } else {
                (input.number() as i64).into()
            };
            // A number below zero has to meet the range's check as what it is.
            if *signed || (int < 0 && !is_wide) {
                Value::Int(int)
            } else {
                Value::UInt(int as u128)
            }
        }
        // The server keeps no more than this between ticks either.
        Type::Float { bits: 32, .. } => Value::Float((input.number() as f32).into()),
        Type::String => Value::String(input.text().into()),
        Type::Name => Value::Name(input.text().into()),
        Type::Bytes => Value::Bytes(input.bytes().into()),
        Type::Entity => Value::Entity(match input.number() {
            id @ 0.0.. => Entity::from_id(id as u32),
            _ => Entity::NONE,
        }),
        Type::Rotation { .. } => Value::List((0..4).map(|_| read(&Type::F32, input)).collect()),
        Type::Option(item) => Value::Option(input.flag().then(|| read(item, input).into())),
        Type::Array(item, len) => Value::List((0..*len).map(|_| read(item, input)).collect()),
        Type::List(item) => Value::List(input.list(|input| read(item, input))),
        Type::Map(key, value) => {
            Value::Map(input.list(|input| (read(key, input), read(value, input))))
        }
        Type::Struct { fields, .. } => Value::Struct(read_fields(fields, input)),
        Type::Enum { variants, .. } => {
            let index = input.count();
            Value::Variant(index, read_fields(variants[index].fields(), input))
        }
        _ => Value::Float(input.number()),
    }
}
