//! `bulk`: how long a download takes during play, and what it does to the play.

use std::time::Duration;

use anyhow::{Result, ensure};
use tickwire::sim::Link;

use crate::measure::percentile;
use crate::peers::{Kind, Library};
use crate::report::Report;
use crate::stage::{DELAY, Stage, TICKS_PER_SEC, millis, stamp_of};

const DOWNLOAD_BYTES: u32 = 10 << 20;
const QUEUE: Duration = Duration::from_millis(250);
const MAX_TICKS: u64 = 400 * TICKS_PER_SEC;

#[derive(Clone, Copy)]
struct Case {
    megabits: u64,
    downloads: u16,
    loss_percent: u8,
    jitter: Duration,
    queue: Duration,
}

const CLEAN: Case =
    Case { megabits: 10, downloads: 1, loss_percent: 0, jitter: Duration::ZERO, queue: QUEUE };

pub fn run(seed: u64) -> Result<Report> {
    let download: Vec<_> =
        (0..DOWNLOAD_BYTES).map(|n| (n.wrapping_mul(0x9e37_79b9) >> 24) as u8).collect();
    let links = [("", 10, 1), ("_1mbit", 1, 1), ("_100mbit", 100, 1), ("_shared", 10, 2)];
    let cases = links.into_iter().flat_map(|(suffix, megabits, downloads)| {
        [0, 2].map(|loss_percent| {
            (format!("{loss_percent}{suffix}"), Case { megabits, downloads, loss_percent, ..CLEAN })
        })
    });
    let rough = [
        ("jitter".into(), Case { jitter: Duration::from_millis(25), ..CLEAN }),
        ("short_queue".into(), Case { queue: Duration::from_millis(15), ..CLEAN }),
    ];
    let mut report = Report::default();
    for (suffix, case) in cases.chain(rough) {
        for (prefix, library) in libraries(case) {
            let (mut seconds, p99_ms) = play(seed, library, case, &download)?;
            let key = |name: &str| format!("{prefix}{name}_{suffix}");
            if case.downloads > 1 {
                report.add(key("first_seconds"), percentile(&mut seconds, 0.0));
            }
            report.add(key("seconds"), percentile(&mut seconds, 1.0));
            report.add(key("realtime_p99_ms"), p99_ms);
        }
    }
    report.target("seconds_0", 11.0);
    report.target("realtime_p99_ms_0", 95.0);
    report.target("seconds_2", 11.5);
    report.target("realtime_p99_ms_2", 95.0);
    report.target("seconds_jitter", 13.0);
    report.target("seconds_short_queue", 13.0);
    Ok(report)
}

fn libraries(case: Case) -> [(&'static str, Library); 6] {
    // The largest round budget that stays below a client's share of the link with renet's headers.
    let bytes_per_tick = 1_950 * case.megabits / u64::from(case.downloads);
    let fitted_renet = Library::Renet { resend_time: Duration::from_millis(300), bytes_per_tick };
    [
        ("", Library::Tickwire),
        ("enet_", Library::Enet),
        ("renet_", Library::RENET),
        ("renet_fitted_", fitted_renet),
        ("quinn_cubic_", Library::QuinnCubic),
        ("quinn_bbr_", Library::QuinnBbr),
    ]
}

/// Returns the seconds of each download, and the 99th percentile of the delay in ms of the
/// real-time messages that were sent meanwhile. The downloads start as the clients join.
fn play(seed: u64, library: Library, case: Case, download: &[u8]) -> Result<(Vec<f64>, f64)> {
    let link = Link::new().delay(DELAY).loss(f64::from(case.loss_percent) / 100.0);
    let link = link.rate(case.megabits * 1_000_000).queue(case.queue).jitter(case.jitter);
    // QUIC's pacer needs finer steps than a frame.
    let is_eager = matches!(library, Library::QuinnCubic | Library::QuinnBbr);
    let mut stage = Stage::connect(seed, library, link, case.downloads, is_eager)?;
    let (start, downloads) = (stage.network.now(), usize::from(case.downloads));
    let (mut seconds, mut realtime, mut is_intact) = (Vec::new(), Vec::new(), true);
    let (mut ticks, mut end, mut extra_ticks) = (0, start, 0);
    while extra_ticks < TICKS_PER_SEC {
        if seconds.len() < downloads && ticks < MAX_TICKS {
            (ticks, end) = (ticks + 1, stage.network.now());
        } else {
            extra_ticks += 1;
        }
        stage.tick((ticks == 1).then_some(download), |now, kind, message| match kind {
            Kind::Unreliable => realtime.push((stamp_of(message), now)),
            Kind::Reliable => {
                is_intact &= message == download;
                seconds.push((now - start).as_secs_f64());
            }
        })?;
    }
    ensure!(is_intact, "{library:?} damaged the download");
    ensure!(library != Library::Tickwire || seconds.len() == downloads, "tickwire did not finish");
    seconds.resize(downloads, f64::INFINITY);

    let meanwhile = realtime.iter().filter(|(sent, _)| *sent <= end);
    let mut delays: Vec<_> = meanwhile.map(|&(sent, arrived)| millis(arrived - sent)).collect();
    if library == Library::Tickwire {
        // Each packet that the queue dropped is taken to have held one of the missing messages.
        let dropped = stage.refused_messages + stage.server.expired_messages();
        let blamed = (dropped + stage.traffic().overflowed_packets) as usize;
        delays.resize((delays.len() + blamed).min(ticks as usize * downloads), f64::INFINITY);
    }
    Ok((seconds, percentile(&mut delays, 0.99)))
}
