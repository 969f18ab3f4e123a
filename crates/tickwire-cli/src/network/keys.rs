//! `tickwire key` and `tickwire token`.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use tickwire::transport::{PublicKey, ServerKey, TokenKey};

use super::units;

#[derive(Subcommand)]
#[command(
    after_help = "Examples:\n  tickwire key new server.key\n  tickwire key public server.key"
)]
pub enum Key {
    /// Write a new server key to a private file, and print its public half
    #[command(after_help = "Example:\n  tickwire key new --for-tokens token.key")]
    New {
        /// It must not exist yet
        file: PathBuf,
        /// Make the key that a backend shares with its servers to issue tokens
        #[arg(long)]
        for_tokens: bool,
    },
    /// Print the public half of a server key, for clients to pin
    #[command(after_help = "Example:\n  tickwire key public server.key")]
    Public {
        /// The file from `tickwire key new`
        file: PathBuf,
    },
}

impl Key {
    pub fn run(self) -> Result<()> {
        let key = match self {
            Self::New { file, for_tokens: true } => return Ok(TokenKey::generate().save(file)?),
            Self::New { file, for_tokens: false } => {
                let key = ServerKey::generate();
                key.save(file)?;
                key
            }
            Self::Public { file } => ServerKey::load(file)?,
        };
        Ok(writeln!(stdout(), "{}", key.public_key())?)
    }
}

#[derive(Args)]
#[command(after_help = r#"Example:
  tickwire token --key token.key --server "$(tickwire key public server.key)" --player 42"#)]
pub struct Token {
    /// The file from `tickwire key new --for-tokens`
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The server's public key, as `tickwire key public` prints it
    #[arg(long, value_name = "PUBLIC_KEY")]
    server: String,
    /// The player id that the server's game will see
    #[arg(long, value_name = "NUMBER")]
    player: u64,
    /// Text for the server's game, which the player can neither read nor change
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    data: String,
    /// How long the player has to use it
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = units::seconds)]
    valid_for: Duration,
    /// Write it to a new private file, and not to standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Token {
    pub fn run(self) -> Result<()> {
        // Not parsed by clap, which would repeat a secret key that was given by mistake.
        let server: PublicKey = self.server.parse().context("--server")?;
        let key = TokenKey::load(self.key)?;
        let token = key.issue(server, self.player, self.data.as_bytes(), self.valid_for)?;
        match self.out {
            Some(file) => token.save(file)?,
            None => writeln!(stdout(), "{}", token.to_secret_text())?,
        }
        Ok(())
    }
}
