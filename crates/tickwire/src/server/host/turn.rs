//! One turn of a server's transport: reading, writing, and telling what came of it.

use std::time::Duration;

use bytes::Bytes;

use super::uploads::Connections;
use super::{Host, Notice, Peer, Stage};
use crate::limits::{
    DATAGRAMS_PER_CONNECTION, DATAGRAMS_PER_UPDATE, MAX_DATAGRAM_BYTES, MESSAGE_COST,
};
use crate::transport::packet::{claimed_slot, kind};
use crate::transport::{Connection, Mail, Route};
use crate::{ClientId, Error, Reason, ServerEvent, Time};

/// How soon to look again at hellos that the rate limit holds back.
const HELLO_POLL: Duration = Duration::from_millis(2);
/// The golden ratio of 2^16. Its multiples spread evenly, however many turns there are in a tick.
const GOLDEN_STEP: u16 = 40_503;

struct Slots<'a> {
    peers: &'a mut [Option<Box<Peer>>],
    wakes: &'a mut [Time],
}

impl Connections for Slots<'_> {
    fn get(&self, client: ClientId) -> Option<&Connection> {
        let peer = self.peers[usize::from(client.slot())].as_ref()?;
        (peer.id == client).then_some(&peer.connection)
    }

    fn get_mut(&mut self, client: ClientId) -> Option<&mut Connection> {
        let slot = usize::from(client.slot());
        let peer = self.peers[slot].as_mut().filter(|peer| peer.id == client)?;
        self.wakes[slot] = Time::ZERO;
        Some(&mut peer.connection)
    }
}

impl Host {
    /// Notes a call from the game. Its own stall must not look like the silence of its clients.
    fn enter(&mut self) -> Time {
        let (now, stall) = self.io.enter();
        if let Some(stall) = stall {
            self.uploads.forgive(stall);
            for peer in self.peers.iter_mut().flatten() {
                peer.connection.forgive(stall, now);
                if matches!(peer.stage, Stage::Proven | Stage::Asking(_)) {
                    peer.deadline += stall;
                }
            }
        }
        now
    }

    pub fn receive(&mut self) -> Result<(), Error> {
        let now = self.enter();
        self.io.begin_reading(now);
        let result = self.read_datagrams(now);
        #[cfg(feature = "net")]
        self.answer_seekers(now);
        self.answer_hellos(now);
        self.io.flush();
        result
    }

    fn read_datagrams(&mut self, now: Time) -> Result<(), Error> {
        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        for _ in 0..DATAGRAMS_PER_UPDATE + DATAGRAMS_PER_CONNECTION * self.client_count {
            let Some((len, from)) = self.io.receive(&mut buffer)? else { break };
            let datagram = &mut buffer[..len];
            match datagram.first() {
                Some(&kind::HELLO) => self.on_hello(from, datagram, now),
                Some(&kind::STATUS_REQUEST) => self.on_status_request(from, datagram, now),
                _ => self.on_packet(from, datagram, now),
            }
        }
        Ok(())
    }

    #[cfg(feature = "net")]
    fn answer_seekers(&mut self, now: Time) {
        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        for _ in 0..crate::limits::HANDSHAKES_PER_UPDATE {
            let Some((len, from)) = self.announcer.as_mut().and_then(|it| it.receive(&mut buffer))
            else {
                break;
            };
            if buffer[..len].first() == Some(&kind::STATUS_REQUEST) {
                self.on_status_request(Route::new(from), &buffer[..len], now);
            }
        }
    }

    fn on_packet(&mut self, from: Route, datagram: &mut [u8], now: Time) {
        let Some(slot) = claimed_slot(datagram) else { return };
        let Some(Some(peer)) = self.peers.get_mut(usize::from(slot)) else { return };
        if !peer.connection.receive((from, datagram), now, &mut self.io, &mut self.mailroom) {
            return;
        }
        (self.wakes[usize::from(slot)], self.next_wake) = (Time::ZERO, Time::ZERO);
        let address = peer.connection.route().map_or(peer.address, Route::remote);
        let mut is_new_here = address != peer.address;
        if let Stage::Unproven { replied_at, .. } = peer.stage {
            peer.connection.on_address_proven(replied_at.map(|then| now - then), &self.io);
            self.gate.on_proven(&peer.knock);
            (peer.stage, is_new_here) = (Stage::Proven, true);
        }
        let (client, old) = (peer.id, std::mem::replace(&mut peer.address, address));
        // The mail is this connection's, so it must be taken before another is touched.
        let request = self.take_mail(slot);
        if is_new_here {
            self.vacate(old, client);
            // Only one socket has an address and port, so the earlier holder's process is gone.
            if let Some(earlier) = self.by_address.insert(address, client) {
                self.close(earlier, Reason::Replaced, Time::ZERO);
            }
        }
        self.follow_up(slot, request);
    }

    fn vacate(&mut self, address: std::net::SocketAddr, client: ClientId) {
        if self.by_address.get(&address) == Some(&client) {
            self.by_address.remove(&address);
        }
    }

