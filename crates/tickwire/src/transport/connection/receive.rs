//! Taking in a datagram. Nothing changes until it has proved genuine and new.

use super::{Connection, Phase, Side};
use crate::Time;
use crate::transport::ack::Ack;
use crate::transport::channel::Lane;
use crate::transport::congestion::Controller;
use crate::transport::frame::{Frame, Frames, code};
use crate::transport::inbox::Delivering;
use crate::transport::keep_alive::read_beacon;
use crate::transport::packet::{HAS_ACK, Header, kind};
use crate::transport::path::Candidate;
use crate::transport::round_trip::Smoothed;
use crate::transport::{Io, Mailroom, Reason, Route};
use crate::wire::bytes::{ByteReader, Malformed};

/// How long the acknowledgement of unreliable messages waits for a packet to ride in, in seconds.
const LAZY_ACK_SECS: f64 = 0.06;
/// Acknowledgements go out by themselves no more often than this.
const ACK_SPACING_SECS: f64 = 0.002;

/// A packet that has proved genuine.
struct Packet<'a> {
    number: u64,
    header: Header,
    payload: &'a [u8],
    from: Route,
    is_newest: bool,
}

impl Connection {
    /// Returns whether the datagram was genuine and new.
    pub fn receive(
        &mut self,
        (from, datagram): (Route, &mut [u8]),
        now: Time,
        io: &mut Io,
        mailroom: &mut Mailroom,
    ) -> bool {
        if datagram.first() == Some(&kind::BEACON) {
            return self.receive_beacon(datagram, now);
        }
        let size = datagram.len();
        let Some(packet) = self.open(from, datagram) else { return false };
        if packet.is_newest {
            (self.genuine_end, self.clocks.heard_at) = (packet.number + 1, now);
        }
        self.counters.received.add(now, size);
        self.counters.received_packets += 1;
        if let Err(cause) = self.take_in(&packet, now, io, mailroom) {
            self.abort(Reason::violation(cause));
        }
        if packet.is_newest && self.side == Side::Server && self.phase != Phase::Ended {
            self.watch_address(from, size, now, io);
        }
        true
    }

    fn receive_beacon(&mut self, datagram: &[u8], now: Time) -> bool {
        let session = self.session.as_ref().filter(|_| self.genuine_end > 0);
        let counter = session.and_then(|it| read_beacon(datagram, it.slot, it.opener.secret()));
        let Some(counter) = counter.filter(|&new| new > self.beacon_counter) else { return false };
        (self.beacon_counter, self.clocks.heard_at) = (counter, now);
        true
    }

