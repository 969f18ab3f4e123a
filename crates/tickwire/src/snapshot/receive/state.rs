//! All the state that a client has received, and the memory that it takes.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::Departure;
use super::models::Models;
use super::page::Page;
use super::table::EntityTable;
use crate::snapshot::baseline::Departures;
use crate::snapshot::byte_counter::Spent;
use crate::snapshot::codec::Codec;
use crate::snapshot::codec::names::Names;
use crate::snapshot::codec::payload::{ChunkContext, ChunkHead};
use crate::snapshot::frame::Frame;
use crate::snapshot::interest::Gone;
use crate::snapshot::mask::Mask;
use crate::snapshot::{REORDER_WINDOW, Seq, Stamp, TOO_MUCH_STATE};
use crate::wire::bytes::Malformed;
use crate::wire::range::{Coder, Decoder};
use crate::world::World;

/// The most that a chunk adds beside its rows: a frame, its dormant baselines and their bookkeeping.
const CHUNK_BYTES: usize = 6 * size_of::<Frame>();

/// A chunk of snapshot `seq` named nothing older than `floor`, so no later one will.
#[derive(Debug)]
struct Release {
    seq: Seq,
    page: u32,
    slots: Mask,
    floor: Seq,
}

#[derive(Debug, Default)]
pub(super) struct State {
    pub pages: HashMap<u32, Page>,
    pub table: EntityTable,
    /// They wait until payloads from before them would be late.
    releases: VecDeque<Release>,
    /// The pages of the latest payload.
    named: Vec<u32>,
    /// Room for what a page had confirmed before a chunk.
    confirmed_before: Vec<(Mask, Stamp)>,
}

impl State {
    /// Decodes and applies the chunks of a stream. `tail` ends with its shared bodies.
    pub fn read_chunks(
        &mut self,
        codec: &mut Codec<'_, Decoder<'_>>,
        models: &Models,
        mut tail: &[u8],
        stamp: Stamp,
        anchor: Option<Seq>,
        world: &mut World,
    ) -> Result<(), Malformed> {
        let mut context = ChunkContext::first(stamp.seq, anchor);
        self.named.clear();
        while let Some(head) = codec.chunk_head(&mut context, None)? {
            codec.book(Spent::Framing);
            codec.work.room = codec.work.room.checked_sub(CHUNK_BYTES).ok_or(TOO_MUCH_STATE)?;
            let page = self.pages.entry(head.page).or_default();
            let why = if head.shared_bytes == 0 {
                page.decode(codec, stamp, &head, &mut self.table.arena)?
            } else {
                let names = codec.names_apart(&[])?;
                let start = tail
                    .len()
                    .checked_sub(head.shared_bytes)
                    .ok_or(Malformed("a body lies outside its payload"))?;
                let mut coder = Decoder::new(tail.split_off(start..).unwrap_or_default());
                codec
                    .work
                    .byte_counter
                    .iter_mut()
                    .for_each(|byte_counter| byte_counter.resume(0.0));
                let mut side = Codec {
                    coder: &mut coder,
                    model: models.get(head.shared_model),
                    schema: codec.schema,
                    work: codec.work,
                    names: Names::ReceivedApart(names.into_iter()),
                    samples: None,
                };
                let why = page.decode(&mut side, stamp, &head, &mut self.table.arena)?;
                codec
                    .work
                    .byte_counter
                    .iter_mut()
                    .for_each(|byte_counter| byte_counter.resume(codec.coder.bits()));
                why
            };
            self.show(&head, stamp, &why, world);
        }
        Ok(())
    }

