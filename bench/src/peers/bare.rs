//! No library at all: one system call for each datagram.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use anyhow::Result;
use tickwire::transport::{Carrier, Route};

use super::{BUFFER_BYTES, End, Kind};

/// The standard library's socket, with buffers as large as tickwire asks for.
pub struct PlainSocket {
    socket: UdpSocket,
    address: SocketAddr,
}

impl PlainSocket {
    /// A client's, on loopback.
    pub fn new() -> Result<Self> {
        Self::bind(Ipv4Addr::LOCALHOST)
    }

    /// A server's, on every address. It names loopback as its own, since that is where clients write.
    pub fn listen() -> Result<Self> {
        Self::bind(Ipv4Addr::UNSPECIFIED)
    }

    fn bind(ip: Ipv4Addr) -> Result<Self> {
        let socket = UdpSocket::bind((ip, 0))?;
        socket.set_nonblocking(true)?;
        socket2::SockRef::from(&socket).set_recv_buffer_size(4 << 20)?;
        socket2::SockRef::from(&socket).set_send_buffer_size(4 << 20)?;
        Ok(Self { address: (Ipv4Addr::LOCALHOST, socket.local_addr()?.port()).into(), socket })
    }
}

impl Carrier for PlainSocket {
    fn local_addr(&self) -> SocketAddr {
        self.address
    }

    fn send(&mut self, to: Route, datagram: &[u8]) {
        // The workloads count what arrives.
        let _ = self.socket.send_to(datagram, to.remote());
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        match self.socket.recv_from(buffer) {
            Ok((len, from)) => Ok(Some((len, Route::new(from)))),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn wait(&mut self, _timeout: Duration) -> io::Result<()> {
        Ok(())
    }
}

struct Bare<C> {
    socket: C,
    peers: Vec<Route>,
}

/// A client joins by sending an empty datagram.
pub fn start(mut socket: impl Carrier, server: Option<SocketAddr>) -> Box<dyn End> {
    let peers = Vec::from_iter(server.map(Route::new));
    peers.iter().for_each(|&server| socket.send(server, &[]));
    Box::new(Bare { socket, peers })
}

impl<C: Carrier> End for Bare<C> {
    fn peer_count(&self) -> usize {
        self.peers.len()
    }

    fn receive(&mut self, on_message: &mut dyn FnMut(Kind, &[u8])) -> Result<()> {
        let mut buffer = [0; BUFFER_BYTES];
        while let Some((len, from)) = self.socket.receive(&mut buffer)? {
            match len {
                0 => self.peers.push(from),
                _ => on_message(Kind::Unreliable, &buffer[..len]),
            }
        }
        Ok(())
    }

    fn send(&mut self, peer: usize, kind: Kind, message: &[u8]) -> bool {
        self.socket.send(self.peers[peer], message);
        kind == Kind::Unreliable
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
