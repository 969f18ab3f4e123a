//! Whom the server calls.

use crate::ClientId;
use crate::world::Room;

/// The clients that get a call. A [`ClientId`] and a [`Room`] convert to it. One that has left is skipped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct To {
    pub(crate) audience: Audience,
    pub(crate) is_timed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Audience {
    AllBut(Option<ClientId>),
    Room(Room),
    /// Ascending, each once.
    Clients(Vec<ClientId>),
}

impl To {
    /// Every client that has joined.
    pub const ALL: Self = Self::new(Audience::AllBut(None));

    const fn new(audience: Audience) -> Self {
        Self { audience, is_timed: false }
    }

    /// Every client but one.
    pub fn all_but(client: ClientId) -> Self {
        Self::new(Audience::AllBut(Some(client)))
    }

    /// These clients, each once.
    pub fn clients(clients: impl IntoIterator<Item = ClientId>) -> Self {
        let mut clients = Vec::from_iter(clients);
        clients.sort_unstable();
        clients.dedup();
        Self::new(Audience::Clients(clients))
    }

    /// Has the call come when a client's [view](crate::Client::view) shows its tick, and not as soon
    /// as it arrives. Calls behind it wait too.
    #[must_use]
    pub fn on_timeline(self) -> Self {
        Self { is_timed: true, ..self }
    }
}

impl From<ClientId> for To {
    fn from(client: ClientId) -> Self {
        Self::clients([client])
    }
}

/// The clients that have [entered](crate::World::enter_room) the room.
impl From<Room> for To {
    fn from(room: Room) -> Self {
        Self::new(Audience::Room(room))
    }
}
