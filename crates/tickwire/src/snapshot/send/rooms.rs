//! The models for bodies that clients share: one for each crowded room, and one for what is in none.
//!
//! A room's model is learned only from rows that everyone in the room may see, and goes only to those
//! who have been there since before the first of them. So a newcomer makes the learning start again.
//! The others keep the model that they have, until the new one has caught up.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Outlet;
use super::compose::Source;
use super::link::Link;
use super::models::Patches;
use super::packer::MIN_SHARED_SLOTS;
use super::page::{PageLink, Run, Sent};
use crate::limits::MAX_PAYLOAD_BYTES;
use crate::snapshot::baseline::{Baseline, Version};
use crate::snapshot::codec::names::Names;
use crate::snapshot::codec::payload::Now;
use crate::snapshot::codec::{Codec, Workspace};
use crate::snapshot::frame::Frame;
use crate::snapshot::interest::page_version::PageVersion;
use crate::snapshot::learn::{Learner, Limits, Samples};
use crate::snapshot::mask::Mask;
use crate::snapshot::model::Model;
use crate::snapshot::{MAX_MODEL_CELLS, MAX_ROOM_MODEL_CELLS, MAX_ROOM_SAMPLE_BYTES, Seq};
use crate::transport::ClientId;
use crate::wire::range::Encoder;
use crate::world::{Room, World};

/// With fewer clients in a room, sharing saves less than a second model costs.
const MIN_CROWD: usize = 4;
/// A client is fetched from memory so many before its turn.
const LOOKAHEAD: usize = 3;
/// In sampled snapshots. Up to the first age a newcomer restarts the learner at once, since clients
/// tend to come together. After that it waits until the second, at which the model is ready for all.
const GATHERING_AGE: u64 = 64;
const MATURE_AGE: u64 = 256;
/// About how many changed entities of a room are sampled in a snapshot.
const SAMPLED_CHANGES: usize = 256;

const LIMITS: Limits = Limits { sample_bytes: MAX_ROOM_SAMPLE_BYTES, model_cells: MAX_MODEL_CELLS };

#[derive(Debug)]
struct RoomModel {
    learner: Learner,
    /// No sample holds a row from before this snapshot.
    since: Seq,
    age: u64,
    /// The model of the learner before, with its `since`, while this one is not mature.
    previous: Option<(Arc<Model>, Seq)>,
}

/// Who is in a room in this snapshot.
#[derive(Debug, Default)]
struct Census {
    /// By their places among the links.
    members: Vec<usize>,
    /// When the last of them entered.
    newest: Seq,
    /// How many are joining, and how many others have no model of the room yet.
    joining: usize,
    unmodelled: usize,
}

#[derive(Debug, Default)]
pub(super) struct Rooms {
    census: BTreeMap<Option<Room>, Census>,
    models: BTreeMap<Option<Room>, RoomModel>,
    patches: Patches,
    pages: Vec<u32>,
    /// Samples are coded to here, and never sent.
    coder: Encoder,
    work: Workspace,
}

impl Census {
    fn clear(&mut self) {
        self.members.clear();
        (self.newest, self.joining, self.unmodelled) = (0, 0, 0);
    }

    fn is_crowded(&self) -> bool {
        self.members.len() >= MIN_CROWD
    }
}

impl RoomModel {
    fn new(untrained: &Arc<Model>, seq: Seq) -> Self {
        Self { learner: Learner::new(untrained), since: seq, age: 0, previous: None }
    }

    /// The best model that a client may get who entered in snapshot `entered`.
    fn model_for(&self, entered: Seq) -> Option<&Arc<Model>> {
        let previous = self.previous.as_ref().map(|(model, since)| (model, *since));
        let mut models = previous.into_iter().chain([(self.learner.model(), self.since)]);
        models.find(|&(_, since)| entered <= since).map(|(model, _)| model)
    }

    /// Starts again for those who entered too late, if it is time to.
    fn admit(&mut self, newest: Seq, untrained: &Arc<Model>, seq: Seq) {
        let is_mature = self.age >= MATURE_AGE;
        if is_mature {
            self.previous = None;
        }
        if newest <= self.since || !is_mature && self.age >= GATHERING_AGE {
            return;
        }
        if is_mature {
            (self.previous, self.age) = (Some((self.learner.model().clone(), self.since)), 0);
        }
        (self.learner, self.since) = (Learner::new(untrained), seq);
    }
}

