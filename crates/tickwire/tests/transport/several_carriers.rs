//! One server on carriers of different sizes, and sleeping on all of them at once.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

use tickwire::net::System;
use tickwire::transport::{Carrier, CarrierId, Route};
use tickwire::{
    Ban, Caller, Channel, Client, ClientEvent, Protocol, Reason, Server, ServerEvent, Wire,
};

use crate::game::*;

#[derive(Default)]
struct Inbox {
    datagrams: Mutex<VecDeque<Vec<u8>>>,
    waker: Mutex<Option<Waker>>,
    /// How often it was read and found empty.
    idle_reads: AtomicUsize,
}

/// One end of a lossless pipe that has no addresses.
struct Pipe {
    own: Arc<Inbox>,
    peer: Arc<Inbox>,
    size: usize,
}

const PEER: u64 = 76_561_197_960_287_930;

fn pipe(sizes: [usize; 2]) -> [Pipe; 2] {
    let inboxes: [Arc<Inbox>; 2] = Default::default();
    [0, 1].map(|end| Pipe {
        own: inboxes[end].clone(),
        peer: inboxes[1 - end].clone(),
        size: sizes[end],
    })
}

impl Carrier for Pipe {
    fn max_datagram_bytes(&self) -> usize {
        self.size
    }

    fn send(&mut self, to: Route, datagram: &[u8]) {
        assert!(
            to.peer_id() == Some(PEER) && datagram.len() <= self.size,
            "{} bytes",
            datagram.len()
        );
        self.peer.datagrams.lock().unwrap().push_back(datagram.to_vec());
        if let Some(waker) = &*self.peer.waker.lock().unwrap() {
            waker.wake_by_ref();
        }
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        let Some(datagram) = self.own.datagrams.lock().unwrap().pop_front() else {
            self.own.idle_reads.fetch_add(1, Relaxed);
            return Ok(None);
        };
        // Only the hello is sent before the sizes are agreed, and it is small.
        assert!(datagram.len() <= self.size, "{} bytes", datagram.len());
        buffer[..datagram.len()].copy_from_slice(&datagram);
        Ok(Some((datagram.len(), Route::peer(PEER))))
    }

    fn set_waker(&mut self, waker: Waker) -> bool {
        *self.own.waker.lock().unwrap() = Some(waker);
        true
    }
}

#[derive(Wire, Debug, Clone, PartialEq)]
struct Noise(Vec<u8>);

fn join_by_pipe(game: &mut Game, sizes: [usize; 2]) -> (CarrierId, usize) {
    let [at_server, at_client] = pipe(sizes);
    let carrier = game.server.add_carrier(at_server).unwrap();
    let client = game.builder().connect_to_peer(at_client, game.network.machine(), PEER);
    (carrier, game.adopt(client.unwrap()))
}

#[test]
fn every_kind_of_data_fits_each_clients_own_datagram_size() {
    let protocol = Protocol::builder("test").component::<Noise>().event::<Burst>();
    let protocol = protocol.call::<Order>(Caller::Anyone).build().unwrap();
    let mut game = Game::new(1, Server::builder(protocol));
    game.pace = Pace::WhenDue;
    game.add(game.builder(), distant());
    for sizes in [[1000, 1000], [1000, 1200], [1400, 1100]] {
        join_by_pipe(&mut game, sizes);
    }
    let builder = game.builder();
    let local = game.server.connect_local(builder).unwrap();
    game.adopt(local);
    game.run_until(secs(5), |game| game.clients().all(Client::is_connected));

    let entities =
        Vec::from_iter((0..300).map(|it| game.world().spawn(Noise(pattern(it, it * 5)))));
    let lengths = [1, 940, 960, 990, 1130, 1160, 50_000, 3 * MIB];
    for len in lengths {
        game.server.broadcast(Channel::ORDERED, pattern(len, len)).unwrap();
        for player in &mut game.players {
            player.client.send(Channel::ORDERED, pattern(len, len)).unwrap();
        }
    }
    game.server.call(tickwire::To::ALL, &Order(pattern(1, 5000))).unwrap();
    game.run_until(secs(60), |game| {
        game.players.iter().all(|player| {
            let both_ways =
                [player.messages(Channel::ORDERED), game.messages(player.id(), Channel::ORDERED)];
            both_ways.iter().all(|messages| messages.len() == lengths.len())
        })
    });
    let mut bursts = 0..3;
    game.run_with(secs(3), |tick| {
        if bursts.next().is_some() {
            (0..5).for_each(|seed| tick.emit_to_all(Burst(pattern(seed, 400))));
        }
    });

    let sent = lengths.map(|len| pattern(len, len));
    for player in &game.players {
        assert!(
            player.messages(Channel::ORDERED) == sent
                && game.messages(player.id(), Channel::ORDERED) == sent
        );
        assert!(
            entities
                .iter()
                .all(|&it| player.client.world().get::<Noise>(it) == game.server.world().get(it))
        );
        assert_eq!(player.calls()[0].get::<Order>().unwrap().0, pattern(1, 5000));
        assert_eq!(player.shown().count(), 15);
    }
}

