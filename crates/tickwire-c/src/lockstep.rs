//! A lockstep session's lobby and turns.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use tickwire::lockstep::{Player, PlayerId, Session, SessionBuilder, Turn};
use tickwire::schema::Value;

use crate::foreign::{self, SetIfSome, Text, required, tw_out, unless_zero};
use crate::game::Game;
use crate::handle::{tw_handle, with};
use crate::state::{ForeignState, StateStorage};
use crate::status::{Failure, Filled, Outcome, Success, tw_status};
use crate::table::{TW_INPUT, tw_protocol};

pub(crate) type MatchSession = Session<Value, ForeignState>;
pub(crate) type MatchBuilder = SessionBuilder<Value, ForeignState>;

pub(crate) struct Match {
    pub session: MatchSession,
    keeping: StateStorage,
    turn: Option<Turn<Value>>,
    /// What the last turn points at.
    players: Vec<tw_player>,
    left: Vec<u8>,
    settings: Option<Vec<u8>>,
}

/// One player in one turn.
#[repr(C)]
pub struct tw_player {
    /// Its number, which is the same on every machine. Each newcomer gets the lowest that is free, from 0.
    id: u8,
    /// This is its first tick, or its first since it came back.
    is_new: bool,
    /// It is new, and is the player who had this number until it was dropped.
    is_returning: bool,
    /// Its input did not reach the relay in time, and was made up.
    is_missing: bool,
    name: [c_char; 68],
    reserved: [u64; 2],
}

/// One tick of a match. All of it is the same on every machine, but for `is_replay` and `is_confirmed`.
/// Its pointers are good until the next `tw_next_turn`.
#[repr(C)]
pub struct tw_turn {
    /// The first is number 1. Set the game up in that one, so that a late joiner does the same.
    tick: u64,
    /// How long it lasts, in seconds.
    dt: f32,
    /// It has run here before, or runs only to catch up. Play no sound in it.
    is_replay: bool,
    /// Its inputs are the real ones, and not guesses.
    is_confirmed: bool,
    /// By number.
    players: *const tw_player,
    player_count: usize,
    /// Those who have just gone. Deal with them first, since a newcomer may have the same number.
    left: *const u8,
    left_count: usize,
    /// What the master gave to `tw_start`.
    settings: *const u8,
    settings_size: usize,
    reserved: [u64; 4],
}

/// One player in a room. This changes whenever news arrives, so it is for menus and not for the step.
#[repr(C)]
pub struct tw_participant {
    id: u8,
    is_ready: bool,
    /// False for one that was dropped, and whose number is kept in case it comes back.
    is_connected: bool,
    /// It plays at this machine.
    is_local: bool,
    is_master: bool,
    name: [c_char; 67],
    reserved: [u64; 2],
}

/// A name has 64 bytes at most, unless a strange relay gave it characters that had to be escaped.
fn name<const N: usize>(text: &str) -> [c_char; N] {
    let kept = &text.as_bytes()[..text.floor_char_boundary(N - 1)];
    std::array::from_fn(|at| kept.get(at).map_or(0, |&byte| byte as c_char))
}

impl From<&Player<Value>> for tw_player {
    fn from(player: &Player<Value>) -> Self {
        Self {
            id: player.id().get(),
            is_new: player.is_new(),
            is_returning: player.is_returning(),
            is_missing: player.is_missing(),
            name: name(player.name()),
            reserved: [0; 2],
        }
    }
}

impl Match {
    pub fn new(
        protocol: &tw_protocol,
        game: &Game,
        start: impl FnOnce(MatchBuilder) -> Outcome<MatchSession>,
    ) -> Outcome<Self> {
        let input = game
            .only(TW_INPUT, "the input")?
            .ok_or_else(|| Failure::argument("a lockstep game needs a `TW_INPUT` type"))?;
        let keeping = StateStorage::new(protocol, game)?;
        let builder = Session::builder(protocol.name.get("the protocol's name")?)
            .version(protocol.version)
            .input_type(input.codec.ty().clone())
            .set_if_some(keeping.state_type(), MatchBuilder::state_type)
            .set_if_some(unless_zero(protocol.tick_rate), MatchBuilder::tick_rate)
            .set_if_some(protocol.build_id.optional("build_id")?, MatchBuilder::build_id);
        Ok(Self {
            session: start(builder)?,
            keeping,
            turn: None,
            players: Vec::new(),
            left: Vec::new(),
            settings: None,
        })
    }

    /// They are empty if the match started by itself.
    pub fn settings(&mut self) -> &[u8] {
        if self.settings.is_none() {
            self.settings = self.session.settings().map(Result::unwrap_or_default);
        }
        self.settings.as_deref().unwrap_or_default()
    }

    fn turn(&self) -> Outcome<&Turn<Value>> {
        self.turn.as_ref().ok_or_else(|| {
            Failure::not_allowed("no turn is running: call this after `tw_next_turn` has given one")
        })
    }

