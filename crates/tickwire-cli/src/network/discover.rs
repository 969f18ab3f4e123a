//! `tickwire discover`.

use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::Result;
use tickwire::net::{Discovery, Found};

use super::{status, units};
use crate::terminal::note;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tickwire discover --game arena")]
pub struct Discover {
    /// List only the servers and hosts of this game
    #[arg(long, value_name = "NAME")]
    game: Option<String>,
    /// How long to look
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = units::seconds)]
    timeout: Duration,
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

impl Discover {
    pub fn run(self) -> Result<()> {
        let mut found = Discovery::new()?.wait(self.timeout)?;
        found.retain(|it| self.game.as_ref().is_none_or(|game| it.status.game == *game));
        if self.json {
            let object = |Found { address, status, .. }: &Found| {
                let mut object = status::to_json(status);
                object["address"] = address.to_string().into();
                object
            };
            return Ok(writeln!(
                stdout(),
                "{}",
                found.iter().map(object).collect::<serde_json::Value>()
            )?);
        }
        if found.is_empty() {
            note!("no game announces itself on this machine's networks");
            return Ok(());
        }
        let row = |Found { address, status, .. }: &Found| {
            let kind = if status.is_relay { "lockstep" } else { "snapshots" };
            let (players, ping) = (
                format!("{}/{}", status.players, status.max_players),
                format!("{:.1} ms", status.ping.as_secs_f64() * 1e3),
            );
            [
                address.to_string(),
                status.game.clone(),
                kind.into(),
                players,
                ping,
                status.name.clone(),
            ]
        };
        let head = ["ADDRESS", "GAME", "KIND", "PLAYERS", "PING", "NAME"].map(String::from);
        let rows = Vec::from_iter([head].into_iter().chain(found.iter().map(row)));
        let width =
            |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        for row in &rows {
            let cells =
                row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column)));
            writeln!(stdout(), "{}", cells.collect::<String>().trim_end())?;
        }
        Ok(())
    }
}
