//! How much a protocol can describe. What `build` takes must also reach a client.

use tickwire::lockstep::State;
use tickwire::schema::{Codec, ComponentType, Field, Type, Value, Variant};
use tickwire::{Caller, ProtocolBuilder, Wire};

use crate::game::*;

fn with(ty: Type) -> ProtocolBuilder {
    protocol().described(ComponentType::new("Thing", ty))
}

/// Checks that a client gets an entity which has every component.
#[track_caller]
fn assert_travels(protocol: ProtocolBuilder) {
    let mut game = Game::pair(protocol);
    let (schema, entity) =
        (game.server.world().schema().clone(), game.server.world_mut().spawn(()));
    for (id, component) in schema.components() {
        game.server.world_mut().insert_value(entity, id, Value::zero(component.ty())).unwrap();
    }
    game.run_until(secs(10), |game| game.players[0].client.world().contains(entity));
    for (id, _) in schema.components() {
        assert!(game.client().world().value(entity, id) == game.server.world().value(entity, id));
    }
}

fn flags(count: usize) -> impl Iterator<Item = Field> {
    (0..count).map(|index| Field::new(format!("f{index}"), Type::Bool))
}

#[test]
fn a_protocol_has_4096_types() {
    let component = |index| ComponentType::new(format!("C{index}"), Type::Bool);
    let full = (0..4096).map(component).fold(protocol(), ProtocolBuilder::described);
    assert_refused(full.clone().event::<Blob>().build(), "at most 4096 components");
    assert_travels(full);
}

#[test]
fn a_schema_has_65536_fields_and_variants() {
    // The component itself is one.
    let structure = |count| with(Type::structure("Wide", flags(count)));
    let variants = |count| (0..count).map(|index| Variant::new(format!("V{index}"), []));
    let enumeration = |count| with(Type::enumeration("Wide", variants(count)));
    assert_travels(structure(65_535));
    assert_refused(structure(65_536).build(), "at most 65536 fields");
    assert_travels(enumeration(65_535));
    assert_refused(enumeration(65_536).build(), "at most 65536 fields");
}

#[test]
fn an_operator_counts_for_23_fields() {
    let operators = |count| {
        (0..count).fold(protocol(), |it, index| it.operator(format!("o{index}"), Caller::Server))
    };
    operators(65_536 / 23).build().unwrap();
    assert_refused(operators(65_536 / 23 + 1).build(), "at most 65536 fields");
}

#[test]
fn a_description_has_262144_parts() {
    // The component, its struct, the field, its array, the array's item and the default's list.
    let with_default = |parts: usize| {
        let ty = Type::array(Type::Bool, parts - 6);
        let field = Field::new("cells", ty.clone()).with_default(Value::zero(&ty));
        with(Type::structure("Board", [field]))
    };
    assert_travels(with_default(262_144));
    assert_refused(with_default(262_145).build(), "at most 262144 parts");
}

#[test]
fn types_nest_32_deep() {
    let wrappers: [fn(Type) -> Type; 4] = [
        Type::option,
        Type::list,
        |inner| Type::structure("S", [Field::new("x", inner)]),
        |inner| Type::array(inner, 0),
    ];
    for wrap in wrappers {
        let nested = |depth| with((0..depth).fold(Type::Bool, |inner, _| wrap(inner)));
        assert_travels(nested(32));
        assert_refused(nested(33).build(), "at most 32 deep");
    }
}

#[test]
fn a_name_in_a_schema_holds_255_bytes() {
    let places: [fn(String) -> ProtocolBuilder; 3] = [
        |name| protocol().described(ComponentType::new(name, Type::Bool)),
        |name| with(Type::structure("S", [Field::new(name, Type::Bool)])),
        |name| with(Type::enumeration("E", [Variant::new(name, [])])),
    ];
    for named in places {
        assert_travels(named("x".repeat(255)));
        assert_refused(named("x".repeat(256)).build(), "1 to 255 bytes, not 256");
    }
}

#[test]
fn a_schema_takes_16_mib() {
    let named = |len| with(Type::structure("x".repeat(len), flags(1)));
    let rest = named(4 * MIB).build().unwrap().schema().to_bytes().len() - 4 * MIB;
    assert_travels(named(16 * MIB - rest));
    assert_refused(named(16 * MIB - rest + 1).build(), "16777217 bytes, and the limit is 16777216");
}

#[test]
fn each_kind_of_number_has_its_range_of_bits() {
    let kinds = [Type::unsigned, Type::signed, Type::radians, Type::rotation];
    for (kind, (least, most)) in kinds.into_iter().zip([(1, 128), (1, 128), (2, 32), (4, 24)]) {
        assert_travels(with(Type::option(kind(least))));
        assert_travels(with(kind(most)));
        for bits in [least - 1, most + 1] {
            let words = format!("takes {least} to {most} bits, not {bits}");
            assert_refused(with(kind(bits)).build(), &words);
        }
    }
}

#[test]
fn a_float_goes_2_to_the_53_steps_from_zero() {
    #[derive(Wire, Debug, PartialEq)]
    struct Far(#[wire(step = 1.0)] f64);

    let most = (1_u64 << 53) as f64;
    for sign in [1.0, -1.0] {
        for (value, warnings) in [(most, 0), (most.next_up(), 1)] {
            let mut game = Game::pair(protocol().component::<Far>());
            let entity = game.server.world_mut().spawn(Far(sign * value));
            game.run(ms(200));
            assert_eq!(game.client().world().get(entity), Some(&Far(sign * most)));
            assert_eq!(game.warnings().len(), warnings);
        }
    }
}

#[test]
fn what_encodes_also_decodes() {
    // An item counts for 64 bytes, and its one bit makes room for 8.
    let codec = Codec::new(Type::of::<Vec<Hollow>>().unwrap()).unwrap();
    for (len, size) in [(299_597, 37_453), (299_598, 37_454), (400_000, 400_000 - (16 << 20) / 64)]
    {
        let mut bytes = vec![Hollow::None; len].encode().unwrap();
        assert_eq!((bytes.len(), Vec::<Hollow>::decode(&bytes).unwrap().len()), (size, len));
        let value = Value::List(vec![Value::Option(None); len]);
        assert!(codec.encode(&value).as_ref() == Ok(&bytes) && codec.decode(&bytes) == Ok(value));
        bytes.push(0);
        assert_refused(Vec::<Hollow>::decode(&bytes), "bytes are left over");
    }

    let map = vec![Hollow::None; 400_000];
    let (mut loaded, saved) = (Vec::<Hollow>::new(), State::save(&map).unwrap());
    State::load(&mut loaded, &saved).unwrap();
    assert_eq!(loaded.len(), map.len());
    assert_refused(Vec::<Hollow>::decode(&saved[..saved.len() - 1]), "a list is too long");
}
