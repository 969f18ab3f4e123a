//! One client's snapshot, from its view of the world to its payloads.

use std::sync::Arc;

use smallvec::SmallVec;

use super::link::{Flight, Latest, Link};
use super::packer::{Order, Outcome, Packer, Reliable, Scratch};
use super::pages::SharedCache;
use super::plan::{Pages, Plan};
use super::watch::Lookout;
use super::{Budget, Outlet, Settings};
use crate::schema::Schema;
use crate::snapshot::interest::page_version::PageVersion;
use crate::snapshot::interest::{Marks, Replica};
use crate::snapshot::learn::Samples;
use crate::snapshot::mask::Mask;
use crate::snapshot::message::ToClient;
use crate::snapshot::model::Model;
use crate::snapshot::{MAX_LARGE_BYTES, Stamp};
use crate::world::World;

/// With a smaller budget, a payload would be little but its head.
const MIN_BUDGET: usize = 24;

/// What composing needs beside a client's link. One serves all clients in turn.
#[derive(Debug)]
pub(super) struct Composer {
    pub schema: Schema,
    pub settings: Settings,
    pub untrained: Arc<Model>,
    pub replica: Replica,
    /// How many times the replica has taken in the world.
    pub captures: u64,
    pub stamp: Stamp,
    /// There is more than one client.
    pub share: bool,
    pub scratch: Scratch,
    pub cache: SharedCache,
    plan: Plan,
    marks: Marks,
    page_versions: Vec<(u32, Arc<PageVersion>)>,
}

impl Composer {
    pub fn new(schema: &Schema, settings: Settings) -> Self {
        Self {
            schema: schema.clone(),
            settings,
            untrained: Arc::new(Model::untrained(schema)),
            replica: Replica::default(),
            captures: 0,
            stamp: Stamp::default(),
            share: false,
            scratch: Scratch::default(),
            cache: SharedCache::default(),
            plan: Plan::default(),
            marks: Marks::default(),
            page_versions: Vec::new(),
        }
    }

    /// Sends the client what `budget` bytes allow.
    pub fn compose(
        &mut self,
        link: &mut Link,
        world: &World,
        budget: usize,
        mut samples: Option<&mut Samples>,
        outlet: &mut impl Outlet,
    ) {
        link.pages.warm(link.busy.iter().copied());
        self.look(link, world);
        link.send_removals(self.stamp, outlet);
        let lookout =
            Lookout { world, replica: &self.replica, interest: &link.interest, pages: &link.pages };
        if let Some(watch) = link.watches.review(&lookout) {
            outlet.message(link.client, None, &ToClient::Passed { watch }.to_bytes());
        }
        let dirty = link.tidy();
        let is_skipped = self.settings.budget != Budget::Unlimited && link.skips(self.stamp.seq);
        if budget < MIN_BUDGET || link.has_too_much_in_flight() || is_skipped {
            return;
        }
        let affordable = (budget as f32 / link.slot_bytes) as usize;
        let hopeful = dirty <= affordable || link.latest.is_none_or(|latest| latest.complete);
        let whole = hopeful.then(|| {
            self.plan.everything(&Pages { all: &mut link.pages, busy: &link.busy });
            self.pack(link, budget, samples.as_deref_mut())
        });
        let outcome = whole
            .filter(|whole| whole.finished && whole.bytes <= budget.saturating_add(budget / 4))
            .unwrap_or_else(|| {
                let count = ((budget as f32 / link.slot_bytes) as usize).max(1);
                self.plan.most_urgent(
                    &mut Pages { all: &mut link.pages, busy: &link.busy },
                    count,
                    &link.interest,
                    &self.replica,
                    &self.schema,
                    &link.watches.urgent,
                );
                self.pack(link, budget.saturating_add(budget / 4), samples)
            });
        self.dispatch(link, outlet);
        link.latest = Some(Latest {
            stamp: self.stamp,
            complete: outcome.complete,
            undelivered: outcome.payloads,
        });
    }

    /// Brings the link's pages up to date with the replica.
    fn look(&mut self, link: &mut Link, world: &World) {
        link.interest.update(
            &self.replica,
            self.captures,
            world,
            &mut self.marks,
            &mut self.page_versions,
        );
        let mut entities = 0;
        for (number, page_version) in self.page_versions.drain(..) {
            if page_version.live().is_empty() && link.pages.get(number).is_none() {
                continue;
            }
            let departure = |row: &_| link.interest.departure(&self.replica, &self.marks, row);
            let (moves, cache) = (&mut link.moves, &mut self.cache);
            if link.pages.show(number, page_version, self.stamp, departure, moves, cache) {
                link.busy.push(number);
            }
            if link.join.is_none()
                && let Some(page) = link.pages.get_mut(number)
            {
                page.unjoined = page.page_version.live();
                entities += page.unjoined.len();
            }
        }
        link.join.get_or_insert((entities, 0));
        link.moves.retire(&link.pages, self.stamp.seq);
    }

