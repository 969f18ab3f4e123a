//! `swarm` and `crowd`: what it costs to replicate a large world.

mod ours;
mod replicon;

use anyhow::Result;

use crate::herd::{Herd, Shape, TICKS_PER_SEC};
use crate::report::Report;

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
    /// `None` leaves it to the library.
    threads: Option<usize>,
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
    wall_millis: f64,
    /// Of all ticks from the first, and of those that are measured.
    worst_millis: f64,
    worst_steady_millis: f64,
    median_millis: f64,
    allocations: f64,
    /// Of one client's update, and of another's with a view.
    client_millis: f64,
    view_millis: f64,
    worst_view_millis: f64,
    server_mib: f64,
    /// The entities that a client holds at the end.
    seen: f64,
}

/// A game that has come to its first measured tick.
trait Run {
    fn tick(&mut self) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<Figures>;
}

/// Measures runs in turns, so that a machine whose speed varies treats all alike.
fn in_turns<const N: usize>(
    ticks: u32,
    mut runs: [Box<dyn Run>; N],
    mut each_round: impl FnMut() -> Result<()>,
) -> Result<[Figures; N]> {
    for _ in 0..ROUNDS {
        for run in &mut runs {
            (0..ticks / ROUNDS).try_for_each(|_| run.tick())?;
        }
        each_round()?;
    }
    let figures = runs.into_iter().map(Run::finish).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|run| figures[run]))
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
        [("", false, 0.125, 0.018), ("mixed_", true, 0.17, 0.045)]
    {
        let small = Setup {
            entities: 1000,
            shape: Shape::Cube,
            clients: 16,
            mixed,
            measured_ticks: 30 * TICKS_PER_SEC,
            threads: None,
        };
        let large =
            Setup { entities: 10_000, clients: 128, measured_ticks: 10 * TICKS_PER_SEC, ..small };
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
        let [ours, theirs] = large;
        for (key, value) in [
            ("worst_ms", ours.worst_millis),
            ("worst_steady_ms", ours.worst_steady_millis),
            ("worst_join_over_median", ours.worst_millis / ours.median_millis),
            ("allocations", ours.allocations),
            ("client_ms", ours.client_millis),
            ("view_ms", ours.view_millis),
            ("worst_view_ms", ours.worst_view_millis),
            ("replicon_client_ms", theirs.client_millis),
            ("client_cpu_vs_replicon", ours.client_millis / theirs.client_millis),
            ("view_cpu_vs_replicon", ours.view_millis / theirs.client_millis),
        ] {
            report.add(format!("{prefix}{key}"), value);
        }
    }
    report.target("client_cpu_vs_replicon", 1.5);
    report.target("view_cpu_vs_replicon", 3.0);
    report.target("worst_join_over_median", 4.0);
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
        threads: Some(1),
    };
    let small =
        Setup { entities: 5000, shape: plane(4096.0 / 10_f32.sqrt()), clients: 100, ..large };
    let threaded = Setup { threads: Some(2), ..large };
    let (runs, mut bare) =
        ([ours::start(small)?, ours::start(large)?, ours::start(threaded)?], 0.0);
    let measure_bare =
        || crate::fanout::bare_micros().map(|micros| bare += micros / f64::from(ROUNDS));
    let [small, figures, threaded] = in_turns(large.measured_ticks, runs, measure_bare)?;
    let micros = figures.millis * 1000.0 / large.clients as f64;
    let mut report = Report::default();
    report.add("entities_seen", figures.seen);
    report.add("server_ms", figures.millis);
    report.add("worst_ms", figures.worst_millis);
    report.add("worst_steady_ms", figures.worst_steady_millis);
    report.add("two_threads_wall_ms", threaded.wall_millis);
    report.add("threads_speedup", figures.wall_millis / threaded.wall_millis);
    report.target_at_least("threads_speedup", 1.6);
    report.add("small_server_ms", small.millis);
    report.add("micros_per_client", micros);
    report.add("bare_micros", bare);
    for (key, value, target) in [
        ("cpu_vs_bare", micros / bare, 3.5),
        ("growth", figures.millis / small.millis, 13.0),
        ("server_mib", figures.server_mib, 200.0),
        ("bytes_per_client", figures.bytes, 185.0),
    ] {
        report.add(key, value);
        report.target(key, target);
    }
    Ok(report)
}
