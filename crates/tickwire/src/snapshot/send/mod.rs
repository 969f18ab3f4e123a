//! The server's side of snapshots. Its bytes go to an [`Outlet`].

mod allowance;
mod bodies;
mod compose;
mod departures;
mod link;
mod models;
mod outlet;
mod packer;
mod page;
mod pages;
mod plan;
mod rooms;
mod stride;
mod watch;

use std::collections::BTreeMap;
use std::time::Duration;

use self::compose::Composer;
use self::link::Link;
use self::models::{Models, Patches};
pub(crate) use self::outlet::Outlet;
use self::rooms::Rooms;
use self::watch::Lookout;
pub(crate) use self::watch::Presence;
use super::history::History;
use super::interest::Replica;
use super::learn::{Learner, Limits};
use super::message::{ToClient, ToServer};
use super::{MAX_CLIENT_SAMPLE_BYTES, MAX_MODEL_CELLS, Stamp};
use crate::transport::{ClientId, DeliveryStatus};
use crate::wire::bytes::Malformed;
use crate::world::{Audience, Warning, World};
use crate::{Entity, Tick};

/// For all clients' own models together.
const LEARNING: Limits =
    Limits { sample_bytes: MAX_CLIENT_SAMPLE_BYTES, model_cells: MAX_MODEL_CELLS };

/// How many bytes of snapshots each client gets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Budget {
    /// What its link can carry without building a queue.
    #[default]
    FollowLink,
    /// That, and no more than this many bytes a second.
    AtMost(u32),
    /// Every change in every snapshot, whatever the link. The caller has to keep the pace.
    Unlimited,
}

/// How a client stands to the server's latest snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// It gets no state yet: it has just joined, or has not said that it has loaded the map.
    Loading,
    /// Some changes had no room, and follow later.
    Behind,
    /// Every change is on its way.
    Sent,
    /// It has acknowledged that it holds that tick whole.
    Current,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Settings {
    pub tick_rate: u32,
    pub budget: Budget,
    /// An entity that travels as a reliable message is not sent again until that has arrived.
    pub await_large: bool,
}

#[derive(Debug)]
pub(crate) struct Sender {
    composer: Composer,
    links: BTreeMap<ClientId, Link>,
    /// Each learns from what its client is sent.
    learners: BTreeMap<ClientId, Learner>,
    rooms: Rooms,
    map: Option<String>,
    /// The latest snapshot has the tick of the one before, as in a pause.
    is_between_ticks: bool,
    /// Of one client, until they are settled together.
    statuses: Vec<DeliveryStatus>,
}

impl Sender {
    pub fn new(world: &World, settings: Settings) -> Self {
        Self {
            composer: Composer::new(world.schema(), settings),
            links: BTreeMap::new(),
            learners: BTreeMap::new(),
            rooms: Rooms::default(),
            map: None,
            is_between_ticks: false,
            statuses: Vec::new(),
        }
    }

    pub fn add_client(&mut self, client: ClientId, outlet: &mut impl Outlet) {
        let Composer { schema, settings, untrained, stamp, .. } = &self.composer;
        outlet.message(
            client,
            None,
            &ToClient::Welcome { tick_rate: settings.tick_rate, schema: &schema.to_bytes() }
                .to_bytes(),
        );
        let mut link = Link::new(client, outlet.max_payload_bytes(client), untrained);
        link.reset(*stamp, self.map.as_deref(), outlet);
        self.links.insert(client, link);
        self.learners.insert(client, Learner::new(untrained));
    }

    pub fn remove_client(&mut self, client: ClientId) {
        self.links.remove(&client);
        self.learners.remove(&client);
    }

    /// Has every client forget its state, and holds the new state back until it is ready.
    pub fn change_map(&mut self, map: &str, outlet: &mut impl Outlet) {
        self.map = Some(map.to_owned());
        self.links.values_mut().for_each(|link| link.reset(self.composer.stamp, Some(map), outlet));
    }

    pub fn map(&self) -> Option<&str> {
        self.map.as_deref()
    }

