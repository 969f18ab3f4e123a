//! Values as a trace writes them.

use std::fmt::Write;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::value::RawValue;
use tickwire::Entity;
use tickwire::schema::{Field, Type, Value};

use super::{Object, parse, quoted, unexpected};

/// The largest whole number up to which an `f64` holds them all.
const MAX_EXACT: f64 = (1_u64 << 53) as f64;

pub fn read(ty: &Type, json: &RawValue) -> Result<Value> {
    let items = |ty: &Type, len: Option<usize>| {
        let items: Vec<&RawValue> = parse(json, "a list")?;
        if let Some(len) = len.filter(|&len| len != items.len()) {
            bail!("expected {len} items, found {}", items.len());
        }
        let items = items
            .into_iter()
            .enumerate()
            .map(|(index, item)| read(ty, item).with_context(|| format!("item {index}")));
        items.collect::<Result<_>>().map(Value::List)
    };
    Ok(match ty {
        Type::Bool => Value::Bool(parse(json, "true or false")?),
        Type::Int { bits, signed, .. } => read_int(*bits, *signed, json)?,
        Type::Float { bits, step, .. } => Value::Float(read_float(*bits, *step, json)?),
        Type::Angle { .. } => Value::Float(read_float(64, Some(1.0), json)?),
        Type::Rotation { .. } => items(&Type::F64, Some(4))?,
        Type::String => Value::String(parse(json, "a string")?),
        Type::Name => Value::Name(parse::<String>(json, "a string")?.into()),
        Type::Bytes => Value::Bytes(parse(json, "a list of bytes")?),
        Type::Entity => Value::Entity(
            parse::<Option<u32>>(json, "an id or null")?.map_or(Entity::NONE, Entity::from_id),
        ),
        Type::Option(_) if json.get() == "null" => Value::Option(None),
        Type::Option(item) if can_be_null(item) => {
            let [inner] = parse(json, "null or a list of one item")?;
            Value::Option(Some(read(item, inner)?.into()))
        }
        Type::Option(item) => Value::Option(Some(read(item, json)?.into())),
        Type::Array(item, len) => items(item, Some(*len))?,
        Type::List(item) => items(item, None)?,
        Type::Map(keys, values) => {
            let entries: Vec<[&RawValue; 2]> = parse(json, "a list of pairs")?;
            Value::Map(
                entries
                    .into_iter()
                    .map(|[key, value]| Ok((read(keys, key)?, read(values, value)?)))
                    .collect::<Result<_>>()?,
            )
        }
        Type::Struct { fields, .. } => Value::Struct(read_struct(fields, json)?),
        Type::Enum { variants, .. } => {
            let object: Object<'_> = parse(json, "an object with one variant")?;
            let Some((name, fields)) = object.first_key_value().filter(|_| object.len() == 1)
            else {
                return Err(unexpected(json, "an object with one variant"));
            };
            let index = variants.iter().position(|variant| variant.name() == name);
            let index = index.ok_or_else(|| anyhow!("there is no variant {}", quoted(name)))?;
            Value::Variant(index, read_struct(variants[index].fields(), fields)?)
        }
        _ => bail!("this build can't read that type"),
    })
}

/// Inside an option, such a value is put in a list, to tell it from none.
fn can_be_null(ty: &Type) -> bool {
    matches!(ty, Type::Option(_) | Type::Entity)
}

fn read_struct(fields: &[Field], json: &RawValue) -> Result<Vec<Value>> {
    let mut values: Vec<_> = fields.iter().map(|field| Value::zero(field.ty())).collect();
    assign(fields, |name| fields.iter().position(|field| field.name() == name), &mut values, json)?;
    Ok(values)
}

/// Sets the fields that an object names.
pub fn assign(
    fields: &[Field],
    find: impl Fn(&str) -> Option<usize>,
    values: &mut [Value],
    json: &RawValue,
) -> Result<()> {
    for (name, json) in parse::<Object<'_>>(json, "an object of fields")? {
        let index = find(&name).ok_or_else(|| anyhow!("there is no field {}", quoted(&name)))?;
        values[index] =
            read(fields[index].ty(), json).with_context(|| format!("field {}", quoted(&name)))?;
    }
    Ok(())
}

