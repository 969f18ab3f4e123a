//! Which tick runs next: a confirmed one, a guess, or after a wrong guess the same again.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::Reason;
use crate::lockstep::Input;
use crate::lockstep::State;
use crate::lockstep::reader::InputReader;
use crate::lockstep::state::{Backup, Settled};
use crate::lockstep::turn::TickInputs;

struct Guess<I, S> {
    tick_inputs: Arc<TickInputs<I>>,
    before: Backup<S>,
}

pub(super) struct Timeline<I, S> {
    /// Its table is the last confirmed tick that has been handed out.
    pub reader: InputReader<I>,
    /// The ticks that have run since that one.
    guesses: VecDeque<Guess<I, S>>,
    /// The furthest that has ever run.
    pub furthest: u64,
    /// The state after the reader's tick has yet to be looked at.
    pub has_news: bool,
    /// The relay has sent what can't be run.
    pub is_broken: bool,
    pub rollbacks: u64,
}

pub(super) enum Progress<I> {
    /// A tick has just become final.
    Settled,
    /// A guess was wrong, and this is what really happened.
    Again(Arc<TickInputs<I>>),
    /// All that has run is right, as far as is known.
    Current,
}

impl<I: Input, S: State> Timeline<I, S> {
    pub fn new(reader: InputReader<I>) -> Self {
        Self {
            furthest: reader.tick_inputs.ticks,
            reader,
            guesses: VecDeque::new(),
            has_news: false,
            is_broken: false,
            rollbacks: 0,
        }
    }

    pub fn tick(&self) -> u64 {
        self.reader.tick_inputs.ticks + self.guesses.len() as u64
    }

    /// The state after the reader's tick.
    pub fn settled<'a>(&'a self, state: &'a S) -> Settled<'a, S> {
        self.guesses.front().map_or(Settled::Live(state), |guess| Settled::Kept(&guess.before))
    }

    /// Compares the oldest guess with what has arrived. Call it until it gives no `Settled`.
    pub fn review(&mut self, state: &mut S) -> Result<Progress<I>, Reason> {
        if std::mem::take(&mut self.has_news) {
            return Ok(Progress::Settled);
        }
        let tick_inputs = if self.guesses.is_empty() {
            None
        } else {
            self.reader.next().map_err(Reason::violation)?
        };
        let Some(tick_inputs) = tick_inputs else { return Ok(Progress::Current) };
        if self.guesses.pop_front_if(|guess| guess.tick_inputs.plays_like(&tick_inputs)).is_some() {
            return Ok(Progress::Settled);
        }
        (self.has_news, self.rollbacks) = (true, self.rollbacks + 1);
        self.undo_guesses(state).map(|()| Progress::Again(tick_inputs))
    }

    pub fn undo_guesses(&mut self, state: &mut S) -> Result<(), Reason> {
        let oldest = self.guesses.drain(..).next();
        oldest.map_or(Ok(()), |guess| guess.before.restore(state)).map_err(Reason::Incompatible)
    }

    /// The next tick, if that has arrived and no guess is open.
    pub fn confirmed(&mut self) -> Result<Option<Arc<TickInputs<I>>>, Reason> {
        let tick_inputs = if self.guesses.is_empty() {
            self.reader.next().map_err(Reason::violation)?
        } else {
            None
        };
        self.has_news = tick_inputs.is_some();
        Ok(tick_inputs)
    }

    /// The next tick if the others go on as they were. `own` puts in this machine's inputs. `None` if the state
    /// can't be copied.
    pub fn guess(
        &mut self,
        state: &S,
        own: impl FnOnce(&mut TickInputs<I>),
    ) -> Option<Arc<TickInputs<I>>> {
        let (before, decoder) = (Backup::of(state)?, &self.reader.decoder);
        let mut tick_inputs = decoder.follow(
            self.guesses.back().map_or(&self.reader.tick_inputs, |guess| &guess.tick_inputs),
        );
        tick_inputs
            .players
            .iter_mut()
            .for_each(|player| player.input = decoder.without_presses(&player.input));
        own(&mut tick_inputs);
        let tick_inputs = Arc::new(tick_inputs);
        self.guesses.push_back(Guess { tick_inputs: tick_inputs.clone(), before });
        Some(tick_inputs)
    }
}
