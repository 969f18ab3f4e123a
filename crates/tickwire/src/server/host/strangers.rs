//! Datagrams from those who have no connection. No answer is larger than what it answers.

use std::time::Duration;

use super::gate::{Knock, Verdict};
use super::{Host, Peer, Stage};
use crate::limits::{HANDSHAKES_PER_UPDATE, MAX_JOIN_TIME, MAX_PENDING};
use crate::transport::handshake::{Hello, WIRE_VERSION};
use crate::transport::{Connection, Route, Status, first_window_for, status};
use crate::{ClientId, Time};

impl Host {
    pub(super) fn on_hello(&mut self, from: Route, datagram: &[u8], now: Time) {
        let Some(hello) = Hello::read(datagram).filter(|_| !self.is_shutting_down) else { return };
        if hello.version != WIRE_VERSION {
            return self.io.send(from, &hello.name_our_version());
        }
        match self.gate.on_hello(from, hello, now) {
            Verdict::Wait => {}
            Verdict::NeedsCookie(cookie) => self.io.send(from, &hello.demand_cookie(&cookie)),
            Verdict::Repeat { slot } => {
                let stage = self.peers[usize::from(slot)].as_mut().map(|peer| &mut peer.stage);
                if let Some(Stage::Unproven { reply, replied_at }) = stage {
                    *replied_at = None;
                    self.io.send(from, reply);
                }
            }
        }
    }

    pub(super) fn answer_hellos(&mut self, now: Time) {
        for _ in 0..HANDSHAKES_PER_UPDATE {
            let Some((from, hello)) = self.gate.next_hello(now) else { return };
            if self.answer_hello(from, &hello, now).is_none() {
                let knock = Knock::new(from, &hello);
                self.gate.return_share(&knock);
                self.gate.forget(&knock);
            }
        }
    }

    fn answer_hello(&mut self, from: Route, hello: &Hello, now: Time) -> Option<()> {
        let pending = self.peers.len() - self.free_slots.len() - self.client_count;
        if pending >= MAX_PENDING || self.is_shutting_down {
            return None;
        }
        let slot = self.free_slots.last().copied().or(self.peers.len().try_into().ok())?;
        let (reply, keys) = hello.answer(&self.key, self.io.random().into(), slot)?;
        if self.free_slots.pop().is_none() {
            self.peers.push(None);
            self.wakes.push(Time::NEVER);
        }
        let (knock, binding, deadline) =
            (Knock::new(from, hello), keys.binding, now + MAX_JOIN_TIME);
        let window = first_window_for(self.policy.max_clients, &self.settings);
        let mut connection =
            Connection::of_server(self.settings.clone(), window, &self.memory, now);
        connection.establish(keys, from, slot, now);
        self.peers[usize::from(slot)] = Some(Box::new(Peer {
            id: ClientId::new(self.next_serial, slot),
            stage: Stage::Unproven { reply, replied_at: Some(now) },
            deadline,
            address: from.remote(),
            has_notice: false,
            connection,
            knock,
            holds_share: true,
            binding,
        }));
        self.next_serial += 1;
        (self.wakes[usize::from(slot)], self.next_wake) = (deadline, self.next_wake.min(deadline));
        self.gate.on_answered(&knock, slot);
        self.io.send(from, &reply);
        Some(())
    }

    pub(super) fn on_status_request(&mut self, from: Route, datagram: &[u8], now: Time) {
        let Some(nonce) = status::read_request(datagram) else { return };
        let policy = &self.policy;
        if !policy.answers_status || self.is_shutting_down || !self.gate.allows_status_reply(now) {
            return;
        }
        let (players, max_players) =
            policy.shown_players.unwrap_or((self.client_count, policy.max_clients));
        let status = Status {
            game: policy.game.to_string(),
            game_version: policy.game_version,
            name: policy.name.clone(),
            players,
            max_players,
            is_relay: policy.is_relay,
            is_draining: policy.is_draining,
            instance: self.instance,
            needs_password: policy.password.is_some(),
            needs_token: self.tokens.is_some(),
            public_key: self.public_key,
            data: policy.status_data.clone(),
            ping: Duration::ZERO,
        };
        self.io.send(from, &status.reply(&nonce));
    }
}
