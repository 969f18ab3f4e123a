//! Recording what a client gets.

use std::io::{self, Write};

use super::Client;
use crate::Event;
use crate::record::recorder::{Occurrence, Recording, Subject};

impl Client {
    /// Writes the world from now on to a [recording](crate::record), as the server sends it and with the
    /// events that the game takes. If writing fails, that raises a warning and ends it.
    pub fn record(&mut self, file: impl Write + Send + 'static) {
        self.recording = Recording::start(file);
    }

    /// Ends the recording. Dropping the client does so too, but can't tell of a failure.
    pub fn stop_recording(&mut self) -> io::Result<()> {
        self.recording.finish()
    }

    /// The world must hold the server's state, with nothing predicted.
    pub(super) fn record_snapshot(&mut self) {
        let stamp =
            self.latest_tick().filter(|_| self.recording.is_on()).zip(self.server_tick_rate());
        let Some(((tick, tick_rate), admission)) = stamp.zip(self.dialer.admission.as_ref()) else {
            return;
        };
        let has = &|entity| self.state.receiver.confirmed_tick(entity).is_some();
        let subject = Subject { game: &admission.server.game, tick_rate, has };
        let stamp = (tick.get(), self.timestamp());
        self.recording.capture(subject, &self.state.world, stamp, self.dialer.io.now());
    }

    pub(super) fn record_event(&mut self, Event { tick, entity, signal, record, .. }: &Event) {
        let mut kinds = self.world().schema().event_signals().iter();
        let is_wanted = self.recording.is_on() && signal.description.is_event();
        if let Some(kind) =
            kinds.position(|it| is_wanted && it.description.name() == signal.description.name())
        {
            self.recording.event(Occurrence {
                tick: tick.get(),
                kind,
                entity: *entity,
                record: record.clone(),
            });
        }
    }
}
