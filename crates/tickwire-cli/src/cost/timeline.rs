//! Bytes over time and the dearest snapshots, in bounded memory.

use tickwire::snapshot::Breakdown;

use super::report::total_overhead;

/// With this many periods, neighbours are merged.
const MAX_PERIODS: usize = 360;
const WORST: usize = 10;

#[derive(Default)]
pub struct Timeline {
    pub periods: Vec<Period>,
    /// The dearest first.
    pub worst: Vec<Snapshot>,
    /// A full period has 2 to this power of snapshots.
    merges: u32,
    so_far: Breakdown,
}

pub struct Period {
    /// When it starts, in seconds from the first snapshot.
    pub start: f64,
    pub snapshots: u64,
    /// By field in the breakdown's order, and then everything else.
    pub bytes: Vec<f64>,
}

pub struct Snapshot {
    /// Counted from 1.
    pub number: u64,
    pub seconds: f64,
    pub cost: Breakdown,
}

impl Timeline {
    /// `so_far` includes this snapshot.
    pub fn count(&mut self, number: u64, seconds: f64, so_far: Breakdown) {
        let cost = so_far.since(&self.so_far);
        self.so_far = so_far;
        let overhead = total_overhead(&cost);
        let bytes = cost.fields().iter().map(|field| field.bytes()).chain([overhead]).collect();
        self.add(Period { start: seconds, snapshots: 1, bytes });

        let rank = self.worst.partition_point(|it| it.cost.bytes() >= cost.bytes());
        self.worst.insert(rank, Snapshot { number, seconds, cost });
        self.worst.truncate(WORST);
    }

    fn add(&mut self, period: Period) {
        if let Some(last) = self.periods.last_mut().filter(|it| it.snapshots < 1 << self.merges) {
            return last.absorb(period);
        }
        if self.periods.len() == MAX_PERIODS {
            self.merges += 1;
            std::mem::take(&mut self.periods).into_iter().for_each(|old| self.add(old));
        }
        self.periods.push(period);
    }

    /// For each period, the bytes in a snapshot of the given columns together.
    pub fn series(&self, columns: &[usize]) -> Vec<f64> {
        let mean = |period: &Period| {
            columns.iter().map(|&at| period.bytes[at]).sum::<f64>() / period.snapshots as f64
        };
        self.periods.iter().map(mean).collect()
    }
}

impl Period {
    fn absorb(&mut self, later: Self) {
        self.snapshots += later.snapshots;
        self.bytes.iter_mut().zip(later.bytes).for_each(|(sum, more)| *sum += more);
    }
}
