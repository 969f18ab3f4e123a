//! Turning numbers into scalars and back.
//!
//! A scalar is an integer of up to 64 bits. Only `+ - * /`, `sqrt` and rounding are used here, which
//! IEEE 754 defines exactly, so every platform gets the same scalars.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use super::flat::{low_bits, sign_extend};

/// Why a value could not travel as it was.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Fault {
    /// It became the nearest value in range.
    OutOfRange,
    /// It became zero, or the nearest value to zero in range.
    NotANumber,
}

/// A quantised value, and what was wrong with the original if anything was.
pub(super) type Checked<T> = (T, Option<Fault>);

/// The values that an integer may take.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct IntBounds {
    pub min: i128,
    /// Capped at `i128::MAX`; a full `u128` has no bounds at all.
    pub max: i128,
}

impl IntBounds {
    pub(super) fn of_width(bits: u8, signed: bool) -> Self {
        let max =
            (u128::MAX >> (128 - u32::from(bits)) >> u32::from(signed)).min(i128::MAX as u128);
        Self { min: if signed { !(max as i128) } else { 0 }, max: max as i128 }
    }

    #[inline]
    pub(super) fn signed(self) -> bool {
        self.min < 0
    }

    /// Bits that hold every value, in two's complement if any is negative.
    pub(super) fn bits(self) -> u32 {
        let magnitude =
            |value: i128| 128 - (if value < 0 { !value } else { value }).leading_zeros();
        (magnitude(self.min).max(magnitude(self.max)) + u32::from(self.signed())).max(1)
    }

    #[inline]
    pub(super) fn clamp(self, value: i128) -> Checked<i128> {
        let clamped = value.clamp(self.min, self.max);
        (clamped, (clamped != value).then_some(Fault::OutOfRange))
    }
}

/// Multiples of a step.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Steps {
    step: f64,
    /// Dividing by 100 gives 0.07 where multiplying by 0.01 gives 0.07000000000000001.
    per_unit: Option<f64>,
    min: f64,
    max: f64,
    pub(super) bits: u8,
}

/// The most steps from zero that an `f64` counts exactly.
const MAX_STEPS: f64 = (1u64 << 53) as f64;

impl Steps {
    pub(super) fn new(step: f64, range: Option<(f64, f64)>) -> Self {
        let inverse = (1.0 / step).round();
        let per_unit = (inverse >= 1.0 && 1.0 / inverse == step).then_some(inverse);
        let mut steps = Self { step, per_unit, min: 0.0, max: 0.0, bits: 0 };
        (steps.min, steps.max) = range.unwrap_or((-MAX_STEPS * step, MAX_STEPS * step));
        let (min, max) = (steps.count(steps.min).min(-1), steps.count(steps.max));
        steps.bits = IntBounds { min: min.into(), max: max.into() }.bits() as u8;
        steps
    }

    #[inline]
    fn count(&self, value: f64) -> i64 {
        let steps = self.per_unit.map_or_else(|| value / self.step, |per_unit| value * per_unit);
        round(steps.clamp(-MAX_STEPS, MAX_STEPS))
    }

    #[inline]
    pub(super) fn encode(&self, value: f64) -> Checked<u64> {
        let (clamped, fault) = clamp_float(value, self.min, self.max);
        let count = self.count(clamped);
        // 0.1_f32 lies just above 0.1, and is no fault in a range that ends there.
        let fault = fault.filter(|_| value.is_nan() || (value - clamped).abs() > self.step / 2.0);
        (count as u64 & low_bits(self.bits), fault)
    }

    #[inline]
    pub(super) fn decode(&self, scalar: u64) -> f64 {
        let count = sign_extend(scalar, self.bits) as f64;
        let value = self.per_unit.map_or(count * self.step, |per_unit| count / per_unit);
        value.max(self.min).min(self.max)
    }
}

/// The nearest integer, halves away from zero, saturating. Faster than `f64::round` on x86-64.
#[inline]
pub(crate) fn round(value: f64) -> i64 {
    (value + 0.499_999_999_999_999_94_f64.copysign(value)) as i64
}

#[inline]
pub(super) fn clamp_float(value: f64, min: f64, max: f64) -> Checked<f64> {
    if value.is_nan() {
        return (0.0_f64.clamp(min, max), Some(Fault::NotANumber));
    }
    let clamped = value.clamp(min, max);
    (clamped, (clamped != value).then_some(Fault::OutOfRange))
}

/// Equal parts of a turn.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct AngleSteps {
    step: f64,
    pub(super) bits: u8,
}

impl AngleSteps {
    pub(super) fn new(bits: u8, degrees: bool) -> Self {
        Self { step: if degrees { 360.0 } else { TAU } / (1u64 << bits) as f64, bits }
    }

    #[inline]
    pub(super) fn encode(self, angle: f64) -> Checked<u64> {
        if !angle.is_finite() {
            return (0, Some(Fault::NotANumber));
        }
        (round(angle / self.step) as u64 & low_bits(self.bits), None)
    }

    #[inline]
    pub(super) fn decode(self, scalar: u64) -> f64 {
        sign_extend(scalar, self.bits) as f64 * self.step
    }
}

fn rotation_scale(bits: u8) -> f64 {
    low_bits(bits - 1) as f64 / FRAC_1_SQRT_2
}

/// Which part is left out, counted from w so that zeros are the identity, then the other three.
pub(super) fn encode_rotation(parts: [f64; 4], bits: u8) -> Checked<[u64; 4]> {
    let length = parts.iter().map(|part| part * part).sum::<f64>().sqrt();
    if !length.is_normal() {
        // All zeros is what `Default` gives an array, and reads as the identity.
        return ([0; 4], (length != 0.0).then_some(Fault::NotANumber));
    }
    let largest =
        (0..3).fold(3, |best, i| if parts[i].abs() > parts[best].abs() { i } else { best });
    let scale = (rotation_scale(bits) / length).copysign(parts[largest]);
    let mut scalars = [3 - largest as u64, 0, 0, 0];
    for (scalar, part) in scalars[1..].iter_mut().zip((0..4).filter(|&i| i != largest)) {
        *scalar = round(parts[part] * scale) as u64 & low_bits(bits);
    }
    (scalars, None)
}

pub(super) fn decode_rotation(scalars: &[u64], bits: u8) -> [f64; 4] {
    let largest = 3 - (scalars[0] & 3) as usize;
    let mut parts = [0.0; 4];
    for (&scalar, part) in scalars[1..4].iter().zip((0..4).filter(|&i| i != largest)) {
        parts[part] = sign_extend(scalar, bits) as f64 / rotation_scale(bits);
    }
    let others: f64 = parts.iter().map(|part| part * part).sum();
    parts[largest] = (1.0 - others).max(0.0).sqrt();
    parts.map(|part| part / others.max(1.0).sqrt())
}
