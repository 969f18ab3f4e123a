//! Random types, values that suit them, and small edits of such values.
//!
//! Every value is one that quantising leaves as it is, so a client must get it exactly.

use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use tickwire::Entity;
use tickwire::schema::{Field, Type, Value, Variant};

pub type Random = ChaCha8Rng;

pub fn fields(random: &mut Random, depth: u32, private_chance: f64) -> Vec<Field> {
    let count = [0, 1, 2, 3, 5, 9][random.random_range(0..6 - depth.min(3) as usize)];
    let field = |index| {
        let field = Field::new(format!("f{index}"), ty(random, depth + 1, private_chance));
        if random.random_bool(private_chance) { field.owner_only() } else { field }
    };
    (0..count).map(field).collect()
}

fn ty(random: &mut Random, depth: u32, private_chance: f64) -> Type {
    let inner = |random: &mut Random| ty(random, depth + 1, private_chance);
    match random.random_range(0..if depth < 3 { 20 } else { 13 }) {
        0 => Type::Bool,
        1 | 2 => Type::unsigned(random.random_range(1..=128)),
        3 | 4 => Type::signed(random.random_range(1..=128)),
        5 => Type::signed(32)
            .with_range(-random.random_range(0..1000)..=random.random_range(0..1000))
            .unwrap(),
        6 => [Type::F32, Type::F64].choose(random).unwrap().clone(),
        7 => Type::F64.with_step(*[0.25, 1.0, 8.0].choose(random).unwrap()).unwrap(),
        8 => Type::degrees(random.random_range(3..=32)),
        9 => Type::String,
        10 => Type::Name,
        11 => Type::Bytes,
        12 => Type::Entity,
        13 => Type::option(inner(random)),
        14 => Type::array(
            inner(random),
            if depth == 1 { *[2, 3, 70].choose(random).unwrap() } else { 2 },
        ),
        15 | 16 => Type::List(inner(random).into()),
        17 => Type::map(Type::unsigned(8), inner(random)),
        18 => Type::structure("S", fields(random, depth, private_chance)),
        _ => {
            let count = random.random_range(1..5);
            Type::enumeration(
                "E",
                (0..count).map(|index| {
                    Variant::new(format!("V{index}"), fields(random, depth + 1, private_chance))
                }),
            )
        }
    }
}

pub fn value(random: &mut Random, ty: &Type) -> Value {
    let mut value = Value::zero(ty);
    (0..random.random_range(0..6)).for_each(|_| edit(random, ty, &mut value));
    value
}

fn wide(random: &mut Random) -> i128 {
    random.random::<i128>() >> random.random_range(0..128)
}

