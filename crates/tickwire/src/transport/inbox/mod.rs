//! What has arrived on one connection, on its way to the game or to the layers above.

mod arena;
mod reassembly;
mod reliable;
mod unreliable;
mod upload;
mod window;

use std::collections::VecDeque;

use bytes::Bytes;

use self::arena::Arena;
use self::reliable::ReliableReceiver;
use self::unreliable::UnreliableMessages;
use self::upload::Upload;
pub(crate) use self::upload::UploadId;
use super::channel::Lane;
use super::frame::{Attempt, FrameWriter, Piece, code};
use super::sent::{SentFrame, SentPackets};
use super::stats::Meter;
use super::{
    Arrival, Channel, ChannelStats, Delivery, FirstWindow, Message, MessageId, Progress,
    Reservation, Settings, SharedMemory, Stream,
};
use crate::Time;
use crate::limits::{MAX_CONTROL_BYTES, MESSAGE_COST, RECEIVE_WINDOW_BYTES};
use crate::prefetch::prefetch;
use crate::prefetch::{prefetch_front, rewind};
use crate::wire::bytes::Malformed;

/// For the endpoint that owns the connection.
#[derive(Debug)]
pub(crate) enum ConnectionEvent {
    Message(Message),
    /// A tracked message has arrived at the peer.
    Delivered(MessageId),
    /// A join request, or the answer to one.
    Control(Bytes),
}

/// The memory that small arrivals are copied into. One serves all connections of an endpoint.
#[derive(Debug, Default)]
pub(crate) struct ReceiveBuffers {
    messages: Arena,
    payloads: Arena,
}

#[derive(Debug, Clone, Copy)]
enum Recipient {
    Game(Channel),
    Layer(Stream),
    Control,
}

#[derive(Debug, Default)]
struct Counters {
    messages: u64,
    received: Meter,
    dropped: u64,
}

#[derive(Debug)]
struct Receiver {
    lane: Lane,
    /// None for a lane that this build does not know.
    recipient: Option<Recipient>,
    counters: Counters,
    reliable: ReliableReceiver,
    /// The sender has to be told of its credit, and of what has become of its upload.
    credit_due: bool,
    /// Of an unreliable lane: the cost of what the game has not read, and the newest packet.
    unread_cost: usize,
    newest_packet: u64,
}

/// Where and when a frame arrived.
pub(super) struct Incoming<'a> {
    pub now: Time,
    pub packet: u64,
    pub settings: &'a Settings,
    pub buffers: &'a mut ReceiveBuffers,
}

#[derive(Debug)]
pub(super) struct Inbox {
    first_window: FirstWindow,
    window_growth: Reservation,
    receivers: Vec<Receiver>,
    unreliable: UnreliableMessages,
    events: VecDeque<ConnectionEvent>,
    arrivals: VecDeque<Arrival>,
    unread_payload_cost: usize,
    credit_due: bool,
}

impl Inbox {
    pub fn new(first_window: FirstWindow, memory: &SharedMemory) -> Self {
        Self {
            first_window,
            window_growth: memory.window_growth.reserve(0),
            receivers: Vec::new(),
            unreliable: UnreliableMessages::new(first_window.bytes, memory.unreliable.reserve(0)),
            events: VecDeque::new(),
            arrivals: VecDeque::new(),
            unread_payload_cost: 0,
            credit_due: false,
        }
    }

    pub fn prefetch(&self) {
        prefetch(&self.receivers[..]);
        prefetch_front(&self.events);
    }

    pub fn first_window(&self) -> FirstWindow {
        self.first_window
    }

    fn find(&self, lane: Lane) -> Option<&Receiver> {
        self.receivers.iter().find(|receiver| receiver.lane == lane)
    }

    fn index_of(&mut self, lane: Lane, to: &Incoming<'_>) -> usize {
        let settings = to.settings;
        self.receivers.iter().position(|receiver| receiver.lane == lane).unwrap_or_else(|| {
            let recipient = (settings.channels.channel(lane).map(Recipient::Game))
                .or(lane.stream().map(Recipient::Layer))
                .or((lane == Lane::CONTROL).then_some(Recipient::Control));
            // The sender on an unknown lane is told that it never has to wait.
            let credit_due = recipient.is_none() && lane.is_reliable();
            self.credit_due |= credit_due;
            let limit = recipient.map_or(0, |recipient| recipient.limit(settings));
            self.receivers.push(Receiver {
                lane,
                recipient,
                counters: Counters::default(),
                reliable: ReliableReceiver::new(lane, self.first_window, limit, to.now),
                credit_due,
                unread_cost: 0,
                newest_packet: 0,
            });
            self.receivers.len() - 1
        })
    }

