//! What a lockstep relay needs of the server that it is built on.

use super::Server;
use crate::transport::Connection;
use crate::{ClientId, Error, Time};

impl Server {
    pub(crate) fn connection(&mut self, client: ClientId) -> Option<&mut Connection> {
        self.host.connection(client)
    }

    /// The clients whose connections have fates or arrivals to take.
    pub(crate) fn take_newsy(&mut self) -> Vec<ClientId> {
        std::mem::take(&mut self.newsy)
    }

    /// Sets the players and the limit that the status tells of, in place of the clients.
    pub(crate) fn show_players(&mut self, players: Option<(usize, usize)>) {
        self.host.policy.shown_players = players;
    }

    pub(crate) fn random<const N: usize>(&mut self) -> [u8; N] {
        self.host.io.random()
    }

    pub(crate) fn sleep_until(&mut self, deadline: Time) -> Result<(), Error> {
        if self.events.is_empty() { self.host.sleep_until(deadline) } else { Ok(()) }
    }
}
