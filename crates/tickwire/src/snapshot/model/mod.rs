//! What server and client agree to expect: how each field moves, and how likely each surprise is.
//!
//! Both sides start from the same untrained model. The server [learns](super::learn) a better one
//! and sends it as [patches](patch). All that is built from a patch uses exact arithmetic.

pub(super) mod alphabet;
pub(super) mod feature;
pub(super) mod histogram;
pub(super) mod patch;
pub(super) mod predict;
pub(super) mod scalar;
pub(super) mod topic;

use crate::prefetch::{lines_of, prefetch, prefetch_line};
use std::sync::Arc;

use self::scalar::ScalarModel;
use self::topic::TopicModel;
use crate::schema::Schema;
use crate::schema::layout::ScalarKind;

/// A larger model has more lines than a snapshot reads.
const MAX_BUSY_LINES: usize = 192;

/// What a record is coded against. Each case has statistics of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Case {
    /// Its own acknowledged state.
    Update,
    /// Its state when it left the client's view.
    Return,
    /// Another entity or item that looks similar.
    Copy,
    /// Nothing.
    Zero,
}

pub(super) const CASES: [Case; 4] = [Case::Update, Case::Return, Case::Copy, Case::Zero];

/// A snapshot's tick, whether it has a timestamp, and that timestamp.
pub(super) const STAMP_SCALARS: [ScalarKind; 3] = [
    ScalarKind::Int { bits: 64, signed: false },
    ScalarKind::Int { bits: 1, signed: false },
    ScalarKind::Int { bits: 64, signed: true },
];

/// The models of one layout's scalars in one case.
#[derive(Debug, Clone)]
pub(super) struct Sheet {
    pub kinds: Arc<[ScalarKind]>,
    pub scalars: Vec<Arc<ScalarModel>>,
    /// The order of coding, in which a scalar comes after those that help to predict it.
    pub order: Vec<u32>,
}

#[derive(Debug, Clone)]
pub(super) struct Model {
    /// On the server: a patch leads only to a later model of the same lineage, or from the untrained one.
    pub lineage: u64,
    pub topics: Vec<Arc<TopicModel>>,
    /// By [`sheet_of_stamps`] and [`sheet_of`].
    pub sheets: Vec<Arc<Sheet>>,
    /// On the server: addresses in what has been learned, and so lies in no other client's model.
    pub busy_lines: Vec<usize>,
}

pub(super) const fn sheet_of_stamps(case: Case) -> usize {
    case as usize
}

pub(super) const fn sheet_of(layout: usize, case: Case) -> usize {
    (layout + 1) * CASES.len() + case as usize
}

impl Model {
    pub fn untrained(schema: &Schema) -> Self {
        let layouts = schema
            .layouts()
            .iter()
            .map(|layout| layout.scalars.iter().map(|scalar| scalar.kind).collect());
        let mut known: Vec<(_, Arc<ScalarModel>)> = Vec::new();
        let mut sheets = Vec::new();
        for kinds in [Arc::<[ScalarKind]>::from(STAMP_SCALARS)].into_iter().chain(layouts) {
            for case in CASES {
                // The wider a record is, the fewer of its scalars change at once.
                let rarity = (kinds.len() / 4).max(1).ilog2().min(5);
                let scalars = kinds.iter().map(|&kind| {
                    let key = (kind, case == Case::Update, rarity);
                    let at =
                        known.iter().position(|(other, _)| *other == key).unwrap_or_else(|| {
                            known
                                .push((key, Arc::new(ScalarModel::untrained(key.0, key.1, key.2))));
                            known.len() - 1
                        });
                    known[at].1.clone()
                });
                let (scalars, order) = (scalars.collect(), (0..kinds.len() as u32).collect());
                sheets.push(Arc::new(Sheet { kinds: kinds.clone(), scalars, order }));
            }
        }
        Self { lineage: 0, topics: topic::untrained().to_vec(), sheets, busy_lines: Vec::new() }
    }

    /// A copy that can be [prefetched](Self::prefetch).
    pub fn published(&self) -> Self {
        let mut model = Self { busy_lines: Vec::new(), ..self.clone() };
        let mut lines = Vec::from_iter(lines_of(&model.topics[..]));
        let topics = model.topics.iter().filter(|topic| !topic.levels.is_empty());
        lines.extend(topics.flat_map(|topic| lines_of(&topic.table().0[..16])));
        for sheet in model.sheets.iter().skip(Case::Update as usize).step_by(CASES.len()) {
            if sheet.scalars.iter().any(|scalar| scalar.trained) {
                lines.extend(lines_of(sheet).chain(lines_of::<Sheet>(sheet)));
                lines.extend(lines_of(&sheet.scalars[..]).chain(lines_of(&sheet.order[..])));
                lines.extend(
                    sheet
                        .scalars
                        .iter()
                        .filter(|scalar| scalar.trained)
                        .flat_map(|scalar| scalar.lines()),
                );
            }
        }
        lines.truncate(MAX_BUSY_LINES);
        model.busy_lines = lines;
        model
    }

    /// Each of three steps follows what the one before has fetched.
    pub fn prefetch(&self, step: usize) {
        match step {
            0 => prefetch(self),
            1 => prefetch(&self.busy_lines[..]),
            _ => self.busy_lines.iter().copied().for_each(prefetch_line),
        }
    }

    /// The probabilities in the scalars' own tables, which is what the model's memory grows with.
    pub fn cells(&self) -> usize {
        self.sheets.iter().flat_map(|sheet| &sheet.scalars).map(|scalar| scalar.cells()).sum()
    }
}
