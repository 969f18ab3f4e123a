//! The demo's program.

mod window;

use std::time::Duration;

use anyhow::Result;
use clap::{Parser, Subcommand, value_parser};
use football::net::Match;
use football::rules::{self, PLAYERS_AT_ONE_SCREEN};
use tickwire::sim::{Link, Network};
use tickwire::{Client, Server};

/// Car football over tickwire. With no command it starts a match against bots, over a simulated link.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// The round trip of the simulated link
    #[arg(long, value_name = "MS", default_value_t = 150, value_parser = value_parser!(u64).range(..=1000))]
    lag: u64,
    /// What it loses each way
    #[arg(long, value_name = "PERCENT", default_value_t = 5, value_parser = value_parser!(u8).range(..=50))]
    loss: u8,
    /// How many play at this screen
    #[arg(long, global = true, default_value_t = 1, value_parser = value_parser!(u8).range(1..=PLAYERS_AT_ONE_SCREEN as i64))]
    players: u8,
    #[arg(long, global = true, default_value_t = 5, value_parser = value_parser!(u8).range(..=64))]
    bots: u8,
    #[arg(long, global = true, default_value_t = 80, value_parser = value_parser!(u16).range(..=2000))]
    crates: u16,
}

#[derive(Subcommand)]
enum Command {
    /// Serve with no window
    Server {
        /// 127.0.0.1:7777 keeps it to this machine
        #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:7777")]
        listen: String,
    },
    /// Play on a server
    Join {
        #[arg(value_name = "ADDR")]
        address: String,
    },
}

fn main() -> Result<()> {
    let Arguments { command, lag, loss, players, bots, crates } = Arguments::parse();
    let server = Server::builder(rules::protocol()?);
    let client = Client::builder(rules::protocol()?).payload([players]);
    match command {
        Some(Command::Server { listen }) => {
            let mut game = Match::new(server.listen(listen)?, bots, crates);
            eprintln!("listening on {}", game.server.local_addr());
            loop {
                game.server.wait()?;
                game.serve();
            }
        }
        Some(Command::Join { address }) => window::open(client.connect(address)?, players, None),
        None => {
            let network = Network::new(1);
            let game = Match::new(network.listen(server)?, bots, crates);
            let client = network.connect(client, game.server.local_addr())?;
            let link = Link::new()
                .delay(Duration::from_millis(lag) / 2)
                .jitter(Duration::from_millis(lag) / 10);
            network.set_link(client.local_addr(), link.loss(f64::from(loss) / 100.0));
            window::open(client, players, Some(window::Solo { network, game }))
        }
    }
}
