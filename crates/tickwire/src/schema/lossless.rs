//! Values with nothing rounded or clamped, for a simulation that must go on from them to the bit.

use std::any::{TypeId, type_name};
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use foldhash::HashMap;

use super::compile::Compiler;
use super::layout::Layout;
use super::packed::{encode_nearest, pack_alone, quantise, unpack_alone};
use super::reader::Reader;
use super::{Field, SchemaError, Type, ValueError, Variant, Wire};

/// Starts the bytes of a value whose type has steps or ranges, and names the version of their
/// format. Without it they are those of [`Wire::encode`].
pub(crate) const MARK: &[u8] = b"\xfflossless1";

impl Type {
    /// The same shape, without steps and ranges.
    pub(crate) fn lossless(&self) -> Self {
        let inner = |ty: &Self| Box::new(ty.lossless());
        let all = |fields: &[Field]| {
            Vec::from_iter(fields.iter().map(|it| Field { ty: it.ty.lossless(), ..it.clone() }))
        };
        match self {
            &Self::Int { bits, signed, .. } => Self::Int { bits, signed, range: None },
            &Self::Float { bits, .. } => Self::Float { bits, step: None, range: None },
            Self::Angle { .. } => Self::F64,
            Self::Rotation { .. } => Self::array(Self::F64, 4),
            Self::Option(item) => Self::Option(inner(item)),
            Self::Array(item, len) => Self::Array(inner(item), *len),
            Self::List(item) => Self::List(inner(item)),
            Self::Map(key, value) => Self::Map(inner(key), inner(value)),
            Self::Struct { name, fields } => Self::structure(name, all(fields)),
            Self::Enum { name, variants } => Self::enumeration(
                name,
                variants.iter().map(|it| Variant { fields: all(&it.fields), ..it.clone() }),
            ),
            Self::Bool | Self::String | Self::Name | Self::Bytes | Self::Entity => self.clone(),
        }
    }
}

type Layouts = HashMap<TypeId, Option<Arc<Layout>>>;
static LAYOUTS: LazyLock<RwLock<Layouts>> = LazyLock::new(RwLock::default);

#[cfg(net)]
pub(crate) fn free_layouts() {
    *LAYOUTS.write().unwrap_or_else(PoisonError::into_inner) = Layouts::default();
}

/// `None` for a type whose usual layout loses nothing.
fn layout_of<T: Wire>() -> Result<Option<Arc<Layout>>, SchemaError> {
    let id = TypeId::of::<T>();
    if let Some(layout) = LAYOUTS.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
        return Ok(layout.clone());
    }
    let usual = Type::of::<T>()?;
    let lossless = Some(usual.lossless()).filter(|lossless| *lossless != usual);
    let layout =
        lossless.map(|ty| Compiler::default().component("state", &ty, false)).transpose()?;
    LAYOUTS.write().unwrap_or_else(PoisonError::into_inner).insert(id, layout.clone());
    Ok(layout)
}

pub(crate) fn encode<T: Wire>(value: &T) -> Result<Vec<u8>, SchemaError> {
    let Some(layout) = layout_of::<T>()? else { return encode_nearest(value) };
    Ok([MARK, &pack_alone(&layout, quantise(&layout, value).0.all())].concat())
}

pub(crate) fn decode<T: Wire>(bytes: &[u8]) -> Result<T, ValueError> {
    let Some((layout, bytes)) = layout_of::<T>()?.zip(bytes.strip_prefix(MARK)) else {
        return T::decode(bytes);
    };
    let record = unpack_alone(&layout, bytes).map_err(|cause| {
        ValueError::new(format_args!("the bytes are no {}: {cause}", type_name::<T>()))
    })?;
    Ok(T::read(&mut Reader::new(&layout, record.all())))
}
