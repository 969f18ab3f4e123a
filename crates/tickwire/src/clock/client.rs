//! A client's copy of the schedule, and its two clocks.

use std::time::Duration;

use super::input::{InputClock, OwnTime, Sending};
use super::schedule::{Schedule, Segment};
use super::view::ViewClock;
use super::wire::{ClockPayload, Report};
use crate::Time;
use crate::limits::MAX_EXTRAPOLATION;
use crate::snapshot::history::Moment;
use crate::time::ticks_in;
use crate::wire::bytes::Malformed;

/// In a longer frame, snapshots wait for the game and not the game for them, so the rest is no lag.
const LONG_FRAME: Duration = Duration::from_millis(34);

#[derive(Debug)]
pub(crate) struct ClientClock {
    rate: u32,
    send_rate: u32,
    /// Neither clock runs before it has arrived. With the packet that changed it last.
    schedule: Option<(Schedule, u64)>,
    input: InputClock,
    view: ViewClock,
    /// The newest snapshot's tick, and the local time at which it arrived.
    newest: Option<(u64, f64)>,
    /// When the game began the frame before, and this one.
    frames: [Time; 2],
    /// How far the client's own tick is ahead of each snapshot that arrives, in seconds, smoothed.
    lead: Option<f64>,
}

/// What arrives.
impl ClientClock {
    pub fn new(rate: u32) -> Self {
        Self {
            rate,
            send_rate: rate,
            schedule: None,
            input: InputClock::new(),
            view: ViewClock::new(),
            newest: None,
            frames: [Time::ZERO; 2],
            lead: None,
        }
    }

    /// The server's rate counts, and not this build's.
    pub fn set_rate(&mut self, rate: u32) {
        self.rate = rate;
    }

    pub fn begin_frame(&mut self, now: Time) {
        if now > self.frames[1] {
            self.frames = [self.frames[1], now];
        }
    }

    /// Takes a payload from after its first byte.
    pub fn receive(
        &mut self,
        packet: u64,
        bytes: &[u8],
        now: Time,
    ) -> Result<Option<Report>, Malformed> {
        let ClockPayload { report, opening, first, segments } = ClockPayload::parse(bytes)?;
        if let Some(opening) = opening {
            self.send_rate = opening.send_rate;
            self.input.on_arrival(now.secs(), opening.sent_at, None);
        }
        if let Some(&segment) = segments.first() {
            let (schedule, newest) = self.schedule.get_or_insert((Schedule::new(segment), packet));
            if packet >= *newest {
                schedule.replace_from(first, segments);
                *newest = packet;
            }
        }
        Ok(report)
    }

    /// The input of `tick`, which was made at the local time `made`, arrived with `slack` to spare.
    pub fn on_report(&mut self, tick: u64, made: Time, slack: f64) {
        if let Some((schedule, _)) = &self.schedule {
            self.input.on_report(made.secs(), schedule.time_at(tick as f64) - slack);
        }
    }

    /// Call it for each payload of a snapshot.
    pub fn note_tick(&mut self, tick: u64) {
        self.view.note_tick(tick);
    }

    /// Call it after a batch of them. `own_tick` is the newest that the client has run, if it has run any.
    pub fn on_snapshot(
        &mut self,
        now: Time,
        tick: u64,
        round_trip: Duration,
        own_tick: Option<u64>,
    ) {
        self.note_tick(tick);
        let Some((schedule, _)) = &self.schedule else { return };
        let before = self.newest.map(|(tick, _)| tick as f64);
        if before.is_some_and(|before| before >= tick as f64) {
            return;
        }
        // After a long frame it may have waited for any part of that, and the server may be silent since.
        let sent_at = schedule.time_at(tick as f64);
        let usual = self.view.usual_lag().map_or(f64::INFINITY, |lag| sent_at + lag);
        self.newest = Some((tick, usual.max(self.frames[0].secs()).min(now.secs())));
        let tick = tick as f64;
        self.input.on_arrival(now.secs(), sent_at, Some(round_trip.as_secs_f64()));
        if let Some(before) = before {
            let next = (before + self.gap(schedule.segment_after(before))).min(tick);
            let noticed = now.min(self.frames[0] + LONG_FRAME).secs();
            let own_lag = now.secs() - sent_at;
            let least = own_lag - self.interval(schedule.segment_of(tick));
            self.view.measure((noticed - schedule.time_at(next)).max(least), own_lag);
        }
        if let Some(own_tick) = own_tick {
            let sample = (own_tick as f64 - tick).max(0.0) * schedule.segment_of(tick).tick_secs;
            let lead = self.lead.get_or_insert(sample);
            *lead += (sample - *lead) / 16.0;
        }
    }

    /// The ticks between two snapshots.
    fn gap(&self, segment: &Segment) -> f64 {
        (f64::from(self.rate) * segment.scale.factor() / f64::from(self.send_rate)).max(1.0)
    }

