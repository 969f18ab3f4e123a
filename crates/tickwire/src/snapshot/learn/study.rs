//! Fitting one sheet to its window, a scalar at a time, so that no tick pays for all of it.

use std::sync::Arc;

use super::contexts::{Candidate, split};
use super::predictor::Helpers;
use super::samples::{Evidence, Window, frequent, thin};
use super::spelling::Changes;
use super::trial::trial;
use crate::schema::layout::ScalarKind;
use crate::snapshot::model::alphabet::{Alphabet, Spelling};
use crate::snapshot::model::feature::{Feature, GRAINS, Grain, MAX_VALUES};
use crate::snapshot::model::histogram::level;
use crate::snapshot::model::predict::{Basis, Predictor, difference};
use crate::snapshot::model::scalar::{ScalarModel, ScalarRules};
use crate::snapshot::model::{Sheet, patch};

/// The most scalars that are tried as help for another, which bounds the work on one scalar.
const MAX_HELPERS: usize = 64;
const MAX_CLOCKS: usize = 2;
/// The bits that a change must save for a scalar to be coded out of turn.
const REORDER_GAIN: f64 = 0.3;
const PREDICTOR_PRICE: f64 = 24.0;

#[derive(Debug, Clone, Copy)]
enum Stage {
    /// Finding out how each scalar behaves by itself.
    Survey,
    /// Moving rates and clocks before the scalars that follow them.
    Order,
    Fit,
}

#[derive(Debug)]
pub(super) struct Study {
    pub sheet_index: usize,
    /// Starts as the sheet in use, and takes each scalar's new model that pays for itself.
    pub sheet: Sheet,
    /// How many bits of a patch one bit saved on the window is worth.
    worth: f64,
    /// The bits that the new models should save a client, after their price.
    pub gain: f64,
    /// What the window costs with the old models, on the same scale.
    pub cost: f64,
    stage: Stage,
    next: usize,
    coded: Vec<bool>,
    surprises: Vec<Vec<u8>>,
    /// The scalars that change, ascending.
    varying: Vec<u32>,
    clocks: Vec<u32>,
    /// By scalar.
    candidates: Vec<Vec<Candidate>>,
    age: Option<Candidate>,
}

impl Study {
    pub fn new(sheet_index: usize, sheet: &Sheet, worth: f64) -> Self {
        let scalars = sheet.scalars.len();
        Self {
            sheet_index,
            sheet: Sheet { order: (0..scalars as u32).collect(), ..sheet.clone() },
            worth,
            gain: 0.0,
            cost: 0.0,
            stage: Stage::Survey,
            next: 0,
            coded: vec![false; scalars],
            surprises: vec![Vec::new(); scalars],
            varying: Vec::new(),
            clocks: Vec::new(),
            candidates: (0..scalars).map(|_| Vec::new()).collect(),
            age: None,
        }
    }

    /// Takes one step and returns the records that it visited, or `None` once all is done.
    pub fn step(&mut self, window: &Window) -> Option<usize> {
        if self.next == self.sheet.scalars.len() {
            self.next = 0;
            (self.stage, _) = match self.stage {
                Stage::Survey => (Stage::Order, self.coded.fill(true)),
                Stage::Order => (Stage::Fit, self.coded.fill(false)),
                Stage::Fit => return None,
            };
        }
        self.next += 1;
        Some(match self.stage {
            Stage::Survey => self.survey(window, self.next - 1),
            Stage::Order => self.order(window, self.next - 1),
            Stage::Fit => self.fit(window, self.sheet.order[self.next - 1] as usize),
        })
    }

    fn evidence<'a>(&'a self, window: &'a Window) -> Evidence<'a> {
        Evidence {
            window,
            kinds: &self.sheet.kinds,
            coded: &self.coded,
            surprises: &self.surprises,
        }
    }

