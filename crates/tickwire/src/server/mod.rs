//! The server's front door.

mod builder;
mod clients;
mod event;
mod host;
mod messages;
mod serve;
mod state;
mod ticks;

use std::collections::VecDeque;
use std::fmt;

pub use self::builder::ServerBuilder;
pub use self::event::{ClientInfo, ServerEvent};
pub use self::host::Ban;
use self::host::{Host, Notice};
pub use self::messages::GroupSendError;
use self::ticks::Clock;
use crate::snapshot::Budget;
use crate::snapshot::send::{Sender, Settings};
use crate::transport::Fate;
use crate::{Protocol, World};

/// Accepts clients and talks to them.
///
/// It does its work when the game calls [`update`](Self::update) or waits on it. Dropping it tells
/// the clients that it has closed; [`shutdown`](Self::shutdown) delivers what is queued first.
pub struct Server {
    protocol: Protocol,
    host: Host,
    events: VecDeque<ServerEvent>,
    world: World,
    clock: Clock,
    /// A game that has only messages pays nothing for snapshots.
    snapshots: Option<Sender>,
    fates: Vec<Fate>,
}

impl Server {
    /// Starts to set up a server for the game that `protocol` describes.
    pub fn builder(protocol: Protocol) -> ServerBuilder {
        ServerBuilder::new(protocol)
    }

    fn new(protocol: Protocol, host: Host, budget: Budget) -> Self {
        let settings = Settings { tick_rate: protocol.tick_rate(), budget, await_large: true };
        let (world, clock) = (protocol.new_world(), Clock::default());
        let snapshots = (protocol.schema().len() > 0).then(|| Sender::new(&world, settings));
        Self { protocol, host, events: VecDeque::new(), world, clock, snapshots, fates: Vec::new() }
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
            .or_else(|| self.world.poll_warning().map(ServerEvent::Warning))?;
        self.host.on_event_read(&event);
        Some(event)
    }

    /// Passes on all that the transport has to tell. It follows every call that can cause news.
    fn dispatch(&mut self) {
        while let Some(notice) = self.host.next_notice() {
            match notice {
                Notice::Event(event) => {
                    self.note_event(&event);
                    self.events.push_back(event);
                }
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
