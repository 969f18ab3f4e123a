//! The body of a chunk: what became of the entities in its slots, and which have entered.
//!
//! An entity that was resting between the two baselines costs nothing while it goes on resting.

use std::sync::Arc;

use super::record::Against;
use super::template::{NOTHING, Templates};
use super::{Codec, Subset};
use crate::schema::Entity;
use crate::snapshot::baseline::{Baseline, Departures};
use crate::snapshot::byte_counter::Spent;
use crate::snapshot::frame::Frame;
use crate::snapshot::mask::Mask;
use crate::snapshot::model::Case;
use crate::snapshot::model::topic::Topic;
use crate::snapshot::row::Row;
use crate::wire::bytes::Malformed;
use crate::wire::range::Coder;
use crate::wire::table::{unzigzag, zigzag};

/// The most entering entities for which the encoder looks for similar rows.
const MAX_SEARCHES: usize = 8;

/// What became of an entity of the baseline.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SlotChange {
    Same,
    Changed,
    Destroyed,
    Hidden,
    Reshaped,
    Moved,
}

const SLOT_CHANGES: [SlotChange; 6] = [
    SlotChange::Same,
    SlotChange::Changed,
    SlotChange::Destroyed,
    SlotChange::Hidden,
    SlotChange::Reshaped,
    SlotChange::Moved,
];

/// The state of a chunk's slots. The encoder reads the frame, and the decoder fills it.
pub(in crate::snapshot) enum Now<'a> {
    Given(&'a Frame),
    Wanted(&'a mut Frame),
}

impl<'a> Now<'a> {
    #[inline]
    fn given(&self) -> &'a Frame {
        if let Self::Given(frame) = self { frame } else { Frame::EMPTY }
    }

    #[inline]
    fn set(&mut self, slot: u8, row: Option<Arc<Row>>) {
        if let Self::Wanted(frame) = self {
            frame.set(slot, row);
        }
    }
}

