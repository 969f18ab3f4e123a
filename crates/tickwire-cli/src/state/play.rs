//! `tickwire play`: serving a trace or a recording.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tickwire::limits::MAX_TICK_RATE;
use tickwire::record::Playback;
use tickwire::snapshot::{Budget, Standing};
use tickwire::{ClientId, Protocol, Server, ServerEvent};

use super::source::{Source, micros};
use crate::trace::{Reader, Stage};

/// With more datagrams on their way, the next line waits. So any speed is safe on any link.
const MAX_UNACKNOWLEDGED: usize = 64;
const POLL: Duration = Duration::from_millis(1);

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  tickwire play match.jsonl.zst --listen 127.0.0.1:7777 --speed 10"
)]
pub struct Play {
    /// A recording, or a trace: JSON Lines, plain or zstd; `-` for a trace on standard input
    file: PathBuf,
    /// Where to listen; port 0 takes a free one
    #[arg(long, value_name = "ADDR")]
    listen: String,
    /// How many times faster than the file's own pace to play
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = positive)]
    speed: f64,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&speed| speed > 0.0).ok_or("write a number above zero")
}

impl Play {
    pub fn run(self) -> Result<()> {
        let mut source = Source::open(&self.file)?;
        let protocol = match &source {
            Source::Recording(playback) => playback.protocol(),
            // Lines bring their own time. The rate only sets how soon a lost one is repeated.
            Source::Trace(trace) => {
                let protocol = Protocol::builder("tickwire-play").tick_rate(MAX_TICK_RATE);
                trace
                    .schema()
                    .components()
                    .fold(protocol, |protocol, (_, kind)| protocol.described(kind.clone()))
            }
        };
        let mut server =
            Server::builder(protocol.build()?).budget(Budget::Unlimited).listen(&self.listen)?;
        eprintln!("listening on {}", server.local_addr());

        let outcome = match &mut source {
            Source::Trace(trace) => self.serve_trace(trace, &mut server),
            Source::Recording(playback) => self.serve_recording(playback, &mut server),
        };
        if outcome.is_err() {
            // A plain close would pass for the end of the trace.
            for client in server.clients().collect::<Vec<_>>() {
                server.kick(client, "the file could not be played to its end");
            }
        }
        server.shutdown(Duration::from_secs(1))?;
        outcome
    }

    fn serve_trace(&self, trace: &mut Reader, server: &mut Server) -> Result<()> {
        let mut next = trace.next()?;
        first_viewer(server)?;
        let (start, mut stage) =
            ((Instant::now(), next.as_ref().map_or(0, |line| line.t.micros)), Stage::default());
        while let Some(line) = next {
            let (number, timestamp) = (line.number, line.t.micros);
            self.keep_pace(server, start, timestamp)?;
            stage
                .apply(line, &mut server.step_at(timestamp))
                .with_context(|| trace.place(number))?;
            take_events(server).with_context(|| trace.place(number))?;
            next = trace.next()?;
        }
        finish(server)
    }

    fn serve_recording(&self, playback: &mut Playback, server: &mut Server) -> Result<()> {
        playback.set_viewer(first_viewer(server)?);
        let mut start = None;
        while let Some((tick, timestamp)) = playback.peek()? {
            let time = micros(tick, timestamp, playback.tick_rate());
            self.keep_pace(server, *start.get_or_insert((Instant::now(), time)), time)?;
            playback.serve(server)?;
        }
        finish(server)
    }

    /// Waits until a time of the file is due, and the clients can take more. The file's `first` was at `start`.
    fn keep_pace(
        &self,
        server: &mut Server,
        (start, first): (Instant, i64),
        time: i64,
    ) -> Result<()> {
        let is_behind = |(client, standing)| {
            standing == Standing::Behind || server.unacknowledged(client) > MAX_UNACKNOWLEDGED
        };
        if server.tick().get() > 0 && viewers(server).any(is_behind) {
            catch_up(server)?;
        }
        let due = Duration::try_from_secs_f64(time.abs_diff(first) as f64 / 1e6 / self.speed)
            .unwrap_or(Duration::MAX);
        while let Some(left) = due.checked_sub(start.elapsed()) {
            wait(server, left.min(10 * POLL))?;
        }
        Ok(server.update()?)
    }
}

fn first_viewer(server: &mut Server) -> Result<ClientId> {
    loop {
        if let Some((client, _)) = viewers(server).next() {
            return Ok(client);
        }
        wait(server, 10 * POLL)?;
    }
}

fn finish(server: &mut Server) -> Result<()> {
    if server.tick().get() > 0 && !catch_up(server)? {
        bail!("every client left before the end");
    }
    Ok(())
}

/// The clients that get snapshots.
fn viewers(server: &Server) -> impl Iterator<Item = (ClientId, Standing)> {
    let standings = server.clients().filter_map(|client| Some((client, server.standing(client)?)));
    standings.filter(|&(_, standing)| standing != Standing::Loading)
}

/// Waits until every client holds the latest line. Returns whether any did.
fn catch_up(server: &mut Server) -> Result<bool> {
    let mut any = false;
    loop {
        any |= viewers(server).any(|(_, standing)| standing == Standing::Current);
        if viewers(server).all(|(_, standing)| standing == Standing::Current) {
            return Ok(any);
        }
        wait(server, POLL)?;
    }
}

fn wait(server: &mut Server, longest: Duration) -> Result<()> {
    server.wait_for_event(longest)?;
    take_events(server)
}

fn take_events(server: &mut Server) -> Result<()> {
    while let Some(event) = server.poll_event() {
        if let ServerEvent::Warning(warning) = event {
            bail!(warning);
        }
    }
    Ok(())
}
