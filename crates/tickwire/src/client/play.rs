//! A client's inputs, its predicted ticks, and the world that it draws.

use std::time::Duration;

use super::{Client, ClientEvent};
use crate::event::inbox::Inbox;
use crate::input::log::InputLog;
use crate::input::{FullWindow, Input, InputStatus};
use crate::limits::MAX_SIGNAL_BYTES;
use crate::owned::{self, Author};
use crate::predict::clocks::{InputClock, ViewClock};
use crate::predict::predictor::{Predictor, Verdict};
use crate::predict::view::View;
use crate::predict::{PredictionStats, Rewound};
use crate::schema::flat::Flat;
use crate::schema::packed::fits_signal;
use crate::schema::signal::Bridge;
use crate::schema::writer::Writer;
use crate::schema::{Schema, SchemaError};
use crate::snapshot::past::Moment;
use crate::wire::bytes::Malformed;
use crate::{Entity, Error, Event, Step, Tick, Time, Wire, World};

/// Inputs are sent again this often while no tick runs.
const IDLE_RESEND: Duration = Duration::from_millis(100);

/// What the game has chosen.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Habits {
    pub packet_rate: Option<u32>,
    pub full_window: FullWindow,
}

/// What is there from the start.
#[derive(Debug, Default)]
pub(super) struct Play {
    pub habits: Habits,
    log: InputLog,
    pub predictor: Predictor,
    view: Option<View>,
    /// What was last drawn.
    seen: Option<Moment>,
    /// The input of the tick that is running.
    status: Option<InputStatus>,
    /// The newest tick for which a packet has left, and when.
    sent: (u64, Time),
    writes_sent_at: Time,
    pub session: Option<Session>,
}

/// What follows from the server's schema.
#[derive(Debug)]
pub(super) struct Session {
    pub rate: u32,
    /// To the server's input, if both builds have one.
    input: Option<Bridge>,
    input_clock: InputClock,
    view_clock: ViewClock,
    inbox: Inbox,
    author: Author,
}

impl Session {
    pub fn new(theirs: &Schema, ours: &Schema, rate: u32) -> Result<Self, SchemaError> {
        let input = ours
            .input_signal()
            .zip(theirs.input_signal())
            .map(|(own, their)| Bridge::new(own, their));
        Ok(Self {
            rate,
            input: input.transpose()?,
            input_clock: InputClock::new(rate),
            view_clock: ViewClock::new(rate),
            inbox: Inbox::new(theirs, ours)?,
            author: Author::new(theirs, ours)?,
        })
    }
}

impl Play {
    pub fn acknowledge(&mut self, tag: u64) {
        match &mut self.session {
            Some(session) if tag & owned::TAG_BIT != 0 => session.author.acknowledge(tag),
            _ => self.log.acknowledge(tag),
        }
    }

    /// The world has been emptied.
    pub fn start_over(&mut self) {
        self.session.iter_mut().for_each(|session| session.inbox.clear());
    }
}

impl Client {
    /// Sets what the player is doing. Call it every frame, before [`next_tick`](Self::next_tick).
    ///
    /// It holds until it is set again, but a `#[wire(press)]` field that was set at all since the
    /// last tick is set in the next tick, and in that one alone. A number outside its range becomes
    /// the nearest bound.
    pub fn set_input<T: Wire>(&mut self, input: &T) -> Result<(), Error> {
        let signal = self.protocol.schema().input_signal();
        let signal = signal
            .filter(|signal| signal.description.rust_type() == Some(std::any::TypeId::of::<T>()));
        let Some(signal) = signal else {
            return Err(Error::Setting(format!(
                "`{}` is not the protocol's input",
                std::any::type_name::<T>()
            )));
        };
        let mut record = Flat::default();
        if let Some((field, _)) =
            Writer::append(&signal.layout, &mut record, |out| input.write(out))
        {
            tracing::warn!("the input `{field}` is out of range or not a number");
        }
        if !fits_signal(&signal.layout, record.all()) {
            return Err(Error::Setting(format!("an input holds at most {MAX_SIGNAL_BYTES} bytes")));
        }
        self.play.log.set(&signal.layout, record);
        Ok(())
    }

