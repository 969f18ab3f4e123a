//! A route that resends by itself, as a WebSocket does.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tickwire::lockstep::{Relay, Session};
use tickwire::sim::{Link, Network, Socket};
use tickwire::snapshot::Budget;
use tickwire::transport::{Carrier, Route};
use tickwire::{Channel, Client, Server};

use crate::game::*;

#[derive(Default)]
struct Pipe {
    is_stalled: bool,
    /// It drops what it is given, as a carrier does whose queue is stale.
    drops: bool,
    held: Vec<(Route, Vec<u8>)>,
}

struct Stream(Socket, Arc<Mutex<Pipe>>);

impl Carrier for Stream {
    fn local_addr(&self) -> SocketAddr {
        self.0.local_addr()
    }

    fn send(&mut self, to: Route, datagram: &[u8]) {
        let mut pipe = self.1.lock().unwrap();
        if !pipe.drops {
            pipe.held.push((to.reliable(false), datagram.into()));
        }
        if !pipe.is_stalled {
            pipe.held.drain(..).for_each(|(to, datagram)| self.0.send(to, &datagram));
        }
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        Ok(self.0.receive(buffer)?.map(|(len, from)| (len, from.reliable(true))))
    }
}

fn stream(network: &Network) -> Stream {
    Stream(network.socket(), Arc::default())
}

/// With the server's end of the stream.
fn running(budget: Budget) -> (Match, Arc<Mutex<Pipe>>) {
    let (network, protocol) = (Network::new(1), protocol().build().unwrap());
    let carrier = stream(&network);
    let pipe = carrier.1.clone();
    let server =
        Server::builder(protocol.clone()).budget(budget).listen_on(carrier, network.machine());
    let mut game = Match::around(&network, server.unwrap(), frame_of(ms(7)), Shooter);
    let client =
        Client::builder(protocol).connect_on(stream(&network), network.machine(), game.address());
    game.adopt(client.unwrap());
    game.set_link(0, Link::new().delay(ms(40)));
    let id = game.await_newcomer(Match::step);
    let entity = game.world().spawn((Body::default(), Gun::default()));
    game.world().control(entity, id);
    (game.players[0].entity, game.players[0].controls) = (entity, PUSH);
    game.run(ms(3000));
    (game, pipe)
}

#[test]
fn a_stall_holds_each_message_once_and_no_backlog_of_snapshots() {
    for budget in [Budget::FollowLink, Budget::Unlimited] {
        let (mut game, pipe) = running(budget);
        let id = game.id(0);
        pipe.lock().unwrap().is_stalled = true;
        game.server.send(id, Channel::ORDERED, [7; 200]).unwrap();
        game.run(ms(500));
        let early = pipe.lock().unwrap().held.len();
        game.run_with(ms(4000), |tick| tick.emit_to_all(Shot(0)));
        // Only pings and acknowledgements are as small.
        let late = Vec::from_iter(pipe.lock().unwrap().held[early..].iter().map(|it| it.1.len()));
        assert!(late.iter().all(|&len| len < 40) && late.len() < 100, "{late:?}");
        assert_eq!(game.server.channel_stats(id, Channel::ORDERED).unwrap().resent_bytes, 0);

        pipe.lock().unwrap().is_stalled = false;
        game.run(ms(500));
        assert!(
            game.players[0].client.latest_tick().unwrap().get() + 12 >= game.server.tick().get()
        );
        assert_eq!(game.players[0].messages(Channel::ORDERED), [[7; 200]]);
    }
}

#[test]
fn what_the_carrier_drops_is_sent_again() {
    let (mut game, pipe) = running(Budget::FollowLink);
    pipe.lock().unwrap().drops = true;
    game.server.send(game.id(0), Channel::ORDERED, "dropped").unwrap();
    game.run(ms(1000));
    pipe.lock().unwrap().drops = false;
    game.run(ms(1000));
    assert_eq!(game.players[0].messages(Channel::ORDERED), [b"dropped"]);
    assert!(game.players[0].client.latest_tick().unwrap().get() + 12 >= game.server.tick().get());
}

#[test]
fn inputs_and_events_that_travel_once_all_arrive() {
    let (mut game, _) = running(Budget::FollowLink);
    let missed = game.missed(0);
    for number in 0..50 {
        game.players[0].controls.fire = true;
        let mut shot = Some(Shot(1000 + number));
        game.run_with(ms(100), |tick| {
            shot.take().into_iter().for_each(|shot| tick.emit_to_all(shot));
        });
    }
    game.run(ms(1000));
    assert_eq!(game.truth::<Gun>(0).shots, 50);
    let shown = game.players[0].shown().filter_map(|it| it.get::<Shot>()).filter(|it| it.0 >= 1000);
    assert!(shown.map(|it| it.0).eq(1000..1050));
    assert_eq!(game.missed(0), missed);
}

#[test]
fn a_lockstep_match_runs_with_no_input_made_up() {
    let network = Network::new(1);
    let mut relay = Relay::builder().listen_on(stream(&network), network.machine()).unwrap();
    network.set_link(relay.local_addr(), Link::new().delay(ms(40)).jitter(ms(10)));
    let mut sessions = [(); 2].map(|()| {
        let session = Session::<u8, u32>::builder("test").start_with(2);
        (session.connect_on(stream(&network), network.machine(), relay.local_addr()).unwrap(), 0)
    });
    for frame in 0..1200 {
        network.advance(ms(16));
        relay.update().unwrap();
        for (session, sum) in &mut sessions {
            session.update().unwrap();
            session.set_input(&(frame as u8)).unwrap();
            while let Some(turn) = session.next_tick(sum) {
                assert!(turn.tick().get() < 60 || !turn.players().iter().any(|it| it.is_missing()));
                *sum += turn.players().iter().map(|it| u32::from(*it.input())).sum::<u32>();
            }
        }
    }
    assert!(sessions.iter().all(|(session, sum)| session.tick().get() > 1050 && *sum > 200_000));
}
