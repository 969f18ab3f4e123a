//! One connection, the same at both ends: its state, its beginning and its end.

mod memory;
mod messages;
mod receive;
mod seam;
#[cfg(test)]
mod tests;
mod timers;
mod transmit;

use std::time::Duration;

use super::ack::Received;
use super::black_hole::BlackHoleDetector;
use super::cipher::PacketCipher;
use super::congestion::{Controller, Pacer};
use super::handshake::SessionKeys;
use super::inbox::Inbox;
use super::ledger::{Accountant, Cargo, Ledger, Outcome, SentPacket};
use super::outbox::Outbox;
use super::path::Candidate;
use super::round_trip::Smoothed;
use super::stats::Meter;
use super::{FirstWindow, Io, Mailroom, Reason, Route, Settings, SharedMemory, Stats};
use crate::Time;
use crate::limits::{CLOSE_LINGER, MAX_MESSAGE_BYTES};

/// A handshake that took longer met a stall or a loss.
const MAX_FIRST_ROUND_TRIP_SECS: f64 = 0.5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Side {
    Server,
    Client,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    /// We are closing. What was queued still goes out, and a server takes in nothing new.
    Lingering {
        until: Time,
    },
    /// We repeat the reason until the peer confirms it.
    Farewell {
        next: Time,
        attempts_left: u8,
    },
    Ended,
}

/// What the handshake gave.
struct Session {
    sealer: PacketCipher,
    opener: PacketCipher,
    route: Route,
    slot: u16,
}

/// What the peer is owed, beside messages.
#[derive(Debug)]
struct Owed {
    ack_at: Time,
    ping: bool,
    response: Option<[u8; 8]>,
    close_confirmation: bool,
}

#[derive(Debug, Default)]
struct Clocks {
    heard_at: Time,
    /// The last packet that expects an acknowledgement.
    asked_at: Time,
    acked_at: Time,
    timing_sent_at: Time,
    timings_sent: u8,
    /// Probes since an acknowledgement last brought news.
    probes: u8,
}

#[derive(Debug, Default)]
struct Counters {
    sent: Meter,
    received: Meter,
    /// Sent bytes with IP and UDP headers.
    link_bytes: u64,
    received_packets: u64,
    lost_packets: u64,
}

pub(crate) struct Connection {
    side: Side,
    phase: Phase,
    reason: Option<Reason>,
    /// While it lingers for as long as messages arrive: how many bytes had when it last looked.
    delivered_while_closing: Option<u64>,
    settings: Settings,
    peer_max_message_bytes: usize,
    owed: Owed,
    clocks: Clocks,
    counters: Counters,
    /// One above the newest genuine packet, whether or not it could be taken in.
    genuine_end: u64,
    beacon_counter: u64,
    /// The path alone.
    round_trip: Smoothed,
    /// From sending to hearing, with the time for which the peer holds its acknowledgements.
    ack_latency: Smoothed,
    ledger: Ledger,
    outbox: Outbox,
    inbox: Inbox,
    controller: Controller,
    pacer: Pacer,
    black_hole: BlackHoleDetector,
    candidate: Option<Candidate>,
    received: Received,
    /// A client can queue messages before it has one.
    session: Option<Session>,
}

impl Connection {
    pub fn of_client(settings: Settings, now: Time) -> Self {
        Self::new(Side::Client, settings, FirstWindow::OF_CLIENT, &SharedMemory::of_client(), now)
    }

    pub fn of_server(
        settings: Settings,
        window: FirstWindow,
        memory: &SharedMemory,
        now: Time,
    ) -> Self {
        Self::new(Side::Server, settings, window, memory, now)
    }

