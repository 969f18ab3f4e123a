//! Noticing a path that carries small datagrams and never large ones. Without this the connection
//! would look healthy, and its large messages would wait for ever.

use std::time::Duration;

use crate::Time;

/// The verdict takes this many periods in a row, each with this many losses that size explains.
const PERIOD: Duration = Duration::from_secs(5);
const PERIODS: u8 = 4;
const LOSSES: u32 = 8;
/// Sizes are told apart in steps of this many bytes.
const STEP_BYTES: usize = 128;

#[derive(Debug, Default)]
pub(super) struct BlackHoleDetector {
    period_end: Time,
    /// Over the whole run of suspect periods.
    largest_arrived: usize,
    losses_by_size: [u16; 10],
    suspect_periods: u8,
}

impl BlackHoleDetector {
    pub fn on_outcome(&mut self, bytes: usize, has_arrived: bool) {
        if has_arrived {
            self.largest_arrived = self.largest_arrived.max(bytes);
        } else if let Some(losses) = self.losses_by_size.get_mut(bytes / STEP_BYTES) {
            *losses = losses.saturating_add(1);
        }
    }

    /// Whether the path has been dropping all datagrams above some size for many seconds.
    pub fn has_found_one(&mut self, now: Time) -> bool {
        if now < self.period_end {
            return false;
        }
        self.period_end = now + PERIOD;
        let losses = std::mem::take(&mut self.losses_by_size);
        let larger = losses.iter().skip(self.largest_arrived / STEP_BYTES + 1);
        if self.largest_arrived > 0 && larger.map(|&it| u32::from(it)).sum::<u32>() >= LOSSES {
            self.suspect_periods += 1;
        } else {
            (self.suspect_periods, self.largest_arrived) = (0, 0);
        }
        self.suspect_periods >= PERIODS
    }
}
