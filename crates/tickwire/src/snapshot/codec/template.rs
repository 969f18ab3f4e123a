//! An entity that the client does not hold is coded against the most similar row that it does.

use super::Codec;
use super::record::Against;
use crate::schema::Entity;
use crate::snapshot::arena::Arena;
use crate::snapshot::baseline::Baseline;
use crate::snapshot::mask::Mask;
use crate::snapshot::model::Case;
use crate::snapshot::model::topic::Topic;
use crate::snapshot::row::{Row, RowBuf};
use crate::wire::bytes::Malformed;
use crate::wire::range::Coder;
use crate::wire::table::bit_length;

/// With fewer scalars, naming a similar row costs about what it saves.
const MIN_SCALARS_TO_SEARCH: usize = 8;
/// What naming a slot costs, on the scale of [`distance`].
const SEARCH_PRICE: u32 = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Template {
    /// The entity's own dormant baseline.
    DormantBaseline,
    /// The entity that entered just before it in this chunk.
    Previous,
    /// Another live or dormant row of the baseline.
    Similar,
    Nothing,
}

const TEMPLATES: [Template; 4] =
    [Template::DormantBaseline, Template::Previous, Template::Similar, Template::Nothing];

/// The rows that an entering entity can start from.
pub(super) struct Templates<'a> {
    pub arena: &'a Arena,
    pub base: &'a Baseline<'a>,
    /// The slots of the baseline that hold a live or dormant row.
    pub others: Mask,
    pub dormant_baseline: Option<Row<'a>>,
    pub previous: Option<Row<'a>>,
    /// Few enough entities enter that each can afford a search.
    pub search: bool,
}

impl<'a> Templates<'a> {
    fn other(&self, slot: u8) -> Option<Row<'a>> {
        self.base
            .frame
            .get(slot)
            .or(self.base.dormant_baselines.get(slot))
            .map(|row| self.arena.get(row))
    }

    fn best(&self, new: Row<'_>) -> (Template, u8) {
        let zeros = new.all().scalars.iter().map(|&scalar| scalar_distance(scalar, 0)).sum::<u32>();
        let parts = new.all().parts.iter().map(|part| part.weight().min(1 << 16) as u32);
        let mut best = (parts.fold(zeros + 8, u32::saturating_add), Template::Nothing, 0);
        let mut consider = |template, row: Option<Row<'_>>, price: u32, slot| {
            if let Some(distance) =
                row.and_then(|row| distance(row, new, best.0.saturating_sub(price)))
            {
                best = (distance + price, template, slot);
            }
        };
        consider(Template::DormantBaseline, self.dormant_baseline, 0, 0);
        consider(Template::Previous, self.previous, 0, 0);
        let scalars = new.all().scalars.len();
        if self.search && scalars >= MIN_SCALARS_TO_SEARCH {
            for slot in self.others.iter().take(4 * scalars) {
                consider(Template::Similar, self.other(slot), SEARCH_PRICE, slot);
            }
        }
        (best.1, best.2)
    }
}

/// Roughly the bits that it takes to turn `from` into `to`, if they are fewer than `limit`.
fn distance(from: Row<'_>, to: Row<'_>, limit: u32) -> Option<u32> {
    if from.components() != to.components() {
        return None;
    }
    let scalars = from
        .all()
        .scalars
        .iter()
        .zip(to.all().scalars)
        .map(|(&from, &to)| scalar_distance(from, to));
    let parts = from.all().parts.iter().zip(to.all().parts).filter(|(from, to)| from != to);
    // A part that differs is at worst as dear as from nothing.
    let parts = parts.map(|(_, to)| to.weight().min(1 << 16) as u32);
    scalars.chain(parts).try_fold(0, |sum: u32, bits| Some(sum + bits).filter(|&sum| sum < limit))
}

#[inline]
fn scalar_distance(from: u64, to: u64) -> u32 {
    if from == to { 0 } else { 6 + u32::from(bit_length(from.abs_diff(to))) / 3 }
}

impl<C: Coder> Codec<'_, C> {
    /// Codes an entity that enters a slot. The decoder leaves its row in `out`.
    pub(super) fn entering(
        &mut self,
        from: &Templates<'_>,
        entity: Entity,
        new: Row<'_>,
        out: &mut RowBuf,
    ) -> Result<(), Malformed> {
        let (template, slot) = if C::ENCODES { from.best(new) } else { (Template::Nothing, 0) };
        let context =
            2 * usize::from(from.dormant_baseline.is_some()) + usize::from(from.previous.is_some());
        let template = TEMPLATES
            [self.at_most(Topic::Template, context, TEMPLATES.len() - 1, template as usize)?];
        let (case, row) = match template {
            Template::DormantBaseline => (Case::Return, from.dormant_baseline),
            Template::Previous => (Case::Copy, from.previous),
            Template::Similar => {
                let last = from.others.len().saturating_sub(1);
                let rank = self.coder.up_to(last as u64, from.others.rank(slot) as u64);
                (
                    Case::Copy,
                    from.others.iter().nth(rank as usize).and_then(|slot| from.other(slot)),
                )
            }
            Template::Nothing => (Case::Zero, Some(Row::NOTHING)),
        };
        let row = row.ok_or(Malformed("an entity starts from a row that is not there"))?;
        let reshaped =
            template == Template::Nothing || self.flag(Topic::Shape, 0, !row.same_shape(new));
        self.row(Against::only(case, row, &from.base.timing), reshaped, entity, new, out)
    }
}
