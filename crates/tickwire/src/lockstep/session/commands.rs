//! What a game can ask of its room.

use super::Session;
use crate::Wire;
use crate::limits::{
    MAX_LOCKSTEP_MESSAGE_BYTES, MAX_REASON_BYTES, MAX_SETTINGS_BYTES, ORDERS_PER_SEC,
};
use crate::lockstep::Input;
use crate::lockstep::message::{CONTROL, ToRelay};
use crate::lockstep::{PlayerId, SessionError, State};
use crate::schema::ValueError;

impl<I: Input, S: State> Session<I, S> {
    /// Says whether this machine's players are ready for the match to start. At first they are not.
    pub fn set_ready(&mut self, is_ready: bool) -> Result<(), SessionError> {
        self.order(&ToRelay::Ready(is_ready))
    }

    /// On the master: starts the match once all the others are ready. Every [turn](crate::lockstep::Turn::settings)
    /// has the settings. It does nothing if the match has started.
    pub fn start(&mut self, settings: &impl Wire) -> Result<(), SessionError> {
        self.check_master()?;
        let mut others =
            self.lobby.players().iter().filter(|it| !self.lobby.local.contains(&it.id));
        match others.find(|it| it.is_connected && !it.is_ready) {
            _ if self.is_started() => Ok(()),
            Some(player) => Err(SessionError::NotReady(player.id)),
            None => self.order_start(settings.encode().map_err(SessionError::misfit)?),
        }
    }

    /// What the master gave to [`start`](Self::start), once the match has started.
    pub fn settings<T: Wire>(&self) -> Option<Result<T, ValueError>> {
        self.play.as_ref().map(|play| T::decode(&play.setup.settings))
    }

    /// Stops the match for everyone, at the same tick.
    pub fn pause(&mut self) -> Result<(), SessionError> {
        self.order_pause(true)
    }

    /// Has it go on.
    pub fn resume(&mut self) -> Result<(), SessionError> {
        self.order_pause(false)
    }

    /// On the master: removes a player's machine from the room.
    pub fn kick(&mut self, player: PlayerId, explanation: &str) -> Result<(), SessionError> {
        self.check_master()?;
        self.order(&ToRelay::Kick(
            player,
            explanation[..explanation.floor_char_boundary(MAX_REASON_BYTES)].into(),
        ))
    }

    /// Sends something to every machine in the room, this one included, such as a line of chat. It arrives at no
    /// certain tick, so what the simulation needs belongs in the input.
    pub fn send_message(&mut self, bytes: impl AsRef<[u8]>) -> Result<(), SessionError> {
        SessionError::check_size(
            "the size of the message",
            bytes.as_ref().len(),
            MAX_LOCKSTEP_MESSAGE_BYTES,
        )?;
        self.order(&ToRelay::Message(bytes.as_ref().into()))
    }

    pub(super) fn start_if_full(&mut self) {
        let players = self.lobby.players().iter().filter(|it| it.is_connected).count();
        let is_due = self.lobby.is_master() && !self.is_started();
        if self
            .config
            .start_with
            .take_if(|&mut wanted| is_due && players >= usize::from(wanted))
            .is_some()
        {
            self.tell(
                CONTROL,
                &ToRelay::Start { settings: Vec::new(), schema: self.types.schema.to_bytes() },
            );
        }
    }

    fn order_start(&mut self, settings: Vec<u8>) -> Result<(), SessionError> {
        let schema = self.types.schema.to_bytes();
        SessionError::check_size(
            "the size of the settings and the types",
            settings.len() + schema.len(),
            MAX_SETTINGS_BYTES,
        )?;
        self.order(&ToRelay::Start { settings, schema })
    }

    fn order_pause(&mut self, is_paused: bool) -> Result<(), SessionError> {
        self.play.as_ref().ok_or(SessionError::NotStarted)?;
        if self.lobby.local.is_empty() {
            return Err(SessionError::Spectator);
        }
        if self.rules.is_some_and(|rules| !rules.anyone_pauses) {
            self.check_master()?;
        }
        self.order(&ToRelay::Pause(is_paused))
    }

    fn check_master(&self) -> Result<(), SessionError> {
        self.is_connected().then_some(()).ok_or(SessionError::NotConnected)?;
        self.lobby.is_master().then_some(()).ok_or(SessionError::NotMaster)
    }

    fn order(&mut self, order: &ToRelay) -> Result<(), SessionError> {
        let now = self.endpoint.now();
        if self.rate.next() > now {
            return Err(SessionError::TooFast);
        }
        (self.is_connected() && self.tell(CONTROL, order))
            .then_some(())
            .ok_or(SessionError::NotConnected)?;
        self.rate.take(now, ORDERS_PER_SEC);
        Ok(())
    }
}
