//! A schema as bytes. Whoever reads them treats them as untrusted.

use super::compile::too_deep;
use super::component::Role;
use super::{ComponentType, Field, MAX_DEPTH, MAX_FIELDS, Schema, SchemaError, Type, Variant};
use crate::wire::bytes::{ByteReader, Malformed, put_prefixed, put_varint};

const FORMAT_VERSION: u8 = 1;

mod tag {
    pub const BOOL: u8 = 0;
    pub const INT: u8 = 1;
    pub const FLOAT: u8 = 2;
    pub const ANGLE: u8 = 3;
    pub const ROTATION: u8 = 4;
    pub const STRING: u8 = 5;
    pub const NAME: u8 = 6;
    pub const BYTES: u8 = 7;
    pub const ENTITY: u8 = 8;
    pub const OPTION: u8 = 9;
    pub const ARRAY: u8 = 10;
    pub const LIST: u8 = 11;
    pub const MAP: u8 = 12;
    pub const STRUCT: u8 = 13;
    pub const ENUM: u8 = 14;
}

impl From<Malformed> for SchemaError {
    fn from(cause: Malformed) -> Self {
        Self::new(format_args!("the schema is damaged: {cause}"))
    }
}

impl Schema {
    /// The schema in its versioned binary form, which is the same on every platform.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = vec![FORMAT_VERSION];
        put_varint(&mut out, self.descriptions().len() as u64);
        for component in self.descriptions() {
            put_prefixed(&mut out, component.name.as_bytes());
            let ComponentType { owner_only, role, every_tick, owner_writes, .. } = *component;
            let [resource, input, event] =
                [Role::Resource, Role::Input, Role::Event].map(|other| role == other);
            out.push(pack([owner_only, resource, input, event, every_tick, owner_writes]));
            put_type(&mut out, &component.ty);
        }
        out
    }

    /// Reads what [`Schema::to_bytes`] wrote, and checks it against every limit.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SchemaError> {
        let mut parser = Parser { input: ByteReader::new(bytes), items_left: 4 * MAX_FIELDS };
        let version = parser.input.byte()?;
        if version != FORMAT_VERSION {
            return Err(SchemaError::new(format_args!(
                "the schema has format {version}, and this build reads format {FORMAT_VERSION}"
            )));
        }
        let components = parser.list(|parser| {
            let name = parser.input.text()?;
            let [owner_only, resource, input, event, every_tick, owner_writes] = parser.flags()?;
            let role = match (resource, input, event) {
                (true, ..) => Role::Resource,
                (_, true, _) => Role::Input,
                (.., true) => Role::Event,
                _ => Role::Component,
            };
            Ok(ComponentType {
                owner_only,
                role,
                every_tick,
                owner_writes,
                ..ComponentType::new(name, parser.ty(0)?)
            })
        })?;
        if !parser.input.rest().is_empty() {
            return Err(Malformed("bytes follow its end").into());
        }
        Self::new(components)
    }
}

fn pack<const N: usize>(flags: [bool; N]) -> u8 {
    flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u8::from(flag))
}

fn put_type(out: &mut Vec<u8>, ty: &Type) {
    match ty {
        Type::Bool => out.push(tag::BOOL),
        Type::Int { bits, signed, range } => {
            out.extend([tag::INT, *bits, pack([*signed, range.is_some()])]);
            for bound in range.iter().flat_map(|range| [range.start(), range.end()]) {
                let zigzag = (bound << 1 ^ bound >> 127) as u128;
                put_varint(out, zigzag as u64);
                put_varint(out, (zigzag >> 64) as u64);
            }
        }
        Type::Float { bits, step, range } => {
            out.extend([tag::FLOAT, *bits, pack([step.is_some(), range.is_some()])]);
            let bounds = range.iter().flat_map(|range| [range.start(), range.end()]);
            out.extend(step.iter().chain(bounds).flat_map(|number| number.to_le_bytes()));
        }
        Type::Angle { bits, degrees } => out.extend([tag::ANGLE, *bits, pack([*degrees])]),
        Type::Rotation { bits } => out.extend([tag::ROTATION, *bits]),
        Type::String => out.push(tag::STRING),
        Type::Name => out.push(tag::NAME),
        Type::Bytes => out.push(tag::BYTES),
        Type::Entity => out.push(tag::ENTITY),
        Type::Option(item) => {
            out.push(tag::OPTION);
            put_type(out, item);
        }
        Type::Array(item, len) => {
            out.push(tag::ARRAY);
            put_type(out, item);
            put_varint(out, *len as u64);
        }
        Type::List(item) => {
            out.push(tag::LIST);
            put_type(out, item);
        }
        Type::Map(key, value) => {
            out.push(tag::MAP);
            put_type(out, key);
            put_type(out, value);
        }
        Type::Struct { name, fields } => {
            out.push(tag::STRUCT);
            put_prefixed(out, name.as_bytes());
            put_fields(out, fields);
        }
        Type::Enum { name, variants } => {
            out.push(tag::ENUM);
            put_prefixed(out, name.as_bytes());
            put_varint(out, variants.len() as u64);
            for variant in variants {
                put_prefixed(out, variant.name.as_bytes());
                put_fields(out, &variant.fields);
            }
        }
    }
}

