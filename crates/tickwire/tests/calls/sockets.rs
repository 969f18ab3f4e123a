//! Calls outside the simulator: over loopback, and to a host's own player.

use tickwire::{Client, ClientEvent, Server, ServerEvent, To};

use crate::game::*;

#[test]
fn on_a_host_who_plays_each_effect_happens_once() {
    let protocol = protocol().build().unwrap();
    let mut server = Server::builder(protocol.clone()).listen("127.0.0.1:0").unwrap();
    let guest = Client::builder(protocol.clone()).connect(server.local_addr()).unwrap();
    let mut clients = [server.connect_local(Client::builder(protocol)).unwrap(), guest];
    let (mut effects, mut ended) = ([Vec::new(), Vec::new()], 0);
    for _ in 0..60_000 {
        server.wait_for_event(ms(1)).unwrap();
        while let Some(event) = server.poll_event() {
            match event {
                ServerEvent::Joined { .. }
                    if server.client_count() == 2 && server.tick().get() == 0 =>
                {
                    let mut tick = server.step();
                    let ship = tick.spawn(SHIP);
                    tick.call(To::ALL, &ChangeTeam { team: 1, ships: vec![ship] }).unwrap();
                }
                ServerEvent::Call { call, .. } if call.get() == Some(Kick(1)) => {
                    server.call(To::ALL, &Note(2)).unwrap();
                }
                _ => {}
            }
        }
        for (client, effects) in clients.iter_mut().zip(&mut effects) {
            client.update().unwrap();
            while let Some(event) = client.poll_event() {
                let ClientEvent::Call(call) = event else { continue };
                effects.push(call.name().to_owned());
                ended += usize::from(call.name() == "Note");
                if let Some(ChangeTeam { ships, .. }) = call.get() {
                    assert!(client.world().contains(ships[0]));
                    assert_eq!(client.call(&Kick(1)).is_ok(), client.is_host());
                }
            }
        }
        if ended == 2 {
            break;
        }
    }
    assert_eq!(effects, [["ChangeTeam", "Note"]; 2]);
    assert!(server.host() == clients[0].id() && !clients[1].is_host());
}