    /// Packs the plan, and learns from it what a slot costs.
    fn pack(
        &mut self,
        link: &mut Link,
        limit: usize,
        mut samples: Option<&mut Samples>,
    ) -> Outcome {
        let grouped =
            link.busy.iter().any(|&number| !link.pages[number].page_version.groups.is_empty());
        // One payload arrives whole anyway, and keeping groups apart costs bytes.
        let simple = (!grouped || self.plan.complete && !link.has_large_in_flight()).then(|| {
            self.pack_as_planned(
                link,
                if grouped { limit.min(link.max_payload_bytes) } else { limit },
                samples.as_deref_mut(),
            )
        });
        let outcome = simple
            .filter(|simple| !grouped || simple.complete && self.scratch.packed.len() == 1)
            .unwrap_or_else(|| {
                self.plan.gather_groups(&Pages { all: &mut link.pages, busy: &link.busy });
                self.pack_as_planned(link, limit, samples)
            });
        if !outcome.complete || link.latest.is_none_or(|latest| !latest.complete) {
            let payloads = self.scratch.packed.iter().filter(|packed| !packed.reliable);
            let pieces = payloads.flat_map(|payload| &self.scratch.pieces[payload.pieces.clone()]);
            let slots: usize =
                pieces.map(|piece| (piece.slots & link.pages[piece.page].dirty).len()).sum();
            if slots > 0 {
                link.slot_bytes += (outcome.bytes as f32 / slots as f32 - link.slot_bytes) / 2.0;
            }
        }
        outcome
    }

    fn pack_as_planned(
        &mut self,
        link: &mut Link,
        limit: usize,
        samples: Option<&mut Samples>,
    ) -> Outcome {
        // Large entities that keep changing wait for one another. Out of step, they would leave no
        // snapshot complete.
        let has_large = link.has_large_in_flight();
        let must_wait = !link.allowance.allows_messages()
            || has_large && link.busy.iter().any(|&number| link.pages[number].is_overtaken());
        let in_flight = link.reliable.iter().map(|flight| flight.bytes).sum();
        let order = Order {
            schema: &self.schema,
            stamp: self.stamp,
            anchor: link.anchor(self.stamp.seq),
            model: &link.models.own().current,
            models: &link.models,
            untrained: &self.untrained,
            pages: &link.pages,
            joining: link.joining(),
            share: true,
            max_payload_bytes: link.max_payload_bytes,
            large_room: if must_wait { 0 } else { MAX_LARGE_BYTES.saturating_sub(in_flight) },
            reliable: Reliable {
                count: link.reliable_count,
                is_awaited: !link.reliable.is_empty(),
                has_large,
            },
        };
        Packer::new(order, &mut self.scratch, &mut link.names, samples).pack(&self.plan, limit)
    }

    /// Sends what was packed.
    fn dispatch(&mut self, link: &mut Link, outlet: &mut impl Outlet) {
        let Scratch { packed, bytes, pieces, .. } = &mut self.scratch;
        link.snapshots_sent += 1;
        for packed in packed.drain(..) {
            let (tag, bytes, pieces) =
                (link.new_tag(), &bytes[packed.bytes], &mut pieces[packed.pieces]);
            pieces.sort_unstable_by_key(|piece| piece.page);
            let mut pages = SmallVec::new();
            for pieces in pieces.chunk_by(|a, b| a.page == b.page) {
                let (number, slots) = (
                    pieces[0].page,
                    pieces.iter().fold(Mask::EMPTY, |all, piece| all | piece.slots),
                );
                let cache = (self.share && number % 2 == 0).then_some(&mut self.cache);
                pages.extend(
                    link.pages.send(number, self.stamp, slots, cache).map(|part| (number, part)),
                );
                if packed.reliable && self.settings.await_large {
                    link.pages.get_mut(number).into_iter().for_each(|page| page.locked |= slots);
                }
            }
            let flight = Flight {
                tag,
                stamp: self.stamp,
                snapshot: link.snapshots_sent,
                pages,
                names: packed.names,
                bytes: bytes.len(),
            };
            link.allowance.spend(bytes.len(), packed.reliable);
            if packed.reliable {
                link.send_reliably(flight, bytes, outlet);
            } else {
                outlet.payload(link.client, tag, bytes);
                link.payloads.push_back(flight);
            }
        }
    }
}

#[cfg(test)]
impl Composer {
    /// Before the first snapshot. The marks come to their own wrap soon after.
    pub fn skip_to(&mut self, seq: u64) {
        self.stamp.seq = seq;
        self.marks.skip_to(u32::MAX - 100);
    }
}
