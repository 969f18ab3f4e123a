//! What a load test has measured, as a table or as JSON.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use serde_json::{Map, Value as Json, json};
use tickwire::Reason;
use tickwire::transport::Stats;

#[derive(Default)]
pub struct Tally {
    pub join_times: Spread,
    pub round_trips: Spread,
    pub refused: Endings,
    pub dropped: Endings,
    pub snapshots: u64,
    pub frames: u64,
    /// Those that took longer than a tick, so that the test itself was the bottleneck.
    pub late_frames: u64,
    connected_secs: f64,
    sent_packets: u64,
    lost_packets: u64,
    sent_bytes: u64,
    received_bytes: u64,
}

/// How often each time occurred, in tenths of a millisecond.
#[derive(Default)]
pub struct Spread(BTreeMap<u32, u64>);

/// By the reason's label: how many, and the first one's words.
#[derive(Default)]
pub struct Endings(BTreeMap<&'static str, (u64, String)>);

impl Spread {
    pub fn add(&mut self, time: Duration) {
        *self.0.entry((time.as_secs_f64() * 1e4).round() as u32).or_default() += 1;
    }

    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn millis_at(&self, percentile: u64) -> Option<f64> {
        let (rank, mut below) = ((self.count() * percentile).div_ceil(100), 0);
        let (&tenths, _) = self.0.iter().find(|&(_, count)| {
            below += count;
            below >= rank
        })?;
        Some(f64::from(tenths) / 10.0)
    }

    fn json(&self) -> Json {
        json!({"median": self.millis_at(50), "p99": self.millis_at(99), "max": self.millis_at(100)})
    }

    fn words(&self) -> String {
        match [50, 99, 100].map(|percentile| self.millis_at(percentile)) {
            [Some(median), Some(high), Some(most)] => {
                format!(
                    "{median:.1} ms median, {high:.1} at the 99th percentile, {most:.1} at most"
                )
            }
            _ => "not measured".into(),
        }
    }
}

impl Endings {
    pub fn add(&mut self, reason: &Reason) {
        self.0.entry(reason.label()).or_insert_with(|| (0, reason.to_string())).0 += 1;
    }

    pub fn count(&self) -> u64 {
        self.0.values().map(|(count, _)| count).sum()
    }

    fn json(&self) -> Map<String, Json> {
        self.0.iter().map(|(&label, &(count, _))| (label.into(), count.into())).collect()
    }

    fn words(&self) -> String {
        let causes = self.0.values().map(|(count, words)| format!(" ({count}: {words})"));
        format!("{}{}", self.count(), String::from_iter(causes))
    }
}

impl Tally {
    pub fn add_traffic(&mut self, stats: Stats, connected: Duration) {
        self.connected_secs += connected.as_secs_f64();
        self.sent_packets += stats.sent_packets;
        self.lost_packets += stats.lost_packets;
        self.sent_bytes += stats.sent_bytes;
        self.received_bytes += stats.received_bytes;
    }

    /// Moves another's counts into this.
    pub fn absorb(&mut self, other: Self) {
        for (ours, theirs) in
            [(&mut self.join_times, other.join_times), (&mut self.round_trips, other.round_trips)]
        {
            theirs
                .0
                .into_iter()
                .for_each(|(time, count)| *ours.0.entry(time).or_default() += count);
        }
        for (ours, theirs) in
            [(&mut self.refused, other.refused), (&mut self.dropped, other.dropped)]
        {
            theirs.0.into_iter().for_each(|(label, (count, words))| {
                ours.0.entry(label).or_insert((0, words)).0 += count
            });
        }
        self.snapshots += other.snapshots;
        self.frames += other.frames;
        self.late_frames += other.late_frames;
        self.connected_secs += other.connected_secs;
        self.sent_packets += other.sent_packets;
        self.lost_packets += other.lost_packets;
        self.sent_bytes += other.sent_bytes;
        self.received_bytes += other.received_bytes;
    }

    pub fn connected(&self) -> u64 {
        self.join_times.count() - self.dropped.count()
    }

    pub fn late_share(&self) -> f64 {
        self.late_frames as f64 / self.frames.max(1) as f64
    }

    fn loss(&self) -> f64 {
        self.lost_packets as f64 / self.sent_packets.max(1) as f64
    }

    fn per_client_second(&self, total: u64) -> f64 {
        if self.connected_secs > 0.0 { total as f64 / self.connected_secs } else { 0.0 }
    }

    pub fn json(&self, clients: u32, span: Duration) -> Json {
        json!({
            "clients": clients,
            "seconds": span.as_secs_f64(),
            "joined": self.join_times.count(),
            "refused": self.refused.count(),
            "dropped": self.dropped.count(),
            "refused_by_reason": self.refused.json(),
            "dropped_by_reason": self.dropped.json(),
            "join_ms": self.join_times.json(),
            "round_trip_ms": self.round_trips.json(),
            "loss": self.loss(),
            "sent_bytes": self.sent_bytes,
            "received_bytes": self.received_bytes,
            "sent_bytes_per_client_second": self.per_client_second(self.sent_bytes),
            "received_bytes_per_client_second": self.per_client_second(self.received_bytes),
            "snapshots_per_client_second": self.per_client_second(self.snapshots),
            "late_frames": self.late_share(),
        })
    }

    pub fn table(&self, clients: u32, span: Duration) -> String {
        let rate = |total| {
            format!(
                "{:.0} bytes a second for each client, {total} in all",
                self.per_client_second(total)
            )
        };
        let rows = [
            ("time", format!("{:.1} s", span.as_secs_f64())),
            ("joined", format!("{} of {clients}", self.join_times.count())),
            ("refused", self.refused.words()),
            ("dropped", self.dropped.words()),
            ("time to join", self.join_times.words()),
            ("round trip", self.round_trips.words()),
            ("loss", format!("{:.2}% of the packets sent", 100.0 * self.loss())),
            ("sent", rate(self.sent_bytes)),
            ("received", rate(self.received_bytes)),
            (
                "snapshots",
                format!("{:.1} a second for each client", self.per_client_second(self.snapshots)),
            ),
        ];
        rows.iter().fold(String::new(), |mut out, (label, value)| {
            _ = writeln!(out, "{label:13} {value}");
            out
        })
    }
}
