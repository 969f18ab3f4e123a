//! Between a call's value and its arguments, so that either form can be written or read as the other.

use std::slice::Iter;

use crate::schema::{Arg, ComponentType, Field, Type, Value};

fn is_vector(ty: &Type) -> bool {
    matches!(ty, Type::Array(item, 3) if matches!(**item, Type::Float { .. }))
}

pub(super) fn flatten(call: &ComponentType, value: Value) -> Vec<Arg> {
    let mut out = Vec::new();
    match (call.ty(), value) {
        (Type::List(item), Value::List(items)) if call.is_operator() => {
            let Type::Enum { variants, .. } = &**item else { return out };
            for item in items {
                let Value::Variant(tag, values) = item else { continue };
                spread_fields(variants[tag].fields(), values, false, &mut out);
            }
        }
        (ty, value) => spread(ty, value, true, &mut out),
    }
    out
}

fn floats<const N: usize>(items: &[Value]) -> [f32; N] {
    std::array::from_fn(
        |at| if let Some(Value::Float(it)) = items.get(at) { *it as f32 } else { 0.0 },
    )
}

fn spread_fields(fields: &[Field], values: Vec<Value>, is_last: bool, out: &mut Vec<Arg>) {
    for ((field, value), place) in fields.iter().zip(values).zip(1..) {
        spread(field.ty(), value, is_last && place == fields.len(), out);
    }
}

/// Nothing follows a value that `is_last`, so a list there needs no length.
fn spread(ty: &Type, value: Value, is_last: bool, out: &mut Vec<Arg>) {
    let length = |len: usize| (!is_last).then_some(Arg::Int(len as i64));
    let wide = |bytes: [u8; 16]| Arg::Bytes(bytes.into());
    match (ty, value) {
        (_, Value::Bool(value)) => out.push(Arg::Bool(value)),
        (Type::Int { bits: 65.., .. }, Value::Int(value)) => out.push(wide(value.to_le_bytes())),
        (Type::Int { bits: 65.., .. }, Value::UInt(value)) => out.push(wide(value.to_le_bytes())),
        (_, Value::Int(value)) => out.push(Arg::Int(value as i64)),
        (_, Value::UInt(value)) => out.push(Arg::Int(value as i64)),
        (_, Value::Float(value)) => out.push(Arg::Float(value)),
        (_, Value::String(text)) => out.push(Arg::String(text)),
        (_, Value::Name(name)) => out.push(Arg::String(name.to_string())),
        (_, Value::Bytes(bytes)) => out.push(Arg::Bytes(bytes)),
        (_, Value::Entity(entity)) => out.push(Arg::Entity(entity)),
        (Type::Rotation { .. }, Value::List(items)) => out.push(Arg::Orientation(floats(&items))),
        (_, Value::List(items)) if is_vector(ty) => out.push(Arg::Vector(floats(&items))),
        (Type::Option(item), Value::Option(value)) => {
            out.push(Arg::Bool(value.is_some()));
            value.into_iter().for_each(|value| spread(item, *value, is_last, out));
        }
        (Type::Array(item, _) | Type::List(item), Value::List(items)) => {
            out.extend(length(items.len()).filter(|_| matches!(ty, Type::List(_))));
            items.into_iter().for_each(|value| spread(item, value, false, out));
        }
        (Type::Map(key_type, value_type), Value::Map(entries)) => {
            out.extend(length(entries.len()));
            for (key, value) in entries {
                spread(key_type, key, false, out);
                spread(value_type, value, false, out);
            }
        }
        (Type::Struct { fields, .. }, Value::Struct(values)) => {
            spread_fields(fields, values, is_last, out)
        }
        (Type::Enum { variants, .. }, Value::Variant(index, values)) => {
            out.push(Arg::String(variants[index].name().into()));
            spread_fields(variants[index].fields(), values, is_last, out);
        }
        _ => {}
    }
}

/// The reverse of [`flatten`]. The error names the argument.
pub(super) fn fit(call: &ComponentType, args: &[Arg]) -> Result<Value, String> {
    if call.is_operator() {
        return Ok(Value::List(args.iter().map(Arg::to_item).collect()));
    }
    let mut fitter = Fitter { rest: args.iter(), total: args.len() };
    let value = fitter.value(call.ty(), true)?;
    match fitter.rest.next() {
        Some(_) => Err(fitter.fault_to_error("has no field to go in")),
        None => Ok(value),
    }
}

