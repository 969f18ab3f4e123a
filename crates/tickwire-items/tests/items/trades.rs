//! Trades, one situation at a time.

use tickwire::Entity;
use tickwire_items::{Clerk, ItemError, MAX_OFFER, Pick, Request, Trade};

use crate::game::*;

fn picks(picks: &[(u32, u32)]) -> Vec<Pick> {
    picks.iter().map(|&(index, count)| Pick { index, count }).collect()
}

impl Game {
    /// The first offers a sword for 20 of the second's arrows. The third looks on.
    fn bargain(slots: u32) -> (Self, Entity) {
        let mut game =
            Self::of([bag(2, &[sword(1), sword(2)]), bag(slots, &[arrows(30)]), bag(1, &[])]);
        let (inventory, with) = (game.players[0].bag, game.players[1].bag);
        game.ask(0, Request::OpenTrade { inventory, with }).unwrap();
        let trade = game.players[0].trades()[0].0;
        game.offer(0, trade, &[(0, 1)]).unwrap();
        game.offer(1, trade, &[(0, 20)]).unwrap();
        game.run(ms(200));
        (game, trade)
    }

    fn offer(
        &mut self,
        player: usize,
        trade: Entity,
        what: &[(u32, u32)],
    ) -> Result<(), ItemError> {
        let inventory = self.players[player].bag;
        self.ask(player, Request::Offer { trade, inventory, picks: picks(what) })
    }

    fn consent(&self, player: usize) -> Request {
        let (trade, state) = &self.players[player].trades()[0];
        state.accept(*trade, self.players[player].bag)
    }

    fn accept(&mut self, player: usize) -> Result<(), ItemError> {
        self.ask(player, self.consent(player))
    }

    fn has_traded(&self) -> bool {
        self.bag(1).count("sword") > 0
    }
}

#[test]
fn a_trade_needs_both_and_only_they_see_it() {
    let (mut game, trade) = Game::bargain(2);
    let (_, state) = &game.players[1].trades()[0];
    let [own, other] = state.sides_for(game.players[1].bag).unwrap();
    assert_eq!(Vec::from_iter(own.offer().chain(other.offer())), [&arrows(20), &sword(1)]);
    assert!(game.players[2].trades().is_empty());
    game.accept(0).unwrap();
    game.accept(0).unwrap();
    assert_eq!(game.ask(0, game.consent(1)), Err(ItemError::NoSuchTrade));
    assert_eq!(game.ask(2, game.consent(1)), Err(ItemError::NoSuchTrade));
    assert!(!game.has_traded());
    game.accept(1).unwrap();
    assert_eq!(game.players[1].sees(game.players[1].bag), Some(game.bag(1)));
    assert_eq!(game.bag(0).slots(), [Some(arrows(20)), Some(sword(2))]);
    assert_eq!(game.bag(1).slots(), [Some(arrows(10)), Some(sword(1))]);
    game.run(ms(100));
    for player in &game.players[..2] {
        let endings = Vec::from_iter(player.endings.iter().map(|it| (it.trade, it.is_done)));
        assert_eq!((endings, player.trades()), (vec![(trade, true)], vec![]));
    }
}

#[test]
fn no_change_at_the_last_moment_gets_past_the_other_player() {
    let tricks: [fn(&mut Game, Entity); 3] = [
        |game, trade| game.offer(0, trade, &[(1, 1)]).unwrap(),
        |game, _| game.bag_mut(0).fields_mut(0).unwrap().0 = 99,
        |game, _| {
            let [from, to] = [0, 1].map(|it| game.players[0].slot(it));
            game.ask(0, Request::Move { from, to }).unwrap();
        },
    ];
    for (trick, has_agreed_before) in tricks.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let (mut game, trade) = Game::bargain(2);
        let consent = game.consent(1);
        if has_agreed_before {
            game.accept(1).unwrap();
        }
        trick(&mut game, trade);
        game.run(ms(200));
        game.accept(0).unwrap();
        assert_eq!(game.ask(1, consent), Err(ItemError::OfferChanged));
        assert_eq!((game.has_traded(), game.bag(1).count("arrow")), (false, 30));
    }
}

