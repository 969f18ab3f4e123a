//! Values for people to read: each as a flat list of fields, with long ones cut short.

use serde_json::{Map, Value as Json, json};
use tickwire::schema::{Field, Type, Value};

const MAX_ITEMS: usize = 16;
const MAX_CHARS: usize = 200;

/// Adds the fields of `value` under their paths. Numbers and vectors stay numbers, and all else is text.
pub fn add_fields(path: &str, ty: &Type, value: &Value, out: &mut Map<String, Json>) {
    match (ty, value) {
        (Type::Struct { fields, .. }, Value::Struct(values)) if !fields.is_empty() => {
            for (field, value) in fields.iter().zip(values) {
                let is_whole = fields.len() == 1 && field.name() == "0";
                add_fields(
                    &if is_whole { path.into() } else { format!("{path}.{}", field.name()) },
                    field.ty(),
                    value,
                    out,
                );
            }
        }
        _ => {
            _ = out
                .insert(path.into(), numbers(value).unwrap_or_else(|| cut(&text(ty, value)).into()))
        }
    }
}

fn numbers(value: &Value) -> Option<Json> {
    match value {
        Value::Float(float) if float.is_finite() => Some(json!(float)),
        Value::Int(int) => i32::try_from(*int).ok().map(Json::from),
        Value::UInt(int) => u32::try_from(*int).ok().map(Json::from),
        Value::List(items) if (2..=4).contains(&items.len()) => {
            items.iter().map(|item| numbers(item).filter(Json::is_number)).collect()
        }
        _ => None,
    }
}

fn cut(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

fn text(ty: &Type, value: &Value) -> String {
    let fields = |fields: &[Field], values: &[Value]| {
        list(
            fields
                .iter()
                .zip(values)
                .map(|(field, value)| format!("{}: {}", field.name(), text(field.ty(), value))),
        )
    };
    match (ty, value) {
        (_, Value::Bool(flag)) => flag.to_string(),
        (_, Value::Int(int)) => int.to_string(),
        (_, Value::UInt(int)) => int.to_string(),
        (_, Value::Float(float)) => (*float as f32).to_string(),
        (_, Value::String(text)) => cut(text),
        (_, Value::Name(name)) => cut(name.as_str()),
        (_, Value::Bytes(bytes)) => format!("[{}]", list(bytes.iter().map(u8::to_string))),
        (_, Value::Entity(entity)) => entity.to_string(),
        (Type::Option(ty), Value::Option(Some(item))) => text(ty, item),
        (Type::Array(ty, _) | Type::List(ty), Value::List(items)) => {
            format!("[{}]", list(items.iter().map(|item| text(ty, item))))
        }
        (_, Value::List(items)) => {
            format!("[{}]", list(items.iter().map(|item| text(&Type::F32, item))))
        }
        (Type::Map(keys, values), Value::Map(entries)) => {
            format!(
                "{{{}}}",
                list(entries.iter().map(|(key, value)| format!(
                    "{}: {}",
                    text(keys, key),
                    text(values, value)
                )))
            )
        }
        (Type::Struct { fields: all, .. }, Value::Struct(values)) => {
            format!("{{{}}}", fields(all, values))
        }
        (Type::Enum { variants, .. }, Value::Variant(index, values)) => match &variants[*index] {
            variant if values.is_empty() => variant.name().into(),
            variant => format!("{} {{{}}}", variant.name(), fields(variant.fields(), values)),
        },
        _ => "none".into(),
    }
}

fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().checked_sub(MAX_ITEMS + 1).map(|count| format!("{} more", count + 1));
    cut(&Vec::from_iter(items.take(MAX_ITEMS).chain(more)).join(", "))
}
