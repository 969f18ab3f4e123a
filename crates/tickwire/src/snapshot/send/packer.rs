//! Coding one client's share of a snapshot into payloads. Nothing counts as sent until it is kept.

use std::collections::BTreeSet;
use std::ops::Range;

use super::bodies::{Bodies, Body, Key};
use super::models::Models;
use super::page::{PageLink, Run, Sent};
use super::pages::PageLinks;
use super::plan::{Piece, Plan};
use crate::limits::MAX_PAYLOAD_BYTES;
use crate::schema::Schema;
use crate::snapshot::arena::Arena;
use crate::snapshot::baseline::{Baseline, Departures};
use crate::snapshot::codec::names::{MAX_SHARED_NAMES, NameNumbers, Names};
use crate::snapshot::codec::payload::{
    self, ChunkContext, ChunkHead, Ending, MAX_ENDING_BYTES, ModelPlace, Now,
};
use crate::snapshot::codec::{Codec, Workspace};
use crate::snapshot::frame::Frame;
use crate::snapshot::learn::Samples;
use crate::snapshot::mask::Mask;
use crate::snapshot::message::ToClient;
use crate::snapshot::model::Model;
use crate::snapshot::{MAX_LARGE_BYTES, MAX_PAGES, Stamp};
use crate::wire::bytes::Malformed;
use crate::wire::range::{Coder, Encoder, Followed};
use crate::world::Group;

/// For a body that is shared between clients, whose payloads may differ in size.
const MAX_BODY_BYTES: usize = MAX_PAYLOAD_BYTES - MAX_ENDING_BYTES;
/// With fewer changed slots, coding a body again is cheaper than the byte that sharing it costs.
pub(super) const MIN_SHARED_SLOTS: usize = 8;
/// A row that weighs more is the likely reason that its page does not fit.
const HEAVY_ROW_BYTES: usize = 4 * MAX_PAYLOAD_BYTES;

const NO_ROOM: Malformed = Malformed("there is no room");

/// A payload or a reliable message, ready to leave.
#[derive(Debug)]
pub(super) struct Packed {
    /// In [`Scratch::bytes`].
    pub bytes: Range<usize>,
    /// In [`Scratch::pieces`].
    pub pieces: Range<usize>,
    /// The names that it defines.
    pub names: Vec<u16>,
    pub reliable: bool,
}

/// What packing needs and leaves behind. One serves all clients of a thread.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    pub bodies: Bodies,
    pub packed: Vec<Packed>,
    pub bytes: Vec<u8>,
    pub pieces: Vec<Piece>,
    /// Those that were too large to travel whole, until the game has been told.
    pub divided_groups: BTreeSet<Group>,
    /// Counts the changed slots that have been coded for a single client.
    pub coded_alone: usize,
    work: Workspace,
    stream: Encoder,
    side_stream: Encoder,
    /// The shared bodies of the open payload, in [`Bodies::bytes`].
    tail: Vec<Range<usize>>,
}

/// The client and the snapshot that are being packed.
#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    pub schema: &'a Schema,
    pub arena: &'a Arena,
    pub stamp: Stamp,
    pub anchor: Option<Stamp>,
    /// For all but the shared bodies.
    pub model: &'a Model,
    pub models: &'a Models,
    pub untrained: &'a Model,
    pub pages: &'a PageLinks,
    pub joining: Option<u8>,
    /// Bodies may be shared with other clients.
    pub share: bool,
    /// The bytes of reliable messages that may be added.
    pub large_room: usize,
    pub reliable: Reliable,
    pub max_payload_bytes: usize,
}

impl Order<'_> {
    fn capacity(&self) -> usize {
        self.max_payload_bytes - MAX_ENDING_BYTES
    }
}

/// The reliable messages of state that the client has been sent.
#[derive(Clone, Copy)]
pub(super) struct Reliable {
    pub count: u32,
    /// Some are on their way, and some of those hold chunks.
    pub is_awaited: bool,
    pub has_large: bool,
}

/// The state of the open payload, to which a piece that does not fit returns it.
#[derive(Clone, Copy)]
struct Filling {
    context: ChunkContext,
    tail_bytes: usize,
    first_piece: usize,
}

pub(super) struct Packer<'a> {
    order: Order<'a>,
    scratch: &'a mut Scratch,
    names: &'a mut NameNumbers,
    samples: Option<&'a mut Samples>,
    filling: Filling,
    /// In the payloads that are closed.
    payloads: u64,
    payload_bytes: usize,
    /// Every change so far has a place.
    complete: bool,
    /// While that is a place in a payload, the pages that have been dealt with in the open one.
    swept: Option<Range<u32>>,
}

