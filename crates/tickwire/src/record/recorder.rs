//! Writing a recording of a snapshot game, for a server or a client.

use std::io::{self, Write};

use super::file::{BlockWriter, FLUSH_INTERVAL, Kind, tag};
use super::frame::Rows;
use crate::Time;
use crate::event::{Event, EventRecord};
use crate::limits::MAX_WAITING_EVENTS;
use crate::schema::{Entity, Schema};
use crate::wire::bits::BitWriter;
use crate::wire::bytes::{put_prefixed, put_varint};
use crate::wire::table::zigzag;
use crate::world::{Warning, World};

/// The seconds between the places from which playing can start.
const KEY_SECS: u64 = 10;
/// A game that runs faster than real time writes before its second is up.
const BLOCK_BYTES: usize = 4 << 20;

/// The game that a recording is of.
pub(crate) struct RecordedGame<'a> {
    pub game: &'a str,
    pub tick_rate: u32,
    /// Whether an entity of the world is the server's.
    pub has: &'a dyn Fn(Entity) -> bool,
}

struct Frame {
    tick: u64,
    timestamp: Option<i64>,
    rows: Vec<u8>,
    events: Vec<EventRecord>,
}

struct Recorder {
    file: BlockWriter,
    /// `None` until the opening is written.
    schema: Option<Schema>,
    rows: Rows,
    /// Not yet written. A client learns of an event after its snapshot, and may still find that here.
    frames: Vec<Frame>,
    early_events: Vec<EventRecord>,
    waiting_since: Time,
    starts_with_key: bool,
    next_key: u64,
    newest: u64,
}

/// A recording, if one is being made.
#[derive(Default)]
pub(crate) struct Recording {
    recorder: Option<Box<Recorder>>,
    /// What ended it early, until the game stops it.
    failure: Option<io::Error>,
}

impl Recording {
    pub fn start(out: impl Write + Send + 'static) -> Self {
        let recorder = Recorder {
            file: BlockWriter::new(out, Kind::Snapshots),
            schema: None,
            rows: Rows::default(),
            frames: Vec::new(),
            early_events: Vec::new(),
            waiting_since: Time::NEVER,
            starts_with_key: false,
            next_key: 0,
            newest: 0,
        };
        Self { recorder: Some(Box::new(recorder)), failure: None }
    }

    pub fn is_on(&self) -> bool {
        self.recorder.is_some()
    }

    pub fn event(&mut self, event: EventRecord) {
        let Some(recorder) = &mut self.recorder else { return };
        let frame = recorder.frames.iter_mut().find(|frame| frame.tick >= event.tick);
        let events = frame.map_or(&mut recorder.early_events, |frame| &mut frame.events);
        if events.len() < 16 * MAX_WAITING_EVENTS {
            events.push(event);
        }
    }

    /// Takes an event that a client has shown. One tick's value of a component is left out.
    pub fn shown_event(&mut self, event: &Event, schema: &Schema) {
        let Event { tick, entity, signal, record, .. } = event;
        if self.is_on() && signal.description.is_event() {
            let mut kinds = schema.event_signals().iter();
            if let Some(kind) = kinds.position(|it| it.description.name() == event.name()) {
                self.event(EventRecord {
                    tick: tick.get(),
                    kind,
                    entity: *entity,
                    record: record.clone(),
                });
            }
        }
    }

    pub fn capture(
        &mut self,
        game: RecordedGame<'_>,
        world: &World,
        (tick, timestamp): (u64, Option<i64>),
        now: Time,
    ) {
        self.attempt(world, |recorder| recorder.capture(game, world, tick, timestamp, now));
    }

    pub fn flush_if_due(&mut self, world: &World, now: Time) {
        if self.recorder.as_ref().is_some_and(|it| now - it.waiting_since >= FLUSH_INTERVAL) {
            self.attempt(world, Recorder::flush);
        }
    }

    fn attempt(&mut self, world: &World, work: impl FnOnce(&mut Recorder) -> io::Result<()>) {
        if let Some(Err(error)) = self.recorder.as_deref_mut().map(work) {
            world.warn(Warning::RecordingFailed(error.to_string()));
            (self.recorder, self.failure) = (None, Some(error));
        }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        let Some(mut recorder) = self.recorder.take().filter(|it| it.schema.is_some()) else {
            return self.failure.take().map_or(Ok(()), Err);
        };
        recorder.flush()?;
        recorder.file.write(tag::END, recorder.newest, &[])
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if let Err(error) = self.finish() {
            tracing::warn!(%error, "the end of a recording is lost");
        }
    }
}

impl Recorder {
    fn capture(
        &mut self,
        game: RecordedGame<'_>,
        world: &World,
        tick: u64,
        timestamp: Option<i64>,
        now: Time,
    ) -> io::Result<()> {
        match &self.schema {
            Some(schema) if schema != world.schema() || tick < self.newest => return Ok(()),
            Some(_) => {}
            None => {
                let mut opening = Vec::new();
                put_prefixed(&mut opening, game.game.as_bytes());
                put_varint(&mut opening, game.tick_rate.into());
                put_prefixed(&mut opening, &world.schema().to_bytes());
                self.file.write(tag::OPENING, tick, &opening)?;
                self.schema = Some(world.schema().clone());
            }
        }
        let is_key = tick >= self.next_key;
        if is_key || self.frames.iter().map(|it| it.rows.len()).sum::<usize>() > BLOCK_BYTES {
            self.flush()?;
        }
        if is_key {
            (self.rows, self.starts_with_key) = (Rows::default(), true);
            self.next_key = tick + KEY_SECS * u64::from(game.tick_rate);
        }
        let mut rows = BitWriter::default();
        self.rows.put(world, game.has, &mut rows);
        let events = self.early_events.extract_if(.., |event| event.tick <= tick).collect();
        self.frames.push(Frame { tick, timestamp, rows: rows.into_bytes(), events });
        (self.newest, self.waiting_since) = (tick, self.waiting_since.min(now));
        Ok(())
    }

    /// A key has the tick of its only frame, and any other block that of its last.
    fn flush(&mut self) -> io::Result<()> {
        let (frames, Some(schema)) = (std::mem::take(&mut self.frames), &self.schema) else {
            return Ok(());
        };
        self.waiting_since = Time::NEVER;
        let keys = usize::from(std::mem::take(&mut self.starts_with_key));
        for (tag, frames) in [(tag::KEY, &frames[..keys]), (tag::TICKS, &frames[keys..])] {
            let (Some(last), mut content) = (frames.last(), Vec::new()) else { continue };
            for Frame { tick, timestamp, rows, events } in frames {
                put_varint(&mut content, 2 * (last.tick - tick) + u64::from(timestamp.is_some()));
                timestamp.iter().for_each(|&time| put_varint(&mut content, zigzag(time)));
                put_prefixed(&mut content, rows);
                let mut packed = BitWriter::default();
                packed.small(events.len() as u64);
                events.iter().for_each(|event| event.put(*tick, schema, &mut packed));
                put_prefixed(&mut content, &packed.into_bytes());
            }
            self.file.write(tag, last.tick, &content)?;
        }
        Ok(())
    }
}
