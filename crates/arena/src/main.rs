//! tickwire's demo: a server and eight bots play a short match over loopback.

mod bot;
mod host;
mod referee;
mod rules;

use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use tickwire::Server;

const BOTS: usize = 8;

/// A server and eight bots play a match over encrypted UDP on this machine
#[derive(Parser)]
struct Arguments {
    /// How long the match lasts
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=600))]
    seconds: u32,
}

fn main() -> Result<()> {
    let Arguments { seconds } = Arguments::parse();
    let server = Server::builder(rules::protocol()?).max_clients(BOTS).listen("127.0.0.1:0")?;
    let address = server.local_addr();
    println!(
        "{BOTS} bots play on {address} for {seconds} s, at 60 ticks and 20 snapshots a second.\n"
    );
    let bots: Vec<_> = (0..BOTS).map(|_| thread::spawn(move || bot::run(address))).collect();
    let (truth, connections) = host::run(server, seconds)?;

    println!("bot  coins  bytes/s down  bytes/s up   loss  snapshots  same as the server");
    let mut all_agree = true;
    for (number, bot) in (1..).zip(bots) {
        let (client, album) = bot.join().map_err(|_| anyhow!("a bot panicked"))??;
        let stats =
            client.id().and_then(|id| connections.get(&id)).context("a bot missed the end")?;
        let coins = bot::me(client.world()).map_or(0, |(_, player)| player.coins);
        let [down, up] =
            [stats.sent_bytes, stats.received_bytes].map(|bytes| bytes / u64::from(seconds));
        let loss = 100.0 * stats.lost_packets as f64 / stats.sent_packets as f64;
        let (ticks, same) = (album.ticks(), album.ticks_that_agree_with(&truth));
        println!(
            "{number:>3}  {coins:>5}  {down:>12}  {up:>10}  {loss:>4.1}%  {ticks:>9}  {same:>18}"
        );
        all_agree &= ticks > 0 && same == ticks;
    }
    ensure!(all_agree, "a client disagrees with the server");
    println!("\nEvery client agrees with the server. Bytes are UDP payload, encryption included.");
    Ok(())
}
