//! The client's copy of the server's world.

use std::collections::VecDeque;

use super::play::Session;
use super::{Client, ClientEvent};
use crate::call::routes::Routes;
use crate::event::BESIDE;
use crate::limits::MAX_WAITING_SNAPSHOT_BYTES;
use crate::schema::{Difference, Schema};
use crate::snapshot::receive::{self, Options, Outcome, Receiver, Refusal};
use crate::snapshot::{Breakdown, Change};
use crate::transport::{Arrival, Fate, Stream};
use crate::{Entity, Protocol, Reason, Tick, World};

/// What a waiting arrival counts for beyond its bytes.
const ARRIVAL_BYTES: usize = 64;

/// How a client takes in state.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Intake {
    pub options: Options,
    pub one_at_a_time: bool,
}

#[derive(Debug)]
pub(super) struct State {
    pub world: World,
    pub receiver: Receiver,
    /// Snapshots have been applied since the world was last settled.
    is_unsettled: bool,
    one_at_a_time: bool,
    waiting: VecDeque<Arrival>,
    waiting_bytes: usize,
    /// The server sent something that could not be used, so nothing after it can be.
    failed: bool,
    /// The epochs of the newest map, and of the last that the game has heard of.
    newest_map: Option<u64>,
    loading: Option<u64>,
}

impl State {
    pub fn new(protocol: &Protocol, intake: Intake) -> Self {
        let mut world = protocol.new_world();
        world.spawn_apart();
        Self {
            world,
            receiver: Receiver::new(intake.options),
            is_unsettled: false,
            one_at_a_time: intake.one_at_a_time,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            failed: false,
            newest_map: None,
            loading: None,
        }
    }

    pub fn on_event_read(&mut self, event: &ClientEvent) {
        if let ClientEvent::MapChanged(_) = event {
            self.loading = self.newest_map;
        }
    }
}

impl Client {
    /// The part of the server's world that this client may see, each entity at its newest, or as
    /// predicted. To draw, take the [`view`](Self::view).
    pub fn world(&self) -> &World {
        &self.state.world
    }

    /// The world, to add what stays on this machine, such as a component for drawing. A change to a
    /// component that travels lasts only until the server's value changes. An entity that this client's
    /// step [spawned](crate::Step::spawn_for) is made anew with each snapshot until it is confirmed, and
    /// keeps only the components that the protocol has as [`local`](crate::ProtocolBuilder::local).
    pub fn world_mut(&mut self) -> &mut World {
        &mut self.state.world
    }

    /// The next change to the world. Changes wait until they are asked for, and those to one entity
    /// merge meanwhile, so a game that never asks pays nothing.
    pub fn poll_change(&mut self) -> Option<Change> {
        self.state.receiver.poll_change()
    }

    /// The newest tick of which anything has arrived.
    pub fn latest_tick(&self) -> Option<Tick> {
        Some(self.state.receiver.newest()?.tick)
    }

    /// The timestamp that the server gave to that tick with [`step_at`](crate::Server::step_at).
    pub fn timestamp(&self) -> Option<i64> {
        self.state.receiver.newest()?.time
    }

    /// The tick at which the server's world was just as this one is now, as far as this client may
    /// see it. It is `None` while parts are from different ticks. In a large world on a bad link
    /// that is most of the time, so do not wait for it.
    pub fn whole_tick(&self) -> Option<Tick> {
        Some(self.state.receiver.whole()?.tick)
    }

    /// The newest tick at which an entity is known to have been as it is now. It advances while
    /// the entity is unchanged, and stays behind while news of it is lost or waits for room.
    pub fn confirmed_tick(&self, entity: Entity) -> Option<Tick> {
        self.state.receiver.confirmed_tick(entity)
    }

    /// How much of the world has arrived since the join, a new map or a
    /// [`resync`](Self::resync), from 0 to 1.
    pub fn join_progress(&self) -> f32 {
        self.state.receiver.progress()
    }

    /// Tells the server that the map of the last [`MapChanged`](ClientEvent::MapChanged) is loaded.
    pub fn map_loaded(&mut self) {
        if let Some(epoch) = self.state.loading.take() {
            self.play.log.release_before(f64::INFINITY);
            self.tell_server(&receive::ready(epoch));
        }
    }

    /// Asks for the whole state again. The world empties and fills as in a join, and every entity
    /// is announced anew.
    pub fn resync(&mut self) {
        if self.server_schema().is_some() {
            self.tell_server(&receive::resync());
        }
    }

    /// The server's components, once they have arrived. They may differ from this build's.
    pub fn server_schema(&self) -> Option<&Schema> {
        self.state.receiver.server_schema()
    }

    /// How the server's build differs from this one, once it is connected.
    pub fn differences(&self) -> Vec<Difference> {
        self.server_schema()
            .map(|theirs| theirs.differences(self.world().schema()))
            .unwrap_or_default()
    }

    /// The server's ticks in a second, once that has arrived.
    pub fn server_tick_rate(&self) -> Option<u32> {
        self.state.receiver.tick_rate()
    }

    /// Where the bytes of state have gone, for a client that
    /// [counts them](crate::ClientBuilder::count_bytes).
    pub fn breakdown(&self) -> Option<Breakdown> {
        self.state.receiver.breakdown()
    }

