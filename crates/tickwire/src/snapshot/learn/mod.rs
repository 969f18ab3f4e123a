//! Learning the model from what the server sends, with a bounded amount of work in each snapshot.
//!
//! A part of the model is replaced only when what it will save a client exceeds what it costs to
//! send. How long it will serve is unknown, so it is taken to serve as long as the game has run.

mod contexts;
mod predictor;
mod privacy;
mod replay;
mod samples;
mod spelling;
mod study;

use std::collections::VecDeque;
use std::sync::Arc;

use self::replay::{CHECK_UP_RECORDS, check_up};
pub(super) use self::samples::Samples;
use self::study::Study;
use super::MAX_MODEL_CELLS;
use super::model::Model;
use super::model::histogram::level;
use super::model::topic::TopicModel;
use crate::schema::Schema;

/// The records that learning may visit for each snapshot. A visit takes one or two nanoseconds.
const EFFORT_PER_SNAPSHOT: isize = 150_000;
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
/// The most windows that a model is expected to serve for.
const MAX_WORTH: f64 = 4.0;
/// What any patch costs, in bits.
const PATCH_PRICE: f64 = 160.0;
/// A topic's counts are halved beyond this many, so that they follow the game.
const TOPIC_MEMORY: u32 = 1 << 14;

#[derive(Debug)]
pub(super) struct Learner {
    pub samples: Samples,
    published: Arc<Model>,
    draft: Model,
    /// What the draft should save a client, in bits.
    gain: f64,
    snapshots: u64,
    next_review: u64,
    /// By sheet.
    schedules: Vec<Schedule>,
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

impl Learner {
    pub fn new(schema: &Schema, untrained: &Arc<Model>) -> Self {
        Self {
            samples: Samples::new(schema, untrained),
            published: untrained.clone(),
            draft: Model::clone(untrained),
            gain: 0.0,
            snapshots: 0,
            next_review: MIN_MODEL_LIFE,
            schedules: vec![
                Schedule {
                    taken: FIRST_STUDY,
                    snapshot: 0,
                    rest: 0,
                    bits: 0.0,
                    check_up: 0
                };
                untrained.sheets.len()
            ],
            due: VecDeque::new(),
            study: None,
            credit: 0,
        }
    }

    /// The best model so far.
    pub fn model(&self) -> &Arc<Model> {
        &self.published
    }

    /// Call it after each snapshot that was sampled.
    pub fn advance(&mut self) {
        self.snapshots += 1;
        for sheet in self.samples.end_snapshot() {
            let (schedule, window) = (&mut self.schedules[sheet], &self.samples.windows[sheet]);
            if window.taken < schedule.taken {
                continue;
            }
            let mut is_due = self.snapshots >= schedule.snapshot;
            if !is_due && self.snapshots >= schedule.check_up && self.credit > 0 {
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
        self.credit = (self.credit + EFFORT_PER_SNAPSHOT).min(EFFORT_PER_SNAPSHOT);
        while self.credit > 0 && self.work() {}
        if self.snapshots >= self.next_review {
            self.next_review = self.snapshots + MIN_MODEL_LIFE;
            self.publish();
        }
    }

    /// Returns whether there was anything to do.
    fn work(&mut self) -> bool {
        let Some(study) = &mut self.study else {
            let Some(sheet) = self.due.pop_front() else { return false };
            let window = &mut self.samples.windows[sheet];
            window.frozen = true;
            let worth = (2.0 * window.offered as f64 / window.len() as f64).min(MAX_WORTH);
            self.study = Some(Study::new(sheet, &self.draft.sheets[sheet], window, worth));
            return true;
        };
        match study.step(&self.samples.windows[study.sheet_index]) {
            Some(effort) => self.credit -= effort as isize,
            None => self.conclude(),
        }
        true
    }

    fn conclude(&mut self) {
        let Some(Study { sheet_index, sheet, gain, cost, .. }) = self.study.take() else { return };
        let (window, schedule) =
            (&mut self.samples.windows[sheet_index], &mut self.schedules[sheet_index]);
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
            let old = std::mem::replace(&mut self.draft.sheets[sheet_index], Arc::new(sheet));
            if self.draft.cells() <= MAX_MODEL_CELLS {
                self.gain += gain;
            } else {
                self.draft.sheets[sheet_index] = old;
            }
        }
    }

    fn publish(&mut self) {
        let mut topics = Vec::new();
        for (index, counts) in self.samples.topics.iter_mut().enumerate() {
            topics.extend(
                better_topic(index, counts, &self.draft.topics[index])
                    .map(|better| (index, better)),
            );
            if counts.iter().any(|&count| count > TOPIC_MEMORY) {
                *counts = counts.map(|count| count.div_ceil(2));
            }
        }
        if self.gain + topics.iter().map(|(_, (_, gain))| gain).sum::<f64>() > PATCH_PRICE {
            topics
                .into_iter()
                .for_each(|(index, (topic, _))| self.draft.topics[index] = Arc::new(topic));
            self.draft.version += 1;
            (self.published, self.gain) = (Arc::new(self.draft.clone()), 0.0);
        }
    }
}

/// A table for these counts and the bits that it should save, if it pays for itself.
fn better_topic(index: usize, counts: &[u32], old: &TopicModel) -> Option<(TopicModel, f64)> {
    let used = || counts.iter().enumerate().filter(|&(_, &count)| count > 0);
    let bits = |topic: &TopicModel| {
        used().map(|(class, &count)| f64::from(count) * topic.table.bits(class)).sum::<f64>()
    };
    let (old_bits, price) = (bits(old), 24.0 + 10.0 * used().count() as f64);
    let new = (old_bits > price)
        .then(|| TopicModel::new(index, counts.iter().copied().map(level).collect()))?;
    let gain = old_bits - bits(&new) - price;
    (gain > 0.0).then_some((new, gain))
}
