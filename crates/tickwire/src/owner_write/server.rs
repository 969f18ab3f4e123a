//! The server's half: checking each write, playing it into the world, and overruling the owner.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Key;
use super::track::{Playhead, Track};
use super::wire::Write;
use crate::clock::ServerClock;
use crate::clock::steering::{FAR_SECS, RecentPeak, correction};
use crate::schema::packed::Unpacker;
use crate::schema::reader::Reader;
use crate::schema::{ComponentId, Schema};
use crate::wire::bytes::Malformed;
use crate::{ClientId, Time, Wire, World};

/// The longest time between two writes that the server waits out, to blend between them.
const MAX_STRIDE: Duration = Duration::from_millis(250);
/// What writes wait beyond the worst that has been seen.
const SPARE_SECS: f64 = 0.004;
/// No write waits longer for its turn. When the server has stopped ticking, none waits for more than a frame.
const MAX_WAIT: Duration = Duration::from_secs(1);
const MAX_STOPPED_WAIT: Duration = Duration::from_millis(20);
/// After this long without a write, the two clocks may have drifted apart.
const MAX_QUIET: Duration = Duration::from_secs(30);

type CheckFn = dyn Fn(&mut Reader<'_>, &mut Reader<'_>, Duration) -> bool + Send + Sync;

/// The game's test of a write.
#[derive(Clone)]
pub(crate) struct Check(Arc<CheckFn>);

impl Check {
    pub fn new<T: Wire>(check: impl Fn(&T, &T, Duration) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |old, new, elapsed| check(&T::read(old), &T::read(new), elapsed)))
    }
}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Check")
    }
}

/// One owner's time as the server plays it: just late enough for the next write to have arrived.
#[derive(Debug)]
struct JitterBuffer {
    /// The server's time when a write arrives, less the owner's from which the world needs it.
    lags: RecentPeak,
    heard_at: Time,
    /// In seconds of the owner's clock.
    time: Option<f64>,
}

impl JitterBuffer {
    fn new() -> Self {
        Self { lags: RecentPeak::new(256, 2, FAR_SECS), heard_at: Time::ZERO, time: None }
    }

    fn measure(&mut self, needed_from: Time, now: Time) {
        if now - std::mem::replace(&mut self.heard_at, now) > MAX_QUIET {
            self.lags.clear();
        }
        self.lags.add(now.secs() - needed_from.secs());
    }

    /// Moves on by the tick that begins.
    fn advance(&mut self, clock: &ServerClock) {
        let Some(lag) = self.lags.estimate() else { return };
        let (target, elapsed) = (clock.time_at(clock.tick()) - lag - SPARE_SECS, clock.tick_secs());
        let advanced =
            self.time.map(|time| time + elapsed).filter(|it| (target - it).abs() < FAR_SECS);
        self.time = Some(
            advanced.map_or(target, |time| time + correction(target - time, elapsed, FAR_SECS)),
        );
    }
}

#[derive(Debug)]
pub(crate) struct WriteValidator {
    /// By the name of the component.
    checks: BTreeMap<String, Check>,
    schema: Schema,
    /// Whether `tracks` has every component of the present world.
    has_seen_world: bool,
    tracks: BTreeMap<Key, Track>,
    /// The tracks in which writes wait.
    waiting: BTreeSet<Key>,
    buffers: BTreeMap<ClientId, JitterBuffer>,
}

impl WriteValidator {
    pub fn new(schema: &Schema, checks: BTreeMap<String, Check>) -> Self {
        let (tracks, waiting, buffers) = Default::default();
        Self { checks, schema: schema.clone(), has_seen_world: false, tracks, waiting, buffers }
    }

    pub fn on_new_world(&mut self) {
        self.has_seen_world = false;
        self.tracks.clear();
        self.waiting.clear();
    }

    /// Its last writes count, and are there when the game hears that it has left.
    pub fn remove_client(&mut self, client: ClientId, world: &mut World, now: Time) {
        self.buffers.remove(&client);
        self.play_to(world, now, |owner, _| (owner == client).then_some(Playhead::arrived_by(now)));
    }

    pub fn receive(
        &mut self,
        client: ClientId,
        packet: u64,
        payload: &[u8],
        world: &mut World,
        now: Time,
    ) -> Result<(), Malformed> {
        let (mut payload, mut before) = (Unpacker::new(payload), Time::ZERO);
        let mut needed_from = Time::NEVER;
        while let Some(write) = Write::read(&mut payload, before, &self.schema)? {
            before = write.at;
            needed_from = needed_from
                .min(self.take(client, packet, write, world, now).unwrap_or(Time::NEVER));
        }
        if needed_from != Time::NEVER {
            self.buffers.entry(client).or_insert_with(JitterBuffer::new).measure(needed_from, now);
        }
        Ok(())
    }