#[test]
fn without_room_nothing_moves_and_the_players_can_try_again() {
    let (mut game, trade) = Game::bargain(1);
    game.accept(1).unwrap();
    assert_eq!(game.accept(0), Err(ItemError::NoRoom));
    assert_eq!((game.bag(0).count("sword"), game.bag(1).count("arrow")), (2, 30));
    game.offer(1, trade, &[(0, 30)]).unwrap();
    game.run(ms(200));
    game.accept(0).and(game.accept(1)).unwrap();
    assert!(game.has_traded());
}

#[test]
fn a_wrong_offer_or_a_second_trade_is_refused() {
    let (mut game, trade) = Game::bargain(2);
    assert_eq!(game.offer(1, trade, &[(0, 20), (0, 20)]), Err(ItemError::SameSlot(0)));
    assert_eq!(game.offer(1, trade, &[(0, 31)]), Err(ItemError::BadCount(30)));
    assert_eq!(game.offer(1, trade, &[(0, 1); 65]), Err(ItemError::TooMany(MAX_OFFER)));
    let [first, second, third] = [0, 1, 2].map(|it| game.players[it].bag);
    for (player, inventory, with, cause) in [
        (0, first, third, ItemError::AlreadyTrading),
        (1, second, first, ItemError::AlreadyTrading),
        (2, third, third, ItemError::NotAllowed),
        (2, second, third, ItemError::NotAllowed),
    ] {
        assert_eq!(game.ask(player, Request::OpenTrade { inventory, with }), Err(cause));
    }
}

#[test]
fn a_trade_ends_undone_when_a_player_cancels_leaves_or_loses_the_inventory() {
    let endings: [fn(&mut Game, Entity, Entity); 4] = [
        |game, trade, inventory| game.ask(0, Request::Cancel { trade, inventory }).unwrap(),
        |game, _, _| game.players[0].client.disconnect(),
        |game, _, bag| game.server.world_mut().set_owner(bag, game.players[2].id()),
        |game, _, bag| assert!(game.server.world_mut().despawn(bag)),
    ];
    for ending in endings {
        let (mut game, trade) = Game::bargain(2);
        game.accept(0).unwrap();
        let (consent, bag) = (game.consent(1), game.players[0].bag);
        ending(&mut game, trade, bag);
        game.run(ms(300));
        assert_eq!(game.ask(1, consent), Err(ItemError::NoSuchTrade));
        assert!(matches!(game.players[1].endings[..], [ending] if !ending.is_done));
        assert!(!game.has_traded() && game.players[1].trades().is_empty());
    }
}

#[test]
fn the_server_can_play_a_merchant() {
    let clerk = Clerk::new(&catalogue()).trade_if(|_, _, _| true);
    let mut game = Game::new(1, clerk).with([bag(1, &[])]);
    let inventory = game.server.world_mut().spawn(bag(1, &[sword(3)]));
    game.ask(0, Request::OpenTrade { inventory: game.players[0].bag, with: inventory }).unwrap();
    let trade = game.players[0].trades()[0].0;
    let offer = Request::Offer { trade, inventory, picks: picks(&[(0, 1)]) };
    assert_eq!(game.ask(0, offer.clone()), Err(ItemError::NoSuchTrade));
    game.logic.clerk.perform(&mut game.server, &offer).unwrap();
    let consent = game.server.world().get::<Trade<Wear>>(trade).unwrap().accept(trade, inventory);
    game.logic.clerk.perform(&mut game.server, &consent).unwrap();
    game.run(ms(200));
    game.accept(0).unwrap();
    assert_eq!(game.bag(0).get(0), Some(&sword(3)));
}
