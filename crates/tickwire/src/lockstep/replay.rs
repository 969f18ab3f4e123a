//! Playing a recording of a match.

use std::fmt;
use std::io::{Read, Seek};
use std::sync::Arc;

use super::reader::{InputDecoder, InputReader, Keyframe};
use super::state::{self, Backup};
use super::terms::MatchSetup;
use super::types::Types;
use super::{State, Turn};
use crate::record::RecordingError;
use crate::record::file::{BlockReader, Kind, tag};
use crate::schema::Schema;
use crate::{Tick, Wire};

/// A recording of a match, which hands out the same turns as its session did.
///
/// Only a build that simulates as that one did ends in the same state. [`game_version`](Self::game_version) and
/// [`build_id`](Self::build_id) tell which it was.
pub struct Replay<I, S = ()> {
    file: BlockReader,
    setup: Arc<MatchSetup>,
    reader: InputReader<I>,
    next_block: usize,
    /// Whether the saved states in it have this build's type.
    can_load: bool,
    /// The state that the game first brought, once it has.
    initial: Option<Option<Backup<S>>>,
    target: u64,
}

fn damaged(cause: impl fmt::Display) -> RecordingError {
    RecordingError::Damaged(cause.to_string())
}

impl<I: Wire, S: State> Replay<I, S> {
    /// Reads the setup, and checks that its inputs have this type.
    pub fn open(file: impl Read + Seek + Send + 'static) -> Result<Self, RecordingError> {
        let mut file = BlockReader::open(file, Kind::Lockstep)?;
        let setup = MatchSetup::decode(&file.opening()?).map_err(damaged)?;
        setup.build.check().map_err(damaged)?;
        let mismatch = |cause: &dyn fmt::Display| RecordingError::Mismatch(cause.to_string());
        let theirs = Schema::from_bytes(&setup.schema).map_err(damaged)?;
        let types = Types::new::<I, S>(None, None).map_err(|it| mismatch(&it))?;
        let differences = theirs.differences(&types.schema);
        if let Some(difference) = differences.iter().find(|it| it.path.starts_with("Input")) {
            let path = difference.path.escape_debug();
            return Err(mismatch(&format_args!(
                "the recording has another type of input: `{path}` differs"
            )));
        }
        let reader = InputReader::new(InputDecoder::new(&types.input, setup.build.tick_rate));
        let can_load = differences.is_empty();
        Ok(Self {
            file,
            setup: setup.into(),
            reader,
            next_block: 1,
            can_load,
            initial: None,
            target: 0,
        })
    }

    /// The name of the game.
    pub fn game(&self) -> &str {
        &self.setup.build.game
    }

    /// The [version](super::SessionBuilder::version) that made it.
    pub fn game_version(&self) -> u32 {
        self.setup.build.version
    }

    /// The [id](super::SessionBuilder::build_id) of that build.
    pub fn build_id(&self) -> &str {
        &self.setup.build.id
    }

    /// Its ticks in a second.
    pub fn tick_rate(&self) -> u32 {
        self.setup.build.tick_rate
    }

    /// Its first tick, which is 1 unless it began in the middle of the match.
    pub fn first_tick(&self) -> Tick {
        Tick::new(self.file.blocks[0].tick.saturating_add(1))
    }

    /// Its last tick.
    pub fn last_tick(&self) -> Tick {
        Tick::new(self.file.last_tick())
    }

    /// The tick that ran last.
    pub fn tick(&self) -> Tick {
        Tick::new(self.reader.tick_inputs.ticks)
    }

    /// False if its writer crashed, or is still at work.
    pub fn is_finished(&self) -> bool {
        self.file.is_finished()
    }

    /// The next tick, or `None` at the end. The caller keeps the pace. At first, `state` must be as it
    /// was before the match.
    pub fn next_tick(&mut self, state: &mut S) -> Result<Option<Turn<I>>, RecordingError> {
        self.begin(state)?;
        loop {
            if let Some(tick_inputs) = self.reader.next()? {
                let is_replay = tick_inputs.ticks <= self.target;
                return Ok(Some(Turn::new(tick_inputs, &self.setup, is_replay, true)));
            }
            let Some((block, bytes)) = self.file.read(self.next_block)? else { return Ok(None) };
            self.next_block += 1;
            if block.tag == tag::TICKS {
                self.reader.stream.bytes.extend_from_slice(&bytes);
                self.reader.scan()?;
            }
        }
    }

    /// Goes to the nearest state at or before the end of a tick. Run the turns from there while
    /// [`is_catching_up`](Self::is_catching_up).
    pub fn seek(&mut self, tick: Tick, state: &mut S) -> Result<(), RecordingError> {
        self.begin(state)?;
        let target = tick.min(self.last_tick()).get().max(self.file.blocks[0].tick);
        let (now, key) =
            (self.reader.tick_inputs.ticks, self.file.key_before(target).filter(|_| self.can_load));
        match key {
            Some(key) if target < now || self.file.blocks[key].tick > now => {
                self.load(key, state)?
            }
            None if target < now => {
                let unable = || {
                    RecordingError::Mismatch("going back takes a state that can be saved".into())
                };
                self.initial
                    .take_if(|it| it.is_some())
                    .flatten()
                    .ok_or_else(unable)?
                    .restore(state)
                    .map_err(damaged)?;
                self.reader.restart(None)?;
                self.next_block = 1;
            }
            _ => {}
        }
        self.target = target;
        Ok(())
    }

    /// Whether it has yet to reach the tick of the last [`seek`](Self::seek).
    pub fn is_catching_up(&self) -> bool {
        self.reader.tick_inputs.ticks < self.target
    }

    fn begin(&mut self, state: &mut S) -> Result<(), RecordingError> {
        if self.initial.is_none() && self.file.blocks[0].tick > 0 {
            let unable =
                "the recording starts from a saved state, which is missing or has another type";
            let key = self.file.first_key().filter(|_| self.can_load);
            self.load(key.ok_or_else(|| RecordingError::Mismatch(unable.into()))?, state)?;
            self.initial = Some(None);
        }
        self.initial.get_or_insert_with(|| Backup::of(state));
        Ok(())
    }

    fn load(&mut self, key: usize, state: &mut S) -> Result<(), RecordingError> {
        let (_, bytes) = self.file.read(key)?.ok_or_else(|| damaged("a key is missing"))?;
        let keyframe = Keyframe::decode(&bytes).map_err(damaged)?;
        state::load(state, &keyframe.state).map_err(damaged)?;
        self.next_block = key + 1;
        Ok(self.reader.restart(Some(&keyframe))?)
    }
}

impl<I, S> fmt::Debug for Replay<I, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("game", &self.setup.build.game).finish_non_exhaustive()
    }
}
