//! A game's state: copying it for a rollback, saving it for a newcomer, and comparing it.

use std::error::Error;

use twox_hash::XxHash64;

use super::error::Finding;
use super::types::Types;
use crate::Wire;
use crate::schema::{Codec, Field, SchemaError, Type, Value, lossless};

/// The most characters of a field's path, or of a value, in a report.
const MAX_TEXT: usize = 200;

/// All that the simulation depends on. A type that derives [`Wire`] and `Clone` is one already, and `()`
/// stands for a game that keeps its state to itself.
///
/// For another type, write what you can. [`checksum`](Self::checksum) alone gives desync detection.
/// [`save`](Self::save) and [`load`](Self::load) give that too, and rollback, quick joins and seeking.
pub trait State: Sized + 'static {
    /// The state as bytes, which are the same wherever it is the same.
    fn save(&self) -> Option<Vec<u8>> {
        None
    }

    /// Becomes what `save` wrote, here or on another machine. Check the bytes as you would any from a stranger.
    fn load(&mut self, _saved: &[u8]) -> Result<(), Box<dyn Error>> {
        Err("this state has no `load`".into())
    }

    /// A number that differs when the states do, if that is quicker than a hash of `save`.
    fn checksum(&self) -> Option<u64> {
        None
    }

    /// A copy to roll back to, if that is quicker than `save` and `load`.
    fn duplicate(&self) -> Option<Self> {
        None
    }

    #[doc(hidden)]
    fn wire_type() -> Option<Result<Type, SchemaError>> {
        None
    }
}

impl<T: Wire + Clone> State for T {
    fn save(&self) -> Option<Vec<u8>> {
        lossless::encode(self).ok().filter(|_| size_of::<T>() > 0)
    }

    fn load(&mut self, saved: &[u8]) -> Result<(), Box<dyn Error>> {
        *self = lossless::decode(saved)?;
        Ok(())
    }

    fn duplicate(&self) -> Option<Self> {
        (size_of::<T>() > 0).then(|| self.clone())
    }

    fn wire_type() -> Option<Result<Type, SchemaError>> {
        Some(Type::of::<T>())
    }
}

/// The number by which machines compare their states, or `None` if the state gives no means to.
pub fn checksum(state: &impl State) -> Option<u64> {
    Fingerprint::of(state).checksum
}

/// What is needed to tell whether two states differ, and where.
#[derive(Clone)]
pub(super) struct Fingerprint {
    pub checksum: Option<u64>,
    pub saved: Option<Vec<u8>>,
}

impl Fingerprint {
    pub fn of(state: &impl State) -> Self {
        let checksum = state.checksum();
        let saved = checksum.is_none().then(|| state.save()).flatten();
        Self { checksum: checksum.or(saved.as_ref().map(|it| XxHash64::oneshot(0, it))), saved }
    }
}

/// A state to go back to.
pub(super) enum Backup<S> {
    Copy(S),
    Saved { saved: Vec<u8>, checksum: Option<u64> },
}

impl<S: State> Backup<S> {
    pub fn of(state: &S) -> Option<Self> {
        let saved = || Some(Self::Saved { saved: state.save()?, checksum: state.checksum() });
        state.duplicate().map(Self::Copy).or_else(saved)
    }

    pub fn restore(self, state: &mut S) -> Result<(), String> {
        match self {
            Self::Copy(copy) => *state = copy,
            Self::Saved { saved, .. } => load(state, &saved)?,
        }
        Ok(())
    }
}

pub(super) fn load(state: &mut impl State, saved: &[u8]) -> Result<(), String> {
    let printable = |error: Box<dyn Error>| crate::transport::text::printable(&error.to_string());
    state
        .load(saved)
        .map_err(|error| format!("a saved state cannot be loaded: {}", printable(error)))
}

