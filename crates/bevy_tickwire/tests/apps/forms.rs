//! Components that travel as other types.

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_math::{Quat, Vec3};
use bevy_tickwire::prelude::*;

use crate::game::*;

#[derive(Component, Clone, PartialEq, Debug, Default)]
struct Hero {
    level: u8,
    gold: u32,
    #[entities]
    friend: Option<Entity>,
    /// It never travels.
    frame: u8,
}

#[derive(Wire)]
struct Looks(u8, Option<Entity>);

#[derive(Wire)]
#[wire(owner_only)]
struct Purse(u32);

impl WireForm<Hero> for Looks {
    fn from_component(hero: &Hero) -> Self {
        Self(hero.level, hero.friend)
    }

    fn to_component(&self, old: Option<&Hero>) -> Hero {
        Hero { level: self.0, friend: self.1, ..old.cloned().unwrap_or_default() }
    }
}

impl WireForm<Hero> for Purse {
    fn from_component(hero: &Hero) -> Self {
        Self(hero.gold)
    }

    fn to_component(&self, old: Option<&Hero>) -> Hero {
        Hero { gold: self.0, ..old.cloned().unwrap_or_default() }
    }
}

const ORDERS: [fn(&mut App); 2] = [
    |app| _ = app.replicate_as::<Hero, Looks>().replicate_as::<Hero, Purse>(),
    |app| _ = app.replicate_as::<Hero, Purse>().replicate_as::<Hero, Looks>(),
];

fn hero(app: &mut App) -> Hero {
    let entity = app.one::<With<Hero>>();
    app.get(entity)
}

#[test]
fn each_form_of_a_component_reaches_those_who_may_see_it() {
    for register in ORDERS {
        let mut game = Game::with(1, 2, register);
        let entity = game.spawn((Hero::default(), OwnedBy(game.joined[0])));
        for level in 1..4 {
            let gold = 100 * u32::from(level);
            game.edit(entity).insert(Hero { level, gold, ..Hero::default() });
            game.run(60);
            let seen =
                Vec::from_iter(game.clients.iter_mut().map(hero).map(|it| (it.level, it.gold)));
            assert_eq!(seen, [(level, gold), (level, 0)]);
        }
        game.edit(entity).remove::<Hero>();
        game.run(60);
        assert!(game.clients.iter_mut().all(|it| it.all::<With<Hero>>().is_empty()));
    }
}

#[test]
fn a_client_that_loses_a_form_has_that_part_no_more_and_keeps_its_own() {
    for register in ORDERS {
        let mut game = Game::with(5, 1, register);
        let rich = Hero { level: 2, gold: 100, ..Hero::default() };
        let entity = game.spawn((rich, OwnedBy(game.joined[0])));
        game.run(60);
        let seen = game.clients[0].one::<With<Hero>>();
        game.clients[0].world_mut().get_mut::<Hero>(seen).unwrap().frame = 4;
        game.edit(entity).remove::<OwnedBy>();
        game.run(60);
        assert_eq!(hero(&mut game.clients[0]), Hero { level: 2, frame: 4, ..Hero::default() });
    }
}

#[test]
fn an_entity_in_one_of_two_forms_is_mended() {
    for register in ORDERS {
        let mut game = Game::with(2, 1, register);
        let friend = game.spawn((Body::default(), InRoom(1)));
        game.spawn((Hero { friend: Some(friend), ..Hero::default() }, OwnedBy(game.joined[0])));
        for _ in 0..2 {
            game.edit(friend).insert(InRoom(1));
            game.run(60);
            assert_eq!(hero(&mut game.clients[0]).friend, Some(Entity::PLACEHOLDER));
            game.edit(friend).remove::<InRoom>();
            game.run(60);
            let seen = game.clients[0].one::<With<Body>>();
            assert_eq!(hero(&mut game.clients[0]).friend, Some(seen));
        }
    }
}

#[test]
fn a_correction_takes_the_servers_forms_and_rolls_the_rest_back() {
    let mut game = Game::with(3, 1, |app| {
        ORDERS[0](app);
        app.roll_back::<Hero>().add_systems(
            FixedUpdate,
            |mut heroes: Query<&mut Hero, With<Controls>>, tick: Res<CurrentTick>| {
                for mut hero in &mut heroes {
                    hero.gold += 1;
                    assert!(hero.frame == 0 || hero.frame == (tick.number.get() % 200) as u8 + 1);
                    hero.frame = ((tick.number.get() + 1) % 200) as u8 + 1;
                }
            },
        );
    });
    let player = game.spawn((Hero::default(), ControlledBy(game.joined[0])));
    game.run(240);
    let before = game.stats(0).corrections;
    game.edit(player).get_mut::<Hero>().unwrap().level = 9;
    game.run(120);
    assert_eq!((hero(&mut game.clients[0]).level, game.stats(0).corrections - before), (9, 1));
}

#[test]
fn bevys_own_vectors_travel() {
    #[derive(Component, Wire, Clone, PartialEq, Debug)]
    struct Pose(#[wire(step = 0.5, position)] Vec3, Quat);

    let mut game = Game::with(4, 1, |app| _ = app.replicate::<Pose>());
    let pose = Pose(Vec3::new(1.0, 2.5, -3.0), Quat::IDENTITY);
    game.spawn(pose.clone());
    game.run(60);
    let seen = game.clients[0].one::<With<Pose>>();
    assert_eq!(game.clients[0].get::<Pose>(seen), pose);
}
