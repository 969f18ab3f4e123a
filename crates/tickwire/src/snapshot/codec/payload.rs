//! What surrounds the bodies in a payload: its head, the head of each chunk, and its ending.
//!
//! A payload is one range-coded stream. Bodies that several clients share are streams of their own,
//! and lie at the payload's end, the first one last.

use std::ops::Range;

use super::record::Against;
use super::{Codec, Subset};
use crate::Tick;
use crate::snapshot::mask::{Mask, SLOTS};
use crate::snapshot::model::predict::Timing;
use crate::snapshot::model::topic::Topic;
use crate::snapshot::model::{Case, sheet_of_stamps};
use crate::snapshot::{MAX_PAGES, MAX_ROOM_MODELS, MAX_TICK, Seq, Stamp};
use crate::wire::bytes::Malformed;
use crate::wire::range::Coder;
use crate::wire::table::{unzigzag, zigzag};

pub(in crate::snapshot) use super::body::Now;

/// The anchor is the newest snapshot that the client has acknowledged, if it is at most this old.
pub(in crate::snapshot) const MAX_ANCHOR_AGE: u64 = 200;

/// How a payload says which snapshot it belongs to.
#[derive(Debug, Clone, Copy)]
pub(in crate::snapshot) enum SeqHint {
    Whole(Seq),
    /// The client has seen a snapshot between the anchor and this one, both included, so the
    /// number's remainder by `age + 1` is enough.
    Anchored {
        age: u64,
        remainder: u64,
    },
}

#[derive(Debug, Clone, Copy, Default)]
pub(in crate::snapshot) struct ChunkHead {
    pub page: u32,
    pub slots: Mask,
    pub base: Option<Seq>,
    pub older: Option<Seq>,
    /// The length of the body if that lies at the payload's end, and zero if it follows.
    pub shared_bytes: usize,
    /// Which of the client's models such a body uses; `None` for the untrained one.
    pub shared_model: Option<ModelPlace>,
}

/// Where a client keeps a model. Each slot has two places, for one in use and the next.
#[derive(Debug, Clone, Copy)]
pub(in crate::snapshot) struct ModelPlace {
    pub slot: usize,
    pub place: bool,
}

/// What the head of a chunk is coded against.
#[derive(Debug, Clone, Copy)]
pub(in crate::snapshot) struct ChunkContext {
    seq: Seq,
    page: Option<u32>,
    base: Option<Seq>,
}

impl ChunkContext {
    pub fn first(seq: Seq, anchor: Option<Seq>) -> Self {
        Self { seq, page: None, base: anchor }
    }
}

/// What a payload says about the pages and payloads that it does not hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::snapshot) enum Ending {
    /// The last payload of a snapshot that holds every change. From `unchanged_from` on, the
    /// pages that it does not name are unchanged. If some changes travel reliably, `messages`
    /// counts such messages up to the last that the snapshot needs, and wraps.
    Complete { payloads: u64, unchanged_from: u32, messages: Option<u32> },
    /// Within `unchanged`, the pages that it does not name are unchanged.
    Partial { unchanged: Range<u32> },
    /// Some changes had no room in the snapshot, so it says nothing of what it does not name.
    Rationed,
}

/// The most bytes that an ending takes, whatever the model.
pub(in crate::snapshot) const MAX_ENDING_BYTES: usize = 20;

/// Starts a payload with which of the client's two models it uses. The top of the range stays free, so
/// no snapshot's first byte is 0xfd or more, which mark other kinds of payload.
pub(in crate::snapshot) fn model_place(coder: &mut impl Coder, place: bool) -> bool {
    coder.bit(1 << 10, false);
    coder.raw(1, place.into()) == 1
}

