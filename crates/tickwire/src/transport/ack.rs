//! Which packets have arrived, and telling the sender in as few bytes as possible.
//!
//! An acknowledgement names the newest packet and lists those below it only as far down as there
//! is something to explain: a gap or a late arrival that the sender may not know of. All between
//! the end of the list and the sender's previous acknowledgement has arrived. So on a clean link
//! it takes three bytes, and a lost one costs nothing, because the next says it all again.

use std::ops::Range;

use super::number::Truncated;
use crate::Time;
use crate::limits::DUPLICATE_WINDOW;
use crate::prefetch::prefetch;
use crate::wire::bytes::{ByteReader, Malformed};

const HAS_LIST: u8 = 0x20;
const HAS_TIMING: u8 = 0x10;

/// In a byte of the list: another byte follows.
const MORE: u8 = 0x80;
/// The byte stands for whole groups that are alike. Otherwise it holds one group, bit by bit.
const RUN: u8 = 0x40;
const RUN_ARRIVED: u8 = 0x20;
const MAX_RUN_GROUPS: u8 = 32;
const GROUP: u64 = 6;
const FULL_GROUP: u8 = (1 << GROUP) - 1;
/// A list of this length was cut short, and says nothing of what lies below it.
const MAX_LIST_BYTES: usize = 192;

/// The unit of the clock reading in an acknowledgement.
pub(super) const STAMP_MICROS: u64 = 2000;
const HOLD_MICROS: u64 = 250;

/// What the sender needs to tell the network's delay from the receiver's own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Timing {
    /// Seconds from reading the newest packet to acknowledging it.
    pub hold: f64,
    /// Seconds that a datagram may wait before the receiver reads it.
    pub read_gap: f64,
}

/// The receiver's record of packet numbers.
#[derive(Debug)]
pub(super) struct Received {
    /// One above the newest packet.
    end: u64,
    /// One above the newest packet that was ever missing.
    gaps_end: u64,
    /// The sender has seen an acknowledgement that reached up to here.
    confirmed_end: u64,
    /// The oldest packet that came after it was reported missing, and the first of our own packets
    /// that tells of all such.
    late: Option<(u64, u64)>,
    reported_end: u64,
    newest_at: Time,
    newest_was_wide: bool,
    /// Boxed, so that loading the connection leaves it out: a packet needs only one word.
    bits: Box<[u64; DUPLICATE_WINDOW as usize / 64]>,
}

impl Received {
    pub fn new() -> Self {
        Self {
            end: 0,
            gaps_end: 0,
            confirmed_end: 0,
            late: None,
            reported_end: 0,
            newest_at: Time::ZERO,
            newest_was_wide: false,
            bits: Box::new([0; _]),
        }
    }

