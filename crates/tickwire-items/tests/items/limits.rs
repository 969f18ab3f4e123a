//! Both sides of the limits in `docs/limits.md` that no other test tries.

use tickwire_items::{Catalogue, Clerk, Item, ItemError, Notice, Pick, Request};

use crate::game::*;

#[test]
fn one_side_of_a_trade_offers_64_slots() {
    let swords = Vec::from_iter((0..65).map(sword));
    let mut game = Game::of([bag(65, &swords), bag(65, &[])]);
    let (inventory, with) = (game.players[0].bag, game.players[1].bag);
    game.ask(0, Request::OpenTrade { inventory, with }).unwrap();
    let trade = game.players[0].trades()[0].0;
    let offer = |slots| {
        let picks = (0..slots).map(|index| Pick { index, count: 1 }).collect();
        Request::Offer { trade, inventory, picks }
    };
    assert_eq!(game.ask(0, offer(65)), Err(ItemError::TooMany(64)));
    game.ask(0, offer(64)).unwrap();
    for (player, bag) in [inventory, with].into_iter().enumerate() {
        game.run(ms(200));
        let consent = game.players[player].trades()[0].1.accept(trade, bag);
        game.ask(player, consent).unwrap();
    }
    assert_eq!((game.bag(0).count("sword"), game.bag(1).count("sword")), (1, 64));
}

#[test]
fn a_client_inspects_16_inventories() {
    let clerk = Clerk::new(&catalogue()).inspect_if(|_, _, _| true);
    let mut game = Game::new(1, clerk).with([bag(1, &[])]);
    let chests = [(); 17].map(|()| game.server.world_mut().spawn(bag(1, &[sword(1)])));
    chests[..16].iter().for_each(|&chest| game.ask(0, Request::Inspect(chest)).unwrap());
    assert_eq!(game.ask(0, Request::Inspect(chests[16])), Err(ItemError::TooMany(16)));
    assert_eq!(chests.iter().filter(|&&chest| game.players[0].sees(chest).is_some()).count(), 16);
    game.ask(0, Request::Inspect(chests[15])).unwrap();
    game.ask(0, Request::StopInspecting(chests[0])).unwrap();
    game.ask(0, Request::Inspect(chests[16])).unwrap();
}

#[test]
fn a_watcher_reports_4096_unknown_items() {
    let names = Vec::from_iter((0..4097).map(|number| format!("relic {number}")));
    let newer = names.iter().fold(Catalogue::new(), |all, name| all.with(name.as_str(), 1, ()));
    let mut pack = bag(4097, &[]);
    for (slot, name) in (0..).zip(&names) {
        pack.put(slot, &Item::stack(name.as_str(), 1), &newer).unwrap();
    }
    let mut game = Game::of([pack]);
    game.run(ms(3000));
    let unknown = game.players[0].notices.iter().filter(|it| matches!(it, Notice::UnknownItem(_)));
    assert_eq!(unknown.count(), 4096);
    assert!(game.players[0].sees(game.players[0].bag) == Some(game.bag(0)));
}