fn read_int(bits: u8, signed: bool, json: &RawValue) -> Result<Value> {
    let text = json.get();
    // Some languages write every number as a float.
    let whole_float =
        || text.parse().ok().filter(|value: &f64| value.fract() == 0.0 && value.abs() <= MAX_EXACT);
    let most = u128::MAX >> (128 - bits) >> u8::from(signed);
    if signed {
        let (range, value) = (
            !(most as i128)..=most as i128,
            text.parse().ok().or(whole_float().map(|value| value as i128)),
        );
        let wanted =
            || unexpected(json, &format!("a whole number from {} to {most}", range.start()));
        return value.filter(|value| range.contains(value)).map(Value::Int).ok_or_else(wanted);
    }
    let value = text
        .parse()
        .ok()
        .or_else(|| whole_float().filter(|&value| value >= 0.0).map(|value| value as u128));
    value
        .filter(|&value| value <= most)
        .map(Value::UInt)
        .ok_or_else(|| unexpected(json, &format!("a whole number from 0 to {most}")))
}

fn read_float(bits: u8, step: Option<f64>, json: &RawValue) -> Result<f64> {
    let value = match json.get() {
        r#""NaN""# if step.is_none() => return Ok(f64::NAN),
        r#""inf""# if step.is_none() => return Ok(f64::INFINITY),
        r#""-inf""# if step.is_none() => return Ok(f64::NEG_INFINITY),
        text if bits == 32 => text.parse::<f32>().map(f64::from),
        text => text.parse(),
    };
    match value {
        Ok(value) if step.is_some_and(|step| (value / step).abs() > MAX_EXACT) => {
            Err(unexpected(json, "a number within 2^53 steps of zero"))
        }
        Ok(value) if value.is_finite() => Ok(value),
        _ => Err(unexpected(json, &format!("a number that fits an f{bits}"))),
    }
}

/// Whether `got` is `sent` after rounding. With `exactly`, not even rounding may differ.
pub fn matches(ty: &Type, sent: &Value, got: &Value, exactly: bool) -> bool {
    let all = |types: &mut dyn Iterator<Item = &Type>, sent: &[Value], got: &[Value]| {
        sent.len() == got.len()
            && types
                .zip(sent.iter().zip(got))
                .all(|(ty, (sent, got))| matches(ty, sent, got, exactly))
    };
    match (ty, sent, got) {
        (_, Value::Float(sent), Value::Float(got))
            if sent.to_bits() == got.to_bits() || sent.is_nan() && got.is_nan() =>
        {
            true
        }
        (Type::Float { bits, step: Some(step), .. }, Value::Float(sent), Value::Float(got))
            if !exactly =>
        {
            let precision = if *bits == 32 { f32::EPSILON.into() } else { f64::EPSILON };
            (sent - got).abs() <= step / 2.0 + 2.0 * precision * sent.abs().max(*step)
        }
        (Type::Angle { bits, degrees, .. }, Value::Float(sent), Value::Float(got)) if !exactly => {
            let turns = (sent - got) / if *degrees { 360.0 } else { std::f64::consts::TAU };
            (turns - turns.round()).abs() <= 0.500_001 / 2_f64.powi((*bits).into())
        }
        (_, Value::Float(_), Value::Float(_)) => false,
        (Type::Rotation { bits, .. }, Value::List(sent), Value::List(got)) if !exactly => {
            let dot =
                |a: &[Value], b: &[Value]| -> f64 {
                    a.iter()
                        .zip(b)
                        .map(|pair| {
                            if let (Value::Float(a), Value::Float(b)) = pair { a * b } else { 0.0 }
                        })
                        .sum()
                };
            dot(sent, got).abs()
                >= dot(sent, sent).sqrt() * (1.0 - 4_f64.powi(2 - i32::from(*bits)))
        }
        (Type::Option(item), Value::Option(Some(sent)), Value::Option(Some(got))) => {
            matches(item, sent, got, exactly)
        }
        (Type::Array(item, _) | Type::List(item), Value::List(sent), Value::List(got)) => {
            all(&mut std::iter::repeat(&**item), sent, got)
        }
        (Type::Map(keys, values), Value::Map(sent), Value::Map(got)) => {
            let same = |a: &(Value, Value), b: &(Value, Value)| {
                matches(keys, &a.0, &b.0, exactly) && matches(values, &a.1, &b.1, exactly)
            };
            // A map arrives in an order of its own.
            sent.len() == got.len()
                && sent.iter().zip(got).all(|(entry, beside)| {
                    same(entry, beside) || got.iter().any(|other| same(entry, other))
                })
        }
        (Type::Struct { fields, .. }, Value::Struct(sent), Value::Struct(got)) => {
            all(&mut fields.iter().map(Field::ty), sent, got)
        }
        (Type::Enum { variants, .. }, Value::Variant(index, sent), Value::Variant(other, got)) => {
            index == other && all(&mut variants[*index].fields().iter().map(Field::ty), sent, got)
        }
        _ => sent == got,
    }
}

