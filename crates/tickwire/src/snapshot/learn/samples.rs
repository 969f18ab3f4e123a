//! A sample of what was coded lately.

use super::privacy::{VEILED, veil};
use crate::schema::Schema;
use crate::schema::layout::LaneKind;
use crate::snapshot::model::predict::{Scene, Timing};
use crate::snapshot::model::topic::TOPIC_TABLES;
use crate::snapshot::model::{CASES, Model, Sheet, sheet_of};
use crate::snapshot::{MAX_SAMPLE_BYTES, MAX_WINDOW_BYTES};
use crate::wire::table::CLASSES;

/// The most records that a window holds.
pub(super) const MAX_WINDOW: usize = 4096;
/// About how many records of one sheet are taken from a snapshot.
const PER_SNAPSHOT: u64 = 32;

/// A lane's new value, its baseline's, and the one before that.
pub(super) type Values = [u64; 3];

#[derive(Debug)]
pub(in crate::snapshot) struct Samples {
    /// For each table of a topic, how often each class came up.
    pub(super) topics: Vec<[u32; CLASSES]>,
    /// By sheet.
    pub(super) windows: Vec<Window>,
    /// The sheets that were offered records in this snapshot.
    busy: Vec<usize>,
    room: usize,
}

/// The latest records of one sheet, lane by lane.
#[derive(Debug, Default)]
pub(super) struct Window {
    pub columns: Vec<Vec<Values>>,
    pub timings: Vec<Timing>,
    /// The lanes that are owner-only, ascending. Their columns are veiled.
    private: Vec<usize>,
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
    pub(super) fn new(schema: &Schema, model: &Model) -> Self {
        let mut windows: Vec<_> = model.sheets.iter().map(|_| Window::default()).collect();
        for (layout, case) in
            schema.layouts().iter().flat_map(|layout| CASES.map(|case| (layout, case)))
        {
            windows[sheet_of(layout.id, case)].private =
                (0..layout.lanes.len()).filter(|&lane| layout.lanes[lane].private).collect();
        }
        Self {
            topics: vec![[0; CLASSES]; TOPIC_TABLES],
            windows,
            busy: Vec::new(),
            room: MAX_SAMPLE_BYTES,
        }
    }

    #[inline]
    pub fn count(&mut self, table: usize, class: usize) {
        let count = &mut self.topics[table][class];
        *count = count.saturating_add(1);
    }

    /// Offers a record as its new lanes, its baseline's and those before.
    pub fn record(&mut self, sheet: usize, lanes: [&[u64]; 3], timing: &Timing) {
        let window = &mut self.windows[sheet];
        if window.offered_now == 0 {
            self.busy.push(sheet);
        }
        window.offered += 1;
        window.offered_now += 1;
        if window.skip > 0 {
            window.skip -= 1;
            return;
        }
        // A snapshot may hold far more than the one before it did.
        window.skip = window.stride.max(window.offered_now / (2 * PER_SNAPSHOT));
        if !window.frozen && !lanes[0].is_empty() {
            window.take(lanes, timing, &mut self.room);
        }
    }

    /// Ends a snapshot, and returns the sheets that it used.
    pub(super) fn end_snapshot(&mut self) -> Vec<usize> {
        for &sheet in &self.busy {
            let window = &mut self.windows[sheet];
            window.stride = std::mem::take(&mut window.offered_now) / PER_SNAPSHOT;
        }
        std::mem::take(&mut self.busy)
    }
}

impl Window {
    pub fn len(&self) -> usize {
        self.timings.len()
    }

    pub fn is_private(&self, lane: usize) -> bool {
        self.private.binary_search(&lane).is_ok()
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
            private: self.private.clone(),
            ..Self::default()
        }
    }

    /// The kinds of a sheet's lanes as this window holds them.
    pub fn kinds(&self, sheet: &Sheet) -> Vec<LaneKind> {
        let kind = |(lane, &kind)| if self.is_private(lane) { VEILED } else { kind };
        sheet.kinds.iter().enumerate().map(kind).collect()
    }

    fn take(&mut self, lanes: [&[u64]; 3], timing: &Timing, room: &mut usize) {
        let bytes = lanes[0].len() * size_of::<Values>() + size_of::<Timing>();
        let private = &self.private;
        let values = |lane: usize| {
            let values = lanes.map(|lanes| lanes[lane]);
            if private.binary_search(&lane).is_ok() { veil(values) } else { values }
        };
        if self.len() < MAX_WINDOW.min(MAX_WINDOW_BYTES / bytes) && bytes <= *room {
            *room -= bytes;
            self.columns.resize(lanes[0].len(), Vec::new());
            self.columns
                .iter_mut()
                .enumerate()
                .for_each(|(lane, column)| column.push(values(lane)));
            self.timings.push(*timing);
        } else if self.len() > 0 {
            let at = self.oldest;
            self.columns
                .iter_mut()
                .enumerate()
                .for_each(|(lane, column)| column[at] = values(lane));
            self.timings[at] = *timing;
            self.oldest = (at + 1) % self.len();
        } else {
            return;
        }
        self.taken += 1;
    }
}

/// A window as the coder would see it on coming to some lane.
#[derive(Clone, Copy)]
pub(super) struct Evidence<'a> {
    pub window: &'a Window,
    pub kinds: &'a [LaneKind],
    /// By lane, whether it has been coded.
    pub coded: &'a [bool],
    /// By lane and record; empty for a lane that has not been coded or never changes.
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
    pub fn value(&self, lane: usize, record: u16) -> u64 {
        self.window.columns[lane][usize::from(record)][0]
    }

    /// The records in which a lane changed.
    pub fn changes(&self, lane: usize) -> Vec<u16> {
        let column = self.records().zip(&self.window.columns[lane]);
        column.filter(|(_, [new, base, _])| new != base).map(|(record, _)| record).collect()
    }
}

pub(super) struct Sample<'a> {
    evidence: &'a Evidence<'a>,
    record: usize,
}

impl Sample<'_> {
    #[inline(always)]
    fn values(&self, lane: usize) -> &Values {
        &self.evidence.window.columns[lane][self.record]
    }
}

impl Scene for Sample<'_> {
    #[inline(always)]
    fn kind(&self, lane: usize) -> LaneKind {
        self.evidence.kinds[lane]
    }

    #[inline(always)]
    fn now(&self, lane: usize) -> u64 {
        self.values(lane)[usize::from(!self.evidence.coded[lane])]
    }

    #[inline(always)]
    fn base(&self, lane: usize) -> u64 {
        self.values(lane)[1]
    }

    #[inline(always)]
    fn older(&self, lane: usize) -> u64 {
        self.values(lane)[2]
    }

    #[inline(always)]
    fn surprise(&self, lane: usize) -> u8 {
        self.evidence.surprises[lane].get(self.record).copied().unwrap_or(0)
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
