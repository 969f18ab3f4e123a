//! ENet, through rusty_enet. It has no encryption.

use std::io;
use std::net::SocketAddr;

use anyhow::{Result, anyhow};
use rusty_enet::{Event, Host, HostSettings, MTU_MAX, Packet, PacketReceived, PeerID, Socket};
use tickwire::Time;
use tickwire::transport::{Carrier, Platform, Route};

use super::{End, Kind, MAX_CLIENTS};

const UNRELIABLE: u8 = 0;
const RELIABLE: u8 = 1;

struct Adapter<C>(C);

impl<C: Carrier> Socket for Adapter<C> {
    type Address = SocketAddr;
    type Error = io::Error;

    fn send(&mut self, to: SocketAddr, datagram: &[u8]) -> io::Result<usize> {
        self.0.send(Route::new(to), datagram);
        Ok(datagram.len())
    }

    fn receive(
        &mut self,
        buffer: &mut [u8; MTU_MAX],
    ) -> io::Result<Option<(SocketAddr, PacketReceived)>> {
        let received = self.0.receive(buffer)?;
        Ok(received.map(|(len, from)| (from.remote(), PacketReceived::Complete(len))))
    }
}

struct Enet<C: Carrier> {
    host: Host<Adapter<C>>,
    peers: Vec<PeerID>,
}

pub fn start(
    socket: impl Carrier,
    clock: impl Platform,
    server: Option<SocketAddr>,
) -> Result<Box<dyn End>> {
    let settings = HostSettings {
        peer_limit: if server.is_some() { 1 } else { MAX_CLIENTS },
        channel_limit: 2,
        time: Box::new(move || clock.now() - Time::ZERO),
        seed: Some(1),
        ..HostSettings::default()
    };
    let mut host = Host::new(Adapter(socket), settings).map_err(|error| anyhow!("{error}"))?;
    if let Some(server) = server {
        host.connect(server, 2, 0)?;
    }
    Ok(Box::new(Enet { host, peers: Vec::new() }))
}

impl<C: Carrier> End for Enet<C> {
    fn peer_count(&self) -> usize {
        self.peers.len()
    }

    fn receive(&mut self, on_message: &mut dyn FnMut(Kind, &[u8])) -> Result<()> {
        while let Some(event) = self.host.service()? {
            match event {
                Event::Connect { peer, .. } => self.peers.push(peer.id()),
                // It shows in the figures, as messages that never arrive.
                Event::Disconnect { .. } => {}
                Event::Receive { channel_id: RELIABLE, packet, .. } => {
                    on_message(Kind::Reliable, packet.data());
                }
                Event::Receive { packet, .. } => on_message(Kind::Unreliable, packet.data()),
            }
        }
        Ok(())
    }

    fn send(&mut self, peer: usize, kind: Kind, message: &[u8]) -> bool {
        let (channel, packet) = match kind {
            Kind::Unreliable => (UNRELIABLE, Packet::unreliable(message)),
            Kind::Reliable => (RELIABLE, Packet::reliable(message)),
        };
        self.host.peer_mut(self.peers[peer]).send(channel, &packet).is_ok()
    }

    fn flush(&mut self) -> Result<()> {
        self.host.flush();
        Ok(())
    }
}
