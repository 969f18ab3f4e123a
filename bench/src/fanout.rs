//! `fanout`: what a connection costs a server, on real sockets at a real 60 Hz.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tickwire::net::{System, Udp};
use tickwire::sim::{Link, Network};
use tickwire::transport::{Carrier, Route};
use tickwire::{Client, Protocol, Server};

use crate::measure::{Cost, percentile};
use crate::peers::{End, Kind, Library, PlainSocket};
use crate::report::Report;
use crate::stage::{DOWN_BYTES, TICKS_PER_SEC, UP_BYTES};

const CLIENTS: usize = 128;
const IDLE_CLIENTS: usize = 4096;
const TICK: Duration = Duration::from_nanos(1_000_000_000 / TICKS_PER_SEC);
const WARM_UP_TICKS: usize = 60;
const MEASURED_TICKS: usize = 120;
/// The libraries take turns, and the median round counts, so a busy moment hurts none of them.
const ROUNDS: usize = 7;

/// Each is per client and tick.
struct Figures {
    micros: f64,
    overhead_down: f64,
    overhead_up: f64,
    allocations: f64,
}

pub fn run() -> Result<Report> {
    let libraries = [
        ("", Library::Tickwire),
        ("chacha_", Library::TickwireChaCha),
        ("bare_", Library::Bare),
        ("enet_", Library::Enet),
        ("quinn_", Library::QuinnCubic),
        ("renet_", Library::RENET),
    ];
    let mut rounds = libraries.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((_, library), rounds) in libraries.iter().zip(&mut rounds) {
            rounds.push(play(*library)?);
        }
    }
    let mut report = Report::default();
    for ((prefix, _), rounds) in libraries.iter().zip(&rounds) {
        report.add(format!("{prefix}micros"), median(rounds, |it| it.micros));
        report.add(format!("{prefix}overhead_down"), median(rounds, |it| it.overhead_down));
        report.add(format!("{prefix}overhead_up"), median(rounds, |it| it.overhead_up));
        report.add(format!("{prefix}allocations"), median(rounds, |it| it.allocations));
    }
    let micros = rounds.map(|rounds| median(&rounds, |it| it.micros));
    let named = Vec::from_iter(libraries.iter().map(|(prefix, _)| prefix).zip(micros));
    let (ours, peers) = named.split_at(2);
    for (prefix, micros) in ours {
        for (peer, theirs) in peers {
            report.add(format!("{prefix}cpu_vs_{}", peer.trim_end_matches('_')), micros / theirs);
        }
    }
    report.add("kib_per_connection", kib_per_idle_connection()?);
    report.target("overhead_down", 24.0);
    report.target("overhead_up", 28.0);
    report.target("cpu_vs_bare", 1.25);
    report.target("cpu_vs_quinn", 0.999);
    report.target("cpu_vs_renet", 0.33);
    report.target("kib_per_connection", 32.0);
    Ok(report)
}

/// What a plain socket costs a server in this workload, in µs per client and tick.
#[cfg(feature = "worlds")]
pub fn bare_micros() -> Result<f64> {
    Ok(play(Library::Bare)?.micros)
}

fn median(rounds: &[Figures], figure: impl Fn(&Figures) -> f64) -> f64 {
    percentile(&mut rounds.iter().map(figure).collect::<Vec<_>>(), 0.5)
}

/// A client's socket that adds up the bytes down and up, so the server's is left as it is.
struct Counted(PlainSocket, Arc<[AtomicU64; 2]>);

impl Carrier for Counted {
    fn local_addr(&self) -> SocketAddr {
        self.0.local_addr()
    }

