//! Deciding what leaves now, and writing it into packets.

use std::time::Duration;

use super::{Connection, Phase, Side};
use crate::Time;
use crate::limits::MAX_PACKETS_PER_FLUSH;
use crate::transport::frame::{FrameWriter, code};
use crate::transport::ledger::SentPacket;
use crate::transport::number::Truncated;
use crate::transport::outbox::{Class, Classes, Loading};
use crate::transport::packet::{HAS_ACK, IP_OVERHEAD, SEALED};
use crate::transport::{Io, Mailroom, Reason, Route};

/// A copy of a message rides in a packet this long after the last, or leaves alone after this long.
const COPY_SPACING_SECS: f64 = 0.004;
const COPY_DEADLINE_SECS: f64 = 0.025;
/// The first acknowledgements all carry timing, and later ones this often.
const EAGER_TIMINGS: u8 = 8;
const TIMING_INTERVAL_SECS: f64 = 0.25;
/// An acknowledgement up to this size is repeated in every packet of a flush.
const SHORT_ACK_BYTES: usize = 6;
const FAREWELL_ATTEMPTS: u8 = 24;
const FAREWELL_INTERVAL_SECS: f64 = 0.05;

/// What one flush has sent so far.
#[derive(Default)]
struct Train {
    packets: usize,
    bytes: usize,
    had_live: bool,
}

impl Connection {
    /// Sends what is due, and returns when to call again if nothing happens before.
    pub fn transmit(&mut self, now: Time, io: &mut Io, mailroom: &mut Mailroom) -> Time {
        if self.session.is_none() {
            return Time::NEVER;
        }
        let mut wake = Time::NEVER;
        if matches!(self.phase, Phase::Running | Phase::Lingering { .. }) {
            self.run_timers(now, io, mailroom);
            self.send_train(now, io);
            wake = self.next_wake(now);
        }
        if let Phase::Lingering { until } = self.phase {
            wake = wake.min(until);
            if now >= until || self.outbox.is_drained() {
                let attempts_left = FAREWELL_ATTEMPTS;
                self.stop_sending(Phase::Farewell { next: now, attempts_left }, mailroom);
            }
        }
        if let Phase::Farewell { next, attempts_left } = self.phase {
            wake = next;
            if now >= next {
                self.send_farewell(now, io);
                wake = now.after_secs(FAREWELL_INTERVAL_SECS);
                self.phase = match attempts_left - 1 {
                    0 => Phase::Ended,
                    attempts_left => Phase::Farewell { next: wake, attempts_left },
                };
            }
        }
        if std::mem::take(&mut self.owed.close_confirmation) {
            self.send_alone(code::CLOSED, &[], None, now, io);
        }
        if self.phase == Phase::Ended { Time::NEVER } else { wake }
    }

    /// The last act of an end that is being dropped: it sends what it can, and the reason a few
    /// times, since it will not be there to repeat it.
    pub fn hang_up(&mut self, reason: Reason, now: Time, io: &mut Io, mailroom: &mut Mailroom) {
        self.abort(reason);
        self.transmit(now, io, mailroom);
        if self.phase != Phase::Ended {
            (0..2).for_each(|_| self.send_farewell(now, io));
        }
    }

    fn send_farewell(&mut self, now: Time, io: &mut Io) {
        if let Some(reason) = self.reason.as_ref().map(Reason::encode) {
            self.send_alone(code::CLOSE, &reason, None, now, io);
        }
    }

    pub(super) fn allowed_rate(&self, now: Time) -> f64 {
        let is_blocked =
            self.is_silent(now) || self.controller.is_window_full(self.counters.link_bytes);
        match self.controller.rate(now) {
            _ if is_blocked => self.controller.blocked_rate(now),
            rate if self.outbox.waiting().bulk => rate.min(self.controller.bulk_ceiling()),
            rate => rate,
        }
    }

    pub(super) fn refill_pacer(&mut self, now: Time) {
        let (in_trains, max_burst) =
            (self.controller.wants_trains(now), self.controller.max_burst(now));
        self.pacer.refill(now, self.allowed_rate(now), in_trains, max_burst);
    }

    fn next_wake(&mut self, now: Time) -> Time {
        let waiting = self.outbox.waiting();
        self.pacer.end_flush(waiting != Classes::default());
        if waiting != Classes::default() {
            self.controller.on_backlog(now);
        }
        let mut wake =
            self.timeout_at().min(self.ping_at()).min(self.probe_at()).min(self.owed.ack_at);
        if waiting.live {
            wake = wake.min(self.pacer.next_live());
        }
        if waiting.live || waiting.bulk {
            wake = wake.min(self.pacer.next_bulk());
        } else if self.outbox.has_copies() {
            wake = wake.min(self.clocks.asked_at.after_secs(COPY_DEADLINE_SECS));
        }
        wake.max(now + Duration::from_micros(500))
    }

    /// Whether there is something that leaves whatever the pacer says.
    fn must_send(&self, now: Time) -> bool {
        let Self { owed, outbox, inbox, .. } = self;
        outbox.has_parcels()
            || now >= owed.ack_at
            || owed.ping
            || owed.response.is_some()
            || inbox.owes_credit()
    }

    fn may_send_messages(&self) -> bool {
        let (waiting, pacer) = (self.outbox.waiting(), &self.pacer);
        (waiting.live && pacer.allows_live())
            || ((waiting.live || waiting.bulk) && pacer.allows_bulk())
    }

