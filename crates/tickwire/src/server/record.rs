//! Recording a server's game, and sending a recorded one.

use std::io::{self, Write};

use super::Server;
use crate::record::recorder::{Occurrence, Recording, Subject};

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
            let subject =
                Subject { game: self.protocol.name(), tick_rate: self.protocol.tick_rate() };
            let now = self.host.io.now();
            self.recording.capture(
                subject,
                &self.world,
                (self.clock.tick, self.clock.timestamp),
                now,
            );
        }
    }

    /// Sends the world as the snapshot that comes `gap` ticks after the last. Each event has its age.
    pub(crate) fn repeat_snapshot(
        &mut self,
        gap: u64,
        timestamp: Option<i64>,
        events: impl Iterator<Item = (u64, Occurrence)>,
    ) {
        self.clock.skip(gap - 1);
        let tick = self.clock.tick + 1;
        events.for_each(|(age, event)| {
            self.emit_recorded(Occurrence { tick: tick.saturating_sub(age), ..event })
        });
        drop(match timestamp {
            Some(timestamp) => self.step_at(timestamp),
            None => self.step(),
        });
    }
}
