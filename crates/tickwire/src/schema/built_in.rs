//! The components that the library puts on entities itself.
//!
//! They follow the game's own in a schema, and travel as those do. Both sides derive them from the
//! game's descriptions, so they are in no list and no file of those.

use super::{ComponentType, Field, Type, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BuiltIn {
    /// What an entity is attached to. Recordings hold it, so it stays the first.
    Parent,
    /// From how near clients predict an entity, the margin of that, and how many such they predict.
    Predictors,
    /// The entity's input, for other players who predict it: a [`SharedInput`].
    Input,
}

impl BuiltIn {
    pub(super) const ALL: [Self; 3] = [Self::Parent, Self::Predictors, Self::Input];

    /// `None` in a game that has no use for it.
    pub(super) fn describe(
        self,
        has_position: bool,
        input: Option<&ComponentType>,
    ) -> Option<ComponentType> {
        Some(match self {
            Self::Parent => has_position.then(|| ComponentType::new("(parent)", Type::Entity))?,
            Self::Predictors => {
                let fields =
                    [("distance", Type::F32), ("margin", Type::F32), ("cap", Type::unsigned(32))];
                let fields = fields.map(|(name, ty)| Field::new(name, ty));
                input.map(|_| {
                    ComponentType::new("(predictors)", Type::structure("Predictors", fields))
                })?
            }
            Self::Input => {
                let ty = &input?.ty;
                let fields =
                    [("now", ty.clone()), ("next", ty.clone()), ("ticks", Type::unsigned(8))];
                let fields = fields.map(|(name, ty)| Field::new(name, ty));
                ComponentType::new("(input)", Type::structure("SharedInput", fields))
            }
        })
    }
}

/// A player's input as other players get it. The server has it a few ticks before it runs.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct SharedInput {
    /// In the snapshot's tick.
    pub now: Value,
    /// The newest that the server has, and how many ticks later to go over to that.
    pub next: Value,
    pub ticks: u8,
}

impl SharedInput {
    pub fn into_value(self) -> Value {
        Value::Struct(vec![self.now, self.next, Value::UInt(self.ticks.into())])
    }

    pub fn from_value(value: Value) -> Option<Self> {
        let Value::Struct(fields) = value else { return None };
        let Ok([now, next, Value::UInt(ticks)]) = <[Value; 3]>::try_from(fields) else {
            return None;
        };
        Some(Self { now, next, ticks: ticks as u8 })
    }
}
