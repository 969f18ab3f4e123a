//! A session's two clocks. One runs ahead of the relay, so that inputs arrive just in time. The other runs
//! behind, so that ticks have. The gap is the input delay, and each follows its own direction of the link.

use crate::Time;
use crate::clock::steering::{RecentPeak, SteeredTime};
use crate::lockstep::stopwatch::Stopwatch;

/// The seconds that each estimate looks back, and how many of the worst samples it ignores.
const WINDOW_SECS: usize = 15;
const OUTLIERS: usize = 2;
/// In ticks: a drop that means a new route, the margin for inputs, and that of a newcomer's first.
const FAR: f64 = 6.0;
const INPUT_MARGIN: f64 = 0.5;
const FIRST_MARGIN: f64 = 3.0;

pub(super) struct TimeSync {
    pub watch: Stopwatch,
    rate: f64,
    /// How far the local time is past a tick when that arrives.
    lag: RecentPeak,
    /// How far the input clock has to be ahead of the local time.
    lead: RecentPeak,
    play: Option<SteeredTime>,
    input: Option<SteeredTime>,
    now: f64,
    /// The usual time between two readings.
    frame: f64,
}

impl TimeSync {
    /// In a match that `is_fresh`, the relay waits for the first inputs.
    pub fn new(rate: u32, is_fresh: bool, now: Time) -> Self {
        let (mut watch, window) = (Stopwatch::new(rate), WINDOW_SECS * rate.clamp(10, 60) as usize);
        watch.run(true, now);
        let [lag, lead] = [(); 2].map(|()| RecentPeak::new(window, OUTLIERS, FAR));
        Self {
            watch,
            rate: rate.into(),
            lag,
            lead,
            play: None,
            input: is_fresh.then(|| SteeredTime::new(0.0, 1.0)),
            now: 0.0,
            frame: 0.0,
        }
    }

    /// `tick` is the first of those that have just arrived, so an outage is one sample.
    pub fn on_arrival(&mut self, tick: u64, now: Time) {
        if self.watch.is_running() {
            self.lag.add(self.watch.read(now) - tick as f64);
        }
    }

    pub fn on_report(&mut self, needed_lead: f64) {
        self.lead.add(needed_lead);
    }

    pub fn advance(&mut self, now: Time) {
        let now = self.watch.read(now);
        self.frame += ((now - std::mem::replace(&mut self.now, now)).min(1.0) - self.frame) / 16.0;
        let (rate, leap) = (self.rate, FAR + self.rate / 4.0);
        // Samples are taken at frames. Half a frame's lead keeps a tick from falling on the edge of two.
        if let Some(target) = self.lag.estimate().map(|lag| now - lag + self.frame / 2.0) {
            self.play.get_or_insert(SteeredTime::new(now, target)).follow(now, target, rate, leap);
        }
        if let Some(hand) = &mut self.input {
            let steady = hand.time + now - hand.moved_at;
            hand.follow(
                now,
                self.lead.estimate().map_or(steady, |lead| now + lead + INPUT_MARGIN),
                rate,
                leap,
            );
        }
    }

    /// Keeps both clocks from passing `tick`. They can't go back, so if they ran on through a stall of
    /// the relay, they would have to stand still for as long afterwards.
    pub fn stop_at(&mut self, tick: u64) {
        for hand in self.play.iter_mut().chain(&mut self.input) {
            hand.time = hand.time.min(tick as f64);
        }
    }

    /// Sets the input clock afresh, given the newest tick and the round trip in seconds.
    pub fn start_inputs(&mut self, arrived: u64, round_trip: f64) {
        let time = arrived as f64 + round_trip * self.rate + FIRST_MARGIN;
        self.input = Some(SteeredTime::new(self.now, time));
        self.lead.clear();
    }

    /// The time of the tick to run, once ticks have arrived as they were made.
    pub fn play_time(&self) -> Option<f64> {
        self.play.map(|hand| hand.time)
    }

    pub fn input_time(&self) -> Option<f64> {
        self.input.map(|hand| hand.time)
    }

    /// The tick that should have an input by now, and how far that clock is ahead of the local time.
    pub fn input_tick(&self) -> Option<(u64, f64)> {
        self.input.map(|hand| (hand.time as u64, hand.time - self.now))
    }
}
