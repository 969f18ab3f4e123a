//! Client-side prediction, interpolation and lag compensation.
//!
//! A client's own entities run ahead of the server, the others are shown a little behind it, and the
//! server can look back at what a player saw.

mod differences;
mod glimpse;
mod interpolation;
mod lag_compensation;
mod prediction;
mod saved;
mod smoothing;
mod view;

use std::fmt;
use std::time::Duration;

pub use self::glimpse::Glimpse;
pub(crate) use self::glimpse::When;
pub(crate) use self::lag_compensation::LagCompensation;
pub(crate) use self::prediction::{Plan, Prediction, SpawnOutcome};
pub(crate) use self::view::{Sources, View};
pub use crate::input::{FullWindow, InputLatch, InputStats, InputStatus};
use crate::{Entity, Tick};

/// How a client's prediction and interpolation are doing.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct PredictionStats {
    /// The times that the server's state differed from what was predicted.
    pub corrections: u64,
    /// The latest of them.
    pub last_misprediction: Option<Misprediction>,
    /// How often the server has reported an input that came too late. A correction that follows one is
    /// the network's doing, and not the step function's.
    pub late_inputs: u64,
    /// The ticks that were run again.
    pub replayed_ticks: u64,
    /// The events that this client's step has shown ahead of the server.
    pub predicted_events: u64,
    /// How far this client's own tick is ahead of a snapshot that arrives, as a running mean.
    pub lead: Duration,
    /// How long after their usual arrival snapshots are shown.
    pub view_delay: Duration,
}

/// The first difference that was found between a prediction and the server's state.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[doc(alias("reconciliation", "correction"))]
pub struct Misprediction {
    /// When they differed.
    pub tick: Tick,
    /// Whose state it was.
    pub entity: Entity,
    /// The field, as in `Body.velocity[1]`. Only the component, if one side lacks that, and empty if
    /// one side lacks the entity or has teleported it.
    pub field: String,
    /// If the field is a number: what was predicted, less the server's value.
    pub error: Option<f64>,
}

impl fmt::Display for Misprediction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tick, entity, field, error } = self;
        match field.as_str() {
            "" => write!(
                f,
                "a spawn, despawn or teleport of {entity} was mispredicted at tick {tick}"
            ),
            field => {
                write!(
                    f,
                    "`{}` of {entity} was mispredicted at tick {tick}",
                    field.escape_debug()
                )?;
                error.map_or(Ok(()), |error| write!(f, ", by {:+}", error as f32))
            }
        }
    }
}
