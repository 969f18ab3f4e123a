//! Reading arguments one at a time, and what a wrong handler costs.

use std::collections::BTreeMap;

use tickwire::call::Arg;
use tickwire::{Caller, Client, Entity, Operator, Server, To, Wire};

use crate::game::*;

#[test]
fn every_kind_of_argument_arrives() {
    let mut game = Game::of(1, 1, distant());
    let (ship, turn) = (game.world().spawn(SHIP), [0.0, 0.6, 0.0, 0.8]);
    let call = Operator::new("op").bool(true).int(i64::MIN).float(0.1).float(0.5_f32).string("née");
    let call = call.vector([1.5, -2.0, 1e-9]).orientation(turn).bytes([0, 255]).args([ship; 3]);
    game.server.call(To::ALL, &call).unwrap();
    game.run(ms(200));
    let is_handled = game.players[0].calls()[0].handle("op", |args| {
        assert_eq!(
            (args.bool()?, args.int()?, args.float()?, args.float()?),
            (true, i64::MIN, 0.1, 0.5)
        );
        assert_eq!((args.string()?, args.vector()?), ("née".into(), [1.5, -2.0, 1e-9]));
        assert!(args.orientation()?.iter().zip(turn).all(|(got, sent)| (got - sent).abs() < 5e-5));
        assert_eq!(args.bytes()?, [0, 255]);
        let mut ships = Vec::new();
        while args.has_more() {
            ships.push(args.entity()?);
        }
        assert_eq!(ships, [ship; 3]);
        Ok(())
    });
    game.step();
    assert!(is_handled && game.players[0].warnings().is_empty());
}

#[test]
fn a_wrong_handler_gives_one_warning_and_harms_no_other_record() {
    let mut game = Game::of(1, 1, distant());
    game.handler = Box::new(|_, call| {
        call.handle("op", |args| match args.int()? {
            0 => Ok(_ = (args.float(), args.float(), args.float())),
            1 => Ok(_ = (args.string()?, args.entity()?)),
            2 => Ok(()),
            3 => Err(format!("no ship is called {}", args.string()?).into()),
            _ => Ok(_ = args.string()?),
        });
    });
    for mistake in 0..5 {
        game.server.call(To::ALL, &Operator::new("op").int(mistake).string("\x1b[2J")).unwrap();
        game.server.call(To::ALL, &Note(mistake as u32)).unwrap();
    }
    game.run(ms(200));
    assert_eq!(game.players[0].notes(), [0, 1, 2, 3, 4]);
    assert_eq!(
        game.players[0].warnings(),
        [
            "`op`: argument 2 is a string, and was read as a float",
            "`op`: argument 3 is missing, and was read as an entity",
            "`op`: argument 2 is a string, and was not read",
            "`op`: argument 2 made the handler fail: no ship is called \\u{1b}[2J",
        ]
    );
}

#[test]
fn an_unknown_operator_is_skipped() {
    let newer = protocol().operator("new", Caller::Server).build().unwrap();
    let mut game = Game::with(1, Server::builder(newer));
    game.admit_as(Client::builder(protocol().build().unwrap()), distant());
    for number in 0..3 {
        let ship = game.world().spawn(SHIP);
        game.server.call(To::ALL, &Operator::new("new").entity(ship).bytes([9; 3000])).unwrap();
        game.server.call(To::ALL, &Note(number)).unwrap();
    }
    game.run(ms(500));
    assert_eq!((game.players[0].calls().len(), game.players[0].notes()), (3, vec![0, 1, 2]));
    assert_eq!(
        game.players[0].warnings(),
        ["the call `new` is not in this build, so it is skipped"]
    );
}

#[test]
fn a_struct_and_its_arguments_are_the_same_bytes_and_read_as_each_other() {
    #[derive(Wire, Debug, Clone, PartialEq)]
    enum Goal {
        Wait,
        Reach([f32; 3]),
    }
    #[derive(Wire, Debug, Clone, PartialEq)]
    struct Plan {
        seed: u128,
        goals: Vec<Goal>,
        leader: Option<Entity>,
        prices: BTreeMap<String, [i8; 2]>,
    }

    let leader = Entity::from_id(9);
    let plan = Plan {
        seed: u128::MAX,
        goals: vec![Goal::Wait, Goal::Reach([1.0, 2.0, 3.0])],
        leader: Some(leader),
        prices: [("ore".into(), [-1, 2])].into(),
    };
    let operator = Operator::new("Plan").bytes([255; 16]).int(2).string("Wait").string("Reach");
    let operator =
        operator.vector([1.0, 2.0, 3.0]).bool(true).entity(leader).string("ore").int(-1).int(2);
    let bytes = [true, false].map(|is_struct| {
        let mut game = Game::with(
            1,
            Server::builder(protocol().call::<Plan>(Caller::Server).build().unwrap()),
        );
        let id = game.admit(distant());
        if is_struct { game.server.call(id, &plan) } else { game.server.call(id, &operator) }
            .unwrap();
        game.run(ms(500));
        let call = game.players[0].calls()[0];
        assert_eq!(call.get(), Some(plan.clone()));
        assert_eq!(Operator::new("Plan").args(call.args().collect::<Vec<Arg>>()), operator);
        game.server.stats(id).unwrap().sent_bytes
    });
    assert_eq!(bytes[0], bytes[1]);
}
