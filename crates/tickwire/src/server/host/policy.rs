//! The rules by which a server admits clients.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use crate::limits::{DEFAULT_MAX_CLIENTS, DEFAULT_REJOIN_GRACE, MAX_CLIENTS};
use crate::transport::join::Password;
use crate::transport::text::check_name;
use crate::{Error, Protocol};

#[derive(Debug, Clone)]
pub(crate) struct Policy {
    pub game: Arc<str>,
    pub game_version: u32,
    pub lowest_version: u32,
    pub has_schema: bool,
    pub call_rate: u32,
    pub is_relay: bool,
    pub admits_any_game: bool,
    /// The players and their limit for the status, if those are not the clients.
    pub shown_players: Option<(usize, usize)>,
    pub name: String,
    pub max_clients: usize,
    pub password: Option<Password>,
    pub is_draining: bool,
    pub asks_game: bool,
    pub rejoin_grace: Duration,
    pub answers_status: bool,
    pub status_data: Vec<u8>,
}

impl Policy {
    pub fn new(protocol: &Protocol) -> Self {
        Self {
            game: Arc::clone(&protocol.name),
            game_version: protocol.version,
            lowest_version: protocol.lowest_version,
            has_schema: !protocol.schema().is_empty(),
            call_rate: protocol.call_rate,
            is_relay: protocol.is_lockstep,
            admits_any_game: false,
            shown_players: None,
            name: String::new(),
            max_clients: DEFAULT_MAX_CLIENTS,
            password: None,
            is_draining: false,
            asks_game: false,
            rejoin_grace: DEFAULT_REJOIN_GRACE,
            answers_status: true,
            status_data: Vec::new(),
        }
    }

    pub fn check(&self) -> Result<(), Error> {
        check_name("the server's name", &self.name).map_err(Error::Setting)?;
        Error::check_size("max_clients", self.max_clients, MAX_CLIENTS)
    }
}

/// Whom a server refuses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Ban {
    /// An IPv4 address, or all IPv6 addresses that share their first 64 bits with this one, since
    /// one household has them all.
    Address(IpAddr),
    /// The player id of a connect token.
    Player(u64),
}

impl Ban {
    /// The form in which it is stored.
    pub(crate) fn widened(self) -> Self {
        match self {
            Self::Address(ip) => Self::Address(source_of(ip)),
            player => player,
        }
    }

    /// The bans that would cover a client.
    pub(super) fn all_for(
        address: SocketAddr,
        player_id: Option<u64>,
    ) -> impl Iterator<Item = Self> {
        std::iter::once(Self::Address(source_of(address.ip()))).chain(player_id.map(Self::Player))
    }
}

/// The part of an address that its user cannot change at will.
pub(super) fn source_of(ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}
