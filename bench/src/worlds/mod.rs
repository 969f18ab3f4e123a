//! `swarm` and `crowd`: what it costs to replicate a large world.

mod herd;
mod ours;
mod replicon;

use anyhow::Result;

use self::herd::{Herd, Shape};
use crate::report::Report;

const TICKS_PER_SEC: u32 = 30;
/// The ticks that no figure counts.
const SKIPPED_TICKS: u32 = 10 * TICKS_PER_SEC;
const ROUNDS: u32 = 10;
const SEED: u64 = 1;

/// One run.
#[derive(Debug, Clone, Copy)]
struct Setup {
    entities: usize,
    shape: Shape,
    clients: usize,
    mixed: bool,
    measured_ticks: u32,
}

impl Setup {
    /// The ticks from a snapshot to the first that can know of its acknowledgement.
    fn lag(&self, client: usize) -> u32 {
        if self.mixed { 2 + client as u32 % 8 } else { 3 }
    }

    /// Each way.
    fn loss(&self) -> f64 {
        if self.mixed { 0.02 } else { 0.0 }
    }

    fn herd(&self) -> Herd {
        let followed = if let Shape::Plane { .. } = self.shape { self.clients } else { 0 };
        Herd::new(self.entities, self.shape, followed, SEED)
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Figures {
    /// Per client and tick.
    bytes: f64,
    /// Of the server's CPU, per tick.
    millis: f64,
    server_mib: f64,
    /// The entities that a client holds at the end.
    seen: f64,
}

/// A game that has come to its first measured tick.
trait Run {
    fn tick(&mut self) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<Figures>;
}

/// Measures two runs in turns, so that a machine whose speed varies treats both alike.
fn in_turns(
    ticks: u32,
    mut runs: [Box<dyn Run>; 2],
    mut each_round: impl FnMut() -> Result<()>,
) -> Result<[Figures; 2]> {
    for _ in 0..ROUNDS {
        for run in &mut runs {
            (0..ticks / ROUNDS).try_for_each(|_| run.tick())?;
        }
        each_round()?;
    }
    let [first, second] = runs;
    Ok([first.finish()?, second.finish()?])
}

/// Ours, and replicon's.
fn side_by_side(setup: Setup) -> Result<[Figures; 2]> {
    let links = if setup.mixed { "mixed" } else { "equal" };
    eprintln!("{} entities, {} clients, {links} links...", setup.entities, setup.clients);
    in_turns(setup.measured_ticks, [ours::start(setup)?, replicon::start(setup)?], || Ok(()))
}

pub fn swarm() -> Result<Report> {
    let mut report = Report::default();
    for (prefix, mixed, bytes_target, cpu_target) in
        [("", false, 0.14, 0.025), ("mixed_", true, 0.22, 0.07)]
    {
        let small = Setup {
            entities: 1000,
            shape: Shape::Cube,
            clients: 16,
            mixed,
            measured_ticks: 30 * TICKS_PER_SEC,
        };
        let large =
            Setup { entities: 10_000, clients: 128, measured_ticks: 2 * TICKS_PER_SEC, ..small };
        let large = side_by_side(large)?;
        let millis = large.map(|figures| figures.millis);
        let bytes = side_by_side(small)?.map(|figures| figures.bytes);
        for (figure, ratio, [ours, theirs], target) in
            [("bytes", "bytes", bytes, bytes_target), ("server_ms", "cpu", millis, cpu_target)]
        {
            report.add(format!("{prefix}{figure}"), ours);
            report.add(format!("{prefix}replicon_{figure}"), theirs);
            report.add(format!("{prefix}{ratio}_vs_replicon"), ours / theirs);
            report.target(&format!("{prefix}{ratio}_vs_replicon"), target);
        }
        report.add(format!("{prefix}large_bytes_vs_replicon"), large[0].bytes / large[1].bytes);
    }
    Ok(report)
}

pub fn crowd() -> Result<Report> {
    let plane = |side| Shape::Plane { side, view_distance: 146.0 };
    let large = Setup {
        entities: 50_000,
        shape: plane(4096.0),
        clients: 1000,
        mixed: true,
        measured_ticks: 10 * TICKS_PER_SEC,
    };
    let small =
        Setup { entities: 5000, shape: plane(4096.0 / 10_f32.sqrt()), clients: 100, ..large };
    let (runs, mut bare) = ([ours::start(small)?, ours::start(large)?], 0.0);
    let measure_bare =
        || crate::fanout::bare_micros().map(|micros| bare += micros / f64::from(ROUNDS));
    let [small, figures] = in_turns(large.measured_ticks, runs, measure_bare)?;
    let micros = figures.millis * 1000.0 / large.clients as f64;
    let mut report = Report::default();
    report.add("entities_seen", figures.seen);
    report.add("server_ms", figures.millis);
    report.add("small_server_ms", small.millis);
    report.add("micros_per_client", micros);
    report.add("bare_micros", bare);
    for (key, value, target) in [
        ("cpu_vs_bare", micros / bare, 7.0),
        ("growth", figures.millis / small.millis, 13.0),
        ("server_mib", figures.server_mib, 400.0),
        ("bytes_per_client", figures.bytes, 220.0),
    ] {
        report.add(key, value);
        report.target(key, target);
    }
    Ok(report)
}
