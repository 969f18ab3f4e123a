//! Asking a server about itself without a connection, for server browsers and health checks.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;
use std::{fmt, io};

use super::join::{read_size, read_version};
use super::packet::{MAGIC, kind};
use super::text::printable;
use super::{Carrier, Platform, PublicKey, Route};
use crate::exclusive::Exclusive;
use crate::limits::{MAX_DATAGRAM_BYTES, MAX_NAME_BYTES, MAX_STATUS_DATA_BYTES};
use crate::wire::bytes::{ByteReader, Malformed, put_prefixed, put_varint};
use crate::{Error, Time};

pub(crate) type Nonce = [u8; 8];

/// A request is padded to the size of the largest reply.
const REQUEST_BYTES: usize = 80 + 2 * MAX_NAME_BYTES + MAX_STATUS_DATA_BYTES;
const RETRY: Duration = Duration::from_millis(250);
/// How often a carrier that cannot wait is asked.
const POLL: Duration = Duration::from_millis(1);
/// How many requests may still be answered, and how many datagrams one poll reads.
const OPEN_REQUESTS: usize = 32;
const DATAGRAMS_PER_POLL: usize = 64;

const NEEDS_PASSWORD: u8 = 1;
const NEEDS_TOKEN: u8 = 2;
const IS_RELAY: u8 = 4;
const IS_DRAINING: u8 = 8;

/// What a server says of itself. It is neither encrypted nor proven, so trust it as you would a
/// poster. Control characters in its names are escaped.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The name of the server's protocol.
    pub game: String,
    /// The version of the server's game.
    pub game_version: u32,
    /// The server's own name.
    pub name: String,
    /// How many clients are playing.
    pub players: usize,
    /// The player limit.
    pub max_players: usize,
    /// Whether joining takes a password.
    pub needs_password: bool,
    /// Whether joining takes a connect token.
    pub needs_token: bool,
    /// The key that the server claims to have.
    pub public_key: PublicKey,
    /// The game's own data: the map, the mode, the score.
    pub data: Vec<u8>,
    /// The time from the request to this reply.
    pub ping: Duration,
    /// Whether it is a [lockstep](crate::lockstep) host or relay.
    pub is_relay: bool,
    /// Whether it takes no new players, or as a relay no new rooms, because it is about to stop.
    pub is_draining: bool,
    /// Made up at each start, so a server that answers on two networks is known for one.
    pub(crate) instance: u64,
}

pub(crate) fn request(nonce: &Nonce) -> Vec<u8> {
    let mut request = [&[kind::STATUS_REQUEST], &MAGIC[..], nonce].concat();
    request.resize(REQUEST_BYTES, 0);
    request
}

/// The nonce of a well-formed request.
pub(crate) fn read_request(datagram: &[u8]) -> Option<Nonce> {
    datagram.get(1..REQUEST_BYTES)?.strip_prefix(&MAGIC)?.first_chunk().copied()
}

impl Status {
    pub(crate) fn reply(&self, nonce: &Nonce) -> Vec<u8> {
        let needs = u8::from(self.needs_password) * NEEDS_PASSWORD
            + u8::from(self.needs_token) * NEEDS_TOKEN
            + u8::from(self.is_relay) * IS_RELAY
            + u8::from(self.is_draining) * IS_DRAINING;
        let mut out =
            [&[kind::STATUS_REPLY], &nonce[..], &[needs], &self.public_key.to_bytes()].concat();
        for number in [self.game_version.into(), self.players as u64, self.max_players as u64] {
            put_varint(&mut out, number);
        }
        for field in [self.game.as_bytes(), self.name.as_bytes(), &self.data] {
            put_prefixed(&mut out, field);
        }
        out.extend(self.instance.to_le_bytes());
        out
    }

    /// With the nonce of its request, and no ping yet.
    pub(crate) fn read_reply(datagram: &[u8]) -> Option<(Nonce, Self)> {
        let mut reader = ByteReader::new(datagram.strip_prefix(&[kind::STATUS_REPLY])?);
        reader.array().ok().zip(Self::read(&mut reader).ok())
    }

