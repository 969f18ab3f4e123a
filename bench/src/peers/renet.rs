//! renet over netcode. It makes the calls that renet_netcode does, on any carrier.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use renet::{ChannelConfig, ConnectionConfig, RenetClient, RenetServer, SendType};
use renetcode::{
    ClientAuthentication, NetcodeClient, NetcodeServer, ServerAuthentication, ServerConfig,
    ServerResult,
};
use tickwire::Time;
use tickwire::transport::{Carrier, Platform, Route};

use super::{BUFFER_BYTES, End, Kind, MAX_CLIENTS};

/// In order of priority. A channel's id is its kind's number.
const KINDS: [Kind; 2] = [Kind::Unreliable, Kind::Reliable];

pub fn config(resend_time: Duration, available_bytes_per_tick: u64) -> ConnectionConfig {
    let channels = KINDS.map(|kind| ChannelConfig {
        channel_id: kind as u8,
        // The default has no room for the download.
        max_memory_usage_bytes: 32 << 20,
        send_type: match kind {
            Kind::Unreliable => SendType::Unreliable,
            Kind::Reliable => SendType::ReliableOrdered { resend_time },
        },
    });
    ConnectionConfig {
        available_bytes_per_tick,
        server_channels_config: channels.to_vec(),
        client_channels_config: channels.to_vec(),
    }
}

pub fn start(
    socket: impl Carrier,
    mut clock: impl Platform,
    server: Option<SocketAddr>,
    config: ConnectionConfig,
) -> Result<Box<dyn End>> {
    let current_time = clock.unix_time();
    let mut id = [0; 8];
    clock.fill_random(&mut id);
    let clock = Stopwatch { last: clock.now(), clock };
    let Some(server_addr) = server else {
        let netcode = NetcodeServer::new(ServerConfig {
            current_time,
            max_clients: MAX_CLIENTS,
            protocol_id: 0,
            public_addresses: vec![socket.local_addr()],
            authentication: ServerAuthentication::Unsecure,
        });
        let renet = RenetServer::new(config);
        return Ok(Box::new(Server { socket, clock, netcode, renet, clients: Vec::new() }));
    };
    // Packets are encrypted all the same. Only the token's key is public.
    let client_id = u64::from_le_bytes(id);
    let login =
        ClientAuthentication::Unsecure { protocol_id: 0, client_id, server_addr, user_data: None };
    let netcode = NetcodeClient::new(current_time, login)?;
    Ok(Box::new(Client { socket, clock, netcode, renet: RenetClient::new(config) }))
}

struct Stopwatch<P> {
    clock: P,
    last: Time,
}

impl<P: Platform> Stopwatch<P> {
    fn lap(&mut self) -> Duration {
        let last = std::mem::replace(&mut self.last, self.clock.now());
        self.last - last
    }
}

struct Server<C, P> {
    socket: C,
    clock: Stopwatch<P>,
    netcode: NetcodeServer,
    renet: RenetServer,
    clients: Vec<u64>,
}

impl<C: Carrier, P: Platform> End for Server<C, P> {
    fn peer_count(&self) -> usize {
        self.clients.len()
    }

    fn receive(&mut self, on_message: &mut dyn FnMut(Kind, &[u8])) -> Result<()> {
        let Self { socket, clock, netcode, renet, clients } = self;
        let elapsed = clock.lap();
        renet.update(elapsed);
        netcode.update(elapsed);
        let mut buffer = [0; BUFFER_BYTES];
        while let Some((len, from)) = socket.receive(&mut buffer)? {
            match netcode.process_packet(from.remote(), &mut buffer[..len]) {
                ServerResult::PacketToSend { addr, payload } => {
                    socket.send(Route::new(addr), payload)
                }
                ServerResult::Payload { client_id, payload } => {
                    renet.process_packet_from(payload, client_id)?;
                }
                ServerResult::ClientConnected { client_id, addr, payload, .. } => {
                    renet.add_connection(client_id);
                    clients.push(client_id);
                    socket.send(Route::new(addr), payload);
                }
                ServerResult::None | ServerResult::ClientDisconnected { .. } => {}
            }
        }
        for &client in &*clients {
            if let ServerResult::PacketToSend { addr, payload } = netcode.update_client(client) {
                socket.send(Route::new(addr), payload);
            }
            for kind in KINDS {
                while let Some(message) = renet.receive_message(client, kind as u8) {
                    on_message(kind, &message);
                }
            }
        }
        Ok(())
    }

    fn send(&mut self, peer: usize, kind: Kind, message: &[u8]) -> bool {
        self.renet.send_message(self.clients[peer], kind as u8, message.to_vec());
        true
    }

    fn flush(&mut self) -> Result<()> {
        for &client in &self.clients {
            for packet in self.renet.get_packets_to_send(client)? {
                let (to, datagram) = self.netcode.generate_payload_packet(client, &packet)?;
                self.socket.send(Route::new(to), datagram);
            }
        }
        Ok(())
    }
}

struct Client<C, P> {
    socket: C,
    clock: Stopwatch<P>,
    netcode: NetcodeClient,
    renet: RenetClient,
}

impl<C: Carrier, P: Platform> End for Client<C, P> {
    fn peer_count(&self) -> usize {
        self.renet.is_connected().into()
    }

    fn receive(&mut self, on_message: &mut dyn FnMut(Kind, &[u8])) -> Result<()> {
        let Self { socket, clock, netcode, renet } = self;
        let elapsed = clock.lap();
        renet.update(elapsed);
        if netcode.is_connected() {
            renet.set_connected();
        }
        let mut buffer = [0; BUFFER_BYTES];
        while let Some((len, _)) = socket.receive(&mut buffer)? {
            if let Some(payload) = netcode.process_packet(&mut buffer[..len]) {
                renet.process_packet(payload);
            }
        }
        if let Some((datagram, to)) = netcode.update(elapsed) {
            socket.send(Route::new(to), datagram);
        }
        for kind in KINDS {
            while let Some(message) = renet.receive_message(kind as u8) {
                on_message(kind, &message);
            }
        }
        Ok(())
    }

    fn send(&mut self, _peer: usize, kind: Kind, message: &[u8]) -> bool {
        self.renet.send_message(kind as u8, message.to_vec());
        true
    }

    fn flush(&mut self) -> Result<()> {
        if self.renet.is_connected() {
            for packet in self.renet.get_packets_to_send() {
                let (to, datagram) = self.netcode.generate_payload_packet(&packet)?;
                self.socket.send(Route::new(to), datagram);
            }
        }
        Ok(())
    }
}
