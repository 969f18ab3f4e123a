//! An inventory by itself.

use tickwire::Wire;
use tickwire_items::{Item, ItemError, MAX_SLOTS};

use crate::harness::*;

#[test]
fn adding_fills_stacks_first_and_is_whole_or_nothing() {
    let mut pack = bag(4, &[sword(1), arrows(45)]);
    pack.add(&arrows(60), &catalogue()).unwrap();
    assert_eq!(pack.slots(), bag(4, &[sword(1), arrows(50), arrows(50), arrows(5)]).slots());
    let before = pack.clone();
    assert_eq!(pack.add(&arrows(46), &catalogue()), Err(ItemError::NoRoom));
    assert_eq!(pack.add(&sword(1), &catalogue()), Err(ItemError::NoRoom));
    let error = pack.add(&Item::stack("axe\n", 1), &catalogue()).unwrap_err();
    assert_eq!(error.to_string(), r#"the catalogue has no item "axe\n""#);
    assert_eq!((&pack, pack.count("arrow")), (&before, 105));
}

#[test]
fn wrong_slots_counts_and_sizes_are_named() {
    let mut pack = bag(3, &[arrows(5), sword(1)]);
    assert_eq!(pack.take(0, 6), Err(ItemError::BadCount(5)));
    assert_eq!(pack.take(0, 0), Err(ItemError::BadCount(5)));
    assert_eq!(pack.take(2, 1), Err(ItemError::EmptySlot(2)));
    assert_eq!(pack.take(3, 1), Err(ItemError::NoSuchSlot(3)));
    assert_eq!(pack.put(1, &arrows(1), &catalogue()), Err(ItemError::SlotTaken(1)));
    assert_eq!(pack.put(2, &arrows(51), &catalogue()), Err(ItemError::BadCount(50)));
    assert_eq!(pack.resize(1), Err(ItemError::SlotTaken(1)));
    assert_eq!(pack.resize(MAX_SLOTS + 1), Err(ItemError::TooMany(MAX_SLOTS)));
    assert_eq!(pack, bag(3, &[arrows(5), sword(1)]));
}

#[test]
fn every_change_raises_the_revision_and_an_inventory_can_be_saved() {
    let mut pack = bag(3, &[arrows(5), sword(u128::MAX)]);
    let saved = pack.encode().unwrap();
    let changes: [&dyn Fn(&mut Bag); 4] = [
        &|it| assert_eq!(it.take(0, 2), Ok(arrows(2))),
        &|it| it.fields_mut(1).unwrap().0 = 9,
        &|it| it.resize(2).unwrap(),
        &|it| it.assign(Bag::decode(&saved).unwrap()),
    ];
    for change in changes {
        let before = pack.clone();
        change(&mut pack);
        assert!(pack.revision() > before.revision() && pack.slots() != before.slots());
    }
    assert_eq!(pack.slots(), bag(3, &[arrows(5), sword(u128::MAX)]).slots());
}
