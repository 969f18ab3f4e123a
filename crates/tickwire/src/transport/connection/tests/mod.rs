//! What the public API cannot reach: parcels, packets that only a hostile peer would seal, and
//! packet numbers that take days to get to.

mod hostile;
mod parcels;
mod wraps;

use std::time::Duration;

use super::{Connection, Side};
use crate::Time;
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::sim::{Link, Network};
use crate::transport::handshake::SessionKeys;
use crate::transport::{
    Carrier, ChannelTable, FirstWindow, Io, Mailroom, Route, Settings, SharedMemory,
    first_window_for,
};

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

struct End {
    connection: Connection,
    io: Io,
    mailroom: Mailroom,
}

impl End {
    fn receive(&mut self) {
        let (now, _) = self.io.enter();
        self.io.begin_reading(now);
        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        while let Some((len, from)) = self.io.receive(&mut buffer).unwrap() {
            let datagram = (from, &mut buffer[..len]);
            self.connection.receive(datagram, now, &mut self.io, &mut self.mailroom);
        }
    }

    fn transmit(&mut self) {
        self.connection.transmit(self.io.now(), &mut self.io, &mut self.mailroom);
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
        let (at_server, memory) =
            (first_window_for(64, &settings), SharedMemory::of_server(&settings));
        let (mut connection, peer_window) = match side {
            Side::Server => (
                Connection::of_server(settings, at_server, &memory, Time::ZERO),
                FirstWindow::OF_CLIENT,
            ),
            Side::Client => (Connection::of_client(settings, Time::ZERO), at_server),
        };
        let (sending, receiving) = ([sending; 32].into(), [receiving; 32].into());
        let keys = SessionKeys { sending, receiving, binding: [0; 32] };
        connection.establish(keys, Route::new(peer), 0, Time::ZERO);
        connection.admit(usize::MAX, peer_window);
        let io = Io::new(socket, network.machine(), Duration::ZERO);
        End { connection, io, mailroom: Mailroom::default() }
    };
    let server = end(Side::Server, server, client_address, [1, 2]);
    let client = end(Side::Client, client, server_address, [2, 1]);
    (network, server, client)
}
