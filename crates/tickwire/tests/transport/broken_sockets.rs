//! Sockets that the system breaks under a running game, as a phone's does while an app sleeps.

#![expect(unsafe_code, reason = "the tests reach the library's socket by its number")]

use std::mem::ManuallyDrop;
use std::net::{Shutdown, SocketAddr, TcpStream};

use super::game::{client, secs, server};
use super::sockets::{echo, pair};

/// The socket of this process that has this address. Only a `TcpStream` offers `shutdown`.
fn socket_at(address: SocketAddr) -> ManuallyDrop<TcpStream> {
    let borrow = |number| {
        // SAFETY: it is never closed, and a number that is no socket only gives an error.
        #[cfg(unix)]
        return unsafe { std::os::fd::FromRawFd::from_raw_fd(number) };
        // SAFETY: the same.
        #[cfg(windows)]
        return unsafe { std::os::windows::io::FromRawSocket::from_raw_socket(number) };
    };
    let mut all = (1..65_536).map(|number| ManuallyDrop::<TcpStream>::new(borrow(number)));
    all.find(|socket| socket.local_addr().is_ok_and(|it| it == address)).expect("no such socket")
}

fn shut_down(address: SocketAddr, how: Shutdown) {
    // Linux does it, and says that the socket is not connected.
    _ = socket_at(address).shutdown(how);
}

#[test]
fn either_end_carries_on_at_its_port_after_its_socket_is_shut_down() {
    let (mut server, mut client) = pair(server(), client());
    let addresses = [server.local_addr(), client.local_addr()];
    for how in [Shutdown::Both, Shutdown::Write] {
        for address in addresses {
            shut_down(address, how);
            echo(&mut server, &mut client, b"again");
        }
    }
    assert_eq!([server.local_addr(), client.local_addr()], addresses);
}

#[test]
fn keep_alives_carry_on_when_the_socket_breaks_before_or_in_a_stall() {
    let (mut server, mut client) = pair(server().timeout(secs(2)), client().timeout(secs(2)));
    shut_down(client.local_addr(), Shutdown::Both);
    echo(&mut server, &mut client, b"on the second socket");
    server.wait_for_event(secs(3)).unwrap();
    assert_eq!(server.client_count(), 1);

    shut_down(server.local_addr(), Shutdown::Both);
    client.wait_for_event(secs(3)).unwrap();
    assert!(client.is_connected());
    echo(&mut server, &mut client, b"still here");
}

#[cfg(target_os = "linux")]
mod lost_ports {
    use std::os::fd::AsRawFd;
    use std::time::Instant;

    use tickwire::net::{System, Udp};
    use tickwire::transport::Carrier;
    use tickwire::{ClientEvent, Reason};

    use super::*;

    /// Puts a file in the socket's place, so that every call on it fails. The socket that is returned
    /// holds the port.
    fn take_away(address: SocketAddr) -> TcpStream {
        let (socket, file) = (socket_at(address), std::fs::File::open("/dev/null").unwrap());
        let taken = socket.try_clone().unwrap();
        // SAFETY: the number stays open, so its owner can still close it.
        assert!(unsafe { libc::dup2(file.as_raw_fd(), socket.as_raw_fd()) } >= 0);
        taken
    }

    #[test]
    fn a_client_whose_port_has_gone_takes_another() {
        let (mut server, mut client) = pair(server(), client());
        let (id, old) = (client.id().unwrap(), client.local_addr());
        let _taken = take_away(old);
        echo(&mut server, &mut client, b"from elsewhere");
        assert_ne!(client.local_addr(), old);
        assert_eq!(server.client_addr(id), Some(client.local_addr()));
    }

    #[test]
    fn a_server_sleeps_until_it_has_its_port_again_and_says_when_that_takes_long() {
        let mut socket = Udp::listen("127.0.0.1:0").unwrap();
        let (address, start, mut waits) = (socket.local_addr(), Instant::now(), 0);
        let taken = take_away(address);
        let error = loop {
            socket.wait(secs(1)).unwrap();
            waits += 1;
            assert!(start.elapsed() < secs(60), "the server was never told");
            if let Err(error) = socket.receive(&mut [0; 16]) {
                break error.to_string();
            }
        };
        assert!(error.contains(&format!("no new one opens on {address}")), "{error}");
        assert!(start.elapsed() >= secs(10) && waits < 20 * start.elapsed().as_secs());

        drop(taken);
        let mut server = server().listen_on(socket, System::new()).unwrap();
        echo(&mut server, &mut client().connect(address).unwrap(), b"back");
    }

    #[test]
    fn a_client_that_cannot_have_the_port_that_it_asked_for_times_out() {
        let mut server = server().listen("127.0.0.1:0").unwrap();
        let free = std::net::UdpSocket::bind("127.0.0.5:0").unwrap().local_addr().unwrap();
        let (socket, builder) = (Udp::bind(free).unwrap(), client().timeout(secs(2)));
        let mut client = builder.connect_on(socket, System::new(), server.local_addr()).unwrap();
        echo(&mut server, &mut client, b"hello");
        let _taken = take_away(free);
        client.wait_for_event(secs(60)).unwrap();
        assert!(matches!(client.poll_event(), Some(ClientEvent::Disconnected(Reason::TimedOut))));
    }
}
