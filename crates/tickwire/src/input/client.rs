//! The client's half: from what the game sets in each frame to the payloads that carry it.

use std::any::type_name;
use std::time::Duration;

use super::InputStatus;
use super::log::InputLog;
use super::wire::Report;
use crate::clock::ClientClock;
use crate::schema::flat::Flat;
use crate::schema::project::Flow;
use crate::schema::signal::{Converter, Signal};
use crate::schema::writer::Writer;
use crate::schema::{Schema, SchemaError, Value};
use crate::snapshot::history::Moment;
use crate::transport::{Connection, PayloadKind};
use crate::{Error, Time, Warning, Wire, World};

/// Inputs are sent again this often while no tick runs.
const IDLE_RESEND: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct InputSender {
    /// This build's input.
    signal: Option<Signal>,
    /// To the server's input, once its schema has arrived and if both builds have one.
    converter: Option<Converter>,
    window_ticks: u32,
    /// The most packets in a second, if the game has set that.
    packet_rate: Option<u32>,
    log: InputLog,
    /// The input of the tick that is running, and whether it has a press.
    current: Option<(InputStatus, bool)>,
    /// The newest tick for which a packet has left, and when it did.
    sent_tick: u64,
    sent_at: Time,
    late_count: u64,
}

impl InputSender {
    pub fn new(schema: &Schema, window_ticks: u32, packet_rate: Option<u32>) -> Self {
        Self {
            signal: schema.input_signal().cloned(),
            converter: None,
            window_ticks,
            packet_rate,
            log: InputLog::default(),
            current: None,
            sent_tick: 0,
            sent_at: Time::ZERO,
            late_count: 0,
        }
    }

    pub fn on_server_schema(&mut self, theirs: &Schema) -> Result<(), SchemaError> {
        let both = theirs.input_signal().zip(self.signal.as_ref());
        self.converter =
            both.map(|(theirs, ours)| Converter::new(theirs, ours, Flow::ToServer)).transpose()?;
        Ok(())
    }

    /// Whether the server takes this client's inputs.
    pub fn is_active(&self) -> bool {
        self.converter.is_some()
    }

    /// Whether any tick has had an input.
    pub fn has_started(&self) -> bool {
        !self.log.is_empty()
    }

    pub fn set<T: Wire>(&mut self, input: &T, now: Time) -> Result<Option<Warning>, Error> {
        if !self.signal.as_ref().is_some_and(Signal::is::<T>) {
            return Err(Error::Setting(format!(
                "`{}` is not the protocol's input",
                type_name::<T>()
            )));
        }
        self.hold(|out| input.write(out), now)
    }

    pub fn set_value(&mut self, input: &Value, now: Time) -> Result<Option<Warning>, Error> {
        let ours = &self.signal.as_ref().ok_or_else(no_input)?.description;
        input
            .check(ours.ty())
            .map_err(|error| Error::Setting(error.within(ours.name()).to_string()))?;
        self.hold(|out| input.write(out), now)
    }

    fn hold(
        &mut self,
        write: impl FnOnce(&mut Writer<'_, '_>),
        now: Time,
    ) -> Result<Option<Warning>, Error> {
        let layout = &self.signal.as_ref().ok_or_else(no_input)?.layout;
        let mut record = Flat::default();
        if let Some((field, _)) = Writer::append(layout, &mut record, write) {
            tracing::warn!("the input `{field}` is out of range or not a number");
        }
        self.log.set(layout, record, now.secs_since(Time::ZERO)).map_err(Error::Setting)
    }

    /// Drops the presses that no tick has taken.
    pub fn drop_presses(&mut self) {
        self.log.drop_presses_before(f64::INFINITY);
    }

    /// Makes what the game has set the input of a new tick. `seen` is what the player was shown.
    pub fn stamp(&mut self, tick: u64, seen: Option<Moment>, clock: &mut ClientClock, now: Time) {
        let Some((signal, converter)) = self.signal.as_ref().zip(self.converter.as_ref()) else {
            return;
        };
        let window_secs = f64::from(self.window_ticks) / f64::from(clock.rate());
        self.log.drop_presses_before(now.secs_since(Time::ZERO) - window_secs);
        self.log.stamp(tick, clock.input().local_time(now), seen, &signal.layout, converter);
        self.log.forget_before(tick.saturating_sub(self.window_ticks.into()));
    }

    /// Gives the predicted entities the input that the server should run at `tick`.
    pub fn apply(&mut self, tick: u64, rate: u32, world: &mut World) {
        let Some(Signal { layout, .. }) = &self.signal else { return };
        let (input, status) = self.log.input_of(tick, layout, rate);
        self.current = Some((status, input.has_press(layout)));
        for (_, row) in world.predicted_rows().collect::<Vec<_>>() {
            world.storage_mut().give_input(row, input.record.all());
        }
    }

    pub fn status(&self) -> Option<InputStatus> {
        Some(self.current?.0)
    }

    pub fn has_press(&self) -> bool {
        self.current.is_some_and(|(_, has_press)| has_press)
    }

    /// Gives up all inputs, so that their ticks can have new ones. It fails while the server lacks a press.
    pub fn start_over(&mut self) -> bool {
        let has_started = self.signal.as_ref().is_some_and(|it| self.log.start_epoch(&it.layout));
        if has_started {
            self.sent_tick = 0;
        }
        has_started
    }

    pub fn ticks_per_packet(&self, tick_rate: u32) -> u64 {
        self.packet_rate.map_or(1, |rate| tick_rate.div_ceil(rate).into())
    }

    pub fn packet_interval(&self, tick_rate: u32) -> Duration {
        Duration::from_secs(self.ticks_per_packet(tick_rate)) / tick_rate
    }

    /// Whether enough ticks have run for the next packet.
    pub fn is_packet_due(&self, newest_tick: u64, tick_rate: u32) -> bool {
        newest_tick >= self.sent_tick + self.ticks_per_packet(tick_rate)
    }

    /// Whether inputs may have been lost, and no tick has sent them again.
    pub fn is_resend_due(&self, tick_rate: u32, now: Time) -> bool {
        now - self.sent_at >= IDLE_RESEND.max(2 * self.packet_interval(tick_rate))
            && self.log.has_unacknowledged()
    }

    /// Queues all that the server has not acknowledged.
    pub fn send(&mut self, newest_tick: u64, connection: &mut Connection, now: Time) {
        (self.sent_tick, self.sent_at) = (newest_tick, now);
        if let Some(converter) = &self.converter
            && connection.takes_payloads(now)
        {
            self.log.send(&converter.to.layout, connection.max_payload_bytes(), |tag, bytes| {
                connection.send_payload(PayloadKind::Inputs, tag, bytes);
            });
        }
    }

    pub fn acknowledge(&mut self, tag: u64) {
        self.log.acknowledge(tag);
    }

    /// The server says how early an input was, which steers the clock.
    pub fn on_report(&mut self, report: Report, clock: &mut ClientClock) {
        if let Some((tick, made)) = self.log.made(report) {
            clock.input().on_report(tick, made, report.slack);
            self.late_count += u64::from(report.slack < 0.0);
        }
    }

    /// How many reports have told of a late input.
    pub fn late_count(&self) -> u64 {
        self.late_count
    }
}

fn no_input() -> Error {
    Error::Setting("the protocol has no input".into())
}
