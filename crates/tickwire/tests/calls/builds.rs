//! Two builds of one game that differ in every way that can be bridged, each as the server in turn.

use tickwire::schema::{DifferenceKind, Schema};
use tickwire::{
    Caller, Client, ClientEvent, Event, Protocol, ProtocolBuilder, Reason, Server, ServerEvent, To,
    Wire,
};

use crate::game::{Game, Simulation, distant, ms};

mod old {
    use tickwire::{Caller, Protocol, ProtocolBuilder, Step, Wire};

    #[derive(Wire, Debug, Clone, Copy, PartialEq)]
    pub enum Weapon {
        Sword,
        Bow {
            arrows: u8,
        },
        #[wire(fallback)]
        Fists,
    }

    #[derive(Wire, Debug, Clone, PartialEq)]
    pub struct Hero {
        pub hp: u8,
        #[wire(default = "nobody".into())]
        pub title: String,
        #[wire(step = 0.5)]
        pub x: f32,
        pub weapon: Weapon,
    }

    #[derive(Wire, Debug, Clone, Copy, PartialEq)]
    pub struct Keys {
        pub run: i8,
        #[wire(press)]
        pub hit: bool,
    }

    #[derive(Wire, Debug, PartialEq)]
    pub struct Hit(pub u8);

    #[derive(Wire, Debug, PartialEq)]
    pub struct Torch(pub bool);

    #[derive(Wire, Debug, PartialEq)]
    pub struct Equip {
        pub weapon: Weapon,
        pub slot: u8,
    }

    #[derive(Wire, Debug, PartialEq)]
    pub struct Price(pub u16);

    #[derive(Wire, Debug, PartialEq)]
    pub struct Taunt;

    pub fn protocol() -> ProtocolBuilder {
        let protocol = Protocol::builder("quest").version(1).tick_rate(30).input::<Keys>();
        let protocol = protocol.component::<Torch>().component::<Hero>().event::<Hit>();
        protocol.call::<Taunt>(Caller::Anyone).request::<Equip, Price>(Caller::Anyone)
    }

    pub fn step(tick: &mut Step<'_>) {
        tick.for_each::<(&mut Hero, &Keys)>(|entity, (mut hero, keys), later| {
            hero.x += f32::from(keys.run) * 0.013;
            if keys.hit {
                later.emit(entity, Hit(hero.hp));
            }
        });
    }
}

mod new {
    use tickwire::{Caller, Protocol, ProtocolBuilder, Step, Wire};

    #[derive(Wire, Debug, Clone, Copy, PartialEq)]
    pub enum Weapon {
        Wand,
        #[wire(or_else = "Longbow")]
        Crossbow {
            arrows: u16,
            wound: bool,
        },
        #[wire(was = "Bow")]
        Longbow {
            arrows: u16,
        },
        Fists,
        Sword,
    }

    #[derive(Wire, Debug, Clone, PartialEq)]
    #[wire(was = "Hero")]
    pub struct Character {
        pub weapon: Weapon,
        #[wire(step = 0.25)]
        pub x: f32,
        #[wire(was = "hp")]
        pub health: u32,
        #[wire(default = 50)]
        pub mana: u16,
    }

    #[derive(Wire, Debug, Clone, Copy, PartialEq)]
    pub struct Controls {
        #[wire(press, was = "hit")]
        pub strike: bool,
        #[wire(default = 1)]
        pub pace: u8,
        pub run: i32,
    }

    #[derive(Wire, Debug, PartialEq)]
    #[wire(was = "Hit")]
    pub struct Strike(pub u32, pub Option<String>);

    #[derive(Wire, Debug, PartialEq)]
    pub struct Aura(pub f32);

    #[derive(Wire, Debug, PartialEq)]
    #[wire(was = "Equip")]
    pub struct Wield {
        pub slot: u32,
        #[wire(default = true)]
        pub two_hands: bool,
        pub weapon: Weapon,
    }

    #[derive(Wire, Debug, PartialEq)]
    pub struct Cost(pub u64, pub u8);

    #[derive(Wire, Debug, PartialEq)]
    pub struct Dance;

    pub fn protocol() -> ProtocolBuilder {
        let protocol = Protocol::builder("quest").version(2).tick_rate(60).send_rate(20);
        let protocol =
            protocol.request::<Wield, Cost>(Caller::Anyone).call::<Dance>(Caller::Anyone);
        protocol.event::<Strike>().component::<Character>().component::<Aura>().input::<Controls>()
    }

