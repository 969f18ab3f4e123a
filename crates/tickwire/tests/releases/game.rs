//! The snapshot game of the fixtures. Its world follows from the tick, so any tick can be checked.

use std::collections::BTreeMap;
use std::time::Duration;

use tickwire::schema::{Codec, Type};
use tickwire::{
    Caller, Channel, Client, ClientEvent, Entity, Name, Operator, Protocol, Server, ServerEvent,
    Tick, To, Wire, World,
};

use crate::parse;
use crate::stage::{End, Stage};

#[derive(Wire)]
struct Controls {
    #[wire(press)]
    say: Option<u16>,
}

#[derive(Wire)]
enum Mood {
    Calm,
    Angry { at: Entity, since: f64 },
}

#[derive(Wire)]
struct Beast {
    #[wire(step = 0.25, position)]
    place: [f32; 2],
    #[wire(angle = "degrees", bits = 8)]
    heading: f32,
    #[wire(rotation)]
    attitude: [f32; 4],
    #[wire(range = -5..=200)]
    health: i16,
    mood: Mood,
    kind: Name,
    words: String,
    bag: BTreeMap<u8, Vec<i128>>,
}

#[derive(Wire)]
struct Roar(u64);

#[derive(Wire)]
struct Ask(u32);

pub fn protocol() -> Protocol {
    let protocol = Protocol::builder("fixture").tick_rate(20).send_rate(10).input::<Controls>();
    let protocol = protocol.component::<Beast>().event::<Roar>().operator("point", Caller::Server);
    protocol.request::<Ask, String>(Caller::Client).build().unwrap()
}

const BEASTS: u32 = 6;
/// Above a datagram, so that it travels in pieces.
const LETTER: [u8; 3000] = [b'x'; 3000];

fn beast(id: u32, tick: u64) -> Option<Beast> {
    let age = tick + 37 * u64::from(id);
    let phase = age / 25;
    (!phase.is_multiple_of(7)).then(|| Beast {
        place: [age as f32 * 0.75, (age % 16 * u64::from(id)) as f32],
        heading: (phase % 4) as f32 * 45.0,
        attitude: [[0.0, 0.0, 0.0, 1.0], [0.0, 1.0, 0.0, 0.0]][phase as usize % 2],
        health: 200 - (age / 9 % 205) as i16,
        mood: match phase % 2 {
            0 => Mood::Calm,
            _ => Mood::Angry { at: Entity::from_id(id / 2), since: phase as f64 / 3.0 },
        },
        kind: format!("kind {}", phase % 3).into(),
        words: "hä".repeat(if (id, phase) == (1, 9) { 900 } else { phase as usize % 4 }),
        bag: (0..phase as u8 % 3).map(|key| (key, vec![-i128::from(phase) << 70; 2])).collect(),
    })
}

pub fn check_world(world: &World, tick: Tick) {
    let (component, codec) = (
        world.schema().id_by_name("Beast").unwrap(),
        Codec::new(Type::of::<Beast>().unwrap()).unwrap(),
    );
    for id in 0..BEASTS {
        let expected = beast(id, tick.get()).map(|it| codec.decode(&it.encode().unwrap()).unwrap());
        assert_eq!(world.value(Entity::from_id(id), component), expected, "beast {id} at {tick}");
    }
}

pub struct Serving {
    pub server: Server,
    heard: Vec<String>,
    said: Vec<u16>,
}

impl Serving {
    pub fn new(stage: &Stage) -> Self {
        let builder = Server::builder(protocol()).key(parse("server-key")).password("sesame");
        let (carrier, platform) = stage.server();
        let server = builder.require_tokens(parse("token-key")).listen_on(carrier, platform);
        Self { server: server.unwrap(), heard: Vec::new(), said: Vec::new() }
    }

    pub fn check(&self) {
        assert_eq!(self.heard, ["Ada Some(42) team red [1, 2]", "letter true", "ask 77"]);
        assert_eq!(self.said, [100, 200, 300, 400, 500, 600, 700]);
        assert_eq!(self.server.client_count(), 1);
    }
}

