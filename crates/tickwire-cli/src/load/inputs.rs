//! Inputs that fit a schema, and change about as often as a player's.

use rand::Rng;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use tickwire::schema::{Field, Type, Value};

/// How often a field changes, or a press is made, in a second.
const CHANGES_PER_SEC: f64 = 2.0;
/// How far an angle can turn in a second.
const TURNS_PER_SEC: f64 = 0.5;

pub struct Hands {
    random: SmallRng,
    /// The length of a tick, in seconds.
    dt: f64,
}

impl Hands {
    pub fn new(seed: u64, tick_rate: u32) -> Self {
        Self { random: SmallRng::seed_from_u64(seed), dt: 1.0 / f64::from(tick_rate) }
    }

    /// Turns one tick's input into the next's.
    pub fn play(&mut self, ty: &Type, value: &mut Value) {
        match (ty, value) {
            (Type::Struct { fields, .. }, Value::Struct(values)) => {
                for (field, value) in fields.iter().zip(values) {
                    if field.is_press() {
                        *value = Value::zero(field.ty());
                    }
                    self.play(field.ty(), value);
                }
            }
            (Type::Array(item, _), Value::List(items)) => {
                items.iter_mut().for_each(|value| self.play(item, value));
            }
            (Type::Angle { degrees, .. }, Value::Float(angle)) => {
                *angle +=
                    self.random.random_range(-1.0..=1.0) * TURNS_PER_SEC * self.dt * turn(*degrees);
            }
            (_, value) => {
                if self.random.random_bool((CHANGES_PER_SEC * self.dt).min(1.0)) {
                    *value = self.any(ty);
                }
            }
        }
    }

    /// A number with no declared range stays small. Text, lists and entities stay empty, since
    /// the schema can't tell which ones the game would take.
    pub fn any(&mut self, ty: &Type) -> Value {
        match ty {
            Type::Bool => Value::Bool(self.random.random()),
            Type::Int { range: Some(range), .. } => {
                Value::Int(self.random.random_range(range.clone()))
            }
            Type::Int { bits, signed, .. } => {
                let count = 1 << (*bits).min(8);
                Value::Int(self.random.random_range(0..count) - if *signed { count / 2 } else { 0 })
            }
            Type::Float { range, .. } => {
                let (low, high) = range.clone().unwrap_or(-1.0..=1.0).into_inner();
                let share: f64 = self.random.random();
                Value::Float((low * (1.0 - share) + high * share).max(low).min(high))
            }
            Type::Angle { degrees, .. } => {
                Value::Float(self.random.random_range(-0.5..0.5) * turn(*degrees))
            }
            Type::Rotation { .. } => {
                let (sin, cos) = self.random.random_range(0.0..turn(false)).sin_cos();
                Value::List([0.0, sin, 0.0, cos].map(Value::Float).into())
            }
            Type::Option(item) => {
                Value::Option(self.random.random_bool(0.5).then(|| self.any(item).into()))
            }
            Type::Array(item, len) => Value::List((0..*len).map(|_| self.any(item)).collect()),
            Type::Struct { fields, .. } => Value::Struct(self.all(fields)),
            Type::Enum { variants, .. } if !variants.is_empty() => {
                let index = self.random.random_range(0..variants.len());
                Value::Variant(index, self.all(variants[index].fields()))
            }
            _ => Value::zero(ty),
        }
    }

    fn all(&mut self, fields: &[Field]) -> Vec<Value> {
        fields.iter().map(|field| self.any(field.ty())).collect()
    }
}

fn turn(in_degrees: bool) -> f64 {
    if in_degrees { 360.0 } else { std::f64::consts::TAU }
}
