//! A schema as TypeScript, with the values that `codec.ts` in the JavaScript package makes.

use tickwire::schema::{ComponentType, Field, Schema, Type};

/// Wider integers are `bigint`s.
const NUMBER_BITS: u8 = 53;
/// Longer arrays are not written as tuples.
const MAX_TUPLE: usize = 4;
/// The names that the output uses itself.
const TAKEN: [&str; 4] = ["Game", "Map", "Record", "Uint8Array"];

pub fn of(schema: &Schema) -> String {
    let mut out = "// Written by `tickwire schema --typescript`. Use it as in `connect<Game>(url)`.\n\nexport interface Game {\n".to_owned();
    let mut aliases = String::new();
    for section in ["components", "resources", "input", "events", "calls", "replies"] {
        out += &format!("  {section}: {{\n");
        for description in schema.descriptions() {
            let (name, is_own) = (description.name(), section_of(description, schema) == section);
            let ty = if section == "replies" {
                description.reply_type()
            } else {
                is_own.then(|| description.ty())
            };
            if let Some(ty) = ty {
                out += &format!("    {}: {};\n", key(name), write(ty));
            }
            // No keyword starts with a capital.
            if is_own
                && is_word(name)
                && name.starts_with(char::is_uppercase)
                && !TAKEN.contains(&name)
            {
                aliases += &format!("export type {name} = Game[\"{section}\"][\"{name}\"];\n");
            }
        }
        out += "  };\n";
    }
    format!("{out}}}\n\n{aliases}")
}

fn section_of(description: &ComponentType, schema: &Schema) -> &'static str {
    match description {
        it if it.is_resource() => "resources",
        it if schema.id_by_name(it.name()).is_some() => "components",
        it if it.caller().is_some() => "calls",
        it if Some(it) == schema.input() => "input",
        _ => "events",
    }
}

fn write(ty: &Type) -> String {
    match ty {
        Type::Bool => "boolean".into(),
        Type::Int { bits, .. } if *bits > NUMBER_BITS => "bigint".into(),
        Type::String | Type::Name => "string".into(),
        Type::Bytes => "Uint8Array".into(),
        Type::Entity => "number | null".into(),
        Type::Rotation { .. } => write(&Type::array(Type::F32, 4)),
        Type::Option(item) if matches!(**item, Type::Option(_)) => {
            format!("[{}] | null", write(item))
        }
        Type::Option(item) => format!("{} | null", write(item)),
        Type::Array(item, len)
            if *len <= MAX_TUPLE && matches!(**item, Type::Int { .. } | Type::Float { .. }) =>
        {
            format!("[{}]", vec![write(item); *len].join(", "))
        }
        Type::Array(item, _) | Type::List(item) => match write(item) {
            union if union.contains('|') => format!("({union})[]"),
            item => format!("{item}[]"),
        },
        Type::Map(key, value) => format!("Map<{}, {}>", write(key), write(value)),
        Type::Struct { fields, .. } => write_fields(fields),
        Type::Enum { variants, .. } => {
            let variants = variants.iter().map(|variant| match variant.fields() {
                [] => quote(variant.name()),
                fields => format!("{{ {}: {} }}", key(variant.name()), write_fields(fields)),
            });
            Vec::from_iter(variants).join(" | ")
        }
        _ => "number".into(),
    }
}

fn write_fields(fields: &[Field]) -> String {
    let is_numbered =
        fields.iter().enumerate().all(|(index, field)| field.name() == index.to_string());
    let list = |each: fn(&Field) -> String, separator| {
        Vec::from_iter(fields.iter().map(each)).join(separator)
    };
    match fields {
        [] => "Record<string, never>".into(),
        [only] if is_numbered => write(only.ty()),
        _ if is_numbered => format!("[{}]", list(|field| write(field.ty()), ", ")),
        _ => format!(
            "{{ {} }}",
            list(|field| format!("{}: {}", key(field.name()), write(field.ty())), "; ")
        ),
    }
}

fn is_word(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

fn key(name: &str) -> String {
    if is_word(name) { name.into() } else { quote(name) }
}

/// Names are the server's text, so all that could end the string or steer a terminal is escaped.
fn quote(name: &str) -> String {
    format!("\"{}\"", name.escape_debug())
}
