//! The ways to name a scalar's new value, given where it was expected.
//!
//! The symbols are, in order: the scalar's common values; its common errors; classes of errors in
//! whole grid steps; for floats, classes of errors off the grid; and the value written out.

use super::feature::exponent;
use super::predict::number;
use crate::schema::flat::{low_bits, sign_extend};
use crate::schema::layout::ScalarKind;
use crate::schema::quantise::round;
use crate::wire::range::Coder;
use crate::wire::table::{Table, bit_length, class_of, class_span, log2};

/// The most common values, and the most common errors.
pub(in crate::snapshot) const MAX_COMMON: usize = 24;

/// Errors off the grid have a class for each sign and power of two from this one up.
const LEAST_EXPONENT: i32 = -21;
const EXPONENTS: usize = 48;
/// A float further than this many steps from its prediction counts as off the grid.
const FLOAT_GRID_BITS: u8 = 26;
/// From an error this large on, the value is cheaper to write out.
const RANDOM: u64 = 1 << 54;

#[derive(Debug, Clone, PartialEq)]
pub(in crate::snapshot) struct Alphabet {
    pub kind: ScalarKind,
    /// A float's values, or an integer's changes, tend to be multiples of this.
    pub grid: f64,
    pub common_values: Vec<u64>,
    pub common_errors: Vec<i64>,
}

/// Where a scalar was, and where it is expected.
#[derive(Debug, Clone, Copy)]
pub(in crate::snapshot) struct Expectation {
    pub base: u64,
    pub drift: f64,
    /// It was falling. Errors are then mirrored, so that both directions share their statistics.
    pub falling: bool,
}

/// A value as a symbol and a choice within that symbol.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::snapshot) struct Spelling {
    pub symbol: usize,
    /// The choice is from zero to this.
    last: u64,
    choice: u64,
}

impl Spelling {
    /// What the choice costs.
    #[inline]
    pub fn choice_bits(&self) -> f64 {
        if self.last & self.last.wrapping_add(1) == 0 {
            bit_length(self.last).into()
        } else {
            log2(self.last as f64 + 1.0)
        }
    }
}

/// The errors that are looked up lie this near to zero.
const SMALL: i64 = 32;

/// So many symbols, from the first, are looked up.
const EARLY_SYMBOLS: usize = 48;
/// Stands for the bits of a choice that is not looked up.
const NO_SHORTCUT: u8 = u8::MAX;

/// A small error as a symbol, or a symbol as the smallest of its errors.
#[derive(Debug, Clone, Copy)]
struct Shortcut<T> {
    to: T,
    bits: u8,
    surprise: u8,
}

/// What an alphabet works out for small errors, looked up.
#[derive(Debug)]
pub(in crate::snapshot) struct Shortcuts {
    /// By error, from minus [`SMALL`]: the symbol and the choice.
    spellings: [Shortcut<[u8; 2]>; 2 * SMALL as usize],
    errors: [Shortcut<i16>; EARLY_SYMBOLS],
}

impl Shortcuts {
    pub fn new(alphabet: &Alphabet) -> Self {
        let spelling = |at: usize| {
            let Spelling { symbol, last, choice } = alphabet.spell_error(at as i64 - SMALL)?;
            let to = [symbol.try_into().ok()?, choice as u8];
            Some(Shortcut { to, bits: bit_length(last), surprise: alphabet.surprise(symbol) })
        };
        let error = |symbol: usize| {
            let (error, bits) = alphabet.errors_of(symbol)?;
            Some(Shortcut { to: error.try_into().ok()?, bits, surprise: alphabet.surprise(symbol) })
        };
        Self {
            spellings: std::array::from_fn(|at| spelling(at).unwrap_or_default()),
            errors: std::array::from_fn(|symbol| error(symbol).unwrap_or_default()),
        }
    }
}