#[derive(Wire)]
struct Burst(Vec<u8>);

#[derive(Wire)]
struct Order(Vec<u8>);

#[test]
fn a_carrier_that_is_too_small_is_refused() {
    let [end, _] = pipe([999, 999]);
    let error = Game::new(1, server()).server.add_carrier(end).unwrap_err().to_string();
    assert!(error.contains("999") && error.contains("1000"), "{error}");
}

#[test]
fn a_ban_covers_a_peer_on_its_own_carrier_alone() {
    let mut game = Game::new(1, server());
    let [(carrier, rude), (_, namesake)] = [(); 2].map(|()| join_by_pipe(&mut game, [1200; 2]));
    game.run_until(secs(5), |game| game.clients().all(Client::is_connected));
    let route = game.info(rude).route();
    assert_eq!((route.carrier(), route.peer_id()), (carrier, Some(PEER)));

    assert_eq!(game.server.ban_client(game.id(rude), "rude"), Some(Ban::Peer(carrier, PEER)));
    game.run(secs(2));
    assert_eq!(game.players[rude].ending(), Some(&Reason::Banned("rude".into())));
    assert!(game.players[namesake].client.is_connected());
}

/// Runs a client on its own thread. It idles for `pause`, sends a ping, and returns the echo.
fn echo_through(mut client: Client, pause: Duration) -> std::thread::JoinHandle<String> {
    std::thread::spawn(move || {
        let (start, mut has_sent) = (Instant::now(), false);
        loop {
            client
                .wait_for_event(if has_sent {
                    secs(30)
                } else {
                    pause.saturating_sub(start.elapsed())
                })
                .unwrap();
            match client.poll_event() {
                Some(ClientEvent::Message(echo)) => return echo.text(),
                Some(ClientEvent::Refused(why) | ClientEvent::Disconnected(why)) => panic!("{why}"),
                _ if !has_sent && start.elapsed() >= pause => {
                    client.send(Channel::ORDERED, "ping").unwrap();
                    has_sent = true;
                }
                _ => {}
            }
        }
    })
}

#[test]
fn a_server_sleeps_on_udp_a_pipe_and_a_local_client_at_once() {
    let mut server = server().listen("127.0.0.1:0").unwrap();
    let [at_server, at_client] = pipe([1000; 2]);
    let inbox = at_server.own.clone();
    server.add_carrier(at_server).unwrap();
    let clients = [
        client().connect(server.local_addr()),
        client().connect_to_peer(at_client, System::new(), PEER),
        server.connect_local(client()),
    ];
    let threads = clients.map(|client| echo_through(client.unwrap(), secs(3)));

    let (start, mut left) = (Instant::now(), 0);
    while left < 3 {
        assert!(start.elapsed() < secs(60));
        server.wait_for_event(secs(30)).unwrap();
        match server.poll_event() {
            Some(ServerEvent::Message { client, message }) => {
                server.send(client, Channel::ORDERED, message).unwrap()
            }
            Some(ServerEvent::Left { .. }) => left += 1,
            _ => {}
        }
    }
    assert!(threads.into_iter().all(|thread| thread.join().unwrap() == "ping"));
    // It wakes for the handshakes and for each ping of an idle connection. Polling would take 500 a second.
    let wakes = inbox.idle_reads.load(Relaxed) as u64;
    assert!(wakes < 100 + 40 * start.elapsed().as_secs(), "{wakes} wake-ups");
}

#[test]
fn a_server_and_a_client_can_be_awaited_on_one_thread() {
    let mut server = server().listen("127.0.0.1:0").unwrap();
    let [at_server, _unused] = pipe([1200; 2]);
    let inbox = at_server.own.clone();
    server.add_carrier(at_server).unwrap();
    let mut client = client().connect(server.local_addr()).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.spawn(async move {
        loop {
            server.wait_for_event_async(Duration::MAX).await.unwrap();
            if let Some(ServerEvent::Message { client, message }) = server.poll_event() {
                server.send(client, Channel::ORDERED, message).unwrap();
            }
        }
    });
    let start = Instant::now();
    let echo = runtime.block_on(async {
        while start.elapsed() < secs(1) {
            client.wait_for_event_async(secs(1)).await.unwrap();
            client.poll_event();
        }
        client.send(Channel::ORDERED, "ping").unwrap();
        loop {
            client.wait_for_event_async(secs(30)).await.unwrap();
            match client.poll_event() {
                Some(ClientEvent::Message(echo)) => break echo,
                other => assert!(matches!(other, None | Some(ClientEvent::Connected)), "{other:?}"),
            }
        }
    });
    assert_eq!(&echo[..], b"ping");
    let wakes = inbox.idle_reads.load(Relaxed) as u64;
    assert!(wakes < 50 + 20 * start.elapsed().as_secs(), "{wakes} wake-ups");
}
