//! Matches in which only the inputs travel.

use std::collections::BTreeMap;
use std::time::Duration;

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_tickwire::lockstep::StateError;
use bevy_tickwire::prelude::*;
use bevy_time::Time;
use tickwire::lockstep::{Session, SessionEvent};
use tickwire::sim::{Link, Network};

use crate::game::{AppExt, Controls, FRAME, Log};

#[derive(Component, Wire, Clone, PartialEq, Debug)]
struct Unit {
    player: u8,
    /// A saved state must not round it.
    #[wire(step = 1.0)]
    x: f32,
    #[wire(step = 1.0, position)]
    home: [f32; 2],
}

#[derive(Component, Wire, Clone, PartialEq, Debug)]
struct Shot {
    #[entities]
    from: Entity,
    life: u8,
}

#[derive(Component, Wire, Clone, PartialEq, Debug)]
struct Running;

#[derive(Resource, Wire, MapEntities, Clone, PartialEq, Debug, Default)]
struct Tally {
    hash: u64,
    #[entities]
    last_hit: Option<Entity>,
}

#[derive(Wire, Clone)]
struct Parent(Entity);

impl WireForm<ChildOf> for Parent {
    fn from_component(child_of: &ChildOf) -> Self {
        Self(child_of.parent())
    }

    fn to_component(&self, _: Option<&ChildOf>) -> ChildOf {
        ChildOf(self.0)
    }
}

#[derive(Component)]
struct Mesh;

/// What the game was like after each tick's last run, as seen without the plugin's own checksum.
#[derive(Resource, Default)]
struct History(BTreeMap<u64, String>);

fn play(
    turn: CurrentTurn<Controls>,
    mut units: Query<(Entity, &mut Unit, &SimulationId)>,
    time: Res<Time>,
    mut commands: Commands,
) {
    for player in turn.players() {
        if player.is_new() {
            commands.spawn((Simulated, Unit { player: player.id().get(), x: 0.0, home: [0.5; 2] }));
        }
        let in_order = units.iter_mut().sort::<&SimulationId>();
        for (entity, mut unit, _) in in_order.filter(|it| it.1.player == player.id().get()) {
            unit.x += f32::from(player.input().run) * time.delta_secs();
            match player.input().run {
                0 => commands.entity(entity).remove::<Running>(),
                _ => commands.entity(entity).insert(Running),
            };
            if player.input().fire {
                let life = 3 + turn.random().below(20) as u8;
                commands.spawn((Simulated, Shot { from: entity, life }, ChildOf(entity)));
            }
        }
    }
}

fn fly(
    mut shots: Query<(Entity, &mut Shot, &SimulationId)>,
    units: Query<&Unit>,
    mut tally: ResMut<Tally>,
    mut commands: Commands,
) {
    for (entity, mut shot, _) in shots.iter_mut().sort::<&SimulationId>() {
        shot.life -= 1;
        if shot.life == 0 {
            let x = units.get(shot.from).unwrap().x;
            tally.hash = tally.hash.wrapping_mul(31).wrapping_add(x.to_bits().into());
            tally.last_hit = Some(shot.from);
            commands.entity(entity).despawn();
        }
    }
}

fn note(
    turn: CurrentTurn<Controls>,
    units: Query<(&Unit, Has<Running>, Option<&Children>, &SimulationId)>,
    tally: Res<Tally>,
    mut history: ResMut<History>,
) {
    let last_hit = tally.last_hit.map(|it| units.get(it).unwrap().0.player);
    let units = units.iter().sort::<&SimulationId>();
    let units = Vec::from_iter(units.map(|it| (it.0, it.1, it.2.map_or(0, |it| it.len()), it.3)));
    history.0.insert(turn.tick().get(), format!("{units:?} {} {last_hit:?}", tally.hash));
}

fn app() -> App {
    let mut app = App::new();
    app.add_plugins(LockstepPlugin::<Controls>::default())
        .simulate::<Unit>()
        .simulate::<Shot>()
        .simulate::<Running>()
        .simulate_as::<ChildOf, Parent>()
        .simulate_resource::<Tally>()
        .init_resource::<Tally>()
        .init_resource::<History>()
        .init_resource::<Log>()
        .add_systems(LockstepUpdate, (play, fly, note).chain())
        .add_observer(|it: On<Add, Simulated>, mut commands: Commands| {
            commands.entity(it.entity).insert(Mesh);
        })
        .add_observer(|_: On<RolledBack>, mut log: ResMut<Log>| log.0.push("rollback".into()))
        .add_observer(|it: On<StateError>, mut log: ResMut<Log>| log.0.push(it.to_string()))
        .add_observer(|it: On<NetSessionEvent>, mut log: ResMut<Log>| {
            if let SessionEvent::Desync(desync) = &it.0 {
                log.0.push(desync.to_string());
            }
        });
    app
}

fn session(app: &App) -> &NetSession<Controls> {
    app.world().resource()
}

struct Match {
    network: Network,
    apps: Vec<App>,
    frame: usize,
}

