//! What `tickwire cost` has found, as tables or as JSON.

use std::fmt::Write;
use std::time::Duration;

use serde_json::{Map, Value as Json, json};
use tickwire::schema::Schema;
use tickwire::snapshot::Breakdown;

use crate::trace::Moment;

/// The fields of each kind that the tables list.
const LISTED_FIELDS: usize = 12;

pub struct Report {
    schema: Schema,
    pub breakdown: Breakdown,
    pub first_mismatch: Option<u64>,
    snapshots: u64,
    /// The first and the last line's time.
    span: Option<[Moment; 2]>,
    q3_bits: Option<f64>,
    coding: Duration,
    slowest: Duration,
    decoding: Duration,
}

/// One kind's bytes, and its fields', the dearest first.
struct Kind<'a> {
    name: &'a str,
    bytes: f64,
    fields: Vec<(&'a str, f64)>,
}

impl Report {
    pub fn new(schema: &Schema) -> Self {
        Self {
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

    pub fn count(&mut self, t: Moment, q3_bits: Option<f64>, coding: Duration, decoding: Duration) {
        self.snapshots += 1;
        self.span.get_or_insert([t; 2])[1] = t;
        self.q3_bits = self.q3_bits.into_iter().chain(q3_bits).reduce(|sum, bits| sum + bits);
        (self.coding, self.slowest, self.decoding) =
            (self.coding + coding, self.slowest.max(coding), self.decoding + decoding);
    }

    fn each(&self, total: f64) -> f64 {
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

    fn overheads(&self) -> [(&'static str, f64); 3] {
        [
            ("entities", self.breakdown.entities()),
            ("framing", self.breakdown.framing()),
            ("model", self.breakdown.model()),
        ]
    }

    fn kinds(&self) -> Vec<Kind<'_>> {
        let mut kinds: Vec<_> = self
            .schema
            .components()
            .map(|(_, kind)| Kind { name: kind.name(), bytes: 0.0, fields: Vec::new() })
            .collect();
        for field in self.breakdown.fields() {
            let kind = &mut kinds[field.component().index()];
            let path = field.path().strip_prefix(kind.name).unwrap_or(field.path());
            kind.bytes += field.bytes();
            kind.fields.push((path.strip_prefix('.').unwrap_or(path), field.bytes()));
        }
        kinds.retain(|kind| kind.bytes > 0.0);
        kinds.sort_by(|a, b| b.bytes.total_cmp(&a.bytes));
        kinds.iter_mut().for_each(|kind| kind.fields.sort_by(|a, b| b.1.total_cmp(&a.1)));
        kinds
    }

    pub fn json(&self) -> String {
        let named = |(name, bytes): (&str, f64)| {
            (name.to_owned(), Json::from((bytes * 10.0).round() / 10.0))
        };
        let kinds = self.kinds().into_iter().map(|kind| {
            let fields: Map<_, _> = kind.fields.into_iter().map(named).collect();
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
        report["overhead"] = self.overheads().into_iter().map(named).collect::<Map<_, _>>().into();
        report["kinds"] = kinds.collect::<Map<_, _>>().into();
        report.to_string()
    }

    pub fn tables(&self) -> String {
        let mut out = format!("snapshots           {}\n", self.snapshots);
        _ = writeln!(out, "bytes               {}", self.breakdown.bytes());
        _ = writeln!(out, "bytes per snapshot  {:.2}", self.each(self.bytes()));
        self.bytes_per_second()
            .into_iter()
            .for_each(|rate| _ = writeln!(out, "bytes per second    {rate:.0}"));
        self.ratio_to_q3()
            .into_iter()
            .for_each(|ratio| _ = writeln!(out, "ratio to Quake III  {ratio:.3}"));
        _ = writeln!(
            out,
            "exact               {}",
            if self.first_mismatch.is_none() { "yes" } else { "NO" }
        );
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
            let share = 100.0 * bytes / self.bytes().max(1.0);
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
            listed.iter().for_each(|&(name, bytes)| row(2, name, bytes));
            if !rest.is_empty() {
                row(
                    2,
                    &format!("({} more)", rest.len()),
                    rest.iter().map(|&(_, bytes)| bytes).sum(),
                );
            }
        }
        let labels = [
            "(which entities change, come and go)",
            "(ticks, baselines, whole bytes)",
            "(the learned model)",
        ];
        labels
            .into_iter()
            .zip(self.overheads())
            .for_each(|(label, (_, bytes))| row(0, label, bytes));
        out
    }
}
