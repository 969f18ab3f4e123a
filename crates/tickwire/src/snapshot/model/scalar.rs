//! The model of one scalar: whether it changes, and to what.

use super::alphabet::{Alphabet, Expectation, Shortcuts};
use super::feature::{Feature, Grain, context, contexts};
use super::histogram::{blend, blend_chance, weight};
use super::predict::{Basis, Predictor, Scene};
use crate::schema::layout::ScalarKind;
use crate::wire::range::Coder;
use crate::wire::table::{CERTAIN, Table};

const EVEN_CHANCE: u16 = (CERTAIN / 2) as u16;

/// What travels of a scalar's model.
#[derive(Debug, Clone, PartialEq)]
pub(in crate::snapshot) struct ScalarRules {
    pub predictor: Predictor,
    pub alphabet: Alphabet,
    pub change_features: Vec<Feature>,
    pub value_features: Vec<Feature>,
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
    chances: Box<[u16]>,
    /// For each context, an index into `tables`.
    table_of: Box<[u16]>,
    /// The table for all contexts together, then those of single contexts.
    tables: Box<[Table]>,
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
        let change_features = if moves { vec![Feature::Drift(Grain::Binary)] } else { Vec::new() };
        let change_levels = vec![[0; 2]; contexts(&change_features)];
        let predictor = if moves { Predictor::plain(Basis::Slope) } else { Predictor::HOLD };
        let mut model = Self::new(ScalarRules {
            predictor,
            alphabet: Alphabet::plain(kind),
            change_features,
            value_features: Vec::new(),
            change_levels,
            value_levels: vec![Vec::new()],
        });
        model.trained = false;
        model.chances.fill(EVEN_CHANCE / 4 * 7);
        model.chances[0] = EVEN_CHANCE >> (rarity + u32::from(is_update)).min(5);
        model
    }

    pub fn new(rules: ScalarRules) -> Self {
        let flag_weights = rules.change_levels.iter().map(|levels| levels.map(weight));
        let all_flags =
            flag_weights.clone().fold([0; 2], |sum, each| [sum[0] + each[0], sum[1] + each[1]]);
        let overall_chance = blend_chance(all_flags, EVEN_CHANCE);
        let chances = flag_weights.map(|weights| blend_chance(weights, overall_chance)).collect();

        let mut all_values = vec![0; rules.alphabet.len()];
        for levels in &rules.value_levels {
            all_values.iter_mut().zip(levels).for_each(|(sum, &level)| *sum += weight(level));
        }
        let mut tables = vec![blend(&all_values, &rules.alphabet.prior())];
        let table_of = rules.value_levels.iter().map(|levels| {
            if levels.is_empty() || rules.value_features.is_empty() {
                return 0;
            }
            let weights: Vec<_> = levels.iter().copied().map(weight).collect();
            tables.push(blend(&weights, &tables[0]));
            tables.len() as u16 - 1
        });
        let table_of = table_of.collect();
        let is_flag = matches!(rules.alphabet.kind, ScalarKind::Int { bits: 1, .. });
        let shortcuts = Shortcuts::new(&rules.alphabet);
        Self { rules, shortcuts, trained: true, is_flag, chances, table_of, tables: tables.into() }
    }

    pub fn cells(&self) -> usize {
        if self.trained { self.rules.cells() } else { 0 }
    }

    #[inline(always)]
    pub fn chance(&self, scene: &impl Scene, scalar: usize, drift: f64) -> u16 {
        self.chances[context(&self.rules.change_features, scene, scalar, drift)]
    }

    /// The table for the scalar's new value, unless that goes without saying.
    #[inline(always)]
    pub fn table(&self, scene: &impl Scene, scalar: usize, drift: f64) -> Option<&Table> {
        if self.is_flag {
            return None;
        }
        let table = self.table_of[context(&self.rules.value_features, scene, scalar, drift)];
        Some(&self.tables[usize::from(table)])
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
        let (base, drift) = (scene.base(scalar), self.rules.predictor.drift(scene, scalar));
        if !coder.bit(self.chance(scene, scalar, drift), value != base) {
            return (base, 0);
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
