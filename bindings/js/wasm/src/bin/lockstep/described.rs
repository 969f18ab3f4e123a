//! The type of the input, as `described.ts` writes it. A relay has no schema to send.

use tickwire::schema::{Field, SchemaError, Type, Variant};
use tickwire_js::bytes::Reader;

pub fn read(input: &mut Reader<'_>) -> Result<Type, SchemaError> {
    Ok(match input.text() {
        "bool" => Type::Bool,
        "u" => Type::unsigned(input.count() as u8),
        "i" => Type::signed(input.count() as u8),
        "f32" => Type::F32,
        "f64" => Type::F64,
        "string" => Type::String,
        "option" => Type::option(read(input)?),
        "list" => Type::list(read(input)?),
        "array" => Type::array(read(input)?, input.count()),
        "step" => read(input)?.with_step(input.number())?,
        "range" => match (read(input)?, input.number(), input.number()) {
            (ty, low, high) if low.fract() == 0.0 && high.fract() == 0.0 => {
                ty.with_range(low as i128..=high as i128)?
            }
            (ty, low, high) => ty.with_float_range(low..=high)?,
        },
        "struct" => Type::structure(input.text(), read_fields(input)?),
        _ => {
            let name = input.text();
            let variants = input.list(|input| Ok(Variant::new(input.text(), read_fields(input)?)));
            Type::enumeration(name, variants.into_iter().collect::<Result<Vec<_>, SchemaError>>()?)
        }
    })
}

fn read_fields(input: &mut Reader<'_>) -> Result<Vec<Field>, SchemaError> {
    let fields = input.list(|input| {
        let field = Field::new(input.text(), read(input)?);
        Ok(if input.flag() { field.press() } else { field })
    });
    fields.into_iter().collect()
}