    fn read(reader: &mut ByteReader<'_>) -> Result<Self, Malformed> {
        let needs = reader.byte()?;
        Ok(Self {
            needs_password: needs & NEEDS_PASSWORD != 0,
            needs_token: needs & NEEDS_TOKEN != 0,
            public_key: PublicKey::from_bytes(reader.array()?),
            game_version: read_version(reader)?,
            players: read_size(reader)?,
            max_players: read_size(reader)?,
            game: printable(reader.text()?),
            name: printable(reader.text()?),
            data: reader.prefixed()?.to_vec(),
            instance: u64::from_le_bytes(reader.array()?),
            is_relay: needs & IS_RELAY != 0,
            is_draining: needs & IS_DRAINING != 0,
            ping: Duration::ZERO,
        })
    }
}

/// A question to one server that is under way. It repeats itself until it is answered or dropped.
pub struct StatusQuery {
    carrier: Exclusive<Box<dyn Carrier>>,
    platform: Box<dyn Platform>,
    servers: Vec<SocketAddr>,
    requests: VecDeque<(Nonce, Time)>,
    next_request: Time,
}

impl StatusQuery {
    /// Asks the server at `server` over `carrier`.
    pub fn on(carrier: impl Carrier, platform: impl Platform, server: SocketAddr) -> Self {
        Self::to_any(carrier, platform, vec![server])
    }

    /// Asks at each of one server's addresses, and takes the first answer.
    pub(crate) fn to_any(
        carrier: impl Carrier,
        platform: impl Platform,
        servers: Vec<SocketAddr>,
    ) -> Self {
        Self {
            carrier: Exclusive::new(Box::new(carrier)),
            platform: Box::new(platform),
            servers,
            requests: VecDeque::new(),
            next_request: Time::ZERO,
        }
    }

    /// Returns the answer if it has come. Never blocks. The ping includes the wait for this call.
    pub fn poll(&mut self) -> Result<Option<Status>, Error> {
        let now = self.platform.now();
        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        for _ in 0..DATAGRAMS_PER_POLL {
            let received = self.carrier.get_mut().receive(&mut buffer);
            let Some((len, _)) = received.map_err(|it| Error::io("receive", it))? else { break };
            if let Some(status) = self.read_reply(&buffer[..len.min(buffer.len())], now) {
                return Ok(Some(status));
            }
        }
        if now >= self.next_request {
            self.send_request(now);
        }
        Ok(None)
    }

    /// Blocks until the answer comes, for `timeout` at most.
    pub fn wait(&mut self, timeout: Duration) -> Result<Status, Error> {
        let deadline = self.platform.now() + timeout;
        loop {
            if let Some(status) = self.poll()? {
                return Ok(status);
            }
            if self.platform.now() >= deadline {
                let servers: Vec<_> = self.servers.iter().map(SocketAddr::to_string).collect();
                return Err(Error::NoAnswer(servers.join(" or ")));
            }
            let timeout = deadline.min(self.next_request) - self.platform.now();
            match self.carrier.get_mut().wait(timeout) {
                Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                    std::thread::park_timeout(timeout.min(POLL))
                }
                waited => waited.map_err(|it| Error::io("wait for datagrams", it))?,
            }
        }
    }

    fn send_request(&mut self, now: Time) {
        let mut nonce = Nonce::default();
        self.platform.fill_random(&mut nonce);
        let request = request(&nonce);
        self.servers
            .iter()
            .for_each(|&server| self.carrier.get_mut().send(Route::new(server), &request));
        self.carrier.get_mut().flush();
        self.requests.truncate(OPEN_REQUESTS - 1);
        self.requests.push_front((nonce, now));
        self.next_request = now + RETRY;
    }

    fn read_reply(&self, datagram: &[u8], now: Time) -> Option<Status> {
        let (nonce, status) = Status::read_reply(datagram)?;
        let &(_, sent_at) = self.requests.iter().find(|(sent, _)| *sent == nonce)?;
        Some(Status { ping: now - sent_at, ..status })
    }
}

impl fmt::Debug for StatusQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatusQuery").field("servers", &self.servers).finish_non_exhaustive()
    }
}