impl<C: Coder> Codec<'_, C> {
    /// Returns why slots were vacated. In `why`, the encoder names only slots that the client
    /// may have seen filled.
    pub(in crate::snapshot) fn body(
        &mut self,
        slots: Mask,
        base: &Baseline<'_>,
        mut now: Now<'_>,
        why: &Departures,
    ) -> Result<Departures, Malformed> {
        if let Now::Wanted(frame) = &mut now {
            frame.copy_from(base.frame, slots);
        }
        let held = base.frame.live() & slots;
        let (stayed, mut departures) = self.slot_changes(held, base, &mut now, why)?;
        let mut entering = (now.given().live() & slots) - stayed;
        let strays = why.within(slots - held - now.given().live());
        let turnover =
            usize::from(!entering.is_empty()) + 2 * usize::from(strays != Departures::default());
        let turnover = self.at_most(Topic::Turnover, usize::from(stayed != held), 3, turnover)?;
        if turnover & 1 != 0 {
            entering = self.entrants(slots, slots - stayed, entering, base, &mut now)?;
        }
        if turnover & 2 != 0 {
            // These came and went since the baseline, and the client may be showing them.
            let vacant = slots - held - entering;
            let hidden = self.subset(Subset::Stray, vacant, strays.hidden)?;
            departures.hidden |= hidden;
            departures.moved |= self.subset(Subset::Stray, vacant - hidden, strays.moved)?;
        }
        self.book(Spent::Entities);
        Ok(departures)
    }

    /// Returns the slots whose entities stayed, and why the others left.
    fn slot_changes(
        &mut self,
        held: Mask,
        base: &Baseline<'_>,
        now: &mut Now<'_>,
        why: &Departures,
    ) -> Result<(Mask, Departures), Malformed> {
        let given = now.given();
        let unchanged = |from: &Frame, to: &Frame, slot| match (from.get(slot), to.get(slot)) {
            (Some(from), Some(to)) => {
                Arc::ptr_eq(from, to) || from.entity == to.entity && from.same_state(to)
            }
            _ => false,
        };
        let dirty = held & base.frame.differences(base.older);
        let touched = if C::ENCODES { held & given.differences(base.frame) } else { Mask::EMPTY };
        base.older.warm(dirty);
        base.frame.warm(dirty | touched);
        given.warm(touched);
        let resting = held - dirty.filter(|slot| !unchanged(base.older, base.frame, slot));
        let woken = (resting & touched).filter(|slot| !unchanged(base.frame, given, slot));
        let woken = self.subset(Subset::Woken, resting, woken)?;

        let (mut stayed, mut departures) = (held, Departures::default());
        for slot in (woken | (held - resting)).iter() {
            let Some(row) = base.frame.get(slot) else { continue };
            let older = base.older.get(slot).filter(|older| older.entity == row.entity);
            let new = given.get(slot).filter(|new| new.entity == row.entity);
            let change = match new {
                Some(new) if new.same_state(row) => SlotChange::Same,
                Some(new) if new.same_shape(row) => SlotChange::Changed,
                Some(_) => SlotChange::Reshaped,
                None if why.hidden.contains(slot) => SlotChange::Hidden,
                None if why.moved.contains(slot) => SlotChange::Moved,
                None => SlotChange::Destroyed,
            };
            let history = if woken.contains(slot) { 0 } else { 1 + usize::from(older.is_none()) };
            let context =
                history + 3 * row.components.first().map_or(0, |&first| usize::from(first));
            match SLOT_CHANGES[self.at_most(
                Topic::SlotChange,
                context,
                SLOT_CHANGES.len() - 1,
                change as usize,
            )?] {
                SlotChange::Same => {}
                change @ (SlotChange::Changed | SlotChange::Reshaped) => {
                    let against = Against {
                        case: Case::Update,
                        base: &**row,
                        older: older.unwrap_or(row),
                        timing: &base.timing,
                    };
                    now.set(
                        slot,
                        self.row(
                            against,
                            change == SlotChange::Reshaped,
                            row.entity,
                            new.unwrap_or(row),
                        )?,
                    );
                }
                change => {
                    now.set(slot, None);
                    stayed.set(slot, false);
                    departures.hidden.set(slot, change == SlotChange::Hidden);
                    departures.moved.set(slot, change == SlotChange::Moved);
                }
            }
        }
        Ok((stayed, departures))
    }

    /// Codes the entities that enter some of the `vacant` slots, and returns those slots.
    fn entrants(
        &mut self,
        slots: Mask,
        vacant: Mask,
        entering: Mask,
        base: &Baseline<'_>,
        now: &mut Now<'_>,
    ) -> Result<Mask, Malformed> {
        let given = now.given();
        let dormant_baselines = base.dormant_baselines.live() & vacant;
        let back =
            (dormant_baselines & entering) - base.dormant_baselines.replaced_in(given, entering);
        let unchanged = back.filter(|slot| {
            base.dormant_baselines
                .get(slot)
                .zip(given.get(slot))
                .is_some_and(|(dormant_baseline, new)| dormant_baseline.same_state(new))
        });
        let unchanged = self.subset(Subset::BackUnchanged, dormant_baselines, unchanged)?;
        let back = self.subset(Subset::Back, dormant_baselines - unchanged, back - unchanged)?;
        let new =
            self.subset(Subset::New, vacant - unchanged - back, entering - unchanged - back)?;
        if let Now::Wanted(frame) = now {
            frame.copy_from(base.dormant_baselines, unchanged);
        }

        let others = (base.frame.live() | base.dormant_baselines.live()) & slots;
        let mut previous: Option<Arc<Row>> = None;
        let last_held =
            (base.frame.live() & slots).bounds().last().and_then(|slot| base.frame.get(slot as u8));
        let mut last_id = last_held.map_or(0, |row| row.entity.bits());
        for slot in (back | new).iter() {
            let dormant_baseline =
                base.dormant_baselines.get(slot).filter(|_| back.contains(slot)).map(Arc::as_ref);
            let row = given.get(slot).map_or(&*NOTHING, Arc::as_ref);
            let entity = match dormant_baseline {
                Some(dormant_baseline) => dormant_baseline.entity,
                None => {
                    let step = zigzag(row.entity.bits() as i64 - last_id as i64);
                    let step = self.number(Topic::EntityStep, previous.is_some().into(), step);
                    last_id = last_id.wrapping_add_signed(unzigzag(step));
                    Entity::from_bits(last_id)
                }
            };
            if entity == Entity::NONE {
                return Err(Malformed("an entity has no id"));
            }
            let search = (back | new).len() <= MAX_SEARCHES;
            let templates =
                Templates { base, others, dormant_baseline, previous: previous.as_deref(), search };
            let decoded = self.entering(&templates, entity, row)?;
            previous = if C::ENCODES { given.get(slot).cloned() } else { decoded.clone() };
            now.set(slot, decoded);
        }
        Ok(unchanged | back | new)
    }
}
