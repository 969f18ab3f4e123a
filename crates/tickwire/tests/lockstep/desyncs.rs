//! Planted non-determinism.

use std::cell::Cell;

use tickwire::Wire;
use tickwire::lockstep::{PlayerId, Relay, Session, SessionEvent, State, SyncTest};
use tickwire::schema::Type;
use tickwire::sim::Network;

use crate::game::*;

fn stumble(field: &mut Field, tick: u64) {
    field.units.get_mut(&PlayerId::new(2)).unwrap().shots += u32::from(tick == 333) * 1_000;
}

#[test]
fn a_desync_is_reported_once_with_its_tick_players_and_field() {
    for (rollback, odd) in [(0, 0), (8, 1), (0, 3)] {
        let mut game = Game::of(4, odd as u64, rough(), || builder().rollback(rollback));
        game.join(builder().spectator(), rough());
        game.machines[odd].flaw = stumble;
        game.run(ms(15_000));
        for machine in &game.machines {
            let [desync] = machine.desyncs()[..] else { panic!("{:?}", machine.events) };
            assert_eq!(
                (desync.tick.get(), &desync.players[..], desync.others.len()),
                (333, &[PlayerId::new(odd as u8)][..], 3)
            );
            assert_eq!(desync.field.as_deref(), Some("units[2].shots"));
            assert!(
                desync
                    .to_string()
                    .starts_with(&format!("after tick 333, the state of player {odd} differs"))
            );
        }
    }
}

#[test]
fn a_spectators_desync_alarms_nobody_else() {
    let mut game = Game::of(3, 1, rough(), || builder().checksum_interval(10));
    let watcher = game.join(builder().spectator(), rough());
    game.machines[watcher].flaw = stumble;
    game.run(ms(10_000));
    let ticks =
        Vec::from_iter(game.machines.iter().map(|it| it.desyncs().first().map(|it| it.tick.get())));
    assert_eq!(ticks, [None, None, None, Some(340)]);
}

/// A state of the game's own kind, which it can save if `SAVES`.
struct Counter<const SAVES: bool>(u64);

impl<const SAVES: bool> State for Counter<SAVES> {
    fn checksum(&self) -> Option<u64> {
        (!SAVES).then_some(self.0)
    }

    fn save(&self) -> Option<Vec<u8>> {
        SAVES.then(|| self.0.to_le_bytes().into())
    }

    fn load(&mut self, saved: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
        self.0 = u64::from_le_bytes(saved.try_into()?);
        Ok(())
    }
}

/// Returns the first machine's events, and its rollbacks.
fn count<const SAVES: bool>() -> (Vec<SessionEvent>, u64) {
    let network = Network::new(1);
    let mut relay = network.relay(Relay::builder()).unwrap();
    let builder = || Session::<u8, Counter<SAVES>>::builder("test").rollback(8).start_with(2);
    let mut machines = [0, 1]
        .map(|odd| (network.session(builder(), relay.local_addr()).unwrap(), Counter(0), odd));
    for frame in 0..600_u32 {
        network.advance(ms(16));
        relay.update().unwrap();
        for (session, counter, odd) in &mut machines {
            session.update().unwrap();
            session.set_input(&((frame / 9) as u8)).unwrap();
            while let Some(turn) = session.next_tick(counter) {
                counter.0 += turn.players().iter().map(|it| u64::from(*it.input())).sum::<u64>()
                    + *odd * u64::from(turn.tick().get() == 400);
            }
        }
    }
    let session = &mut machines[0].0;
    (std::iter::from_fn(|| session.poll_event()).collect(), session.stats().rollbacks)
}

#[test]
fn a_checksum_alone_finds_the_tick_and_a_save_rolls_back_too() {
    for ((events, rollbacks), saves) in [(count::<false>(), false), (count::<true>(), true)] {
        assert!(
            matches!(events.last(), Some(SessionEvent::Desync(it)) if it.tick.get() == 400 && it.field.is_none())
        );
        assert_eq!(
            (rollbacks > 20, events.iter().any(|it| matches!(it, SessionEvent::Warning(_)))),
            (saves, !saves)
        );
    }
}

/// A state that saves itself as a `Unit`, and may have a checksum of its own.
struct Described {
    unit: Unit,
    has_checksum: bool,
}

impl State for Described {
    fn checksum(&self) -> Option<u64> {
        self.has_checksum.then_some(self.unit.shots.into())
    }

    fn save(&self) -> Option<Vec<u8>> {
        self.unit.encode().ok()
    }