    pub fn has_room_for_payloads(&self) -> bool {
        self.unread_payload_cost < RECEIVE_WINDOW_BYTES
    }

    pub fn on_payload(&mut self, bytes: &[u8], to: &mut Incoming<'_>) {
        self.unread_payload_cost += bytes.len() + MESSAGE_COST;
        let bytes = to.buffers.payloads.copy(bytes);
        self.arrivals.push_back(Arrival::Payload { packet_number: to.packet, bytes });
    }

    pub fn on_piece(&mut self, piece: Piece<'_>, to: &mut Incoming<'_>) -> Result<(), Malformed> {
        let index = self.index_of(piece.lane, to);
        let receiver = &mut self.receivers[index];
        let Some(recipient) = receiver.recipient else { return Ok(()) };
        let arena = &mut to.buffers.messages;
        let Receiver { counters, .. } = receiver;
        counters.received.add(to.now, piece.data.len());
        if piece.lane.is_reliable() {
            let deliver = recipient.deliverer(counters, &mut self.events, &mut self.arrivals);
            receiver.reliable.on_piece(piece, arena, deliver)?;
            receiver.credit_due |= receiver.reliable.take_credit();
            self.credit_due |= receiver.credit_due;
            return Ok(());
        }
        let (assembled, packet) = if piece.is_whole() {
            (None, to.packet)
        } else {
            let whole = self.unreliable.add(piece, to.packet, &mut counters.dropped)?;
            let Some((bytes, packet)) = whole else { return Ok(()) };
            (Some(bytes), packet)
        };
        // A lane's messages leave in order, so the packet's number serves as theirs.
        let overtaken =
            piece.lane.delivery() == Delivery::Sequenced && packet < receiver.newest_packet;
        let cost = piece.total + MESSAGE_COST;
        if overtaken || receiver.unread_cost >= RECEIVE_WINDOW_BYTES || !self.unreliable.hold(cost)
        {
            counters.dropped += 1;
            return Ok(());
        }
        receiver.newest_packet = to.packet.max(packet);
        receiver.unread_cost += cost;
        let message = assembled.unwrap_or_else(|| arena.copy(piece.data));
        recipient.deliverer(counters, &mut self.events, &mut self.arrivals)(message);
        Ok(())
    }

    pub fn on_cancel(
        &mut self,
        lane: Lane,
        number_and_total: (u64, usize),
        to: &mut Incoming<'_>,
    ) -> Result<(), Malformed> {
        let index = self.index_of(lane, to);
        let Receiver { recipient: Some(recipient), counters, reliable, credit_due, .. } =
            &mut self.receivers[index]
        else {
            return Ok(());
        };
        let deliver = recipient.deliverer(counters, &mut self.events, &mut self.arrivals);
        reliable.on_cancel(number_and_total, deliver)?;
        *credit_due |= reliable.take_credit();
        self.credit_due |= *credit_due;
        Ok(())
    }

    pub fn on_request(
        &mut self,
        attempt: Attempt,
        total: usize,
        to: &Incoming<'_>,
    ) -> Result<(), Malformed> {
        if !self.first_window.needs_grants {
            return Err(Malformed("the server asks for a grant, which it does not need"));
        }
        let index = self.index_of(attempt.lane, to);
        let receiver = &mut self.receivers[index];
        if receiver.recipient.is_some() {
            return receiver.reliable.on_request(attempt.number, attempt.count, total);
        }
        // It asked before it had heard that an unknown lane needs no grants.
        (receiver.credit_due, self.credit_due) = (true, true);
        Ok(())
    }

    pub fn uploads(&self) -> impl Iterator<Item = &Upload> {
        self.receivers.iter().filter_map(|receiver| receiver.reliable.upload())
    }

    pub fn next_upload_request(&mut self) -> Option<UploadId> {
        let mut uploads = self.receivers.iter_mut().filter_map(|it| it.reliable.upload_mut());
        uploads.find_map(|upload| upload.take_request().then(|| upload.id()))
    }

    /// Grants or revokes an upload with `decide`, and has the sender told.
    pub fn decide_upload(&mut self, id: UploadId, decide: impl FnOnce(&mut Upload)) {
        if let Some(receiver) = self.receivers.iter_mut().find(|it| it.lane == id.lane)
            && let Some(upload) = receiver.reliable.upload_mut().filter(|it| it.id() == id)
        {
            decide(upload);
            (receiver.credit_due, self.credit_due) = (true, true);
        }
    }

