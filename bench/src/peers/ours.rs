//! tickwire, with its default settings but for the cipher that a server may force.

use std::net::SocketAddr;

use anyhow::{Result, bail};
use tickwire::transport::{Carrier, Platform};
use tickwire::{Channel, Client, ClientEvent, ClientId, Message, Protocol, Server, ServerEvent};

use super::{End, Kind, MAX_CLIENTS};

pub fn start(
    socket: impl Carrier,
    clock: impl Platform,
    server: Option<SocketAddr>,
    forces_chacha20: bool,
) -> Result<Box<dyn End>> {
    let protocol = Protocol::builder("bench").build()?;
    Ok(match server {
        Some(server) => Box::new(Client::builder(protocol).connect_on(socket, clock, server)?),
        None => {
            let builder = Server::builder(protocol).max_clients(MAX_CLIENTS);
            let builder = if forces_chacha20 { builder.force_chacha20() } else { builder };
            let server = builder.listen_on(socket, clock)?;
            Box::new(Host { server, clients: Vec::new() })
        }
    })
}

fn channel(kind: Kind) -> Channel {
    if kind == Kind::Reliable { Channel::ORDERED } else { Channel::UNRELIABLE }
}

fn kind(message: &Message) -> Kind {
    if message.channel() == Channel::ORDERED { Kind::Reliable } else { Kind::Unreliable }
}

struct Host {
    server: Server,
    clients: Vec<ClientId>,
}

impl End for Host {
    fn peer_count(&self) -> usize {
        self.clients.len()
    }

    fn receive(&mut self, on_message: &mut dyn FnMut(Kind, &[u8])) -> Result<()> {
        self.server.update()?;
        while let Some(event) = self.server.poll_event() {
            match event {
                ServerEvent::Joined { client, .. } => self.clients.push(client),
                ServerEvent::Message { message, .. } => on_message(kind(&message), &message),
                other => bail!("tickwire's server: {other:?}"),
            }
        }
        Ok(())
    }

    fn send(&mut self, peer: usize, kind: Kind, message: &[u8]) -> bool {
        self.server.send(self.clients[peer], channel(kind), message).is_ok()
    }

    fn flush(&mut self) -> Result<()> {
        self.server.flush();
        Ok(())
    }

    fn expired_messages(&self) -> u64 {
        let stats =
            self.clients.iter().map(|&id| self.server.channel_stats(id, Channel::UNRELIABLE));
        stats.flatten().map(|stats| stats.expired_messages).sum()
    }
}

impl End for Client {
    fn peer_count(&self) -> usize {
        self.is_connected().into()
    }

    fn receive(&mut self, on_message: &mut dyn FnMut(Kind, &[u8])) -> Result<()> {
        self.update()?;
        while let Some(event) = self.poll_event() {
            match event {
                ClientEvent::Connected => {}
                ClientEvent::Message(message) => on_message(kind(&message), &message),
                other => bail!("tickwire's client: {other:?}"),
            }
        }
        Ok(())
    }

    fn send(&mut self, _peer: usize, kind: Kind, message: &[u8]) -> bool {
        Client::send(self, channel(kind), message).is_ok()
    }

    fn flush(&mut self) -> Result<()> {
        Client::flush(self);
        Ok(())
    }
}
