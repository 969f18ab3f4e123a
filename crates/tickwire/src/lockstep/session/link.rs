//! A session's connection: taking in what the relay sends, and ending it.

use std::time::Duration;

use super::audit::Audit;
use super::steering::Steering;
use super::timeline::Timeline;
use super::{Play, Session, SessionEvent};
use crate::limits::{DEFAULT_TIMEOUT, MAX_HISTORY_BYTES};
use crate::lockstep::Input;
use crate::lockstep::message::{CONTROL, TAPE, ToRelay, ToSession, pack};
use crate::lockstep::reel::{Dealer, Keyframe, Reel};
use crate::lockstep::tape::Piece;
use crate::lockstep::terms::Opening;
use crate::lockstep::{Desync, State};
use crate::transport::Arrival;
use crate::transport::text::printable;
use crate::wire::bytes::Malformed;
use crate::{Channel, ClientEvent, ClientState, Error, Message, Reason, Time, Warning, Wire};

fn violation(cause: impl ToString) -> Reason {
    Reason::ProtocolViolation(cause.to_string())
}

impl<I: Input, S: State> Session<I, S> {
    /// Takes in what has arrived and sends what is due. It never blocks. Call it every frame.
    ///
    /// An error is the carrier's. All the rest has been done, and the next call tries again.
    pub fn update(&mut self) -> Result<(), Error> {
        let received = self.receive();
        self.take_news();
        // A game that asks for ticks sends then, so that its acknowledgements ride with its inputs.
        if !std::mem::replace(&mut self.frame, (self.client.now(), false)).1 {
            self.transmit();
        }
        received
    }

    /// Serves the connection until a tick is due or there is an event, and for a tick's length at most. For a
    /// program with no frames of its own, in place of [`update`](Self::update).
    pub fn wait(&mut self) -> Result<(), Error> {
        let deadline = self.client.now() + self.tick_duration();
        loop {
            let received = self.receive();
            self.take_news();
            let now = self.client.now();
            self.steer(now);
            if self.behind() > 0 || !self.events.is_empty() || now >= deadline {
                self.frame = (now, false);
                return received;
            }
            self.transmit();
            received?;
            self.sleep_until(deadline.min(now + Duration::from_millis(1)))?;
        }
    }

    /// Leaves the match, or on a host ends it. Go on updating until the last event comes, which on a host is once
    /// the others have the last tick.
    pub fn disconnect(&mut self) {
        self.close_relay();
        if !self.is_relay_open() {
            self.client.disconnect();
        }
    }

    fn receive(&mut self) -> Result<(), Error> {
        #[cfg(feature = "net")]
        if let Some(hosted) = &mut self.relay {
            let served = hosted.serve(Duration::ZERO);
            return self.client.receive().and(served.map(drop));
        }
        self.client.receive()
    }

    fn sleep_until(&mut self, deadline: Time) -> Result<(), Error> {
        #[cfg(feature = "net")]
        if let Some(hosted) = &mut self.relay
            && hosted.serve(deadline - self.client.now())?
        {
            return Ok(());
        }
        self.client.sleep_until(deadline)
    }

    fn close_relay(&mut self) {
        #[cfg(feature = "net")]
        self.relay.iter_mut().for_each(super::host::Hosted::close);
    }

    pub(super) fn is_relay_open(&self) -> bool {
        #[cfg(feature = "net")]
        if let Some(relay) = &self.relay {
            return relay.is_open();
        }
        false
    }

    /// Does [`disconnect`](Self::disconnect) and blocks until it has finished.
    pub fn shutdown(&mut self) -> Result<(), Error> {
        self.disconnect();
        loop {
            let is_over = self.client.state() == ClientState::Disconnected && !self.is_relay_open();
            self.transmit();
            if is_over {
                self.take_news();
                return Ok(());
            }
            self.sleep_until(self.client.now() + Duration::from_millis(2))?;
            self.receive()?;
            self.take_news();
        }
    }

    pub(super) fn transmit(&mut self) {
        let now = self.client.now();
        if let Some(sums) = self.play.as_mut().and_then(|play| play.audit.take_due(now)) {
            self.tell(CONTROL, &sums);
        }
        self.write_recording(|scribe, _| scribe.flush_if_due(now));
        self.controls.send(self.client.connection(), now);
        self.client.transmit();
    }

    /// It fails only on a connection that is ending, or whose queue is full.
    pub(super) fn tell(&mut self, channel: Channel, message: &ToRelay) -> bool {
        self.client.send(channel, pack(message)).is_ok()
    }

    pub(super) fn abort(&mut self, reason: Reason) {
        self.client.connection().abort(reason);
        self.play.iter_mut().for_each(|play| play.timeline.is_broken = true);
    }

    fn take_news(&mut self) {
        let now = self.client.now();
        while let Some(event) = self.client.poll_event() {
            let outcome = match event {
                ClientEvent::Connected => {
                    self.deadline = now + DEFAULT_TIMEOUT;
                    Ok(())
                }
                ClientEvent::Message(message) => self.take_message(&message, now),
                ClientEvent::Refused(why) | ClientEvent::Disconnected(why) => {
                    self.ending = Some(why);
                    self.close_relay();
                    Ok(())
                }
                _ => Ok(()),
            };
            outcome.unwrap_or_else(|reason| self.abort(reason));
        }
        if self.rules.is_none() && (now >= self.deadline || self.client.awaits_schema()) {
            self.deadline = Time::NEVER;
            self.abort(Reason::Incompatible("the server is not a lockstep relay".into()));
        }
        self.take_parcels(now).unwrap_or_else(|cause| self.abort(Reason::violation(cause)));
        // The game drops a session that has ended, and a host's relay with it.
        if !self.is_relay_open()
            && let Some(why) = self.ending.take()
        {
            self.raise(if self.rules.is_some() {
                SessionEvent::Disconnected(why)
            } else {
                SessionEvent::Refused(why)
            });
        }
    }