    /// Whether a piece belongs to an upload that has lost its grant.
    pub fn has_no_room_for(&self, piece: &Piece<'_>) -> bool {
        let upload = self.find(piece.lane).and_then(|receiver| receiver.reliable.upload());
        upload.is_some_and(|it| it.is_interrupted() && it.id().number == piece.number)
    }

    /// A message of `len` bytes has been read.
    pub fn release(&mut self, lane: Lane, len: usize) {
        let Some(receiver) = self.receivers.iter_mut().find(|other| other.lane == lane) else {
            return;
        };
        if lane.is_reliable() {
            receiver.reliable.release(len);
            receiver.credit_due |= receiver.reliable.take_credit() || receiver.reliable.may_grow();
            self.credit_due |= receiver.credit_due;
        } else {
            receiver.unread_cost -= len + MESSAGE_COST;
            self.unreliable.release(len + MESSAGE_COST);
        }
    }

    pub fn next_event(&mut self) -> Option<ConnectionEvent> {
        rewind(&mut self.events);
        self.events.pop_front()
    }

    pub fn has_arrivals(&self) -> bool {
        !self.arrivals.is_empty()
    }

    pub fn next_arrival(&mut self) -> Option<Arrival> {
        let arrival = self.arrivals.pop_front()?;
        match &arrival {
            Arrival::Payload { bytes, .. } => {
                self.unread_payload_cost -= bytes.len() + MESSAGE_COST
            }
            Arrival::Stream { stream: Stream::Calls, .. } => {}
            Arrival::Stream { stream, bytes } => {
                self.release(Lane::of_stream(*stream), bytes.len())
            }
        }
        Some(arrival)
    }

    pub fn owes_credit(&self) -> bool {
        self.credit_due
    }

    pub fn on_credit_lost(&mut self, lane: Lane) {
        for receiver in self.receivers.iter_mut().filter(|receiver| receiver.lane == lane) {
            (receiver.credit_due, self.credit_due) = (true, true);
        }
    }

    pub fn write_credits(
        &mut self,
        frames: &mut FrameWriter<'_>,
        sent: &mut SentPackets,
        now: Time,
    ) {
        if !self.credit_due {
            return;
        }
        for receiver in self.receivers.iter_mut().filter(|receiver| receiver.credit_due) {
            let lane = receiver.lane;
            let limit = match receiver.recipient {
                Some(_) => receiver.reliable.credit(&mut self.window_growth, now),
                None => u64::MAX,
            };
            if !frames.frame(code::CREDIT, &[lane.code().into(), limit], &[]) {
                return;
            }
            if let Some(upload) = receiver.reliable.upload()
                && let Some((code, attempt)) = upload.verdict()
                && !frames.frame(code, &[lane.code().into(), upload.id().number, attempt], &[])
            {
                return;
            }
            sent.add_frame(SentFrame::Credit { lane });
            receiver.credit_due = false;
        }
        self.credit_due = false;
    }

    pub fn progress(&self, lane: Lane) -> Option<Progress> {
        self.find(lane)?.reliable.progress()
    }

    pub fn fill_stats(&self, lane: Lane, now: Time, stats: &mut ChannelStats) {
        if let Some(Receiver { counters, .. }) = self.find(lane) {
            stats.received_messages = counters.messages;
            stats.received_bytes = counters.received.total();
            stats.received_bytes_per_sec = counters.received.per_sec(now);
            stats.dropped_messages = counters.dropped;
        }
    }
}

impl Recipient {
    fn limit(self, settings: &Settings) -> usize {
        match self {
            Self::Game(_) => settings.max_message_bytes,
            Self::Layer(_) => settings.max_stream_bytes,
            Self::Control => MAX_CONTROL_BYTES,
        }
    }

    fn deliverer<'a>(
        self,
        counters: &'a mut Counters,
        events: &'a mut VecDeque<ConnectionEvent>,
        arrivals: &'a mut VecDeque<Arrival>,
    ) -> impl FnMut(Bytes) + 'a {
        move |bytes| {
            counters.messages += 1;
            match self {
                Self::Game(channel) => {
                    events.push_back(ConnectionEvent::Message(Message::new(channel, bytes)))
                }
                Self::Layer(stream) => arrivals.push_back(Arrival::Stream { stream, bytes }),
                Self::Control => events.push_back(ConnectionEvent::Control(bytes)),
            }
        }
    }
}
