//! The sizes of inputs, events and owners' writes, and how many events there can be.

use tickwire::schema::{ComponentType, Field, Type, Value, Variant};
use tickwire::sim::Link;
use tickwire::{ClientEvent, Entity, ProtocolBuilder, Warning, Wire};

use crate::game::*;

#[derive(Wire, Debug, Clone, PartialEq)]
struct Sparse(Vec<Hollow>);

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
struct Flash(u16);

/// With the entity that its client plays.
fn playing(protocol: ProtocolBuilder) -> (Game, Entity) {
    let mut game = Game::pair(protocol.component::<Flash>());
    let (id, entity) = (game.id(0), game.server.world_mut().spawn(Flash(0)));
    game.server.world_mut().control(entity, id);
    game.run(ms(500));
    (game, entity)
}

fn shown<T: Wire>(game: &Game) -> Vec<T> {
    let events = game.players[0].events.iter().filter_map(|event| match event {
        ClientEvent::Event(event) => event.get(),
        _ => None,
    });
    events.collect()
}

fn try_input<T: Wire + tickwire::Component + PartialEq>(largest: T, over: T, words: &str) {
    let (mut game, entity) = playing(protocol().input::<T>());
    game.client().set_input(&largest).unwrap();
    assert_refused(game.client().set_input(&over), words);
    game.run(ms(500));
    assert!(game.server.world().get(entity) == Some(&largest));
}

fn try_event<T: Wire + tickwire::Component + PartialEq + Clone>(largest: T, over: T, words: &str) {
    let mut game = Game::pair(protocol().event::<T>());
    game.run(ms(500));
    let mut events = vec![largest.clone(), over];
    game.run_with(ms(500), |tick| events.drain(..).for_each(|it| tick.emit_to_all(it)));
    assert!(shown::<T>(&game) == [largest]);
    assert_eq!(game.warnings().len(), 1);
    assert_says(&game.warnings()[0], words);
}

#[test]
fn an_input_packs_to_512_bytes_and_its_lists_hold_32_kib() {
    try_input(Blob(packed(512)), Blob(packed(513)), "513 bytes packed, and the limit is 512");
    let words = "32832 bytes of lists, and the limit is 32768";
    try_input(Sparse(vec![None; 512]), Sparse(vec![None; 513]), words);
}

#[test]
fn so_does_an_event() {
    try_event(Blob(packed(512)), Blob(packed(513)), "512 bytes");
    try_event(Sparse(vec![None; 512]), Sparse(vec![None; 513]), "32768");
}

#[test]
fn so_does_an_owners_write() {
    let (mut game, entity) = playing(protocol().owner_writes::<Blob>(|_, _, _| true));
    game.server.world_mut().insert(entity, Blob::default()).unwrap();
    game.run(ms(200));
    for size in [512, 513] {
        game.client().world_mut().insert(entity, Blob(packed(size))).unwrap();
        game.run(ms(500));
        assert_eq!(game.server.world().get(entity), Some(&Blob(packed(512))));
    }
    let [ClientEvent::Connected, ClientEvent::Warning(warning)] = &game.players[0].events[..]
    else {
        panic!("not one warning: {:?}", game.players[0].events);
    };
    assert_says(warning, "`Blob` is not sent");
    assert_says(warning, "512 bytes");
}

