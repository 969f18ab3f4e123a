//! The difference between two models, as bytes. Whoever reads one treats it as untrusted.

use std::sync::Arc;

use super::alphabet::{Alphabet, MAX_COMMON};
use super::feature::{Feature, Features, GRAINS, MAX_CONTEXTS, MAX_FEATURES, MAX_VALUES, contexts};
use super::histogram::MAX_LEVEL;
use super::predict::{BASES, Basis, Predictor};
use super::scalar::{ScalarModel, ScalarRules};
use super::topic::TopicModel;
use super::{Model, Sheet};
use crate::schema::layout::ScalarKind;
use crate::snapshot::MAX_MODEL_CELLS;
use crate::wire::bytes::Malformed;
use crate::wire::range::{Coder, Decoder, Encoder, Followed};
use crate::wire::table::{CLASSES, bit_length, unzigzag, zigzag};

/// The bytes that turn `old` into `new`.
pub(in crate::snapshot) fn between(old: &Model, new: &Model) -> Vec<u8> {
    let (mut patcher, mut bytes) = (Patcher::new(Encoder::default()), Vec::new());
    let encoded = patcher.model(&mut old.clone(), new);
    debug_assert_eq!(encoded, Ok(()));
    patcher.coder.finish(Followed::ByNothing, &mut bytes);
    bytes
}

pub(in crate::snapshot) fn apply(
    old: &Model,
    patch: &[u8],
    most_cells: usize,
) -> Result<Model, Malformed> {
    let mut model = old.clone();
    Patcher::new(Decoder::new(patch)).model(&mut model, old)?;
    if model.cells() > most_cells { Err(TOO_LARGE) } else { Ok(model) }
}

/// About what it costs to send one scalar's rules.
pub(in crate::snapshot) fn scalar_bits(rules: &ScalarRules, scalars: usize) -> f64 {
    let mut patcher = Patcher::new(Encoder::default());
    patcher
        .scalar(rules.alphabet.kind, scalars, rules)
        .map_or(f64::INFINITY, |_| patcher.coder.bits())
}

const TOO_LARGE: Malformed = Malformed("the model is too large");

/// What a number in a patch is about. Each subject adapts its own probabilities.
#[derive(Clone, Copy)]
enum Subject {
    Changed,
    Choice,
    Value,
    ChangeLevel,
    Unused,
    /// A level, next to one that is zero or not.
    FirstLevel(bool),
    /// Whether a level is zero, by the level expected.
    LevelUsed(u8),
    LevelError,
}

const SUBJECTS: usize = 17;
/// A number's bit length is coded in unary; lengths past this share a probability.
const UNARY_STEPS: usize = 12;

struct Patcher<C> {
    coder: C,
    /// Counts of false and true.
    seen: [[[u16; 2]; UNARY_STEPS]; SUBJECTS],
    cells_left: usize,
}

impl<C: Coder> Patcher<C> {
    fn new(coder: C) -> Self {
        Self { coder, seen: [[[1; 2]; UNARY_STEPS]; SUBJECTS], cells_left: MAX_MODEL_CELLS }
    }

    fn step(&mut self, subject: Subject, step: usize, value: bool) -> bool {
        let subject = match subject {
            Subject::Changed => 0,
            Subject::Choice => 1,
            Subject::Value => 2,
            Subject::ChangeLevel => 3,
            Subject::Unused => 4,
            Subject::FirstLevel(beside_used) => 5 + usize::from(beside_used),
            Subject::LevelError => 7,
            Subject::LevelUsed(expected) => 8 + usize::from(expected.min(8)),
        };
        let seen = &mut self.seen[subject][step.min(UNARY_STEPS - 1)];
        let chance = (u32::from(seen[1]) << 16) / u32::from(seen[0] + seen[1]);
        let value = self.coder.bit(chance as u16, value);
        seen[usize::from(value)] += 2;
        if seen[0] + seen[1] > 512 {
            *seen = seen.map(|count| count.div_ceil(2));
        }
        value
    }

    fn flag(&mut self, subject: Subject, value: bool) -> bool {
        self.step(subject, 0, value)
    }

    fn number(&mut self, subject: Subject, value: u64) -> u64 {
        let mut length = 0;
        while length < 64 && self.step(subject, length.into(), length < bit_length(value)) {
            length += 1;
        }
        if length == 0 { 0 } else { 1 << (length - 1) | self.coder.raw(length - 1, value) }
    }

    /// One of `count` things, of which there is at least one.
    fn index(&mut self, count: usize, value: usize) -> usize {
        self.coder.up_to(count as u64 - 1, value as u64) as usize
    }

    fn small(&mut self, subject: Subject, most: usize, value: usize) -> usize {
        self.number(subject, value as u64).min(most as u64) as usize
    }

