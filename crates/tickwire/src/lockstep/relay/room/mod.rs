//! A room: what it holds, and the order in which its parts are served.

mod orders;
mod recording;
mod roster;
mod tapes;

use self::roster::Absentee;
use super::RelayEvent;
use super::builder::Limits;
use super::inquiry::Inquiry;
use super::newcomers::Collection;
use super::sequencer::{Members, Sequencer};
use crate::lockstep::message::{CONTROL, ToSession, pack};
use crate::lockstep::scribe::Scribe;
use crate::lockstep::terms::{Build, Rules};
use crate::{Ban, ClientId, Server, Time};

pub(super) struct Room {
    code: String,
    build: Build,
    rules: Rules,
    limits: Limits,
    pub opener: Ban,
    /// In the order in which they came.
    pub members: Members,
    absentees: Vec<Absentee>,
    /// The dropped machines that hold no place in a match, and until when their tickets lead here.
    dropped: Vec<(ClientId, Time)>,
    pub game: Option<Sequencer>,
    pub collection: Option<Collection>,
    pub inquiry: Option<Inquiry>,
    /// With how much of the tape it has.
    scribe: Option<(Scribe, u64)>,
    has_new_roll: bool,
    next_roll: Time,
    pub wake: Time,
    pub events: Vec<RelayEvent>,
}

/// A machine that has no room for it has stopped reading.
pub(super) fn tell(
    server: &mut Server,
    clients: impl IntoIterator<Item = ClientId>,
    message: &ToSession,
) {
    if let Err(error) = server.send_to(clients, CONTROL, pack(message)) {
        error
            .failures()
            .iter()
            .for_each(|(client, error)| _ = server.kick(*client, &error.to_string()));
    }
}

impl Room {
    pub fn new(code: &str, build: Build, rules: Rules, limits: Limits, opener: Ban) -> Self {
        Self {
            code: code.into(),
            build,
            rules,
            limits,
            opener,
            members: Members::default(),
            absentees: Vec::new(),
            dropped: Vec::new(),
            game: None,
            collection: None,
            inquiry: None,
            scribe: None,
            has_new_roll: false,
            next_roll: Time::ZERO,
            wake: Time::ZERO,
            events: Vec::new(),
        }
    }

    pub fn serve(&mut self, server: &mut Server, now: Time) {
        let wakes = [
            self.review_roster(server, now),
            self.review_collection(server, now),
            self.review_inquiry(server, now),
            self.play(server, now),
        ];
        self.wake = wakes.into_iter().fold(now + crate::record::file::FLUSH_INTERVAL, Time::min);
        self.write_recording(|scribe| scribe.flush_if_due(now), now);
        if self.is_deserted() {
            self.write_recording(Scribe::finish, now);
        }
    }
}
