//! The `tickwire` program.

mod join;
mod network;
mod schema;
mod state;
mod stop;
mod trace;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Tools for games that use tickwire
#[derive(Parser)]
#[command(name = "tickwire", version)]
enum Command {
    #[command(flatten)]
    State(state::Command),
    /// Print a server's schema, or compare two saved ones
    Schema(schema::Command),
    #[command(flatten)]
    Network(network::Command),
}

fn main() -> ExitCode {
    let (outcome, failure) = match Command::parse() {
        Command::State(command) => (command.run(), 1),
        Command::Network(command) => (command.run(), 1),
        Command::Schema(command) => match command.run() {
            Ok(verdict) => return verdict,
            Err(error) => (Err(error), schema::TROUBLE),
        },
    };
    let Err(error) = outcome.or_else(ignore_closed_pipe) else { return ExitCode::SUCCESS };
    eprintln!("tickwire: {error:#}");
    failure.into()
}

/// Whoever was reading, such as `head`, has had enough.
fn ignore_closed_pipe(error: anyhow::Error) -> Result<()> {
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    if kind == Some(io::ErrorKind::BrokenPipe) { Ok(()) } else { Err(error) }
}