pub fn edit(random: &mut Random, ty: &Type, current: &mut Value) {
    // Mostly a steady step, which gives the learner something to find.
    let step = if random.random_bool(0.7) { 3 } else { wide(random) };
    match (ty, current) {
        (_, Value::Bool(flag)) => *flag = !*flag,
        (Type::Int { range: Some(range), .. }, Value::Int(number)) => {
            *number = random.random_range(range.clone())
        }
        (Type::Int { bits, .. }, Value::Int(number)) => {
            *number = number.wrapping_add(step) << (128 - bits) >> (128 - bits)
        }
        (Type::Int { bits, .. }, Value::UInt(number)) => {
            *number = number.wrapping_add_signed(step) << (128 - bits) >> (128 - bits)
        }
        (Type::Float { step: Some(unit), .. }, Value::Float(number)) => {
            *number = (*number + f64::from(step as i32) * unit) % 2_f64.powi(40) + 0.0
        }
        (Type::Float { bits, .. }, Value::Float(number)) => {
            let rare = [
                f64::from_bits(random.random()),
                f32::from_bits(random.random()).into(),
                -0.0,
                f64::INFINITY,
                1e-40,
            ];
            let new = if step == 3 && number.is_finite() {
                *number + 0.1
            } else {
                *rare.choose(random).unwrap()
            };
            *number = if new.is_nan() {
                1.0
            } else if *bits == 32 {
                (new as f32).into()
            } else {
                new
            };
        }
        (Type::Angle { .. }, Value::Float(angle)) => {
            *angle = f64::from(random.random_range(-4..4)) * 45.0
        }
        (_, Value::String(text)) => {
            let mut chars: Vec<_> = text.chars().collect();
            edit_list(random, &mut chars, |random| {
                *['a', 'b', 'é', '\0', '🦀'].choose(random).unwrap()
            });
            *text = chars.into_iter().collect();
        }
        (_, Value::Name(name)) => {
            *name = "name"
                .repeat(*[0, 1, 2, 3, 70].choose(random).unwrap())
                .replace('a', &(step as u8 % 9).to_string())
                .into()
        }
        (_, Value::Bytes(bytes)) if random.random_ratio(1, 60) => {
            bytes.extend((0..2000).map(|_| random.random::<u8>()))
        }
        (_, Value::Bytes(bytes)) => edit_list(random, bytes, Rng::random),
        (_, Value::Entity(entity)) => *entity = Entity::from_id(step as u32),
        (Type::Option(item), Value::Option(Some(inner))) if step == 3 => edit(random, item, inner),
        (Type::Option(item), Value::Option(option)) => {
            *option = option.is_none().then(|| value(random, item).into())
        }
        (Type::List(item), Value::List(items)) if items.is_empty() || step != 3 => {
            edit_list(random, items, |random| value(random, item))
        }
        (Type::List(item) | Type::Array(item, _), Value::List(items)) => {
            let at = random.random_range(0..items.len());
            edit(random, item, &mut items[at]);
        }
        (Type::Map(_, item), Value::Map(entries)) => {
            let key = random.random_range(0..12);
            match entries.binary_search_by_key(&key, |(key, _)| {
                if let Value::UInt(key) = key { *key } else { 0 }
            }) {
                Ok(at) if step == 3 => edit(random, item, &mut entries[at].1),
                Ok(at) => _ = entries.remove(at),
                Err(at) => entries.insert(at, (Value::UInt(key), value(random, item))),
            }
        }
        (Type::Struct { fields, .. }, Value::Struct(values)) => edit_fields(random, fields, values),
        (Type::Enum { variants, .. }, Value::Variant(index, values)) if step == 3 => {
            edit_fields(random, variants[*index].fields(), values)
        }
        (Type::Enum { variants, .. }, Value::Variant(index, values)) => {
            *index = random.random_range(0..variants.len());
            *values =
                variants[*index].fields().iter().map(|field| value(random, field.ty())).collect();
        }
        (ty, value) => panic!("{value:?} is no {ty:?}"),
    }
}

fn edit_fields(random: &mut Random, fields: &[Field], values: &mut [Value]) {
    for (index, (field, value)) in fields.iter().zip(values).enumerate() {
        if random.random_ratio(1, index as u32 + 1) {
            edit(random, field.ty(), value);
        }
    }
}

fn edit_list<T>(random: &mut Random, items: &mut Vec<T>, new: impl Fn(&mut Random) -> T) {
    let at = random.random_range(0..=items.len());
    let end = random.random_range(at..=items.len());
    match random.random_range(0..5) {
        0 => _ = items.drain(at..end),
        1 => items[..end].rotate_left(at),
        _ => {
            let added: Vec<_> = (0..random.random_range(1..5)).map(|_| new(random)).collect();
            items.splice(at..end.min(at + 1), added);
        }
    }
}

/// The value as it is for a client that gets no owner-only field.
pub fn public(ty: &Type, value: &Value) -> Value {
    let of_fields = |fields: &[Field], values: &[Value]| {
        let field = |(field, value): (&Field, _)| {
            if field.is_owner_only() { Value::zero(field.ty()) } else { public(field.ty(), value) }
        };
        fields.iter().zip(values).map(field).collect()
    };
    match (ty, value) {
        (Type::Option(item), Value::Option(Some(value))) => {
            Value::Option(Some(public(item, value).into()))
        }
        (Type::List(item) | Type::Array(item, _), Value::List(items)) => {
            Value::List(items.iter().map(|value| public(item, value)).collect())
        }
        (Type::Map(_, item), Value::Map(entries)) => Value::Map(
            entries.iter().map(|(key, value)| (key.clone(), public(item, value))).collect(),
        ),
        (Type::Struct { fields, .. }, Value::Struct(values)) => {
            Value::Struct(of_fields(fields, values))
        }
        (Type::Enum { variants, .. }, Value::Variant(index, values)) => {
            Value::Variant(*index, of_fields(variants[*index].fields(), values))
        }
        _ => value.clone(),
    }
}
