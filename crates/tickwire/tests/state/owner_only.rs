//! A type that is marked `owner_only` stays so inside another.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use tickwire::{Protocol, Server, Wire};

use crate::game::*;

#[derive(Wire, Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[wire(owner_only)]
struct Card(u32);

#[derive(Wire, Debug, Clone, PartialEq)]
enum Move {
    Pass,
    Play(u8, Card),
}

#[derive(Wire, Debug, Clone, Default, PartialEq)]
struct Sleeve<T>(u8, T);

#[derive(Wire, Debug, Clone, Default, PartialEq)]
struct Seat {
    chips: u32,
    plain: Card,
    boxed: Box<Card>,
    optional: Option<Card>,
    array: [Card; 2],
    list: Vec<Option<Card>>,
    queue: VecDeque<Card>,
    values: BTreeMap<u8, Card>,
    keys: HashMap<Card, u8>,
    sets: (BTreeSet<Card>, HashSet<Card>),
    pair: (u8, Card),
    generic: Sleeve<Card>,
    moves: Vec<Move>,
}

#[test]
fn an_owner_only_type_inside_a_component_reaches_only_the_owner_and_the_allowed() {
    let card = Card(77);
    let seat = Seat {
        chips: 5,
        plain: card,
        boxed: card.into(),
        optional: Some(card),
        array: [card; 2],
        list: vec![Some(card)],
        queue: [card].into(),
        values: [(1, card)].into(),
        keys: [(card, 1)].into(),
        sets: ([card].into(), [card].into()),
        pair: (2, card),
        generic: Sleeve(3, card),
        moves: vec![Move::Pass, Move::Play(4, card)],
    };
    let public = Seat {
        chips: 5,
        pair: (2, Card(0)),
        generic: Sleeve(3, Card(0)),
        moves: vec![Move::Pass, Move::Play(4, Card(0))],
        ..Seat::default()
    };
    let mut game = Game::with(1, Server::builder(protocol().component::<Seat>().build().unwrap()));
    let [owner, partner, _] = [(); 3].map(|()| game.admit(distant()));
    let entity = game.world().spawn(seat.clone());
    game.world().set_owner(entity, owner);
    game.world().allow::<Seat>(entity, partner, true);
    game.settle();
    let seen = [0, 1, 2].map(|at| game.players[at].client.world().get::<Seat>(entity));
    assert_eq!(seen, [&seat, &seat, &public].map(Some));
    assert_eq!(Seat::decode(&seat.encode().unwrap()), Ok(seat));
}

#[test]
fn a_resource_with_parts_that_no_client_would_get_is_refused() {
    let builders = [
        Protocol::builder("test").resource::<Sleeve<Vec<Card>>>(),
        Protocol::builder("test").resource::<Gun>(),
    ];
    for builder in builders {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains("a resource has no owner"), "{error}");
    }
}

#[test]
fn a_servers_setter_warns_once_on_a_client_and_changes_nothing() {
    use tickwire::world::{Room, Visibility};
    use tickwire::{ClientEvent, Warning};

    let mut game = Game::pair(1, distant());
    let entity = game.world().spawn(Health(1));
    game.settle();
    let (id, client) = (game.id(0), &mut game.players[0].client);
    for _ in 0..2 {
        let world = client.world_mut();
        world.control(entity, id);
        world.set_owner(entity, id);
        world.set_visibility(entity, Visibility::Hidden);
        world.hide_from(entity, id);
        world.enter_room(id, Room(1));
        world.set_view_distance(5.0);
    }
    let methods = std::iter::from_fn(|| client.poll_event()).filter_map(|event| match event {
        ClientEvent::Warning(Warning::ServerOnly { method, .. }) => Some(method),
        _ => None,
    });
    let expected =
        ["control", "set_owner", "set_visibility", "hide_from", "enter_room", "set_view_distance"];
    assert_eq!(Vec::from_iter(methods), expected);
    assert!(client.world().owner(entity).is_none() && !client.world().is_predicted(entity));
}
