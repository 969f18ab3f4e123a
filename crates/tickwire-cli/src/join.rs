//! Joining any server as a tool.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tickwire::transport::ConnectToken;
use tickwire::{Client, ClientBuilder, Protocol};

#[derive(clap::Args)]
#[command(next_help_heading = "Getting in")]
pub struct Access {
    /// Refuse a server that lacks this public key
    #[arg(long, value_name = "PUBLIC_KEY")]
    key: Option<String>,
    /// The server's password; other users of this machine can see a flag, but not the variable
    #[arg(long, env = "TICKWIRE_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// The file with a connect token, from `tickwire token --out`
    #[arg(long, value_name = "FILE")]
    token: Option<PathBuf>,
}

impl Access {
    /// A client that takes the server's schema as its own.
    pub fn client(&self, name: &str) -> Result<ClientBuilder> {
        let mut client = Client::builder(Protocol::builder(name).build()?).name(name).any_game();
        if let Some(key) = &self.key {
            // Not parsed by clap, which would repeat a secret key that was given by mistake.
            client = client.pin_key(key.parse().context("--key")?);
        }
        if let Some(password) = &self.password {
            client = client.password(password);
        }
        if let Some(file) = &self.token {
            client = client.token(ConnectToken::load(file)?);
        }
        Ok(client)
    }
}