    pub fn transmit(&mut self) {
        let now = self.enter();
        if now >= self.uploads.next_review() {
            self.uploads.review(&mut Slots { peers: &mut self.peers, wakes: &mut self.wakes }, now);
        } else if now < self.next_wake {
            return;
        }
        self.next_wake = Time::NEVER;
        // Whoever is served last waits behind the others on a shared link, and would yield to them.
        self.turns = self.turns.wrapping_add(GOLDEN_STEP);
        let first = (usize::from(self.turns) * self.wakes.len()) >> u16::BITS;
        for slot in (first..self.wakes.len()).chain(0..first) {
            if self.wakes[slot] <= now {
                self.wakes[slot] = self.serve(slot as u16, now);
            }
            self.next_wake = self.next_wake.min(self.wakes[slot]);
        }
        self.io.flush();
    }

    /// Gives one connection its turn, and returns when it needs the next.
    fn serve(&mut self, slot: u16, now: Time) -> Time {
        let index = usize::from(slot);
        if let Some(peer) = self.peers[index].as_ref().filter(|peer| now >= peer.deadline) {
            self.on_deadline(peer.id);
        }
        let Some(peer) = &mut self.peers[index] else { return Time::NEVER };
        if matches!(peer.stage, Stage::Unproven { .. }) {
            if peer.connection.reason().is_none() {
                return peer.deadline;
            }
            self.ended_slots.push(slot);
            return Time::NEVER;
        }
        self.uploads.take_requests(peer.id, &mut peer.connection, now);
        let wake =
            peer.connection.transmit(now, &mut self.io, &mut self.mailroom).min(peer.deadline);
        if peer.connection.has_ended() {
            self.ended_slots.push(slot);
        }
        self.report(slot);
        wake
    }

    pub fn sleep_until(&mut self, deadline: Time) -> Result<(), Error> {
        let hellos = if self.gate.has_waiting() { self.io.now() + HELLO_POLL } else { Time::NEVER };
        self.io
            .sleep_until(deadline.min(self.next_wake).min(hellos).min(self.uploads.next_review()))
    }

    /// Turns what has just happened on a connection into notices.
    pub(super) fn report(&mut self, slot: u16) {
        let request = self.take_mail(slot);
        self.follow_up(slot, request);
    }

    /// Returns the join request, if that has come.
    fn take_mail(&mut self, slot: u16) -> Option<Bytes> {
        let peer = self.peers[usize::from(slot)].as_mut()?;
        let (client, is_playing) = (peer.id, matches!(peer.stage, Stage::Playing(_)));
        let mut request = None;
        while let Some(mail) = self.mailroom.mail.pop_front() {
            let event = match mail {
                Mail::Control(bytes) => {
                    request = Some(bytes);
                    continue;
                }
                Mail::Message(message) => ServerEvent::Message { client, message },
                Mail::Receipt(id) => ServerEvent::Delivered { client, id },
            };
            if is_playing {
                if let ServerEvent::Message { message, .. } = &event {
                    self.unread_message_bytes += message.len() + MESSAGE_COST;
                }
                self.notices.push_back(Notice::Event(event));
            }
        }
        if is_playing && peer.connection.has_news() && !peer.has_notice {
            peer.has_notice = true;
            self.notices.push_back(Notice::News(client));
        }
        request
    }

    fn follow_up(&mut self, slot: u16, request: Option<Bytes>) {
        let Some(peer) = &self.peers[usize::from(slot)] else { return };
        if peer.connection.reason().is_some() {
            self.report_ending(slot);
        } else if let Some(request) = request {
            self.consider(peer.id, &request);
        }
    }

    fn report_ending(&mut self, slot: u16) {
        let Some(peer) = &mut self.peers[usize::from(slot)] else { return };
        let Some(reason) = peer.connection.reason() else { return };
        if matches!(peer.stage, Stage::Unproven { .. } | Stage::Gone) {
            return;
        }
        let (client, address, reason) = (peer.id, peer.address, reason.clone());
        peer.deadline = Time::NEVER;
        let event = match std::mem::replace(&mut peer.stage, Stage::Gone) {
            Stage::Playing(application) => {
                tracing::info!(%client, %address, ?reason, "a client left");
                self.client_count -= 1;
                // A game that replaces its client with one that rejoins has the old one quit.
                let may_return =
                    matches!(reason, Reason::TimedOut | Reason::Replaced | Reason::Quit);
                let until = may_return.then(|| self.io.now() + self.policy.rejoin_grace);
                self.roster.on_left(&application.ticket, client, until);
                ServerEvent::Left { client, reason }
            }
            _ => {
                tracing::debug!(%client, %address, ?reason, "a client was refused");
                ServerEvent::Refused { client, address, reason }
            }
        };
        self.announce_ending(event);
    }

    pub(super) fn free_ended_slots(&mut self) {
        while let Some(slot) = self.ended_slots.pop() {
            let Some(peer) = self.peers[usize::from(slot)].take() else { continue };
            if peer.holds_share {
                self.gate.return_share(&peer.knock);
            }
            self.gate.forget(&peer.knock);
            self.vacate(peer.address, peer.id);
            self.io.keep_alive.remove(slot);
            self.wakes[usize::from(slot)] = Time::NEVER;
            self.free_slots.push(slot);
        }
    }
}
