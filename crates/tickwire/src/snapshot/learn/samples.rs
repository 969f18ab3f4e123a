//! A sample of what was coded lately.

use std::collections::{BTreeMap, VecDeque};

use crate::schema::layout::ScalarKind;
use crate::snapshot::MAX_WINDOW_BYTES;
use crate::snapshot::model::predict::{Scene, Timing};
use crate::snapshot::model::topic::TOPIC_TABLES;
use crate::wire::table::CLASSES;

/// The most records that a window holds.
pub(super) const MAX_WINDOW: usize = 4096;
/// About how many records of one sheet are taken from a snapshot.
const PER_SNAPSHOT: u64 = 32;

/// A scalar's new value, its baseline's, and the one before that.
pub(super) type Values = [u64; 3];

/// Each client has its own, so nothing is kept for a topic or a sheet that is not in use.
#[derive(Debug)]
pub(in crate::snapshot) struct Samples {
    /// By table of a topic.
    pub(super) topics: Vec<Option<Box<Counts>>>,
    /// By sheet.
    pub(super) windows: BTreeMap<usize, Window>,
    /// The sheets that were offered records in this snapshot.
    busy: VecDeque<usize>,
    /// What the windows take, and what they may.
    pub(super) bytes: usize,
    pub(super) most_bytes: usize,
}

/// How often each class of number came up.
#[derive(Debug)]
pub(super) struct Counts {
    pub classes: [u32; CLASSES],
    /// The numbers that have to come up before a new table is worth another look.
    pub wanted: u32,
}

/// The latest records of one sheet, scalar by scalar.
#[derive(Debug, Default)]
pub(super) struct Window {
    pub columns: Vec<Vec<Values>>,
    pub timings: Vec<Timing>,
    /// Where the next record goes, once the window is full.
    oldest: usize,
    /// Records that were coded, and how many of them were taken.
    pub offered: u64,
    pub taken: u64,
    /// It is being studied, and must not change.
    pub frozen: bool,
    offered_now: u64,
    /// Records to pass over between two that are taken.
    stride: u64,
    skip: u64,
}

impl Samples {
    pub(super) fn new() -> Self {
        Self {
            topics: (0..TOPIC_TABLES).map(|_| None).collect(),
            windows: BTreeMap::new(),
            busy: VecDeque::new(),
            bytes: 0,
            most_bytes: 0,
        }
    }

    #[inline]
    pub fn count(&mut self, table: usize, class: usize) {
        let counts = self.topics[table]
            .get_or_insert_with(|| Box::new(Counts { classes: [0; CLASSES], wanted: 0 }));
        counts.classes[class] = counts.classes[class].saturating_add(1);
        counts.wanted = counts.wanted.saturating_sub(1);
    }

    /// Offers a record as its new scalars, its baseline's and those before.
    pub fn record(&mut self, sheet: usize, scalars: [&[u64]; 3], timing: &Timing) {
        let window = self.windows.entry(sheet).or_default();
        if window.offered_now == 0 {
            self.busy.push_back(sheet);
        }
        window.offered += 1;
        window.offered_now += 1;
        if window.skip > 0 {
            window.skip -= 1;
            return;
        }
        // A snapshot may hold far more than the one before it did.
        window.skip = window.stride.max(window.offered_now / (2 * PER_SNAPSHOT));
        if !window.frozen && !scalars[0].is_empty() {
            self.bytes += window.take(scalars, timing, self.most_bytes.saturating_sub(self.bytes));
        }
    }

    /// Ends the snapshot for the next of the sheets that it has used, and returns that.
    pub(super) fn end_sheet(&mut self) -> Option<usize> {
        let sheet = self.busy.pop_front()?;
        if let Some(window) = self.windows.get_mut(&sheet) {
            window.stride = std::mem::take(&mut window.offered_now) / PER_SNAPSHOT;
        }
        Some(sheet)
    }
}

impl Window {
    pub fn len(&self) -> usize {
        self.timings.len()
    }

    /// At most `most` of its records, evenly spread.
    pub fn excerpt(&self, most: usize) -> Self {
        let step = self.len().div_ceil(most).max(1);
        Self {
            columns: self
                .columns
                .iter()
                .map(|column| column.iter().step_by(step).copied().collect())
                .collect(),
            timings: self.timings.iter().step_by(step).copied().collect(),
            ..Self::default()
        }
    }

