//! Strings, bytes, lists and maps, as edits of their baseline.

use std::ops::Range;

use super::Codec;
use super::diff::{self, Edit, Items, Worthwhile};
use super::literals::Literals;
use super::record::{Against, TOO_LARGE};
use crate::schema::MAX_ENTITY_BYTES;
use crate::schema::flat::{Part, Record};
use crate::schema::layout::{Layout, PartKind, ScalarKind};
use crate::schema::list::ListBuilder;
use crate::snapshot::byte_counter::Spent;
use crate::snapshot::model::Case;
use crate::snapshot::model::topic::Topic;
use crate::wire::bytes::Malformed;
use crate::wire::range::Coder;
use crate::wire::table::{bit_length, unzigzag, zigzag};

const BAD_EDIT: Malformed = Malformed("an edit lies outside its list");
/// From this length on, a change of one item has a short form.
const LONG_LIST: usize = 16;
/// So many bytes are compared at once.
const SAME_BYTES: usize = 1024;

/// Bytes and lists have separate statistics.
#[derive(Clone, Copy)]
enum Sequence {
    Bytes,
    List,
}

/// One stretch of the new sequence.
enum Stretch {
    /// These items of the old one.
    Copy(Range<usize>),
    /// The item at `at`, which stands where `replaces` stood in the old one.
    Literal { at: usize, replaces: usize },
}

