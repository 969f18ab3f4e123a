//! Mistakes in the use of a world.

use crate::limits::MAX_SIGNAL_BYTES;
use crate::schema::quantise::Fault;
use crate::schema::{ComponentId, Entity, MAX_ENTITY_BYTES, ValueError};

/// Why a change to a [`World`](super::World) was not made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WorldError {
    /// The entity was despawned, or never existed.
    #[error("{0} is not in the world")]
    NoSuchEntity(Entity),
    /// An entity with the wanted id exists.
    #[error("{0} is already in the world")]
    IdInUse(Entity),
    /// The id comes from another schema.
    #[error("the schema has no component {}", .0.index())]
    NoSuchComponent(ComponentId),
    /// The value does not have the component's type.
    #[error(transparent)]
    Value(#[from] ValueError),
}

/// A mistake in the game's code that the server worked around.
///
/// Each is logged and handed out as an event. One that recurs is repeated only now and then.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// A number was outside its `range`, and was sent as the nearest bound.
    #[error("`{}` of {entity} is out of range, and was sent as the nearest bound", field.escape_debug())]
    #[non_exhaustive]
    OutOfRange {
        /// Whose value it was.
        entity: Entity,
        /// The component and the field, as in `Ship.position[1]`.
        field: String,
    },
    /// A field with a step, a range or an angle held NaN, and was sent as zero or the nearest bound.
    #[error("`{}` of {entity} is not a number, and was sent as zero", field.escape_debug())]
    #[non_exhaustive]
    NotANumber {
        /// Whose value it was.
        entity: Entity,
        /// The component and the field.
        field: String,
    },
    /// An entity outgrew the limit. Clients keep its last state until it fits again.
    #[error("{entity} holds {bytes} bytes, and is not sent while it is over {MAX_ENTITY_BYTES}")]
    #[non_exhaustive]
    EntityTooLarge {
        /// Which entity.
        entity: Entity,
        /// Its quantised size.
        bytes: usize,
    },
    /// The world has more entities or rooms than snapshots can hold, and this one is left out.
    #[error("{entity} is not sent, because the world has too many entities or rooms")]
    #[non_exhaustive]
    WorldTooLarge {
        /// Which entity.
        entity: Entity,
    },
    /// A type that derives `Wire` was put in the world, but the protocol does not list it.
    #[error(
        "`{component}` is not in the protocol, so no client gets it; add it with `component`, `resource`, `event` or `local`"
    )]
    #[non_exhaustive]
    NotInProtocol {
        /// The Rust type.
        component: &'static str,
    },
    /// An event was too large, or there were too many since the last snapshot.
    #[error("the event `{}` is not sent: it is over {MAX_SIGNAL_BYTES} bytes, or one of too many", name.escape_debug())]
    #[non_exhaustive]
    EventDropped {
        /// The name of its type.
        name: String,
    },
    /// The server's world was replaced by one with another schema.
    #[error("the server's world does not have the protocol's schema, so nothing is sent")]
    ForeignWorld,
    /// A setting such as an owner or a room was given to an entity that is not in the world.
    #[error("{entity} is not in the world, so `{call}` did nothing")]
    #[non_exhaustive]
    NoSuchEntity {
        /// Which entity.
        entity: Entity,
        /// The method of `World`.
        call: &'static str,
    },
}

impl Warning {
    pub(crate) fn of_fault(entity: Entity, field: &str, fault: Fault) -> Self {
        let field = field.to_owned();
        match fault {
            Fault::OutOfRange => Self::OutOfRange { entity, field },
            Fault::NotANumber => Self::NotANumber { entity, field },
        }
    }
}
