//! The compression model tells a client nothing of what other clients are sent.
//!
//! Insiders get secrets that an outsider does not. Two games differ only in those values, so the
//! outsider must get the very same datagrams in both, its models among them.

use rand::{Rng, SeedableRng};
use tickwire::sim::Link;
use tickwire::world::{Room, Visibility};
use tickwire::{Client, ClientId, Entity, Name, Protocol, Server, Wire, World};

use super::seeds;
use crate::game::*;
use crate::random::Random;

/// Everything that a model could take a value from: few numbers, a grid, a rate, a list and names.
#[derive(Wire, Debug, Clone, Default, PartialEq)]
struct Orders {
    target: u16,
    march: i32,
    heading: f32,
    route: Vec<u8>,
    password: Name,
}

#[derive(Wire, Default)]
struct Unit {
    open: Orders,
    #[wire(owner_only)]
    private: Orders,
}

#[derive(Wire)]
#[wire(owner_only)]
struct Sealed(Orders);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Hiding {
    OtherRoom,
    HideFrom,
    ShownToOthers,
    Distance,
    OwnerOnlyField,
    OwnerOnlyComponent,
    /// Everyone saw it, and it was despawned before the outsider joined.
    GoneBeforeJoin,
    /// Everyone saw it, and it took other values before the outsider joined.
    ChangedBeforeJoin,
    /// It was in a room while only insiders were connected, and stays there.
    RoomBeforeJoin,
    /// The outsider enters its room once it has taken other values.
    ChangedBeforeEntering,
    /// It is shown to the outsider once it has taken other values.
    ChangedBeforeShowing,
}

/// When the outsider joins late, or is let in on what is no secret any more: while a room's model is
/// new, while it is being learned, and once it is ready.
const TURNS: [usize; 3] = [40, 120, 300];
const TICKS_AFTER_TURN: usize = 360;

fn check(hiding: Hiding) {
    for seed in seeds(0..6) {
        let datagrams = |open, secret| play(seed, hiding, open, secret);
        let first = datagrams(1, 2);
        assert!(first == datagrams(1, 3), "seed {seed}: a secret made a difference");
        assert!(seed > 0 || first != datagrams(4, 2), "seed {seed}: the comparison is blind");
    }
}

#[test]
fn what_is_in_another_room_leaves_no_trace() {
    check(Hiding::OtherRoom);
    check(Hiding::ChangedBeforeEntering);
}

#[test]
fn what_a_rule_hides_leaves_no_trace() {
    check(Hiding::HideFrom);
    check(Hiding::ShownToOthers);
    check(Hiding::ChangedBeforeShowing);
}

#[test]
fn what_is_too_far_away_leaves_no_trace() {
    check(Hiding::Distance);
}

#[test]
fn owner_only_data_leaves_no_trace() {
    check(Hiding::OwnerOnlyField);
    check(Hiding::OwnerOnlyComponent);
}

#[test]
fn what_came_before_a_join_leaves_no_trace() {
    check(Hiding::GoneBeforeJoin);
    check(Hiding::ChangedBeforeJoin);
    check(Hiding::RoomBeforeJoin);
}

/// Each of `habit`'s games has other values. When they change, and the powers of two by which they
/// do, follow from `step` alone.
fn orders(habit: u64, step: usize) -> Orders {
    let mut random = Random::seed_from_u64(habit);
    let (home, away) = (random.random_range(0..500), random.random_range(256..512));
    let (pace, grid) = (random.random_range(16..32), random.random_range(1.1..1.9));
    let is_away = step % 2 == 1;
    Orders {
        target: home + if is_away { away } else { 0 },
        march: pace * step as i32,
        heading: grid * (step % 3) as f32,
        route: vec![home as u8 / 2 + u8::from(is_away); 1 + step % 3],
        password: format!("word {}", (habit as usize * 3 + step % 3) % 7).into(),
    }
}