    fn take_parcels(&mut self, now: Time) -> Result<(), Malformed> {
        self.controls.feed.take_fates(self.client.connection());
        let mut is_live = false;
        while let Some(arrival) = self.client.connection().next_arrival() {
            let (Arrival::Parcel { bytes, .. }, false) = (arrival, self.client.awaits_schema())
            else {
                continue;
            };
            let piece = Piece::of_parcel(&bytes)?;
            if let Some((report, play)) = piece.report.zip(self.play.as_mut()) {
                self.controls
                    .lead_of(report.tick)
                    .inspect(|lead| play.steering.on_report(lead - report.slack_ticks));
            }
            self.splicer.hold(piece, 2 * MAX_HISTORY_BYTES)?;
            is_live = true;
        }
        let Some(Play { timeline: Timeline { reel, is_broken: false, .. }, steering, .. }) =
            &mut self.play
        else {
            return Ok(());
        };
        let before = reel.arrived;
        self.splicer.extend(&mut reel.tape);
        reel.scan()?;
        if is_live && reel.arrived > before {
            steering.on_arrival(before + 1, now);
        }
        if reel.tape.bytes.len() > 4 * MAX_HISTORY_BYTES {
            Err(Malformed("too many ticks wait to be run"))
        } else {
            Ok(())
        }
    }

    fn take_message(&mut self, message: &Message, now: Time) -> Result<(), Reason> {
        if message.channel() == TAPE {
            return Piece::of_chunk(message)
                .and_then(|it| self.splicer.hold(it, 2 * MAX_HISTORY_BYTES))
                .map_err(Reason::violation);
        }
        if message.channel() != CONTROL {
            return Ok(());
        }
        match ToSession::decode(message).map_err(violation)? {
            ToSession::Welcome { room, players, rules, roll } if self.rules.is_none() => {
                (self.lobby.room, self.lobby.local, self.rules) =
                    (crate::transport::text::printable(&room), players, Some(rules));
                self.lobby.take(roll);
                self.raise(SessionEvent::Connected);
                self.start_if_full();
            }
            ToSession::Roll(roll) => {
                self.lobby.take(roll);
                self.raise(SessionEvent::LobbyChanged);
                self.start_if_full();
            }
            ToSession::Begin { opening, is_fresh, keyframe } if self.play.is_none() => {
                self.begin(opening, is_fresh, keyframe, now)?
            }
            ToSession::Welcome { .. } | ToSession::Begin { .. } => {
                return Err(violation("the relay began twice"));
            }
            ToSession::Paused(by) => {
                self.lobby.paused_by = by;
                self.play.iter_mut().for_each(|play| play.steering.watch.run(by.is_none(), now));
                self.raise(by.map_or(SessionEvent::Resumed, SessionEvent::Paused));
            }
            ToSession::Message { from, name, bytes } => {
                self.raise(SessionEvent::Message { from, name: printable(&name), bytes });
            }
            ToSession::AskSave => self.play.iter_mut().for_each(|play| play.owes_save = true),
            ToSession::AskEvidence(tick) => {
                let state = self.play.as_ref().and_then(|play| play.audit.state_after(tick));
                let (size, state) = (state.map_or(0, <[u8]>::len), state.map(<[u8]>::to_vec));
                self.hand_in(size, ToRelay::Evidence(state), ToRelay::Evidence(None));
            }
            ToSession::Examine(tick, sound) => {
                let own = self.play.as_ref().and_then(|play| play.audit.state_after(tick));
                let finding =
                    own.and_then(|own| crate::lockstep::state::compare(&self.types, own, &sound));
                self.tell(CONTROL, &ToRelay::Finding(finding));
            }
            ToSession::Desync { tick, sides, finding } => {
                let desync = Desync::new(tick, sides, finding);
                tracing::error!("{desync}");
                self.raise(SessionEvent::Desync(desync));
            }
        }
        Ok(())
    }

    /// Sends a state of `size` bytes, or says that there is none if it is above the relay's limit.
    pub(super) fn hand_in(&mut self, size: usize, state: ToRelay, none: ToRelay) {
        use crate::lockstep::message::{ROOM_BESIDE_STATE, STATES};
        let largest = self.client.connection().peer_max_message_bytes();
        let limit = largest.saturating_sub(ROOM_BESIDE_STATE);
        if size > limit {
            self.raise(SessionEvent::Warning(Warning::StateTooLarge { size, limit }));
        }
        if size > limit || !self.tell(STATES, &state) {
            self.tell(CONTROL, &none);
        }
    }

    fn begin(
        &mut self,
        opening: Opening,
        is_fresh: bool,
        keyframe: Option<Vec<u8>>,
        now: Time,
    ) -> Result<(), Reason> {
        opening.build.check().map_err(|it| violation(crate::transport::text::printable(&it)))?;
        let (rate, keyframe) = (
            opening.build.tick_rate,
            keyframe.map(|it| Keyframe::decode(&it)).transpose().map_err(violation)?,
        );
        let mut reel = Reel::new(Dealer::new(&self.types.input, rate));
        reel.restart(keyframe.as_ref()).map_err(Reason::violation)?;
        self.play = Some(Play {
            timeline: Timeline::new(reel),
            steering: Steering::new(rate, is_fresh, now),
            audit: Audit::new(opening.checksum_interval, rate),
            opening: opening.into(),
            saved: keyframe.map(|it| it.state),
            owes_save: false,
            next_key: 0,
        });
        self.raise(SessionEvent::Started);
        Ok(())
    }
}
