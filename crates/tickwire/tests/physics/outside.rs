//! State that a game keeps outside the world.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use tickwire::{Entity, OutsideChange, Predictors, Step};

use crate::game::*;

/// Has the server push the first player aside now and then, which no client foresees.
fn run_with_rollbacks(game: &mut Match, mut each: impl FnMut(&mut Step<'_>)) {
    let own = game.players[0].entity;
    game.run_with(secs(5), |tick| {
        if tick.tick().get() % 20 == 0 {
            tick.get_mut::<Body>(own).unwrap().at[1] += 1.0;
        }
        each(tick);
    });
    assert!(game.players[0].client.prediction_stats().rollbacks >= 10);
}

#[test]
fn a_copy_that_follows_the_outside_changes_always_equals_the_world() {
    let mut game = Match::over(2, awful(0.05), protocol());
    let (watcher, other) = (game.players[0].entity, game.players[1].entity);
    game.world().set_predictors(other, Predictors::all());
    game.players.iter_mut().for_each(|player| player.controls[0] = push(1));
    let mut copy = BTreeMap::<Entity, Body>::new();
    game.rules = Box::new(move |tick| {
        if tick.is_authority() || !tick.is_mine(watcher) {
            return;
        }
        for change in tick.take_outside_changes() {
            match change {
                OutsideChange::Changed(entity) => {
                    copy.extend(tick.get(entity).map(|it| (entity, *it)))
                }
                OutsideChange::Gone(entity) => _ = copy.remove(&entity),
            }
        }
        // The step has only written the first axis, which the copy leaves alone.
        let in_world = tick.query::<&Body>().map(|(entity, body)| (entity, body.at[1]));
        assert_eq!(
            BTreeMap::from_iter(copy.iter().map(|(it, body)| (*it, body.at[1]))),
            in_world.collect()
        );
    });
    let mut passing = Vec::new();
    run_with_rollbacks(&mut game, |tick| {
        if tick.tick().get() % 15 == 0 {
            let entity = tick.spawn(body(0.0));
            tick.set_predictors(
                entity,
                [Predictors::all(), Predictors::nobody()][passing.len() % 2].clone(),
            );
            passing.push(entity);
            passing.len().checked_sub(4).map(|old| tick.despawn(passing[old]));
        }
        passing.last().into_iter().for_each(|&it| tick.get_mut::<Body>(it).unwrap().at[1] += 0.1);
    });
}

#[test]
fn a_whole_state_goes_back_to_the_tick_of_each_rollback() {
    let mut game = Match::over(1, awful(0.05), protocol());
    let (mut ticks, rollbacks) = (Vec::<u64>::new(), Rc::new(RefCell::new(0)));
    let count = rollbacks.clone();
    game.rules = Box::new(move |tick| {
        if !tick.is_authority() {
            tick.save_or_restore(&mut ticks);
            let before = tick.tick().get() - 1;
            assert!(ticks.last().is_none_or(|&last| last == before), "{ticks:?} at {before}");
            if let Some(back) = tick.rolled_back_to() {
                assert_eq!(back.get(), before);
                *count.borrow_mut() += 1;
            }
            ticks.push(tick.tick().get());
        }
    });
    let before = game.players[0].client.prediction_stats().rollbacks;
    run_with_rollbacks(&mut game, |_| {});
    assert_eq!(*rollbacks.borrow(), game.players[0].client.prediction_stats().rollbacks - before);
}
