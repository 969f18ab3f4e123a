//! A schema for people to read.

use tickwire::schema::{Field, Schema, Type};

pub fn of(schema: &Schema) -> String {
    let mut out = String::new();
    for description in schema.descriptions() {
        out += &format!("{}: {}\n", description.name().escape_debug(), description.role_in_words());
        match description.ty() {
            _ if description.is_operator() => {}
            ty @ (Type::Struct { .. } | Type::Enum { .. }) => members(&mut out, ty, 1),
            ty => member(&mut out, &Field::new("value", ty.clone()), 1),
        }
        if let Some(reply) = description.reply_type() {
            member(&mut out, &Field::new("(reply)", reply.clone()), 1);
        }
    }
    out
}

fn member(out: &mut String, field: &Field, depth: usize) {
    let marks: String = field.marks().iter().flat_map(|mark| [", ", mark]).collect();
    *out +=
        &format!("{}{}: {}{marks}\n", "  ".repeat(depth), field.name().escape_debug(), field.ty());
    members(out, field.ty(), depth + 1);
}

fn members(out: &mut String, ty: &Type, depth: usize) {
    match ty {
        Type::Option(item) | Type::List(item) | Type::Array(item, _) => members(out, item, depth),
        Type::Map(key, value) => [key, value].into_iter().for_each(|ty| members(out, ty, depth)),
        Type::Struct { fields, .. } => fields.iter().for_each(|field| member(out, field, depth)),
        Type::Enum { variants, .. } => {
            for variant in variants {
                let mark = if variant.is_fallback() { ", fallback" } else { "" };
                *out +=
                    &format!("{}| {}{mark}\n", "  ".repeat(depth), variant.name().escape_debug());
                variant.fields().iter().for_each(|field| member(out, field, depth + 1));
            }
        }
        _ => {}
    }
}
