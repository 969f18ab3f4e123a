//! Datagrams on macOS, iOS, Android and the BSDs, one in each system call.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt,
    sockopt,
};

use super::address::{canonical, for_family};
use super::socket::{Role, is_passing, lose_datagram};
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::transport::Route;

/// Room for the one control message that is asked for.
#[repr(align(8))]
struct Control([u8; 64]);

pub(super) struct Socket {
    socket: UdpSocket,
    is_ipv6: bool,
    buffer: Box<[u8]>,
}

impl Socket {
    pub fn new(socket: UdpSocket, address: SocketAddr, role: Role) -> io::Result<Self> {
        if role == Role::Server && address.ip().is_unspecified() {
            match address {
                SocketAddr::V4(_) => setsockopt(&socket, ipv4::NOTE_LOCAL_IP, &true),
                SocketAddr::V6(_) => setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true),
            }?;
        }
        Ok(Self { socket, is_ipv6: address.is_ipv6(), buffer: vec![0; MAX_DATAGRAM_BYTES].into() })
    }

    pub fn as_udp(&self) -> &UdpSocket {
        &self.socket
    }

    pub fn send(&mut self, to: Route, datagram: &[u8]) -> io::Result<()> {
        let remote = SockaddrStorage::from(for_family(to.remote(), self.is_ipv6));
        let send = |control: &[ControlMessage<'_>]| {
            let parts = [IoSlice::new(datagram)];
            sendmsg(self.socket.as_raw_fd(), &parts, control, MsgFlags::empty(), Some(&remote))
        };
        // The message is of the address's family, on a socket for both families too.
        let sent = match to.local_ip() {
            None => send(&[]),
            Some(IpAddr::V4(ip)) => {
                ipv4::send_from(libc::in_addr { s_addr: ip.to_bits().to_be() }, send)
            }
            #[cfg(not(any(target_os = "openbsd", target_os = "dragonfly")))]
            Some(IpAddr::V6(ip)) => {
                let ipi6_addr = libc::in6_addr { s6_addr: ip.octets() };
                let info = libc::in6_pktinfo { ipi6_addr, ipi6_ifindex: 0 };
                send(&[ControlMessage::Ipv6PacketInfo(&info)])
            }
            #[cfg(any(target_os = "openbsd", target_os = "dragonfly"))]
            Some(IpAddr::V6(_)) => send(&[]),
        };
        sent.map(drop).or_else(|error| lose_datagram(error.into()))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    pub fn receive(&mut self) -> io::Result<Option<(&[u8], Route)>> {
        let mut control = Control([0; _]);
        let mut parts = [IoSliceMut::new(&mut self.buffer)];
        let fd = self.socket.as_raw_fd();
        let received =
            recvmsg::<SockaddrStorage>(fd, &mut parts, Some(&mut control.0), MsgFlags::empty());
        let message = match received.map_err(io::Error::from) {
            Err(error) if is_passing(&error) => return Ok(None),
            received => received?,
        };
        // A socket that was shut down reads as a datagram from nobody.
        let remote = message.address.and_then(socket_addr).ok_or(io::ErrorKind::NotConnected)?;
        let local_ip = message.cmsgs().ok().and_then(|mut all| all.find_map(local_ip));
        let route = Route::new(canonical(remote)).via(local_ip.filter(|ip| !ip.is_multicast()));
        // Too large a datagram is handed on empty, so that it still counts as work done.
        let len = if message.flags.contains(MsgFlags::MSG_TRUNC) { 0 } else { message.bytes };
        Ok(Some((&self.buffer[..len], route)))
    }

    pub fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        // `poll` counts whole milliseconds, so what is left of one is slept.
        if timeout < Duration::from_millis(1) {
            if !self.poll(PollTimeout::ZERO)? {
                std::thread::sleep(timeout);
            }
            return Ok(());
        }
        self.poll(timeout.try_into().unwrap_or(PollTimeout::MAX)).map(drop)
    }

    /// Whether there is something to read.
    fn poll(&self, timeout: PollTimeout) -> io::Result<bool> {
        let mut polled = [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
        let ready = poll(&mut polled, timeout)?;
        let broken = PollFlags::POLLHUP | PollFlags::POLLNVAL;
        if polled[0].revents().is_some_and(|events| events.intersects(broken)) {
            return Err(io::ErrorKind::NotConnected.into());
        }
        Ok(ready > 0)
    }
}

fn socket_addr(address: SockaddrStorage) -> Option<SocketAddr> {
    let v4 = address.as_sockaddr_in().map(|&v4| v4.into());
    v4.or_else(|| address.as_sockaddr_in6().map(|&v6| v6.into()))
}

fn local_ip(message: ControlMessageOwned) -> Option<IpAddr> {
    match message {
        ControlMessageOwned::Ipv6PacketInfo(info) => {
            Some(Ipv6Addr::from(info.ipi6_addr.s6_addr).to_canonical())
        }
        other => {
            ipv4::local_ip(other).map(|ip| Ipv4Addr::from_bits(u32::from_be(ip.s_addr)).into())
        }
    }
}

/// Apple's systems have the BSDs' message too, but ignore it when they send.
#[cfg(any(target_vendor = "apple", target_os = "android", target_os = "linux"))]
mod ipv4 {
    use super::{ControlMessage, ControlMessageOwned, sockopt};

    pub const NOTE_LOCAL_IP: sockopt::Ipv4PacketInfo = sockopt::Ipv4PacketInfo;

    pub fn local_ip(message: ControlMessageOwned) -> Option<libc::in_addr> {
        let ControlMessageOwned::Ipv4PacketInfo(info) = message else { return None };
        Some(info.ipi_addr)
    }

    pub fn send_from<T>(ip: libc::in_addr, send: impl Fn(&[ControlMessage<'_>]) -> T) -> T {
        let info = libc::in_pktinfo { ipi_ifindex: 0, ipi_spec_dst: ip, ipi_addr: ip };
        send(&[ControlMessage::Ipv4PacketInfo(&info)])
    }
}

#[cfg(not(any(target_vendor = "apple", target_os = "android", target_os = "linux")))]
mod ipv4 {
    use super::{ControlMessage, ControlMessageOwned, sockopt};

    pub const NOTE_LOCAL_IP: sockopt::Ipv4RecvDstAddr = sockopt::Ipv4RecvDstAddr;

    pub fn local_ip(message: ControlMessageOwned) -> Option<libc::in_addr> {
        let ControlMessageOwned::Ipv4RecvDstAddr(ip) = message else { return None };
        Some(ip)
    }

    pub fn send_from<T>(ip: libc::in_addr, send: impl Fn(&[ControlMessage<'_>]) -> T) -> T {
        send(&[ControlMessage::Ipv4SendSrcAddr(&ip)])
    }
}