impl<'a> Packer<'a> {
    pub fn new(
        order: Order<'a>,
        scratch: &'a mut Scratch,
        names: &'a mut NameNumbers,
        samples: Option<&'a mut Samples>,
    ) -> Self {
        scratch.packed.clear();
        scratch.bytes.clear();
        scratch.pieces.clear();
        let filling =
            Filling { context: ChunkContext::first(0, None), tail_bytes: 0, first_piece: 0 };
        let mut packer = Self {
            order,
            scratch,
            names,
            samples,
            filling,
            payloads: 0,
            payload_bytes: 0,
            complete: false,
            swept: None,
        };
        packer.open();
        packer
    }

    /// Packs a plan until the payloads hold more than `limit` bytes. Returns their bytes, whether
    /// all of the plan is in them, and whether they make a complete snapshot.
    pub fn pack(mut self, plan: &Plan, limit: usize) -> Outcome {
        self.complete = plan.complete;
        self.swept = (plan.complete && !self.order.reliable.has_large).then_some(0..0);
        let groups = plan.groups.iter().map(|group| (&group[..], false));
        let mut finished = true;
        for (pieces, divisible) in groups.chain(plan.pieces.chunks(1).map(|piece| (piece, true))) {
            finished = if divisible {
                self.place_divisible(pieces[0], limit)
            } else {
                self.place_whole(pieces, limit)
            };
            if !finished {
                (self.complete, self.swept) = (false, None);
                break;
            }
        }
        let (complete, Reliable { count, is_awaited, .. }) = (self.complete, self.order.reliable);
        let last = Ending::Complete {
            payloads: self.payloads + 1,
            unchanged_from: self.swept.as_ref().map_or(MAX_PAGES, |swept| swept.start),
            messages: is_awaited.then_some(count),
        };
        self.close(&if complete { last } else { Ending::Rationed });
        Outcome { bytes: self.payload_bytes, payloads: self.payloads, finished, complete }
    }

    fn len(&self) -> usize {
        self.scratch.stream.len() + self.filling.tail_bytes
    }

    fn is_empty(&self) -> bool {
        self.scratch.pieces.len() == self.filling.first_piece
    }

    /// Returns false once the limit is reached.
    fn place_divisible(&mut self, piece: Piece, limit: usize) -> bool {
        if self.payload_bytes + self.len() > limit {
            return false;
        }
        if let Some(swept) = &mut self.swept {
            swept.end = piece.page;
        }
        if self.try_add(&[piece]) {
            return true;
        }
        match (self.len() < self.order.capacity() / 2).then(|| self.divide(piece)).flatten() {
            Some(halves) => halves.into_iter().all(|half| self.place_divisible(half, limit)),
            None if self.is_empty() => {
                let page = &self.order.pages[piece.page];
                let slots = piece.slots & (page.page_version.live() | page.dirty);
                let is_placed = self.send_reliably(&[Piece { slots, ..piece }]);
                self.complete &= is_placed;
                true
            }
            None => {
                self.next_payload();
                self.place_divisible(piece, limit)
            }
        }
    }

    /// Places pieces that have to arrive together.
    fn place_whole(&mut self, pieces: &[Piece], limit: usize) -> bool {
        if self.payload_bytes + self.len() > limit {
            return false;
        }
        if self.try_add(pieces) {
            return true;
        }
        if !self.is_empty() {
            self.next_payload();
            return self.place_whole(pieces, limit);
        }
        // A group that is beyond even a reliable message can only travel in parts.
        self.send_reliably(pieces) || {
            let Piece { page, slots } = pieces[0];
            let groups = &self.order.pages[page].page_version.groups;
            let group = groups.iter().find(|(slot, _)| slots.contains(*slot));
            self.scratch.divided_groups.extend(group.map(|&(_, group)| group));
            pieces.iter().all(|&piece| self.place_divisible(piece, limit))
        }
    }

    fn divide(&self, piece: Piece) -> Option<[Piece; 2]> {
        let page = &self.order.pages[piece.page];
        let occupied = piece.slots & (page.page_version.live() | page.dirty);
        let middle = occupied.iter().nth(occupied.len() / 2).filter(|_| occupied.len() > 1)?;
        let is_heavy = |&slot: &u8| {
            page.page_version.get(slot).is_some_and(|row| {
                self.order.arena.get(row).weight(self.order.schema) > HEAVY_ROW_BYTES
            })
        };
        let heavy = (occupied & page.dirty).iter().find(is_heavy);
        let first = piece.slots
            & heavy.map_or(Mask::span(0..middle.into()), |slot| Mask::from_iter([slot]));
        Some([first, piece.slots - first].map(|slots| Piece { slots, ..piece }))
    }

