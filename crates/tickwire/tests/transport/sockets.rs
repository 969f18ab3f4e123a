//! Real UDP on the loopback interface.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tickwire::net::{System, Udp, resolve};
use tickwire::transport::{Carrier, Route, StatusQuery};
use tickwire::{
    Channel, Client, ClientBuilder, ClientEvent, ClientState, Reason, Server, ServerBuilder,
    ServerEvent,
};

use super::game::{client, ms, pattern, secs, server};

/// Serves both ends until `done`. The limit only keeps a failure from hanging.
#[track_caller]
pub fn serve(
    server: &mut Server,
    client: &mut Client,
    mut done: impl FnMut(&mut Server, &mut Client) -> bool,
) {
    let start = Instant::now();
    while !done(server, client) {
        assert!(start.elapsed() < secs(60), "stuck: {client:?}, {:?}", client.reason());
        server.wait_for_event(ms(1)).unwrap();
        client.update().unwrap();
    }
}

pub fn echo(server: &mut Server, client: &mut Client, data: &[u8]) {
    client.send(Channel::ORDERED, data).unwrap();
    serve(server, client, |server, client| {
        while let Some(event) = server.poll_event() {
            if let ServerEvent::Message { client, message } = event {
                server.send(client, Channel::ORDERED, message).unwrap();
            }
        }
        matches!(client.poll_event(), Some(ClientEvent::Message(echo)) if *echo == *data)
    });
}

#[test]
fn messages_cross_ipv4_ipv6_and_host_names() {
    let mut cases = vec![("127.0.0.1:0", "127.0.0.1"), ("127.0.0.1:0", "localhost")];
    cases.extend([(":0", "127.0.0.1"), (":0", "localhost")]);
    if std::net::UdpSocket::bind("[::1]:0").is_ok() {
        cases.extend([("[::1]:0", "[::1]"), (":0", "[::1]")]);
    }
    cases.push(("0.0.0.0:0", "127.0.0.1"));
    // A Mac has only the one loopback address.
    if cfg!(any(target_os = "linux", windows)) {
        cases.extend([("0.0.0.0:0", "127.0.0.2"), (":0", "127.0.0.3")]);
    }
    for (listen, host) in cases {
        let mut server = server().listen(listen).unwrap();
        let mut client =
            client().connect(format!("{host}:{}", server.local_addr().port())).unwrap();
        echo(&mut server, &mut client, &pattern(1, 50_000));
    }
}

/// A firewall in front of the client would drop a reply from any other.
#[test]
#[cfg(target_os = "linux")]
fn a_reply_leaves_from_the_address_that_was_written_to() {
    for listen in ["0.0.0.0:0", ":0"] {
        let mut server = Udp::listen(listen).unwrap();
        let written_to = SocketAddr::from(([127, 0, 0, 2], server.local_addr().port()));
        let client = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        client.set_read_timeout(Some(secs(60))).unwrap();
        client.send_to(b"ping", written_to).unwrap();
        server.wait(secs(60)).unwrap();
        let (_, route) = server.receive(&mut [0; 16]).unwrap().unwrap();
        server.send(route, b"pong");
        server.flush();
        assert_eq!(client.recv_from(&mut [0; 16]).unwrap(), (4, written_to));
    }
}

#[test]
fn a_wait_lasts_until_a_datagram_is_there_and_no_longer() {
    let mut socket = Udp::listen("127.0.0.1:0").unwrap();
    let sender = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    for _ in 0..3 {
        let (start, mut waits) = (Instant::now(), 0);
        while let Some(left) = ms(30).checked_sub(start.elapsed()) {
            socket.wait(left).unwrap();
            waits += 1;
        }
        assert!(waits < 10, "an idle socket woke {waits} times");

        // It wakes for each of two datagrams, and again for one that was not read.
        (0..2).for_each(|_| _ = sender.send_to(b"news", socket.local_addr()).unwrap());
        for _ in 0..2 {
            (0..2).for_each(|_| socket.wait(secs(60)).unwrap());
            assert!(start.elapsed() < secs(60));
            assert!(socket.receive(&mut [0; 16]).unwrap().is_some());
        }
    }
}

#[test]
fn a_status_query_to_every_address_asks_this_machine() {
    let mut server = server().name("here").listen("0.0.0.0:0").unwrap();
    let mut query = StatusQuery::to(server.local_addr()).unwrap();
    let status = (0..60_000).find_map(|_| {
        server.wait_for_event(ms(1)).unwrap();
        query.poll().unwrap()
    });
    assert_eq!(status.unwrap().name, "here");
}

pub fn pair(server: ServerBuilder, client: ClientBuilder) -> (Server, Client) {
    let mut server = server.listen("127.0.0.1:0").unwrap();
    let mut client = client.connect(server.local_addr()).unwrap();
    echo(&mut server, &mut client, b"hello");
    (server, client)
}

#[test]
fn a_large_message_crosses_real_sockets() {
    let (mut server, mut client) = pair(server(), client());
    echo(&mut server, &mut client, &pattern(1, 10_000_000));
}