impl<T: Default> Default for Shortcut<T> {
    fn default() -> Self {
        Self { to: T::default(), bits: NO_SHORTCUT, surprise: 0 }
    }
}

impl Alphabet {
    pub fn plain(kind: ScalarKind) -> Self {
        Self { kind, grid: 1.0, common_values: Vec::new(), common_errors: Vec::new() }
    }

    #[inline(always)]
    fn first_class(&self) -> usize {
        self.common_values.len() + self.common_errors.len()
    }

    #[inline(always)]
    fn width(&self) -> u8 {
        match self.kind {
            ScalarKind::Int { bits, .. } => bits,
            ScalarKind::F32 => 32,
            ScalarKind::F64 => 64,
        }
    }

    #[inline(always)]
    fn grid_classes(&self) -> usize {
        let bits =
            if let ScalarKind::Int { bits, .. } = self.kind { bits } else { FLOAT_GRID_BITS };
        2 * class_of(1 << (bits - 1)) + 1
    }

    fn float_classes(&self) -> usize {
        if matches!(self.kind, ScalarKind::Int { .. }) { 0 } else { 2 * EXPONENTS }
    }

    pub fn len(&self) -> usize {
        self.first_class() + self.grid_classes() + self.float_classes() + 1
    }

    /// What to expect of a scalar that nothing is known about: small errors more than large ones.
    pub fn prior(&self) -> Vec<u16> {
        let mut weights = vec![1024; self.first_class()];
        weights.extend(
            (0..self.grid_classes() as u64).map(|class| 65_536 / (8 + class + class * class / 16)),
        );
        weights.extend((0..self.float_classes() as i32).map(|class| {
            let from_one = u64::from((class / 2 + LEAST_EXPONENT).unsigned_abs());
            65_536 / (24 + from_one * from_one)
        }));
        // An integer of 64 bits is often a seed, a hash or an id.
        let is_wide = matches!(self.kind, ScalarKind::Int { bits: 64, .. });
        weights.push(if is_wide { weights.iter().sum::<u64>() / 2 } else { 256 });
        Table::cells(&weights)
    }

    /// The error in grid steps, if the value is on the grid.
    #[inline(always)]
    pub fn grid_error(&self, expected: Expectation, value: u64) -> Option<i64> {
        let error = match self.kind {
            ScalarKind::Int { bits, .. } if self.grid == 1.0 => sign_extend(
                value.wrapping_sub(expected.base).wrapping_sub(round(expected.drift) as u64),
                bits,
            ),
            ScalarKind::Int { bits, .. } => {
                let (change, unit) =
                    (sign_extend(value.wrapping_sub(expected.base), bits), self.grid as i64);
                (change % unit == 0)
                    .then(|| (change / unit).wrapping_sub(self.expected_steps(expected)))?
            }
            _ => {
                let steps = round(number(self.kind, value) / self.grid);
                (self.float(steps as f64 * self.grid) == value)
                    .then(|| steps.wrapping_sub(self.expected_steps(expected)))?
            }
        };
        Some(std::hint::select_unpredictable(expected.falling, error.wrapping_neg(), error))
    }

    #[inline(always)]
    fn expected_steps(&self, expected: Expectation) -> i64 {
        match self.kind {
            ScalarKind::Int { .. } if self.grid == 1.0 => round(expected.drift),
            ScalarKind::Int { .. } => round(expected.drift / self.grid),
            _ => round(self.expected_float(expected) / self.grid),
        }
    }

    #[inline(always)]
    fn at_grid_error(&self, expected: Expectation, error: i64) -> u64 {
        let error = std::hint::select_unpredictable(expected.falling, error.wrapping_neg(), error);
        let steps = self.expected_steps(expected).wrapping_add(error);
        match self.kind {
            ScalarKind::Int { bits, .. } if self.grid == 1.0 => {
                expected.base.wrapping_add(steps as u64) & low_bits(bits)
            }
            ScalarKind::Int { bits, .. } => {
                expected.base.wrapping_add(steps.wrapping_mul(self.grid as i64) as u64)
                    & low_bits(bits)
            }
            _ => self.float(steps as f64 * self.grid),
        }
    }

