//! What `tickwire cost` has found, as tables or as JSON.

use std::fmt::Write;
use std::time::Duration;

use serde_json::{Map, Value as Json, json};
use tickwire::schema::Schema;
use tickwire::snapshot::{Breakdown, Meter};

use super::timeline::Timeline;
use crate::trace::Moment;

/// The fields of each kind that the tables list.
const LISTED_FIELDS: usize = 12;

pub struct Report {
    schema: Schema,
    pub breakdown: Breakdown,
    pub first_mismatch: Option<u64>,
    /// Kept only for the page, since it takes a breakdown of each snapshot.
    pub timeline: Option<Timeline>,
    snapshots: u64,
    /// The first and the last line's time.
    span: Option<[Moment; 2]>,
    q3_bits: Option<f64>,
    coding: Duration,
    slowest: Duration,
    decoding: Duration,
}

/// One kind's bytes, and its fields', the dearest first.
pub struct Kind<'a> {
    pub name: &'a str,
    pub bytes: f64,
    pub fields: Vec<Field<'a>>,
}

pub struct Field<'a> {
    pub name: &'a str,
    pub bytes: f64,
    /// Its place in the breakdown.
    pub index: usize,
}

/// Bytes that belong to no field.
pub struct Overhead {
    key: &'static str,
    pub meaning: &'static str,
    pub bytes: f64,
}

pub fn overheads(of: &Breakdown) -> [Overhead; 3] {
    [
        ("entities", "(which entities change, come and go)", of.entities()),
        ("framing", "(ticks, baselines, whole bytes)", of.framing()),
        ("model", "(the learned model)", of.model()),
    ]
    .map(|(key, meaning, bytes)| Overhead { key, meaning, bytes })
}

pub fn total_overhead(of: &Breakdown) -> f64 {
    overheads(of).iter().map(|it| it.bytes).sum()
}

impl Report {
    pub fn new(schema: &Schema, timeline: Option<Timeline>) -> Self {
        Self {
            timeline,
            schema: schema.clone(),
            breakdown: Breakdown::default(),
            first_mismatch: None,
            snapshots: 0,
            span: None,
            q3_bits: None,
            coding: Duration::ZERO,
            slowest: Duration::ZERO,
            decoding: Duration::ZERO,
        }
    }

    pub fn count(
        &mut self,
        meter: &Meter,
        t: Moment,
        q3_bits: Option<f64>,
        coding: Duration,
        decoding: Duration,
    ) {
        self.snapshots += 1;
        let [first, last] = self.span.get_or_insert([t; 2]);
        *last = t;
        if let Some(timeline) = &mut self.timeline {
            timeline.count(
                self.snapshots,
                t.micros.abs_diff(first.micros) as f64 / 1e6,
                meter.breakdown(),
            );
        }
        self.q3_bits = self.q3_bits.into_iter().chain(q3_bits).reduce(|sum, bits| sum + bits);
        (self.coding, self.slowest, self.decoding) =
            (self.coding + coding, self.slowest.max(coding), self.decoding + decoding);
    }

    pub fn each(&self, total: f64) -> f64 {
        total / self.snapshots.max(1) as f64
    }

    fn bytes(&self) -> f64 {
        self.breakdown.bytes() as f64
    }

    fn ratio_to_q3(&self) -> Option<f64> {
        self.q3_bits.filter(|&bits| bits > 0.0).map(|bits| 8.0 * self.bytes() / bits)
    }

    fn bytes_per_second(&self) -> Option<f64> {
        let micros = self
            .span
            .map(|[first, last]| last.micros.abs_diff(first.micros))
            .filter(|&micros| micros > 0)?;
        Some(self.bytes() * 1e6 / micros as f64)
    }

    /// In percent.
    pub fn share(&self, bytes: f64) -> f64 {
        100.0 * bytes / self.bytes().max(1.0)
    }

    pub fn summary(&self) -> impl Iterator<Item = (&'static str, String)> {
        let rows = [
            ("snapshots", Some(self.snapshots.to_string())),
            ("bytes", Some(self.breakdown.bytes().to_string())),
            ("bytes per snapshot", Some(format!("{:.2}", self.each(self.bytes())))),
            ("bytes per second", self.bytes_per_second().map(|rate| format!("{rate:.0}"))),
            ("ratio to Quake III", self.ratio_to_q3().map(|ratio| format!("{ratio:.3}"))),
            ("exact", Some(if self.first_mismatch.is_none() { "yes" } else { "NO" }.into())),
        ];
        rows.into_iter().filter_map(|(label, value)| Some((label, value?)))
    }