struct Fitter<'a> {
    rest: Iter<'a, Arg>,
    total: usize,
}

impl Fitter<'_> {
    fn fault_to_error(&self, problem: impl std::fmt::Display) -> String {
        format!("argument {} {problem}", self.total - self.rest.len())
    }

    fn fields(&mut self, fields: &[Field], is_last: bool) -> Result<Vec<Value>, String> {
        let places = fields.iter().zip(1..);
        places
            .map(|(field, place)| self.value(field.ty(), is_last && place == fields.len()))
            .collect()
    }

    fn items<T>(
        &mut self,
        is_last: bool,
        item: impl Fn(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let len = if is_last { None } else { Some(self.value(&Type::signed(64), false)?) };
        // An item may take no argument, so their number has to bound the loop.
        let (most, mut items) = (self.rest.len(), Vec::new());
        while match len {
            Some(Value::Int(len)) if !(0..=most as i128).contains(&len) => {
                return Err(self.fault_to_error("is not the length of a list that follows"));
            }
            Some(Value::Int(len)) => (items.len() as i128) < len,
            _ => self.rest.len() > 0 && items.len() < most,
        } {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn value(&mut self, ty: &Type, is_last: bool) -> Result<Value, String> {
        Ok(match ty {
            Type::Struct { fields, .. } => Value::Struct(self.fields(fields, is_last)?),
            Type::List(item) => Value::List(self.items(is_last, |it| it.value(item, false))?),
            Type::Map(key, value) => Value::Map(
                self.items(is_last, |it| Ok((it.value(key, false)?, it.value(value, false)?)))?,
            ),
            Type::Array(item, len) if !is_vector(ty) => {
                Value::List((0..*len).map(|_| self.value(item, false)).collect::<Result<_, _>>()?)
            }
            _ => self.tagged(ty, is_last)?,
        })
    }

    /// A value that starts with an argument of its own.
    fn tagged(&mut self, ty: &Type, is_last: bool) -> Result<Value, String> {
        let Some(arg) = self.rest.next() else {
            return Err(format!(
                "argument {} is missing, and must be {}",
                self.total + 1,
                ty.noun()
            ));
        };
        let list =
            |all: &[f32]| Value::List(all.iter().map(|&it| Value::Float(it.into())).collect());
        Ok(match (ty, arg) {
            (Type::Bool, Arg::Bool(value)) => Value::Bool(*value),
            (Type::Int { bits: 64, signed: false, .. }, Arg::Int(value)) => {
                Value::UInt(value.cast_unsigned().into())
            }
            (Type::Int { .. }, Arg::Int(value)) => Value::Int((*value).into()),
            (Type::Int { signed, .. }, Arg::Bytes(bytes))
                if let Ok(bytes) = bytes[..].try_into() =>
            {
                if *signed {
                    Value::Int(i128::from_le_bytes(bytes))
                } else {
                    Value::UInt(u128::from_le_bytes(bytes))
                }
            }
            (Type::Float { .. } | Type::Angle { .. }, Arg::Float(value)) => Value::Float(*value),
            (Type::String, Arg::String(text)) => Value::String(text.clone()),
            (Type::Name, Arg::String(text)) => Value::Name(text.as_str().into()),
            (Type::Bytes, Arg::Bytes(bytes)) => Value::Bytes(bytes.clone()),
            (Type::Entity, Arg::Entity(entity)) => Value::Entity(*entity),
            (Type::Array(..), Arg::Vector(vector)) => list(vector),
            (Type::Rotation { .. }, Arg::Orientation(quaternion)) => list(quaternion),
            (Type::Option(item), Arg::Bool(is_some)) => {
                Value::Option(is_some.then(|| self.value(item, is_last).map(Box::new)).transpose()?)
            }
            (Type::Enum { variants, .. }, Arg::String(name)) => {
                let index = variants.iter().position(|variant| variant.name() == name);
                let index = index.ok_or_else(|| self.fault_to_error("names no variant"))?;
                Value::Variant(index, self.fields(variants[index].fields(), is_last)?)
            }
            _ => {
                return Err(self.fault_to_error(format_args!(
                    "is {}, and its field is {}",
                    arg.noun(),
                    ty.noun()
                )));
            }
        })
    }
}
