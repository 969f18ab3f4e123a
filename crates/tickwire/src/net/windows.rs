//! Datagrams on Windows and under Wine, one in each system call.

#![expect(unsafe_code, reason = "std has no WSARecvMsg, IP_PKTINFO or precise wait for a socket")]

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::windows::io::{AsRawHandle, AsRawSocket, HandleOrNull, OwnedHandle, RawHandle};
use std::time::Duration;
use std::{io, ptr};

use socket2::{MsgHdr, SockAddr, SockRef};
use windows_sys::Win32::Foundation::WAIT_FAILED;
use windows_sys::Win32::Networking::WinSock as ws;
use windows_sys::Win32::System::Threading as threading;

use super::address::{canonical, for_family};
use super::socket::{Role, is_passing, lose_datagram};
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::transport::Route;

/// Errors about single peers that one read skips.
const MAX_SKIPPED_ERRORS: usize = 256;
/// A control message begins with its length, in a word, and with its level and type.
const WORD: usize = size_of::<usize>();
const HEADER_BYTES: usize = size_of::<ws::CMSGHDR>();

/// Room for the local address in both families' forms.
#[repr(align(8))]
struct Control([u8; 128]);

pub(super) struct Socket {
    socket: UdpSocket,
    is_ipv6: bool,
    receive_message: ws::LPFN_WSARECVMSG,
    readable: OwnedHandle,
    /// The timeout of a wait goes in steps of 15.6 ms, and this timer does not.
    timer: OwnedHandle,
    buffer: Box<[u8]>,
}

impl Socket {
    pub fn new(socket: UdpSocket, address: SocketAddr, role: Role) -> io::Result<Self> {
        let raw = socket.as_raw_socket() as ws::SOCKET;
        if role == Role::Server && address.ip().is_unspecified() {
            // A socket for both families needs both options.
            enable(raw, ws::IPPROTO_IP, ws::IP_PKTINFO)?;
            if address.is_ipv6() {
                enable(raw, ws::IPPROTO_IPV6, ws::IPV6_PKTINFO)?;
            }
        }
        let timer = |flags| {
            let (no_security, no_name, access) =
                (ptr::null(), ptr::null(), threading::TIMER_ALL_ACCESS);
            // SAFETY: both pointers may be null, and the handle is new.
            unsafe { own(threading::CreateWaitableTimerExW(no_security, no_name, flags, access)) }
        };
        Ok(Self {
            is_ipv6: address.is_ipv6(),
            receive_message: find_receive_message(raw)?,
            // SAFETY: both pointers may be null, and the handle is new.
            readable: unsafe { own(threading::CreateEventW(ptr::null(), 1, 0, ptr::null())) }?,
            // Windows has had the precise kind since 2018.
            timer: timer(threading::CREATE_WAITABLE_TIMER_HIGH_RESOLUTION).or_else(|_| timer(0))?,
            buffer: vec![0; MAX_DATAGRAM_BYTES].into(),
            socket,
        })
    }

    fn raw(&self) -> ws::SOCKET {
        self.socket.as_raw_socket() as ws::SOCKET
    }

    pub fn as_udp(&self) -> &UdpSocket {
        &self.socket
    }