    /// Returns the bytes by which the window has grown, of `room`.
    fn take(&mut self, scalars: [&[u64]; 3], timing: &Timing, room: usize) -> usize {
        let bytes = scalars[0].len() * size_of::<Values>() + size_of::<Timing>();
        let values = |scalar: usize| scalars.map(|scalars| scalars[scalar]);
        let len = self.len();
        // A window leaves a quarter of the room to those that start later.
        if len < MAX_WINDOW.min(MAX_WINDOW_BYTES / bytes) && (len + 4) * bytes <= 3 * room {
            self.columns.resize(scalars[0].len(), Vec::new());
            for (scalar, column) in self.columns.iter_mut().enumerate() {
                push(column, values(scalar));
            }
            push(&mut self.timings, *timing);
            self.taken += 1;
            return bytes;
        }
        if len > 0 {
            for (scalar, column) in self.columns.iter_mut().enumerate() {
                column[self.oldest] = values(scalar);
            }
            self.timings[self.oldest] = *timing;
            self.oldest = (self.oldest + 1) % len;
            self.taken += 1;
        }
        0
    }
}

/// Doubling would leave up to half of the memory unused.
fn push<T>(items: &mut Vec<T>, item: T) {
    if items.len() == items.capacity() {
        items.reserve_exact(items.len() / 8 + 4);
    }
    items.push(item);
}

/// A window as the coder would see it on coming to some scalar.
#[derive(Clone, Copy)]
pub(super) struct Evidence<'a> {
    pub window: &'a Window,
    pub kinds: &'a [ScalarKind],
    /// By scalar, whether it has been coded.
    pub coded: &'a [bool],
    /// By scalar and record; empty for a scalar that has not been coded or never changes.
    pub surprises: &'a [Vec<u8>],
}

impl<'a> Evidence<'a> {
    #[inline(always)]
    pub fn at(&'a self, record: u16) -> Sample<'a> {
        Sample { evidence: self, record: record.into() }
    }

    /// Every record of the window.
    pub fn records(&self) -> std::ops::Range<u16> {
        0..self.window.len() as u16
    }

    #[inline(always)]
    pub fn value(&self, scalar: usize, record: u16) -> u64 {
        self.window.columns[scalar][usize::from(record)][0]
    }

    /// The records in which a scalar changed.
    pub fn changes(&self, scalar: usize) -> Vec<u16> {
        let column = self.records().zip(&self.window.columns[scalar]);
        column.filter(|(_, [new, base, _])| new != base).map(|(record, _)| record).collect()
    }
}

pub(super) struct Sample<'a> {
    evidence: &'a Evidence<'a>,
    record: usize,
}

impl Sample<'_> {
    #[inline(always)]
    fn values(&self, scalar: usize) -> &Values {
        &self.evidence.window.columns[scalar][self.record]
    }
}

impl Scene for Sample<'_> {
    #[inline(always)]
    fn kind(&self, scalar: usize) -> ScalarKind {
        self.evidence.kinds[scalar]
    }

    #[inline(always)]
    fn now(&self, scalar: usize) -> u64 {
        self.values(scalar)[usize::from(!self.evidence.coded[scalar])]
    }

    #[inline(always)]
    fn base(&self, scalar: usize) -> u64 {
        self.values(scalar)[1]
    }

    #[inline(always)]
    fn older(&self, scalar: usize) -> u64 {
        self.values(scalar)[2]
    }

    #[inline(always)]
    fn surprise(&self, scalar: usize) -> u8 {
        self.evidence.surprises[scalar].get(self.record).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn timing(&self) -> &Timing {
        &self.evidence.window.timings[self.record]
    }
}

/// At most `most` of these records, evenly spread.
pub(super) fn thin(records: &[u16], most: usize) -> Vec<u16> {
    let len = records.len().min(most);
    (0..len).map(|index| records[index * records.len() / len]).collect()
}

/// The values that occur at least `least` times, the most frequent first, each with its count.
pub(super) fn frequent<T: Ord + Copy>(
    values: impl Iterator<Item = T>,
    least: usize,
) -> Vec<(T, usize)> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    let runs = values.chunk_by(|a, b| a == b).filter(|run| run.len() >= least);
    let mut counts: Vec<_> = runs.map(|run| (run[0], run.len())).collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    counts
}
