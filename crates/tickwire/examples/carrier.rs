//! tickwire over something other than UDP: here, channels between two threads.
//!
//! Steam's sockets or WebTransport's datagrams fit the same way. The carrier only moves bytes, and
//! tickwire still does the encryption, the reliability and the pacing.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use tickwire::net::System;
use tickwire::transport::{Carrier, Route};
use tickwire::{Channel, Client, ClientEvent, Protocol, Server, ServerEvent};

/// One end of a pipe. Its addresses are made up, and only tell the ends apart.
struct Pipe {
    address: SocketAddr,
    peer: SocketAddr,
    outgoing: SyncSender<Vec<u8>>,
    incoming: Receiver<Vec<u8>>,
    /// What `wait` took out of the channel.
    held: Option<Vec<u8>>,
}

fn pipe() -> (Pipe, Pipe) {
    let [a, b] = [1, 2].map(|host| SocketAddr::from(([192, 0, 2, host], 1)));
    let ((to_a, at_a), (to_b, at_b)) = (sync_channel(1024), sync_channel(1024));
    let end =
        |address, peer, outgoing, incoming| Pipe { address, peer, outgoing, incoming, held: None };
    (end(a, b, to_b, at_a), end(b, a, to_a, at_b))
}

impl Carrier for Pipe {
    fn local_addr(&self) -> SocketAddr {
        self.address
    }

    fn send(&mut self, _to: Route, datagram: &[u8]) {
        // A full or closed pipe loses the datagram, which any carrier may do.
        let _ = self.outgoing.try_send(datagram.to_vec());
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        let datagram = self.held.take().or_else(|| self.incoming.try_recv().ok());
        Ok(datagram.map(|datagram| {
            let len = datagram.len().min(buffer.len());
            buffer[..len].copy_from_slice(&datagram[..len]);
            (len, Route::new(self.peer))
        }))
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.held = self.held.take().or_else(|| self.incoming.recv_timeout(timeout).ok());
        Ok(())
    }
}

/// Answers each message in capitals, until its client leaves.
fn shout(mut server: Server) -> Result<(), Box<dyn Error + Send + Sync>> {
    loop {
        server.wait_for_event(Duration::MAX)?;
        match server.poll_event() {
            Some(ServerEvent::Message { client, message }) => {
                server.send(client, Channel::ORDERED, message.to_ascii_uppercase())?;
            }
            Some(ServerEvent::Left { .. }) => return Ok(server.shutdown(Duration::ZERO)?),
            _ => {}
        }
    }
}

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let protocol = Protocol::builder("pipe").build()?;
    let (server_end, client_end) = pipe();
    let server = Server::builder(protocol.clone()).listen_on(server_end, System::new())?;
    let address = server.local_addr();
    let server = std::thread::spawn(move || shout(server));

    let mut client = Client::builder(protocol).connect_on(client_end, System::new(), address)?;
    client.send(Channel::ORDERED, "no socket was opened")?;
    loop {
        client.wait_for_event(Duration::MAX)?;
        match client.poll_event() {
            Some(ClientEvent::Message(answer)) => break println!("{}", answer.text()),
            Some(ClientEvent::Refused(why) | ClientEvent::Disconnected(why)) => Err(why)?,
            _ => {}
        }
    }
    client.shutdown()?;
    server.join().expect("the server does not panic")
}
