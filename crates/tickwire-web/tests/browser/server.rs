//! What the pages in `bindings/js/test` play against: a server with one native player, and a lockstep host.

#[path = "../web/clock.rs"]
mod clock;
mod lockstep;

use std::collections::BTreeMap;
use std::time::Duration;

use tickwire::{
    Caller, Channel, Client, ClientId, Entity, Protocol, Server, ServerEvent, Step, Wire,
};
use tickwire_web::Web;

use self::clock::{Clock, DAY};

#[derive(Wire, Default)]
struct Controls {
    run: i8,
    #[wire(press)]
    honk: bool,
    #[wire(press)]
    fire: bool,
}

#[derive(Wire, Default)]
struct Runner {
    #[wire(step = 0.01, position)]
    at: [f32; 2],
}

#[derive(Wire)]
struct Rocket(u8);

#[derive(Wire)]
struct Honk;

#[derive(Wire)]
struct Truth;

#[derive(Wire)]
struct Places {
    server: f32,
    native: f32,
    is_reliable: bool,
    missed_inputs: u32,
}

#[derive(Wire, PartialEq)]
enum Plan {
    Rest,
    Go { to: i16 },
    Wait(u8),
}

#[derive(Wire, PartialEq)]
struct Sample {
    wide: u64,
    low: i128,
    text: String,
    bytes: Vec<u8>,
    who: Entity,
    maybe: Option<Option<u8>>,
    pair: (u8, bool),
    scores: BTreeMap<String, Vec<f32>>,
    plans: Vec<Plan>,
    #[wire(name = "__proto__")]
    odd: u8,
}

#[derive(Wire)]
struct Echo(Sample);

#[derive(Wire)]
struct Ask(u32);

fn sample() -> Sample {
    Sample {
        wide: u64::MAX,
        low: -5,
        text: "\u{feff}grüße".into(),
        bytes: vec![1, 2],
        who: Entity::NONE,
        maybe: Some(None),
        pair: (1, true),
        scores: [("a".into(), vec![0.5])].into(),
        plans: vec![Plan::Rest, Plan::Go { to: 3 }, Plan::Wait(7)],
        odd: 9,
    }
}

fn step(tick: &mut Step<'_>) {
    let dt = tick.dt();
    tick.for_each::<(&mut Runner, &Controls)>(|entity, (mut runner, controls), later| {
        runner.at[0] += f32::from(controls.run) * 5.0 * dt;
        if controls.honk {
            later.emit(entity, Honk);
        }
        if controls.fire {
            later.spawn_for(entity, Rocket(60));
        }
    });
    tick.for_each::<&mut Rocket>(|entity, mut rocket, later| {
        rocket.0 -= 1;
        if rocket.0 == 0 {
            later.despawn(entity);
        }
    });
}

fn places(server: &Server, native: &Client, client: ClientId) -> Places {
    let runner = server.world().owned_by(client)[0];
    let [on_server, on_native] = [server.world(), native.world()]
        .map(|it| it.get::<Runner>(runner).map_or(-1.0, |it| it.at[0]));
    Places {
        server: on_server,
        native: on_native,
        is_reliable: server.client_route(client).unwrap().is_reliable(),
        missed_inputs: server.input_stats(client).unwrap().missed as u32,
    }
}

fn handle(server: &mut Server, native: &Client, event: ServerEvent) {
    match event {
        ServerEvent::Joined { client, info } => match info.previous_client() {
            Some(old) => server.world_mut().transfer(old, client),
            None => {
                let runner = server.world_mut().spawn(Runner::default());
                server.world_mut().control(runner, client);
                server.send(client, Channel::ORDERED, "welcome").unwrap();
                server.request(client, &Ask(41), Duration::from_secs(600)).unwrap();
            }
        },
        ServerEvent::Message { client, message } => {
            _ = server.send(client, message.channel(), &*message)
        }
        ServerEvent::Reply { client, reply } => {
            if let Ok(number) = reply.get::<u32>() {
                _ = server.send(client, Channel::ORDERED, format!("the answer is {number}"));
            }
        }
        ServerEvent::Call { client, call } => match call.get::<Echo>() {
            Some(Echo(value)) if value == sample() => server.reply(&call, &value).unwrap(),
            Some(_) => server.decline(&call, "that is not the sample").unwrap(),
            None => server.reply(&call, &places(server, native, client)).unwrap(),
        },
        _ => {}
    }
}

fn main() {
    let (mut arguments, mut password, mut age) = (std::env::args().skip(1), String::new(), 0);
    let (clock, mut web) = (Clock::default(), Web::builder());
    while let Some(flag) = arguments.next() {
        let mut value = || arguments.next().unwrap();
        match &*flag {
            "--password" => password = value(),
            "--origin" => web = web.allow_origin(value()),
            "--certificate" => web = web.certificate(value(), value()),
            "--age-days" => age = value().parse().unwrap(),
            _ => panic!("{flag}"),
        }
    }
    let today = std::time::UNIX_EPOCH.elapsed().unwrap();
    clock.set(today - DAY * age);
    let web = web.clock(clock.clone()).listen("127.0.0.1:0").unwrap();
    for days in (0..age).rev() {
        clock.set(today - DAY * days);
        web.certificates().hashes();
    }

    let protocol =
        Protocol::builder("browser-test").send_rate(30).input::<Controls>().event::<Honk>();
    let protocol = protocol
        .component::<Runner>()
        .component::<Rocket>()
        .resource::<Sample>()
        .channel(Channel::unordered(3));
    let protocol =
        protocol.request::<Truth, Places>(Caller::Client).request::<Echo, Sample>(Caller::Client);
    let protocol = protocol.request::<Ask, u32>(Caller::Server).build().unwrap();
    let mut server =
        Server::builder(protocol.clone()).password(&password).listen("127.0.0.1:0").unwrap();
    let mut native =
        Client::builder(protocol).password(&password).connect(server.local_addr()).unwrap();
    eprintln!(
        "listening on {}\nweb on {}\nrelay on {}",
        server.local_addr(),
        web.url(),
        lockstep::start()
    );
    server.add_carrier(web).unwrap();
    server.world_mut().set_resource(sample());
    loop {
        server.wait().unwrap();
        while let Some(event) = server.poll_event() {
            handle(&mut server, &native, event);
        }
        while let Some(mut tick) = server.next_tick() {
            step(&mut tick);
        }
        native.update().unwrap();
        native.set_input(&Controls { run: 1, ..Controls::default() }).unwrap();
        while let Some(mut tick) = native.next_tick() {
            step(&mut tick);
        }
        while native.poll_event().is_some() {}
    }
}
