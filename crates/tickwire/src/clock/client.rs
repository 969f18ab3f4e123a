//! A client's two clocks together.

use std::time::Duration;

use super::input::InputClock;
use super::view::ViewClock;
use crate::Time;

#[derive(Debug)]
pub(crate) struct ClientClock {
    rate: u32,
    input: InputClock,
    view: ViewClock,
    /// How far the client's own tick is ahead of each snapshot that arrives, in ticks, smoothed.
    lead: Option<f64>,
}

impl ClientClock {
    /// Neither clock runs before snapshots have arrived.
    pub fn new(rate: u32) -> Self {
        Self { rate, input: InputClock::new(rate), view: ViewClock::new(rate), lead: None }
    }

    /// The ticks in a second.
    pub fn rate(&self) -> u32 {
        self.rate
    }

    pub fn input(&mut self) -> &mut InputClock {
        &mut self.input
    }

    pub fn view(&mut self) -> &mut ViewClock {
        &mut self.view
    }

    /// `own_tick` is the newest that the client has run, if it has run any.
    pub fn on_snapshot(
        &mut self,
        now: Time,
        tick: u64,
        round_trip: Duration,
        own_tick: Option<u64>,
    ) {
        self.input.on_snapshot(now, tick, round_trip.as_secs_f64());
        self.view.on_snapshot(now, tick);
        if let Some(own_tick) = own_tick {
            let sample = own_tick.saturating_sub(tick) as f64;
            let lead = self.lead.get_or_insert(sample);
            *lead += (sample - *lead) / 16.0;
        }
    }

    pub fn lead(&self) -> Duration {
        saturating_span(self.lead.unwrap_or(0.0) / f64::from(self.rate))
    }

    pub fn view_delay(&self) -> Duration {
        saturating_span(self.view.delay_secs())
    }
}

fn saturating_span(secs: f64) -> Duration {
    Duration::try_from_secs_f64(secs).unwrap_or(Duration::MAX)
}
