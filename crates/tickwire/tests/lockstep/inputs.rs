//! Presses, pads, large inputs and random numbers.

use tickwire::Wire;
use tickwire::lockstep::{
    Axis, Button, Pad, Player, PlayerId, Random, Relay, Session, SessionError, Turn,
};
use tickwire::sim::{Link, Network};

use crate::game::*;

#[test]
fn a_press_happens_once_though_it_is_guessed_repeated_or_late() {
    for rollback in [0, 12] {
        let mut game = Game::of(2, 1, rough(), || builder().rollback(rollback));
        game.machines[0].keys = Some(Keys::default());
        game.run(ms(1_000));
        let before = game.machines[0].field.units[&PlayerId::new(0)].shots;
        for round in 0..20 {
            game.set_link(0, if round % 2 == 0 { Link::dead() } else { rough() });
            game.machines[0].keys = Some(Keys { run: 1, fire: true });
            game.run(ms(600));
            game.set_link(0, rough());
            game.run(ms(1_500));
        }
        let unit = &game.end().units[&PlayerId::new(0)];
        assert!(unit.shots - before == 20 && unit.missed > 100, "{unit:?}");
    }
}

/// Plays alone at 10 ticks a second, with a frame each 10 ms.
fn alone<I: Wire>(
    link: Link,
    frames: u32,
    mut input: impl FnMut(u32) -> I,
    mut step: impl FnMut(Turn<I>),
) {
    let network = Network::new(1);
    let mut relay = network.relay(Relay::builder()).unwrap();
    let mut session = network
        .session(Session::<I>::builder("test").tick_rate(10).start_with(1), relay.local_addr())
        .unwrap();
    network.set_link(session.local_addr(), link);
    for frame in 0..frames {
        network.advance(ms(10));
        relay.update().unwrap();
        session.update().unwrap();
        session.set_input(&input(frame)).unwrap();
        std::iter::from_fn(|| session.next_tick(&mut ())).for_each(&mut step);
    }
    assert_eq!(session.set_input_of(1, &input(0)), Err(SessionError::NoSuchLocalPlayer(1)));
}

#[test]
fn a_pad_keeps_a_tap_that_is_shorter_than_a_tick() {
    let (key, mut counts, mut axis) = (Button::key(255), [0; 4], 0);
    let pad = |frame| {
        let pad = Pad::default().with(key, frame % 47 == 0 && (200..700).contains(&frame));
        pad.with(Button::UP, (300..400).contains(&frame)).with_axis(Axis::RIGHT_Y, -9.0)
    };
    alone(distant(), 900, pad, |turn| {
        let player = &turn.players()[0];
        let facts = [
            player.just_pressed(key),
            player.just_released(key),
            player.just_pressed(Button::UP),
            player.is_held(Button::UP),
        ];
        counts.iter_mut().zip(facts).for_each(|(count, fact)| *count += u32::from(fact));
        axis = player.axis(Axis::RIGHT_Y);
    });
    assert!(matches!(counts, [10, 10, 1, 9..=11]) && axis == -127, "{counts:?}");
}

#[derive(Wire, Debug, Default)]
struct Orders {
    note: Vec<u8>,
    #[wire(press)]
    moves: Vec<u32>,
    #[wire(press)]
    chat: Vec<u8>,
}

#[test]
fn orders_between_two_ticks_all_happen_in_order() {
    let (frames, mut seen) = (200..230, Vec::new());
    let orders = |frame| Orders {
        moves: Vec::from_iter(frames.contains(&frame).then_some(frame / 2)),
        ..Orders::default()
    };
    alone(distant(), 900, orders, |turn| seen.extend_from_slice(&turn.players()[0].input().moves));
    assert_eq!(seen, Vec::from_iter(frames.map(|frame| frame / 2)));
}

#[test]
fn presses_that_do_not_fit_one_input_take_several_ticks() {
    let orders = |frame| match frame {
        ..200 => Orders::default(),
        200 => Orders { moves: vec![u32::MAX; 80], ..Orders::default() },
        201 => Orders { chat: vec![255; 400], ..Orders::default() },
        _ => Orders { note: vec![255; 400], ..Orders::default() },
    };
    let mut sizes = Vec::new();
    alone(distant(), 400, orders, |turn| {
        let Orders { note, moves, chat } = turn.players()[0].input();
        sizes.push([moves.len(), chat.len(), note.len()]);
    });
    sizes.dedup();
    assert_eq!(sizes, [[0, 0, 0], [80, 0, 0], [0, 400, 0], [0, 0, 400]]);
}

