//! Late joins, rejoins and spectators.

use tickwire::lockstep::{PlayerId, Relay};
use tickwire::sim::Link;

use crate::harness::*;

#[test]
fn a_late_joiner_starts_from_a_saved_state_or_from_the_first_tick() {
    let mut game = Game::of(2, 1, rough(), || builder().rollback(6));
    game.run(ms(60_000));
    let [saved, replayed, watcher] =
        [builder(), builder().replay_from_start(), builder().spectator()]
            .map(|it| game.add(it, rough()));
    let took = game.run_until(|game| game.machines[0].field.units.len() == 4);
    game.run(ms(3_000));
    let first = |machine: usize| *game.machines[machine].sums.keys().next().unwrap();
    assert!(
        first(saved) > 3_500 && first(watcher) > 3_500 && first(replayed) == 1 && took < ms(3_000),
        "{took:?}"
    );
    assert!(game.end().units.values().all(|unit| unit.missed < 10 && unit.shots > 0));
}

#[test]
fn a_dropped_player_comes_back_with_its_number() {
    for away in [300, 5_000] {
        let mut game = Game::of(3, 1, rough(), || builder().max_players(3).no_late_join());
        game.run(ms(8_000));
        let ticket = game.session(1).rejoin_ticket().unwrap();
        game.set_link(1, Link::dead());
        game.run(ms(away));
        assert_eq!(game.session(0).lobby().players()[1].is_connected, away < 2_000);
        let stranger = game.join(builder(), distant());
        assert_eq!(game.machines[stranger].ending(), "the server is full");
        let back = game.join(builder().rejoin(ticket), rough());
        game.run(ms(11_000));
        assert_eq!(game.machines[back].id(), PlayerId::new(1));
        let story = Vec::from_iter(game.end().comings[3..].iter().map(|it| (it.1.get(), it.2)));
        assert_eq!(story, [(1, false), (1, true)]);
    }
}

#[test]
fn a_closed_match_takes_only_spectators() {
    let mut game = Game::of(1, 1, distant(), || builder().no_late_join().max_spectators(1));
    let [player, watcher, another] = [builder(), builder().spectator(), builder().spectator()]
        .map(|it| game.join(it, distant()));
    assert_eq!(
        [player, another].map(|it| game.machines[it].ending()),
        ["refused: the match has started", "the server is full"]
    );
    assert!(game.session(watcher).is_connected());
}

#[test]
fn a_donor_that_hangs_is_passed_over_and_a_forgotten_start_is_told() {
    let mut game = Game::with(1, Relay::builder().max_history_bytes(2_000));
    (0..2).for_each(|_| _ = game.join(builder().start_with(2), distant()));
    game.run(ms(30_000));
    game.machines[0].frozen_until = game.network.now() + ms(6_000);
    let late = game.join(builder().replay_from_start(), distant());
    game.run(ms(8_000));
    assert!(
        game.machines[late].field.units.len() == 3 && !game.machines[late].sums.contains_key(&1)
    );

    (0..3).for_each(|it| game.machines[it].frozen_until = game.network.now() + ms(30_000));
    let later = game.join(builder(), distant());
    game.run(ms(17_000));
    assert!(game.machines[later].ending().contains("no player could save"));
}
