//! Lag compensation: the server looks back at the world that a player saw.

use std::time::Duration;

use super::{Glimpse, When};
use crate::clock::ServerClock;
use crate::limits::MAX_EXTRAPOLATION;
use crate::snapshot::history::{History, HistoryView, Moment};
use crate::time::ticks_in;
use crate::{ClientId, World};

#[derive(Debug)]
pub(crate) struct LagCompensation {
    max_rewind: Duration,
}

impl LagCompensation {
    pub fn new(max_rewind: Duration) -> Self {
        Self { max_rewind }
    }

    pub fn trim(&self, history: &mut History, clock: &ServerClock) {
        // The snapshot that a player saw may be somewhat older than the moment.
        let kept = (self.max_rewind.as_secs() + 2) * clock.speed() as u64;
        history.forget_before(clock.tick().saturating_sub(kept));
    }

    /// The world as of the moment that a player says it has `seen`, or as it is without one.
    pub fn rewind<'a>(
        &self,
        world: &'a World,
        history: Option<HistoryView<'a>>,
        seen: Option<(ClientId, Moment)>,
        clock: &ServerClock,
    ) -> Glimpse<'a> {
        let when = history.zip(seen.filter(|(_, seen)| seen.to < clock.tick()));
        let when = when.map(|(history, (client, seen))| {
            When::Earlier(history, self.limit(seen, clock), client)
        });
        Glimpse::new(world, when.unwrap_or(When::AsItIs))
    }

    /// A client can claim any moment, so the server keeps it within what could have been seen.
    fn limit(&self, seen: Moment, clock: &ServerClock) -> Moment {
        let oldest = (clock.tick() as f64 - self.max_rewind.as_secs_f64() * clock.speed()).max(0.0);
        let newest = seen.to as f64 + ticks_in(MAX_EXTRAPOLATION, clock.tick_rate()) + 1.0;
        let time = seen.time();
        if time < oldest || time > newest {
            Moment::at(oldest.max(time.min(seen.to as f64)).ceil() as u64)
        } else if (seen.from as f64) < oldest.floor() {
            Moment::between((oldest as u64).min(seen.to), seen.to, time)
        } else {
            seen
        }
    }
}
