//! A server's statistics, for whichever recorder of the `metrics` crate the game has installed.
//!
//! `docs/deploy.md` lists them.

use std::collections::HashMap;
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, Key, Label, Level, Metadata, counter};

use super::{Server, ServerEvent};
use crate::{ClientId, Time};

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

#[derive(Default)]
pub(super) struct Tally {
    due: Time,
    keys: Option<Keys>,
    handles: Option<Handles>,
    /// Each client's lost packets and missed inputs, as last published.
    published: HashMap<ClientId, [u64; LOSSES.len()]>,
}

/// A recorder keeps a gauge's last level, which would show a stopped server with its players for ever.
impl Drop for Tally {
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

impl Server {
    fn labels(&self, more: Option<(&'static str, &'static str)>) -> Vec<Label> {
        let port = Label::new("port", self.local_addr().port().to_string());
        [Label::new("game", self.protocol.name.clone()), port]
            .into_iter()
            .chain(more.as_ref().map(Label::from))
            .collect()
    }

    pub(super) fn count_event(&mut self, event: &ServerEvent) {
        let (name, reason) = match event {
            ServerEvent::Joined { .. } => ("tickwire_joins_total", None),
            ServerEvent::Refused { reason, .. } => ("tickwire_refusals_total", Some(reason)),
            ServerEvent::Left { client, reason } => {
                self.count_last_inputs(*client);
                ("tickwire_leaves_total", Some(reason))
            }
            _ => return,
        };
        counter!(name, self.labels(reason.map(|it| ("reason", it.label())))).increment(1);
    }

    /// Those that a client who leaves has missed since the last report.
    fn count_last_inputs(&mut self, client: ClientId) {
        let [_, before] = self.tally.published.remove(&client).unwrap_or_default();
        if let (Some(handles), Some(stats)) = (&self.tally.handles, self.input_stats(client)) {
            let [_, missed] = &handles.losses;
            missed.increment(stats.missed.saturating_sub(before));
        }
    }

    pub(super) fn count_tick(&self, span: Duration) {
        if let Some(handles) = &self.tally.handles {
            handles.ticks.record(span);
        }
    }

    pub(super) fn publish_metrics(&mut self) {
        if self.now() >= self.tally.due {
            self.tally.due = self.now() + INTERVAL;
            self.report();
        }
        // Traffic does not wait for a report, as a server that stops makes no last one.
        if let Some(handles) = &self.tally.handles {
            let counts = std::mem::take(&mut self.host.io.traffic).into_iter().flatten();
            handles
                .traffic
                .iter()
                .zip(counts)
                .for_each(|(counter, count)| counter.increment(count));
        }
    }

    fn report(&mut self) {
        let keys = self.tally.keys.take().unwrap_or_else(|| Keys::new(&self.labels(None)));
        let handles = keys.register();
        let mut published = std::mem::take(&mut self.tally.published);
        let mut queued = 0;
        for (client, stats) in
            self.clients().filter_map(|client| Some((client, self.stats(client)?)))
        {
            handles.round_trips.record(stats.round_trip);
            queued += stats.queued_bytes;
            let totals = [stats.lost_packets, self.input_stats(client).map_or(0, |it| it.missed)];
            let before = published.insert(client, totals).unwrap_or_default();
            for (at, counter) in handles.losses.iter().enumerate() {
                counter.increment(totals[at].saturating_sub(before[at]));
            }
        }
        let levels = [
            self.client_count(),
            self.max_clients(),
            self.is_draining().into(),
            self.world.len(),
            queued,
        ];
        handles.gauges.iter().zip(levels).for_each(|(gauge, level)| gauge.set(level as f64));
        self.tally.keys = Some(keys);
        self.tally.handles = Some(handles);
        self.tally.published = published;
    }
}
