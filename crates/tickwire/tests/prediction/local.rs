//! The same game solo, on a host who plays, and over real sockets.

use std::time::{Duration, Instant};

use tickwire::{Client, ClientEvent, Server, ServerEvent};

use crate::harness::*;

/// Plays until each client has seen each player's one shot.
fn play(mut server: Server, mut clients: Vec<Client>) {
    let (players, patience) = (clients.len(), Instant::now() + Duration::from_secs(60));
    let (mut shots, mut frames) = (vec![0; players], vec![0; players]);
    while shots.iter().any(|&seen| seen < players)
        || server.world().query::<&Gun>().any(|(_, gun)| gun.shots != 1)
    {
        assert!(Instant::now() < patience, "{shots:?}");
        server.wait().unwrap();
        while let Some(event) = server.poll_event() {
            if let ServerEvent::Joined { client, .. } = event {
                let player = server.world_mut().spawn((Body::default(), Gun::default()));
                server.world_mut().control(player, client);
            }
        }
        while let Some(mut tick) = server.next_tick() {
            step(&mut tick);
        }
        let all_there = clients.iter_mut().all(|client| client.view().len() == players);
        for ((client, shots), frames) in clients.iter_mut().zip(&mut shots).zip(&mut frames) {
            *frames += usize::from(all_there);
            client.update().unwrap();
            client.set_input(&Controls { fire: *frames == 20, ..PUSH }).unwrap();
            while let Some(mut tick) = client.next_tick() {
                step(&mut tick);
            }
            let events = std::iter::from_fn(|| client.poll_event());
            *shots += events.filter(|event| matches!(event, ClientEvent::Event(_))).count();
        }
    }
    assert_eq!(shots, vec![players; players]);
}

fn patient() -> tickwire::Protocol {
    // A busy machine must not make an event too old.
    protocol().event_life(ms(30_000)).build().unwrap()
}

#[test]
fn solo() {
    let mut server = Server::builder(patient()).offline().unwrap();
    let player = server.connect_local(Client::builder(patient())).unwrap();
    play(server, vec![player]);
}

#[test]
fn a_host_who_plays_beside_a_guest() {
    let mut server = Server::builder(patient()).listen("127.0.0.1:0").unwrap();
    let host = server.connect_local(Client::builder(patient())).unwrap();
    let guest = Client::builder(patient()).connect(server.local_addr()).unwrap();
    play(server, vec![host, guest]);
}
