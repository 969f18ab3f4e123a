//! Hidden values leave no trace in what a client is sent.
//!
//! Two games differ in nothing but their secrets. Keys and losses follow from the seed, so if an
//! outsider gets the very same datagrams in both, then no decrypted packet depends on a secret.

use rand::{Rng, SeedableRng};
use tickwire::schema::{ComponentId, ComponentType, Field, Type, Value};
use tickwire::snapshot::Budget;
use tickwire::world::{Room, Visibility};
use tickwire::{ClientId, Entity, Protocol, Server, World};

use super::seeds;
use crate::game::*;
use crate::random::{self, Random};

#[test]
fn an_outsider_gets_the_same_datagrams_whatever_is_hidden_from_it() {
    for seed in seeds(0..12) {
        let datagrams = |open, secret| play_random_game(seed, open, secret);
        assert!(datagrams(1, 2) == datagrams(1, 3), "seed {seed}: a secret made a difference");
        assert!(datagrams(1, 2) != datagrams(4, 2), "seed {seed}: the comparison is blind");
    }
}

/// The model is learned from all clients' snapshots, the owner's too, and goes to everyone.
#[test]
fn the_model_learns_no_value_from_an_owner() {
    let datagrams = |secret: usize| {
        let mut game = Game::new(1);
        let owner = game.admit(distant());
        let (_, tap) = game.admit_tapped(game.builder(), distant());
        let player = game.world().spawn(Health(0));
        game.world().set_owner(player, owner);
        for tick in 0..1500 {
            // Few values, which a model would love to list.
            let ammo = noise(secret + tick / 2 % 3) % 500;
            let state = (Gun { model: (tick / 7) as u8, ammo }, Hand(vec![ammo + 1, ammo + 2]));
            game.tick_with(|world| world.insert(player, state).unwrap());
        }
        assert!(game.players[0].client.world().get::<Hand>(player).is_some());
        tap.log().received.clone()
    };
    assert!(datagrams(10) == datagrams(20));
}

/// One stream of choices for what the outsider sees, and one for what it does not.
struct Dice {
    open: Random,
    secret: Random,
}

fn play_random_game(seed: u64, open: u64, secret: u64) -> Vec<Vec<u8>> {
    let mut random = Random::seed_from_u64(seed);
    let mut any_type = || Type::structure("T", random::fields(&mut random, 0, 0.0));
    let mixed = [
        Field::new("open", any_type()),
        Field::new("secret", any_type()).owner_only(),
        Field::new("count", Type::unsigned(16)),
    ];
    let protocol = Protocol::builder("secrets")
        .tick_rate(30)
        .component::<Position>()
        .described(ComponentType::new("Mixed", Type::structure("Mixed", mixed)))
        .described(ComponentType::new("Private", any_type()).owner_only());
    let budget = if random.random() { Budget::AtMost(4000) } else { Budget::FollowLink };
    let mut game = Game::with(seed, Server::builder(protocol.build().unwrap()).budget(budget));
    let entities: Vec<_> = (0..40).map(|_| game.world().spawn(Position([0.0; 2]))).collect();
    game.world().set_view_distance(random.random::<bool>().then_some(50.0));
    game.run_ticks(3);

    let (client, tap) = game.admit_tapped(game.builder(), awful(0.1));
    game.world().look_from(client, [0.0; 3]);
    let (visible, hidden) = entities.split_at(20);
    hidden.iter().for_each(|&entity| hide(game.world(), entity, client, &mut random));
    let [open, secret] = [open, secret].map(Random::seed_from_u64);
    let mut dice = Dice { open, secret };
    for _ in 0..200 {
        game.tick_with(|world| {
            for _ in 0..4 {
                let entity = visible[dice.open.random_range(0..visible.len())];
                change(world, entity, "Mixed", Some(0), &mut dice.open);
                change(world, entity, "Mixed", Some(2), &mut dice.open);
                change(world, entity, "Mixed", Some(1), &mut dice.secret);
                let entity = entities[dice.secret.random_range(0..entities.len())];
                change(world, entity, "Private", None, &mut dice.secret);
                let entity = hidden[dice.secret.random_range(0..hidden.len())];
                change(world, entity, "Mixed", None, &mut dice.secret);
                world.get_mut::<Position>(entity).unwrap().0[1] = dice.secret.random();
            }
        });
    }
    game.settle();
    assert_eq!(game.players[0].client.world().len(), visible.len());
    tap.log().received.clone()
}

fn hide(world: &mut World, entity: Entity, client: ClientId, random: &mut Random) {
    match random.random_range(0..3) {
        0 => world.hide_from(entity, client),
        1 => world.set_room(entity, Room(1)),
        _ => world.set_visibility(entity, Visibility::Hidden),
    }
}

/// Edits a component, or one field of it.
fn change(world: &mut World, entity: Entity, name: &str, field: Option<usize>, dice: &mut Random) {
    let schema = world.schema().clone();
    let id: ComponentId = schema.id_by_name(name).unwrap();
    let ty = schema.component(id).unwrap().ty();
    let mut value = world.value(entity, id).unwrap_or_else(|| Value::zero(ty));
    match (field, ty, &mut value) {
        (Some(at), Type::Struct { fields, .. }, Value::Struct(values)) => {
            random::edit(dice, fields[at].ty(), &mut values[at]);
        }
        (_, _, value) => random::edit(dice, ty, value),
    }
    world.insert_value(entity, id, value).unwrap();
}
