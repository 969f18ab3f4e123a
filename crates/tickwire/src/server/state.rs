//! The server's world, and the snapshots that carry it over the connections.

use std::time::Duration;

use super::calls::Flush;
use super::host::Host;
use super::players::Player;
use super::{Server, ServerEvent};
use crate::limits::MAX_MAP_NAME_BYTES;
use crate::snapshot::send::Outlet;
use crate::snapshot::{Audience, Standing};
use crate::transport::{Arrival, Fate, Stream};
use crate::{ClientId, Entity, Error, Reason, World, event};

impl Outlet for Host {
    fn budget(&mut self, client: ClientId, interval: Duration) -> usize {
        let now = self.io.now();
        self.connection(client).map_or(0, |connection| connection.parcel_budget(now, interval))
    }

    fn parcel(&mut self, client: ClientId, tag: u64, bytes: &[u8]) {
        if let Some(connection) = self.connection(client) {
            connection.send_parcel(tag, bytes);
        }
    }

    fn message(&mut self, client: ClientId, tag: Option<u64>, bytes: &[u8]) {
        if let Some(connection) =
            self.connection(client).filter(|connection| connection.reason().is_none())
            && let Err(error) = connection.send_system(bytes, tag)
        {
            connection
                .abort(Reason::ProtocolViolation(format!("the client takes no state: {error}")));
        }
    }
}

impl Server {
    /// The world that clients get.
    pub fn world(&self) -> &World {
        &self.world
    }

    /// The world, to change it outside a tick. Clients get the change with the next snapshot.
    ///
    /// If another world is put in its place, every client starts over with that one.
    pub fn world_mut(&mut self) -> &mut World {
        &mut self.world
    }

    /// Has every client forget its world, and tells it the name of the new map.
    ///
    /// A client gets no state until it calls [`map_loaded`](crate::Client::map_loaded), which
    /// raises [`MapLoaded`](ServerEvent::MapLoaded) here. So does one that joins later. The
    /// server's world stays as it is: [`clear`](World::clear) it and fill it again.
    pub fn change_map(&mut self, name: &str) -> Result<(), Error> {
        Error::check_size("the length of the map's name", name.len(), MAX_MAP_NAME_BYTES)?;
        self.mark_map_change();
        self.flush_calls(None, Flush::Nameless);
        self.forget_events();
        let no_state =
            || Error::Setting("a protocol without components or resources has no map".into());
        self.snapshots.as_mut().ok_or_else(no_state)?.change_map(name, &mut self.host);
        Ok(())
    }

    /// The name that was last given to [`change_map`](Self::change_map).
    pub fn map(&self) -> Option<&str> {
        self.snapshots.as_ref()?.map()
    }

    /// How a client stands to the latest snapshot, or `None` if it is not there.
    pub fn standing(&self, client: ClientId) -> Option<Standing> {
        self.snapshots.as_ref()?.standing(client)
    }

    /// Whether a client gets an entity, by the world's present rules.
    pub fn can_see(&self, client: ClientId, entity: Entity) -> bool {
        let audience = self.world.row(entity).map(|row| Audience::of(&self.world, row));
        audience.zip(self.snapshots.as_ref()).is_some_and(|(audience, snapshots)| {
            audience.owner() == Some(client) || snapshots.reaches(&audience, client, &self.world)
        })
    }

    /// The datagrams of state that a client has not acknowledged and that are not known to be lost.
    /// With [`Budget::Unlimited`](crate::snapshot::Budget::Unlimited), keep the pace by it.
    pub fn unacknowledged(&self, client: ClientId) -> usize {
        self.snapshots.as_ref().map_or(0, |snapshots| snapshots.parcels_in_flight(client))
    }

    /// False if the game has put a world of another protocol in the place of its own.
    pub(crate) fn has_own_schema(&self) -> bool {
        self.world.schema() == self.protocol.schema()
    }

