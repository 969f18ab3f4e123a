//! The server of the canvas game in `bindings/js/example`. Its argument is the folder with the page.

use std::error::Error;

use tickwire::{Entity, Protocol, Server, ServerEvent, Step, Wire};
use tickwire_web::Web;

const FIELD: [f32; 2] = [800.0, 500.0];
const SPEED: f32 = 240.0;
const REACH: f32 = 24.0;

#[derive(Wire)]
struct Controls {
    #[wire(range = -1..=1)]
    x: i8,
    #[wire(range = -1..=1)]
    y: i8,
}

#[derive(Wire)]
struct Player {
    #[wire(step = 0.1, position)]
    at: [f32; 2],
}

#[derive(Wire)]
struct Score(u32);

#[derive(Wire)]
struct Coin(#[wire(step = 1.0, position)] [f32; 2]);

#[derive(Wire)]
struct Collected(#[wire(step = 1.0)] [f32; 2]);

/// Spreads places evenly, by the irrational steps of the R2 sequence.
fn place(number: u64) -> [f32; 2] {
    let along = |step: f64, size: f32| 20.0 + (number as f64 * step).fract() as f32 * (size - 40.0);
    [along(0.754_877_666, FIELD[0]), along(0.569_840_291, FIELD[1])]
}

fn step(tick: &mut Step<'_>) {
    let dt = tick.dt();
    for (_, (mut player, controls)) in tick.query_mut::<(&mut Player, &Controls)>() {
        for (axis, push) in [controls.x, controls.y].into_iter().enumerate() {
            player.at[axis] =
                (player.at[axis] + f32::from(push) * SPEED * dt).clamp(0.0, FIELD[axis]);
        }
    }
    let coins: Vec<(Entity, [f32; 2])> =
        tick.query::<&Coin>().map(|(coin, at)| (coin, at.0)).collect();
    for (coin, at) in coins {
        let is_near = |player: &Player| (player.at[0] - at[0]).hypot(player.at[1] - at[1]) < REACH;
        let Some((_, (_, mut score))) =
            tick.query_mut::<(&Player, &mut Score)>().find(|it| is_near(it.1.0))
        else {
            continue;
        };
        score.0 += 1;
        tick.emit_to_all(Collected(at));
        tick.despawn(coin);
        let next = Coin(place(tick.tick().get()));
        tick.spawn(next);
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let page = std::env::args().nth(1).ok_or("run it with `npm run example` in bindings/js")?;
    let protocol =
        Protocol::builder("coins").send_rate(20).input::<Controls>().event::<Collected>();
    let protocol =
        protocol.component::<Player>().component::<Score>().component::<Coin>().build()?;
    let mut server = Server::builder(protocol).listen("127.0.0.1:7777")?;
    let web = Web::builder().files(page).listen("127.0.0.1:7778")?;
    eprintln!("open {}", web.url());
    server.add_carrier(web)?;
    (1..=12).for_each(|number| _ = server.world_mut().spawn(Coin(place(number))));
    loop {
        server.wait()?;
        while let Some(event) = server.poll_event() {
            let world = server.world_mut();
            match event {
                ServerEvent::Joined { client, .. } => {
                    let player =
                        world.spawn((Player { at: FIELD.map(|size| size / 2.0) }, Score(0)));
                    world.control(player, client);
                }
                ServerEvent::Left { client, .. } => {
                    world.owned_by(client).into_iter().for_each(|player| _ = world.despawn(player));
                }
                _ => {}
            }
        }
        while let Some(mut tick) = server.next_tick() {
            step(&mut tick);
        }
    }
}