    fn send_train(&mut self, now: Time, io: &mut Io) {
        self.refill_pacer(now);
        self.outbox.begin_flush(now, false);
        if self.outbox.has_copies() {
            let since_last = now.secs_since(self.clocks.asked_at);
            let has_ride = self.must_send(now) || self.may_send_messages();
            let due = if has_ride { COPY_SPACING_SECS } else { COPY_DEADLINE_SECS };
            self.outbox.begin_flush(now, since_last + 1e-6 >= due);
        }
        let mut train = Train::default();
        while self.must_send(now)
            || (train.packets < MAX_PACKETS_PER_FLUSH && self.may_send_messages())
        {
            self.send_packet(&mut train, now, io);
        }
        if train.packets > 0 {
            self.controller.on_flush(now, self.counters.link_bytes, train.had_live);
        }
    }

    /// Starts a packet in `io.out`, and returns the length of its header.
    fn begin_packet(&self, io: &mut Io) -> usize {
        let number = self.ledger.next_number();
        io.out.clear();
        Truncated::for_sending(number, number - self.ledger.acked_end()).put(SEALED, &mut io.out);
        if let Some(session) = self.session.as_ref().filter(|_| self.side == Side::Client) {
            io.out.extend_from_slice(&session.slot.to_le_bytes());
        }
        io.out.len()
    }

    /// Returns how far the acknowledgement reaches, or zero if it wrote none.
    fn write_ack(&mut self, is_first: bool, now: Time, io: &mut Io) -> u64 {
        self.owed.ack_at = Time::NEVER;
        if !self.received.has_news() {
            return 0;
        }
        let clocks = &mut self.clocks;
        let wants_timing = clocks.timings_sent < EAGER_TIMINGS
            || now.secs_since(clocks.timing_sent_at) >= TIMING_INTERVAL_SECS;
        let timing = wants_timing.then(|| self.received.timing(now, io.read_gap())).flatten();
        if timing.is_some() {
            (clocks.timing_sent_at, clocks.timings_sent) =
                (now, clocks.timings_sent.saturating_add(1));
        }
        let start = io.out.len();
        self.received.write(timing, &mut io.out);
        if !is_first && io.out.len() - start > SHORT_ACK_BYTES {
            io.out.truncate(start);
            return 0;
        }
        io.out[0] |= HAS_ACK;
        clocks.acked_at = now;
        self.received.end()
    }

    fn send_packet(&mut self, train: &mut Train, now: Time, io: &mut Io) {
        let header_len = self.begin_packet(io);
        let ack_end = self.write_ack(train.packets == 0, now, io);
        let mut frames = FrameWriter::new(&mut io.out);
        if let Some(response) = self.owed.response.take() {
            frames.frame(code::RESPONSE, &[], &response);
        }
        self.inbox.write_credits(&mut frames, &mut self.ledger, now);

        let (live_start, extra_copies) = (frames.len(), self.controller.extra_copies());
        let mut loading =
            Loading { now, frames: &mut frames, ledger: &mut self.ledger, extra_copies };
        self.outbox.write_parcels(&mut loading);
        if self.pacer.allows_live() {
            self.outbox.write_messages(Class::Live, &mut loading);
        }
        let live_end = loading.frames.len();
        if self.pacer.allows_bulk() {
            self.outbox.write_messages(Class::Bulk, &mut loading);
        }
        let bulk_bytes = frames.len() - live_end;
        if std::mem::take(&mut self.owed.ping) && frames.len() == live_start {
            frames.frame(code::PING, &[], &[]);
        }
        let expects_ack = frames.finish();

        let has_live = live_end > live_start;
        let bytes = self.finish_packet(header_len, (ack_end, expects_ack), train, None, now, io);
        let bulk_bytes = if bulk_bytes > 0 && !has_live { bytes } else { bulk_bytes };
        self.pacer.spend_bulk(bulk_bytes);
        self.pacer.spend_live(bytes - bulk_bytes);
        let is_long = (train.bytes + bytes) as f64 > self.controller.max_burst(now);
        if bulk_bytes > 0 && (is_long || self.controller.is_window_full(self.counters.link_bytes)) {
            self.pacer.end_batch();
        }
        train.had_live |= has_live && self.outbox.is_admitted() && self.ledger.next_number() > 4;
    }

    /// Sends a packet with one frame and no acknowledgement, to the peer or else to `to`.
    pub(super) fn send_alone(
        &mut self,
        code: u8,
        body: &[u8],
        to: Option<Route>,
        now: Time,
        io: &mut Io,
    ) {
        let header_len = self.begin_packet(io);
        FrameWriter::new(&mut io.out).frame(code, &[], body);
        self.finish_packet(header_len, (0, false), &mut Train::default(), to, now, io);
    }

    /// Seals, sends and records the packet in `io.out`. Returns its size on the link.
    fn finish_packet(
        &mut self,
        header_len: usize,
        (ack_end, expects_ack): (u64, bool),
        train: &mut Train,
        to: Option<Route>,
        now: Time,
        io: &mut Io,
    ) -> usize {
        let Some(session) = &mut self.session else { return 0 };
        session.sealer.seal(self.ledger.next_number(), &mut io.out, header_len);
        io.send_out(to.unwrap_or(session.route));

        let bytes = io.out.len() + IP_OVERHEAD;
        train.packets += 1;
        train.bytes += bytes;
        self.counters.sent.add(now, io.out.len());
        self.counters.link_bytes += bytes as u64;
        if expects_ack {
            self.clocks.asked_at = now;
        }
        self.ledger.push(SentPacket {
            at: now,
            ack_end,
            total_bytes: self.counters.link_bytes,
            train_bytes: train.bytes as u32,
            rate: self.controller.rate(now) as f32,
            bytes: bytes as u16,
            expects_ack,
        });
        bytes
    }
}