#[test]
fn presses_that_do_not_fit_one_input_take_a_tick_each_and_2048_can_wait() {
    #[derive(Wire, Debug, PartialEq)]
    struct Orders(#[wire(press)] Vec<u8>, #[wire(press)] Vec<u8>);

    let ticks_with_presses = |inputs: &[Orders]| {
        let mut latch = tickwire::predict::InputLatch::new().unwrap();
        inputs.iter().for_each(|input| latch.set(input));
        (0..3000).filter(|_| latch.take() != Orders(Vec::new(), Vec::new())).count()
    };
    let both = |second| [Orders(packed(256), Vec::new()), Orders(Vec::new(), packed(second))];
    assert_eq!([256, 257].map(|second| ticks_with_presses(&both(second))), [1, 2]);
    let many = |count| Vec::from_iter((0..count).map(|_| Orders(vec![1], Vec::new())));
    assert_eq!([2048, 2049].map(|count| ticks_with_presses(&many(count))), [2048, 2048]);
}

#[test]
fn a_client_warns_once_each_time_that_its_presses_overflow() {
    #[derive(Wire)]
    struct Order(#[wire(press)] u8);

    let (mut game, _) = playing(protocol().input::<Order>());
    for (presses, warnings) in [(2048, 0), (2049, 1), (3000, 2)] {
        (0..presses).for_each(|_| game.client().set_input(&Order(1)).unwrap());
        game.run(secs(40));
        let is_drop = |it: &&ClientEvent| matches!(it, ClientEvent::Warning(Warning::PressDropped));
        assert_eq!(game.players[0].events.iter().filter(is_drop).count(), warnings);
    }
}

#[test]
fn inputs_near_the_limit_arrive_however_much_they_differ() {
    let variant = |name, len| {
        Variant::new(name, (0..len).map(|at| Field::new(format!("f{at}"), Type::unsigned(8))))
    };
    let ty = Type::enumeration("Order", [variant("A", 300), variant("B", 511)]);
    let protocol = protocol().tick_rate(50).described(ComponentType::new("Order", ty).input());
    let (mut game, entity) = playing(protocol);
    // With a round trip of several ticks, one datagram has inputs of both kinds.
    game.set_links(Link::new().delay(ms(30)), Link::new().delay(ms(30)));
    game.run(secs(5));
    let (missed, mut kinds) = (game.server.input_stats(game.id(0)).unwrap().missed, [0; 2]);
    for (kind, len) in [(0, 300), (1, 511)].into_iter().cycle().take(100) {
        game.client().set_input_value(&Value::Variant(kind, vec![Value::UInt(9); len])).unwrap();
        game.run_with(ms(20), |tick| {
            kinds[usize::from(matches!(tick.input_value(entity), Some(Value::Variant(1, _))))] += 1;
        });
    }
    assert_eq!(game.server.input_stats(game.id(0)).unwrap().missed, missed);
    assert!(kinds[1] > 45, "{kinds:?}");
}

#[test]
fn of_the_events_for_one_client_the_newest_4096_are_kept() {
    for count in [4096, 4097] {
        let mut game = Game::pair(protocol().event::<Flash>());
        game.run(ms(500));
        let mut events = (0..count).map(Flash);
        game.run_with(ms(500), |tick| events.by_ref().for_each(|it| tick.emit_to_all(it)));
        let shown = shown::<Flash>(&game);
        assert_eq!((shown.len(), shown.first()), (4096, Some(&Flash(count - 4096))));
    }
}

#[test]
fn there_can_be_65536_events_between_two_snapshots() {
    for (count, warnings) in [(65_536, 0), (65_537, 1)] {
        let (mut game, mut events) = (Game::pair(protocol().event::<Flash>()), 0..count);
        game.run_with(ms(50), |tick| events.by_ref().for_each(|_| tick.emit_to_all(Flash(0))));
        assert_eq!(game.warnings().len(), warnings);
        game.warnings().iter().for_each(|warning| assert_says(warning, "65536"));
    }
}

#[test]
fn an_event_lives_for_a_minute_at_most() {
    assert_refused(protocol().event_life(ms(60_001)).build(), "60 s at most");
    for (outage, count) in [(59, 1), (61, 0)] {
        let mut game = Game::pair(protocol().tick_rate(20).event::<Flash>().event_life(secs(60)));
        game.run(secs(1));
        game.set_links(Link::new(), Link::dead());
        let mut event = Some(Flash(1));
        game.run_with(secs(outage), |tick| {
            event.take().into_iter().for_each(|it| tick.emit_to_all(it))
        });
        game.set_links(Link::new(), Link::new());
        game.run(secs(3));
        assert_eq!(shown::<Flash>(&game).len(), count, "after {outage} s");
    }
}