impl Match {
    fn new(seed: u64, rollback: u32) -> Self {
        let network = Network::new(seed);
        let host = network.host(Session::builder("test").start_with(2).rollback(rollback)).unwrap();
        let mut it = Self { network, apps: vec![app()], frame: 0 };
        it.apps[0].insert_resource(NetSession::<Controls>::new(host));
        it.join(app(), rollback);
        it
    }

    fn join(&mut self, mut app: App, rollback: u32) {
        // So that no entity has the same id in two apps.
        app.world_mut().spawn_batch(vec![(); 100 * self.apps.len()]).for_each(drop);
        let builder = Session::builder("test").rollback(rollback);
        let joined = self.network.session(builder, session(&self.apps[0]).local_addr()).unwrap();
        let link = Link::new().delay(Duration::from_millis(40)).loss(0.1);
        self.network.set_link(joined.local_addr(), link);
        app.insert_resource(NetSession::<Controls>::new(joined));
        self.apps.push(app);
    }

    fn run(&mut self, frames: usize) {
        for _ in 0..frames {
            self.network.advance(FRAME);
            self.frame += 1;
            for (at, app) in self.apps.iter_mut().enumerate() {
                let run = (self.frame / (7 + at) % 3) as i8 - 1;
                let input = Controls { run, fire: self.frame.is_multiple_of(5 + at) };
                if let Some(mut session) =
                    app.world_mut().get_resource_mut::<NetSession<Controls>>()
                {
                    session.set_input(&input).unwrap();
                }
                app.update();
                assert_eq!(app.all::<(With<SimulationId>, Without<Mesh>)>(), []);
            }
        }
    }

    /// Returns how many ticks it has compared.
    fn assert_agrees(&self, other: usize) -> usize {
        let apps = [&self.apps[0], &self.apps[other]];
        let confirmed = apps.map(|app| session(app).confirmed_tick().get());
        let [ours, theirs] = apps.map(|app| &app.world().resource::<History>().0);
        let ticks = theirs.range(..=confirmed[0].min(confirmed[1]));
        ticks.inspect(|&(tick, state)| assert_eq!(&ours[tick], state, "tick {tick}")).count()
    }
}

#[test]
fn every_tick_comes_out_the_same_with_or_without_rollback() {
    for (seed, rollback) in [(0, 0), (1, 8), (2, 8)] {
        let mut game = Match::new(seed, rollback);
        game.run(120);
        let units = game.apps[1].all::<With<Unit>>();
        game.run(300);
        assert!(game.assert_agrees(1) > 300, "seed {seed}");
        assert_ne!(game.apps[1].world().resource::<Tally>().hash, 0);
        let rollbacks = session(&game.apps[1]).stats().rollbacks as usize;
        assert_eq!(rollbacks > 10, rollback > 0, "seed {seed}");
        assert_eq!(game.apps[1].log(), vec!["rollback"; rollbacks], "seed {seed}");
        assert!(
            units.len() == 2
                && units.iter().all(|&it| game.apps[1].world().get::<Unit>(it).is_some())
        );
    }
}

#[test]
fn a_late_joiner_loads_the_state_and_can_leave_and_start_afresh() {
    let mut game = Match::new(3, 8);
    // A match of under five seconds would be replayed from its start.
    game.run(400);
    game.join(app(), 8);
    for _ in 0..2 {
        game.run(240);
        assert!(game.assert_agrees(2) > 150);
        assert!(!game.apps[2].world().resource::<History>().0.contains_key(&1));
        assert!(game.apps[2].log().iter().all(|it| it == "rollback"));

        let mut app = game.apps.remove(2);
        app.world_mut().remove_resource::<NetSession<Controls>>();
        app.update();
        assert_eq!(app.all::<With<Simulated>>(), []);
        assert_eq!(app.world().resource::<Tally>(), &Tally::default());
        // Its last ticks were guesses, and the next session does not run those again.
        game.join(app, 8);
        game.apps[2].insert_resource(History::default());
    }
}

#[test]
fn a_desync_names_the_type() {
    let mut game = Match::new(4, 0);
    game.run(120);
    let unit = game.apps[1].all::<With<Unit>>()[0];
    game.apps[1].world_mut().get_mut::<Unit>(unit).unwrap().x += 0.001;
    game.run(180);
    for app in &mut game.apps {
        let log = app.log();
        assert!(log.len() == 1 && log[0].contains("Unit"), "{log:?}");
    }
}

#[test]
fn a_joiner_with_other_types_is_told_and_leaves() {
    let mut game = Match::new(5, 0);
    game.run(400);
    let mut odd = app();
    odd.simulate::<crate::game::Body>();
    game.join(odd, 0);
    game.run(180);
    let log = game.apps[2].log();
    assert!(log.len() == 1 && log[0].contains("other types"), "{log:?}");
    assert!(!session(&game.apps[2]).is_connected());
    assert_eq!(game.apps[2].all::<With<Unit>>(), []);
}
