//! What a model would have spent on a window.

use super::samples::{Evidence, Window};
use crate::snapshot::model::Sheet;
use crate::snapshot::model::lane::{LaneModel, expectation};
use crate::wire::table::{CERTAIN, log2};

/// The records that a check-up looks at.
pub(super) const CHECK_UP_RECORDS: usize = 256;

/// About how many bits a sheet spends on a record of its window.
pub(super) fn check_up(sheet: &Sheet, window: &Window) -> f64 {
    let (window, lanes) = (&window.excerpt(CHECK_UP_RECORDS), sheet.lanes.len());
    let (mut coded, mut surprises) = (vec![false; lanes], vec![Vec::new(); lanes]);
    let mut total = 0.0;
    for lane in sheet.order.iter().map(|&lane| lane as usize) {
        let evidence =
            Evidence { window, kinds: &sheet.kinds, coded: &coded, surprises: &surprises };
        let bits;
        (bits, surprises[lane]) = replay(&evidence, lane, &sheet.lanes[lane]);
        (total, coded[lane]) = (total + bits, true);
    }
    total / window.len() as f64
}

/// What a model spends on a lane of the window, and how surprising it finds each record.
pub(super) fn replay(evidence: &Evidence<'_>, lane: usize, model: &LaneModel) -> (f64, Vec<u8>) {
    let mut bits = 0.0;
    let surprises =
        evidence.records().zip(&evidence.window.columns[lane]).map(|(record, &[new, base, _])| {
            let scene = evidence.at(record);
            let drift = model.rules.predictor.drift(&scene, lane);
            let chance = f64::from(model.chance(&scene, lane, drift)) / f64::from(CERTAIN);
            bits -= log2(if new == base { 1.0 - chance } else { chance });
            if new == base {
                return 0;
            }
            let Some(table) = model.table(&scene, lane, drift) else { return 1 };
            let spelling = model.rules.alphabet.spell(expectation(&scene, lane, drift), new);
            bits += table.bits(spelling.symbol) + spelling.choice_bits();
            model.rules.alphabet.surprise(spelling.symbol)
        });
    let surprises = surprises.collect();
    (bits, surprises)
}
