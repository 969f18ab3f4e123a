//! Presses, pads, large inputs and random numbers.

use tickwire::Wire;
use tickwire::lockstep::{Axis, Button, Pad, PlayerId, Random, Relay, Session, SessionError, Turn};
use tickwire::sim::{Link, Network};

use crate::harness::*;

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