    fn codec(&mut self) -> Codec<'_, Encoder> {
        let Order { schema, model, .. } = self.order;
        let Scratch { stream, work, .. } = &mut *self.scratch;
        Codec {
            coder: stream,
            model,
            schema,
            work,
            names: Names::Sending(self.names),
            samples: self.samples.as_deref_mut(),
        }
    }

    fn open(&mut self) {
        let Order { stamp, anchor, models, .. } = self.order;
        let anchor_seq = anchor.map(|anchor| anchor.seq);
        self.filling = Filling {
            context: ChunkContext::first(stamp.seq, anchor_seq),
            tail_bytes: 0,
            first_piece: self.scratch.pieces.len(),
        };
        payload::model_place(&mut self.scratch.stream, models.own().place);
        let mut codec = self.codec();
        let coded = codec.seq_hint(stamp.seq, anchor_seq);
        debug_assert!(coded.is_ok());
        codec.stamp(anchor, stamp);
    }

    fn next_payload(&mut self) {
        let unchanged = self.swept.clone().unwrap_or_default();
        self.swept = self.swept.as_ref().map(|swept| swept.end..swept.end);
        self.close(&if self.complete { Ending::Partial { unchanged } } else { Ending::Rationed });
        self.open();
    }

    fn close(&mut self, ending: &Ending) {
        let (mut context, joining) = (self.filling.context, self.order.joining);
        let mut codec = self.codec();
        let coded =
            codec.chunk_head(&mut context, None).and_then(|_| codec.ending(ending, joining));
        debug_assert!(coded.is_ok());
        let Scratch { stream, bytes, tail, bodies, .. } = &mut *self.scratch;
        let start = bytes.len();
        stream.finish(
            if tail.is_empty() { Followed::ByNothing } else { Followed::ByAnything },
            bytes,
        );
        tail.drain(..).rev().for_each(|body| bytes.extend_from_slice(&bodies.bytes[body]));
        self.payloads += 1;
        self.payload_bytes += bytes.len() - start;
        self.keep(start, false);
    }

    /// Makes what has been written since `start` ready to leave.
    fn keep(&mut self, start: usize, reliable: bool) {
        let Scratch { packed, bytes, pieces, .. } = &mut *self.scratch;
        let (names, first_piece) = (self.names.take_defined(0), self.filling.first_piece);
        packed.push(Packed {
            bytes: start..bytes.len(),
            pieces: first_piece..pieces.len(),
            names,
            reliable,
        });
        self.filling.first_piece = pieces.len();
    }

    /// Adds all of the pieces to the open payload, or none.
    fn try_add(&mut self, pieces: &[Piece]) -> bool {
        let Scratch { stream, tail, .. } = &*self.scratch;
        let (mark, filling, bodies, names) =
            (stream.mark(), self.filling, tail.len(), self.names.defined());
        if self.add(pieces, self.order.capacity()).is_ok() {
            self.scratch.pieces.extend_from_slice(pieces);
            return true;
        }
        self.scratch.stream.rewind(mark);
        self.scratch.tail.truncate(bodies);
        self.names.take_defined(names);
        self.filling = filling;
        false
    }

    fn add(&mut self, pieces: &[Piece], capacity: usize) -> Result<(), Malformed> {
        let Order { pages, stamp, arena, .. } = self.order;
        for piece in pieces {
            let page = &pages[piece.page];
            for run in page.runs(piece.slots) {
                let why = page.departures(&run, arena);
                let shared = self.shared_body(piece.page, page, &run, why)?;
                let shared_bytes = shared.as_ref().map_or(0, |(body, _)| body.bytes.len());
                let [base, older] =
                    [run.base, run.older].map(|sent| sent.map(|sent| sent.stamp.seq));
                let mut context = self.filling.context;
                self.codec().chunk_head(
                    &mut context,
                    Some(&ChunkHead {
                        page: piece.page,
                        slots: run.slots,
                        base,
                        older,
                        shared_bytes,
                        shared_model: shared.as_ref().and_then(|&(_, model)| model),
                    }),
                )?;
                self.filling.context = context;
                self.filling.tail_bytes += shared_bytes;
                self.scratch.work.room = capacity.saturating_sub(self.filling.tail_bytes);
                if let Some((body, _)) = shared {
                    let names = self.scratch.bodies.names[body.names].to_vec();
                    self.codec().names_apart(&names)?;
                    self.scratch.tail.push(body.bytes);
                } else {
                    self.scratch.coded_alone += (run.slots & page.dirty).len();
                    self.codec().body(
                        run.slots,
                        &baseline(stamp, &run),
                        Now::Given(&page.page_version, arena),
                        &why,
                    )?;
                }
                if self.len() > capacity {
                    return Err(NO_ROOM);
                }
            }
        }
        Ok(())
    }

    /// A run's body with the place of its model, if other clients may need the same.
    fn shared_body(
        &mut self,
        number: u32,
        page: &PageLink,
        run: &Run<'_>,
        why: Departures,
    ) -> Result<Option<(Body, Option<ModelPlace>)>, Malformed> {
        let Order { schema, models, stamp, share, arena, .. } = self.order;
        let is_common = share
            && number.is_multiple_of(2)
            && !page.page_version.exclusive
            && !page.is_rationed()
            && (run.slots & page.dirty).len() >= MIN_SHARED_SLOTS;
        let Some((model, place)) =
            is_common.then(|| models.for_room(page.page_version.room)).flatten()
        else {
            return Ok(None);
        };
        let Scratch { bodies, work, side_stream, .. } = &mut *self.scratch;
        let key = Key::new(&page.page_version, run, why, model);
        let body = bodies.get(&key).unwrap_or_else(|| {
            let (first_byte, first_name) = (bodies.bytes.len(), bodies.names.len());
            work.room = MAX_BODY_BYTES;
            let names = Names::SendingApart(&mut bodies.names);
            let mut codec = Codec { coder: side_stream, model, schema, work, names, samples: None };
            let coded = codec.body(
                run.slots,
                &baseline(stamp, run),
                Now::Given(&page.page_version, arena),
                &why,
            );
            if coded.is_ok() && bodies.names.len() - first_name <= MAX_SHARED_NAMES {
                side_stream.finish(Followed::ByNothing, &mut bodies.bytes);
            } else {
                side_stream.clear();
                bodies.names.truncate(first_name);
            }
            let body = Body {
                bytes: first_byte..bodies.bytes.len(),
                names: first_name..bodies.names.len(),
                changes: (run.slots
                    & page
                        .page_version
                        .differences(run.base.map_or(Frame::EMPTY, |it| &it.page_version)))
                .len(),
            };
            bodies.insert(key, body.clone());
            body
        });
        if body.bytes.is_empty() {
            return Err(NO_ROOM);
        }
        Ok(Some((body, place)))
    }

    /// Packs pieces that no payload can hold as a reliable message, or leaves them for later if too
    /// much is on its way. The open payload must be empty. Returns false if no message can hold them.
    fn send_reliably(&mut self, pieces: &[Piece]) -> bool {
        self.swept = None;
        if self.order.large_room == 0 {
            self.complete = false;
            return true;
        }
        let (order, filling, samples) = (self.order, self.filling, self.samples.take());
        let payload = std::mem::take(&mut self.scratch.stream);
        (self.order.model, self.order.share) = (order.untrained, false);
        self.filling.context = ChunkContext::first(order.stamp.seq, None);
        let coded = self.add(pieces, MAX_LARGE_BYTES).and_then(|()| {
            let mut context = self.filling.context;
            self.codec().chunk_head(&mut context, None)
        });
        let mut stream = std::mem::replace(&mut self.scratch.stream, payload);
        (self.order, self.filling, self.samples) = (order, filling, samples);
        if coded.is_err() {
            self.names.take_defined(0);
            return false;
        }
        let start = self.scratch.bytes.len();
        self.scratch.bytes.extend(ToClient::Large { stamp: order.stamp, chunks: &[] }.to_bytes());
        stream.finish(Followed::ByNothing, &mut self.scratch.bytes);
        self.scratch.pieces.extend_from_slice(pieces);
        self.order.large_room = order.large_room.saturating_sub(self.scratch.bytes.len() - start);
        self.order.reliable = Reliable {
            count: order.reliable.count.wrapping_add(1),
            is_awaited: true,
            has_large: true,
        };
        self.keep(start, true);
        true
    }
}

/// What came of packing a plan.
#[derive(Debug, Clone, Copy)]
pub(super) struct Outcome {
    pub bytes: usize,
    pub payloads: u64,
    /// The limit cut nothing off.
    pub finished: bool,
    /// Every change that the client lacks is on its way.
    pub complete: bool,
}

fn baseline<'a>(stamp: Stamp, run: &Run<'a>) -> Baseline<'a> {
    Baseline::new(stamp, run.base.map(Sent::version), run.older.map(Sent::version))
}
