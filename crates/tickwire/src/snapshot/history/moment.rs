//! The time that a view has shown, as it travels with an input.

/// A point between two snapshots, or a little beyond the second.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Moment {
    pub from: u64,
    pub to: u64,
    /// How far along, in parts of 2 to the power of [`Moment::SHARE_BITS`].
    pub share: u16,
}

impl Moment {
    pub const SHARE_BITS: u8 = 7;
    const WHOLE: f64 = (1 << Self::SHARE_BITS) as f64;

    pub fn at(tick: u64) -> Self {
        Self { from: tick, to: tick, share: 0 }
    }

    pub fn between(from: u64, to: u64, time: f64) -> Self {
        let share = (time - from as f64) / (to - from).max(1) as f64 * Self::WHOLE;
        Self {
            from,
            to,
            share: if from == to { 0 } else { (share.round() as u16).min(u16::MAX >> 1) },
        }
    }

    pub fn share(self) -> f64 {
        f64::from(self.share) / Self::WHOLE
    }

    /// In ticks.
    pub fn time(self) -> f64 {
        self.from as f64 + (self.to - self.from) as f64 * self.share()
    }
}
