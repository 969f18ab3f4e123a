//! What a client has of one page: the states that the server may build on, and the newest of each slot.

use smallvec::SmallVec;

use crate::snapshot::arena::{Arena, Marks};

use crate::snapshot::baseline::{Baseline, Departures, DormantBaselines, Version};
use crate::snapshot::codec::Codec;
use crate::snapshot::codec::payload::{ChunkHead, Now};
use crate::snapshot::frame::Frame;
use crate::snapshot::mask::{Mask, SLOTS};
use crate::snapshot::{MAX_VERSIONS, Seq, Stamp};
use crate::wire::bytes::Malformed;
use crate::wire::range::Decoder;

/// The states of a page whose memory is kept to be used again.
const MAX_SPARES: usize = 4;

#[derive(Debug, Default)]
struct Kept {
    stamp: Stamp,
    /// The slots that have arrived, and that the server may still name.
    slots: Mask,
    frame: Frame,
    dormant_baselines: DormantBaselines,
}

#[derive(Debug, Default)]
#[expect(clippy::vec_box, reason = "a state is large, and they move in each snapshot")]
pub(super) struct Page {
    /// Ascending.
    kept: Vec<Box<Kept>>,
    spares: Vec<Box<Kept>>,
    /// By slot: where its entity was last found among those that are held.
    hints: Vec<u32>,
    /// The newest row of each slot.
    pub shown: Frame,
    /// The newest snapshot that has told of each slot.
    pub confirmed: SmallVec<[(Mask, Stamp); 1]>,
}

impl Page {
    /// Decodes a body and keeps it as part of the state in snapshot `stamp`.
    pub fn decode(
        &mut self,
        codec: &mut Codec<'_, Decoder<'_>>,
        stamp: Stamp,
        head: &ChunkHead,
        arena: &mut Arena,
    ) -> Result<Departures, Malformed> {
        let at = self.find(stamp.seq).unwrap_or_else(|at| {
            let mut kept = self.spares.pop().unwrap_or_default();
            (kept.stamp, kept.slots) = (stamp, Mask::EMPTY);
            kept.frame.clone_from(Frame::EMPTY);
            self.kept.insert(at, kept);
            at
        });
        let (earlier, [now, ..]) = self.kept.split_at_mut(at) else {
            return Ok(Departures::default());
        };
        let named = |seq: Option<Seq>| {
            let Some(seq) = seq else { return Ok(None) };
            let kept = earlier
                .binary_search_by_key(&seq, |kept| kept.stamp.seq)
                .ok()
                .map(|at| &*earlier[at]);
            let kept = kept.filter(|kept| (head.slots - kept.slots).is_empty());
            kept.map(Some).ok_or(Malformed("a snapshot builds on one that never arrived"))
        };
        let (base, older) = (named(head.base)?, named(head.older)?);
        let baseline = Baseline::new(stamp, base.map(Kept::version), older.map(Kept::version));
        let why = codec.body(
            head.slots,
            &baseline,
            Now::Wanted(&mut now.frame, arena),
            &Departures::default(),
        )?;
        now.slots |= head.slots;
        if let Some(base) = base {
            now.dormant_baselines.carry(
                head.slots,
                &base.frame,
                &base.dormant_baselines,
                now.frame.live(),
                why.hidden,
            );
        }
        Ok(why)
    }

    fn find(&self, seq: Seq) -> Result<usize, usize> {
        self.kept.binary_search_by_key(&seq, |kept| kept.stamp.seq)
    }

    /// The state in a snapshot that has just been decoded, the one to bring up to date with it, and the hints.
    pub fn decoded_and_shown(&mut self, seq: Seq) -> Option<(&mut Frame, &mut Frame, &mut [u32])> {
        let at = self.find(seq).ok()?;
        self.hints.resize(SLOTS, 0);
        Some((&mut self.kept[at].frame, &mut self.shown, &mut self.hints))
    }

    /// Notes that a snapshot has told of these slots. Returns those of which it is the newest news.
    pub fn confirm(&mut self, mut slots: Mask, stamp: Stamp) -> Mask {
        for (newer, _) in self.confirmed.iter().filter(|(_, other)| other.seq > stamp.seq) {
            slots -= *newer;
        }
        let mut joined = slots;
        self.confirmed.retain(|(others, other)| {
            joined |= if other.seq == stamp.seq { *others } else { Mask::EMPTY };
            *others -= joined;
            !others.is_empty()
        });
        if !joined.is_empty() {
            self.confirmed.push((joined, stamp));
        }
        slots
    }

    pub fn confirmed(&self, slot: u8) -> Stamp {
        self.confirmed
            .iter()
            .find(|(slots, _)| slots.contains(slot))
            .map_or_else(Stamp::default, |&(_, stamp)| stamp)
    }

    /// Drops the states of these slots from before snapshot `floor`.
    pub fn release(&mut self, slots: Mask, floor: Seq) {
        let older = self.find(floor).unwrap_or_else(|at| at);
        let is_spent = |kept: &mut Box<Kept>| {
            kept.slots -= slots;
            kept.slots.is_empty()
        };
        for mut kept in self.kept.extract_if(..older, is_spent) {
            kept.dormant_baselines = DormantBaselines::default();
            self.spares.extend((self.spares.len() < MAX_SPARES).then_some(kept));
        }
    }

    /// Drops the oldest states of slots that have too many, as they do when no acknowledgement
    /// gets through. The server has given those up by then.
    pub fn enforce_limit(&mut self) {
        if self.kept.len() < MAX_VERSIONS + 64 || !self.kept.len().is_multiple_of(64) {
            return;
        }
        let mut counts = [0; SLOTS];
        for kept in self.kept.iter_mut().rev() {
            kept.slots = kept.slots.filter(|slot| {
                counts[usize::from(slot)] += 1;
                counts[usize::from(slot)] <= MAX_VERSIONS
            });
        }
        self.kept.retain(|kept| !kept.slots.is_empty());
    }

    pub fn mark(&self, marks: &mut Marks) {
        for kept in &self.kept {
            kept.frame.mark(marks);
            kept.dormant_baselines.frame().mark(marks);
        }
        self.shown.mark(marks);
    }

    /// The most that it takes in memory, without its rows.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&self.hints[..])
            + (self.kept.len() + self.spares.len()) * (size_of::<Kept>() + size_of::<Frame>())
    }
}

impl Kept {
    fn version(&self) -> Version<'_> {
        Version {
            stamp: self.stamp,
            frame: &self.frame,
            dormant_baselines: self.dormant_baselines.frame(),
        }
    }
}