    pub(super) fn send_snapshot(&mut self) {
        let (tick, interval) = (self.tick(), self.protocol.send_interval());
        let (now, Some(snapshots)) = (self.now(), &mut self.snapshots) else { return };
        self.umpire.review(&mut self.world, now);
        self.world.retain_viewers(|client| {
            self.players.contains_key(&client) || self.host.connection(client).is_some()
        });
        snapshots.send(&mut self.world, tick, self.clock.timestamp, interval, &mut self.host);
        // The snapshot that a player saw may be somewhat older than the moment.
        let kept = (self.max_rewind.as_secs() + 2) * u64::from(self.protocol.tick_rate());
        if let Some(past) = snapshots.past_mut() {
            past.forget_before(tick.get().saturating_sub(kept));
        }
        self.record_snapshot();
        self.send_beside_snapshot();
        self.flush_calls(None, Flush::WithState);
    }

    /// Queues what no snapshot has taken along. A server that has stopped ticking still brings its
    /// clients up to its last snapshot.
    pub(super) fn send_leftovers(&mut self) {
        let (now, pause) = (self.now(), 2 * self.protocol.send_interval());
        self.warn_if_not_ticking(now);
        let is_paused = now - self.clock.last_snapshot > pause;
        if let Some(snapshots) = self.snapshots.as_mut().filter(|_| is_paused)
            && snapshots.repeat(&self.world, pause, &mut self.host)
        {
            self.clock.last_snapshot = now;
        }
        if self.has_calls_to_send() {
            self.flush_calls(None, if is_paused { Flush::Paused } else { Flush::Nameless });
        }
    }

    pub(super) fn note_event(&mut self, event: &ServerEvent) {
        match *event {
            ServerEvent::Joined { client, ref info } => {
                self.open_line(client, info);
                self.world.add_viewer(client);
                if self.snapshots.is_some() {
                    self.players.insert(client, Player::new(self.protocol.schema()));
                }
                self.snapshots
                    .iter_mut()
                    .for_each(|snapshots| snapshots.add_client(client, &mut self.host));
            }
            ServerEvent::Left { client, ref reason } => {
                self.close_line(client, reason);
                self.world.remove_viewer(client);
                self.players.remove(&client);
                self.snapshots.iter_mut().for_each(|snapshots| snapshots.remove_client(client));
            }
            _ => {}
        }
    }

    pub(super) fn take_news(&mut self, client: ClientId) {
        let Some(connection) = self.host.connection(client) else { return };
        self.fates.clear();
        self.fates.extend(std::iter::from_fn(|| connection.next_fate()));
        let is_beside =
            |&mut (Fate::Delivered(tag) | Fate::Lost(tag)): &mut Fate| tag & event::TAG_BIT != 0;
        for fate in self.fates.extract_if(.., is_beside) {
            if let (Fate::Delivered(tag), Some(player)) = (fate, self.players.get_mut(&client)) {
                player.events.acknowledge(tag);
            }
        }
        self.snapshots.iter_mut().for_each(|snapshots| snapshots.settle(client, &mut self.fates));
        while let Some(arrival) =
            self.host.connection(client).and_then(|connection| connection.next_arrival())
        {
            let has_loaded = match (arrival, &mut self.snapshots) {
                (Arrival::System { stream: Stream::CALLS, bytes }, _) => {
                    self.take_calls(client, bytes).map(|()| false)
                }
                (Arrival::System { bytes, .. }, Some(snapshots)) => {
                    snapshots.receive(client, &bytes, &mut self.host)
                }
                (Arrival::Parcel { packet_number, bytes }, Some(_)) => {
                    self.take_parcel(client, packet_number, &bytes).map(|()| false)
                }
                (_, None) => continue,
            };
            match has_loaded {
                Ok(true) => self.events.push_back(ServerEvent::MapLoaded { client }),
                Ok(false) => {}
                Err(cause) => self.host.connection(client).into_iter().for_each(|connection| {
                    connection.abort(Reason::ProtocolViolation(cause.to_string()));
                }),
            }
        }
    }
}
