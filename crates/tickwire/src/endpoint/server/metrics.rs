//! A server's statistics, for whichever recorder of the `metrics` crate the game has installed.
//!
//! `docs/deploy.md` lists them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, Key, Label, Level, Metadata, counter};

use super::{Levels, ServerEndpointEvent};
use crate::endpoint::carriers::Traffic;
use crate::{ClientId, Stats, Time};

const INTERVAL: Duration = Duration::from_secs(1);

const GAUGES: [&str; 5] = [
    "tickwire_clients",
    "tickwire_max_clients",
    "tickwire_draining",
    "tickwire_entities",
    "tickwire_queued_bytes",
];
const TRAFFIC: [&str; 4] = [
    "tickwire_received_packets_total",
    "tickwire_received_bytes_total",
    "tickwire_sent_packets_total",
    "tickwire_sent_bytes_total",
];
const LOSSES: [&str; 2] = ["tickwire_lost_packets_total", "tickwire_missed_inputs_total"];

static METADATA: Metadata<'static> =
    Metadata::new(module_path!(), Level::INFO, Some(module_path!()));

pub(super) struct Metrics {
    labels: [Label; 2],
    due: Time,
    keys: Keys,
    handles: Option<Handles>,
    /// As last published.
    lost_packets: HashMap<ClientId, u64>,
    missed_inputs: u64,
}

/// A recorder keeps a gauge's last level, which would show a stopped server with its players for ever.
impl Drop for Metrics {
    fn drop(&mut self) {
        for gauge in self.handles.iter().flat_map(|handles| &handles.gauges) {
            gauge.set(0.0);
        }
    }
}

/// They are made once, so that serving allocates nothing.
struct Keys {
    gauges: [Key; GAUGES.len()],
    traffic: [Key; TRAFFIC.len()],
    losses: [Key; LOSSES.len()],
    ticks: Key,
    round_trips: Key,
}

struct Handles {
    gauges: [Gauge; GAUGES.len()],
    traffic: [Counter; TRAFFIC.len()],
    losses: [Counter; LOSSES.len()],
    ticks: Histogram,
    round_trips: Histogram,
}

impl Keys {
    fn new(labels: &[Label]) -> Self {
        let key = |name: &'static str| Key::from_parts(name, labels.to_vec());
        Self {
            gauges: GAUGES.map(key),
            traffic: TRAFFIC.map(key),
            losses: LOSSES.map(key),
            ticks: key("tickwire_tick_seconds"),
            round_trips: key("tickwire_round_trip_seconds"),
        }
    }

    /// Done for each report, since a recorder may be installed late, or may have dropped an idle metric.
    fn register(&self) -> Handles {
        metrics::with_recorder(|recorder| {
            let counter = |key| recorder.register_counter(key, &METADATA);
            Handles {
                gauges: self.gauges.each_ref().map(|key| recorder.register_gauge(key, &METADATA)),
                traffic: self.traffic.each_ref().map(counter),
                losses: self.losses.each_ref().map(counter),
                ticks: recorder.register_histogram(&self.ticks, &METADATA),
                round_trips: recorder.register_histogram(&self.round_trips, &METADATA),
            }
        })
    }
}

impl Metrics {
    pub fn new(game: Arc<str>, port: u16) -> Self {
        let labels = [Label::new("game", game), Label::new("port", port.to_string())];
        Self {
            keys: Keys::new(&labels),
            labels,
            due: Time::ZERO,
            handles: None,
            lost_packets: HashMap::new(),
            missed_inputs: 0,
        }
    }

    pub fn count_event(&mut self, event: &ServerEndpointEvent) {
        let (name, reason) = match event {
            ServerEndpointEvent::Joined { .. } => ("tickwire_joins_total", None),
            ServerEndpointEvent::Refused { reason, .. } => {
                ("tickwire_refusals_total", Some(reason))
            }
            ServerEndpointEvent::Left { reason, .. } => ("tickwire_leaves_total", Some(reason)),
            _ => return,
        };
        let reason = reason.map(|reason| Label::new("reason", reason.label()));
        counter!(name, Vec::from_iter(self.labels.iter().cloned().chain(reason))).increment(1);
    }

    pub fn count_tick(&self, span: Duration) {
        if let Some(handles) = &self.handles {
            handles.ticks.record(span);
        }
    }

    /// Counts what a client has lost since the last report.
    pub fn on_left(&mut self, client: ClientId, lost_packets: u64) {
        let before = self.lost_packets.remove(&client).unwrap_or(0);
        if let Some(Handles { losses: [lost, _], .. }) = &self.handles {
            lost.increment(lost_packets - before);
        }
    }

    pub fn publish(
        &mut self,
        levels: Levels,
        clients: impl Iterator<Item = (ClientId, Stats)>,
        Traffic { received, sent }: Traffic,
        now: Time,
    ) {
        if now >= self.due {
            self.due = now + INTERVAL;
            self.report(levels, clients);
        }
        // These do not wait for a report, as a server that stops makes no last one.
        if let Some(Handles { traffic, losses: [_, missed], .. }) = &self.handles {
            let counts = [received.datagrams, received.bytes, sent.datagrams, sent.bytes];
            traffic.iter().zip(counts).for_each(|(counter, count)| counter.increment(count));
            let total = levels.game.missed_inputs;
            missed.increment(total - std::mem::replace(&mut self.missed_inputs, total));
        }
    }

    fn report(&mut self, levels: Levels, clients: impl Iterator<Item = (ClientId, Stats)>) {
        let (handles, mut queued) = (self.handles.insert(self.keys.register()), 0);
        let [lost, _] = &handles.losses;
        for (client, stats) in clients {
            handles.round_trips.record(stats.round_trip);
            queued += stats.queued_bytes;
            let before = self.lost_packets.insert(client, stats.lost_packets).unwrap_or(0);
            lost.increment(stats.lost_packets - before);
        }
        let Levels { clients, max_clients, is_draining, game } = levels;
        let levels = [clients, max_clients, is_draining.into(), game.entities, queued];
        handles.gauges.iter().zip(levels).for_each(|(gauge, level)| gauge.set(level as f64));
    }
}