    fn load(&mut self, saved: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
        self.unit = Unit::decode(saved)?;
        Ok(())
    }
}

#[test]
fn a_state_type_names_the_field_with_rollback_and_with_an_own_checksum() {
    let fields = [(0, false), (8, false), (0, true), (8, true)].map(|(rollback, has_checksum)| {
        let network = Network::new(1);
        let mut relay = network.relay(Relay::builder()).unwrap();
        let mut machines = [0, 1].map(|odd| {
            let builder = Session::<u8, Described>::builder("test").rollback(rollback);
            let builder = builder.state_type(Type::of::<Unit>().unwrap()).start_with(2);
            let session = network.session(builder, relay.local_addr()).unwrap();
            network.set_link(session.local_addr(), distant());
            (session, Described { unit: Unit::default(), has_checksum }, odd)
        });
        for _ in 0..400 {
            network.advance(ms(16));
            relay.update().unwrap();
            for (session, state, odd) in &mut machines {
                session.update().unwrap();
                while let Some(turn) = session.next_tick(state) {
                    state.unit.shots += *odd * u32::from(turn.tick().get() == 200);
                }
            }
        }
        match std::iter::from_fn(|| machines[0].0.poll_event()).last() {
            Some(SessionEvent::Desync(desync)) => desync.field,
            other => panic!("{other:?}"),
        }
    });
    assert_eq!(fields.each_ref().map(Option::as_deref), [Some("shots"); 4]);
}

#[test]
fn a_sync_test_passes_a_sound_game_and_finds_what_lies_outside_the_state() {
    let play = |flaw: &dyn Fn(&mut Field, u64)| {
        let (mut test, mut field) =
            (SyncTest::<Keys, Field>::new(3).unwrap().seed(5), Field::default());
        for frame in 0..100 {
            test.advance(&[Keys { run: 1, fire: frame % 3 == 0 }; 3]);
            while let Some(turn) = test.next_tick(&mut field).map_err(|it| it.to_string())? {
                step(&mut field, &turn);
                flaw(&mut field, turn.tick().get());
            }
        }
        Ok::<_, String>(field.units[&PlayerId::new(0)].shots)
    };
    assert_eq!(play(&|_, _| {}), Ok(34));
    let calls = Cell::new(0);
    let error = play(&|field, tick| {
        field.comings[1].0 += if tick == 50 { calls.replace(calls.get() + 1) } else { 0 }
    });
    assert_eq!(
        error.unwrap_err(),
        "after tick 50, the state differs from that of an earlier run: `comings[1].0` is 2 against 1"
    );
}

#[test]
fn a_sync_test_finds_what_a_save_leaves_out() {
    #[derive(Wire, Clone, Default)]
    struct Leaky {
        total: u32,
        #[wire(skip)]
        speed: u32,
    }
    let (mut test, mut state) = (SyncTest::<(), Leaky>::new(1).unwrap(), Leaky::default());
    let desync = (0..20).find_map(|_| {
        test.advance(&[]);
        loop {
            match test.next_tick(&mut state) {
                Ok(Some(_)) => {
                    (state.speed, state.total) = (state.speed + 1, state.total + state.speed)
                }
                other => return other.err(),
            }
        }
    });
    assert_eq!(desync.unwrap().field.unwrap(), "total");
}

#[derive(tickwire::Wire, Debug, Clone, Default, PartialEq)]
struct Coarse {
    #[wire(step = 0.5)]
    trail: Vec<f32>,
    #[wire(angle, bits = 4)]
    heading: f64,
    #[wire(rotation, bits = 4)]
    attitude: [f32; 4],
    #[wire(range = 0..=3)]
    score: i32,
}

#[test]
fn a_state_with_steps_and_ranges_is_saved_and_compared_to_the_bit() {
    use tickwire::Wire;
    use tickwire::lockstep::{State, checksum};

    let state =
        Coarse { trail: vec![0.1, 7.3], heading: 9.1, attitude: [0.1, 0.2, 0.3, 0.4], score: -9 };
    let mut loaded = Coarse::default();
    loaded.load(&state.save().unwrap()).unwrap();
    assert_eq!(loaded, state);
    loaded.trail[1] = 7.31;
    assert_ne!(checksum(&loaded), checksum(&state));

    // Recordings of the first release hold their states rounded.
    let rounded = Coarse { trail: vec![1.5], attitude: [0.0, 0.0, 0.0, 1.0], ..Coarse::default() };
    loaded.load(&rounded.encode().unwrap()).unwrap();
    assert_eq!(loaded, rounded);
}
