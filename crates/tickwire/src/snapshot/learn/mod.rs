//! Learning a model from what the server sends, with a bounded amount of work in each snapshot.
//!
//! A model holds values from its samples, so only a client that may see every one of them gets it.
//!
//! A part of the model is replaced only when what it will save a client exceeds what it costs to
//! send. How long it will serve is unknown, so it is taken to serve as long as the game has run.

mod contexts;
mod predictor;
mod quota;
mod samples;
mod spelling;
mod study;
mod trial;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(super) use self::quota::{Limits, Quota};
pub(super) use self::samples::Samples;
use self::study::Study;
use self::trial::{CHECK_UP_RECORDS, check_up};
use super::model::Model;
use super::model::histogram::level;
use super::model::topic::TopicModel;

/// The records that learning may visit in each turn. A visit takes one or two nanoseconds.
const EFFORT_PER_TURN: isize = 150_000;
/// The records of a sheet's first study. Each later one waits for several times as many.
const FIRST_STUDY: u64 = 48;
const GROWTH: u64 = 3;
/// The most snapshots between two studies of a busy sheet whose model still fits.
const MAX_REST: u64 = 9600;
/// The snapshots between two check-ups of a resting sheet.
const CHECK_UP_INTERVAL: u64 = 128;
/// The game has changed if a record costs this many times what it did, and this many bits more.
const ALARM: (f64, f64) = (1.5, 2.0);
/// A study that saves less than this part shows that the model still fits.
const SETTLED: f64 = 0.08;
/// The fewest snapshots between two models.
const MIN_MODEL_LIFE: u64 = 24;
/// While no study has paid for a new model, a review seldom finds one, so it waits this much longer.
const IDLE_REVIEW_DELAY: u64 = 232;
/// The most windows that a model is expected to serve for.
const MAX_WORTH: f64 = 4.0;
/// What any patch costs, in bits.
const PATCH_PRICE: f64 = 160.0;
/// A learner samples this many snapshots, and after that fewer.
const EAGER_SNAPSHOTS: u64 = 512;
/// A topic's counts are halved beyond this many, so that they follow the game.
const TOPIC_MEMORY: u32 = 1 << 14;

#[derive(Debug)]
pub(super) struct Learner {
    samples: Samples,
    published: Arc<Model>,
    draft: Model,
    /// What the draft should save a client, in bits.
    gain: f64,
    snapshots: u64,
    next_review: u64,
    /// By sheet.
    schedules: BTreeMap<usize, Schedule>,
    due: VecDeque<usize>,
    study: Option<Study>,
    credit: isize,
}

#[derive(Debug, Clone)]
struct Schedule {
    /// The next study waits until this many records have been taken, and until this snapshot.
    taken: u64,
    snapshot: u64,
    rest: u64,
    /// What a record cost after the last study, and the snapshot at which to check that again.
    bits: f64,
    check_up: u64,
}

impl Default for Schedule {
    fn default() -> Self {
        Self { taken: FIRST_STUDY, snapshot: 0, rest: 0, bits: 0.0, check_up: 0 }
    }
}

impl Learner {
    pub fn new(untrained: &Arc<Model>) -> Self {
        static NEXT_LINEAGE: AtomicU64 = AtomicU64::new(1);
        let lineage = NEXT_LINEAGE.fetch_add(1, Relaxed);
        Self {
            samples: Samples::new(),
            published: untrained.clone(),
            draft: Model { lineage, ..Model::clone(untrained) },
            gain: 0.0,
            snapshots: 0,
            next_review: MIN_MODEL_LIFE,
            schedules: BTreeMap::new(),
            due: VecDeque::new(),
            study: None,
            credit: 0,
        }
    }

    /// The best model so far.
    pub fn model(&self) -> &Arc<Model> {
        &self.published
    }

    /// Where to note what is coded in this snapshot, if that is wanted.
    pub fn samples(&mut self, quota: Quota) -> Option<&mut Samples> {
        if self.samples.bytes > quota.limits.sample_bytes {
            (self.samples.windows, self.samples.bytes) = Default::default();
            (self.schedules, self.due, self.study) = Default::default();
        }
        self.samples.most_bytes = quota.limits.sample_bytes;
        (quota.has_turn || quota.may_sample[usize::from(self.snapshots >= EAGER_SNAPSHOTS)])
            .then_some(&mut self.samples)
    }

    /// Call it after each snapshot.
    pub fn advance(&mut self, quota: Quota) {
        self.snapshots += 1;
        while let Some(sheet) = self.samples.end_sheet() {
            self.schedule(sheet, quota.has_turn);
        }
        if !quota.has_turn {
            return;
        }
        self.credit = (self.credit + EFFORT_PER_TURN).min(EFFORT_PER_TURN);
        while self.credit > 0 && self.work(quota.limits.model_cells) {}
        let is_idle = self.snapshots > EAGER_SNAPSHOTS && self.gain < PATCH_PRICE;
        if self.snapshots >= self.next_review + if is_idle { IDLE_REVIEW_DELAY } else { 0 } {
            self.next_review = self.snapshots + MIN_MODEL_LIFE;
            self.publish();
        }
    }

