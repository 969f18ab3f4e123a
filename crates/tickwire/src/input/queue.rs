//! One client's inputs at the server, from their arrival to their tick.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::wire::{self, Report};
use super::{Input, InputStats, InputStatus};
use crate::Time;
use crate::clock::TickTime;
use crate::schema::layout::Layout;
use crate::schema::packed::Unpacker;
use crate::wire::bytes::Malformed;

/// The time between two reports while inputs are in time.
const REPORT_INTERVAL: Duration = Duration::from_millis(95);

#[derive(Debug)]
pub(super) struct InputQueue {
    /// In ticks.
    window: u64,
    waiting: BTreeMap<u64, (Input, Time)>,
    /// The ticks whose input has arrived and does not wait: past ones, and presses beyond the window.
    arrived: BTreeSet<u64>,
    /// For each press of the layout, the inputs whose press has yet to happen, oldest first.
    overdue: Vec<VecDeque<Input>>,
    epoch: u64,
    last: Option<(u64, Input)>,
    /// What runs in the present tick.
    current: (Input, InputStatus),
    /// The first tick that the client has given an input for.
    first: Option<u64>,
    worst: Option<Report>,
    reported_at: Time,
    stats: InputStats,
}

impl InputQueue {
    pub fn new(layout: &Layout, window: u64) -> Self {
        Self {
            window,
            waiting: BTreeMap::new(),
            arrived: BTreeSet::new(),
            overdue: vec![VecDeque::new(); layout.presses.len()],
            epoch: 0,
            last: None,
            current: (Input::neutral(layout), InputStatus::Neutral),
            first: None,
            worst: None,
            reported_at: Time::ZERO,
            stats: InputStats::default(),
        }
    }

    pub fn receive(
        &mut self,
        payload: &mut Unpacker<'_>,
        layout: &Layout,
        now: TickTime,
    ) -> Result<(), Malformed> {
        match payload.input.small()? {
            epoch if epoch < self.epoch => return Ok(()),
            epoch if epoch > self.epoch => self.start_epoch(epoch, layout),
            _ => {}
        }
        wire::read(payload, layout, |tick, input, is_first_try| {
            let slack = tick as f64 - now.tick as f64 - now.phase;
            if is_first_try && self.worst.is_none_or(|worst| slack < worst.slack) {
                self.worst = Some(Report { tick: tick as u16, slack });
            }
            let (is_far, is_old) = (tick > now.tick + self.window, tick + self.window < now.tick);
            let has_room = (self.arrived.len() as u64) < 2 * self.window;
            if is_old
                || is_far && !(has_room && input.has_press(layout))
                || self.arrived.contains(&tick)
            {
                return;
            }
            self.first.get_or_insert(tick);
            if tick > now.tick && !is_far {
                self.waiting.entry(tick).or_insert_with(|| (input.clone(), now.time));
            } else {
                self.arrived.insert(tick);
                self.defer_presses(input, layout, self.window);
            }
        })
    }

    /// The client ran on while the server stalled, and now gives those ticks again.
    fn start_epoch(&mut self, epoch: u64, layout: &Layout) {
        (self.epoch, self.worst) = (epoch, None);
        self.arrived.clear();
        for (input, _) in std::mem::take(&mut self.waiting).into_values() {
            self.defer_presses(&input, layout, self.window);
        }
    }

    fn defer_presses(&mut self, input: &Input, layout: &Layout, window: u64) {
        for (press, overdue) in layout.presses.iter().zip(&mut self.overdue) {
            if press.is_in(&input.record) && (overdue.len() as u64) < window {
                overdue.push_back(input.clone());
            }
        }
    }

    /// Takes the input of the tick that has just begun.
    pub fn advance(&mut self, layout: &Layout, now: TickTime) {
        if let Some((input, since)) = self.waiting.remove(&now.tick) {
            self.arrived.insert(now.tick);
            self.defer_presses(&input, layout, self.window + 1);
            self.last = Some((now.tick, input));
            self.stats.on_time += 1;
            self.stats.waited += now.time - since;
        } else if self.first.is_some_and(|first| first <= now.tick) {
            self.stats.missed += 1;
        }
        while self.arrived.first().is_some_and(|&oldest| oldest + self.window < now.tick) {
            self.arrived.pop_first();
        }
        let last = self.last.as_ref().map(|(tick, input)| (input, now.tick - tick));
        self.current = Input::repeat_or_neutral(last, layout, now.rate);
        for (press, overdue) in layout.presses.iter().zip(&mut self.overdue) {
            if let Some(Input { record, seen }) = overdue.pop_front() {
                press.copy(&record, &mut self.current.0.record);
                // A late shot is still aimed at what the player saw.
                self.current.0.seen = seen;
            }
        }
    }

    pub fn current(&self) -> &(Input, InputStatus) {
        &self.current
    }

    pub fn stats(&self) -> InputStats {
        self.stats
    }

    pub fn take_report(&mut self, now: Time) -> Option<Report> {
        let is_due = now - self.reported_at >= REPORT_INTERVAL;
        self.worst.take_if(|worst| is_due || worst.slack < 0.0).inspect(|_| self.reported_at = now)
    }
}
