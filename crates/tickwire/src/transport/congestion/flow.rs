//! How fast bytes leave, and how fast the peer reads them.

use std::collections::VecDeque;

use crate::Time;
use crate::prefetch::prefetch_front;
use crate::transport::sent::SentPacket;

/// Rates are measured over this long.
const MEASURE_SECS: f64 = 0.15;
/// The steady rate is measured over one to two of these.
const STEADY_SECS: f64 = 0.3;
const MARK_SPACING_SECS: f64 = 0.024;

/// Recent rates, in bytes a second.
#[derive(Debug, Clone, Copy)]
pub(super) struct Flow {
    pub sent: f64,
    /// What got through the narrowest point, if all that was lost was lost by chance.
    pub carried: f64,
    pub arrived: f64,
    /// What was carried over a longer time, which the peer's frames blur less.
    pub steady: f64,
}

/// The counters at the moment when the peer read a packet.
#[derive(Debug, Clone, Copy)]
struct Mark {
    sent_at: f64,
    /// On the peer's clock.
    read_at: f64,
    sent_bytes: u64,
    arrived_bytes: u64,
}

#[derive(Debug, Default)]
pub(super) struct FlowMeter {
    marks: VecDeque<Mark>,
    /// The older comes first.
    steady_marks: Option<[Mark; 2]>,
    arrived_bytes: u64,
}

impl FlowMeter {
    pub fn prefetch(&self) {
        prefetch_front(&self.marks);
    }

    pub fn on_arrived(&mut self, packet: &SentPacket) {
        self.arrived_bytes += u64::from(packet.bytes);
    }

    /// Forgets the time before a stall, which says nothing about the link's rate.
    pub fn restart(&mut self) {
        self.marks.clear();
        self.steady_marks = None;
    }

    /// Takes the newest acknowledged packet, and its delay in seconds with any offset.
    pub fn measure(&mut self, packet: &SentPacket, one_way: f64) -> Option<Flow> {
        let sent_at = packet.at.secs_since(Time::ZERO);
        let mark = Mark {
            sent_at,
            read_at: sent_at + one_way,
            sent_bytes: packet.total_bytes,
            arrived_bytes: self.arrived_bytes,
        };
        while self.marks.get(1).is_some_and(|next| mark.read_at - next.read_at >= MEASURE_SECS) {
            self.marks.pop_front();
        }
        // A peer whose clock jumps back must not make the marks pile up.
        if self.marks.back().is_some_and(|last| mark.read_at < last.read_at - MEASURE_SECS) {
            self.restart();
        }
        let steady = self.steady_marks.get_or_insert([mark; 2]);
        if mark.read_at - steady[1].read_at >= STEADY_SECS {
            *steady = [steady[1], mark];
        }
        let oldest = steady[0];
        if self.marks.back().is_none_or(|last| mark.read_at - last.read_at >= MARK_SPACING_SECS) {
            self.marks.push_back(mark);
        }
        let old = self.marks.front()?;
        let span = mark.read_at - old.read_at;
        let bytes = (mark.sent_bytes - old.sent_bytes) as f64;
        (span >= MEASURE_SECS / 2.0).then(|| Flow {
            sent: bytes / (sent_at - old.sent_at).max(MARK_SPACING_SECS),
            carried: bytes / span,
            arrived: (mark.arrived_bytes - old.arrived_bytes) as f64 / span,
            steady: (mark.sent_bytes - oldest.sent_bytes) as f64
                / (mark.read_at - oldest.read_at).max(span),
        })
    }
}