    /// Queues a sheet for a study, if one is due.
    fn schedule(&mut self, sheet: usize, has_turn: bool) {
        let (schedule, window) =
            (self.schedules.entry(sheet).or_default(), &self.samples.windows[&sheet]);
        if window.taken < schedule.taken {
            return;
        }
        let mut is_due = self.snapshots >= schedule.snapshot;
        if !is_due && has_turn && self.snapshots >= schedule.check_up && self.credit > 0 {
            schedule.check_up = self.snapshots + CHECK_UP_INTERVAL;
            self.credit -= (16 * CHECK_UP_RECORDS * window.columns.len()) as isize;
            is_due =
                check_up(&self.draft.sheets[sheet], window) > ALARM.0 * schedule.bits + ALARM.1;
        }
        if is_due {
            schedule.taken = u64::MAX;
            self.due.push_back(sheet);
        }
    }

    /// Returns whether there was anything to do.
    fn work(&mut self, most_cells: usize) -> bool {
        let Some(study) = &mut self.study else {
            let Some(sheet) = self.due.pop_front() else { return false };
            let window = self.samples.windows.entry(sheet).or_default();
            window.frozen = true;
            let worth = (2.0 * window.offered as f64 / window.len() as f64).min(MAX_WORTH);
            self.study = Some(Study::new(sheet, &self.draft.sheets[sheet], worth));
            return true;
        };
        match study.step(&self.samples.windows[&study.sheet_index]) {
            Some(effort) => self.credit -= effort as isize,
            None => self.conclude(most_cells),
        }
        true
    }

    fn conclude(&mut self, most_cells: usize) {
        let Some(Study { sheet_index, sheet, gain, cost, .. }) = self.study.take() else { return };
        let window = self.samples.windows.entry(sheet_index).or_default();
        let schedule = self.schedules.entry(sheet_index).or_default();
        window.frozen = false;
        let len = window.len() as u64;
        let growing = window.taken == len;
        schedule.taken = window.taken
            + if growing { len * (GROWTH - 1) } else { len }.min(samples::MAX_WINDOW as u64);
        let settled = !growing && gain < SETTLED * cost;
        schedule.rest = if settled { (3 * schedule.rest).clamp(MAX_REST / 9, MAX_REST) } else { 0 };
        schedule.snapshot = self.snapshots + schedule.rest;
        schedule.bits = check_up(&sheet, window);
        if gain > 0.0 {
            // The quota may have shrunk below what the model has.
            let most_cells = most_cells.max(self.draft.cells());
            let old = std::mem::replace(&mut self.draft.sheets[sheet_index], Arc::new(sheet));
            if self.draft.cells() <= most_cells {
                self.gain += gain;
            } else {
                self.draft.sheets[sheet_index] = old;
            }
        }
    }

    fn publish(&mut self) {
        let mut topics = Vec::new();
        for (index, counts) in self.samples.topics.iter_mut().enumerate() {
            let Some(counts) = counts.as_mut().filter(|counts| counts.wanted == 0) else {
                continue;
            };
            match better_topic(index, &counts.classes, &self.draft.topics[index]) {
                Some(better) => topics.push((index, better)),
                None => counts.wanted = counts.classes.iter().max().map_or(0, |most| most / 8),
            }
            if counts.classes.iter().any(|&count| count > TOPIC_MEMORY) {
                counts.classes = counts.classes.map(|count| count.div_ceil(2));
            }
        }
        if self.gain + topics.iter().map(|(_, (_, gain))| gain).sum::<f64>() > PATCH_PRICE {
            topics
                .into_iter()
                .for_each(|(index, (topic, _))| self.draft.topics[index] = Arc::new(topic));
            (self.published, self.gain) = (Arc::new(self.draft.published()), 0.0);
        }
    }
}

/// A table for these counts and the bits that it should save, if it pays for itself.
fn better_topic(index: usize, counts: &[u32], old: &TopicModel) -> Option<(TopicModel, f64)> {
    let used = || counts.iter().enumerate().filter(|&(_, &count)| count > 0);
    let bits = |topic: &TopicModel| {
        used().map(|(class, &count)| f64::from(count) * topic.table().bits(class)).sum::<f64>()
    };
    let (old_bits, price) = (bits(old), 24.0 + 10.0 * used().count() as f64);
    let new = (old_bits > price)
        .then(|| TopicModel::new(index, counts.iter().copied().map(level).collect()))?;
    let gain = old_bits - bits(&new) - price;
    (gain > 0.0).then_some((new, gain))
}