fn put_fields(out: &mut Vec<u8>, fields: &[Field]) {
    put_varint(out, fields.len() as u64);
    for field in fields {
        put_prefixed(out, field.name.as_bytes());
        let renamed = !field.former_names.is_empty();
        out.push(pack([field.owner_only, field.smooth, field.position, renamed, field.press]));
        if renamed {
            put_varint(out, field.former_names.len() as u64);
            field.former_names.iter().for_each(|name| put_prefixed(out, name.as_bytes()));
        }
        put_type(out, &field.ty);
    }
}

struct Parser<'a> {
    input: ByteReader<'a>,
    /// Bounds the memory that parsing takes; the exact limits are checked afterwards.
    items_left: usize,
}

impl Parser<'_> {
    fn flags<const N: usize>(&mut self) -> Result<[bool; N], Malformed> {
        let bits = self.input.byte()?;
        Ok(std::array::from_fn(|index| bits >> index & 1 == 1))
    }

    fn spend(&mut self) -> Result<(), Malformed> {
        self.items_left =
            self.items_left.checked_sub(1).ok_or(Malformed("it has too many fields"))?;
        Ok(())
    }

    fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, SchemaError>,
    ) -> Result<Vec<T>, SchemaError> {
        (0..self.input.varint()?)
            .map(|_| self.spend().map_err(SchemaError::from).and_then(|()| item(self)))
            .collect()
    }

    fn int(&mut self) -> Result<i128, Malformed> {
        let zigzag = u128::from(self.input.varint()?) | u128::from(self.input.varint()?) << 64;
        Ok((zigzag >> 1) as i128 ^ -((zigzag & 1) as i128))
    }

    fn float(&mut self) -> Result<f64, Malformed> {
        self.input.array().map(f64::from_le_bytes)
    }

    fn fields(&mut self, depth: u32) -> Result<Vec<Field>, SchemaError> {
        self.list(|parser| {
            let name = parser.input.text()?.to_owned();
            let [owner_only, smooth, position, renamed, press] = parser.flags()?;
            let former_names = if renamed {
                parser.list(|parser| Ok(parser.input.text()?.to_owned()))?
            } else {
                Vec::new()
            };
            Ok(Field {
                name,
                former_names,
                owner_only,
                smooth,
                position,
                press,
                ty: parser.ty(depth)?,
            })
        })
    }

    fn ty(&mut self, depth: u32) -> Result<Type, SchemaError> {
        if depth > MAX_DEPTH {
            return Err(SchemaError::new(too_deep()));
        }
        self.spend()?;
        let depth = depth + 1;
        Ok(match self.input.byte()? {
            tag::BOOL => Type::Bool,
            tag::INT => {
                let (bits, [signed, ranged]) = (self.input.byte()?, self.flags()?);
                let range = if ranged { Some(self.int()?..=self.int()?) } else { None };
                Type::Int { bits, signed, range }
            }
            tag::FLOAT => {
                let (bits, [stepped, ranged]) = (self.input.byte()?, self.flags()?);
                let step = if stepped { Some(self.float()?) } else { None };
                let range = if ranged { Some(self.float()?..=self.float()?) } else { None };
                Type::Float { bits, step, range }
            }
            tag::ANGLE => Type::Angle { bits: self.input.byte()?, degrees: self.flags::<1>()?[0] },
            tag::ROTATION => Type::rotation(self.input.byte()?),
            tag::STRING => Type::String,
            tag::NAME => Type::Name,
            tag::BYTES => Type::Bytes,
            tag::ENTITY => Type::Entity,
            tag::OPTION => Type::option(self.ty(depth)?),
            tag::ARRAY => {
                Type::array(self.ty(depth)?, self.input.varint()?.try_into().unwrap_or(usize::MAX))
            }
            tag::LIST => Type::List(self.ty(depth)?.into()),
            tag::MAP => Type::map(self.ty(depth)?, self.ty(depth)?),
            tag::STRUCT => Type::structure(self.input.text()?, self.fields(depth)?),
            tag::ENUM => {
                let name = self.input.text()?;
                let variants = self
                    .list(|parser| Ok(Variant::new(parser.input.text()?, parser.fields(depth)?)))?;
                Type::enumeration(name, variants)
            }
            _ => return Err(Malformed("a type is unknown to this build").into()),
        })
    }
}
