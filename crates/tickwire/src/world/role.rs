//! Players, and what an entity is to one client.

use crate::limits::MAX_LOCAL_PLAYERS;
use crate::schema::{BuiltIn, ComponentType, Schema};
use crate::transport::ClientId;

/// One of the players at a client's machine. A [`ClientId`] by itself stands for its first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias("split screen", "couch co-op"))]
pub struct LocalPlayer {
    /// The connection.
    pub client: ClientId,
    /// From 0, and below the protocol's [`local_players`](crate::ProtocolBuilder::local_players).
    pub index: u8,
}

impl LocalPlayer {
    /// The player with this index at a client.
    pub const fn new(client: ClientId, index: u8) -> Self {
        Self { client, index }
    }
}

impl From<ClientId> for LocalPlayer {
    fn from(client: ClientId) -> Self {
        Self::new(client, 0)
    }
}

/// Whose input an entity gets: a [`ClientId`], a [`LocalPlayer`], or `None`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Controller(pub(super) Option<LocalPlayer>);

impl From<ClientId> for Controller {
    fn from(client: ClientId) -> Self {
        Self(Some(client.into()))
    }
}

impl From<Option<ClientId>> for Controller {
    fn from(client: Option<ClientId>) -> Self {
        Self(client.map(LocalPlayer::from))
    }
}

impl From<LocalPlayer> for Controller {
    fn from(player: LocalPlayer) -> Self {
        Self(Some(player))
    }
}

/// What an entity is to one client, packed since every row has it. For most it is [`Role::NONE`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Role(u16);

impl Role {
    pub const NONE: Self = Self(0);
    pub const OWNER: Self = Self(1);
    /// It is the owner, and no client has been given the authority.
    pub const WRITES_AS_OWNER: Self = Self(2);
    pub const AUTHORITY: Self = Self(4);
    pub const CONTROLLER: Self = Self(8);
    /// It gets the input of one of this client's players, whose index follows.
    const TAKES_INPUT: Self = Self(16);
    const INDEX_SHIFT: u32 = 5;
    pub const BITS: u8 = (Self::INDEX_SHIFT + MAX_LOCAL_PLAYERS.ilog2()) as u8;

    pub fn from_bits(bits: u16) -> Self {
        Self(bits)
    }

    pub fn bits(self) -> u16 {
        self.0
    }

    pub fn with(self, flag: Self, is_set: bool) -> Self {
        Self(if is_set { self.0 | flag.0 } else { self.0 })
    }

    pub fn with_player(self, index: Option<u8>) -> Self {
        let index = index.filter(|&index| usize::from(index) < MAX_LOCAL_PLAYERS);
        let player = index.map_or(0, |it| Self::TAKES_INPUT.0 | u16::from(it) << Self::INDEX_SHIFT);
        Self(self.0 | player)
    }

    #[inline]
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    /// Whose input it gets.
    pub fn player(self) -> Option<u8> {
        self.has(Self::TAKES_INPUT).then_some((self.0 >> Self::INDEX_SHIFT) as u8)
    }

    /// Which of the client's players controls it.
    pub fn controller(self) -> Option<u8> {
        self.player().filter(|_| self.has(Self::CONTROLLER))
    }

    /// The part that says what the client writes.
    pub fn writing(self) -> Self {
        Self(self.0 & (Self::WRITES_AS_OWNER.0 | Self::AUTHORITY.0))
    }

    pub fn writes(self, component: &ComponentType) -> bool {
        self.has(Self::AUTHORITY) && component.is_written_by_clients()
            || self.has(Self::WRITES_AS_OWNER) && component.is_written_by_owner()
    }

    /// Whoever writes an entity's position also says what that counts from. If this role does for an entity
    /// with these components, it gives the component of the parent.
    #[inline]
    pub fn written_parent(
        self,
        schema: &Schema,
        components: impl IntoIterator<Item = u16>,
    ) -> Option<u16> {
        (self.writing() != Self::NONE).then_some(())?;
        let placed = components.into_iter().find(|&it| schema.layout(it).has_position())?;
        schema.built_in(BuiltIn::Parent).filter(|_| self.writes(schema.at(placed)))
    }
}
