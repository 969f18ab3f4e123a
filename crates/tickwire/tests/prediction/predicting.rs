//! A client runs its own entities ahead, and is corrected out of sight.

use tickwire::{ClientEvent, Component};

use crate::game::*;

fn zigzag(game: &mut Match) {
    let millis = game.network.now().as_micros() / 1000;
    game.players[0].controls.push = (millis / 370 % 3) as i8 - 1;
}

#[test]
fn a_player_answers_at_once_and_alone_is_never_corrected() {
    let mut game = Match::of(2, 1, distant());
    let entity = game.players[0].entity;
    game.players[0].controls = PUSH;
    game.run(ms(40));
    assert!(game.players[0].drawn(entity).unwrap() > 0.0 && game.truth::<Body>(0).at[0] == 0.0);
    let replayed = game.players[0].client.prediction_stats().replayed_ticks;
    game.run_checking(ms(60_000), zigzag);
    let stats = game.players[0].client.prediction_stats();
    assert_eq!((stats.corrections, stats.replayed_ticks), (0, replayed));
}

#[test]
fn a_correction_names_its_field_and_is_blended_away() {
    let mut game = Match::of(1, 1, distant());
    let entity = game.players[0].entity;
    game.server.world_mut().get_mut::<Body>(entity).unwrap().at[0] = 2.0;
    let mut last = 0.0;
    game.run_checking(ms(2000), |game| {
        let now = game.players[0].drawn(entity).unwrap();
        assert!((0.0..0.2).contains(&(now - last)), "from {last} to {now}");
        last = now;
    });
    let stats = game.players[0].client.prediction_stats();
    assert_eq!((last, stats.corrections), (2.0, 1));
    let mistake = stats.last_misprediction.unwrap();
    assert_eq!((&*mistake.field, mistake.error), ("Body.at[0]", Some(-2.0)));
    assert!(mistake.to_string().ends_with("by -2"), "{mistake}");
}

#[test]
fn after_a_hitch_the_client_jumps_to_the_server_and_stays_right() {
    for hitch in [300, 1000, 5000] {
        let mut game = Match::of(1, 1, distant());
        game.run_checking(ms(1000), zigzag);
        game.players[0].runs = false;
        game.run(ms(hitch));
        game.players[0].runs = true;
        game.run_checking(ms(500), zigzag);
        let (corrections, missed) = (game.players[0].corrections(), game.missed(0));
        game.run_checking(ms(10_000), zigzag);
        assert_eq!(
            (game.players[0].corrections(), game.missed(0)),
            (corrections, missed),
            "{hitch} ms"
        );
        assert!(game.queue(0) < 1.5);
    }
}

#[test]
fn a_client_writes_only_what_it_predicts_and_local_state_rolls_back() {
    #[derive(Clone)]
    struct Age(u64, u64);
    impl Component for Age {}

    let mut game = Match::new(1, protocol().local::<Age>());
    let rock = game.server.world_mut().spawn(Body::default());
    game.admit(distant());
    game.run(ms(2000));
    let entity = game.players[0].entity;
    game.rules = Box::new(move |tick| {
        if tick.is_authority() {
            let nudge = (tick.tick().get() % 30 == 0).then_some(1.0);
            return tick.get_mut::<Body>(entity).unwrap().at[1] += nudge.unwrap_or(0.0);
        }
        assert!(
            tick.get::<Body>(rock).is_some()
                && tick.get_mut::<Body>(rock).is_none()
                && !tick.despawn(rock)
        );
        assert_eq!(tick.query_mut::<&mut Body>().count(), 1);
        tick.spawn(Body::default());
        let now = tick.tick().get();
        let Age(born, ticks) = tick.get::<Age>(entity).cloned().unwrap_or(Age(now, 0));
        assert_eq!(born + ticks, now);
        tick.insert(entity, Age(born, ticks + 1)).unwrap();
    });
    game.run(ms(5000));
    assert!(game.players[0].corrections() >= 9);
    assert_eq!(game.players[0].client.world().len(), 2);
}

fn rockets(game: &mut Match, player: usize) -> Vec<f32> {
    game.players[player]
        .client
        .view()
        .query::<(&Body, &Rocket)>()
        .map(|(_, (body, _))| body.at[0])
        .collect()
}

