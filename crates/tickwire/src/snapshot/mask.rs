//! A set of the slots of one page.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Not, Range, Sub, SubAssign};

/// The slots of a page. A slot's number fits a `u8`.
pub(super) const SLOTS: usize = 256;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mask([u64; SLOTS / 64]);

impl Mask {
    pub const EMPTY: Self = Self([0; 4]);
    pub const FULL: Self = Self([u64::MAX; 4]);

    /// Each flag is 0 or 1.
    #[inline]
    pub fn from_flags(flags: &[u8; SLOTS]) -> Self {
        // The product has the eight flags side by side in its top byte.
        let gather = |flags: &[u8; 8]| {
            (u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
        };
        let mut mask = Self::EMPTY;
        for (index, eight) in flags.as_chunks::<8>().0.iter().enumerate() {
            mask.0[index / 8] |= u64::from(gather(eight)) << (index % 8 * 8);
        }
        mask
    }

    pub fn span(slots: Range<usize>) -> Self {
        let below = |end: usize| {
            Self(std::array::from_fn(|word| match end.saturating_sub(word * 64) {
                bits @ ..64 => (1 << bits) - 1,
                _ => u64::MAX,
            }))
        };
        below(slots.end) - below(slots.start)
    }

    /// The shortest span that holds every slot of the set.
    pub fn bounds(self) -> Range<usize> {
        let last = self.0.iter().rposition(|&word| word != 0);
        let end = last.map_or(0, |word| 64 * (word + 1) - self.0[word].leading_zeros() as usize);
        self.iter().next().map_or(0, usize::from)..end
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0[0] | self.0[1] | self.0[2] | self.0[3] == 0
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    #[inline]
    pub fn contains(&self, slot: u8) -> bool {
        self.0[usize::from(slot / 64)] >> (slot % 64) & 1 == 1
    }

    #[inline]
    pub fn insert(&mut self, slot: u8) {
        self.0[usize::from(slot / 64)] |= 1 << (slot % 64);
    }

    #[inline]
    pub fn set(&mut self, slot: u8, member: bool) {
        let word = &mut self.0[usize::from(slot / 64)];
        *word = *word & !(1 << (slot % 64)) | u64::from(member) << (slot % 64);
    }

    /// How many slots of the set lie below `slot`.
    #[inline]
    pub fn rank(&self, slot: u8) -> usize {
        let word = usize::from(slot / 64);
        let before: u32 = self.0[..word].iter().map(|word| word.count_ones()).sum();
        (before + (self.0[word] & ((1 << (slot % 64)) - 1)).count_ones()) as usize
    }

    #[inline]
    pub fn iter(self) -> Slots {
        Slots { words: self.0, word: 0, rest: self.0[0] }
    }

    #[inline(always)]
    pub fn filter(self, mut keep: impl FnMut(u8) -> bool) -> Self {
        let mut kept = Self::EMPTY;
        for (word, (mut rest, kept)) in self.0.into_iter().zip(&mut kept.0).enumerate() {
            while rest != 0 {
                let bit = rest.trailing_zeros();
                *kept |= u64::from(keep((word * 64) as u8 + bit as u8)) << bit;
                rest &= rest - 1;
            }
        }
        kept
    }
}

/// The slots of a mask, ascending.
#[derive(Clone)]
pub(super) struct Slots {
    words: [u64; 4],
    word: usize,
    /// What is left of that word.
    rest: u64,
}

impl Iterator for Slots {
    type Item = u8;

    #[inline(always)]
    fn next(&mut self) -> Option<u8> {
        while self.rest == 0 {
            self.rest = *self.words.get(self.word + 1)?;
            self.word += 1;
        }
        let bit = self.rest.trailing_zeros();
        self.rest &= self.rest - 1;
        Some((self.word * 64) as u8 + bit as u8)
    }
}

impl FromIterator<u8> for Mask {
    fn from_iter<I: IntoIterator<Item = u8>>(slots: I) -> Self {
        let mut mask = Self::EMPTY;
        slots.into_iter().for_each(|slot| mask.insert(slot));
        mask
    }
}

impl Not for Mask {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        Self::FULL - self
    }
}

macro_rules! operator {
    ($trait:ident $method:ident, $assign_trait:ident $assign:ident, $combine:expr) => {
        impl $trait for Mask {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                let combine: fn(u64, u64) -> u64 = $combine;
                let ([a, b, c, d], [e, f, g, h]) = (self.0, other.0);
                Self([combine(a, e), combine(b, f), combine(c, g), combine(d, h)])
            }
        }

        impl $assign_trait for Mask {
            #[inline]
            fn $assign(&mut self, other: Self) {
                *self = self.$method(other);
            }
        }
    };
}

operator!(BitAnd bitand, BitAndAssign bitand_assign, |a, b| a & b);
operator!(BitOr bitor, BitOrAssign bitor_assign, |a, b| a | b);
operator!(Sub sub, SubAssign sub_assign, |a, b| a & !b);
