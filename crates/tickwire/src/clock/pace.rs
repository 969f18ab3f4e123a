//! Measuring how fast a server really ticks, when its own loop or its load decides that.
//!
//! Ticks come in bursts, a frame at a time. So only the earliest tick of each block counts: it is
//! the one that inputs have to be in time for.

use std::collections::VecDeque;

/// How long a block lasts at least.
pub(super) const BLOCK_SECS: f64 = 0.1;
/// The blocks that the pace is the mean of.
const WINDOW: usize = 64;
/// So many blocks in a row that are all slow or all fast are a new pace, and no hitch.
const RUN: usize = 3;
/// The slowest pace that is followed, and one over the fastest.
const MAX_SLOWNESS: f64 = 10.0;

/// When a tick ran.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    pub tick: u64,
    pub time: f64,
}

/// From one block's sample to the next: how long that took, and how long it should have.
#[derive(Debug, Clone, Copy)]
struct Span {
    real_secs: f64,
    nominal_secs: f64,
}

#[derive(Debug, Default)]
pub(super) struct PaceMeter {
    /// When the open block began, and its earliest sample.
    block: Option<(f64, Sample)>,
    previous: Option<Sample>,
    spans: VecDeque<Span>,
    /// The latest spans, which are all off in the same direction.
    run: Vec<Span>,
}

impl PaceMeter {
    /// How many times longer than it should a tick takes.
    pub fn slowness(&self) -> f64 {
        let sum = |part: fn(&Span) -> f64| self.spans.iter().map(part).sum::<f64>();
        // Until there is enough to go by, the first frames' unevenness must not pass for a pace.
        let prior = if self.spans.len() < RUN { 1.0 } else { 0.0 };
        let slowness = (prior + sum(|it| it.real_secs)) / (prior + sum(|it| it.nominal_secs));
        slowness.clamp(1.0 / MAX_SLOWNESS, MAX_SLOWNESS)
    }

    /// Keeps the pace, but measures nothing across this moment: a stall, a pause or another scale.
    pub fn interrupt(&mut self) {
        (self.block, self.previous) = (None, None);
        self.run.clear();
    }

    /// Takes a tick that should last `nominal_secs`. If it begins a block, returns the earliest of the last.
    pub fn add(&mut self, sample: Sample, nominal_secs: f64) -> Option<Sample> {
        let tick_secs = nominal_secs * self.slowness();
        let (began, earliest) = self.block.get_or_insert((sample.time, sample));
        if sample.time - *began < BLOCK_SECS {
            if sample.time < earliest.time + (sample.tick - earliest.tick) as f64 * tick_secs {
                *earliest = sample;
            }
            return None;
        }
        let earliest = *earliest;
        self.block = Some((sample.time, sample));
        if let Some(previous) = self.previous.replace(earliest) {
            let span = Span {
                real_secs: earliest.time - previous.time,
                nominal_secs: (earliest.tick - previous.tick) as f64 * nominal_secs,
            };
            self.add_span(span, tick_secs);
        }
        Some(earliest)
    }

    /// A frame can put a tick off by up to a whole tick, so less than that proves nothing.
    fn add_span(&mut self, span: Span, tick_secs: f64) {
        let slowness = self.slowness();
        let error = |span: &Span| (span.real_secs - span.nominal_secs * slowness) / tick_secs;
        if self.run.len() == WINDOW
            || self.run.last().is_some_and(|last| error(last) * error(&span) <= 0.0)
        {
            self.run.clear();
        }
        self.run.push(span);
        let errors = || self.run.iter().map(|span| error(span).abs());
        if self.run.len() >= RUN && errors().sum::<f64>() - errors().fold(0.0, f64::max) > 0.75 {
            self.spans = self.run.drain(..).collect();
        } else if error(&span).abs() < 1.5 {
            self.spans.push_back(span);
            self.spans.drain(..self.spans.len().saturating_sub(WINDOW));
        }
    }
}
