//! When each tick runs, in seconds of the server's clock.

use std::collections::VecDeque;

/// The segments that a schedule holds. Changes are spaced so that those of the last seconds fit.
pub(super) const MAX_SEGMENTS: usize = 48;

/// A time scale, in thousandths.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Scale(pub u16);

impl Scale {
    pub const NORMAL: Self = Self(1000);

    pub fn factor(self) -> f64 {
        f64::from(self.0) / 1000.0
    }
}

/// Ticks at an even pace: those after `tick`, up to where the next segment begins.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Segment {
    pub tick: u64,
    /// The time from which its ticks count. After a pause or a stall it is later than `tick` ran.
    pub start: f64,
    /// How long a tick really takes, with the scale.
    pub tick_secs: f64,
    pub scale: Scale,
    /// It has no ticks.
    pub is_paused: bool,
}

impl Segment {
    pub fn time_at(&self, tick: f64) -> f64 {
        self.start + (tick - self.tick as f64) * self.tick_secs
    }
}

#[derive(Debug, Clone)]
pub(super) struct Schedule {
    /// Ascending by tick and by start, and never empty.
    segments: VecDeque<Segment>,
    /// How many older ones there have been.
    dropped: u64,
}

impl Schedule {
    pub fn new(first: Segment) -> Self {
        Self { segments: VecDeque::from([first]), dropped: 0 }
    }

    /// The number of the next segment. Server and clients number them alike.
    pub fn end(&self) -> u64 {
        self.dropped + self.segments.len() as u64
    }

    /// The number of the oldest that it still has from `number` on, with those segments.
    pub fn since(&self, number: u64) -> (u64, impl ExactSizeIterator<Item = &Segment>) {
        let first = number.clamp(self.dropped, self.end());
        (first, self.segments.range((first - self.dropped) as usize..))
    }

    /// Puts `segments`, of which there must be one, in the place of those from `number` on.
    pub fn replace_from(&mut self, number: u64, segments: impl IntoIterator<Item = Segment>) {
        if !(self.dropped..=self.end()).contains(&number) {
            self.dropped = number;
        }
        self.segments.truncate((number - self.dropped) as usize);
        for mut segment in segments {
            if let Some(before) = self.segments.back() {
                segment.tick = segment.tick.max(before.tick);
                segment.start = segment.start.max(before.start);
            }
            self.segments.push_back(segment);
        }
        let excess = self.segments.len().saturating_sub(MAX_SEGMENTS);
        self.segments.drain(..excess);
        self.dropped += excess as u64;
    }

    pub fn last(&self) -> &Segment {
        &self.segments[self.segments.len() - 1]
    }

    /// Searches from the end, since nearly every question is about the present.
    fn index_of(&self, tick: f64) -> usize {
        self.segments.iter().rposition(|segment| (segment.tick as f64) < tick).unwrap_or(0)
    }

    /// The number of the segment that a tick is in.
    pub fn number_of(&self, tick: f64) -> u64 {
        self.dropped + self.index_of(tick) as u64
    }

    pub fn segment_of(&self, tick: f64) -> &Segment {
        &self.segments[self.index_of(tick)]
    }

    /// The segment of the tick that follows a moment.
    pub fn segment_after(&self, tick: f64) -> &Segment {
        self.segment_of(tick.floor() + 1.0)
    }

    pub fn time_at(&self, tick: f64) -> f64 {
        self.segment_of(tick).time_at(tick)
    }

    pub fn tick_at(&self, time: f64) -> f64 {
        let index = self.segments.iter().rposition(|segment| segment.start <= time).unwrap_or(0);
        let segment = &self.segments[index];
        let ticks = (time - segment.start) / segment.tick_secs;
        let ticks = if segment.is_paused { ticks.min(0.0) } else { ticks };
        let end = self.segments.get(index + 1).map_or(f64::INFINITY, |next| next.tick as f64);
        (segment.tick as f64 + ticks).min(end)
    }

    /// The tick at which the game stands at `time`, or will come to stand, because of a pause.
    pub fn pause_tick(&self, time: f64) -> Option<u64> {
        let begun = self.segments.iter().rposition(|segment| segment.start <= time).unwrap_or(0);
        self.segments.range(begun..).find(|segment| segment.is_paused).map(|pause| pause.tick)
    }

    /// How long the ticks from one moment to another take, without pauses and stalls. It is negative if
    /// the second is earlier.
    pub fn secs_between(&self, from: f64, to: f64) -> f64 {
        let (low, high) = (from.min(to), from.max(to));
        let (first, last) = (self.index_of(low), self.index_of(high));
        let secs = (first..=last).map(|index| {
            let start = if index == first { low } else { self.segments[index].tick as f64 };
            let end = if index == last { high } else { self.segments[index + 1].tick as f64 };
            (end - start) * self.segments[index].tick_secs
        });
        secs.sum::<f64>().copysign(to - from)
    }

    /// Where a clock that reads `tick` is `secs` later, at the pace of each segment. It passes no
    /// pause that has not ended by `time`.
    pub fn advance(&self, mut tick: f64, mut secs: f64, time: f64) -> f64 {
        for index in self.index_of(tick)..self.segments.len() {
            let (segment, next) = (&self.segments[index], self.segments.get(index + 1));
            let end = next.map_or(f64::INFINITY, |next| next.tick as f64);
            if segment.is_paused {
                secs = next.map_or(0.0, |next| secs.min(time - next.start).max(0.0));
            } else if tick + secs / segment.tick_secs <= end {
                return tick + secs / segment.tick_secs;
            } else if tick < end {
                secs -= (end - tick) * segment.tick_secs;
                tick = end;
            }
        }
        tick
    }
}
