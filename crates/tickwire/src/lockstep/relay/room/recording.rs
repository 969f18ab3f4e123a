//! The relay's own recording of a room's match. If it fails, the match goes on.

use std::io::Write;

use super::MatchRoom;
use crate::Time;
use crate::lockstep::relay::RelayEvent;
use crate::lockstep::replay_writer::ReplayWriter;

impl MatchRoom {
    pub fn record(&mut self, file: impl Write + Send + 'static) -> bool {
        let is_whole = self.game.as_ref().is_none_or(|game| game.stream.start() == 0);
        self.replay_writer =
            is_whole.then(|| (ReplayWriter::new(file), 0)).or(self.replay_writer.take());
        is_whole
    }

    /// Brings the recording up to date, and does `then` to it.
    pub(super) fn write_recording(
        &mut self,
        then: impl FnOnce(&mut ReplayWriter) -> std::io::Result<()>,
        now: Time,
    ) {
        let Some(((replay_writer, written), game)) =
            self.replay_writer.as_mut().zip(self.game.as_ref().filter(|it| it.ticks > 0))
        else {
            return;
        };
        let write = || {
            if *written == 0 {
                replay_writer.open(&game.setup, 0)?;
            }
            let new = game.stream.from(std::mem::replace(written, game.stream.end()));
            if new.is_empty() { Ok(()) } else { replay_writer.add(new, game.ticks, now) }
                .and_then(|()| then(replay_writer))
        };
        if let Err(error) = write() {
            self.replay_writer
                .take()
                .into_iter()
                .for_each(|(replay_writer, _)| replay_writer.abandon());
            self.events.push(RelayEvent::RecordingFailed {
                room: self.code.clone(),
                cause: error.to_string(),
            });
        }
    }
}