    fn survey(&mut self, window: &Window, scalar: usize) -> usize {
        let evidence = self.evidence(window);
        let (column, kind) = (&window.columns[scalar], evidence.kinds[scalar]);
        let changes = evidence.changes(scalar).len();
        let rises =
            column.iter().filter(|[new, base, _]| difference(kind, *new, *base) > 0.0).count();
        let mut features = Vec::new();
        features.extend(
            telling_values(&evidence, scalar, 1).map(|values| Feature::Was(scalar as u32, values)),
        );
        if changes > 0 {
            features.push(Feature::LastChange(scalar as u32, Grain::Binary));
        }
        if is_busy(window, changes) {
            features.push(Feature::LastChange(scalar as u32, Grain::Coarse));
        }
        let effort = window.len() * (2 + 4 * features.len());
        let age = if scalar == 0 {
            candidates(&evidence, scalar, Predictor::HOLD, [Feature::Age]).pop()
        } else {
            None
        };
        self.candidates[scalar] = candidates(&evidence, scalar, Predictor::HOLD, features);
        self.age = self.age.take().or(age);
        if changes > 0 {
            self.varying.push(scalar as u32);
        }
        let counts_up = changes > window.len() / 4 && rises > changes / 16 * 15;
        if counts_up
            && matches!(
                kind,
                ScalarKind::Int { bits: 16.., .. } | ScalarKind::F32 | ScalarKind::F64
            )
            && self.clocks.len() < MAX_CLOCKS
        {
            self.clocks.push(scalar as u32);
        }
        effort
    }

    fn order(&mut self, window: &Window, scalar: usize) -> usize {
        let evidence = self.evidence(window);
        let records = thin(&evidence.changes(scalar), 256);
        if records.len() < 32
            || matches!(evidence.kinds[scalar], ScalarKind::Int { bits: ..=8, .. })
        {
            return window.len();
        }
        let changes = Changes { evidence: &evidence, scalar, records: &records };
        let alphabet = changes.fit_grid(self.worth);
        let partners: Vec<_> = nearest(&self.varying, scalar)
            .iter()
            .map(|&partner| (partner, &[Basis::Integral][..]))
            .collect();
        let helpers = Helpers { partners: &partners, clocks: &self.clocks };
        let (helped, helped_bits) = changes.fit_predictor(&alphabet, &helpers, 0.0);
        let (_, own_bits) =
            changes.fit_predictor(&alphabet, &Helpers { partners: &[], clocks: &[] }, 0.0);
        let effort = 2 * helpers.effort(records.len());
        if helped_bits + REORDER_GAIN < own_bits {
            let partner = (helped.basis == Basis::Integral).then_some(helped.partner);
            for helper in helped.clock.into_iter().chain(partner) {
                let place = |scalar| self.sheet.order.iter().position(|&other| other == scalar);
                if let (Some(at), Some(from)) = (place(scalar as u32), place(helper))
                    && at < from
                {
                    self.sheet.order[at..=from].rotate_right(1);
                }
            }
        }
        effort
    }

    fn fit(&mut self, window: &Window, scalar: usize) -> usize {
        let evidence = self.evidence(window);
        let (rules, bits, effort) = self.propose(&evidence, scalar);
        let (old_bits, mut surprises) = trial(&evidence, scalar, &self.sheet.scalars[scalar]);
        let gain =
            (old_bits - bits) * self.worth - patch::scalar_bits(&rules, self.sheet.scalars.len());
        if gain > 0.0 {
            let model = ScalarModel::new(rules);
            surprises = trial(&evidence, scalar, &model).1;
            self.sheet.scalars[scalar] = Arc::new(model);
            self.gain += gain;
        }
        self.cost += old_bits * self.worth;
        self.coded[scalar] = true;
        let changes = surprises.iter().filter(|&&surprise| surprise > 0).count();
        if changes > 0 {
            self.surprises[scalar] = surprises;
            let grains = if is_busy(window, changes) { &GRAINS[..] } else { &[Grain::Binary] };
            let surprise = grains.iter().map(|&grain| Feature::Surprise(scalar as u32, grain));
            let values = telling_values(&self.evidence(window), scalar, 0)
                .map(|values| Feature::Is(scalar as u32, values));
            let more =
                candidates(&self.evidence(window), scalar, Predictor::HOLD, surprise.chain(values));
            self.candidates[scalar].extend(more);
        }
        effort + window.len() * if changes > 0 { 32 } else { 4 }
    }

