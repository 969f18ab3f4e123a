//! Who plays on a server, and who may.

use std::net::SocketAddr;

use super::calls::Flush;
use super::host::Policy;
use super::{Ban, ClientInfo, Server};
use crate::limits::{CLOSE_LINGER, MAX_STATUS_DATA_BYTES};
use crate::transport::join::Password;
use crate::transport::{ChannelStats, Stats};
use crate::{Channel, ClientId, Error, Reason};

impl Server {
    /// The clients that have joined and not left.
    pub fn clients(&self) -> impl Iterator<Item = ClientId> + '_ {
        self.host.clients()
    }

    /// How many clients have joined and not left.
    pub fn client_count(&self) -> usize {
        self.host.client_count()
    }

    /// Who a client is, from its join request until it leaves.
    pub fn client_info(&self, client: ClientId) -> Option<&ClientInfo> {
        self.host.info(client)
    }

    /// A client's present address. It changes when the client moves to another network.
    pub fn client_addr(&self, client: ClientId) -> Option<SocketAddr> {
        Some(self.host.playing(client)?.route()?.remote())
    }

    /// Measurements of a client's connection.
    pub fn stats(&self, client: ClientId) -> Option<Stats> {
        Some(self.host.playing(client)?.stats(self.now()))
    }

    /// Measurements of one channel of a client's connection.
    pub fn channel_stats(&self, client: ClientId, channel: Channel) -> Option<ChannelStats> {
        Some(self.host.playing(client)?.channel_stats(channel, self.now()))
    }

    /// Admits a client that has asked to join. Returns false if it no longer waits, or if the
    /// server has filled up since; a [`Refused`](crate::ServerEvent::Refused) event says which.
    pub fn accept(&mut self, client: ClientId) -> bool {
        let joined = self.host.accept(client);
        self.dispatch();
        joined
    }

    /// Turns down a client that has asked to join. Returns false if it no longer waits.
    pub fn refuse(&mut self, client: ClientId, explanation: &str) -> bool {
        self.host.is_asking(client) && self.close(client, Reason::Refused(explanation.into()))
    }

    /// Removes a client. It first gets the reliable messages and calls that were sent to it, for up to
    /// [`CLOSE_LINGER`], and then the explanation. Returns false if it is gone already.
    pub fn kick(&mut self, client: ClientId, explanation: &str) -> bool {
        self.close(client, Reason::Kicked(explanation.into()))
    }

    pub(crate) fn close(&mut self, client: ClientId, reason: Reason) -> bool {
        self.flush_calls(Some(client), Flush::Final);
        let closed = self.host.close(client, reason, self.now() + CLOSE_LINGER);
        self.dispatch();
        closed
    }

    /// Removes the clients that `ban` covers, and refuses them from now on.
    pub fn ban(&mut self, ban: Ban, explanation: &str) {
        for client in self.host.covered_by(ban) {
            self.flush_calls(Some(client), Flush::Final);
        }
        self.host.ban(ban, explanation);
        self.dispatch();
    }

    /// Bans a client by its player id if it had a connect token, and otherwise by its address.
    /// Returns the ban, or `None` if the client is gone already.
    pub fn ban_client(&mut self, client: ClientId, explanation: &str) -> Option<Ban> {
        let info = self.client_info(client)?;
        let address = self.client_addr(client).unwrap_or(info.address());
        let ban = info.player_id().map_or(Ban::Address(address.ip()), Ban::Player);
        self.ban(ban, explanation);
        Some(ban)
    }

    /// Lifts a ban. Returns false if there was none.
    pub fn unban(&mut self, ban: Ban) -> bool {
        self.host.bans.remove(&ban.widened()).is_some()
    }

    /// The bans with their explanations, for the game to show or to save.
    pub fn bans(&self) -> impl Iterator<Item = (Ban, &str)> {
        self.host.bans.iter().map(|(&ban, explanation)| (ban, explanation.as_str()))
    }

    /// The player limit.
    pub fn max_clients(&self) -> usize {
        self.host.policy.max_clients
    }

    /// Changes the player limit. Lowering it removes nobody.
    pub fn set_max_clients(&mut self, max_clients: usize) -> Result<(), Error> {
        self.change_policy(|policy| policy.max_clients = max_clients)
    }

    /// Starts or stops refusing new players, as [`Draining`](Reason::Draining), ahead of a restart. Those who are
    /// there play on and can rejoin, and the status tells a matchmaker.
    pub fn set_draining(&mut self, is_draining: bool) {
        self.host.policy.is_draining = is_draining;
    }

    /// See [`set_draining`](Self::set_draining).
    pub fn is_draining(&self) -> bool {
        self.host.policy.is_draining
    }

    /// Changes the password for those who join from now on. An empty one means none.
    pub fn set_password(&mut self, password: &str) {
        self.host.policy.password = Password::new(password);
    }

    /// Changes the name that server browsers show.
    pub fn set_name(&mut self, name: &str) -> Result<(), Error> {
        self.change_policy(|policy| policy.name = name.into())
    }

    /// Sets the game's own part of the status reply: the map, the mode, the score. Anyone can read
    /// it.
    pub fn set_status_data(&mut self, data: &[u8]) -> Result<(), Error> {
        Error::check_size("the size of the status data", data.len(), MAX_STATUS_DATA_BYTES)?;
        self.host.policy.status_data = data.into();
        Ok(())
    }

    fn change_policy(&mut self, change: impl FnOnce(&mut Policy)) -> Result<(), Error> {
        let mut policy = self.host.policy.clone();
        change(&mut policy);
        policy.check()?;
        self.host.policy = policy;
        Ok(())
    }
}
