//! Probabilities for the range coder, and the classes that turn any number into a symbol.

/// Probabilities are in units of 2 to the minus this.
pub(crate) const PRECISION: u32 = 16;
pub(crate) const CERTAIN: u32 = 1 << PRECISION;

/// The decoder compares so many cells at once.
const LANES: usize = 16;

/// A probability for each of two symbols or more. None is zero, so any symbol can be coded.
///
/// The first cell is all ones, and the next ones hold the last unit of each symbol. All ones fill them up to
/// whole [`LANES`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Table<'a>(pub &'a [u16]);

impl Table<'_> {
    pub const fn cells_for(symbols: usize) -> usize {
        1 + symbols.next_multiple_of(LANES)
    }

    /// The cells of a table. It uses only integers, so that every platform builds the same.
    pub fn cells(weights: &[u64]) -> Vec<u16> {
        let total = weights.iter().map(|&weight| u128::from(weight)).sum::<u128>().max(1);
        let scale = (u128::from(CERTAIN - weights.len() as u32) << 64) / total;
        let (mut cells, mut below) = (vec![u16::MAX; Self::cells_for(weights.len())], 0);
        for (symbol, &weight) in weights.iter().enumerate() {
            cells[symbol] = (((below * scale) >> 64) as u16 + symbol as u16).wrapping_sub(1);
            below += u128::from(weight);
        }
        cells
    }

    /// Where a symbol starts, and its size.
    #[inline(always)]
    pub fn span(self, symbol: usize) -> (u32, u32) {
        let pair = &self.0[symbol..symbol + 2];
        (pair[0].wrapping_add(1).into(), pair[1].wrapping_sub(pair[0]).into())
    }

    /// It compares many at once, and so needs no branch that could be mispredicted.
    #[inline(always)]
    pub fn find(self, point: u64) -> usize {
        let (point, mut symbol) = (point.min(u16::MAX.into()) as u16, 0);
        for lasts in self.0[1..].as_chunks::<LANES>().0 {
            let mut reached = 0_u16;
            for (lane, &last) in lasts.iter().enumerate() {
                reached |= u16::from(last >= point) << lane;
            }
            symbol += reached.trailing_zeros() as usize;
            if reached != 0 {
                break;
            }
        }
        symbol
    }

    /// What a symbol costs.
    pub fn bits(self, symbol: usize) -> f64 {
        f64::from(PRECISION) - log2(self.span(symbol).1.into())
    }
}

/// Within 1e-5 for positive numbers. The standard one may differ between platforms; this does not.
#[inline]
pub(crate) fn log2(value: f64) -> f64 {
    let exponent = (value.to_bits() >> 52) as i64 - 1023;
    let mantissa = f64::from_bits(value.to_bits() & ((1 << 52) - 1) | 1023 << 52);
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let z2 = z * z;
    let series = 1.0 + z2 * (1.0 / 3.0 + z2 * (0.2 + z2 * (1.0 / 7.0 + z2 / 9.0)));
    exponent as f64 + 2.0 * std::f64::consts::LOG2_E * z * series
}

#[inline(always)]
pub(crate) const fn bit_length(value: u64) -> u8 {
    64 - value.leading_zeros() as u8
}

pub(crate) const fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

pub(crate) const fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// The classes of all of `u64`.
pub(crate) const CLASSES: usize = class_of(u64::MAX) + 1;

/// Numbers up to 3 have a class each, those up to 31 two an octave, and the rest one an octave.
#[inline(always)]
pub(crate) const fn class_of(value: u64) -> usize {
    const SMALL: [u8; 32] = *b"\0\x01\x02\x03\x04\x04\x05\x05\x06\x06\x06\x06\x07\x07\x07\x07\
                               \x08\x08\x08\x08\x08\x08\x08\x08\x09\x09\x09\x09\x09\x09\x09\x09";
    if value < 32 { SMALL[value as usize] as usize } else { bit_length(value) as usize + 4 }
}

/// The first number of a class, and the bits that pick one number within it.
#[inline(always)]
pub(crate) const fn class_span(class: usize) -> (u64, u8) {
    const SMALL: [(u64, u8); 10] =
        [(0, 0), (1, 0), (2, 0), (3, 0), (4, 1), (6, 1), (8, 2), (12, 2), (16, 3), (24, 3)];
    if class < SMALL.len() { SMALL[class] } else { (1 << (class - 5), class as u8 - 5) }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::wire::range::{Coder, Decoder, Encoder, Followed};

    /// Codes a seeded mix of every kind of symbol, and checks what comes back.
    fn exercise(coder: &mut impl Coder, seed: u64) {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let table = Table::cells(&[1, u64::MAX / 4, 0, u64::MAX / 9]);
        for _ in 0..seed % 200 {
            let (value, bits) =
                (random.random::<u64>() >> random.random_range(0..64), random.random_range(0..=64));
            let (flag, symbol) = (random.random(), random.random_range(0..4));
            assert_eq!(coder.bit(random.random_range(1..=u16::MAX), flag), flag, "seed {seed}");
            assert_eq!(coder.symbol(Table(&table), symbol), symbol, "seed {seed}");
            assert_eq!(
                coder.raw(bits, value),
                (u128::from(value) % (1 << bits)) as u64,
                "seed {seed}"
            );
            let pick = random.random_range(0..=value);
            assert_eq!(coder.up_to(value, pick), pick, "seed {seed}");
        }
    }

    #[test]
    fn symbols_come_back_whatever_follows_and_whatever_was_undone() {
        for seed in 0..2000 {
            for followed in [Followed::ByNothing, Followed::ByAnything] {
                let (mut encoder, mut bytes) = (Encoder::default(), Vec::new());
                exercise(&mut encoder, seed);
                let mark = encoder.mark();
                exercise(&mut encoder, seed + 1);
                encoder.rewind(mark);
                let bound = encoder.len();
                encoder.finish(followed, &mut bytes);
                assert!(bytes.len() <= bound, "seed {seed}");
                if followed == Followed::ByAnything {
                    bytes.extend([0xff; 9]);
                }
                exercise(&mut Decoder::new(&bytes), seed);
            }
        }
    }

    #[test]
    fn every_number_lies_in_its_class() {
        for value in
            (0..300).chain((8..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit])).chain([u64::MAX])
        {
            let (first, bits) = class_span(class_of(value));
            assert!(value >= first && (value - first) >> bits == 0, "{value}");
        }
    }
}