    /// Changes `model` into `new`, which the decoder only uses as a stand-in.
    fn model(&mut self, model: &mut Model, new: &Model) -> Result<(), Malformed> {
        for (index, (topic, new)) in model.topics.iter_mut().zip(&new.topics).enumerate() {
            if self.flag(Subject::Changed, !Arc::ptr_eq(topic, new)) {
                *topic = Arc::new(TopicModel::new(index, self.levels(CLASSES, &new.levels)));
            }
        }
        for (sheet, new) in model.sheets.iter_mut().zip(&new.sheets) {
            if !sheet.scalars.is_empty() && self.flag(Subject::Changed, !Arc::ptr_eq(sheet, new)) {
                self.sheet(Arc::make_mut(sheet), new)?;
            }
        }
        Ok(())
    }

    fn sheet(&mut self, sheet: &mut Sheet, new: &Sheet) -> Result<(), Malformed> {
        let scalars = sheet.scalars.len();
        if self.flag(Subject::Choice, sheet.order != new.order) {
            for at in 0..scalars {
                let distance = sheet.order[at..]
                    .iter()
                    .position(|&scalar| !C::ENCODES || scalar == new.order[at]);
                let distance = self.small(Subject::Unused, scalars - at - 1, distance.unwrap_or(0));
                sheet.order[at..=at + distance].rotate_right(1);
            }
        }
        for (index, (scalar, new)) in sheet.scalars.iter_mut().zip(&new.scalars).enumerate() {
            if self.step(
                Subject::Changed,
                1 + usize::from(scalar.trained),
                !Arc::ptr_eq(scalar, new),
            ) {
                let rules = self.scalar(sheet.kinds[index], scalars, &new.rules)?;
                if !C::ENCODES {
                    *scalar = Arc::new(ScalarModel::new(rules));
                }
            }
        }
        Ok(())
    }

    fn scalar(
        &mut self,
        kind: ScalarKind,
        scalars: usize,
        new: &ScalarRules,
    ) -> Result<ScalarRules, Malformed> {
        let predictor = self.predictor(scalars, new.predictor);
        let alphabet = self.alphabet(kind, &new.alphabet)?;
        let change_features = self.features(scalars, &new.change_features)?;
        let value_features = self.features(scalars, &new.value_features)?;
        let change_levels = (0..contexts(&change_features)).map(|context| {
            let levels = new.change_levels.get(context).copied().unwrap_or_default();
            if self.step(Subject::Unused, UNARY_STEPS, levels == [0; 2]) {
                return [0; 2];
            }
            levels
                .map(|level| self.small(Subject::ChangeLevel, MAX_LEVEL.into(), level.into()) as u8)
        });
        let change_levels = change_levels.collect();
        let value_levels =
            self.value_levels(contexts(&value_features), alphabet.len(), &new.value_levels);
        let rules = ScalarRules {
            predictor,
            alphabet,
            change_features,
            value_features,
            change_levels,
            value_levels,
        };
        self.cells_left = self.cells_left.checked_sub(rules.cells()).ok_or(TOO_LARGE)?;
        Ok(rules)
    }

    fn predictor(&mut self, scalars: usize, new: Predictor) -> Predictor {
        let basis = BASES[self.small(Subject::Choice, BASES.len() - 1, new.basis as usize)];
        let mut predictor = Predictor::plain(basis);
        if matches!(basis, Basis::Integral | Basis::MovesWith | Basis::Equals) {
            predictor.partner = self.index(scalars, new.partner as usize) as u32;
        }
        if basis != Basis::Hold {
            if self.coder.raw(1, new.clock.is_some().into()) == 1 {
                predictor.clock = Some(self.index(scalars, new.clock.unwrap_or(0) as usize) as u32);
            }
            if self.coder.raw(1, (new.gain != 1.0).into()) == 1 {
                predictor.gain =
                    f32::from_bits(self.coder.raw(32, new.gain.to_bits().into()) as u32);
            }
        }
        predictor
    }

    fn alphabet(&mut self, kind: ScalarKind, new: &Alphabet) -> Result<Alphabet, Malformed> {
        let mut alphabet = Alphabet::plain(kind);
        if self.flag(Subject::Choice, new.grid != 1.0) {
            alphabet.grid = f64::from_bits(self.value(new.grid.to_bits()));
        }
        alphabet.common_values = self.values(MAX_COMMON, &new.common_values);
        let errors: Vec<_> = new.common_errors.iter().copied().map(zigzag).collect();
        alphabet.common_errors =
            self.values(MAX_COMMON, &errors).into_iter().map(unzigzag).collect();
        if alphabet.is_valid() {
            Ok(alphabet)
        } else {
            Err(Malformed("a field's model is out of range"))
        }
    }

    /// Round floats end in many zero bits, which are left out.
    fn value(&mut self, value: u64) -> u64 {
        let shift = if value == 0 { 0 } else { value.trailing_zeros() as usize / 4 };
        let shift = 4 * self.small(Subject::Unused, 15, shift);
        self.number(Subject::Value, value >> shift) << shift
    }

