//! Carriers that fail, and clients that have none because they are in the server's process.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tickwire::lockstep::{Relay, Session};
use tickwire::sim::{Network, Socket};
use tickwire::transport::{Carrier, Route};
use tickwire::{Channel, Error, Reason};

use crate::game::*;

/// Every call on it fails while the flag is set.
struct Fragile(Socket, Arc<AtomicBool>);

impl Fragile {
    fn on(network: &Network) -> (Self, Arc<AtomicBool>) {
        let is_broken = Arc::<AtomicBool>::default();
        (Self(network.socket(), is_broken.clone()), is_broken)
    }

    fn check(&self) -> io::Result<()> {
        if self.1.load(Relaxed) { Err(io::ErrorKind::NotConnected.into()) } else { Ok(()) }
    }
}

impl Carrier for Fragile {
    fn local_addr(&self) -> SocketAddr {
        self.0.local_addr()
    }

    fn send(&mut self, to: Route, datagram: &[u8]) {
        if self.check().is_ok() {
            self.0.send(to, datagram);
        }
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        self.check()?;
        self.0.receive(buffer)
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.check()?;
        self.0.wait(timeout)
    }
}

/// Runs `frame` for 12 s. It must fail each time, and be done once the timeout has passed.
#[track_caller]
fn assert_times_out(network: &Network, mut frame: impl FnMut() -> (Result<(), Error>, bool)) {
    for count in 1..=720 {
        network.advance(FRAME);
        let (result, is_done) = frame();
        assert!(result.is_err() && (count > 540 || !is_done) && (count < 720 || is_done));
    }
}

#[test]
fn a_client_times_out_on_a_broken_carrier_however_it_is_served() {
    for waits in [false, true] {
        let mut game = Game::new(1, server());
        let (carrier, is_broken) = Fragile::on(&game.network);
        game.adopt(client().connect_on(carrier, game.network.machine(), game.address()).unwrap());
        game.run(secs(1));
        is_broken.store(true, Relaxed);
        let client = &mut game.players[0].client;
        assert_times_out(&game.network, || {
            let result = if waits { client.wait_for_event(FRAME) } else { client.update() };
            (result, client.reason() == Some(&Reason::TimedOut))
        });
    }
}

#[test]
fn a_client_that_is_still_connecting_gives_up_on_a_broken_carrier() {
    let game = Game::new(1, server());
    let (carrier, is_broken) = Fragile::on(&game.network);
    is_broken.store(true, Relaxed);
    let mut client = client().connect_on(carrier, game.network.machine(), game.address()).unwrap();
    assert_times_out(&game.network, || {
        (client.update(), client.reason() == Some(&Reason::NoAnswer))
    });
}

#[cfg(feature = "net")]
#[test]
fn a_server_with_a_broken_carrier_drops_its_guests_and_serves_its_local_client() {
    let network = Network::new(1);
    let (carrier, is_broken) = Fragile::on(&network);
    let mut game = Game::on(&network, server().listen_on(carrier, network.machine()).unwrap());
    game.join(client(), distant());
    let local = game.server.connect_local(client()).unwrap();
    game.adopt(local);
    game.run(secs(1));
    is_broken.store(true, Relaxed);
    let (guest, server, local) = (game.id(0), &mut game.server, &mut game.players[1].client);
    assert_times_out(&network, || {
        server.send(local.id().unwrap(), Channel::ORDERED, "tick").unwrap();
        let result = server.update();
        local.update().unwrap();
        (result, server.client_info(guest).is_none())
    });
    assert_eq!(local.channel_stats(Channel::ORDERED).received_messages, 720);
}

#[test]
fn a_relay_and_a_session_time_out_on_broken_carriers() {
    for breaks_relay in [false, true] {
        let network = Network::new(1);
        let ((at_relay, relay_flag), (at_session, session_flag)) =
            (Fragile::on(&network), Fragile::on(&network));
        let mut relay = Relay::builder().listen_on(at_relay, network.machine()).unwrap();
        let builder = Session::<u8, ()>::builder("test");
        let mut session =
            builder.connect_on(at_session, network.machine(), relay.local_addr()).unwrap();
        while !session.is_connected() {
            network.advance(FRAME);
            relay.update().and(session.update()).unwrap();
        }
        if breaks_relay {
            relay_flag.store(true, Relaxed);
            assert_times_out(&network, || (relay.update(), relay.client_count() == 0));
        } else {
            session_flag.store(true, Relaxed);
            assert_times_out(&network, || (session.update(), session.reason().is_some()));
        }
    }
}

#[cfg(feature = "net")]
#[test]
fn a_local_client_and_its_server_outlast_any_stall_and_send_nothing_outside() {
    let mut game = Game::new(1, server());
    let local = game.server.connect_local(client()).unwrap();
    game.adopt(local);
    game.run(secs(1));
    for server_stalls in [true, false] {
        (game.server_runs, game.players[0].runs) = (!server_stalls, server_stalls);
        game.run(secs(600));
        (game.server_runs, game.players[0].runs) = (true, true);
        game.players[0].client.send(Channel::ORDERED, "still here").unwrap();
        game.run(secs(1));
    }
    assert_eq!(game.messages(game.id(0), Channel::ORDERED).len(), 2);
    assert_eq!(game.network.traffic(game.address()).sent_packets, 0);

    // The stalled server's queue of datagrams overflows, and it still hears the last one.
    let id = game.id(0);
    game.server_runs = false;
    game.run(secs(600));
    game.players.clear();
    game.server_runs = true;
    game.run(secs(1));
    assert_eq!(game.left(id), Some(&Reason::Quit));
}