    /// As if the sender knew of the fate of all packets below `end`.
    #[cfg(test)]
    pub fn starting_at(end: u64) -> Self {
        Self { end, confirmed_end: end, reported_end: end, ..Self::new() }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn prefetch(&self) {
        prefetch(&self.bits[Self::position(self.end).0]);
    }

    fn position(number: u64) -> (usize, u64) {
        ((number % DUPLICATE_WINDOW / 64) as usize, 1 << (number % 64))
    }

    fn has(&self, number: u64) -> bool {
        let (word, bit) = Self::position(number);
        number < self.end && self.end - number <= DUPLICATE_WINDOW && self.bits[word] & bit != 0
    }

    /// Whether the packet is certain not to have been seen before.
    pub fn is_new(&self, number: u64) -> bool {
        number >= self.end || (self.end - number <= DUPLICATE_WINDOW && !self.has(number))
    }

    /// Records a new packet. `own_next` is the number of the next packet that we will send.
    pub fn insert(&mut self, number: u64, wide: bool, now: Time, own_next: u64) {
        if number >= self.end {
            for missing in self.end.max(number.saturating_sub(DUPLICATE_WINDOW))..number {
                let (word, bit) = Self::position(missing);
                self.bits[word] &= !bit;
                self.gaps_end = number;
            }
            (self.end, self.newest_at, self.newest_was_wide) = (number + 1, now, wide);
        } else if number < self.reported_end {
            let oldest = self.late.map_or(number, |(oldest, _)| oldest.min(number));
            self.late = Some((oldest, own_next));
        }
        let (word, bit) = Self::position(number);
        self.bits[word] |= bit;
    }

    /// Our packet `own_number` has arrived, with an acknowledgement that reached up to `end`.
    pub fn confirm(&mut self, own_number: u64, end: u64) {
        self.confirmed_end = self.confirmed_end.max(end);
        self.late.take_if(|&mut (_, told_from)| own_number >= told_from);
    }

    /// Whether there is anything that the sender is not known to know.
    pub fn has_news(&self) -> bool {
        self.confirmed_end < self.end || self.late.is_some()
    }

    /// The timing for an acknowledgement sent now, if it is the first to name the newest packet.
    pub fn timing(&self, now: Time, read_gap: f64) -> Option<Timing> {
        let hold = now.secs_since(self.newest_at);
        let fits = hold < 255e-6 * HOLD_MICROS as f64;
        (fits && self.reported_end < self.end).then_some(Timing { hold, read_gap })
    }

    /// Appends an acknowledgement. At least one packet must have arrived.
    pub fn write(&mut self, timing: Option<Timing>, out: &mut Vec<u8>) {
        let newest = self.end - 1;
        let gap = (self.confirmed_end..self.gaps_end).find(|&number| !self.has(number));
        let bottom = gap.into_iter().chain(self.late.map(|(oldest, _)| oldest)).min();
        let flags = bottom.map_or(0, |_| HAS_LIST) | timing.map_or(0, |_| HAS_TIMING);
        Truncated::new(newest, self.newest_was_wide).put(flags, out);
        out.push((self.newest_at.as_micros() / STAMP_MICROS) as u8);
        if let Some(Timing { hold, read_gap }) = timing {
            out.push((hold * 1e6 / HOLD_MICROS as f64) as u8);
            out.push((read_gap * 1e3 + 0.5) as u8);
        }
        if let Some(bottom) = bottom {
            self.write_list(newest, bottom, out);
        }
        self.reported_end = self.end;
    }

    /// The six packets below `top`, the newest in the lowest bit.
    fn group_below(&self, top: u64) -> u8 {
        (0..GROUP.min(top))
            .fold(0, |bits, index| bits | u8::from(self.has(top - 1 - index)) << index)
    }

    fn write_list(&self, mut top: u64, bottom: u64, out: &mut Vec<u8>) {
        for written in 1..=MAX_LIST_BYTES {
            let group = self.group_below(top);
            top = top.saturating_sub(GROUP);
            let mut byte = group;
            if group == 0 || group == FULL_GROUP {
                let mut groups = 1;
                while groups < MAX_RUN_GROUPS && top > bottom && self.group_below(top) == group {
                    top = top.saturating_sub(GROUP);
                    groups += 1;
                }
                byte = RUN | group & RUN_ARRIVED | (groups - 1);
            }
            if top <= bottom || written == MAX_LIST_BYTES {
                return out.push(byte);
            }
            out.push(byte | MORE);
        }
    }
}

/// An acknowledgement as its receiver reads it.
#[derive(Debug)]
pub(super) struct Ack<'a> {
    pub newest: Truncated,
    /// The peer's clock when it read the newest packet, in [`STAMP_MICROS`], wrapped.
    pub stamp: u8,
    pub timing: Option<Timing>,
    list: &'a [u8],
}

impl<'a> Ack<'a> {
    pub fn read(reader: &mut ByteReader<'a>) -> Result<Self, Malformed> {
        let (flags, newest) = Truncated::read(reader)?;
        let stamp = reader.byte()?;
        let mut ack = Self { newest, stamp, timing: None, list: &[] };
        if flags & HAS_TIMING != 0 {
            let [hold, read_gap] = reader.array()?.map(f64::from);
            let hold = hold * HOLD_MICROS as f64 * 1e-6;
            ack.timing = Some(Timing { hold, read_gap: read_gap * 1e-3 });
        }
        if flags & HAS_LIST != 0 {
            let last = reader.rest().iter().take(MAX_LIST_BYTES).position(|byte| byte & MORE == 0);
            ack.list = reader.take(last.ok_or(Malformed("an acknowledgement has no end"))? + 1)?;
        }
        Ok(ack)
    }

