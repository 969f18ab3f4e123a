//! Statistics for the numbers that frame the fields: counts, gaps, lengths and choices.

use std::sync::Arc;

use super::histogram::{blend, weight};
use crate::exclusive::Exclusive;
use crate::wire::table::{CLASSES, Table, class_span};

/// What a number is about. A topic has a table for each of its contexts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::snapshot) enum Topic {
    AnchorAge,
    Count,
    Sweep,
    PageStep,
    PayloadCount,
    Joining,
    ChunkForm,
    BaseAge,
    OlderAge,
    BodyLength,
    BodyModel,
    Name,
    SlotChange,
    SlotCount,
    SlotGap,
    Turnover,
    Template,
    EntityStep,
    Shape,
    ComponentStep,
    ComponentChanged,
    PartChanged,
    LengthChange,
    Seek,
    CopyLength,
    LiteralLength,
    LoneEdit,
    Afresh,
}

/// What to expect before anything is learned.
#[derive(Clone, Copy)]
enum Prior {
    /// The weights of the first numbers; any other is very rare.
    Choice(&'static [u64]),
    /// Any size, small ones more often.
    Number,
    /// Almost always zero.
    Rare,
    /// About two to the power of the context, which starts again after every nine.
    Gap,
}

const TOPICS: [(Topic, usize, Prior); 28] = [
    (Topic::AnchorAge, 1, Prior::Number),
    (Topic::Count, 1, Prior::Number),
    (Topic::Sweep, 2, Prior::Number),
    (Topic::PageStep, 2, Prior::Number),
    (Topic::PayloadCount, 1, Prior::Number),
    (Topic::Joining, 1, Prior::Choice(&[15, 1])),
    (Topic::ChunkForm, 2, Prior::Choice(&[12, 4, 2, 1])),
    (Topic::BaseAge, 2, Prior::Number),
    (Topic::OlderAge, 2, Prior::Number),
    (Topic::BodyLength, 1, Prior::Rare),
    (Topic::BodyModel, 1, Prior::Number),
    (Topic::Name, 3, Prior::Number),
    (Topic::SlotChange, 12, Prior::Choice(&[12, 48, 3, 3, 1, 1])),
    (Topic::SlotCount, 30, Prior::Number),
    (Topic::SlotGap, 54, Prior::Gap),
    (Topic::Turnover, 2, Prior::Choice(&[24, 6, 1, 1])),
    (Topic::Template, 4, Prior::Choice(&[3, 3, 1, 1])),
    (Topic::EntityStep, 2, Prior::Number),
    (Topic::Shape, 2, Prior::Choice(&[12, 1])),
    (Topic::ComponentStep, 2, Prior::Number),
    (Topic::ComponentChanged, 64, Prior::Choice(&[1, 1])),
    (Topic::PartChanged, 32, Prior::Choice(&[3, 1])),
    (Topic::LengthChange, 2, Prior::Number),
    (Topic::Seek, 2, Prior::Number),
    (Topic::CopyLength, 2, Prior::Number),
    (Topic::LiteralLength, 2, Prior::Number),
    (Topic::LoneEdit, 1, Prior::Choice(&[1, 2])),
    (Topic::Afresh, 2, Prior::Choice(&[3, 1])),
];

/// Where each topic's tables start, then their total.
const STARTS: [usize; TOPICS.len() + 1] = {
    let mut starts = [0; TOPICS.len() + 1];
    let mut index = 0;
    while index < TOPICS.len() {
        assert!(TOPICS[index].0 as usize == index);
        starts[index + 1] = starts[index] + TOPICS[index].1;
        index += 1;
    }
    starts
};

pub(in crate::snapshot) const TOPIC_TABLES: usize = STARTS[TOPICS.len()];

impl Topic {
    /// The index of a context's table. Contexts beyond the topic's number share tables.
    #[inline(always)]
    pub fn table(self, context: usize) -> usize {
        STARTS[self as usize] + context % TOPICS[self as usize].1
    }
}

#[derive(Debug)]
#[repr(C)]
pub(in crate::snapshot) struct TopicModel {
    /// First, so that the likely cells share a cache line with the counts of the `Arc`.
    cells: [u16; Table::cells_for(CLASSES)],
    /// A level for each class of number; empty while untrained.
    pub levels: Vec<u8>,
}

impl TopicModel {
    pub fn new(index: usize, levels: Vec<u8>) -> Self {
        let weights: Vec<_> = levels.iter().copied().map(weight).collect();
        Self::from_cells(&blend(&weights, untrained()[index].table()), levels)
    }

    fn from_cells(cells: &[u16], levels: Vec<u8>) -> Self {
        Self { cells: std::array::from_fn(|at| cells[at]), levels }
    }

    #[inline(always)]
    pub fn table(&self) -> Table<'_> {
        Table(&self.cells)
    }
}

static UNTRAINED: Exclusive<Option<Arc<[Arc<TopicModel>]>>> = Exclusive::new(None);

#[cfg(net)]
pub(crate) fn free_untrained_topics() {
    *UNTRAINED.lock() = None;
}

pub(super) fn untrained() -> Arc<[Arc<TopicModel>]> {
    let build = || {
        let contexts = TOPICS
            .iter()
            .flat_map(|&(_, contexts, prior)| (0..contexts).map(move |context| (prior, context)));
        let model = |(prior, context): (Prior, usize)| {
            let weights: Vec<_> = (0..CLASSES).map(|class| prior.weight(class, context)).collect();
            Arc::new(TopicModel::from_cells(&Table::cells(&weights), Vec::new()))
        };
        contexts.map(model).collect()
    };
    UNTRAINED.lock().get_or_insert_with(build).clone()
}

impl Prior {
    fn weight(self, class: usize, context: usize) -> u64 {
        let falling = (1 << 20) / (2 + class as u64 + (class * class) as u64 / 8);
        match self {
            // Classes 4 and 5 hold two numbers each.
            Self::Choice(weights) => {
                let (first, bits) = class_span(class);
                weights.iter().skip(first.min(64) as usize).take(1 << bits.min(6)).sum()
            }
            Self::Number => falling,
            Self::Rare => falling << if class == 0 { 7 } else { 0 },
            Self::Gap => {
                let (first, bits) = class_span(class);
                let halvings = (first.min(256) * 3) >> (context % 9);
                ((1 << 24) >> halvings.min(24)) << bits.min(8)
            }
        }
    }
}
