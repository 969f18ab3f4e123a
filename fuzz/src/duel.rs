//! One victim and one peer on the simulated network. The peer is honest, or follows a script.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tickwire::limits::MAX_DATAGRAM_BYTES;
use tickwire::sim::{Machine, Network, Socket};
use tickwire::transport::{Carrier, Route};

use crate::packets::{Reader, Writer, is_packet};
use crate::script::{Action, FRAME_ROOT};

const HONEST_FRAMES: usize = 160;

/// A program that uses tickwire.
pub trait End {
    fn frame(&mut self);
    /// Whether it has a peer, and nothing has gone wrong.
    fn is_content(&self) -> bool;
}

/// All that an end needs to start. Its keys are the same in every run.
pub struct Place {
    pub network: Network,
    pub socket: Tapped,
    pub machine: Machine,
    pub peer: SocketAddr,
}

pub struct Tapped {
    socket: Socket,
    /// What it has sent to the victim, who has this address.
    sent: Option<(SocketAddr, Arc<Mutex<Vec<Action>>>)>,
}

impl Carrier for Tapped {
    fn local_addr(&self) -> SocketAddr {
        self.socket.local_addr()
    }

    fn send(&mut self, to: Route, datagram: &[u8]) {
        if let Some((_, sent)) = self.sent.as_ref().filter(|it| it.0 == to.remote()) {
            sent.lock().unwrap().push(Action::Datagram { stranger: 0, bytes: datagram.into() });
        }
        self.socket.send(to, datagram);
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        self.socket.receive(buffer)
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.socket.wait(timeout)
    }
}

fn places() -> [Place; 2] {
    let network = Network::new(1);
    let sockets = [network.socket(), network.socket()];
    let mut peers = sockets.each_ref().map(Socket::local_addr).into_iter().rev();
    sockets.map(|socket| Place {
        network: network.clone(),
        socket: Tapped { socket, sent: None },
        machine: network.machine(),
        peer: peers.next().unwrap(),
    })
}

pub type Start = fn(Place) -> Box<dyn End>;

/// What an honest peer sent.
pub struct Transcript {
    pub datagrams: Vec<Action>,
    /// The same, with each packet's payloads and messages in its place.
    pub contents: Vec<Action>,
    slot: Vec<u8>,
}

pub struct Duel {
    victim: Start,
    peer: Start,
    peer_is_client: bool,
    transcript: OnceLock<Transcript>,
}

impl Duel {
    pub const fn against_client(victim: Start, client: Start) -> Self {
        Self { victim, peer: client, peer_is_client: true, transcript: OnceLock::new() }
    }

    pub const fn against_server(victim: Start, server: Start) -> Self {
        Self { victim, peer: server, peer_is_client: false, transcript: OnceLock::new() }
    }

    pub fn transcript(&self) -> &Transcript {
        self.transcript.get_or_init(|| {
            let (datagrams, mut reader) = (self.play_honestly(), Reader::default());
            let contents = datagrams.iter().flat_map(|action| match action {
                Action::Datagram { bytes, .. } if is_packet(bytes) => {
                    reader.read(bytes, self.peer_is_client)
                }
                other => vec![other.clone()],
            });
            Transcript { contents: contents.collect(), datagrams, slot: reader.slot }
        })
    }

    fn play_honestly(&self) -> Vec<Action> {
        let ([victim, mut peer], sent) = (places(), Arc::<Mutex<Vec<_>>>::default());
        peer.socket.sent = Some((peer.peer, sent.clone()));
        let network = victim.network.clone();
        let (mut victim, mut peer) = ((self.victim)(victim), (self.peer)(peer));
        for _ in 0..HONEST_FRAMES {
            peer.frame();
            sent.lock().unwrap().push(Action::FRAME);
            network.advance(Action::span(FRAME_ROOT));
            victim.frame();
        }
        assert!(victim.is_content() && peer.is_content());
        sent.lock().unwrap().clone()
    }

    /// Returns whether the victim is content in the end.
    pub fn play(&self, script: impl Iterator<Item = Action>) -> bool {
        let [victim, Place { network, socket: mut own, peer: to, .. }] = places();
        let (mut victim, mut writer) =
            ((self.victim)(victim), Writer::new(&self.transcript().slot));
        let (from, mut buffer) = (own.local_addr(), [0; MAX_DATAGRAM_BYTES]);
        for action in script.chain([Action::FRAME, Action::FRAME]) {
            match action {
                Action::Message { lane, bytes } => {
                    writer.message(lane, &bytes).iter().for_each(|it| network.inject(from, to, it));
                }
                Action::Payload(bytes) => network.inject(from, to, &writer.payload(&bytes)),
                Action::Datagram { stranger, bytes } => {
                    let from = SocketAddr::new(from.ip(), from.port() ^ u16::from(stranger));
                    network.inject(from, to, &bytes);
                }
                Action::Wait(root) => {
                    network.advance(Action::span(root));
                    victim.frame();
                    while let Some((len, _)) = own.receive(&mut buffer).unwrap() {
                        if is_packet(&buffer) {
                            writer.hear(&buffer[..len], network.now().as_micros() / 1000);
                        }
                    }
                }
            }
        }
        victim.is_content()
    }
}
