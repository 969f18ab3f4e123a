//! Tolerances, and the log of what was mispredicted.

use tickwire::Predictors;
use tickwire::limits::KEPT_CORRECTIONS;

use crate::game::*;

fn nudge(game: &mut Match, entity: tickwire::Entity, change: impl FnOnce(&mut Body)) {
    change(game.world().get_mut(entity).unwrap());
    game.run(ms(400));
}

#[test]
fn a_difference_within_a_fields_tolerance_starts_no_rollback() {
    let mut game = Match::of(1);
    let (own, other) = (game.players[0].entity, game.world().spawn(body(5.0)));
    game.world().set_predictors(other, Predictors::all());
    game.run(secs(1));
    let rollbacks = |game: &Match| game.players[0].client.prediction_stats().rollbacks;
    for entity in [own, other] {
        let before = rollbacks(&game);
        nudge(&mut game, entity, |body| body.heat = 0.4);
        assert_eq!(rollbacks(&game), before);
        nudge(&mut game, entity, |body| body.heat = 1.0);
        assert_eq!(rollbacks(&game), before + 1);
        assert_eq!(game.seen(0).get::<Body>(entity).unwrap().heat, 1.0);
    }
}

#[test]
fn a_correction_names_every_field_with_its_error() {
    let mut game = Match::of(1);
    let own = game.players[0].entity;
    nudge(&mut game, own, |body| (body.at, body.heat) = ([3.0, -4.0], 2.0));
    let corrections = game.players[0].client.corrections();
    let correction = corrections.own.recent().last().unwrap();
    let fields = correction.mispredictions.iter().map(|it| (&it.field[..], it.error.unwrap()));
    assert_eq!(
        Vec::from_iter(fields),
        [("Body.at[0]", -3.0), ("Body.at[1]", 4.0), ("Body.heat", -2.0)]
    );
    assert_eq!((correction.entity, correction.size), (own, 5.0));
    assert_eq!((corrections.own.count(), corrections.others.count()), (1, 0));
}

#[test]
fn the_sizes_tell_many_small_corrections_from_a_few_large_ones() {
    let mut game = Match::of(1);
    let own = game.players[0].entity;
    for round in 0..200 {
        nudge(&mut game, own, |body| body.at[0] += if round % 50 == 0 { 2.0 } else { 0.02 });
    }
    let log = &game.players[0].client.corrections().own;
    assert_eq!(
        (log.count(), log.count_over(0.1), log.recent().count()),
        (200, 4, KEPT_CORRECTIONS)
    );
    assert!((0.019..0.023).contains(&log.percentile(50.0)), "{log}");
    assert!((1.99..2.01).contains(&log.percentile(99.0)), "{log}");
}

#[test]
fn an_error_of_any_predicted_body_is_smoothed() {
    let mut game = Match::of(1);
    let other = game.world().spawn(body(5.0));
    game.world().set_predictors(other, Predictors::all());
    game.run(secs(1));
    game.world().get_mut::<Body>(other).unwrap().at[0] = 6.0;
    game.run_smoothly(secs(1), other, 8.0);
    assert_eq!(x(game.drawn(0), other), 6.0);
    assert_eq!(game.players[0].client.corrections().others.count(), 1);
}
