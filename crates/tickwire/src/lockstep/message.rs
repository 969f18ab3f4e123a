//! What a session and its relay say to each other reliably, beside the tapes.

use super::PlayerId;
use super::error::Finding;
use super::terms::{Opening, Rules};
use crate::{Channel, Priority, Protocol, ProtocolError, Wire};

pub(super) const CONTROL: Channel = Channel::ordered(1).with_priority(Priority::High);
/// The part of a tape that is too much for parcels.
pub(super) const TAPE: Channel = Channel::ordered(2);
/// States on their way to the relay, which must not hold up a pause.
pub(super) const STATES: Channel = Channel::ordered(3).with_priority(Priority::Low);

/// How far a relay's limit on messages lies above its limit on a state, which is how a session learns
/// that. It is room for the settings, and for the players that travel with a state.
pub(super) const ROOM_BESIDE_STATE: usize = crate::limits::MAX_SETTINGS_BYTES + 1024;

pub(super) fn protocol(game: &str, version: u32) -> Result<Protocol, ProtocolError> {
    let mut protocol = Protocol::builder(game)
        .version(version)
        .channel(CONTROL)
        .channel(TAPE)
        .channel(STATES)
        .build()?;
    protocol.is_lockstep = true;
    Ok(protocol)
}

#[derive(Wire, Debug)]
pub(super) enum ToRelay {
    Ready(bool),
    Start {
        settings: Vec<u8>,
        schema: Vec<u8>,
    },
    Pause(bool),
    Kick(PlayerId, String),
    Message(Vec<u8>),
    /// Two bytes each. `first` counts checksums, not ticks.
    Checksums {
        first: u64,
        sums: Vec<u8>,
    },
    /// A keyframe with its place on the tape, or `None` if the game can't save.
    Save(Option<(u64, Vec<u8>)>),
    /// The state after a tick, if it is still kept.
    Evidence(Option<Vec<u8>>),
    Finding(Option<Finding>),
}

#[derive(Wire, Debug)]
pub(super) enum ToSession {
    Welcome {
        room: String,
        players: Vec<PlayerId>,
        rules: Rules,
        roll: Roll,
    },
    Roll(Roll),
    /// The tape follows from the keyframe's place, or from its start. The relay waits for the first inputs
    /// of those for whom it `is_fresh`.
    Begin {
        opening: Opening,
        is_fresh: bool,
        keyframe: Option<Vec<u8>>,
    },
    /// By whom, or `None` when the match goes on.
    Paused(Option<PlayerId>),
    Message {
        from: Option<PlayerId>,
        name: String,
        bytes: Vec<u8>,
    },
    AskSave,
    AskEvidence(u64),
    /// Compare your state after a tick with this one.
    Examine(u64, Vec<u8>),
    Desync {
        tick: u64,
        sides: [Vec<PlayerId>; 2],
        finding: Option<Finding>,
    },
}

/// Who is in a room.
#[derive(Wire, Debug, Default)]
pub(super) struct Roll {
    /// Ascending.
    pub seats: Vec<Seat>,
    pub master: Option<PlayerId>,
    pub spectators: u16,
}

#[derive(Wire, Debug)]
pub(super) struct Seat {
    pub player: PlayerId,
    pub name: String,
    pub is_ready: bool,
    pub is_connected: bool,
}

/// No message has a range, so each can be packed.
pub(super) fn pack(message: &impl Wire) -> Vec<u8> {
    message.encode().unwrap_or_default()
}
