//! The transport's side of a client: finding the server, joining, and the connection after that.
//!
//! The notices come in this order: `Connected`, any news and messages, `Disconnected`. A client
//! that never gets in has `Refused` alone.

mod credentials;
mod search;

use std::collections::VecDeque;

pub(super) use self::credentials::Credentials;
pub(super) use self::search::Destination;
use self::search::{Found, Search};
use super::{ClientEvent, ClientState, ServerInfo};
use crate::limits::{DATAGRAMS_PER_UPDATE, MAX_APPROVAL_WAIT, MAX_DATAGRAM_BYTES, MAX_JOIN_TIME};
use crate::transport::join::Welcome;
use crate::transport::text::printable;
use crate::transport::{
    Connection, FirstWindow, Io, Mail, Mailroom, Payload, PublicKey, RejoinTicket, Route, Settings,
};
use crate::{Channel, ClientId, Error, MessageId, Reason, SendError, Time};

pub(super) enum Notice {
    Event(ClientEvent),
    /// The connection has fates or arrivals to take.
    News,
}

enum Stage {
    Searching(Box<Search>),
    /// Messages that overtake the welcome wait in `early`. The receive windows bound them.
    Joining {
        server_key: PublicKey,
        early: Vec<ClientEvent>,
    },
    Playing,
    Over,
}

pub(super) struct Admission {
    pub id: ClientId,
    pub server: ServerInfo,
    ticket: RejoinTicket,
    pub call_rate: u32,
}

pub(super) struct Dialer {
    pub io: Io,
    pub connection: Connection,
    pub admission: Option<Admission>,
    stage: Stage,
    /// It has been admitted, but has yet to learn whether it can play with the server's schema.
    awaits_schema: bool,
    /// When joining fails by itself.
    deadline: Time,
    next_wake: Time,
    credentials: Credentials,
    max_message_bytes: usize,
    mailroom: Mailroom,
    notices: VecDeque<Notice>,
}

impl Dialer {
    pub fn new(mut io: Io, settings: Settings, credentials: Credentials, to: Destination) -> Self {
        let now = io.now();
        Self {
            stage: Stage::Searching(Box::new(Search::new(to, &mut io))),
            deadline: now + settings.timeout,
            next_wake: now,
            max_message_bytes: settings.max_message_bytes,
            connection: Connection::of_client(settings, now),
            io,
            admission: None,
            awaits_schema: false,
            credentials,
            mailroom: Mailroom::default(),
            notices: VecDeque::new(),
        }
    }

    pub fn state(&self) -> ClientState {
        match self.stage {
            Stage::Over => ClientState::Disconnected,
            _ if self.connection.reason().is_some() => ClientState::Disconnecting,
            Stage::Playing if !self.awaits_schema => ClientState::Connected,
            _ => ClientState::Connecting,
        }
    }

    pub fn ticket(&self) -> Option<&RejoinTicket> {
        self.admission.as_ref().map(|it| &it.ticket).or(self.credentials.ticket.as_ref())
    }

    pub fn awaits_schema(&self) -> bool {
        self.awaits_schema
    }

    pub fn on_schema(&mut self) {
        (self.awaits_schema, self.deadline) = (false, Time::NEVER);
    }

    pub fn next_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    /// The game has taken `event`, which makes room for more.
    pub fn on_event_read(&mut self, event: &ClientEvent) {
        if let ClientEvent::Message(message) = event {
            self.connection.on_message_read(message);
        }
    }

    pub fn send(
        &mut self,
        channel: Channel,
        payload: Payload<'_>,
        tracked: bool,
    ) -> Result<MessageId, SendError> {
        self.io.note_send();
        self.connection.send(channel, payload, tracked)
    }

    /// Leaves once what is queued has arrived. Before the server has admitted us, it cancels.
    pub fn quit(&mut self) {
        if matches!(self.stage, Stage::Playing) {
            self.connection.close_when_delivered(Reason::Quit, self.io.now());
        } else {
            self.connection.abort(Reason::Quit);
        }
        self.io.note_send();
        self.report();
    }

    /// Ends the connection at once.
    pub fn abort(&mut self, reason: Reason) {
        self.connection.abort(reason);
        self.io.note_send();
        self.report();
    }

    /// Notes a call from the game. Its own stall must not look like the server's silence.
    fn enter(&mut self) -> Time {
        let (now, stall) = self.io.enter();
        if let Some(stall) = stall {
            self.connection.forgive(stall, now);
            self.deadline += stall;
            // The server has forgotten a hello as old as that, so its reply is worthless.
            if let Stage::Searching(search) = &mut self.stage
                && stall > MAX_JOIN_TIME / 2
            {
                search.start_over(&mut self.io);
            }
        }
        now
    }

    pub fn receive(&mut self) -> Result<(), Error> {
        let now = self.enter();
        self.io.begin_reading(now);
        let result = self.read_datagrams(now);
        self.report();
        result
    }

