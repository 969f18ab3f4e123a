//! `tickwire cost`: coding a trace as a server would, decoding it, and counting the bytes.

mod chart;
mod page;
mod report;
mod timeline;

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tickwire::record::Playback;
use tickwire::snapshot::Meter;

use self::page::Page;
use self::report::Report;
use self::timeline::Timeline;
use crate::output::OutputFile;
use crate::source::{Source, micros};
use crate::state::touched;
use crate::terminal;
use crate::trace::{Line, Moment, Reader, Stage, is_received};

/// An acknowledgement can't be taken back, so it is given only once no line within this many
/// needs less. A line that reaches further back than that starts over as a new client.
const LOOKAHEAD: usize = 64;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tickwire cost match.jsonl.zst --json
  tickwire cost match.rec --html --out cost.html")]
pub struct Cost {
    /// A recording, or a trace: JSON Lines, plain or zstd; `-` for a trace on standard input
    file: PathBuf,
    /// Print one JSON object instead of tables
    #[arg(long)]
    json: bool,
    /// Print a page with charts, and the worst ticks
    #[arg(long, conflicts_with = "json")]
    html: bool,
    /// Write to this file, not to standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Overwrite that file if it exists
    #[arg(long, requires = "out")]
    force: bool,
}

/// The lines of a trace, each with the newest line that counts as acknowledged by then.
struct Schedule {
    trace: Reader,
    ahead: VecDeque<Line>,
    /// The first line in `ahead`, counted from zero.
    index: u64,
}

impl Schedule {
    fn next(&mut self) -> Result<Option<(Line, Option<u64>)>> {
        while self.ahead.len() <= LOOKAHEAD
            && let Some(line) = self.trace.next()?
        {
            self.ahead.push_back(line);
        }
        let named =
            |(line, index): (&Line, u64)| index.checked_sub(line.base).filter(|_| line.base > 0);
        let later = self
            .ahead
            .iter()
            .zip(self.index..)
            .skip(1)
            .filter(|(line, _)| (1..=LOOKAHEAD as u64).contains(&line.base));
        let acknowledged =
            self.ahead.iter().zip(self.index..).take(1).chain(later).map(named).min().flatten();
        self.index += 1;
        Ok(self.ahead.pop_front().map(|line| (line, acknowledged)))
    }
}

impl Cost {
    pub fn run(self) -> Result<()> {
        let [file, out] = [Some(&self.file), self.out.as_ref()].map(|it| it?.canonicalize().ok());
        ensure!(out.is_none() || out != file, "--out would overwrite the file that is measured");
        let out = self.out.as_ref().map(|path| OutputFile::new(path, self.force)).transpose()?;
        let timeline = self.html.then(Timeline::default);
        let report = match Source::open(&self.file)? {
            Source::Trace(trace) => measure(*trace, timeline)?,
            Source::Recording(playback) => measure_recording(*playback, timeline)?,
        };
        let title = &self.file.file_name().unwrap_or_default().to_string_lossy();
        let text = match &report.timeline {
            Some(timeline) => Page { title, report: &report, timeline }.to_string(),
            None if self.json => report.json(),
            None => report.tables(),
        };
        match out {
            Some(out) => out.save(&(text + "\n"))?,
            None => writeln!(io::stdout(), "{text}")?,
        }
        match report.first_mismatch {
            Some(line) => {
                bail!("line {line} did not decode to what was coded; this is a fault in tickwire")
            }
            None => Ok(()),
        }
    }
}

fn measure(trace: Reader, timeline: Option<Timeline>) -> Result<Report> {
    let (mut meter, mut report) =
        (Meter::new(trace.schema())?, Report::new(trace.schema(), timeline));
    let progress = terminal::counter("snapshots");
    let mut schedule = Schedule { trace, ahead: VecDeque::new(), index: 0 };
    let (mut stage, mut known) = (Stage::default(), None);
    while let Some((line, acknowledged)) = schedule.next()? {
        let ((), settling) =
            timed(|| acknowledged.into_iter().for_each(|line| meter.acknowledge(line)));
        if acknowledged < known || meter.is_stalled() {
            meter.rejoin()?;
        }
        known = acknowledged;
        let (number, t, q3_bits) = (line.number, line.t, line.q3_bits);
        let changed: Vec<_> = line.entities.iter().map(|&(id, _)| id).collect();
        stage.apply(line, meter.world_mut()).with_context(|| schedule.trace.place(number))?;

        let (snapshot, coding) = timed(|| meter.send(Some(t.micros)));
        if let Some(warning) = meter.poll_warning() {
            bail!("{}: {warning}", schedule.trace.place(number));
        }
        let (delivered, decoding) = timed(|| meter.deliver(snapshot));
        delivered.with_context(|| schedule.trace.place(number))?;

        let suspects = touched(|| meter.poll_change()).into_iter().chain(changed);
        if !stage.is_matched_by(meter.client_world(), suspects)
            || meter.client_timestamp() != Some(t.micros)
        {
            report.first_mismatch.get_or_insert(number);
        }
        report.count(&meter, t, q3_bits, settling + coding, decoding);
        progress.inc(1);
    }
    report.breakdown = meter.breakdown();
    Ok(report)
}

/// As the client that made it would get it, or for a server's a spectator, with each snapshot acknowledged at once.
fn measure_recording(mut playback: Playback, timeline: Option<Timeline>) -> Result<Report> {
    let (mut meter, mut report) =
        (Meter::new(playback.schema())?, Report::new(playback.schema(), timeline));
    let progress = terminal::counter("snapshots");
    playback.set_viewer(Meter::CLIENT);
    for number in 0.. {
        let Some((tick, timestamp)) = playback.peek()? else { break };
        playback.advance(meter.world_mut())?;
        let (snapshot, coding) = timed(|| meter.send(timestamp));
        let (delivered, decoding) = timed(|| meter.deliver(snapshot));
        delivered.with_context(|| format!("tick {tick}"))?;
        meter.acknowledge(number);
        if !is_received(meter.world(), meter.client_world()) {
            report.first_mismatch.get_or_insert(number + 1);
        }
        let t = Moment::from_micros(micros(tick, timestamp, playback.tick_rate()));
        report.count(&meter, t, None, coding, decoding);
        progress.inc(1);
    }
    report.breakdown = meter.breakdown();
    Ok(report)
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}
