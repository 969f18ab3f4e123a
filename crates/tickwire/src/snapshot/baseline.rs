//! What both sides remember of a page, to code its next state against.

use std::sync::Arc;

use super::Stamp;
use super::frame::Frame;
use super::mask::Mask;
use super::model::predict::Timing;

/// Why slots lost their entities. One that is in neither set was destroyed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Departures {
    /// The client may no longer see it.
    pub hidden: Mask,
    /// The client still sees it, in another slot.
    pub moved: Mask,
}

impl Departures {
    pub fn within(&self, slots: Mask) -> Self {
        Self { hidden: self.hidden & slots, moved: self.moved & slots }
    }
}

/// For slots whose entity went out of view, the last row that the client acknowledged.
///
/// An entity that comes back is coded against its dormant baseline. Server and client derive each snapshot's
/// dormant baselines from its baseline's with [`DormantBaselines::carry`], so they always agree on them.
#[derive(Debug, Clone, Default)]
pub(super) struct DormantBaselines(Option<Arc<Frame>>);

impl DormantBaselines {
    #[inline]
    pub fn frame(&self) -> &Frame {
        self.0.as_deref().unwrap_or(Frame::EMPTY)
    }

    /// Whether the two hold the very same rows.
    #[inline]
    pub fn is_same(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.frame(), other.frame());
        ours.live() == theirs.live()
            && (ours.live().is_empty()
                || std::ptr::eq(ours, theirs)
                || ours.differences(theirs).is_empty())
    }

    /// Sets the dormant baselines of `slots` as they follow from a baseline, given which slots are live now.
    pub fn carry(&mut self, slots: Mask, base: &Frame, before: &Self, live: Mask, hidden: Mask) {
        let new = (slots & base.live() & hidden) - live;
        let kept = (slots & before.frame().live()) - live;
        if new.is_empty() && kept == before.frame().live() && self.0.is_none() {
            return self.clone_from(before);
        }
        if !(new | kept | (slots & self.frame().live())).is_empty() {
            let frame = Arc::make_mut(self.0.get_or_insert_default());
            frame.copy_from(before.frame(), slots);
            frame.copy_from(Frame::EMPTY, slots - kept);
            frame.copy_from(base, new);
        }
    }
}

/// What a chunk is coded against: the two newest states of its slots that were acknowledged.
#[derive(Clone, Copy)]
pub(super) struct Baseline<'a> {
    pub frame: &'a Frame,
    pub dormant_baselines: &'a Frame,
    pub older: &'a Frame,
    pub timing: Timing,
}

/// One snapshot's state of a page, as either side keeps it.
#[derive(Clone, Copy)]
pub(super) struct Version<'a> {
    pub stamp: Stamp,
    pub frame: &'a Frame,
    pub dormant_baselines: &'a Frame,
}

impl<'a> Baseline<'a> {
    pub fn new(now: Stamp, base: Option<Version<'a>>, older: Option<Version<'a>>) -> Self {
        let none = Version { stamp: now, frame: Frame::EMPTY, dormant_baselines: Frame::EMPTY };
        let base = base.unwrap_or(none);
        let behind = older.map_or(0.0, |older| base.stamp.since(older.stamp));
        let age = now.seq.saturating_sub(base.stamp.seq);
        let timing = Timing::new(now.moment() as f64, now.since(base.stamp), behind, age);
        Self {
            frame: base.frame,
            dormant_baselines: base.dormant_baselines,
            older: older.unwrap_or(none).frame,
            timing,
        }
    }
}
