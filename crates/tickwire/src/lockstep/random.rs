//! Random numbers that are the same for everyone.

use std::cell::RefCell;
use std::ops::Range;

use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The random numbers of one tick. They follow from the match's seed and the tick alone, so they are
/// the same on every machine, in a replay of the tick, and in every release of tickwire.
///
/// Every player's machine can foresee them.
#[derive(Debug, Clone)]
pub struct Random(RefCell<ChaCha8Rng>);

impl Random {
    /// Those of a tick of the match with this seed, as for a game that is played alone.
    pub fn new(seed: u128, tick: u64) -> Self {
        let mut key = [0; 32];
        key[..16].copy_from_slice(&seed.to_le_bytes());
        let mut generator = ChaCha8Rng::from_seed(key);
        generator.set_stream(tick);
        Self(generator.into())
    }

    /// Any number.
    pub fn bits(&self) -> u64 {
        self.0.borrow_mut().next_u64()
    }

    /// A number from zero up to `end`, without that. It is 0 if `end` is.
    pub fn below(&self, end: usize) -> usize {
        self.scaled(end as u64) as usize
    }

    /// A number in the range, or its start if it is empty.
    pub fn range(&self, Range { start, end }: Range<i32>) -> i32 {
        start.wrapping_add_unsigned(self.scaled(end.max(start).abs_diff(start).into()) as u32)
    }

    /// True in so many of so many cases.
    pub fn chance(&self, cases: u32, out_of: u32) -> bool {
        self.scaled(out_of.into()) < u64::from(cases)
    }

    /// Puts the items in any order.
    pub fn shuffle<T>(&self, items: &mut [T]) {
        (1..items.len()).rev().for_each(|last| items.swap(last, self.below(last + 1)));
    }

    /// The `rand` crate is free to change how it does this, and recordings depend on it.
    fn scaled(&self, end: u64) -> u64 {
        ((u128::from(self.bits()) * u128::from(end)) >> 64) as u64
    }
}
