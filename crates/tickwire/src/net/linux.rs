//! Batches of datagrams on Linux: one system call moves many, to and from different peers.

#![expect(unsafe_code, reason = "std has no sendmmsg, recvmmsg, ppoll or IP_PKTINFO")]

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::Duration;
use std::{io, mem, ptr};

use super::address::{canonical, for_family};
use super::socket::{Role, is_passing, lose_datagram, set_option};
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::prefetch::prefetch;
use crate::transport::Route;

const SERVER_BATCH: usize = 64;
const CLIENT_BATCH: usize = 8;

/// A C struct for which all bytes zero is a valid value.
trait Plain: Sized {
    fn zeroed() -> Self {
        // SAFETY: the trait is private, and implemented only for structs of numbers and pointers.
        unsafe { mem::zeroed() }
    }
}

impl Plain for libc::mmsghdr {}
impl Plain for libc::timespec {}
impl Plain for Cell {}

#[repr(C)]
#[derive(Clone, Copy)]
union Name {
    v4: libc::sockaddr_in,
    v6: libc::sockaddr_in6,
}

#[repr(C)]
#[derive(Clone, Copy)]
union PacketInfo {
    v4: libc::in_pktinfo,
    v6: libc::in6_pktinfo,
}

/// The one control message that is used: the address on this machine.
#[repr(C)]
struct Control {
    header: libc::cmsghdr,
    info: PacketInfo,
}

// SAFETY: CMSG_LEN only does arithmetic.
const _: () = assert!(mem::offset_of!(Control, info) == unsafe { libc::CMSG_LEN(0) } as usize);

/// All that a message header points to.
#[repr(C)]
struct Cell {
    part: libc::iovec,
    name: Name,
    control: Control,
    data: [u8; MAX_DATAGRAM_BYTES],
}

impl Cell {
    /// A header that offers all of the cell.
    fn header(&mut self) -> libc::mmsghdr {
        self.part =
            libc::iovec { iov_base: self.data.as_mut_ptr().cast(), iov_len: self.data.len() };
        let mut header = libc::mmsghdr::zeroed();
        let message = &mut header.msg_hdr;
        (message.msg_iov, message.msg_iovlen) = (&raw mut self.part, 1);
        (message.msg_name, message.msg_namelen) =
            ((&raw mut self.name).cast(), size_of::<Name>() as _);
        message.msg_control = (&raw mut self.control).cast();
        message.msg_controllen = size_of::<Control>() as _;
        header
    }

    fn prefetch(&self, data_len: usize) {
        prefetch(&self.part);
        prefetch(&self.data[..data_len.min(MAX_DATAGRAM_BYTES)]);
    }

    /// Fills the cell, and returns the header that sends it. The datagram must fit.
    fn load(&mut self, is_ipv6: bool, to: Route, datagram: &[u8]) -> libc::mmsghdr {
        self.data[..datagram.len()].copy_from_slice(datagram);
        self.set_remote(for_family(to.remote(), is_ipv6));
        let control_len = to.local_ip().map_or(0, |ip| self.set_local(ip, is_ipv6));
        let mut header = self.header();
        self.part.iov_len = datagram.len();
        header.msg_hdr.msg_controllen = control_len as _;
        header
    }

    fn set_remote(&mut self, address: SocketAddr) {
        match address {
            SocketAddr::V4(address) => {
                self.name.v4 = libc::sockaddr_in {
                    sin_family: libc::AF_INET as _,
                    sin_port: address.port().to_be(),
                    sin_addr: libc::in_addr { s_addr: address.ip().to_bits().to_be() },
                    sin_zero: [0; 8],
                };
            }
            SocketAddr::V6(address) => {
                self.name.v6 = libc::sockaddr_in6 {
                    sin6_family: libc::AF_INET6 as _,
                    sin6_port: address.port().to_be(),
                    sin6_flowinfo: 0,
                    sin6_addr: libc::in6_addr { s6_addr: address.ip().octets() },
                    sin6_scope_id: address.scope_id(),
                };
            }
        }
    }

