//! `tickwire play`: serving a trace.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tickwire::limits::MAX_TICK_RATE;
use tickwire::snapshot::{Budget, Standing};
use tickwire::{ClientId, Protocol, Server, ServerEvent};

use crate::trace::{Reader, Stage};

/// With more datagrams on their way, the next line waits. So any speed is safe on any link.
const MAX_UNACKNOWLEDGED: usize = 64;
const POLL: Duration = Duration::from_millis(1);

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  tickwire play match.jsonl.zst --listen 127.0.0.1:7777 --speed 10"
)]
pub struct Play {
    /// The trace: JSON Lines, plain or zstd; `-` for standard input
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
        let mut trace = Reader::open(&self.file)?;
        // Lines bring their own time. The rate only sets how soon a lost one is repeated.
        let protocol = Protocol::builder("tickwire-play").tick_rate(MAX_TICK_RATE);
        let protocol = trace
            .schema()
            .components()
            .fold(protocol, |protocol, (_, kind)| protocol.described(kind.clone()));
        let mut server =
            Server::builder(protocol.build()?).budget(Budget::Unlimited).listen(&self.listen)?;
        eprintln!("listening on {}", server.local_addr());

        let outcome = self.serve(&mut trace, &mut server);
        if outcome.is_err() {
            // A plain close would pass for the end of the trace.
            for client in server.clients().collect::<Vec<_>>() {
                server.kick(client, "the trace could not be played to its end");
            }
        }
        server.shutdown(Duration::from_secs(1))?;
        outcome
    }

    fn serve(&self, trace: &mut Reader, server: &mut Server) -> Result<()> {
        let mut next = trace.next()?;
        while viewers(server).next().is_none() {
            wait(server, 10 * POLL)?;
        }
        let (start, first) = (Instant::now(), next.as_ref().map_or(0, |line| line.t.micros));
        let mut stage = Stage::default();
        while let Some(line) = next {
            let seconds = line.t.micros.abs_diff(first) as f64 / 1e6 / self.speed;
            let due = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
            while let Some(left) = due.checked_sub(start.elapsed()) {
                wait(server, left.min(10 * POLL))?;
            }
            server.update()?;
            let (number, timestamp) = (line.number, line.t.micros);
            stage
                .apply(line, &mut server.step_at(timestamp))
                .with_context(|| trace.place(number))?;
            take_events(server).with_context(|| trace.place(number))?;
            if viewers(server).any(|(client, standing)| {
                standing == Standing::Behind || server.unacknowledged(client) > MAX_UNACKNOWLEDGED
            }) {
                catch_up(server)?;
            }
            next = trace.next()?;
        }
        if server.tick().get() > 0 && !catch_up(server)? {
            bail!("every client left before the end of the trace");
        }
        Ok(())
    }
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
