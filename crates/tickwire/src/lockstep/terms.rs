//! What the machines in a room agree on, and what one brings when it asks to join.

use super::types::Types;
use crate::limits::{MAX_LOCAL_PLAYERS, MAX_LOCKSTEP_WAIT, MAX_TICK_RATE};
use crate::transport::text::{check_name, printable};
use crate::{Reason, Wire};

/// The start of the join payload. The last byte is the version of all that lockstep sends.
const GREETING: &[u8] = b"lockstep\x01";

/// All that has to be the same for two machines to simulate alike.
#[derive(Wire, Debug, Clone, PartialEq)]
pub(super) struct Build {
    pub game: String,
    pub version: u32,
    pub id: String,
    pub tick_rate: u32,
    pub input_hash: u64,
    /// `None` if the game does not hand over its state.
    pub state_hash: Option<u64>,
}

/// They are set by whoever opens the room.
#[derive(Wire, Debug, Clone, Copy)]
pub(super) struct Rules {
    pub max_players: u8,
    pub max_spectators: u16,
    pub max_wait_ms: u32,
    /// In ticks; zero for never.
    pub checksum_interval: u32,
    pub allows_late_join: bool,
    pub anyone_pauses: bool,
}

#[derive(Wire, Debug, Clone)]
pub(super) enum RoomChoice {
    Existing(String),
    /// It is opened if need be.
    Any(String),
    New,
}

#[derive(Wire, Debug, Clone)]
pub(super) struct RoomRequest {
    /// `None` for a tool, which only watches.
    pub build: Option<Build>,
    pub rules: Rules,
    pub room: RoomChoice,
    /// Zero for a spectator.
    pub players: u8,
    pub prefers_replay: bool,
    /// It shows a ticket, so its old room counts before `room`.
    pub is_rejoining: bool,
}

/// What a match starts with. A recording does too.
#[derive(Wire, Debug, Clone)]
pub(super) struct MatchSetup {
    pub build: Build,
    pub checksum_interval: u32,
    pub seed: [u64; 2],
    pub settings: Vec<u8>,
    /// The input's type, and the state's if it has one.
    pub schema: Vec<u8>,
}

impl Build {
    pub fn new(game: &str, version: u32, id: &str, tick_rate: u32, types: &Types) -> Self {
        let (input_hash, state_hash) = types.hashes;
        Self { game: game.into(), version, id: id.into(), tick_rate, input_hash, state_hash }
    }

    /// Whether a machine with the other build can join a room that has this one.
    pub fn admit(&self, other: &Self) -> Result<(), Reason> {
        let contrast = |what: &str, room: &dyn std::fmt::Debug, own: &dyn std::fmt::Debug| {
            format!("the room's build has {what} {room:?}, and this one has {own:?}")
        };
        Err(Reason::Incompatible(match other {
            _ if other == self => return Ok(()),
            _ if other.game != self.game => return Err(Reason::WrongGame),
            _ if other.version != self.version => {
                contrast("version", &self.version, &other.version)
            }
            _ if other.id != self.id => contrast("the id", &self.id, &other.id),
            _ if other.tick_rate != self.tick_rate => {
                contrast("a tick rate of", &self.tick_rate, &other.tick_rate)
            }
            _ if other.input_hash != self.input_hash => {
                "the room's build has another type of input".into()
            }
            _ => "the room's build has another type of state".into(),
        }))
    }

    pub fn check(&self) -> Result<(), String> {
        check_name("the game's name", &self.game)?;
        check_name("the build's id", &self.id)?;
        if !(1..=MAX_TICK_RATE).contains(&self.tick_rate) {
            return Err(format!(
                "the tick rate is {}, and must be from 1 to {MAX_TICK_RATE}",
                self.tick_rate
            ));
        }
        Ok(())
    }
}

impl RoomRequest {
    pub fn to_payload(&self) -> Vec<u8> {
        [GREETING, &self.encode().unwrap_or_default()].concat()
    }

    pub fn from_payload(payload: &[u8]) -> Result<Self, Reason> {
        let Some(body) = payload.strip_prefix(GREETING) else {
            return Err(Reason::Incompatible(
                match payload.starts_with(&GREETING[..GREETING.len() - 1]) {
                    true => "the relay has another version of the lockstep protocol".into(),
                    false => "this is a lockstep relay, which takes only sessions".into(),
                },
            ));
        };
        let request = Self::decode(body).map_err(|it| Reason::ProtocolViolation(it.to_string()))?;
        request.check().map(|()| request).map_err(|it| Reason::ProtocolViolation(printable(&it)))
    }

    pub fn check(&self) -> Result<(), String> {
        self.build.iter().try_for_each(Build::check)?;
        if let RoomChoice::Existing(code) | RoomChoice::Any(code) = &self.room {
            check_name("the room's code", code)?;
        }
        let most_players = if self.build.is_some() { MAX_LOCAL_PLAYERS } else { 0 };
        let sizes = [
            ("the number of local players", self.players.into(), most_players),
            (
                "the longest wait in ms",
                self.rules.max_wait_ms as usize,
                MAX_LOCKSTEP_WAIT.as_millis() as usize,
            ),
        ];
        sizes.into_iter().try_for_each(|(what, size, limit)| {
            crate::Error::check_size(what, size, limit).map_err(|it| it.to_string())
        })
    }
}
