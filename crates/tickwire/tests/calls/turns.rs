//! Turn-based games, whose calls and replies must not overtake the state.

use tickwire::sim::Network;
use tickwire::world::Warning;
use tickwire::{Client, ClientEvent, ProtocolBuilder, Server, ServerEvent, Wire};

use crate::game::*;

#[derive(Wire)]
struct Moves(u8);

/// How many of 40 replies come before their move shows. Each move removes one of `ships`.
fn early_replies(seed: u64, protocol: ProtocolBuilder, ships: usize) -> usize {
    let (network, protocol) = (Network::new(seed), protocol.resource::<Moves>().build().unwrap());
    let mut server = network.listen(Server::builder(protocol.clone())).unwrap();
    let mut client = network.connect(Client::builder(protocol), server.local_addr()).unwrap();
    network.set_link(client.local_addr(), awful(0.2));
    let mut fleet = Vec::from_iter((0..ships).map(|_| server.world_mut().spawn(SHIP)));
    let (mut moves, mut early) = (0, 0);
    while moves <= 40 {
        assert!(server.tick().get() < 10_000, "seed {seed} is stuck at move {moves}");
        server.wait().unwrap();
        while let Some(event) = server.poll_event() {
            let ServerEvent::Call { call, .. } = event else { continue };
            let Buy(number) = call.get().unwrap();
            server.world_mut().set_resource(Moves(number));
            server.world_mut().despawn(fleet.remove(usize::from(number) * 7919 % fleet.len()));
            match number % 2 {
                0 => server.reply(&call, &Receipt(None)).unwrap(),
                _ => server.decline(&call, "no").unwrap(),
            }
        }
        // So much motion that a tick is seldom whole.
        while let Some(mut tick) = server.next_tick() {
            for (ship, mut it) in tick.query_mut::<&mut Ship>() {
                it.at[0] = (it.at[0] + ship.id().unwrap() as f32).sin() * 100.0;
            }
        }
        client.update().unwrap();
        while let Some(ClientEvent::Connected | ClientEvent::Reply(_)) = client.poll_event() {
            let shown = client.world().resource::<Moves>().map_or(0, |it| it.0);
            let is_there = shown == moves && client.world().query::<&Ship>().count() == fleet.len();
            early += usize::from(moves > 0 && !is_there);
            moves += 1;
            client.request(&Buy(moves), ms(60_000)).unwrap();
        }
    }
    early
}

#[test]
fn replies_that_follow_the_state_never_overtake_it() {
    assert!(early_replies(1, protocol(), 50) > 5);
    for (seed, ships) in [(1, 50), (2, 50), (3, 1500), (4, 1500)] {
        assert_eq!(early_replies(seed, protocol().calls_follow_state(), ships), 0, "seed {seed}");
    }
}

#[test]
fn a_server_that_never_ticks_is_told_once() {
    let (network, protocol) = (Network::new(1), protocol().build().unwrap());
    let mut server = network.listen(Server::builder(protocol.clone())).unwrap();
    let mut client = network.connect(Client::builder(protocol), server.local_addr()).unwrap();
    server.world_mut().spawn(SHIP);
    for _ in 0..1000 {
        network.advance(ms(10));
        server.update().unwrap();
        client.update().unwrap();
    }
    let events = Vec::from_iter(std::iter::from_fn(|| server.poll_event()));
    assert!(matches!(
        events[..],
        [ServerEvent::Joined { .. }, ServerEvent::Warning(Warning::NotTicking)]
    ));
}
