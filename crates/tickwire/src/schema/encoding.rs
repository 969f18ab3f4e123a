//! A schema as bytes. Whoever reads them treats them as untrusted.

use super::compile::too_deep;
use super::component::Role;
use super::{
    Caller, ComponentType, Field, MAX_DEPTH, MAX_PARTS, Schema, SchemaError, Type, Variant, literal,
};
use crate::wire::bytes::{ByteReader, Malformed, put_prefixed, put_varint};

/// Version 2 only gives a meaning to flags that version 1 leaves at zero.
const FORMAT_VERSION: u8 = 2;

/// By their numbers on the wire.
const ROLES: [Role; 8] = [
    Role::Component,
    Role::Resource,
    Role::Input,
    Role::Event,
    Role::Call(Caller::Server),
    Role::Call(Caller::Client),
    Role::Call(Caller::Host),
    Role::Call(Caller::Anyone),
];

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
            let (reply, flags) = (component.reply_type(), pack(component.flags()));
            put_head(&mut out, &component.name, &component.former_names, flags);
            out.push(ROLES.iter().take_while(|&&it| it != component.role).count() as u8);
            (!component.is_operator)
                .then_some(&component.ty)
                .into_iter()
                .chain(reply)
                .for_each(|ty| put_type(&mut out, ty));
        }
        out
    }

    /// Reads what [`Schema::to_bytes`] wrote, and checks it against every limit.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SchemaError> {
        Self::checked(parse(bytes)?).map(|(schema, _)| schema)
    }
}

pub(super) fn parse(bytes: &[u8]) -> Result<Vec<ComponentType>, SchemaError> {
    let mut parser = Parser { input: ByteReader::new(bytes), items_left: MAX_PARTS };
    let version = parser.input.byte()?;
    if !(1..=FORMAT_VERSION).contains(&version) {
        return Err(SchemaError::new(format_args!(
            "the schema has format {version}, and this build reads formats up to {FORMAT_VERSION}"
        )));
    }
    let components = parser.list(Parser::description)?;
    if !parser.input.rest().is_empty() {
        return Err(Malformed("bytes follow its end").into());
    }
    Ok(components)
}

fn pack<const N: usize>(flags: [bool; N]) -> u8 {
    flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u8::from(flag))
}

/// A name, seven flags, and an eighth for whether former names follow.
fn put_head(out: &mut Vec<u8>, name: &str, former_names: &[String], flags: u8) {
    put_prefixed(out, name.as_bytes());
    out.push(flags | u8::from(!former_names.is_empty()) << 7);
    if !former_names.is_empty() {
        put_varint(out, former_names.len() as u64);
        former_names.iter().for_each(|name| put_prefixed(out, name.as_bytes()));
    }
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
                let flags = pack([variant.is_fallback, variant.or_else.is_some()]);
                put_head(out, &variant.name, &variant.former_names, flags);
                variant.or_else.iter().for_each(|other| put_prefixed(out, other.as_bytes()));
                put_fields(out, &variant.fields);
            }
        }
    }
}

fn put_fields(out: &mut Vec<u8>, fields: &[Field]) {
    put_varint(out, fields.len() as u64);
    for field in fields {
        let Field { owner_only, smooth, position, press, fade, tolerance, ref default, .. } =
            *field;
        let flags = pack([
            owner_only,
            smooth,
            position,
            press,
            default.is_some(),
            fade,
            tolerance.is_some(),
        ]);
        put_head(out, &field.name, &field.former_names, flags);
        put_type(out, &field.ty);
        out.extend(tolerance.iter().flat_map(|number| number.to_le_bytes()));
        default.iter().for_each(|value| literal::put(out, value));
    }
}

fn too_many_parts() -> SchemaError {
    SchemaError::new(format_args!(
        "a schema holds at most {MAX_PARTS} parts: types, fields, former names and values in defaults"
    ))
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

    fn spend(&mut self) -> Result<(), SchemaError> {
        self.items_left = self.items_left.checked_sub(1).ok_or_else(too_many_parts)?;
        Ok(())
    }

    fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, SchemaError>,
    ) -> Result<Vec<T>, SchemaError> {
        (0..self.input.varint()?).map(|_| self.spend().and_then(|()| item(self))).collect()
    }

    fn int(&mut self) -> Result<i128, Malformed> {
        let zigzag = u128::from(self.input.varint()?) | u128::from(self.input.varint()?) << 64;
        Ok((zigzag >> 1) as i128 ^ -((zigzag & 1) as i128))
    }

    fn float(&mut self) -> Result<f64, Malformed> {
        self.input.array().map(f64::from_le_bytes)
    }

    fn head(&mut self) -> Result<(String, Vec<String>, [bool; 7]), SchemaError> {
        let (name, [flags @ .., renamed]) = (self.input.text()?.to_owned(), self.flags::<8>()?);
        let names = renamed.then(|| self.list(|parser| Ok(parser.input.text()?.to_owned())));
        Ok((name, names.transpose()?.unwrap_or_default(), flags))
    }

    fn description(&mut self) -> Result<ComponentType, SchemaError> {
        let (name, former_names, flags) = self.head()?;
        let [
            owner_only,
            every_tick,
            owner_writes,
            is_operator,
            has_reply,
            client_writes,
            is_predicted,
        ] = flags;
        let role = ROLES.get(usize::from(self.input.byte()?)).copied();
        let plain = match role.ok_or(Malformed("a kind of data is unknown to this build"))? {
            Role::Call(caller) if is_operator => ComponentType::operator(name, caller),
            role => ComponentType { role, ..ComponentType::new(name, self.ty(0)?) },
        };
        let plain = if has_reply { plain.reply(self.ty(0)?) } else { plain };
        Ok(ComponentType {
            former_names,
            owner_only,
            every_tick,
            owner_writes,
            client_writes,
            is_predicted,
            ..plain
        })
    }

    fn fields(&mut self, depth: u32) -> Result<Vec<Field>, SchemaError> {
        self.list(|parser| {
            let (name, former_names, flags) = parser.head()?;
            let [owner_only, smooth, position, press, has_default, fade, has_tolerance] = flags;
            let ty = parser.ty(depth)?;
            let tolerance = has_tolerance.then(|| parser.float()).transpose()?;
            let default =
                has_default.then(|| literal::read(&mut parser.input, &mut parser.items_left, 0));
            let default = default.transpose().map_err(|cause| match parser.items_left {
                0 => too_many_parts(),
                _ => cause.into(),
            })?;
            Ok(Field {
                name,
                former_names,
                owner_only,
                smooth,
                position,
                press,
                fade,
                tolerance,
                ty,
                default,
            })
        })
    }

    fn variant(&mut self, depth: u32) -> Result<Variant, SchemaError> {
        let (name, former_names, [is_fallback, has_other, ..]) = self.head()?;
        let or_else = has_other.then(|| self.input.text().map(str::to_owned)).transpose()?;
        Ok(Variant { name, former_names, is_fallback, or_else, fields: self.fields(depth)? })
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
                Type::enumeration(self.input.text()?, self.list(|parser| parser.variant(depth))?)
            }
            _ => return Err(Malformed("a type is unknown to this build").into()),
        })
    }
}
