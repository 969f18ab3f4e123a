//! The bytes that an edit spells out.
//!
//! Short texts and noise go as they are. Terrain and the like get probabilities that follow the bytes so far.

use crate::wire::range::Coder;
use crate::wire::table::log2;

/// Fewer bytes would end before the probabilities have settled.
const MIN_ADAPTIVE_BYTES: usize = 64;
/// The encoder looks at about so many, and adapts if they hold fewer bits each than this.
const SAMPLES: usize = 1024;
const MAX_ADAPTIVE_BITS: f64 = 6.5;

/// The chance of a bit. It moves less with each that it has seen, down to a 64th of the way.
#[derive(Clone, Copy)]
struct Chance {
    of_true: u16,
    seen: u8,
}

impl Chance {
    #[inline(always)]
    fn code(&mut self, coder: &mut impl Coder, value: bool) -> bool {
        let (value, shift) = (coder.bit(self.of_true, value), (self.seen + 2).ilog2());
        self.seen = (self.seen + 1).min(62);
        if value {
            self.of_true += (u16::MAX - self.of_true) >> shift;
        } else {
            self.of_true -= self.of_true >> shift;
        }
        value
    }
}

pub(super) struct Literals {
    last: u8,
    /// That a byte repeats the last, by whether that one did. Then a binary tree over the others.
    chances: Option<Box<([Chance; 2], [Chance; 256])>>,
    has_repeated: bool,
}

impl Literals {
    /// For a sequence of `len` bytes, which the encoder has in `new`.
    pub fn new<C: Coder>(coder: &mut C, len: usize, new: &[u8]) -> Self {
        let adapts = len >= MIN_ADAPTIVE_BYTES && coder.bit(1 << 15, C::ENCODES && is_skewed(new));
        let even = Chance { of_true: 1 << 15, seen: 0 };
        Self {
            last: 0,
            chances: adapts.then(|| Box::new(([even; 2], [even; 256]))),
            has_repeated: false,
        }
    }

    #[inline]
    pub fn code(&mut self, coder: &mut impl Coder, byte: u8) -> u8 {
        let Some((repeats, tree)) = self.chances.as_deref_mut() else {
            return coder.few_bits(8, byte.into()) as u8;
        };
        self.has_repeated = repeats[usize::from(self.has_repeated)].code(coder, byte == self.last);
        if !self.has_repeated {
            let descend = |node: usize, bit: u8| {
                2 * node + usize::from(tree[node].code(coder, byte >> bit & 1 == 1))
            };
            self.last = (0..8).rev().fold(1, descend) as u8;
        }
        self.last
    }
}

/// Whether the bytes come in runs, or some are much more common than others.
fn is_skewed(bytes: &[u8]) -> bool {
    let (mut counts, mut total) = ([0_u32; 257], 0);
    for pair in bytes.windows(2).step_by((bytes.len() / SAMPLES) | 1) {
        counts[if pair[0] == pair[1] { 256 } else { pair[1].into() }] += 1;
        total += 1;
    }
    let used = counts.iter().filter(|&&count| count > 0).map(|&count| f64::from(count));
    // Learning of a value costs about a byte.
    let bits: f64 = used.map(|count| count * log2(f64::from(total) / count) + 8.0).sum();
    bits < MAX_ADAPTIVE_BITS * f64::from(total)
}