#[test]
fn presses_beyond_the_limit_are_dropped() {
    let (network, mut seen) = (Network::new(1), Vec::new());
    let mut relay = network.relay(Relay::builder()).unwrap();
    let builder = Session::<Orders>::builder("test").start_with(1);
    let mut session = network.session(builder, relay.local_addr()).unwrap();
    let orders = (0..=255).cycle();
    for order in orders.clone().take(2100) {
        session.set_input(&Orders { moves: vec![order], ..Orders::default() }).unwrap();
    }
    for _ in 0..5000 {
        network.advance(ms(16));
        relay.update().and(session.update()).unwrap();
        while let Some(turn) = session.next_tick(&mut ()) {
            seen.extend_from_slice(&turn.players()[0].input().moves);
        }
    }
    assert_eq!(seen, Vec::from_iter(orders.take(2048)));
}

/// Joins a running match and plays 2,000 frames of 10 ms, in which its link fails again and again.
fn through_outages<I: Wire>(
    seed: u64,
    mut input: impl FnMut(u32) -> I,
    mut step: impl FnMut(&Player<I>),
) {
    let network = Network::new(seed);
    let mut relay = network.relay(Relay::builder()).unwrap();
    let address = relay.local_addr();
    let join = || network.session(Session::<I>::builder("test").start_with(1), address).unwrap();
    let mut first = join();
    let mut run_others = || {
        network.advance(ms(10));
        relay.update().and(first.update()).unwrap();
        while first.next_tick(&mut ()).is_some() {}
    };
    (0..100).for_each(|_| run_others());
    let mut session = join();
    for frame in 0..2_000 {
        run_others();
        let is_out = (200..1_500).contains(&frame) && frame % 200 < 20 + frame / 200 * 10;
        let [up, down] =
            [is_out, is_out && seed % 2 == 1].map(|it| if it { Link::dead() } else { rough() });
        network.set_links(session.local_addr(), up, down);
        session.update().unwrap();
        session.set_input(&input(frame)).unwrap();
        while let Some(turn) = session.next_tick(&mut ()) {
            turn.player(PlayerId::new(1)).into_iter().for_each(&mut step);
        }
    }
    assert!(session.stats().missed_inputs > 100);
}

#[test]
fn orders_that_are_missed_happen_once_and_in_order() {
    for seed in 0..6 {
        let (is_due, mut seen) =
            (|frame: &u32| frame.is_multiple_of(7) && *frame < 1_600, Vec::new());
        let orders = |frame| Orders {
            moves: Vec::from_iter(Some(frame).filter(is_due)),
            ..Orders::default()
        };
        through_outages(seed, orders, |player| seen.extend_from_slice(&player.input().moves));
        assert_eq!(seen, Vec::from_iter((0..2_000).filter(is_due)), "seed {seed}");
    }
}

#[test]
fn a_pad_repeats_the_taps_that_were_missed_and_no_other() {
    // Each with its period and for how long it is down, in frames.
    let taps = [(Button::SOUTH, 16, 1), (Button::key(9), 40, 12)];
    for seed in 0..6 {
        let mut counts = [0; 2];
        let pad = |frame| {
            taps.iter().fold(Pad::default(), |pad, &(button, period, down)| {
                pad.with(button, frame < 1_600 && (frame + period - 25 % period) % period < down)
            })
        };
        through_outages(seed, pad, |player| {
            for (count, (button, ..)) in counts.iter_mut().zip(taps) {
                *count += u32::from(player.just_pressed(button));
            }
        });
        assert_eq!(counts, [100, 40], "seed {seed}");
    }
}

#[test]
fn two_taps_between_two_ticks_are_two() {
    let (pad, mut taps) =
        (|frame| Pad::default().with(Button::UP, matches!(frame, 200 | 202 | 204)), 0);
    alone(distant(), 400, pad, |turn| {
        taps += u32::from(turn.players()[0].just_pressed(Button::UP))
    });
    assert_eq!(taps, 3);
}

#[test]
fn inputs_of_the_largest_size_arrive_whole_at_heavy_loss() {
    let (text, mut whole) =
        (|frame: u32| Vec::from_iter((0..500).map(|at| (frame * 7 + at * 3) as u8)), 0);
    alone(distant().loss(0.2), 3_000, text, |turn| {
        let player = &turn.players()[0];
        if let Some(&first) = player.input().first().filter(|_| !player.is_missing()) {
            assert_eq!(
                *player.input(),
                Vec::from_iter((0..500).map(|at: u32| first.wrapping_add((at * 3) as u8)))
            );
            whole += 1;
        }
    });
    assert!(whole > 250, "{whole}");
}

#[test]
fn random_numbers_never_change() {
    let (random, mut cards) =
        (Random::new(0x0123_4567_89ab_cdef_0011_2233_4455_6677, 9), [0, 1, 2, 3, 4]);
    random.shuffle(&mut cards);
    let drawn =
        (cards, random.bits(), random.below(1000), random.range(-50..50), random.chance(1, 2));
    assert_eq!(drawn, ([4, 3, 1, 0, 2], 6_879_258_134_090_036_622, 123, -15, true));
    assert_eq!(
        (random.below(0), random.range(i32::MAX..i32::MAX), random.chance(0, 0)),
        (0, i32::MAX, false)
    );
}
