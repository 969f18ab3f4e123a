//! A server on two carriers at once: UDP, and a pipe between two threads.
//!
//! Steam's sockets or a browser's datagrams fit the same way. A carrier only moves bytes, and
//! tickwire still does the encryption, the reliability and the pacing.

use std::error::Error;
use std::io;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

use tickwire::net::System;
use tickwire::transport::{Carrier, Route};
use tickwire::{Channel, Client, ClientEvent, Protocol, Server, ServerEvent};

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

/// A pipe has one peer. A platform's carrier would use its own id for each.
const PEER: u64 = 1;

/// One end of a pipe.
struct Pipe {
    outgoing: SyncSender<Vec<u8>>,
    incoming: Receiver<Vec<u8>>,
    own_waker: Arc<OnceLock<Waker>>,
    peer_waker: Arc<OnceLock<Waker>>,
}

fn pipe() -> (Pipe, Pipe) {
    let ((to_a, at_a), (to_b, at_b)) = (sync_channel(1024), sync_channel(1024));
    let [a, b]: [Arc<OnceLock<Waker>>; 2] = Default::default();
    (
        Pipe { outgoing: to_b, incoming: at_a, own_waker: a.clone(), peer_waker: b.clone() },
        Pipe { outgoing: to_a, incoming: at_b, own_waker: b, peer_waker: a },
    )
}

impl Carrier for Pipe {
    fn max_datagram_bytes(&self) -> usize {
        1000
    }

    fn send(&mut self, _to: Route, datagram: &[u8]) {
        // A full or closed pipe loses the datagram, which any carrier may do.
        _ = self.outgoing.try_send(datagram.to_vec());
        if let Some(waker) = self.peer_waker.get() {
            waker.wake_by_ref();
        }
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        Ok(self.incoming.try_recv().ok().map(|datagram| {
            let len = datagram.len().min(buffer.len());
            buffer[..len].copy_from_slice(&datagram[..len]);
            (len, Route::peer(PEER))
        }))
    }

    fn set_waker(&mut self, waker: Waker) -> bool {
        self.own_waker.set(waker).is_ok()
    }
}

/// Answers each message in capitals, until two clients have left.
fn shout(mut server: Server) -> Outcome {
    let mut left = 0;
    while left < 2 {
        server.wait_for_event(Duration::MAX)?;
        match server.poll_event() {
            Some(ServerEvent::Message { client, message }) => {
                server.send(client, Channel::ORDERED, message.to_ascii_uppercase())?;
            }
            Some(ServerEvent::Left { .. }) => left += 1,
            _ => {}
        }
    }
    Ok(server.shutdown(Duration::ZERO)?)
}

fn say(mut client: Client, text: &str) -> Outcome {
    client.send(Channel::ORDERED, text)?;
    loop {
        client.wait_for_event(Duration::MAX)?;
        match client.poll_event() {
            Some(ClientEvent::Message(answer)) => break println!("{}", answer.text()),
            Some(ClientEvent::Refused(why) | ClientEvent::Disconnected(why)) => Err(why)?,
            _ => {}
        }
    }
    Ok(client.shutdown()?)
}

fn main() -> Outcome {
    let protocol = Protocol::builder("pipe").build()?;
    let (server_end, client_end) = pipe();
    let mut server = Server::builder(protocol.clone()).listen("127.0.0.1:0")?;
    server.add_carrier(server_end)?;
    let address = server.local_addr();
    let server = std::thread::spawn(move || shout(server));

    let client = Client::builder(protocol);
    say(client.clone().connect(address)?, "through a socket")?;
    say(client.connect_to_peer(client_end, System::new(), PEER)?, "through a pipe")?;
    server.join().expect("the server does not panic")
}
