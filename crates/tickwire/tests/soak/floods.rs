//! Floods on real loopback sockets. The players keep playing, and a new one gets in.
//!
//! Each wait is for a count, so a loaded machine only makes these slower.

use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tickwire::{CallError, Channel, Client, ClientEvent, Entity, SendError, Server, ServerEvent};

use crate::games::ms;
use crate::games::state::game::{self, Body, Controls, Gun, Note};

/// It only keeps a failure from hanging.
const PATIENCE: Duration = Duration::from_secs(120);
const REPLY: u8 = 2;
const COOKIE: u8 = 3;
const STATUS: u8 = 6;

fn connect(server: SocketAddr) -> Client {
    let builder = Client::builder(game::protocol(60, 60)).timeout(PATIENCE);
    builder.send_queue_bytes(1 << 20).connect(server).unwrap()
}

struct Scene {
    server: Server,
    /// Each with the frames in which it had a newer tick, and the pings that have come back.
    players: Vec<(Client, u64, u64)>,
    calls: u64,
    /// The bytes of messages that are no pings.
    bulk_bytes: u64,
}

impl Scene {
    fn run_frame(&mut self) {
        self.server.wait().unwrap();
        while let Some(event) = self.server.poll_event() {
            match event {
                ServerEvent::Joined { client, .. } => {
                    let entity = self.server.world_mut().spawn((Body::default(), Gun::default()));
                    self.server.world_mut().control(entity, client);
                }
                ServerEvent::Message { client, message } if *message == *b"ping" => {
                    self.server.send(client, Channel::ORDERED, message).unwrap();
                }
                ServerEvent::Message { message, .. } => self.bulk_bytes += message.len() as u64,
                ServerEvent::Call { .. } => self.calls += 1,
                ServerEvent::Left { client, reason } => panic!("{client} left: {reason}"),
                _ => {}
            }
        }
        while let Some(mut tick) = self.server.next_tick() {
            game::step(&mut tick);
        }
        for (client, ticks, echoes) in &mut self.players {
            let before = client.latest_tick();
            client.update().unwrap();
            *ticks += u64::from(client.latest_tick() > before);
            client.set_input(&Controls { push: [1, 0], fire: true }).unwrap();
            while let Some(mut tick) = client.next_tick() {
                game::step(&mut tick);
            }
            let events = std::iter::from_fn(|| client.poll_event());
            *echoes += events.filter(|it| matches!(it, ClientEvent::Message(_))).count() as u64;
            assert_eq!(client.reason(), None);
            client.send(Channel::ORDERED, "ping").unwrap();
        }
    }

    /// Until every player has had so many more ticks, echoes and shots of its own.
    fn play(&mut self, more: u64, is_enough: impl Fn(&Self) -> bool) {
        let progress = |scene: &Self| {
            let counts = scene.players.iter().flat_map(|(client, ticks, echoes)| {
                let own = client.world().mine().find_map(|it| scene.server.world().get::<Gun>(it));
                [*ticks, *echoes, own.map_or(0, |gun| gun.shots.into())]
            });
            Vec::from_iter(counts)
        };
        let (start, before) = (Instant::now(), progress(self));
        while !is_enough(self)
            || progress(self).iter().zip(&before).any(|(new, old)| *new < old + more)
        {
            assert!(start.elapsed() < PATIENCE, "from {before:?} to {:?}", progress(self));
            self.run_frame();
        }
    }
}

struct RaiseOnDrop<'a>(&'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Runs a flood on a thread of its own. Each burst returns how many answers it got. The newcomer
/// calls once the answers or the bytes of bulk are `enough`, and plays through as much again.
fn withstand<B: FnMut() -> u64>(enough: u64, flood: impl FnOnce(SocketAddr) -> B + Send) -> Scene {
    let server = Server::builder(game::protocol(60, 60)).timeout(PATIENCE);
    let server = server.listen("127.0.0.1:0").unwrap();
    let address = server.local_addr();
    let players = vec![(connect(address), 0, 0), (connect(address), 0, 0)];
    let (mut scene, is_over, taken) = (
        Scene { server, players, calls: 0, bulk_bytes: 0 },
        AtomicBool::new(false),
        AtomicU64::new(0),
    );
    scene.play(1, |_| true);
    let (is_over, taken) = (&is_over, &taken);
    thread::scope(|scope| {
        let _stop = RaiseOnDrop(is_over);
        let flooder = scope.spawn(move || {
            let mut burst = flood(address);
            while !is_over.load(Relaxed) {
                taken.fetch_add(burst(), Relaxed);
                thread::sleep(ms(1));
            }
        });
        let has_taken = |scene: &Scene, amount| {
            assert!(!flooder.is_finished(), "the flood has stopped");
            taken.load(Relaxed) + scene.bulk_bytes >= amount
        };
        scene.play(30, |scene| has_taken(scene, enough));
        scene.players.push((connect(address), 0, 0));
        let so_far = taken.load(Relaxed) + scene.bulk_bytes;
        scene.play(30, |scene| has_taken(scene, so_far + enough));
    });
    println!("{taken:?} answers, {} bytes of bulk", scene.bulk_bytes);
    scene
}

