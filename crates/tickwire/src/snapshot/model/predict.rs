//! Guessing how far a scalar has moved since its baseline.

use crate::schema::flat::sign_extend;
use crate::schema::layout::ScalarKind;

/// How far apart the snapshots of a record lie.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(in crate::snapshot) struct Timing {
    /// The snapshot's timestamp, or else its tick.
    moment: f64,
    /// From the baseline to now.
    ahead: f64,
    /// That, over the time from the older baseline to the baseline; zero if there is no older one.
    stretch: f64,
    /// Snapshots since the baseline.
    pub age: u32,
}

impl Timing {
    pub fn new(moment: f64, ahead: f64, behind: f64, age: u64) -> Self {
        let stretch = if behind > 0.0 { ahead / behind } else { 0.0 };
        Self { moment, ahead, stretch, age: age.try_into().unwrap_or(u32::MAX) }
    }
}

/// All that both sides know when they come to a scalar of a record.
pub(in crate::snapshot) trait Scene {
    fn kind(&self, scalar: usize) -> ScalarKind;

    /// The new value of a scalar that has been coded, and the baseline's value of any other.
    fn now(&self, scalar: usize) -> u64;

    fn base(&self, scalar: usize) -> u64;

    /// The value in the baseline before; the same as [`Scene::base`] if there is none.
    fn older(&self, scalar: usize) -> u64;

    /// How surprising a scalar was, from 1 to 15; zero if it is unchanged or not coded yet.
    fn surprise(&self, scalar: usize) -> u8;

    fn timing(&self) -> &Timing;

    /// The change from the older baseline to the baseline.
    #[inline(always)]
    fn last_change(&self, scalar: usize) -> f64 {
        difference(self.kind(scalar), self.base(scalar), self.older(scalar))
    }

    #[inline(always)]
    fn change(&self, scalar: usize) -> f64 {
        difference(self.kind(scalar), self.now(scalar), self.base(scalar))
    }
}

#[inline(always)]
pub(in crate::snapshot) fn number(kind: ScalarKind, scalar: u64) -> f64 {
    match kind {
        ScalarKind::Int { bits, signed: true } => sign_extend(scalar, bits) as f64,
        ScalarKind::Int { signed: false, .. } => scalar as f64,
        ScalarKind::F32 => finite(f32::from_bits(scalar as u32).into()),
        ScalarKind::F64 => finite(f64::from_bits(scalar)),
    }
}

/// Integers wrap, so their difference is the short way round.
#[inline(always)]
pub(in crate::snapshot) fn difference(kind: ScalarKind, to: u64, from: u64) -> f64 {
    match kind {
        ScalarKind::Int { bits, .. } => sign_extend(to.wrapping_sub(from), bits) as f64,
        _ => finite(number(kind, to) - number(kind, from)),
    }
}

/// The bits of a NaN differ between platforms, so none may reach a decision.
#[inline(always)]
fn finite(value: f64) -> f64 {
    if value.is_finite() { value } else { 0.0 }
}

/// What a scalar's change is in proportion to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::snapshot) enum Basis {
    /// It stays near where it was.
    Hold,
    /// It goes on in a straight line.
    Slope,
    /// It follows the time, as a timer does.
    Elapsed,
    /// It is set to the time, as the moment of a last shot is.
    Moment,
    /// Another scalar is its rate, as a velocity is for a position.
    Integral,
    /// It changes as another scalar does.
    MovesWith,
    /// It takes another scalar's value.
    Equals,
}

pub(in crate::snapshot) const BASES: [Basis; 7] = [
    Basis::Hold,
    Basis::Slope,
    Basis::Elapsed,
    Basis::Moment,
    Basis::Integral,
    Basis::MovesWith,
    Basis::Equals,
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::snapshot) struct Predictor {
    pub basis: Basis,
    /// The other scalar, for a basis that has one.
    pub partner: u32,
    /// A scalar that tells this entity's time better than the snapshot's stamp does.
    pub clock: Option<u32>,
    pub gain: f32,
}

impl Predictor {
    pub const HOLD: Self = Self::plain(Basis::Hold);

    pub const fn plain(basis: Basis) -> Self {
        Self { basis, partner: 0, clock: None, gain: 1.0 }
    }

    /// The expected change of `scalar`. It is always finite.
    #[inline(always)]
    pub fn drift(&self, scene: &impl Scene, scalar: usize) -> f64 {
        let partner = self.partner as usize;
        let ahead =
            || self.clock.map_or(scene.timing().ahead, |clock| scene.change(clock as usize));
        let amount = match self.basis {
            Basis::Hold => return 0.0,
            Basis::Slope => {
                let stretch = self.clock.map_or(scene.timing().stretch, |clock| {
                    ahead() / scene.last_change(clock as usize)
                });
                scene.last_change(scalar) * stretch
            }
            Basis::Elapsed => ahead(),
            Basis::Moment => {
                let expected = scene.timing().moment * f64::from(self.gain);
                return finite(expected - number(scene.kind(scalar), scene.base(scalar)));
            }
            Basis::Integral => {
                let kind = scene.kind(partner);
                (number(kind, scene.now(partner)) + number(kind, scene.base(partner)))
                    * 0.5
                    * ahead()
            }
            Basis::MovesWith => scene.change(partner),
            Basis::Equals => {
                number(scene.kind(partner), scene.now(partner))
                    - number(scene.kind(scalar), scene.base(scalar))
            }
        };
        finite(amount * f64::from(self.gain))
    }
}
