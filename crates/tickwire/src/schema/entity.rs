//! The handle of an entity.

use std::fmt;

/// Names one entity. The server and every client use the same handle for it.
///
/// A handle inside a component is just this name, so it resolves as soon as that entity is there.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias("NetworkObject", "ghost", "actor", "NetworkId"))]
pub struct Entity(u64);

/// Each resource lives on an entity of its own, numbered above those of the game.
const FIRST_RESOURCE: u64 = (1 << 32) + 1;
const FIRST_PROVISIONAL_ID: u32 = 7 << 29;
const END_OF_PROVISIONAL_IDS: u32 = FIRST_PROVISIONAL_ID + (1 << 28);

impl Entity {
    /// Names no entity. It is the default.
    pub const NONE: Self = Self(0);

    pub(crate) const BITS: u8 = 33;

    /// The first id of what a client spawns outside its step.
    pub(crate) const FIRST_CLIENT_ID: u32 = 3 << 30;

    /// The entity with this id; see [`World::spawn_as`](crate::World::spawn_as).
    pub const fn from_id(id: u32) -> Self {
        Self(id as u64 + 1)
    }

    /// The entity's id, or `None` for [`Entity::NONE`].
    pub fn id(self) -> Option<u32> {
        u32::try_from(self.0.checked_sub(1)?).ok()
    }

    /// The id of the first entity that a client's step spawns in this tick.
    pub(crate) const fn first_provisional_id(tick: u64) -> u32 {
        FIRST_PROVISIONAL_ID + (tick % (1 << 20)) as u32 * 256
    }

    /// The server, a client and a client's step each go round in their own range, so their ids never meet.
    pub(crate) const fn id_after(id: u32) -> u32 {
        match id.wrapping_add(1) {
            Self::FIRST_CLIENT_ID => 0,
            FIRST_PROVISIONAL_ID => Self::FIRST_CLIENT_ID,
            END_OF_PROVISIONAL_IDS => FIRST_PROVISIONAL_ID,
            next => next,
        }
    }

    /// Whether a client has spawned it, ahead of the server.
    pub(crate) fn is_provisional(self) -> bool {
        self.id().is_some_and(|id| (FIRST_PROVISIONAL_ID..END_OF_PROVISIONAL_IDS).contains(&id))
    }

    pub(crate) const fn provisional_range() -> std::ops::Range<Self> {
        Self::from_id(FIRST_PROVISIONAL_ID)..Self::from_id(END_OF_PROVISIONAL_IDS)
    }

    pub(crate) const fn for_resource(component: u16) -> Self {
        Self(FIRST_RESOURCE + component as u64)
    }

    pub(crate) const fn is_resource(self) -> bool {
        self.0 >= FIRST_RESOURCE
    }

    /// The component of the resource that lives here.
    pub(crate) fn resource(self) -> Option<usize> {
        self.0.checked_sub(FIRST_RESOURCE).map(|component| component as usize)
    }

    pub(crate) const fn from_bits(bits: u64) -> Self {
        Self(bits & ((1 << Self::BITS) - 1))
    }

    pub(crate) const fn bits(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id() {
            Some(id) => write!(f, "entity {id}"),
            None if self.is_resource() => f.write_str("a resource"),
            None => f.write_str("no entity"),
        }
    }
}

impl fmt::Debug for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
