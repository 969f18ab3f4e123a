//! What a hostile machine or relay can send, which no public call lets a test do.

use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::entry::Entry;
use super::message::{CONTROL, INPUTS, Roster, ToRelay, ToSession, channels, pack};
use super::terms::{Build, MatchSetup, RoomChoice, RoomRequest, Rules};
use super::types::Types;
use super::{PlayerId, Relay, Session, SessionEvent};
use crate::endpoint::{
    ClientConfig, ClientEndpoint, Destination, Io, ServerConfig, ServerEndpoint,
    ServerEndpointEvent,
};
use crate::sim::Network;
use crate::transport::{MessageBytes, PayloadKind, Route};
use crate::wire::bytes::put_varint;
use crate::{Channel, Reason, SendError};

fn io(network: &Network) -> Io {
    Io::new(network.socket(), network.machine(), Duration::ZERO).unwrap()
}

/// A machine that has joined a room, and sends whatever the test says.
struct Rogue(ClientEndpoint);

impl Rogue {
    fn join(network: &Network, relay: &Relay) -> Self {
        let request = RoomRequest {
            build: Some(build()),
            rules: RULES,
            room: RoomChoice::Any(String::new()),
            players: 1,
            prefers_replay: false,
            is_rejoining: false,
        };
        let mut config = ClientConfig::new("test".into(), 0, channels());
        config.credentials.payload = request.to_payload();
        let relay = Destination::Route(Route::new(relay.local_addr()));
        Self(ClientEndpoint::new(config, io(network), relay).unwrap())
    }

    fn update(&mut self) {
        self.0.receive().unwrap();
        while self.0.poll_event().is_some() {}
        while self.0.connection_mut().next_arrival().is_some() {}
        self.0.transmit();
    }

    fn send(&mut self, channel: Channel, bytes: Vec<u8>) -> Result<(), SendError> {
        self.0.send(channel, MessageBytes::Borrowed(&bytes), false).map(drop)
    }

    fn reason(&self) -> Option<&Reason> {
        self.0.connection().reason()
    }
}

const FRAME: Duration = Duration::from_millis(16);
const RULES: Rules = Rules {
    max_players: 4,
    max_spectators: 4,
    max_wait_ms: 100,
    checksum_interval: 1,
    allows_late_join: true,
    anyone_pauses: true,
};

type Input = (u8, Vec<bool>);

fn build() -> Build {
    Build::new("test", 0, "", 60, &types())
}

fn types() -> Types {
    Types::new::<Input, u64>(None, None).unwrap()
}

/// Mostly small numbers, which get further into a parser.
fn junk(random: &mut ChaCha8Rng) -> Vec<u8> {
    let mask = [1, 7, 15, 255][random.random_range(0..4)];
    (0..random.random_range(1..24)).map(|_| random.random::<u8>() & mask).collect()
}

fn play(session: &mut Session<Input, u64>, state: &mut u64) -> Vec<SessionEvent> {
    session.update().unwrap();
    while let Some(turn) = session.next_tick(state) {
        *state = turn
            .players()
            .iter()
            .fold(*state, |sum, it| sum.rotate_left(5) ^ u64::from(it.input().0));
    }
    std::iter::from_fn(|| session.poll_event()).collect()
}

/// Two honest players, and a third machine that is a bare client.
struct Table {
    network: Network,
    relay: Relay,
    honest: [(Session<Input, u64>, u64); 2],
    rogue: Rogue,
}

impl Table {
    fn new(seed: u64) -> Self {
        let mut table = Self::gather(seed, Duration::from_millis(100));
        table.run(90);
        assert!(table.rogue.0.is_connected() && table.honest[0].0.is_started());
        table
    }