impl<C: Coder> Codec<'_, C> {
    pub(super) fn parts(
        &mut self,
        layout: &Layout,
        against: Against<'_, Record<'_>>,
        new: Record<'_>,
        out: &mut [Part],
    ) -> Result<(), Malformed> {
        for (index, slot) in layout.parts.iter().enumerate() {
            let (base, new) = (&against.base.parts[index], &new.parts[index]);
            let account = Spent::Part { layout: layout.id, part: index };
            let context = 2 * (3 * layout.id + index) + usize::from(against.case == Case::Update);
            // Not even the lengths of owner-only data go into the model.
            let samples = self.samples.take_if(|_| slot.private);
            let part = match &slot.kind {
                _ if !self.flag(Topic::PartChanged, context, new != base) => base.clone(),
                PartKind::Bytes => Part::bytes(&self.bytes(base.as_bytes(), new.as_bytes())?),
                PartKind::Name => self.name(new)?,
                PartKind::List(item) => {
                    self.list(item, against.with(base, &against.older.parts[index]), new, account)?
                }
            };
            self.samples = self.samples.take().or(samples);
            self.book(account);
            if !C::ENCODES {
                out[index] = part;
            }
        }
        Ok(())
    }

    /// The decoder returns the new bytes.
    pub(super) fn bytes(&mut self, old: &[u8], new: &[u8]) -> Result<Vec<u8>, Malformed> {
        let len = self.length(Sequence::Bytes, old.len(), new.len())?;
        self.reserve(len, 1)?;
        let find = || {
            let worthwhile = Worthwhile { in_place: 3, moved: 6 };
            let is_same = |at: usize| {
                old.get(at..at + SAME_BYTES)
                    .is_some_and(|old| new.get(at..at + SAME_BYTES) == Some(old))
            };
            let same = |at| if is_same(at) { SAME_BYTES } else { 0 };
            diff::edits(
                Items(old.len(), |at| old[at]),
                Items(new.len(), |at| new[at]),
                same,
                worthwhile,
            )
        };
        let (mut out, mut literals) = (Vec::new(), Literals::new(self.coder, len, new));
        self.edits(Sequence::Bytes, old.len(), len, find, |codec, stretch| {
            match stretch {
                Stretch::Copy(_) if C::ENCODES => {}
                Stretch::Copy(items) => out.extend_from_slice(&old[items]),
                Stretch::Literal { at, .. } if C::ENCODES => {
                    _ = literals.code(codec.coder, new[at])
                }
                Stretch::Literal { .. } => out.push(literals.code(codec.coder, 0)),
            }
            codec.check_length()
        })?;
        Ok(out)
    }

    fn list(
        &mut self,
        item: &Layout,
        against: Against<'_, &Part>,
        new: &Part,
        account: Spent,
    ) -> Result<Part, Malformed> {
        let old = against.base;
        let older = if against.older.len() == old.len() { against.older } else { old };
        let edits = if C::ENCODES && old.len() > 0 {
            let width = item.scalars.len() + 4 * item.parts.len();
            let worthwhile = Worthwhile { in_place: 1, moved: 4_usize.div_ceil(width.max(1)) };
            diff::edits(
                Items(old.len(), |at| old.item(item, at)),
                Items(new.len(), |at| new.item(item, at)),
                |at| new.shared_run(old, at),
                worthwhile,
            )
        } else {
            Vec::new()
        };
        let lone = lone_edit(&edits, old.len());
        let is_lone = old.len() >= LONG_LIST && self.flag(Topic::LoneEdit, 0, lone.is_some());
        let len =
            if is_lone { old.len() } else { self.length(Sequence::List, old.len(), new.len())? };
        self.reserve(len, item.weight)?;
        let has_seeds = item
            .scalars
            .iter()
            .any(|scalar| matches!(scalar.kind, ScalarKind::Int { bits: 64, .. }));
        let (mut list, mut out) = (ListBuilder::new(item, old), item.zeros().clone());
        let mut fill = |codec: &mut Self, stretch| match stretch {
            Stretch::Copy(_) if C::ENCODES => Ok(()),
            Stretch::Copy(items) => {
                list.copy(items);
                Ok(())
            }
            Stretch::Literal { at, replaces } => {
                let zero = Against::only(Case::Zero, item.zero(), against.timing);
                let against = if replaces < old.len() {
                    against.with(old.item(item, replaces), older.item(item, replaces))
                } else if at == 0 {
                    zero
                } else if C::ENCODES {
                    Against::only(Case::Copy, new.item(item, at - 1), against.timing)
                } else {
                    Against::only(Case::Copy, list.last(), against.timing)
                };
                codec.check_length()?;
                let (new, context) =
                    (new.item(item, at), usize::from(against.case == Case::Update));
                let is_afresh = has_seeds
                    && against.case != Case::Zero
                    && codec.flag(
                        Topic::Afresh,
                        context,
                        C::ENCODES && is_cheaper_afresh(against.base, new),
                    );
                codec.book(account);
                codec.record(item, if is_afresh { zero } else { against }, new, out.all_mut())?;
                if !C::ENCODES {
                    list.push(out.all());
                }
                Ok(())
            }
        };
        if is_lone {
            let at = self.coder.up_to(len as u64 - 1, lone.unwrap_or(0) as u64) as usize;
            let stretches = [
                Stretch::Copy(0..at),
                Stretch::Literal { at, replaces: at },
                Stretch::Copy(at + 1..len),
            ];
            stretches.into_iter().try_for_each(|stretch| fill(self, stretch))?;
        } else {
            self.edits(Sequence::List, old.len(), len, || edits, fill)?;
        }
        Ok(list.finish_sharing(&mut self.work.chunks))
    }

    fn length(&mut self, kind: Sequence, old: usize, new: usize) -> Result<usize, Malformed> {
        let change =
            self.number(Topic::LengthChange, kind as usize, zigzag(new as i64 - old as i64));
        shifted(old, change).ok_or(BAD_EDIT)
    }

    fn reserve(&mut self, len: usize, item_bytes: usize) -> Result<(), Malformed> {
        let bytes = len.checked_mul(item_bytes).filter(|&bytes| bytes <= MAX_ENTITY_BYTES);
        self.allocate(bytes.ok_or(TOO_LARGE)?)
    }

    /// Codes the edits that `find` gives the encoder, and calls `fill` for each stretch in turn.
    fn edits(
        &mut self,
        kind: Sequence,
        old_len: usize,
        len: usize,
        find: impl FnOnce() -> Vec<Edit>,
        mut fill: impl FnMut(&mut Self, Stretch) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        if old_len == 0 {
            return (0..len).try_for_each(|at| fill(self, Stretch::Literal { at, replaces: 0 }));
        }
        let mut edits = if C::ENCODES { find() } else { Vec::new() }.into_iter();
        let (mut at, mut cursor) = (0, 0);
        while at < len {
            let edit = edits.next().unwrap_or_default();
            let seek =
                self.number(Topic::Seek, kind as usize, zigzag(edit.from as i64 - cursor as i64));
            let from = shifted(cursor, seek).filter(|&from| from <= old_len).ok_or(BAD_EDIT)?;
            let copy = self.run_length(
                Topic::CopyLength,
                kind,
                (len - at).min(old_len - from),
                edit.copy,
            )?;
            fill(self, Stretch::Copy(from..from + copy))?;
            (at, cursor) = (at + copy, from + copy);
            let literal = self.run_length(Topic::LiteralLength, kind, len - at, edit.literal)?;
            if copy + literal == 0 {
                return Err(BAD_EDIT);
            }
            for _ in 0..literal {
                fill(self, Stretch::Literal { at, replaces: cursor })?;
                (at, cursor) = (at + 1, cursor + 1);
            }
        }
        Ok(())
    }

    /// Zero stands for `most`, which is common and would be dear.
    fn run_length(
        &mut self,
        topic: Topic,
        kind: Sequence,
        most: usize,
        len: usize,
    ) -> Result<usize, Malformed> {
        if most == 0 {
            return Ok(0);
        }
        let coded =
            self.at_most(topic, kind as usize, most, if len == most { 0 } else { len + 1 })?;
        Ok(coded.checked_sub(1).unwrap_or(most))
    }
}

fn shifted(from: usize, zigzag_step: u64) -> Option<usize> {
    from.checked_add_signed(unzigzag(zigzag_step).try_into().ok()?)
}

/// The item, if the edits replace just one and keep the length.
fn lone_edit(edits: &[Edit], old_len: usize) -> Option<usize> {
    let [Edit { from: 0, copy: at, literal: 1 }, ref rest @ ..] = *edits else { return None };
    let end = match *rest {
        [] => at + 1,
        [Edit { from, copy, literal: 0 }] if from == at + 1 => from + copy,
        _ => return None,
    };
    (end == old_len).then_some(at)
}

/// Whether an item would pay dearly to be rid of its baseline's numbers, as an emptied slot does for a seed.
fn is_cheaper_afresh(base: Record<'_>, new: Record<'_>) -> bool {
    let bits = |change: u64| u32::from(bit_length(zigzag(change as i64)));
    let from_base: u32 =
        new.scalars.iter().zip(base.scalars).map(|(new, &old)| bits(new.wrapping_sub(old))).sum();
    new.parts.iter().all(|part| matches!(part, Part::Empty | Part::Name(_)))
        && new.scalars.iter().map(|&new| bits(new)).sum::<u32>() + 32 < from_base
}
