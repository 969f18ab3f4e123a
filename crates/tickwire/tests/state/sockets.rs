//! Snapshots over real loopback sockets.

use std::time::{Duration, Instant};

use tickwire::{Client, ClientEvent, Reason, Server};

use crate::game::*;

#[test]
fn a_world_of_many_datagrams_crosses_loopback() {
    let protocol = protocol().tick_rate(120).build().unwrap();
    let mut server = Server::builder(protocol.clone()).listen("127.0.0.1:0").unwrap();
    let mut client = Client::builder(protocol).connect(server.local_addr()).unwrap();
    let watcher = std::thread::spawn(move || {
        loop {
            client.wait_for_event(ms(100)).unwrap();
            if let Some(ClientEvent::Disconnected(why) | ClientEvent::Refused(why)) =
                client.poll_event()
            {
                assert!(matches!(why, Reason::ServerClosed), "{why}");
                return client;
            }
        }
    });

    let herd: Vec<_> =
        (0..3000).map(|index| server.world_mut().spawn(Health(noise(index)))).collect();
    let mut moves = 0;
    while moves < 30 {
        server.wait().unwrap();
        moves += server.client_count();
        while let Some(mut tick) = server.next_tick() {
            tick.query_mut::<&mut Health>().for_each(|(_, mut health)| health.0 ^= moves as u32);
        }
    }
    let (id, patience) =
        (server.clients().next().unwrap(), Instant::now() + Duration::from_secs(60));
    drop(server.step());
    while server.standing(id) != Some(tickwire::snapshot::Standing::Current) {
        assert!(Instant::now() < patience);
        server.wait_for_event(ms(5)).unwrap();
        while server.poll_event().is_some() {}
    }
    server.shutdown(ms(1000)).unwrap();

    let client = watcher.join().unwrap();
    assert!(
        herd.iter()
            .all(|&entity| client.world().get::<Health>(entity) == server.world().get(entity))
    );
}