    /// The rogue has yet to join.
    fn gather(seed: u64, max_wait: Duration) -> Self {
        let network = Network::new(seed);
        let relay = network.relay(Relay::builder()).unwrap();
        let join = || {
            network.session(
                Session::builder("test").only_master_pauses().max_wait(max_wait).start_with(3),
                relay.local_addr(),
            )
        };
        let (honest, rogue) =
            ([(); 2].map(|()| (join().unwrap(), 0)), Rogue::join(&network, &relay));
        let mut table = Self { network, relay, honest, rogue };
        (0..10).for_each(|_| table.run_honest());
        table
    }

    fn run_honest(&mut self) {
        self.network.advance(FRAME);
        self.relay.update().unwrap();
        self.honest.iter_mut().for_each(|(session, state)| _ = play(session, state));
    }

    fn run(&mut self, frames: u32) {
        for _ in 0..frames {
            self.run_honest();
            self.rogue.update();
        }
    }

    fn assert_the_honest_play_on(&mut self, seed: u64) {
        let before = self.honest[1].0.tick().get();
        self.run(60);
        assert!(self.honest[1].0.tick().get() > before + 45, "seed {seed}");
        self.honest[0].0.pause().unwrap();
        self.run(20);
        assert_eq!(self.honest[0].0.checksum(), self.honest[1].0.checksum(), "seed {seed}");
    }
}

#[test]
fn junk_from_one_machine_harms_no_other() {
    let (mut random, mut removed) = (ChaCha8Rng::seed_from_u64(1), 0);
    for seed in 0..300 {
        let mut table = Table::new(seed);
        match (seed % 3, junk(&mut random)) {
            (0, bytes) => _ = table.rogue.send(CONTROL, bytes),
            (1, bytes) => _ = table.rogue.send(INPUTS, [&[0], &bytes[..]].concat()),
            (_, bytes) => {
                table.rogue.0.connection_mut().send_payload(PayloadKind::Lockstep, 0, &bytes)
            }
        }
        table.assert_the_honest_play_on(seed);
        removed += usize::from(matches!(table.rogue.reason(), Some(Reason::ProtocolViolation(_))));
    }
    assert!((50..290).contains(&removed), "{removed}");
}

#[test]
fn a_machine_cannot_give_the_masters_orders_or_flood_the_room() {
    let mut table = Table::new(1);
    for order in [ToRelay::Kick(PlayerId(0), String::new()), ToRelay::Pause(true)] {
        table.rogue.send(CONTROL, pack(&order)).unwrap();
    }
    table.run(10);
    assert!(table.honest[0].0.is_connected() && table.honest[0].0.lobby().paused_by().is_none());
    (0..2_000).for_each(|_| _ = table.rogue.send(CONTROL, pack(&ToRelay::Message(vec![7; 10]))));
    table.run(60);
    assert!(
        matches!(table.rogue.reason(), Some(Reason::Kicked(why)) if why.contains("a second at most"))
    );
    table.assert_the_honest_play_on(1);
}

#[test]
fn a_machine_that_is_always_nearly_too_late_cannot_slow_the_match_for_long() {
    for (max_wait_ms, frames_per_input) in [(500, 12), (2_000, 90), (1_000, 2)] {
        let mut table = Table::gather(1, Duration::from_millis(max_wait_ms));
        while !table.honest[0].0.is_started() {
            table.run(1);
        }
        table.run(3);
        let mut sent = 0;
        let mut drag = |table: &mut Table, frames: u32| {
            for _ in 0..frames / frames_per_input {
                let mut chunk = Vec::new();
                put_varint(&mut chunk, sent);
                Entry::EndOfTick.put(&mut chunk);
                table.rogue.send(INPUTS, chunk).unwrap();
                table.run(frames_per_input);
                sent += 1;
            }
            table.honest[0].0.tick().get()
        };
        let (before, after) = (drag(&mut table, 360), drag(&mut table, 900));
        // At full speed, 900 frames are 864 ticks.
        assert!(after - before > 750, "{} ticks with a wait of {max_wait_ms}", after - before);
        assert!(table.rogue.0.is_connected());
    }
}

