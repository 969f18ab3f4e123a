//! Deciding on a join request. The checks run in the order that `docs/protocol.md` lists.

use std::sync::Arc;

use zeroize::Zeroizing;

use super::tokens::Flaw;
use super::{Ban, Host, Notice, Stage};
use crate::limits::{MAX_APPROVAL_WAIT, MAX_UNREAD_ENDINGS, MAX_UNREAD_MESSAGE_BYTES};
use crate::server::event::{Account, ClientInfo, Introduction};
use crate::transport::join::{JoinRequest, TicketSecret, Welcome};
use crate::transport::{FirstWindow, TokenContents, same_secret};
use crate::{ClientId, Reason, ServerEvent, Time};

/// A join request that has passed the server's own checks.
#[derive(Clone)]
pub(super) struct Application {
    pub info: ClientInfo,
    pub ticket: Zeroizing<TicketSecret>,
    max_message_bytes: usize,
}

enum Setback {
    Refused(Reason),
    NotBefore(Time),
}

impl From<Reason> for Setback {
    fn from(reason: Reason) -> Self {
        Self::Refused(reason)
    }
}

impl Host {
    pub(super) fn consider(&mut self, client: ClientId, request: &[u8]) {
        let now = self.io.now();
        let (stage, deadline) = match self.check(client, request, now) {
            Err(Setback::Refused(reason)) => {
                self.close(client, reason, Time::ZERO);
                return;
            }
            Err(Setback::NotBefore(then)) => (Stage::Early(request.to_vec().into()), then),
            Ok(application) => (Stage::Asking(application), now + MAX_APPROVAL_WAIT),
        };
        let Some(peer) = self.peer_mut(client) else { return };
        (peer.stage, peer.deadline) = (stage, deadline);
        if !self.policy.asks_game {
            self.accept(client);
        } else if let Some(info) = self.info(client).cloned() {
            self.notices.push_back(Notice::Event(ServerEvent::JoinRequested { client, info }));
        }
    }

    fn check(
        &mut self,
        client: ClientId,
        request: &[u8],
        now: Time,
    ) -> Result<Application, Setback> {
        let request = JoinRequest::decode(request).map_err(Reason::violation)?;
        let peer = self.peer(client).ok_or(Reason::ServerClosed)?;
        let (address, binding) = (peer.address, peer.binding);
        let is_tool = request.game.is_empty();
        if !is_tool && !self.policy.admits_any_game && request.game != &*self.policy.game {
            return Err(Reason::WrongGame.into());
        }
        if !is_tool && request.game_version < self.policy.lowest_version {
            return Err(Reason::Outdated { lowest: self.policy.lowest_version }.into());
        }

        // A ticket stands for the token and the password that its player showed before.
        self.roster.forget_expired(now);
        let ticket = TicketSecret::try_from(request.ticket).ok();
        let returning = ticket.and_then(|ticket| self.roster.by_ticket(&ticket)).cloned();
        let token = if returning.is_some() { None } else { self.check_token(request.token, now)? };
        let account = match &token {
            Some(token) => {
                Some(Account { player_id: token.player_id, data: token.data[..].into() })
            }
            None => returning.as_ref().and_then(|member| member.account.clone()),
        };
        let player_id = account.as_ref().map(|account| account.player_id);
        if let Some(explanation) =
            Ban::all_for(address, player_id).find_map(|it| self.bans.get(&it))
        {
            return Err(Reason::Banned(explanation.clone()).into());
        }
        if let Some(password) = self.policy.password.as_ref().filter(|_| returning.is_none())
            && !same_secret(request.password_proof, &password.proof(&binding))
        {
            return Err(Reason::WrongPassword.into());
        }
        let previous = match &returning {
            Some(member) => Some(member.client),
            None => player_id.and_then(|id| self.roster.by_player(id)).map(|member| member.client),
        };
        // A relay drains by opening no rooms, and still fills those that it has.
        if self.policy.is_draining && !self.policy.is_relay && previous.is_none() {
            return Err(Reason::Draining.into());
        }
        self.check_room(previous)?;

        if let (Some(tokens), Some(token)) = (&mut self.tokens, &token) {
            tokens.spend(token);
        }
        let introduction = Introduction {
            address,
            name: request.name.into(),
            payload: request.payload.into(),
            game_version: (!is_tool).then_some(request.game_version),
            account,
            previous,
        };
        // A returning player keeps its ticket, so that it has one even if the welcome is lost.
        let ticket = ticket.filter(|_| returning.is_some()).unwrap_or_else(|| self.io.random());
        Ok(Application {
            info: ClientInfo(Arc::new(introduction)),
            ticket: ticket.into(),
            max_message_bytes: request.max_message_bytes,
        })
    }

