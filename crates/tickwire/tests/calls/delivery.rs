//! Calls from the server: once, in order, to those who are meant.

use tickwire::limits::{MAX_CALL_BYTES, MAX_KEPT_CALL_BYTES};
use tickwire::sim::Link;
use tickwire::world::Room;
use tickwire::{CallError, Caller, ClientEvent, Operator, Protocol, Reason, Server, To};

use crate::game::*;

#[test]
fn calls_arrive_once_and_in_order_on_an_awful_link() {
    for seed in 0..5 {
        let mut game = Game::of(2, seed, awful(0.2));
        let ship = game.world().spawn(SHIP);
        for number in 0..1000 {
            game.world().get_mut::<Ship>(ship).unwrap().at[0] += 1.0;
            game.server.call(To::ALL, &Note(number)).unwrap();
            if number % 7 == 0 {
                game.server.call(To::ALL, &ChangeTeam { team: 1, ships: vec![ship] }).unwrap();
            }
            game.step();
        }
        game.run(ms(3000));
        for player in &game.players {
            assert_eq!(player.notes(), Vec::from_iter(0..1000), "seed {seed}");
            let places = player
                .calls()
                .into_iter()
                .enumerate()
                .filter(|(_, call)| call.name() == "ChangeTeam");
            assert!(
                places.map(|(place, _)| place).eq((0..143).map(|nth| 8 * nth + 1)),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_call_goes_to_one_client_a_group_a_room_or_all() {
    let mut game = Game::of(4, 1, distant());
    let [a, b, c, gone] = [0, 1, 2, 3].map(|player| game.players[player].id());
    game.world().enter_room(c, Room(5));
    game.server.kick(gone, "");
    let targets = [
        a.into(),
        To::clients([b, a, b, gone]),
        Room(5).into(),
        To::all_but(a),
        To::ALL,
        gone.into(),
    ];
    (0..).zip(targets).for_each(|(number, to)| game.server.call(to, &Note(number)).unwrap());
    game.run(ms(200));
    let notes: Vec<_> = game.players.iter().map(Player::notes).collect();
    assert_eq!(notes, [vec![0, 1, 4], vec![1, 3, 4], vec![2, 3, 4], vec![]]);
}

#[test]
fn the_calls_of_a_tick_leave_with_it_in_one_packet() {
    let mut game = Game::of(1, 1, distant());
    let (address, id) = (game.server.local_addr(), game.players[0].id());
    while game.server.tick().get() % 3 != 1 {
        game.step();
    }
    game.pace = Pace::Paused;
    let before = (game.network.traffic(address), game.server.stats(id).unwrap());
    let mut tick = game.server.step();
    (0..100).for_each(|number| tick.call(To::ALL, &Note(number)).unwrap());
    drop(tick);
    let after = game.server.stats(id).unwrap();
    assert_ne!(game.network.traffic(address), before.0);
    assert_eq!(after.sent_packets - before.1.sent_packets, 1);
    // Two bytes for each record, and under two for its number.
    assert!(after.sent_bytes - before.1.sent_bytes < 400 + 32);
    game.run(ms(55));
    assert_eq!(game.players[0].notes().len(), 100);
}

#[test]
fn a_record_of_megabytes_is_seen_whole_and_one_over_the_limit_is_refused() {
    let mut game = Game::of(1, 1, distant().loss(0.05));
    let blob: Vec<u8> = (0..3_000_000_u32).map(|at| (at % 251) as u8).collect();
    game.server.call(To::ALL, &Operator::new("op").bytes(blob.clone()).int(7)).unwrap();
    let refusal = game.server.call(To::ALL, &Operator::new("op").bytes(vec![0; MAX_CALL_BYTES]));
    assert!(matches!(refusal, Err(CallError::TooLarge { limit: MAX_CALL_BYTES, .. })));
    game.server.call(To::ALL, &Note(1)).unwrap();
    game.run_until(PATIENCE, |game| game.players[0].calls().len() == 2);
    let mut args = game.players[0].calls()[0].args();
    assert_eq!((args.bytes(), args.int()), (Ok(blob), Ok(7)));
}

#[test]
fn late_joiners_get_what_is_kept_in_the_order_of_keeping() {
    let mut game = Game::of(0, 1, distant());
    game.server.call(To::ALL, &Note(0)).unwrap();
    game.server.keep("a", &Note(1)).unwrap();
    game.admit(distant());
    for (key, number) in [("b", 2), ("c", 3), ("a", 4)] {
        game.server.keep(key, &Note(number)).unwrap();
    }
    assert!(game.server.withdraw("c") && !game.server.withdraw("c"));
    game.admit(awful(0.2));
    game.server.call(To::ALL, &Note(5)).unwrap();
    game.server.withdraw_all();
    game.admit(distant());
    game.run(ms(2000));
    let notes: Vec<_> = game.players.iter().map(Player::notes).collect();
    assert_eq!(notes, [vec![1, 2, 3, 4, 5], vec![2, 4, 5], vec![]]);
}

#[test]
fn what_is_kept_has_a_limit_that_replacing_does_not_use_up() {
    let mut game = Game::of(0, 1, distant());
    let large = Operator::new("op").bytes(vec![0; MAX_KEPT_CALL_BYTES / 2]);
    (0..5).for_each(|_| game.server.keep("a", &large).unwrap());
    assert_eq!(game.server.keep("b", &large), Err(CallError::TooMuchKept(MAX_KEPT_CALL_BYTES)));
    game.server.withdraw("a");
    game.server.keep("b", &large).unwrap();
}

#[test]
fn calls_wait_while_a_client_loads_and_a_full_queue_is_an_error_for_that_client_alone() {
    let mut game = Game::of(2, 1, Link::new());
    game.server.change_map("two").unwrap();
    game.run(ms(100));
    game.players[0].client.map_loaded();
    let (large, mut sent) = (Operator::new("op").bytes(vec![1; 1 << 20]), 0);
    let error = loop {
        game.run(ms(300));
        match game.server.call(To::ALL, &large) {
            Ok(()) => sent += 1,
            Err(error) => break error,
        }
    };
    assert_eq!((sent, error), (16, CallError::QueueFull(vec![game.players[1].id()])));
    assert!(game.players[1].calls().is_empty());
    game.players[1].client.map_loaded();
    game.run_until(PATIENCE, |game| {
        game.players[0].calls().len() == 17 && game.players[1].calls().len() == 16
    });
}

#[test]
fn a_kicked_client_gets_its_calls_and_then_the_reason() {
    for seed in 0..20 {
        let mut game = Game::of(1, seed, awful(0.2));
        let ship = game.world().spawn(SHIP);
        game.server.call(To::ALL, &ChangeTeam { team: 1, ships: vec![ship] }).unwrap();
        game.server.call(To::ALL, &Note(1)).unwrap();
        game.server.kick(game.players[0].id(), "bye");
        game.run(ms(8000));
        let kicked = Reason::Kicked("bye".into());
        assert!(
            matches!(&game.players[0].events[1..], [ClientEvent::Call(_), ClientEvent::Call(_), ClientEvent::Disconnected(why)] if *why == kicked),
            "seed {seed}: {:?}",
            game.players[0].events
        );
    }
}

#[test]
fn a_game_of_calls_alone_needs_no_ticks() {
    let protocol =
        Protocol::builder("test").call::<Note>(Caller::Anyone).call::<ChangeTeam>(Caller::Server);
    let mut game = Game::with(1, Server::builder(protocol.build().unwrap()));
    game.pace = Pace::Paused;
    game.admit(distant());
    game.players[0].client.call(&Note(1)).unwrap();
    game.server
        .call(To::ALL, &ChangeTeam { team: 0, ships: vec![tickwire::Entity::from_id(3)] })
        .unwrap();
    game.server.call(To::ALL, &Note(2)).unwrap();
    game.run(ms(300));
    assert_eq!((game.calls().len(), game.players[0].calls().len()), (1, 2));
}

#[test]
fn mistakes_of_the_sender_are_errors_that_name_the_cause() {
    let mut game = Game::of(1, 1, distant());
    let mut error = |call: Operator| game.server.call(To::ALL, &call).unwrap_err().to_string();
    assert_eq!(
        error(Operator::new("typo")),
        "`typo` is not in the protocol: add it with `call`, `operator` or `request`"
    );
    assert_eq!(error(Operator::new("Kick").int(1)), "`Kick` is a call from the host");
    assert_eq!(
        error(Operator::new("ChangeTeam").int(4)),
        "cannot send `ChangeTeam`: `ChangeTeam.team` is out of range"
    );
    assert_eq!(
        error(Operator::new("Note")),
        "cannot send `Note`: argument 1 is missing, and must be an integer"
    );
    assert_eq!(
        error(Operator::new("Note").int(1).int(2)),
        "cannot send `Note`: argument 2 has no field to go in"
    );
    assert_eq!(
        error(Operator::new("ChangeTeam").int(1).bool(true)),
        "cannot send `ChangeTeam`: argument 2 is a bool, and its field is an entity"
    );
    assert!(matches!(game.server.call(To::ALL, &SHIP), Err(CallError::NotInProtocol(_))));
    game.run(ms(200));
    assert!(game.players[0].calls().is_empty());
}
