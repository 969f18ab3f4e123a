//! Calls between different builds arrive as they were meant, or with a complaint.

use tickwire::call::Arg;
use tickwire::{Caller, Operator, Protocol, To, Wire};

use crate::builds::meet;
use crate::game::*;

#[test]
fn a_call_that_does_not_fit_is_neither_cut_nor_bent() {
    #[derive(Wire, Debug, PartialEq)]
    #[wire(name = "Sell")]
    struct Old([u8; 2]);
    #[derive(Wire, Debug, PartialEq)]
    #[wire(name = "Sell")]
    struct New(Vec<u16>);
    let old = || Protocol::builder("test").call::<Old>(Caller::Anyone);
    let new = || Protocol::builder("test").call::<New>(Caller::Anyone);
    let (mut old_serves, mut new_serves) = (meet(old(), new()), meet(new(), old()));
    for (slots, problem) in [(vec![7, 8, 9], "longer than"), (vec![300, 1], "out of range")] {
        let error = old_serves.players[0].client.call(&New(slots.clone())).unwrap_err();
        new_serves.server.call(To::ALL, &New(slots)).unwrap();
        new_serves.run(ms(300));
        assert!(error.to_string().contains(problem), "{error}");
        assert!(new_serves.players[0].warnings().last().unwrap().contains(problem));
    }
    new_serves.server.call(To::ALL, &New(vec![1, 2])).unwrap();
    new_serves.run(ms(300));
    assert_eq!(
        Vec::from_iter(new_serves.players[0].calls().iter().map(|it| it.get())),
        [Some(Old([1, 2]))]
    );
}

#[test]
fn an_operator_can_become_a_struct() {
    let test = || Protocol::builder("test");
    let mut game =
        meet(test().operator("Note", Caller::Anyone), test().call::<Note>(Caller::Anyone));
    game.server.call(To::ALL, &Operator::new("Note").string("five")).unwrap();
    game.server.call(To::ALL, &Operator::new("Note").int(5)).unwrap();
    game.players[0].client.call(&Note(6)).unwrap();
    game.run(ms(300));
    assert_eq!((game.players[0].notes(), game.players[0].warnings().len()), (vec![5], 1));
    assert_eq!(Vec::from_iter(game.calls()[0].args()), [Arg::Int(6)]);
}

#[test]
fn the_kind_of_an_argument_does_not_depend_on_its_value() {
    #[derive(Wire)]
    struct Ids(u64, u128);
    let build = || Protocol::builder("test").call::<Ids>(Caller::Server);
    let mut game = meet(build(), build());
    game.server.call(To::ALL, &Ids(u64::MAX, 1)).unwrap();
    game.run(ms(300));
    let args = Vec::from_iter(game.players[0].calls()[0].args());
    assert_eq!(args, [Arg::Int(-1), Arg::Bytes(1_u128.to_le_bytes().into())]);
}

#[test]
fn builds_with_different_call_rates_lose_nothing() {
    let mut game = meet(protocol().call_rate(5), protocol());
    let sent = (0..150).filter(|&n| game.players[0].client.call(&Note(n)).is_ok()).count();
    game.run(ms(300));
    game.players[0].client.disconnect();
    game.run(ms(40_000));
    assert_eq!(game.calls().len(), sent);
}
