//! Calls around a change of map, a pause and a kick.

use tickwire::{ClientEvent, Operator, To};

use crate::game::*;

#[test]
fn a_call_before_a_map_change_comes_before_it() {
    let mut game = Game::of(1, 1, distant());
    let ship = game.world().spawn(SHIP);
    game.run(ms(500));
    game.server.call(To::ALL, &Note(1)).unwrap();
    game.server.call(To::ALL, &ChangeTeam { team: 1, ships: vec![ship] }).unwrap();
    game.server.change_map("two").unwrap();
    game.run(ms(1000));
    let events = &game.players[0].events;
    let call = events.iter().rposition(|it| matches!(it, ClientEvent::Call(_))).unwrap();
    let map = events.iter().position(|it| matches!(it, ClientEvent::MapChanged(_))).unwrap();
    assert!(call < map && game.players[0].calls().len() == 2);
}

#[test]
fn old_map_calls_do_not_run_in_the_new_map() {
    let mut late = 0;
    for seed in 0..30 {
        let mut game = Game::of(1, seed, awful(0.2));
        game.run(ms(1000));
        game.server.call(To::ALL, &Operator::new("op").bytes(vec![1; 20_000])).unwrap();
        game.run(ms(50));
        game.server.change_map("two").unwrap();
        game.run_until(PATIENCE, |it| {
            it.players[0].events.iter().any(|it| matches!(it, ClientEvent::MapChanged(_)))
        });
        let before = game.players[0].calls().len();
        game.players[0].client.map_loaded();
        game.run(ms(5000));
        late += game.players[0].calls().len() - before;
    }
    assert_eq!(late, 0);
}

#[test]
fn a_paused_server_holds_no_call_for_an_unrelated_change() {
    let mut game = Game::of(1, 1, distant());
    let [ship, other] = [(); 2].map(|()| game.world().spawn(SHIP));
    game.run(ms(500));
    game.pace = Pace::Paused;
    game.world().get_mut::<Ship>(other).unwrap().team = 1;
    game.server.call(To::ALL, &ChangeTeam { team: 0, ships: vec![ship] }).unwrap();
    game.server.call(To::ALL, &Note(2)).unwrap();
    game.run(ms(20_000));
    assert_eq!(game.players[0].notes(), [2]);
}

#[test]
fn a_kicked_client_gets_no_more_calls_in() {
    let mut game = Game::of(1, 1, distant());
    game.set_link(0, tickwire::sim::Link::dead());
    for note in 0..600 {
        game.players[0].client.call(&Note(note)).unwrap();
        game.run(ms(10));
    }
    game.set_link(0, distant());
    game.run_until(PATIENCE, |game| !game.calls().is_empty());
    let before = game.calls().len();
    game.server.kick(game.players[0].id(), "too much");
    game.run(ms(500));
    assert!(before < 600 && game.calls().len() == before);
}
