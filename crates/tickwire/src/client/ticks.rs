//! A client's inputs, and the ticks that it predicts with them.

use std::time::Duration;

use super::Client;
use super::play::Play;
use crate::input::{FullWindow, InputStatus};
use crate::schema::Value;
use crate::schema::flat::Flat;
use crate::schema::writer::Writer;
use crate::{Entity, Error, Step, Tick, Time, Wire};

/// Inputs are sent again this often while no tick runs.
const IDLE_RESEND: Duration = Duration::from_millis(100);

fn no_input() -> Error {
    Error::Setting("the protocol has no input".into())
}

impl Client {
    /// Sets what the player is doing. Call it every frame, before [`next_tick`](Self::next_tick).
    ///
    /// It holds until it is set again, but each call that sets a `#[wire(press)]` field is one
    /// press, which is in one tick. Several of one field take a tick each, in order. A `bool` that
    /// stays set is a key that is held: it is pressed once a tick. A number outside its range becomes
    /// the nearest bound.
    pub fn set_input<T: Wire>(&mut self, input: &T) -> Result<(), Error> {
        match self.protocol.schema().input_signal().filter(|signal| signal.is::<T>()) {
            Some(_) => self.hold_input(|out| input.write(out)),
            None => Err(Error::Setting(format!(
                "`{}` is not the protocol's input",
                std::any::type_name::<T>()
            ))),
        }
    }

    /// [`set_input`](Self::set_input) without a Rust type.
    pub fn set_input_value(&mut self, input: &Value) -> Result<(), Error> {
        let ours = self.protocol.schema().input().ok_or_else(no_input)?;
        input
            .check(ours.ty())
            .map_err(|error| Error::Setting(error.within(ours.name()).to_string()))?;
        self.hold_input(|out| input.write(out))
    }

    fn hold_input(&mut self, write: impl FnOnce(&mut Writer<'_, '_>)) -> Result<(), Error> {
        let signal = self.protocol.schema().input_signal().ok_or_else(no_input)?;
        let mut record = Flat::default();
        if let Some((field, _)) = Writer::append(&signal.layout, &mut record, write) {
            tracing::warn!("the input `{field}` is out of range or not a number");
        }
        let held = self.play.log.set(&signal.layout, record, self.now().secs_since(Time::ZERO));
        held.map_err(Error::Setting)?.into_iter().for_each(|warning| self.world().warn(warning));
        Ok(())
    }

