//! One connection that plays.

use std::time::{Duration, Instant};

use anyhow::Result;
use tickwire::schema::{Type, Value};
use tickwire::{Client, ClientEvent};

use super::inputs::Hands;
use super::tally::Tally;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Player {
    pub client: Client,
    hands: Hands,
    input: Option<(Type, Value)>,
    /// When it began to connect, and later when it had joined.
    since: Instant,
    next_sample: Instant,
}

impl Player {
    pub fn new(client: Client, seed: u64) -> Self {
        let mut hands = Hands::new(seed, client.protocol().tick_rate());
        let input =
            client.protocol().schema().input().map(|it| (it.ty().clone(), hands.any(it.ty())));
        Self { client, hands, input, since: Instant::now(), next_sample: Instant::now() }
    }

    /// Returns whether the connection is still there.
    pub fn run_frame(&mut self, tally: &mut Tally) -> Result<bool> {
        let before = self.client.latest_tick();
        self.client.update()?;
        tally.snapshots += u64::from(self.client.latest_tick() != before);
        if let Some((ty, value)) = &mut self.input {
            self.hands.play(ty, value);
            self.client.set_input_value(value)?;
        }
        while self.client.next_tick().is_some() {}
        // Inputs tell what the view showed, so the server rewinds as it would for a player.
        self.client.view();
        self.client.flush();

        let now = Instant::now();
        while let Some(event) = self.client.poll_event() {
            match event {
                ClientEvent::Connected => {
                    tally.join_times.add(now - self.since);
                    (self.since, self.next_sample) = (now, now + SAMPLE_INTERVAL);
                }
                ClientEvent::MapChanged(_) => self.client.map_loaded(),
                ClientEvent::Refused(reason) => {
                    tally.refused.add(&reason);
                    return Ok(false);
                }
                ClientEvent::Disconnected(reason) => {
                    tally.dropped.add(&reason);
                    tally.add_traffic(self.client.stats(), now - self.since);
                    return Ok(false);
                }
                _ => {}
            }
        }
        if self.client.is_connected() && now >= self.next_sample {
            tally.round_trips.add(self.client.stats().round_trip);
            self.next_sample = now + SAMPLE_INTERVAL;
        }
        Ok(true)
    }

    pub fn leave(&mut self, tally: &mut Tally) {
        if self.client.is_connected() {
            tally.add_traffic(self.client.stats(), self.since.elapsed());
        }
        self.client.disconnect();
    }
}
