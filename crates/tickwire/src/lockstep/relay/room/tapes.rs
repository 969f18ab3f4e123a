//! Taking in each machine's inputs, and sending all of them the match.

use std::time::Duration;

use super::Room;
use crate::lockstep::relay::member::Member;
use crate::lockstep::relay::sequencer::Sequencer;
use crate::lockstep::scribe::Scribe;
use crate::lockstep::tape::Piece;
use crate::transport::Arrival;
use crate::{ClientId, Reason, Server, Time};

impl Room {
    pub fn take_parcels(
        &mut self,
        server: &mut Server,
        client: ClientId,
        now: Time,
    ) -> Result<(), Reason> {
        let Some(connection) = server.connection(client) else { return Ok(()) };
        if let Some(feed) = self.members.get_mut(&client).and_then(|member| member.feed.as_mut()) {
            feed.take_fates(connection);
        }
        while let Some(arrival) = connection.next_arrival() {
            if let Arrival::Parcel { bytes, .. } = arrival {
                self.take_piece(client, Piece::of_parcel(&bytes).map_err(Reason::violation)?, now)?;
            }
        }
        Ok(())
    }

    pub(super) fn take_piece(
        &mut self,
        client: ClientId,
        piece: Piece,
        now: Time,
    ) -> Result<(), Reason> {
        let Some(member) = self.members.get_mut(&client) else { return Ok(()) };
        let game =
            self.game.as_ref().filter(|_| member.feed.is_some() && !member.players.is_empty());
        let game = game.ok_or_else(|| {
            Reason::ProtocolViolation("inputs came from outside the match".into())
        })?;
        let bytes = game.take(member, piece, now).map_err(Reason::violation)?;
        member.bytes.spend(bytes, self.limits.input_bytes_per_sec, "bytes of inputs", now)
    }

    pub fn history_bytes(&self) -> usize {
        self.game.as_ref().map_or(0, |game| game.tape.bytes.len())
    }

    /// If the history is longer than `most_bytes`, keeps half of that, and what a recording lacks.
    pub fn trim_history(&mut self, most_bytes: usize) {
        let Some(Sequencer { tape, .. }) = &mut self.game else { return };
        if tape.bytes.len() > most_bytes {
            let oldest = tape.end() - most_bytes as u64 / 2;
            let recorded = self.scribe.as_ref().map_or(oldest, |(_, written)| *written);
            tape.forget_before(oldest.min(recorded));
            tape.bytes.shrink_to(most_bytes);
        }
    }

    pub(super) fn play(&mut self, server: &mut Server, now: Time) -> Time {
        let Some(game) = &mut self.game else { return Time::NEVER };
        let mut wake = game.seal(&mut self.members, now);
        self.trim_history(self.limits.history_bytes);
        let Some(game) = &self.game else { return wake };
        for (&client, Member { feed, report, .. }) in &mut self.members {
            let Some(feed) = feed else { continue };
            if feed.settled < game.tape.start() {
                server.kick(client, "this machine is further behind than the relay remembers");
                continue;
            }
            if feed.due(&game.tape) <= now {
                server
                    .connection(client)
                    .into_iter()
                    .for_each(|connection| feed.send(&game.tape, report, connection, now));
            }
            wake = wake.min(feed.due(&game.tape).max(now + Duration::from_millis(1)));
        }
        wake
    }

    /// Everyone gets the same last tick.
    pub fn close(&mut self, server: &mut Server, now: Time) {
        self.write_recording(Scribe::finish, now);
        let Some(Sequencer { tape, .. }) = &self.game else { return };
        for (&client, member) in &mut self.members {
            if let Some((feed, connection)) = member
                .feed
                .as_mut()
                .filter(|it| it.settled >= tape.start())
                .zip(server.connection(client))
            {
                feed.hand_over(tape, tape.end(), usize::MAX, connection, now);
            }
        }
    }
}