    pub fn step(tick: &mut Step<'_>) {
        tick.for_each::<(&mut Character, &Controls)>(|entity, (mut hero, controls), later| {
            hero.x += (controls.run * i32::from(controls.pace)) as f32 * 0.013;
            if controls.strike {
                later.emit(entity, Strike(hero.health, None));
            }
        });
    }
}

type Rules = fn(&mut tickwire::Step<'_>);

pub fn meet(server: ProtocolBuilder, client: ProtocolBuilder) -> Game {
    let mut game = Game::with(1, Server::builder(server.build().unwrap()));
    game.admit_as(Client::builder(client.build().unwrap()), distant());
    game
}

/// Plays for four seconds with each side's own rules. `input` is given the number of the frame.
fn play<I: Wire>(
    game: &mut Game,
    [server_rules, client_rules]: [Rules; 2],
    input: impl Fn(u32) -> I,
) {
    for frame in 0..800 {
        game.network.advance(ms(5));
        game.server.update().unwrap();
        game.events.extend(std::iter::from_fn(|| game.server.poll_event()));
        while let Some(mut tick) = game.server.next_tick() {
            server_rules(&mut tick);
        }
        let player = &mut game.players[0];
        player.client.update().unwrap();
        player.client.set_input(&input(frame)).unwrap();
        while let Some(mut tick) = player.client.next_tick() {
            client_rules(&mut tick);
        }
        player.events.extend(std::iter::from_fn(|| player.client.poll_event()));
    }
}

fn shown<T: Wire>(game: &Game) -> Vec<T> {
    let events = game.players[0].events.iter();
    events
        .filter_map(|it| if let ClientEvent::Event(event) = it { Event::get(event) } else { None })
        .collect()
}

fn answer<T: Wire>(game: &Game) -> T {
    let mut events = game.players[0].events.iter();
    events
        .find_map(|it| if let ClientEvent::Reply(reply) = it { reply.get().ok() } else { None })
        .unwrap()
}

#[test]
fn an_old_client_plays_on_a_new_server() {
    use new::Weapon::{Crossbow, Longbow, Wand};

    let mut game = meet(new::protocol(), old::protocol());
    let character = |weapon| new::Character { weapon, x: 0.0, health: 900, mana: 1 };
    let weapons = [Wand, Crossbow { arrows: 7, wound: true }, Longbow { arrows: 300 }];
    let heroes = weapons.map(|weapon| game.world().spawn((character(weapon), new::Aura(1.0))));
    let id = game.players[0].id();
    game.world().control(heroes[0], id);
    game.server.step().emit_to_all(new::Strike(70_000, Some("boom".into())));
    game.server.call(To::ALL, &new::Dance).unwrap();
    game.server.call(To::ALL, &new::Wield { slot: 2, two_hands: false, weapon: Wand }).unwrap();
    let client = &mut game.players[0].client;
    assert_eq!(
        client.call(&old::Taunt).unwrap_err().to_string(),
        "the server's build has no call `Taunt`"
    );
    client
        .request(&old::Equip { weapon: old::Weapon::Bow { arrows: 3 }, slot: 1 }, ms(9000))
        .unwrap();
    play(&mut game, [new::step, old::step], |frame| old::Keys {
        run: (200..600).contains(&frame).into(),
        hit: frame == 400,
    });

    let request = game.calls()[0].clone();
    assert_eq!(
        request.get(),
        Some(new::Wield { slot: 1, two_hands: true, weapon: Longbow { arrows: 3 } })
    );
    game.server.reply(&request, &new::Cost(12, 1)).unwrap();
    game.server.step().emit_to_all(new::Strike(7, Some("boom".into())));
    game.run(ms(300));
    let (player, x) =
        (&game.players[0], game.server.world().get::<new::Character>(heroes[0]).unwrap().x);
    let hero = |x, weapon| old::Hero { hp: 255, title: "nobody".into(), x, weapon };
    let expected = [
        hero(x, old::Weapon::Fists),
        hero(0.0, old::Weapon::Bow { arrows: 7 }),
        hero(0.0, old::Weapon::Bow { arrows: 255 }),
    ];
    assert_eq!(
        heroes.map(|it| player.client.world().get::<old::Hero>(it).unwrap().clone()),
        expected
    );
    assert!(
        (x - 120.0 * 0.013).abs() < 0.03 && player.client.prediction_stats().corrections == 0,
        "{x}"
    );
    assert!(shown(&game).ends_with(&[old::Hit(255), old::Hit(7)]));
    assert_eq!((answer::<old::Price>(&game), player.calls().len()), (old::Price(12), 1));
    assert_eq!(player.calls()[0].get(), Some(old::Equip { weapon: old::Weapon::Fists, slot: 2 }));
    let warnings = player.warnings();
    assert!(
        warnings.len() == 3
            && warnings.iter().any(|it| it
                .starts_with("prediction may be off, since the builds differ in `Character.")),
        "{warnings:?}"
    );
}

#[test]
fn a_new_client_plays_on_an_old_server() {
    let mut game = meet(old::protocol(), new::protocol());
    let hero =
        old::Hero { hp: 200, title: "Sir".into(), x: 0.0, weapon: old::Weapon::Bow { arrows: 2 } };
    let (hero, id) = (game.world().spawn((hero, old::Torch(true))), game.players[0].id());
    game.world().control(hero, id);
    let (client, wield) =
        (&mut game.players[0].client, |slot, weapon| new::Wield { slot, two_hands: true, weapon });
    assert_eq!(
        client.call(&new::Dance).unwrap_err().to_string(),
        "the server's build has no call `Dance`"
    );
    let too_wide = client.call(&wield(256, new::Weapon::Sword)).unwrap_err();
    assert_eq!(too_wide.to_string(), "cannot send `Wield`: `Equip.slot` is out of range");
    client.request(&wield(1, new::Weapon::Wand), ms(9000)).unwrap();
    client.call(&wield(2, new::Weapon::Crossbow { arrows: 9, wound: false })).unwrap();
    let controls = |frame| new::Controls {
        strike: frame == 400,
        pace: 1,
        run: (200..600).contains(&frame).into(),
    };
    play(&mut game, [old::step, new::step], controls);

    let equips = [(old::Weapon::Fists, 1), (old::Weapon::Bow { arrows: 9 }, 2)]
        .map(|(weapon, slot)| Some(old::Equip { weapon, slot }));
    assert_eq!(game.calls().iter().map(|call| call.get()).collect::<Vec<_>>(), equips);
    game.server.reply(&game.calls()[0].clone(), &old::Price(5)).unwrap();
    game.server.step().emit_to_all(old::Hit(7));
    game.run(ms(300));
    let (client, x) =
        (&game.players[0].client, game.server.world().get::<old::Hero>(hero).unwrap().x);
    let expected =
        new::Character { weapon: new::Weapon::Longbow { arrows: 2 }, x, health: 200, mana: 50 };
    assert_eq!(client.world().get(hero), Some(&expected));
    assert!((x - 60.0 * 0.013).abs() < 0.03 && client.prediction_stats().corrections == 0, "{x}");
    assert_eq!(shown::<new::Strike>(&game), [new::Strike(200, None), new::Strike(7, None)]);
    assert_eq!(answer::<new::Cost>(&game), new::Cost(5, 0));
}

#[test]
fn a_client_can_list_the_differences() {
    let game = meet(new::protocol(), old::protocol());
    let listed: Vec<_> =
        game.players[0].client.differences().iter().map(ToString::to_string).collect();
    for expected in [
        "`Character`: the client calls it `Hero`",
        "`Character.health`: the server has u32, and the client has u8",
        "`Character.x`: the server has f32 by 0.25, and the client has f32 by 0.5",
        "`Character.weapon.Wand`: only the server has it",
        "`Character.title`: only the client has it",
        "`Wield.reply.1`: only the server has it",
        "`Taunt`: only the client has it",
    ] {
        assert!(listed.iter().any(|it| it == expected), "{expected} is not in {listed:#?}");
    }
    assert!(meet(new::protocol(), new::protocol()).players[0].client.differences().is_empty());
    for protocol in [old::protocol(), new::protocol().operator("op", Caller::Host)] {
        let schema = protocol.build().unwrap().schema().clone();
        assert_eq!(Schema::from_bytes(&schema.to_bytes()), Ok(schema));
    }
}

#[test]
fn what_cannot_be_bridged_is_refused_at_the_join_in_the_direction_that_it_travels() {
    #[derive(Wire)]
    #[wire(name = "Order")]
    enum Few {
        Stop,
    }
    #[derive(Wire)]
    #[wire(name = "Order")]
    enum More {
        Stop,
        Go,
    }
    #[derive(Wire)]
    #[wire(name = "Hero")]
    struct Odd {
        x: String,
    }

    let game = || Protocol::builder("quest");
    let lacks =
        |side| format!("`Order.Go`: only the {side} has this variant, and it has no fallback");
    for (server, client, cause) in [
        (
            game().call::<More>(Caller::Server),
            game().call::<Few>(Caller::Server),
            Some(lacks("server")),
        ),
        (game().call::<More>(Caller::Client), game().call::<Few>(Caller::Client), None),
        (
            game().call::<Few>(Caller::Client),
            game().call::<More>(Caller::Client),
            Some(lacks("client")),
        ),
        (game().input::<Few>(), game().input::<More>(), Some(lacks("client"))),
        (game().event::<More>(), game().event::<Few>(), Some(lacks("server"))),
        (
            old::protocol(),
            game().component::<Odd>(),
            Some("`Hero.x`: the server has a float, and the client has a string".into()),
        ),
    ] {
        let [theirs, ours] =
            [&server, &client].map(|it| it.clone().build().unwrap().schema().clone());
        let is_fatal = theirs
            .differences(&ours)
            .iter()
            .any(|it| matches!(it.kind, DifferenceKind::Incompatible(_)));
        assert_eq!(is_fatal, cause.is_some());
        let mut game = meet(server, client);
        game.run(ms(300));
        match (&game.players[0].events[..], cause.map(Reason::Incompatible)) {
            ([ClientEvent::Connected], None) => {}
            ([ClientEvent::Refused(reason)], Some(expected)) => {
                assert_eq!(*reason, expected);
                assert!(
                    matches!(game.events.last(), Some(ServerEvent::Left { reason, .. }) if *reason == expected)
                );
            }
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_server_can_set_the_lowest_version() {
    let mut game =
        Game::with(1, Server::builder(new::protocol().lowest_version(2).build().unwrap()));
    let mut client = game
        .network
        .connect(Client::builder(old::protocol().build().unwrap()), game.server.local_addr())
        .unwrap();
    for _ in 0..100 {
        game.step();
        client.update().unwrap();
    }
    assert_eq!(client.reason(), Some(&Reason::Outdated { lowest: 2 }));
}

#[test]
fn an_old_name_can_be_given_to_a_new_field() {
    #[derive(Wire, Debug, PartialEq)]
    #[wire(name = "Gauge")]
    struct Before {
        level: u8,
    }
    #[derive(Wire, Debug, PartialEq)]
    #[wire(name = "Gauge")]
    struct After {
        level: String,
        #[wire(was = "level")]
        height: u8,
    }

    let mut game = meet(
        Protocol::builder("test").component::<Before>(),
        Protocol::builder("test").component::<After>(),
    );
    let gauge = game.world().spawn(Before { level: 4 });
    game.run(ms(300));
    assert_eq!(
        game.players[0].client.world().get(gauge),
        Some(&After { level: String::new(), height: 4 })
    );
}

#[test]
fn a_field_whose_old_name_was_reused_can_be_renamed_again() {
    #[derive(Wire, Debug, PartialEq)]
    #[wire(name = "Gauge")]
    struct V2 {
        level: u8,
        #[wire(was = "level")]
        height: u8,
    }
    #[derive(Wire, Debug, PartialEq)]
    #[wire(name = "Gauge")]
    struct V3 {
        level: u8,
        #[wire(was = "height")]
        altitude: u8,
    }
    let mut game = meet(
        Protocol::builder("test").component::<V3>(),
        Protocol::builder("test").component::<V2>(),
    );
    let it = game.world().spawn(V3 { level: 1, altitude: 99 });
    game.run(ms(300));
    assert_eq!(game.players[0].client.world().get(it), Some(&V2 { level: 1, height: 99 }));
}

#[test]
fn a_rename_can_take_the_name_that_another_has_left() {
    #[derive(Wire, Debug, PartialEq)]
    #[wire(name = "S")]
    struct V1 {
        hull: u8,
        shield: u8,
    }
    #[derive(Wire, Debug, PartialEq)]
    #[wire(name = "S")]
    struct V2 {
        #[wire(was = "hull")]
        armour: u8,
        #[wire(was = "shield")]
        hull: u8,
    }
    let mut game = meet(
        Protocol::builder("test").component::<V1>(),
        Protocol::builder("test").component::<V2>(),
    );
    let it = game.world().spawn(V1 { hull: 1, shield: 2 });
    game.run(ms(300));
    assert_eq!(game.players[0].client.world().get(it), Some(&V2 { armour: 1, hull: 2 }));
}