    pub fn kinds(&self) -> Vec<Kind<'_>> {
        let mut kinds: Vec<_> = self
            .schema
            .components()
            .map(|(_, kind)| Kind { name: kind.name(), bytes: 0.0, fields: Vec::new() })
            .collect();
        for (index, field) in self.breakdown.fields().iter().enumerate() {
            let kind = &mut kinds[field.component().index()];
            let path = field.path().strip_prefix(kind.name).unwrap_or(field.path());
            kind.bytes += field.bytes();
            kind.fields.push(Field {
                name: path.strip_prefix('.').unwrap_or(path),
                bytes: field.bytes(),
                index,
            });
        }
        kinds.retain(|kind| kind.bytes > 0.0);
        kinds.sort_by(|a, b| b.bytes.total_cmp(&a.bytes));
        kinds.iter_mut().for_each(|kind| kind.fields.sort_by(|a, b| b.bytes.total_cmp(&a.bytes)));
        kinds
    }

    pub fn json(&self) -> String {
        let named = |(name, bytes): (&str, f64)| {
            (name.to_owned(), Json::from((bytes * 10.0).round() / 10.0))
        };
        let kinds = self.kinds().into_iter().map(|kind| {
            let fields: Map<_, _> =
                kind.fields.iter().map(|it| named((it.name, it.bytes))).collect();
            (kind.name.to_owned(), json!({"bytes": named(("", kind.bytes)).1, "fields": fields}))
        });
        let mut report = json!({
            "snapshots": self.snapshots,
            "bytes": self.breakdown.bytes(),
            "bytes_per_snapshot": self.each(self.bytes()),
            "exact": self.first_mismatch.is_none(),
        });
        for (key, value) in
            [("ratio_to_q3", self.ratio_to_q3()), ("bytes_per_second", self.bytes_per_second())]
        {
            value.into_iter().for_each(|value| report[key] = value.into());
        }
        report["encode_micros"] = self.each(self.coding.as_secs_f64() * 1e6).into();
        report["slowest_encode_micros"] = (self.slowest.as_secs_f64() * 1e6).into();
        report["decode_micros"] = self.each(self.decoding.as_secs_f64() * 1e6).into();
        report["overhead"] =
            Map::from_iter(overheads(&self.breakdown).map(|it| named((it.key, it.bytes)))).into();
        report["kinds"] = kinds.collect::<Map<_, _>>().into();
        report.to_string()
    }

    pub fn tables(&self) -> String {
        let mut out = String::new();
        self.summary().for_each(|(label, value)| _ = writeln!(out, "{label:19} {value}"));
        let [coding, decoding] =
            [self.coding, self.decoding].map(|time| self.each(time.as_secs_f64() * 1e6));
        _ = writeln!(
            out,
            "time to code        {coding:.1} µs a snapshot, learning included; {:.1} ms at most",
            self.slowest.as_secs_f64() * 1e3
        );
        _ = writeln!(out, "time to decode      {decoding:.1} µs a snapshot\n");

        _ = write!(out, "{:>12} {:>7}", "per snapshot", "share");
        let mut row = |indent: usize, name: &str, bytes: f64| {
            let share = self.share(bytes);
            _ = write!(
                out,
                "\n{:>12.3} {share:>6.1}%  {:indent$}{}",
                self.each(bytes),
                "",
                name.escape_debug()
            );
        };
        for kind in self.kinds() {
            row(0, kind.name, kind.bytes);
            let (listed, rest) = kind.fields.split_at(kind.fields.len().min(LISTED_FIELDS));
            listed.iter().for_each(|field| row(2, field.name, field.bytes));
            if !rest.is_empty() {
                row(
                    2,
                    &format!("({} more)", rest.len()),
                    rest.iter().map(|field| field.bytes).sum(),
                );
            }
        }
        overheads(&self.breakdown).iter().for_each(|it| row(0, it.meaning, it.bytes));
        out
    }
}
