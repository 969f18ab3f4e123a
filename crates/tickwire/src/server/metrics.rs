//! A server's statistics, for whichever recorder of the `metrics` crate the game has installed.
//!
//! `docs/deploy.md` lists them.

use std::collections::HashMap;
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, Label, counter, gauge, histogram};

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
const COUNTERS: [&str; 6] = [
    "tickwire_received_packets_total",
    "tickwire_received_bytes_total",
    "tickwire_sent_packets_total",
    "tickwire_sent_bytes_total",
    "tickwire_lost_packets_total",
    "tickwire_missed_inputs_total",
];

#[derive(Default)]
pub(super) struct Tally {
    due: Time,
    handles: Option<Handles>,
    /// Each client's lost packets and missed inputs, as last published.
    published: HashMap<ClientId, [u64; 2]>,
}

/// They are looked up once, so that serving allocates nothing.
struct Handles {
    gauges: [Gauge; GAUGES.len()],
    counters: [Counter; COUNTERS.len()],
    ticks: Histogram,
    round_trips: Histogram,
}

impl Handles {
    fn new(labels: &[Label]) -> Self {
        Self {
            gauges: GAUGES.map(|name| gauge!(name, labels.iter())),
            counters: COUNTERS.map(|name| counter!(name, labels.iter())),
            ticks: histogram!("tickwire_tick_seconds", labels.iter()),
            round_trips: histogram!("tickwire_round_trip_seconds", labels.iter()),
        }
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

    pub(super) fn count_event(&self, event: &ServerEvent) {
        let (name, reason) = match event {
            ServerEvent::Joined { .. } => ("tickwire_joins_total", None),
            ServerEvent::Refused { reason, .. } => ("tickwire_refusals_total", Some(reason)),
            ServerEvent::Left { reason, .. } => ("tickwire_leaves_total", Some(reason)),
            _ => return,
        };
        counter!(name, self.labels(reason.map(|it| ("reason", it.label())))).increment(1);
    }

    pub(super) fn count_tick(&self, span: Duration) {
        self.tally.handles.iter().for_each(|handles| handles.ticks.record(span));
    }

    pub(super) fn publish_metrics(&mut self) {
        if self.now() < self.tally.due {
            return;
        }
        let Tally { handles, mut published, .. } = std::mem::take(&mut self.tally);
        let handles = handles.unwrap_or_else(|| Handles::new(&self.labels(None)));
        let (mut news, mut queued) = ([0; 2], 0);
        published.retain(|&client, _| self.client_info(client).is_some());
        for (client, stats) in
            self.clients().filter_map(|client| Some((client, self.stats(client)?)))
        {
            handles.round_trips.record(stats.round_trip);
            queued += stats.queued_bytes;
            let totals = [stats.lost_packets, self.input_stats(client).map_or(0, |it| it.missed)];
            let before = published.insert(client, totals).unwrap_or_default();
            news = [0, 1].map(|at| news[at] + totals[at].saturating_sub(before[at]));
        }
        let levels = [
            self.client_count(),
            self.max_clients(),
            self.is_draining().into(),
            self.world.len(),
            queued,
        ];
        handles.gauges.iter().zip(levels).for_each(|(gauge, level)| gauge.set(level as f64));
        let counts = std::mem::take(&mut self.host.io.traffic).into_iter().flatten().chain(news);
        handles.counters.iter().zip(counts).for_each(|(counter, count)| counter.increment(count));
        self.tally = Tally { due: self.now() + INTERVAL, handles: Some(handles), published };
    }
}
