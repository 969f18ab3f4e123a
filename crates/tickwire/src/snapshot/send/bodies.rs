//! Bodies that are coded once in a snapshot, for all the clients that need the same.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::page::{Run, Sent};
use super::stride::Coded;
use crate::schema::flat::Part;
use crate::snapshot::Seq;
use crate::snapshot::baseline::{Departures, DormantBaselines};
use crate::snapshot::interest::page_version::PageVersion;
use crate::snapshot::mask::Mask;
use crate::snapshot::model::Model;

/// The page versions, baselines and model of a body.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Versions {
    pub page_version: u64,
    base: (Seq, u64),
    older: (Seq, u64),
    /// Its address. Some client holds it until the snapshot has ended.
    model: usize,
}

/// All that a body's bytes depend on.
#[derive(Debug)]
pub(super) struct Key {
    versions: Versions,
    slots: Mask,
    why: Departures,
    dormant_baselines: DormantBaselines,
}

impl Key {
    #[inline]
    pub fn new(
        page_version: &PageVersion,
        run: &Run<'_>,
        why: Departures,
        model: &Arc<Model>,
    ) -> Self {
        let name = |sent: Option<&Sent>| {
            sent.map_or((0, 0), |sent| (sent.stamp.seq, sent.page_version.id))
        };
        // Dormant baselines matter only to entities that enter.
        let recast = run.base.filter(|base| base.page_version.cast != page_version.cast);
        Self {
            versions: Versions {
                page_version: page_version.id,
                base: name(run.base),
                older: name(run.older),
                model: Arc::as_ptr(model).addr(),
            },
            slots: run.slots,
            why,
            dormant_baselines: recast
                .map(|base| base.dormant_baselines.clone())
                .unwrap_or_default(),
        }
    }

    #[inline]
    fn matches(&self, other: &Self) -> bool {
        self.slots == other.slots
            && self.why == other.why
            && self.dormant_baselines.is_same(&other.dormant_baselines)
    }
}

#[derive(Debug, Clone)]
pub(super) struct Body {
    /// In [`Bodies::bytes`]; empty if it is too large for a payload.
    pub bytes: Range<usize>,
    /// In [`Bodies::names`]: those that it mentions, in order.
    pub names: Range<usize>,
    /// The slots that differ from its baseline.
    pub changes: usize,
}

#[derive(Debug, Default)]
pub(super) struct Bodies {
    index: HashMap<Versions, SmallVec<[u32; 4]>>,
    bodies: Vec<(Key, Body)>,
    pub bytes: Vec<u8>,
    pub names: Vec<Part>,
}

impl Bodies {
    pub fn clear(&mut self) {
        self.index.clear();
        self.bodies.clear();
        self.bytes.clear();
        self.names.clear();
    }

    pub fn coded(&self) -> impl Iterator<Item = Coded> + '_ {
        self.bodies.iter().map(|(key, body)| (key.versions, key.slots, body.changes))
    }

    #[inline]
    pub fn get(&self, key: &Key) -> Option<Body> {
        let mut candidates =
            self.index.get(&key.versions)?.iter().map(|&at| &self.bodies[at as usize]);
        candidates.find(|(other, _)| other.matches(key)).map(|(_, body)| body.clone())
    }

    pub fn insert(&mut self, key: Key, body: Body) {
        self.index.entry(key.versions).or_default().push(self.bodies.len() as u32);
        self.bodies.push((key, body));
    }
}
