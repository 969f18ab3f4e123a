//! What a model would have spent on a window.

use super::samples::{Evidence, Window};
use crate::snapshot::model::Sheet;
use crate::snapshot::model::scalar::{ScalarModel, expectation};
use crate::wire::table::{CERTAIN, log2};

/// The records that a check-up looks at.
pub(super) const CHECK_UP_RECORDS: usize = 256;

/// About how many bits a sheet spends on a record of its window.
pub(super) fn check_up(sheet: &Sheet, window: &Window) -> f64 {
    let (window, scalars) = (&window.excerpt(CHECK_UP_RECORDS), sheet.scalars.len());
    let (mut coded, mut surprises) = (vec![false; scalars], vec![Vec::new(); scalars]);
    let mut total = 0.0;
    for scalar in sheet.order.iter().map(|&scalar| scalar as usize) {
        let evidence =
            Evidence { window, kinds: &sheet.kinds, coded: &coded, surprises: &surprises };
        let bits;
        (bits, surprises[scalar]) = trial(&evidence, scalar, &sheet.scalars[scalar]);
        (total, coded[scalar]) = (total + bits, true);
    }
    total / window.len() as f64
}

/// What a model spends on a scalar of the window, and how surprising it finds each record.
pub(super) fn trial(evidence: &Evidence<'_>, scalar: usize, model: &ScalarModel) -> (f64, Vec<u8>) {
    let mut bits = 0.0;
    let surprises = evidence.records().zip(&evidence.window.columns[scalar]).map(
        |(record, &[new, base, _])| {
            let scene = evidence.at(record);
            let drift = model.rules.predictor.drift(&scene, scalar);
            let chance = f64::from(model.chance(&scene, scalar, drift)) / f64::from(CERTAIN);
            bits -= log2(if new == base { 1.0 - chance } else { chance });
            if new == base {
                return 0;
            }
            let Some(table) = model.table(&scene, scalar, drift) else { return 1 };
            let spelling = model.rules.alphabet.spell(expectation(&scene, scalar, drift), new);
            bits += table.bits(spelling.symbol) + spelling.choice_bits();
            model.rules.alphabet.surprise(spelling.symbol)
        },
    );
    let surprises = surprises.collect();
    (bits, surprises)
}
