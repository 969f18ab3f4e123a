//! `reliable`: how late a small reliable message is on a bad network, and what that costs.

use std::time::Duration;

use anyhow::{Result, ensure};
use tickwire::sim::Link;

use crate::measure::percentile;
use crate::peers::{Kind, Library};
use crate::report::Report;
use crate::stage::{DELAY, Stage, TICKS_PER_SEC, millis, stamp_of, stamped};

const TICKS: usize = 600 * TICKS_PER_SEC as usize;
/// After the last message, the stragglers get this long.
const EXTRA_TICKS: usize = 10 * TICKS_PER_SEC as usize;
const MESSAGE_BYTES: usize = 32;

pub fn run(seed: u64) -> Result<Report> {
    let eager_renet = Library::Renet { resend_time: Duration::ZERO, bytes_per_tick: 60_000 };
    let mut report = Report::default();
    for (prefix, library) in [
        ("", Library::Tickwire),
        ("enet_", Library::Enet),
        ("renet_", Library::RENET),
        ("renet_every_tick_", eager_renet),
        ("quinn_bbr_", Library::QuinnBbr),
    ] {
        for percent in [0, 5, 20] {
            let (p99_ms, bytes) = play(seed, library, f64::from(percent) / 100.0)?;
            report.add(format!("{prefix}p99_ms_{percent}"), p99_ms);
            report.add(format!("{prefix}bytes_{percent}"), bytes);
        }
    }
    report.target("bytes_0", 265.0);
    report.target("p99_ms_5", 76.0);
    report.target("bytes_5", 345.0);
    report.target("p99_ms_20", 110.0);
    report.target("bytes_20", 440.0);
    Ok(report)
}

/// Returns the 99th percentile of the delay in ms, and the bytes down a tick.
fn play(seed: u64, library: Library, loss: f64) -> Result<(f64, f64)> {
    let mut stage = Stage::connect(seed, library, Link::new().delay(DELAY).loss(loss), 1, false)?;
    let bytes_before = stage.traffic().offered_bytes;
    let (mut sent, mut arrived, mut bytes) = (Vec::new(), Vec::new(), 0);
    for tick in 0..TICKS + EXTRA_TICKS {
        let message = (tick < TICKS).then(|| stamped::<MESSAGE_BYTES>(stage.network.now()));
        sent.extend(message);
        stage.tick(message.as_ref().map(|message| &message[..]), |now, kind, message| {
            if kind == Kind::Reliable {
                arrived.push((now, message.to_vec()));
            }
        })?;
        if tick < TICKS {
            bytes = stage.traffic().offered_bytes - bytes_before;
        }
    }
    let is_in_order = arrived.iter().zip(&sent).all(|((_, got), sent)| got == sent);
    ensure!(is_in_order && arrived.len() <= TICKS, "{library:?} delivered the wrong messages");
    ensure!(library != Library::Tickwire || arrived.len() == TICKS, "tickwire lost messages");
    let mut delays: Vec<_> = arrived.iter().map(|(at, got)| millis(*at - stamp_of(got))).collect();
    delays.resize(TICKS, f64::INFINITY);
    Ok((percentile(&mut delays, 0.99), bytes as f64 / TICKS as f64))
}
