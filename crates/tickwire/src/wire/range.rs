//! A range coder: each symbol costs what its probability says, in fractions of a bit.
//!
//! [`Coder`] has one set of methods for both directions, so a format is written once. The encoder
//! returns the value that it is given; the decoder ignores that and returns what it reads. The
//! decoder gives some value in range for any input, and reads zeros past the end.

use std::hint::select_unpredictable;

use super::table::{PRECISION, Table, log2};

const WORD_BITS: u32 = 32;
/// The most bits of one step; a longer value takes several.
const STEP_BITS: u8 = 20;

pub(crate) trait Coder {
    const ENCODES: bool;

    /// Narrows the range to `size` units, `start` units in.
    fn narrow(&mut self, unit: u64, start: u64, size: u64);

    fn range(&self) -> u64;

    /// When decoding, how far into the range the input lies.
    fn offset(&self) -> u64;

    /// When encoding, no more bytes than this would be written now.
    fn len(&self) -> usize;

    /// The bits coded so far.
    fn bits(&self) -> f64;

    /// A bool that is true with probability `chance` in 2^16, which is neither 0 nor 2^16.
    #[inline(always)]
    fn bit(&mut self, chance: u16, value: bool) -> bool {
        let split = (self.range() >> PRECISION) * u64::from(chance.wrapping_neg());
        let value = if Self::ENCODES { value } else { self.offset() >= split };
        let (start, size) = select_unpredictable(value, (split, self.range() - split), (0, split));
        self.narrow(1, start, size);
        value
    }

    #[inline(always)]
    fn symbol(&mut self, table: Table<'_>, symbol: usize) -> usize {
        let unit = self.range() >> PRECISION;
        let symbol = if Self::ENCODES { symbol } else { table.find(self.offset() / unit) };
        let (start, size) = table.span(symbol);
        self.narrow(unit, start.into(), size.into());
        symbol
    }

    /// Up to 16 bits of a value, all equally likely.
    #[inline(always)]
    fn few_bits(&mut self, bits: u8, value: u64) -> u64 {
        let unit = self.range() >> bits;
        let value = if Self::ENCODES { value } else { (self.offset() / unit).min((1 << bits) - 1) };
        self.narrow(unit, value, 1);
        value
    }

    /// The same as [`Coder::symbol`], and quicker to decode if it is mostly one of the first two.
    #[inline(always)]
    fn early_symbol(&mut self, table: Table<'_>, symbol: usize) -> usize {
        let (unit, (second, size)) = (self.range() >> PRECISION, table.span(1));
        if Self::ENCODES || self.offset() >= unit * u64::from(second + size) {
            return self.symbol(table, symbol);
        }
        let is_second = self.offset() >= unit * u64::from(second);
        let (start, size) = if is_second { (second, size) } else { (0, second) };
        self.narrow(unit, start.into(), size.into());
        is_second.into()
    }

    /// The low `bits` of a value, all equally likely.
    #[inline(always)]
    fn raw(&mut self, mut bits: u8, value: u64) -> u64 {
        let mut result = 0;
        loop {
            let step = bits.min(STEP_BITS);
            bits -= step;
            let (unit, last) = (self.range() >> step, (1 << step) - 1);
            let digit =
                if Self::ENCODES { value >> bits & last } else { (self.offset() / unit).min(last) };
            self.narrow(unit, digit, 1);
            result = result << step | digit;
            if bits == 0 {
                return result;
            }
        }
    }

    /// A value from zero to `last`, all equally likely.
    fn up_to(&mut self, last: u64, value: u64) -> u64 {
        let low_bits = (64 - last.leading_zeros() as u8).saturating_sub(STEP_BITS);
        let unit = self.range() / ((last >> low_bits) + 1);
        let high = if Self::ENCODES {
            value >> low_bits
        } else {
            (self.offset() / unit).min(last >> low_bits)
        };
        self.narrow(unit, high, 1);
        (high << low_bits | self.raw(low_bits, value)).min(last)
    }
}

#[derive(Debug)]
pub(crate) struct Encoder {
    low: u64,
    range: u64,
    /// 32 bits each, and above them a carry that [`Encoder::finish`] passes on. The first is a stand-in,
    /// and the newest is `last_word`, so that a carry needs no branch.
    words: Vec<u64>,
    last_word: u64,
}

/// A place that an encoder can go back to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Mark {
    low: u64,
    range: u64,
    words: usize,
    last_word: u64,
}

/// What comes after an encoder's bytes when they are decoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Followed {
    /// The decoder gets exactly these bytes. That saves most of a byte.
    ByNothing,
    ByAnything,
}