    fn show(&mut self, head: &ChunkHead, stamp: Stamp, why: &Departures, world: &mut World) {
        let Some(page) = self.pages.get_mut(&head.page) else { return };
        page.confirmed[..].clone_into(&mut self.confirmed_before);
        let newest = page.confirm(head.slots, stamp);
        let Some((decoded, shown, hints)) = page.decoded_and_shown(stamp.seq) else { return };
        let changed = decoded.differences(shown) & newest;
        shown.prefetch(changed, &self.table.arena);
        let first = decoded.live().iter().next().and_then(|slot| decoded.get(slot));
        self.table.prefetch(changed.iter().map(|slot| hints[usize::from(slot)]), first, world);
        for slot in changed.iter() {
            let (old, new, place) = (shown.get(slot), decoded.get(slot), (head.page, slot));
            let (old_row, new_row) =
                (old.map(|it| self.table.arena.get(it)), new.map(|it| self.table.arena.get(it)));
            let stays = old_row.zip(new_row).filter(|(old, new)| old.entity() == new.entity());
            // A change is decoded anew in each snapshot until it is acknowledged. Keeping one copy
            // lets later frames see at a glance that the entity rests.
            if stays.is_some_and(|(old, new)| old.same_state(new)) {
                decoded.set(slot, old);
                continue;
            }
            let held_until = self
                .confirmed_before
                .iter()
                .find(|(slots, _)| slots.contains(slot))
                .map_or(stamp, |&(_, then)| then);
            if let Some(entity) = old_row.filter(|_| stays.is_none()).map(|it| it.entity()) {
                // A slot that has been filled again does not tell. If it has gone, a removal will.
                let gone =
                    match (new.is_some() || why.moved.contains(slot), why.hidden.contains(slot)) {
                        (true, _) => Gone::ToAnotherSlot,
                        (_, true) => Gone::Away(Departure::OutOfView),
                        _ => Gone::Away(Departure::Destroyed),
                    };
                self.table.leave(world, place, entity, gone, stamp, held_until.seq);
            }
            if let Some(new) = new {
                self.table.arrive(
                    world,
                    (place, &mut hints[usize::from(slot)]),
                    new,
                    stamp,
                    held_until.tick,
                );
            }
            shown.set(slot, new);
        }
        page.enforce_limit();
        self.named.push(head.page);
        let floor = head.older.or(head.base);
        self.releases.extend(floor.map(|floor| Release {
            seq: stamp.seq,
            page: head.page,
            slots: head.slots,
            floor,
        }));
    }

    /// Confirms the pages of a range that the latest payload did not name.
    pub fn confirm_unchanged(&mut self, range: std::ops::Range<u32>, stamp: Stamp) {
        self.named.sort_unstable();
        let confirm = |(number, page): (&u32, &mut Page)| {
            if range.contains(number) && self.named.binary_search(number).is_err() {
                page.confirm(Mask::FULL, stamp);
            }
        };
        if range.len() < self.pages.len() {
            range.clone().for_each(|number| {
                self.pages.get_mut(&number).into_iter().for_each(|page| confirm((&number, page)))
            });
        } else {
            self.pages.iter_mut().for_each(confirm);
        }
    }

    /// Drops the states that no payload can still name, now that snapshot `newest` has been seen.
    pub fn release(&mut self, newest: Seq) {
        while let Some(release) =
            self.releases.pop_front_if(|release| release.seq + REORDER_WINDOW <= newest)
        {
            self.pages
                .get_mut(&release.page)
                .into_iter()
                .for_each(|page| page.release(release.slots, release.floor));
        }
    }

    pub fn clear(&mut self, world: &mut World) {
        self.pages = HashMap::default();
        self.releases.clear();
        self.table.clear(world);
    }

    /// Frees the rows that nothing names any longer.
    pub fn collect(&mut self) {
        self.table.collect(|marks| self.pages.values().for_each(|page| page.mark(marks)));
    }

    /// The bytes that all kept states take, counting what they share once.
    pub fn measure(&self) -> usize {
        let pages = self.pages.values().map(Page::bytes).sum::<usize>();
        self.releases.len() * size_of::<Release>() + pages + self.table.arena.bytes()
    }
}
