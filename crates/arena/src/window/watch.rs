//! Watching a recording. A server in this process plays it to an ordinary client.

use anyhow::Result;
use arena::mission::Briefing;
use arena::rules::{self, Body, Controls, Player};
use macroquad::prelude::*;
use tickwire::record::Playback;
use tickwire::{Client, ClientEvent, Server, Tick};

use super::keys::Keys;
use super::lighting::Lighting;
use super::overlay::Overlay;
use super::scene::Scene;

const LEAP_SECS: f64 = 10.0;

pub async fn run(mut playback: Playback) -> Result<()> {
    let mut server = Server::builder(playback.protocol().build()?).offline()?;
    let mut client = server.connect_local(Client::builder(rules::protocol()?))?;
    let (mut keys, mut lighting, mut scene, mut overlay) =
        (Keys::default(), Lighting::new()?, Scene::default(), Overlay::default());
    let (rate, [first, last]) = (
        f64::from(playback.tick_rate()),
        [playback.first_tick(), playback.last_tick()].map(|it| it.get() as f64),
    );
    let (mut time, mut is_paused, mut followed) = (first, false, 0);
    loop {
        keys.read_switches(&mut lighting);
        is_paused ^= is_key_pressed(KeyCode::Space);
        followed += usize::from(is_key_pressed(KeyCode::Tab));
        let leap = f64::from(
            i8::from(is_key_pressed(KeyCode::Right)) - i8::from(is_key_pressed(KeyCode::Left)),
        ) * LEAP_SECS;
        time = (time + rate * (leap + if is_paused { 0.0 } else { get_frame_time().into() }))
            .clamp(first, last);
        if leap != 0.0 {
            playback.seek(Tick::new(time as u64))?;
            playback.serve(&mut server)?;
        }
        server.update()?;
        while server.poll_event().is_some() {}
        while playback.peek()?.is_some_and(|(tick, _)| tick.get() as f64 <= time) {
            playback.serve(&mut server)?;
        }

        client.update()?;
        let mut events = Vec::new();
        while let Some(event) = client.poll_event() {
            match event {
                ClientEvent::Connected => {
                    client.id().into_iter().for_each(|id| playback.set_viewer(id))
                }
                ClientEvent::Refused(why) => {
                    anyhow::bail!("this build cannot show the recording: {why}")
                }
                ClientEvent::Event(event) => events.push(event),
                _ => {}
            }
        }
        overlay.measure(&client);
        scene.advance(if is_paused { 0.0 } else { 1.0 });
        let world = client.view();
        for event in &events {
            scene.note(event, world);
            overlay.note(event);
        }
        let players = Vec::from_iter(world.query::<(&Body, &Player)>());
        let player = players.get(followed % players.len().max(1));
        let look =
            Controls { yaw: player.map_or(0.0, |(_, (body, _))| body.yaw), ..Controls::default() };
        scene.draw(
            world,
            player.map(|&(entity, (body, _))| (entity, *body)),
            &look,
            &lighting,
            &Briefing::default(),
        );
        let name = player.map_or("Nobody", |(_, (_, player))| &player.name);
        let status =
            format!("{name}   {:.0} of {:.0} s", (time - first) / rate, (last - first) / rate);
        overlay.draw(
            world,
            [&status, "Space pause   Left, Right ten seconds   Tab next player"],
            &[],
        );
        next_frame().await;
    }
}
