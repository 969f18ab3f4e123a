//! Recording a server's game, and sending a recorded one.

use std::io::{self, Write};

use super::Server;
use crate::Tick;
use crate::record::recorder::{Occurrence, Recording, Subject};
use crate::record::{Cue, Playback, RecordingError};

impl Server {
    /// Writes each snapshot from now on to a [recording](crate::record): the whole world, hidden and
    /// owner-only data included, and the events. If writing fails, that raises a warning and ends it.
    pub fn record(&mut self, file: impl Write + Send + 'static) {
        self.recording = Recording::start(file);
    }

    /// Ends the recording. Dropping the server does so too, but can't tell of a failure.
    pub fn stop_recording(&mut self) -> io::Result<()> {
        self.recording.finish()
    }

    pub(super) fn record_snapshot(&mut self) {
        if self.recording.is_on() && self.has_own_schema() {
            self.emitted
                .iter()
                .filter_map(|it| it.for_recording())
                .for_each(|it| self.recording.event(it));
            let subject = Subject {
                game: self.protocol.name(),
                tick_rate: self.protocol.tick_rate(),
                has: &|_| true,
            };
            let now = self.host.io.now();
            self.recording.capture(
                subject,
                &self.world,
                (self.clock.tick, self.clock.timestamp),
                now,
            );
        }
    }
}

impl Playback {
    /// Has a server with the recording's [protocol](Self::protocol) send the next snapshot now, with its
    /// events. The caller keeps the pace, by [`peek`](Self::peek).
    pub fn serve(&mut self, server: &mut Server) -> Result<Option<Tick>, RecordingError> {
        let Some(Cue { tick: recorded, gap, timestamp, events }) = self.cue()? else {
            return Ok(None);
        };
        self.advance(server.world_mut())?;
        server.clock.skip(gap - 1);
        for event in events {
            let tick = (server.clock.tick + 1).saturating_sub(recorded - event.tick);
            server.emit_recorded(Occurrence { tick, ..event });
        }
        drop(match timestamp {
            Some(timestamp) => server.step_at(timestamp),
            None => server.step(),
        });
        Ok(Some(Tick::new(recorded)))
    }
}
