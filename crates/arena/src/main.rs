//! The demo's program.

mod headless;
mod window;

use std::net::SocketAddr;

use anyhow::{Context, Result};
use arena::{net, rules};
use clap::{Parser, Subcommand};
use tickwire::Server;

/// Capture the flag over tickwire. With no command it starts a match against bots; with no display,
/// eight bots play it, and it prints how their connections fared.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// Have the bots play without a window, for this long
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=600))]
    seconds: Option<u32>,
}

#[derive(Subcommand)]
enum Command {
    /// Play, and let others join
    Host(Serving),
    /// Serve with no window and no player
    Server(Serving),
    /// Play on a server
    Join {
        #[arg(value_name = "ADDR")]
        address: String,
        #[arg(long, default_value = "Player")]
        name: String,
    },
    /// Have a bot play on a server
    Bot {
        #[arg(value_name = "ADDR", default_value = "127.0.0.1")]
        address: String,
    },
}

#[derive(clap::Args)]
struct Serving {
    /// Where to listen; 127.0.0.1:7777 keeps it to this machine
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:7777")]
    listen: String,
    /// The bots that the server plays itself
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=32))]
    bots: u8,
}

impl Serving {
    fn start(&self) -> Result<Server> {
        let mut server =
            Server::builder(rules::protocol()?).max_clients(256).listen(&self.listen)?;
        eprintln!("listening on {}", server.local_addr());
        net::open(&mut server, self.bots.into());
        Ok(server)
    }

    /// The host's own player joins over loopback, so that lag and loss can be put in its way.
    fn host(&self) -> Result<()> {
        let server = self.start()?;
        let mut address = server.local_addr();
        if address.ip().is_unspecified() {
            address.set_ip([127, 0, 0, 1].into());
        }
        std::thread::spawn(|| headless::serve(server));
        window::open(address, "Host")
    }
}

fn look_up(address: &str) -> Result<SocketAddr> {
    let found = tickwire::net::resolve(address)?.into_iter().min_by_key(SocketAddr::is_ipv6);
    found.with_context(|| format!("{address:?} has no address"))
}

fn main() -> Result<()> {
    let Arguments { command, seconds } = Arguments::parse();
    match command {
        None if seconds.is_some() || !window::has_display() => {
            headless::bot_match(seconds.unwrap_or(10))
        }
        None => Serving { listen: "127.0.0.1:0".into(), bots: 5 }.host(),
        Some(Command::Host(serving)) => serving.host(),
        Some(Command::Server(serving)) => headless::serve(serving.start()?),
        Some(Command::Join { address, name }) => window::open(look_up(&address)?, &name),
        Some(Command::Bot { address }) => headless::bot(&address, |_| {}).map(drop),
    }
}
