//! One tick of a match, as the game's step function sees it.

use std::cell::OnceCell;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::terms::MatchSetup;
use super::{Input, PlayerId, Random};
use crate::schema::ValueError;
use crate::schema::flat::Flat;
use crate::schema::signal::Signal;
use crate::{Tick, Wire};

/// An input as the game gets it, and in the form in which two are compared.
pub(super) struct PlayerInput<I> {
    pub record: Flat,
    pub value: I,
}

impl<I: Input> PlayerInput<I> {
    pub fn new(input: &Signal, record: Flat) -> Arc<Self> {
        Arc::new(Self { value: I::of_record(input, &record), record })
    }
}

/// One player in one tick.
pub struct Player<I> {
    pub(super) id: PlayerId,
    pub(super) name: Arc<str>,
    pub(super) input: Arc<PlayerInput<I>>,
    pub(super) previous: Arc<PlayerInput<I>>,
    /// The last input that the relay had.
    pub(super) packed: Arc<Vec<u8>>,
    /// For how many ticks it has had none.
    pub(super) missed: u32,
    pub(super) is_new: bool,
    /// It counts only with `is_new`.
    pub(super) is_returning: bool,
}

/// Who plays in one tick, and what they do.
pub(super) struct TickInputs<I> {
    /// The ticks up to and with this one.
    pub ticks: u64,
    /// Ascending.
    pub players: Vec<Player<I>>,
    pub left: Vec<PlayerId>,
}

/// One tick of a match. All that it tells is the same on every machine, but for
/// [`is_replay`](Self::is_replay) and [`is_confirmed`](Self::is_confirmed).
pub struct Turn<I> {
    pub(super) tick_inputs: Arc<TickInputs<I>>,
    setup: Arc<MatchSetup>,
    random: OnceCell<Random>,
    is_replay: bool,
    is_confirmed: bool,
}

impl<I> Player<I> {
    /// Its number.
    pub fn id(&self) -> PlayerId {
        self.id
    }

    /// Its name, which is safe to print.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it does in this tick.
    pub fn input(&self) -> &I {
        &self.input.value
    }

    /// What it did in the last.
    pub fn previous_input(&self) -> &I {
        &self.previous.value
    }

    /// Whether this is its first tick, or its first since it came back.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Whether it is new in this tick, and is the player who had this number until it was dropped. Nobody
    /// else gets a number while its player can come back, so a game can keep that player's units.
    pub fn is_returning(&self) -> bool {
        self.is_new && self.is_returning
    }

    /// Whether its input did not reach the relay in time. The last is then repeated without its presses
    /// for 250 ms, and after that every field is zero.
    pub fn is_missing(&self) -> bool {
        self.missed > 0
    }
}

impl<I> Clone for Player<I> {
    fn clone(&self) -> Self {
        let Self { name, input, previous, packed, .. } = self;
        Self {
            name: name.clone(),
            input: input.clone(),
            previous: previous.clone(),
            packed: packed.clone(),
            ..*self
        }
    }
}

impl<I> TickInputs<I> {
    /// Whether a step could tell no difference, given that the tables before were alike.
    pub fn plays_like(&self, other: &Self) -> bool {
        let is_alike = |(a, b): (&Player<I>, &Player<I>)| {
            (a.id, a.is_new, a.is_missing(), &a.input.record)
                == (b.id, b.is_new, b.is_missing(), &b.input.record)
        };
        (&self.left, self.players.len()) == (&other.left, other.players.len())
            && self.players.iter().zip(&other.players).all(is_alike)
    }

    pub fn place_of(&self, player: PlayerId) -> Result<usize, usize> {
        self.players.binary_search_by_key(&player, |it| it.id)
    }
}

impl<I> Turn<I> {
    pub(super) fn new(
        tick_inputs: Arc<TickInputs<I>>,
        setup: &Arc<MatchSetup>,
        is_replay: bool,
        is_confirmed: bool,
    ) -> Self {
        Self { tick_inputs, setup: setup.clone(), random: OnceCell::new(), is_replay, is_confirmed }
    }

    /// The number of this tick. The first is number 1.
    pub fn tick(&self) -> Tick {
        Tick::new(self.tick_inputs.ticks)
    }

    /// Whether it is the match's first. Set the game up in it, so that a late joiner does the same.
    pub fn is_first(&self) -> bool {
        self.tick_inputs.ticks == 1
    }

    /// How long a tick lasts.
    pub fn duration(&self) -> Duration {
        Duration::from_secs(1) / self.setup.build.tick_rate
    }

    /// How long a tick lasts, in seconds.
    pub fn dt(&self) -> f32 {
        1.0 / self.setup.build.tick_rate as f32
    }

    /// Everyone who plays in it, by number.
    pub fn players(&self) -> &[Player<I>] {
        &self.tick_inputs.players
    }

    /// One of them.
    pub fn player(&self, player: PlayerId) -> Option<&Player<I>> {
        self.tick_inputs.place_of(player).ok().map(|at| &self.tick_inputs.players[at])
    }

    /// Those who played in the last tick, and have gone. Deal with them first: a
    /// [newcomer](Player::is_new) may have the same number.
    pub fn left(&self) -> &[PlayerId] {
        &self.tick_inputs.left
    }

    /// The shared random numbers.
    pub fn random(&self) -> &Random {
        let [low, high] = self.setup.seed.map(u128::from);
        self.random.get_or_init(|| Random::new(high << 64 | low, self.tick_inputs.ticks))
    }

    /// What the master gave to [`start`](super::Session::start).
    pub fn settings<T: Wire>(&self) -> Result<T, ValueError> {
        T::decode(&self.setup.settings)
    }

    /// Whether this machine has run the tick before, or runs it only to catch up. Play no sound in it.
    pub fn is_replay(&self) -> bool {
        self.is_replay
    }

    /// Whether its inputs are the real ones. With rollback, a tick that was guessed right does not run again.
    pub fn is_confirmed(&self) -> bool {
        self.is_confirmed
    }
}

impl<I> fmt::Debug for Turn<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("tick", &self.tick()).finish_non_exhaustive()
    }
}

impl<I: fmt::Debug> fmt::Debug for Player<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Player")
            .field("id", &self.id)
            .field("input", self.input())
            .finish_non_exhaustive()
    }
}