    /// Starts the next tick of this client's own entities, if it is due. Call it after
    /// [`update`](Self::update) until it returns `None`, and run the game's step on each.
    ///
    /// Each new tick sends an input. After a correction, the ticks since the mistake come again as
    /// [replays](Step::is_replay). A protocol without an input has no ticks here.
    pub fn next_tick(&mut self) -> Option<Step<'_>> {
        self.end_tick();
        self.follow_restart();
        let (now, is_replay) = (self.now(), self.plan_tick()?);
        self.state.receiver.keep_past();
        let (Play { log, predictor, session, seen, status, has_press, .. }, world) =
            (&mut self.play, &mut self.state.world);
        let (session, layout) = (session.as_ref()?, &self.protocol.schema().input_signal()?.layout);
        let tick = predictor.cursor + 1;
        if !is_replay {
            let window_secs = f64::from(self.protocol.input_window) / f64::from(session.rate);
            log.release_before(now.secs_since(Time::ZERO) - window_secs);
            log.stamp(
                tick,
                session.input_clock.local_time(now),
                *seen,
                layout,
                session.input.as_ref()?,
            );
            log.forget_before(tick.saturating_sub(self.protocol.input_window.into()));
        }
        let (input, input_status) = log.input_of(tick, layout, session.rate);
        (*status, *has_press) = (Some(input_status), input.has_press(layout));
        for (_, row) in world.predicted_rows().collect::<Vec<_>>() {
            world.give_input(row, input.record.all());
        }
        world.raise_fence(tick);
        Some(Step::on_client(self, Tick::new(tick), is_replay))
    }

    /// The tick that was [kept open](Step::keep_open). Dropping this does not end it.
    pub fn current_tick(&mut self) -> Option<Step<'_>> {
        let (tick, is_replay) = self.play.open_tick?;
        Some(Step::on_client(self, tick, is_replay).lent())
    }

    /// Ends the tick that was kept open, if there is one.
    pub fn end_tick(&mut self) {
        if let Some((_, is_replay)) = self.play.open_tick.take() {
            self.finish_tick(is_replay);
        }
    }

    pub(crate) fn keep_tick_open(&mut self, tick: Tick, is_replay: bool) {
        self.play.open_tick = Some((tick, is_replay));
    }

    /// After a server's stall, goes back from the ticks that were run meanwhile. Waiting for the server
    /// to reach them would leave the player without control for as long.
    fn follow_restart(&mut self) -> Option<()> {
        self.play.session.as_ref().filter(|session| session.input_clock.has_restarted)?;
        let (tick, layout) =
            (self.own_time()? as u64, &self.protocol.schema().input_signal()?.layout);
        let Play { session, predictor, log, sent, .. } = &mut self.play;
        let session = session.as_mut()?;
        if predictor.newest > tick {
            log.start_era(layout).then_some(())?;
            predictor.go_back(&mut self.state.world, tick.saturating_sub(1));
            session.inbox.bring_forward(predictor.cursor);
            sent.0 = 0;
        }
        session.input_clock.has_restarted = false;
        Some(())
    }

    /// Whether the next tick is a replay, if one is due.
    fn plan_tick(&mut self) -> Option<bool> {
        let (time, latest) = (self.own_time()? as u64, self.latest_tick()?.get());
        let (window, predictor) = (u64::from(self.protocol.input_window), &mut self.play.predictor);
        let time = if self.play.habits.full_window == FullWindow::Pause {
            time.min(latest + window)
        } else {
            time
        };
        // The server has run these without an input, or soon will.
        let catch_up = u64::from(self.play.session.as_ref()?.rate).div_ceil(8).max(2);
        if self.play.log.is_empty()
            || predictor.newest < latest
            || predictor.newest + catch_up < time
        {
            predictor.newest = time.saturating_sub(1).max(latest).max(predictor.newest);
            if predictor.entities().next().is_none() || predictor.cursor + window < predictor.newest
            {
                predictor.cursor = predictor.newest;
            }
        }
        (predictor.cursor < predictor.newest.max(time))
            .then_some(predictor.cursor < predictor.newest)
    }

    fn ticks_per_packet(&self, tick_rate: u32) -> u64 {
        self.play.habits.packet_rate.map_or(1, |rate| tick_rate.div_ceil(rate).into())
    }

    /// The time of this client's own entities, in ticks.
    pub(super) fn own_time(&mut self) -> Option<f64> {
        let (now, latest) = (self.now(), self.latest_tick().filter(|_| self.is_connected())?);
        let (loss, spacing) = (
            self.dialer.connection.loss(),
            self.ticks_per_packet(self.play.session.as_ref()?.rate),
        );
        let session = self.play.session.as_mut().filter(|session| session.input.is_some())?;
        session.input_clock.read(now, latest.get() + 1, loss, spacing as f64)
    }

    pub(crate) fn finish_tick(&mut self, is_replay: bool) {
        let (now, world) = (self.now(), &mut self.state.world);
        world.lower_fence();
        self.play.predictor.end_tick(world, now, self.protocol.input_window.into());
        self.announce_verdicts();
        let (spacing, newest) =
            (self.ticks_per_packet(self.tick_rate()), self.play.predictor.newest);
        if !is_replay && newest >= self.play.sent.0 + spacing && self.plan_tick().is_none() {
            self.send_inputs();
            self.flush();
        }
    }

    fn send_inputs(&mut self) {
        let now = self.now();
        self.play.sent = (self.play.predictor.newest, now);
        if let Some(bridge) = self.play.session.as_ref().and_then(|session| session.input.as_ref())
            && self.dialer.connection.takes_parcels(now)
        {
            self.play.log.send(&bridge.to.layout, |tag, bytes| {
                self.dialer.connection.send_parcel(tag, bytes)
            });
        }
    }

    /// Queues what no tick has sent. Call it before packets leave.
    pub(super) fn send_leftovers(&mut self) {
        let (now, rate) = (self.now(), self.tick_rate());
        let spacing = Duration::from_secs(self.ticks_per_packet(rate)) / rate;
        if !self.is_connected() {
            return;
        }
        if now - self.play.sent.1 >= IDLE_RESEND.max(2 * spacing)
            && self.play.log.has_unacknowledged()
        {
            self.send_inputs();
        }
        if let Some(session) = &mut self.play.session
            && now - self.play.writes_sent_at >= spacing * 3 / 4
            && self.dialer.connection.takes_parcels(now)
        {
            self.play.writes_sent_at = now;
            session.author.send(&self.state.world, |tag, bytes| {
                self.dialer.connection.send_parcel(tag, bytes)
            });
        }
    }

    /// Serves the connection until a tick is due or there is an event, and for a tick's length at most. For a
    /// program with no frames of its own, such as a bot, in place of [`update`](Self::update).
    pub fn wait(&mut self) -> Result<(), Error> {
        let deadline = self.now() + Duration::from_secs(1) / self.tick_rate();
        loop {
            // No datagram says that a tick is due.
            self.wait_for_event((deadline - self.now()).min(Duration::from_millis(1)))?;
            if self.has_event() || self.plan_tick().is_some() || self.now() >= deadline {
                return Ok(());
            }
        }
    }

    /// The newest tick that this client has run, or `None` before its first.
    pub fn tick(&self) -> Option<Tick> {
        (!self.play.log.is_empty()).then_some(Tick::new(self.play.predictor.newest))
    }

    pub(crate) fn input_status(&self, entity: Entity) -> Option<InputStatus> {
        self.play.status.filter(|_| self.world().is_predicted(entity))
    }
}
