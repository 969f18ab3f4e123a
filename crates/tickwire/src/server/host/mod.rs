//! The transport's side of a server: all its connections, from the first hello to the last word.
//!
//! For each client the notices come in this order: `Joined`, any news and messages, `Left`.

mod admission;
mod gate;
mod policy;
mod roster;
mod strangers;
mod tokens;
mod turn;
mod uploads;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use self::admission::Application;
use self::gate::{Gate, Knock};
pub use self::policy::Ban;
pub(super) use self::policy::Policy;
use self::roster::Roster;
use self::tokens::TokenCheck;
use self::uploads::Uploads;
use super::{ClientInfo, ServerEvent};
use crate::limits::{CLOSE_LINGER, MESSAGE_COST};
use crate::transport::handshake::REPLY_BYTES;
use crate::transport::{
    Connection, Io, Mailroom, Payload, Pool, PublicKey, ServerKey, Settings, SharedMemory, TokenKey,
};
use crate::{Channel, ClientId, MessageId, Reason, SendError, Time};

pub(super) enum Notice {
    Event(ServerEvent),
    /// This client's connection has fates or arrivals to take.
    News(ClientId),
}

enum Stage {
    /// Its hello may have a forged address, so it gets nothing but the reply, once per hello.
    Unproven {
        reply: [u8; REPLY_BYTES],
        /// `None` once the reply has been repeated, since an answer could be to either.
        replied_at: Option<Time>,
    },
    /// It has the keys, and its join request is on its way.
    Proven,
    /// Its token was issued by a clock that is ahead of ours, so its request waits.
    Early(zeroize::Zeroizing<Vec<u8>>),
    /// The game decides.
    Asking(Application),
    Playing(Application),
    /// The game has been told that it is gone. It may still be saying goodbye.
    Gone,
}

struct Peer {
    id: ClientId,
    stage: Stage,
    /// When a stage before `Playing` ends by itself.
    deadline: Time,
    address: SocketAddr,
    has_notice: bool,
    connection: Connection,
    knock: Knock,
    /// It counts against its source's share of the connections that are still joining.
    holds_share: bool,
    binding: [u8; 32],
}

pub(super) struct Host {
    pub io: Io,
    pub policy: Policy,
    pub bans: BTreeMap<Ban, String>,
    pub public_key: PublicKey,
    /// Memory for a list of clients, kept between broadcasts.
    pub spare_ids: Vec<ClientId>,
    #[cfg(feature = "net")]
    pub announcer: Option<crate::net::lan::Announcer>,
    instance: u64,
    settings: Settings,
    memory: SharedMemory,
    uploads: Uploads,
    key: ServerKey,
    gate: Gate,
    tokens: Option<TokenCheck>,
    roster: Roster,
    /// By slot.
    peers: Vec<Option<Box<Peer>>>,
    /// When each slot next needs a turn. It is apart from the peers so that a scan stays in cache.
    wakes: Vec<Time>,
    next_wake: Time,
    /// Picks the slot that a transmit starts at.
    turns: u16,
    free_slots: Vec<u16>,
    /// Slots that are freed once all notices have been taken.
    ended_slots: Vec<u16>,
    by_address: HashMap<SocketAddr, ClientId>,
    next_serial: u64,
    client_count: usize,
    mailroom: Mailroom,
    notices: VecDeque<Notice>,
    unread_endings: usize,
    /// With those of clients that have left, which no window bounds any more.
    unread_message_bytes: usize,
    is_shutting_down: bool,
}

impl Host {
    pub fn new(
        mut io: Io,
        settings: Settings,
        policy: Policy,
        key: Option<ServerKey>,
        token_key: Option<TokenKey>,
    ) -> Self {
        let key = key.unwrap_or_else(|| ServerKey::from_bytes(io.random()));
        let public_key = key.public_key();
        tracing::info!(address = %io.local_addr(), game = &*policy.game, "listening");
        Self {
            gate: Gate::new(io.random().into()),
            tokens: token_key.map(|key| TokenCheck::new(key, public_key, io.unix_time(), io.now())),
            instance: u64::from_le_bytes(io.random()),
            #[cfg(feature = "net")]
            announcer: None,
            io,
            policy,
            bans: BTreeMap::new(),
            public_key,
            spare_ids: Vec::new(),
            memory: SharedMemory::of_server(&settings),
            uploads: Uploads::new(settings.max_message_bytes),
            settings,
            key,
            roster: Roster::default(),
            peers: Vec::new(),
            wakes: Vec::new(),
            next_wake: Time::NEVER,
            turns: 0,
            free_slots: Vec::new(),
            ended_slots: Vec::new(),
            by_address: HashMap::new(),
            next_serial: 1,
            client_count: 0,
            mailroom: Mailroom::default(),
            notices: VecDeque::new(),
            unread_endings: 0,
            unread_message_bytes: 0,
            is_shutting_down: false,
        }
    }

    fn peer(&self, client: ClientId) -> Option<&Peer> {
        self.peers.get(usize::from(client.slot()))?.as_deref().filter(|peer| peer.id == client)
    }