impl<C: Coder> Codec<'_, C> {
    pub(in crate::snapshot) fn seq_hint(
        &mut self,
        seq: Seq,
        anchor: Option<Seq>,
    ) -> Result<SeqHint, Malformed> {
        let age = anchor.map_or(0, |anchor| seq - anchor);
        Ok(match self.at_most(Topic::AnchorAge, 0, MAX_ANCHOR_AGE as usize, age as usize)? as u64 {
            0 => SeqHint::Whole(self.number(Topic::Count, 0, seq).min(Seq::MAX / 2)),
            age => SeqHint::Anchored { age, remainder: self.coder.up_to(age, seq % (age + 1)) },
        })
    }

    /// Codes the tick and the timestamp of the snapshot `new.seq`.
    pub(in crate::snapshot) fn stamp(&mut self, anchor: Option<Stamp>, new: Stamp) -> Stamp {
        let scalars = |stamp: Stamp| {
            [stamp.tick.get(), stamp.time.is_some().into(), stamp.time.unwrap_or(0) as u64]
        };
        let age = anchor.map_or(0, |anchor| new.seq - anchor.seq);
        let case = if anchor.is_some() { Case::Update } else { Case::Zero };
        let (base, timing) =
            (anchor.map_or([0; 3], scalars), Timing::new(0.0, age as f64, 0.0, age));
        let (against, new_scalars) = (Against::only(case, &base[..], &timing), scalars(new));
        let mut scalars = new_scalars;
        self.scalars(sheet_of_stamps(case), None, against, &new_scalars, &mut scalars);
        Stamp {
            seq: new.seq,
            tick: Tick::new(scalars[0].min(MAX_TICK)),
            time: (scalars[1] != 0).then_some(scalars[2] as i64),
        }
    }

    /// Codes the head of the next chunk, or that there is none.
    pub(in crate::snapshot) fn chunk_head(
        &mut self,
        context: &mut ChunkContext,
        new: Option<&ChunkHead>,
    ) -> Result<Option<ChunkHead>, Malformed> {
        let (later, last_page) =
            (usize::from(context.page.is_some()), i64::from(context.page.unwrap_or(0)));
        // Pages of one kind have every other number.
        let step = new.map_or(0, |new| {
            1 + zigzag(i64::from(new.page / 2) - last_page / 2) * 2 + u64::from(new.page % 2)
        });
        let Some(step) = self.number(Topic::PageStep, later, step).checked_sub(1) else {
            return Ok(None);
        };
        let page = u32::try_from((last_page / 2 + unzigzag(step / 2)) * 2 + (step % 2) as i64);
        let page = page
            .ok()
            .filter(|&page| page < MAX_PAGES)
            .ok_or(Malformed("a page's number is too high"))?;
        let new = new.copied().unwrap_or_default();
        let slots = self.slots(later, new.slots)?;

        const NO_SUCH_BASE: Malformed = Malformed("a baseline lies before the first snapshot");
        let age = if new.base == context.base {
            0
        } else {
            1 + new.base.map_or(0, |base| context.seq - base)
        };
        let base = match self.number(Topic::BaseAge, later, age) {
            0 => context.base,
            1 => None,
            age => Some(context.seq.checked_sub(age - 1).ok_or(NO_SUCH_BASE)?),
        };
        let older = match base.map(|base| {
            (base, self.number(Topic::OlderAge, later, new.older.map_or(0, |older| base - older)))
        }) {
            None | Some((_, 0)) => None,
            Some((base, gap)) => Some(base.checked_sub(gap).ok_or(NO_SUCH_BASE)?),
        };
        let shared_bytes = self.at_most(Topic::BodyLength, 0, u16::MAX.into(), new.shared_bytes)?;
        let shared_model = if shared_bytes > 0 { self.body_model(new.shared_model)? } else { None };
        (context.page, context.base) = (Some(page), base);
        Ok(Some(ChunkHead { page, slots, base, older, shared_bytes, shared_model }))
    }

    fn body_model(&mut self, new: Option<ModelPlace>) -> Result<Option<ModelPlace>, Malformed> {
        let number = new.map_or(0, |new| 2 * new.slot - usize::from(new.place));
        let number = self.at_most(Topic::BodyModel, 0, 2 * MAX_ROOM_MODELS, number)?;
        Ok((number > 0).then(|| ModelPlace { slot: number.div_ceil(2), place: number % 2 == 1 }))
    }

    fn slots(&mut self, context: usize, new: Mask) -> Result<Mask, Malformed> {
        const ALL: usize = 0;
        const ONLY: usize = 1;
        const ALL_BUT: usize = 2;
        const SPAN: usize = 3;
        let form = match new.len() {
            SLOTS => ALL,
            len @ 3.. if len == new.bounds().len() => SPAN,
            len if len <= SLOTS / 2 => ONLY,
            _ => ALL_BUT,
        };
        Ok(match self.at_most(Topic::ChunkForm, context, SPAN, form)? {
            ALL => Mask::FULL,
            ONLY => self.subset(Subset::Chunk, Mask::FULL, new)?,
            ALL_BUT => !self.subset(Subset::Chunk, Mask::FULL, !new)?,
            _ => {
                let span = new.bounds();
                let [first, last] = [span.start, span.end.wrapping_sub(1)]
                    .map(|slot| self.coder.raw(8, slot as u64) as usize);
                Mask::span(first..last + 1)
            }
        })
    }

    /// Codes the ending, and how far in 256ths a client that is still joining has come.
    pub(in crate::snapshot) fn ending(
        &mut self,
        new: &Ending,
        joining: Option<u8>,
    ) -> Result<(Ending, Option<u8>), Malformed> {
        let (form, pages, messages) = match *new {
            Ending::Complete { payloads, unchanged_from, messages } => {
                (2 * payloads - u64::from(messages.is_none()), unchanged_from..0, messages)
            }
            Ending::Partial { ref unchanged } => (0, unchanged.clone(), None),
            Ending::Rationed => (0, 0..0, None),
        };
        let form = self.number(Topic::PayloadCount, 0, form);
        let messages = (form > 0 && form.is_multiple_of(2))
            .then(|| self.coder.raw(32, messages.unwrap_or(0).into()) as u32);
        let payloads = form.div_ceil(2);
        let page = |codec: &mut Self, context, value: u32| {
            Ok(codec.at_most(Topic::Sweep, context, MAX_PAGES as usize, value as usize)? as u32)
        };
        let ending = match form {
            0 => match page(self, 0, pages.len() as u32)? {
                0 if self.coder.raw(1, (*new == Ending::Rationed).into()) == 1 => Ending::Rationed,
                0 => Ending::Partial { unchanged: 0..0 },
                len => page(self, 1, pages.start)
                    .map(|start| Ending::Partial { unchanged: start..start + len })?,
            },
            1 => Ending::Complete { payloads, unchanged_from: 0, messages },
            _ => {
                Ending::Complete { payloads, unchanged_from: page(self, 1, pages.start)?, messages }
            }
        };
        let still_joining = self.flag(Topic::Joining, 0, joining.is_some());
        Ok((ending, still_joining.then(|| self.coder.raw(8, joining.unwrap_or(0).into()) as u8)))
    }
}