    /// For a client that takes snapshots [one at a time](crate::ClientBuilder::step_snapshots):
    /// applies what has arrived up to the next whole tick, and returns that tick. Call it until it
    /// returns `None`, after every update and after the connection has ended.
    pub fn next_snapshot(&mut self) -> Option<Tick> {
        self.end_tick();
        while let Some(arrival) = self.next_in_step() {
            if self.apply(&arrival) {
                self.settle();
                return self.whole_tick();
            }
        }
        self.settle();
        None
    }

    pub(super) fn take_news(&mut self) {
        while let Some(fate) = self.dialer.connection.next_fate() {
            if let Fate::Delivered(tag) = fate {
                self.play.acknowledge(tag);
            }
        }
        while let Some(arrival) = self.dialer.connection.next_arrival() {
            if let Arrival::System { stream: Stream::CALLS, bytes } = arrival {
                self.calls.inbox.push(bytes);
                continue;
            }
            if !self.state.one_at_a_time || self.dialer.awaits_schema() {
                self.apply(&arrival);
                continue;
            }
            self.state.waiting_bytes += weight(&arrival);
            self.state.waiting.push_back(arrival);
            while self.state.waiting_bytes > MAX_WAITING_SNAPSHOT_BYTES
                && let Some(oldest) = self.take_waiting(0)
            {
                self.apply(&oldest);
            }
        }
        self.settle();
    }

    fn settle(&mut self) {
        if std::mem::take(&mut self.state.is_unsettled) {
            self.state.receiver.settle(&mut self.state.world);
            self.record_snapshot();
            self.reconcile();
        }
    }

    /// A snapshot that lacks only a reliable message holds back later ones, or it would never be whole.
    fn next_in_step(&mut self) -> Option<Arrival> {
        if !self.state.receiver.awaits_message() {
            return self.take_waiting(0);
        }
        let is_state = |arrival: &Arrival| matches!(arrival, Arrival::System { bytes, .. } if receive::is_state(bytes));
        let has_ended = self.dialer.connection.reason().is_some();
        self.take_waiting(self.state.waiting.iter().position(is_state).or(has_ended.then_some(0))?)
    }

    fn take_waiting(&mut self, index: usize) -> Option<Arrival> {
        self.state
            .waiting
            .remove(index)
            .inspect(|arrival| self.state.waiting_bytes -= weight(arrival))
    }

    /// Returns whether the world now holds a new tick whole.
    fn apply(&mut self, arrival: &Arrival) -> bool {
        let result = match arrival {
            _ if self.state.failed => Ok(false),
            Arrival::Parcel { bytes, .. } if let [BESIDE, rest @ ..] = &bytes[..] => {
                self.take_beside(rest).map(|()| false).map_err(Refusal::from)
            }
            Arrival::Parcel { packet_number, bytes } => {
                let State { world, receiver, .. } = self.unsettle();
                receiver.parcel(*packet_number, bytes, world).map_err(Refusal::from)
            }
            Arrival::System { bytes, .. } => self.take_message(bytes),
        };
        result.unwrap_or_else(|refusal| {
            self.state.failed = true;
            self.dialer.connection.abort(match refusal {
                Refusal::Malformed(cause) => Reason::ProtocolViolation(cause.to_string()),
                Refusal::Incompatible(cause) => Reason::Incompatible(cause.to_string()),
            });
            false
        })
    }

    /// The state, ready for the server's news.
    fn unsettle(&mut self) -> &mut State {
        self.state.is_unsettled = true;
        if self.protocol.schema().input_signal().is_some() {
            self.play.predictor.step_aside(&mut self.state.world);
        }
        &mut self.state
    }

    fn take_message(&mut self, bytes: &[u8]) -> Result<bool, Refusal> {
        let State { world, receiver, .. } = self.unsettle();
        match receiver.message(bytes, world)? {
            Some(Outcome::Whole) => return Ok(true),
            Some(Outcome::Reset { epoch, map }) => self.answer_reset(epoch, map),
            None => {}
        }
        if let (None, Some(schema), Some(rate)) =
            (&self.play.session, self.server_schema(), self.server_tick_rate())
        {
            let ours = self.world().schema();
            let (session, routes) = (Session::new(schema, ours, rate)?, Routes::new(schema, ours)?);
            (self.play.session, self.calls.routes) = (Some(session), Some(routes));
            self.dialer.on_schema();
            self.report_differences();
        }
        Ok(false)
    }

    fn answer_reset(&mut self, epoch: u64, map: Option<String>) {
        let Some(map) = map else { return self.tell_server(&receive::ready(epoch)) };
        self.play.session.iter_mut().for_each(|session| session.inbox.clear());
        // No call comes before the map of the join.
        if epoch > 1 && self.server_schema().is_some_and(|it| !it.call_signals().is_empty()) {
            self.calls.maps_ahead += 1;
            self.calls.coming_map = Some((epoch, map));
        } else {
            let event = self.announce_map(epoch, map);
            self.events.push_back(event);
        }
    }

    pub(super) fn announce_map(&mut self, epoch: u64, map: String) -> ClientEvent {
        // Only the newest map matters to a game that has not heard of the others.
        self.events.retain(|event| !matches!(event, ClientEvent::MapChanged(_)));
        self.state.newest_map = Some(epoch);
        ClientEvent::MapChanged(map)
    }

    fn tell_server(&mut self, bytes: &[u8]) {
        // It fails only on a connection that is ending.
        _ = self.dialer.connection.send_system(bytes, None);
    }
}

fn weight(arrival: &Arrival) -> usize {
    let (Arrival::Parcel { bytes, .. } | Arrival::System { bytes, .. }) = arrival;
    bytes.len() + ARRIVAL_BYTES
}
