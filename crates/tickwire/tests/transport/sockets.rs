//! Real UDP on the loopback interface.

use std::time::Instant;

use tickwire::{Channel, Client, ClientEvent, Server, ServerEvent};

use crate::harness::{client, ms, pattern, secs, server};

/// Serves both ends until `done`. The limit only keeps a failure from hanging.
#[track_caller]
fn serve(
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

fn echo(server: &mut Server, client: &mut Client, data: &[u8]) {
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
    if cfg!(target_os = "linux") {
        // The reply must leave from the address that was written to.
        cases.extend([("0.0.0.0:0", "127.0.0.2"), (":0", "127.0.0.3")]);
    }
    for (listen, host) in cases {
        let mut server = server().listen(listen).unwrap();
        let mut client =
            client().connect(format!("{host}:{}", server.local_addr().port())).unwrap();
        echo(&mut server, &mut client, &pattern(1, 50_000));
    }
}
