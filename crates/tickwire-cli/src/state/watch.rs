//! `tickwire watch`: writing a server's state as a trace.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tickwire::{Client, ClientEvent, Reason, Tick};

use crate::join::Access;
use crate::source::micros;
use crate::stop::Stop;
use crate::terminal::{self, note};
use crate::trace::{Moment, Writer};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  tickwire watch 127.0.0.1:7777 --out match.jsonl.zst\n\nIt ends when the server closes, or on Ctrl-C."
)]
pub struct Watch {
    /// The server: a host name or an IP address, and a port
    #[arg(value_name = "ADDR")]
    address: String,
    /// Write to this file, not to standard output; a name that ends in .zst is compressed
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

/// The trace that is being written. Its file is made only once there is something to put in it.
struct Output<'a> {
    path: Option<&'a PathBuf>,
    open: Option<(Writer, Box<dyn Write>)>,
    ticks: u64,
}

impl Watch {
    pub fn run(self) -> Result<()> {
        let client = self.access.client("tickwire-watch")?;
        let mut client = client.step_snapshots().count_bytes().connect(&self.address)?;
        let mut output = Output { path: self.out.as_ref(), open: None, ticks: 0 };
        let name =
            self.out.as_ref().map_or("standard output".into(), |path| path.display().to_string());
        let stop = Stop::listen()?;
        // Lines on the same terminal would tear the counter.
        let progress = self.out.as_ref().map(|_| terminal::counter("ticks"));
        while !stop.is_asked() && client.reason().is_none() {
            client.wait_for_event(Duration::from_millis(5))?;
            output.catch_up(&mut client).with_context(|| format!("cannot write to {name}"))?;
            progress.iter().for_each(|progress| progress.set_position(output.ticks));
            while let Some(event) = client.poll_event() {
                match event {
                    ClientEvent::MapChanged(_) => client.map_loaded(),
                    ClientEvent::Refused(reason) => bail!("cannot join {}: {reason}", self.address),
                    ClientEvent::Disconnected(Reason::ServerClosed) => {}
                    ClientEvent::Disconnected(reason) => bail!("lost {}: {reason}", self.address),
                    _ => {}
                }
            }
        }
        drop(progress);
        let bytes = client.breakdown().map_or(0, |breakdown| breakdown.bytes());
        note!("{} ticks, from {bytes} bytes of snapshots", output.ticks);
        Ok(client.shutdown()?)
    }
}

impl Output<'_> {
    fn catch_up(&mut self, client: &mut Client) -> io::Result<()> {
        let before = self.ticks;
        loop {
            let tick = client.next_snapshot();
            if let (None, Some(schema)) = (&self.open, client.server_schema()) {
                let (writer, mut file) = (Writer::new(schema), self.create()?);
                writeln!(file, "{}", writer.header())?;
                file.flush()?;
                self.open = Some((writer, file));
            }
            let Some((writer, file)) = &mut self.open else { return Ok(()) };
            let Some(tick) = tick else {
                return if self.ticks > before { file.flush() } else { Ok(()) };
            };
            let touched = super::touched(|| client.poll_change());
            writeln!(file, "{}", writer.line(moment(client, tick), client.world(), &touched))?;
            self.ticks += 1;
        }
    }

    fn create(&self) -> io::Result<Box<dyn Write>> {
        Ok(match self.path {
            None => Box::new(BufWriter::new(io::stdout())),
            Some(path) if path.extension().is_some_and(|extension| extension == "zst") => {
                Box::new(zstd::Encoder::new(File::create(path)?, 0)?.auto_finish())
            }
            Some(path) => Box::new(BufWriter::new(File::create(path)?)),
        })
    }
}

fn moment(client: &Client, tick: Tick) -> Moment {
    Moment::from_micros(micros(tick, client.timestamp(), client.server_tick_rate().unwrap_or(1)))
}
