//! The events that one client has not acknowledged.

use std::collections::VecDeque;
use std::sync::Arc;

use super::EventRecord;
use crate::limits::{MAX_SIGNAL_BYTES, MAX_WAITING_EVENTS};
use crate::schema::Schema;
use crate::schema::packed::pack;
use crate::transport::{Connection, PayloadKind};

/// The payloads of events that go with one snapshot.
const MAX_PAYLOADS: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Outbox {
    /// Each with its number, ascending.
    waiting: VecDeque<(u64, Arc<EventRecord>)>,
    next_number: u64,
}

impl Outbox {
    pub fn push(&mut self, event: Arc<EventRecord>) {
        if self.waiting.len() == MAX_WAITING_EVENTS {
            self.waiting.pop_front();
        }
        self.waiting.push_back((self.next_number, event));
        self.next_number += 1;
    }

    pub fn forget_before(&mut self, tick: u64) {
        while self.waiting.pop_front_if(|(_, event)| event.tick < tick).is_some() {}
    }

    /// `tag` is one that [`Outbox::send`] gave.
    pub fn acknowledge(&mut self, tag: u64) {
        let (first, span) = (tag >> 16, tag & 0xffff);
        let [from, to] = [first, first + span]
            .map(|end| self.waiting.partition_point(|&(number, _)| number < end));
        self.waiting.drain(from..to);
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Queues all that wait. On a reliable route, each is queued only once.
    pub fn send(&mut self, schema: &Schema, connection: &mut Connection) {
        let (mut waiting, capacity) =
            (self.waiting.iter().peekable(), connection.max_payload_bytes());
        for _ in 0..MAX_PAYLOADS {
            if waiting.peek().is_none() {
                break;
            }
            let mut out = PayloadKind::Events.writer();
            let (first, mut last) = (waiting.peek().map_or(0, |(number, _)| *number), None);
            while out.len() < capacity - MAX_SIGNAL_BYTES - 48
                && let Some((number, event)) = waiting.next()
            {
                out.flag(true);
                match last.replace((*number, event.tick)) {
                    None => [*number, event.tick].into_iter().for_each(|whole| out.number(whole)),
                    Some((before, then)) => [number - before - 1, event.tick - then]
                        .into_iter()
                        .for_each(|step| out.small(step)),
                }
                out.small(event.kind as u64);
                out.small(event.entity.bits());
                pack(&schema.event_signals()[event.kind].layout, event.record.all(), &mut out);
            }
            out.flag(false);
            let span = last.map_or(0, |(last, _)| last + 1 - first);
            connection.send_payload(PayloadKind::Events, first << 16 | span, &out.into_bytes());
        }
        if connection.is_reliable() {
            let sent = self.waiting.len() - waiting.len();
            self.waiting.drain(..sent);
        }
    }
}

#[cfg(test)]
impl Outbox {
    pub fn skip_to(&mut self, number: u64) {
        self.next_number = number;
    }
}
