//! The models that one client holds, and when it may get the next.
//!
//! Its own model is learned from what it has been sent, and from nothing else. Bodies that it shares
//! with others use a [room's](super::rooms).

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::snapshot::codec::payload::ModelPlace;
use crate::snapshot::message::ToClient;
use crate::snapshot::model::{Model, patch};
use crate::snapshot::{MAX_ROOM_MODELS, REORDER_WINDOW, Seq};
use crate::world::Room;

/// A line of models that the client keeps in two places by turns.
#[derive(Debug)]
pub(super) struct Slot {
    pub current: Arc<Model>,
    /// Which of the two places holds it.
    pub place: bool,
    /// A model on its way, with its tag.
    next: Option<(u64, Arc<Model>)>,
    /// The first snapshot that may have used the current model.
    since: Seq,
    /// Once this snapshot is acknowledged, no payload can still need the model before.
    free_at: Option<Seq>,
}

impl Slot {
    fn new(untrained: &Arc<Model>) -> Self {
        Self { current: untrained.clone(), place: false, next: None, since: 0, free_at: Some(0) }
    }
}

/// A room that the client is in.
#[derive(Debug)]
pub(super) struct Membership {
    pub room: Option<Room>,
    /// The client has been free to see the room in every snapshot from this one on.
    pub since: Seq,
    /// Enough clients are like this one to share bodies with it.
    pub shares: bool,
    slot: Option<usize>,
}

#[derive(Debug)]
pub(super) struct Models {
    untrained: Arc<Model>,
    /// The first is for the client's own model.
    slots: SmallVec<[Slot; 2]>,
    /// Those that no room has.
    free_slots: Vec<usize>,
    /// Ascending by room.
    pub rooms: SmallVec<[Membership; 1]>,
}

/// The patches that have been made lately, each with the models that it leads from and to.
#[derive(Debug, Default)]
pub(super) struct Patches(Vec<([Arc<Model>; 2], Vec<u8>)>);

impl Patches {
    const KEPT: usize = 8;

    fn between(&mut self, old: &Arc<Model>, new: &Arc<Model>) -> &[u8] {
        let is_it = |[from, to]: &[Arc<Model>; 2]| Arc::ptr_eq(from, old) && Arc::ptr_eq(to, new);
        let at = self.0.iter().position(|(ends, _)| is_it(ends)).unwrap_or_else(|| {
            self.0.truncate(Self::KEPT - 1);
            self.0.insert(0, ([old.clone(), new.clone()], patch::between(old, new)));
            0
        });
        &self.0[at].1
    }
}

impl Models {
    pub const OWN: usize = 0;

    pub fn new(untrained: &Arc<Model>) -> Self {
        Self {
            untrained: untrained.clone(),
            slots: smallvec![Slot::new(untrained)],
            free_slots: (1..=MAX_ROOM_MODELS).rev().collect(),
            rooms: SmallVec::new(),
        }
    }

    pub fn own(&self) -> &Slot {
        &self.slots[Self::OWN]
    }

    /// Notes the rooms, ascending, that the client is in as of snapshot `seq`.
    pub fn set_rooms(&mut self, rooms: impl Iterator<Item = Option<Room>> + Clone, seq: Seq) {
        if self.rooms.iter().map(|member| member.room).eq(rooms.clone()) {
            return;
        }
        let mut old = std::mem::take(&mut self.rooms).into_iter().peekable();
        for room in rooms {
            while let Some(left) = old.next_if(|member| member.room < room) {
                self.free_slots.extend(left.slot);
            }
            let new = Membership { room, since: seq, shares: false, slot: None };
            self.rooms.push(old.next_if(|member| member.room == room).unwrap_or(new));
        }
        self.free_slots.extend(old.filter_map(|left| left.slot));
    }

    /// Whether the client has acknowledged a trained model for one of its rooms.
    pub fn has_model(&self, member: &Membership) -> bool {
        member.slot.is_some_and(|slot| !Arc::ptr_eq(&self.slots[slot].current, &self.untrained))
    }

    /// The model for a shared body of a room, and where the client has it unless it is the untrained
    /// one. `None` if the client shares no bodies there.
    #[inline]
    pub fn for_room(&self, room: Option<Room>) -> Option<(&Arc<Model>, Option<ModelPlace>)> {
        let at = self.rooms.binary_search_by_key(&room, |member| member.room).ok()?;
        match self.rooms[at] {
            Membership { shares: false, .. } => None,
            Membership { slot: Some(slot), .. } => {
                let Slot { current, place, .. } = &self.slots[slot];
                Some((current, Some(ModelPlace { slot, place: *place })))
            }
            _ => (!self.free_slots.is_empty()).then_some((&self.untrained, None)),
        }
    }

    /// The slot for the model of `rooms[index]`, if there is one to spare.
    pub fn slot_for(&mut self, index: usize) -> Option<usize> {
        let member = &mut self.rooms[index];
        let slot = *member.slot.insert(member.slot.or_else(|| self.free_slots.pop())?);
        while self.slots.len() <= slot {
            self.slots.push(Slot::new(&self.untrained));
        }
        Some(slot)
    }

    /// The message that brings a slot to `model`, if it has another and has a place for it. The
    /// client has acknowledged snapshot `acknowledged`, and the message must go with `tag`.
    pub fn update(
        &mut self,
        slot: usize,
        model: &Arc<Model>,
        acknowledged: Seq,
        tag: u64,
        patches: &mut Patches,
    ) -> Option<Vec<u8>> {
        let Slot { current, next, free_at, .. } = &mut self.slots[slot];
        let has_place = next.is_none() && free_at.is_some_and(|seq| acknowledged >= seq);
        if !has_place || Arc::ptr_eq(current, model) || Arc::ptr_eq(&self.untrained, model) {
            return None;
        }
        *next = Some((tag, model.clone()));
        let from_untrained = current.lineage != model.lineage;
        let patch = patches.between(if from_untrained { &self.untrained } else { current }, model);
        Some(ToClient::Model { slot, from_untrained, patch }.to_bytes())
    }

    /// A message has arrived, which may be a model. `seq` is the next snapshot.
    pub fn on_message_delivered(&mut self, tag: u64, seq: Seq) {
        for slot in &mut self.slots {
            if let Some((_, current)) = slot.next.take_if(|(sent, _)| *sent == tag) {
                *slot = Slot { current, place: !slot.place, next: None, since: seq, free_at: None };
            }
        }
    }

    pub fn on_payload_delivered(&mut self, seq: Seq) {
        for slot in self.slots.iter_mut().filter(|slot| seq >= slot.since) {
            slot.free_at.get_or_insert(seq + REORDER_WINDOW);
        }
    }
}