    /// The best rules for a scalar, their bits on the window, and the effort of finding them.
    fn propose(&self, evidence: &Evidence<'_>, scalar: usize) -> (ScalarRules, f64, usize) {
        let records = evidence.changes(scalar);
        let changes = Changes { evidence, scalar, records: &records };
        let kind = evidence.kinds[scalar];
        let (mut predictor, mut alphabet, mut effort) = (Predictor::HOLD, Alphabet::plain(kind), 0);
        let has_value = !records.is_empty() && !matches!(kind, ScalarKind::Int { bits: 1, .. });
        if has_value {
            alphabet = changes.fit_grid(self.worth);
            let bases = |partner: u32| match self.coded[partner as usize] {
                true => (partner, &[Basis::Integral, Basis::MovesWith, Basis::Equals][..]),
                false => (partner, &[Basis::Integral, Basis::Equals][..]),
            };
            let partners: Vec<_> =
                nearest(&self.varying, scalar).iter().copied().map(bases).collect();
            let clocks: Vec<_> =
                self.clocks.iter().copied().filter(|&clock| self.coded[clock as usize]).collect();
            let helpers = Helpers { partners: &partners, clocks: &clocks };
            predictor = changes.fit_predictor(&alphabet, &helpers, PREDICTOR_PRICE / self.worth).0;
            changes.fit_common(&mut alphabet, predictor, self.worth);
            effort += 4 * helpers.effort(records.len()) + 64 * records.len();
        }

        let drifts =
            GRAINS.map(Feature::Drift).into_iter().filter(|_| predictor.basis != Basis::Hold);
        let own =
            drifts.chain(has_value.then_some(Feature::LastChange(scalar as u32, Grain::Fine)));
        let own = candidates(evidence, scalar, predictor, own);
        let telling: Vec<_> = (0..self.candidates.len() as u32)
            .filter(|&other| !self.candidates[other as usize].is_empty())
            .collect();
        let others =
            nearest(&telling, scalar).iter().flat_map(|&other| &self.candidates[other as usize]);
        let candidates: Vec<_> = own.iter().chain(&self.age).chain(others).collect();

        let all: Vec<_> = evidence.records().collect();
        let flags: Vec<_> = evidence.window.columns[scalar]
            .iter()
            .map(|[new, base, _]| u8::from(new != base))
            .collect();
        let change = split(&candidates, &all, &flags, 2, self.worth);
        let changes = changes.only(if has_value { &records } else { &[] });
        let spellings: Vec<_> = changes.spellings(&alphabet, predictor).collect();
        let symbols: Vec<_> = spellings.iter().map(|spelling| spelling.symbol as u8).collect();
        let value = split(&candidates, changes.records, &symbols, alphabet.len(), self.worth);

        let bits =
            change.bits + value.bits + spellings.iter().map(Spelling::choice_bits).sum::<f64>();
        let levels = |counts: &Vec<u32>| {
            counts
                .iter()
                .copied()
                .map(level)
                .filter(|_| counts.iter().any(|&count| count > 0))
                .collect()
        };
        let rules = ScalarRules {
            predictor,
            alphabet,
            change_levels: change
                .counts
                .iter()
                .map(|counts| [level(counts[0]), level(counts[1])])
                .collect(),
            value_levels: value.counts.iter().map(levels).collect(),
            change_features: change.features.into(),
            value_features: value.features.into(),
        };
        (rules, bits, effort + change.effort + value.effort)
    }
}

/// Those of the features that are not the same in every record.
fn candidates(
    evidence: &Evidence<'_>,
    scalar: usize,
    predictor: Predictor,
    features: impl IntoIterator<Item = Feature>,
) -> Vec<Candidate> {
    let candidate = |feature: Feature| {
        let value = |record| {
            let scene = evidence.at(record);
            feature.of(&scene, scalar, predictor.drift(&scene, scalar)) as u8
        };
        let values: Vec<_> = evidence.records().map(value).collect();
        values.iter().any(|&value| value != values[0]).then_some(Candidate { feature, values })
    };
    features.into_iter().filter_map(candidate).collect()
}

/// Whether it may pay to tell a scalar's changes apart by their size.
fn is_busy(window: &Window, changes: usize) -> bool {
    changes > window.len() / 16
}

/// A scalar's frequent values, new or in the baseline, if they make up much of the window.
fn telling_values(evidence: &Evidence<'_>, scalar: usize, which: usize) -> Option<Box<[u64]>> {
    let window = evidence.window;
    let column = window.columns[scalar]
        .iter()
        .step_by(window.len().div_ceil(1024) | 1)
        .map(|values| values[which]);
    let total = column.len();
    let mut values = frequent(column, (total / 96).max(3));
    values.truncate(MAX_VALUES);
    let covered: usize = values.iter().map(|&(_, count)| count).sum();
    // The last of them can stand for "any other".
    values.truncate(values.len() - usize::from(covered == total));
    values.sort_unstable();
    (covered > total / 8 && !values.is_empty())
        .then(|| values.into_iter().map(|(value, _)| value).collect())
}

/// The scalars of an ascending list that lie nearest to `scalar`.
fn nearest(scalars: &[u32], scalar: usize) -> &[u32] {
    let end = (scalars.partition_point(|&other| (other as usize) < scalar) + MAX_HELPERS / 2)
        .max(MAX_HELPERS)
        .min(scalars.len());
    &scalars[end.saturating_sub(MAX_HELPERS)..end]
}