    /// Returns the owner's time from which the world needs the write, if it is to wait for that.
    fn take(
        &mut self,
        client: ClientId,
        packet: u64,
        write: Write,
        world: &mut World,
        now: Time,
    ) -> Option<Time> {
        let (key, layout) = ((write.entity, write.component), self.schema.layout(write.component));
        let track =
            self.tracks.get_mut(&key).filter(|_| world.owner(write.entity) == Some(client))?;
        let row = follow_world(track, key, world, now)?;
        if track.is_outdated(&write, packet) {
            return None;
        }
        let differs = track.differs(&write);
        // A value that comes again only counts as the first, which tells the owner's time.
        if !differs && track.has_time() {
            return None;
        }
        let (old, elapsed) = track.claim(&write, now);
        let [mut old, mut new] = [old, &write.record].map(|it| Reader::new(layout, it.all()));
        let check = self.checks.get(self.schema.at(write.component).name());
        if differs && check.is_some_and(|Check(check)| !check(&mut old, &mut new, *elapsed)) {
            world.overrule_owner(row);
            follow_world(track, key, world, now);
            return None;
        }
        let stride =
            if layout.is_smooth() { write.at - track.start_of(&write) } else { Duration::ZERO };
        let needed_from = write.at.before(stride.min(MAX_STRIDE));
        track.accept(write, packet, now);
        // With nothing to blend, there is nothing to wait for.
        if track.is_full()
            || !self.schema.owner_written().any(|it| self.schema.layout(it).is_smooth())
        {
            track.play(Playhead::arrived_by(now), world, (row, key.1));
            return None;
        }
        self.waiting.insert(key);
        differs.then_some(needed_from)
    }

    /// Gives the world the owners' writes for the tick that begins.
    pub fn play(&mut self, world: &mut World, clock: &ServerClock) {
        self.buffers.values_mut().for_each(|buffer| buffer.advance(clock));
        let (now, elapsed) = (clock.began(), clock.tick_secs());
        self.play_to(world, now, |_, time| {
            Some(Playhead { time: time.unwrap_or(0.0), elapsed, overdue: now.before(MAX_WAIT) })
        });
    }

    /// Gives it what waits, since no tick is coming.
    pub fn play_without_tick(&mut self, world: &mut World, now: Time) {
        self.play_to(world, now, |_, _| Some(Playhead::arrived_by(now.before(MAX_STOPPED_WAIT))));
    }

    /// `head` says how far to play an owner's writes, given the time of its buffer.
    fn play_to(
        &mut self,
        world: &mut World,
        now: Time,
        head: impl Fn(ClientId, Option<f64>) -> Option<Playhead>,
    ) {
        self.waiting.retain(|&key| {
            let Some(track) = self.tracks.get_mut(&key) else { return false };
            let Some(row) = follow_world(track, key, world, now) else { return false };
            let owner = world.control_at(row).owner.filter(|_| track.is_waiting());
            let buffered = |owner| self.buffers.get(&owner).and_then(|buffer| buffer.time);
            if let Some(head) = owner.and_then(|owner| head(owner, buffered(owner))) {
                track.play(head, world, (row, key.1));
            }
            track.is_waiting()
        });
    }

    /// Overrules the owners of what the server's own code has written. Call it before a snapshot.
    pub fn review(&mut self, world: &mut World, now: Time) {
        let (schema, is_new_world) =
            (&self.schema, !std::mem::replace(&mut self.has_seen_world, true));
        for component in schema.owner_written() {
            let holders = || world.entities_with(ComponentId(component));
            let rows = match is_new_world {
                true => holders().filter_map(|entity| world.storage().row(entity)).collect(),
                false => world.storage().written_rows(component),
            };
            for row in rows {
                let key = (world.storage().entity_at(row), component);
                let track = self.tracks.entry(key).or_insert_with(|| {
                    Track::new(
                        world.control_at(row).epoch,
                        world.storage().record(row, component),
                        now,
                    )
                });
                follow_world(track, key, world, now);
            }
        }
        if self.tracks.len() > 2 * world.len() * schema.owner_written().count() {
            self.tracks.retain(|(entity, _), _| world.contains(*entity));
        }
        // So that a new owner starts from the old one's last write.
        self.play_to(world, now, |_, _| None);
    }
}

/// Starts a track over if the server has written its component or raised the entity's epoch. Returns
/// the entity's row, if it has the component.
fn follow_world(
    track: &mut Track,
    (entity, component): Key,
    world: &mut World,
    now: Time,
) -> Option<u32> {
    let row = world.storage().row(entity);
    let row = row.filter(|&row| world.storage().replicated_at(row).contains(&component))?;
    if world.storage().record(row, component) != track.stored {
        if world.control_at(row).owner.is_some() {
            world.teleport(entity);
        }
    } else if world.control_at(row).epoch == track.epoch {
        return Some(row);
    } else if track.is_waiting() {
        track.play(Playhead::arrived_by(now), world, (row, component));
    }
    track.start_over(world.control_at(row).epoch, world.storage().record(row, component), now);
    Some(row)
}