    pub fn on_delivery_statuses(
        &mut self,
        client: ClientId,
        statuses: impl Iterator<Item = DeliveryStatus>,
    ) {
        self.statuses.clear();
        self.statuses.extend(statuses);
        if let Some(link) = self.links.get_mut(&client) {
            link.settle(&mut self.statuses, self.composer.stamp.seq + 1, &mut self.composer.cache);
        }
    }

    /// Takes a client's message. Returns whether that client has just loaded the map.
    pub fn receive(
        &mut self,
        client: ClientId,
        message: &[u8],
        outlet: &mut impl Outlet,
    ) -> Result<bool, Malformed> {
        let Some(link) = self.links.get_mut(&client) else { return Ok(false) };
        match ToServer::parse(message)? {
            ToServer::Ready { epoch } => return Ok(link.set_ready(epoch)),
            ToServer::Resync if link.ready => link.reset(self.composer.stamp, None, outlet),
            ToServer::Resync => {}
        }
        Ok(false)
    }

    pub fn standing(&self, client: ClientId) -> Option<Standing> {
        self.links.get(&client).map(|link| link.standing(self.composer.stamp))
    }

    /// Whether a client has joined and loaded the map. A resync does not change that.
    pub fn is_on_map(&self, client: ClientId) -> bool {
        self.links.get(&client).is_some_and(Link::is_on_map)
    }

    /// The client's payloads that are neither acknowledged nor known to be lost.
    pub fn payloads_in_flight(&self, client: ClientId) -> usize {
        self.links.get(&client).map_or(0, |link| link.payloads.len())
    }

    /// Whether a client gets an entity, by the world's present rules.
    pub fn can_see(&self, client: ClientId, entity: Entity, world: &World) -> bool {
        let audience = world.storage().row(entity).map(|row| Audience::of(world, row));
        audience.is_some_and(|it| it.owner() == Some(client) || self.reaches(&it, client, world))
    }

    /// Whether a client who is not the owner is in an audience.
    pub fn reaches(&self, audience: &Audience, client: ClientId, world: &World) -> bool {
        self.links.get(&client).is_some_and(|link| link.interest.is_among(audience, world))
    }

    /// How a client stands to entities as of the latest snapshot, with that tick and the number of the
    /// watch on those that it awaits. `None` until the client has been sent that snapshot.
    pub fn watch(
        &mut self,
        client: ClientId,
        entities: &[Entity],
        world: &World,
    ) -> Option<(Tick, u64, Vec<Presence>)> {
        let (Composer { replica, captures, stamp, .. }, link) =
            (&self.composer, self.links.get_mut(&client)?);
        (*captures == 0 || link.interest.has_seen(*captures)).then_some(())?;
        let lookout = Lookout { world, replica, interest: &link.interest, pages: &link.pages };
        let (watch, presence) = link.watches.add(entities, stamp.seq, &lookout);
        Some((stamp.tick, watch, presence))
    }

    /// Whether a client's world has been emptied, and is not yet full again.
    pub fn is_refilling(&self, client: ClientId) -> bool {
        self.links.get(&client).is_some_and(Link::is_refilling)
    }

    /// The number of a watch on all of the latest snapshot, or zero if the client has that.
    pub fn watch_all(&mut self, client: ClientId) -> u64 {
        let seq = self.composer.stamp.seq;
        self.links.get_mut(&client).map_or(0, |link| link.watches.add_all(seq, &link.pages))
    }

    pub fn history(&self) -> Option<&History> {
        self.composer.replica.history.as_ref()
    }

    pub fn history_mut(&mut self) -> Option<&mut History> {
        self.composer.replica.history.as_mut()
    }

    /// Whether the client must acknowledge something before it gets the next snapshot.
    pub fn is_stalled(&self, client: ClientId) -> bool {
        self.links.get(&client).is_some_and(Link::has_too_much_in_flight)
    }