#[test]
fn the_helper_thread_carries_either_end_through_a_stall() {
    let (mut server, mut client) = pair(server().timeout(secs(2)), client().timeout(secs(2)));
    server.wait_for_event(secs(3)).unwrap();
    assert_eq!(server.client_count(), 1);
    client.wait_for_event(secs(3)).unwrap();
    assert!(client.is_connected());
    echo(&mut server, &mut client, b"still here");
}

/// A socket that fails to send, and stays silent when it is dropped.
struct Faulty {
    socket: Udp,
    is_cut: Arc<AtomicBool>,
}

impl Carrier for Faulty {
    fn local_addr(&self) -> SocketAddr {
        self.socket.local_addr()
    }

    fn send(&mut self, to: Route, datagram: &[u8]) {
        // The system refuses port 0, so this send fails in the middle of a batch.
        let nowhere = Route::new(SocketAddr::new(to.remote().ip(), 0));
        self.socket.send(nowhere, datagram);
        if !self.is_cut.load(Relaxed) {
            self.socket.send(to, datagram);
        }
    }

    fn flush(&mut self) {
        self.socket.flush();
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        self.socket.receive(buffer)
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.socket.wait(timeout)
    }
}

#[test]
fn failed_sends_and_a_vanished_clients_port_disturb_nobody() {
    let (mut server, mut bystander) = pair(server(), client());
    let is_cut = Arc::new(AtomicBool::new(false));
    let socket = Faulty { socket: Udp::bind("127.0.0.1:0").unwrap(), is_cut: Arc::clone(&is_cut) };
    let mut faulty = client().connect_on(socket, System::new(), server.local_addr()).unwrap();
    echo(&mut server, &mut faulty, &pattern(1, 20_000));

    is_cut.store(true, Relaxed);
    faulty.send(Channel::ORDERED, "in the dark").unwrap();
    faulty.wait_for_event(ms(300)).unwrap();
    is_cut.store(false, Relaxed);
    serve(
        &mut server,
        &mut faulty,
        |server, _| matches!(server.poll_event(), Some(ServerEvent::Message { message, .. }) if *message == *b"in the dark"),
    );

    is_cut.store(true, Relaxed);
    let vanished = faulty.id().unwrap();
    drop(faulty);
    for round in 0..20 {
        server.send(vanished, Channel::UNRELIABLE, "anyone?").unwrap();
        echo(&mut server, &mut bystander, &[round]);
    }
}

#[test]
fn empty_and_oversized_datagrams_are_ignored() {
    let (mut server, mut client) = pair(server(), client());
    let stranger = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    for len in [0, 1, 1201, 9000] {
        stranger.send_to(&vec![0x80; len], server.local_addr()).unwrap();
        stranger.send_to(&vec![0x80; len], client.local_addr()).unwrap();
    }
    echo(&mut server, &mut client, b"unharmed");
}

#[test]
fn a_port_is_taken_until_its_server_is_dropped() {
    let first = server().listen("127.0.0.1:0").unwrap();
    let address = first.local_addr();
    let error = server().listen(address).unwrap_err().to_string();
    assert!(error.starts_with(&format!("cannot listen on {address}: ")), "{error}");
    drop(first);
    server().listen(address).unwrap();
}

#[test]
fn addresses_are_read_as_people_write_them() {
    for (text, wanted) in [
        ("127.0.0.1", "127.0.0.1:7777"),
        (" 127.0.0.1:80\n", "127.0.0.1:80"),
        ("::1", "[::1]:7777"),
        ("[::1]", "[::1]:7777"),
        ("[::ffff:127.0.0.1]:5", "127.0.0.1:5"),
    ] {
        assert_eq!(resolve(text).unwrap(), [wanted.parse().unwrap()]);
    }
    for (text, cause) in [
        ("", "it is empty"),
        (":7777", "names no host"),
        ("7777", "a port follows a colon"),
        ("127.0.0.256", "four numbers"),
        ("localhost:0", "no server has port 0"),
        ("localhost:http", "the port is not"),
        ("udp://localhost:1", "nothing before them"),
        ("local\x1bhost", r"local\u{1b}host"),
    ] {
        let error = client().connect(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_name_that_cannot_be_found_is_a_refusal() {
    // A label this long cannot be put in a query, so no name server is asked.
    let mut client = client().connect(format!("{}.invalid", "x".repeat(70))).unwrap();
    client.wait_for_event(secs(60)).unwrap();
    assert!(matches!(client.poll_event(), Some(ClientEvent::Refused(Reason::UnknownHost(_)))));
}

#[test]
fn connecting_can_be_cancelled_at_any_stage() {
    let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    for updates in [0, 20] {
        let address = format!("localhost:{}", silent.local_addr().unwrap().port());
        let mut client = client().timeout(secs(3600)).connect(address).unwrap();
        (0..updates).for_each(|_| client.wait_for_event(ms(1)).unwrap());
        assert_eq!(client.state(), ClientState::Connecting);
        client.disconnect();
        assert!(matches!(client.poll_event(), Some(ClientEvent::Refused(Reason::Quit))));
        client.update().unwrap();
        assert!(client.poll_event().is_none());
    }
}

#[test]
fn servers_and_clients_can_move_to_another_thread() {
    let (mut server, mut client) = pair(server(), client());
    std::thread::spawn(move || echo(&mut server, &mut client, b"moved")).join().unwrap();
}