pub fn write_text(out: &mut String, text: &str) {
    out.push_str(&without_controls(&serde_json::Value::from(text).to_string()));
}

/// Escapes the control characters that JSON lets through, and that a terminal would obey.
pub fn without_controls(json: &str) -> String {
    json.chars().fold(String::new(), |mut out, c| {
        if c.is_control() {
            _ = write!(out, "\\u{:04x}", c as u32)
        } else {
            out.push(c)
        }
        out
    })
}

pub fn write(out: &mut String, ty: &Type, value: &Value) {
    match (ty, value) {
        (_, Value::Bool(value)) => _ = write!(out, "{value}"),
        (_, Value::Int(value)) => _ = write!(out, "{value}"),
        (_, Value::UInt(value)) => _ = write!(out, "{value}"),
        (_, Value::Float(value)) => {
            write_float(out, *value, matches!(ty, Type::Float { bits: 32, .. }))
        }
        (_, Value::String(text)) => write_text(out, text),
        (_, Value::Name(name)) => write_text(out, name),
        (_, Value::Bytes(bytes)) => write_list(out, bytes, |out, byte| _ = write!(out, "{byte}")),
        (_, Value::Entity(entity)) if let Some(id) = entity.id() => _ = write!(out, "{id}"),
        (Type::Option(item), Value::Option(Some(value))) if can_be_null(item) => {
            write_list(out, [value], |out, value| write(out, item, value))
        }
        (Type::Option(item), Value::Option(Some(value))) => write(out, item, value),
        (Type::Array(item, _) | Type::List(item), Value::List(items)) => {
            write_list(out, items, |out, value| write(out, item, value))
        }
        (_, Value::List(parts)) => write_list(out, parts, |out, part| write(out, &Type::F64, part)),
        (Type::Map(keys, values), Value::Map(entries)) => {
            write_list(out, entries, |out, (key, value)| {
                write_list(out, [(keys, key), (values, value)], |out, (ty, value)| {
                    write(out, ty, value)
                });
            })
        }
        (Type::Struct { fields, .. }, Value::Struct(values)) => {
            write_fields(out, fields.iter().zip(values))
        }
        (Type::Enum { variants, .. }, Value::Variant(index, values)) => {
            write_object(
                out,
                [(variants[*index].name(), variants[*index].fields())],
                |out, fields| write_fields(out, fields.iter().zip(values)),
            );
        }
        _ => out.push_str("null"),
    }
}

/// The fewest digits that read back as the same number.
fn write_float(out: &mut String, value: f64, single: bool) {
    _ = match value {
        _ if !value.is_finite() => write!(out, "\"{value}\""),
        // Many readers take `-0` for the integer zero.
        _ if value.fract() == 0.0
            && value.abs() < 1e7
            && value.to_bits() != (-0.0_f64).to_bits() =>
        {
            write!(out, "{value}")
        }
        _ if single => write!(out, "{:?}", value as f32),
        _ => write!(out, "{value:?}"),
    };
}

pub fn write_fields<'a>(out: &mut String, fields: impl Iterator<Item = (&'a Field, &'a Value)>) {
    write_object(
        out,
        fields.map(|(field, value)| (field.name(), (field.ty(), value))),
        |out, (ty, value)| write(out, ty, value),
    );
}

pub fn write_list<T>(
    out: &mut String,
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut String, T),
) {
    write_between(out, ['[', ']'], items, write);
}

pub fn write_object<K: AsRef<str>, T>(
    out: &mut String,
    entries: impl IntoIterator<Item = (K, T)>,
    write: impl Fn(&mut String, T),
) {
    write_between(out, ['{', '}'], entries, |out, (key, value)| {
        write_text(out, key.as_ref());
        out.push(':');
        write(out, value);
    });
}

fn write_between<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut String, T),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(','));
        write(out, item);
    }
    out.push(close);
}