    /// Takes in the world and sends a snapshot of it. `interval` is the time between snapshots.
    pub fn send(
        &mut self,
        world: &mut World,
        tick: Tick,
        time: Option<i64>,
        interval: Duration,
        outlet: &mut impl Outlet,
    ) {
        let composer = &mut self.composer;
        self.is_between_ticks = composer.captures > 0 && composer.stamp.tick == tick;
        composer.stamp = Stamp { seq: composer.stamp.seq + 1, tick, time };
        composer.captures += 1;
        world.touch_controlled();
        for warning in composer.replica.capture(world, composer.stamp.seq, tick.get()) {
            world.warn(warning);
        }
        world.storage_mut().forget_changes();
        self.rooms.prepare(&mut ready(&mut self.links), world, composer, outlet);
        self.send_to_all(world, interval, outlet, |link, _| link.ready);
        self.rooms.learn(&ready(&mut self.links), &self.composer);
    }

    /// Whether the latest snapshot has the tick of the one before, so that its tick does not name it.
    pub fn is_between_ticks(&self) -> bool {
        self.is_between_ticks
    }

    /// The game has put another world in the place of its own.
    pub fn start_over(&mut self, world: &mut World, outlet: &mut impl Outlet) {
        self.composer.replica = Replica::default();
        world.storage_mut().note_all_reshaped();
        for link in self.links.values_mut() {
            world.add_viewer(link.client);
            if link.ready {
                link.reset(self.composer.stamp, None, outlet);
            }
        }
    }

    /// Sends the latest snapshot again, under a new number, to those who lack it and would get
    /// nothing more otherwise. Returns whether there were any.
    pub fn repeat(&mut self, world: &World, interval: Duration, outlet: &mut impl Outlet) -> bool {
        let stalled = |link: &Link, stamp| match link.standing(stamp) {
            // The game may since have hidden something from a newcomer, or changed the map.
            Standing::Behind => link.interest.has_looked() || !world.storage().has_changes(),
            Standing::Sent => link.payloads.is_empty(),
            Standing::Loading | Standing::Current => false,
        };
        let any = self.composer.captures > 0
            && self.links.values().any(|link| stalled(link, self.composer.stamp));
        if any {
            self.composer.stamp.seq += 1;
            self.send_to_all(world, interval, outlet, stalled);
        }
        any
    }

    fn send_to_all(
        &mut self,
        world: &World,
        interval: Duration,
        outlet: &mut impl Outlet,
        wanted: impl Fn(&Link, Stamp) -> bool,
    ) {
        let Self { composer, links, learners, .. } = self;
        let (stamp, clients) = (composer.stamp, links.len());
        composer.share = clients > 1;
        composer.scratch.bodies.clear();
        let all = links.values_mut().zip(learners.values_mut()).enumerate();
        let mut queue: Vec<_> = all.filter(|(_, (link, _))| wanted(link, stamp)).collect();
        if queue.is_empty() {
            return composer.cache.clear();
        }
        // Neighbours see the same entities, which are then still in the processor's cache.
        queue.sort_by_cached_key(|(_, (link, _))| link.interest.whereabouts(&composer.replica));
        for (index, (link, learner)) in queue {
            link.offer_model(Models::OWN, learner.model(), &mut Patches::default(), outlet);
            let budget = match composer.settings.budget {
                Budget::FollowLink => outlet.budget(link.client, interval),
                Budget::Unlimited => usize::MAX,
                Budget::AtMost(rate) => {
                    let allowed = link.allowance.earn(f64::from(rate) * interval.as_secs_f64());
                    outlet.budget(link.client, interval).min(allowed)
                }
            };
            let quota = LEARNING.share(index, clients, stamp.seq);
            composer.compose(link, world, budget, learner.samples(quota), outlet);
            learner.advance(quota);
        }
        composer.cache.clear();
        composer.cache.stride.adapt(stamp.seq, || composer.scratch.bodies.effort());
        for group in std::mem::take(&mut composer.scratch.divided_groups) {
            world.warn(Warning::GroupTooLarge { group });
        }
    }
}

fn ready(links: &mut BTreeMap<ClientId, Link>) -> Vec<&mut Link> {
    links.values_mut().filter(|link| link.ready).collect()
}

#[cfg(test)]
impl Sender {
    pub fn skip_to(&mut self, seq: u64) {
        self.composer.skip_to(seq);
    }
}