impl End for Serving {
    fn frame(&mut self, frame: u16) {
        let server = &mut self.server;
        server.update().unwrap();
        while let Some(event) = server.poll_event() {
            self.heard.push(match event {
                ServerEvent::Joined { client, info } => {
                    let player = server.world_mut().spawn_as(100, ()).unwrap();
                    server.world_mut().control(player, client);
                    server.send(client, Channel::ORDERED, LETTER).unwrap();
                    let team = String::from_utf8_lossy(info.token_data());
                    format!("{} {:?} {team} {:?}", info.name(), info.player_id(), info.payload())
                }
                ServerEvent::Message { message, .. } => format!("letter {}", *message == LETTER),
                ServerEvent::Call { call, .. } => {
                    server.reply(&call, &String::from("granted")).unwrap();
                    format!("ask {}", call.get::<Ask>().unwrap().0)
                }
                other => format!("{other:?}"),
            });
        }
        let mut tick = server.step();
        let now = tick.tick().get();
        self.said.extend(tick.query::<&Controls>().filter_map(|(_, it)| it.say));
        for id in 0..BEASTS {
            _ = tick.spawn_as(id, ());
            match beast(id, now) {
                Some(beast) => tick.insert(Entity::from_id(id), beast).unwrap(),
                None => _ = tick.despawn(Entity::from_id(id)),
            }
        }
        match frame {
            150 => tick.emit_to_all(Roar(now)),
            250 => {
                let point =
                    Operator::new("point").entity(Entity::from_id(2)).float(0.5).string("there");
                tick.call(To::ALL, &point).unwrap();
            }
            _ => {}
        }
    }
}

pub struct Playing {
    pub client: Client,
    heard: Vec<String>,
    whole_ticks: usize,
}

impl Playing {
    pub fn new(stage: &Stage) -> Self {
        let builder = Client::builder(protocol()).name("Ada").payload([1, 2]).password("sesame");
        let (carrier, platform, server) = stage.client();
        let client = builder.token(parse("connect-token")).connect_on(carrier, platform, server);
        Self { client: client.unwrap(), heard: Vec::new(), whole_ticks: 0 }
    }

    pub fn check(&self) {
        let point = format!(
            "point {:?}",
            [
                tickwire::call::Arg::Entity(Entity::from_id(2)),
                0.5.into(),
                String::from("there").into()
            ]
        );
        assert_eq!(self.heard, ["Connected", "letter true", "Ok(\"granted\")", "roar 151", &point]);
        assert!(self.whole_ticks > 700 && self.client.is_connected(), "{}", self.whole_ticks);
    }
}

impl End for Playing {
    fn frame(&mut self, frame: u16) {
        let client = &mut self.client;
        client.update().unwrap();
        client
            .set_input(&Controls { say: (frame > 0 && frame.is_multiple_of(100)).then_some(frame) })
            .unwrap();
        while client.next_tick().is_some() {}
        if let Some(tick) = client.whole_tick() {
            check_world(client.world(), tick);
            self.whole_ticks += 1;
        }
        while let Some(event) = client.poll_event() {
            self.heard.push(match event {
                ClientEvent::Message(message) => format!("letter {}", *message == LETTER),
                ClientEvent::Reply(reply) => format!("{:?}", reply.get::<String>()),
                ClientEvent::Event(event) => format!("roar {}", event.get::<Roar>().unwrap().0),
                ClientEvent::Call(call) => {
                    format!("{} {:?}", call.name(), Vec::from_iter(call.args()))
                }
                other => format!("{other:?}"),
            });
        }
        match frame {
            40 => client.send(Channel::UNORDERED, LETTER).unwrap(),
            80 => _ = client.request(&Ask(77), Duration::from_secs(5)).unwrap(),
            _ => {}
        }
    }
}
