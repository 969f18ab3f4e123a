//! Choosing the features by which a scalar's statistics are split.
//!
//! Each record is priced as if it had been left out of the counts, so a split that only fits the
//! sample gains nothing. Every count that a split adds is charged what it takes to send.

use super::samples::thin;
use crate::snapshot::model::feature::{Feature, MAX_CONTEXTS, MAX_FEATURES};
use crate::wire::table::log2;

/// Bits in a patch.
const COUNT_PRICE: f64 = 5.0;
const CONTEXT_PRICE: f64 = 1.5;
const FEATURE_PRICE: f64 = 16.0;
/// Every candidate is tried on about this many records.
const SCREENING: usize = 512;
/// How many of those that did best so far are tried on all records, for each feature in turn.
const SHORTLIST: [usize; MAX_FEATURES] = [40, 32, 12];

/// A feature with its value in each record of the window.
#[derive(Debug)]
pub(super) struct Candidate {
    pub feature: Feature,
    pub values: Vec<u8>,
}

/// The best features for some symbols.
pub(super) struct Split {
    pub features: Vec<Feature>,
    /// For each context, how often each symbol came up.
    pub counts: Vec<Vec<u32>>,
    /// What such symbols can be expected to cost.
    pub bits: f64,
    /// The records that were visited.
    pub effort: usize,
}

struct Search<'a> {
    records: &'a [u16],
    symbols: &'a [u8],
    /// How often each symbol came up in all.
    totals: Vec<u32>,
    /// For each record, the context that the features chosen so far give.
    contexts: Vec<u8>,
    /// By context and symbol; all zero between two trials.
    cells: Vec<u16>,
    used_cells: Vec<u16>,
}

/// `symbols` has one of `alphabet` symbols for each of `records`. A bit saved on them is `worth`
/// so many bits in a patch.
pub(super) fn split(
    candidates: &[&Candidate],
    records: &[u16],
    symbols: &[u8],
    alphabet: usize,
    worth: f64,
) -> Split {
    let mut search = Search::new(records, symbols, alphabet);
    let (mut bits, mut price) = search.trial(1, |_| 0);
    let (mut ranked, mut effort) = search.screen(candidates);
    let (mut features, mut len) = (Vec::new(), 1);
    for shortlist in SHORTLIST {
        ranked.retain(|(_, candidate)| len * candidate.feature.len() <= MAX_CONTEXTS);
        ranked.truncate(shortlist);
        effort += ranked.len() * records.len();
        let mut best = None;
        for (score, candidate) in &mut ranked {
            let width = candidate.feature.len();
            let (new_bits, counts_price) =
                search.trial(width, |record| candidate.values[usize::from(record)]);
            let values =
                if let Feature::Is(_, values) | Feature::Was(_, values) = &candidate.feature {
                    values.len()
                } else {
                    0
                };
            let new_price = counts_price
                + FEATURE_PRICE * (features.len() + 1 + values) as f64
                + (len * width) as f64 / 2.0;
            *score = new_bits + new_price / worth;
            if *score < bits + price / worth {
                (bits, price, best) = (new_bits, new_price, Some(*candidate));
            }
        }
        let Some(best) = best else { break };
        for (context, &record) in search.contexts.iter_mut().zip(records) {
            *context = *context * best.feature.len() as u8 + best.values[usize::from(record)];
        }
        len *= best.feature.len();
        features.push(best.feature.clone());
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    }

    let mut counts = vec![vec![0; alphabet]; len];
    for (&context, &symbol) in search.contexts.iter().zip(symbols) {
        counts[usize::from(context)][usize::from(symbol)] += 1;
    }
    Split { features, counts, bits, effort }
}

impl<'a> Search<'a> {
    fn new(records: &'a [u16], symbols: &'a [u8], alphabet: usize) -> Self {
        let mut totals = vec![0; alphabet];
        symbols.iter().for_each(|&symbol| totals[usize::from(symbol)] += 1);
        let (contexts, cells) = (vec![0; records.len()], vec![0; MAX_CONTEXTS * alphabet]);
        Self { records, symbols, totals, contexts, cells, used_cells: Vec::new() }
    }

    /// The candidates with their scores, the best first, and the records visited to rank them.
    fn screen<'c>(&self, candidates: &[&'c Candidate]) -> (Vec<(f64, &'c Candidate)>, usize) {
        let usual =
            (0..self.totals.len()).max_by_key(|&symbol| self.totals[symbol]).unwrap_or(0) as u8;
        let (common, rare): (Vec<_>, Vec<_>) =
            (0..self.records.len() as u16).partition(|&at| self.symbols[usize::from(at)] == usual);
        if rare.is_empty() {
            return (Vec::new(), self.records.len());
        }
        // Rare symbols are what a feature has to explain, so thinning spares them.
        let few = [thin(&common, SCREENING / 2), thin(&rare, SCREENING / 2)].concat();
        let (records, symbols): (Vec<_>, Vec<_>) = few
            .iter()
            .map(|&at| (self.records[usize::from(at)], self.symbols[usize::from(at)]))
            .unzip();
        let mut search = Search::new(&records, &symbols, self.totals.len());
        let score = |&candidate: &&'c Candidate| {
            (
                search
                    .trial(candidate.feature.len(), |record| candidate.values[usize::from(record)])
                    .0,
                candidate,
            )
        };
        let mut ranked: Vec<_> = candidates.iter().map(score).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        (ranked, self.records.len() + 2 * candidates.len() * few.len())
    }

    /// The bits of the symbols and the price of the counts, with one more feature.
    fn trial(&mut self, width: usize, feature: impl Fn(u16) -> u8) -> (f64, f64) {
        let alphabet = self.totals.len();
        for ((&record, &symbol), &context) in
            self.records.iter().zip(self.symbols).zip(&self.contexts)
        {
            let cell = (usize::from(context) * width + usize::from(feature(record))) * alphabet
                + usize::from(symbol);
            if self.cells[cell] == 0 {
                self.used_cells.push(cell as u16);
            }
            self.cells[cell] += 1;
        }
        // For each context, its records and its different symbols.
        let mut sums = [[0_u16; 2]; MAX_CONTEXTS];
        let mut price = COUNT_PRICE * self.used_cells.len() as f64;
        for cell in self.used_cells.iter().map(|&cell| usize::from(cell)) {
            let [records, kinds] = &mut sums[cell / alphabet];
            price += if *kinds == 0 { CONTEXT_PRICE * (alphabet as f64).sqrt() } else { 0.0 };
            (*records, *kinds) = (*records + self.cells[cell], *kinds + 1);
        }
        let mut bits = 0.0;
        for cell in self.used_cells.drain(..).map(usize::from) {
            let ([records, kinds], count) =
                (sums[cell / alphabet], f64::from(std::mem::take(&mut self.cells[cell])));
            let overall = (f64::from(self.totals[cell % alphabet]) - 1.0 + 1.0 / alphabet as f64)
                / self.records.len() as f64;
            let novelty = if alphabet == 2 { 1.0 } else { f64::from(1 + kinds / 2) };
            bits += count
                * log2((f64::from(records) - 1.0 + novelty) / (count - 1.0 + novelty * overall));
        }
        (bits, price)
    }
}