impl Default for Encoder {
    fn default() -> Self {
        Self { low: 0, range: u64::MAX, words: Vec::new(), last_word: 0 }
    }
}

impl Encoder {
    pub fn clear(&mut self) {
        self.rewind(Mark { low: 0, range: u64::MAX, words: 0, last_word: 0 });
    }

    pub fn mark(&self) -> Mark {
        Mark {
            low: self.low,
            range: self.range,
            words: self.words.len(),
            last_word: self.last_word,
        }
    }

    pub fn rewind(&mut self, mark: Mark) {
        (self.low, self.range) = (mark.low, mark.range);
        self.words.truncate(mark.words);
        self.last_word = mark.last_word;
    }

    /// Appends the fewest bytes that decode to what was encoded, and starts afresh.
    pub fn finish(&mut self, followed: Followed, out: &mut Vec<u8>) {
        let (tail_bytes, step) = (0..8)
            .map(|bytes| (bytes, u64::MAX >> (8 * bytes)))
            .find_map(|(bytes, unwritten)| {
                let step = self.low.wrapping_neg() & unwritten;
                let slack = if followed == Followed::ByNothing { 0 } else { unwritten };
                (step.saturating_add(slack) < self.range).then_some((bytes, step))
            })
            .unwrap_or((8, 0));
        self.advance(step);
        self.words.push(self.last_word);
        let mut carry = 0;
        for word in self.words.iter_mut().rev() {
            *word += carry;
            carry = *word >> WORD_BITS;
        }
        let start = out.len();
        out.extend(self.words[1..].iter().flat_map(|&word| (word as u32).to_be_bytes()));
        out.extend_from_slice(&self.low.to_be_bytes()[..tail_bytes]);
        while followed == Followed::ByNothing && out.len() > start + 1 && out.last() == Some(&0) {
            out.pop();
        }
        if out.len() == start {
            out.push(0);
        }
        self.clear();
    }

    #[inline(always)]
    fn advance(&mut self, step: u64) {
        let carry;
        (self.low, carry) = self.low.overflowing_add(step);
        self.last_word += u64::from(carry);
    }
}

impl Coder for Encoder {
    const ENCODES: bool = true;

    #[inline(always)]
    fn narrow(&mut self, unit: u64, start: u64, size: u64) {
        self.advance(unit * start);
        self.range = unit * size;
        if self.range >> WORD_BITS == 0 {
            self.words.push(std::mem::replace(&mut self.last_word, self.low >> WORD_BITS));
            self.low <<= WORD_BITS;
            self.range <<= WORD_BITS;
        }
    }

    #[inline(always)]
    fn range(&self) -> u64 {
        self.range
    }

    fn offset(&self) -> u64 {
        0
    }

    #[inline]
    fn len(&self) -> usize {
        self.words.len() * 4 + self.range.leading_zeros() as usize / 8 + 2
    }

    fn bits(&self) -> f64 {
        (self.words.len() * 32 + 64) as f64 - log2(self.range as f64)
    }
}

#[derive(Debug)]
pub(crate) struct Decoder<'a> {
    offset: u64,
    range: u64,
    input: &'a [u8],
    position: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        let mut decoder = Self { offset: 0, range: u64::MAX, input, position: 0 };
        decoder.offset = decoder.word() << WORD_BITS | decoder.word();
        decoder
    }

    #[inline]
    fn word(&mut self) -> u64 {
        let rest = self.input.get(self.position..).unwrap_or_default();
        self.position += 4;
        let padded = || std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
        u32::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded)).into()
    }
}

impl Coder for Decoder<'_> {
    const ENCODES: bool = false;

    #[inline(always)]
    fn narrow(&mut self, unit: u64, start: u64, size: u64) {
        self.offset = self.offset.wrapping_sub(unit * start);
        self.range = unit * size;
        if self.range >> WORD_BITS == 0 {
            self.offset = self.offset << WORD_BITS | self.word();
            self.range <<= WORD_BITS;
        }
    }

    #[inline(always)]
    fn range(&self) -> u64 {
        self.range
    }

    #[inline(always)]
    fn offset(&self) -> u64 {
        self.offset
    }

    fn len(&self) -> usize {
        0
    }

    /// Within a hundredth of a bit, since it is asked after each field. The errors cancel in a sum.
    #[inline]
    fn bits(&self) -> f64 {
        let zeros = (self.range | 1).leading_zeros();
        let fraction = f64::from((self.range << zeros >> 47) as u16) / 65536.0;
        (self.position as i64 * 8 - 63 + i64::from(zeros)) as f64
            - fraction * (1.3466 - 0.3466 * fraction)
    }
}