    /// Calls `arrived` with ranges of packets, newest first. `known_end` is one above the newest
    /// packet that an earlier acknowledgement named.
    pub fn for_each_range(&self, newest: u64, known_end: u64, mut arrived: impl FnMut(Range<u64>)) {
        arrived(newest..newest + 1);
        let mut top = newest;
        for &byte in self.list {
            let is_run = byte & RUN != 0;
            let groups = if is_run { u64::from(byte % MAX_RUN_GROUPS) + 1 } else { 1 };
            let bottom = top.saturating_sub(groups * GROUP);
            if !is_run {
                for index in (0..top - bottom).filter(|index| byte >> index & 1 != 0) {
                    arrived(top - 1 - index..top - index);
                }
            } else if byte & RUN_ARRIVED != 0 {
                arrived(bottom..top);
            }
            top = bottom;
        }
        if self.list.len() < MAX_LIST_BYTES && known_end < top {
            arrived(known_end..top);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// With packets lost and late, and acknowledgements and their confirmations lost, the sender
    /// learns of exactly the packets that have arrived.
    #[test]
    fn the_sender_learns_the_truth() {
        for seed in 0..200 {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let loss = [0.0, 0.02, 0.5, 0.95][seed as usize % 4];
            let mut received = Received::new();
            let (mut arrived, mut learned) = (BTreeSet::new(), BTreeSet::new());
            let (mut next, mut known_end, mut delayed) = (0, 0, Vec::new());
            for own_number in 0..150 {
                let mut batch = std::mem::take(&mut delayed);
                let fresh = next..next + rng.random_range(1..60);
                next = fresh.end;
                for number in fresh {
                    if !rng.random_bool(loss) {
                        if rng.random_bool(0.02) { &mut delayed } else { &mut batch }.push(number);
                    }
                }
                for number in batch {
                    assert!(received.is_new(number));
                    received.insert(number, false, Time::ZERO, own_number);
                    assert!(!received.is_new(number));
                    arrived.insert(number);
                }
                if !received.has_news() {
                    continue;
                }
                let mut bytes = Vec::new();
                received.write(None, &mut bytes);
                if rng.random_bool(0.3) {
                    continue;
                }
                let ack = Ack::read(&mut ByteReader::new(&bytes)).unwrap();
                let newest = ack.newest.at_or_after(u64::saturating_sub(known_end, 1));
                ack.for_each_range(newest, known_end, |range| learned.extend(range));
                known_end = newest + 1;
                assert_eq!(learned.len(), arrived.len(), "seed {seed}");
                if rng.random_bool(0.5) {
                    received.confirm(own_number, known_end);
                }
            }
            assert!(learned.is_subset(&arrived), "seed {seed}");
        }
    }

    #[test]
    fn a_list_that_is_cut_short_claims_nothing_below_it() {
        let mut received = Received::new();
        (0..4000).step_by(2).for_each(|number| received.insert(number, true, Time::ZERO, 0));
        let mut bytes = Vec::new();
        received.write(None, &mut bytes);
        let mut learned = Vec::new();
        let ack = Ack::read(&mut ByteReader::new(&bytes)).unwrap();
        ack.for_each_range(3998, 0, |range| learned.extend(range));
        assert!(learned.len() > 500 && learned.iter().all(|number| number % 2 == 0));
    }

    #[test]
    fn a_packet_older_than_the_window_counts_as_a_replay() {
        let mut received = Received::new();
        received.insert(DUPLICATE_WINDOW + 10, true, Time::ZERO, 0);
        assert!(received.is_new(11) && !received.is_new(10));
    }
}
