//! The players who are here or were dropped a short while ago, by their tickets and player ids.

use std::collections::{HashMap, VecDeque};

use super::client_info::Account;
use crate::limits::MAX_DROPPED_PLAYERS;
use crate::transport::join::TicketSecret;
use crate::{ClientId, Time};

#[derive(Clone)]
pub(super) struct Player {
    /// Its latest connection.
    pub client: ClientId,
    pub account: Option<Account>,
}

#[derive(Default)]
pub(super) struct RejoinTable {
    players: HashMap<TicketSecret, Player>,
    tickets: HashMap<u64, TicketSecret>,
    /// In order of expiry.
    dropped: VecDeque<(Time, TicketSecret, ClientId)>,
}

impl RejoinTable {
    pub fn by_ticket(&self, ticket: &TicketSecret) -> Option<&Player> {
        self.players.get(ticket)
    }

    pub fn by_player(&self, player_id: u64) -> Option<&Player> {
        self.by_ticket(self.tickets.get(&player_id)?)
    }

    pub fn enter(&mut self, ticket: TicketSecret, client: ClientId, account: Option<Account>) {
        if let Some(old) = account.as_ref().and_then(|it| self.tickets.insert(it.player_id, ticket))
        {
            self.players.remove(&old);
        }
        self.players.insert(ticket, Player { client, account });
    }

    /// A player who may come back is remembered `until` then.
    pub fn on_left(&mut self, ticket: &TicketSecret, client: ClientId, until: Option<Time>) {
        match until {
            Some(until) => self.dropped.push_back((until, *ticket, client)),
            None => self.remove(ticket, client),
        }
    }

    pub fn forget_expired(&mut self, now: Time) {
        while let Some(&(until, ticket, client)) = self.dropped.front() {
            if now < until && self.dropped.len() <= MAX_DROPPED_PLAYERS {
                return;
            }
            self.dropped.pop_front();
            self.remove(&ticket, client);
        }
    }

    /// Does nothing if the player has made a newer connection than `client`.
    fn remove(&mut self, ticket: &TicketSecret, client: ClientId) {
        if self.by_ticket(ticket).is_some_and(|player| player.client == client)
            && let Some(account) = self.players.remove(ticket).and_then(|player| player.account)
        {
            self.tickets.remove(&account.player_id);
        }
    }
}