    /// The peer gets a turn in the next transmit.
    fn peer_mut(&mut self, client: ClientId) -> Option<&mut Peer> {
        let slot = usize::from(client.slot());
        let peer = self.peers.get_mut(slot)?.as_deref_mut().filter(|peer| peer.id == client)?;
        (self.wakes[slot], self.next_wake) = (Time::ZERO, Time::ZERO);
        Some(peer)
    }

    fn all_peers(&self) -> impl Iterator<Item = &Peer> {
        self.peers.iter().flatten().map(|peer| &**peer)
    }

    pub fn clients(&self) -> impl Iterator<Item = ClientId> + '_ {
        self.all_peers().filter(|peer| matches!(peer.stage, Stage::Playing(_))).map(|peer| peer.id)
    }

    /// Counts all that is queued for the clients.
    pub fn send_pool(&self) -> &Pool {
        self.memory.outgoing.pool()
    }

    pub fn client_count(&self) -> usize {
        self.client_count
    }

    pub fn info(&self, client: ClientId) -> Option<&ClientInfo> {
        match &self.peer(client)?.stage {
            Stage::Asking(application) | Stage::Playing(application) => Some(&application.info),
            _ => None,
        }
    }

    pub fn is_asking(&self, client: ClientId) -> bool {
        self.peer(client).is_some_and(|peer| matches!(peer.stage, Stage::Asking(_)))
    }

    pub fn playing(&self, client: ClientId) -> Option<&Connection> {
        let peer = self.peer(client).filter(|peer| matches!(peer.stage, Stage::Playing(_)))?;
        Some(&peer.connection)
    }

    /// A client's connection, from its `Joined` notice at least until its `Left` notice is taken.
    pub fn connection(&mut self, client: ClientId) -> Option<&mut Connection> {
        let peer = self.peer_mut(client)?;
        matches!(peer.stage, Stage::Playing(_) | Stage::Gone).then_some(&mut peer.connection)
    }

    pub fn send(
        &mut self,
        client: ClientId,
        channel: Channel,
        payload: Payload<'_>,
        tracked: bool,
    ) -> Result<MessageId, SendError> {
        self.io.note_send();
        self.connection(client).ok_or(SendError::NotConnected)?.send(channel, payload, tracked)
    }

    pub fn next_notice(&mut self) -> Option<Notice> {
        let notice = self.notices.pop_front();
        match &notice {
            Some(Notice::News(client)) => {
                if let Some(peer) = &mut self.peers[usize::from(client.slot())] {
                    peer.has_notice = false;
                }
            }
            Some(Notice::Event(_)) => {}
            None => self.free_ended_slots(),
        }
        notice
    }

    /// The game has taken `event`, which makes room for more.
    pub fn on_event_read(&mut self, event: &ServerEvent) {
        match event {
            ServerEvent::Message { client, message } => {
                self.unread_message_bytes -= message.len() + MESSAGE_COST;
                if let Some(peer) = self.peer_mut(*client) {
                    peer.connection.on_message_read(message);
                }
            }
            ServerEvent::Left { .. } | ServerEvent::Refused { .. } => self.unread_endings -= 1,
            _ => {}
        }
    }

    /// Ends a connection, once what is queued has arrived or at `deadline`. Returns false if it
    /// was ending already.
    pub fn close(&mut self, client: ClientId, reason: Reason, deadline: Time) -> bool {
        let Some(peer) = self.peer_mut(client) else { return false };
        let was_open = peer.connection.reason().is_none();
        peer.connection.close(reason, deadline);
        self.io.note_send();
        self.report(client.slot());
        was_open
    }

    pub fn covered_by(&self, ban: Ban) -> Vec<ClientId> {
        let is_covered = |peer: &&Peer| {
            self.info(peer.id).is_some_and(|info| {
                Ban::all_for(peer.address, info.player_id()).any(|other| other == ban.widened())
            })
        };
        self.all_peers().filter(is_covered).map(|peer| peer.id).collect()
    }

    pub fn ban(&mut self, ban: Ban, explanation: &str) {
        self.bans.insert(ban.widened(), explanation.into());
        for client in self.covered_by(ban) {
            self.close(client, Reason::Banned(explanation.into()), self.io.now() + CLOSE_LINGER);
        }
    }

    pub fn shut_down(&mut self, linger: Duration) {
        self.is_shutting_down = true;
        let deadline = self.io.now() + linger;
        for client in self.all_peers().map(|peer| peer.id).collect::<Vec<_>>() {
            self.close(client, Reason::ServerClosed, deadline);
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_shutting_down && self.free_slots.len() == self.peers.len()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let now = self.io.now();
        for peer in self.peers.iter_mut().flatten() {
            if !matches!(peer.stage, Stage::Unproven { .. }) {
                peer.connection.hang_up(
                    Reason::ServerClosed,
                    now,
                    &mut self.io,
                    &mut self.mailroom,
                );
            }
        }
        self.io.flush();
    }
}

#[cfg(test)]
impl Host {
    pub fn skip_serials_to(&mut self, serial: u64) {
        self.next_serial = serial;
    }
}