    /// Returns the length of the control message.
    fn set_local(&mut self, ip: IpAddr, is_ipv6: bool) -> usize {
        let Control { header, info } = &mut self.control;
        let info_len = match for_family((ip, 0).into(), is_ipv6).ip() {
            IpAddr::V4(ip) => {
                let ipi_spec_dst = libc::in_addr { s_addr: ip.to_bits().to_be() };
                info.v4 = libc::in_pktinfo { ipi_ifindex: 0, ipi_spec_dst, ipi_addr: ipi_spec_dst };
                (header.cmsg_level, header.cmsg_type) = (libc::IPPROTO_IP, libc::IP_PKTINFO);
                size_of::<libc::in_pktinfo>()
            }
            IpAddr::V6(ip) => {
                let ipi6_addr = libc::in6_addr { s6_addr: ip.octets() };
                info.v6 = libc::in6_pktinfo { ipi6_addr, ipi6_ifindex: 0 };
                (header.cmsg_level, header.cmsg_type) = (libc::IPPROTO_IPV6, libc::IPV6_PKTINFO);
                size_of::<libc::in6_pktinfo>()
            }
        };
        let len = mem::offset_of!(Control, info) + info_len;
        header.cmsg_len = len as _;
        len
    }

    /// The route of the datagram that the system has put here.
    fn route(&self, header: &libc::msghdr) -> Route {
        let Control { header: control, info } = &self.control;
        // SAFETY: the cell began as zeros, and any bytes are valid for each member of both unions.
        let (v4, v6, info_v4, info_v6) = unsafe { (self.name.v4, self.name.v6, info.v4, info.v6) };
        let port = u16::from_be(v4.sin_port);
        let remote = if i32::from(v4.sin_family) == libc::AF_INET {
            (Ipv4Addr::from_bits(u32::from_be(v4.sin_addr.s_addr)), port).into()
        } else {
            canonical(
                SocketAddrV6::new(v6.sin6_addr.s6_addr.into(), port, 0, v6.sin6_scope_id).into(),
            )
        };
        let local: Option<IpAddr> = match (control.cmsg_level, control.cmsg_type) {
            _ if header.msg_controllen == 0 => None,
            (libc::IPPROTO_IP, libc::IP_PKTINFO) => {
                Some(Ipv4Addr::from_bits(u32::from_be(info_v4.ipi_spec_dst.s_addr)).into())
            }
            (libc::IPPROTO_IPV6, libc::IPV6_PKTINFO) => {
                Some(Ipv6Addr::from(info_v6.ipi6_addr.s6_addr).to_canonical())
            }
            _ => None,
        };
        Route::new(remote).via(local.filter(|ip| !ip.is_multicast()))
    }
}

/// Cells, and the headers of those that are in use.
struct Batch {
    cells: Vec<Cell>,
    headers: Vec<libc::mmsghdr>,
}

// SAFETY: its pointers point only into its own cells, which are on the heap and move with it.
unsafe impl Send for Batch {}

impl Batch {
    fn new(len: usize) -> Self {
        Self { cells: (0..len).map(|_| Cell::zeroed()).collect(), headers: Vec::with_capacity(len) }
    }
}

pub(super) struct Socket {
    socket: UdpSocket,
    is_ipv6: bool,
    outgoing: Batch,
    incoming: Batch,
    /// The cells of `incoming` that hold datagrams which have not been handed out.
    unread: std::ops::Range<usize>,
    /// The last batch was not full, so asking again at once would find nothing.
    is_drained: bool,
}

impl Socket {
    pub fn new(socket: UdpSocket, address: SocketAddr, role: Role) -> io::Result<Self> {
        let is_ipv6 = address.is_ipv6();
        if role == Role::Server && address.ip().is_unspecified() {
            let (level, option) = match is_ipv6 {
                true => (libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO),
                false => (libc::IPPROTO_IP, libc::IP_PKTINFO),
            };
            set_option(&socket, level, option, 1)?;
        }
        let len = if role == Role::Server { SERVER_BATCH } else { CLIENT_BATCH };
        let (outgoing, incoming) = (Batch::new(len), Batch::new(len));
        Ok(Self { socket, is_ipv6, outgoing, incoming, unread: 0..0, is_drained: false })
    }