    fn expected_float(&self, expected: Expectation) -> f64 {
        number(self.kind, expected.base) + expected.drift
    }

    fn float(&self, value: f64) -> u64 {
        if self.kind == ScalarKind::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
    }

    /// A float's place among all floats of its width, in order of size.
    fn rank(&self, float: u64) -> u64 {
        let sign = 1 << (self.width() - 1);
        if float & sign == 0 { float | sign } else { !float & low_bits(self.width()) }
    }

    fn at_rank(&self, rank: u64) -> u64 {
        let sign = 1 << (self.width() - 1);
        if rank & sign == 0 { !rank & low_bits(self.width()) } else { rank & !sign }
    }

    /// The ranks of the first and last float whose error is in a class.
    fn float_span(&self, expected: Expectation, class: usize) -> (u64, u64) {
        let power =
            |step: usize| f64::from_bits(((step as i32 + LEAST_EXPONENT + 1023) as u64) << 52);
        let (near, far) = (if class < 2 { 0.0 } else { power(class / 2) }, power(class / 2 + 1));
        let (from, to) =
            if (class % 2 == 1) != expected.falling { (-far, -near) } else { (near, far) };
        let rank = |error: f64| self.rank(self.float(self.expected_float(expected) + error));
        (rank(from), rank(to))
    }

    #[inline(always)]
    pub fn spell(&self, expected: Expectation, value: u64) -> Spelling {
        let error = self.grid_error(expected, value);
        if error != Some(0)
            && let Some(symbol) = self.common_values.iter().position(|&common| common == value)
        {
            return Spelling { symbol, last: 0, choice: 0 };
        }
        let spelling = error
            .filter(|error| error.unsigned_abs() < RANDOM)
            .and_then(|error| self.spell_error(error));
        spelling.unwrap_or_else(|| self.spell_off_grid(expected, value))
    }

    #[inline(always)]
    fn spell_error(&self, error: i64) -> Option<Spelling> {
        if let Some(at) = self.common_errors.iter().position(|&common| common == error) {
            return Some(Spelling { symbol: self.common_values.len() + at, last: 0, choice: 0 });
        }
        let class = class_of(error.unsigned_abs());
        let (signed_class, (first, bits)) = (2 * class - usize::from(error > 0), class_span(class));
        (signed_class < self.grid_classes()).then(|| Spelling {
            symbol: self.first_class() + signed_class,
            last: (1 << bits) - 1,
            choice: error.unsigned_abs() - first,
        })
    }

    fn spell_off_grid(&self, expected: Expectation, value: u64) -> Spelling {
        if self.float_classes() > 0 {
            let error = number(self.kind, value) - self.expected_float(expected);
            let step = (exponent(error) - LEAST_EXPONENT).clamp(0, EXPONENTS as i32 - 1) as usize;
            let class = 2 * step + usize::from((error < 0.0) != expected.falling);
            let (first, last) = self.float_span(expected, class);
            if (first..=last).contains(&self.rank(value)) {
                let symbol = self.first_class() + self.grid_classes() + class;
                return Spelling { symbol, last: last - first, choice: self.rank(value) - first };
            }
        }
        Spelling { symbol: self.len() - 1, last: low_bits(self.width()), choice: value }
    }

    /// How surprising a symbol is, from 1 to 15.
    #[inline(always)]
    pub fn surprise(&self, symbol: usize) -> u8 {
        let Some(class) = symbol.checked_sub(self.first_class()) else { return 1 };
        match class.checked_sub(self.grid_classes()) {
            None => (1 + bit_length(class_span(class.div_ceil(2)).0)).min(15),
            Some(class) if class < self.float_classes() => {
                (class as i32 / 2 + LEAST_EXPONENT + 8).clamp(1, 15) as u8
            }
            Some(_) => 15,
        }
    }