impl Rooms {
    /// Before a snapshot of a new capture: finds the crowded rooms, and sends their models.
    pub fn prepare(
        &mut self,
        links: &mut [(ClientId, Box<Link>)],
        world: &World,
        source: &Source,
        outlet: &mut impl Outlet,
    ) {
        let seq = source.stamp.seq;
        // Its lists are used again, so a room that has been seen stays in it until nobody is there.
        self.census.retain(|_, census| !census.members.is_empty());
        self.census.values_mut().for_each(Census::clear);
        for index in 0..links.len() {
            links.get(index + LOOKAHEAD).into_iter().for_each(|(_, link)| link.prefetch(0));
            let Some(link) = Some(&mut links[index].1).filter(|link| link.ready) else { continue };
            let rooms = world.interest().viewer(link.client).into_iter().flat_map(|viewer| {
                [None].into_iter().chain(viewer.rooms.iter().copied().map(Some))
            });
            link.models.set_rooms(rooms, seq);
            for member in &link.models.rooms {
                let census = self.census.entry(member.room).or_default();
                census.members.push(index);
                census.newest = census.newest.max(member.since);
                if link.is_joining() {
                    census.joining += 1;
                } else if !link.models.has_model(member) {
                    census.unmodelled += 1;
                }
            }
        }
        let crowded = |room| self.census.get(&room).filter(|census| census.is_crowded());
        self.models.retain(|room, model| {
            let Some(census) = crowded(*room) else { return false };
            model.admit(census.newest, &source.untrained, seq);
            true
        });
        for (_, link) in links.iter_mut().filter(|it| it.1.ready) {
            for index in 0..link.models.rooms.len() {
                let member = &link.models.rooms[index];
                // A few newcomers have nobody to share with, and do better with their own models.
                let shares = crowded(member.room).is_some_and(|census| {
                    if link.is_joining() {
                        census.joining >= MIN_CROWD
                    } else {
                        link.models.has_model(member) || census.unmodelled >= MIN_CROWD
                    }
                });
                let model = self.models.get(&member.room).and_then(|it| it.model_for(member.since));
                link.models.rooms[index].shares = shares;
                if let Some(model) = model
                    && let Some(slot) = link.models.slot_for(index)
                {
                    link.offer_model(slot, model, &mut self.patches, outlet);
                }
            }
        }
    }

    /// After that snapshot, with the same links: learns from the bodies of one member of each room.
    ///
    /// They are coded again for it, because how a client's payloads were packed depends on its secrets.
    pub fn learn(&mut self, links: &[(ClientId, Box<Link>)], source: &Source) {
        let (seq, learners) = (source.stamp.seq, self.models.len());
        let mut index = 0;
        for (&room, census) in self.census.iter().filter(|it| it.1.is_crowded()) {
            // Scattered, or it would fall into step with the learner's turns.
            let dice = seq.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            let link = &links[census.members[(dice % census.members.len() as u64) as usize]].1;
            let since = self.models.get(&room).map_or(0, |model| model.since);
            let pages = &mut self.pages;
            pages.clear();
            pages.extend(source.replica.changed_pages(room));
            let first = (dice >> 16).checked_rem(pages.len() as u64).unwrap_or(0);
            pages.rotate_left(first as usize);
            let mut bodies =
                pages.iter().flat_map(|&page| public_bodies(link, page, room, since)).peekable();
            if bodies.peek().is_none() {
                index += usize::from(self.models.contains_key(&room));
                continue;
            }
            let Some(model) = self.models.get_mut(&room) else {
                self.models.insert(room, RoomModel::new(&source.untrained, seq));
                continue;
            };
            let mut quota = LIMITS.share(index, learners, seq);
            quota.limits.model_cells = quota.limits.model_cells.min(MAX_ROOM_MODEL_CELLS);
            index += 1;
            if let Some(samples) = model.learner.samples(quota) {
                sample(bodies, source, samples, &mut self.coder, &mut self.work);
            }
            model.learner.advance(quota);
            model.age += 1;
        }
    }
}

/// Some slots of a page that a client has been sent against the same baselines.
struct PublicBody<'a> {
    page: &'a PageLink,
    run: Run<'a>,
    changes: usize,
}

/// What a client would share of a page, cut down to what everyone may see who has been in the room
/// from snapshot `since` on.
fn public_bodies(
    link: &Link,
    number: u32,
    room: Option<Room>,
    since: Seq,
) -> impl Iterator<Item = PublicBody<'_>> {
    let is_public =
        move |page_version: &PageVersion| !page_version.exclusive && page_version.room == room;
    let page =
        link.pages.get(number).filter(|page| is_public(&page.page_version) && !page.is_rationed());
    let runs = page
        .into_iter()
        .flat_map(|page| page.runs(Mask::FULL).into_iter().map(move |run| (page, run)));
    runs.filter_map(move |(page, mut run)| {
        run.slots -= page.page_version.withheld;
        for sent in run.base.into_iter().chain(run.older) {
            (sent.stamp.seq >= since && is_public(&sent.page_version)).then_some(())?;
            run.slots -= sent.page_version.withheld;
        }
        let base = &run.base?.page_version;
        let changes = (run.slots & page.page_version.differences(base)).len();
        (changes >= MIN_SHARED_SLOTS).then_some(PublicBody { page, run, changes })
    })
}

fn sample<'a>(
    bodies: impl Iterator<Item = PublicBody<'a>>,
    source: &Source,
    samples: &mut Samples,
    coder: &mut Encoder,
    work: &mut Workspace,
) {
    // A dormant baseline may be from any time.
    let version = |sent: &'a Sent| Version { dormant_baselines: Frame::EMPTY, ..sent.version() };
    let (mut names, mut sampled) = (Vec::new(), 0);
    for PublicBody { page, run, changes } in bodies {
        work.room = 4 * MAX_PAYLOAD_BYTES;
        let mut codec = Codec {
            coder,
            model: &source.untrained,
            schema: &source.schema,
            work,
            names: Names::SendingApart(&mut names),
            samples: Some(samples),
        };
        let baseline = Baseline::new(source.stamp, run.base.map(version), run.older.map(version));
        // If it runs out of room, the samples up to there will do.
        _ = codec.body(
            run.slots,
            &baseline,
            Now::Given(&page.page_version, &source.replica.arena),
            &page.departures(&run, &source.replica.arena),
        );
        coder.clear();
        sampled += changes;
        if sampled >= SAMPLED_CHANGES {
            break;
        }
    }
}
