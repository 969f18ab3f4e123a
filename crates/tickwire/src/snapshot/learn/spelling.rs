//! Fitting a scalar's alphabet: its grid, its common values and its common errors.

use super::samples::{Evidence, frequent, thin};
use crate::schema::layout::ScalarKind;
use crate::snapshot::model::alphabet::{Alphabet, MAX_COMMON, Spelling};
use crate::snapshot::model::predict::{Predictor, Scene, difference, number};
use crate::snapshot::model::scalar::expectation;
use crate::wire::table::{bit_length, log2, zigzag};

/// What a symbol of its own costs in a patch, beside the number that it stands for.
const SYMBOL_PRICE: f64 = 24.0;
const GRID_PRICE: f64 = 40.0;

/// One scalar of a window, in the records where it changed.
#[derive(Clone, Copy)]
pub(super) struct Changes<'a> {
    pub evidence: &'a Evidence<'a>,
    pub scalar: usize,
    pub records: &'a [u16],
}

impl<'a> Changes<'a> {
    pub fn only(self, records: &'a [u16]) -> Self {
        Self { records, ..self }
    }

    pub fn spellings(
        self,
        alphabet: &Alphabet,
        predictor: Predictor,
    ) -> impl Iterator<Item = Spelling> {
        self.records.iter().map(move |&record| {
            let scene = self.evidence.at(record);
            let expected = expectation(&scene, self.scalar, predictor.drift(&scene, self.scalar));
            alphabet.spell(expected, self.evidence.value(self.scalar, record))
        })
    }

    /// About what the new values would cost, with one table for them all.
    pub fn bits(self, alphabet: &Alphabet, predictor: Predictor) -> f64 {
        let (mut counts, mut bits) = ([0_u16; 256], 0.0);
        for spelling in self.spellings(alphabet, predictor) {
            counts[spelling.symbol] += 1;
            bits += spelling.choice_bits();
        }
        let total = self.records.len() as f64;
        let used = counts[..alphabet.len()]
            .iter()
            .filter(|&&count| count > 0)
            .map(|&count| f64::from(count));
        bits + used.map(|count| count * log2(total / count) + 2.0).sum::<f64>()
    }

    /// The plain alphabet with the grid that suits these values best.
    pub fn fit_grid(self, worth: f64) -> Alphabet {
        let few = thin(self.records, 128);
        let (changes, plain) = (self.only(&few), Alphabet::plain(self.evidence.kinds[self.scalar]));
        let price = GRID_PRICE / worth * few.len() as f64 / self.records.len() as f64 + 8.0;
        let mut best = (changes.bits(&plain, Predictor::HOLD) - price, plain.clone());
        for grid in changes.likely_grids() {
            let alphabet = Alphabet { grid, ..plain.clone() };
            if alphabet.is_valid()
                && let bits = changes.bits(&alphabet, Predictor::HOLD)
                && bits < best.0
            {
                best = (bits, alphabet);
            }
        }
        best.1
    }

    /// Common divisors of a few values at a time, so that some stray values do no harm.
    fn likely_grids(self) -> Vec<f64> {
        let kind = self.evidence.kinds[self.scalar];
        let is_float = !matches!(kind, ScalarKind::Int { .. });
        let amount = |&record: &u16| {
            let (value, base) = (
                self.evidence.value(self.scalar, record),
                self.evidence.at(record).base(self.scalar),
            );
            if is_float { number(kind, value) } else { difference(kind, value, base) }.abs()
        };
        let amounts: Vec<_> = self.records.iter().map(amount).collect();
        let divisors =
            amounts.chunks(6).map(|few| few.iter().copied().fold(0.0, common_divisor).to_bits());
        let likely =
            frequent(divisors, 1).into_iter().take(4).map(|(grid, _)| f64::from_bits(grid));
        let mut grids: Vec<_> = likely.collect();
        if is_float {
            // Decimal fractions have no exact divisor in binary.
            grids.extend([0.1, 0.01, 0.001]);
        }
        grids
    }

    /// Gives a symbol of its own to each value, and then each error, that pays for it.
    pub fn fit_common(self, alphabet: &mut Alphabet, predictor: Predictor, worth: f64) {
        let value = |record| Some(self.evidence.value(self.scalar, record));
        let value_bits = |value: u64| bit_length(value >> value.trailing_zeros().min(63));
        alphabet.common_values = self.worth_a_symbol(alphabet, predictor, worth, value, value_bits);

        let error = |record| {
            let (scene, value) =
                (self.evidence.at(record), self.evidence.value(self.scalar, record));
            let expected = expectation(&scene, self.scalar, predictor.drift(&scene, self.scalar));
            alphabet
                .grid_error(expected, value)
                .filter(|_| !alphabet.common_values.contains(&value))
        };
        let mut errors = self
            .worth_a_symbol(alphabet, predictor, worth, error, |error| bit_length(zigzag(error)));
        errors.sort_unstable_by_key(|&error| zigzag(error));
        alphabet.common_errors = errors;
    }

    /// Ascending.
    fn worth_a_symbol<T: Ord + Copy>(
        self,
        alphabet: &Alphabet,
        predictor: Predictor,
        worth: f64,
        key: impl Fn(u16) -> Option<T>,
        key_bits: impl Fn(T) -> u8,
    ) -> Vec<T> {
        let spellings: Vec<_> = self.spellings(alphabet, predictor).collect();
        let mut counts = [0.0; 256];
        spellings.iter().for_each(|spelling| counts[spelling.symbol] += 1.0);
        let total = spellings.len() as f64;
        let cost =
            |spelling: &Spelling| log2(total / counts[spelling.symbol]) + spelling.choice_bits();
        let keyed = self
            .records
            .iter()
            .zip(&spellings)
            .filter_map(|(&record, spelling)| Some((key(record)?, cost(spelling))));
        let mut keyed: Vec<_> = keyed.collect();
        keyed.sort_by_key(|&(key, _)| key);

        let gains = keyed.chunk_by(|a, b| a.0 == b.0).filter(|run| run.len() >= 3).map(|run| {
            // One fewer, since a value that came up by chance won't come up as often again.
            let (count, before) =
                (run.len() as f64, run.iter().map(|&(_, bits)| bits).sum::<f64>());
            let saved = (count - 1.0) * (before / count - log2(total / (count - 1.0)));
            (
                saved - 0.25 * count - (SYMBOL_PRICE + f64::from(key_bits(run[0].0))) / worth,
                run[0].0,
            )
        });
        let mut gains: Vec<_> = gains.filter(|&(gain, _)| gain > 0.0).collect();
        gains.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut chosen: Vec<_> = gains.into_iter().take(MAX_COMMON).map(|(_, key)| key).collect();
        chosen.sort_unstable();
        chosen
    }
}

/// Euclid's algorithm. The remainder of two floats is exact, so it works on them too.
fn common_divisor(mut a: f64, mut b: f64) -> f64 {
    while b != 0.0 {
        (a, b) = (b, a % b);
    }
    a
}
