//! The commands about connections: keys, tokens, status and a bad network.

mod keys;
mod proxy;
mod status;
mod units;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Make a secret key, or show a server key's public half
    #[command(subcommand)]
    Key(keys::Key),
    /// Issue a connect token that admits one player to one running server, once
    Token(keys::Token),
    /// Ask a server for its name, players and ping, without joining
    Status(status::Status),
    /// Put a bad network between two real programs
    Proxy(proxy::Proxy),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Key(command) => command.run(),
            Self::Token(command) => command.run(),
            Self::Status(command) => command.run(),
            Self::Proxy(command) => command.run(),
        }
    }
}