/// A state that no rollback will undo.
pub(super) enum Settled<'a, S> {
    Live(&'a S),
    Kept(&'a Backup<S>),
}

impl<S: State> Settled<'_, S> {
    /// With `names_fields` it has the saved state, even if the checksum needs none.
    pub fn fingerprint(&self, names_fields: bool) -> Fingerprint {
        let mut fingerprint = match *self {
            Self::Live(state) | Self::Kept(Backup::Copy(state)) => Fingerprint::of(state),
            Self::Kept(Backup::Saved { saved, checksum }) => Fingerprint {
                checksum: Some(checksum.unwrap_or_else(|| XxHash64::oneshot(0, saved))),
                saved: None,
            },
        };
        if names_fields && fingerprint.checksum.is_some() && fingerprint.saved.is_none() {
            fingerprint.saved = self.save();
        }
        fingerprint
    }

    pub fn save(&self) -> Option<Vec<u8>> {
        match *self {
            Self::Live(state) | Self::Kept(Backup::Copy(state)) => state.save(),
            Self::Kept(Backup::Saved { saved, .. }) => Some(saved.clone()),
        }
    }
}

/// The first field in which two saved states differ, if their type is known.
pub(super) fn compare(types: &Types, astray: &[u8], sound: &[u8]) -> Option<Finding> {
    let usual = types.state.as_ref()?;
    let (codec, astray, sound) = match [astray, sound].map(|it| it.strip_prefix(lossless::MARK)) {
        [Some(astray), Some(sound)] => (Codec::new(usual.ty().lossless()).ok()?, astray, sound),
        _ => (usual.clone(), astray, sound),
    };
    let (field, values) =
        difference(codec.ty(), &codec.decode(astray).ok()?, &codec.decode(sound).ok()?)?;
    let cut = |text: &str| text.chars().take(MAX_TEXT).collect();
    Some(Finding { field: cut(field.trim_start_matches('.')), values: values.map(|it| cut(&it)) })
}

fn difference(ty: &Type, a: &Value, b: &Value) -> Option<(String, [String; 2])> {
    let within = |step: String| move |(path, values): (String, _)| (step + &path, values);
    let fields = |fields: &[Field], a: &[Value], b: &[Value]| {
        let mut pairs = fields.iter().zip(a.iter().zip(b));
        pairs.find_map(|(field, (a, b))| {
            difference(field.ty(), a, b).map(|it| within(format!(".{}", field.name()))(it))
        })
    };
    let inner = match (ty, a, b) {
        (Type::Struct { fields: own, .. }, Value::Struct(a), Value::Struct(b)) => {
            return fields(own, a, b);
        }
        (Type::Enum { variants, .. }, Value::Variant(x, a), Value::Variant(y, b)) if x == y => {
            return fields(variants[*x].fields(), a, b);
        }
        (Type::Option(item), Value::Option(Some(a)), Value::Option(Some(b))) => {
            return difference(item, a, b);
        }
        (Type::List(item) | Type::Array(item, _), Value::List(a), Value::List(b)) => {
            let mut pairs = a.iter().zip(b).enumerate();
            pairs.find_map(|(at, (a, b))| {
                difference(item, a, b).map(|it| within(format!("[{at}]"))(it))
            })
        }
        (Type::Map(key, item), Value::Map(a), Value::Map(b)) => {
            a.iter().zip(b).find_map(|((x, a), (y, b))| {
                let entry =
                    || difference(item, a, b).map(|it| within(format!("[{}]", show(key, x)))(it));
                difference(key, x, y).map(|it| within("[a key]".into())(it)).or_else(entry)
            })
        }
        _ => None,
    };
    inner.or_else(|| Some((String::new(), [show(ty, a), show(ty, b)])).filter(|(_, [a, b])| a != b))
}

fn show(ty: &Type, value: &Value) -> String {
    match (ty, value) {
        (Type::Enum { variants, .. }, Value::Variant(index, _)) => variants[*index].name().into(),
        (Type::List(_) | Type::Array(..), Value::List(items)) => {
            format!("{} items long", items.len())
        }
        (Type::Struct { fields, .. }, Value::Struct(values)) => {
            Vec::from_iter(fields.iter().zip(values).map(|(field, value)| show(field.ty(), value)))
                .join(", ")
        }
        (_, Value::Map(entries)) => format!("{} entries long", entries.len()),
        (_, Value::Option(value)) => if value.is_some() { "Some" } else { "None" }.into(),
        (_, Value::Bool(value)) => value.to_string(),
        (_, Value::Int(value)) => value.to_string(),
        (_, Value::UInt(value)) => value.to_string(),
        (_, Value::Float(value)) => format!("{value:?}"),
        (_, Value::String(text)) => format!("{text:?}"),
        (_, other) => format!("{other:?}"),
    }
}