    /// The values are ascending, so each is sent as a step from the one before.
    fn values(&mut self, most: usize, new: &[u64]) -> Vec<u64> {
        let mut last = 0_u64;
        let count = self.small(Subject::Choice, most, new.len());
        let value = |index| {
            let step = new.get(index).map_or(0, |value: &u64| value.wrapping_sub(last));
            last = last.wrapping_add(self.value(step));
            last
        };
        (0..count).map(value).collect()
    }

    fn features(&mut self, scalars: usize, new: &[Feature]) -> Result<Features, Malformed> {
        let count = self.small(Subject::Choice, MAX_FEATURES, new.len());
        let features: Features = (0..count)
            .map(|index| self.feature(scalars, new.get(index).unwrap_or(&Feature::Age)))
            .collect();
        if contexts(&features) <= MAX_CONTEXTS { Ok(features) } else { Err(TOO_LARGE) }
    }

    fn feature(&mut self, scalars: usize, new: &Feature) -> Feature {
        let (tag, scalar, grain, values): (_, _, _, &[u64]) = match *new {
            Feature::Age => (0, 0, 0, &[]),
            Feature::Drift(grain) => (1, 0, grain as usize, &[]),
            Feature::LastChange(scalar, grain) => (2, scalar, grain as usize, &[]),
            Feature::Surprise(scalar, grain) => (3, scalar, grain as usize, &[]),
            Feature::Is(scalar, ref values) => (4, scalar, 0, values),
            Feature::Was(scalar, ref values) => (5, scalar, 0, values),
        };
        let tag = self.index(6, tag);
        let scalar = if tag >= 2 { self.index(scalars, scalar as usize) as u32 } else { 0 };
        match tag {
            0 => Feature::Age,
            1 => Feature::Drift(GRAINS[self.index(GRAINS.len(), grain)]),
            2 => Feature::LastChange(scalar, GRAINS[self.index(GRAINS.len(), grain)]),
            3 => Feature::Surprise(scalar, GRAINS[self.index(GRAINS.len(), grain)]),
            4 => Feature::Is(scalar, self.values(MAX_VALUES, values).into()),
            _ => Feature::Was(scalar, self.values(MAX_VALUES, values).into()),
        }
    }

    /// One histogram. Past the last level in use, all are zero.
    fn levels(&mut self, symbols: usize, new: &[u8]) -> Vec<u8> {
        let used = self.index(
            symbols + 1,
            new.iter().rposition(|&level| level > 0).map_or(0, |last| last + 1),
        );
        let mut levels = vec![0; symbols];
        for symbol in 0..used {
            // Signs alternate, so the like of a symbol is two back.
            let beside = symbol.checked_sub(2).map_or(0, |like| levels[like]);
            levels[symbol] = self.level(beside, new.get(symbol).copied().unwrap_or(0));
        }
        levels
    }

    fn level(&mut self, expected: u8, level: u8) -> u8 {
        if !self.flag(Subject::LevelUsed(expected), level > 0) {
            return 0;
        }
        let level = if expected < 4 {
            self.number(Subject::FirstLevel(expected > 0), level.saturating_sub(1).into())
                .saturating_add(1)
        } else {
            let error =
                self.number(Subject::LevelError, zigzag(i64::from(level) - i64::from(expected)));
            unzigzag(error).saturating_add(expected.into()).max(1) as u64
        };
        level.min(MAX_LEVEL.into()) as u8
    }

    /// The histograms of all contexts, each against the highest level of every symbol.
    fn value_levels(&mut self, contexts: usize, symbols: usize, new: &[Vec<u8>]) -> Vec<Vec<u8>> {
        let level_of = |levels: &Vec<u8>, symbol: usize| levels.get(symbol).copied().unwrap_or(0);
        let highest: Vec<_> = (0..symbols)
            .map(|symbol| new.iter().map(|levels| level_of(levels, symbol)).max().unwrap_or(0))
            .collect();
        let highest = self.levels(symbols, &highest);
        if contexts == 1 {
            return vec![if highest.iter().any(|&level| level > 0) { highest } else { Vec::new() }];
        }
        let histogram = |context| {
            let Some(new) = new.get(context).or((!C::ENCODES).then_some(&highest)) else {
                return Vec::new();
            };
            if self.step(Subject::Unused, UNARY_STEPS - 2, new.is_empty()) {
                return Vec::new();
            }
            // How far this context lay below the highest, at the last two symbols.
            let mut below = [4; 2];
            let level = |symbol: usize| {
                if highest[symbol] == 0 {
                    return 0;
                }
                let level = self.level(
                    highest[symbol].saturating_sub((below[0] + below[1]) / 2),
                    level_of(new, symbol),
                );
                below = [
                    below[1],
                    if level == 0 {
                        below[1].max(highest[symbol])
                    } else {
                        highest[symbol].saturating_sub(level)
                    },
                ];
                level
            };
            (0..symbols).map(level).collect()
        };
        (0..contexts).map(histogram).collect()
    }
}