    /// Codes a value that differs from its baseline. Returns it, and how surprising it is.
    #[inline(always)]
    pub fn code<C: Coder>(
        &self,
        coder: &mut C,
        table: Table<'_>,
        shortcuts: &Shortcuts,
        expected: Expectation,
        value: u64,
    ) -> (u64, u8) {
        if !C::ENCODES {
            let symbol = coder.symbol(table, 0);
            return match shortcuts.errors.get(symbol) {
                Some(&Shortcut { to, bits, surprise }) if bits != NO_SHORTCUT => {
                    let (first, choice) = (i64::from(to), coder.few_bits(bits, 0) as i64);
                    (self.at_grid_error(expected, first + (first >> 63 | 1) * choice), surprise)
                }
                _ => self.code_choice(coder, expected, Spelling { symbol, ..Spelling::default() }),
            };
        }
        if let Some(error) = self.grid_error(expected, value)
            && let Ok(at) = usize::try_from(error.wrapping_add(SMALL) as u64)
            && let Some(&Shortcut { to: [symbol, choice], bits, surprise }) =
                shortcuts.spellings.get(at)
            && bits != NO_SHORTCUT
            && (self.common_values.is_empty() || error == 0 || !self.common_values.contains(&value))
        {
            coder.symbol(table, symbol.into());
            coder.few_bits(bits, choice.into());
            return (value, surprise);
        }
        (value, self.encode_spelled(coder, table, expected, value))
    }

    #[inline(never)]
    fn encode_spelled(
        &self,
        coder: &mut impl Coder,
        table: Table<'_>,
        expected: Expectation,
        value: u64,
    ) -> u8 {
        let spelling = self.spell(expected, value);
        coder.symbol(table, spelling.symbol);
        self.code_choice(coder, expected, spelling).1
    }

    /// For a symbol that stands for errors on the grid: the one nearest to zero, and the bits of the choice.
    fn errors_of(&self, symbol: usize) -> Option<(i64, u8)> {
        let Some(signed_class) = symbol.checked_sub(self.first_class()) else {
            return Some((self.common_errors[symbol.checked_sub(self.common_values.len())?], 0));
        };
        (signed_class < self.grid_classes()).then(|| {
            let (first, bits) = class_span(signed_class.div_ceil(2));
            (if signed_class % 2 == 1 { first as i64 } else { (first as i64).wrapping_neg() }, bits)
        })
    }

    /// Codes what follows a symbol. Returns the value, and how surprising it is.
    #[inline(never)]
    fn code_choice(
        &self,
        coder: &mut impl Coder,
        expected: Expectation,
        Spelling { symbol, choice, .. }: Spelling,
    ) -> (u64, u8) {
        let value = if let Some(&value) = self.common_values.get(symbol) {
            value
        } else if let Some((first, bits)) = self.errors_of(symbol) {
            let choice = (coder.raw(bits, choice) as i64).wrapping_mul(first >> 63 | 1);
            self.at_grid_error(expected, first.wrapping_add(choice))
        } else if symbol < self.len() - 1 {
            let (first, last) =
                self.float_span(expected, symbol - self.first_class() - self.grid_classes());
            self.at_rank(first + coder.up_to(last.saturating_sub(first), choice))
        } else {
            coder.raw(self.width(), choice)
        };
        (value, self.surprise(symbol))
    }

    /// Whether a peer's alphabet keeps the arithmetic above in range.
    pub fn is_valid(&self) -> bool {
        let grid_fits = match self.kind {
            ScalarKind::Int { .. } => {
                (1.0..=f64::from(u32::MAX)).contains(&self.grid) && self.grid.fract() == 0.0
            }
            _ => self.grid.is_normal() && self.grid > 0.0,
        };
        grid_fits && self.common_values.iter().all(|&value| value <= low_bits(self.width()))
    }
}
