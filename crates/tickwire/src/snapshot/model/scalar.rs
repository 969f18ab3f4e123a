//! The model of one scalar: whether it changes, and to what.

use super::alphabet::{Alphabet, Expectation, Shortcuts};
use super::feature::{Feature, Features, Grain, context, contexts};
use super::histogram::{blend, blend_chance, weight};
use super::predict::{Basis, Predictor, Scene};
use crate::prefetch::lines_of;
use crate::schema::layout::ScalarKind;
use crate::wire::range::Coder;
use crate::wire::table::{CERTAIN, Table};

const EVEN_CHANCE: u16 = (CERTAIN / 2) as u16;

/// What travels of a scalar's model.
#[derive(Debug, Clone, PartialEq)]
pub(in crate::snapshot) struct ScalarRules {
    pub predictor: Predictor,
    pub alphabet: Alphabet,
    pub change_features: Features,
    pub value_features: Features,
    /// For each context of the change features, the levels of "same" and "changed".
    pub change_levels: Vec<[u8; 2]>,
    /// For each context of the value features, a level for each symbol; empty if it never came up.
    pub value_levels: Vec<Vec<u8>>,
}

#[derive(Debug)]
pub(in crate::snapshot) struct ScalarModel {
    pub rules: ScalarRules,
    pub trained: bool,
    /// A bool that has changed needs no value.
    is_flag: bool,
    /// Whether it changes depends on how far it is expected to.
    needs_drift: bool,
    /// In one piece: for each context of the change features its chance, for each of the value features the
    /// number of its table, the table for all contexts together, and those of single contexts.
    cells: Box<[u16]>,
    first_number: usize,
    first_table: usize,
    table_cells: usize,
    shortcuts: Shortcuts,
}

impl ScalarRules {
    pub fn cells(&self) -> usize {
        let tables = 1 + self.value_levels.iter().filter(|levels| !levels.is_empty()).count();
        tables * self.alphabet.len() + self.change_levels.len() + self.value_levels.len()
    }
}

impl ScalarModel {
    /// `rarity` is how many times to halve the chance that a resting scalar changes.
    pub fn untrained(kind: ScalarKind, is_update: bool, rarity: u32) -> Self {
        let moves = is_update && !matches!(kind, ScalarKind::Int { bits: ..=8, .. });
        let change_features = Features::from_iter(moves.then_some(Feature::Drift(Grain::Binary)));
        let change_levels = vec![[0; 2]; contexts(&change_features)];
        let predictor = if moves { Predictor::plain(Basis::Slope) } else { Predictor::HOLD };
        let mut model = Self::new(ScalarRules {
            predictor,
            alphabet: Alphabet::plain(kind),
            change_features,
            value_features: Features::new(),
            change_levels,
            value_levels: vec![Vec::new()],
        });
        model.trained = false;
        model.cells[..model.first_number].fill(EVEN_CHANCE / 4 * 7);
        model.cells[0] = EVEN_CHANCE >> (rarity + u32::from(is_update)).min(5);
        model
    }

    pub fn new(rules: ScalarRules) -> Self {
        let flag_weights = rules.change_levels.iter().map(|levels| levels.map(weight));
        let all_flags =
            flag_weights.clone().fold([0; 2], |sum, each| [sum[0] + each[0], sum[1] + each[1]]);
        let overall_chance = blend_chance(all_flags, EVEN_CHANCE);
        let mut cells =
            Vec::from_iter(flag_weights.map(|weights| blend_chance(weights, overall_chance)));

        let mut all_values = vec![0; rules.alphabet.len()];
        for levels in &rules.value_levels {
            all_values.iter_mut().zip(levels).for_each(|(sum, &level)| *sum += weight(level));
        }
        let mut tables = vec![blend(&all_values, Table(&rules.alphabet.prior()))];
        let first_number = cells.len();
        for levels in &rules.value_levels {
            let has_table = !levels.is_empty() && !rules.value_features.is_empty();
            cells.push(if has_table { tables.len() as u16 } else { 0 });
            if has_table {
                let weights: Vec<_> = levels.iter().copied().map(weight).collect();
                tables.push(blend(&weights, Table(&tables[0])));
            }
        }
        Self {
            trained: true,
            is_flag: matches!(rules.alphabet.kind, ScalarKind::Int { bits: 1, .. }),
            needs_drift: rules.change_features.iter().any(|it| matches!(it, Feature::Drift(_))),
            first_number,
            first_table: cells.len(),
            table_cells: tables[0].len(),
            cells: cells.into_iter().chain(tables.into_iter().flatten()).collect(),
            shortcuts: Shortcuts::new(&rules.alphabet),
            rules,
        }
    }

    pub fn cells(&self) -> usize {
        if self.trained { self.rules.cells() } else { 0 }
    }

    /// Addresses in all that coding mostly reads: the rules, and the start of each table.
    pub fn lines(&self) -> impl Iterator<Item = usize> + '_ {
        let (head, tables) = self.cells.split_at(self.first_table);
        let starts = tables.chunks(self.table_cells).flat_map(|table| lines_of(&table[..16]));
        lines_of(self).chain(lines_of(head)).chain(starts)
    }

    #[inline(always)]
    pub fn chance(&self, scene: &impl Scene, scalar: usize, drift: f64) -> u16 {
        self.cells[context(&self.rules.change_features, scene, scalar, drift)]
    }

    /// The table for the scalar's new value, unless that goes without saying.
    #[inline(always)]
    pub fn table(&self, scene: &impl Scene, scalar: usize, drift: f64) -> Option<Table<'_>> {
        if self.is_flag {
            return None;
        }
        let table = self.cells
            [self.first_number + context(&self.rules.value_features, scene, scalar, drift)];
        Some(Table(
            &self.cells[self.first_table + usize::from(table) * self.table_cells..]
                [..self.table_cells],
        ))
    }

    /// Codes a scalar. Returns its value and how surprising that was.
    #[inline(always)]
    pub fn code(
        &self,
        coder: &mut impl Coder,
        scene: &impl Scene,
        scalar: usize,
        value: u64,
    ) -> (u64, u8) {
        let base = scene.base(scalar);
        let mut drift =
            if self.needs_drift { self.rules.predictor.drift(scene, scalar) } else { 0.0 };
        if !coder.bit(self.chance(scene, scalar, drift), value != base) {
            return (base, 0);
        }
        if !self.needs_drift {
            drift = self.rules.predictor.drift(scene, scalar);
        }
        let Some(table) = self.table(scene, scalar, drift) else { return (base ^ 1, 1) };
        self.rules.alphabet.code(
            coder,
            table,
            &self.shortcuts,
            expectation(scene, scalar, drift),
            value,
        )
    }
}

#[inline(always)]
pub(in crate::snapshot) fn expectation(
    scene: &impl Scene,
    scalar: usize,
    drift: f64,
) -> Expectation {
    Expectation { base: scene.base(scalar), drift, falling: scene.last_change(scalar) < 0.0 }
}
