//! Describing data, and what becomes of values on the way.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use rand::{Rng, SeedableRng};
use tickwire::schema::{ComponentType, Field, Schema, Type, Variant};
use tickwire::snapshot::Meter;
use tickwire::{Component, Entity, Name, Wire};

use crate::random::{self, Random};

#[derive(Wire, Debug, Clone, PartialEq)]
pub enum Order {
    Wait,
    Go(#[wire(step = 0.25)] [f32; 2]),
    Attack { target: Entity, shots: Option<u8> },
}

#[derive(Wire, Debug, Clone, PartialEq)]
pub struct Everything {
    pub flag: bool,
    #[wire(range = -5..=100)]
    pub level: i32,
    pub seed: u128,
    pub debt: i128,
    pub exact: f64,
    #[wire(step = 0.01, range = -10..=10, smooth, position)]
    pub place: [f32; 3],
    #[wire(angle = "degrees", bits = 8)]
    pub heading: f32,
    #[wire(rotation, bits = 10)]
    pub attitude: [f32; 4],
    #[wire(was = "title")]
    pub text: String,
    pub kind: Name,
    pub blob: Vec<u8>,
    pub orders: Vec<Order>,
    pub scores: BTreeMap<String, (u16, bool)>,
    #[wire(skip)]
    pub cache: usize,
}

pub fn everything() -> Everything {
    Everything {
        flag: true,
        level: -5,
        seed: u128::MAX - 1,
        debt: i128::MIN,
        exact: 0.1,
        place: [1.25, -10.0, 0.07],
        heading: -90.0,
        attitude: [0.0, 1.0, 0.0, 0.0],
        text: "grüße".into(),
        kind: "scout".into(),
        blob: vec![0, 255, 7],
        orders: vec![
            Order::Wait,
            Order::Go([0.25, -3.0]),
            Order::Attack { target: Entity::from_id(u32::MAX), shots: Some(3) },
        ],
        scores: [("a".into(), (9, true)), ("b".into(), (65_535, false))].into(),
        cache: 0,
    }
}

fn everything_by_hand() -> Result<Type, tickwire::schema::SchemaError> {
    let attack =
        [Field::new("target", Type::Entity), Field::new("shots", Type::option(Type::unsigned(8)))];
    let order = Type::enumeration(
        "Order",
        [
            Variant::new("Wait", []),
            Variant::new("Go", [Field::new("0", Type::array(Type::F32, 2).with_step(0.25)?)]),
            Variant::new("Attack", attack),
        ],
    );
    let score =
        Type::structure("", [Field::new("0", Type::unsigned(16)), Field::new("1", Type::Bool)]);
    let place = Type::array(Type::F32, 3).with_step(0.01)?.with_range(-10..=10)?;
    Ok(Type::structure(
        "Everything",
        [
            Field::new("flag", Type::Bool),
            Field::new("level", Type::signed(32).with_range(-5..=100)?),
            Field::new("seed", Type::unsigned(128)),
            Field::new("debt", Type::signed(128)),
            Field::new("exact", Type::F64),
            Field::new("place", place).smooth().position(),
            Field::new("heading", Type::degrees(8)),
            Field::new("attitude", Type::rotation(10)),
            Field::new("text", Type::String).was("title"),
            Field::new("kind", Type::Name),
            Field::new("blob", Type::Bytes),
            Field::new("orders", Type::list(order)),
            Field::new("scores", Type::map(Type::String, score)),
        ],
    ))
}

/// What a client gets of a component.
fn replicated<T: Wire + Component + Clone>(value: T) -> T {
    let mut meter = Meter::new(&Schema::new([ComponentType::of::<T>().unwrap()]).unwrap()).unwrap();
    let entity = meter.world_mut().spawn(value);
    let snapshot = meter.send(None);
    meter.deliver(snapshot).unwrap();
    meter.client_world().get::<T>(entity).unwrap().clone()
}

#[test]
fn every_type_survives_a_snapshot_and_a_message() {
    let sent = Everything { cache: 5, ..everything() };
    assert_eq!(Everything::decode(&sent.encode().unwrap()).unwrap(), everything());
    assert_eq!(replicated(sent), everything());

    #[derive(Wire, Debug, Clone, PartialEq)]
    struct Containers<T>(
        VecDeque<T>,
        BTreeSet<i8>,
        HashMap<T2, Box<T>>,
        Option<Option<()>>,
        [T; 100],
    );
    type T2 = (Name, u64);
    let map = (0..50).map(|key| (("key".into(), key << 58), Box::new(key as u8))).collect();
    let sent = Containers([1, 2].into(), [-128, 127].into(), map, Some(None), [7; 100]);
    assert_eq!(Containers::decode(&sent.encode().unwrap()).unwrap(), sent);
    assert_eq!(replicated(sent.clone()), sent);
}

#[test]
fn the_derive_and_a_description_at_run_time_give_the_same_schema_and_bytes() {
    let derived = Schema::new([ComponentType::of::<Everything>().unwrap()]).unwrap();
    let by_hand =
        Schema::new([ComponentType::new("Everything", everything_by_hand().unwrap())]).unwrap();
    assert_eq!(derived.to_bytes(), by_hand.to_bytes());

    let id = derived.id_of::<Everything>().unwrap();
    let [mut typed, mut untyped] = [&derived, &by_hand].map(|schema| Meter::new(schema).unwrap());
    let entity = typed.world_mut().spawn(everything());
    assert_eq!(untyped.world_mut().spawn(()), entity);
    untyped.world_mut().insert_value(entity, id, typed.world().value(entity, id).unwrap()).unwrap();
    assert!(typed.send(None).payloads().eq(untyped.send(None).payloads()));
}

#[test]
fn floats_are_exact_unless_they_have_a_step() {
    #[derive(Wire, Clone)]
    struct Floats(f32, #[wire(step = 0.01)] f64);

    for exact in [-0.0, f32::MIN_POSITIVE / 8.0, f32::MAX, f32::NEG_INFINITY, f32::NAN, 1.0 / 3.0] {
        assert_eq!(replicated(Floats(exact, 0.0)).0.to_bits(), exact.to_bits());
    }
    for (sent, got) in [(0.074, 0.07), (-0.075_1, -0.08), (1e9 + 0.011, 1e9 + 0.01)] {
        assert_eq!(replicated(Floats(0.0, sent)).1, got);
    }
}

#[test]
fn angles_wrap_and_rotations_stay_close() {
    #[derive(Wire, Clone)]
    struct Turned(#[wire(angle = "degrees", bits = 16)] f32, #[wire(rotation, bits = 12)] [f32; 4]);

    for (sent, got) in [(270.0, -90.0), (-315.0, 45.0), (3600.0, 0.0), (180.0, -180.0)] {
        assert_eq!(replicated(Turned(sent, [0.0; 4])).0, got);
    }
    assert_eq!(replicated(Turned(0.0, [0.0; 4])).1, [0.0, 0.0, 0.0, 1.0]);
    let mut random = Random::seed_from_u64(1);
    for _ in 0..2000 {
        let sent = [0; 4].map(|_| random.random_range(-1.0..1.0_f32));
        let got = Turned::decode(&Turned(0.0, sent).encode().unwrap()).unwrap().1;
        let dot = |a: [f32; 4], b: [f32; 4]| {
            (0..4).map(|at| f64::from(a[at]) * f64::from(b[at])).sum::<f64>()
        };
        let cosine = dot(sent, got).abs() / (dot(sent, sent) * dot(got, got)).sqrt();
        assert!(2.0 * cosine.min(1.0).acos().to_degrees() < 0.1, "{sent:?} became {got:?}");
        assert!((dot(got, got) - 1.0).abs() < 1e-6);
    }
}

#[test]
fn a_message_with_a_bad_value_is_refused_with_its_field() {
    let error = |value: Everything| value.encode().unwrap_err().to_string();
    assert_eq!(
        error(Everything { level: 101, ..everything() }),
        "`Everything.level`: the value is out of range"
    );
    assert_eq!(
        error(Everything { place: [0.0, 0.0, f32::NAN], ..everything() }),
        "`Everything.place[2]`: the value is not a number"
    );
}

#[test]
fn damaged_messages_and_schemas_are_errors_or_valid() {
    let message = everything().encode().unwrap();
    for len in 0..message.len() {
        assert!(Everything::decode(&message[..len]).is_err(), "{len} bytes");
    }
    for seed in 0..3000 {
        let mut random = Random::seed_from_u64(seed);
        let ty = Type::structure("T", random::fields(&mut random, 0, 0.2));
        let schema = Schema::new([ComponentType::new("T", ty)]).unwrap();
        assert_eq!(Schema::from_bytes(&schema.to_bytes()).as_ref(), Ok(&schema), "seed {seed}");

        let mut damaged = |mut bytes: Vec<u8>| {
            let at = random.random_range(0..bytes.len());
            bytes[at] = random.random();
            bytes
        };
        if let Ok(value) = Everything::decode(&damaged(message.clone())) {
            assert!(
                (-5..=100).contains(&value.level) && value.place.iter().all(|at| at.abs() <= 10.0)
            );
        }
        if let Ok(schema) = Schema::from_bytes(&damaged(schema.to_bytes())) {
            assert_eq!(Schema::from_bytes(&schema.to_bytes()), Ok(schema), "seed {seed}");
        }
    }
}

#[test]
fn a_description_that_cannot_work_is_refused_with_its_field() {
    let nested = |depth| (0..depth).fold(Type::Bool, |inner, _| Type::option(inner));
    let twice = [Field::new("x", Type::Bool), Field::new("x", Type::Bool)];
    let wide = (0..70_000).map(|index| Field::new(format!("f{index}"), Type::Bool));
    let cases = [
        (Type::unsigned(0), "bits"),
        (Type::signed(129), "bits"),
        (Type::unsigned(8).with_range(0..=256).unwrap(), "range"),
        (Type::F32.with_step(0.0).unwrap(), "step"),
        (Type::F32.with_step(f64::NAN).unwrap(), "step"),
        (Type::radians(33), "bits"),
        (Type::rotation(3), "bits"),
        (Type::enumeration("E", []), "variant"),
        (Type::structure("S", twice), "name"),
        (Type::structure("S", wide), "65536"),
        (Type::array(Type::array(Type::F64, 1 << 30), 1 << 30), "16"),
        (nested(40), "32"),
    ];
    for (ty, cause) in cases {
        let ty = Type::structure("Ship", [Field::new("odd", ty)]);
        let error = Schema::new([ComponentType::new("Ship", ty)]).unwrap_err().to_string();
        assert!(error.starts_with("`Ship") && error.contains(cause), "{error}");
    }
    assert!(Schema::new([ComponentType::new("Deep", nested(30))]).is_ok());
}

#[test]
fn other_crates_types_travel_as_their_plain_forms() {
    #[derive(Wire, Debug, Clone, PartialEq)]
    struct Body {
        #[wire(step = 0.5, position)]
        place: glam::Vec3,
        attitude: glam::Quat,
        speed: mint::Vector2<f32>,
        mass: fixed::types::I16F16,
    }

    let sent = Body {
        place: glam::vec3(1.5, 0.0, -2.0),
        attitude: glam::Quat::from_xyzw(1.0, 0.0, 0.0, 0.0),
        speed: [0.1, 0.2].into(),
        mass: fixed::types::I16F16::from_num(-2.75),
    };
    assert_eq!(replicated(sent.clone()), sent);
    assert_eq!(Type::of::<glam::Vec3>(), Type::of::<[f32; 3]>());
}
