//! The snapshots of which a client has lately seen a payload.

use std::collections::VecDeque;

use crate::snapshot::codec::payload::{MAX_ANCHOR_AGE, SeqHint};
use crate::snapshot::{REORDER_WINDOW, Seq, Stamp};

/// What makes a snapshot complete, as its [last payload](crate::snapshot::codec::payload::Ending) says.
#[derive(Debug, Clone, Copy)]
pub(super) struct Parts {
    pub payloads: u64,
    pub messages: Option<u32>,
}

#[derive(Debug)]
struct Seen {
    stamp: Stamp,
    /// The lowest packet number among its payloads.
    packet: u64,
    payloads: u64,
    complete_at: Option<Parts>,
}

/// Ascending, by snapshot and so by packet number too.
#[derive(Debug, Default)]
pub(super) struct Timeline(VecDeque<Seen>);

impl Timeline {
    pub fn newest(&self) -> Seq {
        self.0.back().map_or(0, |seen| seen.stamp.seq)
    }

    pub fn is_late(&self, seq: Seq) -> bool {
        seq + REORDER_WINDOW <= self.newest()
    }

    /// Whether a packet is known to be late before it is read. Its model may be gone by then.
    pub fn is_late_packet(&self, packet: u64) -> bool {
        let later = self.0.get(self.0.partition_point(|seen| seen.packet <= packet));
        later.is_some_and(|later| self.is_late(later.stamp.seq))
    }

    /// The snapshot of a payload and its anchor, unless they are too old to be known.
    pub fn resolve(&self, packet: u64, hint: SeqHint) -> Option<(Seq, Option<Seq>)> {
        let (age, remainder) = match hint {
            SeqHint::Whole(seq) => return Some((seq, None)),
            SeqHint::Anchored { age, remainder } => (age, remainder),
        };
        let before =
            self.0[self.0.partition_point(|seen| seen.packet <= packet).checked_sub(1)?].stamp.seq;
        let seq = before + (remainder + age + 1 - before % (age + 1)) % (age + 1);
        Some((seq, Some(seq.checked_sub(age)?)))
    }

    pub fn stamp(&self, seq: Seq) -> Option<Stamp> {
        self.0.binary_search_by_key(&seq, |seen| seen.stamp.seq).ok().map(|at| self.0[at].stamp)
    }

    /// Counts a payload. Returns its snapshot's parts if it was the last payload to be missing.
    pub fn count(
        &mut self,
        stamp: Stamp,
        packet: u64,
        complete_at: Option<Parts>,
    ) -> Option<Parts> {
        let at =
            self.0.binary_search_by_key(&stamp.seq, |seen| seen.stamp.seq).unwrap_or_else(|at| {
                self.0.insert(at, Seen { stamp, packet, payloads: 0, complete_at: None });
                at
            });
        let seen = &mut self.0[at];
        (seen.packet, seen.payloads, seen.complete_at) =
            (seen.packet.min(packet), seen.payloads + 1, seen.complete_at.or(complete_at));
        let complete = seen.complete_at.filter(|parts| parts.payloads == seen.payloads);
        let oldest = self.newest().saturating_sub(MAX_ANCHOR_AGE + REORDER_WINDOW);
        while self.0.pop_front_if(|seen| seen.stamp.seq < oldest).is_some() {}
        complete
    }
}
