//! Choosing how to predict a scalar.

use super::samples::thin;
use super::spelling::Changes;
use crate::snapshot::model::alphabet::Alphabet;
use crate::snapshot::model::predict::{Basis, Predictor, Scene, difference, number};

/// Every candidate is tried on a few records, and the best on many.
const FEW: usize = 48;
const MANY: usize = 384;
const FINALISTS: usize = 4;

/// The other scalars that a predictor may use.
pub(super) struct Helpers<'a> {
    /// Each with the bases to try it in.
    pub partners: &'a [(u32, &'a [Basis])],
    pub clocks: &'a [u32],
}

impl Helpers<'_> {
    /// The records that a search visits.
    pub fn effort(&self, changes: usize) -> usize {
        let candidates = 3 + self.partners.iter().map(|(_, bases)| bases.len()).sum::<usize>();
        3 * (candidates * changes.min(FEW)
            + FINALISTS * (1 + self.clocks.len()) * changes.min(MANY))
    }
}

impl Changes<'_> {
    /// The best predictor, and the bits that a change then costs. One that takes more to describe
    /// has to save `price` over all the changes.
    pub fn fit_predictor(
        self,
        alphabet: &Alphabet,
        helpers: &Helpers<'_>,
        price: f64,
    ) -> (Predictor, f64) {
        let (few, many) = (thin(self.records, FEW), thin(self.records, MANY));
        let partnered =
            helpers.partners.iter().filter(|&&(partner, _)| partner as usize != self.scalar);
        let partnered = partnered.flat_map(|&(partner, bases)| {
            bases.iter().map(move |&basis| Predictor { partner, ..Predictor::plain(basis) })
        });
        let candidates =
            [Basis::Elapsed, Basis::Moment].map(Predictor::plain).into_iter().chain(partnered);
        let mut ranked: Vec<_> = candidates
            .filter_map(|candidate| self.only(&few).with_best_gain(alphabet, candidate, 4.0))
            .collect();
        ranked.sort_by(|a, b| a.1.total_cmp(&b.1));

        let many = self.only(&many);
        let price = price * many.records.len() as f64 / self.records.len() as f64 + 4.0;
        let mut best = (Predictor::HOLD, many.bits(alphabet, Predictor::HOLD));
        let finalists = ranked.iter().take(FINALISTS - 1).map(|&(predictor, _)| predictor);
        for finalist in [Predictor::plain(Basis::Slope)].into_iter().chain(finalists) {
            let timed = matches!(finalist.basis, Basis::Slope | Basis::Elapsed | Basis::Integral);
            let clocks =
                helpers.clocks.iter().filter(|&&clock| timed && clock as usize != self.scalar);
            for clock in [None].into_iter().chain(clocks.copied().map(Some)) {
                let price_of_shape =
                    if finalist.basis == Basis::Slope && clock.is_none() { 0.0 } else { price };
                if let Some((predictor, bits)) =
                    many.with_best_gain(alphabet, Predictor { clock, ..finalist }, price)
                    && bits + price_of_shape < best.1
                {
                    best = (predictor, bits + price_of_shape);
                }
            }
        }
        (best.0, best.1 / many.records.len() as f64)
    }

    /// The predictor with a gain of one or with the median gain, and its bits. `None` if it seldom
    /// predicts anything.
    fn with_best_gain(
        self,
        alphabet: &Alphabet,
        predictor: Predictor,
        price: f64,
    ) -> Option<(Predictor, f64)> {
        let unit = Predictor { gain: 1.0, ..predictor };
        let kind = self.evidence.kinds[self.scalar];
        let ratios = self.records.iter().filter_map(|&record| {
            let (scene, value) =
                (self.evidence.at(record), self.evidence.value(self.scalar, record));
            let (drift, base) = (unit.drift(&scene, self.scalar), scene.base(self.scalar));
            let (actual, amount) = match unit.basis {
                Basis::Moment => (number(kind, value), drift + number(kind, base)),
                _ => (difference(kind, value, base), drift),
            };
            (amount != 0.0).then(|| (actual / amount) as f32)
        });
        let mut ratios: Vec<_> = ratios.collect();
        if ratios.len() <= self.records.len() / 8 {
            return None;
        }
        let plain = (unit, self.bits(alphabet, unit));
        let middle = ratios.len() / 2;
        let gain = *ratios.select_nth_unstable_by(middle, f32::total_cmp).1;
        if unit.basis == Basis::Equals || gain == 1.0 || !gain.is_normal() {
            return Some(plain);
        }
        // Rates and units are mostly round numbers, which a median only comes close to.
        let scale = (0..38)
            .map(|power| 10_f64.powi(power - 12))
            .find(|scale| f64::from(gain.abs()) * scale >= 10.0);
        let rounded =
            scale.map_or(gain, |scale| ((f64::from(gain) * scale).round() / scale) as f32);
        let scaled = [rounded, gain]
            .into_iter()
            .take(if self.records.len() > FEW || unit.basis == Basis::Moment { 2 } else { 1 });
        let scaled = scaled
            .map(|gain| Predictor { gain, ..unit })
            .map(|scaled| (scaled, self.bits(alphabet, scaled) + price));
        scaled.chain([plain]).min_by(|a, b| a.1.total_cmp(&b.1))
    }
}
