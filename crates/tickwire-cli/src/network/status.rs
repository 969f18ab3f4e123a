//! `tickwire status`.

use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tickwire::transport::StatusQuery;

use super::units;

#[derive(Args)]
#[command(after_help = "Example:\n  tickwire status play.example.com --json")]
pub struct Status {
    /// A host name or an IP address, with a port unless it is 7777
    address: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// How long to wait for the answer
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = units::seconds)]
    timeout: Duration,
}

impl Status {
    pub fn run(self) -> Result<()> {
        let status = StatusQuery::to(&self.address)?.wait(self.timeout)?;
        let ping_ms = status.ping.as_micros() as f64 / 1e3;
        let (data, mut out) = (printable(&status.data), stdout().lock());
        if self.json {
            return Ok(writeln!(out, "{}", to_json(&status))?);
        }
        let access = match (status.needs_password, status.needs_token) {
            _ if status.is_draining => "draining, ahead of a restart",
            (false, false) => "open",
            (true, false) => "by password",
            (false, true) => "by token",
            (true, true) => "by token and password",
        };
        let rows = [
            ("name", status.name),
            ("game", format!("{}, version {}", status.game, status.game_version)),
            ("players", format!("{} of {}", status.players, status.max_players)),
            ("ping", format!("{ping_ms:.1} ms")),
            ("access", access.into()),
            ("key", status.public_key.to_string()),
            ("data", data),
        ];
        for (label, value) in rows.iter().filter(|(_, value)| !value.is_empty()) {
            writeln!(out, "{label:8} {value}")?;
        }
        Ok(())
    }
}

pub fn to_json(status: &tickwire::transport::Status) -> serde_json::Value {
    json!({
        "name": status.name,
        "game": status.game,
        "game_version": status.game_version,
        "players": status.players,
        "max_players": status.max_players,
        "ping_ms": status.ping.as_micros() as f64 / 1e3,
        "needs_password": status.needs_password,
        "needs_token": status.needs_token,
        "public_key": status.public_key.to_string(),
        "is_relay": status.is_relay,
        "is_draining": status.is_draining,
        "data": printable(&status.data),
        "data_hex": status.data.iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
    })
}

/// A stranger's bytes as text that cannot act on a terminal.
fn printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\'' | '\\' => text.push(character),
                _ => text.extend(character.escape_debug()),
            }
        }
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}
