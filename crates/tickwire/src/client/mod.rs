//! The client's front door.

mod beside;
mod builder;
mod calls;
mod dialer;
mod event;
mod messages;
mod play;
mod record;
mod serve;
mod state;
mod ticks;
mod view;

use std::collections::VecDeque;
use std::fmt;

pub use self::builder::ClientBuilder;
use self::calls::Calls;
use self::dialer::{Dialer, Notice};
pub use self::event::{ClientEvent, ClientState, ServerInfo};
use self::play::{Habits, Play};
use self::state::{Intake, State};
use crate::Protocol;
use crate::record::recorder::Recording;

/// One connection to a server, from the first attempt to its end.
///
/// It does its work when the game calls [`update`](Self::update) or waits on it. Dropping it tells
/// the server that it has quit; [`shutdown`](Self::shutdown) delivers what is queued first.
pub struct Client {
    protocol: Protocol,
    dialer: Dialer,
    events: VecDeque<ClientEvent>,
    state: State,
    play: Play,
    calls: Calls,
    recording: Recording,
}

impl Client {
    /// Starts to set up a client for the game that `protocol` describes.
    pub fn builder(protocol: Protocol) -> ClientBuilder {
        ClientBuilder::new(protocol)
    }

    fn new(protocol: Protocol, dialer: Dialer, intake: Intake, habits: Habits) -> Self {
        Self {
            state: State::new(&protocol, intake),
            protocol,
            dialer,
            play: Play { habits, ..Play::default() },
            calls: Calls::default(),
            recording: Recording::default(),
            events: VecDeque::new(),
        }
    }

    /// The description of the game.
    pub fn protocol(&self) -> &Protocol {
        &self.protocol
    }

    /// The next thing that happened, in order. Call it until it returns `None`, every frame: a
    /// server whose messages are not read is slowed down.
    pub fn poll_event(&mut self) -> Option<ClientEvent> {
        self.has_event().then_some(())?;
        let event = self.events.pop_front()?;
        self.dialer.on_event_read(&event);
        self.state.on_event_read(&event);
        if let ClientEvent::Event(event) = &event {
            self.record_event(event);
        }
        Some(event)
    }

    /// Whether the game may take the first of the events. Those that are made on demand are put there.
    fn has_event(&mut self) -> bool {
        let is_open = self.state() != ClientState::Disconnected;
        if is_open && self.dialer.awaits_schema() {
            return false;
        }
        if matches!(self.events.front(), None | Some(ClientEvent::Disconnected(_)))
            && (is_open || !self.events.is_empty())
        {
            let warning = |client: &Self| client.world().poll_warning().map(ClientEvent::Warning);
            let event = warning(self).or_else(|| self.next_call_event()).or_else(|| warning(self));
            let event =
                event.or_else(|| is_open.then(|| self.next_due_event())?.map(ClientEvent::Event));
            event.into_iter().for_each(|event| self.events.push_front(event));
        }
        !self.events.is_empty()
    }

    /// Passes on all that the transport has to tell. It follows every call that can cause news.
    fn dispatch(&mut self) {
        while let Some(notice) = self.dialer.next_notice() {
            match notice {
                Notice::Event(ClientEvent::Disconnected(reason)) if self.dialer.awaits_schema() => {
                    self.events = [ClientEvent::Refused(reason)].into();
                }
                Notice::Event(event) => self.events.push_back(event),
                Notice::News if self.protocol.is_lockstep => {}
                Notice::News => self.take_news(),
            }
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("state", &self.state()).finish_non_exhaustive()
    }
}