    pub fn send(&mut self, to: Route, datagram: &[u8]) -> io::Result<()> {
        let remote = for_family(to.remote(), self.is_ipv6);
        let sent = match to.local_ip() {
            None => self.socket.send_to(datagram, remote),
            Some(ip) => {
                let mut control = Control([0; _]);
                let (remote, parts) = (remote.into(), [io::IoSlice::new(datagram)]);
                let message = MsgHdr::new().with_addr(&remote).with_buffers(&parts);
                SockRef::from(&self.socket).sendmsg(&message.with_control(control.write(ip)), 0)
            }
        };
        sent.map(drop).or_else(lose_datagram)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    pub fn receive(&mut self) -> io::Result<Option<(&[u8], Route)>> {
        for _ in 0..MAX_SKIPPED_ERRORS {
            match self.read() {
                Ok((len, route)) => return Ok(Some((&self.buffer[..len], route))),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) if is_passing(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    fn read(&mut self) -> io::Result<(usize, Route)> {
        let receive_message = self.receive_message.ok_or(io::ErrorKind::Unsupported)?;
        let (socket, mut len) = (self.raw(), 0);
        let mut control = Control([0; _]);
        let mut data = ws::WSABUF { buf: self.buffer.as_mut_ptr(), len: self.buffer.len() as _ };
        // SAFETY: each pointer is to memory of the given size that lives through the call, which is
        // not overlapped. The system writes the sender's address and its length.
        let (control_len, remote) = unsafe {
            SockAddr::try_init(|name, name_len| {
                let mut message = ws::WSAMSG {
                    name: name.cast(),
                    namelen: *name_len,
                    lpBuffers: &raw mut data,
                    dwBufferCount: 1,
                    Control: ws::WSABUF { buf: control.0.as_mut_ptr(), len: control.0.len() as _ },
                    dwFlags: 0,
                };
                check(receive_message(socket, &mut message, &mut len, ptr::null_mut(), None))?;
                *name_len = message.namelen;
                Ok(message.Control.len as usize)
            })
        }?;
        let remote = remote.as_socket().ok_or(io::ErrorKind::NotConnected)?;
        let local_ip = control.read(control_len).filter(|ip| !ip.is_multicast());
        Ok((self.buffer.len().min(len as usize), Route::new(canonical(remote)).via(local_ip)))
    }

    pub fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        let handles @ [readable, timer] =
            [&self.readable, &self.timer].map(|it| it.as_raw_handle());
        // In units of 100 ns, and below zero for a time from now.
        let due = -i64::try_from(timeout.as_nanos().div_ceil(100)).unwrap_or(i64::MAX);
        // SAFETY: we own the socket and both handles, and the pointers are to locals or may be null.
        unsafe {
            // Selecting sets the event again if a datagram is waiting.
            threading::ResetEvent(readable);
            check(ws::WSAEventSelect(self.raw(), readable as _, ws::FD_READ as _))?;
            if threading::SetWaitableTimer(timer, &due, 0, None, ptr::null(), 0) == 0
                || threading::WaitForMultipleObjects(2, handles.as_ptr(), 0, threading::INFINITE)
                    == WAIT_FAILED
            {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }
}

impl Control {
    /// The message that has a datagram leave from `ip`. Its data is the address and an interface of zero.
    fn write(&mut self, ip: IpAddr) -> &[u8] {
        let (level, kind, address): (_, _, &[u8]) = match ip {
            IpAddr::V4(ip) => (ws::IPPROTO_IP, ws::IP_PKTINFO, &ip.octets()),
            IpAddr::V6(ip) => (ws::IPPROTO_IPV6, ws::IPV6_PKTINFO, &ip.octets()),
        };
        let len = HEADER_BYTES + address.len() + size_of::<u32>();
        self.0[..WORD].copy_from_slice(&len.to_ne_bytes());
        self.0[WORD..HEADER_BYTES]
            .copy_from_slice([level, kind].map(i32::to_ne_bytes).as_flattened());
        self.0[HEADER_BYTES..][..address.len()].copy_from_slice(address);
        &self.0[..len.next_multiple_of(WORD)]
    }

    /// The address that a datagram was sent to, if the first message tells it. No other kind is asked for.
    fn read(&self, len: usize) -> Option<IpAddr> {
        let (level, rest) = self.0.get(WORD..len)?.split_first_chunk()?;
        let (kind, data) = rest.split_first_chunk()?;
        match (i32::from_ne_bytes(*level), i32::from_ne_bytes(*kind)) {
            (ws::IPPROTO_IP, ws::IP_PKTINFO) => Some(IpAddr::from(*data.first_chunk::<4>()?)),
            (ws::IPPROTO_IPV6, ws::IPV6_PKTINFO) => {
                Some(IpAddr::from(*data.first_chunk::<16>()?).to_canonical())
            }
            _ => None,
        }
    }
}

/// `WSARecvMsg` is not exported. Each socket has to be asked for it.
fn find_receive_message(socket: ws::SOCKET) -> io::Result<ws::LPFN_WSARECVMSG> {
    let id = ws::WSAID_WSARECVMSG;
    let (mut function, mut len): (ws::LPFN_WSARECVMSG, _) = (None, 0);
    // SAFETY: each pointer is to a local of the given size, and the call is not overlapped.
    check(unsafe {
        ws::WSAIoctl(
            socket,
            ws::SIO_GET_EXTENSION_FUNCTION_POINTER,
            (&raw const id).cast(),
            size_of_val(&id) as _,
            (&raw mut function).cast(),
            size_of_val(&function) as _,
            &mut len,
            ptr::null_mut(),
            None,
        )
    })?;
    Ok(function)
}

fn enable(socket: ws::SOCKET, level: i32, option: i32) -> io::Result<()> {
    let on = 1u32.to_ne_bytes();
    // SAFETY: the value lives through the call, and has that length.
    check(unsafe { ws::setsockopt(socket, level, option, on.as_ptr(), on.len() as _) })
}

/// # Safety
/// `handle` must be null, or open with no other owner.
unsafe fn own(handle: RawHandle) -> io::Result<OwnedHandle> {
    // SAFETY: the caller vouches for it.
    let handle = unsafe { HandleOrNull::from_raw_handle(handle) };
    handle.try_into().map_err(|_| io::Error::last_os_error())
}

fn check(result: i32) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