    fn new(
        side: Side,
        settings: Settings,
        window: FirstWindow,
        memory: &SharedMemory,
        now: Time,
    ) -> Self {
        Self {
            side,
            phase: Phase::Running,
            reason: None,
            delivered_while_closing: None,
            settings,
            peer_max_message_bytes: MAX_MESSAGE_BYTES,
            owed: Owed {
                ack_at: Time::NEVER,
                ping: false,
                response: None,
                close_confirmation: false,
            },
            clocks: Clocks::default(),
            counters: Counters::default(),
            genuine_end: 0,
            beacon_counter: 0,
            round_trip: Smoothed::new(),
            ack_latency: Smoothed::new(),
            ledger: Ledger::default(),
            outbox: Outbox::new(memory.outgoing.clone()),
            inbox: Inbox::new(window, memory),
            controller: Controller::new(now, 0),
            pacer: Pacer::new(now),
            black_hole: BlackHoleDetector::default(),
            candidate: None,
            received: Received::new(),
            session: None,
        }
    }

    /// Starts to use the keys of a finished handshake.
    pub fn establish(&mut self, keys: SessionKeys, route: Route, slot: u16, now: Time) {
        let (sealer, opener) = (PacketCipher::new(keys.sending), PacketCipher::new(keys.receiving));
        self.session = Some(Session { sealer, opener, route, slot });
        self.clocks = Clocks { heard_at: now, asked_at: now, ..Clocks::default() };
    }

    /// The peer has shown that it receives at its address, `round_trip` after we wrote there.
    pub fn on_address_proven(&mut self, round_trip: Option<Duration>, io: &Io) {
        if let Some(round_trip) = round_trip.filter(|_| !io.is_stale()) {
            let secs = round_trip.as_secs_f64().min(MAX_FIRST_ROUND_TRIP_SECS);
            self.round_trip.add(secs);
            self.ack_latency.add(secs);
        }
        self.register_keep_alive(io);
    }

    fn register_keep_alive(&self, io: &Io) {
        if let Some(Session { sealer, route, slot, .. }) = &self.session
            && !route.is_in_process()
        {
            io.keep_alive.insert(*slot, *route, sealer.secret().clone());
        }
    }

    /// Lets the game's traffic flow.
    pub fn admit(&mut self, peer_max_message_bytes: usize, peer_window: FirstWindow) {
        self.peer_max_message_bytes = peer_max_message_bytes.min(MAX_MESSAGE_BYTES);
        let (size, limit) = (self.outbox.largest_reliable_message(), self.peer_max_message_bytes);
        if size > limit {
            return self.abort(Reason::Incompatible(format!(
                "a message that was queued while connecting has {size} bytes, and the server's \
                 limit is {limit}"
            )));
        }
        self.outbox.admit(peer_window);
    }

    pub fn first_window(&self) -> FirstWindow {
        self.inbox.first_window()
    }

    pub fn route(&self) -> Option<Route> {
        self.session.as_ref().map(|session| session.route)
    }

    /// Why it is closing or has ended.
    pub fn reason(&self) -> Option<&Reason> {
        self.reason.as_ref()
    }

    /// Whether both sides know that it has ended, or we have given up telling the peer.
    pub fn is_over(&self) -> bool {
        self.phase == Phase::Ended
    }

    /// Whether there is nothing left to send or wait for.
    pub fn has_ended(&self) -> bool {
        self.phase == Phase::Ended && !self.owed.close_confirmation
    }

    /// Delivers what is queued until `deadline` at most, and then tells the peer why it is over.
    /// A second call can only bring the deadline forward.
    pub fn close(&mut self, reason: Reason, deadline: Time) {
        self.reason.get_or_insert(reason);
        self.delivered_while_closing = None;
        self.phase = match self.phase {
            _ if self.session.is_none() => Phase::Ended,
            Phase::Running => Phase::Lingering { until: deadline },
            Phase::Lingering { until } => Phase::Lingering { until: until.min(deadline) },
            later => later,
        };
        if self.session.is_none() {
            self.outbox.abandon();
        }
    }

