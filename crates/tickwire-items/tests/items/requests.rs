//! Moving, splitting, merging and inspecting, and what a client is told.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tickwire::Entity;
use tickwire_items::{Catalogue, Clerk, Item, ItemError, MAX_INSPECTED, Notice, Request, Slot};

use crate::game::*;

#[test]
fn a_change_is_in_the_world_when_its_answer_comes_and_its_slots_are_told() {
    let mut game = Game::of([bag(4, &[arrows(40), sword(7), arrows(30)])]);
    game.network.set_link(game.players[0].client.local_addr(), distant().loss(0.3));
    let (own, [a, b, c, d]) =
        (game.players[0].bag, [0, 1, 2, 3].map(|it| game.players[0].slot(it)));
    assert_eq!(game.players[0].notices, [Notice::Opened(own)]);
    let steps = [
        (Request::Merge { from: a, to: c }, [0, 2], [20, 1, 50, 0]),
        (Request::Split { from: c, to: d, count: 8 }, [2, 3], [20, 1, 42, 8]),
        (Request::Move { from: b, to: d }, [1, 3], [20, 8, 42, 1]),
        (Request::Merge { from: b, to: a }, [0, 1], [28, 0, 42, 1]),
    ];
    for (request, changed, counts) in steps {
        assert_eq!(game.ask(0, request), Ok(()));
        let seen = game.players[0].sees(own).unwrap();
        assert_eq!([0, 1, 2, 3].map(|slot| seen.get(slot).map_or(0, Item::count)), counts);
        assert_eq!(seen, game.bag(0));
        let notice = game.players[0].notices.pop().unwrap();
        assert!(
            matches!(&notice, Notice::Changed { slots, .. } if *slots == changed),
            "{notice:?}"
        );
    }
}

#[test]
fn a_wrong_request_is_refused_with_its_cause_and_changes_nothing() {
    let mut game = Game::of([bag(4, &[arrows(40), sword(7), arrows(50)]), bag(2, &[sword(8)])]);
    let [a, b, c, d, e] = [0, 1, 2, 3, u32::MAX].map(|it| game.players[0].slot(it));
    let (theirs, nowhere) = (game.players[1].slot(0), Slot { inventory: Entity::NONE, index: 0 });
    let before = [0, 1].map(|player| game.bag(player).clone());
    for (request, cause) in [
        (Request::Move { from: theirs, to: d }, ItemError::NotAllowed),
        (Request::Move { from: a, to: theirs }, ItemError::NotAllowed),
        (Request::Move { from: a, to: nowhere }, ItemError::NotAllowed),
        (Request::Move { from: a, to: e }, ItemError::NoSuchSlot(u32::MAX)),
        (Request::Move { from: d, to: a }, ItemError::EmptySlot(3)),
        (Request::Merge { from: a, to: a }, ItemError::SameSlot(0)),
        (Request::Merge { from: a, to: b }, ItemError::NotStackable),
        (Request::Merge { from: a, to: c }, ItemError::NoRoom),
        (Request::Split { from: a, to: b, count: 1 }, ItemError::SlotTaken(1)),
        (Request::Split { from: a, to: d, count: 41 }, ItemError::BadCount(40)),
        (Request::Split { from: b, to: d, count: 0 }, ItemError::BadCount(1)),
        (Request::Inspect(theirs.inventory), ItemError::NotAllowed),
    ] {
        assert_eq!(game.ask(0, request.clone()), Err(cause), "{request:?}");
    }
    assert_eq!([game.bag(0), game.bag(1)], before.each_ref());
    assert!(game.players[0].sees(theirs.inventory).is_none());
}

