//! A client that runs for the nearest coin.

use std::net::SocketAddr;

use anyhow::{Result, bail};
use tickwire::{Channel, Client, ClientEvent, Reason, Wire, World};

use crate::referee::Album;
use crate::rules::{self, Coin, Controls, Place, Player};

/// Plays until the server closes. Returns the client, and every tick that it held whole.
pub fn run(server: SocketAddr) -> Result<(Client, Album)> {
    let mut client = Client::builder(rules::protocol()?).step_snapshots().connect(server)?;
    let mut album = Album::default();
    loop {
        client.wait_for_event(client.protocol().tick_duration())?;
        while let Some(tick) = client.next_snapshot() {
            album.add(tick, client.world());
        }
        match client.poll_event() {
            Some(ClientEvent::Disconnected(Reason::ServerClosed)) => return Ok((client, album)),
            Some(ClientEvent::Refused(why) | ClientEvent::Disconnected(why)) => {
                bail!("a bot is out: {why}")
            }
            _ => {}
        }
        if let Some(controls) = think(client.world()).filter(|_| client.is_connected()) {
            client.send(Channel::SEQUENCED, controls.encode()?)?;
        }
    }
}

pub fn me(world: &World) -> Option<(&Place, &Player)> {
    world.query::<(&Place, &Player)>().find(|&(entity, _)| world.is_mine(entity)).map(|(_, me)| me)
}

fn think(world: &World) -> Option<Controls> {
    let (&here, _) = me(world)?;
    let coins = world.query::<(&Place, &Coin)>().map(|(_, (&at, _))| at);
    let Place([x, y]) =
        coins.min_by(|&a, &b| rules::distance(a, here).total_cmp(&rules::distance(b, here)))?;
    Some(Controls { heading: (y - here.0[1]).atan2(x - here.0[0]) })
}