    fn read_datagrams(&mut self, now: Time) -> Result<(), Error> {
        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        for _ in 0..DATAGRAMS_PER_UPDATE {
            let Some((len, from)) = self.io.receive(&mut buffer)? else { break };
            let datagram = &mut buffer[..len];
            if let Stage::Searching(search) = &mut self.stage {
                match search.receive(from, datagram, now) {
                    Ok(Some(found)) => self.join(found, now),
                    Ok(None) => {}
                    Err(reason) => self.abort(reason),
                }
            } else {
                self.connection.receive((from, datagram), now, &mut self.io, &mut self.mailroom);
            }
        }
        Ok(())
    }

    fn join(&mut self, found: Found, now: Time) {
        let Found { route, keys, server_key, slot, round_trip } = found;
        let binding = keys.binding;
        self.connection.establish(keys, route, slot, now);
        self.connection.on_address_proven(round_trip, &self.io);
        self.stage = Stage::Joining { server_key, early: Vec::new() };
        // The server's own limit comes first, unless its game stalls.
        self.deadline = now + 3 * MAX_APPROVAL_WAIT;
        if self.credentials.trust(server_key) {
            let request = self.credentials.request(server_key, &binding, self.max_message_bytes);
            self.connection.send_control(&request);
        } else {
            self.connection.abort(Reason::WrongKey);
        }
    }

    pub fn transmit(&mut self) {
        let now = self.enter();
        let wake = match &mut self.stage {
            Stage::Searching(search) if now >= self.deadline => Err(search.failure()),
            Stage::Searching(search) => search.transmit(now, &mut self.io),
            Stage::Joining { .. } | Stage::Playing if now >= self.deadline => Err(Reason::NoAnswer),
            _ => Ok(Time::NEVER),
        };
        let wake = wake.unwrap_or_else(|reason| {
            self.connection.abort(reason);
            self.deadline = Time::NEVER;
            Time::NEVER
        });
        let connection_wake = self.connection.transmit(now, &mut self.io, &mut self.mailroom);
        self.io.flush();
        self.report();
        self.next_wake = wake.min(connection_wake).min(self.deadline);
    }

    pub fn sleep_until(&mut self, deadline: Time) -> Result<(), Error> {
        self.io.sleep_until(deadline.min(self.next_wake))
    }

    /// Turns what has just happened on the connection into notices.
    fn report(&mut self) {
        while let Some(mail) = self.mailroom.mail.pop_front() {
            let event = match mail {
                Mail::Control(welcome) => {
                    self.on_welcome(&welcome);
                    continue;
                }
                Mail::Message(message) => ClientEvent::Message(message),
                Mail::Receipt(id) => ClientEvent::Delivered(id),
            };
            match &mut self.stage {
                Stage::Joining { early, .. } => early.push(event),
                _ => self.notices.push_back(Notice::Event(event)),
            }
        }
        let is_playing = matches!(self.stage, Stage::Playing);
        if is_playing && self.connection.has_news() {
            self.notices.push_back(Notice::News);
        }
        if let Some(reason) = self.connection.reason().filter(|_| self.connection.is_over())
            && !matches!(self.stage, Stage::Over)
        {
            tracing::info!(?reason, "the connection ended");
            let ending = if is_playing { ClientEvent::Disconnected } else { ClientEvent::Refused };
            self.notices.push_back(Notice::Event(ending(reason.clone())));
            (self.stage, self.deadline) = (Stage::Over, Time::NEVER);
            self.io.keep_alive.finish();
        }
    }

    fn on_welcome(&mut self, bytes: &[u8]) {
        let Stage::Joining { server_key, early } = &mut self.stage else { return };
        let Some(address) = self.connection.route().map(Route::remote) else { return };
        let welcome = match Welcome::decode(bytes) {
            Ok(welcome) => welcome,
            Err(cause) => return self.connection.abort(Reason::violation(cause)),
        };
        let (id, game) = (ClientId::from_bits(welcome.client_bits), printable(welcome.game));
        let (public_key, game_version) = (*server_key, welcome.game_version);
        let is_rejoin =
            self.credentials.ticket.as_ref().is_some_and(|it| *it.secret == welcome.ticket);
        tracing::info!(client = %id, server = %address, "connected");
        self.admission = Some(Admission {
            id,
            server: ServerInfo { address, public_key, game, game_version, is_rejoin },
            ticket: RejoinTicket { server_key: public_key, secret: welcome.ticket.into() },
            call_rate: welcome.call_rate.max(1),
        });
        let events = std::iter::once(ClientEvent::Connected).chain(early.drain(..));
        self.notices.extend(events.map(Notice::Event));
        self.connection
            .admit(welcome.max_message_bytes, FirstWindow::of_server(welcome.window_bytes));
        (self.stage, self.awaits_schema) = (Stage::Playing, true);
        if !welcome.has_schema {
            self.on_schema();
        }
    }
}

impl Drop for Dialer {
    fn drop(&mut self) {
        self.connection.hang_up(Reason::Quit, self.io.now(), &mut self.io, &mut self.mailroom);
        self.io.flush();
    }
}