    fn describe(&mut self, turn: &Turn<Value>) -> tw_turn {
        self.players = turn.players().iter().map(tw_player::from).collect();
        self.left = turn.left().iter().map(|player| player.get()).collect();
        let settings = std::ptr::from_ref(self.settings());
        tw_turn {
            tick: turn.tick().get(),
            dt: turn.dt(),
            is_replay: turn.is_replay(),
            is_confirmed: turn.is_confirmed(),
            players: self.players.as_ptr(),
            player_count: self.players.len(),
            left: self.left.as_ptr(),
            left_count: self.left.len(),
            settings: settings.cast(),
            settings_size: settings.len(),
            reserved: [0; 4],
        }
    }
}

fn with_match<T: Success>(
    session: tw_handle,
    body: impl FnOnce(&mut Match) -> Outcome<T>,
) -> tw_status {
    with(session, |peer| body(peer.end.session()?))
}

/// Gives the next turn if it is due. Run the game's step on each, until this returns `TW_NONE`.
///
/// `state` is the game's `TW_STATE` struct, or what its `save`, `load` and `checksum` take, or else null. This may
/// put another state in its place, for a rollback or a late join, so change it only in the step.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_next_turn(
    session: tw_handle,
    state: *mut c_void,
    turn: Option<&mut MaybeUninit<tw_turn>>,
) -> tw_status {
    with(session, |peer| {
        let (game, out) = (peer.end.session()?, required(turn, "turn")?);
        // SAFETY: the header asks for the game's state.
        let (turn, unsaved) =
            unsafe { game.keeping.lend(state, |state| game.session.next_tick(state)) }?;
        if let Some(failure) = unsaved {
            peer.misfits.raise(
                String::new(),
                format!("the state can be neither compared nor sent: {}", failure.message),
            );
        }
        game.turn = turn.inspect(|turn| _ = out.write(game.describe(turn)));
        Ok(game.turn.is_some())
    })
}

fn read_input(
    session: tw_handle,
    player: u8,
    out: tw_out,
    pick: fn(&Player<Value>) -> &Value,
) -> tw_status {
    with(session, |peer| {
        let entry = peer.game.entry(out.name()?)?.playing(&[TW_INPUT], "the input")?;
        let player = peer.end.session()?.turn()?.player(PlayerId::new(player));
        Ok(peer.misfits.deliver(entry, player.map(pick), out)? != Filled::Nothing)
    })
}

/// Copies what a player does in this turn, or gives `TW_NONE` if it is not playing.
#[unsafe(no_mangle)]
pub extern "C" fn tw_get_input(session: tw_handle, player: u8, input: tw_out) -> tw_status {
    read_input(session, player, input, Player::input)
}

/// The same for the turn before.
#[unsafe(no_mangle)]
pub extern "C" fn tw_get_previous_input(
    session: tw_handle,
    player: u8,
    input: tw_out,
) -> tw_status {
    read_input(session, player, input, Player::previous_input)
}

/// In a turn: a number below `end`, or any if that is zero. It is the same on every machine and in every release.
#[unsafe(no_mangle)]
pub extern "C" fn tw_random(
    session: tw_handle,
    end: u32,
    number: Option<&mut MaybeUninit<u32>>,
) -> tw_status {
    with_match(session, |game| {
        let (out, random) = (required(number, "number")?, game.turn()?.random());
        out.write(if end == 0 { random.bits() as u32 } else { random.below(end as usize) as u32 });
        Ok(())
    })
}

/// Tells of the room's players, from `index` 0 up, and gives `TW_NONE` after the last.
#[unsafe(no_mangle)]
pub extern "C" fn tw_get_participant(
    session: tw_handle,
    index: usize,
    participant: Option<&mut MaybeUninit<tw_participant>>,
) -> tw_status {
    with_match(session, |game| {
        let (out, lobby) = (required(participant, "participant")?, game.session.lobby());
        let Some(player) = lobby.players().get(index) else { return Ok(false) };
        out.write(tw_participant {
            id: player.id.get(),
            is_ready: player.is_ready,
            is_connected: player.is_connected,
            is_local: lobby.local_players().contains(&player.id),
            is_master: lobby.master() == Some(player.id),
            name: name(&player.name),
            reserved: [0; 2],
        });
        Ok(true)
    })
}

/// Says whether this machine's players are ready for the match to start.
#[unsafe(no_mangle)]
pub extern "C" fn tw_set_ready(session: tw_handle, is_ready: bool) -> tw_status {
    with_match(session, |game| Ok(game.session.set_ready(is_ready)?))
}

/// On the master: starts the match once all the others are ready. Every turn has the settings, which Rust reads as
/// a `Vec<u8>`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_start(
    session: tw_handle,
    settings: *const c_void,
    size: usize,
) -> tw_status {
    with_match(session, |game| {
        // SAFETY: the header asks for that many bytes.
        let settings = unsafe { foreign::slice::<u8>(settings.cast(), size, "settings") }?;
        Ok(game.session.start(&settings.to_vec())?)
    })
}

/// On the master: removes a player's machine from the room.
#[unsafe(no_mangle)]
pub extern "C" fn tw_kick_player(session: tw_handle, player: u8, explanation: Text) -> tw_status {
    with_match(session, |game| {
        Ok(game.session.kick(PlayerId::new(player), explanation.get("explanation")?)?)
    })
}
