//! QUIC, through quinn-proto: datagrams, and one stream of messages behind their lengths.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use anyhow::Result;
use bytes::{Buf, Bytes, BytesMut};
use quinn_proto::congestion::BbrConfig;
use quinn_proto::rustls::RootCertStore;
use quinn_proto::rustls::pki_types::PrivatePkcs8KeyDer;
use quinn_proto::{
    ClientConfig, Connection, ConnectionHandle, DatagramEvent, Dir, Endpoint, Event, ServerConfig,
    StreamId, TransportConfig,
};
use rcgen::{CertifiedKey, KeyPair};
use tickwire::Time;
use tickwire::transport::{Carrier, Platform, Route};

use super::{BUFFER_BYTES, End, Kind};

const NAME: &str = "bench.invalid";
/// In place of a one-byte length: four bytes of length follow.
const LONG: u8 = u8::MAX;

static IDENTITY: LazyLock<CertifiedKey<KeyPair>> = LazyLock::new(|| {
    rcgen::generate_simple_self_signed([NAME.into()]).expect("the name is a valid one")
});

struct Peer {
    handle: ConnectionHandle,
    connection: Connection,
    outgoing: Option<StreamId>,
    unwritten: VecDeque<Bytes>,
    incoming: Option<StreamId>,
    unread: BytesMut,
}

struct Quinn<C, P> {
    socket: C,
    clock: P,
    epoch: Instant,
    endpoint: Endpoint,
    /// None is ever removed, so a handle is an index.
    peers: Vec<Peer>,
    connected: Vec<usize>,
    buffer: Vec<u8>,
}

pub fn start(
    socket: impl Carrier,
    clock: impl Platform,
    server: Option<SocketAddr>,
    use_bbr: bool,
) -> Result<Box<dyn End>> {
    let mut transport = TransportConfig::default();
    if use_bbr {
        transport.congestion_controller_factory(Arc::new(BbrConfig::default()));
    }
    let (transport, certificate) = (Arc::new(transport), IDENTITY.cert.der().clone());
    let key = PrivatePkcs8KeyDer::from(IDENTITY.signing_key.serialize_der());
    let mut as_server = ServerConfig::with_single_cert(vec![certificate.clone()], key.into())?;
    as_server.transport_config(Arc::clone(&transport));
    let endpoint =
        Endpoint::new(Arc::default(), server.is_none().then(|| as_server.into()), true, None);
    let (peers, connected, buffer) = Default::default();
    let mut end =
        Quinn { socket, clock, epoch: Instant::now(), endpoint, peers, connected, buffer };
    if let Some(server) = server {
        let mut roots = RootCertStore::empty();
        roots.add(certificate)?;
        let mut as_client = ClientConfig::with_root_certificates(roots.into())?;
        as_client.transport_config(transport);
        end.peers.push(Peer::new(end.endpoint.connect(end.now(), as_client, server, NAME)?));
    }
    Ok(Box::new(end))
}

impl Peer {
    fn new((handle, connection): (ConnectionHandle, Connection)) -> Self {
        let (outgoing, unwritten, incoming, unread) = Default::default();
        Self { handle, connection, outgoing, unwritten, incoming, unread }
    }

    fn read_stream(&mut self, on_message: &mut dyn FnMut(Kind, &[u8])) -> Result<()> {
        self.incoming = self.incoming.or_else(|| self.connection.streams().accept(Dir::Uni));
        let Some(id) = self.incoming else { return Ok(()) };
        let mut stream = self.connection.recv_stream(id);
        let mut chunks = stream.read(true)?;
        while let Ok(Some(chunk)) = chunks.next(usize::MAX) {
            self.unread.extend_from_slice(&chunk.bytes);
        }
        // Every end transmits after it reads.
        let _ = chunks.finalize();
        loop {
            let (start, len) = match self.unread[..] {
                [LONG, a, b, c, d, ..] => (5, u32::from_le_bytes([a, b, c, d]) as usize),
                [len, ..] if len != LONG => (1, len.into()),
                _ => return Ok(()),
            };
            let Some(message) = self.unread.get(start..start + len) else { return Ok(()) };
            on_message(Kind::Reliable, message);
            self.unread.advance(start + len);
        }
    }

    fn write_stream(&mut self) {
        while let Some(bytes) = self.unwritten.front_mut() {
            self.outgoing = self.outgoing.or_else(|| self.connection.streams().open(Dir::Uni));
            let Some(id) = self.outgoing else { return };
            let Ok(written) = self.connection.send_stream(id).write(bytes) else { return };
            bytes.advance(written);
            self.unwritten.pop_front_if(|bytes| bytes.is_empty());
        }
    }
}

impl<C: Carrier, P: Platform> Quinn<C, P> {
    fn now(&self) -> Instant {
        self.epoch + (self.clock.now() - Time::ZERO)
    }
}

impl<C: Carrier, P: Platform> End for Quinn<C, P> {
    fn peer_count(&self) -> usize {
        self.connected.len()
    }

    fn receive(&mut self, on_message: &mut dyn FnMut(Kind, &[u8])) -> Result<()> {
        let now = self.now();
        let mut datagram = [0; BUFFER_BYTES];
        while let Some((len, from)) = self.socket.receive(&mut datagram)? {
            self.buffer.clear();
            let data = BytesMut::from(&datagram[..len]);
            match self.endpoint.handle(now, from.remote(), None, None, data, &mut self.buffer) {
                Some(DatagramEvent::ConnectionEvent(handle, event)) => {
                    self.peers[handle.0].connection.handle_event(event);
                }
                Some(DatagramEvent::NewConnection(incoming)) => {
                    let accepted = self.endpoint.accept(incoming, now, &mut self.buffer, None);
                    self.peers.push(Peer::new(accepted.map_err(|error| error.cause)?));
                }
                Some(DatagramEvent::Response(reply)) => {
                    self.socket.send(from, &self.buffer[..reply.size]);
                }
                None => {}
            }
        }
        for (index, peer) in self.peers.iter_mut().enumerate() {
            if peer.connection.poll_timeout().is_some_and(|due| due <= now) {
                peer.connection.handle_timeout(now);
            }
            while let Some(event) = peer.connection.poll_endpoint_events() {
                if let Some(answer) = self.endpoint.handle_event(peer.handle, event) {
                    peer.connection.handle_event(answer);
                }
            }
            while let Some(event) = peer.connection.poll() {
                self.connected.extend(matches!(event, Event::Connected).then_some(index));
            }
            while let Some(message) = peer.connection.datagrams().recv() {
                on_message(Kind::Unreliable, &message);
            }
            peer.read_stream(on_message)?;
        }
        Ok(())
    }

    fn send(&mut self, peer: usize, kind: Kind, message: &[u8]) -> bool {
        let peer = &mut self.peers[self.connected[peer]];
        if kind == Kind::Unreliable {
            return peer.connection.datagrams().send(Bytes::copy_from_slice(message), true).is_ok();
        }
        let framed = match u8::try_from(message.len()) {
            Ok(len) if len != LONG => [&[len], message].concat(),
            _ => [&[LONG], &(message.len() as u32).to_le_bytes()[..], message].concat(),
        };
        peer.unwritten.push_back(framed.into());
        true
    }

    fn flush(&mut self) -> Result<()> {
        let now = self.now();
        for peer in &mut self.peers {
            peer.write_stream();
            self.buffer.clear();
            while let Some(transmit) = peer.connection.poll_transmit(now, 1, &mut self.buffer) {
                self.socket.send(Route::new(transmit.destination), &self.buffer[..transmit.size]);
                self.buffer.clear();
            }
        }
        Ok(())
    }
}