#[test]
fn junk_from_a_relay_is_played_or_ends_the_session() {
    let (mut random, mut ended, mut played) = (ChaCha8Rng::seed_from_u64(1), 0, 0);
    for seed in 0..900 {
        let network = Network::new(seed);
        let config = ServerConfig::new("test".into(), 0, channels());
        let mut relay = ServerEndpoint::new(config, io(&network)).unwrap();
        let address = relay.io().local_addr();
        let (mut session, mut state) =
            (network.session(Session::builder("test").rollback(4), address).unwrap(), 0);
        for _ in 0..40 {
            network.advance(FRAME);
            relay.receive().unwrap();
            while let Some(event) = relay.poll_event() {
                let ServerEndpointEvent::Joined { client, .. } = event else { continue };
                let schema = types().schema.to_bytes();
                let setup = MatchSetup {
                    build: build(),
                    checksum_interval: random.random_range(0..3),
                    seed: [1, 2],
                    settings: Vec::new(),
                    schema,
                };
                let keyframe = (seed % 9 == 0).then(|| junk(&mut random));
                for message in [
                    ToSession::Welcome {
                        room: "\x1b".into(),
                        players: vec![PlayerId(0)],
                        rules: RULES,
                        roster: Roster::default(),
                    },
                    ToSession::Begin { setup, is_fresh: true, keyframe },
                ] {
                    relay.send_to([client], CONTROL, &pack(&message)).unwrap();
                }
                match (seed % 3, junk(&mut random)) {
                    (0, bytes) => _ = relay.send_to([client], CONTROL, &bytes),
                    (1, bytes) => {
                        _ = relay.send_to([client], INPUTS, &[&[0, 2, 0, 0], &bytes[..]].concat())
                    }
                    (_, bytes) => relay.connection_mut(client).unwrap().send_payload(
                        PayloadKind::Lockstep,
                        0,
                        &bytes,
                    ),
                }
            }
            relay.transmit(|_| 0);
            play(&mut session, &mut state);
        }
        assert!(!session.lobby().room().contains('\x1b'));
        ended += usize::from(matches!(session.reason(), Some(Reason::ProtocolViolation(_))));
        played += usize::from(session.confirmed_tick().get() > 0);
    }
    assert!(ended > 100 && played > 30, "{ended} ended, and {played} played");
}

#[test]
fn machines_that_hoard_inputs_are_removed_once_the_relay_holds_128_mib() {
    const ROGUES: u8 = 160;
    let network = Network::new(1);
    let mut relay = network.relay(Relay::builder().max_input_rate(1 << 20)).unwrap();
    let honest = Session::builder("test").max_players(ROGUES + 1).start_with(ROGUES + 1);
    let (mut honest, mut state) = (network.session(honest, relay.local_addr()).unwrap(), 0);
    let mut run = |relay: &mut Relay, rogues: &mut [Rogue], frames: u32| {
        for _ in 0..frames {
            network.advance(FRAME);
            relay.update().unwrap();
            play(&mut honest, &mut state);
            rogues.iter_mut().for_each(Rogue::update);
        }
        assert!(honest.is_connected());
    };
    run(&mut relay, &mut [], 20);
    let join = |_| Rogue::join(&network, &relay);
    let mut rogues = Vec::from_iter((0..ROGUES).map(join));
    run(&mut relay, &mut rogues, 120);

    // The first byte of each stream never comes, so the rest has to wait.
    let segment = [vec![1], vec![0; 1_000_000]].concat();
    rogues.iter_mut().for_each(|rogue| rogue.send(INPUTS, segment.clone()).unwrap());
    run(&mut relay, &mut rogues, 900);
    let reasons = Vec::from_iter(rogues.iter().filter_map(Rogue::reason));
    assert!(reasons.iter().all(|it| it.to_string().contains("no room left")), "{reasons:?}");
    assert_eq!(usize::from(ROGUES) - reasons.len(), (128 << 20) / 1_000_000);
}
