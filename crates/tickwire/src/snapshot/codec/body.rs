//! The body of a chunk: what became of the entities in its slots, and which have entered.
//!
//! An entity that was resting between the two baselines costs nothing while it goes on resting.

use super::plain::{self, Plain};
use super::record::Against;
use super::template::Templates;
use super::{Codec, Subset};
use crate::schema::Entity;
use crate::snapshot::TOO_MUCH_STATE;
use crate::snapshot::arena::{Arena, RowId};
use crate::snapshot::baseline::{Baseline, Departures};
use crate::snapshot::byte_counter::Spent;
use crate::snapshot::frame::Frame;
use crate::snapshot::mask::Mask;
use crate::snapshot::model::Case;
use crate::snapshot::model::topic::Topic;
use crate::snapshot::row::{Row, RowBuf};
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
    Given(&'a Frame, &'a Arena),
    Wanted(&'a mut Frame, &'a mut Arena),
}

impl<'a> Now<'a> {
    #[inline(always)]
    fn given(&self) -> &'a Frame {
        if let Self::Given(frame, _) = self { frame } else { Frame::EMPTY }
    }

    #[inline(always)]
    fn arena(&self) -> &Arena {
        match self {
            Self::Given(_, arena) => arena,
            Self::Wanted(_, arena) => arena,
        }
    }

    /// Keeps what has been decoded for a slot. Returns the row that the slot has.
    #[inline(always)]
    fn put(&mut self, slot: u8, row: &mut RowBuf) -> Result<Option<RowId>, Malformed> {
        if let Self::Wanted(frame, arena) = self {
            frame.set(slot, Some(arena.add(row).ok_or(TOO_MUCH_STATE)?));
            return Ok(frame.get(slot));
        }
        Ok(self.given().get(slot))
    }

    fn copy_from(&mut self, other: &Frame, slots: Mask) {
        if let Self::Wanted(frame, _) = self {
            frame.copy_from(other, slots);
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
        now.copy_from(base.frame, slots);
        let mut out = std::mem::take(&mut self.work.row);
        let held = base.frame.live() & slots;
        let (stayed, mut departures) = self.slot_changes(held, base, &mut now, why, &mut out)?;
        let mut entering = (now.given().live() & slots) - stayed;
        let strays = why.within(slots - held - now.given().live());
        let turnover =
            usize::from(!entering.is_empty()) + 2 * usize::from(strays != Departures::default());
        let turnover = self.at_most(Topic::Turnover, usize::from(stayed != held), 3, turnover)?;
        if turnover & 1 != 0 {
            entering = self.entrants(slots, slots - stayed, entering, base, &mut now, &mut out)?;
        }
        if turnover & 2 != 0 {
            // These came and went since the baseline, and the client may be showing them.
            let vacant = slots - held - entering;
            let hidden = self.subset(Subset::Stray, vacant, strays.hidden)?;
            departures.hidden |= hidden;
            departures.moved |= self.subset(Subset::Stray, vacant - hidden, strays.moved)?;
        }
        self.book(Spent::Entities);
        self.work.row = out;
        Ok(departures)
    }

    /// Returns the slots whose entities stayed, and why the others left.
    fn slot_changes(
        &mut self,
        held: Mask,
        base: &Baseline<'_>,
        now: &mut Now<'_>,
        why: &Departures,
        out: &mut RowBuf,
    ) -> Result<(Mask, Departures), Malformed> {
        let (given, arena) = (now.given(), now.arena());
        let dirty = held & base.frame.differences(base.older);
        let touched = if C::ENCODES { held & given.differences(base.frame) } else { Mask::EMPTY };
        for slot in dirty.iter() {
            arena.prefetch(base.older.get(slot));
            arena.prefetch(base.frame.get(slot));
        }
        base.frame.prefetch(touched - dirty, arena);
        given.prefetch(touched, arena);
        let resting = held
            - dirty.filter(|slot| !arena.are_equal(base.older.get(slot), base.frame.get(slot)));
        let woken = (resting & touched)
            .filter(|slot| !arena.are_equal(base.frame.get(slot), given.get(slot)));
        let woken = self.subset(Subset::Woken, resting, woken)?;
        let (mut stayed, mut departures) = (held, Departures::default());
        let mut words = [0; plain::MAX_WORDS];
        for slot in (woken | (held - resting)).iter() {
            let (arena, Some(row)) = (now.arena(), base.frame.get(slot)) else { continue };
            let (older, new) =
                (base.older.get(slot), if C::ENCODES { given.get(slot) } else { None });
            let (plain, is_woken) = (
                older
                    .filter(|_| new.is_some() == C::ENCODES)
                    .and_then(|older| Plain::of(arena, row, older, new)),
                woken.contains(slot),
            );
            let mut change = None;
            if let Some(plain) = &plain {
                let usual =
                    if plain.has_changed() { SlotChange::Changed } else { SlotChange::Same };
                if *change.insert(self.slot_change(plain.row(), usize::from(!is_woken), usual)?)
                    == SlotChange::Changed
                {
                    self.plain_row(plain, &base.timing, &mut words);
                    let len = plain.row().words.len();
                    self.allocate(size_of_val(&words[..len]))?;
                    self.check_length()?;
                    if let Now::Wanted(frame, arena) = now {
                        frame.set(
                            slot,
                            Some(arena.add_words(&words[..len], 0).ok_or(TOO_MUCH_STATE)?),
                        );
                    }
                    continue;
                }
            }
            let change = self.slot(slot, (is_woken, change), base, now, why, out)?;
            if matches!(change, SlotChange::Destroyed | SlotChange::Hidden | SlotChange::Moved) {
                if let Now::Wanted(frame, _) = now {
                    frame.set(slot, None);
                }
                stayed.set(slot, false);
                departures.hidden.set(slot, change == SlotChange::Hidden);
                departures.moved.set(slot, change == SlotChange::Moved);
            }
        }
        Ok((stayed, departures))
    }

    /// `history` is 0 for an entity that has woken, 1 for one that has moved, and 2 for one that is new.
    #[inline(always)]
    fn slot_change(
        &mut self,
        row: Row<'_>,
        history: usize,
        change: SlotChange,
    ) -> Result<SlotChange, Malformed> {
        let context = history + 3 * row.components().first().map_or(0, |&first| usize::from(first));
        Ok(SLOT_CHANGES
            [self.at_most(Topic::SlotChange, context, SLOT_CHANGES.len() - 1, change as usize)?])
    }

    /// Codes what became of a slot's entity, unless that is `coded` already, and its new row.
    #[inline(never)]
    fn slot(
        &mut self,
        slot: u8,
        (is_woken, coded): (bool, Option<SlotChange>),
        base: &Baseline<'_>,
        now: &mut Now<'_>,
        why: &Departures,
        out: &mut RowBuf,
    ) -> Result<SlotChange, Malformed> {
        let arena = now.arena();
        let row = base.frame.get(slot).map_or(Row::NOTHING, |row| arena.get(row));
        let (older, new) = (
            arena.get_of(base.older.get(slot), row.entity()),
            arena.get_of(now.given().get(slot), row.entity()),
        );
        let change = match new {
            Some(new) if new.same_state(row) => SlotChange::Same,
            Some(new) if new.same_shape(row) => SlotChange::Changed,
            Some(_) => SlotChange::Reshaped,
            None if why.hidden.contains(slot) => SlotChange::Hidden,
            None if why.moved.contains(slot) => SlotChange::Moved,
            None => SlotChange::Destroyed,
        };
        let history = if is_woken { 0 } else { 1 + usize::from(older.is_none()) };
        let change = coded.map_or_else(|| self.slot_change(row, history, change), Ok)?;
        if let SlotChange::Changed | SlotChange::Reshaped = change {
            let against = Against {
                case: Case::Update,
                base: row,
                older: older.unwrap_or(row),
                timing: &base.timing,
            };
            self.row(
                against,
                change == SlotChange::Reshaped,
                row.entity(),
                new.unwrap_or(row),
                out,
            )?;
            now.put(slot, out)?;
        }
        Ok(change)
    }

    /// Codes the entities that enter some of the `vacant` slots, and returns those slots.
    fn entrants(
        &mut self,
        slots: Mask,
        vacant: Mask,
        entering: Mask,
        base: &Baseline<'_>,
        now: &mut Now<'_>,
        out: &mut RowBuf,
    ) -> Result<Mask, Malformed> {
        let (given, arena, dormant) = (now.given(), now.arena(), base.dormant_baselines);
        let known = dormant.live() & vacant;
        given.prefetch(entering, arena);
        let back = (known & entering) - dormant.replaced_in(given, entering, arena);
        let unchanged = back.filter(|slot| {
            dormant
                .get(slot)
                .zip(given.get(slot))
                .is_some_and(|(old, new)| arena.get(old).same_state(arena.get(new)))
        });
        let unchanged = self.subset(Subset::BackUnchanged, known, unchanged)?;
        let back = self.subset(Subset::Back, known - unchanged, back - unchanged)?;
        let new =
            self.subset(Subset::New, vacant - unchanged - back, entering - unchanged - back)?;
        let last_held =
            (base.frame.live() & slots).bounds().last().and_then(|slot| base.frame.get(slot as u8));
        let mut last_id = last_held.map_or(0, |row| arena.get(row).entity().bits());
        now.copy_from(dormant, unchanged);
        let (others, search) =
            ((base.frame.live() | dormant.live()) & slots, (back | new).len() <= MAX_SEARCHES);
        let mut previous = None;
        for slot in (back | new).iter() {
            let arena = now.arena();
            let dormant_baseline =
                dormant.get(slot).filter(|_| back.contains(slot)).map(|row| arena.get(row));
            let row = given.get(slot).map_or(Row::NOTHING, |row| arena.get(row));
            let entity = dormant_baseline.map(Row::entity).unwrap_or_else(|| {
                let step = zigzag(row.entity().bits() as i64 - last_id as i64);
                let step = self.number(Topic::EntityStep, previous.is_some().into(), step);
                last_id = last_id.wrapping_add_signed(unzigzag(step));
                Entity::from_bits(last_id)
            });
            if entity == Entity::NONE {
                return Err(Malformed("an entity has no id"));
            }
            let before = previous.map(|row| arena.get(row));
            let templates =
                Templates { arena, base, others, dormant_baseline, previous: before, search };
            self.entering(&templates, entity, row, out)?;
            previous = now.put(slot, out)?;
        }
        Ok(unchanged | back | new)
    }
}