    fn open<'a>(&mut self, from: Route, datagram: &'a mut [u8]) -> Option<Packet<'a>> {
        let session = self.session.as_mut()?;
        let header = Header::read(datagram, self.side == Side::Server).ok()?;
        let number = header.number.nearest(self.genuine_end);
        // A client's first packet proves the address of its hello, so it must come from there.
        let is_misplaced = self.side == Side::Server
            && self.genuine_end == 0
            && from.remote() != session.route.remote();
        if is_misplaced || !self.received.is_new(number) {
            return None;
        }
        let payload = session.opener.open(number, datagram, header.len)?;
        Some(Packet { number, header, payload, from, is_newest: number >= self.genuine_end })
    }

    fn take_in(
        &mut self,
        packet: &Packet<'_>,
        now: Time,
        io: &Io,
        mailroom: &mut Mailroom,
    ) -> Result<(), Malformed> {
        let mut reader = ByteReader::new(packet.payload);
        if packet.header.flags & HAS_ACK != 0 {
            let ack = Ack::read(&mut reader)?;
            // A newer packet has said all that an older one can.
            if packet.is_newest && matches!(self.phase, Phase::Running | Phase::Lingering { .. }) {
                self.on_ack(&ack, now, io.is_stale(), mailroom)?;
            }
        }
        let mut frames = Frames::new(packet.header.flags, reader);
        let refused = self.must_refuse(frames.clone(), now)?;
        let mut ack_at = Time::NEVER;
        while let Some(frame) = frames.read()? {
            if !refused || matches!(frame, Frame::Close(_) | Frame::Closed) {
                self.on_frame(frame, packet, now, io, mailroom)?;
            }
            ack_at = ack_at.min(match frame {
                Frame::Piece(piece) if !piece.lane.is_reliable() => now.after_secs(LAZY_ACK_SECS),
                Frame::Parcel(_) if self.settings.acks_parcels_lazily => {
                    now.after_secs(LAZY_ACK_SECS)
                }
                _ => self.clocks.acked_at.after_secs(ACK_SPACING_SECS),
            });
        }
        if !refused {
            let own_next = self.ledger.next_number();
            self.received.insert(packet.number, packet.header.number.is_wide(), now, own_next);
            self.owed.ack_at = self.owed.ack_at.min(ack_at);
        }
        Ok(())
    }

    /// A client that lingers still listens, so that a server which closes too need not wait.
    fn is_deaf(&self, now: Time) -> bool {
        match self.phase {
            Phase::Running => false,
            Phase::Lingering { until } => self.side == Side::Server || now >= until,
            Phase::Farewell { .. } | Phase::Ended => true,
        }
    }

    /// An acknowledgement is a promise to hand over, so a packet that holds anything that cannot
    /// be handed over is treated as lost.
    fn must_refuse(&self, mut frames: Frames<'_>, now: Time) -> Result<bool, Malformed> {
        let is_closing = self.is_deaf(now);
        let refuses_parcels = is_closing || !self.inbox.has_room_for_parcels();
        if !refuses_parcels && !self.inbox.uploads().any(|upload| upload.is_interrupted()) {
            return Ok(false);
        }
        while let Some(frame) = frames.read()? {
            match frame {
                Frame::Parcel(_) if refuses_parcels => return Ok(true),
                Frame::Piece(piece) if self.inbox.has_no_room_for(&piece) => return Ok(true),
                Frame::Piece(piece) if is_closing && piece.lane != Lane::CONTROL => {
                    return Ok(true);
                }
                _ => {}
            }
        }
        Ok(false)
    }

    fn on_frame(
        &mut self,
        frame: Frame<'_>,
        packet: &Packet<'_>,
        now: Time,
        io: &Io,
        mailroom: &mut Mailroom,
    ) -> Result<(), Malformed> {
        let lane = match frame {
            Frame::Piece(piece) => Some(piece.lane),
            Frame::Cancel { lane, .. } => Some(lane),
            Frame::Request { attempt, .. } => Some(attempt.lane),
            _ => None,
        };
        if matches!(frame, Frame::Parcel(_)) || lane.is_some() {
            if self.is_deaf(now) {
                return Ok(());
            }
            let is_early = self.side == Side::Server && !self.outbox.is_admitted();
            if is_early && !matches!(frame, Frame::Piece(piece) if piece.lane == Lane::CONTROL) {
                return Err(Malformed("the client sent data before it was admitted"));
            }
            if matches!(frame, Frame::Piece(piece) if piece.lane == Lane::CONTROL && piece.number > 0)
            {
                return Err(Malformed("there is a second join message"));
            }
        }
        let mut to = Delivering { now, packet: packet.number, settings: &self.settings, mailroom };
        match frame {
            Frame::Parcel(bytes) => self.inbox.on_parcel(bytes, &mut to),
            Frame::Piece(piece) => self.inbox.on_piece(piece, &mut to)?,
            Frame::Cancel { lane, number, total } => {
                self.inbox.on_cancel(lane, (number, total), &mut to)?;
            }
            Frame::Request { attempt, total } => self.inbox.on_request(attempt, total, &to)?,
            Frame::Credit { lane, limit } => self.outbox.on_credit(lane, limit),
            Frame::Grant(attempt) => self.outbox.on_grant(attempt),
            Frame::Revoke(attempt) => self.outbox.on_revoke(attempt),
            Frame::Ping => {}
            Frame::Close(bytes) => self.on_close(Reason::decode(bytes)?, mailroom)?,
            Frame::Closed if matches!(self.phase, Phase::Farewell { .. }) => {
                self.phase = Phase::Ended;
            }
            Frame::Closed => {}
            Frame::Challenge(challenge) => self.owed.response = Some(challenge),
            Frame::Response(response) => self.on_response(response, packet.from, now, io),
        }
        Ok(())
    }

    fn on_close(&mut self, reason: Reason, mailroom: &mut Mailroom) -> Result<(), Malformed> {
        if self.side == Side::Server && !reason.can_come_from_client() {
            return Err(Malformed("the client gave a reason that only a server can give"));
        }
        self.reason.get_or_insert(reason);
        self.stop_sending(Phase::Ended, mailroom);
        self.owed.close_confirmation = true;
        Ok(())
    }

    fn on_ack(
        &mut self,
        ack: &Ack<'_>,
        now: Time,
        is_stale: bool,
        mailroom: &mut Mailroom,
    ) -> Result<(), Malformed> {
        let known_end = self.ledger.acked_end();
        let newest = ack.newest.at_or_after(known_end.saturating_sub(1));
        if newest >= self.ledger.next_number() {
            return Err(Malformed("a packet that was never sent is acknowledged"));
        }
        let news = self.ledger.advance(newest);
        let reordering = self.controller.reordering();
        let (ledger, mut books) = self.books(now, mailroom);
        ack.for_each_range(newest, known_end, |range| ledger.acknowledge(range, &mut books));
        ledger.find_losses(reordering, Time::ZERO, &mut books);
        self.renew_linger(now);

        if let Some(timing) = ack.timing {
            self.controller.set_peer_read_gap(timing.read_gap);
        }
        if newest >= known_end {
            self.clocks.probes = 0;
        }
        let Some(sent) = news.filter(|_| !is_stale) else { return Ok(()) };
        // After the peer's stall one sample may be seconds long, and must not linger in the mean.
        let latency = now.secs_since(sent.at).min(2.0 * self.ack_latency.upper() + 0.1);
        if sent.expects_ack {
            self.ack_latency.add(latency);
        }
        if let Some(timing) = ack.timing {
            self.round_trip.add((latency - timing.hold).max(0.0));
        }
        self.controller.on_ack(now, &sent, ack.stamp);
        Ok(())
    }

    /// Challenges a client that writes from a new address. All else still goes to the old one.
    fn watch_address(&mut self, from: Route, size: usize, now: Time, io: &mut Io) {
        if self.route() == Some(from) {
            return;
        }
        let candidate = match &mut self.candidate {
            Some(candidate) if candidate.route == from => candidate,
            other => other.insert(Candidate::new(from, io.random())),
        };
        if candidate.earns_challenge(now, size) {
            let challenge = candidate.challenge;
            self.send_alone(code::CHALLENGE, &challenge, Some(from), now, io);
        }
    }

    fn on_response(&mut self, response: [u8; 8], from: Route, now: Time, io: &Io) {
        let proven = self.candidate.take_if(|it| it.route == from && it.challenge == response);
        let Some(session) = self.session.as_mut().filter(|_| proven.is_some()) else { return };
        // A new port alone is a NAT's doing, and the path is the same.
        if session.route.remote().ip() != from.remote().ip() {
            self.controller = Controller::new(now, self.counters.link_bytes);
            (self.round_trip, self.ack_latency) = (Smoothed::new(), Smoothed::new());
        }
        tracing::debug!(old = %session.route.remote(), new = %from.remote(), "a client moved");
        session.route = from;
        self.owed.ping = true;
        self.register_keep_alive(io);
    }
}
