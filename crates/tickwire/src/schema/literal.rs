//! A field's default as bytes in a schema. The value is checked against its type afterwards.

use super::{Entity, MAX_DEPTH, Value};
use crate::wire::bytes::{ByteReader, Malformed, put_prefixed, put_varint};

pub(super) fn put(out: &mut Vec<u8>, value: &Value) {
    let mut tagged = |tag: u8, numbers: &[u64]| {
        out.push(tag);
        numbers.iter().for_each(|&number| put_varint(out, number));
    };
    match value {
        Value::Bool(value) => tagged(0, &[(*value).into()]),
        Value::Int(value) => tagged(1, &[*value as u64, (value >> 64) as u64]),
        Value::UInt(value) => tagged(2, &[*value as u64, (value >> 64) as u64]),
        Value::Float(value) => tagged(3, &[value.to_bits().swap_bytes()]),
        Value::Entity(value) => tagged(4, &[value.bits()]),
        Value::String(_) => tagged(5, &[]),
        Value::Name(_) => tagged(6, &[]),
        Value::Bytes(_) => tagged(7, &[]),
        Value::Option(value) => tagged(8, &[value.is_some().into()]),
        Value::List(items) => tagged(9, &[items.len() as u64]),
        Value::Map(entries) => tagged(10, &[entries.len() as u64]),
        Value::Struct(fields) => tagged(11, &[fields.len() as u64]),
        Value::Variant(index, fields) => tagged(12, &[*index as u64, fields.len() as u64]),
    }
    match value {
        Value::String(text) => put_prefixed(out, text.as_bytes()),
        Value::Name(name) => put_prefixed(out, name.as_bytes()),
        Value::Bytes(bytes) => put_prefixed(out, bytes),
        Value::Option(Some(value)) => put(out, value),
        Value::List(items) | Value::Struct(items) | Value::Variant(_, items) => {
            items.iter().for_each(|item| put(out, item))
        }
        Value::Map(entries) => {
            entries.iter().flat_map(|(key, value)| [key, value]).for_each(|item| put(out, item))
        }
        _ => {}
    }
}

/// Each value takes one of `items_left`.
pub(super) fn read(
    input: &mut ByteReader<'_>,
    items_left: &mut usize,
    depth: u32,
) -> Result<Value, Malformed> {
    let left = items_left.checked_sub(1).filter(|_| depth <= MAX_DEPTH + 1);
    *items_left = left.ok_or(Malformed("a default is too large"))?;
    let mut inner = |input: &mut ByteReader<'_>| read(input, items_left, depth + 1);
    let wide = |input: &mut ByteReader<'_>| {
        Ok::<_, Malformed>(u128::from(input.varint()?) | u128::from(input.varint()?) << 64)
    };
    let mut items = |input: &mut ByteReader<'_>| {
        (0..input.varint()?).map(|_| inner(input)).collect::<Result<Vec<_>, _>>()
    };
    Ok(match input.byte()? {
        0 => Value::Bool(input.varint()? != 0),
        1 => Value::Int(wide(input)? as i128),
        2 => Value::UInt(wide(input)?),
        3 => Value::Float(f64::from_bits(input.varint()?.swap_bytes())),
        4 => Value::Entity(Entity::from_bits(input.varint()?)),
        5 => Value::String(input.text()?.into()),
        6 => Value::Name(input.text()?.into()),
        7 => Value::Bytes(input.prefixed()?.into()),
        8 => Value::Option(items(input)?.pop().map(Box::new)),
        9 => Value::List(items(input)?),
        10 => {
            let entries = (0..input.varint()?).map(|_| Ok((inner(input)?, inner(input)?)));
            Value::Map(entries.collect::<Result<_, Malformed>>()?)
        }
        11 => Value::Struct(items(input)?),
        12 => Value::Variant(input.varint()?.try_into().unwrap_or(usize::MAX), items(input)?),
        _ => return Err(Malformed("a default is unknown to this build")),
    })
}
