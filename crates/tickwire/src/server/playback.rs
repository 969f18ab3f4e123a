//! Sending a recorded game.

use super::Server;
use crate::Tick;
use crate::record::{Playback, RecordingError};

impl Playback {
    /// Has a server with the recording's [protocol](Self::protocol) send the next snapshot now, with its
    /// events. The caller keeps the pace, by [`peek`](Self::peek).
    pub fn serve(&mut self, server: &mut Server) -> Result<Option<Tick>, RecordingError> {
        let Some(recorded) = self.next_recorded_tick()? else { return Ok(None) };
        let tick = Tick::new(recorded.tick);
        self.advance(server.world_mut())?;
        server.step_recorded(recorded);
        Ok(Some(tick))
    }
}
