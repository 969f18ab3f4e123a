//! All of the game's networking: the server's frame, and a client's.

pub mod weather;

use anyhow::{Result, bail};
use tickwire::{
    Client, ClientEvent, Component, Entity, Event, Reason, Server, ServerEvent, Step, World,
};

use crate::brain;
use crate::rules::{self, Controls, Player};

/// On a player whom the server plays itself.
struct Bot;

impl Component for Bot {}

/// Starts a match, with so many of the server's own bots.
pub fn open(server: &mut Server, bots: usize) {
    let world = server.world_mut();
    rules::set_up(world);
    for number in 1..=bots {
        let bot = rules::add_player(world, &format!("Bot {number}"));
        _ = world.insert(bot, (Bot, Controls::default()));
    }
}

/// Call it after `update` or `wait`. `step` is [`rules::step`], or something that watches it.
pub fn serve(server: &mut Server, mut step: impl FnMut(&mut Step<'_>)) {
    while let Some(event) = server.poll_event() {
        let world = server.world_mut();
        match event {
            ServerEvent::Joined { client, info, .. } => {
                let player = rules::add_player(world, info.name());
                world.control(player, client);
            }
            ServerEvent::Left { client, .. } => {
                world.owned_by(client).into_iter().for_each(|entity| _ = world.despawn(entity));
            }
            ServerEvent::Warning(warning) => eprintln!("{warning}"),
            _ => {}
        }
    }
    while let Some(mut tick) = server.next_tick() {
        for bot in tick.query::<&Bot>().map(|(bot, _)| bot).collect::<Vec<_>>() {
            let controls = brain::think(&tick, bot, tick.tick()).unwrap_or_default();
            _ = tick.insert(bot, controls);
        }
        step(&mut tick);
    }
}

/// One frame of a client. Returns what has happened, or `None` once the server has closed.
pub fn play(
    client: &mut Client,
    controls: &Controls,
    mut step: impl FnMut(&mut Step<'_>),
) -> Result<Option<Vec<Event>>> {
    client.update()?;
    client.set_input(controls)?;
    while let Some(mut tick) = client.next_tick() {
        step(&mut tick);
    }
    let mut events = Vec::new();
    while let Some(event) = client.poll_event() {
        match event {
            ClientEvent::Event(event) => events.push(event),
            ClientEvent::Disconnected(Reason::ServerClosed) => return Ok(None),
            ClientEvent::Refused(why) => bail!("cannot join: {why}"),
            ClientEvent::Disconnected(why) => bail!("lost the server: {why}"),
            _ => {}
        }
    }
    Ok(Some(events))
}

/// A client's own player.
pub fn me(world: &World) -> Option<Entity> {
    world.mine().find(|&entity| world.get::<Player>(entity).is_some())
}

/// What a bot does that is a client. Call it where a window would draw.
pub fn think(client: &mut Client) -> Controls {
    let (tick, view) = (client.tick().unwrap_or_default(), client.view());
    me(view).and_then(|me| brain::think(view, me, tick)).unwrap_or_default()
}
