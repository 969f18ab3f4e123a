//! The clock of a client's inputs and predicted entities.

use super::schedule::Schedule;
use super::steering::{FAR_SECS, RecentPeak, correction};
use super::{SPARE_SECS, tries};
use crate::limits::MAX_CATCH_UP;

/// What an input has to spare even on a perfect link.
const SPARE_TICKS: f64 = 0.25;
/// Until the server reports, inputs are given this much beyond the round trip.
const FIRST_SPARE_SECS: f64 = 0.03;
/// A clock that is further behind makes every input late, so it jumps.
const JUMP_SECS: f64 = 0.06;
/// One that has run on further through a stall would leave the player without control for too long, so it goes back.
const RESTART_SECS: f64 = 0.5;
/// The longest frame that inputs allow for.
const MAX_FRAME_SECS: f64 = 0.25;
/// When a snapshot is overdue, the clock runs on for this long, and then takes this long to stop.
/// The first covers the ticks that a server makes up for after a stall.
pub(super) const COAST_SECS: f64 = MAX_CATCH_UP.as_secs_f64();
pub(super) const BRAKE_SECS: f64 = 0.15;

/// How a client sends its inputs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sending {
    pub loss: f64,
    pub ticks_per_packet: u64,
    /// The clock stops while the server is silent.
    pub stops_in_silence: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct OwnTime {
    /// The moment at which the predicted entities are drawn, in ticks.
    pub drawn: f64,
    /// The ticks up to this one are due. It is at least the one that the moment lies in, so that both
    /// ends of the blend are known.
    pub due: u64,
    /// After a hitch or a jump, an input for the ticks up to this one would come too late.
    pub missed: u64,
}

/// Runs just far enough ahead of the server for inputs to arrive in time.
#[derive(Debug)]
pub(super) struct InputClock {
    /// The server's clock when an input arrives, less the local time of the frame that made it.
    offsets: RecentPeak,
    /// A tick waits for the next frame. How long depends on this very clock, so a whole frame is
    /// allowed for.
    frames: RecentPeak,
    frame_at: Option<f64>,
    /// The highest that the server's clock has been seen to be ahead of the local one, and the round
    /// trip. They stand in for `offsets` until the server reports.
    seen_offset: f64,
    round_trip: f64,
    /// The reading in ticks, and the local time of that.
    reading: Option<(f64, f64)>,
    /// It has gone back, and the ticks that the client ran beyond it have yet to be given up.
    has_gone_back: bool,
    /// It has gone back or leapt ahead since the last frame was drawn.
    has_jumped: bool,
    missed: u64,
    was_braking: bool,
}

impl InputClock {
    pub fn new() -> Self {
        Self {
            offsets: RecentPeak::new(40, 3, FAR_SECS),
            frames: RecentPeak::new(64, 4, MAX_FRAME_SECS / 2.0),
            frame_at: None,
            seen_offset: f64::NEG_INFINITY,
            round_trip: 0.0,
            reading: None,
            has_gone_back: false,
            has_jumped: false,
            missed: 0,
            was_braking: false,
        }
    }

    /// Something that the server sent at `sent_at` on its own clock, or later, has arrived.
    pub fn on_arrival(&mut self, now: f64, sent_at: f64, round_trip: Option<f64>) {
        self.seen_offset = self.seen_offset.max(sent_at - now);
        self.round_trip = round_trip.unwrap_or(self.round_trip);
    }

    /// An input that was made at the local time `made` arrived at `arrived` on the server's clock.
    pub fn on_report(&mut self, made: f64, arrived: f64) {
        self.offsets.add(arrived - made);
    }

    pub fn frame_secs(&self) -> f64 {
        self.frames.estimate().unwrap_or(0.0)
    }

    pub fn reading(&self) -> Option<f64> {
        Some(self.reading?.0)
    }