#[test]
fn an_inspection_lasts_while_the_game_allows_it() {
    let is_allowed = Arc::new(AtomicBool::new(true));
    let rule = is_allowed.clone();
    let clerk = Clerk::new(&catalogue()).inspect_if(move |_, _, _| rule.load(Ordering::Relaxed));
    let mut game = Game::new(2, clerk).with([bag(1, &[]), bag(2, &[sword(8)]), bag(1, &[])]);
    let theirs = game.players[1].bag;
    for ends_by_request in [true, false] {
        game.players[0].notices.clear();
        game.ask(0, Request::Inspect(theirs)).unwrap();
        assert_eq!(game.players[0].sees(theirs), Some(game.bag(1)));
        game.bag_mut(1).fields_mut(0).unwrap().0 += 1;
        game.run(ms(200));
        assert_eq!(game.players[0].sees(theirs), Some(game.bag(1)));
        if ends_by_request {
            game.ask(0, Request::StopInspecting(theirs)).unwrap();
        } else {
            is_allowed.store(false, Ordering::Relaxed);
            game.run(ms(200));
        }
        let notices = &game.players[0].notices;
        assert!(matches!(
            notices[..],
            [Notice::Opened(_), Notice::Changed { .. }, Notice::Closed(_)]
        ));
        assert!(game.players[2].sees(theirs).is_none());
    }
}

#[test]
fn two_players_at_one_chest_get_its_sword_once() {
    let clerk = Clerk::new(&catalogue())
        .use_if(|world, client, bag| world.owner(bag).is_none_or(|owner| owner == client))
        .inspect_if(|world, _, bag| world.owner(bag).is_none());
    let mut game = Game::new(3, clerk).with([bag(1, &[]), bag(1, &[])]);
    let chests = Vec::from_iter(
        (0..=MAX_INSPECTED).map(|_| game.server.world_mut().spawn(bag(1, &[sword(5)]))),
    );
    let outcomes = Vec::from_iter(chests.iter().map(|&chest| game.ask(0, Request::Inspect(chest))));
    assert_eq!(outcomes.iter().position(Result::is_err), Some(MAX_INSPECTED as usize));
    for player in &mut game.players {
        let (from, to) = (Slot { inventory: chests[0], index: 0 }, player.slot(0));
        player.client.call(&Request::Move { from, to }).unwrap();
    }
    game.run(ms(500));
    assert_eq!(game.bag(0).count("sword") + game.bag(1).count("sword"), 1);
    assert_eq!(game.players[0].sees(chests[0]).unwrap().items().count(), 0);
}

#[test]
fn an_item_that_a_client_lacks_is_named_once_and_still_moves() {
    let (mut pack, newer) = (bag(3, &[]), Catalogue::new().with("halberd", 1, ()));
    pack.add(&Item::stack("halberd", 2), &newer).unwrap();
    let mut game = Game::of([pack]);
    let [from, to] = [0, 2].map(|it| game.players[0].slot(it));
    game.ask(0, Request::Move { from, to }).unwrap();
    let unknown = game.players[0].notices.iter().filter(|it| matches!(it, Notice::UnknownItem(_)));
    assert_eq!(Vec::from_iter(unknown), [&Notice::UnknownItem("halberd".into())]);
    assert_eq!(*game.bag(0).get(2).unwrap().name(), "halberd");
}

#[test]
fn a_bag_that_is_replaced_is_noticed() {
    let mut game = Game::of([bag(4, &[arrows(3)])]);
    let entity = game.players[0].bag;
    game.players[0].notices.clear();
    game.server.world_mut().insert(entity, bag(4, &[sword(1)])).unwrap();
    game.run(ms(500));
    assert_eq!(game.players[0].sees(entity).unwrap().count("sword"), 1);
    assert!(!game.players[0].notices.is_empty());
}

#[test]
fn a_hidden_or_locked_inventory_is_out_of_reach() {
    let clerk = Clerk::new(&catalogue()).inspect_if(|_, _, _| true);
    let clerk = clerk.use_if(|world, _, bag| world.get::<Bag>(bag).unwrap().count("sword") == 0);
    let mut game = Game::new(1, clerk).with([bag(1, &[]), bag(1, &[]), bag(1, &[sword(1)])]);
    let [inventory, hidden, locked] = [0, 1, 2].map(|it| game.players[it].bag);
    game.server.world_mut().set_visibility(hidden, tickwire::world::Visibility::Hidden);
    assert_eq!(game.ask(0, Request::Inspect(hidden)), Err(ItemError::NotAllowed));
    for with in [hidden, locked] {
        assert_eq!(game.ask(0, Request::OpenTrade { inventory, with }), Err(ItemError::NotAllowed));
    }
}
