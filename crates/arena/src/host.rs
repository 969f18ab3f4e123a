//! The server's loop.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use tickwire::{ClientId, Server, ServerEvent, Stats, Wire};

use crate::referee::Album;
use crate::rules::{self, Controls};

/// Plays for so many seconds. Returns every tick, and how each connection fared.
pub fn run(mut server: Server, seconds: u32) -> Result<(Album, HashMap<ClientId, Stats>)> {
    let (mut album, mut players) = (Album::default(), HashMap::new());
    rules::set_up(server.world_mut());
    while server.tick().get() < u64::from(seconds * server.protocol().tick_rate()) {
        server.wait()?;
        while let Some(event) = server.poll_event() {
            let world = server.world_mut();
            match event {
                ServerEvent::Joined { client, .. } => {
                    let player = rules::add_player(world);
                    world.set_owner(player, client);
                    players.insert(client, player);
                }
                ServerEvent::Left { client, .. } => {
                    players.remove(&client).map(|player| world.despawn(player));
                }
                ServerEvent::Message { client, message } => {
                    if let Ok(controls) = Controls::decode(&message) {
                        world.insert(players[&client], controls)?;
                    }
                }
                ServerEvent::Warning(warning) => eprintln!("{warning}"),
                _ => {}
            }
        }
        while let Some(mut tick) = server.next_tick() {
            let dt = tick.dt();
            rules::step(&mut tick, dt);
            album.add(tick.tick(), &tick);
        }
    }
    let stats =
        server.clients().filter_map(|client| Some((client, server.stats(client)?))).collect();
    server.shutdown(Duration::from_secs(1))?;
    Ok((album, stats))
}
