//! What the public API cannot reach: payloads, packets that only a hostile peer would seal, and
//! packet numbers that take days to get to.

mod hostile;
mod payloads;
mod wraps;

use std::time::Duration;

use super::session::Side;
use super::{Connection, LocalTime};
use crate::Time;
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::sim::{Link, Network, Socket};
use crate::transport::handshake::SessionKeys;
use crate::transport::{
    Carrier, ChannelTable, DatagramSize, Datagrams, FirstWindow, ReceiveBuffers, Route, Settings,
    SharedMemory, first_window_for,
};

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

struct End {
    connection: Connection,
    network: Network,
    socket: Socket,
    read_at: Time,
    read_gap_secs: f64,
}

impl End {
    fn time(&self) -> LocalTime {
        let now = self.network.now();
        LocalTime { now, is_stale: false, read_gap_secs: self.read_gap_secs }
    }

    fn receive(&mut self) {
        let (time, mut buffer) = (self.time(), [0; MAX_DATAGRAM_BYTES]);
        (self.read_at, self.read_gap_secs) = (time.now, time.now.secs_since(self.read_at));
        let mut buffers = ReceiveBuffers::default();
        while let Some((len, from)) = self.socket.receive(&mut buffer).unwrap() {
            self.connection.receive(from, &mut buffer[..len], time, &mut buffers);
        }
    }

    fn transmit(&mut self) {
        let mut out = Datagrams::default();
        self.connection.transmit(self.time(), &mut out);
        out.drain().for_each(|(to, datagram)| self.socket.send(to, datagram));
    }
}

/// A server's and a client's end that have finished their handshake over `link`.
fn pair(seed: u64, link: Link) -> (Network, End, End) {
    let network = Network::new(seed);
    let (server, client) = (network.socket(), network.socket());
    let (server_address, client_address) = (server.local_addr(), client.local_addr());
    network.set_link(client_address, link);
    let end = |side, socket, peer, [sending, receiving]: [u8; 2]| {
        let settings = Settings::new(ChannelTable::new(&[]).unwrap());
        let cipher = settings.cipher;
        let (at_server, memory) =
            (first_window_for(64, &settings), SharedMemory::of_server(&settings));
        let (mut connection, peer_window) = match side {
            Side::Server => (
                Connection::of_server(settings, at_server, &memory, [7; 32].into(), Time::ZERO),
                FirstWindow::OF_CLIENT,
            ),
            Side::Client => (Connection::of_client(settings, Time::ZERO), at_server),
        };
        let (sending, receiving) = ([sending; 32].into(), [receiving; 32].into());
        let keys = SessionKeys {
            sending,
            receiving,
            binding: [0; 32],
            slot: 0,
            size: DatagramSize::MAX,
            cipher,
        };
        connection.establish(keys, Route::new(peer), Time::ZERO);
        connection.admit(usize::MAX, peer_window);
        End {
            connection,
            network: network.clone(),
            socket,
            read_at: Time::ZERO,
            read_gap_secs: 0.0,
        }
    };
    let server = end(Side::Server, server, client_address, [1, 2]);
    let client = end(Side::Client, client, server_address, [2, 1]);
    (network, server, client)
}