    pub fn as_udp(&self) -> &UdpSocket {
        &self.socket
    }

    pub fn send(&mut self, to: Route, datagram: &[u8]) -> io::Result<()> {
        let Batch { cells, headers } = &mut self.outgoing;
        if datagram.len() <= MAX_DATAGRAM_BYTES {
            headers.push(cells[headers.len()].load(self.is_ipv6, to, datagram));
        }
        let Some(next) = cells.get(headers.len()) else { return self.flush() };
        // The next datagram is likely to be about as long.
        next.prefetch(datagram.len());
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let sent = send_all(&self.socket, &mut self.outgoing.headers);
        self.outgoing.headers.clear();
        sent
    }

    pub fn receive(&mut self) -> io::Result<Option<(&[u8], Route)>> {
        if self.unread.is_empty() && !mem::take(&mut self.is_drained) {
            self.fill()?;
        }
        let Some(index) = self.unread.next() else { return Ok(None) };
        let (cell, header) = (&self.incoming.cells[index], &self.incoming.headers[index]);
        // Too large a datagram is handed on empty, so that it still counts as work done.
        let is_cut = header.msg_hdr.msg_flags & libc::MSG_TRUNC != 0;
        let len = if is_cut { 0 } else { header.msg_len as usize };
        Ok(Some((&cell.data[..len], cell.route(&header.msg_hdr))))
    }

    fn fill(&mut self) -> io::Result<()> {
        let Batch { cells, headers } = &mut self.incoming;
        headers.clear();
        headers.extend(cells.iter_mut().map(Cell::header));
        let (fd, len) = (self.socket.as_raw_fd(), headers.len() as _);
        // SAFETY: each header points into its own cell, with that cell's true sizes.
        match check(unsafe { libc::recvmmsg(fd, headers.as_mut_ptr(), len, 0, ptr::null_mut()) }) {
            Ok(count) => (self.unread, self.is_drained) = (0..count, count < headers.len()),
            Err(error) if is_passing(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.is_drained = false;
        if !self.unread.is_empty() {
            return Ok(());
        }
        let mut poll = libc::pollfd {
            fd: self.socket.as_raw_fd(),
            events: libc::POLLIN | libc::POLLRDHUP,
            revents: 0,
        };
        let mut time = libc::timespec::zeroed();
        (time.tv_sec, time.tv_nsec) =
            (timeout.as_secs().min(3600) as _, timeout.subsec_nanos() as _);
        // SAFETY: both pointers are to locals that live through the call, and the mask may be null.
        check(unsafe { libc::ppoll(&raw mut poll, 1, &raw const time, ptr::null()) })?;
        match poll.revents & (libc::POLLHUP | libc::POLLRDHUP | libc::POLLNVAL) {
            0 => Ok(()),
            _ => Err(io::ErrorKind::NotConnected.into()),
        }
    }
}

/// The cells that the headers came from must not have moved or changed.
fn send_all(socket: &UdpSocket, mut headers: &mut [libc::mmsghdr]) -> io::Result<()> {
    while !headers.is_empty() {
        let (fd, len) = (socket.as_raw_fd(), headers.len() as _);
        // SAFETY: each header was made by `Cell::load`, and its cell is still in place.
        let done = match check(unsafe { libc::sendmmsg(fd, headers.as_mut_ptr(), len, 0) }) {
            Ok(sent) => sent.max(1),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
            // The error is about the first datagram alone, so the other peers still get theirs.
            Err(error) => lose_datagram(error).map(|()| 1)?,
        };
        headers = &mut headers[done..];
    }
    Ok(())
}

fn check(result: libc::c_int) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}
