//! `tickwire load`: many real connections to one server.

mod inputs;
mod player;
mod tally;
mod target;

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::player::Player;
use self::tally::Tally;
use self::target::Target;
use crate::join::Access;
use crate::network::units;
use crate::stop::Stop;
use crate::terminal::{self, note};

const MAX_CLIENTS: i64 = 10_000;
const LEAVING: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tickwire load 127.0.0.1:7777 --clients 250 --duration 1m
  tickwire load 127.0.0.1:7777 --clients 50 --token-key token.key --json

It exits with 1 unless every client joined and stayed. Ctrl-C ends it early, with a report.")]
pub struct Load {
    /// A server of your own
    #[arg(value_name = "ADDR")]
    address: String,
    /// How many connections to hold
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_CLIENTS))]
    clients: u32,
    /// How long to go on after the last has begun to join
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = units::seconds)]
    duration: Duration,
    /// How many begin to join in a second
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    join_rate: u32,
    /// The same seed gives the same inputs
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print one JSON object instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    access: Access,
    /// Issue a token for each client, with the file from `tickwire key new --for-tokens`
    #[arg(long, value_name = "FILE", conflicts_with = "token")]
    token_key: Option<PathBuf>,
}

/// What the threads of a test share.
struct Run<'a> {
    load: &'a Load,
    target: Target<'a>,
    start: Instant,
    is_over: AtomicBool,
}

impl Load {
    pub fn run(self) -> Result<()> {
        ensure!(
            self.clients == 1 || !self.access.has_token(),
            "a token admits one player; for more, --token-key issues one for each"
        );
        let target = Target::scout(&self.address, &self.access, self.token_key.as_deref())?;
        let stop = Stop::listen()?;
        let run = Run { load: &self, target, start: Instant::now(), is_over: false.into() };
        let (tally, span) = run.measure(&stop)?;
        match self.json {
            true => writeln!(stdout(), "{}", tally.json(self.clients, span))?,
            false => write!(stdout(), "{}", tally.table(self.clients, span))?,
        }
        if tally.late_share() > 0.1 {
            note!(
                "this machine was too slow in {:.0}% of its frames, which lengthens the times above",
                100.0 * tally.late_share()
            );
        }
        let missing = u64::from(self.clients) - tally.connected();
        ensure!(
            missing == 0,
            "{missing} of {} clients did not join, or did not stay",
            self.clients
        );
        Ok(())
    }

    fn join_time(&self, number: u32) -> Duration {
        Duration::from_secs(u64::from(number - 1)) / self.join_rate
    }
}

impl Run<'_> {
    fn measure(&self, stop: &Stop) -> Result<(Tally, Duration)> {
        let clients = self.load.clients;
        let planned = self.load.join_time(clients) + self.load.duration;
        let threads = thread::available_parallelism().map_or(1, usize::from).min(clients as usize);
        let (progress, (sender, news)) = (terminal::countdown(planned), mpsc::channel());
        thread::scope(|scope| {
            let workers = Vec::from_iter((1..=threads as u32).map(|first| {
                let sender = sender.clone();
                scope.spawn(move || {
                    let played = self.play((first..=clients).step_by(threads), &sender);
                    played.inspect_err(|_| self.is_over.store(true, Ordering::Relaxed))
                })
            }));
            drop(sender);
            let (mut tally, mut span) = (Tally::default(), Duration::ZERO);
            for part in news {
                tally.absorb(part);
                if !self.is_over.load(Ordering::Relaxed) {
                    span = self.start.elapsed();
                    let ended = tally.refused.count() + tally.dropped.count();
                    if span >= planned || stop.is_asked() || ended == u64::from(clients) {
                        self.is_over.store(true, Ordering::Relaxed);
                    }
                    progress.set_position(span.as_millis() as u64);
                    progress.set_message(format!(
                        "{} of {clients} connected, {ended} lost",
                        tally.connected()
                    ));
                }
            }
            workers.into_iter().try_for_each(|worker| worker.join().expect("no player panics"))?;
            Ok((tally, span))
        })
    }

    /// Runs some of the clients, and tells what each frame has measured.
    fn play(&self, numbers: impl Iterator<Item = u32>, news: &Sender<Tally>) -> Result<()> {
        let (mut numbers, mut players) = (numbers.peekable(), Vec::new());
        let (frame, mut due) = (self.target.protocol.tick_duration(), Instant::now());
        while !self.is_over.load(Ordering::Relaxed) {
            let now = self.start.elapsed();
            while let Some(number) = numbers.next_if(|&it| self.load.join_time(it) <= now) {
                let seed = self.load.seed.rotate_left(32) ^ u64::from(number);
                players.push(Player::new(self.target.connect(number)?, seed));
            }
            let mut tally = Tally::default();
            for at in (0..players.len()).rev() {
                if !players[at].run_frame(&mut tally)? {
                    players.swap_remove(at);
                }
            }
            let now = Instant::now();
            due += frame;
            (tally.frames, tally.late_frames) = (1, (now > due).into());
            news.send(tally)?;
            due = due.max(now);
            thread::sleep(due - now);
        }

        let (mut tally, deadline) = (Tally::default(), Instant::now() + LEAVING);
        players.iter_mut().for_each(|player| player.leave(&mut tally));
        news.send(tally)?;
        while !players.is_empty() && Instant::now() < deadline {
            players.retain_mut(|it| it.client.update().is_ok() && it.client.reason().is_none());
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }
}
