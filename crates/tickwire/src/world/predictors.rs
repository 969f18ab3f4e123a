//! Which clients predict an entity that is not their own.

use std::collections::BTreeSet;

use crate::limits::DEFAULT_NEAR_PREDICTED;
use crate::schema::Value;
use crate::transport::ClientId;

/// The margin of a distance that has none set, as a share of it.
const DEFAULT_MARGIN: f32 = 0.2;

/// The clients that [predict](super::World::set_predictors) an entity, of those that see it.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
#[doc(alias("PredictionTarget", "prediction switching", "physics prediction"))]
pub struct Predictors {
    /// `None` for every client.
    pub(super) named: Option<BTreeSet<ClientId>>,
    pub(super) reach: Reach,
}

/// What a client needs to know to decide for itself, so that all clients get the same bytes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Reach {
    pub distance: f32,
    pub margin: f32,
    pub cap: u32,
}

impl Predictors {
    /// No client but its own. That is how an entity starts.
    pub fn nobody() -> Self {
        Self::clients([])
    }

    /// Every client.
    pub fn all() -> Self {
        Self { named: None, reach: Reach { distance: f32::INFINITY, margin: 0.0, cap: u32::MAX } }
    }

    /// These clients.
    pub fn clients(clients: impl IntoIterator<Item = ClientId>) -> Self {
        Self { named: Some(clients.into_iter().collect()), ..Self::all() }
    }

    /// Each client that controls something within `distance` of it. A negative distance or NaN counts as zero.
    ///
    /// The margin is a fifth of the distance, and the cap [`DEFAULT_NEAR_PREDICTED`].
    pub fn within(distance: f32) -> Self {
        let distance = if distance > 0.0 { distance.min(f32::MAX) } else { 0.0 };
        let reach =
            Reach { distance, margin: DEFAULT_MARGIN * distance, cap: DEFAULT_NEAR_PREDICTED };
        Self { named: None, reach }
    }

    /// Sets how far beyond the distance a client goes on predicting it, so that it does not flicker.
    pub fn margin(mut self, margin: f32) -> Self {
        self.reach.margin = margin.max(0.0);
        self
    }

    /// Has a client predict it only while fewer than `count` nearer entities are predicted.
    pub fn at_most(mut self, count: u32) -> Self {
        self.reach.cap = count;
        self
    }
}

impl Reach {
    /// As the built-in component has it.
    pub(super) fn to_value(self) -> Value {
        let [distance, margin] = [self.distance, self.margin].map(|it| Value::Float(it.into()));
        Value::Struct(vec![distance, margin, Value::UInt(self.cap.into())])
    }

    pub fn from_value(value: &Value) -> Option<Self> {
        let Value::Struct(fields) = value else { return None };
        let &[Value::Float(distance), Value::Float(margin), Value::UInt(cap)] = &fields[..] else {
            return None;
        };
        Some(Self { distance: distance as f32, margin: margin as f32, cap: cap as u32 })
    }
}

pub(crate) fn distance(a: [f32; 3], b: [f32; 3]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt()
}
