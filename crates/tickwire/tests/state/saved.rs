//! Values that one build saves and another loads.

use tickwire::Wire;
use tickwire::schema::{load, save};

#[derive(Wire, Debug, PartialEq)]
struct Sword {
    wear: u8,
    level: u8,
    #[wire(step = 0.5)]
    weight: f32,
    #[wire(owner_only)]
    runes: Vec<u16>,
}

fn sword() -> Sword {
    Sword { wear: 90, level: 2, weight: 3.5, runes: vec![7, 8] }
}

#[test]
fn another_build_loads_a_value_by_the_names_of_its_fields() {
    #[derive(Wire, Debug, PartialEq)]
    struct Blade {
        level: u8,
        #[wire(was = "wear")]
        damage: u8,
        #[wire(step = 0.1)]
        weight: f32,
        runes: Vec<u16>,
        #[wire(default = 9)]
        charges: u8,
    }

    let bytes = save(&sword()).unwrap();
    assert_eq!(load(&bytes), Ok(sword()));
    let blade = Blade { level: 2, damage: 90, weight: 3.5, runes: vec![7, 8], charges: 9 };
    assert_eq!(load(&bytes), Ok(blade));
}

#[test]
fn a_value_that_does_not_fit_the_new_type_is_an_error_with_its_cause() {
    #[derive(Wire, Debug)]
    struct Narrow {
        #[wire(range = 0..=50)]
        wear: u8,
    }
    #[derive(Wire, Debug)]
    struct Short {
        runes: [u16; 1],
    }
    #[derive(Wire, Debug)]
    struct Worded {
        level: String,
    }

    let bytes = save(&sword()).unwrap();
    for (error, cause) in [
        (load::<Narrow>(&bytes).unwrap_err(), "wear`: the saved number is outside"),
        (load::<Short>(&bytes).unwrap_err(), "longer than this build's array"),
        (load::<Worded>(&bytes).unwrap_err(), "`level`: the saved value has"),
        (load::<Sword>(&sword().encode().unwrap()).unwrap_err(), "no saved value"),
    ] {
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn damaged_bytes_cause_no_panic_and_cut_ones_are_an_error() {
    let bytes = save(&sword()).unwrap();
    for at in 0..bytes.len() {
        assert!(load::<Sword>(&bytes[..at]).is_err(), "{at}");
        for bit in 0..8 {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << bit;
            _ = load::<Sword>(&damaged);
        }
    }
}
