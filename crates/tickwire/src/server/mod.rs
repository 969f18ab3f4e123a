//! The server's front door.

#[cfg(feature = "net")]
mod announce;
mod backlog;
mod bare;
mod builder;
mod calls;
mod clients;
mod emit;
mod event;
mod host;
mod messages;
#[cfg(feature = "metrics")]
mod metrics;
mod players;
mod record;
mod serve;
mod state;
mod ticks;
#[cfg(test)]
mod wrap_tests;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::time::Duration;

use self::backlog::BacklogMonitor;
pub use self::builder::ServerBuilder;
use self::calls::Calls;
use self::emit::Emitted;
pub use self::event::{ClientInfo, ServerEvent};
pub use self::host::Ban;
use self::host::{Host, Notice};
pub use self::messages::GroupSendError;
use self::players::Player;
use self::ticks::Clock;
use crate::owned::Umpire;
use crate::record::recorder::Recording;
use crate::schema::flat::Flat;
use crate::snapshot::Budget;
use crate::snapshot::send::{Sender, Settings};
use crate::transport::Fate;
use crate::{ClientId, Entity, Protocol, World};

/// Accepts clients and talks to them.
///
/// It does its work when the game calls [`update`](Self::update) or waits on it. Dropping it tells
/// the clients that it has closed; [`shutdown`](Self::shutdown) delivers what is queued first.
pub struct Server {
    protocol: Protocol,
    host: Host,
    backlogs: BacklogMonitor,
    events: VecDeque<ServerEvent>,
    world: World,
    clock: Clock,
    /// A game that has only messages pays nothing for snapshots.
    snapshots: Option<Sender>,
    fates: Vec<Fate>,
    players: BTreeMap<ClientId, Player>,
    /// The entities that were given an input in the last tick, ascending.
    dealt: Vec<Entity>,
    /// Which world that tick had.
    last_world: u64,
    umpire: Umpire,
    calls: Calls,
    emitted: Vec<Emitted>,
    /// The last value of each component that is sent at every tick.
    samples: BTreeMap<(Entity, u16), Flat>,
    max_rewind: Duration,
    recording: Recording,
    #[cfg(feature = "metrics")]
    tally: metrics::Tally,
    /// On a relay: the clients whose parcels wait.
    newsy: Vec<ClientId>,
    /// There once a client in this process has connected.
    #[cfg(feature = "net")]
    switchboard: Option<crate::net::local::Switchboard>,
}

impl Server {
    /// Starts to set up a server for the game that `protocol` describes.
    pub fn builder(protocol: Protocol) -> ServerBuilder {
        ServerBuilder::new(protocol)
    }

    fn new(protocol: Protocol, host: Host, budget: Budget, max_rewind: Duration) -> Self {
        let settings = Settings { tick_rate: protocol.tick_rate(), budget, await_large: true };
        let (world, clock) = (protocol.new_world(), Clock::default());
        let snapshots = (!protocol.schema().is_empty()).then(|| Sender::new(&world, settings));
        Self {
            protocol,
            backlogs: BacklogMonitor::new(host.send_pool().clone()),
            host,
            events: VecDeque::new(),
            dealt: Vec::new(),
            last_world: world.identity(),
            world,
            clock,
            snapshots,
            fates: Vec::new(),
            players: BTreeMap::new(),
            umpire: Umpire::default(),
            calls: Calls::default(),
            emitted: Vec::new(),
            samples: BTreeMap::new(),
            max_rewind,
            recording: Recording::default(),
            #[cfg(feature = "metrics")]
            tally: metrics::Tally::default(),
            newsy: Vec::new(),
            #[cfg(feature = "net")]
            switchboard: None,
        }
    }

    /// Connects a client that runs in this process, for a host who plays or a solo game. It is a
    /// client like any other, needs no socket, and has the server's clock.
    #[cfg(feature = "net")]
    pub fn connect_local(
        &mut self,
        client: crate::ClientBuilder,
    ) -> Result<crate::Client, crate::Error> {
        use crate::net::local::{self, Switchboard};

        let board = self.switchboard.get_or_insert_with(|| Switchboard::install(&mut self.host.io));
        let (carrier, platform) = board
            .client()
            .ok_or_else(|| crate::Error::Setting("there are too many local clients".into()))?;
        client.connect_on(carrier, platform, local::SERVER)
    }

    /// Whether a client came through [`connect_local`](Self::connect_local).
    pub(crate) fn is_local(&self, _info: &ClientInfo) -> bool {
        #[cfg(feature = "net")]
        if self.switchboard.is_some() {
            return _info.address().ip() == crate::net::local::SERVER.ip();
        }
        false
    }

    /// The description of the game.
    pub fn protocol(&self) -> &Protocol {
        &self.protocol
    }

    /// The next thing that happened, in order. Call it until it returns `None`, every frame: a
    /// client whose messages are not read is slowed down.
    pub fn poll_event(&mut self) -> Option<ServerEvent> {
        let event = self
            .events
            .pop_front()
            .or_else(|| self.world.poll_warning().map(ServerEvent::Warning))
            .or_else(|| self.next_call_event())?;
        self.host.on_event_read(&event);
        Some(event)
    }

    /// Passes on all that the transport has to tell. It follows every call that can cause news.
    fn dispatch(&mut self) {
        while let Some(notice) = self.host.next_notice() {
            match notice {
                Notice::Event(event) => {
                    #[cfg(feature = "metrics")]
                    self.count_event(&event);
                    self.note_event(&event);
                    self.events.push_back(event);
                }
                Notice::News(client) if self.protocol.is_lockstep => self.newsy.push(client),
                Notice::News(client) => self.take_news(client),
            }
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("address", &self.local_addr())
            .field("clients", &self.client_count())
            .finish_non_exhaustive()
    }
}