#[test]
fn a_predicted_rocket_becomes_the_servers_without_a_jump_or_a_double() {
    let mut game = Match::of(2, 1, distant());
    game.players[0].controls.launch = true;
    game.run(ms(35));
    let mut last = rockets(&mut game, 0)[0];
    game.run_checking(ms(900), |game| {
        let [now] = rockets(game, 0)[..] else { panic!("there is not one rocket") };
        assert!((0.1..0.18).contains(&(now - last)), "from {last} to {now}");
        last = now;
    });
    assert_eq!(rockets(&mut game, 1).len(), 1);
    let (rocket, _) = game.server.world().query::<&Rocket>().next().unwrap();
    assert!(
        matches!(game.players[0].events[1..], [ClientEvent::SpawnConfirmed { entity, .. }] if entity == rocket)
    );
    game.run(ms(500));
    assert_eq!(
        (rockets(&mut game, 0).len(), rockets(&mut game, 1).len(), game.players[0].corrections()),
        (0, 0, 0)
    );
}

#[test]
fn a_rocket_that_the_server_did_not_launch_is_withdrawn() {
    let mut game = Match::of(1, 1, distant());
    game.server.world_mut().get_mut::<Gun>(game.players[0].entity).unwrap().jammed = true;
    game.players[0].controls.launch = true;
    game.run(ms(35));
    assert_eq!(rockets(&mut game, 0).len(), 1);
    game.run(ms(300));
    assert!(rockets(&mut game, 0).is_empty());
    assert!(matches!(game.players[0].events[1..], [ClientEvent::SpawnWithdrawn(_)]));
}

#[test]
fn on_a_bad_link_prediction_ends_where_the_server_does() {
    for seed in 0..10 {
        let link = distant().jitter(ms(30)).loss(0.3).bursts(0.01, ms(500)).reorder(0.1, ms(200));
        let mut game = Match::of(2, seed, link);
        let mut frames = 0;
        game.run_checking(ms(10_000), |game| {
            frames += 1;
            zigzag(game);
            game.players[0].controls.launch = frames % 40 == 0;
            match frames % 500 {
                100 => game.players[0].client.resync(),
                300 | 340 => game
                    .server
                    .world_mut()
                    .set_predicted(game.players[0].entity, frames % 500 == 340),
                _ => {}
            }
        });
        game.players[0].controls = IDLE;
        (0..2).for_each(|player| game.set_link(player, distant()));
        game.run(ms(8000));
        let (truth, entity) = (game.truth::<Body>(0).at[0], game.players[0].entity);
        for player in &mut game.players {
            assert!((player.drawn(entity).unwrap() - truth).abs() < 0.006, "seed {seed}");
            assert_eq!(
                (player.client.world().len(), player.client.view().len()),
                (2, 2),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn the_lead_is_steady_and_a_little_over_the_round_trip() {
    let mut game = Match::of(1, 1, distant().jitter(ms(10)));
    game.run(ms(5000));
    let mut leads = Vec::new();
    game.run_checking(ms(5000), |game| leads.push(game.players[0].client.prediction_stats().lead));
    let (least, most) = (*leads.iter().min().unwrap(), *leads.iter().max().unwrap());
    assert!(least > ms(100) && most < ms(160) && most - least < ms(15), "{least:?} to {most:?}");
}

#[test]
fn a_client_estimates_where_the_others_are_in_its_own_tick() {
    use std::cell::RefCell;
    use std::collections::BTreeMap;
    use std::rc::Rc;

    let mut game = Match::of(1, 1, distant());
    let cart = game.server.world_mut().spawn(Body { at: [0.0; 2], speed: 10.0 });
    let rock = game.server.world_mut().spawn(Body { at: [3.0, 0.0], speed: 0.0 });
    game.run(ms(1000));
    let places = Rc::new(RefCell::new(BTreeMap::<_, [Option<f32>; 2]>::new()));
    let noted = places.clone();
    game.rules = Box::new(move |tick| {
        let estimate = tick.estimate();
        assert_eq!(
            (estimate.get::<Body>(rock).unwrap().at[0], estimate.all::<Body>().len()),
            (3.0, 3)
        );
        // These rules follow the step, so on the server the cart is where the next tick finds it.
        let begins = tick.tick().get() + u64::from(tick.is_authority());
        noted.borrow_mut().entry(begins).or_default()[usize::from(tick.is_authority())] =
            estimate.get::<Body>(cart).map(|body| body.at[0]);
    });
    game.run(ms(3000));
    let errors: Vec<_> = places
        .borrow()
        .values()
        .filter_map(|&[guess, truth]| Some((guess? - truth?).abs()))
        .collect();
    // The newest snapshot is over a metre behind.
    assert!(errors.len() > 150 && errors.iter().all(|&error| error < 0.06), "{errors:?}");
}
