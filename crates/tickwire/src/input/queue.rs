//! One client's inputs at the server, from their arrival to their tick.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::wire::{self, Report};
use super::{Input, InputStats, InputStatus};
use crate::Time;
use crate::schema::flat::Flat;
use crate::schema::layout::Layout;
use crate::schema::packed::Unpacker;
use crate::wire::bytes::Malformed;

/// The time between two reports while inputs are in time.
const REPORT_INTERVAL: Duration = Duration::from_millis(95);

/// Where the server stands.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Now {
    pub time: Time,
    /// The tick that ran last, and how far the next has come, from 0 to 1.
    pub tick: u64,
    pub phase: f64,
    pub rate: u32,
    pub window: u64,
}

#[derive(Debug)]
pub(crate) struct InputQueue {
    waiting: BTreeMap<u64, (Input, Time)>,
    /// The past ticks of the window whose input has arrived, in time or not.
    arrived: BTreeSet<u64>,
    /// For each press of the layout, the inputs whose press has yet to happen, oldest first.
    overdue: Vec<VecDeque<Flat>>,
    last: Option<(u64, Input)>,
    /// What runs in the present tick.
    pub current: (Input, InputStatus),
    /// The first tick that the client has given an input for.
    first: Option<u64>,
    worst: Option<Report>,
    reported_at: Time,
    pub stats: InputStats,
}

impl InputQueue {
    pub fn new(layout: &Layout) -> Self {
        Self {
            waiting: BTreeMap::new(),
            arrived: BTreeSet::new(),
            overdue: vec![VecDeque::new(); layout.presses.len()],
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
        parcel: &mut Unpacker<'_>,
        layout: &Layout,
        now: Now,
    ) -> Result<(), Malformed> {
        wire::read(parcel, layout, |tick, input, is_first_try| {
            let slack = tick as f64 - now.tick as f64 - now.phase;
            if is_first_try && self.worst.is_none_or(|worst| slack < worst.slack) {
                self.worst = Some(Report { tick: tick as u16, slack });
            }
            if tick.abs_diff(now.tick) > now.window {
                return;
            }
            self.first.get_or_insert(tick);
            if tick > now.tick {
                self.waiting.entry(tick).or_insert_with(|| (input.clone(), now.time));
            } else if self.arrived.insert(tick) {
                self.defer_presses(&input.record, layout, now.window);
            }
        })
    }

    fn defer_presses(&mut self, record: &Flat, layout: &Layout, window: u64) {
        for (press, overdue) in layout.presses.iter().zip(&mut self.overdue) {
            if press.is_in(record) && (overdue.len() as u64) < window {
                overdue.push_back(record.clone());
            }
        }
    }

    /// Takes the input of the tick that has just begun.
    pub fn advance(&mut self, layout: &Layout, now: Now) {
        if let Some((input, since)) = self.waiting.remove(&now.tick) {
            self.arrived.insert(now.tick);
            self.defer_presses(&input.record, layout, now.window + 1);
            self.last = Some((now.tick, input));
            self.stats.on_time += 1;
            self.stats.waited += now.time - since;
        } else if self.first.is_some_and(|first| first <= now.tick) {
            self.stats.missed += 1;
        }
        while self.arrived.first().is_some_and(|&oldest| oldest + now.window < now.tick) {
            self.arrived.pop_first();
        }
        let last = self.last.as_ref().map(|(tick, input)| (input, now.tick - tick));
        self.current = Input::stand_in(last, layout, now.rate);
        for (press, overdue) in layout.presses.iter().zip(&mut self.overdue) {
            overdue
                .pop_front()
                .into_iter()
                .for_each(|from| press.copy(&from, &mut self.current.0.record));
        }
    }

    pub fn take_report(&mut self, now: Time) -> Option<Report> {
        let is_due = now - self.reported_at >= REPORT_INTERVAL;
        self.worst.take_if(|worst| is_due || worst.slack < 0.0).inspect(|_| self.reported_at = now)
    }
}
