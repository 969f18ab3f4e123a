//! Finding non-determinism on one machine.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use super::message::pack;
use super::reader::InputDecoder;
use super::state::{self, Backup, Fingerprint};
use super::terms::{Build, MatchSetup};
use super::turn::{PlayerInput, TickInputs};
use super::types::Types;
use super::{Desync, PlayerId, State, Turn};
use crate::limits::DEFAULT_TICK_RATE;
use crate::schema::packed::quantise;
use crate::{Error, Wire};

/// How many ticks are run again after each new one.
const DEPTH: usize = 4;

struct Run<I, S> {
    tick_inputs: Arc<TickInputs<I>>,
    before: Option<Backup<S>>,
    after: Option<Fingerprint>,
}

/// A match with no network, which goes back and runs each tick again, and compares the states.
///
/// It goes back by saving and loading, so it also finds what a save leaves out.
///
/// ```
/// use tickwire::lockstep::{Button, Pad, SyncTest};
///
/// let (mut test, mut distance) = (SyncTest::<Pad, u32>::new(2)?, 0);
/// for frame in 0..100 {
///     test.advance(&[Pad::default().with(Button::UP, frame % 2 == 0), Pad::default()]);
///     while let Some(turn) = test.next_tick(&mut distance)? {
///         distance += turn.players().iter().filter(|it| it.is_held(Button::UP)).count() as u32;
///     }
/// }
/// assert_eq!(distance, 50);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias("SyncTestSession"))]
pub struct SyncTest<I, S> {
    types: Types,
    decoder: InputDecoder<I>,
    setup: Arc<MatchSetup>,
    newest: Arc<TickInputs<I>>,
    /// The new ticks that have yet to run.
    coming: VecDeque<Arc<TickInputs<I>>>,
    runs: VecDeque<Run<I, S>>,
    /// The run that was handed out last, while its state has yet to be looked at.
    running: Option<usize>,
}

impl<I: Wire, S: State> SyncTest<I, S> {
    /// A match of so many players, at 60 ticks a second and with no settings.
    pub fn new(players: u8) -> Result<Self, Error> {
        let wrong = |error: crate::schema::SchemaError| Error::Setting(error.to_string());
        let types = Types::new::<I, S>(None, None).map_err(wrong)?;
        let decoder = InputDecoder::new(&types.input, DEFAULT_TICK_RATE);
        let build = Some(Build::new("", 0, "", DEFAULT_TICK_RATE, &types))
            .filter(|it| it.state_hash.is_some());
        let build =
            build.ok_or_else(|| Error::Setting("a sync test needs the game's state".into()))?;
        let setup = MatchSetup {
            build,
            checksum_interval: 1,
            seed: [0; 2],
            settings: Vec::new(),
            schema: Vec::new(),
        };
        let players = (0..players)
            .map(|it| decoder.newcomer(PlayerId(it), &format!("Player {it}")))
            .collect();
        let newest = Arc::new(TickInputs { ticks: 0, players, left: Vec::new() });
        Ok(Self {
            types,
            decoder,
            setup: setup.into(),
            newest,
            coming: VecDeque::new(),
            runs: VecDeque::new(),
            running: None,
        })
    }

    /// Sets the seed of the random numbers.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        Arc::make_mut(&mut self.setup).seed = [seed, 0];
        self
    }

    /// Sets what [`Turn::settings`] gives.
    #[must_use]
    pub fn settings(mut self, settings: &impl Wire) -> Self {
        Arc::make_mut(&mut self.setup).settings = pack(settings);
        self
    }

    /// Sets the ticks in a second that turns tell of.
    #[must_use]
    pub fn tick_rate(mut self, ticks: u32) -> Self {
        Arc::make_mut(&mut self.setup).build.tick_rate = ticks.max(1);
        self
    }

    /// Adds a tick, with an input for each player. One that has none keeps its last.
    pub fn advance(&mut self, inputs: &[I]) {
        let (mut tick_inputs, layout) =
            (self.decoder.follow(&self.newest), &self.decoder.input.layout);
        for (player, input) in tick_inputs.players.iter_mut().zip(inputs) {
            player.input = PlayerInput::new(&self.decoder.input, quantise(layout, input).0);
        }
        tick_inputs.players.iter_mut().for_each(|player| player.is_new = tick_inputs.ticks == 1);
        self.newest = tick_inputs.into();
        self.coming.push_back(self.newest.clone());
    }

    /// The new tick, and then the last few again. Call it until it returns `None`.
    ///
    /// # Panics
    ///
    /// If the state can be neither saved nor duplicated, has no checksum, or can't load its own save, since
    /// the test would then pass whatever the game does.
    pub fn next_tick(&mut self, state: &mut S) -> Result<Option<Turn<I>>, Desync> {
        let next = match self.running.take() {
            Some(at) => self.look_at(at, state)?,
            None => self.runs.len(),
        };
        if next == self.runs.len() {
            let Some(tick_inputs) = self.coming.pop_front() else { return Ok(None) };
            self.runs.drain(..self.runs.len().saturating_sub(DEPTH - 1));
            self.runs.push_back(Run { tick_inputs, before: None, after: None });
            self.running = Some(self.runs.len() - 1);
        }
        let run = &mut self.runs[*self.running.get_or_insert(next)];
        let saved = || Some(Backup::Saved { saved: state.save()?, checksum: None });
        run.before = run.before.take().or_else(saved).or_else(|| Backup::of(state));
        Ok(Some(Turn::new(run.tick_inputs.clone(), &self.setup, run.after.is_some(), true)))
    }

    /// Returns the run that comes next.
    fn look_at(&mut self, at: usize, state: &mut S) -> Result<usize, Desync> {
        let (now, run) = (Fingerprint::of(state), &mut self.runs[at]);
        assert!(now.checksum.is_some(), "a sync test needs a state with `save` or `checksum`");
        let Some(first) = &run.after else {
            run.after = Some(now);
            let before = self.runs[0]
                .before
                .take()
                .expect("a sync test needs a state with `save` or `duplicate`");
            before.restore(state).unwrap_or_else(|cause| panic!("{cause}"));
            return Ok(0);
        };
        if first.checksum != now.checksum {
            let finding = now
                .saved
                .zip(first.saved.as_ref())
                .and_then(|(now, first)| state::compare(&self.types, &now, first));
            return Err(Desync::new(run.tick_inputs.ticks, Default::default(), finding));
        }
        Ok(at + 1)
    }
}

impl<I, S> fmt::Debug for SyncTest<I, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SyncTest").field("ticks", &self.newest.ticks).finish_non_exhaustive()
    }
}
