//! Clients on both transports.

use std::net::SocketAddr;
use std::time::Duration;

use tickwire::net::System;
use tickwire::transport::Carrier;
use tickwire::{Ban, Channel, Client, ClientEvent, Protocol, Reason, Server, ServerEvent};
use tickwire_web::{Web, WebBuilder};

use crate::peers::{SessionPeer, SocketPeer, until};

fn protocol() -> Protocol {
    Protocol::builder("web").build().unwrap()
}

fn serve(web: WebBuilder) -> (Server, SocketAddr) {
    let (mut server, web) = (
        Server::builder(protocol()).listen("127.0.0.1:0").unwrap(),
        web.listen("127.0.0.1:0").unwrap(),
    );
    let address = web.local_addr();
    server.add_carrier(web).unwrap();
    (server, address)
}

/// The server echoes what it gets, until the client has an event.
fn next_event(server: &mut Server, client: &mut Client) -> ClientEvent {
    let mut event = None;
    until(|| {
        server.update().unwrap();
        while let Some(event) = server.poll_event() {
            if let ServerEvent::Message { client, message } = event {
                server.send(client, message.channel(), &*message).unwrap();
            }
        }
        client.update().unwrap();
        event = client.poll_event();
        event.is_some()
    });
    event.unwrap()
}

fn join(server: &mut Server, peer: impl Carrier) -> Result<Client, Reason> {
    let mut client = Client::builder(protocol()).connect_to_peer(peer, System::new(), 0).unwrap();
    match next_event(server, &mut client) {
        ClientEvent::Refused(reason) => Err(reason),
        _ => Ok(client),
    }
}

#[test]
fn a_large_message_goes_both_ways_and_a_dropped_server_says_goodbye() {
    for is_reliable in [false, true] {
        let (mut server, address) = serve(Web::builder());
        let mut client = match is_reliable {
            true => join(&mut server, SocketPeer::open(address, &[]).unwrap()).unwrap(),
            false => join(&mut server, SessionPeer::open(address, "null").unwrap()).unwrap(),
        };
        let route = server.client_route(client.id().unwrap()).unwrap();
        assert_eq!((route.is_reliable(), route.remote().ip()), (is_reliable, address.ip()));
        let bytes = Vec::from_iter((0..300_000_u32).map(|index| (index % 251) as u8));
        client.send(Channel::ORDERED, &bytes).unwrap();
        assert!(
            matches!(next_event(&mut server, &mut client), ClientEvent::Message(echo) if *echo == *bytes)
        );
        drop(server);
        until(|| {
            _ = client.update();
            client.reason().is_some()
        });
        assert_eq!(client.reason(), Some(&Reason::ServerClosed));
    }
}

#[test]
fn a_ban_meets_the_real_address_and_only_a_trusted_proxy_can_name_another() {
    let from = |server: &mut Server, address, list| {
        join(server, SocketPeer::open(address, &[("x-forwarded-for", list)]).unwrap()).err()
    };
    let banned = Some(Reason::Banned("no".into()));
    let (mut server, address) = serve(Web::builder());
    server.ban(Ban::Address(address.ip()), "no");
    assert_eq!(join(&mut server, SessionPeer::open(address, "null").unwrap()).err(), banned);
    assert_eq!(from(&mut server, address, "192.0.2.2"), banned);

    let (mut server, address) = serve(Web::builder().trust_proxy(address.ip()));
    server.ban(Ban::Address([192, 0, 2, 1].into()), "no");
    assert_eq!(from(&mut server, address, "192.0.2.2, 192.0.2.1"), banned);
    assert_eq!(from(&mut server, address, "192.0.2.1, 192.0.2.2"), None);
    assert_eq!(SocketPeer::open(address, &[]).err(), Some(400));
}

#[test]
fn a_server_that_stalls_keeps_its_browsers() {
    let (mut server, address) = serve(Web::builder());
    let mut client = join(&mut server, SocketPeer::open(address, &[]).unwrap()).unwrap();
    let start = std::time::Instant::now();
    until(|| {
        client.update().unwrap();
        start.elapsed() > tickwire_web::limits::IDLE_TIME + Duration::from_secs(1)
    });
    client.send(Channel::ORDERED, "still here").unwrap();
    assert!(matches!(next_event(&mut server, &mut client), ClientEvent::Message(_)));
}