    fn check_token(&self, token: &[u8], now: Time) -> Result<Option<TokenContents>, Setback> {
        let Some(tokens) = &self.tokens else { return Ok(None) };
        tokens.check(token, self.io.unix_time(), now).map(Some).map_err(|flaw| match flaw {
            Flaw::Bad(problem) => Reason::BadToken(problem).into(),
            Flaw::Early(wait) => Setback::NotBefore(now + wait),
        })
    }

    /// A player who replaces its own connection needs no new place.
    fn check_room(&self, previous: Option<ClientId>) -> Result<(), Reason> {
        let is_replacing = previous.is_some_and(|previous| self.playing(previous).is_some());
        if self.client_count >= self.policy.max_clients && !is_replacing {
            return Err(Reason::ServerFull);
        }
        if self.unread_endings >= MAX_UNREAD_ENDINGS {
            return Err(Reason::Refused(format!(
                "the server's game has left {MAX_UNREAD_ENDINGS} events unread"
            )));
        }
        if self.unread_message_bytes >= MAX_UNREAD_MESSAGE_BYTES {
            return Err(Reason::Refused(format!(
                "the server's game has left {} MiB of messages unread",
                MAX_UNREAD_MESSAGE_BYTES >> 20
            )));
        }
        Ok(())
    }

    /// Strangers can cause refusals without end, so those are left out once too many are unread.
    pub(super) fn announce_ending(&mut self, event: ServerEvent) {
        if self.unread_endings < MAX_UNREAD_ENDINGS || matches!(event, ServerEvent::Left { .. }) {
            self.unread_endings += 1;
            self.notices.push_back(Notice::Event(event));
        }
    }

    pub fn accept(&mut self, client: ClientId) -> bool {
        let Some(Stage::Asking(application)) = self.peer(client).map(|peer| &peer.stage) else {
            return false;
        };
        let application = application.clone();
        let Application { info, ticket, max_message_bytes } = &application;
        // The player may have connected yet again while the game was deciding.
        let member = info.player_id().and_then(|id| self.roster.by_player(id));
        let holder = member.or(self.roster.by_ticket(ticket)).map(|member| member.client);
        if let Err(reason) = self.check_room(holder) {
            self.close(client, reason, Time::ZERO);
            return false;
        }
        if let Some(holder) = holder {
            self.close(holder, Reason::Replaced, Time::ZERO);
        }
        self.roster.enter(**ticket, client, info.0.account.clone());
        let Some(peer) = self.peer(client) else { return false };
        let welcome = Welcome {
            client_bits: client.to_bits(),
            game: &self.policy.game,
            game_version: self.policy.game_version,
            max_message_bytes: self.settings.max_message_bytes,
            ticket: **ticket,
            has_schema: self.policy.has_schema,
            call_rate: self.policy.call_rate,
            window_bytes: peer.connection.first_window().bytes,
        };
        let (welcome, info, max_message_bytes) =
            (welcome.encode(), info.clone(), *max_message_bytes);
        let Some(peer) = self.peer_mut(client) else { return false };
        peer.connection.send_control(&welcome);
        peer.connection.admit(max_message_bytes, FirstWindow::OF_CLIENT);
        (peer.stage, peer.deadline) = (Stage::Playing(application), Time::NEVER);
        peer.holds_share = false;
        let knock = peer.knock;
        self.gate.return_share(&knock);
        self.client_count += 1;
        self.io.note_send();
        tracing::info!(%client, address = %info.address(), name = info.name(), "a client joined");
        self.notices.push_back(Notice::Event(ServerEvent::Joined { client, info }));
        true
    }

    pub(super) fn on_deadline(&mut self, client: ClientId) {
        let Some(peer) = self.peer_mut(client) else { return };
        let reason = match &mut peer.stage {
            Stage::Early(request) => {
                let request = std::mem::take(request);
                return self.consider(client, &request);
            }
            Stage::Asking(_) => Reason::Refused(format!(
                "the game did not answer within {} s",
                MAX_APPROVAL_WAIT.as_secs()
            )),
            _ => Reason::TimedOut,
        };
        self.close(client, reason, Time::ZERO);
    }
}
