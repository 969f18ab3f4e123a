//! Finding the clients that keep a server's send queues full, and so keep messages from the others.
//!
//! A client that reads nothing is left alone while there is room for everybody else.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::limits::MAX_CONTENDED_TRANSFER;
use crate::transport::Pool;
use crate::{ClientId, Time};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// A client's pace is measured over at least this long, and at most twice that.
const MEASURED_SPAN: Duration = Duration::from_secs(5);

/// How one client stands.
pub(super) struct Backlog {
    pub client: ClientId,
    /// Its part of the memory that the send queues hold.
    pub bytes: usize,
    pub delivered_bytes: u64,
    /// A message for it was refused since the last sweep, because the server had no room.
    pub was_crowded_out: bool,
}

/// What each client had acknowledged at some time.
type Sample = (Time, BTreeMap<ClientId, u64>);

pub(super) struct BacklogMonitor {
    pool: Pool,
    next_sweep: Time,
    older: Option<Sample>,
    newer: Option<Sample>,
}

impl BacklogMonitor {
    pub fn new(pool: Pool) -> Self {
        Self { pool, next_sweep: Time::ZERO, older: None, newer: None }
    }

    pub fn is_under_pressure(&mut self) -> bool {
        let is_under_pressure = self.pool.used() > self.pool.capacity() / 2;
        if !is_under_pressure {
            (self.older, self.newer) = (None, None);
        }
        is_under_pressure
    }

    pub fn is_due(&self, now: Time) -> bool {
        now >= self.next_sweep
    }

    /// Returns the clients to remove.
    pub fn sweep(&mut self, mut backlogs: Vec<Backlog>, now: Time) -> Vec<ClientId> {
        // After the server's own stall, nobody has had the chance to read.
        if now > self.next_sweep + SWEEP_INTERVAL {
            (self.older, self.newer) = (None, None);
        }
        self.next_sweep = now + SWEEP_INTERVAL;
        if self.newer.as_ref().is_none_or(|(at, _)| now >= *at + MEASURED_SPAN) {
            let sample = backlogs.iter().map(|it| (it.client, it.delivered_bytes)).collect();
            self.older = self.newer.replace((now, sample));
        }
        let Some((since, delivered)) = &self.older else { return Vec::new() };
        // Whether a client would have all that waits for it within `span`, at its pace.
        let drains_within = |backlog: &Backlog, span: Duration| {
            delivered.get(&backlog.client).is_none_or(|before| {
                let pace = (backlog.delivered_bytes - before) as f64 / now.secs_since(*since);
                backlog.bytes as f64 <= pace * span.as_secs_f64()
            })
        };
        let is_starved = |it: &Backlog| it.was_crowded_out && drains_within(it, SWEEP_INTERVAL);
        if self.pool.free() > 0 && !backlogs.iter().any(is_starved) {
            return Vec::new();
        }
        // All who hold less than this can't fill a quarter of the pool together.
        let harmless = self.pool.capacity() / 4 / backlogs.len().max(1);
        backlogs.retain(|it| it.bytes > harmless && !drains_within(it, MAX_CONTENDED_TRANSFER));
        backlogs.sort_by_key(|backlog| std::cmp::Reverse(backlog.bytes));
        let mut used = self.pool.used();
        let needed = backlogs.iter().take_while(|backlog| {
            let is_needed = used > self.pool.capacity() / 2;
            used = used.saturating_sub(backlog.bytes);
            is_needed
        });
        needed.map(|backlog| backlog.client).collect()
    }
}