fn play(seed: u64, hiding: Hiding, open: u64, secret: u64) -> Vec<Vec<u8>> {
    use Hiding::*;

    let mut random = Random::seed_from_u64(seed);
    let protocol = Protocol::builder("models").tick_rate(30).component::<Unit>();
    let protocol = protocol.component::<Position>().component::<Sealed>().build().unwrap();
    let mut game = Game::with(seed, Server::builder(protocol.clone()));
    // With several insiders, clients share bodies and the models for them.
    let mut link = || Link::new().delay(ms(random.random_range(0..100)));
    let insiders = Vec::from_iter((0..[1, 5][seed as usize % 2]).map(|_| game.admit(link())));
    let outsiders_link = link();
    let joins_late = matches!(hiding, GoneBeforeJoin | ChangedBeforeJoin | RoomBeforeJoin);
    let client = || Client::builder(protocol.clone()).count_bytes();
    let mut outsider = (!joins_late).then(|| game.admit_tapped(client(), outsiders_link));

    let everyone = Vec::from_iter(game.server.clients());
    let world = game.world();
    let [visible, hidden] =
        [12, 12].map(|count| Vec::from_iter((0..count).map(|_| world.spawn(Unit::default()))));
    for &entity in &hidden {
        hide(world, hiding, entity, &insiders, &everyone);
    }
    let outsider_index = insiders.len();
    let turn = TURNS[seed as usize % TURNS.len()];
    for tick in 0..turn + TICKS_AFTER_TURN {
        let is_declassified = tick >= turn
            && matches!(hiding, ChangedBeforeJoin | ChangedBeforeEntering | ChangedBeforeShowing);
        let mut is_due = || random.random_ratio(5, 6);
        game.tick_with(|world| {
            for (index, &entity) in visible.iter().enumerate().filter(|_| is_due()) {
                world.get_mut::<Unit>(entity).unwrap().open = orders(open, tick + index);
            }
            for (index, &entity) in hidden.iter().enumerate() {
                let orders = orders(if is_declassified { open } else { secret }, tick + index);
                match (hiding, world.get_mut::<Unit>(entity)) {
                    (GoneBeforeJoin, _) if tick == turn => _ = world.despawn(entity),
                    (OwnerOnlyComponent, _) => world.insert(entity, Sealed(orders)).unwrap(),
                    (OwnerOnlyField, Some(unit)) => unit.private = orders,
                    (_, Some(unit)) => unit.open = orders,
                    (_, None) => {}
                }
            }
        });
        if tick == turn {
            let &mut (id, _) =
                outsider.get_or_insert_with(|| game.admit_tapped(client(), outsiders_link));
            match hiding {
                ChangedBeforeEntering => game.world().enter_room(id, Room(1)),
                ChangedBeforeShowing => {
                    hidden.iter().for_each(|&it| game.world().reset_visibility_for(it, id))
                }
                _ => {}
            }
        }
    }
    let [insider, client] = [0, outsider_index].map(|index| &game.players[index].client);
    assert!(hiding == GoneBeforeJoin || hidden.iter().all(|&it| insider.world().contains(it)));
    assert!(visible.iter().all(|&it| client.world().contains(it)));
    assert!(client.breakdown().unwrap().model() > 0.0, "the outsider got no model");
    let (_, tap) = outsider.unwrap();
    tap.log().received.clone()
}

fn hide(
    world: &mut World,
    hiding: Hiding,
    entity: Entity,
    insiders: &[ClientId],
    everyone: &[ClientId],
) {
    let outsiders = everyone.iter().filter(|client| !insiders.contains(client));
    match hiding {
        Hiding::OtherRoom | Hiding::RoomBeforeJoin | Hiding::ChangedBeforeEntering => {
            world.set_room(entity, Room(1));
            insiders.iter().for_each(|&client| world.enter_room(client, Room(1)));
        }
        Hiding::HideFrom | Hiding::ChangedBeforeShowing => {
            outsiders.for_each(|&client| world.hide_from(entity, client));
        }
        Hiding::ShownToOthers => {
            world.set_visibility(entity, Visibility::Hidden);
            insiders.iter().for_each(|&client| world.show_to(entity, client));
        }
        Hiding::Distance => {
            world.set_view_distance(50.0);
            world.insert(entity, Position([900.0, 0.0])).unwrap();
            insiders.iter().for_each(|&client| world.follow(client, entity));
            outsiders.for_each(|&client| world.look_from(client, [0.0; 3]));
        }
        Hiding::OwnerOnlyField | Hiding::OwnerOnlyComponent => world.set_owner(entity, insiders[0]),
        Hiding::GoneBeforeJoin | Hiding::ChangedBeforeJoin => {}
    }
}
