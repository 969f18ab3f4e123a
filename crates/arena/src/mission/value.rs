//! What a mission's expressions come to.

use std::fmt;

use glam::Vec3;
use tickwire::{Entity, World};

use crate::rules::{Player, TEAM_NAMES};

/// Longer text is cut, so that a mission can't make the server's calls grow.
pub const MAX_TEXT: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Bool,
    Number,
    Text,
    Team,
    Players,
    Place,
    Action,
    /// Anything but an action.
    Any,
}

#[derive(Clone)]
pub enum Value {
    Bool(bool),
    Number(f32),
    Text(String),
    Team(u8),
    Players(Vec<Entity>),
    Place(Vec3),
    Done,
}

impl Kind {
    pub fn admits(self, found: Self) -> bool {
        self == found || self == Self::Any && found != Self::Action
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "a condition",
            Self::Number => "a number",
            Self::Text => "text",
            Self::Team => "a team",
            Self::Players => "a set of players",
            Self::Place => "a place",
            Self::Action => "an action",
            Self::Any => "a value",
        })
    }
}

/// The mission has been checked, so each of these is given its own kind.
impl Value {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Bool(_) => Kind::Bool,
            Self::Number(_) => Kind::Number,
            Self::Text(_) => Kind::Text,
            Self::Team(_) => Kind::Team,
            Self::Players(_) => Kind::Players,
            Self::Place(_) => Kind::Place,
            Self::Done => Kind::Action,
        }
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub fn number(&self) -> f32 {
        if let Self::Number(number) = self
            && number.is_finite()
        {
            *number
        } else {
            0.0
        }
    }

    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn team(&self) -> u8 {
        if let Self::Team(team) = self { *team } else { 0 }
    }

    pub fn place(&self) -> Vec3 {
        if let Self::Place(place) = self { *place } else { Vec3::ZERO }
    }
}

/// Those who are in any of the sets, each once.
pub fn players(sets: &[Value]) -> Vec<Entity> {
    let sets =
        sets.iter().filter_map(|set| if let Value::Players(set) = set { Some(set) } else { None });
    Vec::from_iter(std::collections::BTreeSet::from_iter(sets.flatten().copied()))
}

/// The values, written one after the other.
pub fn sentence(values: &[Value], world: &World) -> String {
    let write = |value: &Value| match value {
        Value::Bool(truth) => truth.to_string(),
        Value::Number(_) => ((value.number() * 10.0).round() / 10.0).to_string(),
        Value::Text(text) => text.clone(),
        Value::Team(team) => TEAM_NAMES[usize::from(*team)].into(),
        Value::Players(set) => {
            Vec::from_iter(set.iter().filter_map(|&it| Some(&*world.get::<Player>(it)?.name)))
                .join(", ")
        }
        Value::Place(place) => format!("{place:.0}"),
        Value::Done => String::new(),
    };
    values.iter().flat_map(|value| Vec::from_iter(write(value).chars())).take(MAX_TEXT).collect()
}
