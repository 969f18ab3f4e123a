//! The snapshots that are not yet written, and their events.
//!
//! They wait for up to a second, since a client learns of an event after its snapshot. Then they
//! leave in small blocks, oldest first, so a busy game compresses a little in each tick.

use std::collections::VecDeque;

use super::file::{BLOCK_BYTES, FLUSH_INTERVAL};
use crate::Time;
use crate::event::EventRecord;
use crate::limits::MAX_WAITING_EVENTS;
use crate::schema::Schema;
use crate::wire::bits::BitWriter;
use crate::wire::bytes::{put_prefixed, put_varint};
use crate::wire::table::zigzag;

/// A game that runs faster than real time writes before its second is up.
const MAX_WAITING_BYTES: usize = 4 << 20;
/// What an event counts for in a block.
const EVENT_BYTES: usize = 16;

struct Frame {
    tick: u64,
    timestamp: Option<i64>,
    rows: Vec<u8>,
    events: Vec<EventRecord>,
    captured: Time,
}

#[derive(Default)]
pub(super) struct FrameQueue {
    frames: VecDeque<Frame>,
    /// Of all their rows.
    bytes: usize,
    early_events: Vec<EventRecord>,
}

impl FrameQueue {
    pub fn push(&mut self, tick: u64, timestamp: Option<i64>, rows: Vec<u8>, now: Time) {
        let events = self.early_events.extract_if(.., |event| event.tick <= tick).collect();
        self.bytes += rows.len();
        self.frames.push_back(Frame { tick, timestamp, rows, events, captured: now });
    }

    pub fn add_event(&mut self, event: EventRecord) {
        let index = self.frames.partition_point(|frame| frame.tick < event.tick);
        let events = self.frames.get_mut(index).map_or(&mut self.early_events, |it| &mut it.events);
        if events.len() < 16 * MAX_WAITING_EVENTS {
            events.push(event);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// Whether the oldest has to be written. It waits for fewer than `most_ticks`.
    pub fn is_due(&self, now: Time, most_ticks: u64) -> bool {
        self.frames.front().zip(self.frames.back()).is_some_and(|(oldest, newest)| {
            now - oldest.captured >= FLUSH_INTERVAL
                || newest.tick - oldest.tick >= most_ticks
                || self.bytes > MAX_WAITING_BYTES
        })
    }

    /// The oldest as the content of a block, with the tick of its last.
    pub fn take_block(&mut self, schema: &Schema) -> Option<(u64, Vec<u8>)> {
        let mut size = 0;
        let fills = |frame: &Frame| {
            size += frame.rows.len() + EVENT_BYTES * frame.events.len();
            size >= BLOCK_BYTES
        };
        let last = self.frames.iter().position(fills).or(self.frames.len().checked_sub(1))?;
        let (last_tick, mut content) = (self.frames[last].tick, Vec::new());
        for Frame { tick, timestamp, rows, events, .. } in self.frames.drain(..=last) {
            self.bytes -= rows.len();
            put_varint(&mut content, 2 * (last_tick - tick) + u64::from(timestamp.is_some()));
            if let Some(time) = timestamp {
                put_varint(&mut content, zigzag(time));
            }
            put_prefixed(&mut content, &rows);
            let mut packed = BitWriter::default();
            packed.small(events.len() as u64);
            events.iter().for_each(|event| event.put(tick, schema, &mut packed));
            put_prefixed(&mut content, &packed.into_bytes());
        }
        Some((last_tick, content))
    }
}
