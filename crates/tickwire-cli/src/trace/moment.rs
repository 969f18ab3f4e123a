//! The `t` of a line.

use std::fmt;

use anyhow::{Result, bail};
use serde_json::value::RawValue;

use super::unexpected;

/// A time in milliseconds, exactly as a trace has it.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Moment {
    pub micros: i64,
    /// The milliseconds, if they are not a whole number of microseconds.
    pub finer: Option<f64>,
}

impl Moment {
    pub fn from_micros(micros: i64) -> Self {
        Self { micros, finer: None }
    }

    pub(super) fn parse(json: &RawValue) -> Result<Self> {
        let Ok(millis) = json.get().parse::<f64>() else {
            return Err(unexpected(json, "milliseconds"));
        };
        if millis.abs() > 9e15 {
            bail!("it is further than 9e15 milliseconds from zero");
        }
        if let Ok(whole) = json.get().parse::<i64>() {
            return Ok(Self::from_micros(whole * 1000));
        }
        let nearest = Self::from_micros((millis * 1000.0).round() as i64);
        Ok(Self { finer: (nearest.to_string().parse() != Ok(millis)).then_some(millis), ..nearest })
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(millis) = self.finer {
            return write!(f, "{millis}");
        }
        let (sign, micros) = (if self.micros < 0 { "-" } else { "" }, self.micros.unsigned_abs());
        let fraction = format!(".{:03}", micros % 1000);
        write!(f, "{sign}{}{}", micros / 1000, fraction.trim_end_matches('0').trim_end_matches('.'))
    }
}
