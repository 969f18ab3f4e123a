//! Types, as much of them as `codec.ts` needs to turn values into objects.

use tickwire::schema::{Field, Type};

use crate::bytes::Writer;

/// Wider integers are `bigint`s.
pub const NUMBER_BITS: u8 = 53;

pub fn write(ty: &Type, out: &mut Writer) {
    match ty {
        Type::Bool => _ = out.text("bool"),
        Type::Int { bits: ..=NUMBER_BITS, .. } => _ = out.text("int"),
        Type::Int { signed, .. } => _ = out.text("bigint").flag(*signed),
        Type::String | Type::Name => _ = out.text("string"),
        Type::Bytes => _ = out.text("bytes"),
        Type::Entity => _ = out.text("entity"),
        Type::Rotation { .. } => write(&Type::F32, out.text("array").count(4)),
        Type::Option(item) => write(item, out.text("option")),
        Type::Array(item, len) => write(item, out.text("array").count(*len)),
        Type::List(item) => write(item, out.text("list")),
        Type::Map(key, value) => {
            write(key, out.text("map"));
            write(value, out);
        }
        Type::Struct { fields, .. } => write_fields(fields, out.text("struct")),
        Type::Enum { variants, .. } => {
            out.text("enum").count(variants.len());
            variants
                .iter()
                .for_each(|variant| write_fields(variant.fields(), out.text(variant.name())));
        }
        _ => _ = out.text("float"),
    }
}

fn write_fields(fields: &[Field], out: &mut Writer) {
    out.count(fields.len());
    fields.iter().for_each(|field| write(field.ty(), out.text(field.name())));
}