    /// It is never before the tick `earliest`, which the server has already run. The
    /// next snapshot should arrive by the local time `expected`.
    pub fn read(
        &mut self,
        now: f64,
        schedule: &Schedule,
        earliest: u64,
        expected: f64,
        sending: Sending,
    ) -> OwnTime {
        let frame = now - *self.frame_at.get_or_insert(now);
        let is_hitch = frame > self.frame_secs() + SPARE_SECS;
        if frame > SPARE_SECS {
            self.frames.add(frame.min(MAX_FRAME_SECS));
            self.frame_at = Some(now);
        }
        let braked = |time| if sending.stops_in_silence { brake(time, expected) } else { time };
        let floor = earliest as f64;
        let segment = schedule.segment_after(self.reading().map_or(floor, |tick| tick.max(floor)));
        // Without the time scale, so that the lead stays the same through a change of that.
        let tick_secs = segment.tick_secs * segment.scale.factor();
        let target_time = braked(now) + self.lead(tick_secs, sending);
        let pause = schedule.pause_tick(target_time).map_or(f64::INFINITY, |tick| tick as f64);
        let target = schedule.tick_at(target_time).max(floor).min(pause);
        let (tick, read_at) = self.reading.unwrap_or((target, now));

        let elapsed = braked(now) - braked(read_at);
        let error = schedule.secs_between(schedule.advance(tick, elapsed, target_time), target);
        let steered =
            schedule.advance(tick, elapsed + correction(error, elapsed, FAR_SECS), target_time);
        // Beyond a pause that is known to end, waiting will do.
        let is_past_pause =
            tick > pause && schedule.last().is_paused && tick > schedule.last().tick as f64;
        let is_far_ahead = is_past_pause || !sending.stops_in_silence && error < -RESTART_SECS;
        // What braking has cost is no noise, however little it is.
        let is_braking = braked(now) < now;
        let is_released = std::mem::replace(&mut self.was_braking, is_braking) && !is_braking;
        let jump_secs = if is_released { SPARE_SECS } else { JUMP_SECS };
        let is_far_behind = error > jump_secs || steered < floor.min(pause);
        self.has_gone_back |= is_far_ahead;
        self.has_jumped |= is_far_ahead || is_far_behind;
        let tick = if is_far_ahead || is_far_behind { target } else { steered };
        self.reading = Some((tick, now));
        if is_hitch || is_far_ahead || is_far_behind {
            let arrival = self.offsets.estimate().map(|offset| braked(now) + offset);
            self.missed = arrival.map_or(0, |time| schedule.tick_at(time) as u64);
        }
        // In fast forward the lead holds more than the one tick.
        let due = schedule.advance(tick, tick_secs * (1.0 - 1e-6), target_time + tick_secs).floor();
        OwnTime { drawn: tick, due: due.max(tick.ceil()) as u64, missed: self.missed }
    }

    /// How far the server's clock has to be ahead of the local one.
    fn lead(&self, tick_secs: f64, sending: Sending) -> f64 {
        let packet_secs = (sending.ticks_per_packet as f64 * tick_secs).max(self.frame_secs());
        let margin =
            SPARE_TICKS * tick_secs + SPARE_SECS + f64::from(tries(sending.loss) - 1) * packet_secs;
        let guess = self.seen_offset + self.round_trip + FIRST_SPARE_SECS + packet_secs;
        self.offsets.estimate().unwrap_or(guess) + margin + self.frame_secs() - tick_secs
    }

    pub fn take_jumped(&mut self) -> bool {
        std::mem::take(&mut self.has_jumped)
    }

    /// Whether it has gone back since the last call.
    pub fn take_gone_back(&mut self) -> bool {
        std::mem::take(&mut self.has_gone_back)
    }
}

/// A time that slows to a stop once a snapshot is overdue.
fn brake(time: f64, expected: f64) -> f64 {
    let start = expected + COAST_SECS;
    let braking = (time - start).clamp(0.0, BRAKE_SECS);
    time.min(start) + braking - braking * braking / (2.0 * BRAKE_SECS)
}