    /// Starts the next tick of this client's own entities, if it is due. Call it after
    /// [`update`](Self::update) until it returns `None`, and run the game's step on each.
    ///
    /// Each new tick sends an input. After a correction, the ticks since the mistake come again as
    /// [replays](Step::is_replay). A protocol without an input has no ticks here.
    pub fn next_tick(&mut self) -> Option<Step<'_>> {
        let (now, is_replay) = (self.now(), self.plan_tick()?);
        let (Play { log, predictor, session, seen, status, .. }, world) =
            (&mut self.play, &mut self.state.world);
        let (session, layout) = (session.as_ref()?, &self.protocol.schema().input_signal()?.layout);
        let tick = predictor.cursor + 1;
        if !is_replay {
            log.stamp(
                tick,
                session.input_clock.local_time(now),
                *seen,
                layout,
                session.input.as_ref()?,
            );
            log.forget_before(tick.saturating_sub(self.protocol.input_window.into()));
        }
        let (Input { record, .. }, input_status) = log.input_of(tick, layout, session.rate);
        *status = Some(input_status);
        for (_, row) in world.predicted_rows().collect::<Vec<_>>() {
            world.give_input(row, record.all());
        }
        world.raise_fence(tick);
        Some(Step::on_client(self, Tick::new(tick), is_replay))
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
    fn own_time(&mut self) -> Option<f64> {
        let (now, latest) = (self.now(), self.latest_tick().filter(|_| self.is_connected())?);
        let (loss, spacing) =
            (self.stats().loss.into(), self.ticks_per_packet(self.play.session.as_ref()?.rate));
        let session = self.play.session.as_mut().filter(|session| session.input.is_some())?;
        session.input_clock.read(now, latest.get() + 1, loss, spacing as f64)
    }

    pub(crate) fn end_tick(&mut self, is_replay: bool) {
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
        self.play.sent = (self.play.predictor.newest, self.now());
        if let Some(bridge) = self.play.session.as_ref().and_then(|session| session.input.as_ref())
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
        {
            self.play.writes_sent_at = now;
            session.author.send(&self.state.world, |tag, bytes| {
                self.dialer.connection.send_parcel(tag, bytes)
            });
        }
    }

    /// The world as it should be drawn now: this client's predicted entities in the present, and
    /// all else a little in the past, moving smoothly at any frame rate. Call it once a frame, after
    /// the ticks. Inputs tell the server what it showed, for [`Step::rewind`].
    pub fn view(&mut self) -> &World {
        let (now, own_time) = (self.now(), self.own_time());
        let (Play { view, predictor, session, seen, .. }, state) =
            (&mut self.play, &mut self.state);
        // A tool's world takes the server's schema once that arrives.
        view.take_if(|view| view.world.schema() != state.world.schema());
        let view = view.get_or_insert_with(|| {
            state.receiver.keep_past();
            View::new(World::new(state.world.schema()))
        });
        let Some(Session { view_clock, author, .. }) = session else { return &view.world };
        let moment = view_clock.read(now).and_then(|time| view_clock.moment(time));
        let time = moment.map_or(
            state.receiver.newest().map_or(0.0, |stamp| stamp.tick.get() as f64),
            Moment::time,
        );
        *seen = moment;
        view.set_predicted(predictor.entities());
        view.show(&mut state.receiver, time, view_clock.reach());
        let share = own_time.map_or(1.0, |time| (time - predictor.cursor as f64).clamp(0.0, 1.0));
        predictor.draw(&mut view.world, share, now);
        for (entity, row, component) in author.written(&state.world) {
            if let Some(drawn) = view.world.row(entity) {
                let record = state.world.exact_record(row, component);
                view.world.store_exact(drawn, component, record.all());
            }
        }
        &view.world
    }

