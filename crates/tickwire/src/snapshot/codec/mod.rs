//! The snapshot format. Each function both writes and reads its part, so the two can't disagree.
//!
//! When decoding, the arguments that hold what to encode are stand-ins, and are ignored.

mod body;
mod diff;
mod literals;
pub(super) mod names;
mod parts;
pub(super) mod payload;
mod plain;
mod record;
mod template;

use self::names::Names;
use super::byte_counter::{ByteCounter, Spent};
use super::learn::Samples;
use super::mask::Mask;
use super::model::Model;
use super::model::topic::Topic;
use super::row::RowBuf;
use crate::schema::Schema;
use crate::schema::list::KnownChunks;
use crate::wire::bytes::Malformed;
use crate::wire::range::Coder;
use crate::wire::table::{bit_length, class_of, class_span};

/// What one side keeps for coding, from payload to payload.
#[derive(Debug, Default)]
pub(super) struct Workspace {
    /// When encoding, the length at which to give up. When decoding, the bytes of memory that new
    /// rows may still take.
    pub room: usize,
    /// When decoding, where the bits went.
    pub byte_counter: Option<ByteCounter>,
    /// Of the record that is being coded: each scalar's value so far, and how surprising it was.
    scalars: Vec<(u64, u8)>,
    row: RowBuf,
    chunks: KnownChunks,
}

pub(super) struct Codec<'a, C> {
    pub coder: &'a mut C,
    pub model: &'a Model,
    pub schema: &'a Schema,
    pub work: &'a mut Workspace,
    pub names: Names<'a>,
    /// When encoding, where to note what was coded, for the next model.
    pub samples: Option<&'a mut Samples>,
}

/// What a set of slots is about. Each has statistics of its own.
#[derive(Clone, Copy)]
enum Subset {
    Chunk,
    Woken,
    BackUnchanged,
    Back,
    New,
    Stray,
}

impl<C: Coder> Codec<'_, C> {
    #[inline(always)]
    fn number(&mut self, topic: Topic, context: usize, value: u64) -> u64 {
        let table = topic.table(context);
        let class = self.coder.early_symbol(self.model.topics[table].table(), class_of(value));
        if C::ENCODES
            && let Some(samples) = &mut self.samples
        {
            samples.count(table, class);
        }
        match class_span(class) {
            (first, 0) => first,
            (first, bits) => first + self.coder.raw(bits, value.wrapping_sub(first)),
        }
    }

    /// A number that may not be above `most`.
    #[inline(always)]
    fn at_most(
        &mut self,
        topic: Topic,
        context: usize,
        most: usize,
        value: usize,
    ) -> Result<usize, Malformed> {
        let value = self.number(topic, context, value as u64);
        if value <= most as u64 {
            Ok(value as usize)
        } else {
            Err(Malformed("a count is too high"))
        }
    }

    #[inline(always)]
    fn flag(&mut self, topic: Topic, context: usize, value: bool) -> bool {
        let table = topic.table(context);
        if C::ENCODES
            && let Some(samples) = &mut self.samples
        {
            samples.count(table, value.into());
        }
        // All but the first symbol stands for true.
        self.coder.bit(self.model.topics[table].table().0[1].wrapping_add(1).wrapping_neg(), value)
    }

    /// Some of the slots of `among`, as their count and the gaps between them.
    fn subset(&mut self, about: Subset, among: Mask, chosen: Mask) -> Result<Mask, Malformed> {
        let mut left = among.len();
        if left == 0 {
            return Ok(Mask::EMPTY);
        }
        let context = about as usize * 5 + usize::from(bit_length(left as u64) / 2);
        let count = self.at_most(Topic::SlotCount, context, left, chosen.len())?;
        if count == left {
            return Ok(among);
        }
        let total = left;
        let (mut candidates, mut chosen_slots, mut result) =
            (among.iter(), chosen.iter(), Mask::EMPTY);
        for wanted in (1..=count).rev() {
            let spare = left - wanted;
            let mut gap = chosen_slots
                .next()
                .filter(|_| C::ENCODES)
                .map_or(0, |slot| among.rank(slot) - (total - left));
            if spare > 0 {
                let usual = bit_length((spare / (wanted + 1)) as u64);
                gap = self.at_most(
                    Topic::SlotGap,
                    about as usize * 9 + usize::from(usual),
                    spare,
                    gap,
                )?;
            }
            left -= gap + 1;
            if !C::ENCODES {
                result.insert(candidates.nth(gap).unwrap_or(0));
            }
        }
        Ok(if C::ENCODES { chosen } else { result })
    }

    /// Books the bits since the last call.
    #[inline(always)]
    pub fn book(&mut self, account: Spent) {
        if !C::ENCODES
            && let Some(byte_counter) = &mut self.work.byte_counter
        {
            byte_counter.book(account, self.coder.bits());
        }
    }

    /// Stops an encoder that has run out of room. Nothing else makes an encoder fail.
    #[inline]
    fn check_length(&self) -> Result<(), Malformed> {
        if self.coder.len() <= self.work.room { Ok(()) } else { Err(Malformed("there is no room")) }
    }

    /// Takes memory for what is being decoded.
    #[inline]
    fn allocate(&mut self, bytes: usize) -> Result<(), Malformed> {
        if !C::ENCODES {
            self.work.room = self.work.room.checked_sub(bytes).ok_or(super::TOO_MUCH_STATE)?;
        }
        Ok(())
    }
}