    fn send(&mut self, to: Route, datagram: &[u8]) {
        self.1[1].fetch_add(datagram.len() as u64, Relaxed);
        self.0.send(to, datagram);
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Option<(usize, Route)>> {
        let received = self.0.receive(buffer)?;
        self.1[0].fetch_add(received.map_or(0, |(len, _)| len as u64), Relaxed);
        Ok(received)
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        self.0.wait(timeout)
    }
}

/// Each listens on every address, as real servers do. tickwire brings its own socket, as it does for its users.
fn start_server(library: Library) -> Result<(SocketAddr, Box<dyn End>)> {
    if matches!(library, Library::Tickwire | Library::TickwireChaCha) {
        let socket = Udp::listen("0.0.0.0:0")?;
        let address = (Ipv4Addr::LOCALHOST, socket.local_addr().port()).into();
        return Ok((address, library.start(socket, System::new(), None)?));
    }
    let socket = PlainSocket::listen()?;
    Ok((socket.local_addr(), library.start(socket, System::new(), None)?))
}

fn play(library: Library) -> Result<Figures> {
    let (address, mut server) = start_server(library)?;
    let bytes = Arc::<[AtomicU64; 2]>::default();
    let start = |_| {
        library.start(
            Counted(PlainSocket::new()?, Arc::clone(&bytes)),
            System::new(),
            Some(address),
        )
    };
    let mut clients = (0..CLIENTS).map(start).collect::<Result<Vec<_>>>()?;
    let (down, up) = ([1; DOWN_BYTES], [2; UP_BYTES]);
    let (mut cost, mut arrived_down, mut arrived_up) = (Cost::default(), 0, 0);
    let (began, mut played) = (Instant::now(), 0);
    while played < WARM_UP_TICKS + MEASURED_TICKS {
        let tick_start = Instant::now();
        let is_playing =
            server.peer_count() == CLIENTS && clients.iter().all(|client| client.peer_count() == 1);
        ensure!(is_playing || began.elapsed().as_secs() < 20, "{library:?} did not connect");
        if played == WARM_UP_TICKS {
            (cost, arrived_down, arrived_up) = Default::default();
            bytes.iter().for_each(|count| count.store(0, Relaxed));
        }
        played += usize::from(is_playing);
        for client in &mut clients {
            client.receive(&mut |_, message| arrived_down += usize::from(message == down))?;
            if is_playing {
                client.send(0, Kind::Unreliable, &up);
            }
            client.flush()?;
        }
        cost.add(|| {
            server.receive(&mut |_, message| arrived_up += usize::from(message == up))?;
            for peer in (0..CLIENTS).filter(|_| is_playing) {
                server.send(peer, Kind::Unreliable, &down);
            }
            server.flush()
        })?;
        std::thread::sleep(TICK.saturating_sub(tick_start.elapsed()));
    }
    let sent = CLIENTS * MEASURED_TICKS;
    // ENet drops unreliable messages when the round trip varies.
    let least = if library == Library::Enet { sent / 2 } else { sent };
    ensure!(
        arrived_down.min(arrived_up) >= least,
        "{library:?}: of {sent} messages, {arrived_down} arrived down and {arrived_up} up"
    );
    let [bytes_down, bytes_up] = [0, 1].map(|index| bytes[index].load(Relaxed) as f64);
    Ok(Figures {
        micros: cost.cpu.as_secs_f64() * 1e6 / sent as f64,
        overhead_down: bytes_down / arrived_down as f64 - DOWN_BYTES as f64,
        overhead_up: bytes_up / arrived_up as f64 - UP_BYTES as f64,
        allocations: cost.allocations as f64 / sent as f64,
    })
}

/// The heap that a server gives back when it is dropped, after its clients have idled for 10 s.
fn kib_per_idle_connection() -> Result<f64> {
    let (network, protocol) = (Network::new(1), Protocol::builder("bench").build()?);
    let mut server = network.listen(Server::builder(protocol.clone()).max_clients(IDLE_CLIENTS))?;
    let (mut clients, mut idle_ticks) = (Vec::new(), 0);
    while idle_ticks < 10 * TICKS_PER_SEC {
        for _ in 0..(IDLE_CLIENTS - clients.len()).min(8) {
            clients.push(network.connect(Client::builder(protocol.clone()), server.local_addr())?);
        }
        idle_ticks += u64::from(clients.len() == IDLE_CLIENTS);
        clients.iter_mut().try_for_each(Client::update)?;
        server.update()?;
        while server.poll_event().is_some() {}
        network.advance(TICK);
    }
    ensure!(server.client_count() == IDLE_CLIENTS, "{} clients joined", server.client_count());
    // Its goodbyes must not take up memory in the network.
    network.set_link(server.local_addr(), Link::dead());
    let mut cost = Cost::default();
    cost.add(|| drop(server));
    Ok(-cost.heap_bytes as f64 / 1024.0 / IDLE_CLIENTS as f64)
}