    /// Closes once what is queued has arrived, or none of it has for [`CLOSE_LINGER`].
    pub fn close_when_delivered(&mut self, reason: Reason, now: Time) {
        if self.phase == Phase::Running {
            self.close(reason, now + CLOSE_LINGER);
            self.delivered_while_closing = Some(self.outbox.delivered_bytes());
        }
    }

    fn renew_linger(&mut self, now: Time) {
        if let (Phase::Lingering { until }, Some(before)) =
            (&mut self.phase, &mut self.delivered_while_closing)
            && std::mem::replace(before, self.outbox.delivered_bytes()) < *before
        {
            *until = now + CLOSE_LINGER;
        }
    }

    /// Settles all that was sent or queued, since no acknowledgement will be heeded from now on.
    fn stop_sending(&mut self, next: Phase, mailroom: &mut Mailroom) {
        self.phase = next;
        let (ledger, mut books) = self.books(Time::NEVER, mailroom);
        books.counts_packets = false;
        ledger.find_losses(0.0, Time::NEVER, &mut books);
        self.outbox.abandon();
    }

    /// Our own stall of this length must not count as the peer's silence.
    pub fn forgive(&mut self, stall: Duration, now: Time) {
        self.clocks.heard_at = (self.clocks.heard_at + stall).min(now);
        if let Phase::Lingering { until } = &mut self.phase
            && self.delivered_while_closing.is_some()
        {
            *until += stall;
        }
    }

    pub fn stats(&self, now: Time) -> Stats {
        let Counters { sent, received, received_packets, lost_packets, .. } = self.counters;
        Stats {
            round_trip: Duration::from_secs_f64(self.round_trip.mean),
            jitter: Duration::from_secs_f64(self.round_trip.deviation),
            loss: self.controller.loss() as f32,
            sent_bytes_per_sec: sent.per_sec(now),
            received_bytes_per_sec: received.per_sec(now),
            allowed_bytes_per_sec: self.allowed_rate(now) as u64,
            queued_bytes: self.outbox.queued_bytes(),
            sent_bytes: sent.total(),
            received_bytes: received.total(),
            sent_packets: self.ledger.next_number(),
            received_packets,
            lost_packets,
        }
    }

    fn books<'a>(
        &'a mut self,
        now: Time,
        mailroom: &'a mut Mailroom,
    ) -> (&'a mut Ledger, Books<'a>) {
        let Self { ledger, outbox, inbox, controller, black_hole, received, counters, .. } = self;
        let counts_packets = true;
        (
            ledger,
            Books {
                now,
                outbox,
                inbox,
                controller,
                black_hole,
                received,
                counters,
                mailroom,
                counts_packets,
            },
        )
    }
}

/// All that depends on the fate of a sent packet.
struct Books<'a> {
    now: Time,
    outbox: &'a mut Outbox,
    inbox: &'a mut Inbox,
    controller: &'a mut Controller,
    black_hole: &'a mut BlackHoleDetector,
    received: &'a mut Received,
    counters: &'a mut Counters,
    mailroom: &'a mut Mailroom,
    counts_packets: bool,
}

impl Accountant for Books<'_> {
    fn packet(&mut self, number: u64, packet: &SentPacket, outcome: Outcome) {
        if !self.counts_packets {
            return;
        }
        self.controller.on_outcome(self.now, packet, outcome);
        self.black_hole.on_outcome(packet.bytes.into(), outcome != Outcome::Lost);
        if outcome == Outcome::Lost {
            self.counters.lost_packets += 1;
        } else if packet.ack_end > 0 {
            self.received.confirm(number, packet.ack_end);
        }
    }

    fn cargo(&mut self, cargo: Cargo, outcome: Outcome) {
        match cargo {
            Cargo::Credit { lane } if outcome == Outcome::Lost => self.inbox.on_credit_lost(lane),
            _ => self.outbox.settle(cargo, outcome, self.mailroom),
        }
    }
}