    fn interval(&self, segment: &Segment) -> f64 {
        self.gap(segment) * segment.tick_secs
    }
}

/// Readings.
impl ClientClock {
    /// The time of the client's own entities. The server has run the ticks up to `earliest`.
    pub fn own_time(&mut self, now: Time, earliest: u64, sending: Sending) -> Option<OwnTime> {
        let ((schedule, _), (tick, arrived)) = self.schedule.as_ref().zip(self.newest)?;
        let next = tick as f64 + self.gap(schedule.segment_after(tick as f64));
        let expected = arrived + schedule.time_at(next) - schedule.time_at(tick as f64);
        Some(self.input.read(now.secs(), schedule, earliest, expected, sending))
    }

    /// The local time at which that time came to `tick`, or will, by its last reading.
    pub fn due_at(&self, tick: u64, now: Time) -> Time {
        let ahead =
            self.input.reading().map_or(0.0, |reading| (tick as f64 - reading) * self.tick_secs());
        Time::ZERO.after_secs(now.secs() + ahead)
    }

    /// Whether that time has gone back since the last call.
    pub fn take_gone_back(&mut self) -> bool {
        self.input.take_gone_back()
    }

    /// Whether it has gone back or leapt ahead since the last call.
    pub fn take_jumped(&mut self) -> bool {
        self.input.take_jumped()
    }

    /// The time at which to show the others, in ticks.
    pub fn view_time(&mut self, now: Time) -> Option<f64> {
        let ((schedule, _), (newest, _)) = self.schedule.as_ref().zip(self.newest)?;
        // The delay changes while the view is in the slower of two segments, where that shows least.
        let [shown, coming] = [self.view.reading().unwrap_or(newest as f64), newest as f64]
            .map(|tick| self.interval(schedule.segment_after(tick)));
        self.view.read(now.secs(), schedule, shown.min(coming), self.reach())
    }

    /// The last [`view_time`](Self::view_time), or where that would be if no snapshot were missing.
    pub fn view_target(&self) -> f64 {
        self.view.target()
    }

    pub fn moment(&self, time: f64) -> Option<Moment> {
        self.view.moment(time)
    }

    /// The ticks for which motion goes on beyond the newest snapshot.
    pub fn reach(&self) -> f64 {
        // In slow motion too it is a guess for so much real time, since owners write in that.
        let newest = self.schedule.as_ref().zip(self.newest);
        let scale =
            newest.map(|((schedule, _), (tick, _))| schedule.segment_after(tick as f64).scale);
        let nominal = ticks_in(MAX_EXTRAPOLATION, self.rate);
        (nominal * scale.map_or(1.0, |it| it.factor())).max(1.0).min(nominal)
    }

    /// The nominal ticks in a second.
    pub fn rate(&self) -> u32 {
        self.rate
    }

    /// The segment that the player is in: that of its own entities if it has any clock for them.
    fn present(&self) -> Option<&Segment> {
        let (schedule, _) = self.schedule.as_ref()?;
        let tick = self.input.reading().or(self.view.reading());
        let tick = tick.or(self.newest.map(|(tick, _)| tick as f64));
        Some(tick.map_or(schedule.last(), |tick| schedule.segment_after(tick)))
    }

    /// How long a tick now really takes.
    pub fn tick_secs(&self) -> f64 {
        self.present().map_or(1.0 / f64::from(self.rate), |segment| segment.tick_secs)
    }

    /// How long the tick after a moment does.
    pub fn tick_secs_at(&self, time: f64) -> f64 {
        self.schedule.as_ref().map_or(self.tick_secs(), |(it, _)| it.segment_after(time).tick_secs)
    }

    /// The ticks that a second of real time holds, or the nominal rate if that is more. Limits that
    /// are set in time count by it.
    pub fn speed(&self) -> f64 {
        let newest = self.schedule.as_ref().zip(self.newest);
        let behind =
            newest.map(|((schedule, _), (tick, _))| schedule.segment_of(tick as f64).scale);
        f64::from(self.rate) * self.time_scale().max(behind.map_or(1.0, |it| it.factor())).max(1.0)
    }

    pub fn time_scale(&self) -> f64 {
        self.present().map_or(1.0, |segment| segment.scale.factor())
    }

    pub fn is_paused(&self) -> bool {
        self.present().is_some_and(|segment| segment.is_paused)
    }

    /// When the game began the frame before, and this one.
    pub fn frames(&self) -> [Time; 2] {
        self.frames
    }

    /// How long the longer frames in which the game runs ticks take.
    pub fn frame_secs(&self) -> f64 {
        self.input.frame_secs()
    }

    pub fn lead(&self) -> Duration {
        saturating_span(self.lead.unwrap_or(0.0))
    }

    pub fn view_delay(&self) -> Duration {
        saturating_span(self.view.delay())
    }
}

fn saturating_span(secs: f64) -> Duration {
    Duration::try_from_secs_f64(secs.max(0.0)).unwrap_or(Duration::MAX)
}
