//! The data and the rules of a game with snapshots. Every number lies on its field's grid, so
//! worlds can be compared exactly.

use tickwire::world::{Group, Room, Visibility};
use tickwire::{Caller, ClientId, Entity, Name, Protocol, Step, Wire, World};

use super::super::weather::Weather;

#[derive(Wire, Debug, Clone, Copy, Default)]
pub struct Controls {
    pub push: [i8; 2],
    #[wire(press)]
    pub fire: bool,
}

#[derive(Wire, Debug, Clone, Copy, Default, PartialEq)]
pub struct Body(#[wire(step = 0.25, position)] pub [f32; 2]);

#[derive(Wire, Debug, Clone, Copy, Default, PartialEq)]
pub struct Gun {
    pub shots: u32,
    #[wire(owner_only)]
    pub secret: u32,
}

#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Rocket(pub u8);

#[derive(Wire, Debug, Clone, PartialEq)]
pub struct Prop {
    pub name: Name,
    /// Equal to the body's, unless the entity is torn.
    pub x: f32,
    pub friend: Entity,
}

#[derive(Wire, Debug, Clone, PartialEq)]
pub struct Cargo(pub Vec<u32>);

#[derive(Wire, Debug, Clone, PartialEq)]
pub struct Roll(pub Vec<Name>);

/// A resource and an event, which both count up.
#[derive(Wire, Debug, Clone, Copy, PartialEq)]
pub struct Round(pub u64);
#[derive(Wire, Debug)]
pub struct Beat(pub u64);

#[derive(Wire, Debug)]
pub struct Shot;

#[derive(Wire, Debug)]
pub struct Note(pub u64, pub Entity);
#[derive(Wire, Debug)]
pub struct Motto(pub u64);
#[derive(Wire, Debug)]
pub struct Ask(pub u64);
#[derive(Wire, Debug)]
pub struct Answer(pub u64);

const SIDE: f32 = 100.0;
const MOST_PROPS: usize = 30;

pub fn protocol(tick_rate: u32, send_rate: u32) -> Protocol {
    let it = Protocol::builder("soak").tick_rate(tick_rate).send_rate(send_rate);
    let it = it.component::<Body>().component::<Gun>().component::<Rocket>();
    let it = it.component::<Prop>().component::<Cargo>().component::<Roll>().resource::<Round>();
    let it = it.input::<Controls>().event::<Shot>().event::<Beat>();
    let it = it.call::<Note>(Caller::Anyone).call::<Motto>(Caller::Server);
    it.request::<Ask, Answer>(Caller::Anyone).build().unwrap()
}

pub fn step(tick: &mut Step<'_>) {
    tick.for_each::<(&mut Body, &mut Gun, &Controls)>(
        |entity, (mut body, mut gun, keys), later| {
            body.0 =
                [0, 1].map(|it| (body.0[it] + f32::from(keys.push[it]) / 2.0).clamp(0.0, SIDE));
            if keys.fire {
                (gun.shots, gun.secret) = (gun.shots + 1, gun.secret + 7);
                later.emit(entity, Shot);
                later.spawn_for(entity, (*body, Rocket(12)));
            }
        },
    );
    tick.for_each::<(&mut Body, &mut Rocket)>(|entity, (mut body, mut rocket), later| {
        (body.0[0], rocket.0) = (body.0[0] + 1.0, rocket.0 - 1);
        if rocket.0 == 0 {
            later.despawn(entity);
        }
    });
}

/// What only the server does in a tick: props come, move, change hands and go.
pub fn stir(world: &mut World, clients: &[ClientId], luck: &mut Weather) {
    let mut props = Vec::new();
    for (entity, (mut body, mut prop)) in world.query_mut::<(&mut Body, &mut Prop)>() {
        props.push(entity);
        if entity.id().unwrap() % 3 == 0 {
            body.0[0] = (body.0[0] + 0.75) % SIDE;
            prop.x = body.0[0];
        }
    }
    // No name comes twice.
    let name = |luck: &Weather| Name::from(format!("prop {}", luck.now().as_micros()));
    if props.is_empty() || props.len() < MOST_PROPS && luck.one_in(5) {
        let at = [(); 2].map(|()| luck.below(SIDE as usize) as f32);
        let friend = props.last().copied().unwrap_or_default();
        world.spawn((Body(at), Prop { name: name(luck), x: at[0], friend }));
        return luck.count("props");
    }
    let (prop, room) = (props[luck.below(props.len())], Room(luck.below(2) as u32));
    let client = clients.get(luck.below(clients.len() + 1)).copied();
    match (luck.below(28), client) {
        (0..=2, _) => assert!(world.despawn(prop)),
        (3..=8, _) => world.get_mut::<Prop>(prop).unwrap().name = name(luck),
        (9, _) => {
            // Now and then it is more than a datagram holds.
            let len = if luck.one_in(20) { 600 } else { luck.below(9) };
            let cargo = Cargo((0..len).map(|_| luck.below(1 << 30) as u32).collect());
            world.insert(prop, cargo).unwrap();
        }
        (10, _) => drop(world.remove::<Cargo>(prop)),
        (11, _) => world.set_room(prop, luck.one_in(2).then_some(room)),
        (12, _) => world.set_group(prop, luck.one_in(2).then_some(Group(room.0))),
        (13, _) => world.set_visibility(prop, Visibility::Hidden),
        (14, _) => world.set_visibility(prop, Visibility::AtAnyDistance),
        (15, _) => world.teleport(prop),
        (16, _) => world.set_owner(prop, client),
        (17, Some(client)) => world.enter_room(client, room),
        (18, Some(client)) => world.leave_room(client, room),
        (19, Some(client)) => world.hide_from(prop, client),
        (20, Some(client)) => world.show_to(prop, client),
        _ => {}
    }
}
