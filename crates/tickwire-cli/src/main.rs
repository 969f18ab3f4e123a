//! The `tickwire` program.

mod network;
mod state;
mod trace;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// Tools for games that use tickwire
#[derive(Parser)]
#[command(name = "tickwire", version)]
enum Command {
    #[command(flatten)]
    State(state::Command),
    #[command(flatten)]
    Network(network::Command),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::State(command) => command.run(),
        Command::Network(command) => command.run(),
    };
    match outcome {
        Err(error) if !is_closed_pipe(&error) => {
            eprintln!("tickwire: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Whoever was reading, such as `head`, has had enough.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