    /// What [`view`](Self::view) gave last, or the [`world`](Self::world) if it was never called.
    /// It leaves the client free to be asked other things while drawing.
    pub fn last_view(&self) -> &World {
        self.play.view.as_ref().map_or(self.world(), |view| &view.world)
    }

    /// How prediction and interpolation are doing.
    pub fn prediction_stats(&self) -> PredictionStats {
        let Play { predictor, session, .. } = &self.play;
        let delay = session.as_ref().map_or(0.0, |session| session.view_clock.delay_secs());
        PredictionStats {
            lead_ticks: self
                .latest_tick()
                .map_or(0, |latest| predictor.newest.saturating_sub(latest.get())),
            view_delay: Duration::try_from_secs_f64(delay).unwrap_or(Duration::MAX),
            ..predictor.stats.clone()
        }
    }

    pub(crate) fn tick_rate(&self) -> u32 {
        self.play.session.as_ref().map_or(self.protocol.tick_rate(), |session| session.rate)
    }

    pub(crate) fn input_status(&self, entity: Entity) -> Option<InputStatus> {
        self.play.status.filter(|_| self.world().is_predicted(entity))
    }

    pub(crate) fn rewind(&self) -> Rewound<'_> {
        Rewound::new(self.last_view(), None)
    }

    /// Shows an event of this client's own step at once.
    pub(crate) fn foresee(&mut self, event: Event) {
        self.play.session.iter_mut().for_each(|session| session.inbox.foresee(event.clone()));
        self.push_event(event);
    }

    /// Takes a parcel that came beside a snapshot.
    pub(super) fn take_beside(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let Some(Session { inbox, input_clock, .. }) = &mut self.play.session else {
            return Ok(());
        };
        let report = inbox.receive(bytes, |happening| self.state.receiver.note_event(happening))?;
        if let Some((report, (tick, made))) =
            report.and_then(|report| Some((report, self.play.log.made(report)?)))
        {
            input_clock.on_report(tick, made, report.slack);
            self.play.predictor.stats.late_inputs += u64::from(report.slack < 0.0);
        }
        Ok(())
    }

    /// Follows a batch of snapshots.
    pub(super) fn reconcile(&mut self) {
        let (now, round_trip) = (self.now(), self.stats().round_trip.as_secs_f64());
        let (latest, state) = (self.latest_tick().map(Tick::get), &mut self.state);
        if let Some((session, tick)) = self.play.session.as_mut().zip(latest) {
            session.input_clock.on_snapshot(now, tick, round_trip);
            session.view_clock.on_snapshot(now, tick);
        }
        // They arrive together, and in every snapshot.
        let ticks = state
            .world
            .predicted_rows()
            .filter_map(|(entity, _)| state.receiver.confirmed_tick(entity));
        let tick = ticks.max().map(Tick::get).or(latest);
        self.play.predictor.reconcile(&mut state.world, tick, self.protocol.input_window.into());
        self.play.predictor.finish_replay(&state.world, now);
        self.announce_verdicts();
    }

    fn announce_verdicts(&mut self) {
        for verdict in self.play.predictor.verdicts.drain(..) {
            self.events.push_back(match verdict {
                Verdict::Matched { predicted, entity } => {
                    self.play
                        .session
                        .iter_mut()
                        .for_each(|session| session.inbox.rename(predicted, entity));
                    ClientEvent::SpawnConfirmed { predicted, entity }
                }
                Verdict::Withdrawn(entity) => ClientEvent::SpawnWithdrawn(entity),
            });
        }
    }

    /// The next of the server's events whose tick is now shown.
    pub(super) fn next_due_event(&mut self) -> Option<Event> {
        let (now, life) = (self.now(), self.protocol.event_life.as_secs_f64());
        let Session { view_clock, inbox, rate, .. } = self.play.session.as_mut()?;
        inbox.next(
            view_clock.read(now)?,
            life * f64::from(*rate),
            self.protocol.input_window.into(),
        )
    }

    fn push_event(&mut self, event: Event) {
        if self.events.len() < crate::limits::MAX_WAITING_EVENTS {
            self.events.push_back(ClientEvent::Event(event));
        }
    }
}
