//! A world by itself.

use tickwire::schema::Value;
use tickwire::world::WorldError;
use tickwire::{Component, Entity, World};

use crate::game::*;

#[derive(Debug, PartialEq)]
struct Brain(usize);

impl Component for Brain {}

fn world() -> World {
    World::new(protocol().build().unwrap().schema())
}

#[test]
fn a_query_visits_the_entities_that_have_all_its_components() {
    let mut world = world();
    let entities: Vec<_> = (0..500).map(|index| world.spawn(Health(index))).collect();
    for (index, &entity) in entities.iter().enumerate() {
        match index % 6 {
            0 => world.insert(entity, (Brain(index), Position([0.0; 2]))).unwrap(),
            2 => world.insert(entity, Brain(index)).unwrap(),
            4 => assert!(world.despawn(entity)),
            _ => {}
        }
    }
    world.set_resource(Health(1));
    for (_, (mut health, brain, position)) in
        world.query_mut::<(&mut Health, &Brain, Option<&Position>)>()
    {
        assert_eq!(position.is_some(), brain.0 % 6 == 0);
        health.0 += 1000;
    }
    let expected = (0..500).filter(|index| index % 6 != 4);
    let expected = expected.map(|index| index + if index % 2 == 0 { 1000 } else { 0 });
    assert!(world.query::<&Health>().map(|(_, health)| health.0).eq(expected));
    assert_eq!(world.query::<&Bag>().count(), 0);
    assert_eq!(world.query_mut::<(&mut Health, &Health)>().count(), 0);
    assert!(world.query_one::<(&Brain, &mut Position)>(entities[6]).is_some());
    assert!(world.query_one::<(&Brain, &mut Position)>(entities[2]).is_none());
}

#[test]
fn the_handle_of_a_despawned_entity_names_no_other() {
    let mut world = world();
    let gone = world.spawn(Health(1));
    assert!(world.despawn(gone) && !world.despawn(gone));
    assert_ne!(world.spawn(Health(2)), gone);
    assert_eq!(world.get::<Health>(gone), None);
    assert_eq!(world.insert(gone, Health(3)), Err(WorldError::NoSuchEntity(gone)));
}

#[test]
fn a_game_can_choose_its_own_ids() {
    let mut world = world();
    let [first, last] = [0, 0xBFFF_FFFF].map(|id| world.spawn_as(id, Health(id)).unwrap());
    assert_eq!(last, Entity::from_id(0xBFFF_FFFF));
    assert_eq!(world.spawn_as(0, ()), Err(WorldError::IdInUse(first)));
    assert_eq!(world.spawn(()).id(), Some(1));
}

#[test]
fn a_value_of_the_wrong_type_is_refused_with_its_field() {
    let mut world = world();
    let (entity, gun) = (world.spawn(()), world.schema().id_of::<Gun>().unwrap());
    let mut insert =
        |ammo| world.insert_value(entity, gun, Value::Struct(vec![Value::UInt(2), ammo]));
    assert_eq!(
        insert(Value::Bool(true)).unwrap_err().to_string(),
        "`Gun.ammo`: expected an integer"
    );
    insert(Value::Int(30)).unwrap();
    assert_eq!(world.get(entity), Some(&Gun { model: 2, ammo: 30 }));
}

#[test]
fn local_components_stay_where_they_are() {
    let mut game = Game::pair(1, distant());
    let entity = game.world().spawn((Health(1), Brain(1)));
    game.world().spawn(Brain(2));
    game.settle();
    let world = game.players[0].client.world_mut();
    assert_eq!((world.len(), world.get::<Brain>(entity)), (1, None));
    world.insert(entity, Brain(3)).unwrap();
    let spark = world.spawn(Brain(4));

    game.tick_with(|world| (0..3).for_each(|_| _ = world.spawn(Health(2))));
    game.world().insert(entity, Health(5)).unwrap();
    game.settle();
    let world = game.players[0].client.world();
    assert_eq!([entity, spark].map(|entity| world.get(entity)), [Some(&Brain(3)), Some(&Brain(4))]);
    assert_eq!(world.len(), 5);
}

#[test]
fn the_ids_that_clients_hand_out_cannot_be_chosen() {
    let mut game = Game::pair(1, distant());
    let own = game.players[0].client.world_mut().spawn(Health(1)).id().unwrap();
    for id in [own, 0xE000_0000, u32::MAX] {
        let error = game.world().spawn_as(id, Health(2)).unwrap_err();
        assert!(error.to_string().contains("below 0xc0000000"), "{error}");
    }
    assert!(game.world().is_empty());
    // It would pass for a predicted spawn.
    assert!(game.players[0].client.world_mut().spawn_as(0xE000_0000, ()).is_err());
    assert!(game.players[0].client.world_mut().spawn_as(own + 1, ()).is_ok());
}