fn socket(from: &str, to: SocketAddr) -> UdpSocket {
    let socket = UdpSocket::bind((from, 0)).unwrap();
    socket.connect(to).unwrap();
    socket.set_nonblocking(true).unwrap();
    socket
}

fn answers(socket: &UdpSocket) -> impl Iterator<Item = Vec<u8>> {
    let mut buffer = [0; 1200];
    std::iter::from_fn(move || socket.recv(&mut buffer).ok().map(|len| buffer[..len].to_vec()))
}

#[test]
fn junk_gets_no_answer_and_stops_nobody() {
    let scene = withstand(200, |server| {
        let (socket, mut rng) = (socket("127.0.0.1", server), ChaCha8Rng::seed_from_u64(1));
        let (mut junk, mut status) = ([0; 1500], b"\x05tkwr".to_vec());
        rng.fill(&mut junk[..]);
        status.resize(976, 0);
        move || {
            for _ in 0..200 {
                // Any kind of datagram, and often with the slot of a real player.
                junk[..8].fill_with(|| rng.random_range(0..5) / 4);
                junk[0] = rng.random();
                _ = socket.send(&junk[..rng.random_range(0..=1500)]);
            }
            // The answer shows that the server has read as far as this.
            _ = socket.send(&status);
            answers(&socket).inspect(|it| assert_eq!(it[0], STATUS)).count() as u64
        }
    });
    assert_eq!(scene.server.client_count(), 3);
}

/// Hellos that each have a new key. With `echoes_cookies` they go on to cost a key exchange.
fn handshakes(from: &'static str, echoes_cookies: bool) {
    let (start, replies) = (Instant::now(), &AtomicU64::new(0));
    let scene = withstand(10_000, |server| {
        let (socket, mut serial) = (socket(from, server), 0_u128);
        let hello = |key: &[u8], cookie: &[u8]| {
            let mut hello = [b"\x01tkwr\x02", key, &[9; 16], cookie].concat();
            hello.resize(128, 0);
            hello[54..56].copy_from_slice(&1200_u16.to_le_bytes());
            hello
        };
        move || {
            for _ in 0..100 {
                serial += 1;
                _ = socket.send(&hello(&serial.to_le_bytes(), &[]));
            }
            let heed = |answer: &Vec<u8>| match answer[0] {
                COOKIE if echoes_cookies => _ = socket.send(&hello(&answer[1..17], &answer[17..])),
                REPLY => _ = replies.fetch_add(1, Relaxed),
                kind => assert_eq!(kind, COOKIE),
            };
            answers(&socket).take(500).inspect(heed).count() as u64
        }
    });
    // One address has 96 joins under way at most, and each lasts for seconds.
    let (replies, most) = (replies.load(Relaxed), 96 * (start.elapsed().as_secs() + 1));
    assert!((1..=most).contains(&replies), "{replies} key exchanges");
    assert_eq!(scene.server.client_count(), 3);
}

#[test]
fn hellos_from_a_players_own_address_stop_nobody() {
    handshakes("127.0.0.1", false);
}

/// These use up their address's share of joins, and only Linux has a second loopback address at hand.
#[cfg(target_os = "linux")]
#[test]
fn hellos_that_echo_their_cookies_stop_nobody() {
    handshakes("127.0.0.2", true);
}

#[test]
fn a_client_that_sends_all_it_can_stops_nobody() {
    let start = Instant::now();
    let scene = withstand(2 << 20, |server| {
        let mut client = connect(server);
        move || {
            client.update().unwrap();
            while client.poll_event().is_some() {}
            if !client.is_connected() {
                return 0;
            }
            for (channel, len) in
                [(Channel::UNRELIABLE, 20), (Channel::UNORDERED, 100), (Channel::ORDERED, 50_000)]
            {
                let data = vec![0; len];
                let refusal = (0..).find_map(|_| client.send(channel, &data).err());
                assert!(matches!(refusal, Some(SendError::QueueFull { .. })), "{refusal:?}");
            }
            let refusal = (0..).find_map(|_| client.call(&Note(0, Entity::NONE)).err());
            assert!(matches!(refusal, Some(CallError::TooFast(_))), "{refusal:?}");
            client.flush();
            0
        }
    });
    let most = 100 * (start.elapsed().as_secs() + 3);
    assert!((1..=most).contains(&scene.calls), "{} calls", scene.calls);
    assert_eq!(scene.server.client_count(), 4);
}
