//! From the server's types to a client's, by name.
//!
//! What the client does not know is skipped, what the server lacks is zero or empty, and numbers
//! are converted. A difference that can't be bridged is found up front, never in the middle of play.

use super::{Field, SchemaError, Type, Value};

/// How to turn a value of one type into a value of another.
#[derive(Debug)]
pub(crate) enum Projection {
    Same,
    ToInt,
    ToFloat {
        scale: f64,
    },
    ToString,
    ToName,
    Option(Box<Projection>),
    /// For an array: its length, and what fills it up.
    Items(Box<Projection>, Option<(usize, Value)>),
    Map(Box<Projection>, Box<Projection>),
    Struct(Vec<Source>),
    /// For each of the server's variants, ours.
    Enum(Vec<(usize, Vec<Source>)>),
}

/// Where one of our fields gets its value.
#[derive(Debug)]
pub(crate) enum Source {
    Field(usize, Projection),
    Missing(Value),
}

impl Projection {
    pub fn between(from: &Type, to: &Type) -> Result<Self, SchemaError> {
        let inner = |from, to| Self::between(from, to).map(Box::new);
        Ok(match (from, to) {
            _ if from == to => Self::Same,
            (Type::Int { .. }, Type::Int { .. })
            | (Type::Rotation { .. }, Type::Rotation { .. }) => Self::Same,
            (Type::Float { .. }, Type::Int { .. }) => Self::ToInt,
            (Type::Angle { degrees: from, .. }, Type::Angle { degrees: to, .. }) if from != to => {
                Self::ToFloat { scale: if *to { 1_f64.to_degrees() } else { 1_f64.to_radians() } }
            }
            (
                Type::Int { .. } | Type::Float { .. } | Type::Angle { .. },
                Type::Float { .. } | Type::Angle { .. },
            ) => Self::ToFloat { scale: 1.0 },
            (Type::Name, Type::String) => Self::ToString,
            (Type::String, Type::Name) => Self::ToName,
            (Type::Option(from), Type::Option(to)) => Self::Option(inner(from, to)?),
            (Type::Array(from, _) | Type::List(from), Type::List(to)) => {
                Self::Items(inner(from, to)?, None)
            }
            (Type::Array(from, _) | Type::List(from), Type::Array(to, len)) => {
                Self::Items(inner(from, to)?, Some((*len, Value::zero(to))))
            }
            (Type::Map(from_key, from), Type::Map(to_key, to)) => {
                Self::Map(inner(from_key, to_key)?, inner(from, to)?)
            }
            (Type::Struct { fields: from, .. }, Type::Struct { fields: to, .. }) => {
                Self::Struct(sources(from, to)?)
            }
            (Type::Enum { variants: from, .. }, Type::Enum { variants: to, .. }) => {
                let matches = from.iter().map(|theirs| {
                    let index = to.iter().position(|ours| ours.name == theirs.name);
                    let index = index.ok_or_else(|| {
                        SchemaError::new("the server has this variant, and this build lacks it")
                    });
                    index
                        .and_then(|index| Ok((index, sources(&theirs.fields, &to[index].fields)?)))
                        .map_err(|error| error.within(&theirs.name))
                });
                Self::Enum(matches.collect::<Result<_, _>>()?)
            }
            _ => {
                let (theirs, ours) = (from.noun(), to.noun());
                return Err(SchemaError::new(format_args!(
                    "the server has {theirs}, and this build has {ours}"
                )));
            }
        })
    }

    pub fn apply(&self, value: Value) -> Value {
        match (self, value) {
            (Self::ToInt, Value::Float(number)) => Value::Int(number.round() as i128),
            (Self::ToFloat { scale }, Value::Float(number)) => Value::Float(number * scale),
            (Self::ToFloat { .. }, Value::Int(number)) => Value::Float(number as f64),
            (Self::ToFloat { .. }, Value::UInt(number)) => Value::Float(number as f64),
            (Self::ToString, Value::Name(name)) => Value::String(name.as_str().to_owned()),
            (Self::ToName, Value::String(text)) => Value::Name(text.into()),
            (Self::Option(inner), Value::Option(value)) => {
                Value::Option(value.map(|value| inner.apply(*value).into()))
            }
            (Self::Items(inner, fixed), Value::List(items)) => {
                let mut items: Vec<_> = items.into_iter().map(|item| inner.apply(item)).collect();
                if let Some((len, filler)) = fixed {
                    items.resize(*len, filler.clone());
                }
                Value::List(items)
            }
            (Self::Map(keys, values), Value::Map(entries)) => Value::Map(
                entries
                    .into_iter()
                    .map(|(key, value)| (keys.apply(key), values.apply(value)))
                    .collect(),
            ),
            (Self::Struct(sources), Value::Struct(values)) => {
                Value::Struct(gather(sources, values))
            }
            (Self::Enum(variants), Value::Variant(index, values)) => {
                let (index, sources) = &variants[index];
                Value::Variant(*index, gather(sources, values))
            }
            (_, value) => value,
        }
    }
}

fn sources(from: &[Field], to: &[Field]) -> Result<Vec<Source>, SchemaError> {
    let source = |ours: &Field| {
        let same_name = from.iter().position(|theirs| theirs.name == ours.name);
        let renamed = || {
            from.iter().position(|theirs| {
                ours.former_names.contains(&theirs.name) || theirs.former_names.contains(&ours.name)
            })
        };
        Ok(match same_name.or_else(renamed) {
            Some(index) => Source::Field(index, Projection::between(&from[index].ty, &ours.ty)?),
            None => Source::Missing(Value::zero(&ours.ty)),
        })
    };
    to.iter()
        .map(|ours| source(ours).map_err(|error: SchemaError| error.within(&ours.name)))
        .collect()
}

fn gather(sources: &[Source], values: Vec<Value>) -> Vec<Value> {
    let take = |source: &Source| match source {
        Source::Field(index, projection) => projection.apply(values[*index].clone()),
        Source::Missing(value) => value.clone(),
    };
    sources.iter().map(take).collect()
}
